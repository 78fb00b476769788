"""Backup, restore and entry removal."""

import os
import re
import subprocess

import psycopg
import pytest
from fault_injection import compute_table_digests, wait_until

import valdb
from valdb.archive.backup import restore_archive


@pytest.fixture
def database_url(archive, examples_directory):
    archive.ingest(examples_directory / "1dpx.pdb", scores="hbos")
    return os.environ["VALDB_DATABASE_URL"]


def test_restore_reproduces_rows_and_rejects_nonempty_archive(
    archive, database_url, create_database, tmp_path
):
    backup_path, truncated_path = tmp_path / "complete.dump", tmp_path / "truncated.dump"
    archive.backup(backup_path)
    assert backup_path.stat().st_mode & 0o077 == 0
    with pytest.raises(valdb.ValdbError, match="exists"):
        archive.backup(backup_path)
    truncated_path.write_bytes(backup_path.read_bytes()[:-100_000])
    with valdb.Archive(target_url := create_database()) as restored:
        with pytest.raises(valdb.ValdbError):
            restored.restore(truncated_path)
        assert restored.status()["entries"] == 0
        restored.restore(backup_path)
        with pytest.raises(valdb.ValdbError, match="already holds data"):
            restored.restore(backup_path)
    assert compute_table_digests(target_url) == compute_table_digests(database_url)


@pytest.mark.parametrize("event", ["output file created", "SIGTERM"])
def test_interrupted_backup_leaves_no_file_and_overwrites_none(
    database_url, valdb_command, tmp_path, event
):
    (output_directory := tmp_path / "backups").mkdir()
    with psycopg.connect(database_url) as blocker:
        blocker.execute("LOCK entries")
        backup = subprocess.Popen([valdb_command, "db", "backup", output_directory / "x.dump"])
        wait_until(lambda: blocker.execute("SELECT FROM pg_locks WHERE NOT granted").rowcount)
        backup.terminate() if event == "SIGTERM" else (output_directory / "x.dump").write_text(
            "mine"
        )
    assert backup.wait() != 0
    remaining_contents = [path.read_bytes() for path in output_directory.iterdir()]
    assert remaining_contents == ([] if event == "SIGTERM" else [b"mine"])


def test_pg_dump_that_starts_after_cleanup_creates_no_file(archive, monkeypatch, tmp_path):
    (output_directory := tmp_path / "backups").mkdir()
    run, delayed_processes = subprocess.run, []

    def interrupt_at_spawn(command, **options):
        if "--format=custom" not in command:
            return run(command, **options)
        wrapper = ["sh", "-c", 'read line; exec "$@"', "sh"]
        delayed_processes.append(
            subprocess.Popen([*wrapper, *command], stdin=subprocess.PIPE, **options)
        )
        raise KeyboardInterrupt  # as the SIGTERM handler does

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(subprocess, "run", interrupt_at_spawn)
        archive.backup(output_directory / "x.dump")
    (pg_dump,) = delayed_processes
    pg_dump.communicate("start\n")
    assert pg_dump.returncode == 0
    assert list(output_directory.iterdir()) == []


def test_restore_of_newer_postgresql_dump_names_remedy(archive, tmp_path):
    archive.backup(backup_path := tmp_path / "newer.dump")
    content = backup_path.read_bytes()
    header = re.sub(rb"\0\0\0\d\d\.", b"\0\0\00099.", content[6:200])
    backup_path.write_bytes(b"PGDMP\x09" + header + content[200:])
    with pytest.raises(valdb.ValdbError, match=r"made by PostgreSQL 99,.*VALDB_POSTGRES"):
        archive.restore(backup_path)


def test_restore_rejects_user_table_and_keeps_function_and_type(archive, create_database, tmp_path):
    archive.backup(tmp_path / "empty.dump")
    with (
        valdb.Archive(database_url := create_database()) as target,
        psycopg.connect(database_url, autocommit=True) as connection,
    ):
        connection.execute("CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE notes (mood mood)")
        connection.execute("CREATE FUNCTION usual() RETURNS mood RETURN 'ok'::mood")
        with pytest.raises(valdb.ValdbError, match="in notes"):
            target.restore(tmp_path / "empty.dump")
        connection.execute("DROP TABLE notes")
        target.restore(tmp_path / "empty.dump")
        assert target.sql("SELECT usual()") == [{"usual": "ok"}]


DEPENDENT_OBJECTS = {
    "view lab.best": "CREATE VIEW lab.best AS SELECT entry FROM entry_summary",
    "materialized view lab.cached": "CREATE MATERIALIZED VIEW lab.cached AS TABLE findings",
    "view lab.half": "CREATE VIEW lab.half AS SELECT percent(1, 2)",
    "function count_entries()": "CREATE FUNCTION count_entries() RETURNS bigint "
    "RETURN (SELECT count(*) FROM entries)",
    "function lab.get_name(entries)": "CREATE FUNCTION lab.get_name(entries) RETURNS text "
    "LANGUAGE sql AS 'SELECT $1.name'",
    "constraint notes_id_fkey on table lab.notes": "CREATE TABLE lab.notes "
    "(id integer REFERENCES entries)",
    "column band of table lab.bands": "CREATE TABLE lab.bands (band resolution_range)",
    "table lab.child": "CREATE TABLE lab.child () INHERITS (syncs)",
    "index by_title": "CREATE INDEX by_title ON entries (title)",
    "column remark of table entries": "ALTER TABLE entries ADD remark text",
    "constraint entries_title_check on table entries": "ALTER TABLE entries "
    "ADD CHECK (title <> '')",
    "policy visible on table entries": "CREATE POLICY visible ON entries USING (true)",
    "trigger audit on table entries": "CREATE TRIGGER audit BEFORE UPDATE ON entries "
    "FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()",
}


def test_restore_rejects_and_names_dependent_objects(archive, tmp_path):
    archive.backup(backup := tmp_path / "empty.dump")
    with psycopg.connect(os.environ["VALDB_DATABASE_URL"], autocommit=True) as connection:
        connection.execute(";".join(["CREATE SCHEMA lab", *DEPENDENT_OBJECTS.values()]))
        dependencies = set(connection.execute("TABLE pg_depend"))
        with pytest.raises(valdb.ValdbError, match="not restored") as error:
            archive.restore(backup)
        assert set(connection.execute("TABLE pg_depend")) == dependencies
    names = re.search(r"this archive: (.*)\. Drop them", str(error.value))[1]
    assert set(names.split(", ")) == set(DEPENDENT_OBJECTS)


def test_restore_keeps_independent_objects(archive, tmp_path):
    archive.backup(backup := tmp_path / "empty.dump")
    with psycopg.connect(os.environ["VALDB_DATABASE_URL"], autocommit=True) as connection:
        connection.execute("""
            CREATE TYPE grade AS ENUM ('good');
            CREATE FUNCTION findings() RETURNS integer RETURN 1;
            CREATE FUNCTION percent(text) RETURNS integer RETURN 2;
            CREATE SCHEMA lab;
            CREATE TABLE lab.grades AS SELECT 'good'::grade AS grade;
        """)
        archive.restore(backup)
        query = "SELECT grade, findings(), percent('') FROM lab.grades"
        assert connection.execute(query).fetchall() == [("good", 1, 2)]


def test_restore_keeps_user_table_that_has_a_valdb_name(archive, create_database, tmp_path):
    archive.backup(backup := tmp_path / "empty.dump")
    with psycopg.connect(
        database_url := create_database(migrated=False), autocommit=True
    ) as connection:
        connection.execute("CREATE TABLE residues AS SELECT 1 AS number")
        with pytest.raises(valdb.ValdbError, match="in residues"):
            restore_archive(database_url, backup)
        assert connection.execute("TABLE residues").fetchall() == [(1,)]


def test_remove_deletes_all_rows_and_latest_only_restores_previous_version(
    archive, database_url, examples_directory
):
    before = compute_table_digests(database_url)
    archive.ingest(examples_directory / "1dpx.pdb", name="m", scores="hbos")
    first_version_digests = compute_table_digests(database_url)
    archive.ingest(examples_directory / "membrane_model.pdb", name="m", replace=True, scores="hbos")
    assert archive.remove("m", latest_only=True) == 1
    assert compute_table_digests(database_url) == first_version_digests
    archive.remove("m")
    assert compute_table_digests(database_url) == before
