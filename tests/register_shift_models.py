"""Lysozyme models with a register shift, and synthetic sequences."""

from dataclasses import replace

import numpy as np
from atom_lists import BACKBONE_ATOM_NAMES, format_atom_records, read_atoms
from synthetic_entries import LYSOZYME_PATH

HELIX_RESIDUE_NUMBERS = range(88, 101)
_LYSOZYME_ATOMS = list(
    {(atom.number, atom.name): atom for atom in read_atoms(LYSOZYME_PATH)}.values()
)


def build_lysozyme_atoms(shift=0, segment=HELIX_RESIDUE_NUMBERS, keep=range(1, 130)):
    """Return the atoms of the lysozyme residues whose numbers are in `keep`.

    If `shift` is not 0, residue n of `segment` has the backbone coordinates of residue n + `shift`
    and no side chain.
    """
    backbone = {(atom.number, atom.name): atom.xyz for atom in _LYSOZYME_ATOMS}
    return [
        replace(atom, xyz=backbone[atom.number + shift, atom.name]) if is_shifted else atom
        for atom in _LYSOZYME_ATOMS
        if atom.number in keep
        and (
            not (is_shifted := shift and atom.number in segment) or atom.name in BACKBONE_ATOM_NAMES
        )
    ]


def apply_affine_distortion(atoms):
    """Return `atoms` under a 4.5% strain, so that they count as an independent determination."""
    return [replace(atom, xyz=atom.xyz * (1.045, 1, 0.955)) for atom in atoms]


def format_resolution_remark(resolution):
    return f"REMARK   2 RESOLUTION.    {resolution:.2f} ANGSTROMS.\n" if resolution else ""


def write_model(path, atoms, resolution):
    """Write `atoms` to `path` and return it. A four-character stem is written as the PDB ID."""
    path.parent.mkdir(parents=True, exist_ok=True)
    header = f"HEADER    {'TEST':40}01-MAY-16   {path.stem.upper()}\n" * (len(path.stem) == 4)
    path.write_text(header + format_resolution_remark(resolution) + format_atom_records(atoms))
    return path


def generate_random_sequence(length, seed):
    return "".join(np.random.default_rng(seed).choice(list("ARNDCQEGHILKMFPSTWYV"), length))


def mutate_sequence(sequence, fraction, seed=0):
    letters = list(sequence)
    for index in np.random.default_rng(seed).choice(
        len(letters), int(fraction * len(letters)), False
    ):
        letters[index] = "W" if letters[index] != "W" else "C"
    return "".join(letters)
