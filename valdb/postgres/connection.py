"""SQLAlchemy engines and transactions, for the code that writes the archive and the dashboard."""

import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import cast

import psycopg
from sqlalchemy import Connection, Engine, TextClause, create_engine, text
from sqlalchemy.exc import DBAPIError

from valdb.postgres.queries import driver as driver  # released migrations import it from here
from valdb.postgres.queries import read_query
from valdb.postgres.sessions import (
    BEGIN_SNAPSHOT,
    SessionPool,
    convert_driver_error,
    translate_database_errors,
)

_ENGINES: weakref.WeakSet[Engine] = weakref.WeakSet()


def _discard_inherited_connections() -> None:
    """Empty each engine's pool in a forked process, without closing the parent's sockets."""
    for engine in _ENGINES:
        engine.dispose(close=False)


os.register_at_fork(after_in_child=_discard_inherited_connections)


def make_engine(url: str) -> Engine:
    return create_pool_engine(SessionPool(url))


def create_pool_engine(sessions: SessionPool) -> Engine:
    """Return an engine that takes its connections from `sessions`, and keeps them."""
    engine = create_engine(
        "postgresql+psycopg://",
        creator=sessions.acquire,
        pool_pre_ping=True,
        use_native_hstore=False,
        hide_parameters=True,
    )
    _ENGINES.add(engine)
    return engine


@contextmanager
def open_temporary_engine(url: str) -> Iterator[Engine]:
    engine = make_engine(url)
    try:
        yield engine
    finally:
        engine.dispose()


@contextmanager
def open_transaction(engine: Engine) -> Iterator[Connection]:
    """Yield a connection in a transaction that commits on exit, or rolls back on an exception."""
    with _translate_database_errors(), engine.begin() as connection:
        yield connection


@contextmanager
def open_snapshot(engine: Engine) -> Iterator[Connection]:
    """Yield a connection in a read-only, repeatable-read transaction."""
    with _translate_database_errors(), engine.connect() as connection:
        connection.exec_driver_sql(BEGIN_SNAPSHOT)
        try:
            yield connection
        except KeyboardInterrupt:
            connection.invalidate()  # a COPY cancelled as it starts leaves no way to roll back
            raise


@contextmanager
def _translate_database_errors() -> Iterator[None]:
    """Apply `translate_database_errors`, also to the errors that SQLAlchemy has wrapped."""
    try:
        with translate_database_errors():
            yield
    except DBAPIError as error:
        raise convert_driver_error(cast(psycopg.Error, error.orig)) from error


@cache
def load_query(name: str) -> TextClause:
    """Return the query in sql/queries/`name`.sql, whose parameters are written as :parameter."""
    return text(read_query(name))
