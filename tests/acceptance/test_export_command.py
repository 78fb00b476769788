"""`valdb export`, on stored entries and on files."""

import gzip
import re
import shutil
import signal
import subprocess
import time
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from valdb import ValdbError
from valdb.cli.main import app


def run_command(*arguments):
    """Run a command in this process, and return its result. A `ValdbError` propagates."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result


@pytest.fixture
def stored_content(archive, examples_directory, tmp_path):
    """Ingest 1dpx from a gzip file, delete the file, and return its content."""
    content = (
        (examples_directory / "1dpx.pdb").read_bytes().replace(b"1.65 ANGSTROMS", b"1.45 ANGSTROMS")
    )
    (file := tmp_path / "1dpx.pdb.gz").write_bytes(compressed := gzip.compress(content))
    archive.ingest(file, scores=["hbos"], jobs=1)
    file.unlink()
    return compressed


def test_export_source_writes_original_bytes(stored_content, tmp_path):
    run_command("export", "source", "1DPX", "-o", output := tmp_path / "back.pdb.gz")
    assert output.read_bytes() == stored_content


def test_source_replaces_other_content_only_with_force(stored_content, archive, tmp_path):
    (path := tmp_path / "weekly.dump").write_bytes(b"PGDMP")
    with pytest.raises(ValdbError, match="--force"):
        archive.export_source("1dpx", path)
    archive.export_source("1dpx", path, force=True)
    archive.export_source("1dpx", path)
    assert path.read_bytes() == stored_content


def test_missing_source_fails_only_commands_that_need_coordinates(
    stored_content, archive, tmp_path
):
    with archive.engine.begin() as connection:
        connection.exec_driver_sql("DELETE FROM sources")
    assert "1dpx" in run_command("report", "1dpx").stdout
    for command in (
        ("report", "1dpx", "--html", tmp_path / "1dpx.html"),
        ("export", "source", "1dpx"),
    ):
        with pytest.raises(ValdbError, match="has its scores but not its file"):
            run_command(*command)


def test_export_chimerax_gives_same_scores_for_entry_and_file(stored_content, examples_directory):
    # The entry was stored with HBOS alone, so it has fewer findings than the file.
    entry_attributes, *_ = re.split(
        r"(?m)^(?:attribute: finding|#)", run_command("export", "chimerax", "1dpx").stdout
    )
    assert entry_attributes.startswith("attribute: hbos")
    assert run_command("export", "chimerax", examples_directory / "1dpx.pdb").stdout.startswith(
        entry_attributes
    )
    assert "_ma_qa_metric_local" in run_command("export", "modelcif", "1dpx").stdout


def test_export_entry_rejects_its_source_file_as_output(archive, examples_directory, tmp_path):
    archive.ingest(
        file := shutil.copy(examples_directory / "1dpx.pdb", tmp_path), scores=["hbos"], jobs=1
    )
    with pytest.raises(ValdbError, match="this is the input"):
        run_command("export", "bfactor", "1dpx", "-o", file, "--force")


def test_export_keeps_source_file_edited_after_ingest(archive, examples_directory, tmp_path):
    archive.ingest(shutil.copy(examples_directory / "1dpx.pdb", tmp_path), scores=["hbos"], jobs=1)
    run_command("export", "source", "1dpx", "-o", file := tmp_path / "1dpx.pdb")  # the same bytes
    file.write_text(edited := file.read_text().replace("HOH", "DOD"))
    for command in (
        ("export", "bfactor", "1dpx", "-o"),
        ("export", "source", "1dpx", "-o"),
        ("membrane", examples_directory / "membrane_model.pdb", "--output"),
    ):
        with pytest.raises(ValdbError, match="edited since"):
            run_command(*command, file)
    assert file.read_text() == edited


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_export_to_standard_stream_appends_to_redirected_file(
    archive, valdb_command, tmp_path, stream
):
    (log := tmp_path / "log").write_text("before\n")
    command = [valdb_command, "export", "table", "SELECT 1 AS n", "-o", f"/dev/{stream}"]
    with log.open("a") as log_file:
        subprocess.run(command, check=True, **{stream: log_file})
    assert log.read_text().startswith("before\nn\n1\n")


def has_sleeping_query(archive):
    condition = "wait_event = 'PgSleep' AND datname = current_catalog"
    with archive.engine.connect() as connection:
        return (
            connection.exec_driver_sql(f"SELECT FROM pg_stat_activity WHERE {condition}").rowcount
            > 0
        )


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGHUP])
def test_terminated_export_cancels_query_and_leaves_no_file(
    archive, valdb_command, tmp_path, signal_number
):
    (output_directory := tmp_path / "out").mkdir()
    command = [
        valdb_command,
        "export",
        "table",
        "SELECT pg_sleep(60)",
        "-o",
        output_directory / "t.csv",
    ]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal_number, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not has_sleeping_query(archive):
            time.sleep(0.05)
        assert any(output_directory.iterdir())
        process.send_signal(signal_number)
        assert process.stderr.read().strip() == b""
    assert not has_sleeping_query(archive)
    assert process.returncode == -signal_number
    assert not any(output_directory.iterdir())


def test_export_exits_silently_on_broken_pipe(archive, valdb_command):
    command = [valdb_command, "export", "table", "SELECT generate_series(1, 1000000000) AS n"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"n\n"
        process.stdout.close()
        process.wait(timeout=60)
        assert process.stderr.read() == b""


def test_export_figure_and_tracks_plot_stored_entry(stored_content, archive, tmp_path):
    scored_count = archive.report("1dpx").counts.residues
    labels = {
        "histogram": f"X-ray-1.5 ({scored_count})",
        "datasets": "X-ray-1.5 (1 entries)",
        "trend": "<1.5 Å (1)",
    }
    for name, label in labels.items():
        archive.export_figure(name, path := tmp_path / f"{name}.svg")
        assert label in ElementTree.parse(path).getroot().itertext()
    run_command("export", "tracks", "1dpx", "-o", path := tmp_path / "1dpx.png")
    assert path.read_bytes().startswith(b"\x89PNG")


def test_export_figure_fails_on_empty_archive(archive, run_valdb):
    assert "nothing to draw" in run_valdb("export", "figure", "trend", status=1).stderr
