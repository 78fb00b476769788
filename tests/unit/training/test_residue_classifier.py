"""Simulated maps, and the examples and loss of the residue classifier."""

import numpy as np
import optax
import pytest

import valdb
from valdb.density.residue_classifier import compute_likelihood_ratios, load_classifier
from valdb.structure.structure import select_residues
from valdb.training.residue_classifier import initialize_layers, sample_examples, train_classifier
from valdb.training.simulated_maps import reduce_resolution, simulate_map


@pytest.fixture(scope="module")
def lysozyme(examples_directory):
    structure = valdb.read(examples_directory / "1dpx.pdb")
    return select_residues(structure, ~structure.lacks_backbone)


@pytest.fixture(scope="module")
def grid(lysozyme):
    return simulate_map(lysozyme, 2.5, np.random.default_rng(0))


def compute_mean_log_ratio(structure, grid, classifier):
    ratios = compute_likelihood_ratios(structure, grid, classifier)
    return np.log(ratios[np.arange(len(structure)), structure.residue_type]).mean()


def test_simulated_map_shows_residue_types_until_its_resolution_is_cut(lysozyme, grid):
    blurred = reduce_resolution(grid, 8.0, np.random.default_rng(0))
    assert compute_mean_log_ratio(lysozyme, grid, load_classifier()) > 1.5
    assert compute_mean_log_ratio(lysozyme, blurred, load_classifier()) < 0.7


def test_examples_are_labelled_with_type_and_chi1_well(lysozyme, grid):
    examples = sample_examples(lysozyme, grid, 0.2, np.random.default_rng(0))
    np.testing.assert_array_equal(examples.labels.any(axis=2).argmax(1), lysozyme.residue_type)
    has_no_chi = np.isin(lysozyme.residue_name, ["ALA", "GLY"])
    np.testing.assert_array_equal(examples.labels.sum(axis=(1, 2)), np.where(has_no_chi, 3, 1))


def test_training_fits_its_examples(lysozyme, grid, tmp_path, monkeypatch):
    # Muon takes seconds to compile.
    monkeypatch.setattr("valdb.training.residue_classifier.MUON", optax.sgd(1.0))
    rng = np.random.default_rng(0)
    examples = sample_examples(lysozyme, grid, 0.0, rng)
    first, *_, last = initialize_layers(rng)
    train_classifier([first, last], [(examples, 1)], 12, 0.5, rng).save(tmp_path / "weights.npz")
    assert compute_mean_log_ratio(lysozyme, grid, load_classifier(tmp_path / "weights.npz")) > 1
