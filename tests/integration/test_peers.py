"""The peer counts of a report match the views that define them."""

from datetime import date

import pytest
from synthetic_entries import write_entry

import valdb
from valdb.statistics.published_results import XRAY_DATASET

CHAINS = (slice(0, 80), slice(70, 129), slice(2, 80))


@pytest.fixture(scope="module")
def populated_archive(create_database, tmp_path_factory):
    input_directory = tmp_path_factory.mktemp("entries")
    for seed, name in enumerate(["1xra", "2xra", "3xra", "1emb", "2emb", "local"]):
        write_entry(
            input_directory / f"{name}.pdb",
            chains=CHAINS,
            method="ELECTRON MICROSCOPY" if "em" in name else "X-RAY DIFFRACTION",
            resolution=1.4 + seed / 20,
            deposited=date(2010 + seed, 1, 1) if seed else None,
            noise=0.2,
            seed=seed,
        )
    with valdb.Archive(create_database()) as archive:
        assert not archive.ingest(input_directory, scores=["hbos"], jobs=1).failures
        yield archive


@pytest.mark.parametrize(
    "definition",
    [
        {"method": "X-ray", "max_resolution": 1.46, "chains": "first"},
        {"deposited_to": date(2013, 1, 1), "chains": "all"},
        {},
        {"ids": ["1emb", "local"]},
    ],
)
def test_xray_peers_match_dataset_definition(populated_archive, definition):
    populated_archive.remove_dataset(XRAY_DATASET)
    assert len(populated_archive.report("1xra").peers) == 2
    populated_archive.add_dataset(XRAY_DATASET, **definition)
    (row,) = populated_archive.sql(
        "SELECT entries, residues, over_8, over_9, over_10 FROM dataset_anomalies "
        f"WHERE dataset = '{XRAY_DATASET}'"
    )
    assert populated_archive.report("1xra").peers[1][1:] == tuple(row.values())


def test_assess_excludes_entry_from_peers_only_if_header_id_matches(populated_archive, tmp_path):
    for header_id, expected_count in {"1emb": 4, "xxxx": 5}.items():
        report = populated_archive.assess(write_entry(tmp_path / "1emb.pdb", header_id=header_id))
        assert report.percentiles[0].overall.peer_count == expected_count


def test_peers_exclude_other_method_versions(archive, tmp_path):
    for name in ("1aaa", "1bbb", "1ccc"):
        archive.ingest(write_entry(tmp_path / f"{name}.pdb"), scores=["hbos"], jobs=1)
    with archive.engine.begin() as connection:
        connection.exec_driver_sql(
            "UPDATE hbos_summaries SET method_version = 0 "
            "WHERE entry_id = (SELECT id FROM entries WHERE name = '1ccc')"
        )
    for name, expected_count in {"1aaa": 1, "1ccc": 0}.items():
        report = archive.report(name)
        assert (report.peers[-1].entries, report.percentiles[0].overall.peer_count) == (
            expected_count,
            expected_count,
        )
