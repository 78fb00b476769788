"""The JSON API. With `format=csv`, a table is returned as a CSV file.

A route's `name` determines its OpenAPI operation ID, and its docstring is the description.
"""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from sqlalchemy import Connection

from valdb.checks.records import RESIDUE_ROW_FIELDS
from valdb.errors import ValdbError
from valdb.postgres.connection import driver
from valdb.report.archive_assessment import load_subject
from valdb.report.as_json import FINDING_FIELDS, serialize_findings, serialize_report
from valdb.report.components import ComponentRow
from valdb.report.diff_archive import diff_with_previous_version
from valdb.report.diff_output import serialize_diff
from valdb.report.scene import build_scene
from valdb.report.stored_entries import load_ranked_report, load_unranked_report
from valdb.statistics.trends import ADJUSTED_ERA_COLUMNS
from valdb.web import entry_search
from valdb.web.chart_data import (
    API_VIEWS,
    ERA_VIEW,
    GEOMETRY_VIEWS,
    PUBLISHED_ROWS,
    load_adjusted_rows,
    load_era_rows,
    load_view_rows,
)
from valdb.web.parameters import (
    METRICS_BY_NAME,
    AdjustedEraApiQuery,
    EntryApiQuery,
    EntryQuery,
    EraApiQuery,
    FindingApiQuery,
    FormatQuery,
    GeometryApiQuery,
    ProteinQuery,
    ReadOnlyConnection,
    SearchApiQuery,
    TextParameter,
)
from valdb.web.protein_pages import load_cluster_page
from valdb.web.responses import build_csv_response, build_json_response

router = APIRouter(prefix="/api")


def _build_view_extension(view: str) -> dict[str, Any]:
    """Return the OpenAPI extension from which openapi_schema.py documents the columns of `view`."""
    return {"x-view": view}


@router.get("/entries", name="entries", openapi_extra={"x-view": "entry_versions", "x-paged": True})
def search_entries(
    connection: ReadOnlyConnection, search: Annotated[SearchApiQuery, Query()]
) -> Response:
    """Return the current entries that match every filter. The CSV file holds all pages.

    With residue, feature, region, wwpdb, cutoff or measure, each row ends with `measure`, the
    value for the first of these filters, and `measure_residues`, the number of residues counted.
    """
    if search.format == "csv":
        with entry_search.stream_search_results(connection, search) as rows:
            return build_csv_response("entries", list(rows.keys()), rows)
    search_page = entry_search.load_search_page(connection, search)
    return build_json_response(
        {"page": search.page, "per_page": search.per_page, **search_page._asdict()}
    )


@router.get("/entries/{name:entry_name}", name="entry")
def get_entry(
    connection: ReadOnlyConnection, name: TextParameter, query: Annotated[EntryQuery, Query()]
) -> Response:
    """Return the object that `valdb report --json` prints."""
    report = load_ranked_report(connection, name, query.cutoff, query.version)
    return build_json_response(serialize_report(report))


@router.get(
    "/residues/{name:entry_name}",
    name="residues",
    openapi_extra=_build_view_extension("residue_scores"),
)
def get_residues(
    connection: ReadOnlyConnection, name: TextParameter, query: Annotated[EntryApiQuery, Query()]
) -> Response:
    """Return the residues of entry `name`, in file order."""
    report = load_unranked_report(connection, name, query.cutoff, query.version)
    if query.format == "csv":
        return build_csv_response(f"{report.entry}_residues", RESIDUE_ROW_FIELDS, report.residues)
    return build_json_response([residue._asdict() for residue in report.residues])


@router.get(
    "/components/{name:entry_name}",
    name="components",
    openapi_extra=_build_view_extension("components"),
)
def get_components(
    connection: ReadOnlyConnection, name: TextParameter, query: Annotated[EntryApiQuery, Query()]
) -> Response:
    """Return the residues of entry `name` that are not amino acids, in file order."""
    report = load_unranked_report(connection, name, query.cutoff, query.version)
    if query.format == "csv":
        return build_csv_response(
            f"{report.entry}_components", ComponentRow._fields, report.components
        )
    return build_json_response([component._asdict() for component in report.components])


@router.get("/findings/{name:entry_name}", name="findings")
def get_findings(
    connection: ReadOnlyConnection, name: TextParameter, query: Annotated[FindingApiQuery, Query()]
) -> Response:
    """Return the findings of entry `name`, worst first, with one row per chain."""
    report = load_unranked_report(connection, name, query.cutoff, query.version)
    rows = serialize_findings(
        report, [finding for finding in report.findings if query.kind in (None, *finding.kinds)]
    )
    if query.format == "csv":
        return build_csv_response(
            f"{report.entry}_findings", FINDING_FIELDS, ([*row.values()] for row in rows)
        )
    return build_json_response(rows)


@router.get("/diff/{name:entry_name}", name="diff")
def get_diff(
    connection: ReadOnlyConnection, name: TextParameter, query: Annotated[EntryQuery, Query()]
) -> Response:
    """Return the object that `valdb diff --json` prints for a version and the one before it."""
    diff = diff_with_previous_version(connection, name, query.version, query.cutoff)
    return build_json_response(serialize_diff(diff))


@router.get("/scene/{name:entry_name}", name="atoms")
def get_scene(
    connection: ReadOnlyConnection, name: TextParameter, query: Annotated[EntryQuery, Query()]
) -> Response:
    """Return the atoms, secondary structure and membrane planes for the 3D view."""
    report = load_unranked_report(connection, name, query.cutoff, query.version)
    subject = load_subject(connection, report)
    # The page indexes the scene's residues by the positions of the stored rows.
    if subject.report.residue_count != report.residue_count:
        raise ValdbError(
            "the entry's file now parses to a different residue count than is stored. "
            "Download the report instead."
        )
    return build_json_response(build_scene(subject))


@router.get(
    "/era_comparison", name="era_comparison", openapi_extra=_build_view_extension(ERA_VIEW.view)
)
def get_era_comparison(
    connection: ReadOnlyConnection, query: Annotated[EraApiQuery, Query()]
) -> Response:
    """Compare entries deposited before `split` with those deposited since. The CSV adds `split`."""
    rows = load_era_rows(connection, query)
    if query.format == "json":
        return build_json_response(rows)
    return build_csv_response(
        f"{ERA_VIEW.view}_{query.split}_over_{query.cutoff:g}",
        [*_list_view_columns(connection, ERA_VIEW.view), "split"],
        ([*row.values(), query.split] for row in rows),
    )


@router.get("/adjusted_eras", name="adjusted_eras")
def get_adjusted_eras(
    connection: ReadOnlyConnection, query: Annotated[AdjustedEraApiQuery, Query()]
) -> Response:
    """Return the `adjusted` rows of `valdb trends --json` for `measure`.

    The CSV adds `split` and `cutoff`.
    """
    rows = load_adjusted_rows(connection, query)
    if query.format == "json":
        return build_json_response(rows)
    csv_rows = (row | {"influential": " ".join(row["influential"])} for row in rows)
    return build_csv_response(
        f"adjusted_{query.measure}_{query.split}",
        [*ADJUSTED_ERA_COLUMNS, "split", "cutoff"],
        ([*row.values(), query.split, query.cutoff] for row in csv_rows),
    )


@router.get("/proteins/{protein}", name="protein")
def get_protein(
    connection: ReadOnlyConnection, protein: TextParameter, query: Annotated[ProteinQuery, Query()]
) -> Response:
    """Return one page of a protein's entries, best first, with modelled ranges and findings."""
    return build_json_response(load_cluster_page(connection, protein, query))


@router.get("/published", name="published")
def get_published_counts(query: Annotated[FormatQuery, Query()]) -> Response:
    """Return Table 1 of Chen & He (2018), as published."""
    if query.format == "csv":
        return build_csv_response(
            "published", [*PUBLISHED_ROWS[0]], ([*row.values()] for row in PUBLISHED_ROWS)
        )
    return build_json_response(PUBLISHED_ROWS)


def _register_view_route(view: str) -> None:
    """Add the route that returns all rows of `view`."""

    @router.get(f"/{view}", name=view, openapi_extra=_build_view_extension(view))
    def get_rows(
        connection: ReadOnlyConnection, query: Annotated[FormatQuery, Query()]
    ) -> Response:
        rows = load_view_rows(connection, view)
        if query.format == "json":
            return build_json_response(rows)
        return build_csv_response(
            view, _list_view_columns(connection, view), ([*row.values()] for row in rows)
        )


def _register_geometry_route(view: str) -> None:
    """Add the route that returns the rows of `view`, optionally for one metric only."""

    @router.get(f"/{view}", name=view, openapi_extra=_build_view_extension(view))
    def get_rows(
        connection: ReadOnlyConnection, query: Annotated[GeometryApiQuery, Query()]
    ) -> Response:
        excluded_metrics = set(METRICS_BY_NAME) - {query.measure} if query.measure else ()
        columns = [
            column
            for column in _list_view_columns(connection, view)
            if column.removeprefix("n_") not in excluded_metrics
        ]
        rows = [{name: row[name] for name in columns} for row in load_view_rows(connection, view)]
        if query.format == "json":
            return build_json_response(rows)
        return build_csv_response(view, columns, ([*row.values()] for row in rows))


def _list_view_columns(connection: Connection, view: str) -> list[str]:
    cursor = driver(connection).execute(f"SELECT * FROM {view} LIMIT 0".encode())
    return [column.name for column in cursor.description or ()]


for view_name in API_VIEWS:
    _register_view_route(view_name)
for view_name in GEOMETRY_VIEWS:
    _register_geometry_route(view_name)
