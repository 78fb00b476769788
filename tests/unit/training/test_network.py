"""The batches and the loss of the quality network."""

import jax
import numpy as np
import pytest

from valdb.qmeanbrane.network import compute_log_odds, run_forward_pass
from valdb.training.batches import BATCH_NODES, build_batch
from valdb.training.network import compute_loss
from valdb.training.samples import Decoy, TrainingSample

pytestmark = pytest.mark.usefixtures("single_blas_thread")


@pytest.fixture(scope="module")
def lddt(network_inputs):
    return np.random.default_rng(0).uniform(0.6, 0.9, len(network_inputs.features))


@pytest.fixture(scope="module")
def batch(network_inputs, shipped_parameters, lddt):
    """Return a batch of a model and of a decoy that is identical to it."""
    rows = np.arange(len(lddt))
    decoy = Decoy("chains", network_inputs, rows, np.ones(len(rows)), np.zeros(len(rows)))
    sample = TrainingSample("set/a", network_inputs, lddt, None, None, [decoy])
    weights = shipped_parameters.networks.network
    return build_batch([(sample, [decoy])], weights, 0, np.random.default_rng(0))


def test_forward_pass_of_batch_equals_that_of_scoring(batch, network_inputs, shipped_parameters):
    weights = shipped_parameters.networks.network
    expected = np.tile(compute_log_odds(weights, network_inputs), 2)
    actual = jax.jit(run_forward_pass)(
        weights, batch.features, batch.geometry_penalties, batch.edges
    )
    np.testing.assert_allclose(actual[: len(expected)], expected, atol=1e-4)


def test_loss_gradient_fits_model_lowers_decoy_and_ignores_padding(batch, lddt):
    gradient = jax.jit(jax.grad(compute_loss))(np.full(BATCH_NODES, 1.1, np.float32), batch)
    model, decoy, padding = np.split(np.asarray(gradient), [len(lddt), 2 * len(lddt)])
    assert np.corrcoef(model, lddt)[0, 1] < -0.99
    assert (decoy > 0).all()
    assert not padding.any()
