"""Render a report as plain text."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Sized

from valdb import hbos
from valdb.checks.records import SEVERITIES
from valdb.formats.messages import format_count, format_list
from valdb.report import summary
from valdb.report.as_json import (
    OUTLIER_HEADINGS,
    format_outliers,
    group_wwpdb_outliers,
    list_rank_sources,
)
from valdb.report.components import select_ligands
from valdb.report.density_text import describe_fit, format_evidence
from valdb.report.interfaces import format_interfaces
from valdb.report.metric_rows import MetricRow, is_prediction, list_metric_rows
from valdb.report.model import AnomalyCounts, Report
from valdb.report.rating import build_rating, find_first_fix
from valdb.report.table_formats import escape_control_characters, format_aligned_table
from valdb.report.terms import list_report_terms

_LINE_WIDTH = 100
_SLIDER_WIDTH = 11
_ANSI_CODES = {"good": "32", "caution": "33", "poor": "31", "incomplete": "35"}
# Limits that apply unless `show_all` is set.
_MAX_GROUPS_PER_SEVERITY = 10
_MAX_FINDINGS_PER_GROUP = 3
_MAX_LIGANDS = 5
_MAX_ANOMALIES = 5
_MAX_WWPDB_OUTLIERS_PER_KIND = 6


def format_report(report: Report, *, show_all: bool = False, use_colour: bool = False) -> str:
    """Return `report` as text, with its rating and metrics on the first screen.

    Long lists are truncated, and definitions omitted, unless `show_all`. `use_colour` adds ANSI
    colours to the grades.
    """
    metric_rows = list_metric_rows(report)
    graded_rows = [row for row in metric_rows if row.goal]
    rating = build_rating(report, metric_rows)

    def apply_colour(text: str, prefix: str, grade: str | None) -> str:
        if not (use_colour and grade):
            return text
        return text.replace(prefix, f"\x1b[1;{_ANSI_CODES[grade]}m{prefix}\x1b[0m", 1)

    header, separator, *metric_lines = _format_metric_table(graded_rows)
    coloured_lines = [
        apply_colour(line, row.grade or "", row.grade)
        for line, row in zip(metric_lines, graded_rows, strict=True)
    ]
    sections = (
        *(_format_finding_groups(report, severity, show_all) for severity in SEVERITIES),
        _wrap_sentences(describe_fit(report)),
        _format_components(report, show_all),
        format_interfaces(report.interfaces, show_all),
        _format_other_metrics([row for row in metric_rows if not row.goal]),
        _format_anomaly_counts(report),
        _format_anomalies(report, show_all),
        _format_wwpdb_outliers(report, show_all),
        _format_membrane(report),
        _wrap_sentences(summary.describe_limitations(report)),
        _wrap_sentences(summary.describe_provenance(report)),
        _format_terms(report, metric_rows, show_all),
    )
    paragraphs = (
        _join_lines(_format_heading(report)),
        apply_colour(_join_lines(_wrap_sentences([rating.text])), rating.headline, rating.grade),
        _join_lines(_format_first_steps(report)),
        "\n".join([header, separator, *coloured_lines] if graded_rows else []),
        *map(_join_lines, sections),
    )
    return "\n\n".join(filter(None, paragraphs))


def _join_lines(lines: Iterable[str]) -> str:
    return "\n".join(map(escape_control_characters, lines))


def _format_heading(report: Report) -> Iterator[str]:
    metadata = report.metadata
    yield f"{report.entry}  {metadata.title or ''}".rstrip()
    fields = [
        metadata.method or ("prediction" if is_prediction(report) else "method not stated"),
        f"{metadata.resolution:g} Å" if metadata.resolution else None,
        f"R-free {metadata.r_free:g}" if metadata.r_free else None,
        metadata.emdb_id,
        f"refined with {metadata.software}" if metadata.software else None,
        f"deposited {metadata.deposited}" if metadata.deposited else None,
        f"released {metadata.released}" if metadata.released else None,
        f"version {report.version}" if (report.version or 1) > 1 else None,
        "OBSOLETE" if metadata.obsolete else None,
    ]
    yield ", ".join(filter(None, fields))
    yield from summary.list_notes(report)


def _format_metric_table(rows: Sequence[MetricRow]) -> Iterator[str]:
    """Yield a line for each of `rows`, after two of headings. The leading rank has a slider."""
    headings = ["grade", "metric", "value", "count", "goal"]
    cells = [[row.grade, row.metric.title, row.text, row.count_text, row.goal_text] for row in rows]
    rank_headings = {"similar": "similar resolution", "overall": "all entries"}
    kinds = [kind for kind in rank_headings if any(kind in row.ranks for row in rows)]
    for kind in kinds:
        is_leading = kind == kinds[0]
        headings.append("percentile, " * is_leading + rank_headings[kind])
        for row, row_cells in zip(rows, cells, strict=True):
            percentile = row.ranks[kind].percentile if kind in row.ranks else None
            row_cells.append("" if percentile is None else _format_rank(percentile, is_leading))
    return format_aligned_table(headings, cells)


def _format_rank(percentile: float, has_slider: bool) -> str:
    index = round(percentile / 100 * (_SLIDER_WIDTH - 1))
    slider = f"[{'-' * index}|{'-' * (_SLIDER_WIDTH - 1 - index)}] "
    return f"{slider * has_slider}{percentile:3.0f}"


def _format_first_steps(report: Report) -> Iterator[str]:
    """Yield the finding counts, the worst finding, and what was not checked."""
    sentences = [summary.format_summary(report)]
    if group := find_first_fix(report):
        worst = group.worst
        sentences.append(
            f"{'Fix' if worst.severity == 'error' else 'Inspect'} first: "
            f"{summary.format_location(group)} ({worst.kind}): {worst.message}."
            + (f" Fix: {worst.suggestion}." if worst.suggestion else "")
        )
    if subjects := summary.list_unchecked_subjects(report):
        sentences.append(f"Not checked: {', '.join(subjects)}. See the end.")
    return _wrap_sentences(sentences)


def _format_other_metrics(rows: Sequence[MetricRow]) -> Iterator[str]:
    def format_metric(row: MetricRow) -> str:
        ranks = list(row.ranks.items())[:1]
        peers = {"similar": "at similar resolution", "overall": "of all"}
        suffixes = (f" (percentile {rank.percentile:.0f} {peers[kind]})" for kind, rank in ranks)
        return f"{row.metric.title} {row.text}{''.join(suffixes)}"

    # The anomaly rates have a table of their own, without percentiles.
    listed_rows = [row for row in rows if row.ranks or not row.metric.name.startswith("pct_over")]
    if listed_rows:
        yield from _wrap_list(map(format_metric, listed_rows), "Other metrics: ")


def _format_terms(report: Report, rows: Sequence[MetricRow], show_all: bool) -> Iterator[str]:
    if not show_all:
        yield "--all adds the definition of each term."
        return
    yield "Terms"
    terms = list_report_terms(report, rows)
    yield from _wrap_sentences(f"{term.title}: {term.definition}" for term in terms)


def _format_finding_groups(report: Report, severity: str, show_all: bool) -> Iterator[str]:
    groups = [group for group in report.places if group.severity == severity]
    if not groups or (severity == "note" and not show_all):
        return
    count_by_kind = summary.count_findings_by_kind(report)[groups[0].severity]
    yield from _wrap_list(
        (f"{kind} {count:,}" for kind, count in count_by_kind.items()), f"{severity.title()}s: "
    )
    rows = []
    for group in groups if show_all else groups[:_MAX_GROUPS_PER_SEVERITY]:
        group_rows = [row for row in group.faults if show_all or row.worst.severity != "note"]
        listed_rows = group_rows if show_all else group_rows[:_MAX_FINDINGS_PER_GROUP]
        for index, copies in enumerate(listed_rows):
            worst, chains = copies.worst, _format_chain_names(copies.chains, show_all)
            severity_suffix = "" if worst.severity == severity else f" ({worst.severity})"
            message = worst.message + severity_suffix + format_evidence(worst)
            rows.append(["" if index else group.label, chains, worst.kind, message])
        if len(group_rows) > len(listed_rows):
            rows.append(["", "", "", f"and {len(group_rows) - len(listed_rows)} more here"])
        fixes = dict.fromkeys(filter(None, (row.worst.suggestion for row in group.faults)))
        rows += (["", "", "fix", fix] for fix in fixes)
    yield from format_aligned_table(["residues", "chains", "kind", "finding"], rows)
    yield from _format_truncation_note(groups, _MAX_GROUPS_PER_SEVERITY, "more site", show_all)


def _format_components(report: Report, show_all: bool) -> Iterator[str]:
    """Yield the number of components of each type, and a table of the ligands and sugars."""
    count_by_type = Counter(row.type for row in report.components if row.type != "water")
    if count_by_type:
        counts = (format_count(count, name) for name, count in count_by_type.most_common())
        yield f"Components: {', '.join(counts)}"
    if ligands := select_ligands(report.components):
        fit_headings = {
            name: heading
            for name, heading in (("q_score", "Q-score"), ("rscc", "RSCC"))
            if any(getattr(row, name) is not None for row in ligands)
        }
        headings = ["ligand", "chain", "atoms", "bond RMSZ", "angle RMSZ"]
        headings += [*fit_headings.values(), "outliers"]
        rows = [
            [
                *(row.label, row.chain, row.atom_count, row.bond_rmsz, row.angle_rmsz),
                *(getattr(row, name) for name in fit_headings),
                " ".join(filter(None, (row.outliers, row.reason and f"({row.reason})"))),
            ]
            for row in (ligands if show_all else ligands[:_MAX_LIGANDS])
        ]
        yield from format_aligned_table(headings, rows, decimals=2)
        yield from _format_truncation_note(ligands, _MAX_LIGANDS, "more ligand", show_all)


def _format_anomaly_counts(report: Report) -> Iterator[str]:
    def format_count_and_percent(counts: AnomalyCounts, cutoff: int) -> str:
        return f"{counts.count_by_cutoff[cutoff]:,} ({counts.compute_percent_over(cutoff):.2f}%)"

    if report.reference and report.counts.residues:
        yield f"HBOS: {report.counts.residues:,} of {report.residue_count:,} residues scored"
        headings = ["", "entries", "residues", *(f"over {cutoff}" for cutoff in hbos.CUTOFFS)]
        rows = [
            [counts.name, f"{counts.entries:,}", f"{counts.residues:,}"]
            + [format_count_and_percent(counts, cutoff) for cutoff in hbos.CUTOFFS]
            for counts in (report.counts, *report.peers)
            if counts.residues
        ]
        yield from format_aligned_table(headings, rows)


def _format_anomalies(report: Report, show_all: bool) -> Iterator[str]:
    """Yield the anomalies of `report` as in Chen & He (2018), Table 2, each with its cause."""
    if not report.anomalies:
        if report.counts.residues:
            yield f"No scored residue is over {report.cutoff:g}."
        return
    yield f"Anomalies (unusual, not necessarily wrong): HBOS over {report.cutoff:g}, and its terms."
    rank_sources = list_rank_sources(report)
    anomalies = report.anomalies if show_all else report.anomalies[:_MAX_ANOMALIES]
    rows = [
        [
            anomaly.residue.label,
            _format_chain_names(anomaly.chains, show_all),
            anomaly.residue.hbos,
            *anomaly.terms,
        ]
        + [format_outliers(anomaly.residue, source) for source in rank_sources]
        for anomaly in anomalies
    ]
    terms = [feature.words for feature in hbos.FEATURES]
    headings = [
        "residue",
        "chains",
        "HBOS",
        *terms,
        *(OUTLIER_HEADINGS[source] for source in rank_sources),
    ]
    header, separator, *lines = format_aligned_table(headings, rows, decimals=3)
    yield from (header, separator)
    for line, anomaly in zip(lines, anomalies, strict=True):
        yield from (line, f"  {anomaly.cause}")
    yield from _format_truncation_note(report.anomalies, _MAX_ANOMALIES, "more residue", show_all)


def _format_wwpdb_outliers(report: Report, show_all: bool) -> Iterator[str]:
    ranks = report.columns["wwpdb_rank"]
    if report.has_wwpdb_report:
        outlier_count, evaluated_count = (ranks > 0).sum(), (ranks >= 0).sum()
        component_count = sum(bool(row["kinds"]) for row in report.wwpdb_components)
        counts = [f"{outlier_count:,} of {evaluated_count:,} residues"] if evaluated_count else []
        if component_count or not counts:
            counts.append(format_count(component_count, "component"))
        yield f"wwPDB's validation report flags {' and '.join(counts)}"
        for kind, residues in group_wwpdb_outliers(report).items():
            names = list(residues.values())
            if not show_all and len(names) > _MAX_WWPDB_OUTLIERS_PER_KIND:
                names[_MAX_WWPDB_OUTLIERS_PER_KIND:] = [
                    f"and {len(names) - _MAX_WWPDB_OUTLIERS_PER_KIND:,} more"
                ]
            yield from _wrap_list(names, f"{kind}: ")


def _format_membrane(report: Report) -> Iterator[str]:
    classification = report.membrane
    if not classification.bilayers:
        if classification.membrane_class:
            yield f"Membrane: {classification.membrane_class}"
        return
    for bilayer in classification.bilayers:
        assembly_suffix = (
            f" (assembly {bilayer.assembly})" if len(classification.bilayers) > 1 else ""
        )
        yield f"Membrane: {bilayer.membrane_class}, {bilayer.width:.1f} Å wide{assembly_suffix}"
    if report.qmeanbrane is not None:
        regions = report.qmeanbrane_by_region.items()
        rows = [[region, count, mean] for region, (count, mean) in regions if mean is not None]
        yield from format_aligned_table(["region", "residues", "predicted lDDT"], rows, decimals=3)


def _format_chain_names(names: list[str], show_all: bool) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct) if show_all else format_list(distinct)


def _format_truncation_note(rows: Sized, max_rows: int, noun: str, show_all: bool) -> Iterator[str]:
    if len(rows) > max_rows and not show_all:
        yield f"... and {format_count(len(rows) - max_rows, noun)}; --all lists everything."


def _wrap_sentences(sentences: Iterable[str]) -> Iterator[str]:
    for sentence in sentences:
        yield from textwrap.wrap(sentence, _LINE_WIDTH, subsequent_indent="  ")


def _wrap_list(items: Iterable[str], prefix: str = "") -> Iterator[str]:
    """Return `prefix` and the comma-separated `items` as lines that break only between items."""
    joined = ", ".join(item.replace(" ", "\0") for item in items)
    return (line.replace("\0", " ") for line in _wrap_sentences([prefix + joined]))
