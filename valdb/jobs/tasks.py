"""The execution of each kind of job, with its timeout and its retry policy."""

import random
from dataclasses import replace
from functools import partial
from pathlib import PurePath
from typing import Any

from procrastinate import BaseRetryStrategy, RetryDecision
from sqlalchemy import Connection, Engine

from valdb.archive import results, sync_state
from valdb.errors import DatabaseError, OutageError
from valdb.ingest.pool import CrossEntryRefreshTask, run_task_in_transaction, to_ingest_result
from valdb.ingest.result import IngestResult
from valdb.ingest.scoring import rescore_entry
from valdb.ingest.storage import IngestRequest, store_structure_file
from valdb.ingest.validation_reports import store_validation_report
from valdb.ingest.wwpdb.deposited_data import add_deposited_fit
from valdb.ingest.wwpdb.mirror import EntryFiles, open_mirror, store_deposited_entry
from valdb.jobs import job_queue
from valdb.jobs.job_queue import JobFiles, QueuedJob
from valdb.jobs.sync import sync_archive
from valdb.postgres.connection import load_query, open_transaction
from valdb.runtime.processes import CRASH_SIGNALS, ProcessPool, TaskTimeoutError

MAX_JOB_ATTEMPTS = 10
# The delay before the second attempt. It doubles with each attempt, so that the attempts outlast
# a burst of kills or an hour's outage of a mirror.
KILL_RETRY_DELAY_SECONDS = 1.0
DOWNLOAD_RETRY_DELAY_SECONDS = 60.0

# The largest entries are stored and scored in half a minute; the rest is for slow downloads. A
# sync from a local mirror may send the whole PDB to the database.
JOB_TIMEOUT_HOURS = 1.0
SYNC_TIMEOUT_HOURS = 24.0

_JOBS_PER_CROSS_ENTRY_REFRESH = 2000  # in a long queue
_CLOCK_TOLERANCE_SECONDS = 24 * 3600  # by which a file's time may precede the inventory's


class JobFailedError(Exception):
    """A job failed. If `retry_delay_seconds` is None, the failure is permanent."""

    def __init__(self, retry_delay_seconds: float | None) -> None:
        self.retry_delay_seconds = retry_delay_seconds


class DelayedRetryStrategy(BaseRetryStrategy):
    """Retry as a `JobFailedError` specifies, and always after an error of the worker itself."""

    def get_retry_decision(self, *, exception: BaseException, job: Any) -> RetryDecision | None:
        delay_seconds = (
            exception.retry_delay_seconds
            if isinstance(exception, JobFailedError)
            else KILL_RETRY_DELAY_SECONDS
        )
        return None if delay_seconds is None else build_retry_decision(delay_seconds)


def build_retry_decision(delay_seconds: float) -> RetryDecision:
    return RetryDecision(retry_in={"milliseconds": round(1000 * delay_seconds)})


def compute_retry_delay(job: QueuedJob, initial_delay_seconds: float) -> float | None:
    """Return the seconds until the next attempt of `job`, or None after its last attempt."""
    if job.attempts + 1 >= MAX_JOB_ATTEMPTS:
        return None
    # The jitter separates a job that kills its worker from the jobs that ran concurrently.
    return initial_delay_seconds * 2.0**job.attempts * random.uniform(0.5, 1)


async def run_job_in_pool(
    pool: ProcessPool[QueuedJob, IngestResult], job: QueuedJob
) -> IngestResult:
    """Return the result of `job`, with `retry_delay_seconds` if it is to be retried.

    Raise `OutageError` if the database is unavailable.
    """
    timeout_hours = SYNC_TIMEOUT_HOURS if job.task == "sync" else JOB_TIMEOUT_HOURS
    try:
        completed = await pool.run_async(job, timeout_seconds=timeout_hours * 3600)
        result = to_ingest_result(completed)
    except TaskTimeoutError:
        return IngestResult.from_error(
            job,
            f"stopped at the time limit of {timeout_hours:g} h. `valdb status --retry` repeats it.",
        )
    except OutageError:
        raise
    except DatabaseError as error:
        return IngestResult.from_error(job, error)
    delay_seconds = result.retry_delay_seconds
    if completed.exit_code and -completed.exit_code not in CRASH_SIGNALS:
        delay_seconds = compute_retry_delay(job, KILL_RETRY_DELAY_SECONDS)
    elif delay_seconds is not None:
        backoff_seconds = compute_retry_delay(job, DOWNLOAD_RETRY_DELAY_SECONDS)
        delay_seconds = backoff_seconds and max(backoff_seconds, delay_seconds)
    return replace(result, retry_delay_seconds=delay_seconds)


def execute_job_and_refresh(engine: Engine, job: QueuedJob) -> IngestResult:
    """Execute `job` in one transaction, then refresh the cross-entry findings if that is due.

    The last jobs in the queue refresh them, so that an empty queue implies an up-to-date archive.
    """
    result = run_task_in_transaction(engine, execute_job, job, partial(_fetch_job_data, job))
    with open_transaction(engine.execution_options(isolation_level="AUTOCOMMIT")) as connection:
        if job.id % _JOBS_PER_CROSS_ENTRY_REFRESH and connection.scalar(
            load_query("queue_has_ready_job")
        ):
            return result
    refresh_result = run_task_in_transaction(engine, execute_job, CrossEntryRefreshTask())
    return refresh_result if refresh_result.status == "failed" != result.status else result


def execute_job(connection: Connection, job: QueuedJob) -> IngestResult:
    """Run the step of a direct ingest, rescoring or sync that `job` describes."""
    request = IngestRequest.from_json(job.arguments["request"])
    if job.task == "sync":
        return _execute_sync_job(connection, job, request)
    if job.task == "score":
        results.vacuum_tables(connection.engine)
        return rescore_entry(connection, job.entry, request.build_scoring_plan(connection))
    files = job_queue.dequeue_job_files(connection, job) if job.has_files else None
    if job.has_files and not files:  # an earlier attempt stored them
        return IngestResult("unchanged", job.entry)
    if job.task == "download":
        return _execute_download_job(connection, job, files, request)
    assert files
    path = PurePath(job.arguments["path"])
    options = request.to_storage_options(request.build_scoring_plan(connection))
    if job.task == "report":
        return store_validation_report(connection, files[0], path, options.name)
    return store_structure_file(connection, files[0], path, options)


def _fetch_job_data(job: QueuedJob, engine: Engine, stored: IngestResult) -> IngestResult:
    """Apply --density to the entry that `job` has `stored`, if the job has that option."""
    request = IngestRequest.from_json(job.arguments["request"])
    if not request.density or job.task not in ("file", "download"):
        return stored
    is_sync = job.arguments.get("modified") is not None
    return add_deposited_fit(engine, stored, request, is_sync=is_sync)


def _execute_download_job(
    connection: Connection, job: QueuedJob, attached_files: JobFiles | None, request: IngestRequest
) -> IngestResult:
    """Store the entry of `job` from `attached_files` or the mirror, and record it as synced."""
    if attached_files:
        files = EntryFiles(*attached_files, job.arguments["attached"])
    else:
        files = open_mirror(str(request.mirror)).fetch_entry(
            job.entry, validation=request.validation
        )
    # Built after the fetch, so that no transaction is open during the download.
    options = request.to_storage_options(request.build_scoring_plan(connection))
    result = store_deposited_entry(connection, job.entry, files, options)
    modified_time = job.arguments["modified"]
    if modified_time is None:
        return result
    # A mirror may have the new inventory before the new file. The next sync then retries.
    if result.status == "unchanged" and files.modified:
        modified_time = min(modified_time, int(files.modified) + _CLOCK_TOLERANCE_SECONDS)
    sync_state.record_synced_entry(connection, job.entry, modified_time, request.validation)
    return result


def _execute_sync_job(
    connection: Connection, job: QueuedJob, request: IngestRequest
) -> IngestResult:
    changes = sync_archive(connection.engine, request, job.arguments["dataset"], dry_run=False)
    if failures := changes.results.failures:
        return IngestResult("failed", message=f"{len(failures)} not read; {failures[0].message}")
    return IngestResult("queued", message=f"sync: {changes}")
