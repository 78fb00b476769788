"""The JIT cache: its directory, its invalidation and the compilation notice."""

import os
import subprocess
import sys

import pytest

from valdb.runtime.compilation_progress import COMPILATION_NOTICE

SINGLE_KERNEL_PROGRAM = """
from valdb.runtime.jit import njit

@njit(cache=True)
def double_value(x):
    return 2 * x

assert double_value(2) == 4
"""


@pytest.mark.parametrize(("mode", "is_used"), [(None, True), (0o777, False)])
def test_fallback_cache_directory_is_used_only_if_private(tmp_path, mode, is_used):
    (tmp_path / "program.py").write_text(SINGLE_KERNEL_PROGRAM)
    (blocking_file := tmp_path / "__pycache__").touch()  # unlike a mode, this also blocks root
    cache_directory = tmp_path / f"valdb-numba-{os.geteuid()}"
    if mode:
        cache_directory.mkdir()
        cache_directory.chmod(mode)
    unwritable_directories = dict.fromkeys(
        ("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocking_file)
    )
    environment = os.environ | unwritable_directories | {"TMPDIR": str(tmp_path)}
    subprocess.run([sys.executable, tmp_path / "program.py"], env=environment, check=True)
    assert any(cache_directory.rglob("*.nbc")) == is_used


CALLEE_MODULE = """
from valdb.runtime.jit import njit

@njit(cache=True)
def scale_value(x):
    return {factor} * x
"""

WORKER_PROGRAM = """
from callee import scale_value
from tables import TABLE
from valdb.runtime.jit import njit
from valdb.runtime.processes import map_in_subprocesses

@njit(cache=True)
def look_up_value(x):
    return scale_value(TABLE[x])

def run_kernel(_):
    return look_up_value(0), look_up_value.stats.cache_misses.total()

values, misses = zip(*(result for _, result in map_in_subprocesses(run_kernel, range(3), jobs=3)))
print(*set(values), sum(misses))
"""


def test_kernel_compiles_in_one_worker_and_recompiles_after_dependency_change(tmp_path):
    def run_program(factor, table_value):
        (tmp_path / "callee.py").write_text(CALLEE_MODULE.format(factor=factor))
        (tmp_path / "tables.py").write_text(f"import numpy\nTABLE = numpy.array([{table_value}])")
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", tmp_path / "program.py"]
        process = subprocess.run(command, env=environment, capture_output=True, text=True)
        return process.stdout.strip(), process.stderr.strip()

    (tmp_path / "program.py").write_text(WORKER_PROGRAM)
    assert run_program(2, 5) == ("10 1", COMPILATION_NOTICE)
    assert run_program(2, 5) == ("10 0", "")
    assert run_program(3, 5) == ("15 1", "")
    assert run_program(3, 7) == ("21 1", "")
    assert len(list(tmp_path.rglob("*.nbc"))) == 2
