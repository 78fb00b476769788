"""The shared gradient descent loop."""

from itertools import repeat

import numpy as np

from valdb.training.optimizers import minimize_loss


def test_minimize_loss_finds_minimum_and_returns_numpy_arrays():
    def compute_loss(weights, target):
        return ((weights[0] - target) ** 2).sum()

    target = np.array([0.5, -0.25])
    (fitted,) = minimize_loss(compute_loss, (np.zeros(2),), repeat(target), 300, 0.05)
    assert type(fitted) is np.ndarray
    assert fitted.dtype == np.float32
    np.testing.assert_allclose(fitted, target, atol=0.01)
