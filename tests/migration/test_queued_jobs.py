"""Jobs queued by valdb 0.2.0 run after the upgrade."""

import psycopg
from fake_wwpdb_server import LYSOZYME_TEXT, build_entry_text
from psycopg.types.json import Jsonb

import valdb
from valdb.archive import schema
from valdb.postgres.connection import make_engine

HBOS_REQUEST = {"scores": ["hbos"]}
# Task, entry, status, Procrastinate's attempts, and the failure count in 0.2.0's job_troubles.
JOBS = [
    ("file", "waiting", "todo", 0, 0),
    ("file", "running", "doing", 500, 0),
    ("file", "failed", "failed", 7, 5),
    ("download", "1aaa", "todo", 0, 0),
]


def add_job(connection, task, entry, status, attempts, arguments):
    statement = """
        INSERT INTO procrastinate_jobs (queue_name, task_name, lock, status, attempts, args)
        VALUES ('default', %s, %s, %s, %s, %s) RETURNING id
    """
    row = [task, entry, status, attempts, Jsonb(arguments)]
    return connection.execute(statement, row).fetchone()[0]


def test_upgrade_preserves_waiting_running_and_failed_jobs(create_database):
    engine = make_engine(url := create_database(migrated=False))
    schema.upgrade_schema(engine, "0005")
    with psycopg.connect(url) as connection:
        for task, entry, status, attempts, failure_count in JOBS:
            if task == "file":
                text, arguments = (
                    LYSOZYME_TEXT,
                    {"given": f"in/{entry}.pdb", "path": f"{entry}.pdb"},
                )
            else:
                text, arguments = build_entry_text(entry), {"modified": 1, "attached": 1.0}
            job_id = add_job(
                connection, task, entry, status, attempts, {"request": HBOS_REQUEST, **arguments}
            )
            connection.execute("INSERT INTO job_files VALUES (%s, %s)", [job_id, text.encode()])
            if failure_count:
                connection.execute(
                    "INSERT INTO job_troubles VALUES (%s, %s, 'killed.')", [job_id, failure_count]
                )
        add_job(connection, "score", "waiting", "todo", 0, {"request": {}})
    schema.upgrade_schema(engine)
    engine.dispose()
    with valdb.Archive(url) as archive:
        assert archive.work(until_empty=True) == {"new": 3, "scored": 1}
        [failure] = archive.status()["failures"]
        assert [failure[key] for key in ("input", "tries", "cause")] == [
            "in/failed.pdb",
            5,
            "killed.",
        ]
        assert archive.retry_failures() == 1
        assert archive.work(until_empty=True) == {"new": 1}
        assert archive.status()["stale"]["hbos"] == 0
