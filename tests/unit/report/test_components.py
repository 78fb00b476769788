"""Components and unchecked parts in the report of a file."""

import pytest
from component_entries import (
    DISTANT_POSITION,
    format_component_records,
    write_dna_model,
    write_entry_with_records,
    write_ligand_entry,
)
from synthetic_entries import LYSOZYME_PATH

import valdb
from valdb.report.as_json import serialize_report
from valdb.report.as_text import format_report
from valdb.report.summary import build_summary_row, describe_limitations, format_summary


@pytest.fixture(scope="module")
def ligand_report(tmp_path_factory):
    return valdb.assess(write_ligand_entry(tmp_path_factory.mktemp("ligands") / "1abc.pdb"))


def test_components_have_types_outliers_and_reasons(ligand_report):
    assert [
        (row.label, row.type, row.outliers, row.reason) for row in ligand_report.components
    ] == [
        ("GOL 1", "ligand", "clash", None),
        ("BGC 2", "sugar", "chirality", None),
        ("UNL 3", "ligand", None, "unknown component"),
        ("EDO 4", "ligand", None, "not occupied"),
        ("HOH 5", "water", "water", None),
    ]
    assert ligand_report.completeness.status == "checked"


def test_text_lists_component_findings_and_ligands_worst_first(ligand_report):
    text = format_report(ligand_report)
    assert "BGC 2 has inverted chirality" in format_report(ligand_report, show_all=True)
    heading, _, _, *rows = text[text.index("Components:") :].split("\n\n")[0].splitlines()
    assert heading == "Components: 3 ligands, 1 sugar"
    assert [row.split()[0] for row in rows] == ["BGC", "GOL", "UNL", "EDO"]
    assert rows[2].endswith("(unknown component)")


def test_inverted_centers_of_one_sugar_are_listed_separately(ligand_report):
    (group,) = (group for group in ligand_report.places if group.label == "BGC 2")
    assert sorted(copies.worst.atoms for copies in group.faults) == ["C1", "C2", "C3", "C4", "C5"]


def test_unchecked_parts_have_counts_and_a_remedy(ligand_report):
    serialized = serialize_report(ligand_report)
    fields = "subject", "reason", "residues", "atoms"
    assert [tuple(map(part.get, fields)) for part in serialized["unchecked"]] == [
        ("components", "unknown component", 1, 6),
        ("components", "not occupied", 1, 4),
        ("crystal contacts", "no crystal cell", None, None),
        ("fit to data", "no experimental data", None, None),
    ]
    assert "(UNL: 6 atoms; give a dictionary with --restraints)" in serialized["limits"][-1]


def test_crystal_structure_lacks_only_the_fit_to_data():
    assert [*describe_limitations(valdb.assess(LYSOZYME_PATH))][
        -1
    ] == "Not checked: the fit to data (give --map or --reflections)."


@pytest.mark.parametrize(("ligand_count", "status"), [(1, "checked"), (10, "incomplete")])
def test_many_unknown_atoms_make_a_model_incomplete(tmp_path, ligand_count, status):
    records = "".join(
        format_component_records("GOL", "L", number, number * DISTANT_POSITION, label="UNL")
        for number in range(ligand_count)
    )
    report = valdb.assess(
        write_entry_with_records(tmp_path / "1abc.pdb", records, chains=[slice(10)])
    )
    assert report.completeness.status == status
    assert (report.finding_counts["errors"] is None) == (status == "incomplete")


def test_component_without_rmsz_has_a_reason(tmp_path):
    records = format_component_records("SF4", "L", 1, DISTANT_POSITION)
    records += format_component_records("CL", "L", 2, 2 * DISTANT_POSITION)
    report = valdb.assess(write_entry_with_records(tmp_path / "1abc.pdb", records))
    assert [(row.bond_rmsz, row.reason) for row in report.components] == [
        (None, "no ideal geometry"),
        (None, None),
    ]


@pytest.mark.parametrize("mirror", [False, True])
def test_dna_model_is_checked(tmp_path, mirror):
    report = valdb.assess(write_dna_model(tmp_path / "dna.pdb", mirror=mirror))
    row = build_summary_row("dna.pdb", report)
    assert (row["status"], row["errors"]) == ("checked", 3 * mirror)
    assert (row["worst_severity"] == "error") == mirror
    assert format_summary(report).startswith(f"{3 * mirror} errors")
    assert "Components: 3 nucleotides" in format_report(report)
