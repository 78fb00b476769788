"""Storage of check results: residue rows, summaries, findings and check runs."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
from sqlalchemy import (
    Connection,
    Engine,
    delete,
    exists,
    select,
    text,
    update,
)

from valdb.archive import entry_storage, references, tables
from valdb.archive.bulk_copy import copy_column_arrays, copy_records, insert_records
from valdb.archive.entry_rows import load_entry_rows, load_findings, load_residue_columns
from valdb.archive.reconciliation import reconcile_findings
from valdb.checks.check_input import RESIDUE_ID_COLUMNS
from valdb.checks.declarations import ANOMALY_CUTOFF
from valdb.checks.records import (
    CheckResult,
    ColumnArrays,
    Finding,
    TableRows,
)
from valdb.checks.registry import STEREOCHEMISTRY_CHECK, Check, Completeness, compute_completeness
from valdb.density.evidence import EVIDENCE_COLUMN_NAMES, apply_density_evidence
from valdb.hbos.explanations import find_global_error_kinds
from valdb.postgres.connection import load_query, open_transaction

_check_run_columns, _finding_columns = tables.check_runs.c, tables.entry_findings.c
_DELETE_FINDINGS_BY_CTID = text(
    "DELETE FROM entry_findings WHERE ctid = ANY (CAST(:ctids AS tid[]))"
)
_SELECT_RESIDUE_IDS = text(
    "SELECT position, chain, number, insertion, residue FROM residues "
    "WHERE entry_id = :id AND position = ANY (:positions)"
)


def encode_labels(columns: ColumnArrays) -> tuple[ColumnArrays, list[str]]:
    """Return `columns` with each label replaced by its 1-based index, and the list of labels."""
    texts = {name: values.tolist() for name, values in columns.items() if values.dtype == object}
    labels = sorted(set().union(*texts.values()) - {None})
    indices = {None: np.nan} | {label: index for index, label in enumerate(labels, 1)}
    codes = {
        name: np.fromiter(map(indices.get, values), np.float32) for name, values in texts.items()
    }
    return columns | codes, labels


def write_residue_rows(connection: Connection, entry_id: int, columns: ColumnArrays) -> None:
    """Insert the residue rows of `entry_id`. The labels in `columns` must be encoded."""
    positions = np.arange(len(columns["number"]))
    copy_column_arrays(connection, tables.residues, entry_id, {"position": positions, **columns})


def write_check_results(
    connection: Connection,
    entry_id: int,
    results: Mapping[Check, CheckResult],
    retained_columns: ColumnArrays,
) -> None:
    """Store `results` for `entry_id`.

    Residue rows are written complete, so `retained_columns` must hold the encoded columns of the
    checks that were not rerun. It is empty for a new entry.
    """
    columns, runs, summaries = dict(retained_columns), [], dict[str, TableRows]()
    for check, result in results.items():
        encoded_columns, labels = encode_labels(result.columns)
        columns |= encoded_columns
        run = {"name": check.name, "version": check.version, "parameters": result.parameters}
        runs.append(run | {"labels": labels})
        summaries |= result.summaries
    check_names = [check.name for check in results]
    reason, has_counts = (
        _compute_rescored_completeness(connection, entry_id, check_names, columns, summaries)
        if retained_columns
        else compute_completeness(check_names, columns, summaries)
    )
    rows_by_table = {tables.metadata.tables[name]: rows for name, rows in summaries.items()}
    rows_by_table[tables.check_runs] = runs
    rows_by_table[tables.incomplete_entries] = [{"reason": reason}] if reason else []
    insert_records(connection, entry_id, rows_by_table)
    write_residue_rows(connection, entry_id, columns)
    findings = [finding for result in results.values() for finding in result.findings]
    _write_findings(connection, entry_id, findings, columns)
    has_evidence = any(check.needs_experimental_data for check in results) or "plddt" in columns
    if retained_columns or has_evidence or find_global_error_kinds(findings):
        _reconcile_stored_findings(connection, entry_id, columns)
    if "traces" in summaries:
        entry_storage.record_added_sequences(connection, entry_id)
    if has_counts:
        connection.execute(load_query("recount_findings"), {"id": entry_id, "create_row": True})


def delete_check_results(connection: Connection, entry_id: int, checks: Collection[Check]) -> None:
    """Delete the residue rows of `entry_id`, and the runs, summaries and findings of `checks`."""
    entry_storage.invalidate_comparisons(connection, [entry_id])
    summaries = (tables.metadata.tables[name] for check in checks for name in check.summary_tables)
    check_names = [check.name for check in checks]
    for statement in (
        *map(
            delete, (tables.residues, tables.finding_counts, tables.incomplete_entries, *summaries)
        ),
        delete(tables.check_runs).where(_check_run_columns.name.in_(check_names)),
        delete(tables.entry_findings).where(_finding_columns.check_name.in_(check_names)),
    ):
        connection.execute(statement.where(statement.table.c.entry_id == entry_id))


def replace_findings(
    connection: Connection, entry_id: int, ctids: list[str], findings: list[Finding]
) -> None:
    """Delete the rows of `entry_findings` at `ctids`, and insert `findings` for `entry_id`."""
    connection.execute(_DELETE_FINDINGS_BY_CTID, {"ctids": ctids})
    if findings and load_entry_rows(connection, entry_id, "density_summaries"):
        findings = apply_density_evidence(findings, load_residue_columns(connection, entry_id), ())
    positions = [
        position
        for finding in findings
        for position in (finding.first, finding.last, finding.partner)
    ]
    rows = connection.execute(_SELECT_RESIDUE_IDS, {"id": entry_id, "positions": positions}).all()
    columns = {
        name: {row.position: getattr(row, name) for row in rows} for name in RESIDUE_ID_COLUMNS
    }
    _write_findings(connection, entry_id, findings, columns)


def recount_findings(connection: Connection, entry_id: int) -> None:
    """Update the error and warning counts of `entry_id`. Call this after changing its findings."""
    connection.execute(load_query("recount_findings"), {"id": entry_id, "create_row": False})


def vacuum_tables(engine: Engine) -> None:
    """Vacuum the tables in which rescoring has left many dead rows, so that space is reused."""
    with open_transaction(engine.execution_options(isolation_level="AUTOCOMMIT")) as connection:
        for table in connection.scalars(load_query("tables_to_vacuum")).all():
            connection.exec_driver_sql(f"VACUUM (SKIP_LOCKED, TRUNCATE false) {table}")


def _write_findings(
    connection: Connection, entry_id: int, findings: Iterable[Finding], columns: Mapping[str, Any]
) -> None:
    rows = [finding.to_row(columns) for finding in findings]
    copy_records(connection, tables.entry_findings, entry_id, rows)


def _reconcile_stored_findings(
    connection: Connection, entry_id: int, columns: ColumnArrays
) -> None:
    """Replace the stored findings of `entry_id` with the result of `reconcile_findings`."""
    null_column = np.full(len(columns["number"]), np.nan)
    optional_names = (*EVIDENCE_COLUMN_NAMES, "hbos", "fit_source", "plddt")
    columns = dict.fromkeys(optional_names, null_column) | columns
    is_in_entry = _finding_columns.entry_id == entry_id
    has_density, may_have_explained = connection.execute(
        select(
            exists().where(tables.density_summaries.c.entry_id == entry_id)
            | exists().where(is_in_entry, _finding_columns.density_support.is_not(None)),
            exists().where(
                is_in_entry, _finding_columns.chain.is_(None) | _finding_columns.is_explained
            ),
        )
    ).one()
    if not (has_density or may_have_explained) and np.isnan(columns["plddt"]).all():
        return
    runs = {run["name"]: run for run in load_entry_rows(connection, entry_id, "check_runs")}
    reference_name = runs.get("hbos", {}).get("parameters")
    summaries = load_entry_rows(connection, entry_id, "stereochemistry_summaries")
    findings = reconcile_findings(
        load_findings(connection, entry_id),
        columns,
        references.load_reference(connection, reference_name) if reference_name else None,
        summaries[0]["scale"] if summaries else None,
        load_entry_rows(connection, entry_id, "density_components") if has_density else None,
    )
    connection.execute(delete(tables.entry_findings).where(is_in_entry))
    _write_findings(connection, entry_id, findings, columns)
    if has_density:
        _write_anomaly_support(connection, entry_id, findings, columns)


def _write_anomaly_support(
    connection: Connection, entry_id: int, findings: list[Finding], columns: ColumnArrays
) -> None:
    """Count the anomalies of `entry_id` that have a fit, and those that the density decides."""
    support = Counter(
        finding.density_support
        for finding in findings
        if finding.kind == "hbos" and not finding.is_explained
    )
    counts = {
        "anomalies": int(np.sum((columns["hbos"] > ANOMALY_CUTOFF) & (columns["fit_source"] > 0))),
        "supported_anomalies": support["supported"],
        "unsupported_anomalies": support["unsupported"],
    }
    connection.execute(
        update(tables.density_summaries).where(tables.density_summaries.c.entry_id == entry_id),
        dict.fromkeys(counts) if np.isnan(columns["hbos"]).all() else counts,
    )


def _compute_rescored_completeness(
    connection: Connection,
    entry_id: int,
    check_names: Collection[str],
    columns: ColumnArrays,
    summaries: Mapping[str, TableRows],
) -> Completeness:
    """Return the completeness of `entry_id`, from its stored checks and the rerun `check_names`."""
    stored_names = [run["name"] for run in load_entry_rows(connection, entry_id, "check_runs")]
    if STEREOCHEMISTRY_CHECK.name in stored_names:
        table_names = STEREOCHEMISTRY_CHECK.summary_tables
        summaries = {name: load_entry_rows(connection, entry_id, name) for name in table_names}
    return compute_completeness([*stored_names, *check_names], columns, summaries)
