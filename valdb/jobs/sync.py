"""Sync with wwPDB's inventories: queue new and revised entries, and flag obsolete ones."""

from dataclasses import dataclass, field, replace

from sqlalchemy import Engine, insert

from valdb.archive import datasets, sync_state, tables
from valdb.archive.cross_entry_findings import refresh_cross_entry_findings
from valdb.archive.sync_state import SyncState
from valdb.ingest.result import IngestResultList
from valdb.ingest.storage import IngestRequest
from valdb.ingest.wwpdb.mirror import (
    Mirror,
    RemovedEntry,
    describe_missing_entry,
    resolve_mirror_location,
)
from valdb.jobs import job_queue
from valdb.jobs.queued_pipeline import build_download_jobs, enqueue_downloads
from valdb.postgres.connection import open_snapshot, open_transaction
from valdb.postgres.urls import redact_password


@dataclass
class SyncChanges:
    """The differences between the archive and the inventories, as lists of PDB IDs."""

    new: list[str] = field(default_factory=list)
    revised: list[str] = field(default_factory=list)
    """Includes entries that no sync has stored, or that lack a requested report or fit."""
    obsolete: list[str] = field(default_factory=list)
    unchanged: int = 0
    notes: list[str] = field(default_factory=list)
    """One line for each ID on the dataset's list that the PDB does not have."""
    results: IngestResultList = field(default_factory=IngestResultList)

    def __str__(self) -> str:
        return (
            f"{len(self.new)} new, {len(self.revised)} revised, "
            f"{len(self.obsolete)} obsolete, {self.unchanged} unchanged"
        )


def sync_archive(
    engine: Engine, request: IngestRequest, dataset: str | None, *, dry_run: bool
) -> SyncChanges:
    """Queue downloads for the PDB, or for `dataset`, and return the differences found.

    With `dry_run`, change nothing. An entry counts as synced only once it is stored, so the next
    sync resumes an interrupted one.
    """
    location = resolve_mirror_location(request.mirror)
    mirror = Mirror(location)
    with open_snapshot(engine) as connection:
        dataset_ids = (
            None if dataset is None else datasets.load_dataset_pdb_ids(connection, dataset)
        )
    released, removed = mirror.fetch_released_entries(), mirror.fetch_removed_entries() or {}
    with open_snapshot(engine) as connection:
        pending_downloads = job_queue.load_pending_downloads(connection)
        sync_states = sync_state.load_sync_states(connection)
        awaiting_data: set[str] = set()
        if request.density:
            awaiting_data = sync_state.load_entries_awaiting_data(
                connection, redact_password(location), request.resolve_budget_bytes()
            )
    if dataset_ids is not None:
        released = {name: released[name] for name in sorted(dataset_ids & released.keys())}
        sync_states = {name: sync_states[name] for name in dataset_ids & sync_states.keys()}

    changes = _compare_inventory(released, sync_states, request.validation, awaiting_data)
    missing_ids = sorted(dataset_ids - released.keys() - sync_states.keys()) if dataset_ids else []
    integrative_ids = mirror.fetch_integrative_ids() if missing_ids else ()
    changes.notes = [describe_missing_entry(name, removed, integrative_ids) for name in missing_ids]
    obsolete_flags = _compute_obsolete_flags(released, removed, sync_states)
    changes.obsolete = sorted(name for name in obsolete_flags if obsolete_flags[name] is not None)
    if dry_run:
        return changes

    modified_times = {name: released[name] for name in changes.new + changes.revised}
    jobs = [
        job
        for job in build_download_jobs(modified_times, replace(request, mirror=location))
        if not job.arguments.items() <= pending_downloads.get(job.entry, {}).items()
    ]
    removed_pending_ids = [
        name for name in pending_downloads if name in removed and name not in released
    ]
    with open_transaction(engine) as connection:
        sync_state.update_obsolete_flags(connection, obsolete_flags)
        job_queue.cancel_sync_downloads(
            connection, [*removed_pending_ids, *(job.entry for job in jobs)]
        )
    changes.results = IngestResultList(enqueue_downloads(engine, jobs, mirror))
    if obsolete_flags:
        refresh_cross_entry_findings(engine)
    counts = {name: len(getattr(changes, name)) for name in ("new", "revised", "obsolete")}
    row = {"unchanged": changes.unchanged, "mirror": redact_password(location), "dataset": dataset}
    with open_transaction(engine) as connection:
        connection.execute(insert(tables.syncs), counts | row)
    return changes


def _compare_inventory(
    released: dict[str, int],
    sync_states: dict[str, SyncState],
    validation: bool,
    awaiting_data: set[str],
) -> SyncChanges:
    """Classify each `released` entry as new, revised or unchanged, by its modification time."""
    changes = SyncChanges()
    for name, modified_time in released.items():
        state = sync_states.get(name)
        if state is None:
            changes.new.append(name)
        elif (
            (state.modified or -1) < modified_time
            or (validation and not state.with_validation)
            or name in awaiting_data
        ):
            changes.revised.append(name)
        else:
            changes.unchanged += 1
    return changes


def _compute_obsolete_flags(
    released: dict[str, int], removed: dict[str, RemovedEntry], sync_states: dict[str, SyncState]
) -> dict[str, list[str] | None]:
    """Return the changed flags: successors for an obsolete entry, None for a reinstated one.

    Only wwPDB's list of `removed` entries makes an entry obsolete. Absence from `released`, as from
    a truncated inventory, never does.
    """
    obsolete = {
        name: removed[name].successors
        for name in (removed.keys() & sync_states.keys()) - released.keys()
    }
    reinstated = {name: None for name in sync_states if name in released and name not in removed}
    return {
        name: successors
        for name, successors in (obsolete | reinstated).items()
        if successors != sync_states[name].successors
    }
