"""Lipid exposure of surface patches, by a flood fill of each grid layer from the outside.

A grid cell is one integer with a bit for each layer, so all layers are filled at once.
"""

import numpy as np

from valdb.runtime import simd
from valdb.runtime.jit import njit
from valdb.structure.arrays import FloatArray, IntArray

CELL_SIZE = 2.0  # Å: the side of a cell, and the thickness of a layer
LAYER_COUNT = 28  # covers the widest bilayer, plus its displacement during refinement
CLEARANCE = 3.6  # Å: minimum distance from an atom center to a lipid carbon
CONTACT_DISTANCE = 4.0  # Å: maximum distance from a filled cell to a patch that it exposes
_SATURATION_WEIGHT = 0.25  # summed weight of filled cells at which exposure reaches 1
_MARGIN_CELLS = 6  # covers CLEARANCE, CONTACT_DISTANCE and a free border
_MIDPLANE_LAYER = (LAYER_COUNT - 1) / 2
_ALL_LAYERS = (1 << LAYER_COUNT) - 1
_MAX_HEIGHT = LAYER_COUNT * CELL_SIZE / 2 + CLEARANCE  # Å; further atoms block no cell
# The 4 × 4 cells around a point, from the cell that contains it: they cover both distances.
_ROW_STEPS, _COLUMN_STEPS = (steps - 1 for steps in np.divmod(simd.LANE_INDEX, 4))


def compute_lipid_exposure(atoms: FloatArray, patches: FloatArray) -> FloatArray:
    """Return the exposure of each of `patches`: 0 in a pore or cavity, 1 on the outer surface.

    `atoms` and `patches` are (3, n) in Å, with the normal along z and the midplane at 0. Patches
    above or below the grid have exposure 1.
    """
    low = np.floor(atoms[:2].min(axis=1, initial=0) / CELL_SIZE) - _MARGIN_CELLS
    high = np.floor(atoms[:2].max(axis=1, initial=0) / CELL_SIZE) + _MARGIN_CELLS
    origin = (-low[0], -low[1])
    free = np.full((high - low + 1).astype(int), _ALL_LAYERS, np.int32)
    filled = free.copy()
    filled[1:-1, 1:-1] = 0
    exposure = np.ones(patches.shape[1])
    _fill_exposure(atoms, patches, origin, free, filled, np.empty_like(_ROW_STEPS), exposure)
    return exposure


@njit(cache=True, error_model="numpy")
def _fill_exposure(
    atoms: FloatArray,
    patches: FloatArray,
    origin: tuple[float, float],
    free: IntArray,
    filled: IntArray,
    buffer: IntArray,
    exposure: FloatArray,
) -> None:
    """Write the `exposure` of the `patches` within the grid. `origin` is the cell of x = y = 0."""
    for i in range(atoms.shape[1]):
        if abs(atoms[2, i]) < _MAX_HEIGHT:
            row, column, squared = _locate_point(atoms, i, origin)
            half_chord = np.sqrt(np.maximum((CLEARANCE / CELL_SIZE) ** 2 - squared, 0))
            height = atoms[2, i] / CELL_SIZE + _MIDPLANE_LAYER
            blocked = _mask_layers_to(height + half_chord) - _mask_layers_to(height - half_chord)
            simd.store(buffer, 0, blocked)
            for k in range(simd.LANES):
                cell = np.uint64(row + _ROW_STEPS[k]), np.uint64(column + _COLUMN_STEPS[k])
                free[cell] &= ~buffer[k]
    _flood_fill(free, filled)
    cell_steps = simd.load(_ROW_STEPS, 0) * filled.shape[1] + simd.load(_COLUMN_STEPS, 0)
    for i in range(len(exposure)):
        layer = int(np.floor(patches[2, i] / CELL_SIZE + _MIDPLANE_LAYER + 0.5))
        if 0 <= layer < LAYER_COUNT:
            row, column, squared = _locate_point(patches, i, origin)
            cells = simd.gather(filled, cell_steps + (row * filled.shape[1] + column), 0)
            weight = np.maximum(1 - squared * (CELL_SIZE / CONTACT_DISTANCE) ** 2, 0)
            weight_sum = np.sum(np.where(cells >> layer & 1 != 0, weight, 0))
            exposure[i] = min(weight_sum / _SATURATION_WEIGHT, 1.0)


@njit(inline="always")
def _locate_point(
    xyz: FloatArray, i: int, origin: tuple[float, float]
) -> tuple[int, int, simd.Vector]:
    """Return the row and column of point `i`, and its squared distances to the cells around it."""
    u, v = xyz[0, i] / CELL_SIZE + origin[0], xyz[1, i] / CELL_SIZE + origin[1]
    du = simd.convert(simd.load(_ROW_STEPS, 0), np.float32) - (u - np.floor(u))
    dv = simd.convert(simd.load(_COLUMN_STEPS, 0), np.float32) - (v - np.floor(v))
    return int(u), int(v), du * du + dv * dv


@njit(inline="always")
def _mask_layers_to(height: simd.Vector) -> simd.Vector:
    """Return the bits of the layers whose index is at most `height`."""
    return (1 << simd.convert(np.minimum(np.maximum(height + 1, 0), LAYER_COUNT), np.int32)) - 1


@njit(error_model="numpy", inline="always")
def _flood_fill(free: IntArray, filled: IntArray) -> None:
    """Extend `filled` from its border through `free`, by sweeps in alternating directions."""
    last_row, last_column = free.shape[0] - 1, free.shape[1] - 1
    is_reversed, changed = False, 1
    while changed:
        is_reversed, changed = not is_reversed, 0
        for i in range(1, last_row):
            row, previous = (last_row - i if is_reversed else i), _ALL_LAYERS
            above, here, below = np.uint64(row - 1), np.uint64(row), np.uint64(row + 1)
            for j in range(1, last_column):
                column = np.uint64(last_column - j if is_reversed else j)
                following = np.uint64(last_column - j - 1 if is_reversed else j + 1)
                around = filled[above, column] | filled[below, column] | filled[here, following]
                previous = (previous | around) & free[here, column]
                changed |= previous ^ filled[here, column]
                filled[here, column] = previous
