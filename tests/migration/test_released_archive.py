"""Archives of releases 0.2.0 to 0.5.0 upgrade without loss. See make_released_archive.py."""

import lzma
import os
import subprocess
from pathlib import Path

import psycopg
import pytest
from fault_injection import wait_until

import valdb
from valdb.archive import schema, wwpdb_reports
from valdb.checks import registry
from valdb.postgres.connection import make_engine
from valdb.report.as_text import format_report
from valdb.report.scene import build_scene

VIEW_COLUMNS_QUERY = """
    SELECT table_name, string_agg(quote_ident(column_name), ', ' ORDER BY ordinal_position)
    FROM information_schema.columns JOIN pg_views ON viewname = table_name
    WHERE table_schema = 'public' AND schemaname = 'public'
      AND NOT (data_type = 'numeric' AND column_name ~ 'histogram|_by_')  -- now arrays
    GROUP BY table_name
"""


@pytest.fixture
def release():
    """Return the release whose dump is loaded. A test overrides it by parametrization."""
    return "0.2.0"


@pytest.fixture
def connection(release, create_database, monkeypatch):
    """Yield an autocommit connection to a copy of the archive of `release`."""
    monkeypatch.setenv("VALDB_DATABASE_URL", url := create_database(migrated=False))
    dump_path = Path(__file__).with_name(f"released_{release}.sql.xz")
    with psycopg.connect(url) as loader:
        loader.execute(lzma.decompress(dump_path.read_bytes()))
    with psycopg.connect(url, autocommit=True, prepare_threshold=None) as connection:
        yield connection


def upgrade_archive():
    engine = make_engine(os.environ["VALDB_DATABASE_URL"])
    try:
        schema.upgrade_schema(engine)
    finally:
        engine.dispose()


def read_view_rows(connection, views):
    """Return the sorted rows of `views` (name to column list) as text, so that NaN equals NaN."""
    return {
        view: sorted(map(str, connection.execute(f"SELECT {columns} FROM {view}")))
        for view, columns in views.items()
    }


def test_upgrade_preserves_view_columns_and_values(connection, run_valdb):
    views = dict(connection.execute(VIEW_COLUMNS_QUERY).fetchall())
    before = read_view_rows(connection, views)
    assert {"anomalies", "my_worst", "my_rates", "wwpdb_agreement"} <= set(views)
    assert all(before.values())
    assert "valdb db upgrade" in run_valdb("report", "1abc", status=1).stderr
    stderr = run_valdb("db", "upgrade").stderr
    assert stderr.index("MB of free disk") < stderr.index("Indexing")
    assert read_view_rows(connection, views) == before
    for view, columns in connection.execute(VIEW_COLUMNS_QUERY):
        if view in views and not view.startswith(("pdb_counts", "dataset_")):
            assert columns.startswith(views[view])


def test_upgrade_converts_packed_counts_to_arrays(connection):
    packed_query = "SELECT entry, ARRAY(SELECT count FROM unpack_counts(histogram) ORDER BY slot)"
    before = connection.execute(f"{packed_query} FROM pdb_counts ORDER BY 1").fetchall()
    upgrade_archive()
    assert (
        before
        == connection.execute("SELECT entry, histogram FROM pdb_counts ORDER BY 1").fetchall()
    )


def test_upgrade_backfills_distinct_agreement_counts(connection):
    connection.execute("UPDATE chains SET is_distinct = NOT is_distinct")
    upgrade_archive()
    backfilled_rows = connection.execute("TABLE wwpdb_reports").fetchall()
    with valdb.Archive() as archive, archive.engine.begin() as transaction:
        for entry_id, *_ in backfilled_rows:
            wwpdb_reports.recount_wwpdb_agreement(transaction, entry_id)
    assert connection.execute("TABLE wwpdb_reports").fetchall() == backfilled_rows != []


@pytest.mark.parametrize("release", ["0.2.0", "0.3.1", "0.4.0", "0.5.0"])
def test_upgrade_then_score_matches_fresh_assessment(connection, release, tmp_path):
    if release == "0.5.0":  # its quality scores need no rescoring, but differ by rounding
        connection.execute("UPDATE check_runs SET version = version - 1 WHERE name = 'qmeanbrane'")
    upgrade_archive()
    with valdb.Archive() as archive:
        assert archive.report("mine", version=1).counts.residues
        if release == "0.2.0":  # it had no stereochemistry check
            assert "run `valdb score`" in format_report(archive.report("1abc"))
            assert archive.report("1abc").finding_counts == {"errors": None, "warnings": None}
            assert not archive.sql("SELECT entry FROM entry_summary WHERE errors >= 0")
        assert archive.work(until_empty=True) == {"new": 1, "scored": 1}
        assert not archive.score().failures
        assert not any(archive.status()["stale"].values())
        assert set(archive.status()["stale"]) > set(registry.CHECK_NAMES)
        uncounted_rows = archive.sql("SELECT entry, status FROM entry_summary WHERE errors IS NULL")
        assert uncounted_rows == [{"entry": "trace", "status": "incomplete"}]
        assert archive.report("forced").membrane.membrane_class == "helical"
        assert archive.report("1abc").residues[3].wwpdb_rank == 2
        for name in ("5abc", "trace", "mine", "2abc", "3abc", "4abc"):
            archive.export_source(name, source_path := tmp_path / f"{name}.pdb")
            stored, fresh = archive.report(name), archive.assess(source_path)
            assert [row[1:] for row in stored.residues] == [row[1:] for row in fresh.residues]
            assert [finding.message for finding in stored.findings] == [
                finding.message for finding in fresh.findings
            ]
    assert connection.execute("TABLE my_worst").rowcount


def test_old_version_with_changed_residue_count_is_rescored(connection):
    upgrade_archive()
    with valdb.Archive() as archive:
        original_report = archive.subject("mine", version=1).report
        assert "Rescored" not in " ".join(original_report.notes)
        connection.execute("DELETE FROM residues WHERE position = 5")  # 0.2.0 could omit a residue
        subject = archive.subject("mine", version=1)
    assert (
        subject.report.residue_count
        == original_report.residue_count
        == len(build_scene(subject)["secondary"])
    )
    assert subject.report.notes[-1].startswith("Rescored")


def test_killed_upgrade_leaves_archive_unchanged(connection, valdb_command):
    views = dict(connection.execute(VIEW_COLUMNS_QUERY).fetchall())
    before = read_view_rows(connection, views)
    with connection.transaction():
        connection.execute("TABLE anomalies")  # blocks the upgrade before its table swap
        with subprocess.Popen([valdb_command, "db", "upgrade"], stderr=subprocess.PIPE) as upgrade:
            assert any(line.startswith(b"Waiting") for line in upgrade.stderr)
            upgrade.kill()
    other_transactions_query = (
        "SELECT FROM pg_stat_activity WHERE datname = current_catalog AND xact_start < now()"
    )
    wait_until(lambda: not connection.execute(other_transactions_query).rowcount)
    assert connection.execute("TABLE valdb_version").fetchone() == ("0005",)
    assert read_view_rows(connection, views) == before
    upgrade_archive()
    assert read_view_rows(connection, views) == before


def test_upgrade_allows_reads_while_waiting_for_lock(connection, valdb_command):
    with psycopg.connect(os.environ["VALDB_DATABASE_URL"]) as idle_connection:
        idle_connection.execute("TABLE chains")
        with subprocess.Popen([valdb_command, "db", "upgrade"], stderr=subprocess.PIPE) as upgrade:
            try:
                assert any(line.startswith(b"Waiting") for line in upgrade.stderr)
                connection.execute("SET lock_timeout = '10s'; TABLE anomalies; TABLE job_troubles")
            finally:
                idle_connection.rollback()
            assert upgrade.wait() == 0


def test_upgrade_rejects_user_view_on_dropped_table(connection, run_valdb):
    connection.execute("CREATE VIEW my_angles AS SELECT phi FROM features")
    stderr = run_valdb("db", "upgrade", status=1).stderr
    assert "my_angles" in stderr
    assert "Rewriting" not in stderr
    assert connection.execute("TABLE my_angles").rowcount


@pytest.mark.parametrize("release", ["0.3.1"])
def test_upgrade_from_0_3_1_preserves_single_entry_results(connection):
    # The upgrade recomputes the cross-entry results: clusters, register findings and severities.
    # It also clears the metrics that now cover the whole model.
    changed = (
        "errors",
        "warnings",
        "clashscore",
        "n_clashscore",
        "geometry_score",
        "n_geometry_score",
    )
    views = {
        view: ", ".join(name for name in columns.split(", ") if name not in changed)
        for view, columns in connection.execute(VIEW_COLUMNS_QUERY)
        if "protein" not in view and "finding" not in view
    }
    views["entry_findings WHERE kind <> 'register'"] = (
        "entry_id, chain, first, last, kind, size, coalesce(own_severity, severity), "
        "replace(message, coalesce('; ' || evidence, ''), '')"
    )
    before = read_view_rows(connection, views)
    assert all(before[view] for view in ("entry_summary", "residue_scores", "my_worst", "my_rates"))
    clashscores = read_view_rows(connection, {"entry_versions": "entry_id, clashscore"})
    upgrade_archive()
    assert read_view_rows(connection, views) == before
    assert (
        read_view_rows(connection, {"entry_versions": "entry_id, protein_clashscore"})
        == clashscores
    )


@pytest.mark.parametrize("release", ["0.3.1"])
def test_upgrade_from_0_3_1_removes_local_model_evidence(connection):
    query = "SELECT evidence FROM findings WHERE kind = 'register' AND entry = '1bad'"
    ((evidence,),) = connection.execute(query)
    assert evidence.startswith("unpublished (1.0 Å)")
    upgrade_archive()
    assert connection.execute(query).fetchall() == []
    with valdb.Archive() as archive:
        report = archive.report("1bad")
    assert not any("unpublished" in finding.message for finding in report.findings)
    severities = [finding.severity for finding in report.findings]
    counts_query = "SELECT errors, warnings FROM entry_summary WHERE entry = '1bad'"
    expected = severities.count("error"), severities.count("warning")
    assert connection.execute(counts_query).fetchone() == expected


@pytest.mark.parametrize("release", ["0.4.0"])
def test_upgrade_from_0_4_0_preserves_every_view(connection):
    # Priorities keep their order, but leave room for findings that the density does not support.
    # `protein_findings` now also maps residues that are not aligned with their protein.
    views = {
        view: columns.replace("priority", "rank() OVER (PARTITION BY entry ORDER BY priority)")
        for view, columns in connection.execute(VIEW_COLUMNS_QUERY)
        if not view.startswith("job") and view != "protein_findings"
    }
    before = read_view_rows(connection, views)
    assert all(before[view] for view in ("findings", "entry_summary", "residue_scores"))
    upgrade_archive()
    assert read_view_rows(connection, views) == before


@pytest.mark.parametrize("release", ["0.5.0"])
def test_upgrade_from_0_5_0_preserves_every_view_and_fills_summary_cache(connection):
    connection.execute("SELECT setval('entries_id_seq', 5000)")  # one block is never cached
    views = dict(connection.execute(VIEW_COLUMNS_QUERY).fetchall())
    before = read_view_rows(connection, views)
    assert all(before[view] for view in ("yearly_trend", "yearly_quality", "region_qmeanbrane"))
    upgrade_archive()
    assert connection.execute("TABLE stale_blocks").fetchall() == []
    assert read_view_rows(connection, views) == before
