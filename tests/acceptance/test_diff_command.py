"""`valdb diff`, `Archive.diff` and the dashboard, on the two versions of a stored model."""

import html
import io
import json
from urllib.parse import quote

import pytest
from dashboard_archive import INJECTION_NAME, MEMBRANE_MODEL_PATH, SHIFTED_MODEL_PATH

import valdb
from valdb.report.diff_output import format_diff_summary, serialize_diff
from valdb.report.table_formats import to_json

ENTRY_PATH = quote(INJECTION_NAME, safe="")


@pytest.fixture(scope="module")
def version_diff(populated_archive):
    return populated_archive.diff(f"{INJECTION_NAME}@1", INJECTION_NAME)


def test_version_with_other_checks_is_rescored(populated_archive, version_diff):
    assert populated_archive.report(INJECTION_NAME, version=1).measures["clashscore"] is None
    expected = valdb.diff(SHIFTED_MODEL_PATH, MEMBRANE_MODEL_PATH)
    for name in ("clashscore", "quality"):
        assert version_diff.metrics[name].change == pytest.approx(
            expected.metrics[name].change, abs=1e-4
        )
    assert version_diff.fixed


def test_dashboard_shows_the_same_diff(client, version_diff):
    document = json.loads(to_json(serialize_diff(version_diff)))
    assert client.get(f"/api/diff/{ENTRY_PATH}").json() == document
    for route in ("entries", "diffs"):
        page = client.get(f"/{route}/{ENTRY_PATH}").text
        assert format_diff_summary(version_diff) in page
        assert document["fixed"][0]["message"] in html.unescape(page)
        assert "<img src=x" not in page
    assert client.get("/diffs/1e00").status_code == 404


def test_api_filter_by_kind_includes_related_kinds(client):
    rows = client.get("/api/findings/1e00", params={"kind": "bond angle"}).json()
    assert all("bond angle" in (row["kind"], *row["related_kinds"]) for row in rows)
    assert {row["kind"] for row in rows} > {"bond angle"}


def test_fail_on_counts_new_findings_of_a_file(run_valdb, populated_url, monkeypatch):
    monkeypatch.setenv("VALDB_DATABASE_URL", populated_url)
    arguments = "9mem@1", SHIFTED_MODEL_PATH, "--json", "--fail-on", "warning"
    document = json.loads(run_valdb("diff", *arguments, status=3).stdout)
    assert (document["old_model"], document["new"][0]["model"]) == ("9mem@1", "new")


def test_missing_version_is_named(populated_archive):
    with pytest.raises(valdb.ValdbError, match="9mem: no version 3; the latest is 1"):
        populated_archive.diff("9mem@3", "9mem")


def test_version_suffix_selects_a_version_of_any_entry_argument(populated_archive):
    first_version = f"{INJECTION_NAME}@1"
    assert populated_archive.report(INJECTION_NAME).version == 2
    assert populated_archive.report(first_version).version == 1
    assert populated_archive.has_entry(first_version)
    assert not populated_archive.has_entry(f"{INJECTION_NAME}@3")
    populated_archive.export_source(first_version, source := io.BytesIO())
    assert source.getvalue() == populated_archive.subject(INJECTION_NAME, version=1).content


def test_remove_rejects_version_suffix(populated_archive):
    with pytest.raises(valdb.ValdbError, match="9mem@1: this names a version"):
        populated_archive.remove("9mem@1")
