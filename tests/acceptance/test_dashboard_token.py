"""The dashboard responds only to requests that carry its access token."""

import re

import httpx
import pytest
from dashboard_archive import AUTHORIZATION_HEADERS, DASHBOARD_TOKEN, run_dashboard_server
from playwright.sync_api import expect


@pytest.fixture
def anonymous_client(dashboard_url):
    with httpx.Client(base_url=dashboard_url, trust_env=False, timeout=60) as client:
        yield client


def test_every_route_rejects_request_without_token(anonymous_client):
    api_paths = anonymous_client.get("/openapi.json", headers=AUTHORIZATION_HEADERS).json()["paths"]
    for path in (*api_paths, "/openapi.json"):
        response = anonymous_client.get(re.sub(r"{.*}", "1e00", path))
        assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")
        assert "Authorization: Bearer TOKEN" in response.json()["detail"]
    for path in ("/", "/trends", "/entries/1e00", "/reports/1e00", "/entries/9zzz", "/unknown"):
        response = anonymous_client.get(path)
        assert (response.status_code, "<h1>Token required" in response.text) == (401, True)
    assert anonymous_client.post("/check").status_code == 401
    assert anonymous_client.get("/static/style.css").status_code == 200


@pytest.mark.parametrize("token", ["", "wrong", DASHBOARD_TOKEN[:-1], f"{DASHBOARD_TOKEN}x", "é"])
def test_wrong_token_is_rejected(anonymous_client, token):
    cookie = f"valdb-token-{anonymous_client.base_url.port}={token}"
    for options in (
        {"params": {"token": token}},
        {"headers": {"Authorization": f"Bearer {token}".strip().encode()}},
        {"headers": {"Cookie": cookie.encode()}},
    ):
        response = anonymous_client.get("/entries/1e00", **options)
        assert (response.status_code, "set-cookie" in response.headers) == (401, False)


def test_url_token_sets_cookie_and_redirects(anonymous_client):
    response = anonymous_client.get(f"/entries/a%2Fb?token={DASHBOARD_TOKEN}&cutoff=9")
    assert (response.status_code, response.headers["location"]) == (303, "/entries/a%2Fb?cutoff=9")
    cookie, *attributes = response.headers["set-cookie"].split("; ")
    assert cookie.startswith(f"valdb-token-{anonymous_client.base_url.port}=")
    assert {"HttpOnly", "SameSite=lax"} <= set(attributes)
    assert anonymous_client.get("/api/scene/1e00").status_code == 200


def test_redirect_stays_on_dashboard_host(anonymous_client, dashboard_url):
    response = anonymous_client.get(f"{dashboard_url}//other.test/?token={DASHBOARD_TOKEN}")
    assert response.headers["location"] == "/other.test/"


def test_api_accepts_url_token_without_redirect(anonymous_client):
    response = anonymous_client.get(
        "/api/entries", params={"token": DASHBOARD_TOKEN, "per_page": 2}
    )
    assert len(response.json()["entries"]) == 2


def test_cookie_is_secure_behind_https_proxy(anonymous_client):
    response = anonymous_client.get(
        f"/?token={DASHBOARD_TOKEN}", headers={"X-Forwarded-Proto": "https"}
    )
    assert "Secure" in response.headers["set-cookie"].split("; ")


def test_login_form_opens_requested_page(browser, dashboard_url):
    page = browser.new_page()
    page.goto(f"{dashboard_url}/entries?q=1e00")
    for token, heading in (("wrong", "Token required"), (DASHBOARD_TOKEN, "Entries")):
        page.get_by_label("Token").fill(token)
        with page.expect_navigation():
            page.get_by_role("button", name="Log in").click()
        expect(page.locator("h1")).to_have_text(heading)
    assert page.url == f"{dashboard_url}/entries?q=1e00"
    page.close()


def test_default_token_is_generated_and_printed(valdb_command, populated_url):
    with (
        run_dashboard_server(valdb_command, populated_url, token="") as url,
        httpx.Client(trust_env=False) as client,
    ):
        base_url = re.fullmatch(r"(http://127\.0\.0\.1:\d+/)\?token=[0-9a-f]{48}", url)[1]
        assert client.get(base_url, timeout=60).status_code == 401
        response = client.get(url, follow_redirects=True)
        assert (response.status_code, response.url) == (200, base_url)
