"""Assess many models in parallel, with one summary row per model."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any

from valdb import qmeanbrane
from valdb.api.contours import resolve_contours
from valdb.api.targets import (
    ModelTarget,
    apply_selected_contours,
    expand_targets,
    open_archive_if_present,
    read_input_file,
    resolve_report,
)
from valdb.checks.experimental_data import ExperimentalData
from valdb.checks.registry import preload_implementations
from valdb.errors import ValdbError
from valdb.formats.component_dictionary import preload_dictionary
from valdb.formats.restraints import exclude_dictionaries, load_restraints
from valdb.ingest.input_files import InputFile
from valdb.ingest.result import IngestResult
from valdb.report.assessment import assess
from valdb.report.summary import SummaryRow, build_failed_row, build_summary_row
from valdb.runtime.processes import count_available_cores, map_in_subprocesses

if TYPE_CHECKING:
    from valdb.api.archive import Archive


def assess_many(
    *models: str | PathLike[str],
    jobs: int | None = None,
    progress: Callable[[SummaryRow, int], None] | None = None,
    **options: Any,
) -> list[SummaryRow]:
    """Check many models in parallel, and store nothing.

    Args:
        models: Files, directories, zip files or names of stored entries.
        jobs: The number of processes; by default, one for each core.
        progress: Called with each completed row and the total row count.
        options: The keywords of `assess`.

    Returns:
        A dictionary for each model, in order, with the columns of `valdb report --format json`. A
        model that fails has the `status` "failed" and a `reason`.
    """
    inspect.signature(assess).bind(None, **options)  # raises TypeError for an unknown keyword
    qmeanbrane.load_model(options.get("model"))  # rejects an invalid model once, not per row
    options["restraints"] = load_restraints(options.get("restraints"))
    options["contours"] = resolve_contours(options.get("contours"))
    model_sources = exclude_dictionaries(models, options["restraints"])
    targets = expand_targets(fspath(model) for model in model_sources)
    if data := ExperimentalData.find_in_options(options):
        data.require_one_model(len(targets))
    rows = {}
    for target, row in _iter_summary_rows(targets, jobs or count_available_cores(), options):
        rows[target] = row
        if progress:
            progress(row, len(targets))
    return [rows[target] for target in targets]


def _iter_summary_rows(
    inputs: Iterable[ModelTarget | IngestResult], jobs: int, options: dict[str, Any]
) -> Iterator[tuple[ModelTarget | IngestResult, SummaryRow]]:
    """Yield each of `inputs` with its row, in order of completion."""
    targets = []
    for target in inputs:
        if isinstance(target, IngestResult):
            yield target, build_failed_row(str(target.source), str(target.message))
        else:
            targets.append(target)
    # The largest first, so that the workers finish together.
    targets.sort(key=lambda target: -target.size_bytes if isinstance(target, InputFile) else 0)
    preload_dictionary()
    preload_implementations()
    with open_archive_if_present() as archive:
        assess_target = partial(_assess_target, archive=archive, options=options)
        for target, row in map_in_subprocesses(assess_target, targets, jobs):
            yield (
                target,
                build_failed_row(str(target), str(row)) if isinstance(row, ValdbError) else row,
            )


def _assess_target(
    target: ModelTarget, archive: "Archive | None", options: dict[str, Any]
) -> SummaryRow:
    if not isinstance(target, InputFile):
        report = resolve_report(target, **options)
    elif archive:
        structure = read_input_file(target).structure
        report = archive.assess(structure, ranked=False, **apply_selected_contours(options))
    else:
        report = assess(read_input_file(target).structure, **options)
    return build_summary_row(str(target), report)
