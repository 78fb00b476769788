"""Covalent connectivity within residues and along the chain."""

import numpy as np

from valdb.structure.amino_acids import CA, RESIDUE_ATOMS, SLOT_COUNT, UNK, C, N, O
from valdb.structure.arrays import BoolArray, IntArray
from valdb.structure.atomic_model import mask_consecutive_numbers
from valdb.structure.components import HYDROGEN
from valdb.structure.structure import MAX_PEPTIDE_BOND_LENGTH, Structure, cache_per_structure

# Å from C to N. Between consecutively numbered residues, a longer distance is a chain break.
MAX_STRETCHED_PEPTIDE_LENGTH = 3.0
_MAX_RING_BOND_LENGTH = 1.6  # Å, for a ring closure that the file does not declare


SLOT_NAMES = tuple(
    (*atoms, *[""] * (SLOT_COUNT - len(atoms)), "CA'", "C'", "O'") for atoms in RESIDUE_ATOMS
)
"""For each type: its own atoms by slot, then the three of the residue before that share its
peptide's plane."""
PREVIOUS_CA, PREVIOUS_C, PREVIOUS_O = range(SLOT_COUNT, SLOT_COUNT + 3)


# fmt: off
D_AMINO_ACIDS = (
    "DAL", "DAR", "DSG", "DAS", "DCY", "DGN", "DGL", "DHI", "DIL", "DLE", "DLY", "MED", "DPN",
    "DPR", "DSN", "DTH", "DTR", "DTY", "DVA",
)
# fmt: on


def is_numbered_consecutively(structure: Structure) -> BoolArray:
    """Return a (residues - 1,) mask: the next residue has the next number in the same chain."""
    is_consecutive = mask_consecutive_numbers(structure.number, structure.insertion)
    is_consecutive &= np.diff(structure.chain) == 0
    return is_consecutive


@cache_per_structure
def is_linked_to_previous(structure: Structure) -> BoolArray:
    """Return a (residues,) mask of peptide bonds, including stretched or incomplete ones."""
    gap = np.linalg.norm(
        structure.get_coordinates(N)[1:] - structure.get_coordinates(C)[:-1], axis=1
    )
    is_linked = structure.bonded_to_previous.copy()
    is_linked[1:] |= is_numbered_consecutively(structure) & ~(gap > MAX_STRETCHED_PEPTIDE_LENGTH)
    return is_linked


def is_isolated_residue(structure: Structure) -> BoolArray:
    """Return a (residues,) mask of the residues with no peptide bond at either end."""
    is_linked = is_linked_to_previous(structure)
    return ~(is_linked | np.roll(is_linked, -1))


@cache_per_structure
def build_extended_atom_index(structure: Structure) -> IntArray:
    """Return the (residues, slots + 3) rows in `xyz` of the atoms of `SLOT_NAMES`; -1 if absent."""
    previous_atoms = np.roll(structure.atom_index[:, [CA, C, O]], 1, axis=0)
    previous_atoms[~is_linked_to_previous(structure)] = -1
    return np.hstack([structure.atom_index, previous_atoms])


def mask_modified_residues(structure: Structure, names: tuple[str, ...]) -> BoolArray:
    """Return a (residues,) mask of the modified residues whose name is in `names`."""
    is_match = structure.modified.copy()
    if is_match.any():
        is_match[is_match] = np.isin(structure.residue_name[is_match], names)
    return is_match


@cache_per_structure
def has_known_bonds(structure: Structure) -> BoolArray:
    """Return a (residues,) mask of standard connectivity. A modification may change any bond."""
    has_parent_bonds = mask_modified_residues(structure, (*D_AMINO_ACIDS, "MSE")) & (
        structure.residue_type != UNK
    )
    is_known: BoolArray = ~structure.modified | has_parent_bonds
    return is_known & ~mask_altered_backbones(structure)


@cache_per_structure
def mask_altered_backbones(structure: Structure) -> BoolArray:
    """Return a (residues,) mask of those whose backbone has a bond besides its peptide bonds.

    A ring between nearby residues, as in a chromophore written as SER, TYR and GLY, alters all of
    them. A link at a free N or C terminus alters nothing.
    """
    model, is_altered = structure.atomic_model, np.zeros(len(structure), bool)
    carbon, nitrogen = structure.get_coordinates(C), structure.get_coordinates(N)
    # Closing a chromophore's ring eliminates the O of its first residue.
    is_ring = np.linalg.norm(carbon[:-2] - nitrogen[2:], axis=1) < _MAX_RING_BOND_LENGTH
    is_ring &= structure.bonded_to_next[:-2] & structure.bonded_to_next[1:-1]
    is_ring &= structure.missing_atoms[:-2, O] & ~structure.missing_atoms[1:-1, O]
    is_altered[np.flatnonzero(is_ring)[:, None] + np.arange(3)] = True

    lengths = np.linalg.norm(np.subtract(*model.xyz[model.links.T]), axis=1)
    links = model.links[lengths <= MAX_PEPTIDE_BOND_LENGTH]
    links = np.vstack([links, links[:, ::-1]])
    links = links[np.isin(model.atom_name[links[:, 0]], (b"N", b"CA", b"C"))]
    if not len(links):
        return is_altered
    links = links[model.element[links[:, 1]] != HYDROGEN]
    positions = structure.model_positions[model.residue_index[links]].tolist()
    is_bonded = {b"N": structure.bonded_to_previous, b"C": structure.bonded_to_next}
    for (own, other), (name, other_name) in zip(
        positions, model.atom_name[links].tolist(), strict=True
    ):
        is_peptide_bond = (name, other_name, other - own) in ((b"C", b"N", 1), (b"N", b"C", -1))
        if own < 0 or is_peptide_bond or (name in is_bonded and not is_bonded[name][own]):
            continue
        is_nearby = other >= 0 and abs(other - own) <= 2
        first, last = sorted((own, other if is_nearby else own))
        is_altered[first : last + 1] = True
    return is_altered
