"""Render the dataset table and the before/after comparison as plain text."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

from valdb.report.table_formats import escape_control_characters, format_aligned_table
from valdb.statistics.trends import MAX_INFLUENTIAL_ENTRIES, RATE_DEFINITIONS, Trends


def format_trends(trends: Trends) -> str:
    count_columns = [
        "entries",
        "residues",
        *(f"{prefix}over_{cutoff}" for cutoff in (8, 9, 10) for prefix in ("", "pct_")),
    ]
    eras = [{**row, "cutoff": f"{row['cutoff']:g}"} for row in trends.eras]
    era_columns = ["entries_before", "entries_after", "pct_before", "pct_after"]
    excluded = trends.lacking
    lines = [
        "Residues with HBOS over 8, 9 and 10, by dataset:",
        *_format_columns(trends.datasets, ["dataset", *count_columns, "reference"]),
        "",
        f"Deposited before {trends.split} and since; the ratio is after over before, "
        "with its 95% interval:",
        *_format_columns(
            eras,
            [
                "method",
                "band",
                "cutoff",
                *era_columns,
                "ratio",
                "ratio_low",
                "ratio_high",
                "reference",
            ],
        ),
        "",
        *_format_adjusted_tables(trends),
        *_format_anomaly_support(trends),
        f"Excluded from the comparison: {excluded['any']:,} of {excluded['all']:,} PDB entries "
        f"({excluded['date']:,} without a deposition date, {excluded['resolution']:,} "
        f"without a resolution, {excluded['method']:,} without a method).",
    ]
    if excluded["score"]:
        lines.append(f"Without a scored residue: {excluded['score']:,}.")
    if not excluded["all"]:
        lines.append("The archive has no PDB entries yet. Add some with `valdb ingest`.")
    return "\n".join(lines)


def _format_adjusted_tables(trends: Trends) -> Iterator[str]:
    compared_rows = [
        row for row in trends.adjusted if row["entries_before"] and row["entries_after"]
    ]
    if compared_rows:
        yield "The same for each measure. Pairs are before, after; a ratio under 1 is better."
        yield "adjusted: at equal resolution, with a 95% interval whose unit is the protein."
        yield (
            f"without: the ratio without the {MAX_INFLUENTIAL_ENTRIES} entries that move it most.\n"
        )
    for metric_name, metric_rows in groupby(compared_rows, itemgetter("measure")):
        rows = list(metric_rows)
        provenances = {_format_provenance(row) for row in rows}
        cells = [_build_adjusted_cells(row, show_provenance=len(provenances) > 1) for row in rows]
        title = RATE_DEFINITIONS[metric_name].title.format(trends.cutoff)
        yield f"{title}, by {' and '.join(sorted(provenances))}:"
        yield from _format_columns(
            cells, [name for name in cells[0] if _should_show_column(name, cells)]
        )
        yield ""
    if any(row["ungrouped"] for row in compared_rows):
        yield "Entries that are in no protein count as one each, which may narrow an interval."
        yield "`valdb score` groups those that have a sequence.\n"


def _format_anomaly_support(trends: Trends) -> Iterator[str]:
    if trends.anomaly_support:
        yield "Residues with HBOS over 10 that the density supports, in entries with a fit:"
        counts = "entries", "anomalies", "pct_supported", "pct_unsupported"
        yield from _format_columns(trends.anomaly_support, ["method", "band", *counts, "reference"])
        yield ""


def _should_show_column(column: str, rows: list[dict[str, Any]]) -> bool:
    return column not in ("program", "scoring", "note") or any(row[column] for row in rows)


def _format_provenance(row: dict[str, Any]) -> str:
    return escape_control_characters(f"{row['scored_with']}, version {row['version']}")


def _build_adjusted_cells(row: dict[str, Any], show_provenance: bool) -> dict[str, Any]:
    return {
        "method": row["method"],
        "band": row["band"],
        "program": row["software"],
        "scoring": _format_provenance(row) if show_provenance else None,
        "entries": "{entries_before}, {entries_after}".format_map(row),
        "proteins": "{proteins_before}, {proteins_after}".format_map(row),
        "rates": "{rate_before:.3g}, {rate_after:.3g}".format_map(row),
        "ratio": row["ratio"],
        "adjusted": row["adjusted"],
        "low": row["adjusted_low"],
        "high": row["adjusted_high"],
        "without": row["ratio_without"],
        "influential": " ".join(row["influential"]) or None,
        "note": row["reason"] or "",
    }


def _format_columns(rows: list[dict[str, Any]], columns: list[str]) -> list[str]:
    return list(
        format_aligned_table(columns, ([row[name] for name in columns] for row in rows), decimals=2)
    )
