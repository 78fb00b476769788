"""Separate the residues of a chain that has duplicate residue IDs.

When gemmi converts a file with several molecules in one chain, it merges the residues that share a
name and number. This module restores each residue to its molecule.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from valdb.formats.atom_table import AtomTable, check_coordinates, pack_name, unpack_name
from valdb.formats.residue_names import NO_TYPE, identify_residue
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.structure import MAX_PEPTIDE_BOND_LENGTH

CA_CA_DISTANCE_RANGE = (2.7, 4.3)  # Å between bonded residues, cis or trans
MAX_RESIDUE_DIAMETER = 10.0  # Å; no two atoms of an amino acid are further apart


@dataclass(eq=False)
class ParsedResidue:
    rows: IntArray  # of the atom table, in file order
    name: int
    number: int
    insertion: int
    altloc: int  # of its CA
    part_index: int
    is_possible_ligand: bool  # a ligand, unless it is bonded into a chain
    n: list[float]  # NaN if there is no such atom
    ca: list[float]
    c: list[float]

    @property
    def residue_id(self) -> tuple[int, int]:
        return self.number, self.insertion

    def is_bonded_to(self, following: "ParsedResidue") -> bool:
        """Return whether `following` is bonded to this residue, by C–N or else CA–CA distance."""
        bond_length = math.dist(self.c, following.n)
        if math.isnan(bond_length):
            return (
                CA_CA_DISTANCE_RANGE[0] < math.dist(self.ca, following.ca) < CA_CA_DISTANCE_RANGE[1]
            )
        return bond_length <= MAX_PEPTIDE_BOND_LENGTH


Fragment = list[ParsedResidue]


def collect_residues(atoms: AtomTable, rows: IntArray, part: IntArray) -> list[ParsedResidue]:
    """Return the amino acids that have a CA among `rows`, the atoms of one chain in file order."""
    names, name_index = np.unique(atoms.residue_name[rows], return_inverse=True)
    components = [identify_residue(unpack_name(name), None) for name in names.tolist()]
    unlisted_names = set(names[[component.is_unlisted for component in components]].tolist())
    rows = rows[np.array([component.type != NO_TYPE for component in components])[name_index]]
    group = _assign_group_indices(
        part[rows], atoms.number[rows], atoms.insertion[rows], atoms.residue_name[rows]
    )
    by_group = np.argsort(group, kind="stable")
    by_group = by_group[np.isin(group[by_group], group[atoms.name[rows] == pack_name("CA")])]
    if not len(by_group):
        return []
    rows, group = rows[by_group], group[by_group]
    residue = _assign_group_indices(group, _assign_copy_numbers(atoms, rows, group))
    by_residue = np.argsort(residue, kind="stable")
    residue_rows = np.split(rows[by_residue], np.flatnonzero(np.diff(residue[by_residue])) + 1)

    def find_atom_rows(name: str) -> IntArray:
        indices = np.flatnonzero(atoms.name[rows] == pack_name(name))[::-1]
        atom_rows = np.full(len(residue_rows), -1)
        atom_rows[residue[indices]] = rows[indices]
        return atom_rows

    def get_coordinates(atom_rows: IntArray) -> FloatArray:
        return np.where(atom_rows[:, None] < 0, np.nan, atoms.xyz[atom_rows])

    ca = find_atom_rows("CA")
    is_possible_ligand = atoms.is_possible_ligand(ca) | np.isin(
        atoms.residue_name[ca], list(unlisted_names)
    )
    labels = atoms.residue_name, atoms.number, atoms.insertion, atoms.altloc, part
    columns = (
        *(label[ca] for label in labels),
        is_possible_ligand,
        *map(get_coordinates, (find_atom_rows("N"), ca, find_atom_rows("C"))),
    )
    residues = list(map(ParsedResidue, residue_rows, *(column.tolist() for column in columns)))
    return _merge_conformers([residues[index] for index in np.argsort(atoms.serial[ca])])


def find_nearest_masked(mask: BoolArray, group: IntArray) -> tuple[IntArray, IntArray]:
    """Return the nearest true index of `mask` at or before, and at or after, each index.

    Only indices in the same run of `group` count. If one is missing the other is used, and if both
    are missing, the index itself.
    """
    indices = np.arange(len(mask))
    before = np.maximum.accumulate(np.where(mask, indices, 0))
    after = np.minimum.accumulate(np.where(mask, indices, indices[-1])[::-1])[::-1]
    has_before, has_after = (
        mask[nearest] & (group[nearest] == group) for nearest in (before, after)
    )
    before = np.where(has_before, before, np.where(has_after, after, indices))
    return before, np.where(has_after, after, before)


def split_merged_residues(residues: list[ParsedResidue]) -> list[ParsedResidue]:
    """Return `residues` ordered by molecule.

    A merged residue belongs to a later molecule than the preceding residue with its ID and name.
    """
    previous_duplicate = {
        b: a for a, b in pairwise(residues) if (a.residue_id, a.name) == (b.residue_id, b.name)
    }
    if not previous_duplicate:
        return residues
    depth: dict[ParsedResidue, int] = defaultdict(int)
    for residue, previous in previous_duplicate.items():
        depth[residue] = depth[previous] + (not _is_bonded_pair(previous, residue))

    molecules: dict[int, list[Fragment]] = defaultdict(list)
    used_ids: dict[int, set[tuple[int, int]]] = defaultdict(set)
    molecule_of: dict[ParsedResidue, int] = {}
    latest, latest_number = 0, -np.inf  # of the fragments that are still in file order
    for fragment in _order_fragments(residues, previous_duplicate, depth):
        merged = [residue for residue in fragment if residue in previous_duplicate]
        is_in_file_order = len(merged) < len(fragment)
        molecule = max(
            [
                latest + (fragment[0].number < latest_number) if is_in_file_order else 0,
                *(
                    max(depth[residue], molecule_of.get(previous_duplicate[residue], -1) + 1)
                    for residue in merged
                ),
            ]
        )
        while any(residue.residue_id in used_ids[molecule] for residue in fragment):
            molecule += 1
        if is_in_file_order:
            latest, latest_number = molecule, fragment[-1].number
        molecules[molecule].append(fragment)
        used_ids[molecule].update(residue.residue_id for residue in fragment)
        molecule_of.update(dict.fromkeys(fragment, molecule))
    return [
        residue
        for molecule in sorted(molecules)
        for fragment in sorted(molecules[molecule], key=lambda fragment: fragment[0].number)
        for residue in fragment
    ]


def _assign_group_indices(*columns: IntArray) -> IntArray:
    """Return one index per row, equal for rows that are equal in all `columns`."""
    order = np.lexsort(columns)
    is_boundary = np.logical_or.reduce([np.diff(column[order]) != 0 for column in columns])
    index = np.zeros(len(order), int)
    index[order[1:]] = is_boundary.cumsum()
    return index


def _assign_copy_numbers(atoms: AtomTable, rows: IntArray, group: IntArray) -> IntArray:
    """Return, for each of `rows`, the index of its residue among the merged residues of `group`.

    The nth residue gets the nth N, the nth CA and so on. An atom that only some residues have joins
    the preceding atom's residue, if that atom is within `MAX_RESIDUE_DIAMETER`.
    """
    kind = _assign_group_indices(group, atoms.name[rows], atoms.altloc[rows])
    by_kind = np.argsort(kind, kind="stable")
    copy = np.empty(len(rows), int)
    copy[by_kind] = np.arange(len(rows)) - np.searchsorted(kind[by_kind], kind[by_kind])
    occurrence_count, is_ca = np.bincount(kind)[kind], atoms.name[rows] == pack_name("CA")
    copy_counts = np.zeros(group.max() + 1, int)
    np.maximum.at(copy_counts, group[is_ca], occurrence_count[is_ca])
    before, after = find_nearest_masked(occurrence_count == copy_counts[group], group)
    is_distant = (
        np.linalg.norm(atoms.xyz[rows] - atoms.xyz[rows[before]], axis=1) > MAX_RESIDUE_DIAMETER
    )
    copy_number: IntArray = copy[
        np.where(is_distant | (atoms.name[rows] == pack_name("N")), after, before)
    ]
    return copy_number


def _merge_conformers(residues: list[ParsedResidue]) -> list[ParsedResidue]:
    """Merge each of `residues` that is a conformer of an earlier residue with the same ID."""
    residues_by_id: dict[tuple[int, int], list[ParsedResidue]] = {}
    original: dict[ParsedResidue, ParsedResidue] = {}
    for residue in residues:
        earlier = residues_by_id.setdefault(residue.residue_id, [])
        for other in earlier[:1] + earlier[-1:]:
            has_other_altloc = 0 != other.altloc != residue.altloc != 0
            is_near = math.dist(other.ca, residue.ca) < CA_CA_DISTANCE_RANGE[0]
            if is_near or (
                has_other_altloc and math.dist(other.ca, residue.ca) < MAX_RESIDUE_DIAMETER
            ):
                original[residue] = other
        if residue not in original:
            earlier.append(residue)
    # If most IDs are duplicated, two models are superimposed.
    if 2 * len({residue.residue_id for residue in original}) > len(residues_by_id):
        original = {
            residue: residues_by_id[residue.residue_id][0] for residue in residues
        } | original
    for residue, other in original.items():
        if residue is not other:
            other.rows = np.concatenate([other.rows, residue.rows])
    return [residue for residue in residues if original.get(residue, residue) is residue]


def _order_fragments(
    residues: list[ParsedResidue],
    previous_duplicate: dict[ParsedResidue, ParsedResidue],
    depth: dict[ParsedResidue, int],
) -> list[Fragment]:
    """Return the bonded fragments of `residues` in file order, each after its merge targets."""
    fragments = _find_bonded_fragments(residues)
    fragment_index = {
        residue: index for index, fragment in enumerate(fragments) for residue in fragment
    }
    rank = {fragment_index[residue]: (position, 0) for position, residue in enumerate(residues)}
    for residue in sorted(previous_duplicate, key=depth.__getitem__):
        current, previous = fragment_index[residue], fragment_index[previous_duplicate[residue]]
        if current != previous:
            rank[current] = max(rank[current], (rank[previous][0], rank[previous][1] + 1))
    return [fragments[index] for index in sorted(rank, key=rank.__getitem__)]


def _is_bonded_pair(first: ParsedResidue, second: ParsedResidue) -> bool:
    return first.is_bonded_to(second) or second.is_bonded_to(first)


def _find_bonded_fragments(residues: list[ParsedResidue]) -> list[Fragment]:
    """Return the runs of bonded `residues`, each from N to C terminus."""
    from valdb.structure.neighbors import find_neighbor_pairs

    def rank_pair(pair: list[int]) -> tuple[int, bool]:
        return abs(residues[pair[1]].number - residues[pair[0]].number - 1), pair[0] > pair[1]

    following: dict[ParsedResidue, ParsedResidue] = {}
    preceding: dict[ParsedResidue, ParsedResidue] = {}
    ca = np.array([residue.ca for residue in residues])
    check_coordinates(ca)
    pairs = find_neighbor_pairs(ca, CA_CA_DISTANCE_RANGE[1] + 0.5)
    for i, j in sorted(pairs.tolist(), key=rank_pair):
        a, b = residues[i], residues[j]
        is_available = a not in following and b not in preceding and preceding.get(a) is not b
        # In a CA trace, only the numbers distinguish a bond from a contact.
        is_consecutive = 0 <= b.number - a.number <= 1
        if is_available and a.is_bonded_to(b) and (is_consecutive or not np.isnan(a.c[0] + b.n[0])):
            following[a], preceding[b] = b, a
    fragments, unassigned = [], set(residues)
    for start in sorted(residues, key=preceding.__contains__):  # a ring has no first residue
        fragment = []
        residue: ParsedResidue | None = start
        while residue in unassigned:
            fragment.append(residue)
            unassigned.remove(residue)
            residue = following.get(residue)
        fragments.append(fragment)
    return list(filter(None, fragments))
