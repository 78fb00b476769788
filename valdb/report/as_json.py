"""Serialization of a report: its JSON object, and the table rows of its text, page and CSV."""

from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter
from typing import Any

import numpy as np

from valdb import hbos
from valdb.checks.check_input import RESIDUE_ID_COLUMNS
from valdb.checks.records import Finding, ResidueId
from valdb.checks.registry import CHECKS
from valdb.report.interfaces import serialize_interfaces
from valdb.report.metric_rows import MetricRow, list_metric_rows
from valdb.report.model import AnomalyCounts, Bilayer, MembraneClassification, Report
from valdb.report.rating import build_rating
from valdb.report.residues import Anomaly, ResidueRow, WeakSegment
from valdb.report.summary import describe_limitations, iter_unchecked_parts, list_notes
from valdb.statistics.percentiles import MetricPercentiles

_ANOMALY_FIELDS = (
    "number",
    "insertion",
    "residue",
    "hbos",
    "outlier_rank",
    "outliers",
    "has_alternates",
    "wwpdb_rank",
    "wwpdb_outliers",
    *(feature.term for feature in hbos.FEATURES),
    *(feature.name for feature in hbos.FEATURES),
)

FINDING_FIELDS = (
    *("entry", "kind", "severity", "chain", "first", "last", "residues"),
    *("shift", "evidence", "message", "first_insertion", "last_insertion", "residue"),
    *("partner_chain", "partner_number", "partner_insertion", "check_name", "altloc"),
    *("related_kinds", "density_support", "suggestion", "suggested_chi"),
)

RANK_COLUMNS_BY_SOURCE = {
    "valdb": ("outlier_rank", "outliers"),
    "wwPDB": ("wwpdb_rank", "wwpdb_outliers"),
}
"""The rank column and the outlier column of each source of outlier ranks."""

OUTLIER_HEADINGS = {"valdb": "Geometry outliers", "wwPDB": "In wwPDB's report"}

ReportTableRows = list[dict[str, Any]]


def serialize_report(report: Report) -> dict[str, Any]:
    """Return the object that `report --json` prints for `report`."""
    metadata = {name: value for name, value in vars(report.metadata).items() if name != "header_id"}
    metric_rows = list_metric_rows(report)
    rating = build_rating(report, metric_rows)
    return {
        "entry": report.entry,
        "version": report.version,
        **metadata,
        "sha256": report.sha256,
        "rating": {"grade": rating.grade, "text": rating.text},
        "metrics": list(map(serialize_metric_row, metric_rows)),
        "scored": report.counts.residues,
        "unscored": report.unscored,
        **_serialize_cutoff_counts(report.counts),
        "peers": list(map(serialize_anomaly_counts, report.peers)),
        "percentiles": list(map(_serialize_percentiles, report.percentiles)),
        "cutoff": report.cutoff,
        "anomalies": list(map(serialize_anomaly, report.anomalies)),
        "membrane": _serialize_membrane(report.membrane),
        **report.measures,
        "expected_q_score": report.get_summary_row("density_summaries").get("expected_q_score"),
        "backbone_reason": report.get_summary_row("stereochemistry_summaries").get(
            "backbone_reason"
        ),
        **{
            check.parameter_set_column: report.parameters.get(check.name)
            for check in CHECKS
            if check.parameter_set_column
        },
        "interfaces": serialize_interfaces(report.interfaces),
        "weak_stretches": list(map(_serialize_weak_segment, report.weak_stretches)),
        "notes": list_notes(report),
        "limits": list(describe_limitations(report)),
        "unchecked": [part._asdict() for part in iter_unchecked_parts(report)],
        **report.finding_counts,
        "status": report.completeness.status,
        "status_reason": report.completeness.reason,
        "findings": serialize_findings(report),
        "residues": [residue._asdict() for residue in report.residues],
        "components": [component._asdict() for component in report.components],
    }


def serialize_findings(
    report: Report, findings: Iterable[Finding] | None = None
) -> list[dict[str, Any]]:
    """Return `findings`, by default all of `report`, as rows of the view `findings`."""
    columns = {name: report.columns[name].tolist() for name in RESIDUE_ID_COLUMNS}
    rows = []
    for finding in report.findings if findings is None else findings:
        values = finding.to_row(columns)
        values |= {
            "entry": report.entry,
            "first": values["first_number"],
            "last": values["last_number"],
            "residues": finding.residue_count,
            "related_kinds": list(finding.related_kinds),
        }
        rows.append({name: values[name] for name in FINDING_FIELDS})
    return rows


def serialize_metric_row(row: MetricRow) -> dict[str, Any]:
    count, total = row.counts or (None, None)
    values = {"measure": row.metric.name, "value": row.value, "count": count, "total": total}
    values |= {"goal": row.goal and row.goal.limit, "grade": row.grade}
    for prefix, kind in (("like_", "similar"), ("", "overall")):
        rank = row.ranks.get(kind)
        values[f"{prefix}percentile"] = rank and rank.percentile
        values[f"{prefix}peers"] = rank and rank.peer_count
    return values


def serialize_anomaly_counts(counts: AnomalyCounts) -> dict[str, Any]:
    identity = {"name": counts.name, "entries": counts.entries, "residues": counts.residues}
    return identity | _serialize_cutoff_counts(counts)


def serialize_anomaly(anomaly: Anomaly) -> dict[str, Any]:
    fields = {name: getattr(anomaly.residue, name) for name in _ANOMALY_FIELDS}
    return {"chains": anomaly.chains, **fields, "cause": anomaly.cause}


def list_rank_sources(report: Report) -> list[str]:
    return [
        source
        for source, (column, _) in RANK_COLUMNS_BY_SOURCE.items()
        if report.has_values(column)
    ]


def format_outliers(residue: ResidueRow, source: str) -> str | None:
    """Return the kinds of outlier that `source` finds in `residue`; None if it is unchecked."""
    rank, kinds = (getattr(residue, column) for column in RANK_COLUMNS_BY_SOURCE[source])
    return kinds or (None if rank is None else "none")


def group_wwpdb_outliers(report: Report) -> dict[str, dict[int | ResidueId, str]]:
    """Return the labels of wwPDB's outliers in `report` by kind, rarest first, and by residue.

    The key of an amino acid is its position. Other residues follow, keyed by `ResidueId`.
    """
    outlier_positions = np.flatnonzero(report.columns["wwpdb_rank"] > 0)
    names = ("position", "chain", "residue", "number", "insertion", "wwpdb_outliers")
    labels_by_kind: defaultdict[str, dict[int | ResidueId, str]] = defaultdict(dict)
    for position, chain, residue, number, insertion, kinds in zip(
        *(report.columns[name][outlier_positions].tolist() for name in names), strict=True
    ):
        for kind in kinds.split(", "):
            labels_by_kind[kind][position] = f"{chain} {residue} {number}{insertion}"
    for row in sorted(report.wwpdb_components, key=ResidueId.from_row):
        component = ResidueId.from_row(row)
        for kind in row["kinds"]:
            labels_by_kind[kind][component] = f"{component.chain} {component.label}"
    return dict(sorted(labels_by_kind.items(), key=lambda item: len(item[1])))


def build_count_rows(report: Report) -> ReportTableRows:
    return list(
        map(
            serialize_anomaly_counts, filter(attrgetter("residues"), (report.counts, *report.peers))
        )
    )


def build_anomaly_rows(report: Report) -> ReportTableRows:
    return [
        serialize_anomaly(anomaly)
        | {"chains": " ".join(anomaly.chains), "position": anomaly.residue.position}
        for anomaly in report.anomalies
    ]


def build_region_rows(report: Report) -> ReportTableRows:
    return [
        {"region": region, "residues": residue_count, "qmeanbrane": mean}
        for region, (residue_count, mean) in report.qmeanbrane_by_region.items()
        if mean is not None
    ]


def _serialize_percentiles(percentiles: MetricPercentiles) -> dict[str, Any]:
    return {
        "measure": percentiles.metric_name,
        "value": percentiles.value,
        "percentile": percentiles.overall.percentile,
        "peers": percentiles.overall.peer_count,
        "like_percentile": percentiles.similar_resolution.percentile,
        "like_peers": percentiles.similar_resolution.peer_count,
        "tied": percentiles.overall.tied_count,
        "like_tied": percentiles.similar_resolution.tied_count,
    }


def _serialize_cutoff_counts(counts: AnomalyCounts) -> dict[str, float | None]:
    return {
        **{f"over_{cutoff}": count for cutoff, count in counts.count_by_cutoff.items()},
        **{
            f"pct_over_{cutoff}": counts.compute_percent_over(cutoff)
            for cutoff in counts.count_by_cutoff
        },
    }


def _serialize_weak_segment(segment: WeakSegment) -> dict[str, Any]:
    ends = {
        end: {"number": residue.number, "insertion": residue.insertion, "residue": residue.residue}
        for end, residue in (("first", segment.first), ("last", segment.last))
    }
    return {**segment._asdict(), **ends}


def _serialize_membrane(classification: MembraneClassification) -> dict[str, Any]:
    """Return the class, the first transmembrane assembly's bilayer, and a list of all bilayers."""
    assemblies = [
        {
            "class" if name == "membrane_class" else name: value
            for name, value in bilayer._asdict().items()
        }
        for bilayer in classification.bilayers
    ]
    first = assemblies[0] if assemblies else dict.fromkeys(Bilayer._fields[2:])
    return {
        "class": classification.membrane_class,
        **first,
        "reason": classification.reason,
        "assemblies": assemblies,
    }
