"""Find the connected regions of a difference map, once each, and move them next to the model."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from valdb.density.crystal import Crystal
from valdb.density.graphs import label_components
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.density_grid import DensityGrid

CONTOUR_SIGMAS, MIN_PEAK_SIGMAS = 3.0, 4.5
_SEARCH_MARGIN = 6.0  # Å around the model
_MAX_CELL_OFFSET = 2  # cells from the model's median, beyond which no image is sought


class Blob(NamedTuple):
    """The symmetry-unique voxels of a region beyond `CONTOUR_SIGMAS`, from its peak downwards."""

    height: float  # of the peak, in standard deviations; negative for negative density
    peak_value: float
    volume: float  # Å³
    xyz: FloatArray  # (voxels, 3) the image of each voxel that is nearest to the model
    nearest_point: IntArray  # (voxels,) an index into the model's points
    distance: FloatArray  # (voxels,) to `nearest_point`, Å


def find_blobs(crystal: Crystal, grid: DensityGrid, model_xyz: FloatArray) -> list[Blob]:
    """Return the blobs of the difference map `grid` that reach `MIN_PEAK_SIGMAS`, highest first."""
    flat_values, shape = grid.values.reshape(-1), grid.values.shape
    sigma = float(
        np.sqrt(np.einsum("ijk,ijk->i", grid.values, grid.values).sum() / flat_values.size)
    )
    voxels = np.flatnonzero(np.abs(flat_values) > CONTOUR_SIGMAS * sigma)
    values, indices = flat_values[voxels], np.column_stack(np.unravel_index(voxels, shape))
    images = np.rint(crystal.apply_symmetry(indices / shape) * shape).astype(int)
    first_images = _flatten_indices(images, shape).min(axis=0)
    neighbors = _flatten_indices(indices + np.eye(3, dtype=int)[:, None], shape)
    labels = _label_regions(voxels, values > 0, np.vstack([neighbors, first_images]))

    is_unique = voxels == first_images
    is_peak = is_unique & (np.abs(values) >= MIN_PEAK_SIGMAS * sigma)
    rows = np.flatnonzero(is_unique & np.isin(labels, labels[is_peak]))
    if not len(rows):
        return []
    rows = rows[np.lexsort((-np.abs(values[rows]), labels[rows]))]
    columns = values[rows], *_find_nearest_images(crystal, indices[rows] / shape, model_xyz)
    starts = np.flatnonzero(np.diff(labels[rows])) + 1
    voxel_volume = crystal.volume / flat_values.size
    blobs = (
        Blob(float(values[0]) / sigma, float(values[0]), len(values) * voxel_volume, *rest)
        for values, *rest in zip(*(np.split(column, starts) for column in columns), strict=True)
    )
    return sorted(blobs, key=lambda blob: -abs(blob.height))


def _flatten_indices(indices: IntArray, shape: tuple[int, ...]) -> IntArray:
    return np.asarray(np.ravel_multi_index(tuple(np.moveaxis(indices, -1, 0)), shape, "wrap"))


def _label_regions(voxels: IntArray, sign: BoolArray, linked_voxels: IntArray) -> IntArray:
    """Label the sorted `voxels`, joining each with its `linked_voxels` of the same `sign`."""
    partners = np.searchsorted(voxels, linked_voxels).clip(max=len(voxels) - 1)
    is_edge = (voxels[partners] == linked_voxels) & (sign[partners] == sign)
    edges = np.column_stack([np.nonzero(is_edge)[1], partners[is_edge]])
    return label_components(len(voxels), edges)


def _find_nearest_images(
    crystal: Crystal, fractional: FloatArray, model_xyz: FloatArray
) -> tuple[FloatArray, IntArray, FloatArray]:
    """Return each point's image nearest to `model_xyz`, with that index and distance."""
    model = crystal.fractionalize(model_xyz)
    center = np.median(model, axis=0)
    margin = _SEARCH_MARGIN * np.linalg.norm(crystal.to_fractional[:, :3], axis=1)
    low = np.clip(model.min(axis=0) - margin, center - _MAX_CELL_OFFSET, center - 0.5)
    high = np.clip(model.max(axis=0) + margin, center + 0.5, center + _MAX_CELL_OFFSET)
    translations = (
        np.indices(np.ceil(high - low).astype(int)).reshape(3, -1, 1, 1).transpose(1, 2, 3, 0)
    )
    images = (crystal.apply_symmetry(fractional) - low) % 1 + low + translations
    images = images.reshape(-1, len(fractional), 3)
    is_candidate = (images <= high).all(axis=2)
    tree = KDTree(model_xyz, balanced_tree=False)
    distance, nearest = np.full(is_candidate.shape, np.inf), np.zeros(is_candidate.shape, int)
    for max_distance in (_SEARCH_MARGIN, np.inf):  # a bounded query is much faster
        is_candidate &= np.isinf(distance).all(axis=0)
        distance[is_candidate], nearest[is_candidate] = tree.query(
            crystal.orthogonalize(images[is_candidate]), distance_upper_bound=max_distance
        )
    best = distance.argmin(axis=0), np.arange(len(fractional))
    return crystal.orthogonalize(images[best]), nearest[best], distance[best]
