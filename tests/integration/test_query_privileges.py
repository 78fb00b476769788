"""User queries run with read-only privileges."""

import io
import os

import psycopg
import pytest

import valdb
from valdb.archive import schema, tables
from valdb.postgres import roles
from valdb.postgres.connection import open_transaction

READ_FILE = "SELECT pg_read_file('PG_VERSION')"


@pytest.fixture
def owner_connection(archive):
    with psycopg.connect(os.environ["VALDB_DATABASE_URL"], autocommit=True) as connection:
        yield connection


@pytest.mark.parametrize(
    "query",
    [
        READ_FILE,
        "SELECT pg_terminate_backend({pid})",
        "SELECT lo_from_bytea(0, 'x')",
        "SELECT set_config('role', 'valdb', true)",
        "SELECT set_config('session_authorization', 'valdb', true)",
        f"SELECT set_config('role', 'none', true), query_to_xml($${READ_FILE}$$, true, true, '')",
    ],
)
def test_sql_and_export_reject_privileged_functions(archive, owner_connection, query):
    query = query.format(pid=owner_connection.info.backend_pid)
    for run_query in (archive.sql, lambda query: archive.export_table(query, io.BytesIO())):
        with pytest.raises(valdb.ValdbError, match=r"permission denied|superuser"):
            run_query(query)


def test_user_tables_are_readable_by_sql_but_not_by_reader_role(archive, owner_connection):
    owner_connection.execute("CREATE SCHEMA valdb; CREATE TABLE valdb.notes AS SELECT 1 AS n")
    assert archive.sql("TABLE notes") == [{"n": 1}]
    owner_connection.execute(
        "ALTER TABLE notes ENABLE ROW LEVEL SECURITY; CREATE VIEW mine AS TABLE notes"
    )
    assert archive.sql("TABLE notes") == [{"n": 1}]
    assert archive.export_table("mine", io.BytesIO()) == 1
    reader = archive.allow_reader("secret")
    with (
        pytest.raises(valdb.ValdbError, match="notes"),
        open_transaction(archive.engine) as connection,
    ):
        roles.set_local_role(connection, reader)
        connection.exec_driver_sql("TABLE notes")


def test_reader_role_can_read_all_tables_and_cannot_write(archive, owner_connection):
    reader = archive.allow_reader("secret")
    with psycopg.connect(owner_connection.info.dsn, user=reader, autocommit=True) as connection:
        for name in (*tables.metadata.tables, "residue_scores", "dataset_anomalies"):
            connection.execute(f"TABLE {name}")
        for statement in ("DELETE FROM entries", "SELECT lo_creat(-1)", "SELECT lo_create(0)"):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                connection.execute(statement)


@pytest.mark.parametrize(
    ("attributes", "role", "role_with_user_table"),
    [
        ("SUPERUSER", "pg_read_all_data", "pg_read_all_data"),
        ("CREATEROLE", "valdb_reader_{}", "{}"),
        ("NOCREATEROLE", "{}", "{}"),
    ],
)
def test_sql_uses_least_privileged_role_that_reads_user_tables(
    create_database, attributes, role, role_with_user_table
):
    url = create_database(migrated=False, name=(user := f"with_{attributes.lower()}"))
    with psycopg.connect(url) as connection:
        connection.execute(
            f"CREATE ROLE {user} LOGIN {attributes}; ALTER DATABASE {user} OWNER TO {user}"
        )
        connection.execute(f"CREATE SCHEMA AUTHORIZATION {user}")
    with valdb.Archive(url.replace("//valdb@", f"//{user}@")) as archive:
        assert archive.sql(f"SELECT user FROM {schema.VERSION_TABLE}") == [
            {"user": role.format(user)}
        ]
        with pytest.raises(valdb.ValdbError):
            archive.sql("DELETE FROM entries RETURNING 1")
        with archive.engine.begin() as connection:
            connection.exec_driver_sql("CREATE TABLE notes AS SELECT 1")
        assert archive.sql("SELECT user FROM notes") == [
            {"user": role_with_user_table.format(user)}
        ]
