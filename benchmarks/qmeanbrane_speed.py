"""Time the quality score on one thread: per residue, against OpenStructure, and in a report.

Usage: python benchmarks/qmeanbrane_speed.py DATA [--every N]
"""

import argparse
import json
import os
import subprocess
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from command_timing import VALDB_COMMAND, measure_median_usage

import valdb
from valdb.membrane import locate
from valdb.qmeanbrane import load_model, score

REPORT_ENTRY = "4uvm"  # 505 residues


def compare_with_openstructure(paths):
    model = load_model()
    warmup_structure = valdb.read(paths[0])
    score(warmup_structure, locate(warmup_structure, "helical"), model)
    seconds, residue_count = np.zeros(2), 0
    for structure in map(valdb.read, paths):
        start_time = time.process_time()
        membrane = locate(structure)
        placement_end_time = time.process_time()
        score(structure, membrane, model)
        seconds += placement_end_time - start_time, time.process_time() - placement_end_time
        residue_count += len(structure)
    pose = {"rotation": np.eye(3).tolist(), "shift": [0, 0, 0]}
    peer_output = subprocess.check_output(
        ["/usr/bin/python3", Path(__file__).with_name("membrane_openstructure.py")],
        input="".join(
            json.dumps({"entry": path.stem, "file": str(path), **pose}) + "\n" for path in paths
        ),
        text=True,
    )
    peer_seconds = sum(json.loads(line)["seconds"] for line in peer_output.splitlines())
    print(
        f"{len(paths)} entries, {residue_count:,} residues, CPU: placement {seconds[0]:.1f} s + "
        f"scoring {seconds[1]:.1f} s; OpenStructure's placement {peer_seconds:.1f} s, "
        f"{peer_seconds / seconds.sum():.1f} times as long"
    )


def time_per_residue(data_directory, stride):
    """Print the scoring time per residue, on copies that have no cached surface."""
    for directory in ("xray", "membrane", "em"):
        seconds = residue_count = 0
        for path in sorted((data_directory / directory).iterdir())[::stride]:
            structure = valdb.read(path)
            membrane = locate(structure)
            score(structure, membrane, load_model())
            uncached = replace(structure)
            assemblies = [
                replace(assembly, oligomer=replace(assembly.oligomer, deposited=uncached))
                for assembly in membrane.assemblies
            ]
            start_time = time.process_time()
            score(uncached, replace(membrane, assemblies=assemblies), load_model())
            seconds, residue_count = (
                seconds + time.process_time() - start_time,
                residue_count + len(structure),
            )
        print(
            f"{directory}: {1e6 * seconds / residue_count:.0f} µs for each of "
            f"{residue_count:,} residues"
        )


def time_by_size(paths):
    paths_by_size = sorted(paths, key=lambda path: path.stat().st_size)
    for path in (paths_by_size[len(paths) // 8], paths_by_size[len(paths) // 2], paths_by_size[-1]):
        structure = valdb.read(path)
        membrane, start_time = locate(structure), time.process_time()
        score(structure, membrane, load_model())
        seconds = time.process_time() - start_time
        tracemalloc.start()
        score(structure, membrane, load_model())
        peak_mb = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(
            f"scoring {len(structure):,} residues: {1000 * seconds:.0f} ms, peak {peak_mb:.0f} MB"
        )


def time_report(path):
    seconds = measure_median_usage(VALDB_COMMAND, "report", path).seconds
    print(f"valdb report, {len(valdb.read(path))} residues: {seconds:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--every", type=int, default=1, help="use every Nth entry")
    arguments = parser.parse_args()
    entries = sorted((arguments.data / "membrane").iterdir())
    time_per_residue(arguments.data, arguments.every)
    compare_with_openstructure(entries[:: arguments.every])
    time_by_size(entries)
    time_report(arguments.data / "membrane" / f"{REPORT_ENTRY}.pdb")
