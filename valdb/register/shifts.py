"""Detect segments where two chains of one protein assign different residues to one backbone.

For each residue and shift, the residue's CA distances to nearby anchors (residues that agree) are
compared with those of the shifted residue in the reference chain. This needs no superposition, so
domain motions have no effect. The Viterbi algorithm then divides the chain into segments of
constant shift.
"""

from typing import NamedTuple

import numpy as np

from valdb.register.trace import ChainTrace
from valdb.runtime.jit import njit
from valdb.structure.alignment import encode_sequence
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.chain_alignment import align_chain_residues
from valdb.structure.neighbors import (
    CellList,
    CoincidentAtomsError,
    build_cell_list,
    find_neighbors,
)

MAX_SHIFT = 12
SHIFTS = np.arange(-MAX_SHIFT, MAX_SHIFT + 1)

# A residue's deviation is the mean absolute difference of its CA distances, in Å.
_NEIGHBOR_RADIUS = 16.0  # Å
_EXCLUDED_SEQUENCE_SEPARATION = 3  # so close a neighbor shifts with the residue: uninformative
_FALLBACK_NEIGHBOR_RADIUS = 35.0  # Å, used where too few neighbors are anchors
_MIN_DISTANCE_COUNT, _TARGET_DISTANCE_COUNT = 4, 12
_SAMPLING_STRIDE = 5  # for the first estimate of a deviation
_MAX_DISTANCE_DIFFERENCE = 4.0  # larger differences are clipped
_MAX_ANCHOR_DEVIATION = 1.0
_UNMATCHED_DEVIATION = 1.4  # above this at every shift, the backbones count as different
_TRANSITION_PENALTY = 1.5  # the cost of a change of shift

_MIN_SEGMENT_RESIDUES = 5
_MAX_SEGMENT_DEVIATION = 1.1  # the mean over a segment that lies on the reference's backbone
_MIN_GAIN = 5.0  # the deviation that a shift removes, summed over its segment
_MIN_DEVIATION_RATIO = 1.8  # unshifted deviation / shifted deviation


class RegisterShift(NamedTuple):
    first: int
    last: int
    """Indices into the chain."""
    shift: int
    """The backbone modelled as residue n is the reference chain's residue n + shift."""
    gain: float
    mean_deviation: float
    """The mean deviation after the shift, in Å."""


class ShiftAnalysis(NamedTuple):
    shifts: list[RegisterShift]
    deviations: FloatArray
    """(residues, shifts), Å; NaN where the reference chain has no residue to compare."""

    @property
    def is_matched(self) -> BoolArray:
        """Return a mask of the residues that agree with the reference without a shift."""
        return self.deviations[:, MAX_SHIFT] <= _MAX_ANCHOR_DEVIATION

    def is_best_shift(self, first: int, last: int, shift: int) -> bool:
        """Return whether the reference covers most of `first` to `last`, and `shift` fits best."""
        deviations = self.deviations[first : last + 1]
        if 2 * np.isfinite(deviations[:, MAX_SHIFT + shift]).sum() <= len(deviations):
            return False
        means = np.nan_to_num(deviations, nan=_UNMATCHED_DEVIATION).mean(axis=0)
        return bool(SHIFTS[means.argmin()] == shift and means.min() < _UNMATCHED_DEVIATION)


def can_contain_shift(is_unmatched: BoolArray) -> bool:
    """Return whether enough `is_unmatched` residues are adjacent to form a shifted segment."""
    return bool(
        np.convolve(is_unmatched, np.ones(_MIN_SEGMENT_RESIDUES)).max() >= _MIN_SEGMENT_RESIDUES - 1
    )


class ShiftDetector:
    """Compares one chain with reference chains, reusing its neighbor lists."""

    def __init__(self, trace: ChainTrace) -> None:
        self.trace = trace
        present_indices = np.flatnonzero(np.isfinite(trace.ca[:, 0]))
        try:
            self._neighbors = _build_neighbor_lists(
                build_cell_list(trace.ca[present_indices], _NEIGHBOR_RADIUS),
                present_indices,
                trace.ca,
            )
        except (CoincidentAtomsError, ValueError):
            self._neighbors = np.zeros(len(trace) + 1, int), np.empty(0, int), np.empty(0)

    def compare(self, reference: ChainTrace) -> ShiftAnalysis:
        """Return the register shifts of the chain relative to `reference`."""
        pairs = align_chain_residues(self.trace.sequence, reference.sequence)
        shifted_indices = _map_shifted_residues(
            self.trace.sequence_positions, reference.sequence_positions, pairs
        )
        deviations = _compute_deviation_matrix(
            self.trace.ca, self._neighbors, shifted_indices, reference.ca
        )
        shifts = (
            self._evaluate_segment(reference, deviations, shifted_indices, *segment)
            for segment in _find_shifted_segments(deviations)
        )
        return ShiftAnalysis([shift for shift in shifts if shift], deviations)

    def _evaluate_segment(
        self,
        reference: ChainTrace,
        deviations: FloatArray,
        shifted_indices: IntArray,
        start: int,
        end: int,
        column: int,
    ) -> RegisterShift | None:
        """Return the shift in `column` for residues `start` to `end` if significant, or None."""
        rows = start + np.flatnonzero(np.isfinite(deviations[start:end, column]))
        if len(rows) < _MIN_SEGMENT_RESIDUES:
            return None
        shifted = deviations[rows, column]
        unshifted = np.nan_to_num(deviations[rows, MAX_SHIFT], nan=_MAX_DISTANCE_DIFFERENCE / 2)
        gain = float((unshifted - shifted).sum())
        # If the shifted residue types match too, the error is in the alignment, not the model.
        types = encode_sequence(self.trace.letters)[rows]
        is_identical = types == encode_sequence(reference.letters)[shifted_indices[rows, column]]
        if (
            shifted.mean() > _MAX_SEGMENT_DEVIATION
            or gain < _MIN_GAIN
            or unshifted.mean() < _MIN_DEVIATION_RATIO * shifted.mean()
            or 2 * is_identical.sum() > len(rows)
        ):
            return None
        return RegisterShift(
            int(rows[0]), int(rows[-1]), int(SHIFTS[column]), gain, float(shifted.mean())
        )


_NeighborLists = tuple[IntArray, IntArray, FloatArray]
"""The start offset of each residue's list, the neighbor indices, and their distances."""


@njit(cache=True)
def _build_neighbor_lists(
    cells: CellList, present_indices: IntArray, ca: FloatArray
) -> _NeighborLists:
    """Return the neighbors in `cells` of each atom of `ca`, excluding sequence neighbors."""
    index_buffer, squared_distances = (
        np.empty(cells.buffer_size, np.int32),
        np.empty(cells.buffer_size),
    )
    offsets = np.zeros(len(ca) + 1, np.int64)
    neighbors, distances = np.empty(64 * len(ca), np.int64), np.empty(64 * len(ca))
    total_count = 0
    for i in range(len(ca)):
        if np.isfinite(ca[i, 0]):
            count = find_neighbors(
                cells,
                ca[i, 0],
                ca[i, 1],
                ca[i, 2],
                cells.cell_size,
                index_buffer,
                squared_distances,
            )
            if total_count + count > len(neighbors):
                neighbors = np.concatenate((neighbors, neighbors))
                distances = np.concatenate((distances, distances))
            for k in range(count):
                if abs(present_indices[index_buffer[k]] - i) > _EXCLUDED_SEQUENCE_SEPARATION:
                    neighbors[total_count], distances[total_count] = (
                        present_indices[index_buffer[k]],
                        np.sqrt(squared_distances[k]),
                    )
                    total_count += 1
        offsets[i + 1] = total_count
    return offsets, neighbors, distances


@njit(cache=True)
def _map_shifted_residues(
    positions: IntArray, reference_positions: IntArray, pairs: IntArray
) -> IntArray:
    """Return (residues, shifts): the reference chain's residue index at each shift, or -1.

    A residue that the reference lacks is mapped by its offset from the nearest aligned residue.
    """
    shifted_indices = np.full((len(positions), 2 * MAX_SHIFT + 1), -1)
    row = 0
    for i in range(len(positions) if len(pairs) else 0):
        while row + 1 < len(pairs) and abs(positions[pairs[row + 1, 0]] - positions[i]) < abs(
            positions[pairs[row, 0]] - positions[i]
        ):
            row += 1
        offset, nearest_index = positions[i] - positions[pairs[row, 0]], pairs[row, 1]
        if abs(offset) <= MAX_SHIFT:
            for j in range(
                max(0, nearest_index - 2 * MAX_SHIFT), nearest_index + 2 * MAX_SHIFT + 1
            ):
                if j < len(reference_positions):
                    shift = reference_positions[j] - reference_positions[nearest_index] - offset
                    if abs(shift) <= MAX_SHIFT:
                        shifted_indices[i, MAX_SHIFT + shift] = j
    return shifted_indices


@njit(cache=True)
def _compute_deviation_matrix(
    ca: FloatArray, neighbors: _NeighborLists, shifted_indices: IntArray, reference_ca: FloatArray
) -> FloatArray:
    """Return the (residues, shifts) deviations between `ca` and `reference_ca`, in Å.

    A sample of distances shows that most residues match. Shifts are tested only for the others.
    """
    offsets, residues, distances = neighbors
    deviations = np.full(shifted_indices.shape, np.nan)
    aligned_indices = shifted_indices[:, MAX_SHIFT].copy()
    for i in range(len(aligned_indices)):
        if aligned_indices[i] >= 0 and np.isnan(reference_ca[aligned_indices[i], 0] + ca[i, 0]):
            aligned_indices[i] = -1
    anchor_indices, is_unmatched = aligned_indices.copy(), np.zeros(len(aligned_indices), np.bool_)
    for i in range(len(aligned_indices)):
        neighbor_indices, neighbor_distances = (
            residues[offsets[i] : offsets[i + 1]],
            distances[offsets[i] : offsets[i + 1]],
        )
        deviation = _compute_deviation(
            reference_ca,
            aligned_indices[i],
            aligned_indices,
            neighbor_indices,
            neighbor_distances,
            _SAMPLING_STRIDE,
        )
        if not deviation <= _MAX_ANCHOR_DEVIATION / 2:
            deviation = _compute_deviation(
                reference_ca,
                aligned_indices[i],
                aligned_indices,
                neighbor_indices,
                neighbor_distances,
                1,
            )
        deviations[i, MAX_SHIFT] = deviation
        if not deviation <= _MAX_ANCHOR_DEVIATION:
            anchor_indices[i] = -1
            is_unmatched[
                max(0, i - _EXCLUDED_SEQUENCE_SEPARATION) : i + _EXCLUDED_SEQUENCE_SEPARATION + 1
            ] = True
    for i in range(len(aligned_indices)):
        if not is_unmatched[i] or shifted_indices[i].max() < 0 or np.isnan(ca[i, 0]):
            continue
        neighbor_indices, neighbor_distances = (
            residues[offsets[i] : offsets[i + 1]],
            distances[offsets[i] : offsets[i + 1]],
        )
        neighbor_indices, neighbor_distances = (
            neighbor_indices[anchor_indices[neighbor_indices] >= 0],
            neighbor_distances[anchor_indices[neighbor_indices] >= 0],
        )
        if len(neighbor_indices) < _TARGET_DISTANCE_COUNT:
            neighbor_indices, neighbor_distances = _find_nearest_anchors(ca, i, anchor_indices)
        for column in range(shifted_indices.shape[1]):
            deviation = _compute_deviation(
                reference_ca,
                shifted_indices[i, column],
                anchor_indices,
                neighbor_indices,
                neighbor_distances,
                1 + len(neighbor_indices) // 8,
            )
            if deviation < _MAX_DISTANCE_DIFFERENCE / 2:
                deviation = _compute_deviation(
                    reference_ca,
                    shifted_indices[i, column],
                    anchor_indices,
                    neighbor_indices,
                    neighbor_distances,
                    1,
                )
            deviations[i, column] = deviation
    return deviations


@njit(cache=True)
def _find_nearest_anchors(
    ca: FloatArray, i: int, anchor_indices: IntArray
) -> tuple[IntArray, FloatArray]:
    """Return the indices and distances of the anchors nearest to residue `i`.

    Inside a large shifted region, the anchors lie beyond _NEIGHBOR_RADIUS.
    """
    neighbor_indices, neighbor_distances, count = np.empty(len(ca), np.int64), np.empty(len(ca)), 0
    for k in range(len(ca)):
        if anchor_indices[k] >= 0 and abs(k - i) > _EXCLUDED_SEQUENCE_SEPARATION:
            neighbor_indices[count], neighbor_distances[count] = k, _compute_distance(ca, i, k)
            count += neighbor_distances[count] < _FALLBACK_NEIGHBOR_RADIUS
    order = np.argsort(neighbor_distances[:count])[: 2 * _TARGET_DISTANCE_COUNT]
    return neighbor_indices[order], neighbor_distances[order]


@njit(cache=True, inline="always")
def _compute_deviation(
    reference_ca: FloatArray,
    j: int,
    anchor_indices: IntArray,
    neighbor_indices: IntArray,
    neighbor_distances: FloatArray,
    stride: int,
) -> float:
    """Return the mean difference of reference residue `j`'s distances from `neighbor_distances`.

    `anchor_indices` maps each of `neighbor_indices` to a reference residue, or to -1. Only one
    neighbor in `stride` is used. Return NaN if there are too few distances.
    """
    if j < 0 or np.isnan(reference_ca[j, 0]):
        return np.nan
    total, count = 0.0, 0
    for k in range(0, len(neighbor_indices), stride):
        if anchor_indices[neighbor_indices[k]] >= 0:
            total += min(
                abs(
                    _compute_distance(reference_ca, j, anchor_indices[neighbor_indices[k]])
                    - neighbor_distances[k]
                ),
                _MAX_DISTANCE_DIFFERENCE,
            )
            count += 1
    return total / count if count >= _MIN_DISTANCE_COUNT else np.nan


@njit(cache=True, inline="always")
def _compute_distance(ca: FloatArray, i: int, j: int) -> float:
    x, y, z = ca[i, 0] - ca[j, 0], ca[i, 1] - ca[j, 1], ca[i, 2] - ca[j, 2]
    return float(np.sqrt(x * x + y * y + z * z))


@njit(cache=True)
def _find_shifted_segments(deviations: FloatArray) -> list[tuple[int, int, int]]:
    """Return the start, end and column of each shifted segment on the minimum-cost path.

    An extra state, after the last column of `deviations`, represents backbones that differ at every
    shift.
    """
    row_count, state_count = len(deviations), deviations.shape[1] + 1
    cost, is_transition = np.zeros(state_count), np.zeros((row_count, state_count), np.bool_)
    best_states = np.zeros(row_count + 1, np.int64)
    for i in range(row_count):
        transition_cost = cost[best_states[i]] + _TRANSITION_PENALTY
        for state in range(state_count):
            deviation = deviations[i, state] if state < state_count - 1 else _UNMATCHED_DEVIATION
            is_transition[i, state] = transition_cost < cost[state]
            cost[state] = min(transition_cost, cost[state]) + (
                _UNMATCHED_DEVIATION + 0.1 if np.isnan(deviation) else deviation
            )
        best_states[i + 1] = cost.argmin()
    segments, state, end = [], best_states[row_count], row_count
    for i in range(row_count - 1, -1, -1):
        if i == 0 or is_transition[i, state]:
            if end - i >= _MIN_SEGMENT_RESIDUES and state != MAX_SHIFT and state != state_count - 1:
                segments.append((i, end, state))
            state, end = best_states[i], i
    return segments[::-1]
