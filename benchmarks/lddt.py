"""Compare lDDT with OpenStructure's and biotite's, and time it on large oligomers.

Usage: python benchmarks/lddt.py DATA
"""

import json
import subprocess
import sys
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path

import biotite.structure
import numpy as np

import valdb
from valdb.structure.lddt import INCLUSION_RADIUS, lddt

ROOT = Path(__file__).parent.parent
TARGET_STRIDE = 5  # targets
OLIGOMERS = ("2oar", "3ne5", "1kqf")


def time_biotite(reference):
    """Return biotite's CPU seconds in its best case: matched atoms, none of them equivalent."""
    atoms = biotite.structure.AtomArray(len(reference.xyz))
    atoms.coord, atoms.res_id = reference.xyz.astype(np.float32), reference.atom_residue
    start_time = time.process_time()
    biotite.structure.lddt(atoms, atoms.coord + 0.1, "residue", inclusion_radius=INCLUSION_RADIUS)
    return time.process_time() - start_time


def compare_implementations(data_directory):
    targets = sorted((data_directory / "models").iterdir())[::TARGET_STRIDE]
    pairs = [
        (min(set(target.glob("*.pdb")) - {target / "native.pdb"}), target / "native.pdb")
        for target in targets
    ]
    peer_output = subprocess.check_output(
        ["/usr/bin/python3", Path(__file__).with_name("lddt_openstructure.py")],
        input="".join(json.dumps([*map(str, pair), INCLUSION_RADIUS]) + "\n" for pair in pairs),
        text=True,
    )
    results = [line for line in peer_output.splitlines() if line.startswith("{")]  # skip log lines
    lddt(*map(valdb.read, pairs[0]))
    overall_differences, residue_differences, seconds = [], [], np.zeros(3)
    for pair, peer_result in zip(pairs, map(json.loads, results), strict=True):
        if not peer_result["lddt"]:  # OpenStructure reads no atoms if columns are off by one
            continue
        model, reference = map(valdb.read, pair)
        start_time = time.process_time()
        result = lddt(model, reference)
        seconds += time.process_time() - start_time, peer_result["seconds"], time_biotite(reference)
        overall_differences.append(abs(result.overall - peer_result["lddt"]))
        residue_differences += list(
            result.residues
            - [peer_result["residues"].get(str(number), np.nan) for number in model.number]
        )
    residue_differences = np.abs(residue_differences)[np.isfinite(residue_differences)]
    print(
        f"{len(overall_differences)} models, {len(residue_differences):,} residues. "
        "Difference from OpenStructure:"
    )
    print(
        f"  overall: median {np.median(overall_differences):.5f}, "
        f"maximum {max(overall_differences):.5f}"
    )
    print(
        f"  by residue: median {np.median(residue_differences):.5f}, "
        f"{np.mean(residue_differences < 0.01):.2%} under 0.01"
    )
    for name, total_seconds in zip(("valdb", "OpenStructure", "biotite"), seconds, strict=True):
        print(
            f"{name:14}{1000 * total_seconds / len(overall_differences):7.1f} ms per model "
            f"({total_seconds / seconds[0]:.1f}×)"
        )


def time_oligomers(data_directory):
    for entry in OLIGOMERS:
        reference = valdb.read(data_directory / "membrane" / f"{entry}.pdb")
        noise = np.random.default_rng(0).normal(0, 0.5, reference.xyz.shape)
        model = replace(reference, xyz=reference.xyz + noise)
        start_time = time.process_time()
        lddt(model, reference)
        seconds = time.process_time() - start_time
        tracemalloc.start()
        lddt(model, reference)
        peak_mb = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        size_text = f"{len(reference.chain_names)} chains, {len(reference):,} residues"
        print(f"{entry}: {size_text}: {1000 * seconds:.0f} ms, peak {peak_mb:.0f} MB")


def time_tiled_assemblies():
    sys.path.append(str(ROOT / "tests"))
    from atom_lists import build_structure, build_tiled_assembly, read_atoms

    chain = build_structure(
        [atom for atom in read_atoms(ROOT / "examples/membrane_model.pdb") if atom.number < 35]
    )
    for copy_count in (100, 100, 400, 1600):  # the first run imports SciPy
        order = np.random.default_rng(0).permutation(copy_count)
        model, reference = (
            build_tiled_assembly(chain, order, noise=0.4),
            build_tiled_assembly(chain, np.sort(order)),
        )
        start_time = time.process_time()
        lddt(model, reference)
        print(
            f"{copy_count} copies of {len(chain)} residues: "
            f"{time.process_time() - start_time:.2f} s"
        )


if __name__ == "__main__":
    compare_implementations(Path(sys.argv[1]))
    time_oligomers(Path(sys.argv[1]))
    time_tiled_assemblies()
