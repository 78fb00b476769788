"""The ingest, report and query commands."""

import csv
import gzip
import json
import os
import pty
import signal
import socket
import subprocess
from pathlib import Path

import psycopg
import pytest
from click.testing import CliRunner
from fault_injection import wait_until
from synthetic_entries import write_entry

import valdb
from valdb.cli.main import app
from valdb.errors import UsageError


def invoke_valdb(*arguments, **options):
    """Run a command in this process, assert that it succeeds, and return its standard output."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, **options)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_ingest_report_sql_and_trends_agree(archive, run_valdb, tmp_path):
    write_entry(tmp_path / "in/1abc.pdb", noise=0.25, seed=1)
    output = invoke_valdb("ingest", tmp_path / "in", "--jobs", 1)
    assert output == "1 new, 0 unchanged, 0 replaced, 0 failed\n"
    stdin_result = run_valdb("ingest", "-", input=f"{tmp_path}/in/1abc.pdb\r\n\r\n")
    assert stdin_result.stdout == "0 new, 1 unchanged, 0 replaced, 0 failed\n"

    report = json.loads(invoke_valdb("report", "1ABC", "--json"))
    metadata = [report[key] for key in ("entry", "resolution", "deposited")]
    assert metadata == ["1abc", 3.0, "2016-05-01"]
    rows = invoke_valdb("sql", "SELECT * FROM residue_scores ORDER BY position", "--format", "json")
    assert report["residues"] == json.loads(rows)
    assert report["over_10"] == len(report["anomalies"]) > 0
    text = invoke_valdb("report", "pdb_00001abc", "--all")
    assert "103 of 129 residues scored" in text
    assert all(anomaly["cause"] in text for anomaly in report["anomalies"])
    lower_cutoff_report = json.loads(invoke_valdb("report", "1abc", "--json", "--cutoff", 8))
    assert len(lower_cutoff_report["anomalies"]) == report["over_8"]

    invoke_valdb("dataset", "add", "mine", "--method", "em", "--max-resolution", 3)
    trends = invoke_valdb("trends")
    assert any(line.split()[:3] == ["mine", "1", "103"] for line in trends.splitlines())
    assert "0 of 1 PDB entries" in trends
    invoke_valdb("dataset", "remove", "mine")
    assert "mine" not in invoke_valdb("dataset", "list")


def test_dataset_add_rejects_unknown_method_and_accepts_stored_method(
    archive, run_valdb, examples_directory, tmp_path
):
    stderr = run_valdb("dataset", "add", "mine", "--method", "xrya", status=2).stderr
    assert "xrya: no such method" in stderr and "SOLID-STATE NMR" in stderr
    (tmp_path / "table.csv").write_text("entry,method\nmembrane_model,Homology\n")
    archive.ingest(
        examples_directory / "membrane_model.pdb", scores="hbos", metadata=tmp_path / "table.csv"
    )
    for method in ("cryo-EM", "neutron diffraction", "homology"):
        archive.add_dataset(method, method=method)
    methods = [row["method"] for row in archive.list_datasets()[-3:]]
    assert methods == ["ELECTRON MICROSCOPY", "NEUTRON DIFFRACTION", "THEORETICAL MODEL"]
    assert "mine" not in invoke_valdb("dataset", "list")


def test_report_of_file_creates_no_database(examples_directory, tmp_path):
    report = json.loads(
        invoke_valdb("report", examples_directory / "membrane_model_shifted.pdb", "--json")
    )
    assert report["membrane"]["class"] == "helical"
    assert report["weak_stretches"] and 0 < report["qmeanbrane"] < 1
    assert not (tmp_path / "home").exists()


def test_ingest_reports_invalid_files_and_stores_valid_files(archive, run_valdb, tmp_path):
    valid_content = write_entry(tmp_path / "in/1abc.pdb").read_bytes()
    invalid_files = {
        "empty.cif": (b"", "empty"),
        "short.pdb.gz": (gzip.compress(valid_content)[:2000], "truncated"),
        "half.pdb": (valid_content[: valid_content.index(b"\nATOM    500") + 1], "truncated"),
        "page.cif": (b"<html>Not found</html>", "not a structure"),
        "bare.cif": (b"data_x\n_entry.id x\n", "no atoms"),
    }
    for name, (content, _) in invalid_files.items():
        (tmp_path / "in" / name).write_bytes(content)
    result = run_valdb("ingest", tmp_path / "in", tmp_path / "absent.pdb", status=1)
    assert result.stdout == "1 new, 0 unchanged, 0 replaced, 6 failed\n"
    causes = dict(line.rsplit("/", 1)[1].split(": ", 1) for line in result.stderr.splitlines())
    assert all(cause in causes[name] for name, (_, cause) in invalid_files.items())
    assert "No such file" in causes["absent.pdb"]


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_interrupted_ingest_stores_only_complete_entries(
    archive, run_valdb, valdb_command, tmp_path, signal_number
):
    content = write_entry(tmp_path / "model.pdb").read_bytes()
    (tmp_path / "in").mkdir()
    for index in range(150):
        (tmp_path / f"in/model{index}.pdb").write_bytes(content)
    arguments = ["ingest", str(tmp_path / "in"), "--scores", "hbos"]
    with subprocess.Popen(
        [valdb_command, *arguments],
        stderr=subprocess.PIPE,
        start_new_session=True,
        # A background job of a shell ignores SIGINT, and its children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        wait_until(
            lambda: archive.sql("SELECT id FROM entries") or process.poll() is not None,
            poll_interval_seconds=0.005,
        )
        (os.killpg if signal_number == signal.SIGINT else os.kill)(process.pid, signal_number)
        assert b"Traceback" not in process.stderr.read()  # EOF requires all workers to exit
    (row,) = archive.sql("""
        SELECT count(*) AS entries, sum(scored) AS summarised,
               (SELECT count(*) FROM residues) AS residues,
               (SELECT count(hbos) FROM residues) AS scores
        FROM entry_summary
    """)
    stored = row["entries"]
    assert 0 < stored < 150
    assert list(row.values()) == [stored, 103 * stored, 129 * stored, 103 * stored]
    assert run_valdb(*arguments).stdout.startswith(f"{150 - stored} new, {stored} unchanged")


def test_ingest_shows_progress_bar_on_terminal(archive, valdb_command, examples_directory):
    master_fd, slave_fd = pty.openpty()
    command = [valdb_command, "ingest", examples_directory / "1dpx.pdb", "--scores", "hbos"]
    subprocess.run(command, stderr=slave_fd, check=True, env={**os.environ, "TERM": "xterm"})
    assert b"1/1" in os.read(master_fd, 100_000)
    os.close(master_fd)
    os.close(slave_fd)


def test_sql_rejects_writes_and_escapes_csv_formulas(archive, examples_directory):
    archive.ingest(examples_directory / "1dpx.pdb", scores=["hbos"])
    for query in (
        "DELETE FROM entries",
        "WITH gone AS (DELETE FROM entries RETURNING 1) SELECT * FROM gone",
        "COMMIT; DELETE FROM entries RETURNING 1",
    ):
        with pytest.raises(valdb.ValdbError) as error:
            invoke_valdb("sql", query)
        assert "\n" not in str(error.value)
    table = invoke_valdb("sql", "SELECT entry, '=1+1' AS sum FROM entry_summary", "--format", "csv")
    assert list(csv.reader(table.splitlines())) == [["entry", "sum"], ["1dpx", "'=1+1"]]


def test_unknown_entry_exits_1_and_unknown_check_exits_2(archive, run_valdb):
    assert run_valdb("report", "9zzz", status=1).stderr.startswith("9zzz: no such entry")
    run_valdb("ingest", "model.pdb", "--scores", "molprobity", status=2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["ingest", "model.pdb", "--name", "1abc"], "PDB ID"),
        (["ingest", "a.pdb", "b.pdb", "--name", "mine"], "one model"),
        (["ingest", ".", "--watch", "--name", "mine"], "one model"),
        (["score", "model", "--scores", "hbos", "--membrane", "barrel"], "--scores"),
        (["dataset", "add", ""], "a name"),
        (["dataset", "add", "mine", "--min-resolution", 3, "--max-resolution", 2], "Swap"),
    ],
)
def test_invalid_arguments_raise_usage_error(archive, arguments, cause):
    with pytest.raises(UsageError) as error:
        invoke_valdb(*arguments)
    (line,) = str(error.value).splitlines()
    assert cause in line


def test_usage_error_prints_one_line_and_exits_2(archive, run_valdb):
    (line,) = run_valdb("report", os.fsdecode(b"caf\xe9"), status=2).stderr.splitlines()
    assert "UTF-8" in line


def test_full_disk_prints_one_line(valdb_command, examples_directory):
    with Path("/dev/full").open("w") as full_device:
        command = [valdb_command, "report", examples_directory / "1dpx.pdb", "--json"]
        result = subprocess.run(command, stdout=full_device, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr) == (1, "valdb: No space left on device.\n")


@pytest.mark.parametrize("password", ["hunter2", "hun@ter2", "hun/ter2", "hun%ter2", "hun ter2"])
def test_connection_error_omits_password(monkeypatch, password):
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        url = f"postgresql://me:{password}@127.0.0.1:{unlistening_socket.getsockname()[1]}/archive"
        monkeypatch.setenv("VALDB_DATABASE_URL", url)
        with pytest.raises(valdb.ValdbError) as error:
            invoke_valdb("trends")
    (message,) = str(error.value).splitlines()
    assert "ter2" not in message and "hun" not in message


@pytest.mark.parametrize(("stored", "remedy"), [("0001", "db upgrade"), ("9999", "newer valdb")])
def test_ingest_rejects_other_schema_revision(archive, examples_directory, stored, remedy):
    with psycopg.connect(os.environ["VALDB_DATABASE_URL"], autocommit=True) as connection:
        connection.execute("UPDATE valdb_version SET version_num = %s", [stored])
        with pytest.raises(valdb.ValdbError, match=remedy):
            invoke_valdb("ingest", examples_directory / "1dpx.pdb")
        cursor = connection.execute(
            "SELECT version_num, (SELECT count(*) FROM entries) FROM valdb_version"
        )
        assert cursor.fetchall() == [(stored, 0)]


def test_sql_accepts_leading_comment(archive, run_valdb):
    table = invoke_valdb("sql", "-- Two = 1 + 1.\nSELECT 2 AS n", "--format", "csv")
    assert table.split() == ["n", "2"]
    run_valdb("sql", "SELECT 2", "--fromat", "csv", status=2)


def test_unwritable_home_error_names_variable(run_valdb, examples_directory, tmp_path, monkeypatch):
    (tmp_path / "file").touch()  # not a directory, so root fails too
    monkeypatch.setenv("VALDB_HOME", str(tmp_path / "file" / "valdb"))
    (line,) = run_valdb("ingest", examples_directory / "1dpx.pdb", status=1).stderr.splitlines()
    assert "Set VALDB_HOME" in line


def test_report_writes_utf8_in_ascii_locale(run_valdb, examples_directory):
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert (
        "1.65 Å"
        in run_valdb(
            "report", examples_directory / "1dpx.pdb", env=environment, encoding="utf-8"
        ).stdout
    )
