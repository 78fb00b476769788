"""Error attribution in worker processes, and use of the API from forked processes."""

import faulthandler
import multiprocessing
import os
import signal
import sys
from dataclasses import replace

import gemmi
import pytest
from synthetic_entries import LYSOZYME_PATH, write_entry

import valdb
from valdb import hbos
from valdb.checks import registry
from valdb.cli.main import main
from valdb.report.summary import build_summary_row
from valdb.runtime.processes import run_in_subprocess
from valdb.stereochemistry.contours import load_default_contours


def raise_error(error):
    raise error


def send_signal(signal_number):
    faulthandler.disable()
    os.kill(os.getpid(), signal_number)


FAULTS_BY_MESSAGE = {
    "internal error in valdb: KeyError at test_worker_errors.py": (raise_error, KeyError("x")),
    "internal error in valdb: EOFError": (raise_error, EOFError("two\nlines")),
    "internal error in valdb: the worker process crashed": (send_signal, signal.SIGSEGV),
    "out of memory": (raise_error, MemoryError()),
    "killed by a signal": (send_signal, signal.SIGTERM),
    "cache.bin: Permission denied": (raise_error, OSError(13, "Permission denied", "cache.bin")),
}


@pytest.mark.parametrize("expected", FAULTS_BY_MESSAGE)
def test_failure_after_parsing_is_not_attributed_to_the_file(archive, monkeypatch, expected):
    inject_fault, argument = FAULTS_BY_MESSAGE[expected]
    monkeypatch.setattr(registry, "run_checks", lambda *_: inject_fault(argument))
    (row,) = valdb.assess_many(LYSOZYME_PATH)
    (result,) = archive.ingest(LYSOZYME_PATH)
    for message in (row["reason"], result.message):
        assert expected in message
        assert "damaged" not in message and "\n" not in message


def test_parser_crash_is_attributed_to_the_file(monkeypatch):
    monkeypatch.setattr(gemmi, "read_pdb_string", lambda *_: send_signal(signal.SIGSEGV))
    with pytest.raises(valdb.ValdbError, match="The file may be corrupt"):
        run_in_subprocess(valdb.read, LYSOZYME_PATH)


def test_command_prints_an_unexpected_exception_as_an_internal_error(monkeypatch):
    def run_command(_):
        monkeypatch.setattr(registry, "run_checks", lambda *_: raise_error(KeyError("x")))
        monkeypatch.setattr(sys, "argv", ["valdb", "report", str(LYSOZYME_PATH)])
        messages = []
        monkeypatch.setattr("valdb.cli.main.print_message", messages.append)
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, messages

    # main() changes process-wide settings.
    exit_code, (message,) = run_in_subprocess(run_command, None)
    assert exit_code == 1
    assert message.startswith("internal error in valdb: KeyError")


def test_assess_many_rejects_an_unknown_keyword():
    with pytest.raises(TypeError, match="cutof"):
        valdb.assess_many(LYSOZYME_PATH, cutof=9)


def get_anomaly_percent(report):
    return build_summary_row(report.entry, report)["pct_over_10"]


def test_reference_and_contours_override_those_of_the_archive(archive):
    archive.ingest(LYSOZYME_PATH)
    shipped_reference = hbos.shipped_reference()
    options = {
        "reference": replace(
            shipped_reference, name="squared", density=shipped_reference.density**2
        ),
        "contours": load_default_contours(),
    }
    expected = get_anomaly_percent(valdb.assess(LYSOZYME_PATH, **options))
    assert expected > get_anomaly_percent(archive.report("1dpx"))
    assert get_anomaly_percent(archive.assess(LYSOZYME_PATH, **options)) == expected
    rows = valdb.assess_many(LYSOZYME_PATH, "1dpx", **options)
    assert [row["pct_over_10"] for row in rows] == [expected, expected]


def ingest_score_and_report(path, jobs):
    with valdb.Archive() as archive:
        ingested = archive.ingest(path, scores=["hbos"], jobs=jobs)
        scored = archive.score(path.stem, jobs=jobs)
        rows = valdb.assess_many(path, path.stem, jobs=jobs)
        return ingested.counts + scored.counts, rows, archive.report(path.stem)


def test_api_works_in_daemonic_pool_workers(archive, tmp_path):
    tasks = [(write_entry(tmp_path / f"m{jobs}.pdb", noise=0.3), jobs) for jobs in (1, 2)]
    expected = get_anomaly_percent(valdb.assess(tasks[0][0]))
    with multiprocessing.get_context("fork").Pool(2) as pool:
        results = pool.starmap(ingest_score_and_report, tasks)
    for counts, rows, report in results:
        assert counts == {"new": 1, "scored": 1}
        assert [row["pct_over_10"] for row in rows] == [expected, expected]
        assert get_anomaly_percent(report) == expected > 0


def test_forked_process_opens_separate_database_connection(archive):
    def get_backend_pid(_):
        with archive.engine.connect() as connection:
            return connection.exec_driver_sql("SELECT pg_backend_pid()").scalar()

    parent_pid = get_backend_pid(None)
    assert run_in_subprocess(get_backend_pid, None) != parent_pid
    assert get_backend_pid(None) == parent_pid
