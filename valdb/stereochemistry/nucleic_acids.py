"""The backbone of nucleic acids: phosphodiester links, ribose puckers and RNA suites."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from valdb.stereochemistry.bond_graph import (
    MAX_LINK_LENGTH,
    MIN_OCCUPANCY,
    BondGraph,
    gather_atom_values,
)
from valdb.stereochemistry.component_geometry import (
    COVALENT_KINDS,
    Deviation,
    list_deviations,
    sum_squared_deviations,
)
from valdb.stereochemistry.ideal_restraints import measure_angles, measure_lengths
from valdb.stereochemistry.nucleotide_restraints import LINK_TARGETS, parse_targets
from valdb.stereochemistry.rna_suites import assign_suites
from valdb.structure.arrays import BoolArray, FloatArray, IntArray, StrArray
from valdb.structure.atomic_model import ComponentType, mask_consecutive_numbers
from valdb.structure.components import ChemicalComponent
from valdb.structure.geometry import compute_dihedral

# N* is the base's atom on C1'. A lower-case p or n marks the previous or the next residue.
_OWN_ATOMS = ("P", "OP1", "OP2", "O5'", "C5'", "C4'", "C3'", "O3'", "C1'", "O2'", "N*")
_PREVIOUS_ATOMS = ("C5'", "C4'", "C3'", "O3'", "O2'")
_ATOM_NAMES = (*_OWN_ATOMS, *(f"p{name}" for name in _PREVIOUS_ATOMS), "nP")
_LINK_TARGETS = parse_targets(LINK_TARGETS, _ATOM_NAMES)
_SUITE_ATOMS = ("pC5'", "pC4'", "pC3'", "pO3'", "P", "O5'", "C5'", "C4'", "C3'", "O3'")

# The pucker rules of MolProbity (Chen et al. 2010). Distances are from the glycosidic bond's line.
_MAX_C2_ENDO_P_DISTANCE, _MAX_C2_ENDO_O3_DISTANCE = 2.9, 2.4  # Å
_C2_ENDO_DELTA, _C3_ENDO_DELTA, _EPSILON_RANGE = (129, 162), (65, 104), (155, 310)  # degrees


@dataclass(frozen=True, eq=False)
class NucleicBackbone:
    """Arrays have one item for each nucleotide, in its primary conformer."""

    residue: IntArray  # index into the model's residues
    suite: StrArray  # from the previous sugar to this one; "" for DNA or an incomplete suite
    delta: FloatArray  # degrees from 0 to 360; NaN for DNA
    epsilon: FloatArray
    implies_c2_endo: BoolArray  # by the position of the next phosphate
    is_delta_outlier: BoolArray  # δ contradicts that pucker
    is_epsilon_outlier: BoolArray
    link_deviations: list[Deviation]
    link_sums: FloatArray  # `sum_squared_deviations` of the links' bonds, and of their angles


def measure_nucleic_backbone(graph: BondGraph) -> NucleicBackbone:
    """Measure every residue whose dictionary entry has the atoms of a nucleotide's backbone."""
    column = gather_atom_values(graph.match, _get_backbone_columns, -1)
    if (column < 0).all():
        angles, flags = np.empty(0), np.empty(0, bool)
        return NucleicBackbone(
            np.empty(0, int),
            np.empty(0, "U2"),
            angles,
            angles,
            flags,
            flags,
            flags,
            [],
            np.zeros((2, 2)),
        )
    residue, atoms = _tabulate_backbone_atoms(graph, column)
    model = graph.match.model
    is_occupied = (atoms >= 0) & (model.effective_occupancy[atoms] >= np.float32(MIN_OCCUPANCY))
    table = np.where(is_occupied[..., None], model.xyz[atoms], np.nan)
    xyz = dict(zip(_ATOM_NAMES, np.swapaxes(table, 0, 1), strict=True))
    is_ribose, follows_ribose = (np.isfinite(xyz[name][:, 0]) for name in ("O2'", "pO2'"))

    def measure_torsion(*names: str) -> FloatArray:
        return np.where(is_ribose, compute_dihedral(*(xyz[name] for name in names)) % 360, np.nan)

    torsions = np.column_stack([measure_torsion(*_SUITE_ATOMS[i : i + 4]) for i in range(7)])
    torsions[~follows_ribose, 0] = np.nan
    delta, epsilon = torsions[:, 6], measure_torsion("C4'", "C3'", "O3'", "nP")
    has_next = np.isfinite(xyz["nP"][:, 0])
    axis = xyz["N*"] - xyz["C1'"]
    offset = np.where(has_next[:, None], xyz["nP"], xyz["O3'"]) - xyz["C1'"]
    with np.errstate(invalid="ignore"):
        distance = np.linalg.norm(np.cross(axis, offset), axis=1) / np.linalg.norm(axis, axis=1)
    is_c2_endo = distance < np.where(has_next, _MAX_C2_ENDO_P_DISTANCE, _MAX_C2_ENDO_O3_DISTANCE)
    low, high = np.where(is_c2_endo[:, None], _C2_ENDO_DELTA, _C3_ENDO_DELTA).T
    return NucleicBackbone(
        residue,
        assign_suites(torsions),
        delta,
        epsilon,
        is_c2_endo,
        np.isfinite(distance) & ((delta < low) | (delta > high)),
        (epsilon < _EPSILON_RANGE[0]) | (epsilon > _EPSILON_RANGE[1]),
        *_check_links(residue, atoms, table, model.altloc.view(np.uint8)),
    )


def find_nucleotide_breaks(graph: BondGraph) -> IntArray:
    """Return (breaks, 2): O3' and P of consecutively numbered nucleotides that no bond joins."""
    match, model = graph.match, graph.match.model
    is_nucleotide = model.select_type(ComponentType.NUCLEOTIDE) & match.is_primary
    if not is_nucleotide.any():
        return np.empty((0, 2), int)
    column = gather_atom_values(match, _get_backbone_columns, -1)
    atoms = np.full((len(model.residue_type), 2), -1)  # O3' of a residue, and P of the next
    for side, name in enumerate(("O3'", "P")):
        named = np.flatnonzero(is_nucleotide & (column == _OWN_ATOMS.index(name)))
        atoms[model.residue_index[named] - side, side] = named
    atoms = atoms[:-1]
    is_broken = mask_consecutive_numbers(model.number, model.insertion) & (atoms >= 0).all(axis=1)
    is_broken &= model.chain_name[:-1] == model.chain_name[1:]
    is_broken &= measure_lengths(model.xyz[atoms]) > MAX_LINK_LENGTH
    first, second = np.sort(model.residue_index[graph.links], axis=1).T
    is_broken[first[second == first + 1]] = False  # such as a 2'-5' link
    return np.compress(is_broken, atoms, axis=0)


@lru_cache(4096)
def _get_backbone_columns(component: ChemicalComponent) -> IntArray:
    """Return the index in _OWN_ATOMS of each atom of `component`, or -1."""
    names, columns = component.atom_names, np.full(len(component), -1)
    if {"C1'", "C3'", "C4'", "O3'"}.issubset(names):
        for atom, name in enumerate(names):
            is_base = "'" not in name and names.index("C1'") in component.neighbors[atom]
            if is_base or name in _OWN_ATOMS:
                columns[atom] = _OWN_ATOMS.index("N*" if is_base else name)
    return columns


def _tabulate_backbone_atoms(graph: BondGraph, column: IntArray) -> tuple[IntArray, IntArray]:
    """Return the nucleotides, and (nucleotides, _ATOM_NAMES) indices into the model, or -1.

    `column` gives each atom's index in _OWN_ATOMS, or -1.
    """
    match, residue_index = graph.match, graph.match.model.residue_index
    atoms = np.flatnonzero((column >= 0) & match.is_primary)
    residues, row = np.unique(residue_index[atoms], return_inverse=True)
    own = np.full((len(residues) + 1, len(_OWN_ATOMS)), -1)  # the last row stands for no residue
    own[row, column[atoms]] = atoms

    links = np.vstack([graph.links, graph.links[:, ::-1]])
    is_backbone = (column[links] == [_OWN_ATOMS.index("O3'"), _OWN_ATOMS.index("P")]).all(axis=1)
    is_backbone &= np.isin(residue_index[links], residues).all(axis=1)
    before, after = np.searchsorted(residues, residue_index[links[is_backbone]]).T
    previous, following = np.full((2, len(residues)), -1)
    previous[after], following[before] = before, after
    inherited = own[previous][:, list(map(_OWN_ATOMS.index, _PREVIOUS_ATOMS))]
    table = np.column_stack([own[:-1], inherited, own[following, _OWN_ATOMS.index("P")]])
    is_in_chain = (previous >= 0) | (following >= 0)
    return residues[is_in_chain], table[is_in_chain]


def _check_links(
    residue: IntArray, atoms: IntArray, xyz: FloatArray, altloc: IntArray
) -> tuple[list[Deviation], FloatArray]:
    """Return `link_deviations` and `link_sums`, omitting atoms whose `altloc` codes differ."""
    deviations: list[Deviation] = []
    sums = []
    for kind, targets, measure in zip(
        COVALENT_KINDS, _LINK_TARGETS, (measure_lengths, measure_angles), strict=True
    ):
        target_atoms, values = atoms[:, targets.atoms], measure(xyz[:, targets.atoms])
        codes = altloc[target_atoms]
        values[((codes != 0) & (codes != codes.max(axis=2, keepdims=True))).any(axis=2)] = np.nan
        deviations += list_deviations(kind, residue, target_atoms, values, targets)
        sums.append(sum_squared_deviations(values, targets))
    return deviations, np.array(sums)
