"""Rows of the archive-wide charts and tables, each with the URL that lists its entries."""

from collections.abc import Callable
from typing import Any, NamedTuple

from sqlalchemy import Connection, text

from valdb.hbos import ANOMALY_CUTOFF
from valdb.postgres.connection import load_query
from valdb.report.as_json import serialize_anomaly_counts
from valdb.report.model import AnomalyCounts
from valdb.statistics.published_results import PUBLISHED_COUNTS
from valdb.statistics.rate_ratios import MIN_SAMPLE_ENTRIES, TOO_FEW_ENTRIES
from valdb.statistics.trends import RATE_DEFINITIONS, compare_adjusted_eras, validate_cutoff
from valdb.web.parameters import (
    FEATURE_LABELS,
    METRICS_BY_NAME,
    NOT_STATED,
    AdjustedEraQuery,
    EraQuery,
)
from valdb.web.responses import build_url, format_method

ChartRow = dict[str, Any]

CHANGE_RESULTS = _IMPROVED, _WORSENED, NO_CLEAR_CHANGE = "improved", "worsened", "no clear change"

_SORT_DESCENDING = {"sort": "measure", "order": "desc"}
_SORT_PDB_ASCENDING = {"scope": "pdb", "sort": "measure"}
_PROVENANCE_COLUMNS = (
    "reference",
    "hbos_version",
    "qmeanbrane_model",
    "qmeanbrane_version",
    "contours",
    "stereochemistry_version",
    "density_version",
)


class StatisticView(NamedTuple):
    """A database view, and the mapping from its rows to entry searches."""

    view: str
    filter_columns: tuple[str, ...]
    """Columns of `view` that are also search parameters."""
    build_extra_parameters: Callable[[ChartRow], ChartRow]
    """Returns the remaining search parameters for a row."""

    def add_links(self, rows: list[ChartRow]) -> list[ChartRow]:
        """Add `href` and display labels to `rows`. `scoring` is empty unless provenances differ."""
        provenances = [
            {key: row[key] for key in _PROVENANCE_COLUMNS if row.get(key) is not None}
            for row in rows
        ]
        labels = [", version ".join(map(str, provenance.values())) for provenance in provenances]
        is_mixed = len(set(labels) - {""}) > 1
        for row, provenance, label in zip(rows, provenances, labels, strict=True):
            filters = {
                name: NOT_STATED if row[name] is None else row[name] for name in self.filter_columns
            }
            search = filters | (provenance if is_mixed else {}) | self.build_extra_parameters(row)
            row |= {"href": build_url("/entries", **search), "scoring": label if is_mixed else ""}
            row |= _build_row_labels(row)
        return rows


def _build_row_labels(row: ChartRow) -> ChartRow:
    """Return the display names of the method, resolution band and kind of `row`."""
    labels: ChartRow = {"method_name": format_method(row.get("method"))}
    if "band" in row:
        labels["band_name"] = f"{row['band'].replace('-', '–')} Å"
        program = f" with {row['program']}" if row.get("program") else ""
        labels["group_name"] = f"{labels['method_name']} at {labels['band_name']}{program}"
    if "resolution_from" in row:
        labels["band_name"] = "{resolution_from:g} to {resolution_under:g} Å".format_map(row)
    if "kind" in row:
        labels["kind_name"] = FEATURE_LABELS.get(row["name"], row["name"])
    return labels


def _build_anomaly_search(row: ChartRow) -> ChartRow:
    return {"scope": "pdb", "cutoff": f"{row.get('cutoff', ANOMALY_CUTOFF):g}", **_SORT_DESCENDING}


STATISTIC_VIEWS = {
    statistic.view: statistic
    for statistic in (
        StatisticView(
            "yearly_trend", ("method", "band", "year", "reference"), _build_anomaly_search
        ),
        StatisticView(
            "resolution_trend",
            ("method", "resolution_from", "resolution_under", "reference"),
            _build_anomaly_search,
        ),
        StatisticView(
            "anomaly_kinds",
            ("method", "band", "reference"),
            lambda row: {row["kind"]: row["name"], "scope": "pdb", **_SORT_DESCENDING},
        ),
        StatisticView(
            "region_qmeanbrane",
            ("membrane_class", "region", "qmeanbrane_model"),
            lambda row: _SORT_PDB_ASCENDING,
        ),
        StatisticView(
            "yearly_qmeanbrane",
            ("method", "year", "membrane_class", "region", "qmeanbrane_model"),
            lambda row: _SORT_PDB_ASCENDING,
        ),
        StatisticView(
            "wwpdb_totals",
            ("method", "reference"),
            lambda row: {"wwpdb": "compared", "scope": "pdb", **_SORT_DESCENDING},
        ),
        StatisticView(
            "anomaly_support",
            ("method", "band", "reference", "density_data"),
            lambda row: {"fitted_anomalies": "true", **_SORT_PDB_ASCENDING},
        ),
    )
}
ERA_VIEW = StatisticView(
    "era_comparison",
    ("method", "band", "reference"),
    lambda row: {"dated": "true", **_build_anomaly_search(row)},
)
DATASET_VIEW = StatisticView(
    "dataset_totals",
    ("dataset",),
    lambda row: {"reference": row["reference"], **_SORT_DESCENDING},
)
_MEAN_GROUP_COLUMNS = {
    "yearly": ("method", "band", "year"),
    "resolution": ("method", "resolution_from", "resolution_under"),
}
GEOMETRY_VIEWS, QUALITY_VIEWS, DENSITY_VIEWS = (
    [f"{grouping}_{topic}" for grouping in _MEAN_GROUP_COLUMNS]
    for topic in ("stereochemistry", "quality", "density")
)
API_VIEWS = (
    "dataset_anomalies",
    "hbos_histogram",
    *STATISTIC_VIEWS,
    *QUALITY_VIEWS,
    *DENSITY_VIEWS,
)

PUBLISHED_ROWS = [
    serialize_anomaly_counts(AnomalyCounts(name, *counts))
    for name, counts in PUBLISHED_COUNTS.items()
]


def load_view_rows(connection: Connection, view: str) -> list[ChartRow]:
    return _fetch_rows(connection, f"SELECT * FROM {view}")


def load_dataset_rows(connection: Connection) -> list[ChartRow]:
    return _fetch_rows(connection, load_query("dataset_table").text)


def load_era_rows(connection: Connection, query: EraQuery) -> list[ChartRow]:
    """Return the anomaly rates before and since `query.split`."""
    validate_cutoff(connection, query.cutoff)
    statement = "SELECT * FROM compare_eras(:split, :cutoff)"
    return _fetch_rows(connection, statement, split=query.split, cutoff=float(query.cutoff))


def load_linked_era_rows(connection: Connection, query: EraQuery) -> list[ChartRow]:
    """Return the era comparison with its search URLs and `result`. A small group has no ratio."""
    rows = load_era_rows(connection, query)
    for row in rows:
        if min(row["entries_before"], row["entries_after"]) < MIN_SAMPLE_ENTRIES:
            row |= dict.fromkeys(("ratio", "ratio_low", "ratio_high"))
            row["result"] = TOO_FEW_ENTRIES
        elif not (row["pct_before"] and row["pct_after"]):
            row["result"] = "a rate of 0 on a side"
        else:
            row["result"] = _classify_change(row["ratio_low"], row["ratio_high"])
    return _add_era_links(ERA_VIEW.add_links(rows), query)


def _classify_change(low: float | None, high: float | None) -> str:
    """Return the item of `CHANGE_RESULTS` for a ratio whose interval is `low` to `high`."""
    if low is None or high is None or low <= 1 <= high:
        return NO_CLEAR_CHANGE
    return _IMPROVED if high < 1 else _WORSENED


def load_adjusted_rows(connection: Connection, query: AdjustedEraQuery) -> list[ChartRow]:
    """Return the resolution-adjusted era comparison of `query.measure`."""
    return compare_adjusted_eras(
        connection, query.split, query.cutoff, [query.measure], query.by_program
    )


def load_linked_adjusted_rows(connection: Connection, query: AdjustedEraQuery) -> list[ChartRow]:
    """Return the adjusted rows with their search URLs and `result`."""
    rows = [
        row
        | dict(
            zip(
                RATE_DEFINITIONS[query.measure].provenance_columns,
                (row["scored_with"], row["version"]),
                strict=True,
            )
        )
        | {"program": query.by_program and (row["software"] or "no stated program")}
        | {"result": row["reason"] or _classify_change(row["adjusted_low"], row["adjusted_high"])}
        for row in load_adjusted_rows(connection, query)
    ]
    is_anomaly_rate = query.measure == "anomalies"
    search = (
        _build_anomaly_search({"cutoff": query.cutoff})
        if is_anomaly_rate
        else _build_worst_first_search(query.measure)
    )
    filters = ("method", "band", "software") if query.by_program else ("method", "band")
    statistic = StatisticView("adjusted_eras", filters, lambda _: {"dated": "true", **search})
    return _add_era_links(statistic.add_links(rows), query)


def _add_era_links(rows: list[ChartRow], query: EraQuery) -> list[ChartRow]:
    """Add `href_before` and `href_after` to `rows`, which must already have `href`."""
    for row in rows:
        row["href_before"] = f"{row['href']}&deposited_before={query.split}"
        row["href_after"] = f"{row['href']}&deposited_from={query.split}"
    return rows


def load_linked_means(connection: Connection, view: str, metric_name: str) -> list[ChartRow]:
    """Return the means of `metric_name` in `view`. `entries` counts the entries with a value."""
    filters = _MEAN_GROUP_COLUMNS[view.partition("_")[0]]
    statement = f"""
        SELECT {", ".join((*filters, *RATE_DEFINITIONS[metric_name].provenance_columns))},
               {metric_name} AS mean, n_{metric_name} AS entries,
               {METRICS_BY_NAME[metric_name].ideal_value} AS ideal_value
        FROM {view} WHERE n_{metric_name} > 0
    """
    statistic = StatisticView(view, filters, lambda _: _build_worst_first_search(metric_name))
    return statistic.add_links(_fetch_rows(connection, statement))


def select_distinct_counts(rows: list[ChartRow]) -> list[ChartRow]:
    """Return `rows` of `wwpdb_totals` with only the counts over distinct chains, unprefixed."""
    counts = "hbos_only", "both_flag", "wwpdb_only", "neither", "residues"
    return [
        {"method": row["method"], "entries": row["entries"]}
        | {name: row[f"distinct_{name}"] for name in counts}
        | {"reference": row["reference"]}
        for row in rows
    ]


def _build_worst_first_search(metric_name: str) -> ChartRow:
    """Return the search parameters that sort PDB entries by `metric_name`, worst first."""
    metric = METRICS_BY_NAME.get(metric_name)
    is_lowest_worst = metric is not None and (metric.ideal_value > 0 or metric.is_signed)
    return {
        "measure": metric_name,
        **_SORT_PDB_ASCENDING,
        **({} if is_lowest_worst else _SORT_DESCENDING),
    }


def _fetch_rows(connection: Connection, statement: str, **parameters: Any) -> list[ChartRow]:
    return [dict(row) for row in connection.execute(text(statement), parameters).mappings()]
