"""Repair blank or shared chain IDs and duplicate residue numbers, in either file format."""

import string
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

import gemmi
import numpy as np

from valdb.errors import ValdbError
from valdb.formats.atom_table import AtomTable, pack_name, unpack_name
from valdb.formats.messages import format_count, format_list
from valdb.formats.repair.editing import AtomLabels, apply_labels, iter_unused_chain_names
from valdb.formats.repair.repeated_models import mask_overlapping_copies, remove_repeated_models
from valdb.formats.repair.residues import (
    ParsedResidue,
    collect_residues,
    find_nearest_masked,
    split_merged_residues,
)
from valdb.structure.arrays import IntArray

_MAX_KEYED_CHAINS = 1 << 15  # key capacity; more chains can only cause a needless repair pass
_IS_DIGIT = np.isin(np.arange(256), list(string.digits.encode()))
_MAX_CAPPING_GROUP_DISTANCE = 6.0  # Å from a group such as ACE to the residue that it is bound to


def needs_chain_repair(atoms: AtomTable) -> bool:
    """Return whether `atoms` has a blank chain ID, or a duplicate or five-digit residue number."""
    rows = atoms.alpha_carbons
    chains = atoms.chain[rows]
    chain_index = np.searchsorted(np.unique(chains), chains) % _MAX_KEYED_CHAINS
    keys = np.sort(atoms.compute_residue_keys(rows, chain_index) * 256 + atoms.altloc[rows])
    return bool(
        not chains.all()
        or (keys[1:] == keys[:-1]).any()
        or len(_find_five_digit_numbers(atoms, rows))
    )


def repair_chains(model: gemmi.Structure, atoms: AtomTable, part: IntArray) -> list[str]:
    """Repair the chain IDs and residue IDs of `model` in place, and return notes on the changes.

    `atoms` is stale afterwards. Its serial numbers must be in file order. `part` is (atoms,) and
    identifies each atom's molecule as the file delimits it.
    """
    notes, relabeled_ids = [], []
    if (first_model_rows := remove_repeated_models(model, atoms)) is not None:
        atoms, part = AtomTable(model), part[first_model_rows]
        notes.append("Only the first of its models was used; no MODEL record separates them.")
    five_digit_rows = _find_five_digit_numbers(atoms, np.arange(len(part)))
    atoms.number[five_digit_rows] = atoms.number[five_digit_rows] * 10 + (
        atoms.insertion[five_digit_rows] - ord("0")
    )
    atoms.insertion[five_digit_rows] = ord(" ")

    labels = AtomLabels.from_atom_table(atoms)
    unused_names = iter_unused_chain_names(map(unpack_name, np.unique(atoms.chain).tolist()))
    by_chain = np.lexsort((atoms.serial, atoms.chain))
    for rows in np.split(by_chain, np.flatnonzero(np.diff(atoms.chain[by_chain])) + 1):
        chain_name = unpack_name(atoms.chain[rows[0]])
        residues = _drop_ligands(split_merged_residues(collect_residues(atoms, rows, part)))
        if not residues or (chain_name and not _has_duplicate_ids(residues)):
            continue
        relabeled = set(_assign_insertion_codes(residues, chain_name))
        is_single_molecule = chain_name and not _has_duplicate_ids(residues)
        molecules = [residues] if is_single_molecule else list(_split_into_molecules(residues))
        _check_no_superimposed_copy(molecules, chain_name)
        names = [chain_name] * bool(chain_name) + [
            next(unused_names) for _ in molecules[bool(chain_name) :]
        ]
        _assign_atom_labels(labels, atoms, rows, part, dict(zip(names, molecules, strict=True)))
        relabeled_ids += [
            f"{name} {residue.number}{chr(residue.insertion)}"
            for name, molecule in zip(names, molecules, strict=True)
            for residue in filter(relabeled.__contains__, molecule)
        ]
        if not chain_name:
            notes.append(f"Residues without a chain ID were given one: {format_list(names)}.")
        elif len(names) > 1:
            notes.append(
                f"Chain {chain_name} uses numbers twice, and was split into {format_list(names)}."
            )
    if relabeled_ids:
        notes.append(
            f"Insertion codes were given to {format_count(len(relabeled_ids), 'residue')} "
            f"numbered like the one before: {format_list(relabeled_ids)}."
        )
    apply_labels(model, labels)
    return notes


def _find_five_digit_numbers(atoms: AtomTable, rows: IntArray) -> IntArray:
    """Return the `rows` whose residue number overflows into the PDB insertion code column."""
    rows = rows[_IS_DIGIT.take(atoms.insertion[rows])]
    return np.compress(atoms.number[rows] >= 1000, rows) if len(rows) else rows


def _drop_ligands(residues: list[ParsedResidue]) -> list[ParsedResidue]:
    """Return `residues` without the possible ligands that are not bonded to an adjacent residue."""
    return [
        residue
        for index, residue in enumerate(residues)
        if not residue.is_possible_ligand
        or (index > 0 and residues[index - 1].is_bonded_to(residue))
        or any(map(residue.is_bonded_to, residues[index + 1 : index + 2]))
    ]


def _check_no_superimposed_copy(molecules: list[list[ParsedResidue]], chain: str) -> None:
    """Raise `ValdbError` if a copy of the first of `molecules` interpenetrates it."""
    first_labels = {(residue.residue_id, residue.name) for residue in molecules[0]}
    copies = [
        molecule
        for molecule in molecules
        if all((residue.residue_id, residue.name) in first_labels for residue in molecule)
    ]
    if len(copies) == 1:
        return
    ca = np.array([residue.ca for molecule in copies for residue in molecule])
    if mask_overlapping_copies(ca, np.repeat(range(len(copies)), list(map(len, copies)))).any():
        raise ValdbError(
            f"chain {chain or 'without an ID'} occurs twice, and the copies overlap. "
            "Give each model a MODEL record or a model number."
        )


def _has_duplicate_ids(residues: list[ParsedResidue]) -> bool:
    return len({residue.residue_id for residue in residues}) < len(residues)


def _assign_insertion_codes(residues: list[ParsedResidue], chain: str) -> Iterator[ParsedResidue]:
    """Assign insertion codes to bonded `residues` that share an ID. Yield the changed residues."""
    original_ids = [residue.residue_id for residue in residues]
    used_ids = set(original_ids)
    for index, residue in enumerate(residues[1:], 1):
        previous = residues[index - 1]
        if original_ids[index] == original_ids[index - 1] and previous.is_bonded_to(residue):
            later_codes = (
                code for code in string.ascii_uppercase.encode() if code > previous.insertion
            )
            code = next(
                (code for code in later_codes if (residue.number, code) not in used_ids), None
            )
            if code is None:
                raise ValdbError(
                    f"chain {chain or 'without an ID'} has more residues numbered "
                    f"{residue.number} than there are insertion codes. Renumber it."
                )
            residue.insertion = code
            yield residue


def _split_into_molecules(residues: list[ParsedResidue]) -> Iterator[list[ParsedResidue]]:
    """Yield the molecules of `residues`, split at part boundaries and numbering restarts."""
    part_sizes = Counter(residue.part_index for residue in residues)
    molecule = {residues[0].residue_id: residues[0]}
    for previous, residue in pairwise(residues):
        # Converters put each residue that they classify as a ligand in a separate part.
        sizes = part_sizes[previous.part_index], part_sizes[residue.part_index]
        is_new_part = previous.part_index != residue.part_index and min(sizes) > 1
        if residue.number == previous.number + 1 and previous.is_bonded_to(residue):
            is_new_part = False  # a TER record in the middle of a chain
        # Numbers also decrease within a chain: after a fusion partner, and from 9999 to 0.
        is_restart = residue.number < previous.number and not previous.is_bonded_to(residue)
        if is_new_part or is_restart or residue.residue_id in molecule:
            yield list(molecule.values())
            molecule = {}
        molecule[residue.residue_id] = residue
    yield list(molecule.values())


def _assign_atom_labels(
    labels: AtomLabels,
    atoms: AtomTable,
    rows: IntArray,
    part: IntArray,
    molecules: dict[str, list[ParsedResidue]],
) -> None:
    """Set the chain, insertion code and order of `rows` in `labels` from `molecules`.

    Capping groups, ligands and waters join the chain of the amino acids in their `part`, if any.
    """
    residues = [
        (pack_name(name), residue) for name, molecule in molecules.items() for residue in molecule
    ]
    for name, residue in residues:
        labels.chain[residue.rows], labels.insertion[residue.rows] = name, residue.insertion
        labels.in_polymer[residue.rows] = True
    is_polymer = labels.in_polymer[rows]
    before, after = find_nearest_masked(is_polymer, part[rows])
    xyz = atoms.xyz[rows]
    distance_before, distance_after = (
        np.linalg.norm(xyz - xyz[neighbor], axis=1) for neighbor in (before, after)
    )
    is_cap = distance_after < np.minimum(distance_before, _MAX_CAPPING_GROUP_DISTANCE)
    is_residue_start = (np.diff(atoms.number[rows], prepend=0) != 0) | np.roll(is_polymer, 1)
    first_atom = np.maximum.accumulate(np.where(is_residue_start, np.arange(len(rows)), 0))
    anchor_rows = rows[np.where(is_cap[first_atom], after, before)]
    labels.chain[rows] = labels.chain[anchor_rows]

    sorted_rows, rank = np.sort(rows), np.full(len(rows), len(residues))
    residue_rows = [residue.rows for _, residue in residues]
    rank[np.searchsorted(sorted_rows, np.concatenate(residue_rows))] = np.repeat(
        np.arange(len(residue_rows)), list(map(len, residue_rows))
    )
    labels.order[sorted_rows] = rows[
        np.argsort(rank[np.searchsorted(sorted_rows, anchor_rows)], kind="stable")
    ]
