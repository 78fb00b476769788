"""Pairwise distance potentials: distance histograms for training, and lookup for scoring."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from valdb.qmeanbrane.dimensions import (
    ALL_ATOM_BINS,
    ATOM_TYPE,
    CBETA_BINS,
    DISTANCE_BIN_WIDTH,
    MIN_SEQUENCE_SEPARATION,
    PAIR_SCORE_UNIT,
)
from valdb.qmeanbrane.observations import ResidueEnvironment
from valdb.runtime import simd
from valdb.runtime.jit import njit
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.neighborhoods import (
    AtomGroups,
    NeighborhoodSearch,
    gather_neighborhood,
    group_atoms,
    group_points,
    load_displacements,
    prepare_search,
)

SHELL_COUNT = 3  # near, middle and far distance ranges: separate network inputs
_ALL_ATOM_SHELL_ENDS, _CBETA_SHELL_ENDS = (9, 14, ALL_ATOM_BINS), (13, 18, CBETA_BINS)  # in bins


class InteractionPoints(NamedTuple):
    """Interacting points: either all atoms or Cβ only."""

    search: NeighborhoodSearch  # a point's tag is its type, or -1 in a nonstandard residue
    environment: IntArray  # (groups,)
    skipped_groups: IntArray  # (2, groups): the range that is too close in sequence to interact
    shell_ends: tuple[int, int, int]


def collect_atom_points(environment: ResidueEnvironment) -> InteractionPoints:
    structure = environment.structure
    residue = structure.atom_residue
    types = ATOM_TYPE[structure.residue_type[residue], structure.atom_slot]
    is_standard = environment.is_standard[residue]
    return _build_points(
        environment, group_atoms(structure), types, is_standard, _ALL_ATOM_SHELL_ENDS
    )


def collect_cbeta_points(environment: ResidueEnvironment) -> InteractionPoints:
    residue = np.flatnonzero(np.isfinite(environment.cbeta[:, 0]))
    groups = group_points(environment.cbeta[residue], residue)
    types, is_standard = environment.lookup_type[residue], environment.is_standard[residue]
    return _build_points(environment, groups, types, is_standard, _CBETA_SHELL_ENDS)


def score_pairs(points: InteractionPoints, table: NDArray[np.int8]) -> tuple[FloatArray, IntArray]:
    """Return each point's score sums and interaction counts, both (SHELL_COUNT, points).

    `table` is (environments, types, types, bins), indexed by the environment of the scored point.
    """
    sums, counts = np.zeros((2, SHELL_COUNT, points.search.groups.start[-1]), np.int32)
    _sum_pair_scores(points, table, sums, counts)
    return sums * PAIR_SCORE_UNIT, counts


def count_pairs(points: InteractionPoints, weight: FloatArray, counts: NDArray[np.float32]) -> None:
    """Add each residue's interactions, scaled by `weight`, to the histograms `counts`."""
    _add_pair_counts(points, weight[points.search.groups.residue], counts)


def _build_points(
    environment: ResidueEnvironment,
    groups: AtomGroups,
    types: IntArray,
    is_standard: BoolArray,
    shell_ends: tuple[int, int, int],
) -> InteractionPoints:
    position = environment.sequence_position[groups.residue]
    skipped_range = np.array([[1 - MIN_SEQUENCE_SEPARATION], [MIN_SEQUENCE_SEPARATION]])
    tag = np.where(is_standard, types, -1)
    return InteractionPoints(
        prepare_search(groups, tag, shell_ends[-1] * DISTANCE_BIN_WIDTH),
        environment.environment[groups.residue],
        np.searchsorted(position, position + skipped_range),
        shell_ends,
    )


@njit(cache=True, error_model="numpy")
def _sum_pair_scores(
    points: InteractionPoints, table: NDArray[np.int8], sums: IntArray, counts: IntArray
) -> None:
    """Write each point's sums of `table` and its pair counts, by shell, to `sums` and `counts`."""
    search, environment, skipped, (near_end, middle_end, bin_count) = points
    groups, type_count = search.groups, table.shape[1]
    for group in range(len(environment)):
        if search.atom_tag[groups.start[group]] < 0:
            continue
        count = gather_neighborhood(search, group, skipped[0, group], skipped[1, group])
        for i in range(groups.start[group], groups.start[group + 1]):
            row = environment[group] * type_count + search.atom_tag[i]
            near = middle = total = simd.convert(0, np.int32)
            near_count = middle_count = total_count = np.intp(0)
            for k in range(0, count, simd.LANES):
                bins = _bin_distances(search.xyz, k, groups.offset, i)
                index = simd.load(search.tag, k) * bin_count + np.minimum(bins, bin_count - 1)
                scores = simd.convert(
                    simd.gather(table, index, row * type_count * bin_count), np.int32
                )
                near += np.where(bins < near_end, scores, 0)
                middle += np.where(bins < middle_end, scores, 0)
                total += np.where(bins < bin_count, scores, 0)
                near_count += np.sum(bins < near_end)
                middle_count += np.sum(bins < middle_end)
                total_count += np.sum(bins < bin_count)
            sums[0, i], counts[0, i] = np.sum(near), near_count
            sums[1, i], counts[1, i] = np.sum(middle - near), middle_count - near_count
            sums[2, i], counts[2, i] = np.sum(total - middle), total_count - middle_count


@njit(cache=True, error_model="numpy")
def _add_pair_counts(
    points: InteractionPoints, group_weight: FloatArray, counts: NDArray[np.float32]
) -> None:
    """Add each group's `group_weight` to the histograms `counts` for each of its interactions."""
    search, environment, skipped, _ = points
    groups, bins = search.groups, np.empty_like(search.tag)
    for group in range(len(environment)):
        if search.atom_tag[groups.start[group]] < 0 or not group_weight[group]:
            continue
        count = gather_neighborhood(search, group, skipped[0, group], skipped[1, group])
        for i in range(groups.start[group], groups.start[group + 1]):
            for k in range(0, count, simd.LANES):
                simd.store(bins, k, _bin_distances(search.xyz, k, groups.offset, i))
            histogram = counts[environment[group], search.atom_tag[i]]
            for k in range(count):
                if bins[k] < histogram.shape[1]:
                    histogram[search.tag[k], bins[k]] += group_weight[group]


@njit(inline="always")
def _bin_distances(xyz: FloatArray, start: int, offset: FloatArray, point: int) -> simd.Vector:
    """Return the distance bins from `point` to the gathered `xyz` from `start` on."""
    squared = load_displacements(xyz, start, offset, point)[3]
    return simd.convert(np.sqrt(squared) / DISTANCE_BIN_WIDTH, np.int32)
