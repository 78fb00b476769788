"""Gaussian smoothing in space (Studer et al. 2014, section 2.6) and along the sequence."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from valdb.runtime import simd
from valdb.runtime.jit import njit
from valdb.structure.arrays import FloatArray, IntArray
from valdb.structure.neighbors import build_cell_list, find_neighbor_lists

SPATIAL_SIGMA = 5.0  # Å, the paper's
SEQUENCE_SIGMA = 3.0  # residues
CUTOFF_SIGMAS = 3  # standard deviations


@dataclass(frozen=True, eq=False)
class GaussianSmoother:
    """A symmetric sparse matrix of Gaussian weights, in CSR format."""

    row_start: IntArray  # (residues + 1,)
    neighbor: IntArray
    weight: FloatArray
    weight_sum: FloatArray  # (residues, 1): each row's sum

    def sum_weighted(self, values: FloatArray) -> FloatArray:
        """Return the weighted neighbor sums of `values`, (residues, columns)."""
        row_count, column_count = values.shape
        padded = np.zeros((row_count, column_count + -column_count % simd.LANES), np.float32)
        padded[:, :column_count] = values
        sums = np.empty_like(padded)
        _multiply_sparse(self.row_start, self.neighbor, self.weight, padded, sums)
        return sums[:, :column_count]

    def smooth(self, values: FloatArray) -> FloatArray:
        return self.sum_weighted(values) / self.weight_sum


@dataclass(frozen=True, eq=False)
class ChainSmoother:
    """A smoother that replaces each residue's value with the mean of its chain."""

    start: IntArray  # (chains,)
    length: IntArray

    def smooth(self, values: FloatArray) -> FloatArray:
        means = np.add.reduceat(values, self.start) / self.length[:, None].astype(values.dtype)
        return np.repeat(means, self.length, axis=0)


def build_spatial_smoother(centers: FloatArray) -> GaussianSmoother:
    cells = build_cell_list(centers, CUTOFF_SIGMAS * SPATIAL_SIGMA)
    start, neighbor, squared = find_neighbor_lists(centers, cells, cells.cell_size)
    weight = np.exp(squared.astype(np.float32) / (-2 * SPATIAL_SIGMA**2))
    return _build_smoother(start, neighbor, weight)


def build_sequence_smoother(position: IntArray) -> GaussianSmoother:
    """Return a smoother over sequence `position` that does not cross chain breaks."""
    offsets = np.arange(
        -int(CUTOFF_SIGMAS * SEQUENCE_SIGMA) + 1, int(CUTOFF_SIGMAS * SEQUENCE_SIGMA)
    )
    neighbor = np.arange(len(position))[:, None] + offsets
    is_continuous = position.take(neighbor, mode="clip") - position[:, None] == offsets
    is_continuous &= (neighbor >= 0) & (neighbor < len(position))
    weight = np.exp(-(offsets**2) / (2 * SEQUENCE_SIGMA**2)) * is_continuous
    start = np.concatenate([[0], np.cumsum(is_continuous.sum(axis=1))])
    return _build_smoother(start, neighbor[is_continuous], weight[is_continuous])


def build_chain_smoother(chain: IntArray) -> ChainSmoother:
    _, start, length = np.unique(chain, return_index=True, return_counts=True)
    return ChainSmoother(start, length)


def _build_smoother(start: IntArray, neighbor: IntArray, weight: FloatArray) -> GaussianSmoother:
    weight = weight.astype(np.float32, copy=False)
    total = np.add.reduceat(weight, start[:-1])[:, None]
    return GaussianSmoother(start, neighbor.astype(np.uint32, copy=False), weight, total)


@njit(cache=True, fastmath=True)
def _multiply_sparse(
    start: IntArray,
    neighbor: IntArray,
    weight: FloatArray,
    values: NDArray[np.float32],
    sums: NDArray[np.float32],
) -> None:
    """Write the product of the CSR matrix and `values` to `sums`."""
    for i in range(len(values)):
        for column in range(0, values.shape[1], simd.LANES):
            total = simd.convert(0, np.float32)
            for k in range(np.uint64(start[i]), np.uint64(start[i + 1])):
                total += weight[k] * simd.load(values, (neighbor[k], column))
            simd.store(sums, (i, column), total)
