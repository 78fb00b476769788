"""Cached summaries equal those computed from the entries, after every kind of change."""

import os

import psycopg
import pytest
from synthetic_entries import write_entry

from valdb.archive.summary_cache import refresh_summary_cache
from valdb.postgres.queries import fetch_dicts, fetch_value, fetch_values
from valdb.report.stored_entries import load_ranked_report
from valdb.statistics.trends import load_trends
from valdb.web.chart_data import API_VIEWS, GEOMETRY_VIEWS


def use_small_blocks(connection):
    connection.exec_driver_sql(
        "CREATE OR REPLACE FUNCTION get_block_size() RETURNS integer IMMUTABLE RETURN 16"
    )


def fill_cache_with_small_blocks(connection):
    use_small_blocks(connection)
    while fetch_value(connection, "SELECT refresh_cached_block()"):
        pass
    assert fetch_values(connection, "TABLE stale_blocks") == []


def read_blocks(connection, view):
    return sorted(fetch_values(connection, f"SELECT {view}::text FROM {view}"))


@pytest.fixture
def connection(populated_archive):
    """Yield a connection whose changes are rolled back."""
    with populated_archive.engine.connect() as connection:
        yield connection


def test_statistics_do_not_depend_on_blocks(connection):
    def load_values():
        views = (*API_VIEWS, *GEOMETRY_VIEWS, "era_comparison")
        rows = [row for view in views for row in fetch_dicts(connection, f"TABLE {view}")]
        rows += load_trends(connection, None, 8.5, by_program=True).adjusted
        return [value for row in rows for value in row.values()]

    expected_values = [
        pytest.approx(value, rel=1e-9) if isinstance(value, float) else value
        for value in load_values()
    ]
    expected_report = load_ranked_report(connection, "1e13", 10, None)
    fill_cache_with_small_blocks(connection)
    assert load_values() == expected_values
    report = load_ranked_report(connection, "1e13", 10, None)
    assert report.percentiles == expected_report.percentiles != ()
    assert report.peers == expected_report.peers


def test_every_change_shows_before_refresh(connection):
    fill_cache_with_small_blocks(connection)
    for view, statement in (
        ("block_totals", "UPDATE entries SET obsolete = true WHERE name = '1e20'"),
        ("block_totals", "UPDATE wwpdb_reports SET flagged = flagged + 1"),
        ("block_totals", "UPDATE density_summaries SET q_score = 0.125"),
        ("block_entries", "UPDATE finding_counts SET errors = errors + 1"),
        ("block_entries", "UPDATE chains SET molecule = 'renamed'"),
        ("block_entries", "DELETE FROM stereochemistry_summaries"),
        ("block_regions", "UPDATE membrane_summaries SET membrane_class = 'none'"),
        ("block_regions", "DELETE FROM region_summaries"),
        ("block_columns", "UPDATE sequences SET protein = 'abcdef012345678'"),
        ("block_columns", "DELETE FROM longest_chains"),
        ("block_datasets", "DELETE FROM hbos_summaries WHERE entry_id % 2 = 0"),
        (
            "block_datasets",
            "INSERT INTO datasets VALUES (DEFAULT, 'new', 'all', false)",
        ),
        ("block_entries", "DELETE FROM entries WHERE id >= 32"),
    ):
        with connection.begin_nested() as savepoint:
            cached_rows = read_blocks(connection, view)
            fetch_values(connection, f"{statement} RETURNING true")
            changed_rows = read_blocks(connection, view)
            connection.exec_driver_sql("DELETE FROM cached_blocks")
            assert cached_rows != changed_rows == read_blocks(connection, view), statement
            savepoint.rollback()


def test_refresh_keeps_concurrent_change_stale(archive, tmp_path):
    with psycopg.connect(os.environ["VALDB_DATABASE_URL"]) as writer:
        writer.execute("ALTER TABLE entries ALTER id RESTART WITH 2047")
        writer.commit()
        paths = [write_entry(tmp_path / f"{name}.pdb") for name in ("1abc", "2abc")]
        archive.ingest(paths, scores="hbos", jobs=1)
        assert archive.sql("TABLE stale_blocks") == []
        with archive.engine.begin() as connection:
            connection.exec_driver_sql("UPDATE entries SET title = 'new' WHERE name = '2abc'")
            connection.exec_driver_sql("DELETE FROM cached_blocks")
            writer.execute("UPDATE entries SET deposited = '1999-01-01' WHERE name = '1abc'")
        refresh_summary_cache(archive.engine)
        assert archive.sql("TABLE stale_blocks") == []
    assert [row["year"] for row in archive.sql("TABLE yearly_trend")] == [1999, 2016]
    refresh_summary_cache(archive.engine)
    assert archive.sql("TABLE stale_blocks") == []
    assert [row["year"] for row in archive.sql("TABLE yearly_trend")] == [1999, 2016]


def test_refresh_caches_nothing_from_an_earlier_snapshot(connection):
    connection.execution_options(isolation_level="REPEATABLE READ")
    use_small_blocks(connection)
    assert fetch_values(connection, "TABLE stale_blocks")
    assert not fetch_value(connection, "SELECT refresh_cached_block()")
