"""Overwrite protection of the commands that write files, run in this process."""

import shlex
import shutil
import zipfile
from pathlib import Path

import pytest
from click.testing import CliRunner

from valdb import ValdbError
from valdb.cli.main import app

TRAIN_COMMAND = "train --soluble models --membrane models --models models"


@pytest.fixture(autouse=True)
def working_directory(examples_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("models").mkdir()
    for name in ("model.pdb", "other.pdb", "models/m1.pdb"):
        shutil.copy(examples_directory / "1dpx.pdb", name)
    for name in ("job1.zip", "job2.zip"):
        with zipfile.ZipFile(name, "w") as zip_file:
            zip_file.write("model.pdb", "m0.pdb")
    for name in ("emd_1.map", "weekly.dump", "custom.npz", "classes.tsv", "models/truncated.pdb"):
        Path(name).write_text("original")
    for extension in ("html", "svg", "py"):
        Path(f"link.{extension}").symlink_to("models/truncated.pdb")


def run_command(command):
    return CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "compare --html job1.zip job2.zip",
        "report --html emd_1.map model.pdb",
        "export modelcif model.pdb -o link.cif",
        "export bfactor model.pdb -o other.pdb",
        "export coot model.pdb -o link.py",
        "export tracks model.pdb -o link.svg",
        "membrane model.pdb --output other.pdb",
        "reference build X-ray-1.5 --output weekly.dump",
        f"{TRAIN_COMMAND} --replace --output weekly.dump",
    ],
)
def test_unrelated_file_is_kept_without_force(command):
    Path("link.cif").symlink_to("weekly.dump")
    expected = read_all_files()
    with pytest.raises(ValdbError, match="add --force"):
        run_command(command)
    assert read_all_files() == expected


@pytest.mark.parametrize(
    "command",
    [
        "report job1.zip/m0.pdb --html job1.zip",
        "report model.pdb --against job1.zip/m0.pdb --html job1.zip",
        "report model.pdb --model custom.npz --html custom.npz",
        "compare job1.zip job2.zip --html job2.zip",
        "compare models --html link.html",
        "export tracks models -o link.svg",
        "export coot model.pdb --against models/truncated.pdb -o link.py",
        "export bfactor model.pdb -o models/../model.pdb",
        "membrane model.pdb --output model.pdb",
        f"{TRAIN_COMMAND} --output models/m1.pdb",
        f"{TRAIN_COMMAND} --classes classes.tsv --output classes.tsv",
    ],
)
def test_input_is_kept_with_force(command):
    expected = read_all_files()
    with pytest.raises(ValdbError, match="this is the input"):
        run_command(f"{command} --force")
    assert read_all_files() == expected


def test_missing_output_directory_fails_before_the_model_is_read():
    with pytest.raises(ValdbError, match=r"^missing/a\.html was not written: No such file"):
        run_command("report models/truncated.pdb --html missing/a.html")


def test_force_replaces_an_unrelated_file():
    assert run_command("report model.pdb --html emd_1.map --force").exit_code == 0
    assert "<html" in Path("emd_1.map").read_text()
