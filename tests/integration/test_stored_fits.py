"""A user's map or reflections in the archive: options, rescoring, versions and reports."""

import hashlib
import shutil

import numpy as np
import pytest
from sqlalchemy import text
from synthetic_density import write_simulated_map
from synthetic_entries import write_entry

import valdb
from valdb.errors import DensityError, UsageError

SCORES = {"scores": ["hbos", "density"], "jobs": 1}


@pytest.fixture
def model_path(tmp_path):
    return write_entry(tmp_path / "mine.pdb", chains=(slice(25),), noise=0.2)


@pytest.fixture
def map_path(tmp_path, model_path):
    return write_simulated_map(tmp_path / "mine.mrc", valdb.read(model_path), 3.0).path


def get_fit(archive):
    query = "SELECT version, q_score, atom_inclusion, data_resolution FROM entry_summary"
    return archive.sql(query)[0]


def mark_stale(archive, *check_names):
    with archive.engine.begin() as connection:
        statement = text("UPDATE check_runs SET version = 0 WHERE name = ANY (:names)")
        connection.execute(statement, {"names": list(check_names)})


def test_new_data_or_options_replace_fit_without_new_version(archive, model_path, map_path):
    archive.ingest(model_path, jobs=1)
    assert not any(archive.status()["stale"].values())
    assert archive.report("mine").completeness.status == "checked"
    expected = archive.report("mine", map=map_path).measures["q_score"]
    assert get_fit(archive)["q_score"] is None

    assert archive.ingest(model_path, map=map_path, **SCORES).counts == {"scored": 1}
    assert get_fit(archive)["q_score"] == expected
    assert archive.ingest(model_path, map=map_path, **SCORES).counts == {"unchanged": 1}
    assert archive.ingest(model_path, **SCORES).counts == {"unchanged": 1}
    archive.ingest(model_path, map=map_path, resolution=3.2, contour_level=-9, queue=True, **SCORES)
    assert archive.work(until_empty=True, jobs=1) == {"scored": 1}
    fit = {"version": 1, "q_score": expected, "atom_inclusion": 1, "data_resolution": 3.2}
    assert get_fit(archive) == fit
    (row,) = archive.sql("TABLE entry_density")
    assert row["sha256"] == hashlib.sha256(map_path.read_bytes()).hexdigest()

    map_path.write_bytes(map_path.read_bytes()[:5000])
    (failure,) = archive.ingest(model_path, map=map_path, **SCORES).failures
    assert "mine.mrc: truncated" in failure.message
    with pytest.raises(DensityError, match="truncated"):
        archive.report("mine", map=map_path)
    assert get_fit(archive) == fit


def test_rescoring_keeps_fit_until_file_is_available(archive, model_path, map_path, tmp_path):
    archive.ingest(model_path, map=map_path, **SCORES)
    assert archive.subject("mine").report.experimental_data.path == map_path
    fit, stored = get_fit(archive), archive.report("mine")
    copy_path = shutil.copy(map_path, tmp_path / "copy.mrc")
    map_path.write_bytes(map_path.read_bytes()[:-1] + b"\1")
    assert archive.subject("mine").report.experimental_data is None

    mark_stale(archive, "reading", "density")
    (result,) = archive.score(**SCORES)
    assert "its fit values are kept: mine.mrc was moved or changed" in result.message
    assert (get_fit(archive), archive.status()["stale"]["density"]) == (fit, 1)
    for report in (archive.report("mine"), archive.report("mine", membrane_class="none")):
        np.testing.assert_array_equal(report.columns["q_score"], stored.columns["q_score"])
        assert report.measures["q_score"] == fit["q_score"]

    shutil.copy(copy_path, map_path)
    assert archive.score(**SCORES).counts == {"scored": 1}
    assert (get_fit(archive), archive.status()["stale"]["density"]) == (fit, 0)


def test_new_version_does_not_inherit_fit(archive, model_path, map_path):
    archive.ingest(model_path, map=map_path, **SCORES)
    fit = get_fit(archive)
    write_entry(model_path, chains=(slice(25),))
    (result,) = archive.ingest(model_path, **SCORES)
    assert "this version has no fit to mine.mrc" in result.message
    assert (get_fit(archive)["q_score"], archive.status()["stale"]["density"]) == (None, 0)
    archive.remove("mine", latest_only=True)
    assert get_fit(archive) == fit


def test_conflicting_options_are_usage_errors(archive, model_path, map_path, examples_directory):
    for options, message in (
        ({"map": map_path, "reflections": map_path}, "cannot be combined"),
        ({"map": map_path, "labels": "F,SIGF"}, "only with --reflections"),
        ({"reflections": map_path, "resolution": 2}, "only with --map"),
        ({"contour_level": 0}, "only with --map"),
        ({"map": map_path, "resolution": float("nan")}, "from 0.3 to 100"),
        ({"reflections": map_path, "labels": "F,"}, "empty name"),
        ({"map": map_path, "scores": "hbos"}, "Add that to --scores"),
        ({"map": map_path, "watch": True}, "one model"),
        ({"map": map_path, "density": True, "mirror": examples_directory}, "cannot be combined"),
        ({"density": True, "disk_budget": 0, "mirror": examples_directory}, "positive number"),
        ({"disk_budget": 1}, "Add that option"),
    ):
        with pytest.raises(UsageError, match=message):
            archive.ingest(model_path, **options)
    for function in (archive.ingest, valdb.assess_many):
        with pytest.raises(UsageError, match="belongs to one model, and 3 were given"):
            function(examples_directory, map=map_path)
    assert not archive.sql("TABLE entry_versions")
