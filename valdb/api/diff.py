"""Resolve the two models of a diff: files, entries, or versions of entries as NAME@2."""

from os import PathLike, fspath
from typing import Any

from valdb.api.targets import open_archive_for_entry, open_archive_if_present, read_input_file
from valdb.archive import entry_rows
from valdb.formats.files import sanitize_text
from valdb.ingest.input_files import find_input_file
from valdb.postgres.queries import AnyConnection
from valdb.report.assessment import assess
from valdb.report.diff import ModelDiff, build_diff
from valdb.report.diff_archive import ModelFile, diff_with_archive
from valdb.runtime.processes import count_available_cores, run_in_subprocess
from valdb.structure.structure import Structure


def diff_targets(old: str, new: str, **options: Any) -> ModelDiff:
    """Return the diff of two files or entries, with the archive's parameters if there is one."""
    first, second = read_diff_target(old), read_diff_target(new)
    options["jobs"] = count_available_cores()
    if isinstance(first, str) or isinstance(second, str):
        with open_archive_for_entry(old if isinstance(first, str) else new, None) as archive:
            return archive.diff(first, second, **options)
    with open_archive_if_present() as optional_archive:
        if optional_archive:
            return optional_archive.diff(first, second, **options)
    reports = assess(first.structure, **options), assess(second.structure, **options)
    return build_diff(reports, (first.structure, second.structure), (old, new))


def read_diff_target(target: ModelFile | Structure | str | PathLike[str]) -> ModelFile | str:
    """Return the model that `target` is or names as a file, or else `target` as an entry name."""
    if isinstance(target, ModelFile):
        return target
    if isinstance(target, Structure):
        return ModelFile(target.name, target)
    name = fspath(target)
    if file := find_input_file(name):
        return ModelFile(name, run_in_subprocess(read_input_file, file).structure)
    return name


def diff_in_archive(
    connection: AnyConnection, old: ModelFile | str, new: ModelFile | str, **options: Any
) -> ModelDiff:
    """Return the diff of `old` and `new`, of which a string names an entry or a version."""
    sources = (
        target
        if isinstance(target, ModelFile)
        else entry_rows.resolve_entry(connection, sanitize_text(target))
        for target in (old, new)
    )
    return diff_with_archive(connection, *sources, **options)
