"""The conversion of intensities to amplitudes."""

import numpy as np
import pytest

from valdb.density.observations import convert_intensities


@pytest.mark.parametrize("is_centric", [False, True])
def test_amplitudes_equal_the_integrated_posterior_mean(is_centric):
    intensities, sigma, mean_intensity = np.array([-25, 0, 5, 40, 900.0]), 10.0, 50.0
    amplitudes = np.linspace(0, 40, 40001)[:, None]
    prior = np.exp(-(amplitudes**2) / (mean_intensity * (1 + is_centric)))
    prior *= 1 if is_centric else amplitudes
    posterior = prior * np.exp(-0.5 * ((amplitudes**2 - intensities) / sigma) ** 2)
    expected = (amplitudes * posterior).sum(axis=0) / posterior.sum(axis=0)
    constants = (np.full(5, value) for value in (sigma, mean_intensity, is_centric))
    np.testing.assert_allclose(convert_intensities(intensities, *constants), expected, rtol=2e-3)
