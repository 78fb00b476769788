"""Before/after comparisons of any metric, adjusted for resolution and sequence clusters."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from math import exp
from typing import Any, NamedTuple

import numpy as np

from valdb.checks.declarations import ANOMALY_CUTOFF, BINS_PER_SCORE_UNIT
from valdb.checks.records import Metric
from valdb.checks.registry import CHECKS, Check
from valdb.errors import UsageError
from valdb.postgres.queries import (
    AnyConnection,
    fetch_dicts,
    fetch_rows,
    fetch_value,
    read_query,
)
from valdb.statistics.entry_columns import EntryColumns, load_entry_columns
from valdb.statistics.rate_ratios import (
    RateSample,
    compute_adjusted_ratio,
    compute_ratio_without_influential,
)
from valdb.structure.arrays import BoolArray, FloatArray, IntArray

MAX_SCANNED_RESIDUES = 5_000_000  # limit for a scan of per-residue scores

_COUNT_SCORED_RESIDUES = "SELECT coalesce(sum(scored), 0) FROM hbos_summaries WHERE distinct_chains"


def validate_cutoff(connection: AnyConnection, cutoff: float | None) -> None:
    """Reject a `cutoff` that needs too large a scan. Summaries hold counts in steps of 0.1."""
    if cutoff is None or not math.isfinite(cutoff):
        return
    below, above = (
        round_function(cutoff * BINS_PER_SCORE_UNIT) / BINS_PER_SCORE_UNIT
        for round_function in (math.floor, math.ceil)
    )
    if (
        cutoff not in (below, above)
        and fetch_value(connection, _COUNT_SCORED_RESIDUES) > MAX_SCANNED_RESIDUES
    ):
        nearest = " or ".join(dict.fromkeys(f"{bound:g}" for bound in (below, above)))
        raise UsageError(
            f"cutoff {cutoff}: an archive of over {MAX_SCANNED_RESIDUES:,} scored residues "
            f"is counted in steps of 0.1. Use {nearest}."
        )


MAX_INFLUENTIAL_ENTRIES = 2
_MAX_LOG_MARGIN = 100  # e-folds to either side; more could overflow

_GROUP_COLUMNS = ("method", "band", "software")
ADJUSTED_ERA_COLUMNS = (
    *(
        "measure",
        *_GROUP_COLUMNS,
        "entries_before",
        "entries_after",
        "proteins_before",
        "proteins_after",
    ),
    *("rate_before", "rate_after", "ratio", "adjusted", "adjusted_low", "adjusted_high", "reason"),
    *("ratio_without", "influential", "ungrouped", "scored_with", "version"),
)

_SELECT_ENTRY_NAMES = "SELECT id, name FROM entries WHERE id = ANY (:ids)"
_SELECT_T_QUANTILES = "SELECT ARRAY(SELECT t_quantile(unnest(CAST(:counts AS integer[])) - 1))"

_PACKED_CUTOFFS = (8, 9, 10)  # those with a column in `block_columns`
_EPOCH = date(1970, 1, 1)

TrendRow = dict[str, Any]


class RateDefinition(NamedTuple):
    """A rate: the mean distance of `column` from `ideal_value`, or its percentage of a total.

    Lower is always better.
    """

    title: str
    check: Check
    column: str
    """A column of `block_columns`. That of the anomalies is a format string for the cutoff."""
    total_column: str | None = None
    ideal_value: float = 0

    @property
    def provenance_columns(self) -> tuple[str, str]:
        """The columns with the parameter set and the version of `check`."""
        return str(self.check.parameter_set_column), f"{self.check.name}_version"


def _build_metric_rate(check: Check, metric: Metric) -> RateDefinition:
    title = metric.heading + (
        f", distance from {metric.ideal_value:g}" if metric.ideal_value or metric.is_signed else ""
    )
    return RateDefinition(title, check, metric.name, ideal_value=metric.ideal_value)


_CHECKS_BY_NAME = {check.name: check for check in CHECKS}
RATE_DEFINITIONS = {
    "anomalies": RateDefinition(
        "Residues with HBOS over {:g} (%)",
        _CHECKS_BY_NAME["hbos"],
        "distinct_over_{:.17g}",
        "distinct_scored",
    ),
    **{
        name: RateDefinition(
            f"{name.title()} per 100 residues",
            _CHECKS_BY_NAME["stereochemistry"],
            name,
            "checked_residues",
        )
        for name in ("errors", "warnings")
    },
    **{
        metric.name: _build_metric_rate(check, metric)
        for check in CHECKS
        for metric in check.metrics
    },
}


class _EntryGroup(NamedTuple):
    """The entries that are compared with each other, as indices into `EntryColumns`."""

    labels: dict[str, Any]
    indices: IntArray
    cluster_index: IntArray
    """Each entry's sequence cluster, numbered from 0."""


def compare_adjusted_eras(
    connection: AnyConnection,
    split: date,
    cutoff: float,
    measures: Collection[str],
    by_program: bool,
) -> list[TrendRow]:
    """Return a row per metric, method, band and provenance, and per program if `by_program`."""
    for name in set(measures) - set(RATE_DEFINITIONS):
        raise UsageError(f"{name}: no such measure. Choose from {', '.join(RATE_DEFINITIONS)}.")
    validate_cutoff(connection, cutoff)
    rates = {name: RATE_DEFINITIONS[name] for name in measures}
    group_names = _GROUP_COLUMNS if by_program else _GROUP_COLUMNS[:-1]
    columns = _load_rate_columns(connection, rates.values(), group_names, cutoff)
    is_after = columns.numbers["deposited"] >= (split - _EPOCH).days
    groups_by_provenance = {
        names: list(_group_entries(columns, (*group_names, *names)))
        for names in {rate.provenance_columns for rate in rates.values()}
    }
    rows = []
    for name, rate in rates.items():
        amount, exposure = _compute_rate_terms(columns, rate, cutoff)
        parameter_set, version = rate.provenance_columns
        for group in groups_by_provenance[rate.provenance_columns]:
            if comparison := _compare_era_samples(columns, group, amount, exposure, is_after):
                labels = group.labels
                provenance = {"scored_with": labels[parameter_set], "version": labels[version]}
                rows.append({"measure": name, "software": None} | labels | provenance | comparison)
    return _add_intervals_and_names(connection, rows)


def _load_rate_columns(
    connection: AnyConnection,
    rates: Collection[RateDefinition],
    group_names: Sequence[str],
    cutoff: float,
) -> EntryColumns:
    """Return the columns that `rates` need at `cutoff`, and the labels `group_names`."""
    names = {"entry_id", "resolution", "protein", "deposited"}
    for rate in rates:
        names.update(filter(None, (rate.column.format(cutoff), rate.total_column)))
    count_name = RATE_DEFINITIONS["anomalies"].column.format(cutoff)
    scanned_names = set() if cutoff in _PACKED_CUTOFFS else names & {count_name}
    provenance_names = (name for rate in rates for name in rate.provenance_columns)
    columns = load_entry_columns(
        connection, sorted(names - scanned_names), (*group_names, *provenance_names)
    )
    if scanned_names:
        entry_ids = columns.numbers["entry_id"]
        columns.numbers[count_name] = _count_residues_over(connection, cutoff, entry_ids)
    return columns


def _count_residues_over(
    connection: AnyConnection, cutoff: float, entry_ids: IntArray
) -> FloatArray:
    """Return the residues over `cutoff` in the distinct chains of `entry_ids`; NaN if unscored."""
    parameters = {"cutoff": float(cutoff)}
    (row,) = fetch_dicts(connection, read_query("counts_over_cutoff"), parameters, binary=True)
    scored_ids, counts = (np.frombuffer(packed or b"", ">i4") for packed in row.values())
    count_by_id = np.full(max(scored_ids.max(initial=0), entry_ids.max(initial=0)) + 1, np.nan)
    count_by_id[scored_ids] = counts
    return count_by_id[entry_ids]


def _group_entries(columns: EntryColumns, label_names: Sequence[str]) -> Iterator[_EntryGroup]:
    """Group the entries with a method, a resolution and a date by `label_names`, in their order."""
    numbers, labels = columns.numbers, [columns.labels[name] for name in label_names]
    (indices,) = np.nonzero(~np.isnan(numbers["resolution"] + numbers["deposited"]))
    if not len(indices):
        return
    shape = [len(column.labels) for column in labels]
    keys = np.ravel_multi_index([column.indices for column in labels], shape)[indices]
    # A stable sort of 16-bit keys is a radix sort.
    order = np.argsort(keys.astype(np.min_scalar_type(keys.max())), kind="stable")
    groups = np.split(indices[order], np.flatnonzero(np.diff(keys[order])) + 1)
    # Bands are disjoint ranges, so any resolution of each gives their order.
    method, band = (columns.labels[name].indices for name in ("method", "band"))
    resolution_by_band = {band[group[0]]: numbers["resolution"][group[0]] for group in groups}
    groups.sort(key=lambda group: (method[group[0]], resolution_by_band[band[group[0]]]))
    for group in groups:
        values = {
            name: column.labels[column.indices[group[0]]]
            for name, column in zip(label_names, labels, strict=True)
        }
        if values["method"] is not None:
            cluster_index = np.unique(numbers["protein"][group], return_inverse=True)[1]
            yield _EntryGroup(values, group, cluster_index)


def _compute_rate_terms(
    columns: EntryColumns, rate: RateDefinition, cutoff: float
) -> tuple[FloatArray, FloatArray]:
    """Return each entry's terms of the numerator and of the denominator of `rate`."""
    values = columns.numbers[rate.column.format(cutoff)].astype(float)
    if rate.total_column:
        return 100 * values, columns.numbers[rate.total_column].astype(float)
    return np.abs(values - rate.ideal_value), np.ones(len(values))


def _compare_era_samples(
    columns: EntryColumns,
    group: _EntryGroup,
    amount: FloatArray,
    exposure: FloatArray,
    is_after: BoolArray,
) -> TrendRow | None:
    """Return the before/after statistics of `group`; None if none of its entries has a value."""
    is_counted = np.isfinite(amount[group.indices]) & (exposure[group.indices] > 0)
    if not is_counted.any():
        return None
    is_after, numbers = is_after[group.indices], columns.numbers
    era_positions = [np.flatnonzero(is_counted & era) for era in (~is_after, is_after)]
    era_indices = [group.indices[positions] for positions in era_positions]
    samples = [
        RateSample(
            amount[indices],
            exposure[indices],
            numbers["resolution"][indices],
            group.cluster_index[positions],
        )
        for indices, positions in zip(era_indices, era_positions, strict=True)
    ]
    adjusted = compute_adjusted_ratio(*samples)
    ratio_without, influential = compute_ratio_without_influential(
        samples[0], samples[1], MAX_INFLUENTIAL_ENTRIES
    )
    rate_before, rate_after = (sample.rate for sample in samples)
    return {
        **{
            f"{name}_{era}": value
            for era, side in zip(("before", "after"), samples, strict=True)
            for name, value in (
                ("entries", len(side.exposure)),
                ("proteins", side.cluster_count),
                ("rate", side.rate),
            )
        },
        "ungrouped": int(np.count_nonzero(is_counted & (numbers["protein"][group.indices] < 0))),
        "ratio": rate_after / rate_before if rate_before and rate_after is not None else None,
        "adjusted": adjusted.ratio,
        "error": adjusted.log_standard_error,
        "reason": adjusted.reason,
        "ratio_without": ratio_without,
        "influential": [
            int(numbers["entry_id"][era_indices[side][index]]) for side, index in influential
        ],
    }


def _add_intervals_and_names(connection: AnyConnection, rows: list[TrendRow]) -> list[TrendRow]:
    """Return `rows` with 95% intervals for standard errors, and entry names for entry IDs."""
    min_cluster_counts = [min(row["proteins_before"], row["proteins_after"]) for row in rows]
    quantiles = fetch_value(connection, _SELECT_T_QUANTILES, {"counts": min_cluster_counts})
    ids = [entry_id for row in rows for entry_id in row["influential"]]
    names = dict(fetch_rows(connection, _SELECT_ENTRY_NAMES, {"ids": ids}))
    for row, quantile in zip(rows, quantiles, strict=True):
        error = row.pop("error")
        for end, sign in (("adjusted_low", -1), ("adjusted_high", 1)):
            margin = None if error is None else min(quantile * error, _MAX_LOG_MARGIN)
            row[end] = None if margin is None else row["adjusted"] * exp(sign * margin)
        row["influential"] = [names[entry_id] for entry_id in row["influential"]]
    return [{name: row[name] for name in ADJUSTED_ERA_COLUMNS} for row in rows]


DEFAULT_SPLIT_DATE = date(2017, 1, 1)


@dataclass(frozen=True)
class Trends:
    """The tables of `valdb trends`, each as a list of dictionaries."""

    datasets: list[dict[str, Any]]
    """The rows of `dataset_anomalies`."""
    split: date
    eras: list[dict[str, Any]]
    """The rows of `era_comparison`, at `split`."""
    lacking: dict[str, int]
    """PDB entries without a date, a resolution, a method, `any` of these, or a score; and `all`."""
    cutoff: float
    adjusted: list[dict[str, Any]]
    """Each metric before and after, as docs/trends.md describes; anomalies are over `cutoff`."""
    anomaly_support: list[dict[str, Any]]
    """The rows of the view of that name."""


def load_trends(
    connection: AnyConnection,
    split: date | None,
    cutoff: float | None,
    measures: Collection[str] | None = None,
    by_program: bool = False,
) -> Trends:
    """Return the trends at `split` and `cutoff` (default: the paper's) for `measures` (or all)."""
    uses_defaults = split is None and cutoff is None
    split, cutoff = split or DEFAULT_SPLIT_DATE, ANOMALY_CUTOFF if cutoff is None else cutoff
    adjusted = compare_adjusted_eras(
        connection, split, cutoff, measures or RATE_DEFINITIONS, by_program
    )
    source = "era_comparison" if uses_defaults else "compare_eras(:split, :cutoff)"
    parameters = {"split": split, "cutoff": float(cutoff)}
    (excluded_counts,) = fetch_dicts(connection, read_query("trend_exclusion_counts"))
    return Trends(
        fetch_dicts(connection, "SELECT * FROM dataset_anomalies"),
        split,
        fetch_dicts(connection, f"SELECT * FROM {source}", parameters),
        excluded_counts,
        cutoff,
        adjusted,
        fetch_dicts(connection, "SELECT * FROM anomaly_support"),
    )
