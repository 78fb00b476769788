"""The lDDT labels of incomplete and register-shifted training models."""

import numpy as np

from valdb.structure.lddt import compute_matched_lddt, lddt
from valdb.structure.structure import select_residues
from valdb.training import perturbations
from valdb.training.dataset import compute_shared_atom_lddt


def test_shared_atom_lddt_ignores_missing_atoms(complete_lysozyme, is_lysozyme_helix):
    incomplete = select_residues(
        perturbations.truncate_residues(complete_lysozyme, is_lysozyme_helix),
        complete_lysozyme.number < 100,
    )
    assert lddt(incomplete, complete_lysozyme).residues.min() < 0.6
    assert (compute_shared_atom_lddt(incomplete, complete_lysozyme) == 1).all()


def test_matched_lddt_is_low_only_in_shifted_segment(
    complete_lysozyme, rotamer_library, is_lysozyme_helix
):
    shifted, reference_residue = perturbations.shift_register(
        complete_lysozyme, is_lysozyme_helix, 2, rotamer_library
    )
    residue_lddt = compute_matched_lddt(shifted, complete_lysozyme, reference_residue).residues
    assert shifted.sequences[0][19:39] == complete_lysozyme.sequences[0][21:41]
    assert (
        residue_lddt[is_lysozyme_helix].mean()
        < 0.5
        < 0.85
        < np.nanmean(residue_lddt[~is_lysozyme_helix])
    )
