"""Identify amino acids and their atoms by name, and assign placeholder residue names."""

from functools import lru_cache
from typing import NamedTuple

import gemmi
import numpy as np

from valdb.errors import ValdbError
from valdb.formats.atom_table import pack_name
from valdb.structure.amino_acids import (
    ATOM_ALIASES,
    FORCE_FIELD_RESIDUES,
    ONE_LETTER_CODES,
    RESIDUE_ATOMS,
    RESIDUE_TYPES,
    UNK,
)
from valdb.structure.arrays import IntArray

NO_TYPE = len(RESIDUE_TYPES)
NO_SLOT = -1
_MAX_PLACEHOLDER_NAMES = 36**2


class ResidueIdentity(NamedTuple):
    """The normalized name and amino acid type of a residue name."""

    name: str
    type: int
    modified: bool = False
    is_unlisted: bool = False
    """Whether it is no known amino acid. It counts as one only if it is bonded into a chain."""
    requires_ca: bool = False
    """Whether the name also denotes another molecule, which a residue without a CA atom is."""


@lru_cache(4096)
def identify_residue(name: str, parent: str | None) -> ResidueIdentity:
    """Return the identity of `name`. `parent` is its standard residue, if the file declares one."""
    standard = name if parent else FORCE_FIELD_RESIDUES.get(name, name)
    if standard in RESIDUE_TYPES:
        return ResidueIdentity(standard, RESIDUE_TYPES.index(standard))
    if parent in RESIDUE_TYPES:
        return ResidueIdentity(name, RESIDUE_TYPES.index(parent), modified=True)
    tabulated = gemmi.find_tabulated_residue(name)
    if tabulated is None or not tabulated.found():
        return ResidueIdentity(name, UNK, modified=True, is_unlisted=True)
    if tabulated.is_water() or tabulated.is_nucleic_acid() or name == "CA":
        return ResidueIdentity(name, NO_TYPE)
    if not tabulated.is_amino_acid():
        return ResidueIdentity(name, UNK, modified=True, is_unlisted=True, requires_ca=True)
    letter = tabulated.one_letter_code.upper()
    return ResidueIdentity(
        name, ONE_LETTER_CODES.index(letter) if letter in ONE_LETTER_CODES else UNK, modified=True
    )


def _build_slot_table() -> tuple[IntArray, IntArray]:
    """Return a perfect hash table of packed atom names, and the slots by (residue type, bucket)."""
    names = sorted(
        {name for atoms in RESIDUE_ATOMS for name in atoms} | set(ATOM_ALIASES), key=pack_name
    )
    table = np.full((NO_TYPE + 1, len(names) + 1), NO_SLOT, np.int8)
    for residue_type, atoms in enumerate(RESIDUE_ATOMS):
        table[residue_type, [names.index(name) for name in atoms]] = range(len(atoms))
    for alias, (name, types) in ATOM_ALIASES.items():
        for residue_type in map(RESIDUE_TYPES.index, types):
            table[residue_type, names.index(alias)] = RESIDUE_ATOMS[residue_type].index(name)
    # The names have at most three characters, so a small table is free of collisions.
    packed = np.array([pack_name(name) for name in names])
    size = next(size for size in range(1, 2**24) if len(set(packed % size)) == len(names))
    name_table = np.full(size, -1)
    name_table[packed % size] = packed
    slots = np.full((NO_TYPE + 1, size), NO_SLOT, np.int8)
    slots[:, packed % size] = table[:, :-1]
    return name_table, slots


_NAME_TABLE, _SLOT_TABLE = _build_slot_table()


def lookup_atom_slots(residue_type: IntArray, packed_name: IntArray) -> IntArray:
    """Return each atom's slot, or `NO_SLOT` if `residue_type` has no heavy atom `packed_name`."""
    size = len(_NAME_TABLE)
    bucket = packed_name - packed_name // size * size
    slots: IntArray = _SLOT_TABLE.take(residue_type * size + bucket)
    slots[_NAME_TABLE.take(bucket) != packed_name] = NO_SLOT
    return slots


def assign_placeholder_name(name: str, placeholders: dict[str, str]) -> str:
    """Return a unique three-character placeholder for `name`, and record it in `placeholders`.

    gemmi's PDB reader and writer do not support four-character names such as POPC.
    """
    if name not in placeholders:
        if len(placeholders) == _MAX_PLACEHOLDER_NAMES:
            raise ValdbError(
                f"over {_MAX_PLACEHOLDER_NAMES:,} residue names of four letters. Use mmCIF."
            )
        placeholders[name] = f"~{np.base_repr(len(placeholders), 36):0>2}"
    return placeholders[name]
