"""Parsers for ID lists and --metadata tables, in the CSV dialects that spreadsheets export.

A --metadata table supplies methods, resolutions and dates that a file's header lacks.
"""

import csv
import io
import re
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache
from pathlib import Path, PurePath
from typing import Any

import charset_normalizer
from dateutil import parser

from valdb.errors import ValdbError, prefix_errors
from valdb.formats.files import STRUCTURE_EXTENSION_PATTERN, decompress_if_gzipped, read_file_bytes
from valdb.formats.header import EXPERIMENTAL_METHODS, find_method, is_plausible_date
from valdb.formats.identifiers import parse_id_from_file_name, parse_pdb_id

_ENTRY_HEADINGS = ("entry", "entry id", "pdb id", "pdbid", "pdb code", "pdb", "id")
_DELIMITERS = "\t;,|"
_MONTH_PATTERN = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_AUTOFORMATTED_ID_PATTERN = re.compile(
    rf"\d([.,]\d+)?E\+\d+|[1-9]\d?0{{4,}}([.,]0+)?|0?[1-9](-|\. ?){_MONTH_PATTERN}(-\d\d)?",
    re.IGNORECASE,
)

NumberedRow = tuple[int, dict[str, str]]
"""A line's number, and its cells by heading."""


METADATA_FIELDS = ("method", "resolution", "deposited", "released")
METADATA_DATE_FIELDS = METADATA_FIELDS[2:]
_MISSING_VALUE_MARKERS = ("", "-", "–", ".", "?", "na", "n/a", "#n/a", "nan", "none", "null")
_ANGSTROM_SUFFIX_PATTERN = re.compile(r"\s*[AÅ\N{ANGSTROM SIGN}]$")
_MAX_RESOLUTION_ANGSTROMS = 100  # the maximum in the PDB is 70

MetadataTable = dict[str, dict[str, Any]]
"""For each entry's name, the fields that the table fills in."""


def read_text_file(path: Path) -> str:
    """Return the text of `path`, which may be gzipped, in its detected encoding."""
    decoded = charset_normalizer.from_bytes(decompress_if_gzipped(read_file_bytes(path))).best()
    if decoded is None:
        raise ValdbError("not a text file. Save it as CSV.")
    return str(decoded)


def parse_table(text: str) -> list[NumberedRow] | None:
    """Return the rows of `text` below the first heading with an `entry` column, or None."""
    lines = list(io.StringIO(text, newline=None))
    for start, line in enumerate(lines[:100]):
        for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True):
            headings = [_normalize_heading(cell) for cell in line.split(delimiter)]
            if entry := next((name for name in _ENTRY_HEADINGS if name in headings), None):
                headings[headings.index(entry)] = "entry"
                return list(_iter_table_rows(lines, start + 1, delimiter, headings))
    return None


def parse_entry_cell(cell: str, line: int) -> str:
    """Return the entry name for `cell`: a PDB ID, a file name or a local model's name."""
    cell = cell.removeprefix("=").strip("\"'")  # spreadsheets quote text as ="1e10"
    if _AUTOFORMATTED_ID_PATTERN.fullmatch(cell):
        raise ValdbError(
            f"line {line}: {cell} looks like an ID such as 1e10 or 1mar that a spreadsheet turned "
            "into a number or a date. Format the column as text and type it again."
        )
    return parse_pdb_id(cell) or parse_id_from_file_name(cell) or cell


def read_id_list(path: Path, local_models: Container[str] = ()) -> list[str]:
    """Return the unique entry names in `path`, each a PDB ID or one of `local_models`.

    The file lists IDs or file names, one or more per line, or is a table with an `entry` column.
    """
    with prefix_errors(path):
        text = read_text_file(path)
        table = parse_table(text)
        cells = (
            _tokenize_id_list(text, local_models)
            if table is None
            else [(line, row["entry"]) for line, row in table]
        )
        ids = []
        for line, cell in cells:
            name = cell if cell in local_models else parse_entry_cell(cell, line)
            name = name if name in local_models else STRUCTURE_EXTENSION_PATTERN.sub("", name)
            if not parse_pdb_id(name) and name not in local_models:
                raise ValdbError(f"line {line}: {cell[:40]!r} is not a PDB ID or stored model.")
            ids.append(name)
        if not ids:
            raise ValdbError("the file lists no IDs. List one PDB ID or model name per line.")
        return list(dict.fromkeys(ids))


def read_metadata_table(path: Path, prefix: str = "") -> MetadataTable:
    """Return the --metadata table in `path`. Rows also match names that start with `prefix`."""
    with prefix_errors(path):
        rows = parse_table(read_text_file(path))
        if rows is None:
            raise ValdbError("no column named entry. Save it as CSV or TSV, with headings.")
        if not any(name in row for _, row in rows for name in METADATA_FIELDS):
            raise ValdbError(f"no rows with any of the columns {', '.join(METADATA_FIELDS)}.")
        date_orders = _infer_date_orders(
            row.get(name, "") for _, row in rows for name in METADATA_DATE_FIELDS
        )
        table: MetadataTable = {}
        for line, row in rows:
            entry = parse_entry_cell(row["entry"], line)
            fields = table.setdefault(entry, {})
            if not parse_pdb_id(stem := STRUCTURE_EXTENSION_PATTERN.sub("", entry)):
                table.setdefault(stem, fields)
            with prefix_errors(f"line {line}"):
                for name, value in _parse_metadata_row(row, date_orders).items():
                    if fields.setdefault(name, value) != value:
                        raise ValdbError(f"{entry} has another {name} on an earlier line.")
        for entry, fields in list(table.items()) if prefix else ():
            table.setdefault(PurePath(prefix, entry).as_posix(), fields)
        return table


def find_unmatched_rows(table: MetadataTable, names: Iterable[str | None]) -> tuple[str, ...]:
    """Return the rows of `table` that match none of `names`. Aliases share one fields object."""
    rows = {id(fields): entry for entry, fields in reversed(table.items())}
    matched = {id(table[name]) for name in names if name in table}
    return tuple(sorted(rows[row] for row in rows.keys() - matched))


def _normalize_heading(cell: str) -> str:
    """Return `cell` in lower case without its unit: `Resolution (Å)` becomes `resolution`."""
    return " ".join(re.sub(r"[(\[].*|[\"_]", " ", cell).lower().split())


def _iter_table_rows(
    lines: list[str], start: int, delimiter: str, headings: list[str]
) -> Iterator[NumberedRow]:
    for heading in ("entry", "method", "resolution", "deposited", "released"):
        if headings.count(heading) > 1:
            raise ValdbError(f"line {start}: two columns are named {heading}. Rename one.")
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            line = start + reader.line_num
            if any(cell.strip() for cell in cells[len(headings) :]):
                raise ValdbError(
                    f"line {line}: more cells than headings. Quote cells that hold {delimiter!r}."
                )
            row = dict(zip(headings, map(str.strip, cells), strict=False))
            if any(cell.count("\n") > 20 for cell in cells):
                raise ValdbError(f"line {line}: a quotation mark before it is never closed.")
            if (
                row.get("entry")
                and not row["entry"].startswith("#")
                and _normalize_heading(row["entry"]) != "entry"
            ):
                yield line, row
    except csv.Error as error:
        raise ValdbError(f"line {start + reader.line_num}: {error}.") from None


def _tokenize_id_list(text: str, local_models: Container[str]) -> list[tuple[int, str]]:
    tokens: list[tuple[int, str]] = []
    for line_number, line in enumerate(text.splitlines(), 1):
        if line.strip() in local_models:
            tokens.append((line_number, line.strip()))
        else:
            line_tokens = re.findall(r"\d,\d+E\+\d+|[^\s,;\"]+", line.partition("#")[0])
            tokens += [(line_number, token) for token in line_tokens if token != "="]
    return tokens


def _parse_metadata_row(row: dict[str, str], date_orders: tuple[bool, ...]) -> dict[str, Any]:
    cells = {
        name: row[name]
        for name in METADATA_FIELDS
        if row.get(name, "").lower() not in _MISSING_VALUE_MARKERS
    }
    fields: dict[str, Any] = {
        name: _parse_date(cells[name], date_orders)
        for name in METADATA_DATE_FIELDS
        if name in cells
    }
    fields["method"] = _parse_method(cells["method"]) if "method" in cells else None
    fields["resolution"] = _parse_resolution(cells.get("resolution", "0"))
    return {name: value for name, value in fields.items() if value}


def _parse_method(cell: str) -> str:
    if method := find_method(cell):
        return method
    raise ValdbError(
        f"unknown method {cell[:40]!r}. "
        f"Leave the cell empty, or use one of: {', '.join(EXPERIMENTAL_METHODS)}."
    )


def _parse_resolution(cell: str) -> float:
    with suppress(ValueError):
        value = float(_ANGSTROM_SUFFIX_PATTERN.sub("", cell).replace(",", "."))
        if 0 <= value <= _MAX_RESOLUTION_ANGSTROMS:
            return value
    raise ValdbError(f"{cell[:40]!r} is not a valid resolution. Use a value in Å, such as 2.5.")


def _infer_date_orders(cells: Iterable[str]) -> tuple[bool, ...]:
    """Return the values of `dayfirst` that are consistent with the dates in `cells`."""
    matches = (re.match(r"(\d\d?)([-/.])(\d\d?)\2\d\d", cell) for cell in cells)
    pairs = [(int(match[1]), match[2], int(match[3])) for match in matches if match]
    day_first = any(first > 12 or separator == "." for first, separator, _ in pairs)
    month_first = any(second > 12 for _, _, second in pairs)
    return (day_first,) if day_first != month_first else (True, False)


@lru_cache(50_000)
def _parse_date(cell: str, date_orders: tuple[bool, ...]) -> date:
    parsed_date = _try_parse_date(cell, date_orders)
    if parsed_date is None or not is_plausible_date(parsed_date):
        raise ValdbError(
            f"{cell[:40]!r} is not one clear date of the PDB's years. Write it as YYYY-MM-DD."
        )
    return parsed_date


def _try_parse_date(cell: str, date_orders: tuple[bool, ...]) -> date | None:
    """Return the date in `cell`, or None if it is invalid, incomplete or ambiguous."""
    with suppress(ValueError):
        return date.fromisoformat(cell)
    try:
        # Two defaults, so that a missing year, month or day gives two different dates.
        parsed_dates = {
            parser.parse(
                cell, default=default, dayfirst=day_first and not cell[:4].isdigit(), ignoretz=True
            ).date()
            for day_first in date_orders
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        }
    except (ValueError, ArithmeticError):
        return None
    if len(parsed_dates) != 1 or cell.isdigit():
        return None
    (parsed_date,) = parsed_dates
    is_future_two_digit_year = parsed_date > date.today() and str(parsed_date.year) not in cell
    return (
        parsed_date.replace(year=parsed_date.year - 100)
        if is_future_two_digit_year
        else parsed_date
    )
