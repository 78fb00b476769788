"""Time each archive maintenance command once, on the X-ray sample.

Usage: python benchmarks/maintenance.py DATA TABLES
"""

import sys
import tempfile
from pathlib import Path

from command_timing import VALDB_COMMAND, create_temporary_home, measure_command


def time_command(*arguments):
    usage = measure_command(VALDB_COMMAND, *arguments)
    print(f"{' '.join(map(str, arguments[:2])):24}{usage.seconds:6.2f} s {usage.megabytes:5.0f} MB")


data_directory, tables_directory = map(Path, sys.argv[1:])
with tempfile.TemporaryDirectory() as directory:
    backup_path = Path(directory, "archive.dump")
    with create_temporary_home():
        time_command("db", "start")
        measure_command(
            VALDB_COMMAND,
            "ingest",
            data_directory / "xray",
            "--metadata",
            tables_directory / "xray.tsv",
        )
        time_command("dataset", "add", "best", "--max-resolution", 1.5, "--chains", "first")
        time_command("reference", "build", "best")
        time_command(
            "reference", "import", tables_directory / "hbos/reference", "--name", "published"
        )
        time_command("reference", "use", "published")
        time_command("db", "backup", backup_path)
        time_command("remove", "--yes", min((data_directory / "xray").iterdir()).stem)
        time_command("db", "stop")
        time_command("db", "start")
    with create_temporary_home():
        time_command("db", "restore", backup_path)
