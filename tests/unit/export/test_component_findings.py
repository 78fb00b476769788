"""Findings on components and conformers in Coot scripts and ChimeraX attribute files."""

import io
import json
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from component_entries import write_dna_model
from finding_sites_model import write_finding_sites_model

import valdb
from valdb.checks.records import Finding
from valdb.report.subject import Subject


@pytest.fixture(scope="module")
def subject(tmp_path_factory):
    return Subject.of_file(write_finding_sites_model(tmp_path_factory.mktemp("sites") / "a.pdb"))


def export_text(subject, format):
    valdb.export_structure(subject, output := io.BytesIO(), format)
    return output.getvalue().decode()


def read_attributes(subject):
    """Return the (value, match mode) of each attribute and specifier in the ChimeraX export."""
    attributes, controls = defaultdict(dict), {}
    for line in export_text(subject, "chimerax").splitlines():
        if line.startswith("\t"):
            _, specifier, value = line.split("\t")
            attributes[controls["attribute"]][specifier] = value, controls["match mode"]
        elif not line.startswith("#"):
            controls.update([line.split(": ")])
    return attributes


def read_coot_buttons(subject):
    buttons = []
    script_globals = {"interesting_things_gui": lambda title, targets: buttons.extend(targets)}
    exec(export_text(subject, "coot"), script_globals)
    return buttons


def test_chimerax_assigns_findings_to_components_and_partners(subject):
    attributes = read_attributes(subject)
    assert attributes["finding_level"]["/A:901"] == ("2", "any")
    assert attributes["finding_level"]["/A:1"] == ("2", "non-zero")
    assert attributes["finding_altloc"] == {"/A:1": ('"B"', "non-zero")}
    numbers = {int(value) for value, _ in attributes["finding_place"].values()}
    assert numbers == set(range(1, len(subject.report.places) + 1))


def test_chimerax_separates_ligand_from_amino_acid_with_the_same_number(subject):
    attributes = read_attributes(subject)
    assert attributes["finding_level"]['/A:50 & ::name=="BGC"'] == ("3", "any")
    assert list(attributes["bond_rmsz"]) == ['/A:50 & ::name=="BGC"']
    assert '/A:50 & ::name!=="BGC"' in attributes["hbos"]
    assert not any("/A:50" in values for values in attributes.values())


def test_coot_uses_coordinates_for_a_residue_with_an_ambiguous_number(subject, monkeypatch):
    items = []

    def read_json(path):
        items.extend(json.loads(Path(path).read_text())["sections"][0]["items"])

    monkeypatch.setitem(
        sys.modules, "coot", SimpleNamespace(read_interesting_places_json_file=read_json)
    )
    exec(export_text(subject, "coot"), {})
    sugar, water = (
        next(item for item in items if f": A {label}," in item["label"])
        for label in ("BGC 50", "HOH 901")
    )
    assert sugar["position-type"] == "by-coordinates"
    assert sugar["position"] == pytest.approx([-33.3, 0, 0], abs=4)
    assert water["residue-spec"] == ["A", 901, ""]


def test_coot_button_is_centred_on_the_atom_of_its_conformer(subject):
    finding = Finding("clash", "warning", 0, 0, "overlaps", 1, atoms="NZ", altloc="B")
    subject = replace(subject, report=replace(subject.report, raw_findings=[finding]))
    ((_, *centre),) = read_coot_buttons(subject)
    assert centre == [-5.21, 9.56, 8.33]


def test_exports_accept_a_model_without_amino_acids(tmp_path):
    subject = Subject.of_file(write_dna_model(tmp_path / "dna.pdb", mirror=True))
    findings = [*subject.report.raw_findings, Finding("scale", "note", None, None, "large", 0.1)]
    subject = replace(subject, report=replace(subject.report, raw_findings=findings))
    assert read_attributes(subject)["finding_level"]["/A:1"] == ("3", "any")
    buttons = read_coot_buttons(subject)
    assert buttons[0][0].startswith("error: A DA 1, chirality")
    assert len(buttons) == len(subject.report.places)
