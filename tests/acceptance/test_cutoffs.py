"""A large archive accepts only cutoffs that are multiples of 0.1, and suggests the nearest two."""

import pytest
from dashboard_archive import create_client, serve_archive

from valdb.errors import UsageError
from valdb.statistics import trends

PAGE_PATHS = ("/trends/eras", "/trends/adjusted", "/entries")
API_PATHS = ("/api/era_comparison", "/api/adjusted_eras", "/api/entries")


@pytest.fixture(autouse=True)
def low_scan_limit(monkeypatch):
    monkeypatch.setattr(trends, "MAX_SCANNED_RESIDUES", 1000)


def test_trends_accept_only_multiples_of_one_tenth(populated_archive):
    with populated_archive.engine.connect() as connection:
        for tenths in range(251):
            trends.validate_cutoff(connection, tenths / 10)
    with pytest.raises(UsageError, match=r"Use 9\.5 or 9\.6\."):
        populated_archive.trends(cutoff=9.55)


def test_pages_and_api_accept_only_multiples_of_one_tenth(populated_archive):
    with serve_archive(populated_archive) as url, create_client(url) as client:
        for path in (*PAGE_PATHS, *API_PATHS):
            assert client.get(path, params={"cutoff": 7.3}).status_code == 200
            response = client.get(path, params={"cutoff": 7.25})
            assert (response.status_code, "Use 7.2 or 7.3." in response.text) == (422, True)
        assert client.get("/api/entries?cutoff=7.25&format=csv").status_code == 422
        assert client.get("/entries/9mem?cutoff=7.25").status_code == 200
