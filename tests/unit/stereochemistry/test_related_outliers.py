"""Findings stand at their cause, and list every outlier that is counted."""

import numpy as np
import pytest
from component_models import evaluate_structure, list_component_rows
from hypothesis import given
from hypothesis import strategies as st
from model_versions import list_unlisted_outliers, rotate_side_chain
from structure_edits import get_atom_index, move_atoms, scale_coordinates, set_omega

import valdb
from valdb.checks.check_input import build_residue_id_columns
from valdb.structure.structure import select_residues


@pytest.fixture(scope="module")
def lysozyme(examples_directory):
    return valdb.read(examples_directory / "1dpx.pdb")


@pytest.mark.parametrize("residue", [2, 37, 52, 110])
def test_clashes_of_rotated_side_chain_are_at_its_residue(lysozyme, residue):
    findings = evaluate_structure(rotate_side_chain(lysozyme, residue, 120)).findings
    clashes = [
        finding
        for finding in findings
        if finding.kind == "clash" and residue in (finding.first, finding.partner)
    ]
    assert len(clashes) > 1
    assert {clash.first for clash in clashes} == {residue}


def test_displaced_atom_names_the_outliers_that_it_causes(lysozyme):
    atom = get_atom_index(lysozyme, 16, "CA")
    findings = evaluate_structure(move_atoms(lysozyme, atom, lysozyme.xyz[atom] + 0.7)).findings
    [finding] = [finding for finding in findings if finding.severity == "error"]
    assert {"bond length", "bond angle", "rotamer"} <= set(finding.kinds)
    assert finding.kind not in finding.related_kinds
    assert "rotamer outlier at LEU 17" in finding.message


@given(
    st.integers(0, 2**32),
    st.sampled_from([0.1, 0.4, 1.5]),
    st.sampled_from([1, 1, 1, 1.06, -1]),
    st.sampled_from([0, 110, 180]),
)
def test_every_counted_outlier_is_listed(lysozyme, seed, noise, scale, omega):
    rng = np.random.default_rng(seed)
    structure = select_residues(lysozyme, lysozyme.number <= 40)
    structure = set_omega(structure, rng.integers(30, 40), omega)
    atoms = np.flatnonzero(rng.random(len(structure.xyz)) < 0.1)
    structure = move_atoms(structure, atoms, rng.normal(structure.xyz[atoms], noise))
    result = evaluate_structure(scale_coordinates(structure, scale))
    columns = build_residue_id_columns(structure) | {"outliers": result.outliers}
    assert any(result.outliers)
    assert not list_unlisted_outliers(columns, list_component_rows(result), result.findings)
