"""Detect a chain that is a copy or a re-refinement of another entry's coordinates.

Internal distances do not depend on the frame, and a moved domain changes only a few of them. They
are measured between centroids of consecutive CA atoms: averaging removes most of the uncorrelated
shifts of a re-refinement, and preserves the concerted differences between two experiments.
"""

from collections import defaultdict
from functools import lru_cache

import numpy as np

from valdb.register.trace import ChainTrace
from valdb.structure.arrays import FloatArray, IntArray
from valdb.structure.chain_alignment import align_chain_residues

MAX_COPY_DEVIATION = 0.15  # Å. The re-refinements in benchmarks/coordinate_copies.py reach 0.10.
_WINDOW_RESIDUES = 7
_SEPARATIONS = (8, 16, 32, 64)  # residues between the two centroids of a distance
_MIN_COMMON_RESIDUES = 20


def is_independent(trace: ChainTrace, entry_traces: tuple[ChainTrace, ...]) -> bool:
    """Return whether `trace` is measurably different from all of one entry's `entry_traces`."""
    deviation = compute_copy_deviation(trace, entry_traces)
    return deviation is not None and deviation > MAX_COPY_DEVIATION


def compute_copy_deviation(trace: ChainTrace, entry_traces: tuple[ChainTrace, ...]) -> float | None:
    """Return the median distance difference in Å from `trace` to the closest of `entry_traces`.

    Return None if none of them has _MIN_COMMON_RESIDUES CA atoms in common with `trace`.
    """
    missing_indices = tuple(np.flatnonzero(np.isnan(trace.ca).any(axis=1)).tolist())
    medians = []
    for indices, distances in _index_references(entry_traces, trace.sequence, missing_indices):
        differences = np.abs(distances - _compute_distances(trace.ca[None, indices]))
        median_index = differences.shape[1] // 2
        differences.partition(median_index)
        medians.append(float(differences[:, median_index].min()))
    return min(medians, default=None)


@lru_cache(64)
def _index_references(
    entry_traces: tuple[ChainTrace, ...], sequence: str, missing_indices: tuple[int, ...]
) -> list[tuple[IntArray, FloatArray]]:
    """Group `entry_traces` by the residues of `sequence` that they have a CA atom for.

    Return each group's indices into the model chain, without `missing_indices`, and distances.
    """
    groups = defaultdict[bytes, list[FloatArray]](list)
    for reference in entry_traces:
        pairs = align_chain_residues(sequence, reference.sequence)
        if missing_indices:
            pairs = pairs[~np.isin(pairs[:, 0], missing_indices)]
        coordinates = reference.ca[pairs[:, 1]]
        is_present = np.isfinite(coordinates).all(axis=1)
        if is_present.sum() >= _MIN_COMMON_RESIDUES:
            groups[pairs[is_present, 0].astype(np.int64).tobytes()].append(coordinates[is_present])
    return [
        (np.frombuffer(indices, np.int64), _compute_distances(np.array(chains)))
        for indices, chains in groups.items()
    ]


def _compute_distances(ca: FloatArray) -> FloatArray:
    """Return (chains, distances) between the centroids of `ca`, which is (chains, residues, 3)."""
    sums = np.cumsum(np.concatenate([np.zeros_like(ca[:, :1]), ca], axis=1), axis=1)
    centroids = (sums[:, _WINDOW_RESIDUES:] - sums[:, :-_WINDOW_RESIDUES]) / _WINDOW_RESIDUES
    vectors = np.concatenate([centroids[:, k:] - centroids[:, :-k] for k in _SEPARATIONS], axis=1)
    distances: FloatArray = np.sqrt(np.einsum("cdx,cdx->cd", vectors, vectors))
    return distances
