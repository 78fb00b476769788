"""The real-space correlation of observed and calculated density around groups of atoms."""

import numpy as np
from numpy.typing import NDArray

from valdb.density.voxels import (
    VoxelSearch,
    compute_unit_metric,
    convert_to_voxels,
    list_voxels,
    prepare_search,
)
from valdb.runtime.jit import njit
from valdb.structure.arrays import FloatArray, IntArray
from valdb.structure.density_grid import DensityGrid

_MIN_VOXEL_COUNT = 4
_MIN_RELATIVE_VARIANCE = 1e-10  # of the mean square; less is the rounding error of a constant


def correlate_groups(
    observed: DensityGrid,
    calculated_values: FloatArray,
    xyz: FloatArray,
    group: IntArray,
    group_count: int,
    radius: float,
) -> NDArray[np.float32]:
    """Return (group_count,): Pearson's r of `observed` and `calculated_values`, on the same grid.

    `group` assigns each atom in `xyz` to a group, such as its residue. A voxel within `radius` Å of
    any atom of a group counts once. r is NaN for an empty group or a constant density.
    """
    order = np.argsort(group, kind="stable")
    sums = np.zeros((group_count, 6))
    _sum_moments(
        np.ascontiguousarray(observed.values, np.float32).reshape(-1),
        np.ascontiguousarray(calculated_values, np.float32).reshape(-1),
        np.zeros(observed.values.size, np.int32),
        prepare_search(observed, radius),
        convert_to_voxels(observed, xyz[order]),
        compute_unit_metric(observed) / radius**2,
        group[order].astype(np.int64),
        sums,
    )
    count = sums[:, 0]
    x, y, xx, yy, xy = sums[:, 1:].T / np.maximum(count, 1)
    variance_x, variance_y = xx - x * x, yy - y * y
    is_defined = (
        (count >= _MIN_VOXEL_COUNT)
        & (variance_x > _MIN_RELATIVE_VARIANCE * xx)
        & (variance_y > _MIN_RELATIVE_VARIANCE * yy)
    )
    denominator = np.sqrt(np.where(is_defined, variance_x * variance_y, np.nan))
    correlation: NDArray[np.float32] = ((xy - x * y) / denominator).astype(np.float32)
    return correlation


@njit(cache=True)
def _sum_moments(
    observed: NDArray[np.float32],
    calculated: NDArray[np.float32],
    last_visitor: NDArray[np.int32],
    search: VoxelSearch,
    centers: FloatArray,
    metric: FloatArray,
    group: IntArray,
    sums: FloatArray,
) -> None:
    """Add each group's voxel count and sums of x, y, x², y² and xy to `sums`. `group` is sorted."""
    for atom in range(len(centers)):
        row, visitor = sums[group[atom]], group[atom] + 1
        for i in range(list_voxels(search, centers[atom], metric, 1.0)):
            voxel = search.flat_indices[i]
            if last_visitor[voxel] != visitor:
                last_visitor[voxel] = visitor
                x, y = np.float64(observed[voxel]), np.float64(calculated[voxel])
                row[0] += 1
                row[1] += x
                row[2] += y
                row[3] += x * x
                row[4] += y * y
                row[5] += x * y
