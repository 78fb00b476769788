"""An entry keeps its restraint dictionaries."""

import pytest
from restraint_files import write_dictionary, write_lactate_model
from sqlalchemy import text

import valdb


@pytest.fixture
def model(tmp_path):
    """Return a model with two ligands of inverted chirality, LIG and DRG."""
    return write_lactate_model(tmp_path / "model.pdb", ("LIG", "DRG"), mirror=True)


def get_outliers(archive):
    rows = archive.sql("SELECT outliers FROM components ORDER BY number")
    return [row["outliers"] for row in rows]


def test_queued_entry_keeps_dictionary(archive, model, tmp_path, create_database):
    dictionary = write_dictionary(tmp_path / "lig.cif")
    (queued,) = archive.ingest(model, dictionary, restraints=dictionary, queue=True)
    dictionary.unlink()
    assert archive.work(until_empty=True, jobs=1) == {"new": 1}
    assert get_outliers(archive) == ["chirality", None]
    assert not archive.score()
    for report in (archive.report(queued.entry), archive.report(queued.entry, model="linear")):
        assert report.components[0].outliers == "chirality"
        assert "Restraint dictionaries: lig.cif." in report.notes

    archive.backup(tmp_path / "backup.dump")
    with valdb.Archive(create_database()) as restored:
        restored.restore(tmp_path / "backup.dump")
        with restored.engine.begin() as connection:
            connection.execute(text("UPDATE check_runs SET version = 0"))
        assert restored.score(jobs=1).counts == {"scored": 1}
        assert get_outliers(restored) == ["chirality", None]


def test_ingest_with_new_dictionary_rescores_entry(archive, model, tmp_path):
    def ingest_model(restraints=None, **options):
        (result,) = archive.ingest(model, restraints=restraints, jobs=1, **options)
        return result.status, get_outliers(archive)

    first = write_dictionary(tmp_path / "lig.cif")
    second = write_dictionary(tmp_path / "drg.cif", [("LIG", "DRG")])
    assert ingest_model() == ("new", [None, None])
    assert ingest_model(first) == ("scored", ["chirality", None])
    report = archive.report("model", restraints=second)
    assert [row.outliers for row in report.components] == ["chirality", "chirality"]
    assert ingest_model(second) == ("scored", ["chirality", "chirality"])
    assert ingest_model(first) == ("unchanged", ["chirality", "chirality"])

    write_dictionary(first, [("negativ", "positiv")])
    assert ingest_model(first) == ("scored", [None, "chirality"])
    write_lactate_model(model, ("LIG", "DRG"))
    assert ingest_model() == ("replaced", ["chirality", None])


def test_ingest_reports_unused_dictionary(archive, model, tmp_path):
    dictionary = write_dictionary(tmp_path / "other.cif", [("LIG", "INH")])
    (result,) = archive.ingest(tmp_path, restraints=dictionary, jobs=1)
    assert result.message.endswith("other.cif was not used: the model has no residue named INH.")
    with pytest.raises(valdb.ValdbError, match="--restraints is for the stereochemistry score"):
        archive.ingest(model, restraints=dictionary, scores="hbos")


def list_dictionaries(archive):
    return [row["file_name"] for row in archive.sql("TABLE restraint_dictionaries")]


def test_dictionary_is_deleted_with_its_last_entry_or_job(archive, model, tmp_path):
    dictionary = write_dictionary(tmp_path / "lig.cif")
    for name in ("first", "second"):
        archive.ingest(model, name=name, restraints=dictionary, jobs=1)
    archive.remove("first")
    assert list_dictionaries(archive) == ["lig.cif"]
    archive.ingest(model, name="queued", restraints=dictionary, queue=True)
    archive.remove("second")
    assert archive.work(until_empty=True, jobs=1) == {"new": 1}
    archive.remove("queued")
    assert list_dictionaries(archive) == []


def test_remove_keeps_dictionary_of_running_ingest(archive, model, tmp_path):
    def remove_entry(result, total):
        archive.remove(result.entry)

    dictionary = write_dictionary(tmp_path / "lig.cif")
    archive.ingest(model, restraints=dictionary, jobs=1, progress=remove_entry)
    assert not archive.sql("TABLE entry_summary")
    assert list_dictionaries(archive) == ["lig.cif"]
