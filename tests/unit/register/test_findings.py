"""Severity adjustment of findings that recur in reference chains."""

import pytest
from atom_lists import build_structure
from register_shift_models import (
    build_lysozyme_atoms,
)

from valdb.checks.records import Finding, ResidueId
from valdb.register.findings import adjust_severities, build_finding_keys
from valdb.register.reference_chains import ReferenceChain
from valdb.register.trace import build_chain_traces


def build_trace(shift=0):
    return build_chain_traces(build_structure(build_lysozyme_atoms(shift)))[0]


def build_keys(*kinds_and_indices):
    """Return the finding keys of one warning per (kind, residue index) pair."""
    return build_finding_keys(
        build_trace(),
        [Finding(kind, "warning", i, i, "outlier", 1.0) for kind, i in kinds_and_indices],
    )


@pytest.mark.parametrize(
    ("severity", "atoms", "expected_severity"),
    [("warning", "CB CG", "note"), ("warning", "CB O", "warning"), ("error", "CB CG", "error")],
)
def test_clash_downgrade_requires_same_atoms_and_severity(severity, atoms, expected_severity):
    reference_finding = Finding("clash", "warning", 10, 10, "outlier", 0.7, 40, "CB CG")
    references = [
        ReferenceChain(
            "a", 1.2, build_trace(), build_finding_keys(build_trace(), [reference_finding])
        )
    ]
    (adjusted,) = adjust_severities(
        build_trace(), [reference_finding._replace(severity=severity, atoms=atoms)], references
    )
    assert adjusted.severity == expected_severity


def test_recurrence_downgrade_is_idempotent_and_reversible():
    findings = [Finding("rotamer", "warning", i, i, "outlier", 1.0) for i in (10, 20)]
    shorter = build_chain_traces(build_structure(build_lysozyme_atoms(keep=range(6, 130))))[0]
    references = [
        ReferenceChain("1aaa", 1.2, shorter, build_keys(("rotamer", 5), ("clash", 15))),
        ReferenceChain("1bbb", 1.5, build_trace(), build_keys(("rotamer", 10), ("rotamer", 20))),
        ReferenceChain("1ccc", 1.8, build_trace()),
    ]
    recurring, unique = adjusted = adjust_severities(build_trace(), findings, references)
    assert recurring.severity == "note"
    assert recurring.message == "outlier; also in 2 of 3 entries, the best at 1.2 Å"
    assert unique == findings[1]
    assert adjust_severities(build_trace(), adjusted, references) == adjusted
    assert adjust_severities(build_trace(), adjusted, []) == findings


def test_low_resolution_reference_does_not_downgrade_finding():
    finding = Finding("rotamer", "warning", 10, 10, "outlier", 1.0)
    reference = ReferenceChain("a", 3.8, build_trace(), build_keys(("rotamer", 10)))
    assert adjust_severities(build_trace(), [finding], [reference])[0].severity == "warning"


@pytest.mark.parametrize(
    ("names", "expected_severity"), [(["1aaa"], "error"), (["1aaa", "1bbb"], "warning")]
)
def test_error_downgrade_requires_two_references(names, expected_severity):
    finding = Finding("clash", "error", 10, 10, "outlier", 1.6, 40, "CB CG")
    finding_keys = build_finding_keys(build_trace(), [finding])
    references = [
        ReferenceChain(name, 1.2 + index / 10, build_trace(), finding_keys)
        for index, name in enumerate(names)
    ]
    (adjusted,) = adjust_severities(build_trace(), [finding], references)
    assert adjusted.severity == expected_severity
    assert adjusted.evidence.startswith(f"also in {len(names)} of {len(names)}")


def test_findings_with_components_are_not_compared():
    ligand = ResidueId("A", 1, "", "GOL")
    protein_clash = Finding("clash", "warning", 0, 0, "outlier", 0.7, 40, "CB C1")
    findings = [
        protein_clash._replace(partner=None, partner_component=ligand),
        protein_clash._replace(first=None, last=None, partner=0, component=ligand),
    ]
    trace = build_trace()
    references = [ReferenceChain("a", 1.2, trace, build_finding_keys(trace, [protein_clash]))]
    assert not build_finding_keys(trace, findings)
    assert adjust_severities(trace, findings, references) == findings
