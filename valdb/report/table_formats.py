"""Write rows as an aligned table, CSV or JSON, with user text escaped for each format."""

import csv
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import chain, count, islice
from types import SimpleNamespace
from typing import Any, TextIO

CellRow = Sequence[Any]

FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
_WIDTH_SAMPLE_ROWS = 5000  # rows that set the column widths; later rows are streamed


def escape_control_characters(text: str) -> str:
    """Return `text` with its non-printable characters escaped, for safe terminal output."""
    if text.isprintable():
        return text
    return "".join(
        character if character.isprintable() else repr(character)[1:-1] for character in text
    )


def format_aligned_table(
    headings: CellRow, rows: Iterable[CellRow], decimals: int | None = None
) -> Iterator[str]:
    """Yield table lines. Numbers are right-aligned, floats have `decimals` digits, None is "-"."""

    def format_cell(value: Any) -> str:
        if isinstance(value, float) and decimals is not None:
            return f"{value:.{decimals}f}"
        return "-" if value is None else escape_control_characters(str(value))

    remaining_rows = iter(rows)
    sample_rows = list(islice(remaining_rows, _WIDTH_SAMPLE_ROWS))
    columns = list(zip(headings, *sample_rows, strict=True))
    widths = [max(len(format_cell(value)) for value in column) for column in columns]
    is_numeric = [
        any(isinstance(value, int | float | Decimal) for value in column) for column in columns
    ]
    for row in chain([headings, ["-" * width for width in widths]], sample_rows, remaining_rows):
        cells = zip(map(format_cell, row), widths, is_numeric, strict=True)
        yield "  ".join(
            text.rjust(width) if is_right_aligned else text.ljust(width)
            for text, width, is_right_aligned in cells
        ).rstrip()


def write_aligned_table(stream: TextIO, columns: CellRow, rows: Iterable[CellRow]) -> None:
    stream.writelines(f"{line}\n" for line in format_aligned_table(columns, rows))


def escape_formula(value: Any) -> Any:
    """Return `value`, prefixed with an apostrophe if a spreadsheet would run it as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_PREFIXES) else value


def deduplicate_column_names(columns: CellRow) -> list[str]:
    """Return `columns` with a numeric suffix on each repeated name."""
    names: list[str] = []
    for name in columns:
        numbered = (f"{name}_{number}" for number in count(2))
        unused_names = (
            candidate
            for candidate in numbered
            if candidate not in names and candidate not in columns
        )
        names.append(next(unused_names) if name in names else name)
    return names


def write_csv(stream: TextIO, columns: CellRow, rows: Iterable[CellRow]) -> None:
    """Write rows that end in LF, quoting any value that contains CR or LF."""

    def write_line(line: str) -> None:
        stream.write(line.removesuffix("\r\n") + "\n")

    # Before Python 3.13, csv quotes a line break only if it occurs in `lineterminator`.
    writer = csv.writer(SimpleNamespace(write=write_line), lineterminator="\r\n")
    writer.writerows(map(_format_csv_cell, row) for row in chain([columns], rows))


def _format_csv_cell(value: Any) -> Any:
    """Return `value` with formulas escaped. The elements of a list are joined with commas."""
    return escape_formula(", ".join(map(str, value)) if isinstance(value, list) else value)


def write_json(stream: TextIO, columns: CellRow, rows: Iterable[CellRow]) -> None:
    """Write `rows` to `stream` as a JSON array of objects keyed by `columns`."""
    keys = deduplicate_column_names(columns)
    separator = "["
    for row in rows:
        stream.write(f"{separator}\n{to_json(dict(zip(keys, row, strict=True)))}")
        separator = ","
    stream.write("[]\n" if separator == "[" else "\n]\n")


def to_json(value: Any) -> str:
    """Return `value` as JSON, with dates in ISO format and non-finite numbers as null."""
    try:
        return _JSON_ENCODER.encode(value)
    except ValueError:
        return json.dumps(
            json.loads(json.dumps(value, default=_to_json_value), parse_constant=lambda _: None)
        )


def _to_json_value(value: Any) -> Any:
    if isinstance(value, Decimal):
        return (
            int(value) if math.isfinite(value) and value.as_tuple().exponent == 0 else float(value)
        )
    if isinstance(value, bytes):
        return value.hex()
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


_JSON_ENCODER = json.JSONEncoder(default=_to_json_value, allow_nan=False)
