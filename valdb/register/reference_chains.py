"""Reference chains for the register check, and their selection by coverage."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from valdb.checks.records import Severity
from valdb.register.trace import ChainTrace

HIGH_RESOLUTION_LIMIT = 2.5  # Å. Side chains are resolved, so register errors are rare.
MEDIUM_RESOLUTION_LIMIT = 3.0
DEFAULT_RESOLUTION = 3.5  # Å, assumed for a model that states no resolution


class FindingKey(NamedTuple):
    """The fields that must be equal for findings of two entries to count as the same finding."""

    kind: str
    index_in_chain: int
    atoms: str | None
    severity: Severity


class ReferenceChain(NamedTuple):
    name: str
    resolution: float | None
    trace: ChainTrace
    finding_keys: frozenset[FindingKey] = frozenset()
    entry_traces: tuple[ChainTrace, ...] = ()
    """All chains of this protein in its entry: a model may be a copy of any of them."""
    is_possible_copy: bool = False
    """True if the model may be a copy of its entry. It then lowers no severity."""

    def __str__(self) -> str:
        return (
            f"{self.name} ({format_resolution(self.resolution)})" if self.resolution else self.name
        )


def format_resolution(resolution: float) -> str:
    return f"{round(float(resolution), 2)} Å"


class CoverageSelector:
    """Selects chains, offered best first, until each position has `max_depth` entries.

    The best entries of a protein may all cover one domain, or all lack one loop.
    """

    def __init__(self, max_depth: int, min_new_positions: int) -> None:
        self._max_depth, self._min_new_positions = max_depth, min_new_positions
        self._coverage_counts: Counter[int] = Counter()
        self._saturated_positions: set[int] = set()
        self._positions_by_entry: dict[str, set[int]] = {}

    def try_select(self, entry: str, positions: Iterable[int]) -> bool:
        """Select a chain of `entry` if its `positions` add enough coverage; return whether they do.

        An entry counts once at each position, however many copies of the chain it has.
        """
        entry_positions = self._positions_by_entry.get(entry, set())
        new_positions = set(positions) - self._saturated_positions - entry_positions
        if len(new_positions) < self._min_new_positions:
            return False
        self._positions_by_entry[entry] = entry_positions | new_positions
        self._coverage_counts.update(new_positions)
        self._saturated_positions.update(
            position
            for position in new_positions
            if self._coverage_counts[position] == self._max_depth
        )
        return True
