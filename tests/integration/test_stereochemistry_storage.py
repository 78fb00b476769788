"""Stereochemistry in the archive: columns, findings, metrics, percentiles, trends and contours."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from atom_lists import format_atom_records, read_atoms
from synthetic_entries import LYSOZYME_PATH, write_entry, write_with_insertion_codes

import valdb
from valdb.ingest import reference_data
from valdb.report.as_json import serialize_findings
from valdb.report.as_text import format_report
from valdb.stereochemistry.contours import load_default_contours

METRIC_NAMES = (
    *("clashscore", "pct_ramachandran", "pct_rotamer", "geometry_score", "scale"),
    *("rama_z", "pct_cablam", "bond_rmsd", "angle_rmsd"),
)


def test_views_match_assessed_report(archive, tmp_path):
    path = write_entry(tmp_path / "1abc.pdb", noise=0.25, chains=(slice(0, 60), slice(50, 129)))
    archive.ingest(path, jobs=1)
    assessed_report = valdb.assess(path)
    assert archive.sql("SELECT * FROM residue_scores ORDER BY position") == [
        residue._asdict() for residue in assessed_report.residues
    ]
    assert {"clash", "bond length"} <= {
        kind for kinds in assessed_report.count_labels("outliers") for kind in kinds.split(", ")
    }
    expected = serialize_findings(assessed_report)
    assert serialize_findings(archive.report("1abc")) == expected
    order = "priority, residues DESC, kind, position, message COLLATE ucs_basic"
    assert (
        archive.sql(f"SELECT {', '.join(expected[0])} FROM findings ORDER BY {order}") == expected
    )
    (summary,) = archive.sql("SELECT * FROM entry_summary")
    assert all(summary[name] == assessed_report.measures[name] is not None for name in METRIC_NAMES)


def test_stored_findings_have_insertion_codes_and_partners(archive, tmp_path):
    archive.ingest(write_with_insertion_codes(tmp_path / "coded.pdb"), jobs=1)
    report = archive.report("coded")
    rows = serialize_findings(report)
    order = "priority, residues DESC, kind, position, message COLLATE ucs_basic"
    assert archive.sql(f"SELECT {', '.join(rows[0])} FROM findings ORDER BY {order}") == rows
    for finding, row in zip(report.findings, rows, strict=True):
        for prefix, position in (("first", finding.first), ("last", finding.last)):
            if position is not None:
                number, is_inserted = divmod(position + 1, 2)
                assert (row[prefix], row[f"{prefix}_insertion"]) == (number, "A" * is_inserted)
    clashes = [row for row in rows if row["kind"] == "clash"]
    assert "A" in {row["partner_insertion"] for row in clashes}
    for row in clashes:
        assert row["partner_chain"] == "A"
        assert f"{row['residue']} {row['first']}{row['first_insertion']}" in row["message"]
        assert f" {row['partner_number']}{row['partner_insertion']}" in row["message"]
    select_locations = "SELECT kind, first, first_insertion, last, last_insertion FROM"
    assert archive.sql(f"{select_locations} protein_findings WHERE first_insertion = 'A'")
    assert not archive.sql(
        f"{select_locations} protein_findings EXCEPT {select_locations} findings"
    )


def test_scaled_model_stores_one_whole_model_finding(archive, tmp_path):
    scaled_atoms = [replace(atom, xyz=atom.xyz * 1.03) for atom in read_atoms(LYSOZYME_PATH)]
    (path := tmp_path / "large.pdb").write_text(format_atom_records(scaled_atoms))
    archive.ingest(path, jobs=1)
    assert archive.sql("SELECT chain, first, last FROM findings WHERE kind = 'scale'") == [
        {"chain": None, "first": None, "last": None}
    ]
    assert archive.sql("SELECT scale FROM entry_summary")[0]["scale"] == pytest.approx(
        1.03, abs=0.01
    )


@pytest.mark.parametrize("factor", [1.2, -1, -0.85])
def test_anomalies_caused_by_scaling_or_mirroring_are_not_findings(archive, tmp_path, factor):
    def get_anomaly_positions(report):
        return {finding.first for finding in report.findings if finding.kind == "hbos"}

    atoms = read_atoms(LYSOZYME_PATH)
    ca = next(atom.xyz for atom in atoms if (atom.number, atom.name) == (8, "CA"))
    for index, atom in enumerate(atoms):  # one anomaly that is independent of `factor`
        if atom.number == 8 and atom.name in ("CG", "CD1", "CD2"):
            atoms[index] = replace(atom, xyz=ca + 2 * (atom.xyz - ca))
    (unscaled_path := tmp_path / "right.pdb").write_text(format_atom_records(atoms))
    assert 7 in (expected_positions := get_anomaly_positions(valdb.assess(unscaled_path)))
    for initial_checks in (["hbos", "stereochemistry"], ["hbos"], ["stereochemistry"]):
        path = tmp_path / f"{'_'.join(initial_checks)}.pdb"
        path.write_text(
            format_atom_records([replace(atom, xyz=atom.xyz * factor) for atom in atoms])
        )
        archive.ingest(path, scores=initial_checks, jobs=1)
    archive.score(jobs=1)
    assessed_report = valdb.assess(path)
    assert assessed_report.counts.over_10 > len(expected_positions) + 5
    assert get_anomaly_positions(assessed_report) == expected_positions
    assert (
        len(get_anomaly_positions(replace(assessed_report, cutoff=9)))
        < assessed_report.counts.over_9 / 2
    )
    for entry in archive.sql("SELECT entry, warnings FROM entry_summary"):
        assert entry["warnings"] == assessed_report.finding_counts["warnings"]
        rows = archive.sql(
            f"SELECT position FROM findings WHERE kind = 'hbos' AND entry = '{entry['entry']}'"
        )
        assert {row["position"] for row in rows} == expected_positions


def test_unevaluated_values_are_null_with_reason(archive, tmp_path):
    trace = [atom for atom in read_atoms(LYSOZYME_PATH) if atom.name == "CA"]
    (path := tmp_path / "trace.pdb").write_text(format_atom_records(trace))
    archive.ingest(path, jobs=1)
    archive.ingest(LYSOZYME_PATH, scores=["hbos"], jobs=1)
    rows = archive.sql(
        "SELECT DISTINCT outlier_rank, outliers_reason FROM residue_scores ORDER BY 2"
    )
    assert [tuple(row.values()) for row in rows] == [
        (None, "incomplete backbone"),
        (None, "not scored yet"),
    ]
    rows = archive.sql("SELECT clashscore, errors FROM entry_summary ORDER BY entry")
    assert [tuple(row.values()) for row in rows] == [(None, None), (None, None)]
    reason = "most residues have an incomplete backbone"
    assert archive.sql(
        "SELECT rama_z, pct_cablam, backbone_reason FROM entry_summary WHERE entry = 'trace'"
    ) == [{"rama_z": None, "pct_cablam": None, "backbone_reason": reason}]
    assert f"CaBLAM rate are not scored: {reason}." in format_report(archive.report("trace"))


def test_metrics_are_ranked_and_averaged_over_pdb_entries(archive, tmp_path):
    for index in range(4):
        deposition_date = date(2016 + index // 3, 1, 1)
        write_entry(
            tmp_path / f"in/{index + 1}abc.pdb",
            noise=index / 8,
            deposited=deposition_date,
            resolution=3.2,
        )
    write_entry(tmp_path / "in/local.pdb", noise=1)
    archive.ingest(tmp_path / "in", jobs=1)
    clashscores = [archive.report(f"{index + 1}abc").measures["clashscore"] for index in range(4)]
    assert clashscores == sorted(set(clashscores))
    ranks = {
        percentiles.metric_name: percentiles for percentiles in archive.report("2abc").percentiles
    }
    assert ranks["clashscore"].overall == ranks["clashscore"].similar_resolution == (3, 2, 0)
    assert set(METRIC_NAMES) <= set(ranks)
    yearly = archive.sql("SELECT year, entries, clashscore FROM yearly_stereochemistry")
    assert [list(row.values()) for row in yearly] == [
        pytest.approx([2016, 3, np.mean(clashscores[:3])]),
        pytest.approx([2017, 1, clashscores[3]]),
    ]
    (resolution_bin,) = archive.sql("SELECT * FROM resolution_stereochemistry")
    assert (resolution_bin["resolution_from"], resolution_bin["clashscore"]) == pytest.approx(
        (3, np.mean(clashscores))
    )

    # Rama-Z ranks by its magnitude: 1.0 is better than 2.5 and -3, and worse than -0.5.
    with archive.engine.begin() as connection:
        connection.exec_driver_sql(
            "UPDATE stereochemistry_summaries "
            "SET rama_z = (ARRAY[2.5, 1, -3, -0.5])[left(name, 1)::int] "
            "FROM entries WHERE id = entry_id AND name <> 'local'"
        )
    [rank] = (rank for rank in archive.report("2abc").percentiles if rank.metric_name == "rama_z")
    assert rank.overall == (3, 2, 0)


def test_contours_built_from_dataset_are_used_for_rescoring(archive, run_valdb, monkeypatch):
    archive.ingest(LYSOZYME_PATH, jobs=1)
    archive.add_dataset("mine", ids=["1dpx"])
    assert "Add entries" in run_valdb("contours", "build", "mine", status=1).stderr
    default_contours = load_default_contours()

    def train_zero_contours(structures, name):
        """Return contours in which every torsion is an outlier. One entry is too few to fit."""
        assert [len(structure) for structure in structures] == [129]
        return replace(
            default_contours, label=name, percentiles=np.zeros_like(default_contours.percentiles)
        )

    monkeypatch.setattr(reference_data, "train_contours", train_zero_contours)
    custom_contours = archive.build_contours("mine")
    assert custom_contours.name in run_valdb("contours", "use", "mine").stderr
    assert archive.status()["stale"]["stereochemistry"] == 1
    assert archive.assess(LYSOZYME_PATH).parameters["stereochemistry"] == custom_contours.name
    archive.score(jobs=1)
    assert archive.sql("SELECT contours, pct_rotamer FROM entry_summary") == [
        {"contours": custom_contours.name, "pct_rotamer": 100}
    ]
    archive.use_contours(default_contours.name)
    assert [(row["name"], row["in_use"], row["entries"]) for row in archive.list_contours()] == [
        (default_contours.name, True, 0),
        (custom_contours.name, False, 1),
    ]
