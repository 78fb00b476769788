"""training/build_models.py with ProMod3, if the system Python has it installed."""

import csv
import shutil
import subprocess
from pathlib import Path

import pytest

import valdb
from valdb.structure.lddt import lddt

ROOT = Path(__file__).parents[2]
SYSTEM_PYTHON = "/usr/bin/python3"


def test_build_models_writes_model_and_worse_decoy_and_resumes(tmp_path):
    if (
        not shutil.which(SYSTEM_PYTHON)
        or subprocess.run([SYSTEM_PYTHON, "-c", "import promod3"]).returncode
    ):
        pytest.skip("needs python3-promod3")
    for entry in ("one", "two"):
        shutil.copy(ROOT / "tests" / "data" / "barrel_model.pdb", tmp_path / f"{entry}.pdb")
    entries_path, output_directory = tmp_path / "entries.tsv", tmp_path / "built"
    entries_path.write_text("entry\tclass\topm_family\none\tbarrel\tOmpX\ntwo\tbarrel\tOmpX\n")
    folds_path = tmp_path / "folds.tsv"
    rows = (f"{tmp_path.name}/{entry}\tOmpX\t0\n" for entry in ("one", "two"))
    folds_path.write_text("name\tfamily\tfold\n" + "".join(rows))

    def build_models(model_count):
        script = ROOT / "training" / "build_models.py"
        arguments = [
            tmp_path,
            entries_path,
            folds_path,
            output_directory,
            "--barrel",
            str(model_count),
        ]
        subprocess.run([SYSTEM_PYTHON, "-B", script, *arguments], check=True)
        rows = csv.DictReader(
            (output_directory / "models.tsv").read_text().splitlines(), delimiter="\t"
        )
        return {
            path: path.stat().st_mtime_ns
            for path in (output_directory / row["target"] / row["file"] for row in rows)
        }

    first_mtimes = build_models(2)
    native = valdb.read(output_directory / "one_A" / "native.pdb")
    model_lddt, decoy_lddt = (lddt(valdb.read(path), native).overall for path in first_mtimes)
    assert model_lddt > max(0.8, decoy_lddt + 0.02)
    assert first_mtimes.items() < build_models(4).items()
