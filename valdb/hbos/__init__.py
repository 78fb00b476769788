"""The histogram-based outlier score (HBOS) of Chen & He (2018)."""

from valdb.checks.declarations import ANOMALY_CUTOFF
from valdb.hbos.reference import HbosReference, shipped_reference
from valdb.hbos.scoring import CUTOFFS, HbosScores, score
from valdb.structure.features import FEATURES, UNSCORED_REASONS, ResidueFeatures, measure

__all__ = [
    "ANOMALY_CUTOFF",
    "CUTOFFS",
    "FEATURES",
    "UNSCORED_REASONS",
    "HbosReference",
    "HbosScores",
    "ResidueFeatures",
    "measure",
    "score",
    "shipped_reference",
]
