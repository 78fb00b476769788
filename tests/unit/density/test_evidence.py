"""The density support and the suggested fix of other checks' findings."""

import numpy as np
import pytest

from valdb.checks.records import Finding, ResidueId
from valdb.density.evidence import apply_density_evidence
from valdb.register.findings import merge_register_findings
from valdb.report.finding_groups import sort_findings

CLEAR, POOR_SIDE_CHAIN, POOR_BACKBONE, UNDECIDED = range(4)
COLUMNS = {
    "number": np.arange(4),
    "backbone_supported": np.array([1, 1, 0, np.nan]),
    "side_chain_supported": np.array([1, 0, 1, np.nan]),
    "map_shift": np.array([0, 0, 2, 2]),
}
LIGAND = ResidueId("A", 9, "", "ATP")
COMPONENT_ROWS = [
    {"chain": "A", "number": 9, "insertion": "", "residue": "ATP", "is_supported": False}
]


def build_finding(kind, position, severity="warning", **fields):
    return Finding(kind, severity, position, position, "", 1.0)._replace(**fields)


@pytest.mark.parametrize(
    ("finding", "expected"),
    [
        (build_finding("rotamer", CLEAR), "supported"),
        (build_finding("rotamer", POOR_SIDE_CHAIN), "unsupported"),
        (build_finding("rotamer", UNDECIDED), None),
        (build_finding("ramachandran", POOR_SIDE_CHAIN), "supported"),
        (build_finding("ramachandran", POOR_SIDE_CHAIN, related_kinds=("rotamer",)), "unsupported"),
        (build_finding("hbos", POOR_BACKBONE), "unsupported"),
        (build_finding("clash", CLEAR, partner=POOR_SIDE_CHAIN, atoms="CG O"), "supported"),
        (build_finding("clash", CLEAR, partner=POOR_SIDE_CHAIN, atoms="O CG"), "unsupported"),
        (build_finding("clash", CLEAR, partner_component=LIGAND, atoms="O PA"), "unsupported"),
        (build_finding("clash", CLEAR, "error", partner=CLEAR, atoms="O CG"), None),
        (build_finding("chirality", CLEAR, "error", atoms="CA"), None),
        (build_finding("chirality", None, component=LIGAND), "unsupported"),
        (build_finding("rotamer", CLEAR, altloc="B"), None),
        (build_finding("scale", None), None),
        (build_finding("register", 2, last=3, shift=2), "unsupported"),
        (build_finding("register", 0, last=1, shift=2), "supported"),
        (build_finding("register", 0, "error", last=1, shift=2), "supported"),
        (build_finding("register", 2, last=3, shift=1), None),
    ],
)
def test_support_follows_the_parts_that_a_finding_concerns(finding, expected):
    (result,) = apply_density_evidence([finding], COLUMNS, COMPONENT_ROWS)
    assert result.density_support == expected
    assert result.effective_severity == ("note" if expected == "supported" else finding.severity)


def test_fix_is_copied_to_findings_on_the_same_part_and_removed_with_its_source():
    fix = build_finding(
        "density fit", POOR_SIDE_CHAIN, check_name="density", atoms="CG", suggestion="rotate"
    )._replace(suggested_atoms="CG", suggested_chi=(60.0,), density_support="unsupported")
    others = [build_finding(kind, POOR_SIDE_CHAIN) for kind in ("rotamer", "ramachandran")]
    rotamer, ramachandran, _ = apply_density_evidence([*others, fix], COLUMNS, ())
    assert (rotamer.suggestion, rotamer.suggested_chi) == ("rotate", (60.0,))
    assert ramachandran.suggestion is None
    assert apply_density_evidence([rotamer], COLUMNS, ()) == apply_density_evidence(
        others[:1], COLUMNS, ()
    )


def test_unsupported_finding_precedes_larger_ones_of_its_severity():
    findings = [
        build_finding("chirality", CLEAR, "error"),
        build_finding("rotamer", UNDECIDED, size=9.0),
        build_finding("rotamer", POOR_SIDE_CHAIN),
    ]
    ordered = sort_findings(apply_density_evidence(findings, COLUMNS, ()), COLUMNS)
    assert [finding.first for finding in ordered] == [CLEAR, POOR_SIDE_CHAIN, UNDECIDED]


def test_shift_found_by_map_and_reference_is_one_error():
    from_map = build_finding("register", 10, last=30, shift=2, check_name="density")
    same, other = (
        from_map._replace(first=12, shift=shift, check_name="register", evidence="1abc (1.5 Å)")
        for shift in (2, -1)
    )
    merged, remaining = merge_register_findings([from_map], [same, other])
    assert (merged.severity, merged.evidence) == ("error", "also shown by 1abc (1.5 Å)")
    assert remaining == other
