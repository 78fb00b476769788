"""Diff stored entries and files, with one set of parameters for both models."""

from typing import Any, NamedTuple

from valdb import hbos
from valdb.archive import entry_rows, references
from valdb.archive.installed_contours import load_selected_contours
from valdb.archive.qmeanbrane_models import fetch_qmeanbrane_model
from valdb.archive.restraint_dictionaries import fetch_dictionaries
from valdb.checks.check_input import CheckSettings
from valdb.checks.experimental_data import ExperimentalData
from valdb.checks.registry import CHECKS, DENSITY_CHECK, READING_CHECK
from valdb.errors import NotFoundError
from valdb.formats.restraints import load_restraints
from valdb.postgres.queries import AnyConnection
from valdb.qmeanbrane import load_model
from valdb.report.archive_assessment import assess_with_archive, rescore_subject
from valdb.report.diff import ModelDiff, build_diff, format_version_name
from valdb.report.model import Report
from valdb.report.stored_entries import load_entry_source, load_unranked_report
from valdb.report.subject import Subject
from valdb.structure.structure import Structure


class ModelFile(NamedTuple):
    """A model that is not stored."""

    name: str
    structure: Structure


DiffSource = entry_rows.EntryRow | ModelFile


def diff_with_archive(
    connection: AnyConnection, old: DiffSource, new: DiffSource, **options: Any
) -> ModelDiff:
    """Return the diff of `old` and `new`, both scored with the `options` of `valdb.assess`.

    A stored entry is rescored if its results are of other parameters or check versions.
    """
    options = _complete_options(connection, old, new, options)
    (old_report, old_structure), (new_report, new_structure) = (
        _score_source(connection, source, options) for source in (old, new)
    )
    old_name, new_name = (
        source.name if isinstance(source, ModelFile) else format_version_name(report)
        for source, report in ((old, old_report), (new, new_report))
    )
    return build_diff(
        (old_report, new_report), (old_structure, new_structure), (old_name, new_name)
    )


def diff_with_previous_version(
    connection: AnyConnection, name: str, version: int | None, cutoff: float
) -> ModelDiff:
    """Return the diff that leads to `version` (default: the current one) of entry `name`."""
    new = entry_rows.require_entry(connection, name, version)
    versions = entry_rows.list_entry_versions(connection, new.name)
    if new.version == versions[0]:
        raise NotFoundError(f"{name}: version {new.version} replaced no earlier version.")
    old = entry_rows.require_entry(connection, name, versions[versions.index(new.version) - 1])
    return diff_with_archive(connection, old, new, cutoff=cutoff)


def _complete_options(
    connection: AnyConnection, old: DiffSource, new: DiffSource, options: dict[str, Any]
) -> dict[str, Any]:
    """Return `options` with every parameter set: by default those with which `new` is reported.

    A forced model, a forced membrane class and the dictionaries of either entry apply to both.
    """
    entries = [source for source in (old, new) if not isinstance(source, ModelFile)]
    model_key = next((entry.forced_model for entry in entries[::-1] if entry.forced_model), None)
    forced_class = next((entry.forced_class for entry in entries[::-1] if entry.forced_class), None)
    stored_dictionaries = (
        dictionary
        for entry in entries
        for dictionary in fetch_dictionaries(connection, entry.restraints)
    )
    runs = {} if isinstance(new, ModelFile) else _load_runs(connection, new)
    contours, reference = (
        runs[name]["parameters"] if name in runs else None for name in ("stereochemistry", "hbos")
    )
    contours = options.get("contours") or contours or load_selected_contours()
    return options | {
        "contours": references.load_contours(connection, contours),
        "reference": options.get("reference")
        or (reference and references.load_reference(connection, reference))
        or references.load_active_reference(connection),
        "model": load_model(options.get("model") or fetch_qmeanbrane_model(connection, model_key)),
        "membrane_class": options.get("membrane_class") or forced_class,
        "restraints": load_restraints(
            [*stored_dictionaries, *load_restraints(options.get("restraints"))]
        ),
    }


def _score_source(
    connection: AnyConnection, source: DiffSource, options: dict[str, Any]
) -> tuple[Report, Structure]:
    if isinstance(source, ModelFile):
        report = assess_with_archive(connection, source.structure, ranked=False, **options)
        return report, source.structure
    options = options.copy()
    cutoff = options.pop("cutoff", hbos.ANOMALY_CUTOFF)  # `rescore_subject` takes the report's
    subject = Subject(
        load_unranked_report(connection, source.name, cutoff, source.version),
        load_entry_source(connection, source.name, source.version),
    )
    if not _has_results_for(connection, source, options):
        subject = rescore_subject(connection, subject, ranked=False, **options)
    return subject.report, subject.structure


def _has_results_for(
    connection: AnyConnection, entry: entry_rows.EntryRow, options: dict[str, Any]
) -> bool:
    """Return whether today's checks would give the stored results of `entry` with `options`."""
    if (
        ExperimentalData.find_in_options(options)
        or options["membrane_class"] != entry.forced_class
        or [dictionary.content for dictionary in options["restraints"]]
        != [dictionary.content for dictionary in fetch_dictionaries(connection, entry.restraints)]
    ):
        return False
    settings = CheckSettings(options["reference"], options["model"], None, options["contours"])
    runs = _load_runs(connection, entry)
    return all(
        check.name in runs
        and runs[check.name]["version"] == check.version
        and runs[check.name]["parameters"] in (None, check.get_parameter_set_name(settings))
        for check in (READING_CHECK, *CHECKS)
        if check is not DENSITY_CHECK
    )


def _load_runs(connection: AnyConnection, entry: entry_rows.EntryRow) -> dict[str, Any]:
    """Return the rows of `check_runs` for `entry`, by check name."""
    return {
        run["name"]: run for run in entry_rows.load_entry_rows(connection, entry.id, "check_runs")
    }
