"""Detect side chains in which the names of two carbon atoms are exchanged.

Such a residue is the same molecule, but its bonds, chirality and χ angles would be misjudged.
"""

import numpy as np

from valdb.structure.amino_acids import CA, CB, RESIDUE_ATOMS, RESIDUE_TYPES, C, N
from valdb.structure.arrays import FloatArray, IntArray
from valdb.structure.geometry import compute_lengths

_MAX_BOND_LENGTH, _MIN_NONBONDED_DISTANCE = 1.75, 2.1  # Å
_CHIRAL_VOLUME_RANGE = (1.5, 3.5)  # Å³ at a tetrahedral carbon, where 2.6 is ideal


def _build_slot_table(atom_names: dict[str, str]) -> IntArray:
    """Return (types + 1, 4) slots for the `atom_names` of each type; 0 for any other type."""
    table = np.zeros((len(RESIDUE_TYPES) + 1, 4), int)
    for residue, names in atom_names.items():
        index = RESIDUE_TYPES.index(residue)
        table[index] = [RESIDUE_ATOMS[index].index(name) for name in names.split()]
    return table


# The two exchangeable atoms, then the atom that is bonded to the first, and the one to the second.
_BRANCH_SLOTS = _build_slot_table(
    {"ILE": "CG1 CG2 CD1 CB", "PHE": "CE1 CE2 CD1 CD2", "TYR": "CE1 CE2 CD1 CD2"}
)
METHYL_SLOTS = _build_slot_table({"LEU": "CD1 CD2 CB CG", "VAL": "CG1 CG2 CA CB"})
"""The two methyl groups, the atom before their branch point, and the branch point."""


def compute_chiral_volumes(xyz: FloatArray, rows: IntArray) -> FloatArray:
    """Return the signed volume of (n, 4) `rows` of `xyz`, centre first; 0 if a row is -1."""
    centre, *others = xyz.take(rows.T, axis=0)
    a, b, c = (other - centre for other in others)
    volume = np.einsum("ij,ij->i", a, b[:, [1, 2, 0]] * c[:, [2, 0, 1]])
    volume -= np.einsum("ij,ij->i", a, b[:, [2, 0, 1]] * c[:, [1, 2, 0]])
    return np.where(np.logical_and.reduce(rows.T >= 0), volume, 0)


def find_swapped_atoms(xyz: FloatArray, rows: IntArray, residue_type: IntArray) -> IntArray:
    """Return (swaps, 3): a residue index, and the two slots whose names are exchanged.

    `rows` is (residues, slots) into `xyz`, with -1 for a missing atom. The methyl groups of leucine
    and valine are named by convention, which is tested only in L-amino acids.
    """
    residues = np.flatnonzero(_BRANCH_SLOTS[residue_type, 0])
    slots = _BRANCH_SLOTS[residue_type[residues]]
    atoms = rows[residues[:, None], slots]
    # As named, then each with the other's neighbor.
    lengths = compute_lengths(xyz.take(atoms[:, [0, 1, 0]], 0) - xyz.take(atoms[:, [2, 2, 3]], 0))
    is_swapped = (lengths[:, 0] > _MIN_NONBONDED_DISTANCE) & (atoms.min(axis=1) >= 0)
    is_swapped &= (lengths[:, 1:] < _MAX_BOND_LENGTH).all(axis=1)
    branch_swaps = np.column_stack([residues, slots[:, :2]])[is_swapped]

    residues = np.flatnonzero(METHYL_SLOTS[residue_type, 0])
    slots = METHYL_SLOTS[residue_type[residues]]
    volume = compute_chiral_volumes(xyz, rows[residues[:, None], slots[:, [3, 2, 0, 1]]])
    is_swapped = (volume > _CHIRAL_VOLUME_RANGE[0]) & (volume < _CHIRAL_VOLUME_RANGE[1])
    if is_swapped.any():
        is_swapped &= compute_chiral_volumes(xyz, rows[residues][:, [CA, N, C, CB]]) > 0
    return np.vstack([branch_swaps, np.column_stack([residues, slots[:, :2]])[is_swapped]])
