"""Compiled SIMD vectors, compared with their NumPy specification."""

import numpy as np
import pytest

from valdb.qmeanbrane import dimensions
from valdb.runtime import simd
from valdb.runtime.jit import njit
from valdb.structure.amino_acids import SLOT_COUNT


@njit(cache=True)
def filter_and_look_up(values, table, selected, looked_up):
    count, total = 0, simd.convert(0, np.float64)
    for start in range(0, values.shape[1], simd.LANES):
        vector = simd.load(values, (1, start))
        is_selected = (vector > 2) & (vector * vector <= 50)
        simd.store_selected(selected, count, vector, is_selected)
        count += np.sum(is_selected)
        total += np.where(is_selected, np.sqrt(np.maximum(vector, 9)), 1 - vector / 2)
        indices = np.minimum(simd.convert(vector, np.int32) << 1 | 1, 12)
        simd.store(looked_up, start, simd.convert(simd.gather(table, indices, 3), np.int32))
    return count, np.sum(total)


def test_compiled_vectors_match_numpy():
    values = np.random.default_rng(0).integers(0, 40, (2, 4 * simd.LANES)) / 4
    values[1, : simd.LANES], values[1, -simd.LANES :] = 1, 5  # no lane is selected, and every lane
    row, table = values[1], np.arange(-8, 8, dtype=np.int8)
    is_selected = (row > 2) & (row**2 <= 50)
    expected_total = np.where(is_selected, np.sqrt(np.maximum(row, 9)), 1 - row / 2).sum()
    for function in (filter_and_look_up, filter_and_look_up.py_func):
        selected, looked_up = np.zeros(len(row) + simd.LANES), np.zeros(len(row), np.int32)
        count, total = function(values, table, selected, looked_up)
        assert selected[:count].tolist() == row[is_selected].tolist()
        assert total == pytest.approx(expected_total, rel=1e-12)
        assert (looked_up == table[np.minimum(2 * row.astype(int) + 1, 12) + 3]).all()


def test_unpadded_dimensions_fit_whole_vectors():
    """Kernels load these axes without padding, so another size would read out of bounds."""
    assert dimensions.NETWORK_WIDTH % simd.LANES == 0
    assert dimensions.SITE_PROBE_COUNT % simd.LANES == 0
    assert SLOT_COUNT <= simd.LANES <= dimensions.EDGE_INPUT_COUNT
