"""Enumerate the voxels around atoms, and draw Gaussians and spheres on a grid.

Kernels work in voxel units on flattened C-ordered arrays. An ellipsoid is the set of offsets d from
its centre with dᵀ · metric · d ≤ 1.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from valdb.runtime.jit import njit
from valdb.structure.arrays import BoolArray, FloatArray
from valdb.structure.density_grid import DensityGrid

_CUTOFF_SIGMAS = 4.2  # a Gaussian has 0.05% of its weight beyond this
_PROFILE_STEPS = 4096  # of the squared radius
_PROFILE = np.exp(
    -0.5 * _CUTOFF_SIGMAS**2 * (np.arange(_PROFILE_STEPS + 1) + 0.5) / _PROFILE_STEPS
).astype(np.float32)


class VoxelSearch(NamedTuple):
    """The shape of a grid, and the buffers that `list_voxels` fills."""

    shape: NDArray[np.int64]
    is_periodic: bool
    flat_indices: NDArray[np.uint64]
    squared_radii: NDArray[np.float32]  # dᵀ · metric · d


def prepare_search(grid: DensityGrid, max_radius: float) -> VoxelSearch:
    """Return a search of `grid` for ellipsoids that extend at most `max_radius` Å."""
    size = int(np.prod(2 * max_radius * np.linalg.norm(grid.matrix, axis=1) + 2))
    shape = np.array(grid.values.shape, np.int64)
    return VoxelSearch(
        shape, bool(grid.is_periodic), np.empty(size, np.uint64), np.empty(size, np.float32)
    )


def convert_to_voxels(grid: DensityGrid, xyz: FloatArray) -> NDArray[np.float64]:
    """Return the (n, 3) fractional voxel indices of the points `xyz`."""
    return np.ascontiguousarray(xyz @ grid.matrix.T + grid.offset, np.float64)


def compute_unit_metric(grid: DensityGrid) -> NDArray[np.float64]:
    """Return the metric of a sphere of 1 Å on `grid`."""
    return np.linalg.inv(grid.matrix @ grid.matrix.T).astype(np.float64)


def add_gaussians(
    grid: DensityGrid, xyz: FloatArray, weights: FloatArray, covariance: FloatArray
) -> None:
    """Add to `grid` a Gaussian at each of `xyz`, with integral `weights` and `covariance` in Å²."""
    # The inverse by cofactors is ten times as fast as LAPACK's for 3 × 3 matrices.
    in_voxels = (covariance.reshape(-1, 9) @ np.kron(grid.matrix, grid.matrix).T).reshape(-1, 3, 3)
    cofactors = np.cross(in_voxels[:, [1, 2, 0]], in_voxels[:, [2, 0, 1]])
    determinant = np.einsum("ij,ij->i", in_voxels[:, 0], cofactors[:, 0])
    heights = weights * abs(np.linalg.det(grid.matrix)) / np.sqrt((2 * np.pi) ** 3 * determinant)
    max_variance = np.abs(covariance).sum(axis=2).max(initial=0)  # Gershgorin's bound
    _add_gaussians(
        grid.values.reshape(-1, copy=False),
        prepare_search(grid, _CUTOFF_SIGMAS * math.sqrt(max_variance)),
        convert_to_voxels(grid, xyz),
        np.ascontiguousarray(cofactors / (_CUTOFF_SIGMAS**2 * determinant[:, None, None])),
        heights,
    )


def mask_spheres(grid: DensityGrid, xyz: FloatArray, radii: FloatArray) -> BoolArray:
    """Return a mask of the voxels of `grid` that lie within `radii` Å of the points `xyz`."""
    mask = np.zeros(grid.values.shape, bool)
    search, centers = prepare_search(grid, radii.max(initial=0)), convert_to_voxels(grid, xyz)
    _mark_spheres(mask.reshape(-1), search, centers, compute_unit_metric(grid), radii.astype(float))
    return mask


@njit(cache=True, fastmath=True, error_model="numpy")
def list_voxels(search: VoxelSearch, center: FloatArray, metric: FloatArray, scale: float) -> int:
    """Fill the buffers of `search` with the voxels of an ellipsoid, and return their number.

    The ellipsoid of `metric` is enlarged by the factor `scale`.
    """
    # Complete the squares: dᵀ · metric · d = a x² + b (y + p x)² + c (z + q x + r y)².
    c = metric[2, 2]
    q, r = metric[0, 2] / c, metric[1, 2] / c
    b = metric[1, 1] - c * r * r
    p = (metric[0, 1] - c * q * r) / b
    a = metric[0, 0] - c * q * q - b * p * p
    shape, is_periodic, limit = search.shape, search.is_periodic, scale * scale
    count = np.uint64(0)  # unsigned indices avoid Numba's negative index check
    first_i, end_i, wrapped_i = _find_span(center[0], limit / a, shape[0], is_periodic)
    for i in range(first_i, end_i):
        x = i - center[0]
        center_j, plane_term = center[1] - p * x, a * x * x
        first_j, end_j, wrapped_j = _find_span(
            center_j, (limit - plane_term) / b, shape[1], is_periodic
        )
        for j in range(first_j, end_j):
            center_k = center[2] - q * x - r * (j - center[1])
            row_term = plane_term + b * (j - center_j) ** 2
            first_k, end_k, wrapped_k = _find_span(
                center_k, (limit - row_term) / c, shape[2], is_periodic
            )
            row_start = (wrapped_i * shape[1] + wrapped_j) * shape[2]
            for k in range(first_k, end_k):
                search.flat_indices[count] = row_start + wrapped_k
                search.squared_radii[count] = row_term + c * (k - center_k) ** 2
                count += np.uint64(1)
                wrapped_k = wrapped_k + 1 if wrapped_k + 1 < shape[2] else 0
            wrapped_j = wrapped_j + 1 if wrapped_j + 1 < shape[1] else 0
        wrapped_i = wrapped_i + 1 if wrapped_i + 1 < shape[0] else 0
    return int(np.int64(count))


@njit(cache=True, fastmath=True, error_model="numpy")
def _find_span(
    center: float, squared_radius: float, length: int, is_periodic: bool
) -> tuple[int, int, int]:
    """Return the range of indices around `center` on an axis, and its start modulo `length`."""
    radius = math.sqrt(max(squared_radius, 0.0))
    first, end = math.ceil(center - radius), math.floor(center + radius) + 1
    if not is_periodic:
        first, end = max(first, 0), min(end, length)
    return first, end, first if 0 <= first < length else first % length


@njit(cache=True, fastmath=True, error_model="numpy")
def _add_gaussians(
    values: NDArray[np.float32],
    search: VoxelSearch,
    centers: FloatArray,
    metrics: FloatArray,
    heights: FloatArray,
) -> None:
    for atom in range(len(centers)):
        height = np.float32(heights[atom])
        for i in range(list_voxels(search, centers[atom], metrics[atom], 1.0)):
            step = np.uint32(
                min(search.squared_radii[i], np.float32(1)) * np.float32(_PROFILE_STEPS)
            )
            values[search.flat_indices[i]] += height * _PROFILE[step]


@njit(cache=True)
def _mark_spheres(
    mask: BoolArray, search: VoxelSearch, centers: FloatArray, metric: FloatArray, radii: FloatArray
) -> None:
    for atom in range(len(centers)):
        for i in range(list_voxels(search, centers[atom], metric, radii[atom])):
            mask[search.flat_indices[i]] = True
