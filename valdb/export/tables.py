"""Export a view or query as CSV, TSV, JSON Lines or Parquet, formatted by the server's COPY."""

import json
import re
from typing import BinaryIO

from valdb.errors import NotFoundError, ValdbError
from valdb.postgres.queries import (
    AnyConnection,
    fetch_values,
)
from valdb.postgres.user_queries import NUMERIC_TYPES, QueryColumn, UserQuery
from valdb.report.table_formats import FORMULA_PREFIXES, deduplicate_column_names, escape_formula
from valdb.runtime.output import Destination, infer_output_format, open_output

TABLE_FORMATS = ("csv", "tsv", "jsonl", "parquet")

_SELECT_VIEW_NAMES = "SELECT viewname FROM pg_views WHERE schemaname = current_schema() ORDER BY 1"
_NON_FINITE_LITERALS = (b"NaN", b"Infinity", b"-Infinity")
_FORMULA_PREFIX_CODES = ", ".join(str(ord(prefix)) for prefix in FORMULA_PREFIXES)


def export_table(
    connection: AnyConnection,
    view_or_query: str,
    output: Destination,
    format: str | None = None,
    *,
    force: bool = False,
) -> int:
    """Write the rows of `view_or_query` to `output`, and return the row count.

    `format` defaults to the extension of `output`. `force` replaces an existing file.
    """
    format = format or infer_output_format(output, TABLE_FORMATS, "csv")
    if format not in TABLE_FORMATS:
        raise ValdbError(f"{format}: no such format. Choose from {', '.join(TABLE_FORMATS)}.")
    query = UserQuery(connection, _resolve_statement(connection, view_or_query))
    with open_output(output, [format], force=force) as file:
        if format == "parquet":
            from valdb.export.parquet import write_parquet

            write_parquet(query, file)
        elif format == "jsonl":
            _write_json_lines(query, file)
        else:
            _write_delimited(query, file, "," if format == "csv" else "\t")
    return query.copied_row_count


def _resolve_statement(connection: AnyConnection, view_or_query: str) -> str:
    """Return the SQL statement for `view_or_query`, a view name or a query."""
    name = view_or_query.strip().lower()
    if not re.fullmatch(r"[\w.-]+", name):
        return view_or_query
    views = fetch_values(connection, _SELECT_VIEW_NAMES)
    if name not in views:
        raise NotFoundError(f"{name}: no such view. Give a query, or one of {', '.join(views)}.")
    return f'TABLE "{name}"'


def _write_delimited(query: UserQuery, file: BinaryIO, delimiter: str) -> None:
    """Write `query` as delimited text, escaping the values that spreadsheets would evaluate."""

    def build_cell_expression(column: QueryColumn) -> str:
        if column.type in (*NUMERIC_TYPES, "date"):
            return column.alias
        value = f"{column.alias}::text"
        is_formula = f"ascii({value}) IN ({_FORMULA_PREFIX_CODES})"
        return f"CASE WHEN {is_formula} THEN '''' || {value} ELSE {value} END"

    headings = [escape_formula(column.name) for column in query.columns]
    options = f"DELIMITER '{delimiter}', HEADER"
    with query.copy_as_csv(map(build_cell_expression, query.columns), options, headings) as blocks:
        file.writelines(blocks)


def _write_json_lines(query: UserQuery, file: BinaryIO) -> None:
    """Write `query` to `file` as JSON Lines.

    The server sends JSON values delimited by control characters that JSON cannot contain. The keys
    are added here, in parallel with the server; `row_to_json` would also write NaN as a string.
    """
    names = deduplicate_column_names([column.name for column in query.columns])
    keys = (json.dumps(name).replace("%", "%%") for name in names)
    line_template = ("{" + ",".join(f"{key}:%b" for key in keys) + "}\n").encode()

    def format_lines(block: bytes) -> bytes:
        values = block.replace(b"\2", b"").replace(b"\n", b"\1").split(b"\1")[:-1]
        if b"NaN" in block or b"Infinity" in block:
            values = [b"null" if value in _NON_FINITE_LITERALS else value for value in values]
        return line_template * (len(values) // len(names)) % tuple(values)

    options = "DELIMITER '\1', QUOTE '\2', NULL 'null'"
    with query.copy_as_csv(map(_build_json_expression, query.columns), options) as blocks:
        file.writelines(map(format_lines, blocks))


def _build_json_expression(column: QueryColumn) -> str:
    if column.type in NUMERIC_TYPES:
        return column.alias
    return f"to_json({column.alias})" if column.type == "text" else f"to_jsonb({column.alias})"
