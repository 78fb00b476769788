"""Building trial conformations of amino acids, and scoring their density and clashes."""

import math
from typing import NamedTuple

import numpy as np

from valdb.density.fit import DensityFit
from valdb.density.interpolation import interpolate
from valdb.formats.component_types import IS_METAL
from valdb.runtime.jit import njit
from valdb.stereochemistry.bond_graph import BondGraph
from valdb.structure.amino_acids import C
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.atomic_model import ComponentType
from valdb.structure.components import NITROGEN, OXYGEN
from valdb.structure.geometry import generate_sphere_points
from valdb.structure.neighbors import CellList, build_cell_list, find_neighbors
from valdb.structure.structure import Structure, get_slot_coordinates
from valdb.structure.symmetry import (
    CellTooSmallError,
    find_crystal_symmetry,
    find_symmetry_contacts,
)

_BACKGROUND_PROBES = 6.0 * generate_sphere_points(8)  # Å from CA
_LEVEL_WINDOW = 5  # residues whose backbone sets the local level
_MIN_LEVEL_FRACTION = 0.6  # of the median level, so that noise in a weak region is not amplified
_SYMMETRY_RADIUS = 7.0  # Å from the model, within which a new conformation may touch a copy

_APOLAR, _POLAR, _METAL, _WATER = range(4)
# Å between heavy atoms, below which they clash: by the trial atom (apolar, polar) and the other.
_CLASH_DISTANCES = np.array([[3.1, 2.8, 2.4, 2.8], [2.8, 2.3, 1.8, 2.3]])


class Overlaps(NamedTuple):
    """(conformers, atoms): the sum over an atom's contacts, in Å below the clash distance."""

    solute: FloatArray
    water: FloatArray


class RelativeDensity:
    """The density on a scale from the background, 0, to each residue's nearby backbone, 1."""

    def __init__(self, structure: Structure, fit: DensityFit) -> None:
        # A 2mFo-DFc map is biased toward the model. Adding the difference map offsets that.
        self._grids = [fit.grid] if fit.difference_grid is None else [fit.grid, fit.difference_grid]
        surroundings = interpolate(fit.grid, structure.ca[:, None] + _BACKGROUND_PROBES)
        self._background = _compute_median(surroundings)
        backbone = interpolate(fit.grid, get_slot_coordinates(structure)[:, : C + 1]).mean(axis=1)
        heights = backbone - self._background
        median_height = _compute_median(heights)
        padded = np.pad(np.nan_to_num(heights, nan=median_height), _LEVEL_WINDOW // 2, "edge")
        level = np.convolve(padded, np.ones(_LEVEL_WINDOW) / _LEVEL_WINDOW, "valid")
        self._level = level.clip(
            _MIN_LEVEL_FRACTION * median_height if median_height > 0 else np.inf
        )

    def evaluate(self, positions: IntArray, xyz: FloatArray) -> FloatArray:
        """Return the values at `xyz`, (n, atoms, 3), on the scale of the residues `positions`."""
        values = sum(interpolate(grid, xyz) for grid in self._grids)
        relative: FloatArray = (values - self._background) / self._level[positions, None]
        return relative


class Obstacles:
    """The heavy atoms that a new conformation must avoid, including those of symmetry mates."""

    def __init__(self, structure: Structure, graph: BondGraph) -> None:
        model, atoms = structure.atomic_model, graph.occupied_atoms
        mates, image_xyz = _find_symmetry_images(structure, atoms)
        xyz = np.vstack([model.xyz[atoms], image_xyz])
        self._cells = build_cell_list(xyz, _CLASH_DISTANCES.max())
        own_positions = structure.model_positions[model.residue_index[atoms]]
        self._position = np.append(own_positions, np.full(len(mates), -1))
        conditions = [
            model.select_type(ComponentType.WATER),
            IS_METAL[model.element],
            np.isin(model.element, (NITROGEN, OXYGEN)),
        ]
        self._kind = np.select(conditions, [_WATER, _METAL, _POLAR], _APOLAR)[
            np.append(atoms, mates)
        ]

    def measure_overlaps(
        self, first: IntArray, last: IntArray, xyz: FloatArray, is_polar: BoolArray
    ) -> Overlaps:
        """Return the overlaps of the conformers `xyz`, (n, atoms, 3), with NaN for no atom.

        The residues from position `first` to `last` are no obstacles for a conformer.
        """
        solute, water = np.zeros((2, *xyz.shape[:2]))
        _sum_overlaps(
            self._cells,
            self._position,
            self._kind,
            np.column_stack([first, last]).astype(np.int64),
            np.ascontiguousarray(xyz),
            np.ascontiguousarray(is_polar, np.uint8),
            solute,
            water,
        )
        return Overlaps(solute, water)


@njit(cache=True)
def _sum_overlaps(
    cells: CellList,
    position: IntArray,
    kind: IntArray,
    own_range: IntArray,
    xyz: FloatArray,
    is_polar: IntArray,
    solute: FloatArray,
    water: FloatArray,
) -> None:
    neighbors, squared = np.empty(cells.buffer_size, np.int32), np.empty(cells.buffer_size)
    for row in range(xyz.shape[0]):
        for slot in range(xyz.shape[1]):
            x, y, z = xyz[row, slot, 0], xyz[row, slot, 1], xyz[row, slot, 2]
            if math.isnan(x):
                continue
            for k in range(find_neighbors(cells, x, y, z, cells.cell_size, neighbors, squared)):
                other = neighbors[k]
                if own_range[row, 0] <= position[other] <= own_range[row, 1]:
                    continue
                limit = _CLASH_DISTANCES[is_polar[row, slot], kind[other]]
                overlap = max(limit - math.sqrt(squared[k]), 0.0)
                if kind[other] == _WATER:
                    water[row, slot] += overlap
                else:
                    solute[row, slot] += overlap


def _find_symmetry_images(structure: Structure, atoms: IntArray) -> tuple[IntArray, FloatArray]:
    """Return the source atom and the coordinates of each image of `atoms` near the model."""
    model = structure.atomic_model
    if group := find_crystal_symmetry(model, structure.metadata.method):
        try:
            cells = build_cell_list(model.xyz[atoms], _SYMMETRY_RADIUS)
            contacts = find_symmetry_contacts(model, group, atoms, cells)
        except CellTooSmallError:
            return atoms[:0], np.empty((0, 3))
        if contacts.cell_factor == 1:
            # The contacts of one image are consecutive.
            is_first = np.diff(contacts.image_xyz, axis=0, prepend=np.inf).any(axis=1)
            return contacts.mate[is_first], contacts.image_xyz[is_first]
    return atoms[:0], np.empty((0, 3))


def _compute_median(values: FloatArray) -> float:
    finite = values[np.isfinite(values)]
    return float(np.median(finite)) if len(finite) else 0.0


def rotate_torsions(xyz: FloatArray, paths: IntArray, degrees: FloatArray) -> FloatArray:
    """Return the conformers `xyz`, (n, slots, 3), rotated by `degrees`, (n, torsions).

    Torsion k is that of the slots `paths[:, k : k + 4]`, and moves all slots from its last one on.
    """
    rotated = np.array(xyz, np.float64, order="C")
    _rotate_in_place(rotated, paths.astype(np.int64, "C"), np.radians(degrees, order="C"))
    return rotated


@njit(cache=True, error_model="numpy", _nrt=False)
def _rotate_in_place(xyz: FloatArray, paths: IntArray, angles: FloatArray) -> None:
    """Apply Rodrigues' formula. An angle of NaN is skipped."""
    for row in range(len(xyz)):
        for torsion in range(angles.shape[1]):
            if not abs(angles[row, torsion]) > 0:
                continue
            start, end = paths[row, torsion + 1], paths[row, torsion + 2]
            x0, y0, z0 = xyz[row, end, 0], xyz[row, end, 1], xyz[row, end, 2]
            u, v, w = x0 - xyz[row, start, 0], y0 - xyz[row, start, 1], z0 - xyz[row, start, 2]
            length = math.sqrt(u * u + v * v + w * w)
            u, v, w = u / length, v / length, w / length
            cosine, sine = math.cos(angles[row, torsion]), math.sin(angles[row, torsion])
            for slot in range(paths[row, torsion + 3], xyz.shape[1]):
                if math.isnan(xyz[row, slot, 0]):
                    break
                x, y, z = xyz[row, slot, 0] - x0, xyz[row, slot, 1] - y0, xyz[row, slot, 2] - z0
                axial = (u * x + v * y + w * z) * (1 - cosine)
                xyz[row, slot, 0] = x0 + x * cosine + (v * z - w * y) * sine + u * axial
                xyz[row, slot, 1] = y0 + y * cosine + (w * x - u * z) * sine + v * axial
                xyz[row, slot, 2] = z0 + z * cosine + (u * y - v * x) * sine + w * axial
