"""Check unlabelled register findings against the superposed coordinates.

usage: register_superposed.py DATA TABLES [ENTRY ...]

Run register.py first, with the same VALDB_HOME. This shares no code with the check: it superposes
each segment's neighbors on the cited entry, and finds the residue nearest to each CA atom.
For each ENTRY, it prints the result per residue.
"""

import sys
from collections import Counter
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path

import gemmi
import numpy as np
from register_labels import (
    DATA_DIRECTORIES,
    describe_segment,
    get_entry_name,
    get_residue_numbers,
    group_unlabeled_findings,
    load_labels,
)
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

import valdb

FIT_RADIUS = 15.0  # Å from the segment
MAX_MATCH_DISTANCE = 2.0  # Å between two CA atoms; about half the CA-CA spacing


@cache
def read_chains(data_directory, name):
    """Return {chain: {residue number: (one-letter code, CA position)}} for entry `name`."""
    files = (
        path
        for directory in DATA_DIRECTORIES
        for path in (data_directory / directory).glob(f"{name}.*")
    )
    residues_by_chain = {}
    for chain in gemmi.read_structure(str(next(files)))[0]:
        for residue in chain:
            residue_info = gemmi.find_tabulated_residue(residue.name)
            if (
                residue_info
                and residue_info.is_amino_acid()
                and (ca := residue.find_atom("CA", "*"))
            ):
                letter_and_position = residue_info.one_letter_code.upper(), ca.pos.tolist()
                residues_by_chain.setdefault(chain.name, {}).setdefault(
                    residue.seqid.num, letter_and_position
                )
    return residues_by_chain


def align_residue_numbers(model_chain, reference_chain):
    """Map residue numbers from `model_chain` to `reference_chain`, in runs of identical letters."""
    letters = (
        "".join(letter for letter, _ in chain.values()) for chain in (model_chain, reference_chain)
    )
    runs = SequenceMatcher(None, *letters, autojunk=False).get_matching_blocks()
    model_numbers, reference_numbers = list(model_chain), list(reference_chain)
    return {
        model_numbers[model_start + i]: reference_numbers[reference_start + i]
        for model_start, reference_start, length in runs
        if length >= 4
        for i in range(length)
    }


def get_ca_coordinates(chain, numbers):
    return np.array([chain[number][1] for number in numbers])


def superpose_reference(model_chain, reference_chain, number_map, segment):
    """Return the reference's CA atoms, fitted on the best half of the neighbors of `segment`."""
    flanking_numbers = [number for number in number_map if number not in segment]
    fixed, moving = (
        get_ca_coordinates(model_chain, flanking_numbers),
        get_ca_coordinates(reference_chain, map(number_map.get, flanking_numbers)),
    )
    segment_distances = cdist(fixed, get_ca_coordinates(model_chain, segment)).min(axis=1)
    neighbors = inliers = np.flatnonzero(
        segment_distances <= max(FIT_RADIUS, np.sort(segment_distances)[:20].max())
    )
    for _ in range(10):
        fixed_center, moving_center = fixed[inliers].mean(axis=0), moving[inliers].mean(axis=0)
        rotation, _ = Rotation.align_vectors(
            fixed[inliers] - fixed_center, moving[inliers] - moving_center
        )
        residuals = np.linalg.norm(
            rotation.apply(moving[neighbors] - moving_center) + fixed_center - fixed[neighbors],
            axis=1,
        )
        inliers = neighbors[residuals <= np.median(residuals)]
    return (
        rotation.apply(get_ca_coordinates(reference_chain, reference_chain) - moving_center)
        + fixed_center
    )


def find_nearest_residues(data_directory, row, reference_name):
    """Return (number, shift, distance) of the nearest reference CA for each residue of `row`."""
    model_chain = read_chains(data_directory, row["entry"])[row["chain"]]
    segment = sorted(get_residue_numbers(row) & set(model_chain))
    pairings = (
        (reference_chain, align_residue_numbers(model_chain, reference_chain))
        for reference_chain in read_chains(data_directory, reference_name).values()
    )
    reference_chain, number_map = max(pairings, key=lambda pairing: len(pairing[1]))
    distances = cdist(
        get_ca_coordinates(model_chain, segment),
        superpose_reference(model_chain, reference_chain, number_map, segment),
    )
    matches = []
    for number, distance in zip(segment, distances, strict=True):
        anchor = min(number_map, key=lambda aligned_number: abs(aligned_number - number))
        shift = list(reference_chain)[distance.argmin()] - (number_map[anchor] + number - anchor)
        matches.append((number, shift, distance.min()))
    return matches


def classify_shift(matches, shift):
    shifted_count, unshifted_count = (
        sum(
            matched_shift == expected_shift and distance <= MAX_MATCH_DISTANCE
            for _, matched_shift, distance in matches
        )
        for expected_shift in (shift, 0)
    )
    nearest_count = sum(matched_shift == shift for _, matched_shift, _ in matches)
    if 2 * shifted_count > len(matches):
        return "on the shifted residues"
    if unshifted_count > shifted_count:
        return "mostly on the unshifted residues"
    return "nearest to the shifted residues" if 2 * nearest_count > len(matches) else "on neither"


def main(data_directory, tables_directory, verbose_entries):
    with valdb.Archive() as archive:
        stored_findings = archive.sql(
            "SELECT * FROM findings WHERE kind = 'register' ORDER BY 1, position"
        )
    segments, _ = load_labels(tables_directory)
    counts = Counter()
    for row in segments:
        matches = find_nearest_residues(
            data_directory,
            row | {"entry": get_entry_name(row["file"])},
            get_entry_name(row["reference"]),
        )
        counts["control: labelled", classify_shift(matches, row["shift"])] += 1
        counts[
            "control: labelled, with the shift reversed", classify_shift(matches, -row["shift"])
        ] += 1
    for row, *_ in group_unlabeled_findings(stored_findings, segments):
        matches = find_nearest_residues(data_directory, row, row["evidence"].split()[0])
        classification = classify_shift(matches, row["shift"])
        counts[row["severity"], classification] += 1
        print(
            row["entry"],
            describe_segment(row),
            row["severity"],
            f"{row['evidence']}: {classification}",
        )
        if row["entry"] in verbose_entries:
            print(
                "   ",
                *(f"{number}:{shift:+}({distance:.1f})" for number, shift, distance in matches),
            )
    for (group, classification), count in sorted(counts.items()):
        print(f"{count:4} {group}: {classification}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
