"""Match each residue of a model to its dictionary entry, and each atom to an atom of that entry."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from valdb.formats.atom_table import mask_primary_atoms
from valdb.formats.component_types import STANDARD_RESIDUES, parse_ion_element
from valdb.runtime.jit import njit
from valdb.stereochemistry.atom_types import ELEMENT_SPHERE, AtomTypes, assign_atom_types
from valdb.structure.arrays import BoolArray, IntArray
from valdb.structure.atomic_model import DUMMY_RESIDUE_NAME, AtomicModel
from valdb.structure.components import DEUTERIUM, HYDROGEN, ChemicalComponent

ComponentLookup = Callable[[str], ChemicalComponent | None]

NO_TEMPLATE, _IS_HYDROGEN = -1, -2

# A residue is another molecule with the same atom names if many of its bonds are this long.
_MAX_BOND_LENGTH, _MAX_LONG_BOND_FRACTION, _MIN_LONG_BOND_COUNT = 2.35, 0.25, 3
_AMINO_ACID_ALIASES = {
    **dict.fromkeys(("OT1", "OC1", "O1"), "O"),
    **dict.fromkeys(("OT2", "OC2", "O2", "OT"), "OXT"),
    **{"CD": "CD1", "SE": "SD", "SD": "SE"},
}


@dataclass(frozen=True, eq=False)
class TemplateMatch:
    """The dictionary entries of a model's residues."""

    model: AtomicModel
    components: tuple[ChemicalComponent, ...]
    component_index: IntArray  # (residues,) into `components`; NO_TEMPLATE for an unknown residue
    template_atom: IntArray  # (atoms,) index within the component, or NO_TEMPLATE
    is_heavy: BoolArray  # (atoms,) not a hydrogen, a dummy atom or a repeated record
    is_primary: BoolArray  # (atoms,) shared, or of the conformer that is scored
    types: AtomTypes  # (atoms,) arrays
    bonds: IntArray  # (bonds, 2) the atom indices of the components' own bonds

    def get_component(self, residue: int) -> ChemicalComponent | None:
        index = self.component_index[residue]
        return None if index == NO_TEMPLATE else self.components[index]

    @cached_property
    def template_rows(self) -> IntArray:
        """(atoms,): the index among the atoms of all `components` in turn, or NO_TEMPLATE."""
        first_rows = _get_offsets(self.components)[self.component_index]
        rows = first_rows[self.model.residue_index] + self.template_atom
        return np.where(self.template_atom == NO_TEMPLATE, NO_TEMPLATE, rows)


def match_templates(model: AtomicModel, lookup: ComponentLookup) -> TemplateMatch:
    """Match `model` by residue and atom names to the components that `lookup` returns.

    A residue is unknown if its name has no entry or its heavy atoms do not fit that entry. A
    standard residue stays known, and only its extra atoms have no template.
    """
    components, component_index = _look_up_components(model, lookup)
    residue = model.residue_index
    template_atom = _match_atom_names(model, components, component_index[residue])
    has_hydrogen_element = (model.element == HYDROGEN) | (model.element == DEUTERIUM)
    is_heavy = (template_atom >= 0) | ((template_atom == NO_TEMPLATE) & ~has_hydrogen_element)
    is_heavy &= (model.residue_name != DUMMY_RESIDUE_NAME)[residue]
    template_atom = np.maximum(template_atom, NO_TEMPLATE)

    neighbors = [atoms for component in components for atoms in component.neighbors]
    offsets = _get_offsets(components)
    rows = np.where(template_atom >= 0, offsets[component_index][residue] + template_atom, -1)
    bonds, is_repeated = _instantiate_bonds(model, template_atom, rows, neighbors)
    # A standard residue keeps the first record of an atom; waters often share one number.
    is_standard = np.array([c.name in STANDARD_RESIDUES for c in components] + [False])
    is_monatomic = np.array([len(c) == 1 for c in components] + [False])
    is_repeated &= ~is_monatomic[component_index][residue]
    is_unknown = ~is_standard[component_index] & _find_misfit_residues(
        model, is_heavy & ((template_atom == NO_TEMPLATE) | is_repeated), bonds
    )
    is_heavy &= ~is_repeated | is_unknown[residue]
    if is_unknown.any() or is_repeated.any():
        component_index = np.where(is_unknown, NO_TEMPLATE, component_index)
        template_atom[is_unknown[residue] | is_repeated] = NO_TEMPLATE
        rows[template_atom == NO_TEMPLATE] = -1
        bonds = bonds[(template_atom[bonds] != NO_TEMPLATE).all(axis=1)]
    types = _gather_atom_types(model, components, rows)
    is_primary = _select_primary_atoms(model, is_heavy)
    return TemplateMatch(
        model, components, component_index, template_atom, is_heavy, is_primary, types, bonds
    )


def _get_offsets(components: tuple[ChemicalComponent, ...]) -> IntArray:
    return np.cumsum([0, *map(len, components)])


def _look_up_components(
    model: AtomicModel, lookup: ComponentLookup
) -> tuple[tuple[ChemicalComponent, ...], IntArray]:
    names, name_index = np.unique(model.component_name, return_inverse=True)
    entries = list(map(lookup, names.tolist()))
    components = tuple(dict.fromkeys(entry for entry in entries if entry))
    index = {component: position for position, component in enumerate(components)}
    indices = [index[entry] if entry else NO_TEMPLATE for entry in entries]
    return components, np.array(indices, np.int32)[name_index]


def _match_atom_names(
    model: AtomicModel, components: tuple[ChemicalComponent, ...], atom_component: IntArray
) -> IntArray:
    """Return each atom's index in its component, NO_TEMPLATE or _IS_HYDROGEN."""
    names, name_index = np.unique(model.atom_name.view(np.int64), return_inverse=True)
    keys, key_index = np.unique(
        atom_component.astype(np.int64) * len(names) + name_index, return_inverse=True
    )
    decoded = [name.decode(errors="replace") for name in names.view("S8").tolist()]
    matches = [
        _match_atom_name(components[index], decoded[name]) if index >= 0 else NO_TEMPLATE
        for index, name in (divmod(key, len(names)) for key in keys.tolist())
    ]
    return np.array(matches, np.int64)[key_index]


@lru_cache(1 << 14)
def _match_atom_name(component: ChemicalComponent, name: str) -> int:
    candidates = [name, name.replace("*", "'")]
    if "peptide" in component.category:
        candidates.append(_AMINO_ACID_ALIASES.get(name, name))
    for candidate in candidates:
        if candidate in component.atom_names:
            return component.atom_names.index(candidate)
    if name in component.alternate_names:
        return component.alternate_names.index(name)
    if component.name == "HOH":  # a water model's virtual sites, such as MW and OM, are no atoms
        return 0 if name.startswith("O") and name != "OM" else _IS_HYDROGEN
    if len(component) == 1 and parse_ion_element(name).atomic_number == component.element[0]:
        return 0
    # Without an element column, a hydrogen named HG reads as mercury.
    is_hydrogen = name in component.hydrogen_xyz or (
        component.name in STANDARD_RESIDUES and name.lstrip("0123456789").startswith(("H", "D"))
    )
    return _IS_HYDROGEN if is_hydrogen else NO_TEMPLATE


def _instantiate_bonds(
    model: AtomicModel, template_atom: IntArray, rows: IntArray, neighbors: list[tuple[int, ...]]
) -> tuple[IntArray, BoolArray]:
    """Return (bonds, 2) for each conformer, and a mask of the repeated atom records."""
    arguments = (
        np.searchsorted(model.residue_index, np.arange(len(model.residue_type) + 1)),
        template_atom,
        rows,
        model.altloc.view(np.uint8),
        np.cumsum([0, *map(len, neighbors)]),
        np.array([atom for atoms in neighbors for atom in atoms], np.int64),
    )
    is_repeated, capacity = np.zeros(len(model), bool), 2 * len(model)
    while True:
        latest, previous = np.full(len(neighbors), -1), np.full(len(model), -1)
        bonds = np.empty((capacity, 2), np.int32)
        capacity = _fill_bonds(*arguments, latest, previous, is_repeated, bonds)
        if capacity <= len(bonds):
            return bonds[:capacity], is_repeated


@njit(cache=True)
def _fill_bonds(
    residue_start: IntArray,
    template_atom: IntArray,
    rows: IntArray,
    altloc: IntArray,
    neighbor_start: IntArray,
    neighbors: IntArray,
    latest: IntArray,
    previous: IntArray,
    is_repeated: BoolArray,
    bonds: IntArray,
) -> int:
    """Count the bonds, write those that fit into `bonds`, and flag atoms in `is_repeated`.

    `latest`, by template atom, and `previous`, by atom, link the records of each template atom.
    """
    count = 0
    for residue in range(len(residue_start) - 1):
        start = residue_start[residue]
        for atom in range(start, residue_start[residue + 1]):
            if rows[atom] < 0:
                continue
            other = latest[template_atom[atom]]
            while other >= start and altloc[other] != altloc[atom]:
                other = previous[other]
            if other >= start:
                is_repeated[atom] = True
                continue
            for index in range(neighbor_start[rows[atom]], neighbor_start[rows[atom] + 1]):
                other = latest[neighbors[index]]
                while other >= start:
                    if altloc[other] == altloc[atom] or not (altloc[other] and altloc[atom]):
                        if count < len(bonds):
                            bonds[count, 0], bonds[count, 1] = other, atom
                        count += 1
                    other = previous[other]
            previous[atom] = latest[template_atom[atom]]
            latest[template_atom[atom]] = atom
    return count


def _find_misfit_residues(model: AtomicModel, is_extra: BoolArray, bonds: IntArray) -> BoolArray:
    """Return (residues,): those with an `is_extra` atom, or with many implausibly long `bonds`."""
    count = len(model.residue_type)
    vectors = model.xyz.take(bonds[:, 0], axis=0) - model.xyz.take(bonds[:, 1], axis=0)
    is_long = np.einsum("ij,ij->i", vectors, vectors) > _MAX_BOND_LENGTH**2
    is_long[is_long] = (model.element[bonds[is_long]] < 15).all(axis=1)
    owner = model.residue_index[bonds[:, 0]]
    long_count = np.bincount(owner[is_long], minlength=count)
    limit = _MAX_LONG_BOND_FRACTION * np.bincount(owner, minlength=count)
    is_misfit: BoolArray = long_count >= np.maximum(limit, _MIN_LONG_BOND_COUNT)
    is_misfit[model.residue_index[is_extra]] = True
    return is_misfit


def _gather_atom_types(
    model: AtomicModel, components: tuple[ChemicalComponent, ...], rows: IntArray
) -> AtomTypes:
    """Atoms whose `rows` item is -1 are typed by their element, and get no hydrogens."""
    untyped = np.zeros((len(AtomTypes._fields), 1), np.int8)
    table = np.hstack([*(np.array(assign_atom_types(entry)) for entry in components), untyped])
    types = AtomTypes._make(table.take(rows, axis=1))
    element = model.element[rows < 0] % DEUTERIUM
    types.element[rows < 0], types.heavy_sphere[rows < 0] = element, ELEMENT_SPHERE[element]
    return types


def _select_primary_atoms(model: AtomicModel, is_heavy: BoolArray) -> BoolArray:
    altloc = model.altloc.view(np.uint8)
    is_primary: BoolArray = altloc == 0
    if len(labeled := np.flatnonzero(~is_primary & is_heavy)):
        names = model.atom_name[labeled].view(np.int64)
        is_primary[labeled] = mask_primary_atoms(
            model.residue_index[labeled], altloc[labeled], model.occupancy[labeled], names
        )
    return is_primary
