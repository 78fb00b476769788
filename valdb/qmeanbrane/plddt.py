"""The combination of the quality score with a predictor's own pLDDT, by a logistic model."""

import numpy as np

from valdb.qmeanbrane.network import apply_linear_layer, compute_logistic
from valdb.qmeanbrane.parameters import PlddtWeights
from valdb.qmeanbrane.prediction import smooth_terms
from valdb.qmeanbrane.smoothing import build_chain_smoother, build_sequence_smoother
from valdb.structure.arrays import FloatArray, IntArray

_MIN_PROBABILITY, _MAX_PROBABILITY = 0.05, 0.99  # keep the log odds finite


def combine_with_plddt(
    weights: PlddtWeights,
    quality: FloatArray,
    plddt: FloatArray,
    segment_index: IntArray,
    chain: IntArray,
) -> FloatArray:
    """Return each residue's predicted lDDT from `quality` and `plddt`; NaN where either is NaN."""
    position = np.arange(len(quality)) + segment_index  # skips a position at each break
    features = compute_plddt_features(quality, plddt, position, chain)
    return compute_logistic(apply_linear_layer(features, weights.plddt)[:, 0])


def compute_plddt_features(
    quality: FloatArray, plddt: FloatArray, sequence_position: IntArray, chain: IntArray
) -> FloatArray:
    """Return (residues, PLDDT_INPUT_COUNT) features of `quality`, and of `plddt` from 0 to 100.

    These are both log odds, their means along the sequence and over the chain, and both values.
    """
    values = np.column_stack([quality, plddt / 100]).clip(_MIN_PROBABILITY, _MAX_PROBABILITY)
    log_odds = np.log(values / (1 - values))
    smoothers = build_sequence_smoother(sequence_position), build_chain_smoother(chain)
    return np.hstack([log_odds, smooth_terms(log_odds, smoothers), values], dtype=np.float32)
