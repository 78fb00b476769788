"""Bond-valence sums of metals, and waters that are ions or have no neighbor."""

import math

import numpy as np
import pytest
from component_models import (
    build_component,
    build_single_atom,
    evaluate_atoms,
    orient_atoms,
    select_findings,
)

ORIGIN = np.zeros(3)
OCTAHEDRON = np.vstack([np.eye(3), -np.eye(3)])
TETRAHEDRON = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]) / math.sqrt(3)


def build_hydrated_ion(name, distance, directions=OCTAHEDRON):
    waters = (
        build_single_atom("HOH", distance * direction, number)
        for number, direction in enumerate(directions, 2)
    )
    return [build_single_atom(name, ORIGIN), *waters]


def get_metal_site(result):
    [site] = result.measurements.all_atoms.solvent.metals
    return site


@pytest.mark.parametrize(
    ("name", "distance", "charge"), [("MG", 2.09, 2), ("NA", 2.44, 1), ("CA", 2.37, 2)]
)
def test_hexaaqua_ion_has_valence_of_its_charge(name, distance, charge):
    result = evaluate_atoms(build_hydrated_ion(name, distance))
    assert get_metal_site(result).valence == pytest.approx(charge, abs=0.1)
    assert len(get_metal_site(result).donors) == 6
    assert not result.findings


def test_tetrahedral_zinc_site_has_no_findings():
    atoms = [build_single_atom("ZN", ORIGIN)]
    for chain, direction in zip("ABCD", TETRAHEDRON, strict=True):
        atoms += orient_atoms(
            build_component("CYS", chain), "CB", "SG", 2.33 * direction, -direction
        )
    result = evaluate_atoms(atoms)
    assert get_metal_site(result).valence == pytest.approx(4 * math.exp((2.09 - 2.33) / 0.37), 0.01)
    assert not select_findings(result, "clash", "metal")


@pytest.mark.parametrize(
    ("name", "distance", "severity", "message"),
    [
        ("NA", 2.09, "warning", "NA 1 has a bond-valence sum of 2.7, outside 0.4 to 1.6"),
        ("MG", 2.44, "note", "MG 1 has a bond-valence sum of 0.8, outside 1.3 to 2.7"),
    ],
)
def test_misidentified_ion_is_valence_outlier(name, distance, severity, message):
    [finding] = select_findings(evaluate_atoms(build_hydrated_ion(name, distance)), "metal")
    assert (finding.severity, finding.component.name) == (severity, name)
    assert finding.message.startswith(message)


def test_alternate_donor_positions_count_once():
    *atoms, water = build_hydrated_ion("MG", 2.09)
    conformers = [
        build_single_atom("HOH", water.xyz + offset, water.number, altloc=altloc, occupancy=0.5)
        for altloc, offset in (("A", [0.1, 0, 0]), ("B", [-0.1, 0, 0]))
    ]
    expected = get_metal_site(evaluate_atoms([*atoms, water])).valence
    actual = get_metal_site(evaluate_atoms(atoms + conformers)).valence
    assert actual == pytest.approx(expected, abs=0.01)


def test_metal_without_donors_is_warning():
    [finding] = evaluate_atoms([build_single_atom("ZN", ORIGIN)]).findings
    assert (finding.kind, finding.severity) == ("metal", "warning")
    assert finding.message.endswith("no donor atom")


@pytest.mark.parametrize(("distance", "cation"), [(2.09, "Mg²⁺"), (2.4, "Na⁺")])
def test_water_with_octahedral_short_contacts_is_reported_as_cation(distance, cation):
    [finding] = select_findings(evaluate_atoms(build_hydrated_ion("HOH", distance)), "water")
    assert finding.severity == "warning"
    assert finding.message.startswith(f"HOH 1 is probably {cation}")


def test_hydrogen_bonded_water_has_no_findings():
    assert not evaluate_atoms(build_hydrated_ion("HOH", 2.8, TETRAHEDRON)).findings


def test_isolated_water_is_note():
    atoms = [*build_hydrated_ion("HOH", 2.8, TETRAHEDRON), build_single_atom("HOH", [9, 0, 0], 9)]
    [finding] = evaluate_atoms(atoms).findings
    assert (finding.severity, finding.message) == ("note", "HOH 9 has no atom within 4 Å")
