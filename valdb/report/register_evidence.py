"""Add the register shifts against an archive's chains or another model to a report."""

from collections.abc import Callable
from dataclasses import replace

from valdb.register.check import (
    ReferenceSet,
    apply_cross_entry_evidence,
    compare_with_reference_model,
    count_chains_with_evidence,
)
from valdb.register.overlay import build_overlays
from valdb.register.reference_chains import ReferenceChain
from valdb.register.reference_model import ReferenceModel
from valdb.register.trace import ChainTrace, build_chain_traces
from valdb.report.model import Report
from valdb.structure.structure import Structure


def compare_register_with_archive(
    report: Report, structure: Structure, load_reference_set: Callable[[str], ReferenceSet]
) -> Report:
    """Return `report` with the register shifts of `structure` against an archive's chains."""
    report = replace(
        report,
        raw_findings=apply_cross_entry_evidence(structure, report.raw_findings, load_reference_set),
        compared_chain_count=count_chains_with_evidence(structure, load_reference_set),
    )
    return add_register_overlays(report, structure, load_reference_set)


def compare_register_against(
    report: Report, structure: Structure, reference_structure: Structure
) -> Report:
    """Return `report` with the register shifts of `structure` against `reference_structure`."""
    findings, note = compare_with_reference_model(
        structure, report.raw_findings, reference_structure
    )
    get_reference_chains = ReferenceModel(reference_structure).find_reference_chains
    compared_chain_count = sum(
        bool(get_reference_chains(trace)) for trace in build_chain_traces(structure)
    )
    return replace(
        report,
        raw_findings=findings,
        notes=(*report.notes, note),
        compared_chain_count=max(report.compared_chain_count, compared_chain_count),
        overlays={**report.overlays, **build_overlays(structure, findings, get_reference_chains)},
    )


def add_register_overlays(
    report: Report, structure: Structure, load_reference_set: Callable[[str], ReferenceSet]
) -> Report:
    """Return `report` with the superposed reference chain of each register finding."""

    def get_reference_chains(trace: ChainTrace) -> list[ReferenceChain]:
        return [reference for chains in load_reference_set(trace.sequence) for reference in chains]

    return replace(
        report, overlays=build_overlays(structure, report.raw_findings, get_reference_chains)
    )
