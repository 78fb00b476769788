"""Shared fixtures: examples, optional real data, PostgreSQL databases and the command."""

import gc
import runpy
import subprocess
import sys
import tarfile
import uuid
from pathlib import Path

import psycopg
import pytest
from command_server import TIMEOUT_SECONDS, load_kernels, start_command_server
from hypothesis import settings
from psycopg.conninfo import conninfo_to_dict

import valdb
from valdb.formats.component_dictionary import INDEXING_NOTICE
from valdb.postgres import server
from valdb.postgres.home import HomeDirectory
from valdb.runtime.compilation_progress import COMPILATION_NOTICE, PROGRESS_LINE_BY_COUNT

ROOT = Path(__file__).parent.parent

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Exclude the imported modules from garbage collection, and collect as rarely as `main`."""
    gc.freeze()
    gc.set_threshold(100_000)


@pytest.fixture(scope="session")
def examples_directory():
    return ROOT / "examples"


@pytest.fixture(scope="session")
def simulated_example(examples_directory, tmp_path_factory):
    """The paths of the demonstration's misbuilt model and of its simulated map."""
    write_example = runpy.run_path(examples_directory / "simulate_map.py")["write_example"]
    return write_example(tmp_path_factory.mktemp("simulated"))


@pytest.fixture(scope="session")
def shared_directory():
    """Return the directory of real data next to the checkout, or skip the test."""
    directory = ROOT.parent / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("needs ../shared/data")
    return directory


@pytest.fixture(scope="session")
def unpack_dataset(shared_directory, tmp_path_factory):
    """Return a function that extracts dataset `name` once and returns its parent directory.

    With `directory_name`, it extracts that directory of the dataset instead of directory `name`.
    """
    data_directory = tmp_path_factory.mktemp("data")

    def unpack_archive(name, directory_name=None):
        prefix = directory_name or name
        if not (data_directory / prefix).exists():
            with tarfile.open(shared_directory / f"{name}.tar.xz") as archive:
                members = (member for member in archive if Path(member.name).parts[:1] == (prefix,))
                archive.extractall(data_directory, members, filter="data")
        return data_directory

    return unpack_archive


@pytest.fixture(scope="session")
def valdb_command():
    return str(Path(sys.executable).with_name("valdb"))


@pytest.fixture(scope="session")
def run_forked_command(isolated_session_home):
    with start_command_server() as run_command:
        yield run_command


@pytest.fixture
def run_valdb(valdb_command, run_forked_command):
    """Return a function that runs the command and asserts its exit `status`.

    The process is forked from a server, unless an option such as `env` or `preexec_fn` may affect
    the start of the interpreter.
    """

    def run_command(*arguments, status=0, **options):
        command = [valdb_command, *map(str, arguments)]
        if options.keys() <= {"cwd", "input"}:
            result = run_forked_command(command, **options)
        else:
            result = subprocess.run(
                command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, **options
            )
        assert result.returncode == status, result.stderr
        assert "Traceback" not in result.stderr
        assert "internal error" not in result.stderr
        # The first test to fill a cache prints these.
        for notice in (COMPILATION_NOTICE, *PROGRESS_LINE_BY_COUNT.values(), INDEXING_NOTICE):
            result.stderr = result.stderr.replace(f"{notice}\n", "")
        return result

    return run_command


@pytest.fixture(scope="session", autouse=True)
def isolated_session_home(tmp_path_factory):
    """Hide the user's installed contours from the fixtures that outlive one test."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("VALDB_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch, tmp_path):
    """Isolate the test from the user's archive and from wwPDB, and stop its embedded server."""
    monkeypatch.delenv("VALDB_DATABASE_URL", raising=False)
    monkeypatch.setenv("VALDB_MIRROR", str(tmp_path / "no mirror"))
    monkeypatch.setenv("VALDB_HOME", str(tmp_path / "home"))
    yield
    server.stop_server(HomeDirectory(tmp_path / "home"))


@pytest.fixture(scope="session")
def server_url(tmp_path_factory):
    """Yield the URL of the maintenance database of the server that the tests share."""
    home = HomeDirectory(tmp_path_factory.mktemp("server"))
    server.start_server(home)
    with psycopg.connect(home.url, autocommit=True) as connection:
        # This is safe because crash tests start a separate server.
        connection.execute("ALTER SYSTEM SET fsync = off")
        connection.execute("ALTER SYSTEM SET full_page_writes = off")
        connection.execute("SELECT pg_reload_conf()")
    yield home.url
    server.stop_server(home)


@pytest.fixture(scope="session")
def create_database(server_url):
    """Return a factory of database URLs: empty archives, or no schema if `migrated` is false."""
    load_kernels()

    def create_test_database(*, migrated=True, name=None):
        name = name or f"test_{uuid.uuid4().hex}"
        template = "migrated" if migrated else "template0"
        with psycopg.connect(server_url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template} STRATEGY file_copy")
        return server_url.replace("/postgres?", f"/{name}?")

    valdb.Archive(create_test_database(migrated=False, name="migrated")).close()
    return create_test_database


@pytest.fixture
def archive(create_database, server_url, monkeypatch, isolated_environment):
    """Yield an empty archive, and point VALDB_DATABASE_URL at it."""
    monkeypatch.setenv("VALDB_DATABASE_URL", url := create_database())
    with valdb.Archive() as archive:
        yield archive
    # A leftover database would be written to disk, and visited by autovacuum once a minute.
    with psycopg.connect(server_url, autocommit=True) as connection:
        connection.execute(f"DROP DATABASE {conninfo_to_dict(url)['dbname']} WITH (FORCE)")
