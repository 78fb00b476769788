"""Batch reports, exit statuses for scripts, and zip file inputs."""

import csv
import json
import os
import signal
import zipfile

import pytest
from synthetic_entries import write_entry

import valdb
from valdb.api import targets
from valdb.report.summary import has_severity_at_least


def write_ca_trace(examples_directory, path):
    lines = (examples_directory / "1dpx.pdb").read_text().splitlines(keepends=True)
    path.write_text("".join(line for line in lines if line[:4] + line[12:16] == "ATOM CA "))
    return path


@pytest.fixture
def zip_path(examples_directory, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "job.zip", "w", zipfile.ZIP_DEFLATED) as zip_file:
        zip_file.write(examples_directory / "membrane_model_shifted.pdb", "model_0.pdb")
        zip_file.write(examples_directory / "membrane_model.pdb", "model_1.pdb")
        zip_file.write(
            examples_directory / "1dpx.pdb", "templates/fold_job_template_hit_0_chains_a.cif"
        )
        zip_file.writestr("model_2.pdb", "")
    return path


def test_report_csv_has_one_row_per_model_with_failure_reason(
    run_valdb, examples_directory, tmp_path
):
    distorted_path = write_entry(tmp_path / "in/=distorted.pdb", noise=0.5)
    write_ca_trace(examples_directory, tmp_path / "in/trace.pdb")
    (tmp_path / "in/empty.cif").touch()
    output = run_valdb(
        "report", ".", "absent.pdb", "--format", "csv", status=1, cwd=tmp_path / "in"
    )
    rows = list(csv.DictReader(output.stdout.splitlines()))
    assert [(row["model"], row["status"], row["reason"][:12]) for row in rows] == [
        ("'=distorted.pdb", "checked", ""),
        ("empty.cif", "failed", "the file is "),
        ("trace.pdb", "incomplete", "129 of 129 r"),
        ("absent.pdb", "failed", "no such file"),
    ]
    expected_report = valdb.assess(distorted_path)
    assert int(rows[0]["errors"]) == expected_report.finding_counts["errors"] > 0
    assert float(rows[0]["clashscore"]) == expected_report.measures["clashscore"]
    assert not (tmp_path / "home").exists()


def test_fail_on_rejects_incomplete_models(run_valdb, examples_directory, tmp_path):
    valid_path, trace_path = (
        examples_directory / "1dpx.pdb",
        write_ca_trace(examples_directory, tmp_path / "trace.pdb"),
    )
    distorted_path = write_entry(tmp_path / "distorted.pdb", noise=0.5)
    run_valdb("report", valid_path, "--fail-on", "error")
    assert "cannot pass" in run_valdb("report", trace_path, "--fail-on", "error", status=1).stderr
    table = run_valdb(
        "report", valid_path, distorted_path, trace_path, "--fail-on", "error", status=3
    ).stdout
    assert len(table.splitlines()) == 2 + 3


def test_has_severity_at_least_includes_higher_severities():
    rows = [{"worst_severity": severity} for severity in ("error", "warning", "note")]
    assert [has_severity_at_least(row, "error") for row in rows] == [True, False, False]
    assert [has_severity_at_least(row, "warning") for row in rows] == [True, True, False]


def test_assess_many_worker_crash_fails_only_its_row(tmp_path, monkeypatch):
    def read_or_crash(file, read_file=targets.read_input_file):
        return os.kill(os.getpid(), signal.SIGKILL) if file.path.stem == "b" else read_file(file)

    monkeypatch.setattr("valdb.api.batch.read_input_file", read_or_crash)
    for name in "abcd":
        write_entry(tmp_path / f"{name}.pdb", chains=[slice(20)])
    rows = valdb.assess_many(tmp_path, jobs=2)
    assert [row["status"] for row in rows] == ["checked", "failed", "checked", "checked"]
    assert "killed" in rows[1]["reason"]


def test_assess_many_prefers_stored_entry_to_directory_of_same_name(archive, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    archive.ingest(write_entry(tmp_path / "1abc/1abc.pdb"), scores=["hbos"])
    write_entry(tmp_path / "1abc/other.pdb")
    stored_row, *file_rows = valdb.assess_many("1abc", "1abc/", jobs=2)
    assert (stored_row["model"], stored_row["status"], stored_row["errors"]) == (
        "1abc",
        "incomplete",
        None,
    )
    assert [(row["model"], row["status"]) for row in file_rows] == [
        ("1abc/1abc.pdb", "checked"),
        ("1abc/other.pdb", "checked"),
    ]
    assert archive.sql("SELECT entry FROM entry_summary") == [{"entry": "1abc"}]


def test_ingest_json_has_one_row_per_zip_member(archive, run_valdb, zip_path):
    output = run_valdb("ingest", zip_path, "--json", "--scores", "hbos", status=1)
    assert [tuple(row.values()) for row in json.loads(output.stdout)] == [
        (f"{zip_path}/model_0.pdb", "model_0", "new", None),
        (f"{zip_path}/model_1.pdb", "model_1", "new", None),
        (f"{zip_path}/model_2.pdb", None, "failed", f"{zip_path}/model_2.pdb: the file is empty."),
    ]
    assert "2 new" in output.stderr
    queued_results = archive.ingest(zip_path / "model_1.pdb", name="mine", queue=True)
    assert [(result.source, result.status) for result in queued_results] == [
        (f"{zip_path}/model_1.pdb", "queued")
    ]


def test_compare_ranks_zip_members(run_valdb, zip_path):
    result = run_valdb("compare", zip_path, "--json", status=1)
    assert [model["entry"] for model in json.loads(result.stdout)] == ["model_1", "model_0"]
    assert "model_2.pdb: the file is empty" in result.stderr
