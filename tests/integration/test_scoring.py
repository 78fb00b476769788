"""Stored scores: equality with `assess`, and separation by HBOS reference and QMEANBrane model."""

from pathlib import Path

import numpy as np
import pytest
from atom_lists import format_atom_records, read_atoms, transform_atoms
from synthetic_entries import write_entry

import valdb
from valdb import hbos
from valdb.archive import references
from valdb.hbos import reference
from valdb.postgres.connection import open_transaction

BARREL_PATH = Path(__file__).parent.parent / "data" / "barrel_model.pdb"


@pytest.fixture
def other_reference(archive):
    flattened_reference = hbos.HbosReference(
        "other", "flatter", np.sqrt(hbos.shipped_reference().density)
    )
    with open_transaction(archive.engine) as connection:
        references.add_reference(connection, flattened_reference)
    return flattened_reference


@pytest.mark.parametrize("name", ["1dpx", "membrane_model"])
def test_stored_report_equals_file_report(archive, examples_directory, name):
    archive.ingest(examples_directory / f"{name}.pdb")
    stored_report, file_report = (
        archive.report(name),
        valdb.assess(examples_directory / f"{name}.pdb"),
    )
    assert stored_report.residues == file_report.residues
    assert stored_report.membrane == file_report.membrane
    (summary,) = archive.sql("SELECT * FROM entry_summary")
    assert summary["qmeanbrane"] == pytest.approx(file_report.qmeanbrane)
    assert list(archive.sql("SELECT * FROM residue_scores")[0]) == list(
        file_report.residues[0]._fields
    )


def test_dataset_anomalies_groups_by_reference_until_rescored(archive, tmp_path, other_reference):
    def count_entries_by_reference():
        query = "SELECT reference, entries FROM dataset_anomalies WHERE dataset = 'EM-2-4-b2017'"
        return [tuple(row.values()) for row in archive.sql(query)]

    first_path = write_entry(
        tmp_path / "1abc.pdb", noise=0.2, chains=(slice(0, 60), slice(50, 129))
    )
    archive.ingest(first_path)
    archive.use_reference("other")
    archive.ingest(write_entry(tmp_path / "2abc.pdb"))
    assert count_entries_by_reference() == [("other", 1), (hbos.shipped_reference().name, 1)]
    assert [result.entry for result in archive.score()] == ["1abc"]
    assert count_entries_by_reference() == [("other", 2)]
    assert (
        archive.report("1abc").residues
        == valdb.assess(first_path, reference=other_reference).residues
    )
    assert archive.assess(first_path).reference.name == "other"
    assert archive.score("1ABC", "9zzz").counts == {"unchanged": 1, "failed": 1}


def test_add_reference_rejects_duplicate_name(archive, other_reference):
    duplicate_reference = hbos.HbosReference("other", "", hbos.shipped_reference().density)
    with (
        pytest.raises(valdb.ValdbError, match="--name"),
        open_transaction(archive.engine) as connection,
    ):
        references.add_reference(connection, duplicate_reference)


def test_build_reference_counts_redundant_chain_once(archive, tmp_path, monkeypatch):
    best_resolution_path = write_entry(tmp_path / "2abc.pdb", resolution=2.0)
    archive.ingest(
        best_resolution_path, write_entry(tmp_path / "1abc.pdb", noise=0.5, chains=[slice(5, 129)])
    )
    with pytest.raises(valdb.ValdbError, match="needs 2,000 of each type"):
        archive.build_reference("EM-2-4-b2017")
    monkeypatch.setattr(reference, "MIN_RESIDUES_PER_TYPE", 1)
    expected = reference.build_hbos_reference(
        "", "", [hbos.measure(valdb.read(best_resolution_path))]
    )
    assert np.array_equal(archive.build_reference("EM-2-4-b2017").density, expected.density)


def test_ca_trace_has_null_scores_with_reason(archive, tmp_path, examples_directory):
    lines = (examples_directory / "membrane_model.pdb").read_text().splitlines(keepends=True)
    trace = tmp_path / "trace.pdb"
    trace.write_text("".join(line for line in lines if line[12:16] == " CA "))
    (result,) = archive.ingest(trace)
    assert "none of its residues" in result.message
    (row,) = archive.sql("SELECT * FROM entry_summary")
    assert (row["scored"], row["over_10"], row["pct_over_10"]) == (0, None, None)
    assert (row["membrane_class"], row["qmeanbrane"]) == (None, None)
    assert row["membrane_reason"]
    assert archive.report("trace").residues == valdb.assess(trace).residues
    assert archive.report("trace").unscored["missing atoms"] > 100


def test_soluble_assembly_keeps_region_with_additional_ca_trace(
    archive, tmp_path, examples_directory
):
    atoms = read_atoms(examples_directory / "1dpx.pdb")
    trace = transform_atoms(
        [atom for atom in atoms if atom.name == "CA"], "B", translation=(90, 0, 0)
    )
    header = (
        "REMARK 350 BIOMOLECULE: 1\nREMARK 350 APPLY THE FOLLOWING TO CHAINS: A\n"
        "REMARK 350   BIOMT1   1  1.000000  0.000000  0.000000        0.00000\n"
        "REMARK 350   BIOMT2   1  0.000000  1.000000  0.000000        0.00000\n"
        "REMARK 350   BIOMT3   1  0.000000  0.000000  1.000000        0.00000\n"
    )
    (file := tmp_path / "both.pdb").write_text(header + format_atom_records(atoms + trace))
    archive.ingest(file)
    report = archive.report("both")
    assert {(residue.chain, residue.region) for residue in report.residues} == {
        ("A", "soluble"),
        ("B", None),
    }
    assert report.membrane.membrane_class is None
    assert report.residues == valdb.assess(file).residues


def test_region_means_equal_aggregate_of_residue_scores(archive, tmp_path, examples_directory):
    metadata_path = tmp_path / "table.csv"
    metadata_path.write_text(
        "entry,method,resolution,deposited\n1mem,EM,3,2016-01-01\n2mem,EM,3,2016-06-01\n"
    )
    for name, source in (("1mem", "membrane_model"), ("2mem", "membrane_model_shifted")):
        (tmp_path / f"{name}.pdb").write_bytes((examples_directory / f"{source}.pdb").read_bytes())
    archive.ingest(tmp_path / "1mem.pdb", tmp_path / "2mem.pdb", metadata=metadata_path)
    expected_rows = archive.sql("""
        SELECT region, count(qmeanbrane) AS residues, avg(qmeanbrane) AS qmeanbrane
        FROM residue_scores GROUP BY region ORDER BY region
    """)
    assert len(expected_rows) == 3
    for view in ("dataset_qmeanbrane", "yearly_qmeanbrane"):
        rows = archive.sql(f"SELECT region, residues, qmeanbrane FROM {view}")
        assert rows == [pytest.approx(row) for row in expected_rows]


def test_rescoring_updates_model_name_and_keeps_forced_class(archive):
    query = "SELECT membrane_class, split_part(qmeanbrane_model, '-', 1) FROM entry_summary"
    archive.ingest(BARREL_PATH, model="linear")
    assert list(archive.sql(query)[0].values()) == ["barrel", "linear"]
    archive.score("barrel_model", membrane_class="helical", model="linear")
    assert archive.score(model="default").counts == {"scored": 1}
    assert list(archive.sql(query)[0].values()) == ["helical", "default"]
    assert archive.report("barrel_model", membrane_class="none").qmeanbrane is None
    assert not archive.score()
