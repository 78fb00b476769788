"""Importing, downloading and selecting contours, with and without an archive."""

import pytest
from click.testing import CliRunner
from fake_wwpdb_server import FakeWwpdbServer
from synthetic_contours import write_synthetic_grids

import valdb
from valdb.api.targets import resolve_report
from valdb.cli.main import app
from valdb.postgres.home import HomeDirectory
from valdb.report.as_html import write_report
from valdb.report.as_json import serialize_report
from valdb.report.as_text import format_report
from valdb.report.subject import Subject
from valdb.report.summary import format_summary_table
from valdb.stereochemistry.contours import load_default_contours

SHIPPED_NAME, PUBLISHED_NAME = load_default_contours().name, "top8000-7b0c33dd"


@pytest.fixture
def grid_directory(tmp_path, monkeypatch):
    return write_synthetic_grids(tmp_path / "grids", monkeypatch)


@pytest.fixture
def model_path(examples_directory):
    return str(examples_directory / "1dpx.pdb")


def get_contours_name(report):
    return report.parameters["stereochemistry"]


def get_default_names():
    return [row["name"] for row in valdb.list_contours() if row["for_files"]]


def test_imported_contours_become_the_default_without_an_archive(grid_directory, model_path):
    assert valdb.assess(model_path).measures["pct_rotamer"] < 10
    result = CliRunner().invoke(app, ["contours", "import", str(grid_directory), "--name", "a/b"])
    assert "--name 'a/b'" in str(result.exception)
    assert CliRunner().invoke(app, ["contours", "import", str(grid_directory)]).exit_code == 0
    assert get_default_names() == [PUBLISHED_NAME]
    assert valdb.assess(model_path).measures["pct_rotamer"] > 50
    assert get_contours_name(valdb.assess(model_path, contours="shipped")) == SHIPPED_NAME
    assert valdb.use_contours("shipped") == SHIPPED_NAME
    assert get_default_names() == [SHIPPED_NAME]
    assert get_contours_name(valdb.assess(model_path, contours="top8000")) == PUBLISHED_NAME
    with pytest.raises(valdb.ValdbError, match="top500: no such contours or directory"):
        valdb.assess_many(model_path, contours="top500")
    assert not HomeDirectory.from_environment().has_archive


def test_every_report_format_names_the_contours(grid_directory, model_path, tmp_path):
    subject = Subject.of_file(model_path, contours=grid_directory)
    write_report(subject, tmp_path / "report.html")
    for text in (
        " ".join(format_report(subject.report).split()),
        " ".join(serialize_report(subject.report)["limits"]),
        (tmp_path / "report.html").read_text(),
    ):
        assert f"published Top8000 contours ({PUBLISHED_NAME})" in text
    assert get_default_names() == [SHIPPED_NAME]


def test_missing_or_corrupt_selected_contours_are_an_error(grid_directory, model_path):
    valdb.import_contours(grid_directory)
    path = HomeDirectory.from_environment().path / "contours" / f"{PUBLISHED_NAME}.bin"
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(valdb.ValdbError, match=r"\.bin: these contours are corrupt"):
        valdb.assess(model_path)
    path.unlink()
    with pytest.raises(valdb.ValdbError, match="the selected contours are missing"):
        valdb.assess(model_path)


def test_download_rejects_a_mirror_that_is_no_url(grid_directory):
    with pytest.raises(valdb.ValdbError, match="not of the form https://host/path"):
        valdb.download_contours(mirror=str(grid_directory))


def test_download_installs_only_a_complete_verified_set(grid_directory):
    contours_directory = HomeDirectory.from_environment().path / "contours"
    (grid_directory / "LICENSE").write_text("Attribution 4.0 International")
    [path] = grid_directory.rglob("rota8000-val.data")
    content = path.read_bytes()
    with FakeWwpdbServer(grid_directory, "current") as server:
        path.unlink()
        with pytest.raises(valdb.ValdbError, match=r"val\.data: the server has no such file"):
            valdb.download_contours(mirror=server.url)
        path.write_bytes(content[:-4])
        with pytest.raises(valdb.ValdbError, match=r"val\.data: its SHA-256 checksum"):
            valdb.download_contours(mirror=server.url)
        assert not contours_directory.exists()
        path.write_bytes(content)
        valdb.download_contours(mirror=server.url)
    assert get_default_names() == [PUBLISHED_NAME]
    assert (contours_directory / "LICENSE").read_text() == "Attribution 4.0 International"


def test_existing_archive_keeps_its_contours_until_use(archive, grid_directory, model_path):
    archive.ingest(model_path, jobs=1)
    valdb.import_contours(grid_directory)
    assert archive.status()["stale"]["stereochemistry"] == 0
    assert get_contours_name(resolve_report(model_path)) == PUBLISHED_NAME
    assert get_contours_name(archive.report("1dpx", contours="top8000")) == PUBLISHED_NAME
    rows = valdb.assess_many(model_path, "1dpx", jobs=1)
    assert [row["contours"] for row in rows] == [PUBLISHED_NAME, SHIPPED_NAME]
    assert "contours" in format_summary_table(rows).splitlines()[0]
    valdb.use_contours("top8000")
    assert archive.status()["stale"]["stereochemistry"] == 1


def test_new_archive_stores_the_selected_contours(
    create_database, grid_directory, monkeypatch, tmp_path
):
    imported = valdb.import_contours(grid_directory)
    with valdb.Archive(create_database(migrated=False)) as archive:
        monkeypatch.setenv("VALDB_HOME", str(tmp_path / "another machine"))
        assert archive.load_contours().to_bytes() == imported.to_bytes()
