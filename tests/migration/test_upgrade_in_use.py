"""An upgrade with concurrent readers and writers, using a synthetic final migration."""

import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from fault_injection import wait_until

from valdb.archive import schema

MIGRATION_TEMPLATE = """
from alembic import op
from valdb.archive.migrating import block_everyone, block_writers, tell

revision, down_revision = "9999", "{last}"

def upgrade():
    block_writers("entries", "datasets")
    tell("Copying.")
    op.execute("SELECT pg_advisory_xact_lock(1)")
    block_everyone()
    op.execute("ALTER TABLE entries ADD synthetic integer")
"""
COMMAND_SCRIPT = """
import pathlib, sys
from valdb.archive import schema
from valdb.cli.main import main
schema.MIGRATIONS_DIRECTORY = pathlib.Path(sys.argv.pop(1))
main()
"""


@pytest.fixture
def open_connection(archive):
    """Yield a function that opens a connection with a lock timeout."""
    url, connections = os.environ["VALDB_DATABASE_URL"], []

    def open_connection(**options):
        connections.append(psycopg.connect(url, options="-c lock_timeout=20s", **options))
        return connections[-1]

    yield open_connection
    for connection in connections:
        connection.close()


@pytest.fixture
def start_command(archive, tmp_path):
    """Yield a function that starts a valdb command with the synthetic migration installed."""
    migrations_directory, processes = (
        shutil.copytree(schema.MIGRATIONS_DIRECTORY, tmp_path / "migrations"),
        [],
    )
    (migrations_directory / "versions/9999_synthetic.py").write_text(
        MIGRATION_TEMPLATE.format(last=schema.list_schema_revisions()[-1])
    )

    def start_command(*arguments):
        command = [sys.executable, "-P", "-c", COMMAND_SCRIPT, migrations_directory, *arguments]
        processes.append(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        return processes[-1]

    yield start_command
    for process in processes:
        process.kill()
        process.communicate()


def get_stored_revision(connection):
    return connection.execute("TABLE valdb_version").fetchone()[0]


def count_lock_waiters(connection):
    query = (
        "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = %s"
    )
    return connection.execute(query, ["Lock"]).rowcount


def test_upgrade_of_current_schema_takes_no_locks(open_connection, run_valdb):
    open_connection().execute("TABLE entry_summary; LOCK entries, hbos_references")
    assert (
        run_valdb("db", "upgrade").stderr
        == f"The archive has format {schema.list_schema_revisions()[-1]}.\n"
    )


def test_upgrade_names_blocking_session_and_allows_reads(open_connection, start_command):
    idle_connection = open_connection(application_name="notebook")
    idle_connection.execute("TABLE entry_summary")
    upgrade = start_command("db", "upgrade")
    assert upgrade.stderr.readline() == "Copying.\n"
    assert (
        f"Waiting for session {idle_connection.info.backend_pid} (notebook, "
        in upgrade.stderr.readline()
    )
    open_connection(autocommit=True).execute("TABLE entry_summary; TABLE residue_scores")
    idle_connection.rollback()
    assert upgrade.wait(60) == 0
    assert get_stored_revision(idle_connection) == "9999"


def test_upgrade_completes_without_failing_concurrent_readers(open_connection, start_command):
    stop_event = threading.Event()

    def read_relations(relations):
        connection = open_connection()
        while not stop_event.wait(0.02):
            for relation in relations:
                connection.execute(f"SELECT pg_sleep(0.005), (SELECT count(*) FROM {relation})")
            connection.commit()

    lock_orders = [("entries", "residue_scores"), ("anomalies", "entries"), ("dataset_anomalies",)]
    with ThreadPoolExecutor() as executor:
        readers = executor.map(read_relations, lock_orders)
        try:
            assert start_command("db", "upgrade").wait(120) == 0
        finally:
            stop_event.set()
        list(readers)


def test_upgrade_cancels_deadlocked_writer(open_connection, start_command):
    lock_holder, writer = open_connection(autocommit=True), open_connection()
    lock_holder.execute("SELECT pg_advisory_lock(1)")
    upgrade = start_command("db", "upgrade")
    assert upgrade.stderr.readline() == "Copying.\n"
    writer.execute("TABLE entries")
    with ThreadPoolExecutor() as executor:
        write_future = executor.submit(writer.execute, "DELETE FROM entries")
        wait_until(lambda: count_lock_waiters(lock_holder) == 2)
        lock_holder.close()
        assert isinstance(write_future.exception(), psycopg.errors.QueryCanceled)
    assert f"Cancelled the statement of session {writer.info.backend_pid}" in upgrade.stderr.read()
    assert upgrade.wait() == 0


def test_killed_upgrade_releases_locks_and_rolls_back(open_connection, start_command):
    lock_holder = open_connection(autocommit=True)
    lock_holder.execute("SELECT pg_advisory_lock(1)")
    upgrade = start_command("db", "upgrade")
    wait_until(lambda: count_lock_waiters(lock_holder))
    upgrade.kill()
    lock_holder.execute("DELETE FROM entries")
    assert get_stored_revision(lock_holder) == schema.list_schema_revisions()[-1]


def test_restore_upgrades_older_backup(
    archive, start_command, create_database, monkeypatch, tmp_path
):
    archive.backup(tmp_path / "old.dump")
    monkeypatch.setenv("VALDB_DATABASE_URL", url := create_database(migrated=False))
    assert (
        start_command("db", "restore", tmp_path / "old.dump").stderr.read().startswith("Copying.\n")
    )
    with psycopg.connect(url) as connection:
        assert get_stored_revision(connection) == "9999"
