"""The rating, goals, counts and terms of a report's summary."""

from dataclasses import replace

import numpy as np
import pytest
from synthetic_entries import LYSOZYME_PATH

import valdb
from valdb.checks.records import Finding
from valdb.checks.registry import CHECKS
from valdb.report.as_text import format_report
from valdb.report.chain_rows import list_chain_rows, list_database_links
from valdb.report.metric_rows import DISPLAYED_METRICS, count_metrics, list_metric_rows
from valdb.report.rating import build_rating
from valdb.report.terms import REPORT_TERMS, get_term
from valdb.statistics.percentiles import MetricPercentiles, PeerRank


@pytest.fixture(scope="module")
def report():
    return valdb.assess(LYSOZYME_PATH)


def replace_metrics(report, **metrics):
    row = report.get_summary_row("stereochemistry_summaries") | metrics
    return replace(report, summaries=report.summaries | {"stereochemistry_summaries": [row]})


def rank_geometry(report, worse_count):
    ranks = PeerRank(1000, 10, 0), PeerRank(100, worse_count, 0)
    return replace(report, percentiles=(MetricPercentiles("geometry_score", 0, *ranks),))


def get_rating(report):
    return build_rating(report, list_metric_rows(report))


@pytest.fixture(scope="module")
def clean_report(report):
    """Lysozyme at 1.65 Å, with metrics that meet their goals."""
    metrics = dict.fromkeys(("pct_rotamer", "pct_bond_length", "pct_bond_angle", "rama_z"), 0)
    return replace_metrics(report, geometry_score=1.2, clashscore=3, **metrics)


@pytest.mark.parametrize(
    ("metrics", "expected_start"),
    [
        ({}, "Good for 1.65 Å: its geometry score of 1.20 is good. Its fit to the data is not"),
        ({"geometry_score": 1.9}, "Acceptable for 1.65 Å: its geometry score of 1.90 is fair"),
        ({"geometry_score": 2.3}, "Poor for 1.65 Å"),
        ({"clashscore": 100}, "Poor for 1.65 Å: it rates poor on clashscore."),
        ({"pct_favoured": 80}, "Poor for 1.65 Å: it rates poor on Ramachandran favoured."),
        ({"pct_cablam": 14}, "Poor for 1.65 Å: it rates poor on CaBLAM outliers."),
        ({"pct_favoured": 80, "ramachandran_evaluated": 10}, "Acceptable for 1.65 Å, with res"),
        (
            {"rama_z": -3.5, "pct_rotamer": 10},
            "Acceptable for 1.65 Å, with reservations: it rates poor on Rama-Z and rotamer",
        ),
        ({"checked_residues": 10}, "Not rated: the check is incomplete (119 of 129"),
        ({"clashscore": None, "geometry_score": None}, "Not rated"),
    ],
)
def test_rating_without_archive_follows_goals(clean_report, metrics, expected_start):
    assert get_rating(replace_metrics(clean_report, **metrics)).text.startswith(expected_start)


def test_percentile_at_similar_resolution_decides_rating(clean_report):
    mediocre_report = replace_metrics(clean_report, geometry_score=1.9)
    rating = get_rating(rank_geometry(mediocre_report, 71))
    assert rating.grade == "good" and "71% of 100 entries of similar" in rating.text
    assert get_rating(rank_geometry(clean_report, 10)).grade == "caution"
    strained_report = replace_metrics(clean_report, pct_rotamer=10)
    assert get_rating(rank_geometry(strained_report, 10)).grade == "poor"


def test_error_prevents_good_rating(clean_report):
    for positions, expected_headline in (
        ([3], "Acceptable for 1.65 Å after fixing 1 error"),
        (range(6), "Poor for 1.65 Å, with 6 errors"),
        ([None], "Poor for 1.65 Å, with 1 error"),
    ):
        errors = [Finding("chirality", "error", index, index, "inverted", 1) for index in positions]
        assert get_rating(replace(clean_report, raw_findings=errors)).headline == expected_headline


def test_headline_with_errors_keeps_reservations(clean_report):
    error = Finding("chirality", "error", 3, 3, "inverted", 1)
    report = replace(replace_metrics(clean_report, rama_z=-4), raw_findings=[error])
    assert get_rating(report).headline.endswith("after fixing 1 error, with reservations")


@pytest.mark.parametrize(("r_free", "grade"), [(0.25, "good"), (0.35, "caution"), (0.45, "poor")])
def test_stated_r_free_is_graded_without_data(clean_report, r_free, grade):
    metadata = replace(clean_report.metadata, r_free=r_free)
    rating = get_rating(replace(clean_report, metadata=metadata))
    assert rating.grade == grade
    assert (f"stated R-free of {r_free}" in rating.text) == (grade != "good")


def test_low_predicted_lddt_prevents_good_rating_of_experimental_model(clean_report):
    rows = [
        row._replace(value=0.5) if row.metric.name == "quality" else row
        for row in list_metric_rows(clean_report)
    ]
    assert build_rating(clean_report, rows).text.startswith(
        "Acceptable for 1.65 Å, with reservations: its predicted lDDT of 0.50 is low."
    )


def test_whole_model_density_warning_prevents_good_fit(clean_report):
    warning = Finding("density fit", "warning", None, None, "outside", 1, check_name="density")
    rating = get_rating(replace(clean_report, raw_findings=[warning]))
    assert rating.grade == "caution" and "fits its data only in part" in rating.text


def test_prediction_is_rated_by_predicted_lddt_not_resolution(clean_report):
    columns = clean_report.check_columns | {"plddt": np.full(129, 90, np.float32)}
    text = get_rating(rank_geometry(replace(clean_report, check_columns=columns), 10)).text
    assert text.startswith("Good prediction: its predicted lDDT of")
    assert "Å" not in text and "resolution" not in text


@pytest.mark.parametrize(
    ("low_plddt_residues", "expected_grade", "is_restricted"),
    [(slice(0, 40), "good", True), (slice(40, 80), "poor", True), (slice(None), "poor", False)],
)
def test_rating_ignores_outliers_under_plddt_50(
    clean_report, low_plddt_residues, expected_grade, is_restricted
):
    plddt, outliers = np.full(129, 90, np.float32), np.full(129, None, object)
    plddt[low_plddt_residues], outliers[:30] = 30, "clash, ramachandran"
    columns = clean_report.check_columns | {"plddt": plddt, "outliers": outliers}
    report = replace_metrics(clean_report, pct_ramachandran=23, pct_favoured=77, clashscore=50)
    rating = get_rating(replace(report, check_columns=columns))
    assert rating.grade == expected_grade
    assert ("leaves out 40 residues under pLDDT 50" in rating.text) == is_restricted


def test_best_value_has_percentile_100():
    assert PeerRank(peer_count=100, worse_count=26, tied_count=74).percentile == 100


def test_counts_match_residue_outliers(report):
    counts = count_metrics(report)
    outlier_count = sum("rotamer" in (label or "") for label in report.columns["outliers"])
    assert counts["pct_rotamer"].numerator == outlier_count
    assert counts["pct_ramachandran"] == (0, 127)
    assert counts["pct_cbeta"].denominator == 129 - 12 - 1  # 12 glycines, and LEU 129 is partial


def test_every_metric_and_finding_kind_is_defined():
    kinds = [kind.name for check in CHECKS for kind in check.finding_kinds]
    assert all(get_term(name) in REPORT_TERMS for name in (*kinds, *DISPLAYED_METRICS))
    assert get_term("adjusted ratio") not in REPORT_TERMS


def test_text_has_summary_on_first_screen_and_colours_only_on_request(report):
    first_screen = "\n".join(format_report(report).splitlines()[:40])
    for text in (get_rating(report).headline, "Inspect first", "0 of 127", "Bond angle outliers"):
        assert text in first_screen
    assert "\x1b" not in first_screen
    assert "\x1b[1;32mgood\x1b[0m" in format_report(report, use_colour=True)


def test_chain_row_has_names_and_counts_and_only_pdb_entries_have_links(report):
    metadata = replace(report.metadata, molecules={"A": "lysozyme"})
    (row,) = list_chain_rows(replace(report, metadata=metadata))
    assert (row.molecule, row.residues, row.quality) == ("lysozyme", 129, report.quality)
    assert row.warnings == report.finding_counts["warnings"]
    assert list_database_links(report)["RCSB"] == "https://www.rcsb.org/structure/1DPX"
    assert list_database_links(replace(report, entry="1abc")) == {}
