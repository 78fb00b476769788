"""Time fetching a job while the 250,000 downloads of a first sync are queued.

Usage: python benchmarks/long_queue.py [JOBS]

Autovacuum is off. Before each case the queue is analysed while it is short, and an idle worker's
connection polls until PostgreSQL caches a generic plan.
"""

import sys
import time
from statistics import median

import psycopg
from command_timing import create_temporary_home

import valdb
from valdb.ingest.storage import IngestRequest
from valdb.ingest.wwpdb.mirror import Mirror
from valdb.jobs.queued_pipeline import build_download_jobs, enqueue_downloads
from valdb.postgres.sessions import resolve_server_url

MIRROR_URL = "http://127.0.0.1:1"  # nothing is downloaded
FETCH_JOB_SQL = "SELECT id FROM procrastinate_fetch_job_v2(NULL, NULL)"
FAIL_ALL_JOBS_SQL = "UPDATE procrastinate_jobs SET status = 'failed'"
KEEP_THREE_JOBS_SQL = """
    DELETE FROM procrastinate_jobs WHERE id > (SELECT min(id) + 2 FROM procrastinate_jobs)
"""


def time_fetches(connection, job_count):
    times = []
    for _ in range(job_count):
        start_time = time.perf_counter()
        [job_id] = connection.execute(FETCH_JOB_SQL).fetchone()
        times.append(1000 * (time.perf_counter() - start_time))
        assert job_id
        connection.execute("SELECT procrastinate_finish_job_v1(%s, 'succeeded', true)", [job_id])
    return times


def prepare_idle_worker(connection, *statements):
    for statement in (*statements, "ANALYZE procrastinate_jobs", *[FETCH_JOB_SQL] * 10):
        connection.execute(statement)


def time_first_sync(archive, connection, job_count):
    """Enqueue `job_count` jobs, fetch one per thousand, and return the fetch times in ms."""
    names = dict.fromkeys((f"entry{index}" for index in range(job_count)), 1)
    jobs = build_download_jobs(names, IngestRequest(mirror=MIRROR_URL))
    times = []
    for index, _ in enumerate(enqueue_downloads(archive.engine, jobs, Mirror(MIRROR_URL))):
        times += time_fetches(connection, index % 1000 == 0)
    return times


def main(job_count="250000"):
    with (
        create_temporary_home(),
        valdb.Archive() as archive,
        psycopg.connect(
            resolve_server_url(), autocommit=True, prepare_threshold=None
        ) as connection,
    ):
        connection.execute("ALTER TABLE procrastinate_jobs SET (autovacuum_enabled = off)")
        connection.execute("SET statement_timeout = '20s'")

        def print_timings(case, times, start_time):
            seconds = time.perf_counter() - start_time
            times += time_fetches(connection, 200)
            fetch_summary = f"median {median(times):.2f} ms, slowest {max(times):.0f} ms"
            print(f"{case}: queued in {seconds:.1f} s; fetch: {fetch_summary}", flush=True)

        prepare_idle_worker(connection, "VACUUM procrastinate_jobs")
        start_time = time.perf_counter()
        print_timings(
            "into an empty queue", time_first_sync(archive, connection, int(job_count)), start_time
        )

        prepare_idle_worker(connection, FAIL_ALL_JOBS_SQL)
        start_time = time.perf_counter()
        archive.retry_failures()
        print_timings("all failed, then --retry", [], start_time)

        prepare_idle_worker(
            connection,
            KEEP_THREE_JOBS_SQL,
            FAIL_ALL_JOBS_SQL,
            "VACUUM (TRUNCATE off) procrastinate_jobs",
        )
        start_time = time.perf_counter()
        print_timings(
            "into the pages of an emptied queue",
            time_first_sync(archive, connection, int(job_count)),
            start_time,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
