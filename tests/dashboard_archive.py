"""A small archive with data for every dashboard page, and helpers that serve an archive."""

import os
import subprocess
from contextlib import contextmanager
from datetime import date
from threading import Thread

import httpx
from synthetic_density import write_simulated_map
from synthetic_entries import LYSOZYME_PATH, write_entry

import valdb
from valdb.web.app import DashboardServer

INJECTION_NAME = '=a/../b "?#%</script><img src=x onerror=alert(1)>é'
INJECTION_TITLE = "@SUM(1)</script><!--<img src=x onerror=alert(2)>"
MEMBRANE_MODEL_PATH = LYSOZYME_PATH.with_name("membrane_model.pdb")
SHIFTED_MODEL_PATH = LYSOZYME_PATH.with_name("membrane_model_shifted.pdb")
EM_ENTRY_COUNT = 36
DASHBOARD_TOKEN = "test-token"
AUTHORIZATION_HEADERS = {"Authorization": f"Bearer {DASHBOARD_TOKEN}"}


def fill_dashboard_archive(url, input_directory):
    """Ingest synthetic entries, written to `input_directory`, into the archive at `url`.

    EM entries 1e00 to 1e35 (noisier before 2017; 1e13 with a map) and 3und (no deposition date),
    X-ray entries 2x00 to 2x02, membrane protein 9mem, and two versions of the local model
    `INJECTION_NAME`.
    """
    for index in range(EM_ENTRY_COUNT):
        year = 2015 + index % 4
        write_entry(
            input_directory / f"pdb/1e{index:02}.pdb",
            deposited=date(year, 1 + index % 12, 1),
            resolution=3.0 + index % 3 / 10,
            noise=0.3 if year < 2017 else 0.15,
            seed=index,
            chains=(slice(index % 5, None),) * (2 if index in (0, 4) else 1),
        )
    for index in range(3):
        path = input_directory / f"pdb/2x{index:02}.pdb"
        write_entry(path, method="X-RAY DIFFRACTION", resolution=1.2, noise=index / 10)
    undated_path = write_entry(
        input_directory / "pdb/3und.pdb", deposited=None, resolution=3.45, noise=0.2
    )
    undated_path.write_text(f"TITLE     THE HUMAN 20S PROTEASOME CORE\n{undated_path.read_text()}")
    validation_xml = '<report><Entry pdbid="1E00"/>{}</report>'.format(
        "".join(
            f'<ModelledSubgroup model="1" chain="{residue.chain}" resnum="{residue.number}" '
            f'icode=" " resname="{residue.residue}">'
            f"{'<clash/>' * (residue.number % 2)}</ModelledSubgroup>"
            for residue in valdb.assess(input_directory / "pdb/1e00.pdb").residues
        )
    )
    (input_directory / "pdb/1e00_validation.xml").write_text(validation_xml)
    (input_directory / "9mem.pdb").write_text(MEMBRANE_MODEL_PATH.read_text())
    metadata_path = input_directory / "facts.csv"
    metadata_path.write_text(
        "entry,method,resolution,deposited\n9mem,X-RAY DIFFRACTION,2.5,2012-03-04\n"
    )
    (input_directory / "local.pdb").write_text(
        f"TITLE     {INJECTION_TITLE}\n{MEMBRANE_MODEL_PATH.read_text()}"
    )
    fitted_path = input_directory / "pdb/1e13.pdb"
    map_path = write_simulated_map(input_directory / "1e13.mrc", valdb.read(fitted_path), 3.1).path
    with valdb.Archive(url) as archive:
        outcomes = [
            archive.ingest(input_directory / "pdb", scores=["hbos", "stereochemistry"], jobs=1),
            archive.ingest(fitted_path, map=map_path, scores="density", jobs=1),
            archive.ingest(input_directory / "9mem.pdb", metadata=metadata_path, jobs=1),
            archive.ingest(SHIFTED_MODEL_PATH, name=INJECTION_NAME, scores="hbos", jobs=1),
            archive.ingest(input_directory / "local.pdb", name=INJECTION_NAME, jobs=1),
        ]
    assert not any(outcome.counts["failed"] for outcome in outcomes)


@contextmanager
def run_in_thread(dashboard):
    """Run `dashboard` in this process, and yield its URL."""
    (thread := Thread(target=dashboard.run)).start()
    try:
        yield dashboard.url
    finally:
        dashboard.stop()
        thread.join()


def serve_archive(archive, host="127.0.0.1", uploads=None):
    """Return a context manager that serves `archive` in this process and yields the URL."""
    return run_in_thread(DashboardServer(archive.engine, host, 0, uploads, token=DASHBOARD_TOKEN))


def create_client(base_url):
    """Return an HTTP client that sends the access token to the dashboard at `base_url`."""
    return httpx.Client(
        base_url=base_url, headers=AUTHORIZATION_HEADERS, trust_env=False, timeout=60
    )


@contextmanager
def run_dashboard_server(command, url, *options, token=DASHBOARD_TOKEN):
    """Run `valdb serve` and yield its URL. Assert that its log has no traceback and no token."""
    with subprocess.Popen(
        [command, "serve", "--port", "0", *options],
        env=os.environ | {"VALDB_DATABASE_URL": url, "VALDB_DASHBOARD_TOKEN": token},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()
        log = server.stderr.read()
        assert "Traceback" not in log
        assert DASHBOARD_TOKEN not in log
