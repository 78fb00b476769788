"""The dashboard and the single-file reports, in a real browser."""

import json
import re
from urllib.parse import quote

import numpy as np
import pytest
from atom_lists import format_atom_records, read_atoms
from browser_pages import (
    disable_webgl,
    download_csv_rows,
    measure_color_fraction,
    wait_for_molecule,
)
from dashboard_archive import INJECTION_NAME, INJECTION_TITLE, MEMBRANE_MODEL_PATH
from playwright.sync_api import expect
from synthetic_entries import LYSOZYME_PATH, write_entry

import valdb
from valdb import hbos
from valdb.report import scene
from valdb.report.as_html import write_report
from valdb.report.subject import Subject


def assert_first_anomaly_is_shown(page, residue):
    """Click the first anomaly, and assert that the details and histograms show `residue`."""
    expect(page.locator("#molecule")).to_have_attribute("aria-busy", "false")
    page.locator("#anomalies td button").first.click()
    label = f"{residue['residue']} {residue['number']}, chain {residue['chain']}"
    expect(page.locator("#residue h2")).to_have_text(label)
    expect(page.locator("#residue")).to_contain_text(f"HBOS {residue['hbos']:.3f}")
    expect(page.locator("#histograms svg")).to_have_count(len(hbos.FEATURES))
    captions = page.locator("#histograms figcaption").all_inner_texts()
    for caption, feature in zip(captions, hbos.FEATURES, strict=True):
        numbers = caption.removeprefix(feature.words).replace("−", "-")
        value, term = map(float, re.findall(r"-?[\d.]+", numbers))
        expected_value = residue[feature.name]
        assert value == pytest.approx(
            expected_value - 360 * (expected_value > 180.5), abs=feature.bin_width / 9
        )
        assert term == pytest.approx(residue[feature.term], abs=0.0051)


def test_trend_point_links_to_entry_list_entry_and_residue(page, dashboard_url, populated_archive):
    (year,) = populated_archive.sql("SELECT * FROM yearly_trend WHERE year = 2015")
    (entry,) = populated_archive.sql("""
        SELECT * FROM entry_summary WHERE date_part('year', deposited) = 2015
        ORDER BY pct_over_10 DESC, entry LIMIT 1
    """)
    anomalies = populated_archive.sql(
        f"SELECT * FROM anomalies WHERE entry = '{entry['entry']}' ORDER BY hbos DESC, position"
    )
    disable_webgl(page)
    page.goto(f"{dashboard_url}/trends")
    point = page.get_by_role("link", name="EM, 2–4 Å, 2015")
    expect(point).to_have_accessible_name(
        re.compile(rf": {year['pct_over_10']:.3g}% .*; {year['entries']} entries")
    )
    point.click()
    expect(page.locator("#entries h2")).to_have_text(f"{year['entries']} entries")
    assert len(download_csv_rows(page, "#entries .download")) == year["entries"]
    page.locator("#entries tbody a").first.click()
    expect(page.locator("h1")).to_have_text(entry["entry"])
    expect(page.locator("#over-10")).to_have_text(str(len(anomalies)))
    assert_first_anomaly_is_shown(page, anomalies[0])
    page.get_by_label("Show").select_option("all")
    page.get_by_label("Cutoff").fill("8")
    with page.expect_navigation(url=re.compile("cutoff=8")):
        page.keyboard.press("Enter")
    expect(page.locator("#residue h2")).to_contain_text(f" {anomalies[0]['number']},")
    expect(page.get_by_label("Show")).to_have_value("all")
    expect(page.locator("#anomalies")).to_be_in_viewport()

    percentile = page.locator("[data-metric=pct_over_10] [data-rank=overall]").inner_text()
    rows = {row["measure"]: row for row in download_csv_rows(page, "#percentiles .download")}
    assert percentile.endswith(f"{float(rows['pct_over_10']['percentile']):.0f}")


def test_keyboard_navigates_from_trend_to_residue(page, dashboard_url):
    def move_focus_to(selector):
        for _ in range(100):
            page.keyboard.press("Tab")
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"Tab does not reach {selector}")

    disable_webgl(page)
    page.goto(f"{dashboard_url}/trends")
    page.wait_for_selector("svg a")
    for selector in ("svg a", "#entries tbody a"):
        move_focus_to(selector)
        with page.expect_navigation():
            page.keyboard.press("Enter")
    expect(page.locator("[data-rank=overall]").first).to_be_attached()
    move_focus_to("#molecule")
    move_focus_to("#anomalies td button")
    page.keyboard.press("Enter")
    number = int(page.locator("#residue h2").inner_text().split()[1].rstrip(","))
    move_focus_to(".track")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#residue h2")).to_contain_text(f" {number + 1},")


def test_overview_shows_archive_and_published_values(page, dashboard_url, populated_archive):
    (row,) = populated_archive.sql("SELECT * FROM dataset_anomalies WHERE dataset = 'EM-2-4-b2017'")
    page.goto(dashboard_url)
    cells = page.locator("#table-1 tr", has_text="EM-2-4-b2017").locator("td").all_inner_texts()
    assert cells[1:3] == [str(row["entries"]), "215"]
    assert cells[-2:] == [f"{row['pct_over_10']:.2f}", "0.74"]


def test_forms_store_values_in_url(page, dashboard_url, populated_archive):
    (era,) = populated_archive.sql(
        "SELECT * FROM compare_eras('2016-01-01', 7.25) WHERE method = 'ELECTRON MICROSCOPY'"
    )
    page.goto(f"{dashboard_url}/trends/eras")
    page.get_by_label("Deposited before and since").fill("2016-01-01")
    page.get_by_label("HBOS over", exact=True).fill("7.25")
    page.get_by_role("button", name="Compare").click()
    expect(page).to_have_url(f"{dashboard_url}/trends/eras?split=2016-01-01&cutoff=7.25")
    page.get_by_role("link", name=f"EM, 2–4 Å, before: {era['pct_before']:.3g}").click()
    expect(page.locator("#entries h2")).to_have_text(f"{era['entries_before']} entries")
    page.get_by_label("Under, Å").fill("3.05")
    page.get_by_role("button", name="Filter").click()
    expect(page).to_have_url(re.compile("resolution_under=3.05.*deposited_before=2016-01-01"))
    expect(page.locator("#entries h2")).to_have_text("3 entries")


def test_markup_in_name_and_title_is_escaped(page, dashboard_url):
    disable_webgl(page)
    page.goto(f"{dashboard_url}/entries?q={quote(INJECTION_TITLE)}")
    page.locator("#entries tbody a").click()
    expect(page.locator("h1")).to_have_text(INJECTION_NAME)
    expect(page.locator(".lead")).to_have_text(INJECTION_TITLE)
    expect(page.locator("#molecule")).to_have_attribute("aria-busy", "false")
    assert page.locator("img").count() == 0


def test_html_report_from_disk_matches_json(page, run_valdb, tmp_path):
    model_path = write_entry(tmp_path / "model.pdb", noise=0.3)
    report_json = json.loads(
        run_valdb("report", model_path, "--json", "--html", tmp_path / "report.html").stdout
    )
    assert (tmp_path / "report.html").stat().st_size < 1_300_000
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("#over-10")).to_have_text(str(report_json["over_10"]))
    expect(page.locator("#rating")).to_have_text(report_json["rating"]["text"])
    wait_for_molecule(page)
    assert measure_color_fraction(page, "any") > 0.02
    assert measure_color_fraction(page, "blue") < 0.001
    page.get_by_role("radio", name="Predicted lDDT").check()
    assert measure_color_fraction(page, "blue") > 0.001
    assert_first_anomaly_is_shown(page, {"chain": "A", **report_json["anomalies"][0]})
    assert measure_color_fraction(page, "blue") > 0.002
    initial_fraction = measure_color_fraction(page, "any")
    page.locator("#molecule").press("-")
    assert measure_color_fraction(page, "any") != initial_fraction
    rows = download_csv_rows(page, "#anomalies .download")
    assert [float(row["hbos"]) for row in rows] == [
        anomaly["hbos"] for anomaly in report_json["anomalies"]
    ]


def test_html_comparison_from_disk_matches_json(page, run_valdb, tmp_path):
    model_paths = MEMBRANE_MODEL_PATH, MEMBRANE_MODEL_PATH.with_stem("membrane_model_shifted")
    _, shifted = json.loads(
        run_valdb("compare", *model_paths, "--json", "--html", tmp_path / "c.html").stdout
    )
    disable_webgl(page)
    page.goto((tmp_path / "c.html").as_uri())
    expect(page.locator("#molecule")).to_have_attribute("aria-busy", "false")
    expect(page.locator("#ranking tbody tr").last).to_contain_text(f"{shifted['qmeanbrane']:.3f}")
    page.locator(".track").last.click()
    number = int(page.locator("#residue h2").inner_text().split()[1].rstrip(","))
    (residue,) = (row for row in shifted["residues"] if row["number"] == number)
    difference_text = page.locator("#residue").inner_text().rpartition("difference ")[2]
    assert float(difference_text.replace("−", "-")) == pytest.approx(
        residue["difference"], abs=0.006
    )
    page.get_by_role("combobox").select_option("membrane_model")
    expect(page.locator("#residue")).to_contain_text("difference +0.00")


def test_ca_trace_report_draws_trace_and_omits_scores(page, tmp_path):
    (tmp_path / "ca.pdb").write_text(
        format_atom_records([atom for atom in read_atoms(LYSOZYME_PATH) if atom.name == "CA"])
    )
    write_report(Subject.of_file(tmp_path / "ca.pdb"), tmp_path / "ca.html")
    page.goto((tmp_path / "ca.html").as_uri())
    wait_for_molecule(page)
    assert measure_color_fraction(page, "any") > 0.02
    expect(page.locator("#summary-line")).to_contain_text("Only partly checked")
    expect(page.locator("[data-metric=clashscore], #over-10")).to_have_count(0)
    expect(page.locator("#anomalies")).to_contain_text("No residue could be scored")
    expect(page.locator("#rating")).to_contain_text("Not rated")
    page.evaluate("location.hash = 'chain=A&residue=50'")
    expect(page.locator("#residue h2")).to_have_text("SER 50, chain A")
    assert measure_color_fraction(page, "blue") > 0.001


def test_scene_above_atom_limit_keeps_anomaly_and_error_side_chains(tmp_path, monkeypatch):
    monkeypatch.setattr(scene, "MAX_SCENE_ATOMS", 500)
    path = write_entry(tmp_path / "model.pdb", noise=0.3)
    subject = Subject.of_file(path)
    atom_counts = np.bincount(valdb.read(path).atom_residue)
    errors = [finding for finding in subject.report.findings if finding.severity == "error"]
    error_positions = {position for error in errors for position in (error.first, error.partner)}
    has_side_chain = [
        (residue.hbos or 0) > 10 or residue.position in error_positions
        for residue in subject.report.residues
    ]
    assert not all(has_side_chain)
    assert (
        scene.build_scene(subject)["residue_sizes"][: len(atom_counts)]
        == np.where(has_side_chain, atom_counts, 1).tolist()
    )
