"""Archive operations while another process is suspended and holds locks."""

import multiprocessing
import os
import signal
from contextlib import contextmanager

import pytest
from register_shift_models import build_lysozyme_atoms, write_model

import valdb
from valdb.archive import (
    cross_entry_findings,
    entry_storage,
    lock_waits,
    results,
    sequence_clusters,
)
from valdb.postgres import sessions
from valdb.postgres.connection import open_transaction

SCORES = ["register"]


@pytest.fixture(autouse=True)
def short_timeouts(monkeypatch):
    monkeypatch.setattr(lock_waits, "WARNING_DELAY_SECONDS", 0)
    monkeypatch.setattr(lock_waits, "IDLE_TIMEOUT_SECONDS", 0.5)


@pytest.fixture
def suspended_ingest(archive, tmp_path):
    """Store 1bad and 2top, and return a context manager that takes `module` and `name`.

    It ingests 3top in a subprocess, which is suspended at its first call of that function.
    """

    def run_ingest(module, name, pid_queue):
        original_function = getattr(module, name)

        def suspend_once(*arguments):
            setattr(module, name, original_function)
            pid_queue.put(os.getpid())  # a worker process of the ingest may make this call
            os.kill(os.getpid(), signal.SIGSTOP)
            return original_function(*arguments)

        setattr(module, name, suspend_once)
        path = write_model(tmp_path / "3top.pdb", build_lysozyme_atoms(), 1.5)
        assert not valdb.Archive().ingest(path, scores=SCORES, jobs=1).failures

    @contextmanager
    def suspend_ingest(module, name):
        context = multiprocessing.get_context("fork")
        pid_queue = context.SimpleQueue()
        process = context.Process(target=run_ingest, args=(module, name, pid_queue))
        process.start()
        pid = pid_queue.get()
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)
            process.join()
        assert process.exitcode == 0

    models = [("1bad", build_lysozyme_atoms(1), 3.5), ("2top", build_lysozyme_atoms(), 1.9)]
    paths = [write_model(tmp_path / f"{name}.pdb", *model) for name, *model in models]
    archive.ingest(paths, scores=SCORES, jobs=1)
    return suspend_ingest


def get_evidence(archive):
    rows = archive.sql("SELECT evidence FROM findings WHERE kind = 'register'")
    return [row["evidence"] for row in rows]


def test_remove_commits_and_defers_clustering_to_resumed_ingest(archive, suspended_ingest, caplog):
    with suspended_ingest(sequence_clusters, "update_sequence_clusters"):
        assert archive.remove("2top") == 1
        assert not archive.has_entry("2top")
        assert "Register findings are not up to date: session" in caplog.text
        assert cross_entry_findings.needs_cross_entry_refresh(archive.engine)
    assert not cross_entry_findings.needs_cross_entry_refresh(archive.engine)
    assert get_evidence(archive) == ["3top (1.5 Å)"]


def test_remove_rolls_back_suspended_comparison_of_its_entry(archive, suspended_ingest, caplog):
    with suspended_ingest(results, "replace_findings"):
        assert archive.remove("2top") == 1
        assert "Rolled back the stalled register comparison" in caplog.text
        assert get_evidence(archive) == ["3top (1.5 Å)"]
    assert get_evidence(archive) == ["3top (1.5 Å)"]


def test_refresh_times_out_on_cluster_locked_by_suspended_process(
    archive, suspended_ingest, caplog
):
    with suspended_ingest(results, "replace_findings"):
        cross_entry_findings.refresh_cross_entry_findings(archive.engine)
        assert "Register findings are not up to date: session" in caplog.text
    assert get_evidence(archive) == ["3top (1.5 Å) and 1 more"]


def test_entry_lock_wait_names_holder_and_times_out(archive, caplog, monkeypatch):
    monkeypatch.setattr(lock_waits, "IDLE_TIMEOUT_SECONDS", 1.5)
    with open_transaction(archive.engine) as holder:
        entry_storage.lock_entry_names(holder, "1abc")
        holder.exec_driver_sql("SET LOCAL application_name = notebook")
        with pytest.raises(valdb.ValdbError, match=r"\(notebook, .* has locked entry 1abc"):
            archive.remove("1abc")
    assert "Waiting for session" in caplog.text


def test_report_times_out_on_table_lock(archive, monkeypatch):
    monkeypatch.setattr(sessions, "LOCK_TIMEOUT_SECONDS", 0.1)
    with valdb.Archive() as reader, open_transaction(archive.engine) as holder:
        holder.exec_driver_sql("LOCK entries")
        with pytest.raises(valdb.ValdbError, match="held a required lock"):
            reader.report("1abc")
