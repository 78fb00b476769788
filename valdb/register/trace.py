"""A chain's CA coordinates and sequence: the input of a register comparison."""

import zlib
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from valdb.checks.records import Finding
from valdb.structure.alignment import CHAIN_BREAK
from valdb.structure.arrays import FloatArray, IntArray
from valdb.structure.structure import Structure

_GRID_STEP = 0.1  # Å. A file's trace is rounded too, so it gives the same results as when stored.
_MISSING_ATOM_SENTINEL = 1 << 29
# Å between consecutive CA atoms: the limits for a normal and for a distorted peptide bond.
_MAX_BONDED_DISTANCE, _MAX_ADJACENT_DISTANCE = 4.5, 6.0
_MAX_GAP_RESIDUES = 1000  # a larger difference in residue number is a change of numbering scheme


@dataclass(frozen=True, eq=False)
class ChainTrace:
    letters: str
    grid: IntArray
    """(4, residues): x, y and z in grid steps, and the sequence position, which counts gaps."""
    start: int
    """The index of the chain's first residue in the structure."""

    def __len__(self) -> int:
        return len(self.letters)

    @cached_property
    def ca(self) -> FloatArray:
        """Return (residues, 3) CA coordinates in Å; NaN for a missing atom."""
        steps = np.ascontiguousarray(self.grid[:3].T)
        return np.where(steps == _MISSING_ATOM_SENTINEL, np.nan, steps * _GRID_STEP)

    @property
    def sequence_positions(self) -> IntArray:
        positions: IntArray = self.grid[3]
        return positions

    @cached_property
    def sequence(self) -> str:
        """Return `letters` with CHAIN_BREAK where residues are missing."""
        boundaries = [
            0,
            *(np.flatnonzero(np.diff(self.sequence_positions) > 1) + 1).tolist(),
            len(self),
        ]
        return CHAIN_BREAK.join(self.letters[start:end] for start, end in pairwise(boundaries))

    def to_bytes(self) -> bytes:
        """Return `grid` delta-encoded and compressed, at about 3 bytes per residue.

        The deltas are small, so only one of their four bytes varies.
        """
        deltas = np.diff(self.grid, prepend=0).ravel()
        unsigned = (deltas << 1 ^ deltas >> 63).astype("<u4")
        return zlib.compress(unsigned.view(np.uint8).reshape(-1, 4).T.tobytes(), 1)

    @classmethod
    def from_bytes(cls, letters: str, packed: bytes, start: int) -> Self:
        """Return the trace whose `to_bytes` gave `packed`."""
        planes = np.frombuffer(zlib.decompress(packed), np.uint8).reshape(4, -1)
        unsigned = planes.T.copy().view("<u4").astype(np.int64).reshape(4, -1)
        return cls(letters, np.cumsum(unsigned >> 1 ^ -(unsigned & 1), axis=1), start)


def build_chain_traces(structure: Structure, ca: FloatArray | None = None) -> list[ChainTrace]:
    """Return a trace for each chain of `structure`. `ca` overrides its CA coordinates."""
    scaled = (structure.ca if ca is None else ca).T / _GRID_STEP
    steps = np.where(
        np.abs(scaled) < _MISSING_ATOM_SENTINEL, np.rint(scaled), _MISSING_ATOM_SENTINEL
    ).astype(np.int64)
    positions = np.cumsum(_compute_position_increments(structure))
    boundaries = np.cumsum([0, *map(len, structure.sequences)]).tolist()
    return [
        ChainTrace(
            letters,
            np.vstack([steps[:, start:end], positions[start:end] - positions[start : start + 1]]),
            start,
        )
        for letters, (start, end) in zip(structure.sequences, pairwise(boundaries), strict=True)
    ]


def group_by_chain(chains: Sequence[ChainTrace], findings: Sequence[Finding]) -> list[list[int]]:
    """Return for each of a structure's `chains` the indices of the `findings` that start in it."""
    starts = [chain.start for chain in chains]
    groups: list[list[int]] = [[] for _ in chains]
    for index, finding in enumerate(findings):
        if finding.first is not None:
            groups[bisect_right(starts, finding.first) - 1].append(index)
    return groups


def _compute_position_increments(structure: Structure) -> IntArray:
    """Return each residue's sequence distance from the previous residue.

    Coordinates determine whether there is a gap, and residue numbers only its length.
    """
    distance = np.linalg.norm(structure.ca - np.roll(structure.ca, 1, axis=0), axis=1)
    number_difference = structure.number.astype(np.int64) - np.roll(structure.number, 1)
    is_numbered_gap = (
        (distance > _MAX_BONDED_DISTANCE)
        & (number_difference > 1)
        & (number_difference < _MAX_GAP_RESIDUES)
    )
    return np.where(
        is_numbered_gap,
        number_difference,
        np.where(distance > _MAX_ADJACENT_DISTANCE, _MAX_GAP_RESIDUES, 1),
    )
