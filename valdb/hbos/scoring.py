"""The HBOS score of each residue, and the per-entry counts that archive statistics sum."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from valdb.checks.declarations import ANOMALY_CUTOFF, BINS_PER_SCORE_UNIT
from valdb.hbos.reference import HbosReference
from valdb.structure.amino_acids import RESIDUE_TYPES
from valdb.structure.arrays import BoolArray, FloatArray
from valdb.structure.features import FEATURES, ResidueFeatures

# Chen & He (2018), section 2 and Table 1.
MIN_DENSITY = 0.001
MAX_TERM = 5.0
CUTOFFS = (8, 9, 10)

_UPPER_BIN_EDGES = (
    np.arange(len(FEATURES) * MAX_TERM * BINS_PER_SCORE_UNIT + 1) / BINS_PER_SCORE_UNIT
)


@dataclass(frozen=True, eq=False)
class HbosScores:
    """The five terms and their sum, for each row of `features`."""

    features: ResidueFeatures
    terms: FloatArray  # (rows, 5)
    total: FloatArray  # (rows,)


def compute_outlier_terms(density: FloatArray) -> FloatArray:
    """Return one HBOS term per peak-normalized `density` value (Chen & He 2018, eq. 1)."""
    is_rare = density < MIN_DENSITY
    return np.where(is_rare, MAX_TERM, np.log10(1 / np.where(is_rare, 1.0, density)))


def score(features: ResidueFeatures, reference: HbosReference) -> HbosScores:
    """Return the HBOS score of each row of `features` under the histograms of `reference`.

    `terms` has shape (rows, 5); each is 0 at the modal value and `MAX_TERM` for a rare value.
    `total` is their sum, from 0 to 25 (Chen & He 2018, eq. 1).
    """
    terms = compute_outlier_terms(reference.lookup_density(features))
    return HbosScores(features, terms.astype(np.float32), terms.sum(axis=1).astype(np.float32))


def summarize_scores(scores: HbosScores, is_selected: BoolArray) -> dict[str, Any]:
    """Return the `hbos_summaries` counts for the rows of `scores` where `is_selected` is true.

    `histogram[k]` counts the scores in ((k - 1) / 10, k / 10], and `above[k]` those over k / 10.
    """
    total, residue_types = scores.total[is_selected], scores.features.residue_type
    is_anomaly = is_selected & (scores.total > ANOMALY_CUTOFF)
    histogram = np.bincount(np.searchsorted(_UPPER_BIN_EDGES, total))
    return {
        "scored": len(total),
        **{f"over_{cutoff}": int(np.count_nonzero(total > cutoff)) for cutoff in CUTOFFS},
        "above": len(total) - np.cumsum(histogram),
        "histogram": histogram,
        "scored_by_type": np.bincount(residue_types[is_selected], minlength=len(RESIDUE_TYPES)),
        "anomalies_by_type": np.bincount(residue_types[is_anomaly], minlength=len(RESIDUE_TYPES)),
        "anomalies_by_feature": (scores.terms[is_anomaly] == MAX_TERM).sum(axis=0),
    }
