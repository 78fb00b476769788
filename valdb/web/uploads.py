"""Score an uploaded model, or each model of a zip file, in a separate process."""

import multiprocessing
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any, NamedTuple, TypeVar

from valdb.api.archive import Archive
from valdb.checks.experimental_data import ExperimentalData
from valdb.checks.registry import list_missing_checks
from valdb.errors import DatabaseError, ValdbError, prefix_errors
from valdb.formats import files
from valdb.formats.reading import parse_structure_file
from valdb.ingest.input_files import InputFile, list_structure_files
from valdb.report.metric_rows import list_metric_rows
from valdb.report.rating import Rating, build_rating
from valdb.report.subject import Subject
from valdb.report.summary import SUMMARY_COLUMNS, SummaryRow, build_failed_row, build_summary_row
from valdb.runtime.processes import MemoryLimitError, ProcessPool, TaskTimeoutError
from valdb.web.responses import render_template
from valdb.web.upload_downloads import format_csv, render_model_files
from valdb.web.upload_results import ResultFile, ResultFiles, count_bytes

ResultT = TypeVar("ResultT")

OVER_LIMIT_ADVICE = "Use `valdb report FILE --html OUT`"
_FIELD_OPTION_PATTERN = re.compile(
    r"(?<!\S)--(map|reflections|resolution|contour-level|labels)\b(?: FILE)?"
)

# A fork of the dashboard would inherit its threads' locks and its sockets. Workers are
# forked from a fork server that has neither, and that has loaded the libraries.
_FORK_SERVER_CONTEXT = multiprocessing.get_context("forkserver")
_FORK_SERVER_CONTEXT.set_forkserver_preload(
    [
        __name__,
        "valdb.archive.reference_chains",
        "valdb.report.assessment",
        *(check.implementation.partition(":")[0] for check in list_missing_checks(())),
    ]
)


def rename_options_as_fields(message: str) -> str:
    """Replace each command-line option in `message` that the form has with its field's label."""
    return _FIELD_OPTION_PATTERN.sub(
        lambda match: f"“{match[1].replace('-', ' ').capitalize()}”", message
    )


@dataclass(frozen=True)
class Upload:
    """A model or a zip file, in a temporary file, with the other fields of its form."""

    file: InputFile
    page_path: str
    """The URL path of its result."""
    metadata: dict[str, Any] = field(default_factory=dict)
    """The `method` and `resolution` that override the header's."""
    data: ExperimentalData | None = None
    table_path: str | None = None
    """For one of several models of a zip file, the URL path of their table."""

    def __str__(self) -> str:
        return self.file.relative_path.as_posix()


class _ModelResult(NamedTuple):
    summary: SummaryRow
    files: ResultFiles
    rating: Rating | None = None
    """None if the model could not be checked."""


@dataclass(frozen=True)
class UploadProcessor:
    """The limits on uploads, and the `url` of the archive that uploads are ranked against."""

    url: str
    allow_remote: bool = False
    """If false, accept uploads only from a page that was opened at a loopback address."""
    max_bytes: int = 100_000_000
    """Limit on a zip file, and on a model or reflections before and after decompression."""
    max_map_bytes: int = 1_000_000_000
    """Limit on a map as it is sent. It stays on disk, and only the model's region is read."""
    max_zip_models: int = 50
    timeout_seconds: float = 120
    """Limit on receiving an upload, and again on scoring all of its models."""
    max_memory_bytes: int = 2_000_000_000
    """Limit on the resident memory of each scoring process."""
    max_concurrent: int = 2
    result_lifetime_seconds: float = 12 * 3600
    max_result_bytes: int = 250_000_000
    """Limit on the compressed size of all results together."""

    def check_upload(self, upload: Upload) -> ResultFiles:
        """Return the pages and downloads of `upload`, or raise `ValdbError`."""
        deadline = time.monotonic() + self.timeout_seconds
        models = [upload.file]
        if files.is_zip_file(upload.file.path):
            with ProcessPool(self._list_zip_models, context=_FORK_SERVER_CONTEXT) as listing_pool:
                models = self._run_within_limits(listing_pool, upload, deadline)
        with ProcessPool(self._check_model, context=_FORK_SERVER_CONTEXT) as pool:

            def check_model(model: Upload, available_bytes: int) -> _ModelResult:
                result = self._run_within_limits(pool, model, deadline)
                if count_bytes(result.files) > available_bytes:
                    limit = f"{self.max_result_bytes / 1e6:g} MB for results"
                    raise ValdbError(f"{model}: over the limit of {limit}. {OVER_LIMIT_ADVICE}.")
                return result

            if len(models) == 1:
                return check_model(replace(upload, file=models[0]), self.max_result_bytes).files
            return self._check_zip_models(upload, models, check_model)

    def _check_zip_models(
        self,
        upload: Upload,
        models: list[InputFile],
        check_model: Callable[[Upload, int], _ModelResult],
    ) -> ResultFiles:
        """Return the files of each of `models`, and their table, where a failure is a row."""
        result_files: dict[str, ResultFile] = {}
        results = {}
        for number, file in enumerate(models, 1):
            page_path = f"{upload.page_path}/{number}"
            model = replace(upload, file=file, page_path=page_path, table_path=upload.page_path)
            try:
                result = check_model(model, self.max_result_bytes - count_bytes(result_files))
            except DatabaseError:
                raise
            except ValdbError as error:
                message = rename_options_as_fields(str(error))
                result = _ModelResult(build_failed_row(str(model), message), {})
            results[page_path] = result
            result_files |= result.files
        csv_path = f"{upload.page_path}/summary"
        csv = format_csv(SUMMARY_COLUMNS, ([*row.summary.values()] for row in results.values()))
        page = render_template(
            "checked_zip.html", name=str(upload), results=results, csv_path=csv_path, uploads=self
        )
        return result_files | {
            upload.page_path: ResultFile.from_text(page),
            csv_path: ResultFile.from_text(csv, "text/csv", f"{PurePath(str(upload)).stem}.csv"),
        }

    def _run_within_limits(
        self, pool: ProcessPool[Upload, ResultT], upload: Upload, deadline: float
    ) -> ResultT:
        """Return the result of `pool` for `upload`. `deadline` is a `time.monotonic` value."""
        limit = f"{self.timeout_seconds:g} s"
        if (timeout := deadline - time.monotonic()) > 0:
            try:
                return pool.run(
                    upload, timeout_seconds=timeout, max_memory_bytes=self.max_memory_bytes
                ).get_result()
            except MemoryLimitError:
                limit = f"{self.max_memory_bytes / 1e9:g} GB of memory"
            except TaskTimeoutError:
                pass
        raise ValdbError(f"{upload}: not scored within the limit of {limit}. {OVER_LIMIT_ADVICE}.")

    def _list_zip_models(self, upload: Upload) -> list[InputFile]:
        """Return the models in the zip file `upload`. Run in a worker: it decompresses members."""
        files.MAX_FILE_BYTES = self.max_bytes  # this process serves no other request
        models = []
        for item in list_structure_files(upload.file.path):
            if not isinstance(item, InputFile):
                raise ValdbError(item.message)
            models.append(item)
        if len(models) > self.max_zip_models:
            raise ValdbError(
                f"{upload}: its {len(models):,} models are over the limit of "
                f"{self.max_zip_models}. Use `valdb report FILE`."
            )
        if upload.data and len(models) > 1:
            raise ValdbError(
                f"{upload}: it has {len(models)} models, and a map or reflections belong to one. "
                "Send that model alone."
            )
        return models

    def _check_model(self, upload: Upload) -> _ModelResult:
        """Score and render the model `upload`. Run in a worker."""
        files.MAX_FILE_BYTES = self.max_bytes
        with prefix_errors(upload):
            file = parse_structure_file(upload.file.read_content(), upload.file.relative_path)
        metadata = replace(file.structure.metadata, **upload.metadata)
        file = file._replace(structure=replace(file.structure, metadata=metadata))
        with Archive(self.url) as archive:
            report = archive.assess(
                file.structure, **(upload.data.to_options() if upload.data else {})
            )
        subject = Subject(report, file.content, file)
        return _ModelResult(
            build_summary_row(str(upload), report),
            render_model_files(subject, upload.page_path, upload=upload, uploads=self),
            build_rating(report, list_metric_rows(report)),
        )
