"""Lysozyme as a predictor would write it, with a distorted N terminus of very low pLDDT."""

from dataclasses import replace

import numpy as np
from atom_lists import format_atom_records, read_atoms, transform_atoms
from synthetic_entries import LYSOZYME_PATH

ALPHAFOLD_TITLE = "TITLE     ALPHAFOLD MONOMER V2.0 PREDICTION FOR LYSOZYME C (P00698)\n"
TAIL_LENGTH = 12


def build_predicted_atoms():
    rng = np.random.default_rng(0)
    return [
        replace(atom, b_factor=35, xyz=rng.normal(atom.xyz, 0.4).round(3))
        if atom.number <= TAIL_LENGTH
        else replace(atom, b_factor=90)
        for atom in read_atoms(LYSOZYME_PATH)
        if atom.number < 129
    ]


def write_prediction(path, first_number=1, partner_translation=None):
    """Write the residues from `first_number` to `path`, and a translated chain B if requested."""
    atoms = [atom for atom in build_predicted_atoms() if atom.number >= first_number]
    if partner_translation:
        atoms += transform_atoms(atoms, "B", translation=partner_translation)
    path.write_text(ALPHAFOLD_TITLE + format_atom_records(atoms))
    return path
