"""Run SQL through psycopg alone: SQLAlchemy takes longer to import than most reads take to run.

Parameters are written as :name, as in `sqlalchemy.text`. A statement that is given no `parameters`
is sent unchanged. Every function also accepts SQLAlchemy's connection, and uses its transaction.
"""

import re
from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, cast

import psycopg
from psycopg.rows import RowFactory, dict_row, namedtuple_row, scalar_row, tuple_row

import valdb.sql

if TYPE_CHECKING:
    import sqlalchemy

Session: TypeAlias = psycopg.Connection[Any]
AnyConnection: TypeAlias = "Session | sqlalchemy.Connection"
QueryParameters: TypeAlias = Mapping[str, Any] | None

SQL_DIRECTORY = Path(valdb.sql.__file__).parent

_PARAMETER_PATTERN = re.compile(r"(?<![:\w]):(\w+)")


class Row(Protocol):
    """A named tuple, whose fields are the columns of a query."""

    def __getattr__(self, name: str) -> Any: ...


def driver(connection: AnyConnection) -> Session:
    """Return the psycopg connection of `connection`, which is in the same transaction."""
    if isinstance(connection, psycopg.Connection):
        return connection
    return cast(Session, connection.connection.driver_connection)


@cache
def read_query(name: str) -> str:
    """Return the text of sql/queries/`name`.sql."""
    return (SQL_DIRECTORY / "queries" / f"{name}.sql").read_text("utf-8")


@lru_cache
def _convert_placeholders(statement: str) -> str:
    return _PARAMETER_PATTERN.sub(r"%(\1)s", statement.replace("%", "%%"))


def execute_statement(
    connection: AnyConnection,
    statement: str,
    parameters: QueryParameters = None,
    *,
    row_factory: RowFactory[Any] = tuple_row,
    binary: bool = False,
) -> psycopg.Cursor[Any]:
    """Run `statement`, and return its cursor. `binary` is faster for large bytea results."""
    if parameters is not None:
        statement = _convert_placeholders(statement)
    cursor = driver(connection).cursor(row_factory=row_factory, binary=binary)
    return cursor.execute(statement.encode(), parameters)


def fetch_rows(
    connection: AnyConnection, statement: str, parameters: QueryParameters = None
) -> list[Any]:
    """Return the rows of `statement` as named tuples."""
    cursor = execute_statement(connection, statement, parameters, row_factory=namedtuple_row)
    return cursor.fetchall()


def fetch_dicts(
    connection: AnyConnection,
    statement: str,
    parameters: QueryParameters = None,
    *,
    binary: bool = False,
) -> list[dict[str, Any]]:
    """Return the rows of `statement` as dictionaries."""
    cursor = execute_statement(
        connection, statement, parameters, row_factory=dict_row, binary=binary
    )
    return cursor.fetchall()


def fetch_values(
    connection: AnyConnection, statement: str, parameters: QueryParameters = None
) -> list[Any]:
    """Return the first column of `statement`."""
    return execute_statement(connection, statement, parameters, row_factory=scalar_row).fetchall()


def fetch_value(
    connection: AnyConnection,
    statement: str,
    parameters: QueryParameters = None,
    *,
    binary: bool = False,
) -> Any:
    """Return the first value of the first row of `statement`, or None if it has no rows."""
    cursor = execute_statement(
        connection, statement, parameters, row_factory=scalar_row, binary=binary
    )
    return cursor.fetchone()
