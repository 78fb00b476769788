"""Bulk loading of an entry's rows. NumPy columns are encoded without a loop over rows."""

import json
import struct
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from psycopg import Copy
from psycopg.adapt import PyFormat, Transformer
from sqlalchemy import REAL, Boolean, Connection, Integer, Numeric, SmallInteger, Table

from valdb.checks.records import TableRows
from valdb.postgres.queries import driver, execute_statement

_COPY_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_COPY_TRAILER = b"\xff\xff"
_NULL_FIELD_LENGTH = -1
_DTYPE_BY_SQL_TYPE = {REAL: ">f4", Integer: ">i4", SmallInteger: ">i2", Boolean: "?"}
_DIGITS_PER_COUNT = 10  # see sql/functions/unpacked.sql
_INSERT_TEMPLATE = """new_{table} AS (
    INSERT INTO {table} (entry_id, {columns})
    SELECT :entry_id, {columns} FROM json_populate_recordset(CAST(NULL AS {table}), :{table})
)"""


def copy_column_arrays(
    connection: Connection, table: Table, entry_id: int, columns: Mapping[str, NDArray[Any]]
) -> None:
    """Append `columns` to `table` as residue rows. NaN becomes NULL in every numeric type."""
    row_count = len(columns["position"])
    if row_count:
        columns = {"entry_id": np.broadcast_to(entry_id, row_count), **columns}
        rows = _encode_binary_rows(table, columns)
        with _open_copy(connection, table, columns, "binary") as copy:
            copy.write(b"".join([_COPY_HEADER, rows.data, _COPY_TRAILER]))


def copy_file_content(connection: Connection, table: Table, entry_id: int, content: bytes) -> None:
    """Append `content` to `table`. For a large file, COPY is over twice as fast as INSERT."""
    with _open_copy(connection, table, ("entry_id", "content"), "binary") as copy:
        copy.write(_COPY_HEADER + struct.pack(">hiii", 2, 4, entry_id, len(content)))
        copy.write(memoryview(content))
        copy.write(_COPY_TRAILER)


def copy_records(connection: Connection, table: Table, entry_id: int, rows: TableRows) -> None:
    """Append `rows` to `table`. All rows must have the same key order and array-valued keys."""
    if rows:
        with _open_copy(connection, table, ["entry_id", *rows[0]], "text") as copy:
            for values in _iter_row_values(table, rows):
                copy.write_row((entry_id, *values))


def insert_records(
    connection: Connection, entry_id: int, rows_by_table: Mapping[Table, TableRows]
) -> None:
    """Like `copy_records` for each of `rows_by_table`, but in one statement.

    This is several times faster for tables that get few rows. Each value is sent as the text that
    COPY would send.
    """
    transformer = Transformer(driver(connection))
    statements, parameters = [], dict[str, Any](entry_id=entry_id)
    for table, rows in rows_by_table.items():
        if not rows:
            continue
        columns, formats = ", ".join(rows[0]), [PyFormat.TEXT] * len(rows[0])
        statements.append(_INSERT_TEMPLATE.format(table=table.name, columns=columns))
        records = [
            dict(zip(rows[0], transformer.dump_sequence(values, formats), strict=True))
            for values in _iter_row_values(table, rows)
        ]
        parameters[table.name] = json.dumps(records, default=partial(str, encoding="utf-8"))
    if statements:
        execute_statement(connection, f"WITH {', '.join(statements)} SELECT", parameters)


def _iter_row_values(table: Table, rows: TableRows) -> Iterator[list[Any]]:
    """Yield the values of each of `rows`, with arrays formatted for their columns of `table`."""
    names = list(rows[0])
    array_indices = [i for i, name in enumerate(names) if isinstance(rows[0][name], np.ndarray)]
    for row in rows:
        values = list(row.values())
        for index in array_indices:
            values[index] = _format_counts(table, names[index], values[index])
        yield values


def _format_counts(table: Table, name: str, counts: NDArray[Any]) -> str:
    """Return `counts` as a packed numeric or an array literal, by the type of column `name`."""
    if isinstance(table.c[name].type, Numeric):
        return (f"%0{_DIGITS_PER_COUNT}d" * len(counts)) % tuple(counts[::-1].tolist()) or "0"
    return "{" + ",".join(map(str, counts.tolist())) + "}"


@contextmanager
def _open_copy(
    connection: Connection, table: Table, columns: Iterable[str], copy_format: str
) -> Iterator[Copy]:
    statement = f"COPY {table.name} ({', '.join(columns)}) FROM STDIN (FORMAT {copy_format})"
    with driver(connection).cursor() as cursor, cursor.copy(statement.encode()) as copy:
        yield copy


def _encode_binary_rows(table: Table, columns: Mapping[str, NDArray[Any]]) -> NDArray[np.uint8]:
    """Return `columns` as binary COPY rows.

    Rows are laid out at a fixed width; the padding of NULLs and short strings is then removed.
    """
    fields = {name: _encode_column(table, name, values) for name, values in columns.items()}
    layout: list[tuple[str, Any]] = [("field count", ">i2")]
    for name, (values, _) in fields.items():
        layout += [(f"{name} size", ">i4"), (name, values.dtype)]
    rows = np.empty(len(columns["position"]), layout)
    rows["field count"] = len(fields)
    is_used = np.ones(rows.nbytes, bool)
    field_masks = is_used.view(rows.dtype)
    for name, (values, length) in fields.items():
        rows[name], rows[f"{name} size"] = values, length
        if np.ndim(length):
            field_masks[name] = _build_byte_masks(values.dtype).take(length)
    return rows.view(np.uint8)[is_used]


@cache
def _build_byte_masks(dtype: np.dtype[Any]) -> NDArray[Any]:
    """Return items of `dtype` in which item n has its first n bytes set, and item -1 has none."""
    lengths = np.array([*range(dtype.itemsize + 1), _NULL_FIELD_LENGTH])
    return (np.arange(dtype.itemsize) < lengths[:, None]).view(dtype)[:, 0]


def _encode_column(table: Table, name: str, values: NDArray[Any]) -> tuple[NDArray[Any], Any]:
    """Return `values` in network byte order, and their field lengths in bytes (-1 for NULL)."""
    dtype = _DTYPE_BY_SQL_TYPE.get(type(table.c[name].type))
    if dtype is None:
        text = _encode_utf8(values)
        return text, np.strings.str_len(text)
    length, is_null = np.dtype(dtype).itemsize, np.isnan(values)
    if not is_null.any():
        return values.astype(dtype), length
    lengths = np.array([length, _NULL_FIELD_LENGTH], np.int32).take(is_null)
    return np.where(is_null, 0, values).astype(dtype), lengths


def _encode_utf8(texts: NDArray[np.str_]) -> NDArray[np.bytes_]:
    """Return `texts` as UTF-8. ASCII input is cast to bytes, which is many times faster."""
    characters = np.ascontiguousarray(texts).view(np.uint32)
    if characters.max() > 127:
        return np.strings.encode(texts)
    return characters.astype(np.uint8).view(f"S{texts.itemsize // 4}")
