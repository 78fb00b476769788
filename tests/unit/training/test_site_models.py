"""Fitting of the sequence profile and the solvation model."""

import numpy as np
import pytest
from scipy.special import expit

from valdb.qmeanbrane import dimensions, network
from valdb.training import potentials
from valdb.training.site_models import (
    SiteDataset,
    SiteExamples,
    collect_site_examples,
    fit_profile,
    fit_solvation,
)

pytestmark = pytest.mark.usefixtures("single_blas_thread")


def test_fit_profile_predicts_rotamer_type_of_training_sites(observations):
    examples = collect_site_examples(
        observations, np.arange(len(observations.structure)), cluster_size=1
    )
    profile = fit_profile(SiteDataset([examples] * 40), seed=0)
    predicted_type = network.run_dense_layers(profile, examples.site_features).argmax(axis=1)
    assert np.mean(predicted_type == examples.rotamer_type) > 0.9


def test_fit_solvation_fits_per_environment_and_pools_for_unobserved_one():
    """One feature separates two amino acids, with slope 0.4 in environment 0 and 0.6 in 1."""
    rng, site_count = np.random.default_rng(0), 400_000
    site_counts = np.zeros((site_count, dimensions.SITE_INPUT_COUNT), np.float32)
    site_counts[:, 0] = rng.normal(5, 2, site_count)
    environment, slopes = rng.integers(2, size=site_count), np.array([0.4, 0.6])
    rotamer_type = rng.random(site_count) < expit(slopes[environment] * (site_counts[:, 0] - 5))
    site_dataset = SiteDataset(
        [SiteExamples(site_counts, environment, rotamer_type.astype(int), np.ones(site_count))]
    )
    tables = fit_solvation(site_dataset, seed=0)
    slope, intercept = (tables[:, row, 1] - tables[:, row, 0] for row in (0, -1))
    np.testing.assert_allclose(slope[:2], slopes, atol=0.04)
    np.testing.assert_allclose(intercept[:2], -5 * slopes, atol=0.2)
    assert slope[0] < slope[2] < slope[1]


def test_background_equals_amino_acid_frequencies(observations):
    rows, counts = np.arange(len(observations.structure)), potentials.allocate_counts()
    potentials.accumulate_counts(counts, observations, np.ones(len(rows)))
    site_dataset = SiteDataset([collect_site_examples(observations, rows, cluster_size=1)] * 10)
    background = potentials.fit_potentials(counts, site_dataset, seed=0).background
    frequencies = np.bincount(observations.structure.residue_type, minlength=20) / len(rows)
    np.testing.assert_allclose(np.exp(background), frequencies, atol=0.005)
