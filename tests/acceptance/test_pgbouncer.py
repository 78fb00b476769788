"""valdb works through PgBouncer in transaction mode, and leaks no session state."""

import os
import shutil
import socket
import subprocess
from pathlib import Path

import httpx
import psycopg
import pytest
from dashboard_archive import run_dashboard_server
from fake_wwpdb_server import FakeWwpdbServer
from fault_injection import wait_until
from psycopg.conninfo import conninfo_to_dict

from valdb.postgres.urls import is_reachable

PGBOUNCER = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
pytestmark = pytest.mark.skipif(not PGBOUNCER, reason="needs PgBouncer")

# With a pool of one connection, leaked session state is visible to the next client.
SETTINGS_TEMPLATE = """
[databases]
pooled = host=/proc/self/cwd dbname={dbname} user=valdb
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {listen}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 1
"""
SESSION_STATE_QUERY = """
    SELECT name FROM pg_prepared_statements
    UNION ALL SELECT name FROM pg_settings WHERE source = 'session' AND name <> 'application_name'
    UNION ALL SELECT 'role' WHERE current_user <> session_user
    UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory'
"""


@pytest.fixture
def pooler_url(create_database, monkeypatch):
    server_parameters = conninfo_to_dict(create_database(migrated=False))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    directory = Path(server_parameters["host"])
    (settings := directory / "pgbouncer.ini").write_text(
        SETTINGS_TEMPLATE.format(**server_parameters, listen=port)
    )
    # Under root, the server runs as another user, who cannot access the parent directories.
    account = {"user": directory.stat().st_uid} if os.geteuid() == 0 else {}
    url = f"postgresql://valdb@127.0.0.1:{port}/pooled"
    monkeypatch.setenv("VALDB_DATABASE_URL", url)
    with subprocess.Popen([PGBOUNCER, "-q", settings.name], cwd=directory, **account) as pooler:
        try:
            wait_until(lambda: is_reachable(url), 20)
            yield url
            with psycopg.connect(url) as connection:
                assert connection.execute(SESSION_STATE_QUERY).fetchall() == []
        finally:
            pooler.kill()


def test_ingest_sql_export_and_dashboard_share_one_connection(
    pooler_url, run_valdb, valdb_command, examples_directory, tmp_path
):
    for batch in ("a", "b"):  # psycopg prepares a statement at its sixth use
        (directory := tmp_path / batch).mkdir()
        for number in range(7):
            shutil.copy(examples_directory / "1dpx.pdb", directory / f"{batch}{number}.pdb")
        run_valdb("ingest", directory, "--scores", "hbos", "--jobs", 1)
    assert run_valdb("sql", "SELECT count(*) FROM entry_summary").stdout.split()[-1] == "14"
    assert run_valdb("export", "table", "entry_summary").stdout.count("\n") == 15
    with run_dashboard_server(valdb_command, pooler_url, "--no-token") as address:
        for _ in range(7):
            assert httpx.get(f"{address.rstrip('/')}/api/entries").json()["total"] == 14


def test_worker_runs_sync_and_score_jobs_on_one_connection(pooler_url, run_valdb, tmp_path):
    with FakeWwpdbServer(tmp_path / "wwpdb", "current") as wwpdb:
        for number in range(7):
            wwpdb.release_entry(f"1aa{number}")
        run_valdb("sync", "--mirror", wwpdb.url, "--scores", "stereochemistry", "--queue")
        assert run_valdb("worker", "--until-empty", "--jobs", 2).stdout == "7 done, 0 failed\n"
    run_valdb("score", "--scores", "hbos", "--queue")
    assert run_valdb("worker", "--until-empty", "--jobs", 2).stdout == "7 done, 0 failed\n"


def test_pooler_allows_restore_and_rejects_backup(archive, request, run_valdb, tmp_path):
    archive.backup(tmp_path / "direct.dump")
    request.getfixturevalue("pooler_url")
    run_valdb("db", "restore", tmp_path / "direct.dump")
    assert "PgBouncer" in run_valdb("db", "backup", tmp_path / "pooled.dump", status=1).stderr
