"""Compare the check's CPU time with gemmi's parsing and ramalyze, and measure its scaling.

Usage: python benchmarks/stereochemistry_speed.py DATA [RAMALYZE]

DATA holds wwpdb_reports/, wwpdb_reports_more/ and xray_full/. RAMALYZE is the path of
cctbx-base's molprobity.ramalyze.
"""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import gemmi
import numpy as np
from command_timing import measure_command

import valdb
from valdb.checks.check_input import CheckInput, CheckSettings
from valdb.stereochemistry.check import run_stereochemistry_check
from valdb.stereochemistry.contours import load_default_contours

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from structure_edits import build_translated_copies

SIZE_CLASSES = (0, 1_000, 3_000, 10_000, 100_000, 10**9)  # atoms
FIRST_CHECK = """
import sys, time, valdb
from valdb.structure.neighbors import count_neighbors
structure = valdb.read(sys.argv[1])
count_neighbors(structure.xyz, 4.0)  # Numba's own start, which every report pays
began = time.process_time()
from valdb.stereochemistry.check import evaluate_stereochemistry
from valdb.stereochemistry.contours import load_default_contours
evaluate_stereochemistry(structure, load_default_contours())
print(f"{time.process_time() - began:.2f}", end="")
"""


def measure_min_seconds(function, *arguments, runs=5):
    times = []
    for _ in range(runs):
        start_time = time.process_time()
        function(*arguments)
        times.append(time.process_time() - start_time)
    return min(times)


def check_uncached(structure):
    """Run the whole check on a copy of `structure`, which has no cached properties."""
    copy = replace(structure, atomic_model=replace(structure.atomic_model))
    settings = CheckSettings(None, None, None, load_default_contours())
    return run_stereochemistry_check(CheckInput({}, None, lambda: copy), settings)


def compare_with_gemmi(paths):
    rows = []
    for path in paths:
        structure = valdb.read(path)
        parsing = measure_min_seconds(gemmi.read_structure, str(path), runs=3)
        checking = measure_min_seconds(check_uncached, structure, runs=3)
        rows.append((len(structure.atomic_model), parsing, checking))
    for low, high in pairwise(SIZE_CLASSES):
        if selected := [row for row in rows if low <= row[0] < high]:
            atoms, parsing, checking = np.transpose(selected)
            ratios = checking / parsing
            print(
                f"{len(atoms):2} mmCIF files from {low:>7,} atoms: "
                f"{1e3 * np.median(checking):.0f} ms at the median, "
                f"{1e6 * checking.sum() / atoms.sum():.1f} µs an atom; "
                f"{np.median(ratios):.1f} times gemmi's parsing, {ratios.max():.1f} at worst"
            )
    _, parsing, checking = np.sum(rows, axis=0)
    print(f"{checking / parsing:.1f} times gemmi's parsing in all")


def measure_scaling(structure):
    for copies in (1, 7, 69):
        large = build_translated_copies(structure, 300.0 * np.argwhere(np.ones((5, 4, 4)))[:copies])
        seconds, atoms = measure_min_seconds(check_uncached, large, runs=2), len(large.atomic_model)
        tracemalloc.start()
        check_uncached(large)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"{atoms:>9,} atoms: {1e6 * seconds / atoms:.2f} µs, {peak / atoms:.0f} bytes each")


def measure_startup(path):
    with tempfile.TemporaryDirectory() as cache:
        for label in ("compiling", "with the cache"):
            command = [sys.executable, "-c", FIRST_CHECK, path]
            environment = {**os.environ, "NUMBA_CACHE_DIR": cache}
            seconds = subprocess.check_output(command, env=environment, text=True)
            print(f"import and first check, {label}: {seconds} s")


if __name__ == "__main__":
    data = Path(sys.argv[1])
    largest = data / "wwpdb_reports" / "6fsz.cif"
    structure = valdb.read(largest)
    check_uncached(structure)
    compare_with_gemmi(sorted([*data.glob("wwpdb_reports*/*.cif"), *data.glob("xray_full/*.cif")]))
    measure_scaling(structure)
    measure_startup(data / "wwpdb_reports" / "6lu7.cif")
    if sys.argv[2:]:
        valdb_seconds = measure_min_seconds(lambda: check_uncached(valdb.read(largest)))
        ramalyze_seconds = measure_command(sys.argv[2], largest).cpu_seconds
        print(
            f"{largest.name}: read and checked in {valdb_seconds:.2f} s; "
            f"ramalyze takes {ramalyze_seconds:.1f} s"
        )
