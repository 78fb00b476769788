"""Write the rows of a query as typed Parquet, one row group at a time."""

import io
import json
from collections.abc import Iterator
from itertools import chain
from typing import Any, BinaryIO

import pyarrow as pa
from pyarrow import compute, csv, parquet

from valdb.errors import ValdbError
from valdb.postgres.user_queries import QueryColumn, UserQuery
from valdb.report.table_formats import deduplicate_column_names

_ROW_GROUP_BYTES = 12_000_000  # in memory
_MAX_EXACT_FLOAT64_INTEGER = 2**53
_SCALAR_TYPES: dict[str, pa.DataType] = {
    "bool": pa.bool_(),
    "int2": pa.int16(),
    "int4": pa.int32(),
    "int8": pa.int64(),
    "float4": pa.float32(),
    "float8": pa.float64(),
    "text": pa.string(),
}
_TEMPORAL_TYPES: dict[str, pa.DataType] = {
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
}
_LIST_TYPES = {f"{name}[]": pa.list_(element) for name, element in _SCALAR_TYPES.items()}


def write_parquet(query: UserQuery, file: BinaryIO) -> None:
    """Write `query` to `file`. Types without a Parquet equivalent are written as text."""
    cells = (
        f"to_jsonb({column.alias})" if column.type in _LIST_TYPES else column.alias
        for column in query.columns
    )
    try:
        with query.copy_as_csv(cells, "DELIMITER ','") as blocks:
            _write_row_groups(query.columns, _iter_row_groups(query.columns, blocks), file)
    except pa.ArrowException as error:
        cause = str(error).partition("\n")[0][:200]
        raise ValdbError(f"Parquet cannot hold a value ({cause}). Cast it with ::text.") from None


def _write_row_groups(
    columns: list[QueryColumn], groups: Iterator[pa.Table], file: BinaryIO
) -> None:
    first_group = next(groups)
    names = deduplicate_column_names([column.name for column in columns])
    schema = pa.schema(
        list(zip(names, map(_choose_arrow_type, columns, first_group.columns), strict=True))
    )
    # Floating-point values rarely repeat, so dictionary encoding would only cost time.
    dictionary_columns: Any = [
        field.name for field in schema if not pa.types.is_floating(field.type)
    ]
    with parquet.ParquetWriter(
        file, schema, compression="zstd", use_dictionary=dictionary_columns
    ) as writer:
        for group in chain([first_group], groups):
            converted = list(map(_cast_column, group.columns, schema))
            writer.write_table(pa.Table.from_arrays(converted, schema=schema))


def _iter_row_groups(columns: list[QueryColumn], blocks: Iterator[bytes]) -> Iterator[pa.Table]:
    """Parse CSV `blocks` into at least one table, possibly empty. Lists and `numeric` stay text."""
    arrow_types = _SCALAR_TYPES | _TEMPORAL_TYPES
    types = {column.alias: arrow_types.get(column.type, pa.string()) for column in columns}
    parse_options = csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False)
    convert_options = csv.ConvertOptions(
        column_types=types,
        null_values=[""],
        true_values=["t"],
        false_values=["f"],
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
    )
    tables, byte_count = [pa.Table.from_batches([], pa.schema(types))], 0
    for block in blocks:
        if byte_count > _ROW_GROUP_BYTES:
            yield pa.concat_tables(tables)
            tables, byte_count = [], 0
        read_options = csv.ReadOptions(
            column_names=list(types), block_size=len(block) + 1, use_threads=False
        )
        tables.append(csv.read_csv(io.BytesIO(block), read_options, parse_options, convert_options))
        byte_count += tables[-1].get_total_buffer_size()
    yield pa.concat_tables(tables)


def _choose_arrow_type(column: QueryColumn, first_values: "pa.ChunkedArray[Any]") -> pa.DataType:
    """Return the output type of `column`, given its values in the first row group."""
    if column.type == "numeric" and _is_within_float64_precision(first_values):
        return pa.float64()
    arrow_type: pa.DataType = _LIST_TYPES.get(column.type, first_values.type)
    return arrow_type


def _is_within_float64_precision(numbers: "pa.ChunkedArray[Any]") -> bool:
    """Return whether all `numbers` are at most 2**53 in magnitude.

    Sums and percentages are. The packed counts of the summary tables, with hundreds of digits, are
    not.
    """
    max_magnitude: float | None = compute.max(compute.abs(numbers.cast(pa.float64()))).as_py()
    return not (max_magnitude or 0) > _MAX_EXACT_FLOAT64_INTEGER


def _cast_column(values: "pa.ChunkedArray[Any]", field: "pa.Field[Any]") -> Any:
    if values.type == field.type:
        return values
    if pa.types.is_list(field.type):
        return pa.array([text and json.loads(text) for text in values.to_pylist()], field.type)
    if not _is_within_float64_precision(values):
        raise pa.ArrowInvalid(f"{field.name} is too large for a double")
    return values.cast(field.type)
