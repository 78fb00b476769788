"""The embedded server starts automatically, is private, and recovers from SIGKILL."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path
from unittest.mock import Mock

import psycopg
import pytest
from fault_injection import read_server_pid, wait_until

import valdb
from valdb.postgres import server
from valdb.postgres.home import HomeDirectory
from valdb.postgres.urls import is_reachable


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Yield a private home whose path is too long for a socket and has special characters."""
    home = HomeDirectory(tmp_path / ("d'un côté " + "x" * 60) / "home")
    home.path.parent.mkdir(mode=0o700)
    monkeypatch.setenv("VALDB_HOME", str(home.path))
    monkeypatch.delenv("LANG", raising=False)
    monkeypatch.setenv("LC_ALL", "xx_XX.UTF-8")
    yield home
    server.stop_server(home)


def execute_statement(home, statement):
    """Start the server of `home`, run `statement`, and return the first value, if any."""
    server.start_server(home)
    with psycopg.connect(home.url) as connection:
        result = connection.execute(statement)
        return result.description and result.fetchone()[0]


def query_first_row(run_valdb, query):
    return run_valdb("sql", query, "--format", "csv").stdout.splitlines()[1]


def test_server_starts_once_is_private_and_recovers_from_sigkill(
    home, run_valdb, valdb_command, examples_directory
):
    command = [valdb_command, "ingest", examples_directory / "1dpx.pdb", "--scores", "hbos"]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    assert sorted(process.communicate()[0][:5] for process in processes) == ["0 new", "1 new"]

    assert query_first_row(run_valdb, "SELECT length(current_setting('listen_addresses'))") == "0"
    for directory in (home.path.parent, home.cluster_directory, home.socket_directory):
        assert directory.stat().st_mode & 0o077 == 0
    assert home.data_directory.stat().st_uid != 0

    os.kill(read_server_pid(home), signal.SIGKILL)
    assert query_first_row(run_valdb, "SELECT entry FROM entry_summary") == "1dpx"
    assert run_valdb("db", "stop").stderr == "Stopped.\n"
    assert run_valdb("db", "url").stdout == f"{home.url}\n"


@pytest.mark.parametrize("has_procfs", [True, False])
def test_copied_home_starts_separate_server(tmp_path, monkeypatch, has_procfs):
    read_text = Path.read_text

    def read_text_without_procfs(path, *arguments, **options):
        if path.is_relative_to("/proc"):
            raise FileNotFoundError(path)
        return read_text(path, *arguments, **options)

    if not has_procfs:
        monkeypatch.setattr(Path, "read_text", read_text_without_procfs)
    original, copy = HomeDirectory(tmp_path / "home"), HomeDirectory(tmp_path / "copy")
    execute_statement(original, "CREATE TABLE mine AS SELECT 1; CHECKPOINT")
    subprocess.run(["cp", "-a", original.path, copy.path], check=True)
    pid = read_server_pid(original)
    try:
        assert not server.stop_server(copy)
        execute_statement(copy, "DELETE FROM mine")
    finally:
        assert server.stop_server(copy)
    assert execute_statement(original, "SELECT count(*) FROM mine") == 1
    assert read_server_pid(original) == pid


def test_moved_home_keeps_its_data(home):
    moved = HomeDirectory(home.path.with_name("moved"))
    execute_statement(home, "CREATE TABLE mine AS SELECT 1")
    home.path.rename(moved.path)
    try:
        assert execute_statement(home, "SELECT to_regclass('mine')") is None
        assert execute_statement(moved, "SELECT count(*) FROM mine") == 1
    finally:
        server.stop_server(moved)
    psycopg.connect(home.url).close()


def test_server_restarts_after_socket_deletion(tmp_path):
    execute_statement(home := HomeDirectory(tmp_path / "home"), "SELECT 1")
    (home.cluster_directory / ".s.PGSQL.5432").resolve().unlink()
    assert execute_statement(home, "SELECT 1") == 1


@pytest.mark.parametrize("command", [("ingest", ".", "--watch"), ("worker", "--lost-after", "2")])
def test_service_restarts_killed_server_but_not_stopped_server(
    home, valdb_command, examples_directory, tmp_path, command
):
    (tmp_path / "watched").mkdir()
    with valdb.Archive() as archive:
        if "worker" in command:
            archive.ingest(examples_directory / "1dpx.pdb", name="first", scores="hbos", queue=True)
    shutil.copy(examples_directory / "1dpx.pdb", tmp_path / "watched/first.pdb")
    with subprocess.Popen(
        [valdb_command, *command], cwd=tmp_path / "watched", stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            assert any(line.startswith("first: new") for line in process.stderr)
            os.kill(killed_pid := read_server_pid(home), signal.SIGKILL)
            shutil.copy(examples_directory / "1dpx.pdb", tmp_path / "watched/second.pdb")
            wait_until(lambda: is_reachable(home.url) and read_server_pid(home) != killed_pid, 60)
            server.stop_server(home)
            shutil.copy(examples_directory / "1dpx.pdb", tmp_path / "watched/third.pdb")
            time.sleep(5)  # exceeds the retry delay of both commands
            assert process.poll() is None and not is_reachable(home.url)
        finally:
            process.kill()


def test_shared_memory_type_is_sysv_only_if_dev_shm_is_small(tmp_path, monkeypatch):
    execute_statement(home := HomeDirectory(tmp_path / "home"), "SELECT 1")
    with (home.data_directory / "postgresql.conf").open("a") as settings:
        settings.write("dynamic_shared_memory_type = sysv\n")  # as valdb 0.2.0 left it
    usage, is_dir = shutil.disk_usage(tmp_path), Path.is_dir
    for has_dev_shm, total_bytes, expected in (
        (False, 64 << 20, "posix"),
        (True, 64 << 30, "posix"),
        (True, 64 << 20, "sysv"),
    ):
        monkeypatch.setattr(
            shutil, "disk_usage", Mock(return_value=usage._replace(total=total_bytes))
        )
        monkeypatch.setattr(
            Path,
            "is_dir",
            lambda path, exists=has_dev_shm: exists if path == Path("/dev/shm") else is_dir(path),
        )
        server.stop_server(home)
        assert execute_statement(home, "SHOW dynamic_shared_memory_type") == expected
