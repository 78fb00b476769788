"""The queries in sql/examples return the expected values on synthetic entries."""

import io
import json
from dataclasses import replace
from datetime import date
from pathlib import Path

import pytest
from atom_lists import read_atoms
from register_shift_models import apply_affine_distortion, build_lysozyme_atoms, write_model
from synthetic_density import write_simulated_map
from synthetic_entries import write_entry

import valdb

QUERY_PATHS = sorted((Path(__file__).parents[2] / "sql" / "examples").glob("*.sql"))


@pytest.fixture(scope="module")
def populated_archive(create_database, examples_directory, tmp_path_factory):
    """Yield the examples, EM entries that improve in 2017, a noisy 1dpx peer and a CA trace."""
    input_directory = tmp_path_factory.mktemp("entries")
    for seed in range(6):
        year, noise = (2015, 0.4) if seed % 2 else (2019, 0.15)
        options = {"deposited": date(year, 1, 1), "noise": noise, "seed": seed}
        write_entry(
            input_directory / f"1em{seed}.pdb", software="CNS" if seed % 2 else "PHENIX", **options
        )
    peer = write_entry(
        input_directory / "1xra.pdb", method="X-RAY DIFFRACTION", resolution=1.7, noise=0.9
    )
    lines = peer.read_text().splitlines(keepends=True)
    (input_directory / "trace.pdb").write_text("".join(line for line in lines if " CA " in line))
    clean_records = "".join(
        f'<ModelledSubgroup model="1" chain="A" resnum="{residue.number}" '
        f'resname="{residue.residue}"/>'
        for residue in valdb.assess(peer).residues
    )
    (input_directory / "1xra_validation.xml").write_text(f"<report>{clean_records}</report>")
    with valdb.Archive(create_database()) as archive:
        assert not archive.ingest(examples_directory, input_directory, jobs=1).counts["failed"]
        data = write_simulated_map(
            input_directory / "1em0.mrc", valdb.read(input_directory / "1em0.pdb"), 3.0
        )
        assert archive.ingest(input_directory / "1em0.pdb", map=data.path).counts == {"scored": 1}
        yield archive


@pytest.mark.parametrize("query", QUERY_PATHS, ids=lambda path: path.stem)
def test_example_query_returns_exportable_rows(populated_archive, query):
    rows = populated_archive.sql(query.read_text())
    assert (
        populated_archive.export_table(query.read_text(), stream := io.BytesIO(), "jsonl")
        == len(rows)
        > 0
    )
    assert list(json.loads(stream.getvalue().splitlines()[0])) == list(rows[0])


def test_example_queries_return_expected_values(populated_archive):
    (
        eras,
        _,
        worst,
        residues,
        rank,
        types,
        hbos_only_rows,
        unscored_rows,
        best,
        depths,
        low_quality_rows,
        recurring,
        programs,
        support,
    ) = (populated_archive.sql(query.read_text()) for query in QUERY_PATHS)
    assert eras[0]["ratio"] < 1
    assert worst[0]["entry"] == "1xra"
    assert residues[0]["hbos"] == max(
        residue.hbos or 0 for residue in populated_archive.report("1dpx").residues
    )
    assert (rank[0]["peers"], rank[0]["pct_worse"]) == (1, 100)
    assert sum(row["rare_side_chain"] for row in types) > sum(row["rare_backbone"] for row in types)
    assert {row["entry"] for row in hbos_only_rows} == {"1xra"}
    assert [row["entry"] for row in unscored_rows] == ["trace"]
    assert [row["entry"] for row in best] == ["membrane_model", "membrane_model_shifted"]
    assert sum(row["residues"] for row in depths) == len(
        populated_archive.report("membrane_model").residues
    )
    assert low_quality_rows[0]["entry"] == "1xra"
    assert [row["errors_in_100"] for row in low_quality_rows if row["status_reason"]] == [None]
    assert [row["entry"] for row in low_quality_rows if not row["pct_scored"]] == ["trace"]
    (anomaly_row,) = populated_archive.sql(f"""
        SELECT count(*) FROM anomalies
        WHERE number = {recurring[0]["usual_number"]} AND entry NOT LIKE 'membrane%'
    """)
    assert (recurring[0]["anomalous"], recurring[0]["entries"]) == (anomaly_row["count"], 8)
    by_program = {row["software"]: row["observed_over_expected"] for row in programs[:2]}
    assert by_program["PHENIX"] < 1 < by_program["CNS"]
    assert support[0]["anomalies"] == populated_archive.report("1em0").counts.over_10
    assert support[0]["pct_supported"] > support[0]["pct_unsupported"]


def test_entries_to_distrust_includes_other_subunits(archive, examples_directory, tmp_path):
    subunit = [
        replace(atom, chain="A") for atom in read_atoms(examples_directory / "membrane_model.pdb")
    ]
    shifted_chain = [
        replace(atom, chain="B", xyz=atom.xyz + 200) for atom in build_lysozyme_atoms(shift=1)
    ]
    paths = [
        write_model(tmp_path / "1ref.pdb", apply_affine_distortion(build_lysozyme_atoms()), 1.2),
        write_model(tmp_path / "1sub.pdb", subunit, 3.0),
        write_model(tmp_path / "1cpx.pdb", subunit + shifted_chain, 3.5),
    ]
    archive.ingest(paths, scores=["stereochemistry", "register"], jobs=1)
    (query,) = (path.read_text() for path in QUERY_PATHS if path.stem == "11_entries_to_distrust")
    complex_row, subunit_row = archive.sql(query.replace("'1dpx'", "'1sub'"))
    assert (complex_row["entry"], subunit_row["out_of_register"]) == ("1cpx", None)
    assert complex_row["out_of_register"].startswith("B ")
    assert complex_row["protein_errors"] == subunit_row["protein_errors"]
