"""The rows of the queue: Procrastinate's jobs, their input files and their failure causes.

A successful job is deleted. A permanently failed job stays, with its cause, until it is retried.
These queries do what Procrastinate has no call for, or does for only one job at a time.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from valdb.postgres.queries import (
    AnyConnection,
    driver,
    execute_statement,
    fetch_dicts,
    fetch_rows,
    fetch_value,
    read_query,
)

TaskName = Literal["file", "report", "download", "score", "sync"]
JobFiles = tuple[bytes, bytes | None]
"""A local file and, for an entry of a local mirror, its validation report."""

HEARTBEAT_TIMEOUT_SECONDS = 30.0  # then other workers retry the jobs of a silent worker


@dataclass(frozen=True)
class QueuedJob:
    """One row of Procrastinate's job table."""

    task: TaskName
    entry: str
    """The entry name. It is Procrastinate's lock, so the jobs of one entry run serially."""
    arguments: dict[str, Any]
    id: int = 0
    attempts: int = 0
    """Procrastinate's count of earlier attempts."""

    @property
    def has_files(self) -> bool:
        """Whether the job was queued with its files, as a download from a local mirror also is."""
        return self.task in ("file", "report") or "attached" in self.arguments

    def __str__(self) -> str:
        return str(self.arguments.get("given", self.entry))


def add_job_files(connection: AnyConnection, files_by_job_id: Mapping[int, JobFiles]) -> None:
    """Store the input files of newly queued jobs."""
    statement = "COPY job_files FROM STDIN (FORMAT binary)"
    with driver(connection).cursor() as cursor, cursor.copy(statement) as copy:
        copy.set_types(["bigint", "bytea", "bytea"])
        for job_id, files in files_by_job_id.items():
            copy.write_row((job_id, *files))


def dequeue_job_files(connection: AnyConnection, job: QueuedJob) -> JobFiles | None:
    """Delete and return the files of `job`, or None if an earlier attempt committed them."""
    statement = "DELETE FROM job_files WHERE job_id = %s RETURNING content, report"
    return driver(connection).execute(statement, [job.id], binary=True).fetchone()


def analyze_job_table(connection: AnyConnection) -> None:
    """Update the statistics of the job table. Call this last in a transaction that queues jobs.

    With the statistics of a short queue, Procrastinate's search for the next job compares every
    waiting job with every other. Autovacuum would update the statistics too late.
    """
    execute_statement(connection, "ANALYZE procrastinate_jobs (status, lock, scheduled_at)")


def cancel_scoring_jobs(connection: AnyConnection, entries: Collection[str]) -> None:
    execute_statement(connection, read_query("cancel_scoring_jobs"), {"entries": list(entries)})


def cancel_sync_downloads(connection: AnyConnection, entries: Collection[str]) -> None:
    execute_statement(connection, read_query("cancel_sync_downloads"), {"entries": list(entries)})


def load_pending_downloads(connection: AnyConnection) -> dict[str, dict[str, Any]]:
    """Return the arguments of each pending download job, by entry name."""
    return {row.lock: row.args for row in fetch_rows(connection, read_query("pending_downloads"))}


def has_due_jobs(connection: AnyConnection, within_seconds: float) -> bool:
    """Return whether any job is running, or is due within `within_seconds`."""
    return bool(fetch_value(connection, read_query("queue_has_work"), {"seconds": within_seconds}))


def get_queue_depth(connection: AnyConnection) -> dict[str, Any]:
    return fetch_dicts(connection, read_query("queue_depth"))[0]


def record_job_failure(connection: AnyConnection, job: QueuedJob, cause: str) -> None:
    execute_statement(connection, read_query("record_job_failure"), {"id": job.id, "cause": cause})


def list_failed_jobs(connection: AnyConnection) -> list[dict[str, Any]]:
    return fetch_dicts(connection, read_query("failed_jobs"))


def retry_failed_jobs(connection: AnyConnection) -> int:
    """Requeue the permanently failed jobs, and return their count."""
    job_count = execute_statement(connection, read_query("retry_failed_jobs")).rowcount
    analyze_job_table(connection)
    return job_count


def delete_failed_jobs(connection: AnyConnection) -> int:
    """Delete the permanently failed jobs, and return their count."""
    statement = "DELETE FROM procrastinate_jobs WHERE status = 'failed'"
    return execute_statement(connection, statement).rowcount


def delete_superseded_failed_jobs(connection: AnyConnection, jobs: Collection[QueuedJob]) -> None:
    """Delete each failed job that has the task and the entry of one of the new `jobs`."""
    parameters = {"tasks": [job.task for job in jobs], "entries": [job.entry for job in jobs]}
    execute_statement(connection, read_query("delete_replaced_jobs"), parameters)
