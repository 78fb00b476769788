"""Measure the time and memory of locating a membrane, from 5,000 atoms to 2.5 million.

Usage: python benchmarks/membrane_scaling.py

The example membrane protein is copied side by side in its own bilayer, as in a 2D crystal.
"""

import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import valdb
from valdb.membrane import locate
from valdb.structure.assembly import IDENTITY_OPERATOR, build_assembly
from valdb.structure.structure import Assembly, AssemblyGenerator

ATOM_COUNTS = (5_000, 15_000, 50_000, 150_000, 500_000, 2_500_000)
GAP = 8.0  # Å between copies, which lipid fills


def build_tiled_assembly(protein, placement, atom_count):
    copy_count = round(atom_count / len(protein.xyz))
    plane = placement.axes[:2]
    spacing = np.ptp(protein.xyz @ plane.T, axis=0) + GAP
    grid = np.column_stack(np.divmod(np.arange(copy_count), int(np.ceil(np.sqrt(copy_count)))))
    operators = np.tile(IDENTITY_OPERATOR, (copy_count, 1, 1))
    operators[:, :, 3] = (grid * spacing) @ plane
    chains = np.arange(len(protein.chain_names))
    return build_assembly(
        protein, Assembly("tiled", (AssemblyGenerator(chains, operators),))
    ).structure


def read_memory_mb(field):
    status = Path("/proc/self/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) / 1024


def measure_location(atom_count):
    protein = valdb.read(Path(__file__).parents[1] / "examples" / "membrane_model.pdb")
    monomer_placement = locate(protein).placement
    structure = build_tiled_assembly(protein, monomer_placement, atom_count)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    baseline_mb, start_time = read_memory_mb("VmRSS"), time.process_time()
    membrane = locate(structure)
    seconds, peak_mb = time.process_time() - start_time, read_memory_mb("VmHWM") - baseline_mb
    actual_atom_count = len(structure.xyz)
    angle = np.degrees(np.arccos(min(abs(membrane.placement.normal @ monomer_placement.normal), 1)))
    return (
        f"{actual_atom_count:9,} {seconds:7.3f} {1e6 * seconds / actual_atom_count:8.2f} "
        f"{peak_mb:8.0f} {2**20 * peak_mb / actual_atom_count:7.0f} "
        f"{angle:7.1f}° {membrane.placement.width:6.1f}"
    )


if __name__ == "__main__":
    print("    atoms   CPU s  µs/atom  peak MB  B/atom  normal   width")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:  # a fresh heap for each size
        for line in pool.map(measure_location, ATOM_COUNTS):
            print(line, flush=True)
