"""Lock tables and views that are in use, without blocking their users for long.

A session that waits for a lock blocks all later requests for it. Each attempt is therefore short
and acquires all locks or none, and other sessions proceed between attempts.
"""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from psycopg import errors, sql

from valdb.errors import DatabaseError
from valdb.postgres.queries import (
    AnyConnection,
    Session,
    driver,
    fetch_rows,
    read_query,
)
from valdb.postgres.sessions import LOCK_TIMEOUT_SECONDS

MessageCallback = Callable[[str], None]

_POLL_INTERVAL_SECONDS = 0.25
_SELECT_VIEW_OWNER = """SELECT CASE relkind WHEN 'v' THEN pg_get_userbyid(relowner) END
                 FROM pg_class WHERE oid = to_regclass(quote_ident(%s))"""


class LockMode(NamedTuple):
    name: str
    compatible_modes: tuple[str, ...]  # the modes that others may hold meanwhile
    timeout_seconds: float  # per attempt


# PostgreSQL looks for a deadlock after a session has waited a second, and then fails that session.
# An attempt that blocks others times out sooner. Autovacuum yields only to a longer attempt.
_BLOCK_VACUUM = LockMode(
    "SHARE UPDATE EXCLUSIVE", ("AccessShareLock", "RowShareLock", "RowExclusiveLock"), 2
)
BLOCK_WRITES = LockMode("EXCLUSIVE", ("AccessShareLock",), 0.5)
BLOCK_ALL_ACCESS = LockMode("ACCESS EXCLUSIVE", (), 0.5)


def lock_relations(
    connection: AnyConnection, names: Iterable[str], mode: LockMode, on_message: MessageCallback
) -> None:
    """Lock the existing relations among `names` in `mode` until the transaction ends.

    A view is always locked against all access. `on_message` receives each notice of a wait.
    """
    session = driver(connection)
    owners = {name: row[0] for name in names for row in session.execute(_SELECT_VIEW_OWNER, [name])}
    tables = [name for name in owners if owners[name] is None]
    for relations, step_mode in ((tables, _BLOCK_VACUUM), (list(owners), mode)):
        statements = {
            name: _build_lock_statement(name, owners[name], step_mode) for name in relations
        }
        reported_pids: set[int | None] = set()
        while blocked_name := _try_acquire_locks(session, statements, step_mode.timeout_seconds):
            _wait_for_lock_holders(connection, blocked_name, step_mode, on_message, reported_pids)
            statements = {
                blocked_name: statements[blocked_name]
            } | statements  # readers lock it first


def _build_lock_statement(name: str, view_owner: str | None, mode: LockMode) -> sql.Composed:
    """Return the statement that locks `name`.

    LOCK on a view also locks its tables. Setting the view's current owner locks only the view.
    """
    if view_owner:
        return sql.SQL("ALTER VIEW {} OWNER TO {}").format(*map(sql.Identifier, (name, view_owner)))
    return sql.SQL("LOCK {} IN {} MODE").format(sql.Identifier(name), sql.SQL(mode.name))


def _try_acquire_locks(
    session: Session, statements: dict[str, sql.Composed], timeout_seconds: float
) -> str | None:
    """Run all `statements`, or else roll back and return the relation that could not be locked."""
    deadline, name = time.monotonic() + timeout_seconds, None
    try:
        with session.transaction():
            for name in statements:
                remaining_ms = max(1, round(1000 * (deadline - time.monotonic())))
                session.execute(
                    sql.SQL("SET LOCAL lock_timeout = {}; ").format(remaining_ms) + statements[name]
                )
            session.execute(f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT_SECONDS}s'")
    except (errors.LockNotAvailable, errors.DeadlockDetected):
        return name
    return None


def _wait_for_lock_holders(
    connection: AnyConnection,
    name: str,
    mode: LockMode,
    on_message: MessageCallback,
    reported_pids: set[int | None],
) -> None:
    """Wait until the transactions that now hold a conflicting lock on `name` have ended."""
    session, awaited_transactions = driver(connection), None
    parameters = {
        "relation": sql.Identifier(name).as_string(),
        "compatible_modes": list(mode.compatible_modes),
    }
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    while awaited_transactions is None or awaited_transactions:
        session.execute("SELECT pg_stat_clear_snapshot()")
        holders = fetch_rows(connection, read_query("lock_holders"), parameters)
        holders = [
            holder
            for holder in holders
            if awaited_transactions is None or holder.transaction in awaited_transactions
        ]
        for holder in holders:
            label = f"session {holder.pid} ({holder.description})"
            if holder.is_deadlocked and _cancel_backend(session, holder.pid):
                on_message(
                    f"Cancelled the statement of {label}, which could not go on before this ends."
                )
            elif holder.pid not in reported_pids:
                on_message(f"Waiting for {label} to end its transaction on {name}.")
                reported_pids.add(holder.pid)
            elif time.monotonic() > deadline:
                raise DatabaseError(
                    f"{name}: still locked by {label} after {LOCK_TIMEOUT_SECONDS} s. The archive "
                    "is unchanged. End that transaction, and run `valdb db upgrade` again."
                )
        awaited_transactions = {holder.transaction for holder in holders}
        time.sleep(_POLL_INTERVAL_SECONDS)


def _cancel_backend(session: Session, pid: int) -> bool:
    """Cancel the statement of `pid`, which deadlocks with this session. Return False if denied."""
    with suppress(errors.InsufficientPrivilege), session.transaction():
        session.execute("SELECT pg_cancel_backend(%s)", [pid])
        return True
    return False
