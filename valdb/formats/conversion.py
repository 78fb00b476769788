"""Convert a parsed file into a `Structure`.

Select the amino acids, one conformer each, in chain order. Collect metals, declared links and
assemblies, and write notes about omitted atoms. `rows` are indices into an `AtomTable`.
"""

import re
from dataclasses import dataclass, replace
from typing import Any

import gemmi
import numpy as np
from numpy.typing import NDArray

from valdb.errors import ValdbError
from valdb.formats import uniprot
from valdb.formats.atom_table import (
    AtomTable,
    check_coordinates,
    mask_primary_atoms,
    mask_primary_conformer,
    pack_name,
    unpack_name,
)
from valdb.formats.atomic_model import build_atomic_model
from valdb.formats.messages import format_count
from valdb.formats.molecule_names import assign_to_chains
from valdb.formats.parsing import ParsedFile
from valdb.formats.residue_names import (
    NO_SLOT,
    NO_TYPE,
    ResidueIdentity,
    identify_residue,
    lookup_atom_slots,
)
from valdb.formats.swapped_names import find_swapped_atoms
from valdb.structure.amino_acids import (
    AMBIGUOUS_RESIDUES,
    CA,
    CB,
    ONE_LETTER_CODES,
    SLOT_COUNT,
    UNK,
    C,
    N,
)
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.atomic_model import AtomicModel
from valdb.structure.geometry import compute_lengths
from valdb.structure.structure import Assembly, AssemblyGenerator, Structure, detect_peptide_bonds

_MAX_CA_CA_DISTANCE = 4.3  # Å; it is 3.8 across a trans peptide
_MAX_CONFORMER_DISTANCE = 5.0  # Å; two CAs of one residue beyond this are not conformers


_IS_HEAVY = np.array([not gemmi.Element(number).is_hydrogen for number in range(256)])
_TERMINAL_OXYGENS = {pack_name(name) for name in ("OXT", "OT", "OT2", "OC2", "O2", "O''")}


@dataclass(frozen=True)
class _ResidueTable:
    rows: IntArray  # (residues, slots) into the atom table; -1 where there is no such atom
    label_row: IntArray  # (residues,) the atom that supplies the residue name and number
    component: IntArray
    chain: IntArray

    def __getitem__(self, index: IntArray | BoolArray) -> "_ResidueTable":
        return _ResidueTable(*(column[index] for column in vars(self).values()))

    def gather_slots(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return the (atoms,) `values` as (residues, slots), with 0 where there is no atom."""
        return np.append(values, values.dtype.type(0)).take(self.rows)

    def find_peptide_bonds(self, xyz: FloatArray) -> BoolArray:
        """Return a (residues,) mask: whether each residue has a peptide bond to the next."""
        carbon, nitrogen = self.rows[:, C], self.rows[:, N]
        is_bonded = detect_peptide_bonds(xyz.take(carbon, 0), xyz.take(nitrogen, 0), self.chain)
        return is_bonded & (carbon >= 0) & (np.roll(nitrogen, -1) >= 0)

    def find_ca_trace_links(self, xyz: FloatArray) -> BoolArray:
        """Return a (residues,) mask: whether a residue and the next are adjacent and CA-only."""
        is_ca_only = (self.rows[:, CA] >= 0) & ((self.rows >= 0).sum(axis=1) == 1)
        distance = compute_lengths(np.diff(xyz.take(self.rows[:, CA], axis=0), axis=0))
        is_linked = (
            is_ca_only[1:]
            & is_ca_only[:-1]
            & (np.diff(self.chain) == 0)
            & (distance < _MAX_CA_CA_DISTANCE)
        )
        return np.append(is_linked, False)


def build_structure(parsed: ParsedFile, name: str) -> Structure:
    """Return the amino acids of `parsed` as a `Structure` called `name`."""
    atoms = parsed.atoms
    parents = {
        modified.res_id.name: modified.parent_comp_id for modified in parsed.model.mod_residues
    }
    residues, components, notes = _group_atoms_into_residues(atoms, parents)
    residues, free_amino_acid_rows = _drop_ligands(
        _sort_residues(residues, atoms), atoms, components
    )
    notes += _describe_free_amino_acids(atoms, free_amino_acid_rows)
    _check_coordinates(atoms.xyz.take(residues.rows[residues.rows >= 0], axis=0))
    residue_type = np.array([component.type for component in components], np.int8)
    residue_type = residue_type[residues.component]
    residue_name = np.array([component.name for component in components])[residues.component]
    atomic_model = build_atomic_model(parsed, residues.label_row, residue_name)
    atomic_model = _join_partial_conformers(atomic_model, residues)
    atomic_model, swap_notes = _repair_swapped_names(atomic_model, atoms, residues, residue_type)

    is_chain_start = np.diff(residues.chain, prepend=-1) != 0
    chain = np.cumsum(is_chain_start, dtype=np.int32) - 1
    chain_names = tuple(map(unpack_name, atoms.chain[residues.label_row[is_chain_start]]))
    flat_indices = np.flatnonzero(residues.rows >= 0).astype(np.int32)
    atom_residue = flat_indices // SLOT_COUNT
    xyz = atoms.xyz.take(residues.rows.take(flat_indices), axis=0)
    subchain = atoms.get_subchains(residues.label_row)
    structure = Structure(
        xyz=xyz,
        atom_residue=atom_residue,
        atom_slot=(flat_indices - atom_residue * SLOT_COUNT).astype(np.int8),
        residue_type=residue_type,
        residue_name=residue_name,
        modified=np.array([component.modified for component in components])[residues.component],
        chain=chain,
        number=atoms.number[residues.label_row],
        insertion=atoms.get_insertion_codes(residues.label_row),
        b_factor=np.zeros(residues.rows.shape, atoms.b_factor.dtype)
        if parsed.has_scores_in_b_factors
        else residues.gather_slots(atoms.b_factor),
        occupancy=residues.gather_slots(atoms.occupancy),
        conformer=residues.gather_slots(atoms.altloc),
        chain_names=chain_names,
        atomic_model=atomic_model,
        model_atom_index=residues.rows,
        full_sequences=_convert_full_sequences(parsed.model, chain_names, subchain[is_chain_start]),
        assemblies=_convert_assemblies(parsed.model, chain_names, chain, subchain),
        metadata=parsed.metadata,
        name=name,
        notes=(*parsed.notes, *notes, *swap_notes),
    )
    metadata = replace(
        parsed.metadata,
        uniprot=uniprot.assign_accessions(structure, parsed.uniprot_segments),
        molecules=assign_to_chains(structure, parsed.metadata.molecules),
        organisms=assign_to_chains(structure, parsed.metadata.organisms),
    )
    return replace(structure, metadata=metadata)


def _check_coordinates(xyz: FloatArray) -> None:
    """Raise `ValdbError` if `xyz` is not finite, or is one point repeated."""
    check_coordinates(xyz)
    if len(xyz) > 2 and (xyz[0] == xyz[-1]).all() and (xyz == xyz[0]).all():
        position = ", ".join(f"{value:g}" for value in xyz[0].tolist())
        raise ValdbError(
            f"all {len(xyz):,} atoms of its amino acids are at ({position}). "
            "Export it again with coordinates."
        )


def _join_partial_conformers(model: AtomicModel, residues: _ResidueTable) -> AtomicModel:
    """Return `model` with the atoms shared that only one conformer of a mixed residue has.

    A residue is mixed if its atoms in `residues` have several altlocs, and so could not be bonded.
    """
    altloc = model.altloc.view(np.uint8)
    if not altloc.any():
        return model
    labels = residues.gather_slots(altloc)
    is_mixed = ((labels != 0) & (labels != labels.max(axis=1, keepdims=True))).any(axis=1)
    if not is_mixed.any():
        return model
    selected = residues.rows[is_mixed][labels[is_mixed] != 0]
    rows = np.flatnonzero(np.isin(model.residue_index, model.residue_index[selected]))
    sites = [model.residue_index[rows], model.atom_name[rows].view(np.int64)]
    _, first_indices, counts = np.unique(sites, axis=1, return_index=True, return_counts=True)
    shared_altloc = model.altloc.copy()
    shared_altloc[rows[first_indices[counts == 1]]] = b""
    return replace(model, altloc=shared_altloc)


def _repair_swapped_names(
    model: AtomicModel, atoms: AtomTable, residues: _ResidueTable, residue_type: IntArray
) -> tuple[AtomicModel, list[str]]:
    """Exchange swapped atoms in `residues`, in place. Return the renamed `model`, and notes."""
    swaps = find_swapped_atoms(atoms.xyz, residues.rows, residue_type)
    if not len(swaps):
        return model, []
    residue, slots = swaps[:, :1], swaps[:, 1:]
    rows = residues.rows[residue, slots]
    residues.rows[residue, slots] = rows[:, ::-1]
    starts, run = atoms.residue_runs
    run_names = np.full((len(starts), 2), -1)
    run_names[run[rows[:, 0]]] = atoms.name[rows]
    first, second = run_names[run].T  # in every conformer
    names = np.select([atoms.name == first, atoms.name == second], [second, first], atoms.name)
    row, other_row = rows[rows[:, 0].argmin()]
    example = f"{unpack_name(atoms.name[row])} and {_format_atom(atoms, other_row)}"
    note = (
        f"Exchanged swapped atom names in {format_count(len(rows), 'residue')}"
        f"{', such as' if len(rows) > 1 else ':'} {example}."
    )
    return replace(model, atom_name=names.view("S8")), [note]


def _select_heavy_atoms(atoms: AtomTable, rows: IntArray) -> IntArray:
    """Return the heavy atoms among `rows`, without terminal oxygens."""
    rows = rows[_IS_HEAVY.take(atoms.element[rows])]
    names = set(atoms.name[rows].tolist()) - _TERMINAL_OXYGENS
    # Without an element column, a hydrogen such as HG is parsed as a metal.
    heavy_names = [
        name for name in names if not unpack_name(name).lstrip("0123456789").startswith("H")
    ]
    return np.compress(np.isin(atoms.name[rows], heavy_names), rows) if heavy_names else rows[:0]


def _describe_unknown_atoms(atoms: AtomTable, rows: IntArray) -> list[str]:
    """Return a note about the heavy atoms among `rows`, ignoring terminal oxygens."""
    if not len(rows := _select_heavy_atoms(atoms, rows)):
        return []
    return _format_omission_note(
        rows, "atom", " with a name unknown in that amino acid", _format_atom(atoms, rows[0])
    )


def _describe_duplicate_atoms(atoms: AtomTable, rows: IntArray) -> list[str]:
    """Return a note about the duplicate atoms `rows`, if there are any."""
    if not len(rows):
        return []
    return _format_omission_note(
        rows, "repeated atom", " with no conformer label", _format_atom(atoms, rows[0])
    )


def _describe_free_amino_acids(atoms: AtomTable, rows: IntArray) -> list[str]:
    """Return a note about the free amino acids `rows`, ignoring declared ligands."""
    if not len(rows := rows[~atoms.is_declared_ligand(rows)]):
        return []
    return _format_omission_note(
        rows, "amino acid", " bonded to no chain", _format_residue(atoms, rows[0])
    )


def _identify_runs(
    atoms: AtomTable, parents: dict[str, str]
) -> tuple[list[ResidueIdentity], IntArray]:
    """Return the identities of the residue runs of `atoms`, and each run's index into them.

    `parents` maps modified residue names to standard names. An ambiguous name is resolved by atoms.
    """
    starts, run = atoms.residue_runs
    names, name_index = atoms.run_names
    run_component = name_index.copy()
    components = [identify_residue(name, parents.get(name)) for name in names]
    for index, name in enumerate(names):
        is_ambiguous = name in AMBIGUOUS_RESIDUES and name not in parents
        if not (is_ambiguous or components[index].requires_ca):
            continue
        has_ca = np.bincount(run[atoms.alpha_carbons], minlength=len(starts)) > 0
        if components[index].requires_ca:
            run_component[(run_component == index) & ~has_ca] = len(components)
            components.append(ResidueIdentity(name, NO_TYPE))
        if is_ambiguous:
            standard = identify_residue(AMBIGUOUS_RESIDUES[name], None)
            is_standard = (run_component == index) & has_ca
            rows = np.flatnonzero(is_standard[run])
            slot = lookup_atom_slots(np.full(len(rows), standard.type), atoms.name[rows])
            is_standard[run[_select_heavy_atoms(atoms, rows[slot == NO_SLOT])]] = False
            run_component[is_standard] = len(components)
            components.append(standard)
    return components, run_component


def _group_atoms_into_residues(
    atoms: AtomTable, parents: dict[str, str]
) -> tuple[_ResidueTable, list[ResidueIdentity], list[str]]:
    """Group `atoms` into residues, in order of first occurrence.

    `parents` maps modified residue names to standard names. Return the residues, the identities
    that their `component` column indexes, and notes about omitted atoms.
    """
    starts, run = atoms.residue_runs
    components, run_component = _identify_runs(atoms, parents)
    run_type = np.array([component.type for component in components])[run_component]
    slot = lookup_atom_slots(run_type.take(run), atoms.name)
    is_standard = np.array(
        [not component.modified and component.type < UNK for component in components]
    )
    unknown_rows = np.flatnonzero(slot == NO_SLOT)
    notes = _describe_unknown_atoms(
        atoms, unknown_rows[is_standard[run_component][run[unknown_rows]]]
    )
    rows = np.flatnonzero(slot != NO_SLOT)
    run, slot = run.take(rows), slot.take(rows)

    runs = np.flatnonzero(np.bincount(run, minlength=len(starts)))
    if not atoms.has_number(starts[runs]).all():
        runs = runs[atoms.has_number(starts[runs]) | ~atoms.is_possible_ligand(starts[runs])]
        if not atoms.has_number(starts[runs]).all():
            raise ValdbError("some of its residues have no number. Export it again with numbers.")
    run_chain = np.zeros(len(starts), int)
    run_chain[runs] = _rank_by_first_occurrence(atoms.chain[starts[runs]])
    # A ligand may share its number with a residue of the chain.
    keys = atoms.compute_residue_keys(starts[runs], run_chain[runs]) * 2 + atoms.is_possible_ligand(
        starts[runs]
    )
    run_residue = np.full(len(starts), -1)
    run_residue[runs] = _rank_by_first_occurrence(keys)
    residue_count = run_residue.max() + 1
    label_run = np.empty(residue_count, int)
    label_run[run_residue[runs[::-1]]] = runs[::-1]

    residue = run_residue.take(run)
    is_selected = residue >= 0
    altloc_indices = np.flatnonzero(is_selected & (atoms.altloc[rows] != 0))
    if len(altloc_indices):
        is_primary = mask_primary_conformer(
            residue[altloc_indices],
            atoms.altloc[rows[altloc_indices]],
            atoms.occupancy[rows[altloc_indices]],
        )
        label_run[residue[altloc_indices[is_primary]]] = run[altloc_indices[is_primary]]
    duplicate_rows = rows[:0]
    if 0 < residue_count < len(runs):  # conformers of two residue types may share only the backbone
        is_other_type = (slot >= CB) & (run_component[run] != run_component[label_run][residue])
        duplicate_rows = rows[is_selected & is_other_type & (atoms.altloc[rows] == 0)]
        is_selected &= ~is_other_type
    if len(altloc_indices := altloc_indices[is_selected[altloc_indices]]):
        is_selected[altloc_indices] = mask_primary_atoms(
            residue[altloc_indices],
            atoms.altloc[rows[altloc_indices]],
            atoms.occupancy[rows[altloc_indices]],
            slot[altloc_indices],
        )
    if not is_selected.all():
        rows, residue, slot = rows[is_selected], residue[is_selected], slot[is_selected]

    table = np.full((residue_count, SLOT_COUNT), -1, np.int32)
    cells = residue * SLOT_COUNT + slot
    table.put(cells, rows)
    if np.count_nonzero(table >= 0) < len(rows):
        table.put(cells[::-1], rows[::-1])  # the first duplicate wins
        _check_unique_residue_numbers(atoms, rows[slot == CA], table[residue[slot == CA], CA])
        is_oxygen = atoms.name[rows] == pack_name("O")  # prefer O to its alias O1: FME has both
        table.put(cells[is_oxygen][::-1], rows[is_oxygen][::-1])
        selected_rows = table[residue, slot]
        is_duplicate = (
            (selected_rows != rows)
            & (atoms.name[selected_rows] == atoms.name[rows])
            & (table[residue, CA] >= 0)
        )
        duplicate_rows = np.union1d(duplicate_rows, rows[is_duplicate])
    residues = _ResidueTable(
        table, starts[label_run], run_component[label_run], run_chain[label_run]
    )
    return residues, components, notes + _describe_duplicate_atoms(atoms, duplicate_rows)


def _rank_by_first_occurrence(values: IntArray) -> IntArray:
    """Return the rank of each of `values` among the distinct values, by first occurrence."""
    steps = values[1:] - values[:-1]
    if (steps >= 0).all():  # the common case, which needs no sort
        return np.concatenate([[0], (steps > 0).cumsum()])[: len(values)]
    _, first_indices, inverse = np.unique(values, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_indices))[inverse]


def _check_unique_residue_numbers(
    atoms: AtomTable, ca_rows: IntArray, selected_rows: IntArray
) -> None:
    """Raise `ValdbError` if any of `ca_rows` is too far from the CA selected for its residue."""
    is_dropped = ca_rows != selected_rows
    distance = np.linalg.norm(
        atoms.xyz[ca_rows[is_dropped]] - atoms.xyz[selected_rows[is_dropped]], axis=1
    )
    for row in ca_rows[is_dropped][distance > _MAX_CONFORMER_DISTANCE]:
        raise ValdbError(
            f"chain {unpack_name(atoms.chain[row])} has two residues numbered {atoms.number[row]}. "
            "Give each molecule its own chain ID, or renumber it."
        )


def _sort_residues(residues: _ResidueTable, atoms: AtomTable) -> _ResidueTable:
    """Sort each chain of `residues` in file order, or by number if that gives more bonds."""
    keys = atoms.compute_residue_keys(residues.label_row, residues.chain)
    if (np.diff(keys) > 0).all():
        return residues
    file_order, number_order = (np.argsort(key, kind="stable") for key in (residues.chain, keys))
    chain = residues.chain[file_order]
    file_bond_counts, number_bond_counts = (
        np.bincount(chain, residues[order].find_peptide_bonds(atoms.xyz))
        for order in (file_order, number_order)
    )
    return residues[
        np.where((number_bond_counts > file_bond_counts)[chain], number_order, file_order)
    ]


def _drop_ligands(
    residues: _ResidueTable, atoms: AtomTable, components: list[ResidueIdentity]
) -> tuple[_ResidueTable, IntArray]:
    """Return `residues` without unbonded ligands, and one row per dropped free amino acid."""
    is_unlisted = np.array([component.is_unlisted for component in components])[residues.component]
    is_possible_ligand = is_unlisted | atoms.is_possible_ligand(residues.label_row)
    if not is_possible_ligand.any():
        return residues, residues.label_row[:0]
    is_bonded = residues.find_peptide_bonds(atoms.xyz) | residues.find_ca_trace_links(atoms.xyz)
    is_in_chain = (is_bonded | np.roll(is_bonded, 1)) & ((residues.rows[:, CA] >= 0) | ~is_unlisted)
    return residues[is_in_chain | ~is_possible_ligand], residues.label_row[
        is_possible_ligand & ~is_in_chain & ~is_unlisted
    ]


def _convert_full_sequences(
    model: gemmi.Structure, chain_names: tuple[str, ...], subchains: IntArray
) -> dict[str, str]:
    """Return the sequence in SEQRES or `_entity_poly_seq` of each chain that has one.

    `subchains` holds the packed label of each chain's first residue.
    """
    sequence_by_label: dict[int, str] = {}
    for entity in model.entities:
        if sequence := gemmi.one_letter_code(entity.full_sequence):
            standard = re.sub(f"[^{ONE_LETTER_CODES}]", ONE_LETTER_CODES[UNK], sequence)
            sequence_by_label |= dict.fromkeys(map(pack_name, entity.subchains), standard)
    return {
        name: sequence_by_label[label]
        for name, label in zip(chain_names, subchains.tolist(), strict=True)
        if label in sequence_by_label
    }


def _convert_assemblies(
    model: gemmi.Structure, chain_names: tuple[str, ...], chain: IntArray, subchain: IntArray
) -> tuple[Assembly, ...]:
    """Return the assemblies of `model`, with chains as indices into `chain_names`.

    PDB format identifies the chains by author name, and mmCIF by `subchain` label.
    """
    if not model.assemblies:
        return ()
    index_by_name = {name: index for index, name in enumerate(chain_names)}
    labels, first_indices = np.unique(subchain, return_index=True)
    index_by_label = dict(zip(labels.tolist(), chain[first_indices].tolist(), strict=True))

    def convert_generators(assembly: gemmi.Assembly) -> list[AssemblyGenerator]:
        converted = []
        for generator in assembly.generators:
            chains = {index_by_name.get(name) for name in generator.chains}
            chains |= {index_by_label.get(pack_name(label)) for label in generator.subchains}
            indices = sorted(index for index in chains if index is not None)
            if indices and generator.operators:
                operators = np.array(
                    [_convert_transform(operator.transform) for operator in generator.operators]
                )
                if np.isfinite(operators).all():
                    converted.append(AssemblyGenerator(np.array(indices), operators))
        return converted

    assemblies = (
        Assembly(assembly.name, tuple(convert_generators(assembly)))
        for assembly in model.assemblies
    )
    return tuple(assembly for assembly in assemblies if assembly.generators)


def _convert_transform(transform: gemmi.Transform) -> list[list[float]]:
    """Return `transform` as a 3 × 4 matrix [R | t]."""
    rows = zip(transform.mat.tolist(), transform.vec.tolist(), strict=True)
    return [[*row, translation] for row, translation in rows]


def _format_omission_note(rows: IntArray, noun: str, reason: str, example: str) -> list[str]:
    suffix = f", such as {example}" if len(rows) > 1 else f": {example}"
    return [f"Left out {format_count(len(rows), noun)}{reason}{suffix}."]


def _format_residue(atoms: AtomTable, row: int) -> str:
    residue_id = f"{unpack_name(atoms.chain[row])} {atoms.number[row]}{chr(atoms.insertion[row])}"
    return f"{unpack_name(atoms.residue_name[row])} {residue_id.strip()}"


def _format_atom(atoms: AtomTable, row: int) -> str:
    return f"{unpack_name(atoms.name[row])} of {_format_residue(atoms, row)}"
