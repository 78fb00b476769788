"""Compare the wall time and peak memory of short commands with another valdb executable.

The two run alternately, each with its own archive, and the ratio is the median over the pairs.

    python benchmarks/startup.py OTHER_VALDB FILE [--rounds N] [--first-report]
"""

import argparse
import tempfile
from pathlib import Path
from statistics import median

from command_timing import VALDB_COMMAND, ResourceUsage, create_temporary_home, measure_command

ENTRY_NAME = "model"
ARCHIVE_COMMANDS = (("report", ENTRY_NAME), ("sql", "SELECT 1"), ("status",), ("trends",))


def measure_first_report(command, path):
    """Return the usage of `command report path` with empty caches of kernels and components."""
    with tempfile.TemporaryDirectory() as directory:
        variables = f"NUMBA_CACHE_DIR={directory}/numba", f"XDG_CACHE_HOME={directory}/cache"
        return measure_command("env", *variables, *command, "report", path)


def compare_commands(label, commands, arguments, round_count):
    """Print a row for `round_count` runs of both `commands`, after one warm-up run of each."""
    pairs = [
        [measure_command(*command, *arguments) for command in commands]
        for _ in range(round_count + 1)
    ]
    print_row(label, pairs[1:])


def print_row(label, pairs):
    cells = []
    for usages in zip(*pairs, strict=True):
        usage = ResourceUsage(*map(median, zip(*usages, strict=True)))
        cells.append(
            f"{usage.seconds:.2f} s, CPU {usage.cpu_seconds:.2f} s, {usage.megabytes:.0f} MB"
        )
    ratio = median(usage.seconds / other_usage.seconds for usage, other_usage in pairs)
    print(f"| {label} | {' | '.join(cells)} | {ratio:.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("other_valdb", help="the executable to compare with")
    parser.add_argument("file", type=Path, help="the model to report on, and to ingest")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--first-report", action="store_true", help="also with empty caches, once")
    options = parser.parse_args()
    path, round_count = options.file, options.rounds

    print("| command | this valdb | the other | ratio of wall times |\n| --- | --- | --- | ---: |")
    with create_temporary_home() as home, create_temporary_home(options.other_valdb) as other_home:
        commands = (
            ("env", f"VALDB_HOME={home}", VALDB_COMMAND),
            ("env", f"VALDB_HOME={other_home}", options.other_valdb),
        )
        compare_commands("report FILE", commands, ("report", path), round_count)
        if options.first_report:
            print_row(
                "first report", [[measure_first_report(command, path) for command in commands]]
            )
        for command in commands:
            measure_command(*command, "ingest", path, "--name", ENTRY_NAME)
        compare_commands("report FILE, with an archive", commands, ("report", path), round_count)
        for arguments in ARCHIVE_COMMANDS:
            compare_commands(" ".join(arguments), commands, arguments, round_count)


if __name__ == "__main__":
    main()
