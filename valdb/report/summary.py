"""Summaries of a report: its finding counts, limitations, provenance and row in a batch table."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from importlib.metadata import version
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from valdb.checks.declarations import MIN_CONFIDENT_PLDDT
from valdb.checks.records import SEVERITIES, Severity
from valdb.checks.registry import CHECKS, list_missing_checks
from valdb.formats.messages import format_count, format_list
from valdb.report.components import ComponentRow
from valdb.report.finding_groups import FindingGroup
from valdb.report.metric_rows import is_prediction
from valdb.report.model import Report
from valdb.report.table_formats import format_aligned_table
from valdb.stereochemistry.contours import describe_contours

# By `components.reason`: what was not checked, and the wording of the residues.
_UNCHECKED_COMPONENT_PHRASES = {
    "unknown component": ("the geometry of", "unknown component"),
    "not occupied": ("the atoms with an occupancy below 0.1 in", "component"),
    "no ideal geometry": ("the geometry of", "unrestrained component"),
    "incomplete backbone": ("the geometry of", "backbone-only nucleotide"),
    "atoms piled up": ("the geometry and contacts of", "component"),
}

_PARAMETER_SET_TITLES = {
    "stereochemistry": "torsion contours",
    "hbos": "HBOS reference",
    "qmeanbrane": "quality model",
}


class UncheckedPart(NamedTuple):
    """Something in a model, other than its amino acids, that was not checked."""

    subject: str
    reason: str
    description: str
    """The subject, counts and remedy as one phrase."""
    residues: int | None = None
    atoms: int | None = None


def count_findings_by_kind(report: Report) -> dict[Severity, Counter[str]]:
    """Return the number of findings in `report` by severity and kind."""
    counts: dict[Severity, Counter[str]] = {severity: Counter() for severity in SEVERITIES}
    pairs = Counter(map(attrgetter("severity", "kind"), report.findings))
    for (severity, kind), count in pairs.most_common():
        counts[severity][kind] = count
    return counts


def format_summary(report: Report) -> str:
    """Return the finding counts of `report` as one line, which states if checks were incomplete."""
    if not (report.residue_count or report.components or report.findings):
        return f"Not checked: {report.completeness.reason}"
    counts = {
        severity: kind_counts.total()
        for severity, kind_counts in count_findings_by_kind(report).items()
    }
    if not (reason := report.completeness.reason):
        return ", ".join(format_count(counts[severity], severity) for severity in SEVERITIES)
    counts_text = ", ".join(
        format_count(count, severity) for severity, count in counts.items() if count
    )
    return f"Only partly checked ({reason}){f': {counts_text}' if counts_text else ''}"


def format_location(group: FindingGroup) -> str:
    """Return the residues of `group` with the chain of its worst finding."""
    chains = group.faults[0].chains
    return f"{group.label}, chain {chains[0]}" if chains else group.label


def list_notes(report: Report, *, with_commands: bool = True) -> list[str]:
    """Return the notes of `report`, and one that names its stale checks."""
    remedy = " Run `valdb score`." * with_commands
    stale_notes = [f"Not up to date: {', '.join(report.stale_checks)}.{remedy}"]
    return [*report.notes, *(stale_notes if report.stale_checks else ())]


def describe_provenance(report: Report) -> Iterator[str]:
    """Yield sentences with today's date, the file's checksum and the parameter sets."""
    yield f"Made on {date.today()} with valdb {version('valdb')}."
    if report.sha256:
        yield f"SHA-256 of the model's file: {report.sha256}."
    if parameter_sets := [
        f"{title} {name}"
        for check_name, title in _PARAMETER_SET_TITLES.items()
        if (name := report.parameters.get(check_name))
    ]:
        yield f"Parameter sets: {', '.join(parameter_sets)}."


def list_unchecked_subjects(report: Report) -> list[str]:
    """Return a few words for each thing that `describe_limitations` says was not checked."""
    subjects = [check.name for check in list_missing_checks(report.parameters)]
    method = report.metadata.method or ""
    is_applicable = {
        "crystal contacts": "DIFFRACTION" in method or "CRYSTALLOGRAPHY" in method,
        "fit to data": not is_prediction(report),
    }
    for part in iter_unchecked_parts(report):
        if part.residues:
            subjects.append(f"{format_count(part.residues, 'component')} ({part.reason})")
        elif is_applicable.get(part.subject, True):
            subjects.append(part.subject)
    if chain_count := _count_uncompared_chains(report):
        subjects.append(f"the register of {format_count(chain_count, 'chain')}")
    return subjects


def _count_uncompared_chains(report: Report) -> int:
    """Return the number of chains whose register neither another model nor density checked."""
    if "register" not in report.parameters or report.get_summary_row("density_summaries"):
        return 0
    return max(0, len(set(report.columns["chain"].tolist())) - report.compared_chain_count)


def describe_limitations(report: Report, *, with_commands: bool = True) -> Iterator[str]:
    """Yield a sentence for each part of `report` that was not checked, not scored or forced.

    With `with_commands`, a sentence names the command or option that would check that part.
    """
    for check in list_missing_checks(report.parameters):
        yield f"The check {check.name} has not been run{': run `valdb score`' * with_commands}."
    yield from _describe_unscored_residues(report)
    if counts := [
        finding.residue_count or 0
        for finding in report.findings
        if finding.kind == "low confidence"
    ]:
        yield (
            f"pLDDT is under {MIN_CONFIDENT_PLDDT} for {format_count(sum(counts), 'residue')} in "
            f"{format_count(len(counts), 'segment')}, whose findings are in low confidence notes."
        )
    backbone_reason = report.get_summary_row("stereochemistry_summaries").get("backbone_reason")
    if backbone_reason and report.residue_count:
        yield f"Rama-Z and the CaBLAM rate are not scored: {backbone_reason}."
    has_fit = bool(report.get_summary_row("density_summaries"))
    if has_fit and (count := int(np.isnan(report.columns["map_shift"]).sum())):
        yield f"The density does not show the register of {format_count(count, 'residue')}."
    if count := _count_uncompared_chains(report):
        chain_count = count + report.compared_chain_count
        scope = f" in {count:,} of {chain_count:,} chains" if count < chain_count else ""
        yield (
            f"The register is not checked{scope}: that needs an entry of the same protein in the "
            f"archive, resolved as well or better{', or --against' * with_commands}."
        )
    if contours_name := report.parameters.get("stereochemistry"):
        yield f"Ramachandran and rotamer outliers are by {describe_contours(contours_name)}."
    if report.forced_class:
        yield f"The membrane class was forced to {report.forced_class}, not found by valdb."
    parts = iter_unchecked_parts(report, with_commands=with_commands)
    if descriptions := [part.description for part in parts]:
        yield f"Not checked: {'; '.join(descriptions)}."


def _describe_unscored_residues(report: Report) -> Iterator[str]:
    """Yield a sentence for each column of reasons that has any, named after its first score."""
    title_by_column: dict[str, str] = {}
    for check in CHECKS:
        for display_range in filter(None, (column.display_range for column in check.columns)):
            if (
                check.name in report.parameters
                and display_range.reason
                and not display_range.part_of
            ):
                title_by_column.setdefault(display_range.reason, display_range.title)
    for column, title in title_by_column.items():
        reasons = {
            reason.rstrip("."): count for reason, count in report.count_labels(column).items()
        }
        total = sum(reasons.values())
        scope = "" if total == report.residue_count else f" for {format_count(total, 'residue')}"
        reason_texts = (
            f"{reason}, {count:,}" if count < total else reason for reason, count in reasons.items()
        )
        if reasons:
            yield f"{title} is not scored{scope}: {'; '.join(reason_texts)}."


def iter_unchecked_parts(report: Report, *, with_commands: bool = True) -> Iterator[UncheckedPart]:
    """Yield the components, contacts and data that the checks of `report` did not cover."""
    summary_row = report.get_summary_row("stereochemistry_summaries")
    if summary_row.get("atom_count") is None:
        description = "ligands, nucleic acids, crystal contacts and other conformers"
        description += " (run `valdb score`)" * with_commands
        yield UncheckedPart("components", "not scored yet", description)
    components_by_reason = defaultdict(list)
    for component in report.components:
        if component.reason:
            components_by_reason[component.reason].append(component)
    for reason, components in components_by_reason.items():
        yield _build_unchecked_components(reason, components, with_commands)
    if symmetry_reason := summary_row.get("symmetry_reason"):
        description = f"crystal contacts ({symmetry_reason})"
        yield UncheckedPart("crystal contacts", symmetry_reason, description)
    if not report.get_summary_row("density_summaries"):
        description = "the fit to data" + " (give --map or --reflections)" * with_commands
        yield UncheckedPart("fit to data", "no experimental data", description)


def _build_unchecked_components(
    reason: str, components: list[ComponentRow], with_commands: bool
) -> UncheckedPart:
    aspect, noun = _UNCHECKED_COMPONENT_PHRASES[reason]
    atom_count = sum(component.unchecked_atom_count for component in components)
    names = format_list(list(dict.fromkeys(component.residue for component in components)))
    has_remedy = with_commands and reason == "unknown component"
    remedy = "; give a dictionary with --restraints" * has_remedy
    description = (
        f"{aspect} {format_count(len(components), noun)} "
        f"({names}: {format_count(atom_count, 'atom')}{remedy})"
    )
    return UncheckedPart("components", reason, description, len(components), atom_count)


SummaryRow = dict[str, Any]

SUMMARY_COLUMNS = (
    *("model", "entry", "status", "residues", "errors", "warnings"),
    *(metric.name for check in CHECKS for metric in check.metrics),
    *("pct_over_10", "membrane_class", "method", "resolution", "reason", "worst_severity"),
    "contours",
)
# Names come last, because ColabFold's long names would push the metrics off the screen.
_TERMINAL_COLUMNS = (
    *("residues", "errors", "warnings", "clashscore", "pct_ramachandran", "pct_rotamer"),
    *("pct_over_10", "quality", "model", "reason"),
)


def build_summary_row(model: str, report: Report) -> SummaryRow:
    values = {
        "model": model,
        "entry": report.entry,
        "status": report.completeness.status,
        "residues": report.residue_count,
        **report.finding_counts,
        **report.measures,
        "pct_over_10": report.counts.compute_percent_over(10),
        "membrane_class": report.membrane.membrane_class,
        **vars(report.metadata),
        "reason": report.completeness.reason,
        "worst_severity": report.findings[0].severity if report.findings else None,
        "contours": report.parameters.get("stereochemistry"),
    }
    return {name: values[name] for name in SUMMARY_COLUMNS}


def build_failed_row(model: str, message: str) -> SummaryRow:
    reason = message.removeprefix(f"{model}: ")
    return dict.fromkeys(SUMMARY_COLUMNS) | {"model": model, "status": "failed", "reason": reason}


def has_severity_at_least(row: SummaryRow, severity: Severity) -> bool:
    """Return whether the worst finding of `row` has at least `severity`."""
    return row["worst_severity"] in SEVERITIES[: SEVERITIES.index(severity) + 1]


def list_contour_names(rows: Sequence[SummaryRow]) -> list[str]:
    return list(dict.fromkeys(row["contours"] for row in rows if row["contours"]))


def format_summary_table(rows: Sequence[SummaryRow]) -> str:
    """Return the main columns of `rows` as a table, with `contours` if they differ."""
    columns = [name for name in _TERMINAL_COLUMNS if any(row.get(name) is not None for row in rows)]
    if len(list_contour_names(rows)) > 1:
        columns.insert(columns.index("model"), "contours")
    lines = format_aligned_table(
        columns, ([row[name] for name in columns] for row in rows), decimals=2
    )
    return "\n".join(lines)
