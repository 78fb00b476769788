"""Quality scores of soluble proteins and predicted models, in the archive and in exports."""

import gemmi
import numpy as np
import pytest
from atom_lists import format_atom_records, read_atoms
from dashboard_archive import MEMBRANE_MODEL_PATH
from format_variants import format_pdb, load_clean_atoms
from predicted_models import write_prediction
from synthetic_entries import LYSOZYME_PATH

import valdb
from valdb.qmeanbrane.scoring import SHORT_PEPTIDE_REASON
from valdb.report.as_json import serialize_findings
from valdb.report.as_text import format_report


def test_qmeanbrane_equals_quality_only_for_membrane_proteins(archive, examples_directory):
    archive.ingest(examples_directory, jobs=1)
    counts = archive.sql("""
        SELECT entry, count(quality) AS quality, sum((qmeanbrane = quality)::int) AS equal,
               count(qmeanbrane) AS qmeanbrane, count(plddt) AS plddt
        FROM residue_scores WHERE entry IN ('1dpx', 'membrane_model') GROUP BY 1 ORDER BY 1
    """)
    assert [list(row.values()) for row in counts] == [
        ["1dpx", 128, None, 0, 0],
        ["membrane_model", 225, 225, 225, 0],
    ]
    assert archive.sql(
        "SELECT number, quality_reason FROM residue_scores WHERE quality IS NULL"
    ) == [{"number": 129, "quality_reason": "N, CA or C is missing"}]
    (summary,) = archive.sql("SELECT quality, qmeanbrane FROM entry_summary WHERE entry = '1dpx'")
    assert summary == {"quality": valdb.assess(LYSOZYME_PATH).quality, "qmeanbrane": None}


def test_export_structure_writes_soluble_quality_as_b_factors(tmp_path):
    valdb.export_structure(LYSOZYME_PATH, tmp_path / "scored.pdb", "bfactor", score="quality")
    b_factor = gemmi.read_structure(str(tmp_path / "scored.pdb"))[0][0][9][0].b_iso
    assert b_factor == pytest.approx(
        100 * valdb.assess(LYSOZYME_PATH).residues[9].quality, abs=0.01
    )


def test_plddt_is_reported_and_does_not_change_quality(archive, tmp_path):
    atoms = [atom for atom in read_atoms(LYSOZYME_PATH) if atom.number < 129]
    centroid = np.mean([atom.xyz for atom in atoms], axis=0)
    plddt_by_number = {
        atom.number: 99 - np.linalg.norm(atom.xyz - centroid) for atom in atoms if atom.name == "CA"
    }
    (plain := tmp_path / "plain.pdb").write_text(format_atom_records(atoms))
    structure = gemmi.read_structure(str(plain))
    for site in structure[0].all():
        site.atom.b_iso = plddt_by_number[site.residue.seqid.num]
    structure.write_minimal_pdb(str(tmp_path / "predicted.pdb"))
    archive.ingest(tmp_path, jobs=1)
    predicted, plain = archive.report("predicted"), archive.report("plain")
    assert predicted.columns["plddt"] == pytest.approx(list(plddt_by_number.values()), abs=0.01)
    assert predicted.quality == plain.quality
    assert "pLDDT" in format_report(predicted) and "pLDDT" not in format_report(plain)


@pytest.mark.parametrize("name", ["scored.pdb", "scored.cif"])
def test_exported_scores_are_not_read_back_as_plddt(tmp_path, name):
    valdb.export_structure(MEMBRANE_MODEL_PATH, tmp_path / name, "bfactor", score="quality")
    assert not valdb.assess(tmp_path / name).has_values("plddt")


def test_short_peptide_has_no_quality(tmp_path):
    (path := tmp_path / "peptide.pdb").write_text(format_pdb(load_clean_atoms()[:24]))
    report = valdb.assess(path)
    assert (report.quality, list(report.count_labels("quality_reason"))) == (
        None,
        [SHORT_PEPTIDE_REASON],
    )


def test_prediction_has_same_findings_and_interfaces_after_checks_in_any_order(archive, tmp_path):
    path = write_prediction(tmp_path / "dimer.pdb", partner_translation=(27, 0, 0))
    report = valdb.assess(path)
    fields = "kind", "severity", "chain", "first", "message", "related_kinds"
    expected = sorted([row[name] for name in fields] for row in serialize_findings(report))

    def check_stored_findings():
        rows = archive.sql(f"SELECT {', '.join(fields)} FROM findings")
        assert sorted(list(row.values()) for row in rows) == expected
        assert archive.sql("SELECT errors, warnings FROM entry_summary") == [report.finding_counts]
        assert serialize_findings(archive.report("dimer")) == serialize_findings(report)

    archive.ingest(path, jobs=1, scores=["qmeanbrane"])
    archive.score(jobs=1)
    check_stored_findings()
    archive.score(jobs=1, model="linear")
    archive.score(jobs=1, model="default")
    check_stored_findings()
    (interface,) = report.interfaces
    assert archive.report("dimer").interfaces == [interface]
    assert archive.sql("SELECT * FROM interfaces") == [{"entry": "dimer", **interface._asdict()}]
