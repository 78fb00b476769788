"""Content, links and layout of the dashboard's pages, in Chromium."""

import re
from itertools import pairwise
from pathlib import Path
from urllib.parse import quote

import pytest
from browser_pages import TREND_PATHS, disable_webgl, download_csv_rows, open_monitored_page
from dashboard_archive import INJECTION_NAME, create_client, serve_archive
from playwright.sync_api import expect
from synthetic_entries import write_entry

RANK_QUERY_PATH = Path(__file__).parents[2] / "sql" / "examples" / "05_rank_among_peers.sql"
CHART_LINKS_SCRIPT = """links => links.map(link => [
    link.href.baseVal, link.ariaLabel ?? link.querySelector('[aria-label]')?.ariaLabel
])"""


@pytest.fixture
def page(page):
    """No test in this module inspects the 3D view."""
    disable_webgl(page)
    return page


def open_charts(page, url):
    page.goto(url)
    for chart in page.locator("[data-chart]").all():
        expect(chart.locator("svg a").first).to_be_attached()


def find_overlapped_links(page):
    """Return the URLs of the chart marks whose centre lies under or over another link."""
    return page.locator("[data-chart] svg a:has([aria-label])").evaluate_all("""
        links => links.filter(link => {
            link.scrollIntoView({block: "center"});
            const {x, y, width, height} = link.firstChild.getBoundingClientRect();
            const elements = document.elementsFromPoint(x + width / 2, y + height / 2);
            return elements.some(element => ![null, link].includes(element.closest("a")));
        }).map(link => link.href.baseVal)
    """)


def get_column_texts(page, table, heading):
    return page.locator(f'{table} td[data-label="{heading}"]').all_inner_texts()


def test_overview_reflects_empty_and_small_archive(browser, archive, examples_directory):
    with (
        serve_archive(archive) as url,
        open_monitored_page(browser, url) as page,
    ):
        page.goto(url)
        expect(page.locator(".notice")).to_contain_text("The archive is empty")
        archive.ingest(examples_directory, scores=["hbos", "stereochemistry"], jobs=1)
        page.reload()
        expect(page.locator("h1")).to_have_text("3 entries in this archive")
        expect(page.locator("#most-errors tbody tr")).to_have_count(3)
        expect(page.locator("#this-week")).to_contain_text("3 new")
        page.locator("#holdings div", has_text="Local models").get_by_role("link").click()
        expect(page.locator("#entries h2")).to_have_text("2 entries")


def test_overview_reports_errors_gained_in_past_week(archive, tmp_path):
    for name, noise in (("old", 0.3), ("revised", 0.2), ("revised", 0.3)):
        path = write_entry(tmp_path / f"{name}.pdb", noise=noise, chains=(slice(40),))
        archive.ingest(path, scores="stereochemistry", jobs=1)
    with archive.engine.begin() as connection:
        connection.exec_driver_sql(
            "UPDATE entries SET ingested_at = now() - interval '8 days' WHERE name = 'old'"
        )
    first, second = archive.sql(
        "SELECT errors FROM entry_versions WHERE entry = 'revised' ORDER BY version"
    )
    with serve_archive(archive) as url, create_client(url) as client:
        html = client.get("/").text
    assert "no new entries" in html
    assert "1 revised</strong> (1 with more errors" in html
    assert re.findall(r'"Errors gained">(\d+)', html) == [str(second["errors"] - first["errors"])]


def test_overview_lists_entries_with_most_errors(page, dashboard_url, populated_archive):
    ranked_rows = populated_archive.sql(
        "SELECT * FROM entry_summary ORDER BY errors DESC, warnings DESC, entry"
    )
    assert ranked_rows[0]["errors"] > ranked_rows[-1]["errors"]
    page.goto(dashboard_url)
    error_entry_count = sum(row["errors"] > 0 for row in ranked_rows)
    expect(page.locator("#holdings")).to_contain_text(
        f"{error_entry_count} of {len(ranked_rows)} checked"
    )
    expect(page.locator("#most-errors .name")).to_have_text(
        [row["entry"] for row in ranked_rows[:10]]
    )
    page.get_by_role("link", name="Whole list").click()
    expect(page.locator("#entries .name")).to_have_text([row["entry"] for row in ranked_rows])
    assert get_column_texts(page, "#entries", "Errors") == [
        str(row["errors"]) for row in ranked_rows
    ]


def test_search_matches_words_in_any_order(page, dashboard_url):
    page.goto(dashboard_url)
    page.get_by_label("Search the entries").fill("proteasome human")
    page.keyboard.press("Enter")
    expect(page.locator("#entries .name")).to_have_text(["3und"])


@pytest.mark.parametrize("path", [*TREND_PATHS, "/trends/eras?split=2016&cutoff=7.25"])
def test_chart_marks_do_not_overlap_and_link_to_matching_counts(page, dashboard_url, client, path):
    open_charts(page, dashboard_url + path)
    links = page.locator("[data-chart] svg a").evaluate_all(CHART_LINKS_SCRIPT)
    assert find_overlapped_links(page) == []
    label_by_href = {href: label.replace(",", "") for href, label in links if label}
    assert label_by_href.keys() == {href for href, _ in links}
    for href, label in label_by_href.items():
        search_result = client.get(f"/api{href}").json()
        if count_match := re.search(r"(\d+) entr(y|ies)", label):
            assert search_result["total"] == int(count_match[1]), label
        else:
            residue_count = sum(row["measure_residues"] for row in search_result["entries"])
            assert residue_count == int(re.search(r": (\d+) ", label)[1]), label


def test_dataset_link_lists_same_entries_and_anomalies(
    page, dashboard_url, client, populated_archive
):
    page.goto(dashboard_url)
    for row in page.locator("#table-1 tbody tr").all():
        search_result = client.get(f"/api{row.locator('a').get_attribute('href')}").json()
        assert str(search_result["total"]) == row.locator("td").nth(1).inner_text()
    page.locator(".legend").get_by_role("link", name="EM-2-4-b2017").click()
    expect(page.locator("th[aria-sort]")).to_have_text("HBOS over 10, %")
    (dataset,) = populated_archive.sql(
        "SELECT over_10 FROM dataset_anomalies WHERE dataset = 'EM-2-4-b2017'"
    )
    assert sum(map(int, get_column_texts(page, "#entries", "Anomalies"))) == dataset["over_10"]


def test_wwpdb_csv_matches_table(page, dashboard_url):
    page.goto(f"{dashboard_url}/trends/wwpdb")
    (row,) = download_csv_rows(page, ".download")
    for column, heading in (("both_flag", "Both"), ("residues", "Residues")):
        assert get_column_texts(page, "table", heading) == [row[column]]


@pytest.mark.parametrize(
    ("path", "point", "heading", "measure", "where"),
    [
        (
            "eras?cutoff=9",
            "EM, 2–4 Å, since",
            "HBOS over 9, %",
            "100 * avg((hbos > 9)::int)",
            "true",
        ),
        (
            "kinds",
            "EM, 2–4 Å, LEU",
            "HBOS anomalies, % of LEU",
            "100 * avg((hbos > 10)::int)",
            "residue = 'LEU'",
        ),
        (
            "kinds",
            "EM, 2–4 Å, distal block",
            "Anomalies, rare distal block, %",
            "100 * avg((hbos > 10 AND hbos_block = 5)::int)",
            "true",
        ),
        ("membrane", "helical, core", "Predicted lDDT, core", "avg(qmeanbrane)", "region = 'core'"),
        (
            "wwpdb",
            "wwPDB only",
            "Residues that only wwPDB flags",
            "count(*)",
            "hbos <= 10 AND wwpdb_rank > 0",
        ),
    ],
)
def test_entry_list_sorts_by_clicked_metric(
    page, dashboard_url, populated_archive, path, point, heading, measure, where
):
    page.goto(f"{dashboard_url}/trends/{path}")
    page.get_by_role("link", name=point).first.click()
    expect(page.locator("th[aria-sort]")).to_have_text(heading)
    metric_rows = populated_archive.sql(
        f"SELECT entry, {measure} FROM residue_scores WHERE chain = 'A' AND {where} GROUP BY entry"
    )
    expected_by_entry = dict(row.values() for row in metric_rows)
    names = page.locator("#entries .name").all_inner_texts()
    displayed_values = list(map(float, get_column_texts(page, "#entries", heading)))
    assert displayed_values == pytest.approx(
        [float(expected_by_entry[name]) for name in names], abs=0.0051
    )
    assert displayed_values == sorted(displayed_values, reverse=True) != []


def test_eras_page_reports_exclusions_and_restores_state_on_back(
    page, dashboard_url, populated_archive
):
    page.goto(f"{dashboard_url}/trends/eras")
    entry_count = populated_archive.trends().lacking["all"]
    expect(page.locator("#counted")).to_contain_text(
        f"Counted: {entry_count - 1} of {entry_count + 1} entries, with copies of a chain once. "
        "Left out: 1 not from the PDB, 1 without a date."
    )
    split = page.get_by_label("Deposited before and since")
    split.fill("2016-06-01")
    page.get_by_role("button", name="Compare").click()
    for day in ("2016-06-01", "2017-01-01"):
        expect(page.locator("h2").first).to_contain_text(day)
        expect(split).to_have_value(day)
        with page.expect_download() as download:
            assert {row["split"] for row in download_csv_rows(page, ".download")} == {day}
        assert day in download.value.suggested_filename
        page.go_back()


def test_eras_url_accepts_year_and_tracking_parameter(page, dashboard_url):
    page.goto(f"{dashboard_url}/trends/eras?utm_source=x&split=2016")
    expect(page.locator("h2").first).to_contain_text("before 2016-01-01")
    error_page = page.request.get(f"{dashboard_url}/trends/eras?split=June").text()
    assert "split: expected a date, such as 2020-06-30, or a year." in error_page


def test_version_links_preserve_cutoff(page, dashboard_url, populated_archive):
    page.goto(f"{dashboard_url}/entries/{quote(INJECTION_NAME, safe='')}")
    superseded_notice = page.get_by_text("a later one has replaced")
    expect(superseded_notice).to_have_count(0)
    page.locator("#versions").get_by_role("link", name="1").click()
    page.get_by_label("Cutoff").fill("7.5")
    page.keyboard.press("Enter")
    expect(page.locator("#anomalies h2")).to_contain_text("over 7.5")
    expect(superseded_notice).to_be_visible()
    old_report = populated_archive.report(INJECTION_NAME, version=1, cutoff=7.5)
    expect(page.locator("#anomalies tbody tr")).to_have_count(len(old_report.anomalies))
    page.get_by_role("link", name="2 (current)").click()
    expect(superseded_notice).to_have_count(0)
    expect(page.get_by_label("Cutoff")).to_have_value("7.5")


def test_similar_resolution_rank_matches_example_query(page, dashboard_url, populated_archive):
    (tied,) = populated_archive.sql("""
        SELECT min(entry) FROM entry_summary WHERE entry ~ '^1e' AND resolution = 3.1
        GROUP BY pct_over_10 ORDER BY count(*) DESC LIMIT 1
    """)
    (rank,) = populated_archive.sql(RANK_QUERY_PATH.read_text().replace("1dpx", tied["min"]))
    page.goto(f"{dashboard_url}/entries/{rank['entry']}")
    expect(page.locator('[data-metric="pct_over_10"] [data-rank="similar"]')).to_have_attribute(
        "title", f"{rank['percentile']:.0f}% of {rank['peers']}, {rank['tied']} tied"
    )
    (peers,) = populated_archive.sql(
        "SELECT sum(scored) FROM entry_summary WHERE entry ~ '^1e(?!01)'"
    )
    page.goto(f"{dashboard_url}/entries/1e01")
    expect(page.locator("#percentiles")).to_contain_text("Percentile, similar resolution")
    assert get_column_texts(page, "#anomaly-rates", "Residues")[-1] == f"{peers['sum']:,}"


def test_anchor_position_is_stable_while_percentiles_load(page, dashboard_url):
    pending_routes = []
    page.route("**/peers/*", lambda route: pending_routes.append(route))
    page.goto(f"{dashboard_url}/entries/1e01#anomalies")
    expect(page.locator("#molecule")).to_have_attribute("aria-busy", "false")
    initial_y = page.locator("#anomalies").bounding_box()["y"]
    pending_routes[0].continue_()
    expect(page.locator('[data-metric="pct_over_10"]')).to_be_attached()
    assert page.locator("#anomalies").bounding_box()["y"] == pytest.approx(initial_y, abs=1)


def test_failed_percentile_request_shows_fallback_link(page, dashboard_url):
    page.route("**/peers/*", lambda route: route.fulfill(status=204), times=1)
    page.goto(f"{dashboard_url}/entries/1e01")
    expect(page.locator("#percentiles")).to_contain_text("could not be fetched")
    page.get_by_role("link", name="Its percentiles in the archive").click()
    expect(page.locator('[data-metric="pct_over_10"] [data-rank="overall"]')).to_be_visible()


def test_residue_quality_is_rounded_once(page, dashboard_url, populated_archive):
    residue = next(
        row
        for row in populated_archive.report("9mem").residues
        if f"{round(row.qmeanbrane, 3):.2f}" != f"{row.qmeanbrane:.2f}"
    )
    page.goto(f"{dashboard_url}/entries/9mem#chain={residue.chain}&residue={residue.number}")
    expect(page.locator("#residue")).to_contain_text(f"Predicted lDDT {residue.quality:.2f}")


def test_phone_layout_has_no_overflow_and_aligns_name_with_main_value(phone_page, dashboard_url):
    disable_webgl(phone_page)
    for path in (
        "/",
        *TREND_PATHS,
        "/entries?feature=d_block&sort=measure",
        "/entries/9mem?cutoff=7",
    ):
        phone_page.set_viewport_size({"width": 390, "height": 740})
        open_charts(phone_page, dashboard_url + path)
        # Select and measure in one step, since the percentiles replace rows when they arrive.
        rows = phone_page.evaluate("""[...document.querySelectorAll("tbody tr")].map(row => {
            const box = cell => cell.getBoundingClientRect();
            const edge = box(row.closest(".scroll, .card"));
            return {
                verticalGap: box(row.querySelector(".main")).top - box(row.cells[0]).bottom,
                overflow: Math.max(...[...row.cells].map(cell => box(cell).right - edge.right)),
            };
        })""")
        assert max(row["verticalGap"] for row in rows) < 0, path
        assert max(row["overflow"] for row in rows) < 1, path
        assert phone_page.evaluate("document.documentElement.scrollWidth") == 390, path
        assert "d_block" not in phone_page.locator("main").inner_text()
        phone_page.set_viewport_size({"width": 360, "height": 740})
        expect(phone_page.locator("html"), path).to_have_js_property("scrollWidth", 360)


def test_phone_rate_axis_labels_do_not_overlap(phone_page, dashboard_url):
    open_charts(phone_page, f"{dashboard_url}/trends/eras")
    phone_page.evaluate("""async () => {
        for (const row of (await rowsByView).era_comparison) row.pct_before = row.pct_after = 0.34;
        document.querySelector("[data-chart]").replaceChildren();
    }""")
    phone_page.add_script_tag(url=phone_page.locator("script[src*='eras.js']").get_attribute("src"))
    tick_labels = phone_page.locator("[aria-label='x-axis tick label']").first.locator("text")
    expect(tick_labels.last).to_contain_text("0.3")
    boxes = [label.bounding_box() for label in tick_labels.all()]
    assert min(right["x"] - left["x"] - left["width"] for left, right in pairwise(boxes)) > 5


def test_taps_navigate_from_trend_to_residue(phone_page, dashboard_url):
    phone_page.goto(dashboard_url)
    phone_page.get_by_role("link", name="Trends", exact=True).tap()
    phone_page.get_by_role("link", name="EM, 2–4 Å, 2015").tap()
    phone_page.get_by_role("link", name="Warnings").tap()
    expect(phone_page.locator("th[aria-sort]")).to_have_text("Warnings")
    phone_page.locator("#entries .name").first.tap()
    expect(phone_page.locator("#molecule")).to_have_attribute("aria-busy", "false")
    residue = phone_page.locator("#anomalies td button").first
    residue.tap()
    expect(phone_page.locator("#residue h2")).to_contain_text(residue.inner_text())
