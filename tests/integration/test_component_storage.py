"""Components and their findings in the archive."""

import pytest
from component_entries import write_dna_model, write_ligand_entry
from sqlalchemy import text

import valdb
from valdb.report.as_json import group_wwpdb_outliers, serialize_findings
from valdb.report.as_text import format_report

SELECT_COMPONENTS = "SELECT * FROM components ORDER BY position"


def write_wwpdb_report(path, residues):
    """Write a report for 1abc. `residues` maps (chain, number, name) to attributes and children."""
    groups = (
        f'<ModelledSubgroup model="1" chain="{chain}" resnum="{number}" resname="{name}" '
        f"{attributes}>{children}</ModelledSubgroup>"
        for (chain, number, name), (attributes, children) in residues.items()
    )
    path.write_text(f'<?xml version="1.0"?><report><Entry pdbid="1ABC"/>{"".join(groups)}</report>')
    return path


def test_stored_components_and_findings_equal_those_of_the_file(archive, tmp_path):
    path = write_ligand_entry(tmp_path / "1abc.pdb")
    archive.ingest(path, jobs=1)
    stored, assessed = archive.report("1abc"), valdb.assess(path)
    assert stored.components == assessed.components
    assert archive.sql(SELECT_COMPONENTS) == [row._asdict() for row in assessed.components]
    assert serialize_findings(stored) == serialize_findings(assessed)
    (summary,) = archive.sql("TABLE entry_summary")
    assert summary["errors"] == assessed.finding_counts["errors"]
    assert summary["clashscore"] > summary["protein_clashscore"]
    assert archive.sql(
        "SELECT DISTINCT chain, first, residue, position FROM findings WHERE kind = 'chirality'"
    ) == [{"chain": "L", "first": 2, "residue": "BGC", "position": None}]

    archive.remove("1abc")
    assert not archive.sql("TABLE entry_components")


def test_wwpdb_values_of_components_survive_scoring_in_any_order(archive, tmp_path):
    path = write_ligand_entry(tmp_path / "1abc.pdb")
    structure = valdb.read(path)
    residues = {
        ("A", number, name): ("", "")
        for number, name in zip(structure.number, structure.residue_name, strict=True)
    }
    residues["L", 1, "GOL"] = 'rscc="0.91"', ""
    residues["L", 2, "BGC"] = 'Q_score="0.4"', "<chiral-outlier/><mog-ring-outlier/>"
    residues["W", 9, "HOH"] = "", "<clash/>"
    report_path = write_wwpdb_report(tmp_path / "1abc_validation.xml", residues)
    archive.ingest(path, report_path, scores="hbos", jobs=1)
    archive.score(jobs=1)
    report = archive.report("1abc")
    assert [(row.rscc, row.q_score, row.wwpdb_outliers) for row in report.components[:3]] == [
        (0.91, None, None),
        (None, 0.4, "chirality, ring"),
        (None, None, None),
    ]
    assert archive.sql(SELECT_COMPONENTS) == [row._asdict() for row in report.components]
    assert {kind: [*labels.values()] for kind, labels in group_wwpdb_outliers(report).items()} == {
        "chirality": ["L BGC 2"],
        "ring": ["L BGC 2"],
        "clash": ["W HOH 9"],
    }


def test_dna_entry_keeps_its_status_when_another_check_is_rerun(archive, tmp_path):
    archive.ingest(write_dna_model(tmp_path / "dna.pdb", mirror=True), jobs=1)
    with archive.engine.begin() as connection:
        connection.execute(text("UPDATE check_runs SET version = 0 WHERE name = 'hbos'"))
    assert archive.score(jobs=1).counts == {"scored": 1}
    assert archive.sql("SELECT status, errors FROM entry_summary") == [
        {"status": "checked", "errors": 3}
    ]
    assert len(archive.sql(SELECT_COMPONENTS)) == 3


@pytest.mark.parametrize(("chain", "status"), [("A", "new"), ("B", "failed")])
def test_wwpdb_report_of_dna_must_match_its_nucleotides(archive, tmp_path, chain, status):
    archive.ingest(write_dna_model(tmp_path / "dna.pdb"), jobs=1)
    residues = {(chain, 1, "DA"): ('RNApucker="outlier"', ""), (chain, 2, "DC"): ("", "")}
    report_path = write_wwpdb_report(tmp_path / "dna_validation.xml", residues)
    assert archive.ingest(report_path, name="dna", jobs=1).counts == {status: 1}
    assert ("pucker: A DA 1" in format_report(archive.report("dna"))) == (status == "new")
