"""A report on a file imports only what it needs, and is the same in any number of processes."""

import os
import signal
import subprocess
import sys
from dataclasses import replace

import pytest

import valdb
from valdb.checks import registry
from valdb.errors import ValdbError
from valdb.report.as_json import serialize_report
from valdb.report.table_formats import to_json

REPORT_SCRIPT = """
import sys
from valdb.cli.main import app
from valdb.formats.component_dictionary import preload_dictionary
from valdb.runtime.processes import run_in_subprocess

run_in_subprocess(lambda _: preload_dictionary(), None)
app(["report", "--jobs", "1", sys.argv[1]], standalone_mode=False)
print(*sys.modules)
"""
# Numba itself imports scipy.linalg.
UNUSED_MODULES = {
    *("asyncio", "biotite", "httpx", "jinja2", "matplotlib", "psycopg", "pydantic", "rich"),
    *("scipy.fft", "scipy.sparse", "scipy.spatial", "scipy.special", "sqlalchemy"),
    "valdb.density.check",
}


def test_report_on_file_imports_no_unused_library(examples_directory):
    command = [sys.executable, "-P", "-c", REPORT_SCRIPT, examples_directory / "1dpx.pdb"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    modules = set(output.splitlines()[-1].split())
    assert "valdb.stereochemistry.check" in modules
    assert modules & UNUSED_MODULES == set()


def test_report_does_not_depend_on_jobs(examples_directory):
    structure = valdb.read(examples_directory / "1dpx.pdb")
    serial, parallel = (
        to_json(serialize_report(valdb.assess(replace(structure), jobs=jobs))) for jobs in (1, 2)
    )
    assert parallel == serial


def test_killed_check_is_named_in_error(examples_directory, monkeypatch):
    parent_pid = os.getpid()

    def kill_forked_process(*arguments):
        if os.getpid() != parent_pid:
            os.kill(os.getpid(), signal.SIGKILL)
        return {}

    monkeypatch.setattr(registry, "run_checks", kill_forked_process)
    with pytest.raises(ValdbError, match=r"^qmeanbrane: its worker was killed"):
        valdb.assess(examples_directory / "1dpx.pdb", jobs=2)
