"""Adjusted trends for each metric, compared with statsmodels fits to the rows of the views."""

import json
from datetime import date

import numpy as np
import pytest
from click.testing import CliRunner
from reference_implementations import fit_clustered_poisson
from scipy import stats
from synthetic_entries import write_entry

import valdb
from valdb.checks.registry import CHECKS
from valdb.cli.main import app

SEGMENTS = slice(0, 43), slice(43, 86), slice(86, 129)  # one sequence cluster each
ENTRIES_QUERY = """
    SELECT *, deposited >= '2017-01-01' AS after, above[76] AS over_7_5,
           counts.scored AS evaluated, counts.over_10 AS anomalies
    FROM entry_summary JOIN entry_proteins USING (entry)
    JOIN (SELECT entry, scored, over_10, above FROM pdb_counts) AS counts USING (entry)
"""


@pytest.fixture(scope="module")
def database_url(create_database):
    return create_database()


@pytest.fixture(scope="module")
def populated_archive(database_url, tmp_path_factory):
    """Yield 24 entries: 1e00 and 1e02 are outliers, and every fourth has a short second chain."""
    input_directory = tmp_path_factory.mktemp("entries")
    for seed in range(24):
        extra_chains = [slice(0, 25) if seed % 3 else slice(100, 125)] * (seed % 4 == 1)
        write_entry(
            input_directory / f"1e{seed:02}.pdb",
            deposited=date(2015 + 4 * (seed % 2), 1, 1),
            resolution=2 + seed % 7 / 4,
            software="REFMAC" if seed < 12 else "PHENIX",
            noise=1.0 if seed in (0, 2) else 0.2 + seed % 5 / 100,
            seed=seed,
            chains=(*extra_chains, SEGMENTS[seed % 3]),
        )
    write_entry(input_directory / "local.pdb", noise=1, chains=SEGMENTS[:1])
    with valdb.Archive(database_url) as archive:
        scores = ["hbos", "stereochemistry", "register"]
        assert not archive.ingest(input_directory, scores=scores, jobs=1).failures
        yield archive


def invoke_trends(*options):
    """Run `valdb trends` in this process, and return its standard output."""
    result = CliRunner().invoke(app, ["trends", *options], catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def assert_matches_statsmodels(row, entries, get_count, get_exposure):
    resolution, cluster, is_later_era = (
        np.array([entry[name] for entry in entries]) for name in ("resolution", "protein", "after")
    )
    counts, exposures = (
        np.array([getter(entry) for entry in entries], float)
        for getter in (get_count, get_exposure)
    )
    fit = fit_clustered_poisson(counts, exposures, resolution, cluster, is_later_era)
    cluster_counts = [len(set(cluster[era_mask])) for era_mask in (~is_later_era, is_later_era)]
    interval = np.exp(stats.t.interval(0.95, min(cluster_counts) - 1, fit.params[1], fit.bse[1]))
    assert [row["proteins_before"], row["proteins_after"]] == cluster_counts
    assert row["rate_after"] == pytest.approx(
        counts[is_later_era].sum() / exposures[is_later_era].sum(), rel=1e-4
    )
    assert row["adjusted"] == pytest.approx(np.exp(fit.params[1]), rel=1e-3)
    assert [row["adjusted_low"], row["adjusted_high"]] == pytest.approx(interval, rel=1e-3)


@pytest.mark.parametrize(
    ("measure", "cutoff", "get_count", "get_exposure"),
    [
        (
            "anomalies",
            None,
            lambda entry: 100 * entry["anomalies"],
            lambda entry: entry["evaluated"],
        ),
        ("anomalies", 7.5, lambda entry: 100 * entry["over_7_5"], lambda entry: entry["evaluated"]),
        (
            "warnings",
            None,
            lambda entry: 100 * entry["warnings"],
            lambda entry: entry["checked_residues"],
        ),
        ("clashscore", None, lambda entry: entry["clashscore"], lambda entry: 1),
        ("scale", None, lambda entry: abs(entry["scale"] - 1), lambda entry: 1),
    ],
)
def test_adjusted_ratio_matches_statsmodels(
    populated_archive, measure, cutoff, get_count, get_exposure
):
    (row,) = populated_archive.trends(measures=[measure], cutoff=cutoff).adjusted
    assert_matches_statsmodels(row, populated_archive.sql(ENTRIES_QUERY), get_count, get_exposure)


def test_by_program_fits_programs_separately(populated_archive):
    rows = populated_archive.trends(measures=["clashscore"], by_program=True).adjusted
    assert [row["software"] for row in rows] == ["PHENIX", "REFMAC"]
    for row in rows:
        entries = populated_archive.sql(f"{ENTRIES_QUERY} WHERE software = '{row['software']}'")
        assert_matches_statsmodels(row, entries, lambda entry: entry["clashscore"], lambda entry: 1)


def test_ratio_without_excludes_two_most_influential_entries(populated_archive):
    trends = populated_archive.trends()
    row, era_row = trends.adjusted[0], trends.eras[-1]
    assert row["ratio"] == pytest.approx(era_row["ratio"])
    assert sorted(row["influential"]) == ["1e00", "1e02"]
    (remaining_row,) = populated_archive.sql("""
        SELECT percent(sum(over_10), sum(scored)) AS pct FROM pdb_counts
        WHERE deposited < '2017-01-01' AND entry NOT IN ('1e00', '1e02')
    """)
    assert row["ratio_without"] == pytest.approx(era_row["pct_after"] / remaining_row["pct"])


def test_trends_include_metrics_of_completed_checks(populated_archive):
    (check,) = (check for check in CHECKS if check.name == "stereochemistry")
    expected = ["anomalies", "errors", "warnings", *(metric.name for metric in check.metrics)]
    assert [row["measure"] for row in populated_archive.trends().adjusted] == expected


def test_entry_proteins_uses_longest_chain(populated_archive):
    rows = populated_archive.sql("""
        SELECT chain FROM protein_chains JOIN entry_proteins USING (entry, protein)
        WHERE entry = '1e01'
    """)
    assert rows == [{"chain": "B"}]


def test_trends_count_unclustered_entries_and_separate_method_versions(archive, tmp_path):
    for seed in range(4):
        deposition_date = date(2015 + 4 * (seed % 2), 1, 1)
        write_entry(tmp_path / f"in/1ab{seed}.pdb", deposited=deposition_date, noise=0.4, seed=seed)
    archive.ingest(tmp_path / "in", scores=["hbos"], jobs=1)
    (row,) = archive.trends().adjusted
    assert (row["proteins_before"], row["proteins_after"], row["ungrouped"]) == (2, 2, 4)
    assert "in no protein" in invoke_trends()
    with archive.engine.begin() as connection:
        connection.exec_driver_sql("UPDATE hbos_summaries SET method_version = entry_id / 4")
    rows = archive.trends().adjusted
    assert [row["entries_before"] + row["entries_after"] for row in rows] == [3, 1]


def test_trends_command_names_influential_entries_and_rejects_unknown_measure(
    populated_archive, database_url, run_valdb, monkeypatch
):
    monkeypatch.setenv("VALDB_DATABASE_URL", database_url)
    text = invoke_trends("--by-program", "--measures", "anomalies,clashscore")
    assert any("REFMAC" in line and "1e00" in line for line in text.splitlines())
    assert "Clashscore" in text and "Rotamer" not in text
    assert json.loads(invoke_trends("--json"))["adjusted"] == populated_archive.trends().adjusted
    assert "Choose from anomalies" in run_valdb("trends", "--measures", "clash", status=2).stderr
