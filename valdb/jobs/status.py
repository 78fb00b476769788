"""The state of the archive and of its queue, as `valdb status` shows it."""

from typing import Any

from valdb.archive import entry_rows
from valdb.archive.scoring_plan import ScoringPlan
from valdb.jobs import job_queue
from valdb.postgres.queries import AnyConnection, fetch_dicts, fetch_value, read_query

_SELECT_ENTRY_COUNTS = """
    SELECT count(*) AS entries, count(*) - count(pdb_id) AS local_models,
           count(*) FILTER (WHERE obsolete) AS obsolete
    FROM entries WHERE is_current
"""
_SELECT_LAST_SYNC = "SELECT * FROM syncs ORDER BY id DESC LIMIT 1"


def load_archive_status(connection: AnyConnection) -> dict[str, Any]:
    """Return the dictionary that `valdb status --json` prints."""
    return {
        **fetch_dicts(connection, _SELECT_ENTRY_COUNTS)[0],
        "stale": _count_stale_entries(connection),
        "queue": job_queue.get_queue_depth(connection),
        "last_sync": _load_last_sync(connection),
        "failures": job_queue.list_failed_jobs(connection),
    }


def _count_stale_entries(connection: AnyConnection) -> dict[str, int]:
    """Return the number of entries that `valdb score` would update, by check name."""
    plan = ScoringPlan.from_archive(connection)
    conditions = dict(
        zip((check.name for check in plan.checks), plan.stale_conditions, strict=True)
    )
    if entry_rows.has_pending_changes(connection):
        conditions["register"] += f" OR id IN ({read_query('entries_with_stale_comparisons')})"
    return {
        name: fetch_value(
            connection, f"SELECT count(*) FROM entries WHERE is_current AND ({condition})"
        )
        for name, condition in conditions.items()
    }


def _load_last_sync(connection: AnyConnection) -> dict[str, Any] | None:
    for row in fetch_dicts(connection, _SELECT_LAST_SYNC):
        return {name: value for name, value in row.items() if name != "id"}
    return None
