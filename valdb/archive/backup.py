"""Backup of an archive, and restore into a database that contains no data."""

from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

from psycopg import sql
from sqlalchemy import CheckConstraint, ForeignKeyConstraint, UniqueConstraint

from valdb.archive import schema, tables
from valdb.errors import ValdbError, prefix_errors
from valdb.postgres.connection import (
    open_snapshot,
    open_temporary_engine,
    open_transaction,
)
from valdb.postgres.dumps import ClientPrograms
from valdb.postgres.locks import MessageCallback
from valdb.postgres.sessions import LOCK_TIMEOUT_SECONDS
from valdb.runtime.output import create_new_file

# PostgreSQL's default name for a constraint is TABLE_COLUMNS_SUFFIX.
_CONSTRAINT_SUFFIXES = {
    CheckConstraint: "check",
    ForeignKeyConstraint: "fkey",
    UniqueConstraint: "key",
}


def backup_archive(url: str, file: Path) -> None:
    """Write a consistent dump of `url` to `file`, atomically and readable only by its owner."""
    with open_temporary_engine(url) as engine, open_snapshot(engine) as connection:
        if schema.get_schema_revision(connection) is None:
            raise ValdbError(f"{file}: not written: that database holds no archive.")
    with create_new_file(file, private=True) as temporary_path, prefix_errors(file):
        ClientPrograms(url).write_dump(temporary_path)


def restore_archive(url: str, file: Path, on_message: MessageCallback | None = None) -> None:
    """Restore `file` into `url` in one transaction, then upgrade an older schema."""
    clients = ClientPrograms(url)
    with prefix_errors(file):
        if f" {schema.VERSION_TABLE} " not in clients.list_dump_contents(file):
            raise ValdbError("not a backup of an archive. Make one with `valdb db backup`.")
        clients.restore_dump(file, preamble_sql=_build_clear_script())
    with open_temporary_engine(url) as engine:
        schema.upgrade_schema(engine, on_message=on_message)
        with open_transaction(engine) as connection:
            connection.exec_driver_sql("ANALYZE")


def _build_clear_script() -> str:
    """Return clear_for_restore.sql, preceded by the settings that it reads."""
    sql_directory = files("valdb.sql")
    routines = {file.name.removesuffix(".sql") for file in (sql_directory / "functions").iterdir()}
    settings = {
        "relations": set(schema.list_schema_object_names()) - routines,
        "routines": routines,
        "table_parts": set(_list_table_parts()),
    }
    statements = [
        sql.SQL("SET LOCAL {} = {};").format(sql.Identifier("valdb", setting), " ".join(names))
        for setting, names in settings.items()
    ]
    statements.append(sql.SQL("SET LOCAL lock_timeout = {};").format(f"{LOCK_TIMEOUT_SECONDS}s"))
    script = (sql_directory / "clear_for_restore.sql").read_text("utf-8")
    return sql.Composed(statements).as_string() + script


def _list_table_parts() -> Iterator[str]:
    """Yield the names of the columns (TABLE.COLUMN), indexes and constraints in `tables`."""
    for table in tables.metadata.tables.values():
        yield f"{table.name}_pkey"
        yield from (str(index.name) for index in table.indexes)
        constraints = [(constraint, constraint.columns.keys()) for constraint in table.constraints]  # type: ignore[attr-defined]
        for column in table.columns:
            yield f"{table.name}.{column.name}"
            constraints += [(constraint, [column.name]) for constraint in column.constraints]
        for constraint, column_names in constraints:
            if suffix := _CONSTRAINT_SUFFIXES.get(type(constraint)):
                yield str(constraint.name or "_".join([table.name, *column_names, suffix]))
