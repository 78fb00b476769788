"""The sync state of stored PDB entries: modification times and obsolete flags."""

from collections.abc import Mapping
from typing import NamedTuple

from psycopg.types.json import Jsonb
from sqlalchemy import Connection, text
from sqlalchemy.dialects.postgresql import insert

from valdb.archive import entry_rows, entry_storage
from valdb.archive.stale_conditions import build_download_condition
from valdb.archive.tables import synced_entries
from valdb.postgres.connection import driver


class SyncState(NamedTuple):
    modified: int | None
    """The inventory's modification time, in Unix seconds; None if the entry was never synced."""
    with_validation: bool | None
    successors: list[str] | None
    """The superseding entries; None unless the entry is obsolete."""


def load_sync_states(connection: Connection) -> dict[str, SyncState]:
    query = """
        SELECT name, modified, with_validation,
               CASE WHEN obsolete THEN coalesce(superseded_by, '{}') END
        FROM entries LEFT JOIN synced_entries ON entry = name
        WHERE is_current AND pdb_id IS NOT NULL
    """
    return {row[0]: SyncState(*row[1:]) for row in driver(connection).execute(query).fetchall()}


def load_entries_awaiting_data(connection: Connection, mirror: str, budget_bytes: int) -> set[str]:
    """Return the names of the entries whose map or reflections a sync with --density requests."""
    condition = build_download_condition(mirror, budget_bytes)
    return set(entry_rows.list_matching_entries(connection, condition))


def record_synced_entry(
    connection: Connection, entry: str, modified: int, with_validation: bool
) -> None:
    values = {"modified": modified, "with_validation": with_validation}
    statement = insert(synced_entries).values(entry=entry, **values)
    connection.execute(statement.on_conflict_do_update(index_elements=["entry"], set_=values))


def update_obsolete_flags(
    connection: Connection, successors: Mapping[str, list[str] | None]
) -> None:
    """Mark each entry in `successors` obsolete, or released if its value is None."""
    id_query = text("SELECT id FROM entries WHERE name = ANY (:names)")
    entry_storage.invalidate_comparisons(
        connection, connection.scalars(id_query, {"names": list(successors)})
    )
    statement = """
        UPDATE entries
        SET obsolete = value <> 'null',
            superseded_by = nullif(
                ARRAY(SELECT jsonb_array_elements_text(nullif(value, 'null'))), '{}'
            )
        FROM jsonb_each(%s) WHERE name = key
    """
    driver(connection).execute(statement, [Jsonb(successors)])
