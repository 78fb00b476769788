"""Measure views, size, ingest and rescoring on the archive of large_archive.py, in VALDB_HOME.

    python benchmarks/large_archive_timing.py DATA [--views-only]

Added entries are removed afterwards, and changed scores are restored.
"""

import argparse
import tempfile
import timeit
from pathlib import Path
from statistics import median

import psycopg
from command_timing import VALDB_COMMAND, create_temporary_home, measure_command

import valdb
from valdb import hbos
from valdb.archive import references
from valdb.postgres.connection import open_transaction
from valdb.postgres.sessions import resolve_server_url

RUN_COUNT = 3
DETAILED_ENTRY = "pdb_90000500"
SIZE_SQL = """
    SELECT (SELECT count(*) FROM entries) AS entries, (SELECT count(*) FROM residues) AS residues,
           pg_size_pretty(sum(pg_total_relation_size(oid))) AS cache_size
    FROM pg_class WHERE relkind = 'r' AND starts_with(relname, 'cached_')
"""
PUBLIC_VIEWS_SQL = """
    SELECT viewname FROM pg_views
    WHERE schemaname = current_schema AND obj_description(viewname::regclass) !~ '^Internal'
    ORDER BY 1
"""
DETAILED_COPIES_SQL = """
    SELECT name, residues FROM entries
    WHERE starts_with(name, 'pdb_9') AND id IN (SELECT entry_id FROM residues)
"""


def measure_median_ms(function, *arguments):
    return 1000 * median(timeit.repeat(lambda: function(*arguments), number=1, repeat=RUN_COUNT))


def time_views(archive):
    with psycopg.connect(
        resolve_server_url(), autocommit=True, prepare_threshold=None
    ) as connection:
        sources = ["compare_eras('2010-01-01', 9)", "compare_eras('2010-06-01', 9.5)"]
        for (view,) in connection.execute(PUBLIC_VIEWS_SQL).fetchall():
            columns = connection.execute(f"SELECT * FROM {view} LIMIT 0").description
            has_entry = "entry" in (column.name for column in columns)
            sources.append(f"{view} WHERE entry = '{DETAILED_ENTRY}'" if has_entry else view)
        for source in sources:
            time_ms = measure_median_ms(connection.execute, f"SELECT * FROM {source}")
            print(f"{source:56}{time_ms:7.1f} ms")
    print(f"{'Archive.trends(), for every measure':56}{measure_median_ms(archive.trends):7.1f} ms")


def time_ingest(archive, data_directory):
    """Time one ingest in `archive` and in an empty one, as local models so both store them."""
    with tempfile.TemporaryDirectory() as directory:
        path_by_name = {
            f"benchmark-{path.stem}": path for path in (data_directory / "xray").iterdir()
        }
        for name, path in path_by_name.items():
            Path(directory, f"{name}.pdb").symlink_to(path.resolve())
        with create_temporary_home():
            measure_command(VALDB_COMMAND, "db", "start")
            empty_seconds = measure_command(
                VALDB_COMMAND, "ingest", directory, "--scores", "hbos"
            ).seconds
        full_seconds = measure_command(
            VALDB_COMMAND, "ingest", directory, "--scores", "hbos"
        ).seconds
    archive.remove(*path_by_name)
    print(
        f"ingest of xray/: {empty_seconds:.1f} s empty, {full_seconds:.1f} s in the large archive: "
        f"{full_seconds / empty_seconds:.2f} times"
    )


def time_rescoring(archive):
    packaged_reference = hbos.shipped_reference()
    with open_transaction(archive.engine) as connection:
        references.add_reference(
            connection, hbos.HbosReference("benchmark", "", packaged_reference.density**0.9)
        )
    rows = archive.sql(DETAILED_COPIES_SQL)
    residue_count = sum(row["residues"] for row in rows)
    for name in ("benchmark", packaged_reference.name):
        archive.use_reference(name)
        seconds = measure_command(
            VALDB_COMMAND, "score", "--scores", "hbos", *(row["name"] for row in rows)
        ).seconds
        print(
            f"rescoring {len(rows):,} entries: {residue_count / seconds:,.0f} residues per second"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--views-only", action="store_true", help="write nothing to the archive")
    arguments = parser.parse_args()
    with valdb.Archive() as archive:
        (size,) = archive.sql(SIZE_SQL)
        print("{entries:,} entries, {residues:,} residue rows, cache {cache_size}".format_map(size))
        time_views(archive)
        if not arguments.views_only:
            time_ingest(archive, arguments.data)
            time_rescoring(archive)


if __name__ == "__main__":
    main()
