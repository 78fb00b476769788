"""Global sequence alignment, sequence identity, and every criterion for "the same protein".

The criteria differ on purpose:

- `mask_distinct_sequences`: copies of a chain, which statistics count once.
- `is_version_of_same_protein`: a model and its rebuilt, extended, trimmed or mutated version.
- `is_lddt_match`: a model chain and a reference chain whose residues lDDT may pair.
- `is_register_reference`: a chain of an `--against` model that may serve as a register reference.
- `score_cluster_alignment`: a member of a sequence cluster and its representative.
- `is_homologous`: members of one family in the training data.

The global alignment (BLOSUM62) suits sequences of any identity and needs no Numba. Criteria that
pair the residues of two models take an alignment from `chain_alignment`, which uses chain breaks.
"""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import gemmi
import numpy as np

from valdb.structure.amino_acids import ONE_LETTER_CODES, RESIDUE_TYPES
from valdb.structure.arrays import BoolArray, IntArray

CHAIN_BREAK, UNKNOWN_LETTER = "/", "X"

_BLOSUM62 = gemmi.AlignmentScoring("b")
_NAME_OF_LETTER = dict(zip(ONE_LETTER_CODES, RESIDUE_TYPES, strict=True))
_TYPE_OF_LETTER = bytes.maketrans(ONE_LETTER_CODES.encode(), bytes(range(len(ONE_LETTER_CODES))))

# A backbone is built from these types until its sequence is assigned, so they are uninformative.
_PLACEHOLDER_TYPES = [ONE_LETTER_CODES.index(letter) for letter in "AGX"]
_MIN_INFORMATIVE_RESIDUES, _MIN_INFORMATIVE_FRACTION = 6, 0.2

_MIN_VERSION_IDENTITY = 0.9  # allows mutations, and separates antibodies that share a framework
_MIN_VERSION_OVERLAP = 0.5  # fraction of the shorter chain
_PEPTIDE_MUTATION_ALLOWANCE = 2

_MIN_LDDT_IDENTITY = 0.8  # of the aligned residues: accepts a few mutations, but not a homolog
_MIN_LDDT_OVERLAP = 0.3  # identical residues, as a fraction of the shorter chain

_MIN_REGISTER_IDENTITY = 0.7  # of the aligned residues; below this, the alignment may be shifted

_MIN_CLUSTER_IDENTITY = 0.78  # accepts an ortholog at 80%, whichever of its loops are modelled
_MAX_HALF_IDENTITY_DIFFERENCE = 0.2  # antibodies share one half and differ in the other
_MIN_CLUSTER_OVERLAP = 0.7  # fraction of the sequence, excluding _MAX_TAG_RESIDUES
_MAX_TAG_RESIDUES = 20
_MIN_DOMAIN_RESIDUES = 50  # so many unaligned residues at one site in both chains are two domains
MIN_CLUSTERED_RESIDUES = 20  # a shorter peptide is clustered only with its exact copies

_MIN_FAMILY_IDENTITY = 0.3  # of the alignment columns
_MIN_FRAGMENT_IDENTITY = 0.6  # of the shorter sequence: a domain joins its full-length protein
_MIN_FRAGMENT_RESIDUES = 30


class AlignmentCounts(NamedTuple):
    """The numerator and the possible denominators of an alignment's sequence identity."""

    identical_count: int
    pair_count: int
    column_count: int  # pairs and gap columns
    shorter_length: int


def encode_sequence(sequence: str) -> IntArray:
    """Return the residue type of each one-letter code in `sequence`."""
    return np.frombuffer(sequence.encode().translate(_TYPE_OF_LETTER), np.uint8).astype(int)


def find_aligned_pairs(first: str, second: str) -> IntArray:
    """Return the (pairs, 2) indices that a global alignment of `first` and `second` pairs."""
    first_names, second_names = (
        [_NAME_OF_LETTER[letter] for letter in sequence] for sequence in (first, second)
    )
    cigar = gemmi.align_string_sequences(first_names, second_names, [], _BLOSUM62).cigar_str()
    runs = re.findall(r"(\d+)([MID])", cigar)
    steps = np.repeat([step for _, step in runs], [int(length) for length, _ in runs])
    positions = np.column_stack([np.cumsum(steps != "D"), np.cumsum(steps != "I")]) - 1
    pairs: IntArray = positions[steps == "M"]
    return pairs


def count_identities(first: IntArray, second: IntArray, pairs: IntArray) -> AlignmentCounts:
    """Return the counts of the alignment `pairs` between the residue types `first` and `second`."""
    return AlignmentCounts(
        int(np.count_nonzero(first[pairs[:, 0]] == second[pairs[:, 1]])),
        len(pairs),
        len(first) + len(second) - len(pairs),
        min(len(first), len(second)),
    )


def compute_sequence_identity(first: str, second: str) -> float:
    """Return the fraction of identical columns in a global alignment of `first` and `second`."""
    counts = _count_global_identities(first, second)
    return counts.identical_count / counts.column_count


def mask_distinct_sequences(sequences: Sequence[str], max_identity: float) -> BoolArray:
    """Return a mask of the `sequences` at most `max_identity` identical to any earlier kept one."""
    first_indices = {sequence: index for index, sequence in reversed(list(enumerate(sequences)))}
    unique_indices = np.sort(np.fromiter(first_indices.values(), int))
    lengths = np.array([len(sequences[index]) for index in unique_indices])
    dipeptides = np.array([_count_dipeptides(sequences[index]) for index in unique_indices])
    is_kept = np.zeros(len(unique_indices), bool)
    for row, index in enumerate(unique_indices):
        max_lengths = np.maximum(lengths, lengths[row])
        similar_rows = np.flatnonzero(
            is_kept & (np.minimum(lengths, lengths[row]) > max_identity * max_lengths)
        )
        # Each mismatch or gap column removes at most two shared dipeptides, which excludes most
        # pairs without an alignment.
        shared_counts = np.minimum(dipeptides[similar_rows], dipeptides[row]).sum(axis=1)
        similar_rows = similar_rows[
            shared_counts
            >= max_lengths[similar_rows] * (1 - 2 * (1 - max_identity) / max_identity) - 1
        ]
        is_kept[row] = not any(
            compute_sequence_identity(sequences[index], sequences[other_index]) > max_identity
            for other_index in unique_indices[similar_rows]
        )
    return np.bincount(unique_indices[is_kept], minlength=len(sequences)) > 0


def is_version_of_same_protein(first: Collection[str], second: Collection[str]) -> bool:
    """Return whether the chain sequences `first` and `second` can be two versions of one model.

    A version may gain or lose chains, but not replace one, so two receptors with the same G protein
    differ. `second` may not lose all chains.
    """
    if first and not second:
        return False
    first_assigned, second_assigned = (
        set(filter(is_sequence_assigned, first)),
        set(filter(is_sequence_assigned, second)),
    )
    return _has_match_for_all(first_assigned, second_assigned) or _has_match_for_all(
        second_assigned, first_assigned
    )


def is_sequence_assigned(sequence: str) -> bool:
    """Return whether enough of `sequence` is other than the placeholders ALA, GLY and UNK."""
    is_informative = np.isin(encode_sequence(sequence), _PLACEHOLDER_TYPES, invert=True)
    return bool(
        is_informative.sum()
        >= max(_MIN_INFORMATIVE_RESIDUES, _MIN_INFORMATIVE_FRACTION * len(sequence))
    )


def is_lddt_match(counts: AlignmentCounts) -> bool:
    """Return whether lDDT may pair the residues of two chains that align with `counts`."""
    return counts.identical_count >= max(
        _MIN_LDDT_IDENTITY * counts.pair_count, _MIN_LDDT_OVERLAP * counts.shorter_length
    )


def is_register_reference(is_identical: BoolArray) -> bool:
    """Return whether an alignment, with `is_identical` per pair, can reveal a register shift."""
    return bool(is_identical.sum() >= _MIN_REGISTER_IDENTITY * len(is_identical))


def score_cluster_alignment(
    pairs: IntArray, is_identical: BoolArray, length: int, representative_length: int
) -> int:
    """Return identical minus mismatched pairs (positive), or 0 if the chains are two proteins.

    `pairs` aligns a sequence of `length` residues with a cluster's representative.
    `register.clustering` compiles this function with Numba.
    """
    pair_count = len(pairs)
    if pair_count < max(
        MIN_CLUSTERED_RESIDUES, _MIN_CLUSTER_OVERLAP * (length - _MAX_TAG_RESIDUES)
    ):
        return 0
    i = j = -1
    max_unaligned = min(length - pairs[-1, 0], representative_length - pairs[-1, 1]) - 1
    for row in range(pair_count):
        max_unaligned = max(max_unaligned, min(pairs[row, 0] - i, pairs[row, 1] - j) - 1)
        i, j = pairs[row, 0], pairs[row, 1]
    middle = (pair_count + 1) // 2
    first_count, second_count = is_identical[:middle].sum(), is_identical[middle:].sum()
    half_identities = first_count / middle, second_count / (pair_count - middle)
    if (
        (first_count + second_count) / pair_count < _MIN_CLUSTER_IDENTITY
        or min(half_identities)
        < min(_MIN_CLUSTER_IDENTITY, max(half_identities) - _MAX_HALF_IDENTITY_DIFFERENCE)
        or max_unaligned >= max(_MIN_DOMAIN_RESIDUES, length / 10)
    ):
        return 0
    return 2 * int(first_count + second_count) - pair_count


def is_homologous(first: str, second: str) -> bool:
    """Return whether the sequences `first` and `second` belong to one training family."""
    counts = _count_global_identities(first, second)
    return first == second or counts.identical_count >= min(
        _MIN_FAMILY_IDENTITY * counts.column_count,
        _MIN_FRAGMENT_IDENTITY * max(counts.shorter_length, _MIN_FRAGMENT_RESIDUES),
    )


def _count_global_identities(first: str, second: str) -> AlignmentCounts:
    pairs = find_aligned_pairs(first, second)
    return count_identities(encode_sequence(first), encode_sequence(second), pairs)


def _count_dipeptides(sequence: str) -> IntArray:
    types = encode_sequence(sequence)
    counts = np.bincount(
        types[:-1] * len(RESIDUE_TYPES) + types[1:], minlength=len(RESIDUE_TYPES) ** 2
    )
    return counts.astype(np.int32)


def _has_match_for_all(chains: set[str], candidates: set[str]) -> bool:
    return all(
        any(_is_same_chain(chain, candidate) for candidate in candidates)
        for chain in chains - candidates
    )


def _is_same_chain(first: str, second: str) -> bool:
    """Return whether `first` and `second` overlap, and agree at their informative residues."""
    # BLOSUM62 would open gaps rather than pair UNK with another residue.
    pairs = find_aligned_pairs(first.replace("X", "A"), second.replace("X", "A"))
    first_types, second_types = encode_sequence(first), encode_sequence(second)
    paired_types = np.stack([first_types[pairs[:, 0]], second_types[pairs[:, 1]]])
    is_informative = ~np.isin(paired_types, _PLACEHOLDER_TYPES).any(axis=0)
    counts = count_identities(first_types, second_types, pairs[is_informative])
    max_mutation_count = max(
        (1 - _MIN_VERSION_IDENTITY) * counts.pair_count,
        min(_PEPTIDE_MUTATION_ALLOWANCE, counts.pair_count // 5),
    )
    return (
        len(pairs) >= _MIN_VERSION_OVERLAP * counts.shorter_length
        and counts.pair_count > 0
        and counts.pair_count - counts.identical_count <= max_mutation_count
    )
