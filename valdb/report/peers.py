"""Add the archive's peer counts and percentiles to a report."""

from dataclasses import replace

from valdb.checks.registry import CHECKS
from valdb.postgres.queries import AnyConnection
from valdb.report.model import AnomalyCounts, Report
from valdb.statistics import peer_ranks
from valdb.statistics.percentiles import MetricPercentiles


def add_peer_statistics(connection: AnyConnection, report: Report) -> Report:
    """Return `report` with its percentiles, and the counts of X-ray-1.5 and of similar entries."""
    metadata, counts = report.metadata, report.counts
    # A prediction saved as 1abc.pdb is not the entry 1abc, which therefore remains a peer.
    excluded_entry = report.entry if report.version or metadata.header_id == report.entry else ""
    peer_filter = peer_ranks.PeerFilter.from_resolution(
        metadata.method, metadata.resolution, excluded_entry
    )
    peers = peer_ranks.load_peers(connection, peer_filter, report.measures)
    groups, percentiles = list(report.peers), list[MetricPercentiles]()
    if report.reference is not None:
        reference = report.reference.name
        version = report.get_summary_row("hbos_summaries")["method_version"]
        totals_by_group = peer_ranks.sum_peer_groups(connection, peers, reference, version)
        groups += (AnomalyCounts(name, *totals) for name, totals in totals_by_group.items())
        for cutoff in peer_ranks.RANKED_CUTOFFS:
            count, percent = counts.count_by_cutoff[cutoff], counts.compute_percent_over(cutoff)
            if count is not None and percent is not None:
                ranks = peer_ranks.rank_by_hbos(
                    peers, reference, version, cutoff, count, counts.residues
                )
                percentiles.append(MetricPercentiles(f"pct_over_{cutoff}", percent, *ranks))
    for check in CHECKS:
        if column := check.parameter_set_column:
            is_comparable = peers.match_labels(**{column: report.parameters.get(check.name)})
            percentiles += (
                peer_ranks.rank_by_metric(peers, is_comparable, metric, value)
                for metric in check.metrics
                if (value := report.measures[metric.name]) is not None
            )
    return replace(report, peers=tuple(groups), percentiles=tuple(percentiles))
