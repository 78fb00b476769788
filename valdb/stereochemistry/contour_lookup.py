"""Interpolation of torsion angles on the contour grids."""

import numpy as np

from valdb.stereochemistry.contours import (
    LEVEL_COUNT,
    TRAINED_LAYOUT,
    Contours,
    PublishedContours,
    TrainedContours,
)
from valdb.stereochemistry.grids import GridLayout
from valdb.stereochemistry.torsions import NO_CLASS, TORSION_CLASSES, Torsions
from valdb.structure.arrays import BoolArray, FloatArray, IntArray

_BORDERLINE_PERCENTILES = np.array(
    [np.multiply(ratios, fraction) for _, _, fraction, ratios in TORSION_CLASSES]
)


def lookup_percentiles(contours: Contours, torsions: Torsions) -> FloatArray:
    """Return, per residue, the fraction of reference residues at a lower contour density.

    The result is NaN for a residue that has no torsion class.
    """
    if isinstance(contours, PublishedContours):
        return interpolate_grids(contours.percentiles, contours.layout, torsions)
    assert isinstance(contours, TrainedContours)
    return lookup_level_percentiles(contours.levels, contours.percentiles, TRAINED_LAYOUT, torsions)


def mask_borderline(contours: Contours, torsions: Torsions, percentiles: FloatArray) -> BoolArray:
    """Return a mask of the residues so near the outlier contour that MolProbity may differ.

    They lie on either side of it. With MolProbity's own `contours` there are none.
    """
    lower, upper = _BORDERLINE_PERCENTILES[torsions.torsion_class].T
    is_near: BoolArray = (lower <= percentiles) & (percentiles < upper)
    return is_near & isinstance(contours, TrainedContours)


def lookup_level_percentiles(
    levels: IntArray, level_percentiles: FloatArray, layout: GridLayout, torsions: Torsions
) -> FloatArray:
    """Interpolate the grids of `levels`, and then `level_percentiles`: (grids, LEVEL_COUNT)."""
    level = interpolate_grids(levels, layout, torsions)
    lower = np.fmin(level, LEVEL_COUNT - 2).astype(int)
    below, above = level_percentiles[torsions.torsion_class, [lower, lower + 1]]
    percentiles: FloatArray = below + (level - lower) * (above - below)
    return percentiles


def interpolate_grids(
    values: IntArray | FloatArray, layout: GridLayout, torsions: Torsions
) -> FloatArray:
    """Interpolate `values` linearly on the grid of each residue's class; NaN for `NO_CLASS`."""
    interpolated = np.full(len(torsions.angles), np.nan)
    dimension_counts = np.where(
        torsions.torsion_class == NO_CLASS, 0, layout.dimension_counts[torsions.torsion_class]
    )
    for dimension_count in set(dimension_counts.tolist()) - {0}:
        rows = np.flatnonzero(dimension_counts == dimension_count)
        cells, weights = _find_corners(
            layout, torsions.torsion_class[rows], torsions.angles[rows, :dimension_count]
        )
        interpolated[rows] = (weights * values[cells]).sum(axis=0)
    return interpolated


def _find_corners(
    layout: GridLayout, grids: IntArray, angles: FloatArray
) -> tuple[IntArray, FloatArray]:
    """Return the indices and weights of the grid points around `angles`: (corners, residues)."""
    cells, weights = np.zeros((1, len(grids)), int), np.ones((1, len(grids)))
    for axis, angle in enumerate(angles.T):
        # Two turns make the position positive, so that the cast rounds it down.
        position = (angle - layout.origins[grids, axis] + 720) / layout.steps[grids, axis]
        lower, size = position.astype(int), layout.sizes[grids, axis]
        fraction = position - lower
        cells = np.concatenate([cells * size + index % size for index in (lower, lower + 1)])
        weights = np.concatenate([weights * (1 - fraction), weights * fraction])
    return layout.offsets[grids] + cells, weights
