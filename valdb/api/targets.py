"""Resolve a target that a user names: the file of that name if it exists, or else the entry.

What only a file needs is imported in functions, so that a report on an entry starts quickly.
"""

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, Any

import valdb
from valdb.errors import DatabaseError, NotFoundError, ValdbError, prefix_errors
from valdb.formats.files import STRUCTURE_EXTENSION_PATTERN, is_zip_file
from valdb.ingest.input_files import InputFile, find_input_file, list_structure_files
from valdb.ingest.result import IngestResult
from valdb.postgres.home import HomeDirectory, is_archive_present
from valdb.report.model import Report
from valdb.structure.structure import Structure

if TYPE_CHECKING:
    from valdb.formats.reading import StructureFile
    from valdb.report.subject import Subject

ModelTarget = str | InputFile
"""A path or entry name as the user typed it, or a file listed from a directory or zip file."""

_logger = logging.getLogger(__name__)


def resolve_subject(
    target: ModelTarget, version: int | None = None, jobs: int | None = None, **options: Any
) -> "Subject":
    """Return the report on `target` with its source file. `options` are those of `valdb.assess`.

    A file is checked in up to `jobs` processes; by default, one for each core.
    """
    if input_file := _resolve_input_file(target, version):
        return _assess_input_file(input_file, jobs, options)
    with open_archive_for_entry(str(target), version) as archive:
        return archive.subject(str(target), version=version, **options)


def resolve_report(
    target: str, version: int | None = None, jobs: int | None = None, **options: Any
) -> Report:
    """Return the report on `target`, without loading a stored entry's source file."""
    if file := _resolve_input_file(target, version):
        return _assess_input_file(file, jobs, options).report
    with open_archive_for_entry(target, version) as archive:
        return archive.report(target, version=version, **options)


def resolve_structure(target: str) -> Structure:
    """Return the structure of `target`, without running any check."""
    if file := find_input_file(target):
        from valdb.runtime.processes import run_in_subprocess

        return run_in_subprocess(read_input_file, file).structure
    with open_archive_for_entry(target, None) as archive:
        return archive.load_structure(target)


def read_input_file(file: InputFile) -> "StructureFile":
    """Parse `file` in this process. An error message starts with the name of `file`."""
    from valdb.formats.reading import parse_structure_file

    with prefix_errors(file):
        return parse_structure_file(file.read_content(), file.relative_path)


def apply_selected_contours(options: dict[str, Any]) -> dict[str, Any]:
    """Return `options` for a file, whose default is the selected contours before the archive's."""
    from valdb.archive.installed_contours import load_selected_contours

    if options.get("contours") is not None:
        return options
    return options | {"contours": load_selected_contours()}


def is_model_collection(target: str) -> bool:
    """Return whether `target` is a zip file, or a directory whose name no stored entry has."""
    if not os.path.isdir(target):  # noqa: PTH112
        return is_zip_file(target)
    with suppress(NotFoundError, DatabaseError), open_archive_for_entry(target, None) as archive:
        return not archive.has_entry(target)
    return True


def expand_targets(targets: Iterable[str]) -> list[ModelTarget | IngestResult]:
    """Replace each directory and zip file in `targets` by its files, or by a failed result."""
    expanded_targets: list[ModelTarget | IngestResult] = []
    for target in targets:
        try:
            is_collection = is_model_collection(target)
            expanded_targets += (
                list_structure_files(Path(target))
                if is_collection
                else [find_input_file(target) or target]
            )
        except ValdbError as error:
            expanded_targets.append(IngestResult.from_error(target, error))
    return expanded_targets


@contextmanager
def open_archive_if_present() -> Iterator["valdb.Archive | None"]:
    """Yield the archive, or None. No connection is open, so forked workers can use the archive."""
    archive = None
    with ExitStack() as stack:
        if is_archive_present():
            with _suppress_database_error():
                archive = stack.enter_context(valdb.Archive())
                archive.close()
        yield archive


def _resolve_input_file(target: ModelTarget, version: int | None) -> InputFile | None:
    """Return the file that `target` names, or None. A `version` always refers to an entry."""
    if isinstance(target, InputFile):
        return target
    return find_input_file(target) if version is None else None


@contextmanager
def open_archive_for_entry(target: str, version: int | None) -> Iterator["valdb.Archive"]:
    """Yield the archive. A `NotFoundError` mentions the file too if `target` is a file name."""
    try:
        if not is_archive_present():
            raise NotFoundError(
                f"{target}: no such entry: {HomeDirectory.from_environment().path} holds no "
                "archive that you can read. Run `valdb ingest`, or check VALDB_HOME."
            )
        with valdb.Archive() as archive:
            yield archive
    except NotFoundError:
        if version is None and os.path.isdir(target):  # noqa: PTH112
            raise NotFoundError(f"{target}: this is a directory. Give one model's file.") from None
        if (
            STRUCTURE_EXTENSION_PATTERN.search(target) or target.lower().endswith(".zip")
        ) and version is None:
            raise NotFoundError(f"{target}: no such file, and no entry of that name.") from None
        raise


@contextmanager
def _suppress_database_error() -> Iterator[None]:
    try:
        yield
    except DatabaseError as error:
        _logger.warning("Using the shipped reference, without peers: %s", error)


def _assess_input_file(
    input_file: InputFile, jobs: int | None, options: dict[str, Any]
) -> "Subject":
    """Parse `input_file` in a subprocess, where a parser crash does no harm, and assess it."""
    from valdb.formats.component_dictionary import preload_dictionary
    from valdb.runtime.processes import count_available_cores, start_in_subprocess

    # On the first run, the dictionary is indexed while kernels compile.
    with start_in_subprocess(lambda _: preload_dictionary(), None):
        with start_in_subprocess(read_input_file, input_file) as wait_for_file:
            with _preload_shipped_tables():
                from valdb.runtime.jit import initialize_numba

                initialize_numba()
            file = wait_for_file()
        report = _assess_file(file, jobs=jobs or count_available_cores(), **options)
    from valdb.report.subject import Subject

    return Subject(report, file.content, file)


@contextmanager
def _preload_shipped_tables() -> Iterator[None]:
    """Decompress and hash the shipped tables in a thread, mostly without the GIL. Do not fork."""
    from valdb.qmeanbrane.parameters import load_model
    from valdb.stereochemistry.contours import load_default_contours

    thread = Thread(target=lambda: (load_model().parameters, load_default_contours().name))
    thread.start()
    try:
        yield
    finally:
        thread.join()


def _assess_file(file: "StructureFile", **options: Any) -> Report:
    """Assess `file` with the archive's reference if it is available, or else the shipped one."""
    options = apply_selected_contours(options)
    if is_archive_present():
        with _suppress_database_error(), valdb.Archive() as archive:
            return archive.assess(file.structure, **options)
    return valdb.assess(file.structure, **options)
