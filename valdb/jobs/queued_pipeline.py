"""Queue inputs as jobs. Local files are stored in the database, where any worker can read them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import procrastinate
from procrastinate.exceptions import ConnectorException
from sqlalchemy import Connection, Engine

from valdb.archive.scoring_plan import ScoringPlan
from valdb.errors import ValdbError
from valdb.formats.files import sanitize_text
from valdb.ingest.input_files import InputFile
from valdb.ingest.pipeline import IngestPipeline
from valdb.ingest.result import IngestResult
from valdb.ingest.storage import IngestRequest, StorageOptions
from valdb.ingest.wwpdb.mirror import Mirror, resolve_mirror_location
from valdb.jobs import job_queue
from valdb.jobs.job_queue import JobFiles, QueuedJob
from valdb.postgres.connection import driver, open_transaction

# Limits per transaction, so that an interrupted command keeps the jobs that it has queued.
MAX_BATCH_JOBS = 5000
MAX_BATCH_BYTES = 16_000_000

_JobWithFiles = tuple[QueuedJob, JobFiles | None]


class QueuedPipeline(IngestPipeline):
    """A pipeline that queues each input for the workers, with the result status "queued"."""

    def _rescore_entries(
        self, stale_names: list[str], scoring: ScoringPlan
    ) -> Iterator[IngestResult]:
        arguments = {"request": self.request.to_scoring_request().to_json()}
        return _enqueue_jobs(
            self.engine, ((QueuedJob("score", name, arguments), None) for name in stale_names)
        )

    def _store_files(
        self, files: list[InputFile], options: StorageOptions
    ) -> Iterator[IngestResult]:
        return _enqueue_jobs(self.engine, (_build_file_job(file, self.request) for file in files))

    def _download_entries(self, ids: list[str], options: StorageOptions) -> Iterator[IngestResult]:
        location = resolve_mirror_location(self.request.mirror)
        jobs = build_download_jobs(dict.fromkeys(ids), replace(self.request, mirror=location))
        return enqueue_downloads(self.engine, jobs, Mirror(location))


def enqueue_downloads(
    engine: Engine, jobs: Iterable[QueuedJob], mirror: Mirror
) -> Iterator[IngestResult]:
    """Queue the download `jobs`, with their files if `mirror` is a local directory."""
    return _enqueue_jobs(engine, (_attach_local_files(job, mirror) for job in jobs))


def build_download_jobs(
    modified_times: Mapping[str, int | None], request: IngestRequest
) -> Iterator[QueuedJob]:
    """Yield a job per key of `modified_times`: its inventory time in a sync, or else None."""
    for name, modified_time in modified_times.items():
        arguments = {"request": request.to_json([request.name or name]), "modified": modified_time}
        yield QueuedJob("download", name, arguments)


def _build_file_job(file: InputFile, request: IngestRequest) -> _JobWithFiles | IngestResult:
    """Return the job for `file` with its content, or a failed result if it is unreadable."""
    try:
        content = file.read_content()
    except (ValdbError, OSError) as error:
        return IngestResult.from_error(file, error)
    names = [request.name] if request.name else file.candidate_entry_names
    arguments = {
        "given": sanitize_text(str(file)),
        "path": sanitize_text(str(file.relative_path)),
        "request": (request if request.density else replace(request, mirror=None)).to_json(names),
    }
    task: job_queue.TaskName = "report" if file.is_validation_report else "file"
    return QueuedJob(task, names[0], arguments), (content, None)


def _attach_local_files(job: QueuedJob, mirror: Mirror) -> _JobWithFiles | IngestResult:
    """Return `job` with any files from a local `mirror`, or a failed result if reading fails."""
    if mirror.directory is None:
        return job, None
    try:
        validation = IngestRequest.from_json(job.arguments["request"]).validation
        files = mirror.fetch_entry(job.entry, validation=validation)
    except ValdbError as error:
        return IngestResult.from_error(job, error)
    job_with_files = replace(job, arguments={**job.arguments, "attached": files.modified})
    return job_with_files, (files.content, files.report)


def _enqueue_jobs(
    engine: Engine, inputs: Iterable[_JobWithFiles | IngestResult]
) -> Iterator[IngestResult]:
    """Queue `inputs` in batches. Yield an `IngestResult` among them, a read failure, unchanged."""
    batch: list[_JobWithFiles] = []
    batch_bytes = 0
    for job_input in inputs:
        if isinstance(job_input, IngestResult):
            yield job_input
            continue
        batch.append(job_input)
        batch_bytes += sum(len(file or b"") for file in job_input[1] or ())
        if len(batch) == MAX_BATCH_JOBS or batch_bytes >= MAX_BATCH_BYTES:
            yield from _enqueue_batch(engine, batch)
            batch, batch_bytes = [], 0
    if batch:
        yield from _enqueue_batch(engine, batch)


def _enqueue_batch(engine: Engine, batch: list[_JobWithFiles]) -> list[IngestResult]:
    jobs = [job for job, _ in batch]
    with open_transaction(engine) as connection:
        job_queue.delete_superseded_failed_jobs(connection, jobs)
        inserted_jobs = zip(_defer_jobs(connection, jobs), batch, strict=True)
        job_queue.add_job_files(
            connection, {job_id: files for job_id, (_, files) in inserted_jobs if files}
        )
        job_queue.analyze_job_table(connection)
    return [IngestResult("queued", job.entry, source=str(job)) for job in jobs]


def _defer_jobs(connection: Connection, jobs: list[QueuedJob]) -> list[int]:
    """Insert `jobs` and return their IDs. Duplicates are allowed, since jobs are idempotent."""
    app = procrastinate.App(connector=procrastinate.SyncPsycopgConnector())
    rows = [
        app.configure_task(job.task, lock=job.entry).make_new_job(**job.arguments) for job in jobs
    ]
    try:
        return [row.id or 0 for row in app.job_manager.batch_defer_jobs(rows, driver(connection))]
    except ConnectorException as error:
        raise error.__cause__ or error from None  # psycopg's, for `open_transaction`
