"""Remove the atoms whose coordinates only mark them as missing.

Rosetta and psfgen write a missing atom at the origin with an occupancy of 0 or -1. CHARMM and
X-PLOR write it at (9999, 9999, 9999).
"""

import gemmi
import numpy as np

from valdb.errors import ValdbError
from valdb.formats.atom_table import AtomTable
from valdb.formats.messages import format_count
from valdb.structure.arrays import BoolArray

_SENTINEL_COORDINATES = (999, 999.999, 9999, 9999.999)  # Å, of either sign, on all three axes
_MIN_COINCIDENT_ATOMS = 3  # of zero occupancy, for any other position to be a placeholder


def remove_placeholder_atoms(
    model: gemmi.Structure, atoms: AtomTable
) -> tuple[AtomTable, list[str]]:
    """Delete the placeholders among `atoms` from `model`. Return the remaining atoms and notes."""
    is_placeholder = _mask_placeholder_atoms(atoms)
    if not is_placeholder.any():
        return atoms, []
    if is_placeholder.all():
        raise ValdbError("all of its coordinates are placeholders. Export it again.")
    flags = reversed(is_placeholder.tolist())
    for chain in reversed(model[0]):
        for residue_index in reversed(range(len(chain))):
            residue = chain[residue_index]
            for atom_index in reversed(range(len(residue))):
                if next(flags):
                    del residue[atom_index]
            if not len(residue):
                del chain[residue_index]
    model.remove_empty_chains()
    count = format_count(int(is_placeholder.sum()), "atom")
    return AtomTable(model), [f"Read {count} with placeholder coordinates as missing."]


def _mask_placeholder_atoms(atoms: AtomTable) -> BoolArray:
    xyz = atoms.xyz
    is_placeholder = np.zeros(len(xyz), bool)
    rows = np.flatnonzero(xyz[:, 0] == xyz[:, 1])
    rows = rows[xyz[rows, 0] == xyz[rows, 2]]
    is_unoccupied = atoms.occupancy <= 0
    if len(rows):
        is_placeholder[rows] = np.isin(np.abs(xyz[rows, 0]), _SENTINEL_COORDINATES)
        origin_rows = rows[(xyz[rows, 0] == 0) & is_unoccupied[rows]]
        # A program that writes no occupancies may build its first atom at the origin.
        is_placeholder[origin_rows] = len(origin_rows) > 1 or not is_unoccupied.all()
    if len(rows := np.flatnonzero(is_unoccupied & (atoms.altloc == 0))):
        positions = np.ascontiguousarray(xyz[rows]).view(f"V{3 * xyz.itemsize}")[:, 0]
        _, position, counts = np.unique(positions, return_inverse=True, return_counts=True)
        is_placeholder[rows[counts[position] >= _MIN_COINCIDENT_ATOMS]] = True
    return is_placeholder
