"""Compare accessible areas with freesasa and biotite, and secondary structure with mkdssp.

Usage: python benchmarks/surface_and_secondary.py DATA
"""

import random
import resource
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
from biotite import structure as biotite

import valdb
from valdb.structure.secondary_structure import DSSP_STATES, assign_secondary_structure
from valdb.structure.surface import ATOM_RADII, compute_accessible_surface

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from reference_implementations import compute_freesasa_areas, compute_mkdssp_states

SAMPLE_SIZES = {"xray": 40, "membrane": 30, "em": 10}
THREE_STATES = str.maketrans("HGIEBTSP-", "HHHEECCCC")


def compute_biotite_areas(structure):
    atoms = biotite.AtomArray(len(structure.xyz))
    atoms.coord = structure.xyz
    atoms.res_name[:], atoms.element[:] = "ALA", "C"
    radii = ATOM_RADII[structure.residue_type[structure.atom_residue], structure.atom_slot]
    return biotite.sasa(atoms, vdw_radii=radii, point_number=100, ignore_ions=False)


def read_cpu_seconds():
    process_seconds = time.process_time()
    return process_seconds + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main(data_directory):
    files = [
        path
        for directory, sample_size in SAMPLE_SIZES.items()
        for path in random.Random(0).sample(
            sorted((data_directory / directory).iterdir()), sample_size
        )
    ]
    structures = [valdb.read(path) for path in files]
    compute_accessible_surface(structures[0]), assign_secondary_structure(structures[0])
    seconds, results = Counter(), {}
    for method in (
        compute_accessible_surface,
        compute_freesasa_areas,
        compute_biotite_areas,
        assign_secondary_structure,
        compute_mkdssp_states,
    ):
        start_seconds = read_cpu_seconds()
        results[method] = [method(structure) for structure in structures]
        seconds[method.__name__] = read_cpu_seconds() - start_seconds

    areas = [surface.residue_area for surface in results[compute_accessible_surface]]
    expected = results[compute_freesasa_areas]
    min_correlation = min(
        np.corrcoef(actual_areas, expected_areas)[0, 1]
        for actual_areas, expected_areas in zip(areas, expected, strict=True)
    )
    areas, expected = np.concatenate(areas), np.concatenate(expected)
    atom_count = sum(len(structure.xyz) for structure in structures)
    print(f"{len(files)} structures, {len(areas):,} residues, {atom_count:,} atoms")
    print(f"area by residue against freesasa: r = {np.corrcoef(areas, expected)[0, 1]:.4f}")
    print(
        f"  minimum per structure r = {min_correlation:.4f}; "
        f"total area {areas.sum() / expected.sum():.3f} of freesasa's"
    )

    states = "".join(
        DSSP_STATES[state]
        for assignment in results[assign_secondary_structure]
        for state in assignment.state
    )
    expected = "".join(results[compute_mkdssp_states])
    for name, table in (("three", THREE_STATES), ("eight", str.maketrans("P", "-"))):
        is_equal = np.array(list(states.translate(table))) == np.array(
            list(expected.translate(table))
        )
        print(f"{name} states against mkdssp: {is_equal.mean():.2%}")
    for name, method_seconds in seconds.items():
        print(
            f"{name:20} {method_seconds:7.2f} CPU s "
            f"{1e6 * method_seconds / atom_count:7.2f} µs per atom"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
