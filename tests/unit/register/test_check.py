"""Detection and severity of register shifts."""

from dataclasses import replace

import pytest
from atom_lists import build_structure, transform_atoms
from register_shift_models import (
    HELIX_RESIDUE_NUMBERS,
    apply_affine_distortion,
    build_lysozyme_atoms,
    format_resolution_remark,
)
from scipy.spatial.transform import Rotation

import valdb
from valdb.checks.records import Finding
from valdb.register.check import (
    ReferenceSet,
    apply_cross_entry_evidence,
    compare_with_reference_model,
    evaluate_register,
)
from valdb.register.findings import build_finding_keys
from valdb.register.reference_chains import ReferenceChain
from valdb.register.trace import build_chain_traces


def find_shifts(model, reference_atoms):
    structure = build_structure(model)
    return [
        (structure.number[finding.first], structure.number[finding.last], finding.shift)
        for finding in compare_with_reference_model(
            structure, [], build_structure(reference_atoms)
        )[0]
    ]


def build_trace(shift=0):
    return build_chain_traces(build_structure(build_lysozyme_atoms(shift)))[0]


@pytest.mark.parametrize("shift", [-4, -1, 1, 2, 3, 9])
def test_shifted_segment_is_detected_with_its_offset(shift):
    ((first, last, detected_shift),) = find_shifts(
        build_lysozyme_atoms(shift), build_lysozyme_atoms()
    )
    assert detected_shift == shift
    assert abs(first - HELIX_RESIDUE_NUMBERS[0]) <= 1 and abs(last - HELIX_RESIDUE_NUMBERS[-1]) <= 1


def test_detection_is_invariant_to_numbering_rigid_motion_and_missing_loops():
    transformed = transform_atoms(
        build_lysozyme_atoms(), "Z", Rotation.from_rotvec([1, 2, 3]).as_matrix(), (50, 0, 9)
    )
    reference_atoms = [
        replace(atom, number=atom.number + 500)
        for atom in transformed
        if not 60 <= atom.number <= 75
    ]
    assert find_shifts(build_lysozyme_atoms(keep=range(8, 130)), reference_atoms) == []
    assert find_shifts(build_lysozyme_atoms(1), reference_atoms) == find_shifts(
        build_lysozyme_atoms(1), build_lysozyme_atoms()
    )


def test_shift_across_long_gap_is_note():
    keep = [*range(1, 90), *range(106, 129)]
    model = build_structure(build_lysozyme_atoms(1, segment=range(82, 114), keep=keep))
    (finding,), _ = compare_with_reference_model(model, [], build_structure(build_lysozyme_atoms()))
    assert (finding.severity, finding.shift) == ("note", 1)


def test_rigid_domain_motion_is_not_shift():
    translated = [
        replace(atom, xyz=atom.xyz + (40 <= atom.number <= 85) * 4.0)
        for atom in build_lysozyme_atoms()
    ]
    assert find_shifts(translated, build_lysozyme_atoms()) == []


def test_sequence_insertion_is_not_shift():
    remaining_atoms = [atom for atom in build_lysozyme_atoms() if atom.number not in (70, 71)]
    renumbered = [
        replace(atom, number=atom.number - 2 * (atom.number > 71)) for atom in remaining_atoms
    ]
    assert (
        find_shifts(renumbered, build_lysozyme_atoms())
        == find_shifts(build_lysozyme_atoms(), renumbered)
        == []
    )


@pytest.mark.parametrize("scale", [1, 0.01])
def test_low_plddt_reference_residues_are_excluded(scale):
    def build_prediction(low_confidence_numbers):
        return [
            replace(atom, b_factor=scale * (40 if atom.number in low_confidence_numbers else 95))
            for atom in build_lysozyme_atoms()
        ]

    assert find_shifts(build_lysozyme_atoms(1), build_prediction(range(120, 130)))
    assert not find_shifts(build_lysozyme_atoms(1), build_prediction(range(86, 104)))


def test_assess_rejects_reference_of_different_protein(examples_directory):
    with pytest.raises(valdb.ValdbError, match="same protein"):
        valdb.assess(
            examples_directory / "1dpx.pdb", against=examples_directory / "membrane_model.pdb"
        )


def test_assess_reports_shift_and_evidence(examples_directory):
    model = build_structure(build_lysozyme_atoms(1), format_resolution_remark(3.5))
    report = valdb.assess(model, against=examples_directory / "1dpx.pdb")
    (finding,) = (finding for finding in report.findings if finding.kind == "register")
    assert (finding.severity, finding.shift) == ("error", 1)
    assert finding.message == "probably out of register by +1: 1dpx (1.65 Å)"


@pytest.mark.parametrize(
    ("model_resolution", "conflicting_resolutions", "agreeing_resolutions", "severity"),
    [
        (3.5, [1.9, 2.0], [], "error"),
        (3.5, [1.9], [3.3, 3.4, 3.5, 3.6], "error"),  # resolution outranks a majority
        (3.5, [1.9], [2.8], "warning"),
        (3.5, [1.5], [2.2], "note"),  # high-resolution entries in both registers
        (3.35, [3.1], [], "warning"),
        (2.2, [1.2], [], "warning"),
        (3.5, [3.5], [], "note"),
        (3.0, [3.5], [], None),
        (3.5, [3.0], [1.9], None),
        (None, [1.9], [], "error"),
    ],
)
def test_severity_depends_on_reference_resolutions(
    model_resolution, conflicting_resolutions, agreeing_resolutions, severity
):
    references = [
        ReferenceChain(f"r{resolution}", resolution, build_trace())
        for resolution in conflicting_resolutions
    ]
    references += [
        ReferenceChain(f"m{resolution}", resolution, build_trace(1))
        for resolution in agreeing_resolutions
    ]
    findings = evaluate_register(
        build_trace(1), model_resolution, ReferenceSet(references)
    ).findings
    assert [finding.severity for finding in findings] == [severity] * bool(severity)


def build_keys(*kinds_and_indices):
    """Return the finding keys of one warning per (kind, residue index) pair."""
    return build_finding_keys(
        build_trace(),
        [Finding(kind, "warning", i, i, "outlier", 1.0) for kind, i in kinds_and_indices],
    )


def test_cross_entry_evidence_adjusts_unsorted_findings_of_every_chain():
    atoms = [
        atom
        for chain in "ABCD"
        for atom in transform_atoms(build_lysozyme_atoms(), chain, translation=ord(chain) * 50)
    ]
    structure = build_structure(atoms)
    findings = [Finding("rotamer", "warning", i, i, "outlier", 1.0) for i in (397, 10, 139, 140)]
    findings.append(Finding("scale", "warning", None, None, "outlier", 1.0))
    (chain,) = build_chain_traces(build_structure(apply_affine_distortion(build_lysozyme_atoms())))
    reference_set = ReferenceSet(
        [ReferenceChain("1aaa", 1.2, chain, build_keys(("rotamer", 10)), (chain,))]
    )
    adjusted = apply_cross_entry_evidence(structure, findings, lambda sequence: reference_set)
    assert [finding.severity for finding in adjusted] == ["note"] * 3 + ["warning"] * 2
