"""Contacts with symmetry copies, and the findings on them."""

from dataclasses import replace
from pathlib import PurePath

import gemmi
import numpy as np
import pytest
from component_models import (
    build_single_atom,
    evaluate_atoms,
    evaluate_structure,
    select_findings,
)
from model_versions import parse_gemmi_structure, read_gemmi_structure, rotate_and_renumber

from valdb.formats.reading import parse_structure
from valdb.stereochemistry.component_rows import summarize_coverage
from valdb.structure.neighbors import build_cell_list
from valdb.structure.symmetry import find_crystal_symmetry, find_symmetry_contacts

# The twofold axis is the y axis.
MONOCLINIC_CELL = "CRYST1   30.000   30.000   30.000  90.00 100.00  90.00 P 1 2 1       2\n"


@pytest.fixture
def parse_lysozyme(examples_directory):
    """Return a function that parses lysozyme with its cell scaled and its space group replaced."""

    def parse_with_cell(scale=1.0, space_group="P 43 21 2", method="X-RAY DIFFRACTION"):
        lines = (examples_directory / "1dpx.pdb").read_text().splitlines(keepends=True)
        edges = "".join(f"{scale * edge:9.3f}" for edge in (77.05, 77.05, 37.21))
        header = f"EXPDTA    {method}\n" * bool(method)
        header += f"CRYST1{edges}  90.00  90.00  90.00 {space_group}\n"
        records = "".join(line for line in lines if line.startswith(("ATOM", "TER", "HETATM")))
        return parse_structure((header + records).encode(), PurePath("lysozyme.pdb"))

    return parse_with_cell


def get_symmetry_reason(result):
    measurements = result.measurements
    model = measurements.structure.atomic_model
    return summarize_coverage(model, measurements.all_atoms, result.findings)["symmetry_reason"]


def test_contacts_match_gemmi(examples_directory, parse_lysozyme):
    radius, model = 3.5, parse_lysozyme().atomic_model
    group, cells = find_crystal_symmetry(model, None), build_cell_list(model.xyz, radius)
    contacts = find_symmetry_contacts(model, group, np.arange(len(model)), cells)
    numbers = model.number[model.residue_index].tolist()
    labels = list(zip(numbers, model.atom_name.astype(str).tolist(), strict=True))
    actual = {
        (labels[atom], labels[mate]): distance
        for atom, mate, distance in zip(
            contacts.atom, contacts.mate, contacts.distance, strict=True
        )
        if distance > 0.8  # gemmi omits the images of an atom on a special position
    }

    reference = gemmi.read_structure(str(examples_directory / "1dpx.pdb"))
    search = gemmi.ContactSearch(radius)
    search.ignore, search.twice = gemmi.ContactSearch.Ignore.Nothing, True
    neighbors = gemmi.NeighborSearch(reference[0], reference.cell, 5).populate()
    expected = {
        tuple((end.residue.seqid.num, end.atom.name) for end in (pair.partner1, pair.partner2)): (
            pair.dist
        )
        for pair in search.find_contacts(neighbors)
        if pair.image_idx
        or abs(pair.partner1.atom.pos.dist(pair.partner2.atom.pos) - pair.dist) > 0.001
    }
    assert len(expected) > 100
    assert actual == pytest.approx(expected, abs=0.01)


def test_deposited_cell_gives_no_symmetry_errors(parse_lysozyme):
    result = evaluate_structure(parse_lysozyme())
    assert get_symmetry_reason(result) is None
    assert all(clash.severity != "error" for clash in select_findings(result, "symmetry clash"))


def test_cell_ten_percent_too_small_gives_symmetry_errors(parse_lysozyme):
    findings = select_findings(evaluate_structure(parse_lysozyme(0.9)), "symmetry clash")
    assert sum(finding.severity == "error" for finding in findings) > 10


def test_cell_that_cannot_hold_model_gives_one_warning_and_reason(parse_lysozyme):
    result = evaluate_structure(parse_lysozyme(0.3))
    [finding] = select_findings(result, "symmetry clash")
    assert (finding.severity, finding.is_whole_model) == ("warning", True)
    assert get_symmetry_reason(result) == "the cell does not fit the model"


def test_rotated_model_with_few_overlaps_has_no_symmetry_error(examples_directory):
    model = read_gemmi_structure(examples_directory / "1dpx.pdb")
    model.cell = gemmi.UnitCell(77.05, 77.05, 50, 90, 90, 90)
    result = evaluate_structure(parse_gemmi_structure(rotate_and_renumber(model, seed=1)))
    findings = select_findings(result, "symmetry clash")
    assert {finding.severity for finding in findings} == {"warning"}
    assert get_symmetry_reason(result) == "the cell does not fit the model"


@pytest.mark.parametrize(
    ("water_distance", "severity", "reason"),
    [(3, "error", None), (1, "warning", "the cell does not fit the model")],
)
def test_overlap_is_no_error_if_waters_enter_copies_at_other_contacts(
    water_distance, severity, reason
):
    atoms = [build_single_atom("CL", [5, 0, 0], 1), build_single_atom("CL", [-5, 1, 0], 2)]
    for y in (6, 12, 18):
        atoms.append(build_single_atom("CL", [5, y, 0], y))
        atoms.append(build_single_atom("HOH", [-5 - water_distance, y, 0], y + 1))
    result = evaluate_atoms(atoms, MONOCLINIC_CELL)
    findings = select_findings(result, "symmetry clash")
    assert {finding.severity for finding in findings} == {severity}
    assert get_symmetry_reason(result) == reason


@pytest.mark.parametrize("method", [None, "ELECTRON MICROSCOPY"])
def test_p1_box_is_no_crystal(parse_lysozyme, method):
    result = evaluate_structure(parse_lysozyme(0.4, "P 1", method))
    assert not select_findings(result, "symmetry clash")
    assert get_symmetry_reason(result) == "no crystal cell"


def test_p1_cell_of_xray_entry_is_crystal(parse_lysozyme):
    assert select_findings(evaluate_structure(parse_lysozyme(0.4, "P 1")), "symmetry clash")


@pytest.mark.parametrize(
    ("axis_distance", "occupancy", "is_clash"),
    [(0, 1, False), (0, 0.5, False), (0.8, 0.5, False), (0.8, 1, True), (1.4, 1, False)],
)
def test_water_near_twofold_axis(axis_distance, occupancy, is_clash):
    water = build_single_atom("HOH", [axis_distance, 5, 0], occupancy=occupancy)
    atoms = [water, build_single_atom("HOH", [8, 15, 8], 2)]
    atoms += [replace(atoms[1], number=3, xyz=np.array([8, 18, 8]))]
    findings = select_findings(evaluate_atoms(atoms, MONOCLINIC_CELL), "symmetry clash")
    expected = ["O of HOH 1 is 1.60 Å from O of HOH 1 at -x,y,-z"] * is_clash
    assert [finding.message for finding in findings] == expected


@pytest.mark.parametrize("occupancy", [1, 0.5])
def test_metal_on_twofold_axis_counts_donors_of_both_copies(occupancy):
    """Two waters lie on the axis, and the images of the other two complete the octahedron."""
    on_axis = [("MG", [0, 0, 0]), ("HOH", [0, 2.09, 0]), ("HOH", [0, -2.09, 0])]
    atoms = [
        *(
            build_single_atom(name, xyz, number, occupancy=occupancy)
            for number, (name, xyz) in enumerate(on_axis, 1)
        ),
        build_single_atom("HOH", [2.09, 0, 0], 4),
        build_single_atom("HOH", [0, 0, 2.09], 5),
    ]
    result = evaluate_atoms(atoms, MONOCLINIC_CELL)
    [site] = result.measurements.all_atoms.solvent.metals
    assert (len(site.donors), site.valence) == (6, pytest.approx(2.05, abs=0.02))
    assert not result.findings


@pytest.mark.parametrize("scale", [0.8, 0.6])
def test_much_too_small_cell_is_error(parse_lysozyme, scale):
    findings = select_findings(evaluate_structure(parse_lysozyme(scale)), "symmetry clash")
    [finding] = [finding for finding in findings if finding.is_whole_model]
    assert (finding.severity, finding.size) == ("error", pytest.approx(1 / scale, rel=0.05))


def test_unknown_space_group_is_named_in_reason(parse_lysozyme):
    result = evaluate_structure(parse_lysozyme(space_group="Q 99"))
    assert get_symmetry_reason(result) == "unknown space group 'Q 99'"


@pytest.mark.parametrize(("distance", "severities"), [(0.1, ["error"]), (2.0, [])])
def test_metal_near_atom_of_symmetry_copy(distance, severities):
    atoms = [build_single_atom("CL", [5, 5, 0]), build_single_atom("PT", [-5, 5 + distance, 0], 2)]
    findings = select_findings(evaluate_atoms(atoms, MONOCLINIC_CELL), "symmetry clash")
    assert [finding.severity for finding in findings] == severities
