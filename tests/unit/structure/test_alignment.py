"""Sequence alignment, identity, redundancy filtering and `is_version_of_same_protein`."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from valdb.structure.alignment import (
    compute_sequence_identity,
    find_aligned_pairs,
    is_version_of_same_protein,
    mask_distinct_sequences,
)
from valdb.structure.amino_acids import ONE_LETTER_CODES

LYSOZYME_SEQUENCE = "KVFGRCELAAAMKRHGLDNYRGYSLGNWVCAAKFESNFNTQATNRNTDGSTDYGILQINSRWWCNDGRTP"
A, B, C = ("".join(random.Random(seed).choices("ARNDCQEGHILKMFPSTWYV", k=200)) for seed in range(3))


def test_sequence_identity_is_match_count_over_alignment_length():
    assert (
        compute_sequence_identity(
            LYSOZYME_SEQUENCE, LYSOZYME_SEQUENCE[:20] + LYSOZYME_SEQUENCE[27:]
        )
        == 63 / 70
    )


def test_find_aligned_pairs_skips_gap():
    pairs = find_aligned_pairs("MKWVTFWWCHSLLF", "MKWVTFSLLF")
    assert pairs[[5, 6]].tolist() == [[5, 5], [10, 6]]


EDIT_LISTS = st.lists(
    st.tuples(st.integers(0, 69), st.integers(0, 2), st.text(ONE_LETTER_CODES, max_size=2)),
    max_size=6,
)


@given(st.lists(EDIT_LISTS, max_size=8), st.sampled_from([0.9, 0.95]))
def test_mask_distinct_sequences_matches_all_pairs_alignment(variants, max_identity):
    sequences = []
    for variant in variants:
        sequence = LYSOZYME_SEQUENCE
        for index, removed_count, inserted in variant:
            sequence = sequence[:index] + inserted + sequence[index + removed_count :]
        sequences.append(sequence)
    distinct_sequences, expected = [], []
    for sequence in sequences:
        expected.append(
            all(
                compute_sequence_identity(sequence, distinct_sequence) <= max_identity
                for distinct_sequence in distinct_sequences
            )
        )
        distinct_sequences += [sequence] * expected[-1]
    assert mask_distinct_sequences(sequences, max_identity).tolist() == expected


def substitute_residues(sequence, interval, letter):
    return "".join(
        original if index % interval else letter for index, original in enumerate(sequence)
    )


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        pytest.param([A], [A[80:110]], True, id="trimmed"),
        pytest.param([A[:140]], [A[50:]], True, id="trimmed and extended"),
        pytest.param([A], [A[:60] + A[90:]], True, id="without a loop"),
        pytest.param([A], [A[:70], A[70:]], True, id="in fragments"),
        pytest.param([A], [substitute_residues(A, 12, "W")], True, id="mutated"),
        pytest.param(
            [A[:12]], [substitute_residues(A[:12], 12, "W")], True, id="a mutated peptide"
        ),
        pytest.param([A], [substitute_residues(A, 6, "W")], False, id="another antibody"),
        pytest.param([A], [substitute_residues(A, 3, "A")], True, id="truncated side chains"),
        pytest.param([A], ["A" * 180], True, id="poly-ALA"),
        pytest.param([A, B], [A[:90] + "X" * 110, "X" * 200], True, id="partly assigned"),
        pytest.param([A], [B, A, A], True, id="gains chains"),
        pytest.param([A], [B], False, id="unrelated"),
        pytest.param([A], [B[:20]], False, id="an unrelated peptide"),
        pytest.param([A], [substitute_residues(A, 2, "W")], False, id="a homologue"),
        pytest.param([A, C], [B, C], False, id="another protein with the same partner"),
        pytest.param([A + C], [B + C], False, id="another protein with the same fusion"),
        pytest.param([A, "X" * 200], [B], False, id="unrelated beside UNK"),
    ],
)
def test_is_version_of_same_protein_accepts_only_rebuilt_models(first, second, expected):
    assert (
        is_version_of_same_protein(first, second)
        == is_version_of_same_protein(second, first)
        == expected
    )


def test_is_version_of_same_protein_accepts_empty_first_model_but_not_empty_second():
    assert is_version_of_same_protein([], [A])
    assert not is_version_of_same_protein([A], [])
