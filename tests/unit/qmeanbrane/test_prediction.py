"""Prediction of quality from the QMEANBrane terms."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from valdb.qmeanbrane import dimensions, load_model, network, prediction, smoothing
from valdb.qmeanbrane.prediction import predict_quality
from valdb.training.quality_model import fit_linear_weights

pytestmark = pytest.mark.usefixtures("single_blas_thread")


def test_smooth_terms_applies_published_gaussian_and_skips_nan(observations):
    values = np.random.default_rng(0).normal(size=(len(observations.structure), 1))
    values[5] = np.nan
    distance = cdist(observations.structure.ca, observations.structure.ca)
    weight = np.exp(-(distance**2) / (2 * 5.0**2)) * (distance < 15)
    weight[:, 5] = 0
    expected = weight @ np.nan_to_num(values) / weight.sum(axis=1, keepdims=True)
    expected[5] = np.nan
    spatial_mean, _, chain_mean = np.hsplit(
        prediction.smooth_terms(values, observations.smoothers), dimensions.SMOOTHING_SCALE_COUNT
    )
    np.testing.assert_allclose(spatial_mean, expected, atol=1e-5)
    np.testing.assert_allclose(chain_mean, 0 * values + np.nanmean(values), atol=1e-5)


def test_sequence_smoother_stays_within_array_and_segments():
    smoother = smoothing.build_sequence_smoother(np.array([0, 2, 3, 4, 6]))
    smoothed = smoother.smooth(np.array([[1.0], [2], [2], [2], [3]]))
    assert smoother.neighbor.max() == 4
    np.testing.assert_allclose(smoothed[:, 0], [1, 2, 2, 2, 3], rtol=1e-6)


def test_linear_model_uses_reduced_weights_for_missing_term():
    rng = np.random.default_rng(0)
    terms = rng.normal(3, 1, (100_000, dimensions.SMOOTHING_SCALE_COUNT * 5))
    types, environment = rng.integers(2, size=len(terms)), np.zeros(len(terms), int)
    lddt = 0.2 + np.where(types, 0.05, 0.01) * terms[:, 0] + 0.05 * terms[:, 3]
    weights = fit_linear_weights(
        terms, environment, types, lddt, np.ones(len(terms)), environment_count=1
    )
    np.testing.assert_allclose(
        prediction.predict_with_linear_model(weights, terms, environment, types), lddt, atol=2e-3
    )
    terms[:, 3::5] = np.nan
    assert prediction.predict_with_linear_model(
        weights, terms, environment, types
    ).mean() == pytest.approx(lddt.mean(), abs=1e-3)


def test_paper_model_is_weighted_sum_of_five_smoothed_terms(observations, shipped_parameters):
    structure, (terms, scores) = (
        observations.structure,
        predict_quality(observations, load_model("paper"), np.zeros(1)),
    )
    residue, types = structure.atom_residue, structure.residue_type
    is_neighbor = (cdist(structure.xyz, structure.xyz) < 5) & (residue[:, None] != residue)
    atom_type = dimensions.ATOM_TYPE[types[residue], structure.atom_slot]
    cells = observations.environment[residue], atom_type, np.minimum(is_neighbor.sum(axis=1), 32)
    solvation = np.bincount(residue, shipped_parameters.potentials.crowding[cells]) / np.bincount(
        residue
    )
    np.testing.assert_allclose(terms[:, 2], solvation, atol=1e-4)

    distance = cdist(structure.ca, structure.ca)
    weight = np.exp(-(distance**2) / (2 * 5.0**2)) * (distance < 15)
    smoothed = weight @ np.nan_to_num(terms) / (weight @ np.isfinite(terms))
    weights, has_all_terms = shipped_parameters.paper[0, types, -1], np.isfinite(terms).all(axis=1)
    expected = np.clip((smoothed * weights[:, :5]).sum(axis=1) + weights[:, 5], 0, 1)
    np.testing.assert_allclose(scores[has_all_terms], expected[has_all_terms], atol=1e-4)


@pytest.mark.parametrize("penalty_index", range(0, dimensions.GEOMETRY_PENALTY_COUNT, 3))
def test_geometry_penalty_lowers_score_of_every_residue(
    network_inputs, shipped_parameters, penalty_index
):
    penalized_inputs = network_inputs._replace(
        geometry_penalties=network_inputs.geometry_penalties
        + np.eye(dimensions.GEOMETRY_PENALTY_COUNT, dtype=np.float32)[penalty_index]
    )
    before, after = (
        network.predict_with_network(shipped_parameters.networks.network, inputs)
        for inputs in (network_inputs, penalized_inputs)
    )
    assert (after < before).all()
