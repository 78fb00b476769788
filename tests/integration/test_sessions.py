"""The pool of psycopg sessions, and the parameters of queries."""

import os
from contextlib import closing

import pytest

from valdb.errors import DatabaseError
from valdb.postgres.queries import fetch_value
from valdb.postgres.sessions import SessionPool


@pytest.fixture
def pool(server_url):
    with closing(SessionPool(server_url)) as pool:
        yield pool


def fetch_snapshot_value(pool, statement, parameters=None):
    with pool.open_snapshot() as session:
        return fetch_value(session, statement, parameters)


def get_backend_pid(pool):
    return fetch_snapshot_value(pool, "SELECT pg_backend_pid()")


def test_session_is_reused_without_settings_of_earlier_snapshot(pool):
    pid = get_backend_pid(pool)
    fetch_snapshot_value(pool, "SELECT set_config('application_name', 'changed', false)")
    assert fetch_snapshot_value(pool, "SHOW application_name") == "valdb"
    assert get_backend_pid(pool) == pid


def test_terminated_session_is_replaced(pool, server_url):
    pid = get_backend_pid(pool)
    with closing(SessionPool(server_url)) as other_pool:
        assert fetch_snapshot_value(other_pool, f"SELECT pg_terminate_backend({pid}, 5000)")
    assert get_backend_pid(pool) != pid


def test_forked_process_opens_its_own_session(pool):
    pid = get_backend_pid(pool)
    if (child_pid := os.fork()) == 0:
        exit_status = 1
        try:
            exit_status = int(get_backend_pid(pool) == pid)
        finally:
            os._exit(exit_status)
    assert os.waitpid(child_pid, 0)[1] == 0
    assert get_backend_pid(pool) == pid


def test_snapshot_rejects_writes(pool):
    with pytest.raises(DatabaseError, match="read-only transaction"):
        fetch_snapshot_value(pool, "CREATE TABLE written ()")


def test_parameters_leave_casts_and_percent_signs_unchanged(pool):
    statement = "SELECT :name || (7 % 4)::text || '%'"
    assert fetch_snapshot_value(pool, statement, {"name": ":a%s "}) == ":a%s 3%"
    assert fetch_snapshot_value(pool, "SELECT ' :name %s'") == " :name %s"
