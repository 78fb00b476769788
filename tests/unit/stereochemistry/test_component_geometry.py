"""Bonds, angles, chirality, planarity and missing atoms of ligands and sugars."""

from dataclasses import replace

import numpy as np
import pytest
from atom_lists import build_structure
from component_models import (
    attach_component,
    build_component,
    edit_atoms,
    evaluate_atoms,
    evaluate_structure,
    get_position,
    list_component_rows,
    move_atom,
    normalize_vector,
    select_findings,
)

GEOMETRY_KINDS = ("bond length", "bond angle", "chirality", "planarity", "missing atoms")


def find_geometry_findings(atoms):
    return select_findings(evaluate_atoms(atoms), *GEOMETRY_KINDS)


def mirror_atoms(atoms):
    return [replace(atom, xyz=-atom.xyz) for atom in atoms]


@pytest.mark.parametrize("name", ["ATP", "BGC", "BTN", "CLR", "GOL", "NAD", "SO4"])
def test_ideal_ligand_has_no_findings_and_low_rmsz(name):
    result = evaluate_atoms(build_component(name))
    assert not select_findings(result, *GEOMETRY_KINDS)
    [row] = list_component_rows(result)
    assert (row["reason"], row["unchecked_atom_count"]) == (None, 0)
    assert max(row["bond_rmsz"], row["angle_rmsz"]) < 1.5


@pytest.mark.parametrize(("excess", "severity"), [(0.25, "note"), (0.5, "warning"), (1, "error")])
def test_long_bond_severity_increases_with_deviation(excess, severity):
    atoms = build_component("GOL")
    oxygen, carbon = get_position(atoms, "O1"), get_position(atoms, "C1")
    atoms = move_atom(atoms, "O1", oxygen + excess * normalize_vector(oxygen - carbon))
    [finding] = find_geometry_findings(atoms)
    assert (finding.kind, finding.severity) == ("bond length", severity)
    assert f"at GOL 1 is {np.linalg.norm(oxygen - carbon) + excess:.2f} Å" in finding.message


def test_out_of_plane_ring_atom_is_planarity_outlier():
    atoms = build_component("BNZ")
    c1, c2, c6 = (get_position(atoms, name) for name in ("C1", "C2", "C6"))
    atoms = move_atom(atoms, "C1", c1 + 0.6 * normalize_vector(np.cross(c2 - c1, c6 - c1)))
    assert "planarity" in [finding.kind for finding in find_geometry_findings(atoms)]


def test_inverted_ligand_center_is_error():
    [finding] = find_geometry_findings(mirror_atoms(build_component("LAC")))
    assert (finding.kind, finding.severity) == ("chirality", "error")
    assert finding.message == "LAC 1 has inverted chirality at CA"


@pytest.mark.parametrize("name", ["GOL", "CIT", "SO4", "MPO"])
def test_mirrored_achiral_ligand_has_no_findings(name):
    assert not find_geometry_findings(mirror_atoms(build_component(name)))


def test_free_sugar_with_name_of_other_anomer_is_error():
    [finding] = find_geometry_findings(edit_atoms(build_component("GLC"), residue="BGC"))
    assert finding.severity == "error"
    assert finding.message == "BGC 1 is the wrong anomer: inverted chirality at C1"


def test_linked_sugar_with_name_of_other_anomer_is_error():
    asparagine = build_component("ASN", "A")
    alpha = attach_component(
        asparagine, ("ND2", "HD22"), build_component("NDG"), ("C1", "O1"), 1.44
    )
    assert not find_geometry_findings(asparagine + alpha)
    [finding] = find_geometry_findings(asparagine + edit_atoms(alpha, residue="NAG"))
    assert finding.severity == "error"
    assert finding.message == "NAG 1 is the wrong anomer: inverted chirality at C1"


def test_inverted_minor_conformer_is_reported_with_altloc():
    major = build_component("LAC", altloc="A", occupancy=0.7)
    minor = mirror_atoms(build_component("LAC", altloc="B", occupancy=0.3))
    [finding] = find_geometry_findings(major + minor)
    assert (finding.kind, finding.altloc) == ("chirality", "B")


def test_missing_ligand_atoms_are_named():
    [finding] = find_geometry_findings(build_component("GOL", omit=["C3", "O3"]))
    assert (finding.severity, finding.message, finding.size) == ("note", "GOL 1 lacks C3, O3", 2)


def test_other_molecule_with_dictionary_name_has_null_geometry():
    result = evaluate_atoms(edit_atoms(build_component("BTN"), residue="GOL"))
    assert not select_findings(result, *GEOMETRY_KINDS)
    [row] = list_component_rows(result)
    assert (row["bond_rmsz"], row["angle_rmsz"], row["reason"]) == (None, None, "unknown component")


def test_zero_occupancy_ligand_has_null_geometry():
    distant_ligand = [
        replace(atom, xyz=atom.xyz + 50) for atom in build_component("LAC", number=2, occupancy=0)
    ]
    row = list_component_rows(evaluate_atoms(build_component("GOL") + distant_ligand))[1]
    assert (row["bond_rmsz"], row["angle_rmsz"], row["reason"]) == (None, None, "not occupied")


def build_dipeptide_with_conformers(name, minor_positions, primary_positions=()):
    """Return `name` bonded to GLY, with a conformer B of the atoms in `minor_positions`."""
    atoms = build_component(name, "A", 2)
    glycine = attach_component(atoms, ("N", "H"), build_component("GLY", "A"), ("C", "OXT"), 1.33)
    for atom_name, xyz in dict(primary_positions).items():
        atoms = move_atom(atoms, atom_name, xyz)
    split = [atom for atom in atoms if atom.name in minor_positions]
    return [
        *glycine,
        *(atom for atom in atoms if atom.name not in minor_positions),
        *edit_atoms(split, altloc="A", occupancy=0.6),
        *(replace(a, altloc="B", occupancy=0.4, xyz=minor_positions[a.name]) for a in split),
    ]


def extend_bond(name, base_name, tip_name, excess):
    base, tip = (get_position(build_component(name), atom) for atom in (base_name, tip_name))
    return {tip_name: tip + excess * normalize_vector(tip - base)}


def find_geometry_errors(atoms):
    return [finding for finding in find_geometry_findings(atoms) if finding.severity == "error"]


@pytest.mark.parametrize("primary_excess", [0, 0.2])
def test_long_bond_of_minor_conformer_is_error(primary_excess):
    positions = (extend_bond("LYS", "CE", "NZ", excess) for excess in (3, primary_excess))
    [finding] = find_geometry_errors(build_dipeptide_with_conformers("LYS", *positions))
    assert (finding.kind, finding.altloc) == ("bond length", "B")


@pytest.mark.parametrize("minor_excess", [0, 3])
def test_long_bond_of_primary_conformer_is_reported_once(minor_excess):
    positions = (extend_bond("LYS", "CE", "NZ", excess) for excess in (minor_excess, 3))
    [finding] = find_geometry_errors(build_dipeptide_with_conformers("LYS", *positions))
    assert (finding.kind, finding.altloc) == ("bond length", None)


@pytest.mark.parametrize(
    ("name", "swapped_names", "expected_kinds"),
    [
        ("THR", ("OG1", "CG2"), ["chirality"]),
        ("VAL", ("CG1", "CG2"), []),
        ("LEU", ("CD1", "CD2"), []),
    ],
)
def test_swapped_branches_of_minor_conformer(name, swapped_names, expected_kinds):
    positions = [get_position(build_component(name), atom_name) for atom_name in swapped_names]
    atoms = build_dipeptide_with_conformers(
        name, dict(zip(swapped_names, positions[::-1], strict=True))
    )
    assert [finding.kind for finding in find_geometry_errors(atoms)] == expected_kinds


def test_residue_with_minor_conformer_has_one_missing_atom_note():
    atoms = build_dipeptide_with_conformers("LYS", extend_bond("LYS", "CD", "CE", 0))
    result = evaluate_atoms([atom for atom in atoms if atom.name != "NZ"])
    assert [note.message for note in select_findings(result, "missing atoms")] == ["LYS 2 lacks NZ"]


@pytest.mark.parametrize(("offset", "error_count"), [(0, 1), (1, 0), (7, 1)])
def test_heme_iron_must_be_at_bond_distance(offset, error_count):
    """`offset` is the iron's position on the line from NA, at 0, to the ring's center, at 1."""
    atoms = build_component("HEM")
    nitrogens = np.array([get_position(atoms, name) for name in ("NA", "NB", "NC", "ND")])
    iron = nitrogens[0] + offset * (nitrogens.mean(axis=0) - nitrogens[0])
    result = evaluate_atoms(move_atom(atoms, "FE", iron))
    severities = [finding.severity for finding in select_findings(result, "bond length")]
    assert severities == ["error"] * error_count
    assert list_component_rows(result)[0]["bond_rmsz"] < 3


def test_ligand_atom_with_nan_coordinates_is_missing():
    structure = build_structure(build_component("GOL"))
    model = structure.atomic_model
    xyz = np.where((model.atom_name == b"O1")[:, None], np.nan, model.xyz)
    result = evaluate_structure(replace(structure, atomic_model=replace(model, xyz=xyz)))
    assert [finding.message for finding in result.findings] == ["GOL 1 lacks O1"]
    assert list_component_rows(result)[0]["atom_count"] == 5


def test_linked_acetyl_cap_is_measured():
    alanine = build_component("ALA", "A", 2)
    acetate = attach_component(alanine, ("N", "H"), build_component("ACT", "A"), ("C", "OXT"), 1.33)
    link = "LINK         C   ACE A   1                 N   ALA A   2     1555   1555  1.33\n"
    result = evaluate_atoms(edit_atoms(acetate, residue="ACE") + alanine, link)
    assert len(result.measurements.all_atoms.graph.links) == 1
    [row] = list_component_rows(result)
    assert (row["reason"], row["unchecked_atom_count"]) == (None, 0)
    assert row["bond_rmsz"] < 3
