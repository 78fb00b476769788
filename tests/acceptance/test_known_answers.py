"""Results on real entries, compared with Chen & He (2018) and an independent implementation."""

import numpy as np
import pytest

import valdb
from valdb import hbos
from valdb.structure.amino_acids import RESIDUE_TYPES

# Entry count, residue count, and the percentage of residues above each of `hbos.CUTOFFS`.
EXPECTED_DATASET_STATISTICS = {
    "X-ray-1.5": (1302, 209_653, 0.25, 0.14, 0.10),
    "EM_0_4_2016": (59, 48_686, 2.29, 1.30, 0.81),
    "EM_4_6_2016": (30, 19_595, 3.91, 2.60, 1.82),
    "EM_0_4_2018": (41, 23_755, 0.67, 0.35, 0.21),
    "EM_4_6_2018": (11, 8_548, 1.01, 0.48, 0.30),
}


@pytest.fixture(scope="module")
def real_archive(create_database, shared_directory, unpack_dataset):
    with valdb.Archive(create_database()) as archive:
        archive.import_reference(shared_directory / "hbos/reference", name="published")
        archive.use_reference("published")
        for name in ("xray", "em"):
            table = shared_directory / f"{name}.tsv"
            assert not archive.ingest(
                unpack_dataset(name) / name, metadata=table, scores=["hbos"]
            ).failures
        for name in list(EXPECTED_DATASET_STATISTICS)[1:]:
            archive.add_dataset(name, ids=shared_directory / f"lists/{name}_list.txt")
        yield archive


@pytest.mark.parametrize("dataset", EXPECTED_DATASET_STATISTICS)
def test_dataset_anomalies_match_expected_statistics(real_archive, dataset):
    entry_count, residue_count, *percentages = EXPECTED_DATASET_STATISTICS[dataset]
    (row,) = real_archive.sql(f"SELECT * FROM dataset_anomalies WHERE dataset = '{dataset}'")
    assert row["entries"] == entry_count
    assert row["residues"] == pytest.approx(residue_count, rel=0.02)
    assert [row[f"pct_over_{cutoff}"] for cutoff in hbos.CUTOFFS] == pytest.approx(
        percentages, abs=0.01
    )


def test_report_reproduces_first_row_of_table_2(real_archive):
    (anomaly,) = [
        candidate
        for candidate in real_archive.report("5a0q").anomalies
        if candidate.residue.label == "PHE 126" and "L" in candidate.chains
    ]
    assert anomaly.terms == pytest.approx((5, 5, 0.6797, 0.2357, 0.2136), abs=1e-4)
    assert anomaly.cause.startswith("distal block at 3.55 Å; usually 3.78")


def test_5a1a_scores_equal_in_pdb_and_mmcif_and_copies_are_grouped(real_archive, shared_directory):
    from_pdb = real_archive.report("5a1a")
    from_mmcif = real_archive.assess(shared_directory / "hbos/5a1a.cif.gz", membrane_class="none")
    assert [residue[:17] for residue in from_mmcif.residues] == [
        residue[:17] for residue in from_pdb.residues
    ]
    (anomaly,) = from_pdb.anomalies
    assert (anomaly.chains, anomaly.residue.label) == (list("ABCD"), "ARG 599")
    assert anomaly.residue.hbos == pytest.approx(10.236, abs=5e-4)


def test_build_reference_reproduces_shipped_reference(real_archive):
    """Up to the 14 residues with partial conformers that the shipped reference lacks."""
    real_archive.add_dataset("best", method="xray", max_resolution=1.5, chains="first")
    difference = real_archive.build_reference("best").density - hbos.shipped_reference().density
    assert np.abs(difference).max() < 0.02
    assert np.abs(difference).mean() < 5e-5


def test_shipped_reference_scores_correlate_with_published_reference(real_archive):
    rows = real_archive.sql("""
        SELECT residue, hbos, d_block, d_sc, phi, psi, chi1
        FROM residue_scores JOIN entry_summary USING (entry)
        WHERE method = 'ELECTRON MICROSCOPY' AND hbos IS NOT NULL
    """)
    names, published, *values = zip(*(row.values() for row in rows), strict=True)
    types = np.array(list(map(RESIDUE_TYPES.index, names)))
    features = hbos.ResidueFeatures(np.arange(len(types)), types, np.float32(values).T)
    shipped = hbos.score(features, hbos.shipped_reference()).total
    assert np.corrcoef(published, shipped)[0, 1] >= 0.985
    assert np.mean(shipped > 10) == pytest.approx(np.mean(np.array(published) > 10), rel=0.1)
