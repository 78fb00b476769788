"""A report's entry-level metrics, each with its count, goal, grade and percentiles."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from valdb import hbos
from valdb.checks.declarations import DENSITY_METRICS, LOW_QUALITY_THRESHOLD, MIN_CONFIDENT_PLDDT
from valdb.checks.records import Metric
from valdb.checks.registry import CHECKS
from valdb.qmeanbrane.scoring import compute_mean_score
from valdb.report.model import Report
from valdb.statistics.percentiles import MetricPercentiles, PeerRank

Grade = Literal["good", "caution", "poor"]
GRADES: tuple[Grade, ...] = ("good", "caution", "poor")

DISPLAYED_METRICS = {
    metric.name: metric
    for metric in (
        *(metric for check in CHECKS for metric in check.metrics),
        *(
            Metric(f"pct_over_{cutoff}", 0, f"HBOS over {cutoff}", unit="%")
            for cutoff in hbos.CUTOFFS
        ),
        Metric("pct_cbeta", 0, "Cβ outliers", unit="%"),
        Metric("pct_suite", 0, "RNA suite outliers", 1, "%"),
        Metric("plddt", 100, "pLDDT", 1),
        Metric("quality_with_plddt", 1, "lDDT with pLDDT"),
    )
}


class Goal(NamedTuple):
    """A value is good up to `limit`, and poor beyond `poor_limit`. Either may be the larger."""

    limit: float
    poor_limit: float

    def get_grade(self, value: float) -> Grade:
        excess = (value - self.limit) / (self.poor_limit - self.limit)
        return "good" if excess <= 0 else "caution" if excess <= 1 else "poor"


MOLPROBITY_GOALS = {
    "pct_ramachandran": Goal(0.05, 0.5),
    "pct_favoured": Goal(98, 95),
    "rama_z": Goal(2, 3),  # of the absolute value; Sobolev et al. (2020)
    "pct_rotamer": Goal(0.3, 1.5),
    "pct_cablam": Goal(1, 5),
    "pct_cbeta": Goal(0, 5),
    "pct_bond_length": Goal(0.01, 0.2),
    "pct_bond_angle": Goal(0.1, 0.5),
    "pct_suite": Goal(5, 15),
}
"""The limits of green and of red in MolProbity's summary table."""

# valdb's own goals. MolProbity gives percentiles for the geometry score and the clashscore.
R_FACTOR_GOAL = Goal(0.3, 0.4)
VALDB_GOALS = {
    "geometry_score": Goal(2, 3),  # stricter at a resolution under 2.5 Å
    "clashscore": Goal(10, 20),
    "quality": Goal(0.8, LOW_QUALITY_THRESHOLD),
    "calculated_r_free": R_FACTOR_GOAL,
    "calculated_r_work": R_FACTOR_GOAL,
    "rscc": Goal(0.9, 0.8),  # in a crystal
}
_GEOMETRY_SCORE_MARGIN = 0.5  # Å above the resolution, beyond which the score is poor
_Q_SCORE_FRACTIONS = (0.85, 0.6)  # of the Q-score that is expected at the map's resolution

# A metric, and the more general one that it repeats if their values are equal.
_GENERAL_METRIC_NAMES = {"protein_clashscore": "clashscore", "qmeanbrane": "quality"}
_OUTLIER_KIND_BY_METRIC = {
    "clashscore": "clash",
    "pct_ramachandran": "ramachandran",
    "pct_rotamer": "rotamer",
    "pct_cablam": "cablam",
    "pct_cbeta": "cbeta deviation",
    "pct_bond_length": "bond length",
    "pct_bond_angle": "bond angle",
}


class MetricCount(NamedTuple):
    numerator: int
    denominator: int | None = None


class MetricRow(NamedTuple):
    metric: Metric
    value: float
    counts: MetricCount | None
    goal: Goal | None
    percentiles: MetricPercentiles | None

    @property
    def grade(self) -> Grade | None:
        """As in MolProbity's Ramachandran row, a single outlier is never poor."""
        if self.goal is None:
            return None
        grade = self.goal.get_grade(abs(self.value) if self.metric.is_signed else self.value)
        is_single = self.metric.ideal_value == 0 and self.counts and self.counts.numerator == 1
        return "caution" if grade == "poor" and is_single else grade

    @property
    def text(self) -> str:
        number = f"{self.value:.{self.metric.decimals}f}".replace("-", "−")
        return number + self.metric.unit_suffix

    @property
    def count_text(self) -> str:
        return " of ".join(f"{count:,}" for count in self.counts or () if count is not None)

    @property
    def goal_text(self) -> str:
        if self.goal is None:
            return ""
        limit = f"{round(self.goal.limit, 2):g}"
        if self.metric.is_signed:
            return f"−{limit} to {limit}"
        operator = "≤" if self.goal.limit < self.goal.poor_limit else "≥"
        return f"{operator} {limit}{self.metric.unit_suffix}" if self.goal.limit else "0"

    @property
    def ranks(self) -> dict[str, PeerRank]:
        """The ranks with enough peers: "similar" (in resolution), then "overall"."""
        if self.percentiles is None:
            return {}
        ranks = {
            "similar": self.percentiles.similar_resolution,
            "overall": self.percentiles.overall,
        }
        return {name: rank for name, rank in ranks.items() if rank.percentile is not None}


def is_prediction(report: Report) -> bool:
    return report.metadata.method == "THEORETICAL MODEL" or report.has_values("plddt")


def get_resolution(report: Report) -> float | None:
    """Return the resolution, in Å, of the model or its data; None for a prediction."""
    if is_prediction(report):
        return None
    fit = report.get_summary_row("density_summaries")
    return report.metadata.resolution or fit.get("data_resolution")


def list_metric_rows(report: Report) -> list[MetricRow]:
    """Return a row for each metric of `report` that has a value, those with a goal first."""
    counts, goals = count_metrics(report), _select_goals(report)
    values = {
        name: 100 * numerator / denominator
        for name, (numerator, denominator) in counts.items()
        if denominator
    } | report.measures
    for name in ("plddt", "quality_with_plddt"):
        values[name] = compute_mean_score(report.columns[name])
    for name, general_name in _GENERAL_METRIC_NAMES.items():
        decimals = DISPLAYED_METRICS[name].decimals
        if len({round(values[key] or 0, decimals) for key in (name, general_name)}) == 1:
            values[name] = None
    percentiles = {ranks.metric_name: ranks for ranks in report.percentiles}
    return [
        MetricRow(
            DISPLAYED_METRICS[name], value, counts.get(name), goals.get(name), percentiles.get(name)
        )
        for name in goals | DISPLAYED_METRICS
        if (value := values.get(name)) is not None
    ]


def restrict_to_confident_residues(
    report: Report, rows: Sequence[MetricRow]
) -> tuple[Sequence[MetricRow], int]:
    """Return `rows` for the residues with pLDDT of 50 or more, and the number of other residues.

    An outlier rate is scaled by those residues' share of its outliers, over their share of all
    residues. A metric without outliers by residue is omitted. If all residues or none have a low
    pLDDT, `rows` is unchanged and the number is 0.
    """
    is_confident = ~(report.columns["plddt"] < MIN_CONFIDENT_PLDDT)
    if is_confident.all() or not is_confident.any():
        return rows, 0
    labels, confident_rows = report.columns["outliers"].tolist(), []
    for row in rows:
        if kind := _OUTLIER_KIND_BY_METRIC.get(row.metric.name):
            is_outlier = np.array([kind in (label or "").split(", ") for label in labels])
            share = float(is_confident[is_outlier].mean()) if is_outlier.any() else 1
            counts = row.counts and row.counts._replace(
                numerator=round(share * row.counts.numerator)
            )
            value = row.value * share / float(is_confident.mean())
            confident_rows.append(row._replace(value=value, counts=counts))
        elif row.metric.name == "quality":
            mean = compute_mean_score(report.columns["quality"][is_confident])
            confident_rows.append(row._replace(value=mean or row.value))
        elif row.metric in DENSITY_METRICS:
            confident_rows.append(row)
    return confident_rows, int((~is_confident).sum())


def count_metrics(report: Report) -> dict[str, MetricCount]:
    """Return the counts behind the metrics of `report`, by name, where they are known."""
    summary, columns = report.get_summary_row("stereochemistry_summaries"), report.columns
    denominators = {
        "pct_ramachandran": summary.get("ramachandran_evaluated"),
        "pct_favoured": summary.get("ramachandran_evaluated"),
        "pct_rotamer": summary.get("rotamers_evaluated"),
        "pct_bond_length": summary.get("bonds_evaluated"),
        "pct_bond_angle": summary.get("angles_evaluated"),
        "pct_cablam": int(np.isfinite(columns["cablam"]).sum()),
    }
    # The six digits of a stored percentage determine its numerator.
    counts = {
        name: MetricCount(round(summary[name] * denominator / 100), denominator)
        for name, denominator in denominators.items()
        if denominator and summary.get(name) is not None
    }
    if summary.get("clash_count") is not None:
        counts["clashscore"] = MetricCount(summary["clash_count"])
    labels = report.count_labels("outliers")
    counts["pct_cbeta"] = MetricCount(
        sum(count for label, count in labels.items() if "cbeta deviation" in label),
        int(np.isfinite(columns["cbeta_deviation"]).sum()),
    )
    suite_outliers = [row.outliers or "" for row in report.components if row.suite]
    counts["pct_suite"] = MetricCount(
        sum("suite" in kinds for kinds in suite_outliers), len(suite_outliers)
    )
    for cutoff, count in report.counts.count_by_cutoff.items():
        counts[f"pct_over_{cutoff}"] = MetricCount(count or 0, report.counts.residues)
    return {name: count for name, count in counts.items() if count.denominator != 0}


def _select_goals(report: Report) -> dict[str, Goal]:
    """Return the goals that apply to `report`, by metric name, in display order."""
    goals, resolution = {}, get_resolution(report)
    if is_prediction(report) or not (resolution or report.metadata.method):
        goals["quality"] = VALDB_GOALS["quality"]
    limit, poor_limit = VALDB_GOALS["geometry_score"]
    goals["geometry_score"] = Goal(
        min(limit, resolution or np.inf),
        min(poor_limit, (resolution or np.inf) + _GEOMETRY_SCORE_MARGIN),
    )
    fit = report.get_summary_row("density_summaries")
    if expected := fit.get("expected_q_score"):
        goals["q_score"] = Goal(*(fraction * expected for fraction in _Q_SCORE_FRACTIONS))
    elif fit.get("q_score") is None:
        crystal_names = "calculated_r_free", "calculated_r_work", "rscc"
        goals |= {name: VALDB_GOALS[name] for name in crystal_names}
    return goals | {"clashscore": VALDB_GOALS["clashscore"], **MOLPROBITY_GOALS}
