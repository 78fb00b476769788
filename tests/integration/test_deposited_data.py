"""`--density`: downloads of maps and reflections from a fake wwPDB server on loopback."""

import gemmi
import pytest
from fake_wwpdb_server import FakeWwpdbServer
from sqlalchemy import text
from synthetic_density import write_simulated_map
from synthetic_entries import write_entry
from synthetic_reflections import format_structure_factor_cif, simulate_reflections

import valdb
from valdb.errors import TemporaryError
from valdb.ingest.wwpdb import http_client
from valdb.ingest.wwpdb.deposited_data import parse_emdb_header

OPTIONS = {"scores": "density", "density": True, "jobs": 1}
CELL_RECORD = "CRYST1   35.000   35.000   35.000  90.00  90.00  90.00 P 1           1\n"
EMDB_RECORD = "REMARK 900 RELATED ID: EMD-1234   RELATED DB: EMDB\n"


@pytest.fixture(scope="module")
def deposition(tmp_path_factory):
    """Return the text of EM entry 1emd and X-ray entry 2xra, their map and structure factors."""
    directory = tmp_path_factory.mktemp("deposition")
    em_path = write_entry(directory / "1emd.pdb", chains=(slice(15),))
    xray_path = write_entry(directory / "2xra.pdb", chains=(slice(15),), method="X-RAY DIFFRACTION")
    em_text = em_path.read_text().replace("CRYST1", f"{EMDB_RECORD}CRYST1")
    xray_text = "".join(
        CELL_RECORD if line.startswith("CRYST1") else line
        for line in xray_path.read_text().splitlines(keepends=True)
    )
    map_path = write_simulated_map(directory / "1emd.map", valdb.read(em_path), 3.0).path
    reflections = simulate_reflections(gemmi.read_pdb_string(xray_text))
    (cif_path := directory / "2xra-sf.cif").write_text(format_structure_factor_cif(reflections))
    # Load the kernels here, so that forked workers inherit them.
    xray_path.write_text(xray_text)
    valdb.assess(xray_path, reflections=cif_path)
    valdb.assess(em_path, map=map_path)
    return em_text, xray_text, map_path.read_bytes(), cif_path.read_text()


@pytest.fixture
def wwpdb(request, deposition, tmp_path, monkeypatch):
    em_text, xray_text, map_content, structure_factors = deposition
    monkeypatch.setattr(http_client, "INITIAL_RETRY_DELAY_SECONDS", 0.001)
    with FakeWwpdbServer(tmp_path / "wwpdb", getattr(request, "param", "current")) as server:
        monkeypatch.setenv("VALDB_MIRROR", server.url)
        server.release_entry("1emd", text=em_text)
        server.release_map(1234, map_content, contour_level=0.25)
        server.release_entry("2xra", text=xray_text)
        server.release_structure_factors("2xra", structure_factors)
        server.release_entry("3non", text=xray_text.replace("2XRA", "3NON"))
        yield server


def get_data_rows(archive):
    query = "SELECT entry_density.*, rscc FROM entry_density JOIN entry_summary USING (entry)"
    return {row["entry"]: row for row in archive.sql(query)}


def list_downloads(tmp_path):
    return sorted(path.name for path in (tmp_path / "home/downloads").glob("[!.]*"))


@pytest.mark.parametrize(
    ("wwpdb", "mirror_form"),
    [("current", "host"), ("2027", "archive URL"), ("current", "directory")],
    indirect=["wwpdb"],
)
def test_sync_downloads_data_once(archive, wwpdb, mirror_form):
    mirror = {
        "host": wwpdb.url,
        "archive URL": f"{wwpdb.url}/pub/wwpdb/pdb",
        "directory": wwpdb.directory,
    }[mirror_form]
    assert archive.sync(mirror=mirror, **OPTIONS).results.counts == {"new": 3}
    rows = get_data_rows(archive)
    assert min(rows["1emd"]["rscc"], rows["2xra"]["rscc"]) > 0.8
    assert rows["1emd"]["contour_level"] == 0.25
    assert rows["3non"]["reason"] == "the mirror has no structure factors for it."
    assert archive.status()["stale"]["density"] == 0
    assert archive.sync(mirror=mirror, **OPTIONS).unchanged == 3
    assert len(wwpdb.data_requests) == (0 if mirror_form == "directory" else 3)


def test_failed_download_keeps_entry_and_is_retried(archive, wwpdb, tmp_path):
    wwpdb.data_faults[:] = ["truncated", "truncated without length", "html", 500, 500]
    archive.ingest("1emd", queue=True, **OPTIONS)
    assert archive.work(until_empty=True, jobs=1) == {"failed": 1}
    (failure,) = archive.status()["failures"]
    assert failure["cause"].startswith("stored, but its data were not downloaded")
    assert (archive.has_entry("1emd"), list_downloads(tmp_path)) == (True, [])

    wwpdb.data_faults[:] = ["without length"]
    with archive.engine.begin() as connection:
        connection.execute(text("UPDATE procrastinate_jobs SET scheduled_at = now()"))
    assert archive.work(until_empty=True, jobs=1) == {"scored": 1}
    assert list_downloads(tmp_path) == ["emd_1234.map.gz"]


@pytest.mark.parametrize("content", [b"<html>Sorry</html>", b"<emd><map>"])
def test_error_page_or_truncated_emdb_header_is_a_temporary_error(content):
    with pytest.raises(TemporaryError, match="EMDB header"):
        parse_emdb_header(content)


def test_file_over_budget_is_refused_until_budget_is_raised(archive, wwpdb, tmp_path, monkeypatch):
    monkeypatch.setenv("VALDB_DISK_BUDGET", "0.000001")
    assert archive.sync(**OPTIONS).results.counts == {"new": 3}
    assert "over the disk budget" in get_data_rows(archive)["1emd"]["reason"]
    assert (archive.sync(**OPTIONS).unchanged, list_downloads(tmp_path)) == (3, [])

    budget = max(row["size_bytes"] or 0 for row in archive.sql("TABLE experimental_data")) / 1e9
    assert archive.sync(disk_budget=budget, **OPTIONS).results.counts == {"scored": 2}
    assert list_downloads(tmp_path) == ["r2xrasf.ent.gz"]

    with archive.engine.begin() as connection:
        connection.execute(text("UPDATE check_runs SET version = 0 WHERE name = 'density'"))
    results = {result.entry: result for result in archive.score(scores="density", jobs=1)}
    assert results["2xra"].status == "scored"
    assert "kept: emd_1234.map.gz is no longer in the download" in results["1emd"].message
    assert archive.sync(disk_budget=budget, **OPTIONS).revised == ["1emd"]
    assert archive.status()["stale"]["density"] == 0


def test_invalid_deposited_data_are_recorded_without_path(archive, wwpdb):
    wwpdb.release_map(1234, b"no map" * 200, contour_level=1)
    assert archive.ingest("1emd", **OPTIONS).counts == {"new": 1}
    reason = get_data_rows(archive)["1emd"]["reason"]
    assert reason.startswith("emd_1234.map.gz: not an MRC or CCP4 map")
    assert f"No fit to data: {reason}" in archive.report("1emd").notes
    assert archive.status()["stale"]["density"] == 0
