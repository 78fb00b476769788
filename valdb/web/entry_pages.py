"""Routes of the entry list, the entry page and the downloadable report."""

from typing import Annotated, Any, get_args

from fastapi import APIRouter, Query, Response
from fastapi.responses import HTMLResponse
from sqlalchemy import Connection

from valdb.archive.entry_rows import list_entry_versions
from valdb.errors import DatabaseError, ValdbError
from valdb.postgres.connection import load_query
from valdb.report import diff_output
from valdb.report.archive_assessment import load_subject
from valdb.report.as_html import (
    ENTRY_PAGE_COLUMNS,
    build_entry_context,
    build_summary_context,
    render_report,
)
from valdb.report.diff_archive import diff_with_previous_version
from valdb.report.model import Report
from valdb.report.peers import add_peer_statistics
from valdb.report.stored_entries import load_ranked_report, load_unranked_report
from valdb.web import entry_search
from valdb.web.entry_search import list_search_metrics
from valdb.web.parameters import (
    EntryQuery,
    ReadOnlyConnection,
    ResolutionBand,
    SearchQuery,
    TextParameter,
)
from valdb.web.protein_pages import load_entry_descriptions, load_protein_names, search_cluster_ids
from valdb.web.responses import build_attachment_headers, build_url, render_page

router = APIRouter(include_in_schema=False)

EntryQueryParameters = Annotated[EntryQuery, Query()]

_MAX_INLINE_DIFF_RESIDUES = 3000  # a diff parses both files, which would delay a larger page


@router.get("/entries")
@router.get("/entries/")
def render_entry_list(
    connection: ReadOnlyConnection, search: Annotated[SearchQuery, Query()]
) -> Response:
    """Render one page of the entries that match `search`."""
    search_page = entry_search.load_search_page(connection, search)
    is_empty = not search_page.total and entry_search.is_archive_empty(connection)
    metric = next(iter(list_search_metrics(search)), None)
    cluster_ids = search_cluster_ids(connection, search.q) if search.q else []
    return render_page(
        "entries.html",
        search=search,
        search_page=search_page,
        metric=metric,
        proteins=load_protein_names(connection, cluster_ids),
        descriptions=load_entry_descriptions(connection, search_page.entries),
        bands=get_args(ResolutionBand),
        is_archive_empty=is_empty,
    )


@router.get("/entries/{name:entry_name}")
def render_entry_page(
    connection: ReadOnlyConnection, name: TextParameter, query: EntryQueryParameters
) -> Response:
    """Render the page of entry `name`, without percentiles."""
    report = load_unranked_report(connection, name, query.cutoff, query.version, ENTRY_PAGE_COLUMNS)
    # Pin the version, so that the scene and downloads match this page after a later ingest.
    url_parameters = query.get_non_default_values() | {"version": report.version}
    downloads = {
        "report": build_url("/reports", report.entry, **url_parameters),
        "findings": build_url("/api/findings", report.entry, **url_parameters, format="csv"),
        "residues": build_url("/api/residues", report.entry, **url_parameters, format="csv"),
        "components": build_url("/api/components", report.entry, **url_parameters, format="csv"),
        "JSON": build_url("/api/entries", report.entry, **url_parameters),
    }
    *earlier_versions, current_version = list_entry_versions(connection, report.entry)
    has_earlier_version = report.version != min([*earlier_versions, current_version])
    version_parameters = {number: number for number in earlier_versions} | {current_version: None}
    return render_page(
        "entry.html",
        frame="dashboard.html",
        downloads=downloads,
        proteins=connection.execute(load_query("proteins_of_entry"), {"entry": report.entry}).all()
        if report.version == current_version
        else (),
        query=query,
        **(_build_diff_context(connection, report) if has_earlier_version else {}),
        peers_url=build_url("/peers", report.entry, **url_parameters),
        versions={
            number: build_url(
                "/entries", report.entry, **query.get_non_default_values() | {"version": version}
            )
            for number, version in version_parameters.items()
        },
        **build_entry_context(report, build_url("/api/scene", report.entry, **url_parameters)),
    )


def _build_diff_context(connection: Connection, report: Report) -> dict[str, Any]:
    """Return the template variables of diff.html. A large entry gets only a link to its diff."""
    parameters = EntryQuery(version=report.version, cutoff=report.cutoff).get_non_default_values()
    context: dict[str, Any] = {"diff_url": build_url("/diffs", report.entry, **parameters)}
    if report.residue_count + len(report.components) > _MAX_INLINE_DIFF_RESIDUES:
        return context
    try:
        diff = diff_with_previous_version(connection, report.entry, report.version, report.cutoff)
    except DatabaseError:
        raise
    except ValdbError as error:  # as when another protein replaced the entry
        return context | {"diff_error": str(error)}
    return context | {"diff": diff, "diff_output": diff_output}


@router.get("/diffs/{name:entry_name}")
def render_diff_page(
    connection: ReadOnlyConnection, name: TextParameter, query: EntryQueryParameters
) -> Response:
    """Render the diff between a version of entry `name` and the version before it."""
    diff = diff_with_previous_version(connection, name, query.version, query.cutoff)
    entry, parameters = diff.new_report.entry, query.get_non_default_values()
    return render_page(
        "entry_diff.html",
        diff=diff,
        diff_output=diff_output,
        entry_url=build_url("/entries", entry, **parameters),
        json_url=build_url("/api/diff", entry, **parameters),
    )


@router.get("/peers/{name:entry_name}")
def render_peers_page(
    connection: ReadOnlyConnection, name: TextParameter, query: EntryQueryParameters
) -> Response:
    """Render the percentiles of entry `name`, which peers.js inserts into the entry page."""
    report = load_unranked_report(connection, name, query.cutoff, query.version, ENTRY_PAGE_COLUMNS)
    return render_page(
        "entry_peers.html",
        entry_url=build_url("/entries", report.entry, **query.get_non_default_values()),
        **build_summary_context(add_peer_statistics(connection, report)),
    )


@router.get("/reports/{name:entry_name}")
def download_report(
    connection: ReadOnlyConnection, name: TextParameter, query: EntryQueryParameters
) -> Response:
    """Return the self-contained HTML report of entry `name` as an attachment."""
    report = load_ranked_report(connection, name, query.cutoff, query.version)
    html = render_report(load_subject(connection, report))
    return HTMLResponse(html, headers=build_attachment_headers(f"{report.entry}.html"))
