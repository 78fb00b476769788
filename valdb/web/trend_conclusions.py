"""The sentence that opens each trend page, from the rows of its charts."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import date
from math import inf
from operator import itemgetter
from typing import NamedTuple

from valdb.formats.messages import format_count
from valdb.statistics.rate_ratios import MIN_SAMPLE_ENTRIES, TOO_FEW_ENTRIES
from valdb.web.chart_data import CHANGE_RESULTS, NO_CLEAR_CHANGE, ChartRow

_MAX_NAMED_GROUPS = 3


class Conclusion(NamedTuple):
    subject: str
    clauses: Sequence[tuple[str, str]]
    """Each is a result, and the text that follows it. Empty if there are too few entries."""


def summarize_change(
    title: str, split: date, rows: Sequence[ChartRow], column: str, ratio_name: str = "ratio"
) -> Conclusion:
    """Summarize the `result` of the era comparisons `rows`, whose ratios are in `column`."""
    rows = sorted(rows, key=lambda row: -row["entries_before"] - row["entries_after"])
    clauses = []
    for result in CHANGE_RESULTS:
        names = [
            f"{_format_group(row)} ({ratio_name} {row[column]:.2f}{_format_influence(row)})"
            for row in rows
            if row["result"] == result
        ]
        if names:
            clauses.append((result, f"in {_join_names(names)}"))
    other_results = [row["result"] for row in rows if row["result"] not in CHANGE_RESULTS]
    is_all_too_few = set(other_results) <= {TOO_FEW_ENTRIES}
    if other_results and (clauses or not is_all_too_few):
        groups = format_count(len(other_results), "other group" if clauses else "group")
        clauses.append((TOO_FEW_ENTRIES if is_all_too_few else "no estimate", f"in {groups}"))
    start = split.year if (split.month, split.day) == (1, 1) else split
    return Conclusion(f"{title}, since {start}", clauses)


def summarize_resolution_trend(rows: Sequence[ChartRow]) -> Conclusion:
    """Compare each method's first resolution step with the last that is clearly higher, if any."""
    usable_rows = [
        row for row in rows if row["entries"] >= MIN_SAMPLE_ENTRIES and row["pct_high"] is not None
    ]
    clauses = []
    for steps in _group_rows(usable_rows, itemgetter("method", "scoring")):
        best, worst = steps[0], steps[-1]
        if best is worst:
            continue
        if higher_steps := [row for row in steps if row["pct_low"] > best["pct_high"]]:
            result, worst = "more frequent", higher_steps[-1]
        elif worst["pct_high"] < best["pct_low"]:
            result = "less frequent"
        else:
            result = "no clear change"
        first, last = (f"{row['pct_over_10']:.2f}% at {row['band_name']}" for row in (best, worst))
        clauses.append((result, f"in {_format_group(best, 'method_name')} ({first}, {last})"))
    return Conclusion("HBOS anomalies, as resolution worsens", clauses)


def summarize_anomaly_kinds(rows: Sequence[ChartRow]) -> Conclusion:
    """Name the residue type with the highest anomaly rate in each of the largest groups."""
    usable_rows = [
        row
        for row in rows
        if row["kind"] == "residue" and row["entries"] >= MIN_SAMPLE_ENTRIES and row["over_10"]
    ]
    groups = _group_rows(usable_rows, itemgetter("method", "band", "scoring"))
    top_rows = [max(group, key=itemgetter("pct_over_10")) for group in groups[:_MAX_NAMED_GROUPS]]
    return Conclusion(
        "The residue type with the highest rate of HBOS anomalies",
        [(row["name"], f"in {_format_group(row)} ({row['pct_over_10']:.2f}%)") for row in top_rows],
    )


def summarize_wwpdb_agreement(rows: Sequence[ChartRow]) -> Conclusion:
    """State how many of each method's anomalies wwPDB's reports flag too."""
    return Conclusion(
        "HBOS anomalies that wwPDB’s reports also flag",
        [
            (
                f"{row['distinct_both_flag']:,} of "
                f"{row['distinct_both_flag'] + row['distinct_hbos_only']:,}",
                f"in {_format_group(row, 'method_name')}",
            )
            for row in sorted(rows, key=lambda row: -row["entries"])
        ],
    )


def _format_influence(row: ChartRow) -> str:
    """Return a caveat if the influential entries of `row` make over half of its log ratio."""
    if not row.get("influential") or row["result"] == NO_CLEAR_CHANGE:
        return ""
    ratio, remainder = row["ratio"], row["ratio_without"]
    remainder = inf if remainder is None else remainder
    is_robust = remainder**2 <= ratio if ratio < 1 else remainder**2 >= ratio
    return "" if is_robust else f", mostly due to {_join_names(row['influential'])}"


def _group_rows(
    rows: Sequence[ChartRow], get_key: Callable[[ChartRow], object]
) -> list[list[ChartRow]]:
    """Group `rows` by `get_key`, in descending order of each group's largest entry count."""
    groups = defaultdict(list)
    for row in rows:
        groups[get_key(row)].append(row)
    return sorted(groups.values(), key=lambda group: -max(row["entries"] for row in group))


def _format_group(row: ChartRow, name_column: str = "group_name") -> str:
    return str(row[name_column]) + (f" [{row['scoring']}]" if row["scoring"] else "")


def _join_names(names: Sequence[str]) -> str:
    """Return `names` as an enumeration that counts those after the first `_MAX_NAMED_GROUPS`."""
    if len(names) > _MAX_NAMED_GROUPS:
        remainder = format_count(len(names) - _MAX_NAMED_GROUPS, "smaller group")
        names = [*names[:_MAX_NAMED_GROUPS], remainder]
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
