"""Percentile ranks of a model among the archive's PDB entries, as in wwPDB's sliders."""

from typing import NamedTuple

MIN_PEER_COUNT = 30  # with fewer, one entry moves a percentile by more than 3 points


class PeerRank(NamedTuple):
    peer_count: int
    worse_count: int
    tied_count: int

    @property
    def percentile(self) -> float | None:
        """The percentage of peers that are equal or worse, as wwPDB's: the best value has 100."""
        if self.peer_count < MIN_PEER_COUNT:
            return None
        return 100 * (self.worse_count + self.tied_count) / self.peer_count


class MetricPercentiles(NamedTuple):
    metric_name: str
    """pct_over_10, pct_over_8 or a check's metric, over all of an entry's chains."""
    value: float
    overall: PeerRank
    similar_resolution: PeerRank
    """Among entries of the same method and similar resolution."""
