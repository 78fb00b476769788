"""Persistence of an entry's QMEANBrane model, and reports with overridden options."""

import pytest
from sqlalchemy import text
from synthetic_entries import LYSOZYME_PATH, write_entry, write_validation_report

import valdb
from valdb.errors import UsageError
from valdb.qmeanbrane import load_model
from valdb.qmeanbrane.parameters import write_parameters


@pytest.fixture(scope="module")
def custom_parameters(tmp_path_factory):
    """Return the content of a parameter file equivalent to the model `linear`."""
    path = tmp_path_factory.mktemp("parameters") / "custom.npz"
    with path.open("wb") as file:
        write_parameters(load_model("linear").parameters, {}, file)
    return path.read_bytes()


@pytest.fixture
def custom_model(custom_parameters, tmp_path):
    (path := tmp_path / "custom.npz").write_bytes(custom_parameters)
    return path


def execute_statement(archive, statement):
    with archive.engine.begin() as connection:
        connection.execute(text(statement))


def get_quality(archive):
    (row,) = archive.sql("SELECT qmeanbrane_model, quality FROM entry_summary")
    return row["qmeanbrane_model"], row["quality"]


@pytest.mark.parametrize("label", ["paper", "custom"])
def test_rescoring_keeps_model_until_default_is_requested(archive, custom_model, label):
    archive.ingest(LYSOZYME_PATH, model=custom_model if label == "custom" else label, jobs=1)
    custom_model.unlink()
    expected = get_quality(archive)
    assert expected[0].startswith(label)
    assert not any(archive.status()["stale"].values())
    assert not archive.score()

    execute_statement(archive, "UPDATE check_runs SET version = 0")
    assert archive.score(jobs=1).counts == {"scored": 1}
    assert get_quality(archive) == expected
    assert archive.ingest(LYSOZYME_PATH, jobs=1)[0].message is None
    assert (
        "--model changed nothing"
        in archive.ingest(LYSOZYME_PATH, model="default", jobs=1)[0].message
    )
    assert archive.report("1dpx", membrane_class="none").qmeanbrane_model == expected[0]
    assert archive.report("1dpx", model="default").qmeanbrane_model == load_model().name

    assert archive.score(model="default", jobs=1).counts == {"scored": 1}
    assert not archive.score()
    assert get_quality(archive)[0] == load_model().name


def test_queued_scoring_uses_requested_then_stored_model(archive, custom_model):
    archive.ingest(LYSOZYME_PATH, scores="hbos", jobs=1)
    archive.score(model=custom_model, queue=True)
    archive.score(queue=True)
    assert archive.work(until_empty=True, jobs=1) == {"scored": 1, "unchanged": 1}
    assert get_quality(archive)[0] == load_model(custom_model).name


def test_scores_of_unavailable_custom_model_are_kept_with_message(archive, custom_model):
    archive.ingest(LYSOZYME_PATH, model=custom_model, jobs=1)
    expected = get_quality(archive)
    execute_statement(archive, "DELETE FROM qmeanbrane_models; UPDATE check_runs SET version = 0")
    for expected_status in ("scored", "unchanged"):
        (result,) = archive.score(jobs=1)
        assert result.status == expected_status
        assert f"{expected[0]} are not in the archive" in result.message
        assert get_quality(archive) == expected
    assert [name for name, count in archive.status()["stale"].items() if count] == ["qmeanbrane"]
    assert archive.score("1dpx", membrane_class="helical", jobs=1).counts == {"failed": 1}
    with pytest.raises(valdb.ValdbError, match="not in the archive"):
        archive.report("1dpx", membrane_class="helical")
    assert archive.score(model=custom_model, jobs=1)[0].message is None
    assert not archive.score()


def test_report_with_other_model_keeps_class_wwpdb_columns_and_version_note(archive, tmp_path):
    path = write_entry(tmp_path / "1abc.pdb")
    outliers = {4: [('rsrz="2.5" Q_score="0.4"', "<clash/>")]}
    report_path = write_validation_report(
        tmp_path / "1abc_validation.xml.gz", valdb.read(path), outliers
    )
    archive.ingest(path, report_path, membrane_class="helical", jobs=1)
    archive.ingest(write_entry(path, noise=0.1), replace=True, scores="hbos", jobs=1)
    stored_report = archive.report("1abc", version=1)
    rescored_report = archive.report("1abc", version=1, model="paper")
    assert rescored_report.qmeanbrane_model == load_model("paper").name
    assert rescored_report.forced_class == rescored_report.membrane.membrane_class == "helical"
    assert rescored_report.notes == stored_report.notes != ()
    assert (rescored_report.residues[3].rsrz, rescored_report.residues[3].wwpdb_outliers) == (
        2.5,
        "clash",
    )
    for name in ("rsrz", "q_score", "wwpdb_rank", "wwpdb_outliers"):
        actual, expected = (
            [getattr(row, name) for row in report.residues]
            for report in (rescored_report, stored_report)
        )
        assert actual == expected


def test_custom_model_is_deleted_with_its_last_entry(archive, custom_model):
    for name in ("first", "second"):
        archive.ingest(LYSOZYME_PATH, name=name, model=custom_model, jobs=1)
    for name, expected_count in (("first", 1), ("second", 0)):
        archive.remove(name)
        assert len(archive.sql("SELECT name FROM qmeanbrane_models")) == expected_count


def test_model_without_qmeanbrane_score_is_rejected(archive):
    with pytest.raises(UsageError, match="--model is for the qmeanbrane score"):
        archive.ingest(LYSOZYME_PATH, model="paper", scores=["hbos"], jobs=1)
    with pytest.raises(UsageError, match="--model is for the qmeanbrane score"):
        archive.score(model="paper", scores=["hbos"], jobs=1)
