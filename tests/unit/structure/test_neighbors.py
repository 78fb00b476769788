"""Cell-list neighbor search, compared with brute force at several point densities."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from valdb.structure.neighbors import (
    CoincidentAtomsError,
    build_cell_list,
    count_neighbors,
    find_neighbors,
)


def generate_points(seed, point_count=300, half_width=30):
    return np.random.default_rng(seed).uniform(-half_width, half_width, (point_count, 3))


@given(st.integers(0, 1000), st.floats(1, 12), st.sampled_from([3, 30, 300]), st.booleans())
def test_find_neighbors_matches_brute_force(seed, radius, half_width, has_outliers):
    xyz = generate_points(seed, 60 if half_width == 3 else 300, half_width)
    if has_outliers:
        xyz[:3] = np.diag([1e7, -1e7, 1e7])
    cells = build_cell_list(xyz, radius)
    neighbor_indices, squared_distances = (
        np.empty(cells.buffer_size, np.int32),
        np.empty(cells.buffer_size),
    )
    queries = np.vstack([xyz[:20], generate_points(seed + 1, 20, 2 * half_width)])
    for query, distances in zip(queries, cdist(queries, xyz), strict=True):
        neighbor_count = find_neighbors(cells, *query, radius, neighbor_indices, squared_distances)
        assert (
            sorted(neighbor_indices[:neighbor_count]) == np.flatnonzero(distances < radius).tolist()
        )
        assert np.sqrt(squared_distances[:neighbor_count]) == pytest.approx(
            distances[neighbor_indices[:neighbor_count]]
        )


def test_count_neighbors_excludes_query_point():
    xyz = generate_points(0)
    assert (count_neighbors(xyz, 9) == (cdist(xyz, xyz) < 9).sum(axis=1) - 1).all()


def test_distant_outlier_does_not_enlarge_cell_list():
    xyz = np.vstack([generate_points(0), [1e13, 1e13, 1e13]])
    assert len(build_cell_list(xyz, 5).cell_start) < 10_000


def test_count_neighbors_accepts_empty_input():
    assert count_neighbors(np.empty((0, 3)), 5).tolist() == []


def test_build_cell_list_rejects_coincident_atoms_with_coordinates():
    with pytest.raises(CoincidentAtomsError, match=r"superimposed near \(7, 7, 7\)"):
        build_cell_list(np.full((100_000, 3), 7.0), 5)
