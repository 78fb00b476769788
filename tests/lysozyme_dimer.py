"""A dimer with a natural interface: the two domains of lysozyme, as two chains."""

from dataclasses import replace

from atom_lists import read_atoms


def read_domain_atoms(examples_directory):
    """Return the atoms of the α domain as chain A, and those of the β domain as chain B."""
    atoms = read_atoms(examples_directory / "1dpx.pdb")
    return (
        [atom for atom in atoms if atom.number < 39 or 86 < atom.number < 129],
        [replace(atom, chain="B") for atom in atoms if 39 < atom.number < 86],
    )
