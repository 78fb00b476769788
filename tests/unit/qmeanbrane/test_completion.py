"""Completion of missing atoms before scoring."""

import numpy as np

from valdb.qmeanbrane.completion import complete_missing_atoms
from valdb.structure.amino_acids import C, O
from valdb.structure.lddt import lddt
from valdb.structure.structure import get_slot_coordinates, replace_atoms
from valdb.training import perturbations
from valdb.training.rotamer_library import fit_rotamer_library


def test_complete_missing_atoms_approximates_native_and_preserves_existing_atoms(
    complete_lysozyme, rotamer_library
):
    truncated = perturbations.truncate_residues(
        complete_lysozyme, np.ones(len(complete_lysozyme), bool), last_slot=C
    )
    completed = complete_missing_atoms(truncated, rotamer_library)
    error = np.linalg.norm(
        get_slot_coordinates(completed) - get_slot_coordinates(complete_lysozyme), axis=2
    )
    assert not completed.missing_atoms.any()
    assert not error[:, :O].any()
    assert error[:-1, O].max() < 0.3
    assert lddt(completed, complete_lysozyme).overall > 0.85


def test_complete_missing_atoms_preserves_rotamer_of_partial_side_chain(complete_lysozyme):
    xyz, tryptophan_indices = (
        get_slot_coordinates(complete_lysozyme),
        np.flatnonzero(complete_lysozyme.residue_name == "TRP"),
    )
    xyz[tryptophan_indices, 9:] = np.nan
    completed = complete_missing_atoms(
        replace_atoms(complete_lysozyme, xyz), fit_rotamer_library([complete_lysozyme])
    )
    assert np.linalg.norm(completed.xyz - complete_lysozyme.xyz, axis=1).max() < 1.5
