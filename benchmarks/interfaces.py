"""Time every command and Python call on a small and a large input, cold and warm.

Usage: python benchmarks/interfaces.py SMALL LARGE

Both are membrane proteins. "First" is the first use after installing: no compiled code is cached,
and for ingest there is no server yet.
"""

import os
import shlex
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from command_timing import (
    VALDB_COMMAND,
    create_temporary_home,
    measure_command,
    measure_median_usage,
)

import valdb

DATED_ENTRY = Path(__file__).parent.parent / "examples" / "1dpx.pdb"

FILE_COMMANDS = (
    "report {file}",
    "report {file} --html {out}/report.html",
    "membrane {file}",
    "lddt {file} {file}",
    "compare {file} {copy}",
    "export modelcif {file} -o {out}/scored.cif",
)
ENTRY_COMMANDS = (
    "report {entry}",
    "report {entry} --json",
    "export bfactor {entry} -o {out}/b.cif",
    "export chimerax {entry} -o {out}/a.defattr",
    "export tracks {entry} -o {out}/tracks.svg",
)
ARCHIVE_COMMANDS = (
    "--help",
    "trends",
    "status",
    "score",
    "sql 'SELECT * FROM entry_summary'",
    "dataset list",
    "reference list",
    "export table residue_scores -o {out}/residues.parquet",
    "export figure trend -o {out}/trend.svg",
)


def build_command(template, **values):
    return [VALDB_COMMAND, *(token.format(**values) for token in shlex.split(template))]


def measure_first_run(command):
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ["NUMBA_CACHE_DIR"] = cache_directory
        try:
            return measure_command(*command)
        finally:
            del os.environ["NUMBA_CACHE_DIR"]


def print_usages(label, usages, first_usage=None):
    cells = "".join(f"{usage.seconds:8.2f} s {usage.megabytes:5.0f} MB" for usage in usages)
    print(
        f"{label:54}{cells}" + (f"   first {first_usage.seconds:.1f} s" if first_usage else ""),
        flush=True,
    )


def time_commands(files):
    with create_temporary_home() as output_directory:
        inputs = [
            {"file": file, "copy": output_directory / f"copy-{file.name}", "out": output_directory}
            for file in files
        ]
        for index, values in enumerate(inputs):
            values["copy"].symlink_to(values["file"].resolve())
            values["entry"] = f"model{index}"
        for template in FILE_COMMANDS:
            commands = [build_command(template, **values) for values in inputs]
            first_usage = measure_first_run(commands[0]) if template.endswith("{file}") else None
            print_usages(
                template,
                [measure_median_usage(*command, runs=3) for command in commands],
                first_usage,
            )
        first_usage = measure_first_run([VALDB_COMMAND, "ingest", files[0], "--name", "first"])
        ingest_template = "ingest {file} --name {entry}"
        print_usages(
            ingest_template,
            [measure_command(*build_command(ingest_template, **values)) for values in inputs],
            first_usage,
        )
        for template in ENTRY_COMMANDS:
            print_usages(
                template,
                [
                    measure_median_usage(*build_command(template, **values), runs=3)
                    for values in inputs
                ],
            )
        measure_command(VALDB_COMMAND, "ingest", DATED_ENTRY)
        for template in ARCHIVE_COMMANDS:
            print_usages(
                template,
                [measure_median_usage(*build_command(template, out=output_directory), runs=3)],
            )
        time_calls(files)


def time_calls(files):
    # Import late: a child process's reported peak memory is at least its parent's.
    import gemmi

    from valdb import hbos, membrane, qmeanbrane
    from valdb.structure.lddt import lddt

    print(*map(valdb.read, files))
    with valdb.Archive() as archive:
        calls = {
            "gemmi.read_structure (baseline)": lambda index, model: gemmi.read_structure(
                str(files[index])
            ),
            "valdb.read": lambda index, model: valdb.read(files[index]),
            "hbos.measure and score": lambda index, model: hbos.score(
                hbos.measure(model), hbos.shipped_reference()
            ),
            "membrane.locate": lambda index, model: membrane.locate(model),
            "locate and qmeanbrane.score": lambda index, model: qmeanbrane.score(
                model, membrane.locate(model), qmeanbrane.load_model()
            ),
            "lddt": lambda index, model: lddt(model, model),
            "valdb.assess": lambda index, model: valdb.assess(model),
            "Archive.report": lambda index, model: archive.report(f"model{index}"),
        }
        for label, call in calls.items():
            cells = ""
            for index, file in enumerate(files):
                times = []
                for _ in range(4):
                    model, start_time = valdb.read(file), time.perf_counter()
                    call(index, model)
                    times.append(time.perf_counter() - start_time)
                cells += f"{1000 * median(times[1:]):10.1f} ms"
            print(f"{label:54}{cells}")


if __name__ == "__main__":
    time_commands(list(map(Path, sys.argv[1:])))
