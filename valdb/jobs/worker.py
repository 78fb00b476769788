"""A Procrastinate worker that survives database outages and retries dead workers' jobs."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast, get_args

import procrastinate
from procrastinate.exceptions import ConnectorException
from procrastinate.jobs import Status
from psycopg import OperationalError
from psycopg.errors import InsufficientPrivilege, RaiseException

from valdb.checks.registry import preload_implementations
from valdb.errors import DatabaseError, OutageError
from valdb.formats.component_dictionary import preload_dictionary
from valdb.formats.files import sanitize_text
from valdb.ingest.result import IngestResult
from valdb.ingest.wwpdb.mirror import MAX_CONNECTIONS
from valdb.jobs import job_queue, tasks
from valdb.jobs.job_queue import HEARTBEAT_TIMEOUT_SECONDS, QueuedJob, TaskName
from valdb.postgres.connection import make_engine, open_transaction
from valdb.postgres.urls import build_conninfo
from valdb.runtime.processes import ProcessPool, count_available_cores

# The PDB changes on Wednesdays at 00:00 UTC. Procrastinate reads this in UTC, in any time zone.
WEEKLY_SYNC_CRON = "0 3 * * 3"
OUTAGE_RETRY_DELAY_SECONDS = 2.0
MAX_JOBS_PER_PROCESS = 500  # the heap of a process grows over thousands of entries

_POLL_INTERVAL_SECONDS = 0.25
_DUE_JOB_WINDOW_SECONDS = 20.0  # --until-empty waits for no job that is due later
_SECONDS_PER_WEEK = 7 * 24 * 3600

_logger = logging.getLogger(__name__)
logging.getLogger("procrastinate").addHandler(logging.NullHandler())
logging.getLogger("psycopg.pool").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class WorkerSettings:
    """The options of `valdb worker`. `lost_after` is the heartbeat timeout in seconds."""

    jobs: int | None = None
    until_empty: bool = False
    lost_after: float = HEARTBEAT_TIMEOUT_SECONDS
    weekly_sync: dict[str, Any] | None = None
    """The arguments of the weekly sync job, if one is to be scheduled."""


def run_worker(
    url: str, settings: WorkerSettings, on_result: Callable[[IngestResult], None]
) -> None:
    """Run queued jobs from the archive at `url`, and call `on_result` with each result.

    After one KeyboardInterrupt the running jobs finish. A second returns them to the queue.
    """
    preload_dictionary()
    preload_implementations()
    worker = _QueueWorker(url, settings, on_result)
    # In a thread, since a notebook already runs an event loop in this one.
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(asyncio.run, worker.run())
        try:
            future.result()
        except KeyboardInterrupt:
            worker.is_stopping = True
            try:
                future.result()
            except KeyboardInterrupt:
                worker.process_pool.kill_busy_workers()
            raise


class _ErrorRecordingConnector(procrastinate.PsycopgConnector):
    """A connector that records a failed write in `error`, so that the worker can register again.

    Procrastinate continues when it cannot write that a job has ended. That job would count as
    running for as long as its worker's heartbeat lasts.
    """

    error: ConnectorException | None = None

    async def execute_query_async(self, query: Any, **arguments: Any) -> None:
        try:
            await super().execute_query_async(query, **arguments)
        except ConnectorException as error:
            if not isinstance(error.__cause__, RaiseException):  # another worker ended it first
                self.error = error


class _QueueWorker:
    """The state of one `run_worker` call."""

    def __init__(
        self, url: str, settings: WorkerSettings, on_result: Callable[[IngestResult], None]
    ) -> None:
        self.url, self.settings, self.on_result = url, settings, on_result
        self.engine = make_engine(url)
        self.process_pool = ProcessPool(
            partial(tasks.execute_job_and_refresh, self.engine),
            finalizer=self.engine.dispose,
            max_tasks_per_worker=MAX_JOBS_PER_PROCESS,
        )
        self.download_semaphore = asyncio.Semaphore(MAX_CONNECTIONS)
        self.is_stopping = False
        self.last_outage_message: str | None = None

    async def run(self) -> None:
        """Run jobs until `is_stopping` is set, and reconnect after each outage."""
        try:
            while not self.is_stopping:
                try:
                    await self._run_until_outage()
                except OutageError as error:
                    await self._wait_for_server(error)
                except (ConnectorException, OperationalError) as error:
                    cause = str(error.__cause__ or error).partition("\n")[0].rstrip(".")
                    if isinstance(error.__cause__, InsufficientPrivilege):
                        raise DatabaseError(f"database: {cause}.") from error
                    await self._wait_for_server(OutageError(f"database: {cause}."))
        finally:
            self.process_pool.close()
            self.engine.dispose()

    async def _run_until_outage(self) -> None:
        self._has_due_jobs()  # raises at once during an outage, with the cause
        self.last_outage_message = None
        connector = _ErrorRecordingConnector(
            conninfo=build_conninfo(self.url),
            kwargs={"autocommit": True, "prepare_threshold": None},  # for PgBouncer
            min_size=1,
            timeout=self.settings.lost_after / 2,
        )
        async with self._create_app(connector).open_async() as app:
            worker_task = asyncio.create_task(app.run_worker_async())
            try:
                await self._watch_worker_task(app, connector, worker_task)
            finally:
                worker_task.cancel()  # Procrastinate then waits for the running jobs
                with suppress(asyncio.CancelledError):
                    await worker_task

    def _create_app(self, connector: _ErrorRecordingConnector) -> procrastinate.App:
        app = procrastinate.App(
            connector=connector,
            periodic_defaults={"max_delay": _SECONDS_PER_WEEK},
            worker_defaults={
                "concurrency": self.settings.jobs or count_available_cores(),
                "delete_jobs": "successful",
                "listen_notify": False,  # LISTEN does not pass through PgBouncer
                "install_signal_handlers": False,
                "fetch_job_polling_interval": _POLL_INTERVAL_SECONDS,
                "update_heartbeat_interval": self.settings.lost_after / 6,
                "stalled_worker_timeout": self.settings.lost_after,
            },
        )
        for task in get_args(TaskName):
            app.task(name=task, pass_context=True, retry=tasks.DelayedRetryStrategy())(
                self._run_job
            )
        if arguments := self.settings.weekly_sync:
            schedule = {
                "cron": WEEKLY_SYNC_CRON,
                "lock": "sync",
                "priority": 1,
                "task_kwargs": {**arguments},
            }
            app.periodic(periodic_id=arguments["dataset"] or "", **schedule)(app.tasks["sync"])  # type: ignore[arg-type]
        return app

    async def _watch_worker_task(
        self,
        app: procrastinate.App,
        connector: _ErrorRecordingConnector,
        worker_task: asyncio.Task[None],
    ) -> None:
        """Poll for errors, stalled jobs and an empty queue while `worker_task` runs."""
        clock, next_check_time = asyncio.get_running_loop().time, 0.0
        while not (self.is_stopping or worker_task.done()):
            await asyncio.wait([worker_task], timeout=_POLL_INTERVAL_SECONDS)
            if connector.error:
                raise connector.error
            if clock() > next_check_time:
                await self._retry_stalled_jobs(app)
                next_check_time = clock() + self.settings.lost_after / 6
            if self.settings.until_empty and not self._has_due_jobs():
                self.is_stopping = True

    async def _retry_stalled_jobs(self, app: procrastinate.App) -> None:
        """Retry or fail the jobs of workers whose heartbeat has timed out."""
        manager = app.job_manager
        for row in await manager.get_stalled_jobs(seconds_since_heartbeat=self.settings.lost_after):
            job = _to_queued_job(row)
            delay_seconds = tasks.compute_retry_delay(job, tasks.KILL_RETRY_DELAY_SECONDS)
            failure = IngestResult.from_error(job, "its worker died or lost the database.")
            self._record_failure(job, replace(failure, retry_delay_seconds=delay_seconds))
            if delay_seconds is None:
                await manager.finish_job(row, Status.FAILED, delete_job=False)
            else:
                await manager.retry_job(row, tasks.build_retry_decision(delay_seconds).retry_at)

    async def _run_job(self, context: procrastinate.JobContext, /, **arguments: Any) -> None:
        """Run the job of `context`. Wait during an outage, since requeuing would use an attempt."""
        job = _to_queued_job(context.job)
        is_download = job.task == "download" and not job.has_files
        is_download |= "density" in job.arguments.get("request", {}) and job.task == "file"
        while True:
            try:
                async with self.download_semaphore if is_download else nullcontext():
                    result = await tasks.run_job_in_pool(self.process_pool, job)
                break
            except OutageError as error:
                await self._wait_for_server(error)
                if self.is_stopping:
                    raise
        if result.status == "failed":
            self._record_failure(job, result)
            raise tasks.JobFailedError(result.retry_delay_seconds)
        self.on_result(result)

    def _record_failure(self, job: QueuedJob, failure: IngestResult) -> None:
        """Store the cause of `failure`. Log it if a retry is due soon, or else report it."""
        cause = sanitize_text((failure.message or "").removeprefix(f"{job}: "))
        with open_transaction(self.engine) as connection:
            job_queue.record_job_failure(connection, job, cause)
        if (
            failure.retry_delay_seconds is not None
            and failure.retry_delay_seconds < _DUE_JOB_WINDOW_SECONDS
        ):
            _logger.warning("%s: %s It will be tried again.", job, cause)
        else:
            self.on_result(failure)

    def _has_due_jobs(self) -> bool:
        with open_transaction(self.engine) as connection:
            return job_queue.has_due_jobs(connection, _DUE_JOB_WINDOW_SECONDS)

    async def _wait_for_server(self, error: OutageError) -> None:
        """Log `error` unless it repeats the previous outage, and sleep before the next attempt."""
        if str(error) != self.last_outage_message:
            self.last_outage_message = str(error)
            _logger.warning("%s Waiting for it.", error)
        await asyncio.sleep(OUTAGE_RETRY_DELAY_SECONDS)


def _to_queued_job(row: procrastinate.jobs.Job) -> QueuedJob:
    task = cast(TaskName, row.task_name)
    return QueuedJob(task, row.lock or "", row.task_kwargs, row.id or 0, row.attempts)
