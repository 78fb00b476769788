"""Time the export of 10 million residues in each format, from the archive in VALDB_HOME.

    python benchmarks/export.py [ROWS]

benchmarks/large_archive.py creates an archive that is large enough.
"""

import sys
import tempfile
from pathlib import Path

from command_timing import VALDB_COMMAND, measure_command

import valdb
from valdb.export.tables import TABLE_FORMATS
from valdb.postgres.sessions import resolve_server_url


def time_export(label, command, output_path):
    usage = measure_command(*command)
    print(
        f"{label:22} {usage.seconds:7.1f} {usage.cpu_seconds:11.1f} {usage.megabytes:8.0f} "
        f"{output_path.stat().st_size / 1e6:8.0f}",
        flush=True,
    )
    output_path.unlink()


def main(row_count="10000000"):
    query = f"SELECT * FROM residue_scores LIMIT {int(row_count)}"
    with valdb.Archive() as archive:
        (totals,) = archive.sql("SELECT sum(residues) AS residues FROM entry_summary")
    assert (totals["residues"] or 0) >= int(row_count), "the archive is too small"
    print(f"{'':22}  wall s  client CPU  peak MB  file MB")
    with tempfile.TemporaryDirectory() as directory:
        for extension in TABLE_FORMATS:
            output_path = Path(directory, f"rows.{extension}")
            command = [VALDB_COMMAND, "export", "table", query]
            time_export(f"valdb export, {extension}", [*command, "-o", output_path], output_path)
        output_path = Path(directory, "psql.csv")
        copy_command = rf"\copy ({query}) TO '{output_path}' (FORMAT csv, HEADER)"
        time_export(
            r"psql \copy, csv", ["psql", resolve_server_url(), "-c", copy_command], output_path
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
