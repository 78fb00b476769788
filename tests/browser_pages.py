"""Playwright helpers for the browser tests."""

import csv
import io
from base64 import b64decode
from contextlib import contextmanager

import numpy as np
from dashboard_archive import DASHBOARD_TOKEN
from PIL import Image
from playwright.sync_api import expect

TREND_PATHS = [
    "/trends",
    *(f"/trends/{tab}" for tab in ("resolution", "eras", "kinds", "membrane", "wwpdb")),
    "/trends/adjusted",
    "/trends/stereochemistry",
    "/trends/quality",
    "/trends/density",
]


def open_authenticated_page(browser, dashboard_url, **options):
    """Return a new page whose context has the login cookie of `dashboard_url`."""
    page = browser.new_page(**options)
    page.request.get(f"{dashboard_url}/check?token={DASHBOARD_TOKEN}", max_redirects=0)
    return page


@contextmanager
def open_monitored_page(browser, dashboard_url, **options):
    """Yield a page, then assert that it had no console error, dialog or request to another host."""
    page = open_authenticated_page(browser, dashboard_url, **options)
    errors = []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error.stack))
    page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))

    def record_external_request(request):
        allowed_prefixes = (
            ("file:",) if page.url.startswith("file:") else ("file:", f"{dashboard_url}/")
        )
        if not request.url.startswith(allowed_prefixes):
            errors.append(request.url)

    page.on("request", record_external_request)
    yield page
    page.close()
    assert errors == []


def disable_webgl(page):
    """Make `page` skip the 3D view, which is slow to render in software."""
    page.add_init_script("""{
        const {getContext} = HTMLCanvasElement.prototype;
        HTMLCanvasElement.prototype.getContext = function (type, ...options) {
            return type.startsWith("webgl") ? null : getContext.call(this, type, ...options);
        };
    }""")


def download_csv_rows(page, selector):
    with page.expect_download() as download:
        page.locator(selector).first.click()
    return list(csv.DictReader(io.StringIO(download.value.path().read_text(encoding="utf-8"))))


def wait_for_molecule(page):
    expect(page.locator("#molecule")).to_have_attribute("aria-busy", "false")
    expect(page.locator("#molecule-status")).not_to_contain_text("No 3D view")


def measure_color_fraction(page, color):
    """Return the fraction of the 3D view's pixels that have `color` ('any': not white)."""
    data_url = page.locator("#molecule canvas").evaluate("canvas => canvas.toDataURL()")
    with Image.open(io.BytesIO(b64decode(data_url.partition(",")[2]))) as image:
        red, green, blue = np.asarray(image.convert("RGB"), int).transpose(2, 0, 1)
    return {
        "blue": blue - red > 60,
        "green": (green - red > 60) & (green > blue),
        "sand": (red - blue > 25) & (green - blue > 20) & (blue > 150),
        "dark": red + green + blue < 500,
        "any": red + green + blue < 700,
    }[color].mean()
