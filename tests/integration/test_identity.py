"""Entry identity and versioning during ingest."""

import gzip
import shutil
from datetime import date

import gemmi
import pytest
from synthetic_entries import LYSOZYME_PATH, write_entry, write_validation_report

import valdb


def ingest_and_get_statuses(archive, *sources, **options):
    results = archive.ingest(*sources, scores=["hbos"], **options)
    return sorted((result.entry or "", result.status) for result in results)


@pytest.mark.parametrize(
    ("file", "header_id", "entry", "pdb_id"),
    [
        ("1abc.pdb", "1abc", "1abc", "pdb_00001abc"),
        ("deep/1ABC.PDB", "1abc", "1abc", "pdb_00001abc"),
        ("pdb1abc.ent", "1abc", "1abc", "pdb_00001abc"),
        ("pdb_00001abc.pdb", "1abc", "1abc", "pdb_00001abc"),
        ("2024.pdb", "xxxx", "2024.pdb", None),
        ("t1/1abc.pdb", "xxxx", "t1/1abc", None),
        ("1abc.pdb", "2xyz", "1abc.pdb", None),
        ("1abc.pdb1", "1abc", "1abc.pdb1", None),
        ("1abc_refined.pdb", "1abc", "1abc_refined", None),
        ("t1/ranked_0.pdb", "1abc", "t1/ranked_0", None),
    ],
)
def test_ingest_derives_entry_name_from_file_name_and_header_id(
    archive, tmp_path, file, header_id, entry, pdb_id
):
    write_entry(tmp_path / "in" / file, header_id=header_id)
    assert ingest_and_get_statuses(archive, tmp_path / "in") == [(entry, "new")]
    assert archive.sql("SELECT entry, pdb_id FROM entry_summary") == [
        {"entry": entry, "pdb_id": pdb_id}
    ]
    assert len(archive.sql("SELECT * FROM yearly_trend")) == bool(pdb_id)
    assert archive.report(pdb_id.upper() if pdb_id else entry).entry == entry


def get_entry_names(archive):
    return {row["entry"] for row in archive.sql("SELECT entry FROM entry_summary")}


@pytest.mark.parametrize("queue", [False, True])
@pytest.mark.parametrize("option", ["pdb", "metadata"])
def test_pdb_and_metadata_options_confirm_pdb_id_missing_from_header(
    archive, tmp_path, option, queue
):
    for name, header_id in {"1abc": "xxxx", "pdb_10021abc": "xxxx", "2abc": "3abc"}.items():
        write_entry(tmp_path / "in" / f"{name}.pdb", header_id=header_id)
    (metadata_path := tmp_path / "table.csv").write_text(
        "entry,method\n1ABC,\npdb_10021abc,\n2abc,EM\n"
    )
    ingest_and_get_statuses(
        archive, tmp_path / "in", queue=queue, **{option: option == "pdb" or metadata_path}
    )
    if queue:
        archive.work(until_empty=True, jobs=1)
    assert get_entry_names(archive) == {"1abc", "pdb_10021abc", "2abc.pdb"}


def test_mmcif_conversion_does_not_confirm_pdb_id(archive, tmp_path):
    structure = gemmi.read_structure(str(LYSOZYME_PATH))
    structure.make_mmcif_document().write_file(str(tmp_path / "1dpx.cif"))
    (tmp_path / "2024.pdb").write_text(
        structure.make_pdb_string(gemmi.PdbWriteOptions(minimal=True))
    )
    headerless_structure = gemmi.read_structure(str(tmp_path / "2024.pdb"))
    headerless_structure.make_mmcif_document().write_file(str(tmp_path / "2024.cif"))
    assert ingest_and_get_statuses(archive, tmp_path.glob("*.cif")) == [
        ("1dpx", "new"),
        ("2024.cif", "new"),
    ]


def test_ingest_warns_once_about_local_models_and_pdb_option_creates_no_duplicates(
    archive, run_valdb, tmp_path
):
    for name in ("a/1abc", "b/1abc", "2abc", "3abc", "mine"):
        write_entry(tmp_path / "in" / f"{name}.pdb", header_id="xxxx")
    (line,) = run_valdb("ingest", tmp_path / "in", "--scores", "hbos").stderr.splitlines()
    assert "2abc.pdb, 3abc.pdb, a/1abc and 1 more" in line and "--pdb" in line
    (tmp_path / "ids.txt").write_text("3abc.pdb\n")
    archive.add_dataset("listed", ids=tmp_path / "ids.txt")
    assert archive.sql("SELECT entry FROM dataset_entries WHERE dataset = 'listed'") == [
        {"entry": "3abc.pdb"}
    ]
    with pytest.raises(valdb.ValdbError, match=r"local model 2abc\.pdb"):
        archive.report("2abc")
    pdb_paths = tmp_path.glob("in/?abc.pdb")
    assert run_valdb("ingest", *pdb_paths, "--pdb", "--scores", "hbos").stderr == ""
    assert get_entry_names(archive) == {"a/1abc", "b/1abc", "2abc", "3abc", "3abc.pdb", "mine"}
    assert archive.remove("3abc.pdb") == 1


def test_pdb_entry_inherits_data_of_local_copy(archive, tmp_path):
    path = write_entry(tmp_path / "1abc.pdb", header_id="xxxx", resolution=None)
    (metadata_path := tmp_path / "table.csv").write_text("entry,resolution\nb/1abc,2.5\n")
    archive.ingest(path, prefix="b", metadata=metadata_path, membrane_class="none", model="paper")
    fits = {1: [('rsrz="2.5"', "")]}
    report_path = write_validation_report(tmp_path / "1abc_validation.xml", valdb.read(path), fits)
    archive.ingest(report_path, name="b/1abc")
    expected_model = archive.report("b/1abc").parameters["qmeanbrane"]

    assert archive.ingest(path, prefix="b", pdb=True).counts == {"new": 1}
    assert get_entry_names(archive) == {"1abc"}
    assert not archive.score().counts
    report = archive.report("1abc")
    assert (report.residues[0].rsrz, report.metadata.resolution) == (2.5, 2.5)
    assert (report.forced_class, report.parameters["qmeanbrane"]) == ("none", expected_model)


def test_local_copy_is_kept_if_file_does_not_become_current_version(archive, tmp_path):
    path = write_entry(tmp_path / "1abc.pdb", header_id="xxxx")
    ingest_and_get_statuses(archive, path, pdb=True)
    later_path = write_entry(tmp_path / "later/1abc.pdb", revised=date(2021, 1, 1))
    ingest_and_get_statuses(archive, later_path)
    ingest_and_get_statuses(archive, path)
    assert ingest_and_get_statuses(archive, path, pdb=True) == [("1abc", "unchanged")]
    assert get_entry_names(archive) == {"1abc", "1abc.pdb"}


def test_reingest_without_pdb_option_matches_stored_pdb_entry(archive, tmp_path):
    uncompressed_path = write_entry(tmp_path / "2024.pdb", header_id="xxxx")
    (tmp_path / "2024.pdb.gz").write_bytes(gzip.compress(uncompressed_path.read_bytes()))
    ingest_and_get_statuses(archive, uncompressed_path, pdb=True)
    for path in tmp_path.glob("2024.*"):
        assert ingest_and_get_statuses(archive, path) == [("2024", "unchanged")]


@pytest.mark.parametrize("queue", [False, True])
def test_different_protein_is_rejected_as_new_version(archive, examples_directory, tmp_path, queue):
    write_entry(tmp_path / "a/ranked_0.pdb", resolution=None)
    (tmp_path / "b").mkdir()
    shutil.copy(examples_directory / "membrane_model.pdb", tmp_path / "b/ranked_0.pdb")
    (metadata_path := tmp_path / "table.csv").write_text("entry,resolution\nranked_0.pdb,2.5\n")
    ingest_and_get_statuses(archive, tmp_path / "a", metadata=metadata_path)
    (failure,) = archive.ingest(tmp_path / "b").failures
    assert "different protein" in failure.message and "--prefix" in failure.message
    ingest_and_get_statuses(
        archive, tmp_path / "b", prefix="b", metadata=metadata_path, queue=queue
    )
    if queue:
        archive.work(until_empty=True, jobs=1)
    assert archive.report("b/ranked_0").metadata.resolution == 2.5
    assert ingest_and_get_statuses(archive, tmp_path / "b", replace=True) == [
        ("ranked_0", "replaced")
    ]
    assert archive.report("ranked_0").metadata.resolution is None


def test_replace_warns_if_residue_count_drops_over_20_percent(archive, tmp_path):
    versions = (write_entry(tmp_path / "m.pdb", chains=[slice(end)]) for end in (125, 100, 79))
    initial, at_threshold, over_threshold = (
        archive.ingest(path, scores=[])[0] for path in versions
    )
    assert (initial.message, at_threshold.message, over_threshold.status) == (
        None,
        None,
        "replaced",
    )
    assert "79 residues, where the last had 100" in over_threshold.message


def test_ingest_reports_unmatched_metadata_rows(archive, run_valdb, tmp_path):
    write_entry(tmp_path / "in/mine.pdb")
    (metadata_path := tmp_path / "table.csv").write_text(
        "entry,method\nmine.pdb,EM\nmien.pdb,EM\n1abc,EM\n"
    )
    stdout = run_valdb(
        "ingest", tmp_path / "in", "--metadata", metadata_path, "--scores", "hbos"
    ).stdout
    assert stdout.endswith("0 failed; 2 of the --metadata rows matched nothing: 1abc, mien.pdb\n")
    for options in ({"queue": True}, {"prefix": "b"}):
        results = archive.ingest(tmp_path / "in", metadata=metadata_path, scores=[], **options)
        assert not results.failures
        assert sorted(results.unmatched_rows) == ["1abc", "mien.pdb"]


def test_reingest_of_identical_content_skips_parsing(archive, tmp_path, monkeypatch):
    files = [
        write_entry(tmp_path / "1abc.pdb"),
        write_entry(tmp_path / "2abc.pdb", header_id="3abc"),
    ]
    ingest_and_get_statuses(archive, files)
    monkeypatch.delattr(gemmi, "read_pdb_string")
    assert ingest_and_get_statuses(archive, files) == [
        ("1abc", "unchanged"),
        ("2abc.pdb", "unchanged"),
    ]
    # Control: new content does reach the disabled parser.
    assert ingest_and_get_statuses(archive, write_entry(tmp_path / "3abc.pdb")) == [("", "failed")]


def test_gzipped_copy_is_unchanged(archive, tmp_path):
    uncompressed_path = write_entry(tmp_path / "1abc.pdb")
    (tmp_path / "1abc.pdb.gz").write_bytes(gzip.compress(uncompressed_path.read_bytes()))
    ingest_and_get_statuses(archive, uncompressed_path)
    assert ingest_and_get_statuses(archive, tmp_path / "1abc.pdb.gz") == [("1abc", "unchanged")]


def test_replace_local_model_keeps_previous_version_readable(archive, tmp_path):
    path = write_entry(tmp_path / "mine.pdb")
    ingest_and_get_statuses(archive, path)
    first_report = archive.report("mine")
    assert ingest_and_get_statuses(archive, write_entry(path, noise=0.5)) == [("mine", "replaced")]
    assert archive.report("mine").counts.over_10 > first_report.counts.over_10
    assert archive.report("mine", version=1).residues == first_report.residues
    assert archive.sql("SELECT count(*) FROM residue_scores") == [{"count": 129}]
    assert ingest_and_get_statuses(archive, write_entry(path)) == [("mine", "replaced")]


def test_edited_copy_replaces_pdb_entry_only_with_replace_option(archive, tmp_path):
    ingest_and_get_statuses(archive, write_entry(tmp_path / "1abc.pdb"))
    edited_path = write_entry(tmp_path / "edited/1abc.pdb", noise=0.1)
    (failure,) = archive.ingest(edited_path)
    assert failure.status == "failed"
    assert str(edited_path) in failure.message and "--name" in failure.message
    assert ingest_and_get_statuses(archive, edited_path, name="refined") == [("refined", "new")]
    assert archive.report("1abc").version == 1
    assert ingest_and_get_statuses(archive, edited_path, replace=True) == [("1abc", "replaced")]


def test_only_later_revision_replaces_pdb_entry(archive, tmp_path):
    old_path = write_entry(tmp_path / "old/1abc.pdb")
    ingest_and_get_statuses(archive, old_path)
    later_path = write_entry(tmp_path / "1abc.pdb", revised=date(2021, 1, 1))
    assert ingest_and_get_statuses(archive, later_path) == [("1abc", "replaced")]
    assert ingest_and_get_statuses(archive, old_path) == [("1abc", "unchanged")]
    assert ingest_and_get_statuses(archive, write_entry(old_path, revised=date(2019, 1, 1))) == [
        ("", "failed")
    ]
    assert archive.report("1abc").metadata.revised == date(2021, 1, 1)


def test_reingest_of_previous_version_suggests_replace_option(archive, tmp_path):
    deposited = write_entry(tmp_path / "1abc.pdb")
    ingest_and_get_statuses(archive, deposited)
    ingest_and_get_statuses(
        archive, write_entry(tmp_path / "edited/1abc.pdb", noise=0.1), replace=True
    )
    (result,) = archive.ingest(deposited)
    assert result.status == "unchanged" and "--replace" in result.message
    assert ingest_and_get_statuses(archive, deposited, replace=True) == [("1abc", "replaced")]


def test_reingest_with_different_membrane_class_suggests_score_command(archive, examples_directory):
    model = examples_directory / "1dpx.pdb"
    ingest_and_get_statuses(archive, model)
    (result,) = archive.ingest(model, membrane_class="none")
    assert result.status == "unchanged" and "valdb score" in result.message
    archive.score("1dpx", membrane_class="none")
    assert archive.ingest(model, membrane_class="none")[0].message is None


def test_name_collision_fails_only_colliding_files(archive, tmp_path):
    for name in ("a/1abc.pdb", "b/pdb1abc.ent", "2abc.pdb"):
        write_entry(tmp_path / "in" / name, header_id="xxxx")
    results = archive.ingest(tmp_path / "in", tmp_path / "in/2abc.pdb", pdb=True)
    assert results.counts == {"failed": 2, "new": 1}
    assert all(
        "pdb1abc.ent" in failure.message and "--name" in failure.message
        for failure in results.failures
    )


def test_name_option_rejects_pdb_id(archive, tmp_path):
    with pytest.raises(valdb.ValdbError, match="PDB ID"):
        archive.ingest(write_entry(tmp_path / "mine.pdb"), name="5A1A")


def test_name_option_rejects_dot_segment(archive, tmp_path):
    with pytest.raises(valdb.ValdbError, match="a name cannot be"):
        archive.ingest(write_entry(tmp_path / "mine.pdb"), name="..")


def test_metadata_table_fills_only_missing_header_values(archive, tmp_path):
    path = write_entry(tmp_path / "1abc.pdb", resolution=None, deposited=None)
    metadata_path = tmp_path / "table.csv"
    query = "SELECT method, resolution, deposited, band FROM entry_summary"
    ingest_and_get_statuses(archive, path)
    assert archive.sql(query)[0]["resolution"] is None
    for resolution, band in ((4.0, "2-4"), (4.1, "4-6")):
        metadata_path.write_text(
            f"entry,method,resolution,deposited\n1ABC,X-ray,{resolution},2017-02-03\n"
        )
        assert ingest_and_get_statuses(archive, path, metadata=metadata_path) == [
            ("1abc", "unchanged")
        ]
        (row,) = archive.sql(query)
        assert list(row.values()) == ["ELECTRON MICROSCOPY", resolution, date(2017, 2, 3), band]


def test_score_succeeds_after_source_file_is_deleted(archive, tmp_path, examples_directory):
    path = shutil.copy(examples_directory / "membrane_model.pdb", tmp_path)
    ingest_and_get_statuses(archive, path)
    (tmp_path / "membrane_model.pdb").unlink()
    assert archive.report("membrane_model").membrane.reason == "not scored yet"
    assert archive.score().counts == {"scored": 1}
    assert archive.report("membrane_model").membrane.membrane_class == "helical"
