"""The `Report` of one model, which is the only input of the text, JSON and HTML renderers."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from valdb import hbos
from valdb.archive.reconciliation import reconcile_findings
from valdb.checks.declarations import NO_EXPERIMENTAL_DATA_REASON
from valdb.checks.experimental_data import ExperimentalData
from valdb.checks.records import ColumnArrays, DisplayRange, Finding, TableRows
from valdb.checks.registry import CHECKS, DISPLAY_RANGES, Completeness, compute_completeness
from valdb.hbos.check import apply_anomaly_cutoff
from valdb.qmeanbrane.parameters import QualityModel
from valdb.qmeanbrane.scoring import Interface, compute_mean_score
from valdb.report.components import ComponentRow, join_component_rows
from valdb.report.finding_groups import FindingGroup, group_findings, sort_findings
from valdb.report.residues import (
    REPORT_COLUMNS,
    Anomaly,
    ResidueRow,
    WeakSegment,
    build_residue_rows,
    group_anomalies,
    group_weak_segments,
)
from valdb.statistics.percentiles import MetricPercentiles
from valdb.statistics.published_results import PUBLISHED_COUNTS, XRAY_DATASET
from valdb.structure.density_grid import DensityMaps
from valdb.structure.structure import Metadata

if TYPE_CHECKING:  # importing these loads Numba
    from valdb.register.overlay import RegisterOverlay
    from valdb.stereochemistry.contours import Contours


class AnomalyCounts(NamedTuple):
    """The numbers of residues above the three HBOS cutoffs; None if no residue was scored."""

    name: str
    entries: int
    residues: int
    over_8: int | None
    over_9: int | None
    over_10: int | None

    @property
    def count_by_cutoff(self) -> dict[int, int | None]:
        return dict(zip(hbos.CUTOFFS, self[3:], strict=True))

    def compute_percent_over(self, cutoff: int) -> float | None:
        count = self.count_by_cutoff[cutoff]
        return None if count is None or not self.residues else 100 * count / self.residues


class Bilayer(NamedTuple):
    """A membrane placement in the file's coordinate frame, in Å and kcal/mol."""

    assembly: str
    membrane_class: str
    width: float
    normal: list[float]
    centre: list[float]
    energy: float


class MembraneClassification(NamedTuple):
    membrane_class: str | None
    reason: str | None
    """Why `membrane_class` is None."""
    bilayers: list[Bilayer]
    """One for each transmembrane assembly."""


PUBLISHED_XRAY_COUNTS = AnomalyCounts(
    f"{XRAY_DATASET}, as published", *PUBLISHED_COUNTS[XRAY_DATASET]
)


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """The results of all checks on one model: residue columns, entry metrics and findings."""

    entry: str
    """The name of the entry, or of the file without its extension."""
    metadata: Metadata
    """The header's `title`, `method`, `resolution` in Å and dates."""
    check_columns: ColumnArrays
    """The subset of `columns` that the checks produced."""
    parameters: Mapping[str, str | None]
    """The name of the parameter set of each check that was run, by check name."""
    summaries: Mapping[str, TableRows]
    raw_findings: list[Finding]
    reference: hbos.HbosReference | None
    """None for a stored entry that HBOS has not scored."""
    notes: tuple[str, ...] = ()
    """Messages about what reading repaired or omitted."""
    cutoff: float = hbos.ANOMALY_CUTOFF
    peers: tuple[AnomalyCounts, ...] = (PUBLISHED_XRAY_COUNTS,)
    version: int | None = None
    """The entry's version in the archive; None for a file."""
    percentiles: tuple[MetricPercentiles, ...] = ()
    forced_class: str | None = None
    """The membrane class that the user gave."""
    compared_chain_count: int = 0
    """The number of chains compared with a reference that could reveal a register shift."""
    overlays: Mapping[Finding, "RegisterOverlay"] = field(default_factory=dict)
    wwpdb_components: TableRows = ()
    """The entry's rows of the table `wwpdb_components`."""
    experimental_data: ExperimentalData | None = None
    """The map or reflections of the fit, if the file is available and unchanged."""
    density_maps: DensityMaps | None = None
    """None without experimental data, and for a stored entry."""
    contours: "Contours | None" = None
    """The Ramachandran and rotamer contours that were used, if they are available."""
    sha256: str | None = None
    """The checksum of the model's file."""
    stale_checks: tuple[str, ...] = ()
    """The checks that an earlier version ran on a stored entry."""
    quality_model: QualityModel | None = None
    """The parameters with which a part of the model can be rescored, if they are loaded."""

    def __repr__(self) -> str:
        return (
            f"<Report {self.entry}: {self.residue_count} residues, {len(self.anomalies)} anomalies>"
        )

    @property
    def residue_count(self) -> int:
        return len(self.check_columns["number"])

    @cached_property
    def columns(self) -> ColumnArrays:
        """The columns of the view `residue_scores`, as (residues,) arrays."""
        defaults: dict[str, Any] = {
            **{
                column.name: None if column.type == "label" else np.nan for column in REPORT_COLUMNS
            },
            "entry": self.entry,
            "fit_reason": NO_EXPERIMENTAL_DATA_REASON,
            **{
                check.parameter_set_column: self.parameters.get(check.name)
                for check in CHECKS
                if check.parameter_set_column
            },
        }
        default_columns = {
            name: np.broadcast_to(value, self.residue_count) for name, value in defaults.items()
        }
        return default_columns | self.check_columns | {"position": np.arange(self.residue_count)}

    @cached_property
    def residues(self) -> list[ResidueRow]:
        """A named tuple for each amino acid, with the columns of the view `residue_scores`."""
        return build_residue_rows(self.columns, self.columns["position"])

    @cached_property
    def components(self) -> list[ComponentRow]:
        """The rows of the view `components`: the residues that are not amino acids."""
        rows, density_rows = (
            self.summaries.get(table, ()) for table in ("entry_components", "density_components")
        )
        return join_component_rows(self.entry, rows, self.wwpdb_components, density_rows)

    @property
    def has_wwpdb_report(self) -> bool:
        return self.has_values("wwpdb_rank") or bool(self.wwpdb_components)

    @cached_property
    def findings(self) -> list[Finding]:
        """A `Finding` for each problem in each chain, worst first, as in the view `findings`."""
        findings = self.raw_findings
        if self.reference and self.cutoff != hbos.ANOMALY_CUTOFF:
            findings = apply_anomaly_cutoff(findings, self.columns, self.reference, self.cutoff)
        has_fit = bool(self.summaries.get("density_summaries"))
        components = self.summaries["density_components"] if has_fit else None
        reconciled = reconcile_findings(
            findings, self.columns, self.reference, self.measures["scale"], components, self.cutoff
        )
        findings = [finding for finding in reconciled if not finding.is_explained]
        if has_fit:
            findings = [
                finding._replace(severity=finding.effective_severity) for finding in findings
            ]
        return sort_findings(findings, self.columns)

    @cached_property
    def places(self) -> list[FindingGroup]:
        """A `FindingGroup` for each location in `findings`, with the copies of a chain merged."""
        return group_findings(self.findings, self.columns)

    @cached_property
    def completeness(self) -> Completeness:
        return compute_completeness(self.parameters, self.columns, self.summaries)

    @property
    def finding_counts(self) -> dict[str, int | None]:
        """`errors` and `warnings`, as in `entry_summary`."""
        counts = Counter(finding.severity for finding in self.findings)
        named_counts = {"errors": counts["error"], "warnings": counts["warning"]}
        return {**named_counts} if self.completeness.has_counts else dict.fromkeys(named_counts)

    def get_summary_row(self, table: str) -> Mapping[str, Any]:
        """Return the first summary row of `table`; empty if its check has not been run."""
        return next(iter(self.summaries.get(table, ())), {})

    @cached_property
    def measures(self) -> dict[str, float | None]:
        """The entry metrics, such as `clashscore`, by name; None where one is not known."""
        return {
            metric.name: self.get_summary_row(check.summary_tables[0]).get(metric.name)
            for check in CHECKS
            for metric in check.metrics
        }

    def count_labels(self, column: str) -> dict[str, int]:
        """Return the number of residues with each label of `column`, most common first."""
        return dict(Counter(filter(None, self.columns[column].tolist())).most_common())

    def has_values(self, score: str) -> bool:
        return not np.isnan(self.columns[score]).all()

    @cached_property
    def display_ranges(self) -> dict[str, DisplayRange]:
        """The display range of each score that has values, by column name."""
        present = {
            name: display_range
            for name, display_range in DISPLAY_RANGES.items()
            if self.has_values(name)
        }
        return {
            name: display_range
            for name, display_range in present.items()
            if display_range.part_of not in present
        }

    @cached_property
    def counts(self) -> AnomalyCounts:
        """The counts of `residues` with HBOS, and of those `over_8`, `over_9` and `over_10`."""
        scores = self.columns["hbos"][~np.isnan(self.columns["hbos"])]
        over_counts = (
            int((scores > cutoff).sum()) if len(scores) else None for cutoff in hbos.CUTOFFS
        )
        return AnomalyCounts(self.entry, 1, len(scores), *over_counts)

    @property
    def unscored(self) -> dict[str, int]:
        """The number of residues without HBOS, by reason."""
        return self.count_labels("unscored_reason")

    @cached_property
    def anomalies(self) -> list[Anomaly]:
        """The residues with HBOS over `cutoff`, each with `residue`, `chains` and `cause`."""
        return group_anomalies(self.columns, self.reference, self.cutoff) if self.reference else []

    @cached_property
    def membrane(self) -> MembraneClassification:
        summary = self.get_summary_row("membrane_summaries")
        bilayer_rows = self.summaries.get("membranes", ())
        bilayers = [Bilayer(*(row[name] for name in Bilayer._fields)) for row in bilayer_rows]
        reason = summary["reason"] if summary else "not scored yet"
        return MembraneClassification(summary.get("membrane_class"), reason, bilayers)

    @property
    def qmeanbrane_model(self) -> str | None:
        return self.parameters.get("qmeanbrane")

    @property
    def quality(self) -> float | None:
        """The mean predicted lDDT."""
        return self.measures["quality"]

    @property
    def qmeanbrane(self) -> float | None:
        """The mean predicted lDDT over the transmembrane assemblies."""
        return self.measures["qmeanbrane"]

    @property
    def qmeanbrane_by_region(self) -> dict[str, tuple[int, float | None]]:
        """The residue count and the mean score of each membrane region."""
        scores, regions = self.columns["qmeanbrane"], self.columns["region"]
        return {
            region: (count, compute_mean_score(scores[regions == region]))
            for region, count in sorted(self.count_labels("region").items())
        }

    @cached_property
    def interfaces(self) -> list[Interface]:
        """The rows of the view `interfaces`, largest area first."""
        rows = self.summaries.get("entry_interfaces", ())
        interfaces = (Interface._make(row[name] for name in Interface._fields) for row in rows)
        return sorted(interfaces, key=lambda interface: (-interface.area, interface))

    @cached_property
    def weak_stretches(self) -> list[WeakSegment]:
        """The segments of low predicted lDDT, each with `first`, `last` and `chains`."""
        return group_weak_segments(self.raw_findings, self.columns)
