"""A comparison of models as table rows, as JSON and as text."""

import textwrap
from collections.abc import Iterable
from typing import Any

from valdb.report.comparison import MIN_SIGNIFICANT_DIFFERENCE, ModelComparison, RankedModel
from valdb.report.interfaces import serialize_interfaces
from valdb.report.table_formats import escape_control_characters, format_aligned_table

_RESIDUE_ID_FIELDS = ("chain", "number", "insertion", "residue")
_SCORE_FIELDS = ("region", "quality", "qmeanbrane")
_LINE_WIDTH = 100
_MAX_PRINTED_ROWS = 5  # for each model


def build_ranking_rows(comparison: ModelComparison) -> list[dict[str, Any]]:
    return [
        {
            "rank": model.rank,
            "entry": model.entry,
            "total": model.total,
            "quality": model.quality,
            "qmeanbrane": model.qmeanbrane,
            "difference": model.difference,
            "matched": model.matched_count,
            "baseline": comparison.baseline.entry,
            "membrane_class": model.subject.report.membrane.membrane_class,
            "pct_over_10": model.subject.report.counts.compute_percent_over(10),
            "qmeanbrane_model": model.subject.report.qmeanbrane_model,
            "reason": model.reason,
            "errors": model.error_count,
            "clashscore": model.subject.report.measures["clashscore"],
            "shared": comparison.shared_count,
            "shared_quality": model.shared_quality,
            "violations": model.violation_count,
        }
        for model in comparison.ranking
    ]


def build_changed_segment_rows(candidate: RankedModel) -> list[dict[str, Any]]:
    return [
        {
            "entry": candidate.entry,
            "chain": segment.first.chain,
            "from": segment.first.label,
            "to": segment.last.label,
            "difference": segment.difference,
        }
        for segment in candidate.changed_segments
    ]


def build_residue_difference_rows(candidate: RankedModel) -> list[dict[str, Any]]:
    return [
        {
            **{
                name: getattr(match.residue, name) for name in (*_RESIDUE_ID_FIELDS, *_SCORE_FIELDS)
            },
            "difference": match.difference,
            **{
                f"baseline_{name}": getattr(match.baseline_residue, name, None)
                for name in _RESIDUE_ID_FIELDS
            },
        }
        for match in candidate.matches
    ]


def serialize_comparison(comparison: ModelComparison) -> list[dict[str, Any]]:
    """Return the JSON object of each model of `comparison`, best first."""
    return [
        {
            **row,
            "interfaces": serialize_interfaces(candidate.subject.report.interfaces),
            "residues": build_residue_difference_rows(candidate),
        }
        for row, candidate in zip(build_ranking_rows(comparison), comparison.ranking, strict=True)
    ]


def format_comparison(comparison: ModelComparison) -> str:
    baseline, rows = comparison.baseline, build_ranking_rows(comparison)
    ranks = [model.rank for model in comparison.ranking]
    for row in rows:
        if row["rank"] and ranks.count(row["rank"]) > 1:
            row["rank"] = f"{row['rank']}="
        row["clashscore"] = None if row["clashscore"] is None else round(row["clashscore"])
    # Names come last, because ColabFold's long names would push the scores off the screen.
    columns = ["rank", "total", "shared_quality", "quality", "difference", "errors", "clashscore"]
    lines = [
        f"Quality is the mean predicted lDDT, by model {baseline.subject.report.qmeanbrane_model}.",
        f"Differences are from {baseline.entry}.",
        *_format_rows([*columns, "membrane_class", "entry"], rows),
        *textwrap.wrap(comparison.describe_ranking(), _LINE_WIDTH),
    ]
    interface_rows = [
        row | {"area": round(row["area"]), "entry": model.entry}
        for model in comparison.ranking
        for row in serialize_interfaces(model.subject.report.interfaces[:_MAX_PRINTED_ROWS])
    ]
    if interface_rows:
        columns = ["quality", "area", "chain", "partner_chain", "entry"]
        lines += ["", "The largest interfaces, with their buried area in Å²:"]
        lines += _format_rows(columns, interface_rows)
    segment_rows = [
        row
        for model in comparison.ranking
        for row in build_changed_segment_rows(model)[:_MAX_PRINTED_ROWS]
    ]
    if segment_rows:
        lines += ["", f"Segments that differ by {MIN_SIGNIFICANT_DIFFERENCE} or more:"]
        lines += _format_rows(["difference", "chain", "from", "to", "entry"], segment_rows)
    return "\n".join(map(escape_control_characters, lines))


def _format_rows(columns: list[str], rows: list[dict[str, Any]]) -> Iterable[str]:
    cells = ([row[name] for name in columns] for row in rows)
    return format_aligned_table(columns, cells, decimals=3)
