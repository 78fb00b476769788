"""Run the service with and without injected faults, and compare the archives row by row.

Both runs sync from a fake mirror on loopback, with two workers and the dashboard being read. The
mirror serves DATA's em/, xray/ and membrane/ without experimental data, and the models of em_maps/
and xray_data/ with theirs, repeated under new IDs.

The faulted run is one `sync --density`, with kills and failed downloads. The undisturbed run syncs
the coordinates, then the reflections, then the maps, and prints the cost of each step. Needs Linux.

Usage: python benchmarks/soak.py DATA TABLES [--times 10] [--kills 1000] [--sample N]
"""

import argparse
import itertools
import os
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np
import psycopg
from command_timing import VALDB_COMMAND, create_temporary_home
from soak_mirror import SEED, measure_map_streaming, populate_mirror

import valdb
from valdb.archive import tables
from valdb.postgres.home import HomeDirectory

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from fake_wwpdb_server import FakeWwpdbServer
from fault_injection import (
    compute_shared_table_digests,
    compute_table_digests,
    drain_queue_with_faults,
    kill_downloading_process,
    list_child_pids,
    list_incorrect_summaries,
    read_server_pid,
)

KILL_PERCENTAGES = {"worker": 30, "process": 65, "server": 5}  # per 100 kills
KILLED_FRACTION = 0.8  # of the entries; the kills are spread over these
DOWNLOAD_KILLS_PER_KILL = 0.2  # in addition: of processes that are writing a map or reflections
DATA_FAULT_WEIGHTS = {None: 14, "slow": 3, "truncated": 1, "html": 1, 503: 1}
DISK_BUDGET_GB = 0.012  # small enough that files are evicted
PAGES = ("/", "/entries", "/trends/eras", "/trends/adjusted", "/api/entries?sort=errors")
STAGE_COUNT = 10


@contextmanager
def run_dashboard_with_reader():
    """Yield the PID of a dashboard that is being polled, and its response counts by status."""
    status_counts, stop_event = Counter(), threading.Event()

    def request_pages(base_url):
        with httpx.Client(base_url=base_url, trust_env=False, timeout=60) as client:
            for page in itertools.cycle(PAGES):
                try:
                    status_counts[client.get(page).status_code] += 1
                except httpx.TransportError as error:
                    status_counts[type(error).__name__] += 1
                if stop_event.wait(1):
                    return

    command = [VALDB_COMMAND, "serve", "--port", "0", "--no-token"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        reader = threading.Thread(target=request_pages, args=[server.stdout.readline().strip()])
        reader.start()
        try:
            yield server.pid, status_counts
        finally:
            stop_event.set()
            reader.join()
            server.terminate()


def read_memory_mb(pid):
    """Return the anonymous resident memory of process `pid` and its descendants, in MB."""
    kilobytes = 0
    with suppress(OSError, TypeError):  # the process has exited
        kilobytes = int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
    return kilobytes / 1024 + sum(map(read_memory_mb, list_child_pids(pid)))


class Service:
    """One run: an archive in a temporary home, its dashboard and its mirror."""

    def __init__(self, mirror, dashboard_pid):
        self.mirror, self.dashboard_pid = mirror, dashboard_pid
        self.home = HomeDirectory.from_environment()
        self.entry_count, self.kill_counts = len(mirror.released), Counter()
        self.memory_peaks = defaultdict(lambda: np.zeros(3))
        self.next_sample_time = 0
        # The summary cache is used only from the second block of IDs, which a small run must reach.
        with valdb.Archive(self.home.url) as archive, archive.engine.begin() as connection:
            connection.exec_driver_sql("SELECT setval('entries_id_seq', get_block_size() - 10)")

    def sync(self, *, density, kills=()):
        """Queue a sync and process it. Return the seconds from its first download to its end."""
        download_kill_count = round(DOWNLOAD_KILLS_PER_KILL * len(kills))

        def handle_progress(stored_count, worker_pids):
            if density and (
                self.kill_counts["download"] < download_kill_count * stored_count / self.entry_count
            ):
                self.kill_counts["download"] += kill_downloading_process(worker_pids)
            self.sample_memory(stored_count, worker_pids)

        with valdb.Archive(self.home.url) as archive:
            options = {"density": True, "disk_budget": DISK_BUDGET_GB} if density else {}
            archive.sync(mirror=self.mirror.url, queue=True, **options)
        self.mirror.request_times.clear()
        entries_per_fault = KILLED_FRACTION * self.entry_count / max(len(kills), 1)
        self.kill_counts.update(
            drain_queue_with_faults(
                self.home,
                kills,
                SEED,
                workers=2,
                jobs=1,
                entries_per_fault=entries_per_fault,
                on_progress=handle_progress,
            )
        )
        return time.monotonic() - self.mirror.request_times[0]

    def sample_memory(self, stored_count, worker_pids):
        if time.monotonic() > self.next_sample_time:
            self.next_sample_time = time.monotonic() + 0.5
            memory_mb = (
                sum(map(read_memory_mb, worker_pids)),
                *map(read_memory_mb, (self.dashboard_pid, read_server_pid(self.home))),
            )
            stage = min(STAGE_COUNT * stored_count // self.entry_count + 1, STAGE_COUNT)
            self.memory_peaks[stage] = np.maximum(self.memory_peaks[stage], memory_mb)

    def print_memory_peaks(self):
        print("  entries  workers, MB  dashboard  server")
        for stage, peak in self.memory_peaks.items():
            stored_count = stage * self.entry_count // STAGE_COUNT
            print("{:9,}{:13.0f}{:11.0f}{:8.0f}".format(stored_count, *peak))

    def measure_table_bytes(self):
        """Return the size of the tables and indexes without dead rows, except the source files."""
        names = [name for name in tables.metadata.tables if name != tables.sources.name]
        with psycopg.connect(self.home.url, autocommit=True) as connection:
            for name in names:
                connection.execute(f"VACUUM (FULL, ANALYZE) {name}")
            query = "SELECT sum(pg_total_relation_size(name))::bigint FROM unnest(%s::text[]) name"
            return connection.execute(query, [names]).fetchone()[0]

    def count_residues(self, names):
        with psycopg.connect(self.home.url) as connection:
            query = "SELECT sum(residues) FROM entries WHERE name = ANY(%s)"
            return connection.execute(query, [list(names)]).fetchone()[0]


def sync_with_faults(service, kills):
    """Sync everything at once, under `kills` and with failing downloads of data."""
    faults, weights = zip(*DATA_FAULT_WEIGHTS.items(), strict=True)
    mirror = service.mirror
    mirror.data_faults = random.Random(SEED).choices(faults, weights, k=10 * service.entry_count)
    print(f"faulted run: {service.sync(density=True, kills=kills):.0f} s")
    mirror.data_faults = []


def sync_in_steps(service, download_bytes):
    """Sync the coordinates and then each kind of data, and print the cost of each step.

    `download_bytes` has the size of each entry's file, for each step.
    """
    mirror, table_bytes = service.mirror, service.measure_table_bytes()
    released = mirror.released
    print("undisturbed run\nstep          entries    residues  seconds  per residue: ms", end="")
    print("  bytes downloaded  bytes of tables")
    for step, sizes in download_bytes.items():
        mirror.released = {name.upper(): released[name.upper()] for name in sizes}
        mirror.write_inventories()
        seconds = service.sync(density=step != "coordinates")
        residue_count = service.count_residues(sizes)
        previous_bytes, table_bytes = table_bytes, service.measure_table_bytes()
        costs = np.array([1000 * seconds, sum(sizes.values()), table_bytes - previous_bytes])
        print(
            f"{step:12}{len(sizes):9,}{residue_count:12,}{seconds:9.1f}"
            + "{:17.3f}{:18,.0f}{:17,.0f}".format(*costs / residue_count)
        )
    mirror.released = released
    mirror.write_inventories()


def run_service(mirror, sync, expected_kill_count):
    """Call `sync` with a new service. Return its table digests, and a list of its problems."""
    with create_temporary_home() as home_path:
        (temporary_directory := home_path / "tmp").mkdir()
        os.environ["TMPDIR"] = str(temporary_directory)
        with run_dashboard_with_reader() as (dashboard_pid, status_counts):
            sync(service := Service(mirror, dashboard_pid))
        with valdb.Archive(service.home.url) as archive:
            failures = archive.status()["failures"]
        digests = compute_table_digests(service.home.url)
        digests |= compute_shared_table_digests(service.home.url)
        incorrect_summaries = list_incorrect_summaries(service.home.url)
        downloads = list(home_path.glob("downloads/*"))
        leftovers = [*temporary_directory.iterdir(), *home_path.glob("downloads/*.part")]
        download_gb = sum(path.stat().st_size for path in downloads) / 1e9
    service.print_memory_peaks()
    kill_counts = service.kill_counts
    print(f"kills: {dict(kill_counts)}; dashboard responses: {dict(status_counts)}")
    counted_tables = ("entries", "residues", "entry_components", "density_summaries")
    print(", ".join(f"{digests[table][0]:,} {table}" for table in counted_tables), flush=True)
    expected_statuses = {200, 503} if kill_counts["server"] else {200}
    problems = {
        f"failed jobs: {failures}": failures,
        f"cached summaries are incorrect: {incorrect_summaries}": incorrect_summaries,
        f"files left behind: {leftovers}": leftovers,
        f"{download_gb} GB of downloads exceed the budget": download_gb > DISK_BUDGET_GB,
        "unexpected dashboard responses": not set(status_counts) <= expected_statuses,
        "entries are missing": digests["entries"][0] != service.entry_count,
        "the queue ended before the last kill": (
            sum(kill_counts[kind] for kind in KILL_PERCENTAGES) != expected_kill_count
        ),
    }
    return digests, [message for message, is_present in problems.items() if is_present]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("tables", type=Path, help="directory of em_maps.tsv and xray_data.tsv")
    parser.add_argument("--times", type=int, default=10, help="copies of each model")
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--sample", type=int, help="use N random models that have no data")
    parser.add_argument("--data-sample", type=int, help="use N models with each kind of data")
    arguments = parser.parse_args()
    kinds = [kind for kind, percentage in KILL_PERCENTAGES.items() for _ in range(percentage)]
    kills = [kinds[100 * index // arguments.kills] for index in reversed(range(arguments.kills))]
    kills[0] = "server"  # at least one, however few kills there are
    random.Random(SEED).shuffle(kills)
    with (
        tempfile.TemporaryDirectory() as directory,
        FakeWwpdbServer(Path(directory), "current") as mirror,
    ):
        download_bytes = populate_mirror(mirror, arguments)
        expected, problems = run_service(
            mirror, lambda service: sync_in_steps(service, download_bytes), 0
        )
        map_rate = measure_map_streaming(Path(directory))
        print(f"one core verifies and reads a gzipped map at {map_rate:.0f} MB/s")
        actual, fault_problems = run_service(
            mirror, lambda service: sync_with_faults(service, kills), len(kills)
        )
    print(
        f"{sum(row_count for row_count, _ in expected.values()):,} rows in {len(expected)} tables; "
        f"identical in both runs: {actual == expected}"
    )
    problems += fault_problems + [
        f"{table} differs: {actual[table][0]:,} rows, expected {expected[table][0]:,}"
        for table in expected
        if actual[table] != expected[table]
    ]
    return "\n".join(problems) or 0


if __name__ == "__main__":
    sys.exit(main())
