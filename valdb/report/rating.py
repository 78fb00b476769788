"""The rating of a model, from its metrics, its peers and its errors."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from valdb.checks.declarations import DENSITY_METRICS, LOW_QUALITY_THRESHOLD, MIN_CONFIDENT_PLDDT
from valdb.formats.messages import format_count
from valdb.report.finding_groups import FindingGroup
from valdb.report.metric_rows import (
    GRADES,
    MOLPROBITY_GOALS,
    R_FACTOR_GOAL,
    Goal,
    Grade,
    MetricRow,
    get_resolution,
    is_prediction,
    restrict_to_confident_residues,
)
from valdb.report.model import Report

_PERCENTILE_GOAL = Goal(50, 33)  # the median, and the limit of MolProbity's red
# Beyond one of these, a model is poor at any resolution. The geometry score can hide them: it takes
# logarithms, and omits CaBLAM.
_ACCEPTABLE_LIMITS = {
    "clashscore": 40,
    "pct_ramachandran": 5,
    "pct_favoured": 85,
    "pct_rotamer": 20,
    "pct_cablam": 10,
}
_MIN_DENOMINATOR = 50  # a percentage of fewer residues is too noisy to make a model poor
# A model is poor if its errors exceed both. Well-resolved chains have 0.4 per 1,000 residues.
_MAX_ERROR_COUNT, _MAX_ERRORS_PER_RESIDUE = 5, 0.02
_MAX_NAMED_METRICS = 3
_PROPER_NAME_PREFIXES = ("Rama", "CaBLAM", "Cβ", "RNA")
_MODEL_ADJECTIVES = {"good": "Good", "caution": "Acceptable", "poor": "Poor"}
_METRIC_ADJECTIVES = {"good": "good", "caution": "fair", "poor": "poor"}
_FIT_ADVERBS = {"good": "well", "caution": "only in part", "poor": "poorly"}


class Rating(NamedTuple):
    grade: Grade | Literal["incomplete"]
    headline: str
    explanation: str

    @property
    def text(self) -> str:
        return f"{self.headline}: {self.explanation}."


class _Criterion(NamedTuple):
    """One input of the rating, with the clause that states it."""

    grade: Grade
    clause: str


def build_rating(report: Report, rows: Sequence[MetricRow]) -> Rating:
    """Return the rating of `report`, whose metrics are `rows`: the worst grade of its criteria."""
    if reason := report.completeness.reason:
        return Rating("incomplete", "Not rated", f"the check is incomplete ({reason})")
    rows, unrated_count = restrict_to_confident_residues(report, rows)
    row_by_name = {row.metric.name: row for row in rows}
    if "clashscore" not in row_by_name:
        return Rating("incomplete", "Not rated", "too few residues are complete for a clashscore")
    geometry = row_by_name.get("geometry_score", row_by_name["clashscore"])
    quality = row_by_name.get("quality")
    reservations = [
        *_grade_whole_model(report),
        *_grade_poor_metrics(rows),
        *_grade_low_quality(quality),
    ]
    criteria = [
        *reservations,
        *_grade_by_goal(quality),
        *_grade_geometry(report, geometry, rows),
        *_grade_fit(report, rows),
    ]
    if unrated_count:
        residues = f"{format_count(unrated_count, 'residue')} under pLDDT {MIN_CONFIDENT_PLDDT}"
        criteria.append(_Criterion("good", f"the rating leaves out {residues}"))
    error_count = report.finding_counts["errors"] or 0
    grades = [_grade_error_count(report, error_count), *(grade for grade, _ in criteria)]
    grade = max(grades, key=GRADES.index)
    resolution = get_resolution(report)
    noun = "prediction" if is_prediction(report) else "model"
    headline = f"{_MODEL_ADJECTIVES[grade]} {f'for {resolution:.3g} Å' if resolution else noun}"
    if error_count:
        errors = format_count(error_count, "error")
        headline += f", with {errors}" if grade == "poor" else f" after fixing {errors}"
    if reservations and grade != "poor":
        headline += ", with reservations"
    first_clause, *clauses = (clause for _, clause in criteria)
    sentences = (clause[0].upper() + clause[1:] for clause in clauses)
    return Rating(grade, headline, ". ".join([first_clause, *sentences]))


def find_first_fix(report: Report) -> FindingGroup | None:
    """Return the worst finding group of `report`, unless it has only notes."""
    return next((group for group in report.places[:1] if group.severity != "note"), None)


def _grade_error_count(report: Report, error_count: int) -> Grade:
    nucleotide_count = sum(row.type == "nucleotide" for row in report.components)
    limit = _MAX_ERRORS_PER_RESIDUE * (report.residue_count + nucleotide_count)
    return Goal(0, max(_MAX_ERROR_COUNT, limit)).get_grade(error_count)


def _grade_whole_model(report: Report) -> Iterator[_Criterion]:
    for finding in report.findings:
        if finding.is_whole_model and finding.severity == "error":
            yield _Criterion("poor", f"the whole model has a {finding.kind} error")


def _grade_poor_metrics(rows: Sequence[MetricRow]) -> Iterator[_Criterion]:
    """Name the poor outlier metrics. Their goals ignore resolution, so most give a caution."""
    poor_rows = [
        row
        for row in rows
        if row.grade == "poor" and row.metric.name in ("clashscore", *MOLPROBITY_GOALS)
    ]
    if not poor_rows:
        return
    titles = [_format_title(row) for row in poor_rows]
    if len(titles) > _MAX_NAMED_METRICS + 1:
        titles[_MAX_NAMED_METRICS:] = [f"{len(titles) - _MAX_NAMED_METRICS} more metrics"]
    *others, last = titles
    subjects = f"{', '.join(others)} and {last}" if others else last
    grade: Grade = "poor" if any(map(_is_unacceptable, poor_rows)) else "caution"
    yield _Criterion(grade, f"it rates poor on {subjects}")


def _is_unacceptable(row: MetricRow) -> bool:
    limit = _ACCEPTABLE_LIMITS.get(row.metric.name)
    denominator = row.counts.denominator if row.counts else None
    if limit is None or (denominator is not None and denominator < _MIN_DENOMINATOR):
        return False
    return Goal(row.metric.ideal_value, limit).get_grade(row.value) == "poor"


def _grade_low_quality(row: MetricRow | None) -> Iterator[_Criterion]:
    """Give a caution for a low predicted lDDT without a goal: clean geometry can hide misplacement.

    The grade is not poor, because the score ignores the data that the model was built into.
    """
    if row and row.goal is None and row.value < LOW_QUALITY_THRESHOLD:
        yield _Criterion("caution", f"{_format_subject(row)} is low")


def _grade_by_goal(row: MetricRow | None) -> Iterator[_Criterion]:
    if row and row.grade:
        yield _Criterion(row.grade, f"{_format_subject(row)} is {_METRIC_ADJECTIVES[row.grade]}")


def _grade_geometry(
    report: Report, row: MetricRow, rows: Sequence[MetricRow]
) -> Iterator[_Criterion]:
    """Grade `row` by its percentile at similar resolution if it has one, and else by its goal."""
    rank = row.ranks.get("similar") if get_resolution(report) else None
    if rank is None or rank.percentile is None:
        yield from _grade_by_goal(row)
        return
    grade = _PERCENTILE_GOAL.get_grade(rank.percentile)
    # A third of the peers are below the red limit, however good they all are.
    if grade == "poor" and all(other.grade != "poor" for other in rows):
        grade = "caution"
    peers = f"{rank.percentile:.0f}% of {rank.peer_count:,} entries of similar resolution"
    yield _Criterion(grade, f"{_format_subject(row)} equals or beats {peers}")


def _format_subject(row: MetricRow) -> str:
    return f"its {_format_title(row)} of {row.text}"


def _format_title(row: MetricRow) -> str:
    """Return the title of `row` as it is written inside a sentence."""
    title = row.metric.title
    return title if title.startswith(_PROPER_NAME_PREFIXES) else title[0].lower() + title[1:]


def _grade_fit(report: Report, rows: Sequence[MetricRow]) -> Iterator[_Criterion]:
    grades = [row.grade for row in rows if row.grade and row.metric in DENSITY_METRICS]
    # A mean hides a fault of the whole model, such as a part that lies outside the map.
    grades += (
        "caution"
        for finding in report.findings
        if finding.check_name == "density" and finding.is_whole_model and finding.severity != "note"
    )
    if grades:
        grade = max(grades, key=GRADES.index)
        yield _Criterion(grade, f"it fits its data {_FIT_ADVERBS[grade]}")
    elif not is_prediction(report):
        yield _Criterion("good", "its fit to the data is not checked")
        r_free = report.metadata.r_free
        if r_free and (grade := R_FACTOR_GOAL.get_grade(r_free)) != "good":
            yield _Criterion(
                grade, f"its stated R-free of {r_free:g} is {_METRIC_ADJECTIVES[grade]}"
            )
