"""The JSON output of `valdb membrane`, and the oriented structure that `--output` writes."""

import json
import resource
import shutil
from functools import partial

import gemmi
import numpy as np
import pytest
from click.testing import CliRunner

import valdb
from valdb.cli.main import app


def invoke_membrane(*arguments):
    """Run `valdb membrane --json` in this process and return the record of its one input file."""
    command = ["membrane", "--json", *map(str, arguments)]
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def format_assembly_records(translations):
    """Return REMARK 350 records that place one copy of chain A at each of `translations`."""
    return "REMARK 350 BIOMOLECULE: 1\nREMARK 350 APPLY THE FOLLOWING TO CHAINS: A\n" + "".join(
        f"REMARK 350   BIOMT{axis + 1} {serial:3}{x:10.6f}{y:10.6f}{z:10.6f}"
        f"{translation[axis]:15.5f}\n"
        for serial, translation in enumerate(translations, start=1)
        for axis, (x, y, z) in enumerate(np.eye(3))
    )


def format_chain_records(path, chain_id):
    """Return the ATOM records of `path`, relabelled as `chain_id`, and a TER record."""
    atom_lines = [line for line in path.read_text().splitlines(True) if line.startswith("ATOM")]
    return "".join(line[:21] + chain_id + line[22:] for line in atom_lines) + "TER\n"


@pytest.fixture
def model_path(examples_directory):
    return examples_directory / "membrane_model.pdb"


@pytest.fixture
def soluble_path(examples_directory):
    return examples_directory / "1dpx.pdb"


def test_json_has_one_line_per_file_and_continues_after_missing_file(
    run_valdb, model_path, soluble_path, tmp_path
):
    trace_path = tmp_path / "trace.pdb"
    trace_path.write_text(
        "".join(line for line in model_path.read_text().splitlines(True) if line[12:16] == " CA ")
    )
    result = run_valdb(
        "membrane", "--json", model_path, "missing.pdb", soluble_path, trace_path, status=1
    )
    helical, soluble, unassessed = map(json.loads, result.stdout.splitlines())
    assert "missing.pdb" in result.stderr
    assert (helical["file"], helical["class"]) == (str(model_path), "helical")
    assert np.linalg.norm(helical["normal"]) == pytest.approx(1, abs=1e-4)
    assert helical["assemblies"][0]["centre"] == helical["centre"]
    assert helical["energy"] < -20
    assert (soluble["class"], soluble["width"]) == ("none", None)
    assert unassessed["class"] is None
    assert "side chains" in unassessed["reason"]


@pytest.mark.parametrize("suffix", ["pdb", "cif"])
def test_output_is_assembly_in_opm_frame_with_two_planes(model_path, tmp_path, suffix):
    direction = np.cross(invoke_membrane(model_path)["normal"], [1, 1, 1])
    header = format_assembly_records([[0, 0, 0], 50 * direction / np.linalg.norm(direction)])
    dimer_path = tmp_path / "dimer.pdb"
    dimer_path.write_text(header + model_path.read_text())
    oriented_path, reoriented_path = tmp_path / f"first.{suffix}", tmp_path / f"second.{suffix}"

    invoke_membrane(dimer_path, "--output", oriented_path)
    placement = invoke_membrane(oriented_path, "--output", reoriented_path)
    assert placement["normal"] == pytest.approx([0, 0, 1], abs=0.02)
    assert placement["centre"] == pytest.approx([0, 0, 0], abs=0.5)

    *protein_chains, planes = gemmi.read_structure(str(reoriented_path))[0]
    heights = {(residue.name, residue[0].name, round(residue[0].pos.z)) for residue in planes}
    half_width = round(placement["width"] / 2)
    assert len(protein_chains) == 2
    assert heights == {("DUM", "N", -half_width), ("DUM", "O", half_width)}


def test_output_omits_chains_of_other_assemblies(model_path, soluble_path, tmp_path):
    input_path, output_path = tmp_path / "two_chains.pdb", tmp_path / "oriented.pdb"
    input_path.write_text(
        format_assembly_records([[0, 0, 0]])
        + format_chain_records(soluble_path, "A")
        + format_chain_records(model_path, "B")
    )
    invoke_membrane(input_path, "--output", output_path)
    assert [chain.name for chain in gemmi.read_structure(str(output_path))[0]] == ["B", "z"]
    assert "\nHET " not in output_path.read_text()


def test_output_is_rejected_for_soluble_protein(run_valdb, soluble_path, tmp_path):
    output_path = tmp_path / "oriented.pdb"
    result = run_valdb("membrane", soluble_path, "--output", output_path, status=1)
    assert "no membrane was found" in result.stderr
    assert not output_path.exists()


def test_failed_write_preserves_existing_output(run_valdb, model_path, tmp_path):
    output_path = tmp_path / "oriented.pdb"
    invoke_membrane(model_path, "--output", output_path)
    content = output_path.read_bytes()
    limit_file_size = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (len(content) // 2,) * 2)
    result = run_valdb(
        "membrane", model_path, "--output", output_path, status=1, preexec_fn=limit_file_size
    )
    assert "was not written" in result.stderr
    assert output_path.read_bytes() == content


def test_output_equal_to_input_is_rejected(model_path, tmp_path):
    input_path = shutil.copy(model_path, tmp_path)
    with pytest.raises(valdb.ValdbError, match="is the input"):
        invoke_membrane(input_path, "--output", input_path)
