"""Wait for locks that other sessions hold, with a message that names them and with a timeout.

The timeout applies to how long a holder's client has been idle, as a suspended process is. A holder
that keeps sending statements is waited for until it commits, up to `MAX_WAIT_SECONDS`.
"""

import logging
import multiprocessing
import socket
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

from psycopg.errors import InsufficientPrivilege
from sqlalchemy import Connection, Table, func, select, text

from valdb.errors import TemporaryError
from valdb.postgres.connection import driver, load_query
from valdb.postgres.queries import fetch_value

WARNING_DELAY_SECONDS = 3.0
IDLE_TIMEOUT_SECONDS = 30.0
MAX_WAIT_SECONDS = 600.0
POLL_INTERVAL_SECONDS = 0.02
MAX_POLL_INTERVAL_SECONDS = 0.5

_MAX_APPLICATION_NAME_LENGTH = 63

_logger = logging.getLogger(__name__)


class LockHolder(NamedTuple):
    """A row of the query `blocking_sessions`."""

    pid: int
    application_name: str | None
    description: str
    idle_seconds: float | None

    def __str__(self) -> str:
        return f"session {self.pid} ({self.description})"

    @property
    def is_sibling(self) -> bool:
        """Whether the session belongs to another worker process of this command."""
        return self.application_name == get_application_name()


class LockTimeoutError(TemporaryError):
    def __init__(self, message: str, holders: Sequence[LockHolder] = ()) -> None:
        super().__init__(message)
        self.holders = holders


class LockWait:
    """The state of one wait for `resource`, which is a noun phrase for messages."""

    def __init__(self, resource: str) -> None:
        self._resource = resource
        self._waited_seconds = 0.0
        self._logged_holders: set[str | None] = set()

    def sleep(self, holders: Sequence[LockHolder]) -> None:
        """Sleep for one poll interval. Raise `LockTimeoutError` if one of `holders` is stalled."""
        other_holders = [holder for holder in holders if not holder.is_sibling]
        if stalled_holders := list(filter(self._is_stalled, other_holders)):
            raise LockTimeoutError(
                f"{stalled_holders[0]} has locked {self._resource} and been idle for over "
                f"{IDLE_TIMEOUT_SECONDS:g} s. Resume or end its process.",
                stalled_holders,
            )
        if self._waited_seconds >= MAX_WAIT_SECONDS:
            raise LockTimeoutError(
                f"{holders[0] if holders else 'another session'} still locks {self._resource} "
                f"after {MAX_WAIT_SECONDS:g} s. Try again when it has finished."
            )
        if self._waited_seconds >= WARNING_DELAY_SECONDS:
            for holder in other_holders:
                self._log_once(holder)
        if self._waited_seconds >= IDLE_TIMEOUT_SECONDS and not self._logged_holders:
            self._log_once(holders[0] if holders else None)
        interval = min(POLL_INTERVAL_SECONDS + self._waited_seconds / 10, MAX_POLL_INTERVAL_SECONDS)
        time.sleep(interval)
        self._waited_seconds += interval

    def _is_stalled(self, holder: LockHolder) -> bool:
        idle_seconds = self._waited_seconds if holder.idle_seconds is None else holder.idle_seconds
        return idle_seconds >= IDLE_TIMEOUT_SECONDS

    def _log_once(self, holder: LockHolder | None) -> None:
        name = holder.application_name if holder else None
        if name not in self._logged_holders:
            self._logged_holders.add(name)
            description = holder or "another session"
            _logger.warning("Waiting for %s, which has locked %s.", description, self._resource)


def get_application_name() -> str:
    """Return a name that identifies this command. Its worker processes share it."""
    process = multiprocessing.parent_process() or multiprocessing.current_process()
    return f"valdb process {process.pid} on {socket.gethostname()}"[:_MAX_APPLICATION_NAME_LENGTH]


def try_advisory_lock(connection: Connection, name: str, *, shared: bool = False) -> bool:
    """Lock `name` until the transaction ends, and label the session for those that wait for it."""
    statement = f"""
        SELECT pg_try_advisory_xact_lock{"_shared" if shared else ""}(hashtextextended(:name, 0)),
               set_config('application_name', :label, true)
    """
    return bool(fetch_value(connection, statement, {"name": name, "label": get_application_name()}))


def acquire_advisory_lock(connection: Connection, name: str, resource: str) -> None:
    """Lock `name` exclusively until the transaction ends, or raise `LockTimeoutError`."""
    wait = LockWait(resource)
    while not try_advisory_lock(connection, name):
        wait.sleep(find_lock_holders(connection, lock_names=[name]))


def wait_for_row_locks(
    connection: Connection, table: Table, entry_ids: Collection[int], resource: str
) -> None:
    """Return when no other session locks rows of `entry_ids`, or raise `LockTimeoutError`."""
    wait = LockWait(resource)
    while holders := find_row_lock_holders(connection, table, entry_ids):
        wait.sleep(holders)


def find_row_lock_holders(
    connection: Connection, table: Table, entry_ids: Collection[int]
) -> list[LockHolder]:
    """Return the other sessions that have locked or changed rows of `entry_ids` in `table`."""
    statement = text(f"""
        SELECT DISTINCT xmax::text FROM {table.name} WHERE entry_id = ANY (:ids) AND xmax <> 0
    """)
    transaction_ids = connection.scalars(statement, {"ids": list(entry_ids)}).all()
    return find_lock_holders(connection, transaction_ids=transaction_ids) if transaction_ids else []


def find_lock_holders(
    connection: Connection, *, lock_names: Sequence[str] = (), transaction_ids: Sequence[str] = ()
) -> list[LockHolder]:
    """Return the other sessions that hold `lock_names` or run `transaction_ids`."""
    connection.execute(select(func.pg_stat_clear_snapshot()))
    parameters = {"lock_names": list(lock_names), "transaction_ids": list(transaction_ids)}
    return list(
        map(LockHolder._make, connection.execute(load_query("blocking_sessions"), parameters))
    )


def terminate_session(connection: Connection, holder: LockHolder) -> bool:
    """Roll back the transaction of `holder`. Return False if this role lacks the privilege."""
    session = driver(connection)
    with suppress(InsufficientPrivilege), session.transaction():
        session.execute("SELECT pg_terminate_backend(%s, 5000)", [holder.pid])
        return True
    return False
