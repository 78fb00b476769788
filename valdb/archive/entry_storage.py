"""Storage and removal of entry versions: metadata, source bytes and chains.

Changes that can affect other entries of a sequence cluster are appended to `changed_sequences`, so
entries never block each other. `cross_entry_findings` processes that table afterwards.
"""

import logging
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from sqlalchemy import Connection, delete, insert, select, text, update

from valdb.archive import lock_waits, tables
from valdb.archive.bulk_copy import copy_file_content, insert_records
from valdb.archive.entry_rows import (
    METADATA_FIELD_BY_CHAIN_COLUMN,
    EntryRow,
    get_current_entry,
    require_entry,
)
from valdb.checks.check_input import ChainSequences
from valdb.formats.identifiers import normalize_entry_name, parse_pdb_id, to_extended_id
from valdb.structure.structure import Structure

_entries = tables.entries
_HAS_VERSION_WITH_DIGEST = text(
    "SELECT EXISTS (SELECT FROM entries WHERE name = :name AND sha256 = :sha256)"
)
_INSERT_ENTRY = insert(_entries).returning(_entries.c.id)
_SELECT_CHAINS = text(
    "SELECT sequence, is_distinct FROM chains WHERE entry_id = :id ORDER BY position"
)

# Exclusive while sequences are clustered, shared while chains are compared. No entry name is empty.
CLUSTER_LOCK_NAME = ""
CLUSTER_LOCK_DESCRIPTION = "the grouping and comparison of proteins"

_RECORD_CHANGES_TEMPLATE = """
    INSERT INTO changed_sequences
    SELECT DISTINCT sequence FROM (SELECT sequence FROM traces WHERE entry_id = ANY (:ids) {}) AS t
"""
_RECORD_CHANGES, _LOCK_AND_RECORD_CHANGES = (
    text(_RECORD_CHANGES_TEMPLATE.format("")),
    text(_RECORD_CHANGES_TEMPLATE.format("FOR UPDATE")),
)
_RESET_COMPARISON_DIGESTS = text("UPDATE comparisons SET digest = 0 WHERE entry_id = ANY (:ids)")

_logger = logging.getLogger(__name__)


def lock_entry_names(connection: Connection, *names: str) -> None:
    """Lock `names` against storing, scoring and removal until the transaction ends."""
    for name in sorted(names):  # a fixed order prevents deadlocks
        lock_waits.acquire_advisory_lock(connection, name, f"entry {name}")


def has_version_with_digest(connection: Connection, name: str, sha256: bytes) -> bool:
    """Return whether any version of entry `name` has the source digest `sha256`."""
    return bool(connection.scalar(_HAS_VERSION_WITH_DIGEST, {"name": name, "sha256": sha256}))


def get_current_entry_with_digest(
    connection: Connection, name: str, sha256: bytes
) -> EntryRow | None:
    """Return the current version of `name` if its source digest is `sha256`, or else None."""
    stored = get_current_entry(connection, name)
    return stored if stored and stored.sha256 == sha256 else None


def load_chain_sequences(connection: Connection, entry_id: int) -> list[str]:
    chain = tables.chains.c
    return list(connection.scalars(select(chain.sequence).where(chain.entry_id == entry_id)))


def update_entry(connection: Connection, entry_id: int, fields: Mapping[str, Any]) -> None:
    invalidate_comparisons(connection, [entry_id])
    connection.execute(update(_entries).where(_entries.c.id == entry_id).values(**fields))


def extract_entry_fields(structure: Structure) -> dict[str, Any]:
    """Return the columns of `entries` that are derived from `structure`."""
    header = {name: value for name, value in vars(structure.metadata).items() if name in _entries.c}
    return {**header, "residues": len(structure), "notes": list(structure.notes) or None}


def add_entry_version(
    connection: Connection,
    structure: Structure,
    previous: EntryRow | None,
    fields: Mapping[str, Any],
) -> int:
    """Insert `structure` as the version after `previous`, and return the new row's ID.

    `fields` add to and override the columns that are derived from `structure`.
    """
    if previous is not None:
        update_entry(connection, previous.id, {"is_current": False})
    row = {
        **extract_entry_fields(structure),
        "name": structure.name,
        "pdb_id": to_extended_id(structure.name) if parse_pdb_id(structure.name) else None,
        "version": previous.version + 1 if previous else 1,
        "is_current": True,
        **fields,
    }
    entry_id: int = connection.execute(_INSERT_ENTRY, row).scalar_one()
    return entry_id


def add_source_content(connection: Connection, entry_id: int, content: bytes) -> None:
    copy_file_content(connection, tables.sources, entry_id, content)


def add_chains(
    connection: Connection, entry_id: int, structure: Structure, chains: ChainSequences
) -> None:
    chain_values = zip(
        structure.chain_names, chains.sequences, chains.is_distinct.tolist(), strict=True
    )
    rows = [
        {"position": position, "name": name, "sequence": sequence, "is_distinct": is_distinct}
        | {
            column: getattr(structure.metadata, field).get(name)
            for column, field in METADATA_FIELD_BY_CHAIN_COLUMN.items()
        }
        for position, (name, sequence, is_distinct) in enumerate(chain_values)
    ]
    insert_records(connection, entry_id, {tables.chains: rows})


def load_chains(connection: Connection, entry_id: int) -> ChainSequences:
    rows = connection.execute(_SELECT_CHAINS, {"id": entry_id}).all()
    return ChainSequences(
        tuple(row.sequence for row in rows), np.array([row.is_distinct for row in rows], bool)
    )


def invalidate_comparisons(connection: Connection, entry_ids: Iterable[int]) -> None:
    """Lock the `traces` rows of `entry_ids` and mark their register comparisons stale.

    Call this before updating those entries: the lock excludes `cross_entry_findings` until the
    transaction ends.
    """
    parameters = {"ids": list(entry_ids)}
    _wait_for_traces(connection, parameters["ids"])
    connection.execute(_LOCK_AND_RECORD_CHANGES, parameters)
    connection.execute(_RESET_COMPARISON_DIGESTS, parameters)


def record_added_sequences(connection: Connection, entry_id: int) -> None:
    connection.execute(_RECORD_CHANGES, {"ids": [entry_id]})


def remove_entry(connection: Connection, identifier: str, *, latest_only: bool) -> int:
    """Delete all versions of `identifier`, or only the latest, and return the number deleted.

    The newest remaining version becomes current.
    """
    name = normalize_entry_name(identifier)
    lock_entry_names(connection, name)
    require_entry(connection, identifier)
    entry = tables.entries.c
    query = select(entry.id).where(entry.name == name).order_by(entry.version.desc())
    version_ids = list(connection.scalars(query))
    deleted_ids = version_ids[:1] if latest_only else version_ids
    invalidate_comparisons(connection, version_ids)
    for table in tables.metadata.sorted_tables:
        # The residue tables have no foreign key to cascade along. Triggers invalidate the caches.
        if "entry_id" in table.c and not table.name.startswith("cached_"):
            connection.execute(delete(table).where(table.c.entry_id.in_(deleted_ids)))
    connection.execute(delete(tables.entries).where(entry.id.in_(deleted_ids)))
    connection.execute(delete(tables.synced_entries).where(tables.synced_entries.c.entry == name))
    if len(deleted_ids) < len(version_ids):
        update_entry(connection, version_ids[1], {"is_current": True})
    return len(deleted_ids)


def _wait_for_traces(connection: Connection, entry_ids: list[int]) -> None:
    """Wait for the `traces` rows of `entry_ids`; roll back a stalled comparison that locks them.

    Its clusters stay in `stale_proteins`, so no work is lost. Other transactions are never
    terminated.
    """
    while True:
        try:
            lock_waits.wait_for_row_locks(
                connection, tables.traces, entry_ids, "the entry's chains"
            )
            return
        except lock_waits.LockTimeoutError as error:
            comparing_sessions = lock_waits.find_lock_holders(
                connection, lock_names=[CLUSTER_LOCK_NAME]
            )
            for holder in error.holders:
                is_comparing = any(holder.pid == session.pid for session in comparing_sessions)
                if not (is_comparing and lock_waits.terminate_session(connection, holder)):
                    raise
                _logger.warning("Rolled back the stalled register comparison of %s.", holder)
