"""Contacts between a model and its copies in the crystal lattice."""

import math
from itertools import product
from typing import NamedTuple

import gemmi
import numpy as np
from numpy.typing import NDArray

from valdb.errors import ValdbError
from valdb.runtime.jit import njit
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.atomic_model import AtomicModel, ComponentType
from valdb.structure.neighbors import CellList, find_neighbors

MAX_ATOM_DENSITY = 0.25  # heavy atoms per Å³; packed protein has 0.06
_MAX_CELL_OFFSET = 4  # cells from the model's median; atoms beyond it have no real position
_CRYSTALLOGRAPHIC_METHODS = (
    *("X-RAY DIFFRACTION", "NEUTRON DIFFRACTION", "FIBER DIFFRACTION", "POWDER DIFFRACTION"),
    "ELECTRON CRYSTALLOGRAPHY",
)
_MAX_SCALE_MATRIX_ERROR = 0.01  # relative, between a cell edge and the SCALE matrix's
# The cell is suspect if this many residues, and this fraction of them, interpenetrate a copy.
_MIN_OVERLAPPING_RESIDUES, _MIN_OVERLAPPING_FRACTION = 10, 0.03
_OVERLAP_DISTANCE = 2.0  # Å
# It is also suspect if polymer residues overlap in a lattice that is not packed like a crystal.
# Of 78 crystals, each had over 150 packing contacts, and over 190 in a slightly smaller cell.
_MIN_OVERLAPPING_POLYMER_RESIDUES, _MIN_PACKING_CONTACTS, _MIN_TRIAL_PACKING_CONTACTS = 2, 80, 180
# Or if this fraction of the other residues at crystal contacts, waters included, are too close.
# With a misplaced residue it is under 0.18 in a crystal, and about 0.4 for a rotated model.
_MIN_CLASHING_FRACTION, _MIN_CLASHING_RESIDUES = 0.2, 3
SYMMETRY_CLASH_DISTANCE = 2.2  # Å between heavy atoms, as in wwPDB's reports
_MAX_PACKING_TRIALS = 8
# A larger cell fits if it is packed, and leaves under this fraction of the sample's overlaps.
_MAX_REMAINING_OVERLAP_FRACTION, _SAMPLE_SIZE = 0.03, 1000
_TRIAL_FACTORS = 100 / np.arange(99, 84, -1)  # for edges that are 1% to 15% too short
# A much larger cell fits any model, so it is tried only above the density of a tight crystal.
_DENSE_CELL_TRIAL_FACTORS = 100 / np.arange(99, 44, -1)  # 1% to 55% too short
_MAX_CRYSTAL_DENSITY = 0.045  # heavy atoms per Å³, without water: about 1.6 Å³/Da
# An assembly also exceeds that density, but this fraction of its atoms coincide with an image.
_MIN_COINCIDENT_FRACTION, _COINCIDENT_DISTANCE = 0.1, 0.1  # distance in Å
_TRIAL_AXES = np.array([(1, 1, 1), (1, 1, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)], bool)


class CellTooSmallError(ValdbError):
    """The unit cell cannot hold the model and its symmetry copies."""


class SymmetryContacts(NamedTuple):
    """One row for each atom and nearby image. A contact appears once from each of its atoms."""

    atom: IntArray  # index into the model
    mate: IntArray  # the atom of which the image is a copy
    image_xyz: FloatArray  # (contacts, 3), Å
    distance: FloatArray  # Å
    operation: IntArray  # (contacts, 4): an index into `operations`, and a lattice translation
    operations: tuple[gemmi.Op, ...]
    # 1 if the cell fits the model; the factor by which its edges must grow if it is too small;
    # None if copies interpenetrate in any such cell, as those of an assembly or a rotated model do
    cell_factor: float | None = 1.0

    def format_operation(self, row: int) -> str:
        """Return the operation of contact `row` as a triplet, such as "-x+1,y+1/2,-z"."""
        index, *translation = self.operation[row].tolist()
        shift = [gemmi.Op.DEN * cells for cells in translation]
        return str(self.operations[index].translated(shift).triplet())


def has_unknown_space_group(model: AtomicModel) -> bool:
    """Return whether `model` has a space group symbol that names no space group."""
    return bool(model.space_group) and _find_space_group(model) is None


def _find_space_group(model: AtomicModel) -> gemmi.SpaceGroup | None:
    if model.cell is None or model.space_group is None:
        return None
    return gemmi.find_spacegroup_by_name(model.space_group, model.cell.alpha, model.cell.gamma)


def find_crystal_symmetry(model: AtomicModel, method: str | None) -> gemmi.SpaceGroup | None:
    """Return the space group of `model`, or None if its cell is not a crystal's.

    Cryo-EM and simulation programs write their box as a cell in P 1, so that counts only if
    `method` is crystallographic.
    """
    group = _find_space_group(model)
    if group is None or not abs(np.linalg.det(model.to_fractional[:, :3])) > 0:
        return None
    if method is None:
        return group if group.number > 1 else None
    return group if any(name in method for name in _CRYSTALLOGRAPHIC_METHODS) else None


def find_symmetry_contacts(
    model: AtomicModel, group: gemmi.SpaceGroup, atoms: IntArray, cells: CellList
) -> SymmetryContacts:
    """Return the contacts within `cells.cell_size` among `atoms`, which `cells` indexes in order.

    Raise `CellTooSmallError` if the copies would overlap throughout.
    """
    to_fractional, operations = get_fractionalization(model), tuple(group.operations())
    volume = 1 / abs(np.linalg.det(to_fractional[:, :3]))
    if len(operations) * model.effective_occupancy[atoms].sum() > MAX_ATOM_DENSITY * volume:
        raise CellTooSmallError(
            f"the cell of {volume:,.0f} Å³ is too small for the model in {group.hm}"
        )
    lattice = _Lattice(model, operations, atoms, cells)
    contacts = lattice.find_contacts(to_fractional, atoms)
    overlapping = np.unique(model.residue_index[contacts.atom[lattice.mask_overlaps(contacts)]])
    solute_count = np.count_nonzero(model.residue_type != ComponentType.WATER)
    is_widespread = len(overlapping) >= max(
        _MIN_OVERLAPPING_RESIDUES, _MIN_OVERLAPPING_FRACTION * solute_count
    )
    polymer_count = np.count_nonzero(model.residue_type[overlapping] <= ComponentType.NUCLEOTIDE)
    if not (
        is_widespread
        or (
            polymer_count >= _MIN_OVERLAPPING_POLYMER_RESIDUES
            and lattice.count_packing_contacts(contacts) < _MIN_PACKING_CONTACTS
        )
        or (len(overlapping) and lattice.has_clashes_elsewhere(contacts, overlapping))
    ):
        return contacts
    solute_atoms = atoms[~model.select_type(ComponentType.WATER)[atoms]]
    density = len(operations) * model.effective_occupancy[solute_atoms].sum() / volume
    coincident_atoms = np.unique(contacts.atom[contacts.distance < _COINCIDENT_DISTANCE])
    is_assembly = len(coincident_atoms) >= _MIN_COINCIDENT_FRACTION * len(atoms)
    is_too_dense = density > _MAX_CRYSTAL_DENSITY and not is_assembly
    trial_factors = _DENSE_CELL_TRIAL_FACTORS if is_too_dense else _TRIAL_FACTORS
    return contacts._replace(cell_factor=lattice.estimate_cell_factor(to_fractional, trial_factors))


def get_fractionalization(model: AtomicModel) -> FloatArray:
    """Return `model.to_fractional`, or the cell's own matrix if their edge lengths disagree."""
    edges = np.linalg.norm(np.linalg.inv(model.to_fractional[:, :3]), axis=0)
    if model.cell is None or (abs(model.cell[:3] / edges - 1) < _MAX_SCALE_MATRIX_ERROR).all():
        return model.to_fractional
    matrix = np.array(gemmi.UnitCell(*model.cell).frac.mat.tolist())
    is_usable = np.isfinite(matrix).all() and abs(np.linalg.det(matrix)) > 0
    return np.column_stack([matrix, np.zeros(3)]) if is_usable else model.to_fractional


class _Lattice(NamedTuple):
    model: AtomicModel
    operations: tuple[gemmi.Op, ...]
    atoms: IntArray  # the atom of each point in `cells`
    cells: CellList

    def find_contacts(self, to_fractional: FloatArray, mates: IntArray) -> SymmetryContacts:
        """Return the contacts of the images of `mates`, in the cell of `to_fractional`."""
        xyz, cells = self.model.xyz, self.cells
        matrix, origin = to_fractional[:, :3], to_fractional[:, 3]
        fractional = xyz.take(mates, axis=0) @ matrix.T + origin
        by_axis = np.ascontiguousarray(fractional.T) if len(mates) else np.zeros((3, 1))
        center = np.partition(by_axis, len(mates) // 2)[:, len(mates) // 2]
        margin = cells.cell_size * np.linalg.norm(matrix, axis=1)
        low = np.maximum(by_axis.min(axis=1), center - _MAX_CELL_OFFSET) - margin
        high = np.minimum(by_axis.max(axis=1), center + _MAX_CELL_OFFSET) + margin
        seitz = np.array([operation.float_seitz()[:3] for operation in self.operations])
        inverse = np.linalg.inv(matrix)
        to_cartesian = np.column_stack([inverse, -inverse @ origin])
        buffers = np.empty(cells.buffer_size, np.int32), np.empty(cells.buffer_size)
        arguments = fractional, seitz, np.array([low, high]), to_cartesian, cells, *buffers
        rows = np.empty((2 * len(mates), 9))
        while (count := _list_contacts(*arguments, rows)) > len(rows):
            rows = np.empty((count, 9))
        indices, image_xyz = rows[:count, :6].astype(np.int64), rows[:count, 6:]
        atom, mate = self.atoms[indices[:, 0]], mates[indices[:, 1]]
        distance = np.linalg.norm(image_xyz - xyz[atom], axis=1)
        return SymmetryContacts(atom, mate, image_xyz, distance, indices[:, 2:], self.operations)

    def mask_overlaps(self, contacts: SymmetryContacts) -> BoolArray:
        """Return a mask of the `contacts` between interpenetrating atoms, other than water."""
        model, is_overlap = self.model, contacts.distance < _OVERLAP_DISTANCE
        pairs = np.array([contacts.atom[is_overlap], contacts.mate[is_overlap]])
        is_solute = model.residue_type[model.residue_index[pairs]] != ComponentType.WATER
        is_overlap[is_overlap] = is_solute.all(axis=0) & must_coexist_in_crystal(model, pairs.T)
        return is_overlap

    def count_packing_contacts(self, contacts: SymmetryContacts) -> int:
        """Count the `contacts`, other than of water, with copies that do not overlap the model.

        A model that was moved out of its frame either interpenetrates a copy or barely touches it.
        """
        copies = np.unique(contacts.operation, axis=0, return_inverse=True)[1]
        is_water = self.model.select_type(ComponentType.WATER)
        is_excluded = is_water[contacts.atom] | is_water[contacts.mate]
        is_excluded |= np.isin(copies, copies[self.mask_overlaps(contacts)])
        return int(np.count_nonzero(~is_excluded))

    def has_clashes_elsewhere(self, contacts: SymmetryContacts, overlapping: IntArray) -> bool:
        """Return whether many `contacts` are clashes, apart from those of `overlapping` residues.

        A modelling error is local. In a wrong frame, waters enter the copies at every contact.
        """
        atoms = np.column_stack([contacts.atom, contacts.mate])
        residues = self.model.residue_index[atoms]
        is_counted = must_coexist_in_crystal(self.model, atoms) & (contacts.atom != contacts.mate)
        is_counted &= ~np.isin(residues, overlapping).any(axis=1)
        is_clash = is_counted & (contacts.distance < SYMMETRY_CLASH_DISTANCE)
        clashing_count = len(np.unique(residues[is_clash, 0]))
        contact_count = len(np.unique(residues[is_counted, 0]))
        return clashing_count >= max(_MIN_CLASHING_RESIDUES, _MIN_CLASHING_FRACTION * contact_count)

    def estimate_cell_factor(
        self, to_fractional: FloatArray, trial_factors: FloatArray
    ) -> float | None:
        """Return the factor in `trial_factors` that gives a packed lattice, or None."""
        sample = self.atoms[:: len(self.atoms) // _SAMPLE_SIZE + 1]

        def count_overlaps(factors: FloatArray) -> int:
            contacts = self.find_contacts(to_fractional / factors[:, None], sample)
            return int(self.mask_overlaps(contacts).sum())

        trials = [np.where(axes, factor, 1) for factor, axes in product(trial_factors, _TRIAL_AXES)]
        counts = np.array([count_overlaps(factors) for factors in trials])
        limit = _MAX_REMAINING_OVERLAP_FRACTION * count_overlaps(np.ones(3))
        for index in np.argsort(counts, kind="stable")[:_MAX_PACKING_TRIALS]:
            if counts[index] >= limit:
                break
            contacts = self.find_contacts(to_fractional / trials[index][:, None], self.atoms)
            if self.count_packing_contacts(contacts) >= _MIN_TRIAL_PACKING_CONTACTS:
                return float(trials[index].max())
        return None


def must_coexist_in_crystal(model: AtomicModel, atoms: IntArray) -> BoolArray:
    """Return whether the occupancies of each pair of `atoms`, (pairs, 2), add up to more than 1.

    They count as stated: a whole molecule may lie on a twofold axis with an occupancy of 0.5.
    """
    stated = model.occupancy[atoms]
    occupancy = np.where(stated > 0, stated, model.effective_occupancy[atoms])
    must_coexist: BoolArray = occupancy.sum(axis=1) > 1.01
    return must_coexist


@njit(cache=True)
def _list_contacts(
    fractional: FloatArray,
    seitz: FloatArray,
    bounds: FloatArray,
    to_cartesian: FloatArray,
    cells: CellList,
    points: NDArray[np.int32],
    squared_distances: NDArray[np.float64],
    rows: FloatArray,
) -> int:
    """Count the contacts of all images within `bounds`, and write those that fit into `rows`.

    A row has both points, the operation's index, the lattice translation and the image's position.
    """
    count = 0
    for index in range(len(seitz)):
        for mate in range(len(fractional)):
            u, v, w = _transform(
                seitz[index], fractional[mate, 0], fractional[mate, 1], fractional[mate, 2]
            )
            for i in range(math.ceil(bounds[0, 0] - u), math.floor(bounds[1, 0] - u) + 1):
                for j in range(math.ceil(bounds[0, 1] - v), math.floor(bounds[1, 1] - v) + 1):
                    for k in range(math.ceil(bounds[0, 2] - w), math.floor(bounds[1, 2] - w) + 1):
                        if not (index or i or j or k):
                            continue
                        x, y, z = _transform(to_cartesian, u + i, v + j, w + k)
                        point_count = find_neighbors(
                            cells, x, y, z, cells.cell_size, points, squared_distances
                        )
                        for point in range(point_count):
                            if count < len(rows):
                                row = rows[count]
                                row[0], row[1], row[2] = points[point], mate, index
                                row[3], row[4], row[5], row[6], row[7], row[8] = i, j, k, x, y, z
                            count += 1
    return count


@njit(cache=True)
def _transform(matrix: FloatArray, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] * z + matrix[0, 3],
        matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] * z + matrix[1, 3],
        matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z + matrix[2, 3],
    )
