"""Trilinear interpolation of a density grid."""

import numpy as np

from valdb.runtime.jit import njit
from valdb.structure.arrays import FloatArray
from valdb.structure.density_grid import DensityGrid

# Fast-math flags that keep the semantics of NaN.
FINITE_SAFE_MATH = {"contract", "reassoc", "arcp", "nsz"}


def interpolate(grid: DensityGrid, xyz: FloatArray) -> FloatArray:
    """Return the float32 values of `grid` at `xyz`, (..., 3) in Å.

    The value is NaN outside a non-periodic grid, and for NaN coordinates.
    """
    points = np.ascontiguousarray(xyz, np.float64).reshape(-1, 3)
    values = np.empty(len(points), np.float32)
    _fill_values(grid, points, values)
    return values.reshape(xyz.shape[:-1])


@njit(cache=True, error_model="numpy", _nrt=False)
def _fill_values(grid: DensityGrid, points: FloatArray, values: FloatArray) -> None:
    for index in range(len(points)):
        values[index] = interpolate_point(
            grid, points[index, 0], points[index, 1], points[index, 2]
        )


@njit(cache=True, error_model="numpy", fastmath=FINITE_SAFE_MATH, forceinline=True, _nrt=False)
def interpolate_point(grid: DensityGrid, x: float, y: float, z: float) -> float:
    """Return the value of `grid` at one point, as `interpolate` does. For use in kernels."""
    values, matrix, offset = grid.values, grid.matrix, grid.offset
    u = matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] * z + offset[0]
    v = matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] * z + offset[1]
    w = matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z + offset[2]
    nx, ny, nz = values.shape
    floor_u, floor_v, floor_w = np.floor(u), np.floor(v), np.floor(w)
    if (u >= 0) & (u < nx - 1) & (v >= 0) & (v < ny - 1) & (w >= 0) & (w < nz - 1):
        # Unsigned indices avoid Numba's negative index check.
        i, j, k = np.uint64(floor_u), np.uint64(floor_v), np.uint64(floor_w)
        next_i, next_j, next_k = i + np.uint64(1), j + np.uint64(1), k + np.uint64(1)
    elif grid.is_periodic and np.isfinite(u + v + w):
        i, next_i = _wrap_index(floor_u, nx)
        j, next_j = _wrap_index(floor_v, ny)
        k, next_k = _wrap_index(floor_w, nz)
    else:
        return np.nan
    u, v, w = u - floor_u, v - floor_v, w - floor_w
    low = _blend(
        _blend(values[i, j, k], values[i, j, next_k], w),
        _blend(values[i, next_j, k], values[i, next_j, next_k], w),
        v,
    )
    high = _blend(
        _blend(values[next_i, j, k], values[next_i, j, next_k], w),
        _blend(values[next_i, next_j, k], values[next_i, next_j, next_k], w),
        v,
    )
    return _blend(low, high, u)


@njit(cache=True, error_model="numpy")
def _wrap_index(index: float, length: int) -> tuple[np.uint64, np.uint64]:
    """Return the whole number `index` and its successor, modulo `length`."""
    wrapped = min(max(int(index - length * np.floor(index / length)), 0), length - 1)
    return np.uint64(wrapped), np.uint64(wrapped + 1 if wrapped + 1 < length else 0)


@njit(cache=True, fastmath=FINITE_SAFE_MATH)
def _blend(first: float, second: float, weight: float) -> float:
    return first + weight * (second - first)
