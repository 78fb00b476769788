"""The components, conformers and symmetry copies in the data of the 3D view."""

import numpy as np
import pytest
from component_entries import (
    DISTANT_POSITION,
    format_component_records,
    write_dna_model,
    write_entry_with_records,
)
from finding_sites_model import write_finding_sites_model

from valdb.checks.records import ResidueId
from valdb.report import as_html, scene
from valdb.report.subject import Subject


@pytest.fixture(scope="module")
def subject(tmp_path_factory):
    return Subject.of_file(write_finding_sites_model(tmp_path_factory.mktemp("scene") / "a.pdb"))


def decode_residues(data):
    """Return the coordinates by atom name of each residue and variant in the scene `data`."""
    xyz = np.cumsum(data["steps"], axis=1).T / data["steps_per_angstrom"]
    bounds = np.cumsum(data["residue_sizes"])[:-1]
    return [
        dict(zip(names.tolist(), points, strict=True))
        for names, points in zip(
            np.split(np.array(data["names"]), bounds), np.split(xyz, bounds), strict=True
        )
    ]


def get_variant_atoms(data, **fields):
    variants = decode_residues(data)[-len(data["variants"]) :]
    return variants[data["variants"].index({"altloc": None, "contact": None} | fields)]


def test_scene_keeps_ligand_that_shares_a_residue_number(subject):
    data = scene.build_scene(subject)
    assert data["other_residues"] == ["BGC", "HOH", "HOH"]
    assert data["other_numbers"] == [50, 901, 902]
    assert data["other_types"] == ["sugar", "water", "water"]
    assert data["residue_sizes"][129:132] == [12, 1, 1]


def test_scene_has_the_minor_conformer_of_a_finding(subject):
    data = scene.build_atom_scene(subject, np.eye(3))
    primary, minor = decode_residues(data)[0], get_variant_atoms(data, residue=0, altloc="B")
    assert minor.keys() == primary.keys()
    assert primary["NZ"] == pytest.approx([-4.034, 9.390, 6.642], abs=0.011)
    assert minor["NZ"] == pytest.approx([-5.212, 9.563, 8.333], abs=0.011)


def test_symmetry_copies_lie_at_the_reported_distance(subject):
    data = scene.build_scene(subject)
    residues = decode_residues(data)
    clashes = [finding for finding in subject.report.findings if finding.kind == "symmetry clash"]
    assert {clash.component for clash in clashes} == {
        ResidueId("A", 50, "", "BGC"),
        ResidueId("A", 902, "", "HOH"),
    }
    for clash in clashes:
        own_atoms = residues[129 + data["other_numbers"].index(clash.component.number)]
        copy = get_variant_atoms(data, residue=clash.partner, contact=clash.component)
        name, partner_name = clash.atoms.split()
        distance = float(clash.message.split(" Å")[0].split()[-1])
        assert np.linalg.norm(own_atoms[name] - copy[partner_name]) == pytest.approx(
            distance, abs=0.04
        )


def test_scene_omits_waters_without_a_finding_or_metal(tmp_path):
    positions = [("MG", 0), ("HOH", 2.1), ("HOH", 20), ("HOH", 22.8), ("HOH", 40)]
    records = "".join(
        format_component_records(name, "W", number, np.add(DISTANT_POSITION, (x, 0, 0)))
        for number, (name, x) in enumerate(positions, 1)
    )
    path = write_entry_with_records(tmp_path / "a.pdb", records, chains=(slice(10),))
    assert scene.build_scene(Subject.of_file(path))["other_numbers"] == [1, 2, 5]


def test_scene_names_atoms_as_findings_do(tmp_path):
    path = write_dna_model(tmp_path / "dna.pdb")
    expected = scene.build_scene(Subject.of_file(path))["names"]
    path.write_text(path.read_text().replace("'", "*").replace("OP1", "O1P"))
    assert "C1'" in expected
    assert scene.build_scene(Subject.of_file(path))["names"] == expected


def test_scene_above_atom_limit_keeps_one_atom_per_component_without_error(tmp_path, monkeypatch):
    monkeypatch.setattr(scene, "MAX_SCENE_ATOMS", 10)
    subject = Subject.of_file(write_dna_model(tmp_path / "dna.pdb", mirror=True))
    mirrored, *others = decode_residues(scene.build_scene(subject))
    assert len(mirrored) == subject.report.components[0].atom_count
    assert [list(atoms) for atoms in others] == [["P"], ["P"]]


def test_component_table_is_limited_and_lists_ligands_first(tmp_path):
    records = "".join(
        format_component_records(name, "L", number, DISTANT_POSITION + 10 * number)
        for number, name in enumerate([*["MG"] * 150, "GOL"], 1)
    )
    path = write_entry_with_records(tmp_path / "a.pdb", records, chains=(slice(10),))
    html = as_html.render_report(Subject.of_file(path))
    rows = html.split("<tr data-component=")[1:]
    assert len(rows) == 100
    assert rows[0].startswith("""'["L", 151, "", "GOL"]'""")
    assert "The first 100 of 151" in html
