"""Uploads to the dashboard's /check page: the report, resource limits and origin checks."""

import asyncio
import csv
import gzip
import io
import json
import multiprocessing
import re
import socket
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import PurePath
from urllib.parse import urlsplit

import httpx
import pytest
from browser_pages import disable_webgl, download_csv_rows, open_authenticated_page
from dashboard_archive import (
    AUTHORIZATION_HEADERS,
    DASHBOARD_TOKEN,
    create_client,
    run_dashboard_server,
    serve_archive,
)
from playwright.sync_api import expect
from synthetic_density import write_simulated_map
from synthetic_entries import LYSOZYME_PATH, write_entry

import valdb
from valdb import ValdbError
from valdb.ingest.input_files import InputFile
from valdb.web.upload_results import ResultFile, ResultStore, count_bytes
from valdb.web.uploads import Upload, UploadProcessor

PROXY_HEADERS = {"Origin": "https://valdb.test", "Sec-Fetch-Site": "same-origin"}


@pytest.fixture(autouse=True)
def safe_import_path(monkeypatch):
    """Set PYTHONSAFEPATH, as `valdb serve` does."""
    monkeypatch.setenv("PYTHONSAFEPATH", "1")


@pytest.fixture
def serve_with_limits(populated_archive, populated_url):
    """A context manager that serves the archive with the given `UploadProcessor` limits."""

    @contextmanager
    def serve(host="127.0.0.1", **limits):
        with serve_archive(
            populated_archive, host, UploadProcessor(populated_url, **limits)
        ) as url:
            yield url.replace(host, "127.0.0.1")

    return serve


def post_model(url, content=b"no model", name="model.pdb", headers=None):
    return httpx.post(
        f"{url}/check",
        files={"model": (name, content)},
        headers=AUTHORIZATION_HEADERS | ({"Origin": url} if headers is None else headers),
        trust_env=False,
        timeout=120,
    )


def build_zip(members):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def drop_file(page, name, content):
    data_transfer = page.evaluate_handle(
        """([name, bytes]) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([new Uint8Array(bytes)], name));
            return transfer;
        }""",
        [name, list(content)],
    )
    page.dispatch_event("h1", "drop", {"dataTransfer": data_transfer})


def test_dropped_zip_gets_ranked_reports_and_downloads_and_is_not_stored(
    browser, serve_with_limits, populated_archive, tmp_path
):
    options = {"header_id": "xxxx", "noise": 0.25, "seed": 99}
    report = populated_archive.assess(write_entry(tmp_path / "stated.pdb", **options))
    model_path = write_entry(tmp_path / "a.pdb", method="SOLUTION NMR", resolution=None, **options)
    members = {
        "<i>mine.pdb": model_path.read_bytes(),
        "bomb.pdb": bytes(2_000_000),
        "notes.pdb": b"Dear editor",
        "readme.txt": b"no model",
    }
    stored_versions = populated_archive.sql("TABLE entry_versions")
    with (
        serve_with_limits(max_bytes=1_000_000) as url,
        create_client(url) as client,
        open_authenticated_page(browser, url) as page,
    ):
        disable_webgl(page)
        page.goto(f"{url}/check")
        file = {"name": "large.pdb", "mimeType": "text/plain", "buffer": bytes(1_000_001)}
        page.get_by_label("Drop a file here").set_input_files(file)
        expect(page.get_by_role("status")).to_have_text("large.pdb is over 1 MB.")
        page.get_by_label("Method").select_option("Cryo-EM")
        page.get_by_label("Resolution").fill("3")
        drop_file(page, "<b>job.zip", build_zip(members))
        page.wait_for_url(re.compile("/check/[0-9a-f]{32}$"), timeout=120_000)
        expect(page.locator("h1")).to_have_text("<b>job.zip")
        expect(page.locator("tbody tr").nth(1)).to_contain_text("limit of 1 MB, uncompressed")
        rows = download_csv_rows(page, ".download")
        assert [(row["model"], row["status"]) for row in rows] == [
            ("<i>mine.pdb", "checked"),
            ("bomb.pdb", "failed"),
            ("notes.pdb", "failed"),
        ]

        page.get_by_role("link", name="<i>mine.pdb").click()
        expect(page.locator("h1")).to_have_text("<i>mine")
        page.reload()
        expect(page.locator("#over-10")).to_have_text(str(report.counts.over_10))
        expect(page.locator('[data-metric="pct_over_10"] [data-rank="similar"]')).to_have_text(
            f"{report.percentiles[0].similar_resolution.percentile:.0f}"
        )
        downloads = {}
        for link in page.locator("a[download][href^='/check/']").all():
            response = client.get(link.get_attribute("href"))
            downloads[response.headers["content-disposition"].split('"')[1]] = response.text
        page.go_back()
        expect(page.locator("h1")).to_have_text("<b>job.zip")
        assert httpx.get(page.url, trust_env=False).status_code == 401
        assert "has expired" in client.get(f"/check/{'0' * 32}/1").text

    assert "/static/" not in downloads.pop("_i_mine.html")
    compile(downloads.pop("_i_mine_coot.py"), "coot", "exec")
    assert downloads.pop("_i_mine.defattr").startswith("attribute: hbos")
    assert json.loads(downloads.pop("_i_mine.json"))["entry"] == "<i>mine"
    row_counts = {
        name: len(list(csv.DictReader(io.StringIO(text)))) for name, text in downloads.items()
    }
    assert row_counts == {
        "_i_mine_findings.csv": len(report.findings),
        "_i_mine_residues.csv": report.residue_count,
        "_i_mine_components.csv": 0,
    }
    assert populated_archive.sql("TABLE entry_versions") == stored_versions


def test_zipped_model_with_map_gets_fit_without_redirect(serve_with_limits, tmp_path):
    model_path = write_entry(tmp_path / "mine.pdb", resolution=None, chains=(slice(30),))
    data = write_simulated_map(tmp_path / "mine.mrc", valdb.read(model_path))
    q_score = valdb.assess(model_path, **data.to_options()).measures["q_score"]
    files = {
        "model": ("job.zip", build_zip({"mine.pdb": model_path.read_bytes()})),
        "map": ("mine.mrc", data.path.read_bytes()),
    }
    with serve_with_limits() as url, create_client(url) as client:
        fields = {"resolution": str(data.resolution)}
        response = client.post("/check", files=files, data=fields, headers={"Origin": url})
        assert client.get(response.headers["content-location"]).text == response.text
        for download in ("report", "json"):
            download_path = f"{response.headers['content-location']}/{download}"
            assert "valdb-upload-" not in client.get(download_path).raise_for_status().text
    assert response.status_code == 200
    assert f">{q_score:.3f}<" in response.text


def test_results_are_evicted_oldest_first_and_expire():
    store, files = ResultStore(), {"/": ResultFile.from_text("page")}

    def list_result_ids():
        return [result_id for result_id in "abc" if store.find_file(result_id, "/")]

    async def add_results():
        for result_id, lifetime in zip("abc", (60, 60, 0), strict=True):
            store.add_result(
                result_id, files, lifetime_seconds=lifetime, max_total_bytes=2 * count_bytes(files)
            )
        assert list_result_ids() == ["b", "c"]
        await asyncio.sleep(0.001)
        assert list_result_ids() == ["b"]

    with ThreadPoolExecutor() as executor:  # Playwright runs an event loop in the main thread
        executor.submit(asyncio.run, add_results()).result()


def test_invalid_upload_gets_one_line_and_return_link(serve_with_limits):
    oversized_content = LYSOZYME_PATH.read_bytes() * 10
    two_models = ("a.zip", build_zip({"a.pdb": "", "b.pdb": ""}))
    three_models = ("a.zip", build_zip({"a.pdb": "", "b.pdb": "", "c.pdb": ""}))
    cases = [
        ({"model": ("notes.pdb", b"Dear editor")}, {}, 422, ">notes.pdb: "),
        ({"model": ("a.pdb", oversized_content)}, {}, 413, "over 1 MB"),
        ({"model": ("a", gzip.compress(oversized_content))}, {}, 422, "of 1 MB, uncompressed"),
        ({"model": ("a.zip", b"PK")}, {}, 422, ">a.zip: corrupt"),
        ({"model": ("a.zip", build_zip({"a.txt": ""}))}, {}, 422, ">a.zip: no .cif"),
        ({"model": three_models}, {}, 422, "3 models are over the limit of 2"),
        ({"model": two_models, "map": ("a.mrc", b"a")}, {}, 422, "belong to one"),
        ({}, {"method": "guess"}, 422, "method: unknown"),
        ({}, {"resolution": "nan"}, 422, "from 0.3 to 100 Å"),
        ({"map": ("a.mrc", bytes(2001))}, {}, 413, "over 0.002 MB"),
        ({"map": ("..", b"a")}, {"resolution": "high"}, 422, "resolution: not a number"),
        ({"map": ("a" * 300, b"a")}, {"labels": "F"}, 422, "only with “Reflections”"),
        ({"reflections": ("a.mtz", b"a")}, {"resolution": "2"}, 422, ">a.mtz: "),
    ]
    with (
        serve_with_limits(max_bytes=1_000_000, max_map_bytes=2000, max_zip_models=2) as url,
        create_client(url) as client,
    ):
        for files, fields, status, message in cases:
            form_files = {"model": ("model.pdb", LYSOZYME_PATH.read_bytes())} | files
            response = client.post("/check", files=form_files, data=fields, headers={"Origin": url})
            assert response.status_code == status, message
            assert message in response.text
            assert '<a href="/check">Check another file</a>' in response.text


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"Origin": "null"},
        {"Origin": "http://other.test"},
        {"Origin": "http://127.0.0.1:9"},
        {"Origin": "http://127.0.0.1:9", "Sec-Fetch-Site": "same-site"},
    ],
)
def test_cross_origin_post_is_rejected(dashboard_url, headers):
    response = post_model(dashboard_url, headers=headers)
    assert (response.status_code, "own pages" in response.text) == (403, True)


def test_proxied_upload_is_rejected_by_default(dashboard_url):
    assert post_model(dashboard_url, headers=PROXY_HEADERS).status_code == 403


def test_uploads_option_allows_proxied_upload(valdb_command, populated_url):
    with run_dashboard_server(valdb_command, populated_url, "--uploads") as url:
        headers = AUTHORIZATION_HEADERS | PROXY_HEADERS
        response = httpx.post(f"{url}/check", headers=headers, trust_env=False)
    assert (response.status_code, "No file was sent" in response.text) == (422, True)


@pytest.mark.parametrize(("allow_remote", "status"), [(False, 403), (True, 422)])
def test_non_loopback_server_requires_allow_remote(serve_with_limits, allow_remote, status):
    with serve_with_limits("0.0.0.0", allow_remote=allow_remote) as url:
        assert post_model(url).status_code == status
        form = httpx.get(f"{url}/check", headers=AUTHORIZATION_HEADERS, trust_env=False).text
        assert ('type="file"' in form) == allow_remote != ("--uploads" in form)


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"timeout_seconds": 0.05}, "0.05 s"),
        ({"max_memory_bytes": 10_000_000}, "0.01 GB of memory"),
    ],
)
def test_scoring_process_is_killed_above_limit(populated_url, limits, message):
    children = multiprocessing.active_children()
    upload = Upload(InputFile(LYSOZYME_PATH, PurePath("model.pdb"), 0), "/check/0")
    with pytest.raises(ValdbError, match=f"model.pdb: not scored within the limit of {message}"):
        UploadProcessor(populated_url, **limits).check_upload(upload)
    assert multiprocessing.active_children() == children


def test_upload_above_concurrency_limit_is_rejected_until_stalled_upload_times_out(
    serve_with_limits,
):
    with (
        serve_with_limits(max_concurrent=1, timeout_seconds=3) as url,
        socket.create_connection(("127.0.0.1", urlsplit(url).port)) as stalled,
    ):
        stalled.sendall(
            f"POST /check HTTP/1.1\r\nHost: {urlsplit(url).netloc}\r\nOrigin: {url}\r\n"
            "Content-Type: multipart/form-data; boundary=b\r\nContent-Length: 99\r\n"
            f"Authorization: Bearer {DASHBOARD_TOKEN}\r\nExpect: 100-continue\r\n\r\n".encode()
        )
        response_stream = stalled.makefile("rb")
        assert b"100 Continue" in response_stream.readline() + response_stream.readline()
        assert post_model(url).status_code == 429
        assert b"408" in response_stream.readline()
        assert post_model(url).status_code == 422
