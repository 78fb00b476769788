"""Measure the server CPU time and WAL volume of an ingest, to extrapolate to many workers.

Usage: python benchmarks/server_load.py DIRECTORY
"""

import sys

from command_timing import (
    VALDB_COMMAND,
    create_temporary_home,
    measure_command,
    read_server_cpu_seconds,
)

import valdb
from valdb.postgres.home import HomeDirectory

STATE_SQL = """
    SELECT pg_current_wal_lsn() - '0/0' AS log, pg_total_relation_size('sources') AS sources,
           (SELECT sum(residues) FROM entries) AS residues
"""

with create_temporary_home() as directory, valdb.Archive() as archive:
    (before,), idle_seconds = (
        archive.sql(STATE_SQL),
        read_server_cpu_seconds(HomeDirectory(directory)),
    )
    worker_seconds = measure_command(VALDB_COMMAND, "ingest", sys.argv[1]).cpu_seconds
    (after,), server_seconds = (
        archive.sql(STATE_SQL),
        read_server_cpu_seconds(HomeDirectory(directory)) - idle_seconds,
    )
    residue_count = after["residues"]
    print(
        f"{residue_count:,} residues; "
        f"CPU: workers {worker_seconds:.1f} s, the server {server_seconds:.1f} s"
    )
    for name in ("log", "sources"):
        print(f"{name}: {(after[name] - before[name]) / residue_count:.0f} bytes per residue")
