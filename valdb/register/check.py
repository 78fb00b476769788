"""The register check: build chain traces, and compare them with reference chains."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from valdb.checks.check_input import CheckInput, CheckSettings
from valdb.checks.records import CheckResult, Finding
from valdb.errors import ValdbError
from valdb.register.clustering import compute_sequence_id
from valdb.register.coordinate_copies import is_independent
from valdb.register.findings import (
    ChainComparison,
    adjust_severities,
    build_register_findings,
    merge_register_findings,
)
from valdb.register.reference_chains import DEFAULT_RESOLUTION, ReferenceChain
from valdb.register.reference_model import MIN_REFERENCE_PLDDT, ReferenceModel
from valdb.register.shifts import RegisterShift, ShiftDetector, can_contain_shift
from valdb.register.trace import ChainTrace, build_chain_traces, group_by_chain
from valdb.structure.structure import Structure


class ReferenceSet(NamedTuple):
    """The reference chains of one sequence cluster, each list in order of resolution."""

    best: Sequence[ReferenceChain] = ()
    conflicting: Sequence[ReferenceChain] = ()
    """Chains whose register differs from `best`. They distinguish a real shift from an error."""

    def select_for_model(self, name: str, trace: ChainTrace) -> "ReferenceSet":
        """Return the set without entry `name`, with `is_possible_copy` set relative to `trace`."""

        def select_references(references: Sequence[ReferenceChain]) -> list[ReferenceChain]:
            return [
                reference._replace(
                    is_possible_copy=not is_independent(trace, reference.entry_traces)
                )
                for reference in references
                if reference.name != name
            ]

        return ReferenceSet(select_references(self.best), select_references(self.conflicting))


class RegisterEvaluation(NamedTuple):
    findings: list[Finding]
    conflicting_positions: list[int]
    """Indices of the residues that are shifted relative to any of the best references."""


def evaluate_register(
    trace: ChainTrace, resolution: float | None, reference_set: ReferenceSet
) -> RegisterEvaluation:
    """Compare `trace` with `reference_set`, and return its findings and shifted residues.

    Most chains agree throughout with the best reference, and the other references are then skipped.
    """
    if not reference_set.best:
        return RegisterEvaluation([], [])
    detector, comparisons, shifts = (
        ShiftDetector(trace),
        list[ChainComparison](),
        list[RegisterShift](),
    )
    is_unmatched = np.ones(len(trace), bool)
    for reference in reference_set.best:
        comparisons.append(
            ChainComparison(reference, analysis := detector.compare(reference.trace))
        )
        shifts += analysis.shifts
        is_unmatched &= ~analysis.is_matched
        if not (shifts or can_contain_shift(is_unmatched)):
            break
    if not shifts:
        return RegisterEvaluation([], [])
    comparisons += [
        ChainComparison(reference, detector.compare(reference.trace))
        for reference in reference_set.conflicting
    ]
    comparisons.sort(key=attrgetter("resolution"))
    shifted_indices = {index for shift in shifts for index in range(shift.first, shift.last + 1)}
    return RegisterEvaluation(
        build_register_findings(trace, resolution, comparisons), sorted(shifted_indices)
    )


def run_register_check(check_input: CheckInput, settings: CheckSettings) -> CheckResult:
    """Return the chain traces of `check_input` for storage.

    Findings need other entries, so the archive or `apply_cross_entry_evidence` adds them later.
    """
    chains = [
        (position, trace, sequence_id)
        for position, trace in enumerate(build_chain_traces(check_input.structure))
        if (sequence_id := compute_sequence_id(trace.sequence))
    ]
    rows = [
        {
            "position": position,
            "start": trace.start,
            "sequence": sequence_id,
            "packed": trace.to_bytes(),
        }
        for position, trace, sequence_id in chains
    ]
    longest_first = sorted((-len(trace), sequence_id) for _, trace, sequence_id in chains)
    longest_chain_rows = [{"sequence": sequence_id} for _, sequence_id in longest_first[:1]]
    return CheckResult({}, summaries={"traces": rows, "longest_chains": longest_chain_rows})


def apply_cross_entry_evidence(
    structure: Structure, findings: list[Finding], get_reference_set: Callable[[str], ReferenceSet]
) -> list[Finding]:
    """Return `findings` with adjusted severities, followed by the register findings.

    `get_reference_set` takes a chain's sequence.
    """
    chains, adjusted, shifts = build_chain_traces(structure), list(findings), []
    for trace, indices in zip(chains, group_by_chain(chains, findings), strict=True):
        reference_set = get_reference_set(trace.sequence).select_for_model(structure.name, trace)
        if reference_set.best:
            chain_findings = adjust_severities(
                trace, [findings[index] for index in indices], reference_set.best
            )
            for index, finding in zip(indices, chain_findings, strict=True):
                adjusted[index] = finding
            shifts += evaluate_register(
                trace, structure.metadata.resolution, reference_set
            ).findings
    return merge_register_findings(adjusted, shifts)


def count_chains_with_evidence(
    structure: Structure, get_reference_set: Callable[[str], ReferenceSet]
) -> int:
    """Count the chains of `structure` that have a reference of equal or better resolution.

    A reference of worse resolution never produces a finding.
    """
    resolution = structure.metadata.resolution or DEFAULT_RESOLUTION
    return sum(
        any(
            reference.name != structure.name
            and (reference.resolution or DEFAULT_RESOLUTION) <= resolution
            for reference in get_reference_set(trace.sequence).best
        )
        for trace in build_chain_traces(structure)
    )


def compare_with_reference_model(
    structure: Structure, findings: list[Finding], reference_structure: Structure
) -> tuple[list[Finding], str]:
    """Return `findings` plus the new shifts against `reference_structure`, and a summary line."""
    reference_model, compared_count, new_findings = ReferenceModel(reference_structure), 0, []
    for trace in build_chain_traces(structure):
        if references := reference_model.find_reference_chains(trace):
            detector = ShiftDetector(trace)
            comparisons = [
                ChainComparison(reference, detector.compare(reference.trace))
                for reference in references
            ]
            new_findings += build_register_findings(
                trace, structure.metadata.resolution, comparisons, include_lower_resolution=True
            )
            compared_count += 1
    if not compared_count:
        raise ValdbError(
            f"{reference_model.name}: no chain has the sequence of a chain in {structure.name}. "
            "Give --against a model of the same protein."
        )
    note = (
        f"Register: {compared_count} of {len(structure.chain_names)} chains "
        f"compared with {reference_model.name}"
    )
    if reference_model.low_confidence_count:
        note += (
            f", less its {reference_model.low_confidence_count:,} residues "
            f"with a pLDDT under {MIN_REFERENCE_PLDDT}"
        )
    return merge_register_findings(findings, new_findings), f"{note}."
