"""The `total` that ranks the models of one protein, and the ranks that it gives.

A residue's score depends on its surroundings, so deleting a poor part raises the scores of the
rest. The models are therefore trimmed to the same atoms and rescored before they are compared.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from valdb.checks.check_input import build_residue_id_columns
from valdb.checks.declarations import MIN_CONFIDENT_PLDDT
from valdb.membrane import locate
from valdb.qmeanbrane import score
from valdb.qmeanbrane.parameters import QualityModel
from valdb.stereochemistry.violations import mask_violations
from valdb.structure.amino_acids import CA, SLOT_COUNT
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.lddt import map_to_reference_residues
from valdb.structure.neighbors import find_neighbor_pairs
from valdb.structure.residue_mapping import NoCommonChainError
from valdb.structure.structure import (
    AssemblyGenerator,
    Structure,
    get_slot_coordinates,
    replace_atoms,
    select_residues,
)

TIE_MARGIN = 0.005  # per ordered residue: the effect of 0.01 Å of noise (benchmarks/ranking.py)
MAX_VIOLATION_PENALTY = 0.05  # per shared residue; a larger lead in quality is nearly always real
_CONTACT_DISTANCE = 10.0  # Å between CA atoms
_MAX_LOCAL_SEPARATION = 4  # residues; a helix has these contacts without being packed
# The two weights of the coverage bonus rise from 0 to 1 over these ranges, chosen on folds 0 and 1.
_BONUS_QUALITY_RANGE, _BONUS_CONTACT_RANGE = (0.75, 0.9), (6, 12)
_MIN_PART_GROWTH = 0.1  # of the largest model's residues; limits the number of rescorings


class ScoredModel(NamedTuple):
    structure: Structure
    quality: FloatArray  # (residues,), by the `QualityModel` that is passed with it
    plddt: FloatArray  # (residues,); NaN if the model has none
    membrane_class: str | None = None  # overrides the classification

    @property
    def is_ordered(self) -> BoolArray:
        """(residues,): whether a residue has a score, and no very low pLDDT."""
        is_ordered: BoolArray = np.isfinite(self.quality) & ~(self.plddt < MIN_CONFIDENT_PLDDT)
        return is_ordered


class RankingScore(NamedTuple):
    total: float
    shared_count: int
    ordered_count: int
    ordered_atom_count: int
    shared_quality: float | None = None  # the mean over the shared residues, once trimmed
    violation_count: int | None = None  # shared residues in `mask_violations`


class _SharedPart(NamedTuple):
    """The atoms that some models share, by position in the largest model; -1 is never shared."""

    model_indices: IntArray
    has_residue: BoolArray  # (residues + 1,)
    lacks_atom: BoolArray  # (residues + 1, slots)


def compute_ranking_scores(
    models: Sequence[ScoredModel], quality_model: QualityModel
) -> list[RankingScore]:
    """Return the score of each of `models`, which does not depend on their order.

    A residue is shared if it has a score in every model, and very low pLDDT in fewer than half. It
    adds its quality in the trimmed model, and a violation subtracts 1, up to a limit. Any other
    ordered residue adds its coverage bonus, which is never negative.
    """
    if not models:
        return []
    structures = [model.structure for model in models]
    frame = max(structures, key=lambda structure: (len(structure), structure.xyz.tobytes()))
    frame_positions = [_map_to_frame(structure, frame) for structure in structures]
    parts = _iter_shared_parts(models, frame_positions, len(frame))
    (shared_quality, violations, _), *larger_parts = (
        _score_shared_part(part, models, frame_positions, quality_model) for part in parts
    )
    is_shared = np.isfinite(shared_quality.sum(axis=0))  # a remnant may be too small to score
    shared_count = int(is_shared.sum())

    scores = []
    for index, (model, positions) in enumerate(zip(models, frame_positions, strict=True)):
        *_, bonus = _score_residues(model)
        for *_, part_bonus in reversed(larger_parts):  # the smallest part with a residue decides
            values = part_bonus[index, positions]
            bonus = np.where(np.isnan(values), bonus, values)
        is_ordered, quality_sum = model.is_ordered, float(shared_quality[index, is_shared].sum())
        violation_count = int(violations[index, is_shared].sum())
        penalty = min(violation_count, MAX_VIOLATION_PENALTY * shared_count)
        total = quality_sum - penalty + bonus[is_ordered & ~is_shared[positions]].sum()
        scores.append(
            RankingScore(
                round(float(total), 3),
                shared_count,
                int(is_ordered.sum()),
                int(is_ordered[model.structure.atom_residue].sum()),
                round(quality_sum / shared_count, 6) if shared_count else None,
                violation_count,
            )
        )
    return scores


def rescore_model(model: ScoredModel, quality_model: QualityModel) -> ScoredModel:
    """Return `model` with the quality that `quality_model` predicts for its structure."""
    membrane = locate(model.structure, model.membrane_class)
    return model._replace(quality=score(model.structure, membrane, quality_model).score)


def compute_tie_margin(scores: Sequence[RankingScore]) -> float:
    """Return the largest difference in `total` among `scores` that is a tie."""
    return TIE_MARGIN * max((model_score.ordered_count for model_score in scores), default=0)


def assign_ranks(scores: Sequence[RankingScore]) -> list[int]:
    """Return the rank of each of `scores`, from 1.

    A model shares the rank of the best model above it that it is tied with. Ties do not chain,
    because each is measured from the first model of its rank.
    """
    margin, ranks = compute_tie_margin(scores), [0] * len(scores)
    rank, leading_total = 0, np.inf
    order = sorted(range(len(scores)), key=lambda index: -scores[index].total)
    for position, index in enumerate(order, 1):
        if leading_total - scores[index].total > margin:
            rank, leading_total = position, scores[index].total
        ranks[index] = rank
    return ranks


def break_ties(
    ranks: Sequence[int],
    error_counts: Sequence[int | None],
    atom_counts: Sequence[int],
    error_margin: int,
) -> list[int]:
    """Return `ranks`, in which a model loses a tie to one with `error_margin` fewer errors.

    It never loses to a model with fewer atoms, which may only have omitted the errors.
    """
    rank, errors, atoms = np.array([ranks, error_counts, atom_counts], float)
    loses_to = (
        (rank[:, None] == rank)
        & (errors[:, None] >= errors + error_margin)
        & (atoms[:, None] <= atoms)
    )
    order = 2 * rank + loses_to.any(axis=1)
    return [1 + int(np.sum(order < value)) for value in order]


def _score_residues(model: ScoredModel) -> FloatArray:
    """Return (3, residues): the quality, 1 for a violation, and the coverage bonus.

    The bonus is the quality of a residue that is both well built and packed. A disordered tail or
    a lone helix can have a high quality, but has few tertiary contacts.
    """
    is_violation = mask_violations(model.structure)
    weight = np.interp(model.quality, _BONUS_QUALITY_RANGE, (0, 1)) * ~is_violation
    weight *= np.interp(_count_tertiary_contacts(model.structure), _BONUS_CONTACT_RANGE, (0, 1))
    return np.array([model.quality, is_violation, weight * model.quality])


def _count_tertiary_contacts(structure: Structure) -> IntArray:
    """Return each residue's number of neighbors that are distant in sequence or in other chains."""
    rows = np.flatnonzero(~structure.missing_atoms[:, CA])
    first, second = rows[find_neighbor_pairs(structure.ca[rows], _CONTACT_DISTANCE)].T
    is_tertiary = np.abs(first - second) > _MAX_LOCAL_SEPARATION
    is_tertiary |= structure.chain[first] != structure.chain[second]
    return np.bincount(first[is_tertiary], minlength=len(structure))


def _map_to_frame(structure: Structure, frame: Structure) -> IntArray:
    """Return the position in `frame` of each residue of `structure`, or -1."""
    if structure is frame:
        return np.arange(len(frame))
    try:
        aligned = map_to_reference_residues(structure, frame)
    except NoCommonChainError:  # two parts of one protein need not overlap
        aligned = np.full(len(structure), -1)
    # The alignment of a residue between two gaps can be ambiguous, so equal numbers come first.
    # The alignment still pairs the chains, because copies of a chain can have each other's names.
    frame_chain = np.full(len(structure.chain_names), -1)
    frame_chain[structure.chain[aligned >= 0]] = frame.chain[aligned[aligned >= 0]]
    frame_keys = _list_residue_keys(frame, frame.chain)
    position_by_key = {key: position for position, key in enumerate(frame_keys)}
    keys = _list_residue_keys(structure, frame_chain[structure.chain])
    positions = [position_by_key.get(key, -1) for key in keys]
    return np.array(positions) if len(set(positions) - {-1}) == len(structure) else aligned


def _list_residue_keys(structure: Structure, chain: IntArray) -> list[tuple[int, int, str, str]]:
    """Return the `chain`, number, insertion code and name of each residue of `structure`."""
    columns = build_residue_id_columns(structure) | {"chain": chain}
    return list(zip(*columns.values(), strict=True))


def _iter_shared_parts(
    models: Sequence[ScoredModel], frame_positions: list[IntArray], frame_length: int
) -> Iterator[_SharedPart]:
    """Yield the part that all `models` share, then the larger ones without the smallest models.

    Without the larger parts, one fragment would leave most residues of the others untrimmed.
    """
    is_scored, is_disordered = np.zeros((2, len(models), frame_length + 1), bool)
    is_missing = np.zeros((*is_scored.shape, SLOT_COUNT), bool)
    for index, (model, positions) in enumerate(zip(models, frame_positions, strict=True)):
        is_scored[index, positions] = np.isfinite(model.quality)
        is_disordered[index, positions] = model.plddt < MIN_CONFIDENT_PLDDT
        is_missing[index, positions] = model.structure.missing_atoms
    is_scored &= (is_disordered.mean(axis=0) < 0.5) & (np.arange(frame_length + 1) < frame_length)
    sizes, min_residue_count = is_scored.sum(axis=1), 0.0
    for size in np.unique(sizes):
        indices = np.flatnonzero(sizes >= size)
        has_residue = np.logical_and.reduce(is_scored[indices])
        if has_residue.sum() >= min_residue_count:
            yield _SharedPart(indices, has_residue, np.logical_or.reduce(is_missing[indices]))
            min_residue_count = has_residue.sum() + _MIN_PART_GROWTH * frame_length


def _score_shared_part(
    part: _SharedPart,
    models: Sequence[ScoredModel],
    frame_positions: list[IntArray],
    quality_model: QualityModel,
) -> FloatArray:
    """Return (3, models, residues + 1): `_score_residues` of `part` alone; NaN outside it."""
    values = np.full((3, len(models), len(part.has_residue)), np.nan)
    for index in part.model_indices if part.has_residue.any() else ():
        model, positions = models[index], frame_positions[index]
        structure, is_kept = model.structure, part.has_residue[positions]
        is_deleted = part.lacks_atom[positions] & (structure.atom_index >= 0)
        if is_deleted.any() or not is_kept.all():
            xyz = np.where(is_deleted[..., None], np.nan, get_slot_coordinates(structure))
            trimmed = trim_residues(replace_atoms(structure, xyz), is_kept)
            model = rescore_model(model._replace(structure=trimmed), quality_model)
        values[:, index, positions[is_kept]] = _score_residues(model)
    return values


def trim_residues(structure: Structure, is_kept: BoolArray) -> Structure:
    """Return the residues `is_kept` of `structure`, with the assemblies of the remaining chains."""
    chains, chain = np.unique(structure.chain[is_kept], return_inverse=True)
    assemblies = []
    for assembly in structure.assemblies:
        generators = tuple(
            AssemblyGenerator(np.flatnonzero(is_member), generator.operators)
            for generator in assembly.generators
            if (is_member := np.isin(chains, generator.chains)).any()
        )
        if generators:
            assemblies.append(replace(assembly, generators=generators))
    return replace(
        select_residues(structure, is_kept),
        chain=chain.astype(structure.chain.dtype),
        chain_names=tuple(structure.chain_names[index] for index in chains),
        assemblies=tuple(assemblies),
    )
