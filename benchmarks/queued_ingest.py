"""Compare queued with direct ingest, in wall time and in client and server CPU time.

Usage: python benchmarks/queued_ingest.py DIRECTORY [STRIDE]

The smaller the files, the larger the queue's overhead. Either the worker is running when
the files are queued, as in a service, or it starts afterwards. Its start always counts as CPU time.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from command_timing import VALDB_COMMAND, read_server_cpu_seconds

import valdb
from valdb.postgres import server
from valdb.postgres.home import HomeDirectory

ROUND_COUNT = 5
DIRECT, WORKER_RUNNING, WORKER_DEFERRED = (
    "direct",
    "queued, worker running",
    "queued, then --until-empty",
)


def read_cpu_seconds(home):
    """Return the CPU seconds of terminated child processes and of the server in `home`."""
    return sum(os.times()[2:4]) + read_server_cpu_seconds(home)


def wait_until(archive, condition):
    while not archive.sql(f"SELECT 1 WHERE {condition}"):
        time.sleep(0.1)


def measure_ingest(files, case):
    with tempfile.TemporaryDirectory() as directory:
        home = HomeDirectory(Path(directory))
        environment = {**os.environ, "VALDB_HOME": directory, "VALDB_DATABASE_URL": ""}
        ingest_command = [VALDB_COMMAND, "ingest", "-", *([] if case == DIRECT else ["--queue"])]
        path_list = "\n".join(map(str, files)).encode()
        options = {"env": environment, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        server.start_server(home)
        try:
            with valdb.Archive(home.url) as archive, ExitStack() as stack:
                start_cpu_seconds = read_cpu_seconds(home)
                if case == WORKER_RUNNING:
                    worker = stack.enter_context(
                        subprocess.Popen([VALDB_COMMAND, "worker"], **options)
                    )
                    stack.callback(worker.terminate)
                    wait_until(archive, "EXISTS (TABLE procrastinate_workers)")
                start_time = time.perf_counter()
                subprocess.run(ingest_command, input=path_list, check=True, **options)
                if case == WORKER_DEFERRED:
                    subprocess.run(
                        [VALDB_COMMAND, "worker", "--until-empty"], check=True, **options
                    )
                wait_until(
                    archive, "NOT EXISTS (SELECT FROM procrastinate_jobs WHERE status < 'failed')"
                )
                wall_time = time.perf_counter() - start_time
                status = archive.status()
                assert status["entries"] == len(files) and not any(status["stale"].values())
            return wall_time, read_cpu_seconds(home) - start_cpu_seconds
        finally:
            server.stop_server(home)


def main(directory, stride="1"):
    files = sorted(Path(directory).iterdir())[:: int(stride)]
    cases = DIRECT, WORKER_RUNNING, WORKER_DEFERRED
    rounds = [[measure_ingest(files, case) for case in cases] for _ in range(ROUND_COUNT)]
    medians = dict(zip(cases, np.median(rounds, axis=0), strict=True))
    for case, seconds in medians.items():
        wall_time, cpu_time = (
            f"{case_seconds:.1f} s ({case_seconds / direct_seconds - 1:+.0%})"
            for case_seconds, direct_seconds in zip(seconds, medians[DIRECT], strict=True)
        )
        print(f"{len(files)} files, {case}: {wall_time} of wall time, {cpu_time} of CPU time")


if __name__ == "__main__":
    main(*sys.argv[1:])
