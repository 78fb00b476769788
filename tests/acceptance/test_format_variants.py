"""Commands give the same results for format variants, and isolate failures of single files."""

import json
import os
from dataclasses import replace

import pytest
from click.testing import CliRunner
from format_variants import (
    MODEL_PATH,
    AtomSiteRecord,
    build_format_variants,
    format_pdb,
    load_clean_atoms,
)

import valdb
from valdb.cli.main import app
from valdb.structure.lddt import lddt

GEMMI_CRASH_HOOK = """
import os, signal, gemmi
read_pdb_string = gemmi.read_pdb_string
gemmi.read_pdb_string = lambda text: (
    os.kill(os.getpid(), signal.SIGSEGV) if "CRASH" in text else read_pdb_string(text)
)
"""


@pytest.fixture(scope="module")
def variant_paths(tmp_path_factory):
    """The path of the clean file, followed by those of all format variants."""
    directory = tmp_path_factory.mktemp("variants")
    contents = {"clean.pdb": format_pdb(load_clean_atoms()).encode(), **build_format_variants()}
    for name, content in contents.items():
        (directory / name).write_bytes(content)
    return [directory / name for name in contents]


@pytest.fixture(scope="module")
def sample_paths(variant_paths):
    """The clean file and one variant per kind of repair. All commands share one parser."""
    names = {
        *("clean.pdb", "blank_chains_restart.pdb", "charmm.pdb", "opm.pdb", "ligands.pdb"),
        *("ensemble.pdb", "conformers.pdb", "insertions.pdb", "numbers_wrap.pdb"),
        *("modèle à moi.pdb", "assembly.pdb1", "UPPERCASE.CIF.GZ", "minimal_columns.cif"),
        *("long_chains.cif", "microheterogeneity.cif"),
    }
    paths = [path for path in variant_paths if path.name in names]
    assert len(paths) == len(names)
    return paths


def run_json_command(*arguments):
    """Run a command with --json in this process, and return its parsed output."""
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert result.exit_code == 0
    return json.loads(result.stdout)


def get_scores(residues):
    return [residue[name] for residue in residues for name in ("hbos", "qmeanbrane", "depth")]


def test_ingest_stores_clean_scores_for_every_variant(
    variant_paths, archive, run_valdb, monkeypatch
):
    assert run_valdb("ingest", variant_paths[0].parent).stdout.startswith(
        f"{len(variant_paths)} new"
    )
    monkeypatch.delenv("VALDB_DATABASE_URL")
    clean = run_json_command("report", variant_paths[0])
    assert clean["scored"] > 150
    assert clean["qmeanbrane"] > 0.5
    expected = pytest.approx(get_scores(clean["residues"]), abs=1e-5)
    for file in variant_paths:
        stored = archive.sql(
            "SELECT r.* FROM residue_scores AS r JOIN entry_versions USING (entry) "
            f"WHERE file_name = '{file.name}' ORDER BY position"
        )
        assert get_scores(stored) == expected, file.name


def test_report_gives_clean_scores_for_variants(sample_paths):
    expected, *variant_scores = (
        get_scores(run_json_command("report", path)["residues"]) for path in sample_paths
    )
    for path, actual in zip(sample_paths[1:], variant_scores, strict=True):
        assert actual == pytest.approx(expected, abs=1e-5), path.name


def test_membrane_gives_clean_placement_for_variants(sample_paths, run_valdb):
    placements = list(
        map(json.loads, run_valdb("membrane", "--json", *sample_paths).stdout.splitlines())
    )
    assert [placement.pop("file") for placement in placements] == list(map(str, sample_paths))
    assert placements[0]["class"] == "helical"
    assert placements == [placements[0]] * len(sample_paths)


def test_lddt_of_every_variant_against_clean_file_is_1(variant_paths):
    clean = valdb.read(variant_paths[0])
    for path in variant_paths:
        assert lddt(valdb.read(path), clean).overall == 1, path.name
    assert run_json_command("lddt", variant_paths[1], variant_paths[0])["lddt"] == 1


def test_compare_gives_equal_scores_for_variants(sample_paths):
    means = [row["qmeanbrane"] for row in run_json_command("compare", *sample_paths)]
    assert means == pytest.approx([means[0]] * len(sample_paths), abs=1e-6)


@pytest.mark.parametrize("kind", ["dna", "trace", "unknown"])
def test_unscorable_file_has_null_scores_and_reason(kind, archive, run_valdb, tmp_path):
    atoms = {
        "dna": [AtomSiteRecord("P", " DA", "A", number, (number, 0, 0)) for number in range(40)],
        "trace": [atom for atom in load_clean_atoms() if atom.name == "CA"],
        "unknown": [replace(atom, residue="UNK") for atom in load_clean_atoms()],
    }[kind]
    (file := tmp_path / f"{kind}.pdb").write_text(format_pdb(atoms))
    (result,) = archive.ingest(file)
    assert result.status == "new"
    assert result.message
    assert archive.sql("SELECT over_10, qmeanbrane FROM entry_summary") == [
        {"over_10": None, "qmeanbrane": None}
    ]
    report = run_json_command("report", file)
    assert (report["over_10"], report["qmeanbrane"]) == (None, None)
    assert run_json_command("membrane", file)["reason"]
    assert "no quality score" in run_valdb("compare", MODEL_PATH, file, status=1).stderr


@pytest.mark.parametrize("command", ["ingest", "membrane", "compare", "report", "lddt"])
def test_parser_crash_fails_only_its_file(command, archive, run_valdb, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(GEMMI_CRASH_HOOK)
    (crashing_path := tmp_path / "1abc.pdb").write_text(f"REMARK CRASH\n{MODEL_PATH.read_text()}")
    # Both file names map to 1abc, so ingest also parses their headers to resolve the collision.
    (tmp_path / "other").mkdir()
    (colliding_path := tmp_path / "other" / "pdb1abc.ent").write_text(
        f"HEADER{'2XYZ':>60}\n{MODEL_PATH.read_text()}"
    )
    arguments = [crashing_path] if command == "report" else [crashing_path, colliding_path]
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    result = run_valdb(command, *arguments, status=1, env=environment)
    assert f"{crashing_path}: it crashed its" in result.stderr
    expected_output = {"ingest": "1 new", "membrane": "helical", "compare": "pdb1abc"}
    assert expected_output.get(command, "") in result.stdout
