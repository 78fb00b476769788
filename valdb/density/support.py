"""Classify the density of each residue as clear or poor, relative to that of its surroundings.

The surroundings stand for the local resolution: a residue is not poor because its domain is
blurred.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from valdb.density.fit import DensityFit, ResidueScores
from valdb.density.residue_parts import find_heavy_atoms, score_residue_parts
from valdb.structure.arrays import BoolArray, FloatArray
from valdb.structure.atomic_model import AtomicModel, ComponentType

LOCAL_RESIDUE_COUNT = 24  # about the residues within 10 Å
# Under these, an atom adds too little to the calculated map for RSCC to test it.
_MIN_TESTED_OCCUPANCY, _MIN_TESTED_CONFORMER_OCCUPANCY = 0.5, 0.1


class FitCriteria(NamedTuple):
    """The thresholds for one score."""

    title: str
    min_clear: float
    max_poor: float
    """A polymer is poor under this value, where it is also `min_deficit` under its local level."""
    min_deficit: float
    max_poor_ligand: float
    """A ligand is poor under this value, whatever the local level."""
    max_clear_resolution: float  # Å


# 0.55 is the expected Q-score at 2.8 Å, where the χ angles of most side chains are resolved.
# Beyond 4 Å, only noise reaches it.
Q_SCORE_CRITERIA = FitCriteria("Q-score", 0.55, 0.45, 0.3, 0.25, 4.0)
# 0.8 is wwPDB's limit for a poor fit. Beyond 3 Å, model phases reproduce a wrong side chain.
RSCC_CRITERIA = FitCriteria("RSCC", 0.9, 0.8, 0.15, 0.8, 3.0)


@dataclass(frozen=True, eq=False)
class PartSupport:
    """The fit of one part of each residue. Arrays have one value per residue of the model."""

    score: FloatArray
    local_level: FloatArray
    """The median score of the nearest polymer residues."""
    is_poor: BoolArray
    is_clear: BoolArray

    def to_column(self) -> FloatArray:
        """Return 1 for clear density, 0 for poor density and NaN otherwise."""
        return np.select([self.is_poor, self.is_clear], [0, 1], np.nan).astype(np.float32)


@dataclass(frozen=True, eq=False)
class ModelSupport:
    criteria: FitCriteria
    centers: FloatArray  # (residues, 3)
    is_polymer: BoolArray
    main: PartSupport
    """The backbone of an amino acid, and the whole of any other residue."""
    side_chain: PartSupport
    is_blurred: BoolArray
    """Whether a polymer residue and its surroundings are poor for this model."""


def classify_support(model: AtomicModel, fit: DensityFit) -> ModelSupport:
    """Return where `fit` is clear and where it is poor, for each residue of `model`."""
    scores: ResidueScores = fit.q_score or fit.rscc
    if fit.is_displaced:
        scores = ResidueScores(*np.full(np.shape(scores), np.nan))
    criteria = Q_SCORE_CRITERIA if fit.q_score else RSCC_CRITERIA
    is_amino_acid = model.residue_type == ComponentType.AMINO_ACID
    is_polymer = is_amino_acid | (model.residue_type == ComponentType.NUCLEOTIDE)
    centers = _compute_residue_centers(model)
    can_confirm = fit.resolution <= criteria.max_clear_resolution and not fit.is_detwinned

    untested_counts = _count_untested_atoms(model, fit)

    def classify_part(score: FloatArray, untested_count: FloatArray) -> PartSupport:
        level = _compute_local_level(centers, score, is_polymer)
        is_poor = (score < criteria.max_poor) & (score < level - criteria.min_deficit)
        is_poor |= ~is_polymer & (score < criteria.max_poor_ligand)
        is_clear = (score >= criteria.min_clear) & ~(score < level - criteria.min_deficit / 2)
        return PartSupport(score, level, is_poor, is_clear & can_confirm & (untested_count == 0))

    def select_main_part(values: ResidueScores) -> FloatArray:
        return np.where(is_amino_acid, values.backbone, values.whole)

    main = classify_part(select_main_part(scores), select_main_part(untested_counts))
    side_chain = classify_part(scores.side_chain, untested_counts.side_chain)
    is_scored = is_polymer & np.isfinite(main.score)
    best_level = np.quantile(main.local_level[is_scored], 0.75) if is_scored.any() else np.nan
    blur_limit = np.minimum(criteria.max_poor, best_level - criteria.min_deficit * 2 / 3)
    is_blurred = is_scored & (np.maximum(main.score, main.local_level) < blur_limit)
    return ModelSupport(criteria, centers, is_polymer, main, side_chain, is_blurred)


def _count_untested_atoms(model: AtomicModel, fit: DensityFit) -> ResidueScores:
    """Return the number of atoms in each part whose position does not affect its score."""
    atoms = find_heavy_atoms(model)
    limit = np.where(model.altloc == b"", _MIN_TESTED_OCCUPANCY, _MIN_TESTED_CONFORMER_OCCUPANCY)
    is_untested = (model.effective_occupancy < limit)[atoms] & (fit.q_score is None)
    return score_residue_parts(
        model, atoms, lambda group, count: np.bincount(group, is_untested, count).astype(float)
    )


def _compute_residue_centers(model: AtomicModel) -> FloatArray:
    starts = np.searchsorted(model.residue_index, np.arange(len(model.residue_type)))
    centers: FloatArray = np.add.reduceat(model.xyz, starts)
    return centers / np.diff(starts, append=len(model))[:, None]


def _compute_local_level(
    centers: FloatArray, score: FloatArray, is_polymer: BoolArray
) -> FloatArray:
    """Return the median `score` of the polymer residues nearest to each scored residue."""
    is_scored = np.isfinite(score) & np.isfinite(centers).all(axis=1)
    references = np.flatnonzero(is_scored & is_polymer)
    level = np.full(len(score), np.nan)
    if len(references):
        ranks = np.arange(min(LOCAL_RESIDUE_COUNT, len(references))) + 1
        _, nearest = KDTree(centers[references]).query(centers[is_scored], ranks)
        level[is_scored] = np.median(score[references][nearest], axis=1)
    return level
