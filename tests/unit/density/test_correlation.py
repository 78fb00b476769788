"""Voxel enumeration and local correlation, against direct sums on an oblique grid."""

import numpy as np
import pytest

from valdb.density.correlation import correlate_groups
from valdb.density.voxels import add_gaussians
from valdb.structure.density_grid import DensityGrid

SHAPE = (20, 22, 24)
MATRIX = np.array([[2.0, 0.6, 0.3], [0, 1.8, -0.4], [0, 0, 2.1]])
XYZ = np.array([[0.3, 0.4, 0.2], [1.2, 0.9, 0.8], [4.0, 6.0, 5.0]])


def compute_offsets(point, is_periodic):
    """Return the vector in Å from `point` to each voxel."""
    offsets = np.moveaxis(np.indices(SHAPE), 0, -1) - MATRIX @ point
    offsets -= is_periodic * np.round(offsets / SHAPE) * SHAPE
    return offsets @ np.linalg.inv(MATRIX).T


@pytest.mark.parametrize("is_periodic", [False, True])
def test_correlation_counts_shared_voxels_once(is_periodic):
    observed, noise = np.random.default_rng(0).normal(size=(2, *SHAPE)).astype(np.float32)
    grid = DensityGrid(observed, MATRIX, np.zeros(3), is_periodic)
    is_near = [np.linalg.norm(compute_offsets(xyz, is_periodic), axis=-1) < 1.5 for xyz in XYZ]
    expected = [
        np.corrcoef(observed[mask], (observed + noise)[mask])[0, 1]
        for mask in (is_near[2], is_near[0] | is_near[1])
    ]
    correlation = correlate_groups(grid, observed + noise, XYZ, np.array([1, 1, 0]), 3, 1.5)
    np.testing.assert_allclose(correlation, [*expected, np.nan], atol=1e-5)


@pytest.mark.parametrize("is_periodic", [False, True])
def test_anisotropic_gaussian_equals_its_formula(is_periodic):
    grid = DensityGrid(np.zeros(SHAPE, np.float32), MATRIX, np.zeros(3), is_periodic)
    covariance = np.array([[0.5, 0.2, 0], [0.2, 0.7, -0.1], [0, -0.1, 0.4]])
    add_gaussians(grid, XYZ[:1], np.array([6.0]), covariance[None])
    offsets = compute_offsets(XYZ[0], is_periodic)
    height = 6 / np.sqrt(np.linalg.det(2 * np.pi * covariance))
    expected = height * np.exp(-0.5 * (offsets @ np.linalg.inv(covariance) * offsets).sum(axis=-1))
    np.testing.assert_allclose(grid.values, expected, atol=2e-3 * height)
