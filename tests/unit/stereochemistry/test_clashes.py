"""Clashes of ligands, waters, nucleotides, metals and alternate conformers."""

from dataclasses import replace

import pytest
from component_models import (
    X_AXIS,
    build_component,
    build_single_atom,
    edit_atoms,
    evaluate_atoms,
    list_component_rows,
    orient_atoms,
    select_findings,
)


def build_alanine(**fields):
    """Return alanine with CB at the origin and its other atoms at negative x."""
    return orient_atoms(build_component("ALA", "A", **fields), "CA", "CB", 0 * X_AXIS, X_AXIS)


def build_partner(name, base_name, tip_name, distance, **fields):
    """Return the component `name` with its tip atom `distance` Å from the origin, facing it."""
    atoms = build_component(name, **fields)
    return orient_atoms(atoms, base_name, tip_name, distance * X_AXIS, -X_AXIS)


def find_clashes(atoms):
    return select_findings(evaluate_atoms(atoms), "clash")


@pytest.mark.parametrize(("name", "base", "tip"), [("ACT", "C", "CH3"), ("DT", "C5", "C7")])
def test_component_overlapping_protein_is_error_at_component(name, base, tip):
    [finding] = find_clashes(build_alanine() + build_partner(name, base, tip, 2.0))
    assert (finding.severity, finding.component.name, finding.partner) == ("error", name, 0)
    assert finding.message == f"{tip} of {name} 1 overlaps CB of ALA 1 in chain A by 1.40 Å"
    assert not find_clashes(build_alanine() + build_partner(name, base, tip, 4.0))


def test_clash_between_components_is_listed_in_both_rows():
    first = orient_atoms(build_component("ACT", "K"), "C", "CH3", 0 * X_AXIS, X_AXIS)
    result = evaluate_atoms(first + build_partner("ACT", "C", "CH3", 2.0))
    [finding] = select_findings(result, "clash")
    assert (finding.component.chain, finding.partner_component.chain) == ("K", "L")
    assert [row["outliers"] for row in list_component_rows(result)] == ["clash", "clash"]


def test_water_overlapping_carbon_is_reported_at_water():
    [finding] = find_clashes([*build_alanine(), build_single_atom("HOH", 1.4 * X_AXIS)])
    assert (finding.severity, finding.component.name, finding.partner) == ("error", "HOH", 0)
    assert finding.size == pytest.approx(1.7, abs=0.01)


@pytest.mark.parametrize(("distance", "severities"), [(2.6, []), (1.5, ["warning"])])
def test_two_waters_below_hydrogen_bond_length_give_water_finding(distance, severities):
    waters = [build_single_atom("HOH", index * distance * X_AXIS, index + 1) for index in (0, 1)]
    findings = evaluate_atoms(waters).findings
    assert [(finding.kind, finding.severity) for finding in findings] == [
        ("water", severity) for severity in severities
    ]


@pytest.mark.parametrize(("number", "severity"), [(1, "warning"), (2, "error")])
def test_superimposed_ions_are_error_unless_copies_of_one_ion(number, severity):
    ions = [
        replace(build_single_atom("K", 5 * X_AXIS, 1), chain="M"),
        replace(build_single_atom("K", 5.05 * X_AXIS, number), chain="N"),
    ]
    assert [finding.severity for finding in find_clashes(ions)] == [severity]


@pytest.mark.parametrize(("occupancy", "severity"), [(0.53, "warning"), (0.6, "error")])
def test_overlap_is_error_only_if_occupancies_make_both_atoms_coexist(occupancy, severity):
    ions = [
        build_single_atom("K", 5 * X_AXIS, 1, occupancy=0.5),
        build_single_atom("K", 5.05 * X_AXIS, 2, occupancy=occupancy),
        build_single_atom("K", 15 * X_AXIS, 3),
    ]
    assert [finding.severity for finding in find_clashes(ions)] == [severity]


def test_membrane_dummy_atoms_are_not_checked():
    markers = [
        replace(build_single_atom("HOH", index * X_AXIS, index + 1), residue="DUM")
        for index in range(3)
    ]
    result = evaluate_atoms(build_alanine() + markers)
    assert not select_findings(result, "clash", "water")
    assert not list_component_rows(result)


def test_hydrogen_overlap_is_named_and_is_no_error():
    [finding] = find_clashes(build_alanine() + build_partner("BNZ", "C4", "C1", 3.1))
    assert finding.severity != "error"
    assert finding.message.startswith("H1 of BNZ 1 overlaps")


def test_minor_conformer_clash_names_its_altloc():
    major = build_partner("ACT", "C", "CH3", 5.0, altloc="A", occupancy=0.7)
    minor = build_partner("ACT", "C", "CH3", 2.0, altloc="B", occupancy=0.3)
    [finding] = find_clashes(build_alanine() + major + minor)
    assert (finding.severity, finding.altloc, finding.partner_altloc) == ("error", "B", None)
    assert "ACT 1 (conformer B)" in finding.message


def test_minor_side_chain_conformer_is_checked():
    *main_chain, cb, oxt = build_alanine()
    conformers = [
        replace(cb, altloc="A", occupancy=0.7, xyz=cb.xyz - 0.3 * X_AXIS),
        replace(cb, altloc="B", occupancy=0.3),
    ]
    ligand = build_partner("ACT", "C", "CH3", 2.0)
    [finding] = find_clashes([*main_chain, *conformers, oxt, *ligand])
    assert (finding.partner, finding.partner_altloc) == (0, "B")


def test_atoms_of_different_conformers_do_not_clash():
    alanine = build_alanine(altloc="A", occupancy=0.5)
    ligand = build_partner("ACT", "C", "CH3", 2.0, occupancy=0.5)
    assert not find_clashes(alanine + edit_atoms(ligand, altloc="B"))
    assert find_clashes(alanine + edit_atoms(ligand, altloc="A"))


def test_unknown_component_is_checked_for_clashes_and_has_null_geometry():
    ligand = edit_atoms(build_partner("ACT", "C", "CH3", 2.0), residue="UNL")
    result = evaluate_atoms(build_alanine() + ligand)
    [finding] = select_findings(result, "clash")
    assert (finding.severity, finding.component.name) == ("error", "UNL")
    [row] = list_component_rows(result)
    assert (row["bond_rmsz"], row["angle_rmsz"], row["reason"]) == (None, None, "unknown component")


@pytest.mark.parametrize("name", ["GOL", "ATP", "HEM", "BGC"])
def test_unknown_component_does_not_clash_with_itself(name):
    assert not find_clashes(edit_atoms(build_component(name), residue="UNL"))


@pytest.mark.parametrize("offset", [0.0, 0.3, 0.9])
@pytest.mark.parametrize(("name", "base", "tip"), [("ALA", "CA", "CB"), ("CYS", "CB", "SG")])
def test_metal_on_atom_is_error(name, base, tip, offset):
    residue = orient_atoms(build_component(name, "A"), base, tip, 0 * X_AXIS, X_AXIS)
    [finding] = find_clashes([*residue, build_single_atom("ZN", offset * X_AXIS)])
    assert (finding.severity, finding.component.name, finding.partner) == ("error", "ZN", 0)


@pytest.mark.parametrize("offset", [0.0, 0.4])
@pytest.mark.parametrize("name", ["GOL", "DA"])
def test_superimposed_components_are_error(name, offset):
    copy = [replace(atom, xyz=atom.xyz + offset * X_AXIS) for atom in build_component(name, "M")]
    findings = find_clashes(build_component(name) + copy)
    assert [finding.severity for finding in findings if finding.partner_component.chain == "M"] == [
        "error"
    ]
