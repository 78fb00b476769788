"""Findings in Coot scripts."""

import json
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
from atom_lists import format_atom_records, read_atoms
from finding_exports import SPECIAL_CHARACTERS, export_to_bytes
from format_variants import AtomSiteRecord, format_pdb

from valdb.checks.records import Finding, ResidueId
from valdb.report.subject import Subject


def test_coot_0_9_gets_one_button_per_finding_group_in_severity_order(subject):
    gui_arguments = []
    script_globals = {"interesting_things_gui": lambda *arguments: gui_arguments.extend(arguments)}
    exec(export_to_bytes(subject, "coot").decode("ascii"), script_globals)
    title, buttons = gui_arguments
    assert title.startswith(SPECIAL_CHARACTERS[:20]) and title.endswith(
        "1 error, 2 warnings, 1 note"
    )
    assert [label.split(",")[0] for label, *_ in buttons] == [
        "error: A ALA 10 to TYR 20",
        "warning: whole model",
        "warning: A MET 12",
        "note: A ARG 61",
    ]
    distances = np.linalg.norm(
        subject.structure.ca[[14, 0, 11, 60]] - [button[1:] for button in buttons], axis=1
    )
    assert distances.max() < 3.5


def run_in_coot_1(subject, monkeypatch, coot, coot_gui=None):
    """Run the script with fake modules, built from the dictionaries `coot` and `coot_gui`."""
    monkeypatch.setitem(sys.modules, "coot", SimpleNamespace(**coot))
    monkeypatch.setitem(sys.modules, "coot_gui", SimpleNamespace(**coot_gui or {}))
    exec(export_to_bytes(subject, "coot"), {})


def read_coot_document(subject, monkeypatch):
    """Return the JSON that the script passes to Coot 1.1.14 or later."""
    documents = {}

    def read_json(path):
        documents[path] = json.loads(Path(path).read_text())

    run_in_coot_1(subject, monkeypatch, {"read_interesting_places_json_file": read_json})
    ((path, document),) = documents.items()
    assert not Path(path).exists()
    return document


def get_coot_0_9_buttons(subject):
    buttons = []
    script_globals = {"interesting_things_gui": lambda title, targets: buttons.extend(targets)}
    exec(export_to_bytes(subject, "coot"), script_globals)
    assert len(buttons) == len(subject.report.places)
    return buttons


def test_coot_1_0_gets_buttons_through_coot_gui(subject, monkeypatch):
    expected, buttons = get_coot_0_9_buttons(subject), []
    coot_gui = {"interesting_things_gui": lambda title, targets: buttons.extend(targets)}
    run_in_coot_1(subject, monkeypatch, {}, coot_gui)
    assert buttons == expected


def test_coot_1_1_with_gtk_4_gets_buttons_with_callbacks(subject, monkeypatch):
    expected, labels, centres = get_coot_0_9_buttons(subject), [], []

    def call_gtk_3(title, targets):
        raise AttributeError("'ScrolledWindow' object has no attribute 'add_with_viewport'")

    def click_buttons(window_name, geometry, buttons, close_button_label):
        for label, callback in buttons:
            labels.append(label)
            callback("widget")

    coot = {"set_rotation_centre": lambda x, y, z: centres.append([x, y, z])}
    coot_gui = {"interesting_things_gui": call_gtk_3, "dialog_box_of_buttons": click_buttons}
    run_in_coot_1(subject, monkeypatch, coot, coot_gui)
    assert [[label, *xyz] for label, xyz in zip(labels, centres, strict=True)] == expected


def test_coot_1_1_14_gets_top_level_items(subject, monkeypatch):
    items = read_coot_document(subject, monkeypatch)["items"]
    assert [item["residue-spec"] for item in items] == [
        ["A", number, "", "", ""] for number in (15, 1, 12, 61)
    ]


def test_coot_1_1_16_gets_sections_with_escaped_labels(subject, monkeypatch):
    items = read_coot_document(subject, monkeypatch)["sections"][0]["items"]
    assert [item["residue-spec"] for item in items] == [
        ["A", number, ""] for number in (15, 1, 12, 61)
    ]
    assert (
        SPECIAL_CHARACTERS[:20]
        in ElementTree.fromstring(f"<markup>{items[2]['label']}</markup>").text
    )


def test_exports_address_a_residue_by_its_insertion_code(examples_directory, tmp_path, monkeypatch):
    text = (examples_directory / "1dpx.pdb").read_text().replace("ARG A 125 ", "SER A 124A")
    (path := tmp_path / "inserted.pdb").write_text(text)
    subject = Subject.of_file(path)
    findings = [Finding("missing atoms", "note", 124, 124, "lacks OG", 1)]
    subject = replace(subject, report=replace(subject.report, raw_findings=findings))
    ((_, *centre),) = get_coot_0_9_buttons(subject)
    assert np.linalg.norm(subject.structure.ca - centre, axis=1).argmin() == 124
    (item,) = read_coot_document(subject, monkeypatch)["sections"][0]["items"]
    assert item["residue-spec"] == ["A", 124, "A"]
    assert item["label"].startswith("note: A SER 124A,")
    assert b'\t/A:124A\t"SER 124A, missing atoms: lacks OG"' in export_to_bytes(subject, "chimerax")


def test_coot_button_of_ligand_finding_is_centred_on_the_ligand(
    examples_directory, tmp_path, monkeypatch
):
    ligand = ResidueId("A", 500, "B", "GOL")
    # Each of the other residues differs from `ligand` in one identifier.
    other_residues = [
        ligand._replace(chain="L"),
        ligand._replace(number=501),
        ligand._replace(insertion=""),
        ligand._replace(name="EDO"),
    ]
    hetero_atoms = [
        AtomSiteRecord(
            atom_name,
            residue.name,
            residue.chain,
            residue.number,
            (x, 60 + 10 * index, 70),
            record="HETATM",
            insertion=residue.insertion,
        )
        for index, residue in enumerate([ligand, *other_residues])
        for atom_name, x in (("C1", 50), ("C2", 51.5))
    ]
    protein = format_atom_records(read_atoms(examples_directory / "1dpx.pdb"))
    (path := tmp_path / "complex.pdb").write_text(f"{protein}TER\n{format_pdb(hetero_atoms)}")
    subject = Subject.of_file(path)
    finding = Finding("clash", "error", None, None, "overlaps VAL 2", 1.5, component=ligand)
    subject = replace(subject, report=replace(subject.report, raw_findings=[finding]))
    label = "error: A GOL 500B, clash: overlaps VAL 2"
    assert get_coot_0_9_buttons(subject) == [[label, 50.75, 60, 70]]
    (item,) = read_coot_document(subject, monkeypatch)["sections"][0]["items"]
    # A residue spec would also match EDO 500B.
    assert (item["position"], item["label"]) == ([50.75, 60, 70], label)


def test_finding_has_its_density_support_fix_and_location(subject, monkeypatch):
    finding = Finding("rotamer", "warning", 11, 11, "outlier", 1, location=(1.0, 2.0, 3.0))
    finding = finding._replace(density_support="unsupported", suggestion="rotate it")
    subject = replace(subject, report=replace(subject.report, raw_findings=[finding]))
    (item,) = read_coot_document(subject, monkeypatch)["sections"][0]["items"]
    text = "MET 12, rotamer: outlier [unsupported]. Fix: rotate it"
    assert (item["label"], item["position"]) == (f"warning: A {text}", [1, 2, 3])
    assert text.encode() in export_to_bytes(subject, "chimerax")
