"""Export the model half of a paper's "Table 1" as text, CSV or LaTeX."""

import io
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import groupby
from operator import attrgetter
from os import PathLike
from typing import Any

from valdb.checks.registry import STEREOCHEMISTRY_CHECK
from valdb.errors import ValdbError
from valdb.export.structures import load_export_subject
from valdb.report.model_statistics import Statistic, list_model_statistics
from valdb.report.subject import Subject
from valdb.report.table_formats import escape_control_characters, write_csv
from valdb.runtime.output import Destination, infer_output_format, open_output
from valdb.stereochemistry.contours import describe_contours

EXTENSION_BY_FORMAT = {"text": "txt", "csv": "csv", "latex": "tex"}

_CSV_COLUMNS = ("entry", "section", "statistic", "value", "count", "total", "reason", "contours")
# Every replacement works in plain LaTeX, with any font encoding.
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": "{`}"}
    | {"Å": r"\AA{}", "²": "$^2$", "°": r"$^\circ$", "β": r"$\beta$", "−": "$-$"}
)


def export_statistics(
    file: str | PathLike[str] | Subject,
    output: Destination,
    format: str | None = None,
    *,
    force: bool = False,
    **options: Any,
) -> None:
    """Write the model half of a paper's "Table 1".

    Args:
        file: A path, which is scored, or a `Subject`.
        output: A path or a binary stream.
        format: "text", "csv" or "latex"; by default, from the extension of `output`.
        force: Replace any existing `output`, except an input.
        options: The keywords of `assess`.

    Raises:
        ValdbError: If `output` may not be replaced, or if a stored entry's scores are stale.
    """
    extension = select_extension(output, format)
    subject = load_export_subject(file, output, extension, options, force=force)
    report = subject.report
    summary = report.get_summary_row(STEREOCHEMISTRY_CHECK.summary_tables[0])
    if summary.get("stereochemistry_version") != STEREOCHEMISTRY_CHECK.version:
        raise ValdbError(
            f"{report.entry}: its stereochemistry scores are missing or out of date. "
            "Run `valdb score`, or give its file."
        )
    format_table = {"txt": _format_text, "csv": _format_csv, "tex": _format_latex}[extension]
    text = format_table(report.entry, summary["contours"], list_model_statistics(subject))
    with open_output(output, [extension], force=force) as stream:
        stream.write(text.encode(errors="replace"))


def select_extension(output: Destination, format: str | None) -> str:
    """Return the file extension of `format`, or if that is None, the one of `output`."""
    if format is None:
        return infer_output_format(output, EXTENSION_BY_FORMAT.values(), "txt")
    if format not in EXTENSION_BY_FORMAT:
        raise ValdbError(f"{format}: no such format. Choose from {', '.join(EXTENSION_BY_FORMAT)}.")
    return EXTENSION_BY_FORMAT[format]


def _format_text(entry: str, contours_name: str, statistics: Sequence[Statistic]) -> str:
    cells = list(_iter_cells(statistics, indent="  "))
    width = max(len(title) for title, _ in cells)
    rows = (f"{title:{width}}  {value}".rstrip() for title, value in cells)
    lines = [entry, "", *rows, "", _format_footnote(contours_name)]
    return "".join(f"{escape_control_characters(line)}\n" for line in lines)


def _format_csv(entry: str, contours_name: str, statistics: Sequence[Statistic]) -> str:
    rows = (
        [
            *(entry, row.section, row.title),
            None if row.value is None else Decimal(f"{row.value:z.{row.decimals}f}"),
            *(row.numerator, row.denominator),
            row.reason if row.value is None else None,
            contours_name,
        ]
        for row in statistics
    )
    write_csv(stream := io.StringIO(), _CSV_COLUMNS, rows)
    return stream.getvalue()


def _format_latex(entry: str, contours_name: str, statistics: Sequence[Statistic]) -> str:
    rows = (
        rf"\quad {_escape_latex(title)} & {_escape_latex(value)} \\"
        if value
        else rf"{_escape_latex(title)} & \\"
        for title, value in _iter_cells(statistics)
    )
    footnote = _escape_latex(_format_footnote(contours_name))
    lines = [
        *(r"\begin{tabular}{lr}", r"\hline", rf" & {_escape_latex(entry)} \\", r"\hline"),
        *rows,
        r"\hline",
        rf"\multicolumn{{2}}{{p{{8cm}}}}{{\footnotesize {footnote}}} \\",
        r"\end{tabular}",
    ]
    return "".join(f"{line}\n" for line in lines)


def _iter_cells(statistics: Sequence[Statistic], indent: str = "") -> Iterator[tuple[str, str]]:
    """Yield each row's title and value, and before each section its heading, without a value."""
    for section, rows in groupby(statistics, attrgetter("section")):
        yield section, ""
        yield from ((indent + row.title, _format_value(row)) for row in rows)


def _format_value(row: Statistic) -> str:
    if row.value is None:
        return f"n/a ({row.reason})"
    counts = f" ({row.numerator:,} of {row.denominator:,})" if row.denominator else ""
    return f"{row.value:z,.{row.decimals}f}{counts}".replace("-", "−")


def _format_footnote(contours_name: str) -> str:
    return (
        f"Ramachandran and rotamer percentages are by {describe_contours(contours_name)}. "
        "Rama-Z and CaBLAM are by valdb's own tables."
    )


def _escape_latex(text: str) -> str:
    """Return `text` as LaTeX source that typesets it literally."""
    return escape_control_characters(text).translate(_LATEX_ESCAPES).replace("--", "-{}-{}")
