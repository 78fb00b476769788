"""The summary views equal a recount of the residue rows."""

from collections import Counter
from datetime import date

import numpy as np
import pytest
from scipy import stats
from synthetic_entries import write_entry

import valdb
from valdb.archive import schema
from valdb.structure.amino_acids import RESIDUE_TYPES

# Chain B has a different sequence. Chain C is a copy of A without its first two residues.
CHAINS = (slice(0, 80), slice(70, 129), slice(2, 80))
EM_BEFORE = [f"1em{index}" for index in range(6)]
EM_AFTER = [f"2em{index}" for index in range(8)]


@pytest.fixture(scope="module")
def populated_archive(create_database, tmp_path_factory):
    input_directory = tmp_path_factory.mktemp("entries")
    for seed, name in enumerate(EM_BEFORE + EM_AFTER):
        deposition_date = (
            date(2016, 12, 31) if name in EM_BEFORE else date(2017 + seed % 2 * 2, 1, 1)
        )
        noise = (0.3 if name in EM_BEFORE else 0.15) + seed % 3 / 20
        options = {
            "deposited": deposition_date,
            "noise": noise,
            "seed": seed,
            "resolution": 2 + seed % 2 * 2,
        }
        write_entry(input_directory / f"{name}.pdb", chains=CHAINS, **options)
    for name, resolution in (("1xra", 1.49), ("2xra", 1.5)):
        options = {"method": "X-RAY DIFFRACTION", "resolution": resolution, "noise": 0.2}
        write_entry(input_directory / f"{name}.pdb", chains=CHAINS, **options)
    write_entry(input_directory / "3und.pdb", deposited=None)
    write_entry(input_directory / "local.pdb", noise=1)
    with valdb.Archive(create_database()) as archive:
        assert not archive.ingest(input_directory, scores=["hbos"]).failures
        archive.add_dataset("listed", ids=["1EM0", "local", "9zzz"], chains="all")
        yield archive


def get_hbos_scores(archive, entries, chains="AB"):
    rows = archive.sql(
        "SELECT entry, chain, hbos::float8 FROM residue_scores WHERE hbos IS NOT NULL"
    )
    return np.array(
        [row["hbos"] for row in rows if row["entry"] in entries and row["chain"] in chains]
    )


@pytest.mark.parametrize(
    ("dataset", "entries", "chains"),
    [
        ("X-ray-1.5", ["1xra"], "A"),
        ("EM-2-4-b2017", EM_BEFORE, "AB"),
        ("EM-2-4-a2017", EM_AFTER[::2], "AB"),
        ("listed", ["1em0", "local"], "ABC"),
    ],
)
def test_dataset_views_match_residue_recount(populated_archive, dataset, entries, chains):
    values = get_hbos_scores(populated_archive, entries, chains)
    (row,) = populated_archive.sql(f"SELECT * FROM dataset_anomalies WHERE dataset = '{dataset}'")
    assert (row["entries"], row["residues"]) == (len(entries), len(values))
    for cutoff in (8, 9, 10):
        assert row[f"over_{cutoff}"] == (values > cutoff).sum() > 0
        assert row[f"pct_over_{cutoff}"] == pytest.approx(100 * (values > cutoff).mean())
    bins = populated_archive.sql(f"SELECT * FROM hbos_histogram WHERE dataset = '{dataset}'")
    assert sum(bin_row["density"] for bin_row in bins) == pytest.approx(10)
    for edge in (bin_row["bin"] for bin_row in bins):
        assert sum(bin_row["residues"] for bin_row in bins if bin_row["bin"] > edge) == sum(
            values > float(edge)
        )


def test_empty_dataset_has_null_percentage(populated_archive):
    (row,) = populated_archive.sql("SELECT * FROM dataset_anomalies WHERE dataset = 'EM-4-6-b2017'")
    assert (row["entries"], row["pct_over_10"]) == (0, None)


def test_entry_summary_and_anomalies_count_all_chains(populated_archive):
    anomaly_counts = Counter(
        row["entry"] for row in populated_archive.sql("SELECT entry FROM anomalies")
    )
    for row in populated_archive.sql("SELECT * FROM entry_summary"):
        values = get_hbos_scores(populated_archive, [row["entry"]], "ABC")
        assert (row["scored"], row["over_8"]) == (len(values), sum(values > 8))
        assert row["over_10"] == anomaly_counts[row["entry"]] == sum(values > 10)


@pytest.mark.parametrize(
    ("source", "cutoff"),
    [
        ("era_comparison", 8),
        ("era_comparison", 10),
        ("compare_eras('2017-01-01', 7.3)", 7.3),
        ("compare_eras('2017-01-01', 7.35)", 7.35),
    ],
)
def test_era_interval_uses_entries_as_sampling_units(populated_archive, source, cutoff):
    def compute_rate_and_log_variance(entries):
        entry_scores = [get_hbos_scores(populated_archive, [entry]) for entry in entries]
        outlier_counts, residue_counts = np.array(
            [(sum(values > cutoff), len(values)) for values in entry_scores]
        ).T
        rate = outlier_counts.sum() / residue_counts.sum()
        return rate, stats.sem(
            outlier_counts - rate * residue_counts
        ) ** 2 / outlier_counts.mean() ** 2

    (before, variance_before), (after, variance_after) = map(
        compute_rate_and_log_variance, (EM_BEFORE, EM_AFTER)
    )
    degrees_of_freedom = (variance_after + variance_before) ** 2 / (
        variance_after**2 / (len(EM_AFTER) - 1) + variance_before**2 / (len(EM_BEFORE) - 1)
    )
    interval = np.exp(
        stats.t.interval(
            0.95,
            degrees_of_freedom,
            np.log(after / before),
            np.sqrt(variance_after + variance_before),
        )
    )
    (row,) = populated_archive.sql(
        f"SELECT * FROM {source} WHERE band = '2-4' AND cutoff = {cutoff}"
    )
    assert [row["pct_before"], row["pct_after"]] == pytest.approx([100 * before, 100 * after])
    assert [row["ratio_low"], row["ratio_high"]] == pytest.approx(interval, rel=1e-3)
    assert row["ratio_high"] < 1


def test_t_quantile_matches_scipy(populated_archive):
    rows = populated_archive.sql("SELECT t_quantile(n) AS t FROM generate_series(1, 200) AS n")
    assert [row["t"] for row in rows] == pytest.approx(
        stats.t.ppf(0.975, range(1, 201)), rel=1.2e-3
    )


def test_yearly_trend_counts_distinct_chains_of_dated_entries(populated_archive):
    rows = populated_archive.sql("SELECT * FROM yearly_trend WHERE method = 'ELECTRON MICROSCOPY'")
    assert [row["year"] for row in rows] == [2016, 2017, 2019]
    for row, entries in zip(rows, (EM_BEFORE, EM_AFTER[::2], EM_AFTER[1::2]), strict=True):
        assert row["entries"] == len(entries)
        assert row["pct_over_10"] == pytest.approx(
            100 * np.mean(get_hbos_scores(populated_archive, entries) > 10)
        )
        assert row["pct_low"] < row["pct_over_10"] < row["pct_high"]


def test_anomalies_by_type_sum_to_recount(populated_archive):
    rows = populated_archive.sql("""
        SELECT slot - 1 AS slot, sum(count) AS count
        FROM pdb_counts, unnest(anomalies_by_type) WITH ORDINALITY AS counts (count, slot)
        WHERE count > 0 GROUP BY 1
    """)
    recount = populated_archive.sql(
        "SELECT residue FROM anomalies WHERE pdb_id IS NOT NULL AND chain <> 'C'"
    )
    assert {RESIDUE_TYPES[row["slot"]]: row["count"] for row in rows} == Counter(
        row["residue"] for row in recount
    )


def test_trends_count_entries_with_missing_metadata(populated_archive):
    missing_counts = populated_archive.trends().lacking
    assert (missing_counts["date"], missing_counts["resolution"], missing_counts["all"]) == (
        1,
        0,
        17,
    )


def test_report_peers_have_similar_resolution(populated_archive):
    _, xray, similar_resolution = populated_archive.report("1em0").peers
    assert xray.residues == len(get_hbos_scores(populated_archive, ["1xra"], "A"))
    values = get_hbos_scores(populated_archive, (EM_BEFORE + EM_AFTER)[2::2], "ABC")
    assert (similar_resolution.entries, similar_resolution.residues, similar_resolution.over_9) == (
        6,
        len(values),
        sum(values > 9),
    )


def test_all_view_columns_have_comments(populated_archive):
    columns = populated_archive.sql("""
        SELECT relname, attname, col_description(attrelid, attnum) AS comment
        FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
        WHERE relkind = 'v' AND relnamespace = 'public'::regnamespace
    """)
    view_names = {
        path.stem for path in (schema.MIGRATIONS_DIRECTORY.with_name("sql") / "views").iterdir()
    }
    assert {column["relname"] for column in columns} == view_names
    assert [column for column in columns if not column["comment"]] == []
