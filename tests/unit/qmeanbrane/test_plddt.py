"""The combination of the quality score with pLDDT, and the weak stretches that it decides."""

from dataclasses import replace

import numpy as np
from atom_lists import build_structure, read_atoms

from valdb.checks.check_input import CheckInput, CheckSettings
from valdb.qmeanbrane import check, load_model
from valdb.qmeanbrane.plddt import combine_with_plddt


def run_check(structure):
    settings = CheckSettings(None, load_model(), None, None)
    return check.run_qmeanbrane_check(CheckInput.from_structure(structure), settings)


def test_combined_score_rises_with_both_inputs_and_keeps_nan(shipped_parameters):
    def combine(quality, plddt):
        values, zeros = np.array([np.nan, *[quality] * 9]), np.zeros(10, int)
        weights = shipped_parameters.networks.plddt
        return combine_with_plddt(weights, values, np.full(10, plddt), zeros, zeros)

    grid = np.array([[combine(q, p) for p in (0, 30, 60, 90, 100)] for q in (0, 0.3, 0.6, 0.9, 1)])
    assert np.isnan(grid[..., 0]).all()
    assert (np.diff(grid[..., 1:], axis=0) > 0).all()
    assert (np.diff(grid[..., 1:], axis=1) > 0).all()


def test_low_plddt_makes_weak_stretch_and_leaves_quality_unchanged(examples_directory):
    atoms = read_atoms(examples_directory / "1dpx.pdb")
    without_plddt, with_plddt = (
        run_check(build_structure(atom_list))
        for atom_list in (
            atoms,
            [replace(atom, b_factor=25 if atom.number > 118 else 95) for atom in atoms],
        )
    )
    np.testing.assert_array_equal(with_plddt.columns["quality"], without_plddt.columns["quality"])
    assert "quality_with_plddt" not in without_plddt.columns
    assert not without_plddt.findings
    (finding,) = with_plddt.findings
    assert (finding.kind, finding.last) == ("weak stretch", 127)
