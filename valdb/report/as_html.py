"""Render a report or a comparison as HTML, for a self-contained file or the dashboard."""

from collections import Counter
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import numpy as np

from valdb import hbos
from valdb.checks.records import Finding
from valdb.checks.registry import CHECKS, DISPLAY_RANGES
from valdb.density.evidence import EVIDENCE_COLUMN_NAMES
from valdb.formats.messages import format_count
from valdb.hbos.scoring import MIN_DENSITY
from valdb.report import as_json, density_text, summary
from valdb.report.as_json import serialize_findings
from valdb.report.chain_rows import list_chain_rows, list_database_links
from valdb.report.comparison import MIN_SIGNIFICANT_DIFFERENCE, ModelComparison
from valdb.report.comparison_output import (
    build_changed_segment_rows,
    build_ranking_rows,
    build_residue_difference_rows,
)
from valdb.report.components import ComponentRow, select_ligands
from valdb.report.interfaces import serialize_interfaces
from valdb.report.metric_rows import is_prediction, list_metric_rows
from valdb.report.model import Report
from valdb.report.page_encoding import encode_fixed_point, encode_run_lengths
from valdb.report.rating import build_rating, find_first_fix
from valdb.report.residues import REPORT_COLUMNS
from valdb.report.scene import build_atom_scene, build_scene, compute_view_rotation
from valdb.report.subject import Subject
from valdb.report.template_environment import get_template_environment
from valdb.report.terms import REPORT_TERMS, get_term
from valdb.runtime.output import Destination, check_is_not_input, open_output
from valdb.statistics.percentiles import MIN_PEER_COUNT
from valdb.structure.amino_acids import ONE_LETTER_CODES, RESIDUE_TYPES

HTML_EXTENSIONS = ("html", "htm")

_FEATURE_DECIMALS = {
    **{feature.term: 2 for feature in hbos.FEATURES},
    **{feature.name: 0 if feature.unit == "°" else 2 for feature in hbos.FEATURES},
}
_SERIALIZED_DISPLAY_RANGES = {
    name: display_range._asdict() for name, display_range in DISPLAY_RANGES.items()
}
_SCORE_DECIMALS = {name: display_range.decimals for name, display_range in DISPLAY_RANGES.items()}
_ENTRY_DECIMALS = {"wwpdb_rank": 0, **_SCORE_DECIMALS, **_FEATURE_DECIMALS}
_MAX_COMPONENT_ROWS = 100
_COMPONENT_HEADINGS = {
    "bond_rmsz": "Bond RMSZ",
    "angle_rmsz": "Angle RMSZ",
    "rscc": "RSCC",
    "q_score": "Q-score",
}
_CHAIN_HEADINGS = {"quality": "Predicted lDDT", "q_score": "Q-score", "rscc": "RSCC"}
_COUNTED_COLUMN_NAMES = ("has_alternates", "cablam", "cbeta_deviation", "map_shift")
_LABEL_COLUMN_NAMES = [column.name for column in REPORT_COLUMNS if column.type == "label"]

ENTRY_PAGE_COLUMNS = tuple(
    column
    for column in REPORT_COLUMNS
    if column.name
    in (*_ENTRY_DECIMALS, *_LABEL_COLUMN_NAMES, *EVIDENCE_COLUMN_NAMES, *_COUNTED_COLUMN_NAMES)
)
"""The residue columns that the entry page reads."""


def write_report(subject: Subject, destination: Destination, *, force: bool = False) -> None:
    """Write the report of `subject` as one HTML file that opens offline.

    Args:
        subject: The result of `Subject.of_file` or `Archive.subject`.
        destination: A path that ends in .html or .htm, or a binary stream.
        force: Replace any existing `destination`, except the input model.

    Raises:
        ValdbError: If `destination` may not be replaced.
    """
    _write_html(render_report(subject), destination, [subject], force=force)


def write_comparison(
    comparison: ModelComparison, destination: Destination, *, force: bool = False
) -> None:
    """Write `comparison` as one HTML file. `destination` and `force` are as in `write_report`."""
    subjects = [model.subject for model in comparison.ranking]
    _write_html(_render_comparison(comparison), destination, subjects, force=force)


def render_report(subject: Subject) -> str:
    """Return the self-contained HTML report of `subject`."""
    context = build_entry_context(subject.report, build_scene(subject))
    return (
        get_template_environment()
        .get_template("entry.html")
        .render(frame="single_file.html", **context)
    )


def build_summary_context(report: Report) -> dict[str, Any]:
    """Return the template variables of summary.html, peers.html and terms.html."""
    modules = {"summary": summary, "tables": as_json, "density_text": density_text}
    rows = list_metric_rows(report)
    return {
        **modules,
        "report": report,
        "min_peer_count": MIN_PEER_COUNT,
        "rating": build_rating(report, rows),
        "first_fix": find_first_fix(report),
        "graded_rows": [row for row in rows if row.goal],
        "ungraded_rows": [row for row in rows if not row.goal],
        "metric_table": list(map(as_json.serialize_metric_row, rows)),
        "terms": REPORT_TERMS,
    }


def build_entry_context(report: Report, scene_or_url: dict[str, Any] | str) -> dict[str, Any]:
    """Return the template variables of entry.html. Given a URL, the page fetches the scene."""
    display_ranges = report.display_ranges
    finding_rows = [row for group in report.places for row in group.faults]
    filter_counts = Counter(kind for finding in report.findings for kind in set(finding.kinds))
    chain_rows = [row._asdict() for row in list_chain_rows(report)]
    fit_score = next((name for name in ("q_score", "rscc") if name in display_ranges), None)
    return {
        **build_summary_context(report),
        "serialize_findings": serialize_findings,
        "filter_counts": filter_counts,
        "is_prediction": is_prediction(report),
        "database_links": list_database_links(report),
        "interface_rows": serialize_interfaces(report.interfaces),
        "chain_rows": chain_rows,
        "chain_columns": _select_filled_columns(chain_rows, _CHAIN_HEADINGS),
        "fit_score": fit_score,
        **_build_component_context(report.components),
        "colourings": [
            (name, display_range.title) for name, display_range in display_ranges.items()
        ]
        or [("hbos", "HBOS")],
        "data": {
            "residues": _encode_residue_columns(report, _ENTRY_DECIMALS),
            "findings": _encode_finding_columns(
                [finding for row in finding_rows for finding in row.findings]
            ),
            "component_chains": list(
                dict.fromkeys(row.chain for row in report.components if row.type != "water")
            ),
            "copies": [len(row.findings) for row in finding_rows],
            "group_sizes": [len(group.faults) for group in report.places],
            "definitions": {kind: get_term(kind).definition for kind in filter_counts},
            "letters": dict(zip(RESIDUE_TYPES, ONE_LETTER_CODES, strict=True)),
            "fit_score": fit_score,
            "colouring_of_kind": {
                kind.name: next(
                    (column.name for column in check.columns if column.name in display_ranges), None
                )
                for check in CHECKS
                for kind in check.finding_kinds
            },
            "outlier_columns": {
                as_json.OUTLIER_HEADINGS[source]: columns
                for source, columns in as_json.RANK_COLUMNS_BY_SOURCE.items()
            },
            "scales": {
                name: _SERIALIZED_DISPLAY_RANGES[name] for name in ("hbos", *display_ranges)
            },
            "features": [feature._asdict() for feature in hbos.FEATURES],
            "histograms": _serialize_histograms(report.reference),
            "rare_density": MIN_DENSITY,
            "cutoff": report.cutoff,
            "scene": scene_or_url,
        },
    }


def _build_component_context(components: list[ComponentRow]) -> dict[str, Any]:
    """Return the template variables of components.html, whose table is limited in length."""
    metals = [row for row in components if row.type == "metal"]
    rows = [
        *select_ligands(components),
        *sorted(metals, key=lambda row: not row.outliers),
        *(row for row in components if row.type == "nucleotide" and row.outliers),
    ]
    listed_rows = [row._asdict() for row in rows[:_MAX_COMPONENT_ROWS]]
    # Only the waters with an outlier have a row, so they cannot be counted.
    counts = Counter(row.type for row in components if row.type != "water").most_common()
    return {
        "component_counts": ", ".join(format_count(count, name) for name, count in counts),
        "component_rows": listed_rows,
        "component_row_count": len(rows),
        "component_columns": _select_filled_columns(listed_rows, _COMPONENT_HEADINGS),
    }


def _select_filled_columns(
    rows: list[dict[str, Any]], headings: dict[str, str]
) -> list[tuple[str, str]]:
    """Return the items of `headings` whose column has a value in `rows`."""
    return [item for item in headings.items() if any(row[item[0]] is not None for row in rows)]


def _render_comparison(comparison: ModelComparison) -> str:
    """Return the HTML of `comparison`: the baseline first, as in Figure 4, then models by rank."""
    alternatives = [model for model in comparison.ranking if model is not comparison.baseline]
    scored_models = [model for model in (comparison.baseline, *alternatives) if not model.reason]
    rotation = compute_view_rotation(comparison.baseline.subject)
    model_data = [
        {
            "entry": model.entry,
            "scene": build_atom_scene(
                model.subject, rotation @ comparison.compute_rotation_to_baseline(model)
            ),
            "residues": _encode_residue_columns(model.subject.report, _SCORE_DECIMALS)
            | {
                "difference": [match.difference for match in model.matches],
                "counterpart": [
                    match.baseline_residue and match.baseline_residue.position
                    for match in model.matches
                ],
            },
        }
        for model in scored_models
    ]
    template = get_template_environment().get_template("comparison.html")
    return template.render(
        comparison=comparison,
        ranking=build_ranking_rows(comparison),
        scored_models=scored_models,
        changes=[row for model in scored_models for row in build_changed_segment_rows(model)],
        targets=[
            {"model": index, "first": change.first.position, "last": change.last.position}
            for index, model in enumerate(scored_models)
            for change in model.changed_segments
        ],
        residues=[
            {"entry": model.entry} | row
            for model in scored_models
            for row in build_residue_difference_rows(model)
        ],
        min_significant_difference=MIN_SIGNIFICANT_DIFFERENCE,
        data={"models": model_data, "scales": _SERIALIZED_DISPLAY_RANGES},
    )


def _write_html(html: str, destination: Destination, inputs: list[Subject], *, force: bool) -> None:
    """Write `html` to `destination`, which must not be the file of any of `inputs`."""
    for subject in inputs:
        check_is_not_input(destination, subject.content)
    with open_output(destination, HTML_EXTENSIONS, force=force) as file:
        file.write(html.encode(errors="replace"))


def _encode_residue_columns(report: Report, decimals: dict[str, int]) -> dict[str, Any]:
    """Encode the residue columns of `report` for `decodeRows` in tracks.js."""
    columns = report.columns
    numbers = {
        name: encode_fixed_point(columns[name], decimal_count)
        for name, decimal_count in decimals.items()
    }
    texts = {
        name: encode_run_lengths(columns[name])
        for name in ("chain", "insertion", *_LABEL_COLUMN_NAMES)
    }
    return {name: columns[name].tolist() for name in ("number", "residue")} | texts | numbers


def _encode_finding_columns(findings: list[Finding]) -> dict[str, Any]:
    """Encode `findings` as run-length columns for `decodeRows` in tracks.js."""
    fields = (
        *("kind", "severity", "first", "last", "message", "partner", "atoms", "shift"),
        *("altloc", "partner_altloc", "component", "partner_component", "kinds"),
        *("suggestion", "suggested_atoms", "suggested_xyz", "location"),
    )
    getters: dict[str, Callable[[Finding], Any]] = {
        **{name: attrgetter(name) for name in fields},
        "support": density_text.describe_support,
    }
    return {
        name: encode_run_lengths(np.fromiter(map(get_value, findings), object))
        for name, get_value in getters.items()
    }


def _serialize_histograms(reference: hbos.HbosReference | None) -> dict[str, list[list[float]]]:
    """Return the five feature densities of each residue type in `reference`."""
    if reference is None:
        return {}
    return {
        name: [
            density[: feature.bins].round(5).tolist()
            for density, feature in zip(type_densities, hbos.FEATURES, strict=True)
        ]
        for name, type_densities in zip(RESIDUE_TYPES, reference.density, strict=True)
        if type_densities.any()
    }
