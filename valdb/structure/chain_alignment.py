"""Pair the residues of two models of one protein, using their sequences and chain breaks.

`align_residue_types` is the dynamic programming algorithm. `align_sequences` takes about linear
time: long k-mers that occur once in each sequence are anchors, as in patience diff, and
`align_residue_types` aligns only the segments between anchors.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from valdb.runtime.jit import njit
from valdb.structure.alignment import CHAIN_BREAK, UNKNOWN_LETTER, encode_sequence
from valdb.structure.amino_acids import ONE_LETTER_CODES
from valdb.structure.arrays import BoolArray, IntArray

_ANCHOR_KMER_LENGTH = 12  # residues; the anchor is the central one, and the others are context
_MAX_MATRIX_CELLS = 4_000_000  # longer segments without an anchor are of different proteins
_MIN_RUN_SCORE = 4  # identical pairs minus half the mismatches; random runs score less
_MATCH_SCORE, _MISMATCH_SCORE, _GAP_OPEN_SCORE, _GAP_EXTEND_SCORE = 8, -6, -20, -1
_ALIGNED, _FIRST_ONLY, _SECOND_ONLY = range(3)
_STATE_MASK, _OPENS_FIRST, _OPENS_SECOND = 3, 4, 8  # bits of a traceback cell
_UNREACHABLE = -(1 << 28)
_VECTOR_LENGTH = 32  # rows are padded to a multiple of this, so SIMD loops have no scalar remainder
_WORD_BITS = 62  # bits used of an int64, so that a sum and its carry do not overflow


class KnownResidues(NamedTuple):
    """The residues of a sequence whose type is not UNK."""

    types: IntArray
    is_bonded: BoolArray  # to the next known residue
    residue_index: IntArray  # among all residues of the chain

    def encode_kmers(self, length: int) -> IntArray:
        """Return an integer code for each k-mer of `length` residues."""
        if len(self.types) < length:
            return np.empty(0, np.int64)
        return np.convolve(self.types, len(ONE_LETTER_CODES) ** np.arange(length), "valid")


class IndexedSequence(NamedTuple):
    """The arrays of one sequence that `align_indexed` needs."""

    types: IntArray
    is_bonded: BoolArray
    anchor_kmers: IntArray  # the k-mers that occur exactly once, sorted
    anchor_indices: IntArray  # the start index of each k-mer


class PairwiseAlignment(NamedTuple):
    pairs: IntArray
    """(pairs, 2): indices into the two chains' residues of known type."""
    is_identical: BoolArray
    """(pairs,)"""


@lru_cache(2048)
def extract_known_residues(sequence: str) -> KnownResidues:
    """Return the residues of `sequence` other than chain breaks and UNK."""
    letters = np.frombuffer(sequence.encode(), np.uint8)
    is_known = (letters != ord(CHAIN_BREAK)) & (letters != ord(UNKNOWN_LETTER))
    types = encode_sequence(letters[is_known].tobytes().decode()).astype(np.uint8)
    is_bonded = np.append(is_known[1:], False)[is_known]
    return KnownResidues(types, is_bonded, np.flatnonzero(is_known[letters != ord(CHAIN_BREAK)]))


@lru_cache(2048)
def align_sequences(first: str, second: str) -> PairwiseAlignment:
    """Align the known residues of `first` and `second`, which may contain chain breaks."""
    if first == second:
        pairs: IntArray = (
            np.arange(len(extract_known_residues(first).types)).repeat(2).reshape(-1, 2)
        )
        return PairwiseAlignment(pairs, np.ones(len(pairs), bool))
    return PairwiseAlignment(*align_indexed(*index_sequence(first), *index_sequence(second)))


@lru_cache(64)
def align_chain_residues(first: str, second: str) -> IntArray:
    """Return the (pairs, 2) aligned indices into all residues of `first` and `second`."""
    pairs = align_sequences(first, second).pairs
    return np.column_stack(
        [
            extract_known_residues(first).residue_index[pairs[:, 0]],
            extract_known_residues(second).residue_index[pairs[:, 1]],
        ]
    )


@lru_cache(256)
def index_sequence(sequence: str) -> IndexedSequence:
    """Return the known residues of `sequence` with its candidate anchor k-mers."""
    residues = extract_known_residues(sequence)
    kmers, indices, counts = np.unique(
        residues.encode_kmers(_ANCHOR_KMER_LENGTH), return_index=True, return_counts=True
    )
    is_unique = counts == 1
    return IndexedSequence(residues.types, residues.is_bonded, kmers[is_unique], indices[is_unique])


@njit(cache=True)
def align_indexed(
    first: IntArray,
    is_first_bonded: BoolArray,
    first_kmers: IntArray,
    first_indices: IntArray,
    second: IntArray,
    is_second_bonded: BoolArray,
    second_kmers: IntArray,
    second_indices: IntArray,
) -> tuple[IntArray, BoolArray]:
    """Return the fields of a `PairwiseAlignment`, given those of two `IndexedSequence` tuples."""
    partner, row = np.full(len(first), -1), 0
    for kmer, index in zip(first_kmers, first_indices):  # noqa: B905 (Numba has no `strict`)
        while row < len(second_kmers) and second_kmers[row] < kmer:
            row += 1
        if row < len(second_kmers) and second_kmers[row] == kmer:
            partner[index] = second_indices[row]
    pairs = _align_between_anchors(
        first, is_first_bonded, second, is_second_bonded, _select_anchors(partner)
    )
    return _drop_spurious_matches(pairs, first, second)


@njit(cache=True)
def align_residue_types(
    first: IntArray, is_first_bonded: BoolArray, second: IntArray, is_second_bonded: BoolArray
) -> IntArray:
    """Return the (pairs, 2) alignment of `first` and `second` by Gotoh's algorithm.

    A gap is free at a terminus or chain break. Residues next to a missing loop therefore stay with
    their own segment, even if the loop starts or ends with the same residue types.
    """
    traceback = _fill_traceback(first, is_first_bonded, second, is_second_bonded)
    pairs = np.empty((min(len(first), len(second)), 2), np.int64)
    start, i, j = len(pairs), len(first) - 1, len(second) - 1
    state, is_extension = _ALIGNED, False
    while i >= 0 and j >= 0:
        cell = traceback[i, j]
        if not is_extension:
            state = cell & _STATE_MASK
        if state == _ALIGNED:
            start -= 1
            pairs[start, 0], pairs[start, 1] = i, j
            i, j, is_extension = i - 1, j - 1, False
        elif state == _FIRST_ONLY:
            i, is_extension = i - 1, not cell & _OPENS_FIRST
        else:
            j, is_extension = j - 1, not cell & _OPENS_SECOND
    return pairs[start:]


@njit(cache=True)
def compute_max_identical_count(first: IntArray, second: IntArray) -> int:
    """Return the most identical pairs that any alignment of `first` and `second` can have.

    This is the length of their longest common subsequence, computed bit-parallel (Hyyrö 2004).
    """
    limb_count, word_mask = len(first) // _WORD_BITS + 1, (1 << _WORD_BITS) - 1
    type_masks = np.zeros((len(ONE_LETTER_CODES), limb_count), np.int64)
    for i in range(len(first)):
        type_masks[first[i], i // _WORD_BITS] |= 1 << (i % _WORD_BITS)
    row, length = np.full(limb_count, word_mask), 0
    for residue_type in second:
        carry = 0
        for k in range(limb_count):
            matches = row[k] & type_masks[residue_type, k]
            total = row[k] + matches + carry
            row[k], carry = (total & word_mask) | (row[k] - matches), total >> _WORD_BITS
        length += carry
    return length


@njit(cache=True)
def _drop_spurious_matches(
    pairs: IntArray, first: IntArray, second: IntArray
) -> tuple[IntArray, BoolArray]:
    """Remove from `pairs` the gapless runs expected by chance, then mismatched ends (tags)."""
    retained_pairs, is_identical = np.empty_like(pairs), np.empty(len(pairs), np.bool_)
    count, run_start, score = 0, 0, 0.0
    for row in range(len(pairs)):
        i, j = pairs[row, 0], pairs[row, 1]
        retained_pairs[count, 0], retained_pairs[count, 1] = i, j
        is_identical[count] = first[i] == second[j]
        score += 1.0 if is_identical[count] else -0.5
        count += 1
        if row + 1 == len(pairs) or pairs[row + 1, 0] - i != pairs[row + 1, 1] - j:
            count = count if score >= _MIN_RUN_SCORE else run_start
            run_start, score = count, 0.0
    start = end = total = min_total = max_total = 0
    for row in range(count):
        total += 1 if is_identical[row] else -1
        if total < min_total:
            min_total, start = total, row + 1
        if total > max_total:
            max_total, end = total, row + 1
    return retained_pairs[start:end], is_identical[start:end]


@njit(cache=True)
def _select_anchors(partner: IntArray) -> IntArray:
    """Return (anchors, 2): the longest increasing subsequence of `partner`, ignoring -1."""
    tails, ends, predecessors = (
        np.empty_like(partner),
        np.empty_like(partner),
        np.empty_like(partner),
    )
    max_length = 0
    for k in np.flatnonzero(partner >= 0):
        length = max_length
        if max_length and tails[max_length - 1] >= partner[k]:
            length = np.searchsorted(tails[:max_length], partner[k])
        tails[length], ends[length], predecessors[k] = partner[k], k, ends[length - 1]
        max_length = max(max_length, length + 1)
    anchors = np.empty((max_length, 2), np.int64)
    for row in range(max_length - 1, -1, -1):
        i = ends[row] if row == max_length - 1 else predecessors[anchors[row + 1, 0]]
        anchors[row, 0], anchors[row, 1] = i, partner[i]
    return anchors + _ANCHOR_KMER_LENGTH // 2


@njit(cache=True)
def _align_between_anchors(
    first: IntArray,
    is_first_bonded: BoolArray,
    second: IntArray,
    is_second_bonded: BoolArray,
    anchors: IntArray,
) -> IntArray:
    """Return the (pairs, 2) alignment of `first` and `second` that passes through `anchors`."""
    pairs = np.empty((min(len(first), len(second)), 2), np.int64)
    count = i = j = 0
    for row in range(len(anchors) + 1):
        is_last = row == len(anchors)
        end_i, end_j = (len(first), len(second)) if is_last else (anchors[row, 0], anchors[row, 1])
        if 0 < (end_i - i) * (end_j - j) <= _MAX_MATRIX_CELLS:
            segment_pairs = align_residue_types(
                first[i:end_i], is_first_bonded[i:end_i], second[j:end_j], is_second_bonded[j:end_j]
            )
            for k in range(len(segment_pairs)):
                pairs[count, 0], pairs[count, 1] = i + segment_pairs[k, 0], j + segment_pairs[k, 1]
                count += 1
        if not is_last:
            pairs[count, 0], pairs[count, 1] = end_i, end_j
            count, i, j = count + 1, end_i + 1, end_j + 1
    return pairs[:count]


@njit(cache=True)
def _fill_traceback(
    first: IntArray, is_first_bonded: BoolArray, second: IntArray, is_second_bonded: BoolArray
) -> IntArray:
    """Return, for each pair of residues, its best state and whether each kind of gap opens there.

    Ties prefer extending a gap to opening one, and then the states in their numeric order. Each row
    takes several loops, so that all but a running maximum compile to SIMD instructions.
    """
    width = -(-len(second) // _VECTOR_LENGTH) * _VECTOR_LENGTH
    types, cuts_bond = np.zeros(width, np.int32), np.zeros(width, np.int32)
    types[: len(second)], cuts_bond[: len(second)] = second, is_second_bonded
    traceback = np.empty((len(first), width), np.uint8)
    paired, first_gap = np.empty(width, np.int32), np.full(width, _UNREACHABLE, np.int32)
    # These have a leading column, for the empty prefix of `second`.
    best, opening = np.zeros(width + 1, np.int32), np.empty(width + 1, np.int32)
    running_max = np.full(width + 1, _UNREACHABLE, np.int32)
    for i in range(len(first)):
        residue_type, row = np.int32(first[i]), traceback[i]
        gap_open, gap_step = (
            _GAP_OPEN_SCORE * is_first_bonded[i],
            _GAP_EXTEND_SCORE * is_first_bonded[i],
        )
        for j in range(width):
            paired[j] = best[j] + (_MATCH_SCORE if types[j] == residue_type else _MISMATCH_SCORE)
            extended = np.int32(first_gap[j] + _GAP_EXTEND_SCORE * cuts_bond[j])
            opened = np.int32(best[j + 1] + _GAP_OPEN_SCORE * cuts_bond[j])
            first_gap[j] = max(extended, opened)
            row[j] = _OPENS_FIRST if opened > extended else 0
        # Minus `gap_step * j`, the score of _SECOND_ONLY is the running maximum of its openings.
        opening[0] = score = np.int32(gap_open)
        for j in range(width):
            opening[j + 1] = max(paired[j], first_gap[j]) + gap_open - gap_step * (j + 1)
        for j in range(width):
            running_max[j + 1] = score = max(score, opening[j])
        for j in range(width):
            second_gap = np.int32(running_max[j + 1] + gap_step * j)
            without_second_gap = max(paired[j], first_gap[j])
            state = _FIRST_ONLY if first_gap[j] > paired[j] else _ALIGNED
            state = _SECOND_ONLY if second_gap > without_second_gap else state
            row[j] |= state | (_OPENS_SECOND if running_max[j + 1] > running_max[j] else 0)
            best[j + 1] = max(without_second_gap, second_gap)
    return traceback
