"""Run one statement that a user wrote, read-only, and stream its rows."""

import re
import select
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Any, NamedTuple

import psycopg
from psycopg import pq, sql

from valdb.errors import ValdbError
from valdb.postgres.queries import (
    AnyConnection,
    driver,
)

NUMERIC_TYPES = ("int2", "int4", "int8", "float4", "float8", "numeric")

_FETCH_BATCH_ROWS = 2000
_COPY_BLOCK_BYTES = 1 << 18
_COMMENT_OR_QUOTED_OR_SEMICOLON = re.compile(
    rb"""(--[^\n]*|/\*.*?\*/|\b[eE]'(?:\\.|[^'\\])*'|'[^']*'|"[^"]*"|(\$\w*\$).*?\2)|;""", re.DOTALL
)


class RowStream(NamedTuple):
    columns: list[str]
    rows: Iterator[Sequence[Any]]


class QueryColumn(NamedTuple):
    name: str
    type: str
    """PostgreSQL's own short name, such as float4 or text[]; empty if it is not built in."""
    alias: str
    """A unique name for use in expressions, since `name` may repeat."""


class UserQuery:
    """One statement that returns rows. `connection` is a read-only snapshot."""

    def __init__(self, connection: AnyConnection, query: str) -> None:
        self._session = driver(connection)
        self._statement = query.encode(errors="replace")
        self.copied_row_count = 0
        # Preparing rejects a second statement, which could end the read-only transaction, and
        # names the columns even of an empty result.
        prepared = self._session.pgconn.prepare(b"", self._statement)
        if prepared.status != pq.ExecStatus.COMMAND_OK:
            raise psycopg.errors.error_from_result(prepared)
        description = self._session.pgconn.describe_prepared(b"")
        self.columns = [
            QueryColumn(
                (description.fname(index) or b"").decode(),
                _get_type_name(description.ftype(index)),
                f"c{index}",
            )
            for index in range(description.nfields)
        ]
        if not self.columns:
            raise ValdbError("queries are read-only, and this one returns no rows. Use SELECT.")

    @contextmanager
    def stream_rows(self) -> Iterator[RowStream]:
        batch_rows = _FETCH_BATCH_ROWS if psycopg.capabilities.has_stream_chunked() else 1
        with closing(self._session.cursor().stream(self._statement, size=batch_rows)) as rows:  # type: ignore[type-var]
            yield RowStream([column.name for column in self.columns], rows)

    @contextmanager
    def copy_as_csv(
        self, cell_expressions: Iterable[str], options: str, headings: Iterable[str] = ()
    ) -> Iterator[Iterator[bytes]]:
        """Yield an iterator of blocks of complete CSV rows, which must be read to the end.

        `cell_expressions` are SQL over the column aliases. `options` are options of COPY.
        """
        aliases = [column.alias for column in self.columns]
        names = (sql.Identifier(name).as_string() for name in headings or aliases)
        select_list = ", ".join(
            f"{cell} AS {name}" for cell, name in zip(cell_expressions, names, strict=True)
        )
        subquery = _COMMENT_OR_QUOTED_OR_SEMICOLON.sub(rb"\1", self._statement).decode()
        statement = (
            f"COPY (SELECT {select_list} FROM (\n{subquery}\n) AS result ({', '.join(aliases)})) "
            f"TO STDOUT (FORMAT csv, {options})"
        )
        self._session.execute("SET LOCAL datestyle = ISO; SET LOCAL extra_float_digits = 1")
        with self._session.cursor() as cursor, cursor.copy(statement.encode()):
            yield self._read_blocks()

    def _read_blocks(self) -> Iterator[bytes]:
        """Yield COPY data directly from libpq: psycopg's loop costs more per row than the query."""
        session = self._session.pgconn
        block = bytearray()
        while True:
            byte_count, row = session.get_copy_data(1)
            if byte_count > 0:
                block += row
                if len(block) > _COPY_BLOCK_BYTES:
                    yield bytes(block)
                    block.clear()
            elif byte_count == 0:
                select.select([session.socket], [], [])
                session.consume_input()
            else:
                break
        # Read the result before yielding again. If the caller raises while it is pending, psycopg
        # cancels a COPY that has ended, and the session can no longer roll back.
        self.copied_row_count = int(_get_final_result(session).command_tuples or 0)
        if block:
            yield bytes(block)


def _get_type_name(oid: int) -> str:
    type_info = psycopg.postgres.types.get(oid)
    return "" if type_info is None else type_info.name + "[]" * (oid == type_info.array_oid)


def _get_final_result(session: pq.abc.PGconn) -> pq.abc.PGresult:
    (result,) = iter(session.get_result, None)
    if result.status != pq.ExecStatus.COMMAND_OK:
        raise psycopg.errors.error_from_result(result)
    return result


def stream_query(connection: AnyConnection, query: str) -> AbstractContextManager[RowStream]:
    """Return a context with the rows of `query`. `connection` is a read-only snapshot."""
    return UserQuery(connection, query).stream_rows()
