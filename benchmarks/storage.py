"""Compare the cost to write, store, scan and rescore a residue with an earlier release.

Usage: python benchmarks/storage.py DATA TABLES BASELINE

DATA contains em/, and TABLES em.tsv. BASELINE is the `valdb` command of that release.
"""

import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import psycopg
from command_timing import VALDB_COMMAND, create_temporary_home, measure_command
from ingest import convert_em_set_to_mmcif

ROUND_COUNT = 5
SCAN_SQL = "SELECT residue, avg(hbos), avg(qmeanbrane), avg(phi) FROM residue_scores GROUP BY 1"
TABLE_SIZES_SQL = """
    SELECT relname, pg_total_relation_size(oid) / (SELECT sum(residues)::float FROM entries)
    FROM pg_class
    WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace AND relname <> 'sources'
    ORDER BY 2 DESC
"""
# The histograms of every entry, repeated 200 times, both packed and as arrays.
CREATE_HISTOGRAMS_SQL = """
    CREATE TABLE histograms WITH (toast_tuple_target = 8160) AS
    SELECT histogram AS packed, counts
    FROM hbos_summaries, CAST(unpacked(histogram) AS integer[]) AS counts, generate_series(1, 200)
"""
SUM_QUERIES = {
    "packed": "SELECT unpacked(sum(packed)) FROM histograms",
    "arrays, unnested": """
        SELECT bin, sum(count) FROM histograms, unnest(counts) WITH ORDINALITY AS u (count, bin)
        GROUP BY 1
    """,
    "arrays, a sum for each bin": (
        f"SELECT {', '.join(f'sum(counts[{index}])' for index in range(1, 252))} FROM histograms"
    ),
}


def time_query(connection, query):
    times = []
    for _ in range(ROUND_COUNT):
        start_time = time.perf_counter()
        connection.execute(query).fetchall()
        times.append(time.perf_counter() - start_time)
    return median(times)


def connect_to_archive(command):
    url = subprocess.run([command, "db", "url"], capture_output=True, text=True, check=True).stdout
    return psycopg.connect(url.strip(), autocommit=True, prepare_threshold=None)


def time_hbos_ingest(command, ingest_arguments):
    with create_temporary_home():
        measure_command(command, "db", "start")
        return measure_command(command, "ingest", *ingest_arguments, "--scores", "hbos").seconds


def measure_storage(command, ingest_arguments):
    with create_temporary_home():
        measure_command(command, "ingest", *ingest_arguments)
        with connect_to_archive(command) as connection:
            connection.execute("VACUUM ANALYZE")
            sizes = dict(connection.execute(TABLE_SIZES_SQL))
            breakdown = ", ".join(f"{name} {size:.0f}" for name, size in sizes.items() if size >= 1)
            print(f"  {sum(sizes.values()):.0f} bytes per residue: {breakdown}")
            scan_seconds = time_query(connection, SCAN_SQL)
            print(f"  scan: {scan_seconds:.3f} s")
            measure_command(command, "dataset", "add", "every", "--chains", "all")
            measure_command(command, "reference", "build", "every")
            measure_command(command, "reference", "use", "every")
            rescoring_seconds = measure_command(command, "score").seconds
            size_ratio = sum(dict(connection.execute(TABLE_SIZES_SQL)).values()) / sum(
                sizes.values()
            )
            print(f"  rescoring: {rescoring_seconds:.1f} s, {size_ratio:.2f} times the size")
            if command == VALDB_COMMAND:
                connection.execute(CREATE_HISTOGRAMS_SQL)
                connection.execute("VACUUM ANALYZE histograms")
                for name, query in SUM_QUERIES.items():
                    print(f"  summing histograms, {name}: {time_query(connection, query):.3f} s")
    return scan_seconds


def main(data_directory, tables_directory, baseline_command):
    ingest_arguments = (
        convert_em_set_to_mmcif(data_directory),
        "--metadata",
        tables_directory / "em.tsv",
    )
    commands = {"baseline": baseline_command, "current": VALDB_COMMAND}
    scan_times = []
    for name, command in commands.items():
        print(name)
        scan_times.append(measure_storage(command, ingest_arguments))
    print(f"the scan is {scan_times[0] / scan_times[1]:.1f} times as fast")
    rounds = [
        [time_hbos_ingest(executable, ingest_arguments) for executable in commands.values()]
        for _ in range(ROUND_COUNT)
    ]
    baseline_seconds, current_seconds = map(median, zip(*rounds, strict=True))
    ratio = median(current / baseline for baseline, current in rounds)
    print(f"HBOS ingest: baseline {baseline_seconds:.1f} s, current {current_seconds:.1f} s")
    print(f"current / baseline: {ratio:.2f}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
