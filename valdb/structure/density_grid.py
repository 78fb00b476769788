"""Density values on a regular grid, located in a model's coordinate frame."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class DensityGrid(NamedTuple):
    """A map, or a region of one. The voxel index of a point is `matrix @ xyz + offset`."""

    values: NDArray[np.float32]  # (nx, ny, nz), C-contiguous
    matrix: NDArray[np.float64]  # (3, 3), 1/Å
    offset: NDArray[np.float64]  # (3,)
    is_periodic: bool
    """Whether `values` covers one unit cell of a crystal, and repeats beyond it."""


class DensityMaps(NamedTuple):
    """The maps that a model was checked against, for display."""

    grid: DensityGrid
    difference_grid: DensityGrid | None
    resolution: float  # Å
    contour_level: float | None
