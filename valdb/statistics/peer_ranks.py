"""Rank a model among the archive's PDB entries (its peers)."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from valdb.checks.records import Metric
from valdb.checks.registry import CHECKS
from valdb.postgres.queries import AnyConnection, fetch_rows, fetch_value, read_query
from valdb.statistics.entry_columns import EntryColumns, load_entry_columns
from valdb.statistics.percentiles import MetricPercentiles, PeerRank
from valdb.statistics.published_results import XRAY_DATASET
from valdb.structure.arrays import BoolArray, FloatArray

RESOLUTION_TOLERANCE_FRACTION = 0.1  # on either side of the model's resolution
RANKED_CUTOFFS = (10, 8)

_COUNT_COLUMNS = ("scored", "over_8", "over_9", "over_10")
_SELECT_CURRENT_ID = "SELECT id FROM entries WHERE name = :entry AND is_current"


class PeerFilter(NamedTuple):
    """Selects the peers of the same method and similar resolution."""

    method: str | None
    min_resolution: float | None
    max_resolution: float | None
    entry: str
    """The entry to exclude from the peers."""

    @classmethod
    def from_resolution(cls, method: str | None, resolution: float | None, entry: str) -> Self:
        # Rounding removes only floating-point error: 2.2 Å is within 10% of 2 Å.
        min_resolution, max_resolution = (
            resolution and round(resolution * (1 + sign * RESOLUTION_TOLERANCE_FRACTION), 9)
            for sign in (-1, 1)
        )
        return cls(method, min_resolution, max_resolution, entry)


class Peers(NamedTuple):
    """The PDB entries, with the masks of `filter`."""

    filter: PeerFilter
    columns: EntryColumns
    is_other_entry: BoolArray
    is_similar: BoolArray

    def match_labels(self, **labels: object) -> BoolArray:
        """Return the mask of the other entries whose label columns have the values `labels`."""
        masks = [self.columns.labels[name].match_label(label) for name, label in labels.items()]
        is_match: BoolArray = np.logical_and.reduce([self.is_other_entry, *masks])
        return is_match


def load_peers(
    connection: AnyConnection, peer_filter: PeerFilter, values: Mapping[str, Any]
) -> Peers:
    """Return the peers, with their HBOS counts and the metrics that are not None in `values`."""
    metric_names = [
        metric.name
        for check in CHECKS
        for metric in check.metrics
        if values[metric.name] is not None
    ]
    parameter_set_columns = filter(None, (check.parameter_set_column for check in CHECKS))
    columns = load_entry_columns(
        connection,
        ["entry_id", "resolution", *_COUNT_COLUMNS, *metric_names],
        ["method", "hbos_version", *parameter_set_columns],
    )
    excluded_id = fetch_value(connection, _SELECT_CURRENT_ID, {"entry": peer_filter.entry})
    resolution = columns.numbers["resolution"]
    # None becomes NaN, which compares as false.
    low, high = np.array([peer_filter.min_resolution, peer_filter.max_resolution], float)
    has_same_method = columns.labels["method"].match_label(peer_filter.method)
    return Peers(
        peer_filter,
        columns,
        columns.numbers["entry_id"] != (excluded_id or 0),
        has_same_method & (low <= resolution) & (resolution <= high),
    )


def sum_peer_groups(
    connection: AnyConnection, peers: Peers, reference: str, hbos_version: int
) -> dict[str, list[Any]]:
    """Return the entry count and the sums of `_COUNT_COLUMNS` of each named group of `peers`."""
    parameters = {"dataset": XRAY_DATASET, "reference": reference, "hbos_version": hbos_version}
    totals_by_group = {
        f"{XRAY_DATASET}, in this archive": list(row)
        for row in fetch_rows(connection, read_query("dataset_sums"), parameters)
    }
    method, low, high, _ = peers.filter
    if method and low:
        is_member = _select_scored_peers(peers, reference, hbos_version) & peers.is_similar
        (indices,) = np.nonzero(is_member)
        sums = [
            int(peers.columns.numbers[name][indices].sum(dtype=float)) for name in _COUNT_COLUMNS
        ]
        totals_by_group[f"{method}, {low:g} to {high:g} Å"] = (
            [len(indices), *sums] if len(indices) else [0, 0, None, None, None]
        )
    return totals_by_group


def rank_by_hbos(
    peers: Peers, reference: str, hbos_version: int, cutoff: int, count: int, scored_count: int
) -> tuple[PeerRank, PeerRank]:
    """Rank `count` of `scored_count` residues over `cutoff`: among all and similar `peers`."""
    peer_counts, peer_scored = (
        peers.columns.numbers[name].astype(float) for name in (f"over_{cutoff}", "scored")
    )
    # Rates are compared as products of integers, so that equal rates tie exactly.
    excess = peer_counts * scored_count - peer_scored * count
    return _count_ranks(peers, _select_scored_peers(peers, reference, hbos_version), excess, 0)


def rank_by_metric(
    peers: Peers, is_comparable: BoolArray, metric: Metric, value: float
) -> MetricPercentiles:
    """Rank `value` among the `peers` in `is_comparable`, by distance from the ideal of `metric`."""
    peer_values = peers.columns.numbers[metric.name]
    ranks = _count_ranks(
        peers,
        is_comparable & ~np.isnan(peer_values),
        np.abs(peer_values - metric.ideal_value),
        abs(np.float32(value) - metric.ideal_value),  # in the precision of the stored values
    )
    return MetricPercentiles(metric.name, value, *ranks)


def _select_scored_peers(peers: Peers, reference: str, hbos_version: int) -> BoolArray:
    is_scored: BoolArray = peers.columns.numbers["scored"] > 0
    return is_scored & peers.match_labels(reference=reference, hbos_version=hbos_version)


def _count_ranks(
    peers: Peers, is_ranked: BoolArray, peer_deviations: FloatArray, deviation: float | np.float32
) -> tuple[PeerRank, PeerRank]:
    """Rank `deviation` among all peers in `is_ranked`, and among similar ones. Higher is worse."""
    is_worse, is_tied = peer_deviations > deviation, peer_deviations == deviation
    overall, similar = (
        PeerRank(*(int(np.count_nonzero(part)) for part in (mask, mask & is_worse, mask & is_tied)))
        for mask in (is_ranked, is_ranked & peers.is_similar)
    )
    return overall, similar
