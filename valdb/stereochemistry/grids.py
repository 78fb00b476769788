"""The layout of periodic grids over torsion angles, concatenated into one flat array."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from valdb.structure.arrays import FloatArray, IntArray

MAX_GRID_DIMENSIONS = 4


class GridAxis(NamedTuple):
    """`size` points, `step` degrees apart from the angle `origin`. The axis wraps around."""

    size: int
    step: float
    origin: float = 0.0


class GridLayout(NamedTuple):
    """The axes of several grids, as arrays. Unused axes have size 1."""

    offsets: IntArray  # (grids + 1,) each grid's start in the flat array, then the total size
    dimension_counts: IntArray  # (grids,)
    sizes: IntArray  # (grids, MAX_GRID_DIMENSIONS)
    steps: FloatArray  # the same shape
    origins: FloatArray

    @classmethod
    def from_axes(cls, grids: Sequence[Sequence[GridAxis]]) -> Self:
        """Return the layout of `grids`, each given by its axes and stored in C order."""
        padding = [GridAxis(1, 1.0)] * MAX_GRID_DIMENSIONS
        padded = np.array([[*axes, *padding[len(axes) :]] for axes in grids], float)
        sizes, steps, origins = np.moveaxis(padded, 2, 0).copy()
        offsets = np.append(0, np.cumsum(sizes.prod(axis=1), dtype=int))
        return cls(offsets, np.array(list(map(len, grids))), sizes.astype(int), steps, origins)
