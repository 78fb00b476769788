"""Run the checks on a model or a stored file, with the archive's parameter sets and entries.

The checks are imported in functions: loading a stored entry with its file needs no Numba.
"""

from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from valdb.archive import data_files, entry_rows, references
from valdb.archive.qmeanbrane_models import ModelUnavailableError, fetch_qmeanbrane_model
from valdb.archive.restraint_dictionaries import fetch_dictionaries
from valdb.checks.check_input import RESIDUE_ID_COLUMNS, build_residue_id_columns
from valdb.checks.experimental_data import ExperimentalData
from valdb.checks.records import ColumnArrays
from valdb.checks.registry import DENSITY_CHECK, READING_CHECK
from valdb.formats.identifiers import parse_pdb_id
from valdb.formats.restraints import load_restraints
from valdb.postgres.queries import AnyConnection
from valdb.qmeanbrane.parameters import QualityModel
from valdb.report.model import Report
from valdb.report.peers import add_peer_statistics
from valdb.report.residues import WWPDB_COLUMNS
from valdb.report.stored_entries import build_version_notes, load_entry_source
from valdb.report.subject import Subject
from valdb.stereochemistry.contours import Contours
from valdb.structure.structure import Structure

_RESCORED_NOTE = "Rescored: its file now gives different residues than when it was stored."
_DEFAULT_MODEL_NOTE = (
    "Predicted lDDT is by the default model: the parameters of {} are not available."
)
_WWPDB_FIT_COLUMNS = ("q_score", "rscc", "fit_source", "fit_reason")


def load_subject(connection: AnyConnection, stored_report: Report) -> Subject:
    """Return `stored_report` with its source file, its data file and register overlays.

    The file is rescored if the stored rows no longer match the residues that it gives.
    """
    entry = entry_rows.require_entry(connection, stored_report.entry, stored_report.version)
    stored_report = replace(
        stored_report,
        experimental_data=_find_data(connection, entry),
        contours=_find_contours(connection, stored_report),
        quality_model=_find_quality_model(connection, entry),
    )
    subject = Subject(
        stored_report, load_entry_source(connection, stored_report.entry, stored_report.version)
    )
    if _has_outdated_residues(connection, subject):
        notes = [_RESCORED_NOTE]
        try:
            rescored = rescore_subject(connection, subject)
        except ModelUnavailableError:
            rescored = rescore_subject(connection, subject, model="default")
            notes.insert(0, _DEFAULT_MODEL_NOTE.format(stored_report.qmeanbrane_model))
        return replace(
            rescored, report=replace(rescored.report, notes=(*rescored.report.notes, *notes))
        )
    if not any(finding.shift for finding in stored_report.raw_findings):
        return subject
    from valdb.archive.reference_chains import create_reference_set_loader
    from valdb.report.register_evidence import add_register_overlays

    report = add_register_overlays(
        stored_report, subject.structure, create_reference_set_loader(connection)
    )
    return Subject(report, subject.content, subject.file)


def _find_quality_model(
    connection: AnyConnection, entry: entry_rows.EntryRow
) -> QualityModel | None:
    """Return the model that `entry` is scored with, if it is available."""
    try:
        return fetch_qmeanbrane_model(connection, entry.forced_model)
    except ModelUnavailableError:
        return None


def _find_contours(connection: AnyConnection, stored_report: Report) -> Contours | None:
    return references.find_contours(connection, stored_report.parameters.get("stereochemistry"))


def _find_data(connection: AnyConnection, entry: entry_rows.EntryRow) -> ExperimentalData | None:
    """Return the data that `entry` was fitted to, if their file is unchanged."""
    record = data_files.load_data_record(connection, entry.id)
    data = record.find_data(trust_modification_time=True) if record and not record.reason else None
    return data and data.fill_resolution(entry.resolution)


def _has_outdated_residues(connection: AnyConnection, subject: Subject) -> bool:
    """Return whether an earlier `READING_VERSION` stored other residues than the file gives now."""
    stored_report = subject.report
    entry = entry_rows.require_entry(connection, stored_report.entry, stored_report.version)
    runs = entry_rows.load_entry_rows(connection, entry.id, "check_runs")
    if any(
        (run["name"], run["version"]) == (READING_CHECK.name, READING_CHECK.version) for run in runs
    ):
        return False
    return not _has_stored_residues(subject)


def _has_stored_residues(subject: Subject) -> bool:
    """Return whether the file of `subject` gives the residues of its report."""
    id_columns = build_residue_id_columns(subject.structure)
    return all(
        np.array_equal(id_columns[name], subject.report.check_columns[name]) for name in id_columns
    )


def rescore_subject(
    connection: AnyConnection, subject: Subject, *, ranked: bool = True, **options: Any
) -> Subject:
    """Rescore the file of the stored entry `subject` with `options`, those of `valdb.assess`.

    An option that is missing or None takes the entry's stored value, and `restraints` add to the
    entry's. The wwPDB columns are kept, and so is the stored fit unless `options` name data.
    If `ranked` is true, add peer statistics and percentiles.
    """
    stored_report = subject.report
    entry = entry_rows.require_entry(connection, stored_report.entry, stored_report.version)
    options = {
        "membrane_class": entry.forced_class,
        "reference": stored_report.reference,
        "contours": _find_contours(connection, stored_report),
    } | {name: value for name, value in options.items() if value is not None}
    options["restraints"] = (
        *fetch_dictionaries(connection, entry.restraints),
        *load_restraints(options.get("restraints")),
    )
    if "model" not in options:
        options["model"] = fetch_qmeanbrane_model(connection, entry.forced_model)
    metadata = replace(
        stored_report.metadata, header_id=parse_pdb_id(stored_report.entry) and stored_report.entry
    )
    structure = replace(subject.structure, metadata=metadata)
    has_new_data = ExperimentalData.find_in_options(options) is not None
    stored_data = None if has_new_data else _find_data(connection, entry)
    keeps_fit = not has_new_data and _has_stored_residues(subject)
    if stored_data and not keeps_fit:
        options |= stored_data.to_options()
    report = assess_with_archive(
        connection,
        structure,
        stored_report.version,
        cutoff=stored_report.cutoff,
        ranked=False,
        **options,
    )
    report = replace(
        report,
        check_columns=report.check_columns | _align_wwpdb_columns(stored_report, report),
        wwpdb_components=stored_report.wwpdb_components,
        notes=(*report.notes, *build_version_notes(entry)),
    )
    if keeps_fit and DENSITY_CHECK.name in stored_report.parameters:
        report = replace(_copy_fit(stored_report, report), experimental_data=stored_data)
    report = add_peer_statistics(connection, report) if ranked else report
    return Subject(report, subject.content, subject.file)


def _copy_fit(source: Report, target: Report) -> Report:
    """Return `target` with the density check's results from `source`, of the same residues."""
    name = DENSITY_CHECK.name
    findings = [finding for finding in source.raw_findings if finding.check_name == name]
    columns = {column.name: source.columns[column.name] for column in DENSITY_CHECK.columns}
    summaries = {table: source.summaries[table] for table in DENSITY_CHECK.summary_tables}
    return replace(
        target,
        check_columns=target.check_columns | columns,
        parameters={**target.parameters, name: source.parameters[name]},
        summaries={**target.summaries, **summaries},
        raw_findings=[*target.raw_findings, *findings],
    )


def _align_wwpdb_columns(source: Report, target: Report) -> ColumnArrays:
    """Return the wwPDB columns of `source` for the residues of `target`, which may differ.

    They include wwPDB's fit, for the residues that have none in `target`.
    """
    source_ids, target_ids = (
        zip(*(report.columns[name].tolist() for name in RESIDUE_ID_COLUMNS), strict=True)
        for report in (source, target)
    )
    positions = {residue_id: position for position, residue_id in enumerate(source_ids)}
    indices = np.array([positions.get(residue_id, -1) for residue_id in target_ids], int)
    aligned = {}
    fit_columns = [column for column in DENSITY_CHECK.columns if column.name in _WWPDB_FIT_COLUMNS]
    for column in (*WWPDB_COLUMNS, *fit_columns):
        null: Any = None if column.type == "label" else np.float32("nan")
        aligned[column.name] = np.append(source.columns[column.name], null)[indices]
    uses_wwpdb = (aligned["fit_source"] == "wwpdb") & (target.columns["fit_source"] != "valdb")
    return aligned | {
        name: np.where(uses_wwpdb, aligned[name], target.columns[name]).astype(aligned[name].dtype)
        for name in _WWPDB_FIT_COLUMNS
    }


def assess_with_archive(
    connection: AnyConnection,
    structure_or_path: Structure | str | PathLike[str],
    version: int | None = None,
    *,
    ranked: bool = True,
    **options: Any,
) -> Report:
    """Run `valdb.assess` with the archive's active reference, contours and reference chains.

    If `ranked` is true, add peer statistics and percentiles.
    """
    from valdb.archive.reference_chains import create_reference_set_loader
    from valdb.report.assessment import assess

    options["reference"] = options.get("reference") or references.load_active_reference(connection)
    options["contours"] = options.get("contours") or references.load_active_contours(connection)
    report = replace(
        assess(
            structure_or_path, load_reference_set=create_reference_set_loader(connection), **options
        ),
        version=version,
    )
    return add_peer_statistics(connection, report) if ranked else report
