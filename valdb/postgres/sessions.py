"""psycopg sessions with the archive's server. Database errors become one line with no password."""

import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psycopg
from psycopg.conninfo import make_conninfo

from valdb.errors import DatabaseError, OutageError, UsageError, ValdbError
from valdb.postgres.home import URL_VARIABLE, HomeDirectory, get_configured_url
from valdb.postgres.queries import AnyConnection, Session, driver
from valdb.postgres.urls import build_conninfo, find_embedded_home, is_reachable

LOCK_TIMEOUT_SECONDS = 60

# Compiling a query over the summaries takes longer than running it.
BEGIN_SNAPSHOT = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY; SET LOCAL jit = off"

# SQLSTATEs: connection, deadlock, resources, lock timeout, shutdown, disk, and a read-only server.
_OUTAGE_SQLSTATES = ("08", "40", "53", "55P03", "57P", "58", "25006")


def resolve_server_url() -> str:
    """Return the configured URL, or that of the embedded server, which is started if necessary."""
    if url := get_configured_url():
        return url
    home = HomeDirectory.from_environment()
    if not (home.has_archive and is_reachable(home.url)):
        from valdb.postgres.server import start_server

        start_server(home)
    return home.url


class SessionPool:
    """Opens sessions with `url` and libpq `options`, and keeps the idle ones for reuse.

    psycopg_pool would run threads, which are unsafe in a process that forks workers.
    """

    def __init__(self, url: str, **options: str) -> None:
        self.url = url
        self._conninfo = make_conninfo(build_conninfo(url), **options)
        self._idle_sessions: list[Session] = []
        _POOLS.add(self)

    def acquire(self) -> Session:
        """Return an idle session that still works, or else a new one. The caller then owns it."""
        with suppress(IndexError):
            while True:
                session = self._idle_sessions.pop()
                if _is_usable(session):
                    return session
                session.close()
        return self._connect()

    @contextmanager
    def open_transaction(self) -> Iterator[Session]:
        """Yield a session in a transaction that commits on exit, or rolls back on an exception."""
        with translate_database_errors():
            session = self.acquire()
            try:
                yield session
                session.commit()
            except BaseException:
                session.close()  # an interrupted COPY leaves no other way to roll back
                raise
            self._idle_sessions.append(session)

    @contextmanager
    def open_snapshot(self) -> Iterator[Session]:
        """Yield a session in a read-only, repeatable-read transaction."""
        with self.open_transaction() as session:
            session.execute(BEGIN_SNAPSHOT)
            yield session
            session.rollback()  # also undoes any setting that a user's query changed

    def close(self) -> None:
        """Close the idle sessions. The pool remains usable."""
        while self._idle_sessions:
            self._idle_sessions.pop().close()

    def discard_sessions(self) -> None:
        """Forget the idle sessions without closing their sockets, which a parent process owns."""
        self._idle_sessions.clear()

    def _connect(self) -> Session:
        """Return a new session. Restart the embedded server if it has crashed."""
        try:
            return _open_session(self._conninfo)
        except psycopg.OperationalError:
            if not (home := find_embedded_home(self.url)):
                raise
        from valdb.postgres.server import restart_crashed_server

        try:
            restart_crashed_server(home)
        except ValdbError as error:
            raise OutageError(str(error)) from error
        return _open_session(self._conninfo)


_POOLS: weakref.WeakSet[SessionPool] = weakref.WeakSet()


def _discard_inherited_sessions() -> None:
    for pool in _POOLS:
        pool.discard_sessions()


os.register_at_fork(after_in_child=_discard_inherited_sessions)


def _is_usable(session: Session) -> bool:
    """Return whether the server still answers on the idle `session`."""
    try:
        session.autocommit = True
        session.execute("")
        session.autocommit = False
    except psycopg.OperationalError:
        return False
    return True


def _open_session(conninfo: str) -> Session:
    """Connect to `conninfo`. Behind a pooler, such as PgBouncer, keep no session state."""
    connection = psycopg.connect(conninfo, autocommit=True)
    # A pooler reports a process ID that differs from the backend's.
    configure_if_unpooled = (
        "SELECT set_config('jit', 'off', false), set_config('lock_timeout', %s, false), "
        "set_config('default_transaction_isolation', 'read committed', false) "
        "WHERE pg_backend_pid() = %s"
    )
    parameters = f"{LOCK_TIMEOUT_SECONDS}s", connection.info.backend_pid
    if not connection.execute(configure_if_unpooled, parameters).rowcount:
        connection.prepare_threshold = None
    connection.autocommit = False
    return connection


def is_transaction_pooled(url: str) -> bool:
    """Return whether two clients of `url` that alternate queries fail to keep a backend each."""
    with (
        translate_database_errors(),
        _open_session(build_conninfo(url)) as first,
        _open_session(build_conninfo(url)) as second,
    ):
        first.autocommit = second.autocommit = True
        pids = [next(client.execute("SELECT pg_backend_pid()")) for client in (first, second) * 2]
    return not pids[0] == pids[2] != pids[1] == pids[3]


def enable_client_disconnect_check(connection: AnyConnection) -> None:
    """Make the server abort a long statement, and release its locks, if the client is killed."""
    session = driver(connection)
    with suppress(psycopg.errors.InvalidParameterValue), session.transaction():  # as on Windows
        session.execute("SET LOCAL client_connection_check_interval = '500ms'")


@contextmanager
def translate_database_errors() -> Iterator[None]:
    """Raise a psycopg error as `OutageError` if a retry may succeed, or else `DatabaseError`."""
    try:
        yield
    except UnicodeEncodeError as error:
        if error.encoding != "utf-8":
            raise
        raise UsageError(f"{error.object[:80]!a}: not UTF-8 text. Type it again.") from error
    except psycopg.Error as error:
        raise convert_driver_error(error) from error


def convert_driver_error(error: psycopg.Error) -> DatabaseError:
    """Return `error` as a one-line `OutageError` if a retry may succeed, or a `DatabaseError`."""
    server_message = error.diag.message_primary
    message = " ".join((server_message or str(error).partition("\n")[0]).split()).rstrip(".")
    if isinstance(error, psycopg.OperationalError) and not server_message:
        message += f". Check that the server runs, and {URL_VARIABLE} if it is set"
    if isinstance(error, psycopg.errors.LockNotAvailable):
        message = (
            f"another session held a required lock for {LOCK_TIMEOUT_SECONDS} s. Resume or end "
            "any suspended valdb command or open transaction (see pg_stat_activity)"
        )
    is_disconnected = error.sqlstate is None and isinstance(error, psycopg.OperationalError)
    is_outage = is_disconnected or (error.sqlstate or "").startswith(_OUTAGE_SQLSTATES)
    return (OutageError if is_outage else DatabaseError)(f"database: {message}.")
