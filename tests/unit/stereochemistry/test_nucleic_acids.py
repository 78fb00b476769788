"""Bonds, puckers and suites of dinucleotides."""

from dataclasses import replace

import numpy as np
import pytest
from component_models import (
    attach_component,
    build_component,
    evaluate_atoms,
    get_position,
    list_component_rows,
    move_atom,
    normalize_vector,
    rotate_atoms,
    select_findings,
)

from valdb.structure.geometry import compute_dihedral

A_FORM = {"epsilon": 212, "zeta": 289, "alpha": 295, "beta": 174, "gamma": 54}
BACKBONE_NAMES = ("C4'", "C3'", "O3'", "P", "O5'", "C5'", "C4'", "C3'")  # three of residue 1


def build_dinucleotide(first_name="A", second_name="U", link_length=1.607, **torsions):
    """Return the two residues, with the backbone torsions of A-form RNA except for `torsions`."""
    first = build_component(first_name, "A", 1, omit=["OP3"])
    second = attach_component(
        first, ("O3'", "HO3'"), build_component(second_name, "A", 2), ("P", "OP3"), link_length
    )
    for index, degrees in enumerate((A_FORM | torsions).values()):
        residues = [first] * 3 + [second] * 5
        points = list(map(get_position, residues, BACKBONE_NAMES))[index : index + 4]
        angle = degrees - compute_dihedral(*np.array(points)[:, None]).item()
        fixed_names = {"OP1", "OP2", *BACKBONE_NAMES[3 : index + 2]} if index > 1 else ()
        rotated = rotate_atoms(second, points[2], points[2] - points[1], angle)
        second = [
            old if old.name in fixed_names else new
            for old, new in zip(second, rotated, strict=True)
        ]
    return first, second


def evaluate_dinucleotide(*names, **options):
    first, second = build_dinucleotide(*names, **options)
    return evaluate_atoms(first + second)


def list_suites(result):
    return [row["suite"] for row in list_component_rows(result)]


@pytest.mark.parametrize(
    ("torsions", "suite"),
    [({}, "1a"), ({"alpha": 153, "beta": 194, "gamma": 179}, "1c"), ({"zeta": 121}, "9a")],
)
def test_suite_is_assigned_to_second_nucleotide(torsions, suite):
    result = evaluate_dinucleotide(**torsions)
    assert list_suites(result) == [None, suite]
    assert not select_findings(result, "suite", "missing atoms")


def test_c2_endo_dinucleotide_has_no_pucker_outlier():
    """The CCD's ideal coordinates for 5-bromouridine are C2'-endo, with δ = 157°."""
    result = evaluate_dinucleotide("5BU", "5BU", epsilon=259, beta=210)
    assert list_suites(result) == [None, "2["]
    assert not select_findings(result, "suite", "pucker")


def test_eclipsed_gamma_is_suite_outlier():
    [finding] = select_findings(evaluate_dinucleotide(gamma=120), "suite")
    assert (finding.severity, finding.component.label) == ("note", "U 2")


def test_epsilon_outside_range_is_pucker_outlier():
    findings = select_findings(evaluate_dinucleotide("5BU", "5BU", epsilon=320), "pucker")
    assert [finding.message for finding in findings] == [
        "ribose of 5BU 1 is a pucker outlier: ε = 320°"
    ]


def test_delta_between_puckers_is_pucker_outlier():
    """The CCD's ideal coordinates for inosine have δ = 120°."""
    [finding] = select_findings(evaluate_dinucleotide("I", "5BU"), "pucker")
    assert (finding.severity, finding.component.label) == ("warning", "I 1")
    assert finding.message.endswith("but has δ = 120°")


def test_dna_has_no_suites_or_pucker_outliers():
    result = evaluate_dinucleotide("DA", "DT", epsilon=140, gamma=120)
    assert list_suites(result) == [None, None]
    assert not select_findings(result, "suite", "pucker")


def test_long_phosphodiester_bond_is_error_and_no_clash():
    result = evaluate_dinucleotide(link_length=2.1)
    [finding] = select_findings(result, "bond length")
    assert finding.severity == "error"
    assert finding.message.startswith("O3'–P at U 2 is 2.10 Å, not 1.61 Å")
    assert not [clash for clash in select_findings(result, "clash") if "P" in clash.atoms.split()]


def test_rmsds_include_nucleotides_and_their_links():
    """The squared RMSD of n bonds grows by d²/n if one ideal bond is stretched by d."""
    ideal, stretched = (
        evaluate_dinucleotide(link_length=length).totals for length in (1.607, 2.107)
    )
    bond_count = 23 + 21 + 1  # AMP without C3'–O3', which the link alters; UMP; and the link
    assert stretched.bond_rmsd**2 - ideal.bond_rmsd**2 == pytest.approx(
        0.5**2 / bond_count, rel=5e-3
    )
    assert 0 < ideal.angle_rmsd == pytest.approx(stretched.angle_rmsd, rel=1e-3)


@pytest.mark.parametrize("names", [("A", "U"), ("DA", "DT")])
def test_long_base_bond_is_error(names):
    first, second = build_dinucleotide(*names)
    oxygen, carbon = get_position(second, "O4"), get_position(second, "C4")
    second = move_atom(second, "O4", oxygen + 0.5 * normalize_vector(oxygen - carbon))
    [finding] = select_findings(evaluate_atoms(first + second), "bond length")
    assert (finding.severity, finding.component.number) == ("error", 2)
    assert finding.message.startswith("C4–O4")


def test_mirrored_dinucleotide_has_inverted_sugar_centers():
    first, second = build_dinucleotide()
    result = evaluate_atoms([replace(atom, xyz=-atom.xyz) for atom in first + second])
    assert sorted(finding.atoms for finding in select_findings(result, "chirality")) == sorted(
        ["C1'", "C2'", "C3'", "C4'"] * 2
    )


def test_missing_base_is_note_and_missing_terminal_phosphate_is_not():
    first, second = build_dinucleotide()
    first = [atom for atom in first if atom.name not in ("P", "OP1", "OP2")]
    second = [atom for atom in second if "'" in atom.name or "P" in atom.name]
    [finding] = select_findings(evaluate_atoms(first + second), "missing atoms")
    assert (finding.severity, finding.component.label, finding.size) == ("note", "U 2", 8)


@pytest.mark.parametrize(
    ("link_length", "fields", "is_break"),
    [(40, {}, True), (1.607, {}, False), (40, {"number": 3}, False), (40, {"chain": "B"}, False)],
)
def test_gap_between_consecutive_nucleotides_is_chain_break(link_length, fields, is_break):
    first, second = build_dinucleotide(link_length=link_length)
    result = evaluate_atoms(first + [replace(atom, **fields) for atom in second])
    expected = (
        "A 1 and U 2 are numbered consecutively, but O3' and P are 40.0 Å apart: "
        "join them, or renumber"
    )
    messages = [finding.message for finding in select_findings(result, "chain break")]
    assert messages == [expected] * is_break
