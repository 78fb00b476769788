"""Ingest of wwPDB and OneDep directory layouts, and of file names with control characters."""

import gzip
import shutil
import zipfile
from itertools import pairwise

import gemmi
import numpy as np
import pytest
from synthetic_entries import LYSOZYME_PATH, write_entry, write_validation_report

import valdb
from valdb.ingest.input_files import list_input_files
from valdb.ingest.validation_reports import parse_validation_report

DEPOSITOR_REPORT_NAME = "D_1000000001_val-data_P1.xml"


def get_entries_with_reports(archive):
    return [row["entry"] for row in archive.sql("SELECT entry FROM wwpdb_agreement ORDER BY 1")]


@pytest.fixture
def entry_directory(tmp_path):
    directory = tmp_path / "pdb_00001abc"
    pdb_path = write_entry(tmp_path / "1abc.pdb")
    mmcif = gemmi.read_structure(str(pdb_path)).make_mmcif_document().as_string()
    contents = {
        "structures/pdb_00001abc.cif.gz": mmcif,
        "structures/pdb_00001abc.pdb.gz": pdb_path.read_text(),
        "structures/pdb_00001abc-sf.cif.gz": "data_r1abcsf\n",
        "assemblies/pdb_00001abc-assembly1.cif.gz": mmcif,
        "validation_reports/pdb_00001abc_validation.cif.gz": "data_1abc\n",
        "validation_reports/pdb_00001abc_validation_2fo-fc_map_coef.cif.gz": "data_1abc\n",
    }
    for name, text in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(gzip.compress(text.encode()))
    report_path = directory / "validation_reports/pdb_00001abc_validation.xml.gz"
    write_validation_report(report_path, valdb.read(pdb_path), {})
    return directory


def test_ingest_entry_directory_stores_one_entry_and_its_report(archive, entry_directory):
    assert archive.ingest(entry_directory, scores=[]).counts == {"new": 2}
    with archive.engine.connect() as connection:
        stored_rows = connection.exec_driver_sql("SELECT name, file_name FROM entries").all()
    assert stored_rows == [("1abc", "pdb_00001abc.cif.gz")]
    assert get_entries_with_reports(archive) == ["1abc"]
    (row,) = valdb.assess_many(entry_directory)
    assert row["model"].endswith("pdb_00001abc.cif.gz") and row["status"] == "checked"


def test_zipped_entry_directory_lists_the_same_files(entry_directory):
    shutil.make_archive(entry_directory, "zip", entry_directory)
    assert [
        file.relative_path for file in list_input_files(entry_directory.with_suffix(".zip"))
    ] == [file.relative_path for file in list_input_files(entry_directory)]


def test_derived_files_are_read_if_the_mmcif_file_is_absent(entry_directory):
    (entry_directory / "structures/pdb_00001abc.cif.gz").unlink()
    assert {file.path.name for file in list_input_files(entry_directory)} == {
        "pdb_00001abc.pdb.gz",
        "pdb_00001abc-assembly1.cif.gz",
        "pdb_00001abc_validation.xml.gz",
    }


def test_extended_pdbid_identifies_the_entry():
    content = (
        b'<report><Entry pdbid="" extended_pdbid="pdb_10021abc"/>'
        b'<ModelledSubgroup model="1" chain="A" resnum="1" resname="LYS"/></report>'
    )
    assert parse_validation_report(content)[0] == "pdb_10021abc"


def write_depositor_report(path, model_path):
    """Write a report with the phi angles that gemmi computes for `model_path`."""
    residues = list(gemmi.read_structure(str(model_path))[0][0])
    attributes = {}
    for previous, residue in pairwise(residues):
        phi = np.degrees(gemmi.calculate_phi_psi(previous, residue, None)[0])
        attributes[residue.seqid.num] = [(f'phi="{phi:.1f}"', "")]
    return write_validation_report(path, valdb.read(model_path), attributes)


def test_depositor_report_attaches_to_model_with_matching_phi_angles(archive, tmp_path):
    final_path = write_entry(tmp_path / "in/final.pdb")
    structure = gemmi.read_structure(str(final_path))
    rng = np.random.default_rng(0)
    for site in structure[0].all():
        site.atom.pos += gemmi.Position(*rng.normal(0, 0.02, 3))
    structure.write_pdb(str(tmp_path / "in/round1.pdb"))
    report_path = write_depositor_report(tmp_path / "in" / DEPOSITOR_REPORT_NAME, final_path)
    (tmp_path / "in/D_1000000001_sf_P1.cif").write_text("data_sf\n")

    (failure,) = archive.ingest(tmp_path / "in/round1.pdb", report_path, scores=[]).failures
    assert "no stored model has the amino acids and phi angles" in failure.message
    assert not archive.ingest(tmp_path / "in", scores=[]).failures
    assert get_entries_with_reports(archive) == ["final"]


def test_depositor_report_matching_two_models_requires_name(archive, tmp_path):
    paths = [write_entry(tmp_path / name) for name in ("a.pdb", "b.pdb")]
    report_path = write_depositor_report(tmp_path / DEPOSITOR_REPORT_NAME, paths[0])
    (failure,) = archive.ingest(paths, report_path, scores=[]).failures
    assert "matches both a and b" in failure.message
    archive.ingest(report_path, name="b")
    archive.ingest(write_entry(tmp_path / "D_1000000001_model_P1.pdb"), report_path, scores=[])
    assert get_entries_with_reports(archive) == ["D_1000000001_model_P1", "b"]


def test_ingest_replaces_control_characters_in_entry_names(archive, tmp_path):
    write_entry(tmp_path / "in/a\tb/c\nd.pdb", header_id="xxxx")
    with zipfile.ZipFile(tmp_path / "job.zip", "w") as zip_file:
        zip_file.write(LYSOZYME_PATH, "e\r\x1b\x85f.pdb")
    for expected in ("new", "unchanged"):
        results = archive.ingest(tmp_path / "in", tmp_path / "job.zip", scores=[])
        assert {result.entry: result.status for result in results} == {
            "a_b/c_d": expected,
            "e___f": expected,
        }
    for option in ("name", "prefix"):
        with pytest.raises(valdb.ValdbError, match="one line"):
            archive.ingest(LYSOZYME_PATH, **{option: "a\nb"})
