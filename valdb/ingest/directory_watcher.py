"""Ingest files as they appear in a directory, once they are completely written."""

import logging
import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import watchfiles

from valdb.errors import OutageError, ValdbError
from valdb.formats.files import GZIP_MAGIC, decode_text
from valdb.ingest.input_files import EMPTY_DIRECTORY_MESSAGE, InputFile, is_input_file
from valdb.ingest.pipeline import IngestPipeline
from valdb.ingest.result import IngestResult, IngestResultList, ProgressCallback

DEBOUNCE_SECONDS = 2.0
# For a file with no end marker, whose writer may only have paused.
INCOMPLETE_FILE_DEBOUNCE_SECONDS = 30.0
_RESCAN_INTERVAL_SECONDS = 30.0  # network file systems send no change events
_SCAN_BACKOFF_FACTOR = 20  # minimum delay between scans, as a multiple of the scan duration
_POLL_INTERVAL_MILLISECONDS = 250

_END_OF_FILE_MARKERS = ("END", "#", "</wwPDB-validation-information>")
# Not reported as a failure: the file is retried when it is stable again.
_FILE_CHANGED_MESSAGE = "it changed while it was read."

_FileSignature = tuple[int, int, int]

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _StableFile(InputFile):
    """An input file that is read only if its `signature` has not changed."""

    signature: _FileSignature | None

    def read_content(self) -> bytes:
        content = super().read_content()
        if _get_file_signature(self.path) != self.signature:
            raise ValdbError(_FILE_CHANGED_MESSAGE)
        return content


@dataclass
class _FileState:
    signature: _FileSignature | None
    unchanged_since: float
    has_end_marker: bool | None = None
    is_ingested: bool = False


def watch_directories(
    pipeline: IngestPipeline, directories: list[Path], progress: ProgressCallback | None
) -> IngestResultList:
    """Ingest the existing and new files in `directories` until `KeyboardInterrupt`."""
    pipeline.reject_name_option()
    for directory in directories:
        if not directory.is_dir():
            raise ValdbError(f"{directory}: not a directory. --watch requires directories.")
    pipeline.build_scoring_plan()  # rejects invalid options before watching starts
    results, watcher = IngestResultList(), _DirectoryWatcher(pipeline, directories)
    with suppress(KeyboardInterrupt):
        for result in watcher.iter_results():
            results.append(result)
            if progress:
                progress(result, len(results))
    pipeline.record_unmatched_rows(results, watcher.files, [])
    return results


class _DirectoryWatcher:
    def __init__(self, pipeline: IngestPipeline, directories: list[Path]) -> None:
        self.pipeline, self.directories = pipeline, directories
        self.files: list[InputFile] = []
        self.file_states: dict[Path, _FileState] = {}
        self.rejections: list[IngestResult] = []

    def iter_results(self) -> Iterator[IngestResult]:
        pending_files: list[InputFile] = []
        next_scan_time = backoff_until = 0.0
        for changes in watchfiles.watch(
            *self.directories,
            watch_filter=None,
            rust_timeout=_POLL_INTERVAL_MILLISECONDS,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        ):
            if any(_is_relevant_change(*change) for change in changes):
                next_scan_time = min(next_scan_time, backoff_until)
            if (start_time := time.monotonic()) >= next_scan_time:
                yield from self._scan_directories()
                pending_files, end_time = self.files, time.monotonic()
                next_scan_time, backoff_until = (
                    end_time + _RESCAN_INTERVAL_SECONDS,
                    end_time + _SCAN_BACKOFF_FACTOR * (end_time - start_time),
                )
            pending_files = [
                file for file in pending_files if not self.file_states[file.path].is_ingested
            ]
            stable_files = [file for file in pending_files if self._is_stable(file)]
            open_paths = _list_files_open_for_writing() if stable_files else set()
            if ready_files := [
                file for file in stable_files if str(file.path.resolve()) not in open_paths
            ]:
                yield from self._ingest_files(ready_files)

    def _scan_directories(self) -> Iterator[IngestResult]:
        """Update the file list, and yield the rejections that the previous scan did not have."""
        self.files, rejections = self.pipeline.find_files(self.directories)
        for result in rejections:
            if result not in self.rejections and not str(result.message).endswith(
                EMPTY_DIRECTORY_MESSAGE
            ):
                yield result
        self.rejections = rejections
        self.file_states = {file.path: self._get_file_state(file) for file in self.files}

    def _get_file_state(self, file: InputFile) -> _FileState:
        signature, previous_state = _get_file_signature(file.path), self.file_states.get(file.path)
        if previous_state and previous_state.signature == signature:
            return previous_state
        return _FileState(signature, time.monotonic())

    def _is_stable(self, file: InputFile) -> bool:
        """Return whether `file` has been unchanged for its debounce interval."""
        state = self.file_states[file.path] = self._get_file_state(file)
        unchanged_seconds = time.monotonic() - state.unchanged_since
        if unchanged_seconds < DEBOUNCE_SECONDS:
            return False
        if state.has_end_marker is None:
            state.has_end_marker = _has_end_marker(file)
        return state.has_end_marker or unchanged_seconds >= INCOMPLETE_FILE_DEBOUNCE_SECONDS

    def _ingest_files(self, ready_files: list[InputFile]) -> Iterator[IngestResult]:
        """Ingest `ready_files`, and retry validation reports that arrived before them."""
        names = {file.candidate_entry_names[0] for file in ready_files}
        directories = {file.path.parent for file in ready_files}
        reports = [
            file
            for file in self.files
            if file.is_validation_report
            and self.file_states[file.path].is_ingested
            and (
                file.path.parent in directories
                if file.is_depositor_report
                else file.candidate_entry_names[0] in names
            )
        ]
        stable_files: list[InputFile] = [
            _StableFile(
                file.path,
                file.relative_path,
                file.size_bytes,
                self.file_states[file.path].signature,
            )
            for file in ready_files + reports
        ]
        try:
            for result in self.pipeline.store_inputs(stable_files, []):
                if not str(result.message).endswith(_FILE_CHANGED_MESSAGE):
                    yield result
        except OutageError as error:
            _logger.warning("%s Waiting for it.", error)
            time.sleep(DEBOUNCE_SECONDS)
            return
        for file in ready_files:
            self.file_states[file.path].is_ingested = True


def _is_relevant_change(change: watchfiles.Change, path: str) -> bool:
    """Return whether `change` adds a directory or affects an input file.

    This is not a `watch_filter`, because watchfiles yields nothing while all changes are filtered
    out.
    """
    is_new_directory = change == watchfiles.Change.added and os.path.isdir(path)  # noqa: PTH112
    return is_new_directory or is_input_file(Path(path).name)


def _get_file_signature(path: Path) -> _FileSignature | None:
    """Return the inode, size and modification time of `path`, or None on an `OSError`."""
    with suppress(OSError):
        file_stat = path.stat()
        return file_stat.st_ino, file_stat.st_size, file_stat.st_mtime_ns
    return None


def _list_files_open_for_writing() -> set[str]:
    """Return the paths that /proc shows open for writing: this user's, or all users' for root."""
    paths = set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            for link in (process / "fd").iterdir():
                with suppress(OSError):
                    if link.lstat().st_mode & stat.S_IWUSR:
                        paths.add(str(link.readlink()))
    return paths


def _has_end_marker(file: InputFile) -> bool:
    """Return whether `file` is a complete gzip stream or ends with an end-of-file marker."""
    try:
        content = file.read_content()
        text = decode_text(content)
    except (ValdbError, OSError):
        return False
    return (
        content.startswith(GZIP_MAGIC) or text.rstrip().rpartition("\n")[2] in _END_OF_FILE_MARKERS
    )
