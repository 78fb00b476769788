"""Refresh the sequence clusters, and the findings that depend on other entries.

Both are functions of the current entries, independent of ingestion order. Processes may refresh
concurrently: clustering takes an exclusive lock, and comparisons are partitioned by cluster.
Each step imports its implementation, so that a command with nothing to refresh loads no Numba.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sqlalchemy import Engine, text

from valdb.archive import entry_rows, entry_storage, lock_waits, tables
from valdb.archive.summary_cache import refresh_summary_cache
from valdb.errors import OutageError
from valdb.postgres.connection import open_transaction

_HAS_CHANGED_SEQUENCES = text("SELECT EXISTS (SELECT FROM changed_sequences)")
_HAS_STALE_CLUSTERS = text("SELECT EXISTS (SELECT FROM stale_proteins)")

_logger = logging.getLogger(__name__)


def needs_cross_entry_refresh(engine: Engine) -> bool:
    with open_transaction(engine) as connection:
        return entry_rows.has_pending_changes(connection)


def refresh_cross_entry_findings(engine: Engine) -> None:
    """Process at least all changes that were committed before the call, then cache summaries.

    If a stalled session blocks that, log a warning and return: the remaining changes stay recorded.
    A kill loses only the current transaction.
    """
    is_pending = needs_cross_entry_refresh(engine)
    while is_pending:
        timer = _TransactionTimer()
        try:
            _update_all_clusters(engine, timer)
            _refresh_stale_clusters(engine, timer)
        except lock_waits.LockTimeoutError as error:
            _logger.warning(
                "Register findings are not up to date: %s That process or the next "
                "`valdb score` will update them.",
                error,
            )
            break
        except OutageError:
            if not timer.exceeds_timeout:  # otherwise another process ended this session
                raise
        # Other processes may have timed out on this one and left their changes to it.
        is_pending = timer.exceeds_timeout and needs_cross_entry_refresh(engine)
    refresh_summary_cache(engine)


def _update_all_clusters(engine: Engine, timer: "_TransactionTimer") -> None:
    from valdb.archive import sequence_clusters

    wait, has_changes = lock_waits.LockWait(entry_storage.CLUSTER_LOCK_DESCRIPTION), True
    while has_changes:
        with timer.measure(), open_transaction(engine) as connection:
            if lock_waits.try_advisory_lock(connection, entry_storage.CLUSTER_LOCK_NAME):
                with sequence_clusters.disable_sequential_scans(connection):
                    has_changes = sequence_clusters.update_sequence_clusters(connection)
                continue
            holders = lock_waits.find_lock_holders(
                connection, lock_names=[entry_storage.CLUSTER_LOCK_NAME]
            )
            if not connection.scalar(_HAS_CHANGED_SEQUENCES):
                return
        wait.sleep(holders)


def _refresh_stale_clusters(engine: Engine, timer: "_TransactionTimer") -> None:
    from valdb.archive import register_comparisons, sequence_clusters

    wait = lock_waits.LockWait(entry_storage.CLUSTER_LOCK_DESCRIPTION)
    busy_entry_ids: dict[str, set[int]] = {}  # by cluster ID
    while True:
        with timer.measure(), open_transaction(engine) as connection:
            if not connection.scalar(_HAS_STALE_CLUSTERS):
                return
            if lock_waits.try_advisory_lock(
                connection, entry_storage.CLUSTER_LOCK_NAME, shared=True
            ):
                with sequence_clusters.disable_sequential_scans(connection):
                    if register_comparisons.refresh_cluster_batch(connection, busy_entry_ids):
                        continue
            holders = lock_waits.find_lock_holders(
                connection, lock_names=[entry_storage.CLUSTER_LOCK_NAME]
            )
            entry_ids = set[int]().union(*busy_entry_ids.values())
            holders += lock_waits.find_row_lock_holders(connection, tables.traces, entry_ids)
        wait.sleep(holders)
        busy_entry_ids.clear()


@dataclass
class _TransactionTimer:
    """Records whether any transaction lasted long enough for other sessions to time out on it."""

    exceeds_timeout: bool = False

    @contextmanager
    def measure(self) -> Iterator[None]:
        start_time = time.time()  # unlike the monotonic clock, it includes system sleep
        try:
            yield
        finally:
            self.exceeds_timeout |= time.time() - start_time >= lock_waits.IDLE_TIMEOUT_SECONDS
