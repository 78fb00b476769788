"""`valdb train` on small input directories, and scoring with the trained parameters."""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest
from atom_lists import format_atom_records, read_atoms
from click.testing import CliRunner
from lysozyme_dimer import read_domain_atoms

import valdb
from valdb.cli.main import app
from valdb.membrane import locate
from valdb.qmeanbrane import load_model, score

BARREL_PATH = Path(__file__).parents[1] / "data" / "barrel_model.pdb"
TRAIN_COMMAND = ("train", "--soluble", "soluble", "--membrane", "membrane", "--models", "models")


@pytest.fixture(autouse=True)
def training_directories(examples_directory, tmp_path, monkeypatch):
    """Create the inputs of `TRAIN_COMMAND` in `tmp_path`, and make it the working directory."""
    native_path = examples_directory / "membrane_model.pdb"
    for name, source_path in {
        "soluble/lysozyme.pdb": examples_directory / "1dpx.pdb",
        "membrane/aquaporin.pdb": native_path,
        "membrane/ompx.pdb": BARREL_PATH,
        "membrane/misfiled.pdb": examples_directory / "1dpx.pdb",
        "models/aqp/native.pdb": native_path,
        "models/aqp/shifted.pdb": examples_directory / "membrane_model_shifted.pdb",
        "models/ompx/native.pdb": BARREL_PATH,
        "models/ompx/same.pdb": BARREL_PATH,
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source_path, tmp_path / name)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module", autouse=True)
def fast_training_steps():
    """Compile without optimization, for batches that just hold the largest sample."""
    jax.config.update("jax_disable_most_optimizations", True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("valdb.training.batches.BATCH_NODES", 688)
        yield
    jax.config.update("jax_disable_most_optimizations", False)


def invoke_train(*options):
    """Run `TRAIN_COMMAND` in this process, with custom.npz as its output."""
    command = [*TRAIN_COMMAND, "--output", "custom.npz", *options]
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result


def read_training_record():
    return json.loads(np.load("custom.npz")["record"].item())


def assert_model_scores(model, expected_name):
    structure = valdb.read("membrane/aquaporin.pdb")
    quality = score(structure, locate(structure), model)
    assert quality.model == expected_name
    assert ((quality.score >= 0) & (quality.score <= 1)).all()


def test_network_training_is_reproducible_and_model_scores_under_printed_name():
    first_name, second_name = (invoke_train("--replace").stdout.strip() for _ in range(2))
    model = load_model("custom.npz")
    assert first_name == second_name
    assert model.parameters.networks is not None
    assert_model_scores(model, first_name)


def test_initial_model_keeps_its_tables_and_gets_new_networks(examples_directory):
    first, second = read_domain_atoms(examples_directory)
    Path("soluble/lysozyme.pdb").write_text(format_atom_records(first + second))
    invoke_train("--initial", "default")
    initial, model = load_model(), load_model("custom.npz")
    np.testing.assert_equal(model.parameters[:-1], initial.parameters[:-1])
    before, after = initial.parameters.networks, model.parameters.networks
    np.testing.assert_equal(after.profile, before.profile)
    assert 0 < np.abs(after.network.first - before.network.first).max() < 0.01
    assert after.interface is not None
    assert after.plddt is None
    assert model.record["initial"] == initial.record


def test_keep_network_fits_plddt_model_and_leaves_network_unchanged():
    atoms = read_atoms(Path("models/aqp/shifted.pdb"))
    confident = [replace(atom, b_factor=60 if atom.number < 12 else 95) for atom in atoms]
    Path("models/aqp/shifted.pdb").write_text(format_atom_records(confident))
    invoke_train("--initial", "default", "--keep-network")
    before, after = (load_model(name).parameters.networks for name in ("default", "custom.npz"))
    np.testing.assert_equal(after.network, before.network)
    assert not np.array_equal(after.plddt.plddt, before.plddt.plddt)
    assert after.interface is None


def test_training_without_jax_names_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", None)
    with pytest.raises(valdb.ValdbError, match=r"\.\[train\]"):
        invoke_train()


def test_linear_training_omits_network_and_records_inputs():
    result = invoke_train("--linear", "--exclude", "ompx")
    model, record = load_model("custom.npz"), read_training_record()
    assert model.parameters.networks is None
    assert_model_scores(model, result.stdout.strip())
    assert "skipped membrane/misfiled:" in result.stderr
    assert record["soluble"] == ["soluble/lysozyme"]
    assert record["membrane"] == ["membrane/aquaporin"]
    assert record["models"] == ["models/aqp/shifted.pdb"]
    assert record["excluded"] == ["ompx"]


def test_held_out_fold_is_excluded_from_training():
    rows = ["name family fold", "soluble/lysozyme l 0", "membrane/aquaporin a 1", "models/aqp a 1"]
    rows += ["membrane/ompx o test", "models/ompx o test"]
    Path("folds.tsv").write_text("\n".join(rows).replace(" ", "\t"))
    invoke_train("--folds", "folds.tsv", "--linear")
    record_text = json.dumps(read_training_record())
    assert "aqp" in record_text
    assert "ompx" not in record_text


def test_existing_output_is_not_overwritten():
    Path("custom.npz").write_text("existing content")
    with pytest.raises(valdb.ValdbError, match="--replace"):
        invoke_train()
    assert Path("custom.npz").read_text() == "existing content"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--exclude", "opmx"), "opmx: no such entry or target"),
        (("--initial", "linear"), "only a network can be trained further"),
        (("--keep-network",), "Add --initial"),
        (("--exclude", "lysozyme"), "soluble: nothing to train on"),
        (("--classes", "soluble/lysozyme.pdb"), "`entry` or `target`, and `class`"),
        (("--folds", "soluble/lysozyme.pdb"), "`name` or `target`, and `family`"),
    ],
)
def test_invalid_input_is_rejected_without_output(tmp_path, options, message):
    with pytest.raises(valdb.ValdbError, match=message):
        invoke_train(*options)
    assert {path.name for path in tmp_path.iterdir()} == {"soluble", "membrane", "models"}


def test_missing_directory_fails_without_output(run_valdb, tmp_path):
    result = run_valdb(*TRAIN_COMMAND, "--output", "custom.npz", "--models", "missing", status=1)
    assert "missing: No such file" in result.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"soluble", "membrane", "models"}
