"""Output and errors of `valdb lddt`."""

import json

import pytest
from atom_lists import format_atom_records, read_atoms
from click.testing import CliRunner

from valdb.cli.main import app


def invoke_lddt(*arguments, status=0):
    """Run `valdb lddt` in this process and assert that it exits with `status`."""
    result = CliRunner().invoke(app, ["lddt", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


@pytest.fixture
def model_path(examples_directory):
    return examples_directory / "membrane_model_shifted.pdb"


@pytest.fixture
def reference_path(examples_directory):
    return examples_directory / "membrane_model.pdb"


def test_json_has_residue_values_and_same_overall_value_as_text(model_path, reference_path):
    result = json.loads(invoke_lddt(model_path, reference_path, "--json").stdout)
    worst_residue = min(result["residues"], key=lambda residue: residue["lddt"])
    assert (worst_residue["chain"], worst_residue["insertion"]) == ("A", "")
    assert 130 < worst_residue["number"] < 165
    assert invoke_lddt(model_path, reference_path).stdout.startswith(f"lDDT {result['lddt']:.3f}")


def test_residues_missing_from_model_or_reference_are_reported(reference_path, tmp_path):
    truncated_path = tmp_path / "truncated.pdb"
    truncated_path.write_text(
        format_atom_records([atom for atom in read_atoms(reference_path) if atom.number >= 10])
    )
    stderr = invoke_lddt(truncated_path, reference_path).stderr
    assert "5 of the reference's 225 residues are missing" in stderr
    residues = json.loads(invoke_lddt(reference_path, truncated_path, "--json").stdout)["residues"]
    assert [residue["lddt"] for residue in residues[:6]] == [None] * 5 + [1]


def test_different_protein_fails_with_one_line_error(run_valdb, model_path, examples_directory):
    result = run_valdb("lddt", model_path, examples_directory / "1dpx.pdb", status=1)
    (line,) = result.stderr.splitlines()
    assert "membrane_model_shifted.pdb: no chain has the sequence" in line


@pytest.mark.parametrize("radius", ["0", "nan", "1000"])
def test_radius_out_of_range_is_usage_error(model_path, reference_path, radius):
    assert "4 to 30" in invoke_lddt(model_path, reference_path, "--radius", radius, status=2).stderr
