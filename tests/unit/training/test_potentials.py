"""Fitting of the statistical potentials, compared with their formulas."""

import numpy as np
import pytest
from atom_interactions import find_atom_interactions

from valdb.qmeanbrane import dimensions
from valdb.structure.amino_acids import ONE_LETTER_CODES
from valdb.training import potentials

pytestmark = pytest.mark.usefixtures("single_blas_thread")


def test_membrane_protein_adds_counts_only_to_membrane_tables(observations):
    counts, expected = potentials.allocate_counts(), potentials.allocate_counts().all_atom
    potentials.accumulate_counts(counts, observations, np.full(len(observations.structure), 0.25))
    np.add.at(expected, find_atom_interactions(observations)[1], 0.25)
    expected[0] = 0
    assert np.abs(counts.all_atom - expected).sum() < 1e-5 * expected.sum()
    assert not counts.torsion.any()


def test_compute_odds_applies_sippl_correction():
    counts = np.array([[30.0, 10.0], [10.0, 50.0]])
    frequency_ratio = (30 / 40) / (40 / 100)
    assert potentials.compute_odds(counts, 1, 0.02)[0, 0] == pytest.approx(
        (1 + 0.8 * frequency_ratio) / (1 + 0.8)
    )


def test_hybrid_scores_range_from_soluble_to_membrane_with_data_count():
    soluble, membrane = np.array([[9e3, 1e3], [1e3, 9e3]]), np.array([[1e8, 3e8], [3e8, 1e8]])
    scores = potentials.compute_hybrid_scores(np.stack([soluble, 0 * soluble, membrane]))
    np.testing.assert_allclose(scores[1], scores[0])
    np.testing.assert_allclose(scores[2, 0], -np.log([0.5, 1.5]), atol=1e-3)


def test_unobserved_distance_gets_max_potential_score():
    assert potentials.compute_hybrid_scores(np.array([[[0.0, 50.0]]]))[0, 0, 0] == pytest.approx(
        dimensions.MAX_POTENTIAL_SCORE
    )


def test_glycine_and_proline_have_separate_torsion_groups(shipped_parameters):
    _, central, following = shipped_parameters.potentials.torsion_groups
    for groups, letter in ((central, "G"), (central, "P"), (following, "P")):
        assert np.count_nonzero(groups == groups[ONE_LETTER_CODES.index(letter)]) == 1


def test_torsion_scores_penalize_angles_rare_for_all_amino_acids():
    counts = np.full((2, dimensions.ANGLE_BINS, dimensions.ANGLE_BINS), 10.0)
    counts[:, :9] = 30
    scores, published = potentials.compute_torsion_scores(counts)
    np.testing.assert_allclose(published, 0, atol=1e-3)
    np.testing.assert_allclose(scores[:, 4], -np.log(1.5), atol=1e-3)
    np.testing.assert_allclose(scores[:, 13], -np.log(0.5), atol=1e-3)
