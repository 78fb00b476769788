"""Superpose the reference chain that a register finding cites on the model, for display."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from valdb.checks.records import Finding
from valdb.register.reference_chains import ReferenceChain
from valdb.register.trace import ChainTrace, build_chain_traces, group_by_chain
from valdb.structure.alignment import encode_sequence
from valdb.structure.amino_acids import RESIDUE_TYPES
from valdb.structure.arrays import FloatArray, IntArray
from valdb.structure.chain_alignment import align_chain_residues
from valdb.structure.geometry import RigidTransform, superpose_points
from valdb.structure.structure import Structure

_SUPERPOSITION_RESIDUES = 60  # the chains are superposed on those nearest to the segment
_TRIMMING_ITERATIONS = 3
_FLANK_RESIDUES = 2


class RegisterOverlay(NamedTuple):
    name: str
    labels: list[str]
    """The reference chain's residues, in the model's numbering."""
    ca: FloatArray
    """(residues, 3), in the model's frame."""
    facing: list[int]
    """Indices into `ca` of the residues at the model segment's first and last positions."""


def build_overlays(
    structure: Structure,
    findings: Iterable[Finding],
    get_reference_chains: Callable[[ChainTrace], Iterable[ReferenceChain]],
) -> dict[Finding, RegisterOverlay]:
    """Return an overlay for each register finding whose first cited reference is available."""
    shift_findings, overlays = [finding for finding in findings if finding.shift], {}
    chains = build_chain_traces(structure) if shift_findings else []
    for trace, indices in zip(chains, group_by_chain(chains, shift_findings), strict=True):
        for finding in (shift_findings[index] for index in indices):
            first, last = (finding.first or 0) - trace.start, (finding.last or 0) - trace.start
            for reference in get_reference_chains(trace):
                if finding not in overlays and (finding.evidence or "").startswith(str(reference)):
                    number = structure.number.item(trace.start + first)
                    if overlay := _build_overlay(
                        trace, first, last, finding.shift or 0, number, reference
                    ):
                        overlays[finding] = overlay
    return overlays


def _build_overlay(
    trace: ChainTrace, first: int, last: int, shift: int, number: int, reference: ReferenceChain
) -> RegisterOverlay | None:
    """Return the overlay of `reference` on residues `first` to `last` of `trace`, or None.

    `number` is the residue number of `first`.
    """
    reference_trace = reference.trace
    pairs = align_chain_residues(trace.sequence, reference_trace.sequence)
    pairs = pairs[np.isfinite(trace.ca[pairs[:, 0]] + reference_trace.ca[pairs[:, 1]]).all(axis=1)]
    if not len(pairs):
        return None
    model_index, reference_index = pairs[np.abs(pairs[:, 0] - first).argmin()]
    # The sequence offset of each reference residue from the segment's first residue.
    offsets = (
        reference_trace.sequence_positions
        - reference_trace.sequence_positions[reference_index]
        + trace.sequence_positions[model_index]
        - trace.sequence_positions[first]
    )
    length = trace.sequence_positions[last] - trace.sequence_positions[first]
    is_shown = (offsets >= min(0, shift) - _FLANK_RESIDUES) & (
        offsets <= length + max(0, shift) + _FLANK_RESIDUES
    )
    rows = np.flatnonzero(is_shown & np.isfinite(reference_trace.ca).all(axis=1))
    endpoint_indices = np.flatnonzero(np.isin(offsets[rows], [shift, length + shift])).tolist()
    if not endpoint_indices:
        return None
    types = encode_sequence(reference_trace.letters)[rows].tolist()
    labels = [
        f"{RESIDUE_TYPES[residue_type]} {number + offset}"
        for residue_type, offset in zip(types, offsets[rows].tolist(), strict=True)
    ]
    transform = _superpose_on_neighbors(trace, first, last, reference_trace, pairs)
    return RegisterOverlay(
        str(reference), labels, transform.apply(reference_trace.ca[rows]), endpoint_indices
    )


def _superpose_on_neighbors(
    trace: ChainTrace, first: int, last: int, reference_trace: ChainTrace, pairs: IntArray
) -> RigidTransform:
    """Return the transform that fits `reference_trace` to the residues around `first` to `last`.

    The segment itself is excluded, because it would then fit in either register.
    """
    is_outside = (pairs[:, 0] < first) | (pairs[:, 0] > last)
    pairs = pairs[is_outside] if is_outside.any() else pairs
    fixed, moving = trace.ca[pairs[:, 0]], reference_trace.ca[pairs[:, 1]]
    center = np.nanmean(trace.ca[first : last + 1], axis=0)
    nearest_indices = np.argsort(np.linalg.norm(fixed - center, axis=1))[:_SUPERPOSITION_RESIDUES]
    fixed, moving = fixed[nearest_indices], moving[nearest_indices]
    transform = superpose_points(moving, fixed)
    for _ in range(_TRIMMING_ITERATIONS):
        deviations = np.linalg.norm(transform.apply(moving) - fixed, axis=1)
        is_close = deviations <= np.median(deviations)
        transform = superpose_points(moving[is_close], fixed[is_close])
    return transform
