"""The ingest pipeline: resolve sources to uniquely named inputs, and store them in parallel."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from os import PathLike
from pathlib import Path

from sqlalchemy import Connection, Engine

from valdb.archive import entry_rows, results
from valdb.archive.scoring_plan import ScoringPlan
from valdb.checks.registry import preload_implementations
from valdb.errors import NotFoundError, UsageError, prefix_errors
from valdb.formats.files import ZipMember
from valdb.formats.identifiers import list_candidate_names, parse_id_from_file_name, parse_pdb_id
from valdb.formats.parsing import parse_coordinates
from valdb.ingest.identity import (
    IdentityOptions,
    resolve_entry_name,
    validate_local_name,
    validate_prefix,
)
from valdb.ingest.input_files import InputFile, ZippedInputFile, list_input_files
from valdb.ingest.pool import FollowUp, TaskT, run_database_tasks
from valdb.ingest.result import IngestResult, IngestResultList, ProgressCallback
from valdb.ingest.scoring import list_stale_entries, rescore_entry
from valdb.ingest.spreadsheets import find_unmatched_rows
from valdb.ingest.storage import IngestRequest, StorageOptions, store_structure_file
from valdb.ingest.validation_reports import store_validation_report
from valdb.postgres.connection import open_snapshot
from valdb.runtime.processes import count_available_cores, map_in_subprocesses

_VACUUM_INTERVAL_SECONDS = 0.5


class IngestPipeline:
    def __init__(self, engine: Engine, request: IngestRequest, jobs: int | None = None) -> None:
        self.engine, self.request, self.jobs = engine, request, jobs
        if request.name is not None:
            validate_local_name(request.name)
            if request.pdb or request.prefix:
                raise UsageError("--name cannot be combined with --pdb or --prefix.")
        if request.prefix:
            validate_prefix(request.prefix)
        request.validate_density_options()

    def ingest_sources(
        self, sources: Iterable[str | PathLike[str]], progress: ProgressCallback | None
    ) -> IngestResultList:
        """Store and score `sources`, which are files, directories, zip files or PDB IDs."""
        ids, paths = partition_ids_and_paths(sources)
        files, rejections = self.find_files(paths)
        input_count = len(ids) + len(files) + len(rejections)
        if input_count > 1:
            self.reject_name_option()
        if data := self.request.experimental_data:
            data.require_one_model(input_count - sum(file.is_validation_report for file in files))
        ingest_results = IngestResultList.from_iterable(
            chain(rejections, self.store_inputs(files, ids)), input_count, progress
        )
        self.record_unmatched_rows(ingest_results, files, ids)
        return ingest_results

    def find_files(
        self, paths: Iterable[str | PathLike[str]]
    ) -> tuple[list[InputFile], list[IngestResult]]:
        options = IdentityOptions(pdb=self.request.pdb, metadata=self.request.metadata)
        return collect_input_files(paths, options, self.request.prefix)

    def record_unmatched_rows(
        self, ingest_results: IngestResultList, files: list[InputFile], ids: list[str]
    ) -> None:
        """Set `ingest_results.unmatched_rows` to the --metadata rows that match no input.

        A failed or queued input matches by any of its candidate names.
        """
        if not self.request.metadata:
            return
        stored_names = {result.entry for result in ingest_results if result.status != "queued"}
        unresolved_files = (
            file for file in files if stored_names.isdisjoint(file.candidate_entry_names)
        )
        names = chain(stored_names, ids, *(file.candidate_entry_names for file in unresolved_files))
        input_names = [self.request.name] if self.request.name else names
        ingest_results.unmatched_rows = find_unmatched_rows(self.request.metadata, input_names)

    def reject_name_option(self) -> None:
        """Raise `UsageError` if --name is set. Call this when there are several inputs."""
        if self.request.name is not None:
            raise UsageError("--name names one model. Give it one file, and no --watch.")

    def store_inputs(self, files: list[InputFile], ids: list[str]) -> Iterator[IngestResult]:
        """Store `files` and download `ids`. Validation reports need their entries, so go last."""
        options = self.request.to_storage_options(self.build_scoring_plan())
        downloads = self._download_entries(ids, options) if ids else ()
        yield from self._store_files(
            [file for file in files if not file.is_validation_report], options
        )
        yield from downloads
        yield from self._store_files([file for file in files if file.is_validation_report], options)

    def score_entries(
        self, names: Iterable[str] | None, progress: ProgressCallback | None
    ) -> IngestResultList:
        """Rescore the stale entries among `names`, or among all entries if `names` is None."""
        scoring = self.build_scoring_plan()
        stored_names: list[str] = []
        resolved_results: list[IngestResult] = []
        with open_snapshot(self.engine) as connection:
            for name in names or ():
                try:
                    stored_names.append(entry_rows.require_entry(connection, name).name)
                except NotFoundError as error:
                    resolved_results.append(IngestResult("failed", message=str(error)))
            stale_names = list_stale_entries(
                connection, scoring, None if names is None else stored_names
            )
        resolved_results += [
            IngestResult("unchanged", name) for name in sorted(set(stored_names) - set(stale_names))
        ]
        scored_results = self._rescore_entries(stale_names, scoring)
        return IngestResultList.from_iterable(
            chain(resolved_results, scored_results),
            len(resolved_results) + len(stale_names),
            progress,
        )

    def build_scoring_plan(self) -> ScoringPlan:
        with open_snapshot(self.engine) as connection:
            return self.request.build_scoring_plan(connection)

    def _rescore_entries(
        self, stale_names: list[str], scoring: ScoringPlan
    ) -> Iterator[IngestResult]:
        task, next_vacuum_time = partial(rescore_entry, scoring=scoring), 0.0
        for result in self._run_tasks(task, stale_names, self.jobs):
            if time.monotonic() > next_vacuum_time:
                results.vacuum_tables(self.engine)
                next_vacuum_time = time.monotonic() + _VACUUM_INTERVAL_SECONDS
            yield result

    def _store_files(
        self, files: list[InputFile], options: StorageOptions
    ) -> Iterator[IngestResult]:
        has_models = not all(file.is_validation_report for file in files)
        task = partial(_store_input_file, options=options)
        follow_up = self._build_density_step() if has_models else None
        return self._run_tasks(task, files, self.jobs, follow_up)

    def _run_tasks(
        self,
        function: Callable[[Connection, TaskT], IngestResult],
        tasks: list[TaskT],
        jobs: int | None,
        follow_up: FollowUp | None = None,
    ) -> Iterator[IngestResult]:
        """Import the requested checks, so that the workers share them, and run `tasks`."""
        preload_implementations(self.request.scores if tasks else ())
        return run_database_tasks(self.engine, function, tasks, jobs, follow_up)

    def _build_density_step(self) -> FollowUp | None:
        """Return the step that --density adds to each stored model, or None without that option."""
        if not self.request.density:
            return None
        from valdb.ingest.wwpdb.deposited_data import add_deposited_fit

        return partial(add_deposited_fit, request=self.request)

    def _download_entries(self, ids: list[str], options: StorageOptions) -> Iterator[IngestResult]:
        from valdb.ingest.wwpdb.mirror import (
            MAX_CONNECTIONS,
            download_entry,
            resolve_mirror_location,
        )

        location = resolve_mirror_location(self.request.mirror)
        validation = self.request.validation
        task = partial(download_entry, location=location, validation=validation, options=options)
        process_count = min(self.jobs or count_available_cores(), MAX_CONNECTIONS)
        return self._run_tasks(task, ids, process_count, self._build_density_step())


def partition_ids_and_paths(
    sources: Iterable[str | PathLike[str]],
) -> tuple[list[str], list[str | PathLike[str]]]:
    """Split `sources` into unique PDB IDs and paths. An existing path takes precedence."""
    ids, paths = {}, []
    for source in sources:
        name = (
            parse_pdb_id(source)
            if isinstance(source, str) and not os.path.lexists(source)
            else None
        )
        if name:
            ids[name] = source
        else:
            paths.append(source)
    return list(ids), paths


def collect_input_files(
    sources: Iterable[str | PathLike[str]], options: IdentityOptions, prefix: str
) -> tuple[list[InputFile], list[IngestResult]]:
    """Return the files in `sources`, largest first to balance the workers, and the rejections."""
    files: dict[tuple[Path, str, ZipMember | None], InputFile] = {}
    rejections: list[IngestResult] = []
    for path in map(Path, sources):
        for item in list_input_files(path):
            if isinstance(item, InputFile):
                file = replace(item, relative_path=prefix / item.relative_path) if prefix else item
                member = file.member if isinstance(file, ZippedInputFile) else None
                files.setdefault((file.path.parent.resolve(), file.path.name, member), file)
            else:
                rejections.append(item)
    name_collisions = _find_name_collisions(list(files.values()), options)
    rejections += [
        IngestResult.from_error(file, message) for file, message in name_collisions.items()
    ]
    accepted = [file for file in files.values() if file not in name_collisions]
    return sorted(accepted, key=lambda file: -file.size_bytes), rejections


def _find_name_collisions(files: list[InputFile], options: IdentityOptions) -> dict[InputFile, str]:
    """Return an error message for each of `files` whose entry name another file shares.

    Headers are parsed only for files that share a candidate name.
    """
    files_by_candidate: defaultdict[str, list[InputFile]] = defaultdict(list)
    for file in files:
        for name in list_candidate_names(file.relative_path):
            files_by_candidate[name].append(file)
    files_by_name: defaultdict[str, list[InputFile]] = defaultdict(list)
    ambiguous_files = dict.fromkeys(
        file for group in files_by_candidate.values() if len(group) > 1 for file in group
    )
    for file, header_result in map_in_subprocesses(_read_header_id, ambiguous_files):
        header_id = header_result if isinstance(header_result, str) else None
        files_by_name[resolve_entry_name(file.relative_path, header_id, options)].append(file)
    return {
        file: f"{file}: it would be stored as {name}, and so would "
        f"{group[file == group[0]]}. Give one of them alone with --name"
        f"{'' if parse_pdb_id(name) else ', or each directory with a --prefix'}."
        for name, group in files_by_name.items()
        if len(group) > 1
        for file in group
    }


def _read_header_id(file: InputFile) -> str | None:
    if not parse_id_from_file_name(file.relative_path.name):
        return None
    with prefix_errors(file):
        return parse_coordinates(file.read_content()).metadata.header_id


def _store_input_file(
    connection: Connection, file: InputFile, options: StorageOptions
) -> IngestResult:
    if file.is_validation_report:
        return store_validation_report(
            connection, file.read_content(), file.relative_path, options.name
        )
    return store_structure_file(connection, file.read_content(), file.relative_path, options)
