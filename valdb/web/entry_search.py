"""Search, filter, sort and paginate the archive's entries."""

import re
from datetime import date
from typing import Any, NamedTuple

from sqlalchemy import Connection, CursorResult, TextClause, text

from valdb.archive import datasets, references
from valdb.checks.declarations import ANOMALY_CUTOFF
from valdb.errors import NotFoundError, UsageError
from valdb.formats.header import find_method
from valdb.formats.identifiers import normalize_entry_name
from valdb.postgres.queries import read_query
from valdb.statistics.trends import RATE_DEFINITIONS, validate_cutoff
from valdb.structure.amino_acids import RESIDUE_TYPES
from valdb.web.parameters import (
    FEATURE_LABELS,
    FEATURE_NAMES,
    METRICS_BY_NAME,
    NOT_STATED,
    WWPDB_FILTER_LABELS,
    SearchQuery,
)
from valdb.web.protein_pages import search_entry_ids


class SearchMetric(NamedTuple):
    """A per-entry value that a search filters on and shows as the column `measure`."""

    term_name: str
    """The argument of `get_term` that defines the metric."""
    title: str
    decimals: int
    residues_title: str | None
    rows_sql: str
    """Selects `entry_id`, `measure` and `measure_residues` of the entries with a value.

    It may refer to the columns that `block_entries` and `packed_entry_metrics` share.
    """
    counted_chains: str | None = "copies of a chain once, as the trends do"
    """Describes the chains that the value counts; None for all chains."""


def list_search_metrics(search: SearchQuery) -> list[SearchMetric]:
    """Return the metrics that `search` requests. All filter the list; the first is displayed."""
    metrics = []
    if search.residue:
        rows_sql = _build_anomaly_rate_sql(
            "anomalies_by_type, :residue", "packed_count(scored_by_type, :residue)"
        )
        metrics.append(
            SearchMetric("hbos", f"HBOS anomalies, % of {search.residue}", 2, "Anomalies", rows_sql)
        )
    if search.feature:
        title = f"Anomalies, rare {FEATURE_LABELS[search.feature]}, %"
        rows_sql = _build_anomaly_rate_sql("anomalies_by_feature, :feature", "scored")
        metrics.append(SearchMetric("hbos", title, 2, "Anomalies", rows_sql))
    if search.region:
        rows_sql = """
            SELECT entry_id, total / scored AS measure, scored AS measure_residues
            FROM region_summaries WHERE region = :region
        """
        metrics.append(
            SearchMetric(
                "qmeanbrane",
                f"Predicted lDDT, {search.region}",
                3,
                f"Residues, {search.region}",
                rows_sql,
            )
        )
    if search.wwpdb:
        column = f"distinct_{search.wwpdb}"
        rows_sql = _build_column_sql(f"nullif({column}, 0)", column)
        title = f"Residues {WWPDB_FILTER_LABELS[search.wwpdb]}"
        metrics.append(SearchMetric("hbos", title, 0, None, rows_sql))
    if search.fitted_anomalies:
        rows_sql = """
            SELECT entry_id, percent(supported_anomalies, anomalies) AS measure,
                   anomalies AS measure_residues
            FROM density_summaries WHERE anomalies > 0
        """
        metrics.append(
            SearchMetric(
                "support",
                "Anomalies supported by density, %",
                0,
                "Anomalies",
                rows_sql,
                counted_chains=None,
            )
        )
    if search.cutoff is not None:
        label = f"HBOS over {search.cutoff:g}"
        rows_sql = (
            _build_column_sql("percent(distinct_over_10, distinct_scored)", "distinct_over_10")
            if search.cutoff == ANOMALY_CUTOFF
            else read_query("rates_over_cutoff")
        )
        metrics.append(SearchMetric("hbos", f"{label}, %", 2, "Anomalies", rows_sql))
    if search.measure:
        metrics.append(_build_entry_metric(search.measure))
    if search.dataset and not metrics:
        rows_sql = read_query("dataset_rates")
        title, chains = "HBOS over 10, %", "the dataset’s chains, as Figure 1 does"
        metrics.append(SearchMetric("hbos", title, 2, "Anomalies", rows_sql, counted_chains=chains))
    return metrics


def _build_entry_metric(name: str) -> SearchMetric:
    """Return the search metric for the entry-level metric or finding count `name`."""
    if metric := METRICS_BY_NAME.get(name):
        term_name, title, decimals = name, metric.heading, metric.decimals
        rows_sql = _build_column_sql(name, "residues")
    else:
        term_name, title, decimals = "severity", RATE_DEFINITIONS[name].title, 2
        rows_sql = _build_column_sql(f"percent({name}, checked_residues)", "checked_residues")
    return SearchMetric(term_name, title, decimals, None, rows_sql, counted_chains=None)


def _build_column_sql(expression: str, count_column: str) -> str:
    """Return the `rows_sql` of `expression`, which is on the columns of the searched entry."""
    return f"""
        SELECT entry_id, {expression} AS measure, {count_column} AS measure_residues
        WHERE {expression} IS NOT NULL
    """


def _build_anomaly_rate_sql(count_arguments: str, denominator: str) -> str:
    """Return SQL for `packed_count(count_arguments)` as a percentage of `denominator`."""
    return f"""
        SELECT entry_id, percent(anomalies, {denominator}) AS measure, anomalies AS measure_residues
        FROM (SELECT entry_id WHERE distinct_over_10 > 0) AS searched
        JOIN hbos_summaries USING (entry_id),
        LATERAL (SELECT packed_count({count_arguments})) AS counted (anomalies)
        WHERE distinct_chains AND over_10 > 0 AND anomalies > 0
    """


SEARCH_RESULT_COLUMNS = (
    *("entry", "title", "method", "resolution", "deposited", "released", "obsolete"),
    *("residues", "scored", "over_8", "over_9", "over_10", "pct_over_10", "reference"),
    *("membrane_class", "qmeanbrane", "qmeanbrane_model", "errors", "warnings", "quality"),
    *("status", "status_reason"),
)

_PAGING_PARAMETERS = {"sort", "order", "page", "per_page"}
_SEARCH_TERM_PATTERN = re.compile(r'"([^"]+)"|([^\s,"]+)')  # a quoted phrase or a word
_PATTERNS_SQL = "ARRAY(SELECT lower(unnest(CAST(:words AS text[]))))"
_CONDITION_BY_PARAMETER = {
    # All words must be in the title, or in the description of one molecule. `strpos` rejects most
    # entries faster than LIKE. Subqueries are evaluated once, even in a prepared statement.
    "q": f"""(
        entry = :exact OR entry_id IN (SELECT unnest(CAST(:matching_entry_ids AS integer[])))
        OR strpos(search_text, (SELECT lower(:longest_word))) > 0 AND (
            :is_single_word OR search_text LIKE ALL ({_PATTERNS_SQL}) AND EXISTS (
                SELECT FROM string_to_table(search_text, chr(31)) AS part
                WHERE part LIKE ALL ({_PATTERNS_SQL})
            )
        )
    )""",
    "scope": "scope = :scope",
    "method": "method IN (:method, :standard_method)",
    "band": "band = :band",
    "resolution_from": "resolution >= :resolution_from",
    "resolution_under": "resolution < :resolution_under",
    "deposited_from": "deposited >= :deposited_from",
    "deposited_before": "deposited < :deposited_before",
    "dated": "deposited IS NOT NULL",
    "year": "deposited BETWEEN :new_year AND :year_end",
    "membrane_class": "membrane_class = :membrane_class",
    "software": "software = :software",
    "contours": "contours = :contours",
    "stereochemistry_version": "stereochemistry_version = :stereochemistry_version",
    "reference": "reference = :reference",
    "hbos_version": "hbos_version = :hbos_version",
    "qmeanbrane_model": "qmeanbrane_model = :qmeanbrane_model",
    "qmeanbrane_version": "qmeanbrane_version = :qmeanbrane_version",
    "density_data": "density_data = :density_data",
    "density_version": "density_version = :density_version",
}


class SearchPage(NamedTuple):
    total: int
    entries: list[dict[str, Any]]
    """The rows of the requested page."""


def is_archive_empty(connection: Connection) -> bool:
    return connection.execute(text("SELECT FROM entries LIMIT 1")).first() is None


def load_search_page(connection: Connection, search: SearchQuery) -> SearchPage:
    """Return the number of entries that match `search`, and the rows of `search.page`."""
    _validate_filter_names(connection, search)
    filter_clause, values = _build_filter_clause(connection, search)
    # A filter is evaluated once. Without one, two passes are faster, since indexes can serve them.
    materialization = "NOT MATERIALIZED" if values.keys() <= _PAGING_PARAMETERS else "MATERIALIZED"
    order_clause = _build_order_clause(search)
    sort_columns = ", ".join(sorted({"entry_id", "entry", *_get_sort_keys(search)}))
    ids_sql = f"""
        WITH matching AS {materialization} (SELECT {sort_columns} {filter_clause})
        SELECT (SELECT count(*) FROM matching),
               ARRAY(SELECT entry_id FROM matching {order_clause} LIMIT :limit OFFSET :offset)
    """
    pagination = {"limit": search.per_page, "offset": (search.page - 1) * search.per_page}
    total, ids = connection.execute(text(ids_sql), values | pagination).one()
    page_query = _build_result_query(search, "entry_id = ANY (:ids)")
    rows = connection.execute(page_query, values | {"ids": ids}).mappings()
    return SearchPage(total, list(map(dict, rows)))


def stream_search_results(connection: Connection, search: SearchQuery) -> CursorResult[Any]:
    """Return a server-side cursor over all entries that match `search`."""
    _validate_filter_names(connection, search)
    filter_clause, values = _build_filter_clause(connection, search)
    query = _build_result_query(search, f"entry_id IN (SELECT entry_id {filter_clause})")
    return connection.execute(query, values, execution_options={"yield_per": 2000})


def _validate_filter_names(connection: Connection, search: SearchQuery) -> None:
    """Raise `UsageError` for an unknown dataset or reference, which would match no entry."""
    for parameter, look_up in (
        ("dataset", datasets.require_dataset),
        ("reference", references.load_reference),
    ):
        if name := getattr(search, parameter):
            try:
                look_up(connection, name)
            except NotFoundError as error:
                raise UsageError(f"{parameter}: {error}") from error


def _build_filter_clause(connection: Connection, search: SearchQuery) -> tuple[str, dict[str, Any]]:
    """Return the FROM and WHERE clauses of `search`, and their bound values.

    Only constants and validated enumerations are interpolated into the SQL.
    """
    values = search.get_non_default_values()
    conditions = {name: sql for name, sql in _CONDITION_BY_PARAMETER.items() if name in values}
    if search.q:
        words = [
            normalize_entry_name("".join(groups))
            for groups in _SEARCH_TERM_PATTERN.findall(search.q)
        ]
        literals = (re.sub(r"[\\%_]", r"\\\g<0>", word) for word in words)
        values["words"] = [f"%{literal}%" for literal in literals]
        values["is_single_word"] = len(words) == 1
        values["longest_word"] = max(words, key=len, default="")
        values["exact"] = normalize_entry_name(search.q.strip())
        values["matching_entry_ids"] = search_entry_ids(connection, search.q)
    if search.method:
        values["standard_method"] = find_method(search.method) or search.method
    for name in ("method", "software"):
        if values.get(name) == NOT_STATED:
            conditions[name] = f"{name} IS NULL"
    if search.year:
        values |= {"new_year": date(search.year, 1, 1), "year_end": date(search.year, 12, 31)}
    if search.reference and not search.dataset:  # a dataset counts unscored entries too
        conditions["scored"] = "scored > 0"
    if search.residue:
        values["residue"] = RESIDUE_TYPES.index(search.residue)
    if search.feature:
        values["feature"] = FEATURE_NAMES.index(search.feature)
    validate_cutoff(connection, search.cutoff)
    joins = [_build_metric_join(search)]
    for metric in list_search_metrics(search)[1:]:
        conditions[metric.title] = (
            f"entry_id IN (SELECT others.entry_id FROM ({metric.rows_sql}) AS others)"
        )
    if search.dataset:
        joins.append(read_query("in_dataset"))
    where = " AND ".join(conditions.values()) or "true"
    return "\n".join(["FROM block_entries", *joins, f"WHERE {where}"]), values


def _build_result_query(search: SearchQuery, condition: str) -> TextClause:
    """Return the query for the sorted result rows of the entries that meet `condition`."""
    columns = [*SEARCH_RESULT_COLUMNS]
    columns += ("measure", "measure_residues") if list_search_metrics(search) else ()
    return text(f"""
        SELECT {", ".join(columns)} FROM packed_entry_metrics {_build_metric_join(search)}
        WHERE {condition} {_build_order_clause(search)}
    """)


def _build_metric_join(search: SearchQuery) -> str:
    """Return the join that adds the displayed metric of `search`, if it has one."""
    metrics = list_search_metrics(search)
    return f"JOIN LATERAL ({metrics[0].rows_sql}) AS measured USING (entry_id)" if metrics else ""


def _get_sort_keys(search: SearchQuery) -> tuple[str, ...]:
    if search.sort == "measure" and not list_search_metrics(search):  # no metric to sort by
        return ("entry",)
    return ("errors", "warnings") if search.sort == "errors" else (search.sort,)


def _build_order_clause(search: SearchQuery) -> str:
    if search.sort == "entry":
        return f"ORDER BY {'entry = :exact DESC, ' if search.q else ''}entry {search.order}"
    keys = (f"{key} {search.order} NULLS LAST" for key in _get_sort_keys(search))
    return f"ORDER BY {', '.join(keys)}, entry"
