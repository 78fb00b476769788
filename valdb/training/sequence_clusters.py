"""Single-linkage clusters of sequences: sequences of different clusters are not homologous."""

from collections.abc import Sequence
from itertools import pairwise, product

import gemmi
import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet

from valdb.runtime.jit import njit
from valdb.structure.alignment import is_homologous
from valdb.structure.amino_acids import ONE_LETTER_CODES, RESIDUE_TYPES
from valdb.structure.arrays import IntArray

# Only pairs with a gapless segment of this BLOSUM62 score are aligned; BLAST's threshold is 41.
_MIN_UNGAPPED_SCORE = 46
_BLOCK_RESIDUES = 8192  # residues scanned at a time, to stay in the processor's cache


def cluster_sequences(sequences: Sequence[str]) -> IntArray:
    """Return a cluster number for each of `sequences`, independent of their order."""
    unique_sequences = sorted(set(sequences), key=lambda sequence: (len(sequence), sequence))
    clusters = DisjointSet(range(len(unique_sequences)))
    for first, second in _find_candidate_pairs(unique_sequences):
        if not clusters.connected(first, second) and is_homologous(
            unique_sequences[first], unique_sequences[second]
        ):
            clusters.merge(first, second)
    cluster_numbers = {
        unique_sequences[member]: min(subset) for subset in clusters.subsets() for member in subset
    }
    return np.array([cluster_numbers[sequence] for sequence in sequences])


def _find_candidate_pairs(sequences: list[str]) -> list[tuple[int, int]]:
    """Return the index pairs of `sequences` whose ungapped score reaches _MIN_UNGAPPED_SCORE."""
    scoring = gemmi.AlignmentScoring("b")
    # The extra column scores the separator between sequences.
    blosum = np.full((len(RESIDUE_TYPES), len(RESIDUE_TYPES) + 1), -100, np.int8)
    for (i, a), (j, b) in product(enumerate(RESIDUE_TYPES), repeat=2):
        blosum[i, j] = gemmi.align_string_sequences([a], [b], [], scoring).score
    codes = np.array(
        [(ONE_LETTER_CODES + " ").index(letter) for letter in " ".join(["", *sequences])]
    )
    starts = np.append(np.flatnonzero(codes == len(ONE_LETTER_CODES)), len(codes))
    pairs = []
    block_edges = np.unique(
        np.searchsorted(starts, [*range(0, len(codes), _BLOCK_RESIDUES), len(codes)])
    )
    for first, last in pairwise(block_edges):
        profile = np.ascontiguousarray(blosum[:, codes[starts[first] : starts[last]]])
        for query in range(last - 1):
            column_scores = _compute_ungapped_scores(
                codes[starts[query] + 1 : starts[query + 1]], profile
            )
            scores = np.maximum.reduceat(column_scores, starts[first:last] - starts[first])
            hits = first + np.flatnonzero(scores >= _MIN_UNGAPPED_SCORE)
            pairs += [(query, hit) for hit in hits.tolist() if hit > query]
    return pairs


@njit(cache=True)
def _compute_ungapped_scores(query: IntArray, profile: NDArray[np.int8]) -> NDArray[np.int8]:
    """Return the best score (at most 100) of an ungapped segment ending at each profile column."""
    column_count = profile.shape[1]
    diagonal, best_scores = (
        np.zeros(column_count + len(query), np.int8),
        np.zeros(column_count, np.int8),
    )
    for i in range(len(query)):
        running_scores, scores = diagonal[len(query) - i :], profile[query[i]]
        for j in range(column_count):
            score = min(max(np.int8(running_scores[j] + scores[j]), np.int8(0)), np.int8(100))
            running_scores[j] = score
            best_scores[j] = max(best_scores[j], score)
    return best_scores
