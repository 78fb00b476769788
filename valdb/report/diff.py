"""What changed between two versions of a model: its findings and its metrics."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from valdb.checks.records import SEVERITIES, Metric, Severity
from valdb.checks.registry import CHECKS, DENSITY_CHECK
from valdb.errors import ValdbError
from valdb.formats.messages import format_count
from valdb.formats.reading import read
from valdb.report.assessment import assess
from valdb.report.diff_findings import FindingChange, FindingClassifier
from valdb.report.metric_rows import DISPLAYED_METRICS
from valdb.report.model import Report
from valdb.report.subject import Subject
from valdb.stereochemistry.contours import describe_contours
from valdb.structure.atomic_model import ComponentType
from valdb.structure.model_mapping import UNPAIRED, ModelMapping, map_model_residues
from valdb.structure.structure import Structure

# Of the smaller model's polymer residues. Unrelated models pair far fewer by chance.
_MIN_PAIRED_FRACTION = 1 / 3
_COUNT_METRICS = (Metric("errors", 0, "Errors", 0), Metric("warnings", 0, "Warnings", 0))

DiffInput = Subject | Structure | str | PathLike[str]


class MetricChange(NamedTuple):
    """One metric of both models; None where it could not be computed."""

    metric: Metric
    old: float | None
    new: float | None

    @property
    def change(self) -> float | None:
        return None if self.old is None or self.new is None else self.new - self.old


@dataclass(frozen=True, eq=False, repr=False)
class ModelDiff:
    """The difference between two models.

    Each list is sorted worst first. Its elements have a `finding`, its `old_severity`, and the
    `reason` why it is in that list.
    """

    old_report: Report
    new_report: Report
    old_name: str
    new_name: str
    new: list[FindingChange]
    """Findings that the old model lacks, or that became worse."""
    fixed: list[FindingChange]
    """Findings that are gone, while their atoms are still in the model."""
    removed: list[FindingChange]
    """Findings that are gone along with their atoms."""
    not_compared: list[FindingChange]
    """Findings of one model for which the other gives no evidence."""
    remaining: list[FindingChange]
    """Findings that both models have."""
    metrics: dict[str, MetricChange]
    """The `old` value, the `new` value and the `change` of each entry metric, by name."""
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        return (
            f"<ModelDiff {self.old_name} to {self.new_name}: {len(self.fixed)} fixed, "
            f"{len(self.new)} new, {len(self.remaining)} remaining>"
        )

    def has_new_finding(self, severity: Severity) -> bool:
        """Return whether a finding in `new` has at least `severity`."""
        severities = SEVERITIES[: SEVERITIES.index(severity) + 1]
        return any(change.finding.severity in severities for change in self.new)


def diff(old: DiffInput, new: DiffInput, **options: Any) -> ModelDiff:
    """Compare two versions of one model, as `valdb diff` does.

    Args:
        old: The earlier version: a path or a `Structure`, which is scored, or a `Subject`.
        new: The later version, in the same forms.
        options: The keywords of `assess`. They apply to both versions.

    Returns:
        A `ModelDiff`: the findings that were fixed, are new and remain, and each metric's change.

    Raises:
        ValdbError: If the two are not models of the same molecule.
    """

    def score_model(model: DiffInput) -> tuple[Report, Structure]:
        if isinstance(model, Subject):
            return model.report, model.structure
        structure = model if isinstance(model, Structure) else read(model)
        return assess(structure, **options), structure

    (old_report, old_structure), (new_report, new_structure) = score_model(old), score_model(new)
    old_name, new_name = (
        format_version_name(report) if isinstance(model, Subject | Structure) else str(model)
        for model, report in ((old, old_report), (new, new_report))
    )
    return build_diff(
        (old_report, new_report), (old_structure, new_structure), (old_name, new_name)
    )


def format_version_name(report: Report) -> str:
    """Return NAME@VERSION for the `report` of a stored entry, and else its name."""
    return f"{report.entry}@{report.version}" if report.version else report.entry


def build_diff(
    reports: tuple[Report, Report], structures: tuple[Structure, Structure], names: tuple[str, str]
) -> ModelDiff:
    """Return the diff of two scored models. Each argument has the old model first."""
    mapping = map_model_residues(*structures)
    notes = [
        _describe_pairing(mapping, structures, names),
        *_describe_parameters(reports, names),
    ]
    if not all(map(_has_density_fit, reports)):
        reports = _remove_density_fit(reports[0]), _remove_density_fit(reports[1])
    changes = defaultdict(list)
    for category, change in FindingClassifier(reports, structures, mapping).iter_changes():
        changes[category].append(change)
    for category_changes in changes.values():
        category_changes.sort(key=lambda change: SEVERITIES.index(change.finding.severity))
    return ModelDiff(
        *reports,
        *names,
        new=changes["new"],
        fixed=changes["fixed"],
        removed=changes["removed"],
        not_compared=changes["not_compared"],
        remaining=changes["remaining"],
        metrics=_compare_metrics(reports),
        notes=tuple(notes),
    )


def _describe_pairing(
    mapping: ModelMapping, structures: tuple[Structure, Structure], names: tuple[str, str]
) -> str:
    """Return a sentence on `mapping`. Raise `ValdbError` if it pairs too few polymer residues."""
    old_types, new_types = (structure.atomic_model.residue_type for structure in structures)
    is_paired = mapping.partner != UNPAIRED
    is_polymer = old_types <= ComponentType.NUCLEOTIDE
    smaller_count, larger_count = sorted(
        [np.count_nonzero(is_polymer), np.count_nonzero(new_types <= ComponentType.NUCLEOTIDE)]
    )
    polymer_partners = new_types[mapping.partner[is_paired & is_polymer]]
    polymer_pair_count = np.count_nonzero(polymer_partners <= ComponentType.NUCLEOTIDE)
    if larger_count and polymer_pair_count <= _MIN_PAIRED_FRACTION * smaller_count:
        raise ValdbError(
            f"{' and '.join(names)} are not models of the same molecule: their sequences do not "
            "match. Give two versions of one model."
        )
    paired_count = int(is_paired.sum())
    return (
        f"{format_count(paired_count, 'residue')} matched, {len(old_types) - paired_count:,} "
        f"deleted and {len(new_types) - paired_count:,} added, including ligands and waters"
        f"{'' if mapping.is_same_frame else ', after superposing the models'}."
    )


def _describe_parameters(reports: tuple[Report, Report], names: tuple[str, str]) -> Iterator[str]:
    """Yield the contours of `reports`, and a sentence for each difference in their checks."""
    for check in CHECKS:
        old_name, new_name = (report.parameters.get(check.name) for report in reports)
        if old_name and new_name and old_name != new_name:
            yield (
                f"The check {check.name} used {old_name} for {names[0]} and {new_name} for "
                f"{names[1]}, which may explain some changes."
            )
        elif new_name and check.parameter_set_column == "contours":
            yield f"Both were checked with {describe_contours(new_name)}."
    for report, other, name in zip(reports, reports[::-1], names, strict=True):
        if _has_density_fit(report) and not _has_density_fit(other):
            yield f"Only {name} has a fit to data, which is ignored. Give --map or --reflections."
        if reason := report.completeness.reason:
            yield f"{name} is only partly checked ({reason})."


def _has_density_fit(report: Report) -> bool:
    return bool(report.get_summary_row("density_summaries"))


def _remove_density_fit(report: Report) -> Report:
    """Return `report` without the findings, severities and metrics that depend on its data."""
    if not _has_density_fit(report):
        return report
    return replace(
        report,
        summaries={**report.summaries, **dict.fromkeys(DENSITY_CHECK.summary_tables, ())},
        raw_findings=[
            finding for finding in report.raw_findings if finding.check_name != DENSITY_CHECK.name
        ],
    )


def _compare_metrics(reports: tuple[Report, Report]) -> dict[str, MetricChange]:
    """Return the finding counts, and each metric that at least one of `reports` has."""
    old, new = (
        {
            **report.finding_counts,
            **report.measures,
            "pct_over_10": report.counts.compute_percent_over(10),
        }
        for report in reports
    )
    metrics = {metric.name: metric for metric in _COUNT_METRICS} | DISPLAYED_METRICS
    return {
        name: MetricChange(metrics[name], old[name], new[name])
        for name in new
        if (old[name], new[name]) != (None, None)
    }
