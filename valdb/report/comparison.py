"""Ranking of the models of one protein by quality, as in Studer et al. (2014), Figure 4."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from os import PathLike
from pathlib import PurePath
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from valdb.checks.records import Finding
from valdb.errors import ValdbError, prefix_errors
from valdb.formats.identifiers import derive_local_name
from valdb.qmeanbrane.parameters import load_model
from valdb.qmeanbrane.scoring import MIN_SEGMENT_RESIDUES
from valdb.report.interfaces import serialize_interfaces
from valdb.report.residues import ResidueRow
from valdb.report.subject import Subject
from valdb.structure.arrays import FloatArray
from valdb.structure.geometry import superpose_points

if TYPE_CHECKING:
    from valdb.report.ranking import RankingScore

MIN_SIGNIFICANT_DIFFERENCE = 0.05  # in predicted lDDT, for a residue of a changed segment
_RANK_INVERSION_THRESHOLD = 0.01
_MIN_EXTRA_ERRORS = 3  # fewer differ between equally good models


class ResidueMatch(NamedTuple):
    residue: ResidueRow
    baseline_residue: ResidueRow | None

    @property
    def difference(self) -> float | None:
        baseline_quality = self.baseline_residue and self.baseline_residue.quality
        if self.residue.quality is None or baseline_quality is None:
            return None
        return round(float(self.residue.quality - baseline_quality), 6)


class ChangedSegment(NamedTuple):
    """A segment whose residues all score higher than the baseline's, or all lower."""

    first: ResidueRow
    last: ResidueRow
    difference: float


@dataclass(frozen=True, eq=False, repr=False)
class RankedModel:
    entry: str
    subject: Subject
    matches: list[ResidueMatch]
    """One per residue of the model."""
    rank: int | None
    """From 1, and equal for tied models; None for a model without a score."""
    total: float | None
    """The ranking score, which depends on the other models. See `valdb.report.ranking`."""
    shared_quality: float | None = None
    """The mean quality of the shared residues, once the models are trimmed to the same atoms."""
    violation_count: int | None = None
    """The number of shared residues with physically impossible geometry."""

    @property
    def quality(self) -> float | None:
        return self.subject.report.quality

    @property
    def error_count(self) -> int | None:
        return self.subject.report.finding_counts["errors"]

    @property
    def qmeanbrane(self) -> float | None:
        return self.subject.report.qmeanbrane

    @property
    def reason(self) -> str | None:
        """Why the model has no quality score; None if it has one."""
        return _get_unscored_reason(self.subject)

    @property
    def matched_count(self) -> int:
        return sum(match.baseline_residue is not None for match in self.matches)

    @property
    def difference(self) -> float | None:
        """The mean difference in quality from the baseline, over the matched residues."""
        differences = [value for match in self.matches if (value := match.difference) is not None]
        return round(fmean(differences), 6) if differences else None

    @property
    def changed_segments(self) -> list[ChangedSegment]:
        """The segments that differ from the baseline, largest total difference first."""
        runs = [
            list(run)
            for (_, direction), run in groupby(self.matches, _get_chain_and_direction)
            if direction
        ]
        runs.sort(key=lambda run: -abs(sum(match.difference or 0 for match in run)))
        return [
            ChangedSegment(
                run[0].residue,
                run[-1].residue,
                fmean(match.difference or 0 for match in run),
            )
            for run in runs
            if len(run) >= MIN_SEGMENT_RESIDUES
        ]


@dataclass(frozen=True, eq=False, repr=False)
class ModelComparison:
    """The result of `valdb.compare`."""

    ranking: list[RankedModel]
    """The models, best first, each with `entry`, `rank`, `total`, `quality` and `difference`.

    Unscored models are last.
    """
    baseline: RankedModel
    """The first model given that has a score."""
    shared_count: int
    """The number of residues on which the models are compared."""
    tie_margin: float
    """The largest difference in `total` that is a tie."""

    def describe_ranking(self) -> str:
        return (
            f"The total sums predicted lDDT over the {self.shared_count:,} residues that the "
            "models share, with a penalty for impossible geometry and a bonus for other "
            f"residues that are well folded. Totals within {self.tie_margin:.1f} are tied, unless "
            f"one model has at least {_MIN_EXTRA_ERRORS} fewer errors and no fewer atoms."
        )

    def build_interface_rows(self) -> list[dict[str, Any]]:
        return [
            {"entry": model.entry} | row
            for model in self.ranking
            for row in serialize_interfaces(model.subject.report.interfaces)
        ]

    def compute_rotation_to_baseline(self, candidate: RankedModel) -> FloatArray:
        """Return the (3, 3) rotation that fits the CA atoms of `candidate` to the baseline."""
        pairs = [
            (residue.position, baseline_residue.position)
            for residue, baseline_residue in candidate.matches
            if baseline_residue
        ]
        positions, baseline_positions = np.array(pairs, int).reshape(-1, 2).T
        return superpose_points(
            candidate.subject.structure.ca[positions],
            self.baseline.subject.structure.ca[baseline_positions],
        ).rotation

    def iter_warnings(self) -> Iterator[str]:
        valid_models = []
        for model in self.ranking:
            if model.reason:
                yield _describe_unscored_model(model.entry, model.subject)
            elif finding := _find_superimposed_atoms(model.subject):
                scope = (
                    ""
                    if finding.first is None
                    else f"chain {model.matches[finding.first].residue.chain} is "
                )
                message = finding.message.rstrip(".")
                yield f"{model.entry}: every residue adds 0 to the total: {scope}{message}."
            else:
                valid_models.append(model)
        yield from _iter_error_warnings(valid_models)
        yield from _iter_coverage_warnings(valid_models, self.baseline)


def _iter_error_warnings(ranking: list[RankedModel]) -> Iterator[str]:
    """Yield a warning for each model of rank 1 with clearly more errors than another model."""
    counts = [(model.error_count, model.entry) for model in ranking]
    min_count, best_entry = min(
        ((count, entry) for count, entry in counts if count is not None), default=(0, "")
    )
    for model in ranking:
        if model.rank == 1 and (count := model.error_count or 0) >= min_count + _MIN_EXTRA_ERRORS:
            yield (
                f"{model.entry} ranks first, but has {count:,} errors, "
                f"and {best_entry} has {min_count:,}. `valdb report` lists them."
            )


def _iter_coverage_warnings(ranking: list[RankedModel], baseline: RankedModel) -> Iterator[str]:
    """Yield a warning for each partial match, and each `difference` that contradicts the ranks."""
    for model in ranking:
        if model.matched_count < max(len(model.matches), len(baseline.matches)):
            yield (
                f"{model.entry}: {model.matched_count:,} of its {len(model.matches):,} "
                f"residues match the {len(baseline.matches):,} of {baseline.entry}. "
                "Its difference is over the matched ones."
            )
    for higher, lower in pairwise(ranking):
        margin = (lower.difference or 0) - (higher.difference or 0)
        if margin >= _RANK_INVERSION_THRESHOLD and lower.rank != higher.rank:
            yield (
                f"{lower.entry} scores {margin:.2f} more than {higher.entry} where they match "
                "the baseline, and ranks lower for its missing residues, for impossible geometry, "
                "or once both are trimmed to the same atoms."
            )


def compare(*models: str | PathLike[str] | Subject, **options: Any) -> ModelComparison:
    """Rank alternative models of one protein by predicted lDDT.

    Args:
        *models: Each is a path or a `Subject`. The first one that has a score is the baseline.
        **options: The options of `valdb.assess`, with which each path is scored.

    Returns:
        A `ModelComparison`, whose `ranking` lists the models, best first.

    Raises:
        ValdbError: If a file cannot be read, no model has a score, or the models are of different
            proteins or were scored by different parameters.
    """
    if not models:
        raise ValdbError("nothing to compare. Give two or more models.")
    subjects = [
        model if isinstance(model, Subject) else Subject.of_file(model, **options)
        for model in models
    ]
    paths = [None if isinstance(model, Subject) else model for model in models]
    return rank_models(subjects, paths)


def rank_models(
    subjects: Sequence[Subject], paths: Sequence[str | PathLike[str] | None]
) -> ModelComparison:
    """Return `subjects` ranked. `paths` disambiguate equal file names in different directories."""
    names = _make_unique_names(subjects, paths)
    scored = [subject for subject in subjects if subject.report.quality is not None]
    if len({subject.report.qmeanbrane_model for subject in scored}) > 1:
        raise ValdbError(
            f"{', '.join(names)}: scored by different QMEANBrane models. Run `valdb score` first."
        )
    if not scored:
        raise ValdbError(_describe_unscored_model(names[0], subjects[0]))
    matches = []
    for name, subject in zip(names, subjects, strict=True):
        with prefix_errors(name):
            matches.append(_match_residues(subject, scored[0] if subject in scored else None))

    # This loads Numba, which other reports do not need.
    from valdb.report.ranking import RankingScore, assign_ranks, break_ties, compute_tie_margin

    scores = _score_subjects(
        [subject for subject in scored if not _find_superimposed_atoms(subject)]
    )
    all_scores = [scores.get(subject, RankingScore(0, 0, 0, 0)) for subject in scored]
    all_ranks = break_ties(
        assign_ranks(all_scores),
        [subject.report.finding_counts["errors"] for subject in scored],
        [len(subject.structure.xyz) for subject in scored],
        _MIN_EXTRA_ERRORS,
    )
    ranks = dict(zip(scored, all_ranks, strict=True))
    scores = dict(zip(scored, all_scores, strict=True))

    def build_candidate(name: str, subject: Subject, rows: list[ResidueMatch]) -> RankedModel:
        if (score := scores.get(subject)) is None:
            return RankedModel(name, subject, rows, None, None)
        values = score.total, score.shared_quality, score.violation_count
        return RankedModel(name, subject, rows, ranks[subject], *values)

    candidates = list(map(build_candidate, names, subjects, matches))

    def get_sort_key(model: RankedModel) -> tuple[float | str, ...]:
        if model.rank is None or model.total is None:
            return np.inf, model.entry
        atom_count = scores[model.subject].ordered_atom_count
        return model.rank, -model.total, -atom_count, -(model.quality or 0), model.entry

    return ModelComparison(
        sorted(candidates, key=get_sort_key),
        candidates[subjects.index(scored[0])],
        max(score.shared_count for score in all_scores),
        compute_tie_margin(all_scores),
    )


def _score_subjects(subjects: list[Subject]) -> dict[Subject, "RankingScore"]:
    """Return the ranking score of each of `subjects`, which one quality model has scored."""
    from valdb.report.ranking import ScoredModel, compute_ranking_scores, rescore_model

    reports = [subject.report for subject in subjects]
    quality_model = load_model(
        next(filter(None, (report.quality_model for report in reports)), None)
    )
    models = [
        ScoredModel(
            subject.structure,
            report.columns["quality"],
            report.columns["plddt"],
            report.forced_class,
        )
        for subject, report in zip(subjects, reports, strict=True)
    ]
    # A stored entry may have been scored by the parameters of an earlier release.
    if reports and reports[0].qmeanbrane_model != quality_model.name:
        models = [rescore_model(model, quality_model) for model in models]
    return dict(zip(subjects, compute_ranking_scores(models, quality_model), strict=True))


def _find_superimposed_atoms(subject: Subject) -> Finding | None:
    """Return the first clash finding without a partner: coincident atoms or superimposed chains."""
    findings = (
        finding
        for finding in subject.report.raw_findings
        if finding.kind == "clash"
        and finding.partner is None
        and not (finding.component or finding.partner_component)
    )
    return next(findings, None)


def _match_residues(subject: Subject, baseline: Subject | None) -> list[ResidueMatch]:
    # This loads Numba, which other reports do not need.
    from valdb.structure.lddt import map_to_reference_residues

    residues = subject.report.residues
    if baseline is None or baseline is subject:
        return [ResidueMatch(residue, residue if baseline else None) for residue in residues]
    partners = map_to_reference_residues(subject.structure, baseline.structure).tolist()
    return [
        ResidueMatch(residue, baseline.report.residues[partner] if partner >= 0 else None)
        for residue, partner in zip(residues, partners, strict=True)
    ]


def _make_unique_names(
    subjects: Sequence[Subject], paths: Sequence[str | PathLike[str] | None]
) -> list[str]:
    names = [subject.report.entry for subject in subjects]
    for derive_name in (derive_local_name, PurePath.as_posix):
        names = [
            derive_name(PurePath(path)) if path and names.count(name) > 1 else name
            for name, path in zip(names, paths, strict=True)
        ]
    return names


def _get_unscored_reason(subject: Subject) -> str | None:
    if subject.report.quality is not None:
        return None
    return next(iter(subject.report.count_labels("quality_reason")), "no amino-acid residues")


def _describe_unscored_model(name: str, subject: Subject) -> str:
    report, reason, advice = subject.report, str(_get_unscored_reason(subject)).rstrip("."), ""
    if report.version and reason == "not scored yet":
        advice = " Run `valdb score`."
    elif 2 * np.sum(report.columns["missing_atoms"] > 0) > report.residue_count:
        advice = " Give a model with all its atoms."
    return f"{name}: no quality score: {reason}.{advice}"


def _get_chain_and_direction(match: ResidueMatch) -> tuple[str, int]:
    difference = match.difference or 0
    direction = (difference >= MIN_SIGNIFICANT_DIFFERENCE) - (
        difference <= -MIN_SIGNIFICANT_DIFFERENCE
    )
    return match.residue.chain, direction
