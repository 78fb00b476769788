"""Routes of the overview page and the trend pages."""

from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from sqlalchemy import Connection

from valdb.checks import declarations
from valdb.checks.records import Metric
from valdb.postgres.connection import load_query
from valdb.report.terms import get_term
from valdb.statistics.rate_ratios import MIN_SAMPLE_CLUSTERS, MIN_SAMPLE_ENTRIES
from valdb.statistics.trends import RATE_DEFINITIONS
from valdb.web import trend_conclusions, trend_exclusions
from valdb.web.chart_data import (
    DATASET_VIEW,
    DENSITY_VIEWS,
    ERA_VIEW,
    GEOMETRY_VIEWS,
    PUBLISHED_ROWS,
    QUALITY_VIEWS,
    STATISTIC_VIEWS,
    ChartRow,
    load_dataset_rows,
    load_linked_adjusted_rows,
    load_linked_era_rows,
    load_linked_means,
    load_view_rows,
    select_distinct_counts,
)
from valdb.web.entry_search import is_archive_empty
from valdb.web.parameters import (
    METRICS_BY_NAME,
    AdjustedEraQuery,
    DensityQuery,
    EraQuery,
    GeometryQuery,
    NoParameters,
    ReadOnlyConnection,
)
from valdb.web.responses import build_url, render_page
from valdb.web.trend_conclusions import Conclusion, summarize_change
from valdb.web.trend_exclusions import Requirement, list_era_requirements

router = APIRouter(include_in_schema=False)

EraParameters = Annotated[EraQuery, Query()]


def _get_metric_titles(metrics: Sequence[Metric]) -> dict[str, str]:
    return {metric.name: metric.heading for metric in metrics}


_GEOMETRY_TITLES = _get_metric_titles(declarations.STEREOCHEMISTRY_METRICS)
_DENSITY_TITLES = _get_metric_titles(declarations.DENSITY_METRICS)
# Each tab's label, path, and the values of `measure` that it accepts.
_TABS = (
    ("By year", "/trends", ()),
    ("By resolution", "/trends/resolution", ()),
    ("Before and after", "/trends/eras", ()),
    ("Adjusted", "/trends/adjusted", RATE_DEFINITIONS),
    ("Stereochemistry", "/trends/stereochemistry", _GEOMETRY_TITLES),
    ("Predicted lDDT", "/trends/quality", ()),
    ("Fit to data", "/trends/density", _DENSITY_TITLES),
    ("By residue", "/trends/kinds", ()),
    ("Membranes", "/trends/membrane", ()),
    ("Against wwPDB", "/trends/wwpdb", ()),
)
_CHANGE_TERMS = ("ratio", "adjusted ratio", "confidence interval")
_HBOS_REQUIREMENTS = (*trend_exclusions.HAS_METHOD_AND_RESOLUTION, trend_exclusions.HAS_HBOS)


@router.get("/")
def render_overview(connection: ReadOnlyConnection, _: NoParameters) -> Response:
    """Render the entry counts, the past week, the most errors, and the paper's results."""
    method_counts = connection.execute(load_query("entry_counts_by_method")).mappings().all()
    return render_page(
        "overview.html",
        method_counts=method_counts,
        checked_counts={
            name: sum(row[name] for row in method_counts) for name in ("checked", "with_errors")
        },
        recent_entries=connection.execute(load_query("entries_of_past_week")).mappings().all(),
        terms=list(map(get_term, ("severity", "hbos", "parameter set"))),
        worst_entries=connection.execute(load_query("entries_by_error_count")).mappings().all(),
        data={DATASET_VIEW.view: DATASET_VIEW.add_links(load_dataset_rows(connection))},
        published={row["name"]: row for row in PUBLISHED_ROWS},
        is_archive_empty=not method_counts,
    )


@router.get("/trends")
def render_yearly_trend(connection: ReadOnlyConnection, query: EraParameters) -> Response:
    return _render_trend_page(
        connection,
        "years.html",
        query,
        _load_linked_views(connection, "yearly_trend"),
        _summarize_adjusted_change(connection, query, "anomalies"),
        list_era_requirements("anomalies"),
        ("hbos", *_CHANGE_TERMS),
    )


@router.get("/trends/resolution")
def render_resolution_trend(connection: ReadOnlyConnection, query: EraParameters) -> Response:
    data = _load_linked_views(connection, "resolution_trend")
    conclusion = trend_conclusions.summarize_resolution_trend(data["resolution_trend"])
    terms = "hbos", "confidence interval"
    return _render_trend_page(
        connection, "resolution.html", query, data, conclusion, _HBOS_REQUIREMENTS, terms
    )


@router.get("/trends/eras")
def render_era_comparison(connection: ReadOnlyConnection, query: EraParameters) -> Response:
    rows = load_linked_era_rows(connection, query)
    title = RATE_DEFINITIONS["anomalies"].title.format(query.cutoff)
    return _render_trend_page(
        connection,
        "eras.html",
        query,
        {ERA_VIEW.view: rows},
        summarize_change(title, query.split, rows, "ratio", "unadjusted ratio"),
        list_era_requirements("anomalies"),
        ("hbos", *_CHANGE_TERMS),
    )


@router.get("/trends/adjusted")
def render_adjusted_eras(
    connection: ReadOnlyConnection, query: Annotated[AdjustedEraQuery, Query()]
) -> Response:
    rows = load_linked_adjusted_rows(connection, query)
    titles = {name: rate.title.format(query.cutoff) for name, rate in RATE_DEFINITIONS.items()}
    return _render_trend_page(
        connection,
        "adjusted.html",
        query,
        {"adjusted_eras": rows},
        summarize_change(titles[query.measure], query.split, rows, "adjusted"),
        list_era_requirements(query.measure),
        (query.measure, *_CHANGE_TERMS, "influential entries"),
        titles=titles,
        provenance_column=RATE_DEFINITIONS[query.measure].provenance_columns[0],
    )


@router.get("/trends/stereochemistry")
def render_stereochemistry_trend(
    connection: ReadOnlyConnection, query: Annotated[GeometryQuery, Query()]
) -> Response:
    return _render_means_page(
        connection, query, "Stereochemistry", GEOMETRY_VIEWS, query.measure, _GEOMETRY_TITLES
    )


@router.get("/trends/quality")
def render_quality_trend(connection: ReadOnlyConnection, query: EraParameters) -> Response:
    title = METRICS_BY_NAME["quality"].heading
    return _render_means_page(
        connection, query, title, QUALITY_VIEWS, "quality", {"quality": title}
    )


@router.get("/trends/density")
def render_density_trend(
    connection: ReadOnlyConnection, query: Annotated[DensityQuery, Query()]
) -> Response:
    return _render_means_page(
        connection,
        query,
        "Fit to data",
        DENSITY_VIEWS,
        query.measure,
        _DENSITY_TITLES,
        "density.html",
        ("hbos", "support"),
        support_rows=_load_linked_views(connection, "anomaly_support")["anomaly_support"],
    )


@router.get("/trends/kinds")
def render_anomaly_kinds(connection: ReadOnlyConnection, query: EraParameters) -> Response:
    data = _load_linked_views(connection, "anomaly_kinds")
    conclusion = trend_conclusions.summarize_anomaly_kinds(data["anomaly_kinds"])
    return _render_trend_page(
        connection, "kinds.html", query, data, conclusion, _HBOS_REQUIREMENTS, ("hbos",)
    )


@router.get("/trends/membrane")
def render_membrane_trend(connection: ReadOnlyConnection, query: EraParameters) -> Response:
    return _render_trend_page(
        connection,
        "membrane.html",
        query,
        _load_linked_views(connection, "region_qmeanbrane", "yearly_qmeanbrane"),
        _summarize_adjusted_change(connection, query, "qmeanbrane"),
        list_era_requirements("qmeanbrane"),
        ("qmeanbrane", "membrane region", *_CHANGE_TERMS),
    )


@router.get("/trends/wwpdb")
def render_wwpdb_agreement(connection: ReadOnlyConnection, query: EraParameters) -> Response:
    data = _load_linked_views(connection, "wwpdb_totals")
    return _render_trend_page(
        connection,
        "wwpdb.html",
        query,
        data,
        trend_conclusions.summarize_wwpdb_agreement(data["wwpdb_totals"]),
        [trend_exclusions.HAS_WWPDB_REPORT],
        ("hbos",),
        csv_rows=select_distinct_counts(data["wwpdb_totals"]),
    )


def _load_linked_views(connection: Connection, *views: str) -> dict[str, list[ChartRow]]:
    return {
        view: STATISTIC_VIEWS[view].add_links(load_view_rows(connection, view)) for view in views
    }


def _summarize_adjusted_change(connection: Connection, query: EraQuery, measure: str) -> Conclusion:
    """Summarize the Adjusted tab's comparison of `measure` at `query.split`."""
    adjusted_query = AdjustedEraQuery(split=query.split, measure=measure, by_program=False)
    metric = METRICS_BY_NAME.get(measure)
    title = metric.title if metric else "HBOS anomalies"
    rows = load_linked_adjusted_rows(connection, adjusted_query)
    ratio_name = "ratio of distances from the ideal" if metric and metric.ideal_value else "ratio"
    return summarize_change(title, query.split, rows, "adjusted", ratio_name)


def _render_means_page(
    connection: Connection,
    query: EraQuery,
    tab: str,
    views: list[str],
    metric_name: str,
    titles: dict[str, str],
    template: str = "means.html",
    extra_term_names: Sequence[str] = (),
    **context: Any,
) -> Response:
    """Render the means of `metric_name` in `views`. `titles` are the metric menu's options."""
    return _render_trend_page(
        connection,
        template,
        query,
        {view: load_linked_means(connection, view, metric_name) for view in views},
        _summarize_adjusted_change(connection, query, metric_name),
        list_era_requirements(metric_name),
        (metric_name, *extra_term_names, *_CHANGE_TERMS),
        tab=tab,
        metric_name=metric_name,
        titles=titles,
        decimals=METRICS_BY_NAME[metric_name].decimals,
        provenance_column=RATE_DEFINITIONS[metric_name].provenance_columns[0],
        **context,
    )


def _render_trend_page(
    connection: Connection,
    template: str,
    query: EraQuery,
    data: dict[str, list[ChartRow]],
    conclusion: Conclusion,
    requirements: Sequence[Requirement],
    term_names: Sequence[str],
    **context: Any,
) -> Response:
    """Render `template` with the rows `data` by view. `term_names` starts with its measure."""
    era_parameters = query.model_dump(include={"split", "cutoff"}, exclude_defaults=True)
    measure = term_names[0]
    return render_page(
        template,
        query=query,
        data=data,
        conclusion=conclusion,
        exclusions=trend_exclusions.count_exclusions(connection, requirements),
        terms=list(map(get_term, (*term_names, "parameter set"))),
        era_parameters=era_parameters,
        tab_urls={
            label: build_url(
                path, **era_parameters, measure=measure if measure in measures else None
            )
            for label, path, measures in _TABS
        },
        min_entries=MIN_SAMPLE_ENTRIES,
        min_proteins=MIN_SAMPLE_CLUSTERS,
        is_archive_empty=is_archive_empty(connection),
        **context,
    )
