"""Load the report of a stored entry from the archive's rows, without running any check."""

from collections.abc import Collection

from valdb import hbos
from valdb.archive import data_files, entry_rows, references
from valdb.archive.restraint_dictionaries import fetch_file_names
from valdb.checks.records import ColumnDefinition
from valdb.checks.registry import CHECKS, list_missing_checks
from valdb.errors import prefix_errors
from valdb.formats.restraints import describe_dictionaries
from valdb.postgres.queries import AnyConnection, fetch_value, read_query
from valdb.register.reference_chains import DEFAULT_RESOLUTION
from valdb.report.model import Report
from valdb.report.peers import add_peer_statistics
from valdb.report.residues import REPORT_COLUMNS
from valdb.structure.structure import Metadata


def load_ranked_report(
    connection: AnyConnection,
    name: str,
    cutoff: float = hbos.ANOMALY_CUTOFF,
    version: int | None = None,
) -> Report:
    """Return the report of entry `name`, with its peer statistics and percentiles."""
    return add_peer_statistics(connection, load_unranked_report(connection, name, cutoff, version))


def load_unranked_report(
    connection: AnyConnection,
    name: str,
    cutoff: float,
    version: int | None,
    columns: Collection[ColumnDefinition] = REPORT_COLUMNS,
) -> Report:
    """Return the report of entry `name` without peer statistics, reading only its own rows."""
    entry = entry_rows.resolve_entry(connection, name, version)
    runs = {
        run["name"]: run for run in entry_rows.load_entry_rows(connection, entry.id, "check_runs")
    }
    tables = (table for check in CHECKS if check.name in runs for table in check.summary_tables)
    missing_checks = list_missing_checks(runs)
    stale_checks = tuple(
        check.name
        for check in CHECKS
        if check in missing_checks
        or (check.name in runs and runs[check.name]["version"] != check.version)
    )
    record = data_files.load_data_record(connection, entry.id)
    data_notes = [f"No fit to data: {record.reason}"] if record and record.reason else []
    metadata_fields = {
        field: getattr(entry, field) for field in vars(Metadata()) if field in entry._fields
    }
    reference_name = runs.get("hbos", {}).get("parameters")
    query_parameters = {"id": entry.id, "resolution": entry.resolution or DEFAULT_RESOLUTION}
    return Report(
        entry.name,
        Metadata(**metadata_fields, **entry_rows.load_chain_metadata(connection, entry.id)),
        check_columns=entry_rows.load_decoded_residue_columns(connection, entry.id, columns),
        parameters={name: run["parameters"] for name, run in runs.items()},
        summaries={
            table: entry_rows.load_entry_rows(connection, entry.id, table) for table in tables
        },
        raw_findings=entry_rows.load_findings(connection, entry.id),
        reference=references.load_reference(connection, reference_name) if reference_name else None,
        notes=(
            *(entry.notes or ()),
            *describe_dictionaries(fetch_file_names(connection, entry.restraints)),
            *data_notes,
            *build_version_notes(entry),
        ),
        stale_checks=stale_checks if entry.is_current else (),
        sha256=entry.sha256.hex(),
        cutoff=cutoff,
        version=entry.version,
        forced_class=entry.forced_class,
        compared_chain_count=fetch_value(
            connection, read_query("chains_with_evidence"), query_parameters
        ),
        wwpdb_components=entry_rows.load_entry_rows(connection, entry.id, "wwpdb_components"),
    )


def build_version_notes(entry: entry_rows.EntryRow) -> list[str]:
    """Return a note that `entry` is superseded, or no note if it is the current version."""
    if entry.is_current:
        return []
    return [f"This is version {entry.version}, which a later one has replaced."]


def load_entry_source(connection: AnyConnection, name: str, version: int | None) -> bytes:
    """Return the content of the file from which entry `name` was ingested (up to 100 MB)."""
    entry = entry_rows.resolve_entry(connection, name, version)
    with prefix_errors(entry.name):
        return entry_rows.load_source_content(connection, entry.id)
