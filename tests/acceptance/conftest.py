"""Fixtures for the dashboard tests: a populated archive, its server, clients and browser pages."""

import shutil

import pytest
from browser_pages import open_monitored_page
from dashboard_archive import create_client, fill_dashboard_archive, run_dashboard_server
from playwright.sync_api import expect, sync_playwright

import valdb

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def populated_url(create_database, tmp_path_factory):
    url = create_database()
    fill_dashboard_archive(url, tmp_path_factory.mktemp("filled"))
    return url


@pytest.fixture(scope="session")
def populated_archive(populated_url):
    """The archive at `populated_url`. Tests share it and must not modify it."""
    with valdb.Archive(populated_url) as archive:
        yield archive


@pytest.fixture(scope="session")
def dashboard_url(valdb_command, populated_url):
    with run_dashboard_server(valdb_command, populated_url) as url:
        yield url


@pytest.fixture(scope="module")
def client(dashboard_url):
    with create_client(dashboard_url) as client:
        yield client


@pytest.fixture(scope="module")
def browser():
    executable = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if executable is None:
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        # WebGL in software, for machines without a graphics card.
        yield playwright.chromium.launch(
            executable_path=executable, args=["--enable-unsafe-swiftshader"]
        )


@pytest.fixture
def page(browser, dashboard_url):
    with open_monitored_page(
        browser, dashboard_url, viewport={"width": 1100, "height": 760}
    ) as page:
        yield page


@pytest.fixture
def phone_page(browser, dashboard_url):
    device_options = {
        "viewport": {"width": 390, "height": 740},
        "has_touch": True,
        "is_mobile": True,
    }
    with open_monitored_page(browser, dashboard_url, **device_options) as page:
        yield page
