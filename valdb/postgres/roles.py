"""The read-only roles, and the restricted sessions that run users' SQL.

The reader role is for dashboards and analysts. The query role is for the owner's own queries.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from psycopg import errors, sql

from valdb.errors import DatabaseError
from valdb.postgres.queries import (
    AnyConnection,
    Session,
    driver,
    execute_statement,
    fetch_value,
    fetch_values,
    read_query,
)
from valdb.postgres.sessions import SessionPool, enable_client_disconnect_check
from valdb.postgres.urls import find_embedded_home

_READER_ROLE = "valdb_reader"
_QUERY_ROLE = "valdb_sql"
_DEFAULT_DATABASE_NAMES = ("postgres", "valdb")

_SELECT_ROLE = "SELECT FROM pg_roles WHERE rolname = %s"
_ACQUIRE_ROLE_LOCK = f"SELECT pg_advisory_xact_lock(hashtext('{_READER_ROLE}'), 0)"


def set_local_role(connection: AnyConnection, role: str) -> None:
    """Set `role` for the rest of the transaction, unless it does not exist or is not permitted."""
    # `session.transaction()` would commit, and so reset the role, if it began the transaction.
    execute_statement(connection, "SAVEPOINT before_role")
    try:
        execute_statement(connection, read_query("set_local_role"), {"role": role})
    except (errors.InsufficientPrivilege, errors.InvalidParameterValue):
        execute_statement(connection, "ROLLBACK TO before_role")
    execute_statement(connection, "RELEASE before_role")


def get_reader_role_name(connection: AnyConnection) -> str:
    """Return the reader role's name, which is per database because roles are server-wide."""
    database = driver(connection).info.dbname
    name = _READER_ROLE if database in _DEFAULT_DATABASE_NAMES else f"{_READER_ROLE}_{database}"
    return name.encode()[:63].decode(errors="ignore")  # PostgreSQL's identifier limit


def install_reader_role(connection: AnyConnection, readable_relations: Iterable[str]) -> str | None:
    """Create the reader role and grant it `readable_relations`, where permitted.

    Return the name of the role, or None if it does not exist and cannot be created.
    """
    session, name = driver(connection), get_reader_role_name(connection)
    role = sql.Identifier(name)
    session.execute(_ACQUIRE_ROLE_LOCK)
    if not session.execute(_SELECT_ROLE, [name]).rowcount:
        try:
            with session.transaction():
                session.execute(sql.SQL("CREATE ROLE {0}; GRANT {0} TO CURRENT_USER").format(role))
        except (errors.InsufficientPrivilege, errors.ReadOnlySqlTransaction):
            return None
    execute_statement(session, read_query("revoke_large_object_creation"))
    parameters = {"names": list(readable_relations), "role": name}
    if relations := list(
        map(sql.Identifier, fetch_values(session, read_query("ungranted_relations"), parameters))
    ):
        schema = sql.Identifier(next(session.execute("SELECT current_schema"))[0])
        grant = sql.SQL("GRANT USAGE ON SCHEMA {1} TO {0}; GRANT SELECT ON {2} TO {0}")
        session.execute(grant.format(role, schema, sql.SQL(", ").join(relations)))
    return name


def install_query_role(connection: AnyConnection) -> str:
    """Create the query role and return its name. It reads all tables, so it gets no password."""
    session = driver(connection)
    if not session.execute(_SELECT_ROLE, [_QUERY_ROLE]).rowcount:
        session.execute(_ACQUIRE_ROLE_LOCK)
        with suppress(errors.DuplicateObject, errors.UniqueViolation), session.transaction():
            session.execute(f"CREATE ROLE {_QUERY_ROLE} LOGIN BYPASSRLS IN ROLE pg_read_all_data")
    return _QUERY_ROLE


def can_reader_log_in(connection: AnyConnection) -> bool:
    query = "SELECT FROM pg_roles WHERE rolname = %s AND rolcanlogin"
    return bool(driver(connection).execute(query, [get_reader_role_name(connection)]).rowcount)


def allow_reader_login(
    connection: AnyConnection, readable_relations: Iterable[str], password: str
) -> str:
    """Let the reader role log in with `password`, sent only as a hash. Return the role name."""
    name = install_reader_role(connection, readable_relations)
    if name is None:
        raise DatabaseError(
            "this database user may not create roles. Ask its administrator to run "
            f'CREATE ROLE "{get_reader_role_name(connection)}" LOGIN, then run `valdb db upgrade`.'
        )
    session = driver(connection)
    password_hash = session.pgconn.encrypt_password(
        password.encode(), name.encode(), b"scram-sha-256"
    )
    statement = sql.SQL("ALTER ROLE {} LOGIN PASSWORD {}")
    session.execute(statement.format(sql.Identifier(name), password_hash.decode()))
    return name


class QuerySessionFactory:
    """Opens sessions for users' SQL.

    A query can undo SET ROLE, so on the embedded server the session logs in as the query role.
    """

    def __init__(self, sessions: SessionPool) -> None:
        self._sessions = sessions
        self._restricted_sessions: SessionPool | None = None

    @contextmanager
    def open_snapshot(self) -> Iterator[Session]:
        if not self._restricted_sessions and find_embedded_home(self._sessions.url):
            self._restricted_sessions = self._create_restricted_pool()
        with (self._restricted_sessions or self._sessions).open_snapshot() as session:
            enable_client_disconnect_check(session)
            if not self._restricted_sessions:
                parameters = {"reader": get_reader_role_name(session)}
                if role := fetch_value(session, read_query("read_only_role"), parameters):
                    set_local_role(session, role)
            yield session

    def close(self) -> None:
        if self._restricted_sessions:
            self._restricted_sessions.close()

    def _create_restricted_pool(self) -> SessionPool:
        with self._sessions.open_transaction() as session:
            role = install_query_role(session)
            schemas = fetch_value(session, "SELECT current_schemas(false)")
        search_path = sql.SQL(",").join(map(sql.Identifier, schemas)).as_string()
        escaped_path = search_path.replace("\\", "\\\\").replace(" ", "\\ ")
        return SessionPool(self._sessions.url, user=role, options=f"--search_path={escaped_path}")
