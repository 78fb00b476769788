"""Compare placement and classification with OPM and OpenStructure, holding out each family.

Usage: python benchmarks/membrane.py DATA [--tables DIRECTORY] [--peer-every N] [--peer-cache FILE]
"""

import argparse
import json
import subprocess
import sys
import time
import zlib
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import valdb
from valdb.membrane import BilayerPlacement, locate
from valdb.membrane.bilayer import get_residue_coordinates
from valdb.membrane.classification import NO_MEMBRANE, TRANSMEMBRANE_CLASSES
from valdb.membrane.screening import can_span_membrane

sys.path.append(str(Path(__file__).resolve().parents[1] / "training"))
from fit_membrane import fit_membrane_parameters
from membrane_examples import (
    MembraneExample,
    assign_families,
    assign_folds,
    read_examples,
    read_tsv,
)

ROOT = Path(__file__).resolve().parents[1]
FOLD_COUNT = 5
CONSTANT_WIDTH = {"helical": 30.8, "barrel": 24.0}


def generate_pose(name):
    """Return a random rotation matrix and translation, seeded by `name`."""
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    return Rotation.random(rng=rng).as_matrix(), rng.uniform(-50, 50, 3)


def apply_pose(example):
    rotation, shift = generate_pose(example.name)
    return replace(example.structure, xyz=example.structure.xyz @ rotation.T + shift)


def cross_validate(examples, test_examples, seed):
    """Return each example's class and placement, fitted without its family, and the CPU times."""
    fold_by_family = assign_folds(
        [example.family for example in examples + test_examples], FOLD_COUNT, seed
    )
    results, seconds, screened_counts = {}, {}, Counter()
    for fold in range(FOLD_COUNT):
        parameters = fit_membrane_parameters(
            [example for example in examples if fold_by_family[example.family] != fold]
        )
        for example in examples + test_examples:
            if fold_by_family[example.family] == fold:
                structure, start_time = apply_pose(example), time.process_time()
                membrane = locate(structure, parameters=parameters)
                seconds[example] = time.process_time() - start_time
                if can_span_membrane(structure, parameters.screen).any():
                    screened_counts[example.source] += 1
                results[example] = membrane.membrane_class, membrane.placement
    print(f"\nseed {seed}: passed the screen", dict(screened_counts))
    return results, seconds


def run_peer(entries, data_directory, cache_path):
    """Return OpenStructure's result for each of `entries`, reusing those in `cache_path`."""
    lines = cache_path.read_text().splitlines() if cache_path and cache_path.exists() else []
    cached_names = {json.loads(line)["entry"] for line in lines}
    jobs = ""
    for name in (entry.name for entry in entries if entry.name not in cached_names):
        rotation, shift = (array.tolist() for array in generate_pose(name))
        file = str(data_directory / "membrane" / f"{name}.pdb")
        jobs += (
            json.dumps({"entry": name, "file": file, "rotation": rotation, "shift": shift}) + "\n"
        )
    command = ["/usr/bin/python3", Path(__file__).with_name("membrane_openstructure.py")]
    lines += subprocess.check_output(command, input=jobs, text=True).splitlines()
    if cache_path:
        cache_path.write_text("\n".join(lines) + "\n")
    results = {result["entry"]: result for result in map(json.loads, lines)}
    return {entry: results[entry.name] for entry in entries}


def compute_placement_errors(entry, placement):
    """Return the angle between the normals (°) and the midplane offset at the protein (Å)."""
    rotation, shift = generate_pose(entry.name)
    ca = get_residue_coordinates(entry.structure)
    center = ca[np.abs(ca[:, 2]) < entry.width / 2].mean(axis=0) * [1, 1, 0]
    angle = np.degrees(np.arccos(min(abs(placement.normal @ rotation[:, 2]), 1)))
    return angle, abs(placement.compute_height(rotation @ center + shift))


def print_widths(label, widths):
    """Print the errors of `widths`. A NaN width fails the 4 Å limit and is not averaged."""
    errors = {
        example: abs(width - example.width)
        for example, width in widths.items()
        if np.isfinite(example.width)
    }
    means = [
        np.nanmean(
            [
                deviation
                for example, deviation in errors.items()
                if example.membrane_class == membrane_class
            ]
        )
        for membrane_class in TRANSMEMBRANE_CLASSES
    ]
    within_limit_fraction = np.mean(np.array(list(errors.values())) <= 4)
    print(
        f"{label}: width within 4 Å {within_limit_fraction:.1%} of {len(errors)}, "
        f"mean error {means[0]:.2f} Å helical, {means[1]:.2f} Å barrel"
    )


def print_placements(label, placements):
    print_widths(
        label,
        {
            example: placement.width if placement else np.nan
            for example, placement in placements.items()
        },
    )
    errors = {
        entry.name: compute_placement_errors(entry, placement) if placement else (np.inf, np.inf)
        for entry, placement in placements.items()
        if entry.is_oriented
    }
    for index, (criterion, limit) in enumerate(
        (("normal within 10°", 10), ("centre within 2 Å", 2))
    ):
        failures = [
            f"{name} {error[index]:.1f}" for name, error in errors.items() if error[index] > limit
        ]
        median = np.median([error[index] for error in errors.values()])
        print(
            f"  {criterion} {1 - len(failures) / len(errors):.1%} of {len(errors)}, "
            f"median {median:.1f}",
            failures,
        )


def print_orientations(placements):
    """Print the fraction of normals that point outward, which is +z in OPM's frame."""
    is_outward = [
        placement.normal @ generate_pose(example.name)[0][:, 2] > 0
        for example, placement in placements.items()
        if example.is_oriented and placement
    ]
    print(f"  normal points outward {np.mean(is_outward):.1%}")


def print_classifications(results):
    for source in dict.fromkeys(example.source for example in results):
        predicted_classes = {
            example: predicted_class
            for example, (predicted_class, _) in results.items()
            if example.source == source
        }
        transmembrane = [
            example for example in predicted_classes if example.membrane_class != NO_MEMBRANE
        ]
        soluble = [
            example for example in predicted_classes if example.membrane_class == NO_MEMBRANE
        ]
        if transmembrane:
            detected_count = sum(
                predicted_classes[example] in TRANSMEMBRANE_CLASSES for example in transmembrane
            )
            misclassified = [
                example.name
                for example in transmembrane
                if predicted_classes[example] != example.membrane_class
            ]
            correct_count = len(transmembrane) - len(misclassified)
            print(
                f"{source}: of {len(transmembrane)}, {detected_count} recognised, "
                f"{correct_count} in the correct class",
                misclassified,
            )
        if soluble:
            misclassified = [
                example.name
                for example in soluble
                if predicted_classes[example] in TRANSMEMBRANE_CLASSES
            ]
            print(
                f"{source}: of {len(soluble)} soluble, "
                f"{len(misclassified)} classified as transmembrane",
                misclassified,
            )


def print_pose_sensitivity(entries):
    """Print the largest depth change after rotation, and after rounding to 0.001 Å."""
    changes = []
    for entry in entries:
        rotated = apply_pose(entry)
        rounded = replace(rotated, xyz=rotated.xyz.round(3))
        depth = locate(entry.structure).depth
        changes.append(
            [np.abs(locate(variant).depth - depth).max() for variant in (rotated, rounded)]
        )
    for label, change in zip(
        ("rotated", "rotated and rounded"), np.transpose(changes), strict=True
    ):
        median, p95, maximum = np.percentile(change, [50, 95, 100])
        print(
            f"{label}, {len(change)} entries: median {median:.4f}, "
            f"95% {p95:.4f}, maximum {maximum:.4f} Å"
        )


def read_test_examples(data_directory, tables_directory):
    """Return the examples that are excluded from every fit."""
    examples = [
        MembraneExample(path.stem, "peripheral", NO_MEMBRANE, valdb.read(path))
        for path in sorted((data_directory / "peripheral").iterdir())
    ]
    for source in ("models", "models_soluble"):
        for row in read_tsv(tables_directory / f"{source}.tsv"):
            name, label = (
                f"{row['target']}/{row['file']}",
                row["class"].replace("soluble", NO_MEMBRANE),
            )
            examples.append(
                MembraneExample(name, source, label, valdb.read(data_directory / source / name))
            )
    return examples


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--tables", type=Path, default=ROOT.parent / "shared" / "data")
    parser.add_argument(
        "--repeats",
        dest="repeat_count",
        type=int,
        default=1,
        help="number of random fold assignments",
    )
    parser.add_argument(
        "--peer-every", type=int, default=1, help="run OpenStructure on every Nth entry"
    )
    parser.add_argument("--peer-cache", type=Path, help="cache file for OpenStructure's results")
    arguments = parser.parse_args()

    examples = read_examples(arguments.data, arguments.tables)
    test_examples = read_test_examples(arguments.data, arguments.tables)
    assign_families(examples + test_examples)
    entries = [example for example in examples if example.source == "membrane"]
    print_widths(
        "constant width", {example: CONSTANT_WIDTH[example.membrane_class] for example in entries}
    )
    peer_results = run_peer(entries[:: arguments.peer_every], arguments.data, arguments.peer_cache)
    print_placements(
        "OpenStructure",
        {
            entry: BilayerPlacement(
                np.array(results["normal"]), np.array(results["centre"]), results["width"], 0
            )
            for entry, results in peer_results.items()
        },
    )
    print_pose_sensitivity(entries[::3])
    for seed in range(arguments.repeat_count):
        results, seconds = cross_validate(examples, test_examples, seed)
        placements = {entry: results[entry][1] for entry in entries}
        print_placements("valdb", placements)
        print_orientations(placements)
        print_classifications(results)
        valdb_seconds, peer_seconds = (
            sum(seconds[example] for example in peer_results),
            sum(result["seconds"] for result in peer_results.values()),
        )
        print(
            f"CPU time for {len(peer_results)} entries: "
            f"{valdb_seconds:.1f} s against {peer_seconds:.1f} s, "
            f"1/{peer_seconds / valdb_seconds:.0f}"
        )


if __name__ == "__main__":
    main()
