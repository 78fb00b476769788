"""The operations of `valdb.Archive` as a service: sync, workers, status and backups.

Methods import NumPy, SQLAlchemy, httpx and Procrastinate only when called: a query needs none.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from valdb.archive import schema
from valdb.errors import OutageError
from valdb.jobs import job_queue
from valdb.postgres import roles
from valdb.postgres.roles import QuerySessionFactory
from valdb.postgres.sessions import SessionPool, resolve_server_url

if TYPE_CHECKING:
    from sqlalchemy import Engine

    from valdb.ingest.pipeline import IngestPipeline
    from valdb.ingest.result import IngestResult, IngestStatus, ProgressCallback
    from valdb.ingest.storage import IngestRequest
    from valdb.jobs.sync import SyncChanges

AnyPath = str | PathLike[str]


class ArchiveService:
    """The base class of `valdb.Archive`; it owns the database connections."""

    def __init__(self, url: str | None = None) -> None:
        self._url = url or resolve_server_url()
        self._sessions = SessionPool(self._url)
        self._query_sessions = QuerySessionFactory(self._sessions)
        self._engine: Engine | None = None
        schema.require_current_schema(self._sessions)

    @property
    def engine(self) -> Engine:
        """A SQLAlchemy engine for the archive's database, with its owner's privileges."""
        from valdb.postgres.connection import create_pool_engine

        self._engine = self._engine or create_pool_engine(self._sessions)
        return self._engine

    def close(self) -> None:
        """Close the database connections. A later call of another method opens new ones."""
        self._query_sessions.close()
        self._sessions.close()
        if self._engine:
            self._engine.dispose()

    def sync(
        self,
        *,
        mirror: AnyPath | None = None,
        dataset: str | None = None,
        validation: bool = False,
        density: bool = False,
        disk_budget: float | None = None,
        scores: Collection[str] | None = None,
        dry_run: bool = False,
        queue: bool = False,
        jobs: int | None = None,
        progress: ProgressCallback | None = None,
    ) -> SyncChanges:
        """Bring the archive up to date with the PDB, as `valdb sync` does.

        The other keywords are those of `ingest`.

        Args:
            dataset: Sync only the entries on the ID list of this dataset.
            dry_run: Only list the changes.

        Returns:
            The lists `new`, `revised` and `obsolete` of PDB IDs, the count `unchanged`, and the
            `results` of the jobs, as attributes.
        """
        from valdb.ingest.result import IngestResultList
        from valdb.jobs.sync import sync_archive

        request = self._build_sync_request(
            mirror, dataset, scores, validation, density, disk_budget
        )
        changes = sync_archive(self.engine, request, dataset, dry_run=dry_run)
        total_count = len(changes.new) + len(changes.revised)

        def record_result(result: IngestResult) -> None:
            changes.results.append(result)
            if progress:
                progress(result, total_count)

        queue_results, changes.results = changes.results, IngestResultList()
        for result in queue_results if queue else queue_results.failures:
            record_result(result)
        if not (queue or dry_run):
            self._run_worker(record_result, jobs=jobs, until_empty=True)
        return changes

    def work(
        self,
        *,
        jobs: int | None = None,
        until_empty: bool = False,
        lost_after: float = job_queue.HEARTBEAT_TIMEOUT_SECONDS,
        weekly_sync: bool = False,
        mirror: AnyPath | None = None,
        dataset: str | None = None,
        validation: bool = False,
        density: bool = False,
        disk_budget: float | None = None,
        progress: ProgressCallback | None = None,
    ) -> Counter[IngestStatus]:
        """Run queued jobs until KeyboardInterrupt, as `valdb worker` does.

        The other keywords are those of `sync`.

        Args:
            until_empty: Return once no job is due.
            lost_after: The seconds without a heartbeat after which a worker's jobs are retried.
            weekly_sync: Also run a sync each Wednesday.

        Returns:
            A `Counter` of the jobs' results, by status.
        """
        counts: Counter[IngestStatus] = Counter()

        def record_result(result: IngestResult) -> None:
            counts[result.status] += 1
            if progress:
                progress(result, counts.total())

        weekly_arguments = None
        if weekly_sync:
            request = self._build_sync_request(
                mirror, dataset, None, validation, density, disk_budget
            )
            weekly_arguments = {"request": request.to_json(), "dataset": dataset}
        self._run_worker(
            record_result,
            jobs=jobs,
            until_empty=until_empty,
            lost_after=lost_after,
            weekly_sync=weekly_arguments,
        )
        return counts

    def status(self) -> dict[str, Any]:
        """Return the entry counts, stale counts, queue depth, last sync and failed jobs."""
        from valdb.jobs.status import load_archive_status

        with self._sessions.open_snapshot() as connection:
            return load_archive_status(connection)

    def retry_failures(self) -> int:
        """Queue every failed job again, and return the job count."""
        with self._sessions.open_transaction() as connection:
            return job_queue.retry_failed_jobs(connection)

    def forget_failures(self) -> int:
        """Delete the failed jobs and their queued files, and return the job count."""
        with self._sessions.open_transaction() as connection:
            return job_queue.delete_failed_jobs(connection)

    def allow_reader(self, password: str) -> str:
        """Allow the read-only role to log in with `password`, and return the role name."""
        with self._sessions.open_transaction() as connection:
            return roles.allow_reader_login(connection, schema.list_schema_object_names(), password)

    def backup(self, file: AnyPath) -> None:
        """Write a dump of the archive to `file`.

        Raises:
            ValdbError: If `file` exists.
        """
        from valdb.archive.backup import backup_archive

        backup_archive(self._url, Path(file))

    def restore(self, file: AnyPath) -> None:
        """Restore the dump `file` into this archive, and upgrade it if necessary.

        Raises:
            ValdbError: If the archive is not empty, or if other database objects depend on it.
        """
        from valdb.archive.backup import restore_archive

        self.close()
        restore_archive(self._url, Path(file))

    @staticmethod
    def _list_check_names(scores: Collection[str] | None) -> tuple[str, ...]:
        """Return the names in `scores`, which may be one name; for None, those of all checks."""
        from valdb.checks.registry import CHECK_NAMES
        from valdb.ingest.storage import normalize_score_names

        return normalize_score_names(CHECK_NAMES if scores is None else scores)

    def _create_pipeline(
        self, request: IngestRequest, jobs: int | None, queue: bool
    ) -> IngestPipeline:
        from valdb.ingest.pipeline import IngestPipeline

        if not queue:
            return IngestPipeline(self.engine, request, jobs)
        from valdb.jobs.queued_pipeline import QueuedPipeline

        return QueuedPipeline(self.engine, request)

    def _build_sync_request(
        self,
        mirror: AnyPath | None,
        dataset: str | None,
        scores: Collection[str] | None,
        validation: bool,
        density: bool,
        disk_budget: float | None,
    ) -> IngestRequest:
        """Return the request for sync jobs, validated once here rather than by every job."""
        from valdb.archive.datasets import load_dataset_pdb_ids
        from valdb.ingest.storage import IngestRequest
        from valdb.ingest.wwpdb.mirror import resolve_mirror_location
        from valdb.postgres.connection import open_snapshot

        location = resolve_mirror_location(mirror)
        request = IngestRequest(
            self._list_check_names(scores),
            mirror=location,
            validation=validation,
            density=density,
            disk_budget=disk_budget,
        )
        request.validate_density_options()
        with open_snapshot(self.engine) as connection:
            request.build_scoring_plan(connection)
            if dataset is not None:
                load_dataset_pdb_ids(connection, dataset)
        return request

    def _run_worker(self, on_result: Callable[[IngestResult], None], **settings: Any) -> None:
        from valdb.archive.cross_entry_findings import refresh_cross_entry_findings
        from valdb.jobs.worker import WorkerSettings, run_worker

        with suppress(OutageError):  # the worker retries after an outage, and refreshes too
            refresh_cross_entry_findings(self.engine)  # completes an interrupted command
        run_worker(self._url, WorkerSettings(**settings), on_result)
