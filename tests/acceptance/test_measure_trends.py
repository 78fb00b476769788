"""Trend pages with a selectable metric match the archive and the entry lists that they link to."""

import csv
import html
import io
import json
import re
from datetime import date
from pathlib import Path
from statistics import mean

import pytest
from playwright.sync_api import expect

from valdb.report.table_formats import to_json
from valdb.statistics.trends import compare_adjusted_eras
from valdb.web.chart_data import GEOMETRY_VIEWS, QUALITY_VIEWS
from valdb.web.parameters import EraQuery
from valdb.web.trend_conclusions import summarize_change, summarize_resolution_trend
from valdb.web.trend_pages import render_membrane_trend


def fetch_linked_metric_values(client, path):
    """Yield the metric values of each entry list that the page at `path` links to."""
    links = re.findall(r'<a href="(/entries\?[^"]+)">(\d+)</a>', client.get(path).text)
    assert links
    for href, count in links:
        search_result = client.get(f"/api{html.unescape(href)}").json()
        assert search_result["total"] == int(count)
        yield [row["measure"] for row in search_result["entries"]]


@pytest.mark.parametrize(
    ("measure", "is_descending"), [("clashscore", True), ("pct_favoured", False), ("rama_z", False)]
)
def test_stereochemistry_mean_links_to_entries_sorted_worst_first(
    client, populated_archive, measure, is_descending
):
    value_lists = list(
        fetch_linked_metric_values(client, f"/trends/stereochemistry?measure={measure}")
    )
    means = [
        row[measure] for view in GEOMETRY_VIEWS for row in populated_archive.sql(f"TABLE {view}")
    ]
    assert list(map(mean, value_lists)) == pytest.approx(means, rel=1e-5)
    assert all(values == sorted(values, reverse=is_descending) for values in value_lists)


def test_quality_mean_links_to_its_entries(client, populated_archive, page, dashboard_url):
    value_lists = list(fetch_linked_metric_values(client, "/trends/quality"))
    means = [
        row["quality"] for view in QUALITY_VIEWS for row in populated_archive.sql(f"TABLE {view}")
    ]
    assert list(map(mean, value_lists)) == pytest.approx(means, rel=1e-5)
    page.goto(f"{dashboard_url}/trends/quality")
    with page.expect_download():
        page.get_by_role("link", name="CSV").first.click()
    page.locator("[data-chart] svg a").first.click()
    expect(page.locator("th[aria-sort]")).to_contain_text("Predicted lDDT")


def test_fit_page_links_to_its_entries_and_shows_no_path(client, populated_archive):
    (entry,) = populated_archive.sql("SELECT * FROM entry_summary WHERE q_score IS NOT NULL")
    (support,) = populated_archive.trends(measures=["q_score"]).anomaly_support
    values = list(fetch_linked_metric_values(client, "/trends/density?measure=q_score"))
    expected = [support["pct_supported"], entry["q_score"], entry["q_score"]]
    assert [value for (value,) in values] == pytest.approx(expected)
    (row,) = populated_archive.sql("SELECT location FROM experimental_data")
    for path in ("/entries", "/reports", "/api/entries", "/api/scene"):
        response = client.get(f"{path}/{entry['entry']}").raise_for_status()
        assert str(Path(row["location"]).parent) not in response.text


@pytest.mark.parametrize("view", GEOMETRY_VIEWS)
def test_stereochemistry_endpoint_returns_all_metrics_or_one(client, populated_archive, view):
    assert client.get(f"/api/{view}").json() == json.loads(
        to_json(populated_archive.sql(f"TABLE {view}"))
    )
    header = client.get(f"/api/{view}?measure=scale&format=csv").text.splitlines()[0]
    assert header.endswith(",entries,scale,contours,stereochemistry_version,n_scale")
    assert client.get(f"/api/{view}?measure=size").status_code == 422


@pytest.mark.parametrize("query_string", ["", "cutoff=8", "measure=warnings&by_program=true"])
def test_adjusted_rows_link_to_both_eras(client, query_string):
    rows = client.get(f"/api/adjusted_eras?{query_string}").json()
    value_lists = fetch_linked_metric_values(client, f"/trends/adjusted?{query_string}")
    assert list(map(len, value_lists)) == [
        row[f"entries_{era}"] for row in rows for era in ("before", "after")
    ]


def test_adjusted_endpoint_matches_archive_trends(client, populated_archive):
    rows = populated_archive.trends(measures=["clashscore"]).adjusted
    assert client.get("/api/adjusted_eras?measure=clashscore").json() == rows
    table = client.get("/api/adjusted_eras?measure=clashscore&format=csv").text
    influential_entries = [row["influential"].split() for row in csv.DictReader(io.StringIO(table))]
    assert influential_entries == [row["influential"] for row in rows]


def test_choices_persist_between_tabs_and_select_plotted_metric(page, dashboard_url):
    page.goto(f"{dashboard_url}/trends/eras?split=2016&cutoff=9")
    page.get_by_role("link", name="Stereochemistry").click()
    expect(page.locator("#counted")).to_contain_text("The cutoff of 9 applies only to")
    page.get_by_label("Measure").select_option("pct_rotamer")
    page.locator("button.primary").click()
    expect(page.locator("#conclusion")).to_contain_text("Rotamer outliers, since 2016")
    expect(page.locator("h2").first).to_contain_text("Rotamer outliers")
    page.get_by_role("link", name="Adjusted").click()
    expect(page.locator("h2").first).to_contain_text("Rotamer outliers (%), before 2016-01-01")
    expect(page.locator("[name=cutoff]")).to_have_value("9")

    page.get_by_label("Within each").select_option("true")
    page.locator("button.primary").click()
    one_sided_row = page.locator("tbody tr", has_text="2–4 Å").filter(has_text="X-ray")
    expect(one_sided_row).to_contain_text(re.compile("no stated program.*too few entries", re.S))
    chart = page.locator("[data-chart]")
    expect(chart).to_contain_text(re.compile(r"too few entries \(1 before,\s*0 since\)"))
    assert chart.locator("[aria-label='x-axis tick label'] text").count() >= 3
    chart.locator("svg a").first.click()
    expect(page.locator("th[aria-sort]")).to_contain_text("Rotamer outliers")


def test_mean_axis_excludes_outlier_of_few_entries(page, dashboard_url):
    page.goto(f"{dashboard_url}/trends/stereochemistry")
    domains = page.evaluate("""() => [1, 5].map(entries => computeMeanDomain(
        [4, 6, 7, 8, 10, 500].map(mean => ({mean, entries, ideal_value: 0}))
    ))""")
    assert domains == [[0, 10], [0, 500]]


@pytest.mark.parametrize(
    ("path", "conclusion", "counted_view"),
    [
        ("", "since 2017: improved in EM at 2–4 Å (ratio 0.", "yearly_trend"),
        ("/resolution", "too few entries to tell.", "resolution_trend"),
        ("/quality", "Predicted lDDT, since 2017: too few entries to tell.", "yearly_quality"),
        ("/stereochemistry?split=2030", "too few entries to tell.", "yearly_stereochemistry"),
        ("/wwpdb", "reports also flag: ", "wwpdb_totals"),
    ],
)
def test_page_states_conclusion_and_counted_entries(
    client, populated_archive, path, conclusion, counted_view
):
    text = " ".join(re.sub("<[^>]+>", "", client.get(f"/trends{path}").text).split())
    assert conclusion in text
    (row,) = populated_archive.sql(
        f"SELECT sum(entries), (SELECT count(*) FROM entry_summary) FROM {counted_view}"
    )
    assert f"Counted: {row['sum']} of {row['count']} entries" in text
    excluded_counts = re.findall(r"\d+", re.search(r"Left out: [^.]+", text)[0])
    assert sum(map(int, excluded_counts)) == row["count"] - row["sum"]


def test_membrane_page_counts_entries_of_its_conclusion(populated_archive):
    with populated_archive.engine.connect() as connection:
        for statement, expected_count in (
            ("SELECT", 1),
            ("UPDATE entries SET deposited = NULL WHERE name = '9mem'", 0),
        ):
            connection.exec_driver_sql(statement)
            rows = compare_adjusted_eras(connection, date(2017, 1, 1), 10, ["qmeanbrane"], False)
            page = render_membrane_trend(connection, EraQuery()).body.decode()
            assert (
                sum(row["entries_before"] + row["entries_after"] for row in rows) == expected_count
            )
            assert f"Counted: {expected_count} of" in page


def test_change_conclusion_names_largest_groups_first():
    results = ["improved"] * 5 + ["worsened", "no clear change", "too few proteins"]
    rows = [
        {"group_name": f"g{index}", "scoring": "", "result": result, "ratio": 0.5}
        | {"entries_before": index, "entries_after": 5}
        for index, result in enumerate(results)
    ]
    rows[3] |= {"influential": ["1abc"], "ratio_without": 0.6}
    rows[4] |= {"influential": ["1abc"], "ratio_without": 0.9}
    assert summarize_change("Clashscore", date(2020, 6, 1), rows, "ratio") == (
        "Clashscore, since 2020-06-01",
        [
            (
                "improved",
                "in g4 (ratio 0.50, mostly due to 1abc), "
                "g3 (ratio 0.50), g2 (ratio 0.50) and 2 smaller groups",
            ),
            ("worsened", "in g5 (ratio 0.50)"),
            ("no clear change", "in g6 (ratio 0.50)"),
            ("no estimate", "in 1 other group"),
        ],
    )


def test_resolution_conclusion_names_a_clear_rise_before_an_uncertain_last_step():
    group = {"method": "EM", "method_name": "EM", "scoring": "", "entries": 9}
    rows = [
        group | {"band_name": name, "pct_over_10": rate, "pct_low": low, "pct_high": high}
        for name, rate, low, high in (
            ("2 Å", 0.1, 0.05, 0.2),
            ("3 Å", 1.0, 0.4, 2.0),
            ("4 Å", 0.4, 0.1, 3.0),
        )
    ]
    assert summarize_resolution_trend(rows).clauses == [
        ("more frequent", "in EM (0.10% at 2 Å, 1.00% at 3 Å)")
    ]
