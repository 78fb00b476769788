"""Run the selected checks on a new or stored entry, and store their results."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import PurePath

import numpy as np
from psycopg.sql import quote
from sqlalchemy import Connection

from valdb.archive import data_files, entry_rows, entry_storage, results, tables, wwpdb_reports
from valdb.archive.data_files import DataRecord
from valdb.archive.entry_rows import EntryRow
from valdb.archive.qmeanbrane_models import (
    ModelUnavailableError,
)
from valdb.archive.scoring_plan import QMEANBRANE_CHECK, ScoringPlan
from valdb.archive.stale_conditions import build_stale_fit_condition
from valdb.checks import registry
from valdb.checks.check_input import RESIDUE_ID_COLUMNS, CheckInput
from valdb.checks.experimental_data import ExperimentalData
from valdb.checks.records import CheckResult, ColumnArrays
from valdb.checks.registry import CHECKS, DENSITY_CHECK, READING_CHECK, STEREOCHEMISTRY_CHECK, Check
from valdb.errors import DensityError
from valdb.formats.files import sanitize_text
from valdb.formats.reading import parse_structure
from valdb.ingest.result import IngestResult
from valdb.ingest.validation_reports import parse_validation_report
from valdb.structure.structure import Structure


def score_new_entry(
    connection: Connection,
    entry_id: int,
    structure: Structure,
    scoring: ScoringPlan,
    data: ExperimentalData | None = None,
) -> CheckInput:
    """Run the checks of `scoring` on `structure`, and store its chains and results."""
    check_input = replace(CheckInput.from_structure(structure), experimental_data=data)
    entry_storage.add_chains(connection, entry_id, structure, check_input.chains)
    results.write_check_results(
        connection, entry_id, registry.run_checks(scoring.checks, check_input, scoring.settings), {}
    )
    return check_input


def list_stale_entries(
    connection: Connection, scoring: ScoringPlan, names: Sequence[str] | None = None
) -> list[str]:
    """Return the names of the stale entries among `names`, by default among all entries."""
    condition = " OR ".join(scoring.stale_conditions)
    if names is not None:
        condition = f"({condition}) AND name = ANY ({quote(list(names))})"
    return entry_rows.list_matching_entries(connection, condition)


def replace_fit(
    connection: Connection,
    name: str,
    scoring: ScoringPlan,
    data: ExperimentalData,
    record: DataRecord,
) -> IngestResult:
    """Store `record` for entry `name`, and fit the entry to `data` unless it has that fit.

    Raise `DensityError` if a user's file is invalid. For a download, the reason is recorded.
    """
    entry_storage.lock_entry_names(connection, name)
    entry = entry_rows.require_entry(connection, name)
    previous = data_files.load_data_record(connection, entry.id)
    data_files.write_data_record(connection, entry.id, record)
    (is_stale,) = entry_rows.evaluate_conditions(connection, entry, [build_stale_fit_condition()])
    if previous and previous.fit_inputs == record.fit_inputs and not (previous.reason or is_stale):
        return IngestResult("unchanged", name, entry_id=entry.id)
    return rescore_entry(connection, name, scoring, data)


def rescore_entry(
    connection: Connection,
    name: str,
    scoring: ScoringPlan,
    new_data: ExperimentalData | None = None,
) -> IngestResult:
    """Rerun the stale checks of entry `name`. Its file is parsed only if a check needs it.

    `new_data` are those that `replace_fit` has just recorded; they make the density check stale.
    """
    entry_storage.lock_entry_names(connection, name)
    entry = entry_rows.get_current_entry(connection, name)
    if not entry:
        return IngestResult("unchanged", name)
    is_stale = entry_rows.evaluate_conditions(connection, entry, scoring.stale_conditions)
    stale_checks = list(compress(scoring.checks, is_stale))
    if new_data and DENSITY_CHECK not in stale_checks:
        stale_checks.append(DENSITY_CHECK)
    if not stale_checks:
        return IngestResult("unchanged", name)

    stored_columns = entry_rows.load_residue_columns(connection, entry.id)
    check_input = CheckInput(
        stored_columns,
        entry_storage.load_chains(connection, entry.id),
        partial(_parse_stored_source, connection, entry),
    )
    if READING_CHECK in stale_checks:
        check_input, stale_checks = (
            _refresh_entry_from_source(connection, entry, check_input.structure),
            list(scoring.checks),
        )
    has_same_residues = _has_same_residues(stored_columns, check_input.columns)
    outcome = IngestResult("scored", name, entry_id=entry.id)
    record = data_files.load_data_record(connection, entry.id)
    if DENSITY_CHECK in stale_checks:
        if data := new_data or (record.find_data() if record else None):
            data = data.fill_resolution(entry.resolution)
            check_input = replace(check_input, experimental_data=data)
        else:
            stale_checks.remove(DENSITY_CHECK)
            outcome = outcome.add_message(_describe_kept_fit(name, record, has_same_residues))
    scoring = replace(scoring, checks=tuple(stale_checks))
    try:
        scoring = scoring.apply_entry_settings(connection, entry)
    except ModelUnavailableError as error:
        if not has_same_residues or scoring.settings.membrane_class:
            raise
        outcome = outcome.add_message(f"{name}: its quality scores are kept: {error}")
        stale_checks.remove(QMEANBRANE_CHECK)
        scoring = replace(scoring, checks=tuple(stale_checks)).apply_entry_settings(
            connection, entry
        )
    if not stale_checks:
        return IngestResult("unchanged", name, outcome.message)
    fields = scoring.entry_fields
    if any(getattr(entry, field) != value for field, value in fields.items()):
        entry_storage.update_entry(connection, entry.id, fields)
    cleared_checks = stale_checks if has_same_residues else [READING_CHECK, *CHECKS]
    is_users_new_file = bool(new_data and record and not record.mirror)
    check_results, reason = _run_checks(check_input, scoring, must_fit=is_users_new_file)
    if record and check_input.experimental_data:
        data_files.write_data_record(connection, entry.id, record._replace(reason=reason))
        outcome = outcome.add_message(reason and f"{name}: no fit to data: {reason}")
    cleared_columns = {column.name for check in cleared_checks for column in check.columns}
    results.delete_check_results(connection, entry.id, cleared_checks)
    results.write_check_results(
        connection,
        entry.id,
        check_results,
        {
            column: stored_columns[column]
            for column in stored_columns
            if column not in cleared_columns
        },
    )
    # The report's rows are matched to the residues and components that these checks store.
    if {READING_CHECK, STEREOCHEMISTRY_CHECK}.intersection(stale_checks) and (
        report := wwpdb_reports.load_wwpdb_report_content(connection, entry.id)
    ):
        wwpdb_reports.write_wwpdb_report(
            connection, entry.id, parse_validation_report(report)[1], report
        )
    wwpdb_reports.recount_wwpdb_agreement(connection, entry.id)
    return outcome


def _run_checks(
    check_input: CheckInput, scoring: ScoringPlan, *, must_fit: bool
) -> tuple[dict[Check, CheckResult], str | None]:
    """Return the results of `scoring`, and the reason if the density check rejected its data.

    That check's result is then empty. With `must_fit`, the `DensityError` is raised instead.
    """
    try:
        return registry.run_checks(scoring.checks, check_input, scoring.settings), None
    except DensityError as error:
        if must_fit or not (data := check_input.experimental_data):
            raise
        reason = sanitize_text(data.format_error(error))
    check_input = replace(check_input, experimental_data=None)
    check_results = registry.run_checks(scoring.checks, check_input, scoring.settings)
    return check_results | {DENSITY_CHECK: CheckResult({})}, reason


def _describe_kept_fit(name: str, record: DataRecord | None, has_same_residues: bool) -> str | None:
    """Return what becomes of the fit of entry `name`, whose data file is unavailable."""
    if not (record and record.sha256):
        return None
    state = "kept" if has_same_residues else "removed, since its residues changed"
    subject = "it has no fit" if record.reason else f"its fit values are {state}"
    return f"{name}: {subject}: {record.describe_unavailable_file()}"


def _parse_stored_source(connection: Connection, entry: EntryRow) -> Structure:
    return parse_structure(
        entry_rows.load_source_content(connection, entry.id), PurePath(entry.file_name)
    )


def _refresh_entry_from_source(
    connection: Connection, entry: EntryRow, structure: Structure
) -> CheckInput:
    """Update the header fields and chains of `entry` from `structure`.

    The obsolete flag is kept, as are values from a metadata table that the file does not give.
    """
    fields = entry_storage.extract_entry_fields(structure) | {"obsolete": entry.obsolete}
    supplied = [name for name in entry.supplied if fields[name] is None]
    header_fields = {name: value for name, value in fields.items() if name not in supplied}
    entry_storage.update_entry(connection, entry.id, header_fields | {"supplied": supplied})
    check_input = CheckInput.from_structure(structure)
    connection.execute(tables.chains.delete().where(tables.chains.c.entry_id == entry.id))
    entry_storage.add_chains(connection, entry.id, structure, check_input.chains)
    return check_input


def _has_same_residues(stored_columns: ColumnArrays, parsed: ColumnArrays) -> bool:
    """Return whether the residues match; if not, every stored result is invalid."""
    return all(
        np.array_equal(stored_columns[name], parsed[name], equal_nan=name not in RESIDUE_ID_COLUMNS)
        for name in (*RESIDUE_ID_COLUMNS, "phi", "d_sc")
    )
