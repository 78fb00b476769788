"""A sequence profile predicted from structure, by a network trained on experimental structures.

In a register shift, residues a few positions away fit the sites better than the modeled ones.
"""

import numpy as np

from valdb.qmeanbrane.dimensions import AMINO_ACID_COUNT
from valdb.qmeanbrane.network import apply_linear_layer, apply_relu, run_dense_layers
from valdb.qmeanbrane.observations import Observations
from valdb.qmeanbrane.parameters import ProfileWeights
from valdb.qmeanbrane.sites import (
    HYDROPATHY,
    SIDE_CHAIN_COLUMNS,
    assign_rotamer_types,
    compute_softmax,
    sum_over_wells,
)
from valdb.structure.arrays import FloatArray

_REGISTER_SHIFTS = np.array([-4, -3, -2, -1, 1, 2, 3, 4])
_MAX_LOG_ODDS = 4.0


def compute_profile_features(
    observations: Observations, sites: FloatArray, profile: ProfileWeights, background: FloatArray
) -> FloatArray:
    """Return (residues, 14) features: seven with neighboring side chains, seven without."""
    # Both passes share the first layer's sum over the other columns.
    first, *other_layers = profile
    backbone_weights = np.delete(first, SIDE_CHAIN_COLUMNS, axis=0)
    backbone = apply_linear_layer(np.delete(sites, SIDE_CHAIN_COLUMNS, axis=1), backbone_weights)
    side_chains = sites[:, SIDE_CHAIN_COLUMNS] @ first[SIDE_CHAIN_COLUMNS]
    logits = (
        run_dense_layers(other_layers, apply_relu(sums))
        for sums in (backbone + side_chains, backbone)
    )
    return np.hstack(
        [
            _derive_profile_features(observations, compute_softmax(part), background)
            for part in logits
        ]
    )


def _derive_profile_features(
    observations: Observations, joint: FloatArray, background: FloatArray
) -> FloatArray:
    """Return (residues, 7) sequence-fit features from the rotamer type probabilities `joint`."""
    rows = np.arange(len(joint))
    types = observations.lookup_type
    rotamer_type = assign_rotamer_types(observations)
    probability = sum_over_wells(joint)
    log_probability = np.log(probability)
    misfit = np.clip(background - log_probability, -_MAX_LOG_ODDS, _MAX_LOG_ODDS)

    shifted, position = rows[:, None] + _REGISTER_SHIFTS, observations.sequence_position
    is_continuous = position.take(shifted, mode="clip") - position[:, None] == _REGISTER_SHIFTS
    modeled_misfit = misfit[rows, types]
    gain = (
        modeled_misfit[:, None] - misfit[rows[:, None], types.take(shifted, mode="clip")]
    ) * is_continuous
    local_gain = observations.sequence_smoother.smooth(gain)
    columns = [
        modeled_misfit,
        gain.mean(axis=1),
        local_gain.max(axis=1),
        observations.sequence_smoother.smooth(
            observations.sequence_smoother.smooth(local_gain)
        ).max(axis=1),
        probability @ HYDROPATHY[:AMINO_ACID_COUNT],
        (probability * log_probability).sum(axis=1),
        np.minimum(log_probability[rows, types] - np.log(joint[rows, rotamer_type]), _MAX_LOG_ODDS),
    ]
    features: FloatArray = (
        np.column_stack(columns).astype(np.float32) * observations.is_standard[:, None]
    )
    return features
