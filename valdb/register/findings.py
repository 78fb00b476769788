"""Build register findings, and adjust the severity of other findings, from reference chains.

Models inherit errors from each other, so conflicts are decided by resolution rather than by
majority. An outlier that recurs in most of a protein's best entries is probably real, as in an
active site.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from valdb.checks.records import SEVERITIES, Finding, Severity, lower_severity
from valdb.register.reference_chains import (
    DEFAULT_RESOLUTION,
    HIGH_RESOLUTION_LIMIT,
    MEDIUM_RESOLUTION_LIMIT,
    FindingKey,
    ReferenceChain,
    format_resolution,
)
from valdb.register.shifts import MAX_SHIFT, RegisterShift, ShiftAnalysis
from valdb.register.trace import ChainTrace
from valdb.structure.chain_alignment import align_chain_residues

REGISTER_FINDING_KIND = "register"

# Ratios of two resolutions.
_BETTER_RESOLUTION_RATIO, _ERROR_RESOLUTION_RATIO = 0.95, 0.85
_MIN_UNAMBIGUOUS_GAIN, _MIN_UNAMBIGUOUS_RESIDUES, _MAX_UNAMBIGUOUS_DEVIATION = 7.0, 6, 0.8


class ChainComparison(NamedTuple):
    """The result of comparing a chain with one reference chain."""

    reference: ReferenceChain
    analysis: ShiftAnalysis

    @property
    def resolution(self) -> float:
        return self.reference.resolution or DEFAULT_RESOLUTION


def format_shift(shift: int) -> str:
    return f"{shift:+}".replace("-", "−")


def build_register_findings(
    trace: ChainTrace,
    resolution: float | None,
    comparisons: Sequence[ChainComparison],
    *,
    include_lower_resolution: bool = False,
) -> list[Finding]:
    """Return the register findings of `trace` from `comparisons`, which are sorted by resolution.

    References of worse resolution than the model produce findings only if
    `include_lower_resolution` is set.
    """
    model_resolution = resolution or DEFAULT_RESOLUTION
    findings, evaluated_indices = [], set[int]()
    for comparison in comparisons:
        for shift in (
            comparison.analysis.shifts
            if include_lower_resolution or comparison.resolution <= model_resolution
            else ()
        ):
            span = range(shift.first, shift.last + 1)
            if 2 * len(evaluated_indices.intersection(span)) >= len(span):
                continue
            evaluated_indices.update(span)
            supporting = [
                other
                for other in comparisons
                if other is comparison
                or other.analysis.is_best_shift(shift.first, shift.last, shift.shift)
            ]
            opposing = [
                other
                for other in comparisons
                if not other.reference.is_possible_copy
                and other.analysis.is_best_shift(shift.first, shift.last, 0)
            ]
            if finding := _build_shift_finding(
                trace, model_resolution, shift, supporting, opposing
            ):
                findings.append(finding)
    return findings


def _build_shift_finding(
    trace: ChainTrace,
    model_resolution: float,
    shift: RegisterShift,
    supporting: list[ChainComparison],
    opposing: list[ChainComparison],
) -> Finding | None:
    """Return the finding for `shift`, or None if `opposing` has the better resolution.

    `supporting` references show the shift, and `opposing` references have the model's register.
    """
    best = supporting[0]
    opposing_resolution = opposing[0].resolution if opposing else float("inf")
    if (
        opposing_resolution < _BETTER_RESOLUTION_RATIO * best.resolution
        or opposing_resolution <= best.resolution > HIGH_RESOLUTION_LIMIT
    ):
        return None
    other_entry_count = len({comparison.reference.name for comparison in supporting}) - 1
    evidence = f"{best.reference}{f' and {other_entry_count} more' if other_entry_count else ''}"
    severity: Severity = "warning"
    description = "probably out of register"
    if (
        opposing_resolution <= HIGH_RESOLUTION_LIMIT
        or best.resolution > _BETTER_RESOLUTION_RATIO * opposing_resolution
    ):
        severity, description = "note", "in another register, perhaps a real slide,"
    elif (
        best.reference.resolution and best.resolution > _BETTER_RESOLUTION_RATIO * model_resolution
    ):
        severity, description = "note", "it or the other is out of register"
    elif _count_missing_residues(trace, shift) > MAX_SHIFT:
        # The parts on either side of the gap may be unrelated.
        severity, description = "note", "perhaps out of register, across a gap,"
    elif (
        best.reference.resolution
        and best.resolution
        <= min(MEDIUM_RESOLUTION_LIMIT, _ERROR_RESOLUTION_RATIO * model_resolution)
        and model_resolution > HIGH_RESOLUTION_LIMIT
        and _is_unambiguous(trace, shift)
        and opposing_resolution > MEDIUM_RESOLUTION_LIMIT
    ):
        severity = "error"
    if opposing and (opposing_resolution <= MEDIUM_RESOLUTION_LIMIT or severity == "note"):
        evidence += f", but {opposing[0].reference} sides with the model"
    first, last = trace.start + shift.first, trace.start + shift.last
    message = f"{description} by {format_shift(shift.shift)}: {evidence}"
    return Finding(
        REGISTER_FINDING_KIND,
        severity,
        first,
        last,
        message,
        last - first + 1,
        shift=shift.shift,
        evidence=evidence,
        check_name="register",
    )


def merge_register_findings(
    findings: Sequence[Finding], shifts: Sequence[Finding]
) -> list[Finding]:
    """Return `findings`, followed by those of the reference chains' `shifts` that they lack.

    A shift that the density check also found becomes the evidence of that finding, which two
    independent methods make an error.
    """
    merged, remaining = [], list(shifts)
    for finding in findings:
        if finding.shift is not None:
            positions = set(_list_shifted_positions(finding))
            matches = [
                shift
                for shift in remaining
                if not positions.isdisjoint(_list_shifted_positions(shift))
            ]
            remaining = [shift for shift in remaining if shift not in matches]
            if matches and finding.check_name != matches[0].check_name:
                finding = _add_reference_evidence(_restore_original_severity(finding), matches[0])
        merged.append(finding)
    return merged + remaining


def _add_reference_evidence(finding: Finding, shift: Finding) -> Finding:
    evidence = f"also shown by {shift.evidence}"
    return finding._replace(
        severity=finding.severity if shift.severity == "note" else "error",
        message=f"{finding.message}; {evidence}",
        evidence=evidence,
        own_severity=finding.severity,
    )


def _list_shifted_positions(finding: Finding) -> list[tuple[int, int]]:
    if finding.shift is None or finding.first is None or finding.last is None:
        return []
    return [(position, finding.shift) for position in range(finding.first, finding.last + 1)]


def _is_unambiguous(trace: ChainTrace, shift: RegisterShift) -> bool:
    """Return whether `shift` is long, unbroken and close-fitting.

    Any other match may be a loop or a helix that has really moved.
    """
    is_long_and_unbroken = (
        shift.last - shift.first + 1 >= _MIN_UNAMBIGUOUS_RESIDUES
        and not _count_missing_residues(trace, shift)
    )
    return (
        is_long_and_unbroken
        and shift.gain >= _MIN_UNAMBIGUOUS_GAIN
        and shift.mean_deviation <= _MAX_UNAMBIGUOUS_DEVIATION
    )


def _count_missing_residues(trace: ChainTrace, shift: RegisterShift) -> int:
    return int(trace.sequence_positions[shift.last] - trace.sequence_positions[shift.first]) - (
        shift.last - shift.first
    )


def build_finding_keys(trace: ChainTrace, findings: Iterable[Finding]) -> frozenset[FindingKey]:
    """Return the keys of the single-residue `findings`, at their severity and each lower one."""
    return frozenset(
        FindingKey(finding.kind, index, finding.atoms, severity)
        for finding in map(_restore_original_severity, findings)
        if (index := _get_residue_index(trace, finding)) is not None
        for severity in SEVERITIES[SEVERITIES.index(finding.severity) :]
    )


def adjust_severities(
    trace: ChainTrace, findings: Sequence[Finding], references: Sequence[ReferenceChain]
) -> list[Finding]:
    """Return `findings`, with those on a residue of `trace` adjusted for recurrence.

    Any earlier evidence from other entries is removed.
    """
    findings = list(map(_restore_original_severity, findings))
    indices = [_get_residue_index(trace, finding) for finding in findings]
    if all(index is None for index in indices):
        return findings
    references = [reference for reference in references if not reference.is_possible_copy]
    aligned_indices = np.full((len(trace), len(references)), -1)
    for column, reference in enumerate(references):
        pairs = align_chain_residues(trace.sequence, reference.trace.sequence)
        aligned_indices[pairs[:, 0], column] = pairs[:, 1]
    return [
        finding
        if index is None
        else _adjust_severity(finding, references, aligned_indices[index].tolist())
        for finding, index in zip(findings, indices, strict=True)
    ]


def _get_residue_index(trace: ChainTrace, finding: Finding) -> int | None:
    """Return the index in `trace` of the single residue of `finding`, or else None.

    Ligands and experimental data are not compared between entries, so a clash with a ligand and a
    finding of the density check also give None.
    """
    is_comparable = not finding.partner_component and finding.check_name != "density"
    if finding.first is None or finding.first != finding.last or not is_comparable:
        return None
    index = finding.first - trace.start
    return index if 0 <= index < len(trace) else None


def _adjust_severity(
    finding: Finding, references: Sequence[ReferenceChain], aligned_indices: list[int]
) -> Finding:
    """Add evidence to `finding`, and lower its severity, if it recurs in most `references`.

    Restraints suppress real outliers at low resolution, so only the high-resolution references
    count if there are any.
    """
    kind, atoms, severity = finding.kind, finding.atoms, finding.severity
    observations = [
        (
            reference.resolution,
            reference.name,
            FindingKey(kind, index, atoms, severity) in reference.finding_keys,
        )
        for reference, index in zip(references, aligned_indices, strict=True)
        if index >= 0 and reference.resolution
    ]
    deciding_observations = [
        row for row in observations if row[0] <= HIGH_RESOLUTION_LIMIT
    ] or observations
    resolution_by_entry = {
        name: resolution for resolution, name, has_finding in deciding_observations if has_finding
    }
    entry_count = len({name for _, name, _ in deciding_observations})
    if 2 * len(resolution_by_entry) <= entry_count:
        return finding
    best_resolution = min(resolution_by_entry.values())
    noun = "entry, at" if entry_count == 1 else "entries, the best at"
    evidence = (
        f"also in {len(resolution_by_entry)} of {entry_count} {noun} "
        f"{format_resolution(best_resolution)}"
    )
    # A single other entry may be this model's starting model, or be derived from it.
    is_downgraded = best_resolution <= MEDIUM_RESOLUTION_LIMIT and (
        severity != "error" or len(resolution_by_entry) > 1
    )
    return finding._replace(
        severity=lower_severity(severity) if is_downgraded else severity,
        message=f"{finding.message}; {evidence}",
        evidence=evidence,
        own_severity=finding.severity,
    )


def _restore_original_severity(finding: Finding) -> Finding:
    """Return `finding` as it was before it gained evidence from other entries."""
    if finding.own_severity is None:
        return finding
    return finding._replace(
        severity=finding.own_severity,
        message=finding.message.removesuffix(f"; {finding.evidence}"),
        evidence=None,
        own_severity=None,
    )
