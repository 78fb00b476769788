"""Measure deviations between re-refinements, and between entries of one protein.

usage: coordinate_copies.py DATA

DATA contains xray_data/, register/ and em/.
"""

import sys
from collections import defaultdict
from itertools import combinations
from pathlib import Path

import numpy as np

import valdb
from valdb.register.clustering import ClusterSequence, hash_kmers, match_to_representative
from valdb.register.coordinate_copies import MAX_COPY_DEVIATION, compute_copy_deviation
from valdb.register.reference_chains import MEDIUM_RESOLUTION_LIMIT
from valdb.register.trace import build_chain_traces

REREFINEMENTS = (
    *("2h6o_carbremediation", "2z62_pdbredo", "2a0x_final", "3io0_isolde_refined", "3atp_final"),
)
MIN_RESIDUES = 50


def print_rerefinements(data_directory):
    for name in REREFINEMENTS:
        directory = data_directory / "xray_data" / name[:4]
        original = tuple(build_chain_traces(valdb.read(directory / f"{name[:4]}.pdb")))
        for trace in build_chain_traces(valdb.read(directory / f"{name}.pdb")):
            if (deviation := compute_copy_deviation(trace, original)) is not None:
                print(f"{name}, {len(trace)} residues: {deviation:.3f} Å")


def print_entry_pairs(data_directory):
    """Print deviations between entries, one of which is within `MEDIUM_RESOLUTION_LIMIT`."""
    paths = {
        path.stem: path for name in ("em", "register") for path in (data_directory / name).iterdir()
    }
    chains = defaultdict(tuple)
    for name, path in sorted(paths.items()):
        structure = valdb.read(path)
        for trace in build_chain_traces(structure):
            if len(trace) >= MIN_RESIDUES:
                chains[name, structure.metadata.resolution or np.inf, trace.sequence] += (trace,)
    kmers = {key: set(hash_kmers(key[2]).tolist()) for key in chains}
    deviations = []
    for pair in combinations(chains, 2):
        reference, model = sorted(pair, key=lambda key: key[1])
        if (
            model[0] != reference[0]
            and reference[1] <= MEDIUM_RESOLUTION_LIMIT
            and not kmers[model].isdisjoint(kmers[reference])
            and match_to_representative(
                ClusterSequence.from_letters(model[2]), ClusterSequence.from_letters(reference[2])
            )
            and (deviation := compute_copy_deviation(chains[model][0], chains[reference]))
            is not None
        ):
            deviations.append(deviation)
    copy_fraction = np.mean(np.array(deviations) <= MAX_COPY_DEVIATION)
    print(
        f"{len(deviations)} pairs of chains of different entries: 5th, 50th and 95th percentiles"
        f" {np.percentile(deviations, [5, 50, 95]).round(2)} Å; {copy_fraction:.0%} count as copies"
    )


if __name__ == "__main__":
    print_rerefinements(Path(sys.argv[1]))
    print_entry_pairs(Path(sys.argv[1]))
