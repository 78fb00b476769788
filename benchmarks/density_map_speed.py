"""CPU time of the Q-score and of the whole cryo-EM check, beside jqscore's Q-score.

Usage: density_map_speed.py DATA_DIRECTORY TABLE_DIRECTORY JQSCORE_PYTHON [ENTRY...]

Both programs run warm on one core, and the best of three runs counts. The Q-score gets the same
atoms and voxels in both. The whole check also reads the map.
"""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
from density_data import DensityEntry, list_entries
from threadpoolctl import threadpool_limits

import valdb
from valdb.checks.check_input import CheckInput, CheckSettings
from valdb.checks.experimental_data import ExperimentalData
from valdb.density.check import run_density_check
from valdb.density.map_fit import REGION_MARGIN
from valdb.density.q_score import compute_q_scores
from valdb.density.residue_parts import find_heavy_atoms
from valdb.formats.maps import read_map_header, read_map_region
from valdb.hbos import shipped_reference
from valdb.qmeanbrane import load_model
from valdb.stereochemistry.contours import load_default_contours

DEFAULT_ENTRIES = ("7bv2", "6yyt", "5ni1", "5uz7")
REPEAT_COUNT = 3
JQSCORE_PROGRAM = f"""
import sys, time, timeit, jqscore, numpy
arrays = dict(numpy.load(sys.argv[1]))
run = lambda: jqscore.qscores_from_arrays(**arrays)
mean = numpy.nanmean(run()[0])
print(min(timeit.repeat(run, timer=time.process_time, repeat={REPEAT_COUNT}, number=1)), mean)
"""


def measure_seconds(function: Callable[[], object]) -> float:
    function()
    return min(timeit.repeat(function, timer=time.process_time, repeat=REPEAT_COUNT, number=1))


def time_entry(entry: DensityEntry, settings: CheckSettings, jqscore_python: str) -> None:
    structure = valdb.read(entry.model_path)
    model, header = structure.atomic_model, read_map_header(entry.data_path)
    atoms = find_heavy_atoms(model)
    xyz = model.xyz[atoms]
    grid = read_map_region(header, xyz, REGION_MARGIN)
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(
            file.name,
            coords=xyz,
            heavy=np.ones(len(xyz), bool),
            residue=model.residue_index[atoms],
            data=np.ascontiguousarray(grid.values.T),
            origin=-grid.offset * header.voxel_size,
            voxel_size=header.voxel_size,
        )
        command = [jqscore_python, "-c", JQSCORE_PROGRAM, file.name]
        peer_seconds, peer_mean = map(float, subprocess.check_output(command).split()[-2:])
    q_seconds = measure_seconds(lambda: compute_q_scores(grid, xyz))
    base = CheckInput.from_structure(structure)
    data = ExperimentalData("map", entry.data_path, entry.resolution)
    check_input = CheckInput(base.columns, base.chains, base.load_structure, data)
    check_seconds = measure_seconds(lambda: run_density_check(check_input, settings))
    peer, q_score, check = np.array([peer_seconds, q_seconds, check_seconds]) * 1e6 / len(xyz)
    print(
        f"{entry.name}, {len(xyz)} atoms, µs per atom: jqscore {peer:.0f}; "
        f"Q-score {q_score:.1f} ({peer / q_score:.1f} times); "
        f"whole check {check:.0f} ({peer / check:.1f} times). "
        f"Mean Q {np.nanmean(compute_q_scores(grid, xyz)):.3f}, jqscore's {peer_mean:.3f}"
    )


def main(data: str, tables: str, jqscore_python: str, *names: str) -> None:
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])  # the subprocess inherits it
    settings = CheckSettings(shipped_reference(), load_model(), None, load_default_contours())
    with threadpool_limits(1):
        for entry in list_entries(Path(data), Path(tables), "map", "all"):
            if entry.name in (names or DEFAULT_ENTRIES):
                time_entry(entry, settings, jqscore_python)


if __name__ == "__main__":
    main(*sys.argv[1:])
