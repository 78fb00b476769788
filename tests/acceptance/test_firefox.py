"""Smoke tests in Firefox. They use Selenium, because Playwright needs a patched Firefox."""

import shutil

import pytest
from browser_pages import TREND_PATHS
from dashboard_archive import DASHBOARD_TOKEN
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import WebDriverWait
from synthetic_entries import write_entry


@pytest.fixture(scope="module")
def firefox(dashboard_url):
    browser_path, driver_path = (
        shutil.which("firefox-esr") or shutil.which("firefox"),
        shutil.which("geckodriver"),
    )
    if not (browser_path and driver_path):
        pytest.skip("needs firefox and geckodriver on PATH")
    options = webdriver.FirefoxOptions()
    options.binary_location = browser_path
    options.add_argument("--headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(driver_path)) as firefox:
        firefox.implicitly_wait(30)
        firefox.get(f"{dashboard_url}/check?token={DASHBOARD_TOKEN}")
        yield firefox


def find_element(firefox, selector):
    return firefox.find_element(By.CSS_SELECTOR, selector)


def test_charts_render_and_point_links_to_residue(firefox, dashboard_url):
    for path in ("/", *reversed(TREND_PATHS)):
        firefox.get(dashboard_url + path)
        assert find_element(firefox, "[data-chart] svg a")
    find_element(firefox, "svg a [aria-label^='EM, 2–4 Å, 2015']").click()
    find_element(firefox, "#entries .name").click()
    find_element(firefox, ".track svg")
    find_element(firefox, "button.finding-row").click()
    assert "chain A" in find_element(firefox, "#residue").text


def test_back_navigation_restores_form_values(firefox, dashboard_url):
    firefox.get(f"{dashboard_url}/trends/eras")
    find_element(firefox, "[name=cutoff]").clear()
    find_element(firefox, "[name=cutoff]").send_keys("9.5")
    find_element(firefox, "button.primary").click()
    find_element(firefox, ".download[href*='cutoff=9.5']")
    firefox.back()
    WebDriverWait(firefox, 60).until(lambda _: "over 10," in find_element(firefox, "h2").text)
    assert find_element(firefox, "[name=cutoff]").get_property("value") == "10"


def test_uploaded_file_gets_ranked_report(firefox, dashboard_url, tmp_path):
    firefox.get(f"{dashboard_url}/check")
    find_element(firefox, "[type=file]").send_keys(
        str(write_entry(tmp_path / "mine.pdb", noise=0.2))
    )
    WebDriverWait(firefox, 120).until(lambda _: "/check/" in firefox.current_url)
    find_element(firefox, "[data-metric] [data-rank]")
    assert find_element(firefox, "h1").text == "mine"
