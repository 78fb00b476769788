"""Secondary structure, compared with mkdssp and with geometry."""

import shutil

import numpy as np
import pytest
from reference_implementations import compute_mkdssp_states
from structure_edits import (
    apply_random_rigid_motion,
    build_translated_copies,
    filter_atoms,
)

from valdb.structure.amino_acids import CA
from valdb.structure.secondary_structure import (
    DSSP_STATES,
    HELIX,
    LOOP,
    MAX_BOND_ENERGY,
    assign_secondary_structure,
)


@pytest.mark.skipif(not shutil.which("mkdssp"), reason="needs mkdssp")
def test_states_match_mkdssp(protein):
    states = "".join(DSSP_STATES[state] for state in assign_secondary_structure(protein).state)
    assert states == compute_mkdssp_states(protein).replace("P", "-")


def test_helix_donates_hydrogen_bonds_to_residue_i_minus_4(lysozyme):
    assignment = assign_secondary_structure(lysozyme)
    helix_indices = np.flatnonzero((lysozyme.number >= 9) & (lysozyme.number <= 14))
    assert (assignment.three_state[helix_indices] == HELIX).all()
    assert (assignment.acceptor[helix_indices, 0] == helix_indices - 4).all()
    assert (assignment.energy[helix_indices, 0] < MAX_BOND_ENERGY).all()


def test_states_are_invariant_to_rigid_motion_and_distant_chains(protein):
    pair = apply_random_rigid_motion(build_translated_copies(protein, [[0, 0, 0], [200, 0, 0]]), 2)
    assert (
        assign_secondary_structure(pair).state.tolist()
        == 2 * assign_secondary_structure(protein).state.tolist()
    )


def test_ca_trace_is_assigned_loop_state(lysozyme):
    trace = filter_atoms(lysozyme, lysozyme.atom_slot == CA)
    assert (assign_secondary_structure(trace).state == LOOP).all()
