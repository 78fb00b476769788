"""Find register shifts from the density alone.

Each residue's density gives a likelihood for every amino-acid type, and so for every shift of the
sequence. A hidden Markov model divides each chain into segments of one shift. Its null state, in
which no part of the sequence explains the density, absorbs poor density and misplaced backbone.
"""

import re
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from valdb.checks.records import Finding, Severity
from valdb.density.fit import DensityFit
from valdb.density.residue_classifier import compute_likelihood_ratios, load_classifier
from valdb.register.findings import REGISTER_FINDING_KIND, format_shift
from valdb.register.shifts import MAX_SHIFT, SHIFTS
from valdb.register.trace import build_chain_traces
from valdb.runtime.jit import njit
from valdb.structure.alignment import encode_sequence
from valdb.structure.amino_acids import UNK
from valdb.structure.arrays import FloatArray, IntArray
from valdb.structure.chain_alignment import align_chain_residues
from valdb.structure.structure import Structure

_UNSHIFTED_STATE, _NULL_STATE = MAX_SHIFT, len(SHIFTS)

# The exponent on the classifier's ratios that best predicts the types in maps left out of training.
_BASE_EXPONENT, _EXPONENT_PER_RSCC, _EXPONENT_PER_ANGSTROM = 0.35, 0.75, 0.15
_FULL_WEIGHT_RESOLUTION = 3.0  # Å
_OUTLIER_FRACTION = 0.02  # of residues, whose density misleads: a ligand, a glycan, a mutation

# Scores and costs are natural logarithms of likelihood ratios.
_STATE_COSTS = np.append(np.where(SHIFTS, 2.0 + 0.25 * np.abs(SHIFTS).clip(3), 0), 1.5)
"""The cost of entering each state, and again of leaving it."""
_BREAK_COST_FACTOR = 0.5  # a shift that ends at a chain break needs no extra or missing residue
_MIN_SEGMENT_RESIDUES = 5
_MIN_STRENGTH: dict[Severity, float] = {"error": 20.0, "warning": 8.0, "note": 5.0}
_MIN_COPY_STRENGTH = 2.0  # for a copy of a segment that is reported in another chain
_NULL_PENALTY = 1.5  # on the null state, where it is the alternative to a whole segment
_CONFIRMATION_WINDOW, _MIN_CONFIRMATION_MARGIN = 11, 3.0


class ShiftedSegment(NamedTuple):
    first: int
    """The position of the first residue in the structure."""
    last: int
    shift: int
    strength: float

    @property
    def rows(self) -> slice:
        return slice(self.first, self.last + 1)


def assign_register(structure: Structure, fit: DensityFit) -> tuple[FloatArray, list[Finding]]:
    """Return the shift that `fit.grid` supports at each residue, and the register findings.

    A shift is 0 where the density confirms the model's register, and NaN where it cannot tell.
    """
    classifier = load_classifier()
    type_scores = calibrate_ratios(
        compute_likelihood_ratios(structure, fit.grid, classifier),
        classifier.type_frequencies,
        fit.resolution,
        fit.rscc.backbone[structure.model_residues],
    )
    shifts, findings = decode_register(structure, type_scores)
    if fit.is_detwinned:  # such a map repeats the model's errors
        shifts[shifts == 0] = np.nan
    return shifts, findings


def calibrate_ratios(
    ratios: FloatArray, type_frequencies: FloatArray, resolution: float, backbone_rscc: FloatArray
) -> FloatArray:
    """Return the logarithms of (residues, types) likelihood `ratios`, tempered for a poor fit.

    A row is NaN if its ratios or its `backbone_rscc` is.
    """
    blur = max(resolution - _FULL_WEIGHT_RESOLUTION, 0)
    exponent = _BASE_EXPONENT + _EXPONENT_PER_RSCC * backbone_rscc - _EXPONENT_PER_ANGSTROM * blur
    tempered = ratios ** exponent.clip(0, 1)[:, None]
    tempered /= (tempered @ type_frequencies)[:, None]
    scores = np.log(_OUTLIER_FRACTION + (1 - _OUTLIER_FRACTION) * tempered)
    return np.where(np.isnan(ratios), np.nan, scores)


def decode_register(
    structure: Structure, type_scores: FloatArray
) -> tuple[FloatArray, list[Finding]]:
    """Return what `assign_register` does, from the result of `calibrate_ratios`."""
    has_data = ~np.isnan(type_scores[:, 0])
    padded_scores = np.pad(np.nan_to_num(type_scores), ((0, 0), (0, 1)))  # UNK scores 0
    scores = np.take_along_axis(padded_scores, _list_candidate_types(structure), axis=1)
    cost_factors = np.where(structure.bonded_to_previous, 1.0, _BREAK_COST_FACTOR)
    states = _find_best_path(scores.astype(np.float64), cost_factors, _STATE_COSTS)
    is_confirmed = has_data & (states == _UNSHIFTED_STATE)
    is_confirmed &= _compute_window_margins(structure, scores) >= _MIN_CONFIRMATION_MARGIN
    shifts = np.where(is_confirmed, 0, np.nan).astype(np.float32)
    findings = []
    for segment in _extend_to_copies(structure, scores, _list_segments(structure, scores, states)):
        shifts[segment.rows] = np.where(has_data[segment.rows], segment.shift, np.nan)
        findings.append(_build_finding(structure, segment))
    return shifts, findings


def _list_candidate_types(structure: Structure) -> IntArray:
    """Return (residues, states): the type of residue n + shift; UNK if unknown, and for null.

    An unmodelled residue's type comes from the chain's declared sequence.
    """
    candidates = np.full((len(structure), len(_STATE_COSTS)), UNK)
    for name, trace in zip(structure.chain_names, build_chain_traces(structure), strict=True):
        types = _lookup_neighbor_types(trace.sequence_positions, encode_sequence(trace.letters))
        if (full_sequence := structure.full_sequences.get(name)) and len(trace):
            rows, indices = align_chain_residues(trace.sequence, full_sequence).T
            declared = _lookup_neighbor_types(
                np.arange(len(full_sequence)), encode_sequence(full_sequence)
            )
            types[rows] = np.where(types[rows] == UNK, declared[indices], types[rows])
        candidates[trace.start : trace.start + len(trace), :_NULL_STATE] = types
    return candidates


def _lookup_neighbor_types(sequence_positions: IntArray, types: IntArray) -> IntArray:
    """Return (residues, shifts): the type at each of `sequence_positions` + shift, or UNK."""
    padded = np.full(sequence_positions.max(initial=0) + len(SHIFTS), UNK)
    padded[sequence_positions + MAX_SHIFT] = types
    neighbors: IntArray = padded[sequence_positions[:, None] + MAX_SHIFT + SHIFTS]
    return neighbors


@njit(cache=True)
def _find_best_path(
    scores: FloatArray, cost_factors: FloatArray, state_costs: FloatArray
) -> IntArray:
    """Return the Viterbi path through (residues, states) `scores`.

    A change of state before a residue costs both `state_costs`, times its `cost_factors`.
    """
    residue_count, state_count = scores.shape
    predecessors = np.empty((residue_count, state_count), np.int64)
    totals = -_BREAK_COST_FACTOR * state_costs
    for row in range(residue_count):
        costs = cost_factors[row] * state_costs
        best = np.argmax(totals - costs)
        best_total = totals[best] - costs[best]
        for state in range(state_count):
            switched_total = best_total - costs[state]
            predecessors[row, state] = best if switched_total > totals[state] else state
            totals[state] = max(switched_total, totals[state]) + scores[row, state]
    path = np.empty(residue_count, np.int64)
    state = int(np.argmax(totals - _BREAK_COST_FACTOR * state_costs))
    for row in range(residue_count - 1, -1, -1):
        path[row] = state
        state = predecessors[row, state]
    return path


def _compute_window_margins(structure: Structure, scores: FloatArray) -> FloatArray:
    """Return how far the model's register leads every other state, around each residue."""
    rows, half_width = np.arange(len(structure)), _CONFIRMATION_WINDOW // 2
    starts = np.maximum(rows - half_width, np.searchsorted(structure.chain, structure.chain))
    ends = np.minimum(
        rows + half_width + 1, np.searchsorted(structure.chain, structure.chain, side="right")
    )
    cumulative = np.cumulative_sum(scores, axis=0, dtype=np.float64, include_initial=True)
    sums = cumulative[ends] - cumulative[starts]
    margins: FloatArray = sums[:, _UNSHIFTED_STATE] - np.delete(sums, _UNSHIFTED_STATE, 1).max(1)
    return margins


def _list_segments(
    structure: Structure, scores: FloatArray, states: IntArray
) -> list[ShiftedSegment]:
    """Return the runs of one shift in `states` that are strong enough to report."""
    is_start = (np.diff(states, prepend=-1) != 0) | (np.diff(structure.chain, prepend=-1) != 0)
    segments = [
        _measure_segment(scores, start, end - 1, int(SHIFTS[states[start]]))
        for start, end in pairwise([*np.flatnonzero(is_start).tolist(), len(states)])
        if states[start] not in (_UNSHIFTED_STATE, _NULL_STATE)
        and end - start >= _MIN_SEGMENT_RESIDUES
    ]
    return [segment for segment in segments if segment.strength >= _MIN_STRENGTH["note"]]


def _measure_segment(scores: FloatArray, first: int, last: int, shift: int) -> ShiftedSegment:
    """Return the segment with its strength: the lead of `shift` over the model and over null."""
    sums = scores[first : last + 1].sum(axis=0)
    strength = sums[MAX_SHIFT + shift] - max(sums[_UNSHIFTED_STATE], -_NULL_PENALTY)
    return ShiftedSegment(first, last, shift, float(strength))


def _extend_to_copies(
    structure: Structure, scores: FloatArray, segments: list[ShiftedSegment]
) -> list[ShiftedSegment]:
    """Return `segments`, each repeated in the copies of its sequence whose density agrees.

    Copies take the range and strength of the strongest, so noise does not divide them.
    """
    letters = "".join(structure.sequences)
    is_assigned = np.zeros(len(structure), bool)
    assigned = []
    for segment in sorted(segments, key=lambda segment: -segment.strength):
        if is_assigned[segment.rows].any():
            continue
        for match in re.finditer(f"(?=({letters[segment.rows]}))", letters):
            copy = _measure_segment(scores, match.start(1), match.end(1) - 1, segment.shift)
            if (
                copy.strength >= _MIN_COPY_STRENGTH
                and structure.chain[copy.first] == structure.chain[copy.last]
                and not is_assigned[copy.rows].any()
            ):
                is_assigned[copy.rows] = True
                assigned.append(copy._replace(strength=segment.strength))
    return sorted(assigned)


def _build_finding(structure: Structure, segment: ShiftedSegment) -> Finding:
    first, last, shift, strength = segment
    severity = next(name for name, minimum in _MIN_STRENGTH.items() if strength >= minimum)
    adverb = "perhaps" if severity == "note" else "probably"
    first_number, last_number = structure.number[[first, last]].tolist()
    return Finding(
        REGISTER_FINDING_KIND,
        severity,
        first,
        last,
        f"{adverb} out of register by {format_shift(shift)}: "
        f"the density favors that sequence, with log-likelihood gain {strength:.0f}",
        last - first + 1,
        shift=shift,
        density_support="unsupported",
        suggestion=f"rebuild the backbone of residues {first_number} to {last_number} "
        f"as residues {first_number + shift} to {last_number + shift}",
    )
