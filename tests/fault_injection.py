"""Kill workers and the server during queue processing, and compare archives by row digests."""

import math
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path

import psycopg
import pytest

import valdb
from valdb.archive import tables
from valdb.postgres import server

VALDB_COMMAND = str(Path(sys.executable).with_name("valdb"))
HEARTBEAT_TIMEOUT_SECONDS = 2
# The summary cache is omitted: its rows depend on entry IDs and on when it was refreshed.
DATA_TABLES = [
    table
    for table in tables.metadata.sorted_tables
    if not table.name.startswith(("cached_", "changed_blocks"))
]


def compute_table_digests(url):
    """Return the row count and digest of each per-entry table, excluding IDs, times and paths."""
    digests = {}
    with psycopg.connect(url) as connection:
        for table in DATA_TABLES:
            key = "id" if table is tables.entries else "entry_id"
            if key in table.c:
                digests[table.name] = connection.execute(f"""
                    SELECT count(*), md5(string_agg(digest, '' ORDER BY digest)) FROM (
                        SELECT md5(concat(e.name, ' ', e.version,
                                          to_jsonb(t) - '{key}' - 'ingested_at' - 'location'))
                               AS digest
                        FROM {table.name} AS t LEFT JOIN entries AS e ON e.id = t.{key}
                    ) AS digests
                """).fetchone()
        digests["proteins"] = connection.execute("""
            SELECT count(*), md5(string_agg(id || ' ' || protein, ' ' ORDER BY id)) FROM sequences
        """).fetchone()
    return digests


def compute_shared_table_digests(url):
    """Return the same for the tables that belong to no entry, without the log of syncs."""
    with psycopg.connect(url) as connection:
        return {
            table.name: compute_relation_digest(connection, table.name)
            for table in DATA_TABLES
            if "entry_id" not in table.c and table not in (tables.entries, tables.syncs)
        }


def list_incorrect_summaries(url):
    """Return the views of the summary cache whose rows change if they are computed again."""
    names = [f"block_{name}" for name in ("entries", "totals", "datasets", "regions", "columns")]
    with psycopg.connect(url) as connection, connection.transaction(force_rollback=True):
        cached = {name: read_sorted_values(connection, name) for name in names}
        connection.execute("DELETE FROM cached_blocks")
        return [
            name
            for name in names
            if read_sorted_values(connection, name) != list(map(allow_rounding, cached[name]))
        ]


def read_sorted_values(connection, name):
    """Return the values of all rows of the view `name` as one list, with arrays flattened."""
    rows = [
        [item for value in row for item in (value if isinstance(value, list) else [value])]
        for row in connection.execute(f"TABLE {name}")
    ]
    rows.sort(
        key=lambda row: [f"{item:.3g}" if type(item) is float else repr(item) for item in row]
    )
    return [item for row in rows for item in row]


def allow_rounding(value):
    """Return `value` for comparison. A sum of floats depends on the order of its terms."""
    return pytest.approx(value, rel=1e-9, nan_ok=True) if isinstance(value, float) else value


def compute_relation_digest(connection, name):
    return connection.execute(f"""
        SELECT count(*), md5(string_agg(digest, '' ORDER BY digest))
        FROM (SELECT md5(to_jsonb(t)::text) AS digest FROM {name} AS t) AS digests
    """).fetchone()


def read_server_pid(home):
    """Return the postmaster PID of `home`, or None if there is no PID file."""
    with suppress(FileNotFoundError, IndexError):
        return int((home.data_directory / "postmaster.pid").read_text().split()[0])
    return None


def crash_server(home):
    """Stop the server with SIGQUIT, as `pg_ctl stop -m immediate` does, and restart it."""
    os.kill(pid := read_server_pid(home), signal.SIGQUIT)
    wait_until(lambda: read_server_pid(home) != pid)
    server.start_server(home)


def wait_until(condition, timeout_seconds=120, poll_interval_seconds=0.05):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"condition not met within {timeout_seconds} s"
        time.sleep(poll_interval_seconds)


def start_worker(url, jobs=2):
    return subprocess.Popen(
        [
            VALDB_COMMAND,
            "worker",
            "--jobs",
            str(jobs),
            "--lost-after",
            str(HEARTBEAT_TIMEOUT_SECONDS),
        ],
        env={**os.environ, "VALDB_DATABASE_URL": url},
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def list_child_pids(pid):
    child_pids = []
    for children_path in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):  # the thread has exited
            child_pids += map(int, children_path.read_text().split())
    return child_pids


def kill_downloading_process(worker_pids):
    """Kill a child of `worker_pids` that has a partial download open. Return whether one had."""
    for pid in (pid for worker_pid in worker_pids for pid in list_child_pids(worker_pid)):
        with suppress(OSError):  # the process has exited, or has closed the file
            if any(link.readlink().suffix == ".part" for link in Path(f"/proc/{pid}/fd").iterdir()):
                os.kill(pid, signal.SIGKILL)
                return True
    return False


def drain_queue_with_faults(
    home,
    kills,
    seed,
    *,
    workers=1,
    jobs=2,
    entries_per_fault=1,
    on_progress=lambda entry_count, pids: None,
):
    """Process the queue of `home`, and inject one of `kills` per `entries_per_fault` entries.

    `kills` lists fault kinds: "worker", "process" (a child of a worker) or "server". Return the
    count of each kind that was injected while jobs were still queued.
    """
    rng, kill_counts = random.Random(seed), Counter(worker=0, process=0, server=0)
    worker_processes = [start_worker(home.url, jobs) for _ in range(workers)]

    def count_entries():
        (row,) = archive.sql("SELECT count(*) FROM entries")
        assert all(worker.poll() is None for worker in worker_processes), (
            "a worker exited unexpectedly"
        )
        on_progress(row["count"], [worker.pid for worker in worker_processes])
        return row["count"]

    def wait_for_entry_count(count):
        while (previous_count := count_entries()) < count and not is_queue_idle(archive):
            wait_until(lambda: count_entries() > previous_count or is_queue_idle(archive), 600)

    def inject_fault(kind):
        """Return False if `kind` is "process" and no worker has a child process yet."""
        if kind == "server":
            crash_server(home)
        elif kind == "process":
            if not (
                pids := [pid for worker in worker_processes for pid in list_child_pids(worker.pid)]
            ):
                return False
            with suppress(ProcessLookupError):
                os.kill(rng.choice(pids), signal.SIGKILL)
        else:
            kill_worker(worker_processes.pop(rng.randrange(workers)))
            worker_processes.append(start_worker(home.url, jobs))
        return True

    def kill_worker(worker):
        with suppress(ProcessLookupError):
            os.killpg(worker.pid, signal.SIGKILL)
        worker.wait()

    try:
        with valdb.Archive(home.url) as archive:
            for number, kind in enumerate(kills, 1):
                wait_for_entry_count(max(number * entries_per_fault, count_entries() + 1))
                if not archive.sql(
                    "SELECT 1 FROM procrastinate_jobs WHERE status = 'todo' LIMIT 1"
                ):
                    break
                time.sleep(rng.uniform(0, 0.03))
                wait_until(partial(inject_fault, kind))
                kill_counts[kind] += 1
            wait_for_entry_count(math.inf)
    finally:
        for worker in worker_processes:
            kill_worker(worker)
    return kill_counts


def is_queue_idle(archive):
    return not archive.sql("SELECT 1 FROM procrastinate_jobs WHERE status <> 'failed' LIMIT 1")
