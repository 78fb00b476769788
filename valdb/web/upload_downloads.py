"""Render the report page of an uploaded model, and every file that the page links to."""

import io
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from valdb.checks.records import RESIDUE_ROW_FIELDS
from valdb.errors import ValdbError
from valdb.export.chimerax import format_chimerax_attributes
from valdb.export.coot import format_coot_script
from valdb.report.as_html import build_entry_context
from valdb.report.as_json import FINDING_FIELDS, serialize_findings, serialize_report
from valdb.report.components import ComponentRow
from valdb.report.scene import build_scene
from valdb.report.subject import Subject
from valdb.report.table_formats import CellRow, to_json, write_csv
from valdb.web.responses import render_template
from valdb.web.upload_results import ResultFile, ResultFiles


def render_model_files(subject: Subject, page_path: str, **page_context: Any) -> ResultFiles:
    """Return the page of `subject` at the URL path `page_path`, and its downloads below that."""
    report = subject.report
    context = build_entry_context(report, build_scene(subject))
    files, download_paths, export_errors = {}, {}, {}

    def add_download(label: str, suffix: str, media_type: str, text: str) -> None:
        download_paths[label] = path = f"{page_path}/{label.lower()}"
        files[path] = ResultFile.from_text(text, media_type, report.entry + suffix)

    html = render_template("entry.html", frame="single_file.html", **context)
    add_download("report", ".html", "text/html", html)
    for viewer, suffix, format_export in (
        ("Coot", "_coot.py", partial(format_coot_script, report, subject.structure)),
        ("ChimeraX", ".defattr", partial(format_chimerax_attributes, report)),
    ):
        try:
            add_download(viewer, suffix, "text/plain", format_export())
        except ValdbError as error:
            export_errors[viewer] = str(error)
    for table, columns, rows in (
        ("findings", FINDING_FIELDS, ([*row.values()] for row in serialize_findings(report))),
        ("residues", RESIDUE_ROW_FIELDS, report.residues),
        ("components", ComponentRow._fields, report.components),
    ):
        add_download(table, f"_{table}.csv", "text/csv", format_csv(columns, rows))
    add_download("JSON", ".json", "application/json", to_json(serialize_report(report)))
    page = render_template(
        "checked.html",
        frame="dashboard.html",
        downloads=download_paths,
        export_errors=export_errors,
        **context,
        **page_context,
    )
    return files | {page_path: ResultFile.from_text(page)}


def format_csv(columns: Sequence[str], rows: Iterable[CellRow]) -> str:
    stream = io.StringIO()
    write_csv(stream, columns, rows)
    return stream.getvalue()
