"""Queue workers under injected faults produce the same archive as a direct ingest."""

import faulthandler
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg
import pytest
from fake_wwpdb_server import LYSOZYME_TEXT
from fault_injection import (
    VALDB_COMMAND,
    compute_table_digests,
    drain_queue_with_faults,
)

import valdb
from valdb.archive import entry_storage
from valdb.errors import OutageError
from valdb.ingest import storage
from valdb.jobs import queued_pipeline, tasks, worker
from valdb.postgres import server
from valdb.postgres.connection import open_transaction
from valdb.postgres.home import HomeDirectory

MODEL_COUNT = 40


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("models")
    for index in range(MODEL_COUNT):
        (directory / f"model{index}.pdb").write_text(LYSOZYME_TEXT.replace("HEN", f"{index:03}"))
    return directory


@pytest.fixture(scope="module")
def expected_digests(create_database, model_directory):
    """Return the table digests after a direct ingest of `model_directory`."""
    with valdb.Archive(url := create_database()) as archive:
        assert archive.ingest(model_directory).counts == {"new": MODEL_COUNT}
    return compute_table_digests(url)


def test_worker_kills_and_server_crash_lose_no_entries(model_directory, expected_digests):
    with valdb.Archive() as archive:
        archive.ingest(model_directory, queue=True)
    kill_counts = drain_queue_with_faults(
        HomeDirectory.from_environment(), ["worker", "process", "server"], seed=1
    )
    assert min(kill_counts.values()) == 1
    assert compute_table_digests(HomeDirectory.from_environment().url) == expected_digests


def test_files_queued_in_multiple_batches_are_stored_once(
    archive, model_directory, expected_digests, monkeypatch
):
    monkeypatch.setattr(queued_pipeline, "MAX_BATCH_JOBS", 7)
    monkeypatch.setattr(worker, "MAX_JOBS_PER_PROCESS", 10)
    assert archive.ingest(model_directory, queue=True).counts == {"queued": MODEL_COUNT}
    assert archive.work(until_empty=True) == {"new": MODEL_COUNT}
    assert compute_table_digests(os.environ["VALDB_DATABASE_URL"]) == expected_digests


def test_concurrent_ingests_store_no_duplicates(archive, model_directory, expected_digests):
    processes = [
        subprocess.Popen([VALDB_COMMAND, "ingest", "--jobs", "1", model_directory])
        for _ in range(2)
    ]
    assert [process.wait() for process in processes] == [0, 0]
    assert compute_table_digests(os.environ["VALDB_DATABASE_URL"]) == expected_digests


@pytest.fixture
def small_disk():
    with tempfile.TemporaryDirectory() as mount_point:
        mount_command = ["mount", "-t", "tmpfs", "-o", "size=150m", "tmpfs", mount_point]
        if os.geteuid() or subprocess.run(mount_command, capture_output=True).returncode:
            pytest.skip("needs permission to mount a small file system")
        try:
            yield Path(mount_point)
        finally:
            server.stop_server(HomeDirectory(Path(mount_point)))
            subprocess.run(["umount", "--lazy", mount_point], check=True)


def test_full_disk_loses_no_entries(model_directory, expected_digests, small_disk):
    home, filler_path = HomeDirectory(small_disk), small_disk / "filler"
    server.start_server(home)
    with valdb.Archive(home.url) as archive:
        archive.ingest(model_directory, queue=True)
        disk_stats = os.statvfs(small_disk)
        filler_path.write_bytes(bytes(disk_stats.f_bavail * disk_stats.f_frsize - 250_000))
        with pytest.raises(OutageError):
            archive.ingest(model_directory)
        worker_process = subprocess.Popen(
            [VALDB_COMMAND, "worker", "--until-empty", "--lost-after", "2"],
            env={**os.environ, "VALDB_DATABASE_URL": home.url},
            stderr=subprocess.PIPE,
        )
        try:
            assert any(b"database: " in line for line in worker_process.stderr)
            filler_path.unlink()
            server.start_server(home)
            worker_process.communicate(timeout=120)
        finally:
            worker_process.kill()
    assert compute_table_digests(home.url) == expected_digests


def test_queued_versions_preserve_order_metadata_and_scores(
    create_database, examples_directory, tmp_path
):
    (tmp_path / "table.csv").write_text("entry,deposited\nm,2020-02-03\n")
    digests = []
    for queue in (False, True):
        with valdb.Archive(url := create_database()) as archive:
            for file in sorted(examples_directory.glob("membrane_model*.pdb")):
                archive.ingest(file, name="m", metadata=tmp_path / "table.csv", queue=queue)
            archive.work(until_empty=True)
        digests.append(compute_table_digests(url))
    assert digests[0] == digests[1]
    assert digests[0]["membranes"][0] > 0


def test_job_that_kills_worker_fails_permanently_and_can_be_retried(
    archive, examples_directory, monkeypatch, run_valdb
):
    archive.ingest(examples_directory / "1dpx.pdb", scores="hbos", queue=True)
    with monkeypatch.context() as patch:
        patch.setattr(tasks, "KILL_RETRY_DELAY_SECONDS", 0.0001)
        patch.setattr(
            tasks, "store_structure_file", lambda *_: os.kill(os.getpid(), signal.SIGKILL)
        )
        assert archive.work(until_empty=True) == {"failed": 1}
    assert archive.status()["failures"][0]["tries"] == tasks.MAX_JOB_ATTEMPTS
    assert "1dpx.pdb (failed permanently): its worker was killed" in run_valdb("status").stdout
    assert archive.retry_failures() == 1
    assert archive.work(until_empty=True) == {"new": 1}
    stale = archive.status()["stale"]
    assert (stale["hbos"], stale["qmeanbrane"]) == (0, 1)


def test_invalid_and_crashing_files_fail_after_one_attempt(archive, tmp_path, monkeypatch):
    for name in ("a", "b", "crashing", "e", "f"):
        (tmp_path / f"{name}.pdb").write_text(LYSOZYME_TEXT)
    (tmp_path / "c.pdb").write_text("x" * len(LYSOZYME_TEXT))
    archive.ingest(tmp_path, scores="hbos", queue=True)

    def store_with_fault(
        connection, content, path, options, store_file=storage.store_structure_file
    ):
        if path.stem == "crashing":
            faulthandler.disable()
            os.kill(os.getpid(), signal.SIGSEGV)
        return store_file(connection, content, path, options)

    monkeypatch.setattr(tasks, "store_structure_file", store_with_fault)
    assert archive.work(until_empty=True, jobs=1) == {"new": 4, "failed": 2}
    assert [failure["tries"] for failure in archive.status()["failures"]] == [1, 1]


def test_job_timeout_fails_only_that_job(archive, tmp_path, monkeypatch):
    for name in ("a", "hung", "z"):
        (tmp_path / f"{name}.pdb").write_text(LYSOZYME_TEXT)
    archive.ingest(tmp_path, scores="hbos", queue=True)

    def store_with_fault(
        connection, content, path, options, store_file=storage.store_structure_file
    ):
        time.sleep(600 * (path.stem == "hung"))
        return store_file(connection, content, path, options)

    monkeypatch.setattr(tasks, "store_structure_file", store_with_fault)
    monkeypatch.setattr(tasks, "JOB_TIMEOUT_HOURS", 0.0004)
    assert archive.work(until_empty=True, jobs=1) == {"new": 2, "failed": 1}
    (failure,) = archive.status()["failures"]
    assert (failure["input"], failure["tries"]) == (str(tmp_path / "hung.pdb"), 1)
    assert "time limit of 0.0004 h" in failure["cause"]


def test_outage_consumes_no_job_attempts(archive, examples_directory, monkeypatch):
    outages = [OutageError("database: full.")] * 2 * tasks.MAX_JOB_ATTEMPTS

    def store_with_fault(*arguments):
        raise outages.pop() if outages else valdb.ValdbError("rejected.")

    archive.ingest(examples_directory / "1dpx.pdb", queue=True)
    monkeypatch.setattr(tasks, "store_structure_file", store_with_fault)
    monkeypatch.setattr(worker, "OUTAGE_RETRY_DELAY_SECONDS", 0)
    assert archive.work(until_empty=True, jobs=1) == {"failed": 1}
    [failure] = archive.status()["failures"]
    assert (failure["cause"], failure["tries"]) == ("rejected.", 1)


def test_stalled_job_is_retried_unless_attempts_are_exhausted(archive, examples_directory):
    for name in ("valid", "crashing"):
        archive.ingest(examples_directory / "1dpx.pdb", name=name, scores="hbos", queue=True)
    with psycopg.connect(os.environ["VALDB_DATABASE_URL"]) as connection:
        connection.execute("UPDATE procrastinate_jobs SET status = 'doing'")
        set_attempts_statement = (
            "UPDATE procrastinate_jobs SET attempts = %s WHERE lock = 'crashing'"
        )
        connection.execute(set_attempts_statement, [tasks.MAX_JOB_ATTEMPTS - 1])
    assert archive.work(until_empty=True) == {"new": 1, "failed": 1}
    [failure] = archive.status()["failures"]
    assert (failure["set_aside"], failure["tries"]) == (True, tasks.MAX_JOB_ATTEMPTS)
    assert "its worker died" in failure["cause"]


def test_scoring_job_for_removed_entry_is_unchanged(archive, examples_directory):
    for name in ("retained", "removed"):
        archive.ingest(examples_directory / "1dpx.pdb", name=name, scores=())
    assert archive.score(scores="hbos", queue=True).counts == {"queued": 2}
    with open_transaction(archive.engine) as connection:
        entry_storage.remove_entry(connection, "removed", latest_only=False)
    assert archive.work(until_empty=True) == {"scored": 1, "unchanged": 1}


def test_fetch_job_after_idle_period_avoids_full_table_scan(archive):
    fetch_query = "SELECT id FROM procrastinate_fetch_job_v2(NULL, NULL)"
    tuple_count_query = """
        SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
        WHERE relname LIKE '%procrastinate_jobs%'
    """
    with psycopg.connect(os.environ["VALDB_DATABASE_URL"], autocommit=True) as connection:
        connection.execute("VACUUM ANALYZE procrastinate_jobs")
        for _ in range(10):  # enough executions for PostgreSQL to cache a generic plan
            connection.execute(fetch_query)
        ids = [f"1{number:03}" for number in range(1000)]
        assert archive.ingest(ids, mirror="http://127.0.0.1:1", queue=True).counts["queued"] == 1000
        with connection.transaction():
            [initial_count] = connection.execute(tuple_count_query).fetchone()
            assert connection.execute(fetch_query).fetchone()[0]
            assert 0 < connection.execute(tuple_count_query).fetchone()[0] - initial_count < 50
