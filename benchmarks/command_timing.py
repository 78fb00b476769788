"""Measure the resource usage of commands, and create temporary archives for them."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

VALDB_COMMAND = str(Path(sys.executable).with_name("valdb"))


class ResourceUsage(NamedTuple):
    seconds: float
    megabytes: float
    """The peak of the largest single process."""
    cpu_seconds: float
    """Without the database server's."""


def measure_command(*command):
    start_time = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return ResourceUsage(
        time.perf_counter() - start_time, usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime
    )


def measure_median_usage(*command, runs=5):
    """Return the median `ResourceUsage` of `runs` runs of `command`, after one warm-up run."""
    usages = [measure_command(*command) for _ in range(runs + 1)][1:]
    return ResourceUsage(*map(median, zip(*usages, strict=True)))


def read_server_cpu_seconds(home):
    """Return the CPU seconds of the server in `home` and of its terminated backends."""
    pid = (home.data_directory / "postmaster.pid").read_text().split()[0]
    ticks = Path(f"/proc/{pid}/stat").read_text().split()[13:17]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


@contextmanager
def create_temporary_home(valdb_command=VALDB_COMMAND):
    """Set VALDB_HOME to a new temporary directory, and stop its server on exit."""
    saved_environment = dict(os.environ)
    with tempfile.TemporaryDirectory() as home:
        os.environ.pop("VALDB_DATABASE_URL", None)
        os.environ["VALDB_HOME"] = home
        try:
            yield Path(home)
        finally:
            subprocess.run([valdb_command, "db", "stop"], capture_output=True, check=True)
            os.environ.clear()
            os.environ.update(saved_environment)
