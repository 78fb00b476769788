"""The upper bound on the number of identical residues in an alignment."""

import numpy as np
import pytest

from valdb.structure.chain_alignment import compute_max_identical_count


def compute_lcs_length(first, second):
    row = np.zeros(len(second) + 1, int)
    for residue_type in first:
        row[1:] = np.maximum.accumulate(np.maximum(row[1:], row[:-1] + (second == residue_type)))
    return row[-1]


@pytest.mark.parametrize("length", [0, 1, 61, 62, 63, 124, 300])
def test_max_identical_count_equals_longest_common_subsequence_length(length):
    generator = np.random.default_rng(length)
    first, second = (generator.integers(0, 20, size, np.uint8) for size in (length, 150))
    assert compute_max_identical_count(first, second) == compute_lcs_length(first, second)
    assert compute_max_identical_count(first, first) == length
