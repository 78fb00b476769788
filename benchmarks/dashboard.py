"""Time every page and API route, then read them from 20 clients during an ingest.

    VALDB_HOME=... python benchmarks/dashboard.py DATA [--rounds N] [--times-only]

Run it on the archive of large_archive.py. DATA contains models/, which is ingested under
temporary names and removed afterwards. Uploads are not timed, since they run the checks.
"""

import argparse
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
from sqlalchemy import select

import valdb
from valdb.archive import entry_storage, tables
from valdb.web.chart_data import API_VIEWS, GEOMETRY_VIEWS

VALDB_COMMAND = Path(sys.executable).with_name("valdb")
TARGET_SECONDS = 0.3
READER_COUNT = 20
INGESTED_MODEL_COUNT = 40

XRAY_QUERY = "method=X-RAY+DIFFRACTION&scope=pdb&sort=measure&order=desc"
ENTRY_ROUTES = (
    *("entries", "peers", "reports"),
    *("api/entries", "api/scene", "api/residues", "api/components", "api/findings"),
)
PAGES = [
    "/",
    "/check",
    "/trends",
    "/trends/resolution",
    "/trends/eras",
    "/trends/eras?split=2005-06-01&cutoff=8.5",
    "/trends/adjusted",
    "/trends/adjusted?split=2005-06-01&cutoff=8.5",
    "/trends/adjusted?measure=clashscore&by_program=true",
    "/trends/stereochemistry",
    "/trends/quality",
    "/trends/density",
    "/trends/kinds",
    "/trends/membrane",
    "/trends/wwpdb",
    "/entries",
    "/entries?page=2500",
    "/entries?q=6lu7",
    "/entries?q=EMD-11638",
    "/entries?q=P0DTD1",
    "/entries?q=SGFRKMAFPSGKVEGCMVQVTCGTTTLNGLWLDDVVYCPRHVIC",
    "/entries?q=kinase",
    "/entries?q=human+protein+kinase",
    "/entries?sort=pct_over_10&order=desc",
    "/entries?sort=errors&order=desc",
    "/entries?sort=qmeanbrane",
    "/entries?sort=deposited&order=desc",
    "/entries?dataset=X-ray-1.5&sort=pct_over_10&order=desc",
    f"/entries?{XRAY_QUERY}&band=1.5-2&dated=true&cutoff=8.5",
    f"/entries?{XRAY_QUERY}&band=1.5-2&year=2005&cutoff=10",
    f"/entries?{XRAY_QUERY}&band=1.5-2&residue=LEU",
    f"/entries?{XRAY_QUERY}&band=1.5-2&measure=clashscore",
    f"/entries?{XRAY_QUERY}&wwpdb=compared",
    "/entries?membrane_class=helical&region=core&scope=pdb&sort=measure",
    *(f"/{route}/{entry}" for entry in ("1cbs", "6gg0") for route in ENTRY_ROUTES),
    "/entries/revised",
    "/diffs/revised",
    "/api/diff/revised",
    "/proteins/P0DTD1",
    "/api/proteins/P0DTD1",
    "/api/entries",
    "/api/era_comparison",
    "/api/adjusted_eras",
    "/api/published",
    "/openapi.json",
    *(f"/api/{view}" for view in (*API_VIEWS, *GEOMETRY_VIEWS)),
]


@contextmanager
def run_dashboard_server():
    command = [VALDB_COMMAND, "serve", "--port", "0"]
    token = secrets.token_hex()
    environment = os.environ | {"VALDB_DASHBOARD_TOKEN": token}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            url = server.stdout.readline().strip()
            headers = {"Authorization": f"Bearer {token}"}
            with httpx.Client(
                base_url=url, headers=headers, timeout=120, trust_env=False
            ) as client:
                yield client
        finally:
            server.terminate()


def time_request(client, page):
    start_time = time.perf_counter()
    client.get(page).raise_for_status()
    return time.perf_counter() - start_time


def get_largest_protein_page():
    with valdb.Archive() as archive:
        (row,) = archive.sql("SELECT mode() WITHIN GROUP (ORDER BY protein) FROM entry_proteins")
    return f"/proteins/{row['mode']}"


def time_pages(client, pages, round_count):
    for page in pages:
        time_request(client, page)
    times = np.array([[time_request(client, page) for page in pages] for _ in range(round_count)])
    medians = np.median(times, axis=0)
    print("median  slowest")
    for page, median, slowest in zip(pages, medians, times.max(axis=0), strict=True):
        print(f"{median:.3f}{'!' if median > TARGET_SECONDS else ' '}  {slowest:.3f}  {page}")
    print(f"{(medians <= TARGET_SECONDS).sum()} of {len(pages)} are within {TARGET_SECONDS} s")


def read_during_ingest(client, data_directory):
    prefix = f"benchmark-{uuid.uuid4().hex}"
    with tempfile.TemporaryDirectory() as directory:
        (Path(directory) / prefix).mkdir()
        for index, model in enumerate(
            sorted(data_directory.glob("models/*/*.pdb"))[:INGESTED_MODEL_COUNT]
        ):
            shutil.copy(model, Path(directory) / prefix / f"model_{index}.pdb")
        ingest_process = subprocess.Popen([VALDB_COMMAND, "ingest", directory, "--jobs", "1"])

        def request_pages(reader_index):
            statuses = []
            while ingest_process.poll() is None:
                statuses.append(
                    client.get(PAGES[(reader_index + len(statuses)) % len(PAGES)]).status_code
                )
            return statuses

        try:
            with ThreadPoolExecutor(READER_COUNT) as pool:
                status_counts = Counter(
                    status
                    for statuses in pool.map(request_pages, range(READER_COUNT))
                    for status in statuses
                )
        finally:
            ingest_process.wait()
            remove_entries(prefix)
    error_count = status_counts.total() - status_counts[200]
    print(
        f"{READER_COUNT} readers during the ingest: {status_counts.total()} responses, "
        f"{error_count} errors"
    )


def remove_entries(prefix):
    entries = tables.entries.c
    with valdb.Archive() as archive, archive.engine.begin() as connection:
        names_query = select(entries.name).where(entries.name.startswith(prefix))
        for name in connection.scalars(names_query).all():
            entry_storage.remove_entry(connection, name, latest_only=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--times-only", action="store_true", help="write nothing to the archive")
    arguments = parser.parse_args()
    with run_dashboard_server() as client:
        print(f"{client.get('/api/entries?per_page=1').json()['total']:,} entries")
        time_pages(client, [*PAGES, get_largest_protein_page()], arguments.rounds)
        if not arguments.times_only:
            read_during_ingest(client, arguments.data)


if __name__ == "__main__":
    main()
