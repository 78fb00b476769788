"""Render a `ModelDiff` as JSON, as text, and as the rows of its page."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from valdb.checks.records import SEVERITIES
from valdb.formats.messages import format_count
from valdb.report.as_json import serialize_findings
from valdb.report.diff import MetricChange, ModelDiff
from valdb.report.table_formats import escape_control_characters, format_aligned_table

CATEGORY_TITLES = {
    "new": "New",
    "fixed": "Fixed",
    "removed": "Removed with their atoms",
    "not_compared": "Not compared",
    "remaining": "Remaining",
}
_MAX_TEXT_ROWS = 12  # per category, unless `show_all` is set


def serialize_diff(diff: ModelDiff) -> dict[str, Any]:
    """Return the object that `diff --json` prints for `diff`."""
    return {
        "old_model": diff.old_name,
        "new_model": diff.new_name,
        **{category: _serialize_changes(diff, category) for category in CATEGORY_TITLES},
        "metrics": {
            name: {"old": metric.old, "new": metric.new, "change": metric.change}
            for name, metric in diff.metrics.items()
        },
        "notes": diff.notes,
    }


def format_diff(diff: ModelDiff, *, show_all: bool = False) -> str:
    """Return `diff` as text. Unless `show_all`, long lists are cut, and notes only counted."""
    metric_rows = [list(row.values()) for row in build_metric_rows(diff)]
    sections = (
        [f"{diff.old_name} → {diff.new_name}", format_diff_summary(diff), *diff.notes],
        format_aligned_table(["metric", "old", "new", "change", ""], metric_rows),
        *(_format_category(diff, category, show_all) for category in CATEGORY_TITLES),
    )
    paragraphs = ("\n".join(map(escape_control_characters, section)) for section in sections)
    return "\n\n".join(filter(None, paragraphs))


def format_diff_summary(diff: ModelDiff) -> str:
    """Return the number of findings in each category of `diff`, as one line."""
    counts = {category: len(getattr(diff, category)) for category in CATEGORY_TITLES}
    return "Findings: " + ", ".join(
        f"{count:,} {category.replace('_', ' ')}"
        for category, count in counts.items()
        if count or category in ("new", "fixed", "remaining")
    )


def format_category_heading(diff: ModelDiff, category: str) -> str:
    """Return the title of `category`, with its number of findings of each severity."""
    counts = Counter(change.finding.severity for change in getattr(diff, category))
    texts = (
        format_count(counts[severity], severity) for severity in SEVERITIES if counts[severity]
    )
    return f"{CATEGORY_TITLES[category]}: {', '.join(texts)}"


def build_metric_rows(diff: ModelDiff) -> list[dict[str, str]]:
    """Return the heading, both values, the change and its direction for each metric, as text."""
    return [_build_metric_row(change) for change in diff.metrics.values()]


def build_finding_rows(diff: ModelDiff, category: str) -> list[dict[str, str]]:
    """Return the severity, location, kind and message of each finding in `category`."""
    return [
        {
            "severity": row["severity"],
            "location": _format_location(row),
            "kind": row["kind"],
            "message": row["message"] + (f" [{row['reason']}]" if row["reason"] else ""),
        }
        for row in _serialize_changes(diff, category)
    ]


def _serialize_changes(diff: ModelDiff, category: str) -> list[dict[str, Any]]:
    """Return the findings in `category` as rows of the view `findings`, with the diff's fields."""
    changes = getattr(diff, category)
    rows = {
        model: iter(
            serialize_findings(
                report, [change.finding for change in changes if change.model == model]
            )
        )
        for model, report in (("old", diff.old_report), ("new", diff.new_report))
    }
    return [
        next(rows[model]) | {"model": model, "old_severity": old_severity, "reason": reason}
        for _, model, old_severity, reason in changes
    ]


def _build_metric_row(change: MetricChange) -> dict[str, str]:
    """Return the cells for `change`, whose difference is that of the printed values."""
    metric = change.metric

    def format_value(value: float | None, sign: str = "") -> str:
        return "–" if value is None else f"{value:{sign}z.{metric.decimals}f}".replace("-", "−")

    old, new = (value and round(value, metric.decimals) for value in (change.old, change.new))
    row = {"metric": metric.heading, "old": format_value(old), "new": format_value(new)}
    if old is None or new is None or old == new:
        return row | {"change": "", "direction": ""}
    growth = round(abs(new - metric.ideal_value) - abs(old - metric.ideal_value), metric.decimals)
    direction = "better" if growth < 0 else "worse" if growth > 0 else ""
    return row | {"change": format_value(new - old, "+"), "direction": direction}


def _format_location(row: dict[str, Any]) -> str:
    if row["chain"] is None:
        return "whole model"
    first = f"{row['chain']} {row['residue']} {row['first']}{row['first_insertion']}".lstrip()
    return first if row["residues"] == 1 else f"{first} to {row['last']}{row['last_insertion']}"


def _format_category(diff: ModelDiff, category: str, show_all: bool) -> Iterator[str]:
    if not (rows := build_finding_rows(diff, category)):
        return
    yield format_category_heading(diff, category)
    serious_rows = [row for row in rows if row["severity"] != "note"]
    listed_rows = rows if show_all else serious_rows[:_MAX_TEXT_ROWS]
    if listed_rows:
        headings = ["severity", "place", "kind", "finding"]
        yield from format_aligned_table(headings, [list(row.values()) for row in listed_rows])
    if len(serious_rows) > len(listed_rows):
        yield f"... and {len(rows) - len(listed_rows):,} more; --all lists everything."
