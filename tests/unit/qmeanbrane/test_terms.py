"""QMEANBrane terms, compared with a direct recomputation."""

import numpy as np
import pytest
from atom_interactions import find_atom_interactions
from scipy.spatial.distance import cdist
from scipy.special import softmax

from valdb.qmeanbrane import dimensions
from valdb.qmeanbrane.sites import compute_site_features
from valdb.qmeanbrane.terms import compute_terms

pytestmark = pytest.mark.usefixtures("single_blas_thread")


def test_all_atom_term_is_mean_over_residue_interactions(observations, shipped_parameters):
    atom, cells = find_atom_interactions(observations)
    residue = observations.structure.atom_residue[atom]
    scores = shipped_parameters.potentials.all_atom[cells] * dimensions.PAIR_SCORE_UNIT
    expected = np.bincount(residue, scores) / np.bincount(residue)
    np.testing.assert_allclose(
        compute_terms(observations, shipped_parameters.potentials).values[:, 0], expected, atol=1e-4
    )


def test_cbeta_term_is_mean_over_partners_within_9_angstroms(observations, shipped_parameters):
    types, distance = (
        observations.structure.residue_type,
        cdist(observations.cbeta, observations.cbeta),
    )
    rows = np.arange(len(types))
    i, j = np.nonzero((distance < 9) & (abs(rows[:, None] - rows) >= 4))
    cells = observations.environment[i], types[i], types[j], (2 * distance[i, j]).astype(int)
    scores = shipped_parameters.potentials.cbeta[cells] * dimensions.PAIR_SCORE_UNIT
    expected = [scores[i == row].mean() if row in i else np.nan for row in rows]
    np.testing.assert_allclose(
        compute_terms(observations, shipped_parameters.potentials).values[:, 1], expected, atol=1e-4
    )


def test_solvation_term_is_log_odds_of_amino_acid_at_site(observations, shipped_parameters):
    tables, site_counts = (
        shipped_parameters.potentials.solvation,
        compute_site_features(observations)[:, : dimensions.SOLVATION_INPUT_COUNT],
    )
    expected = []
    for row, environment, residue_type in zip(
        site_counts, observations.environment, observations.structure.residue_type, strict=True
    ):
        well_probabilities = softmax(np.append(row, 1) @ tables[environment]).reshape(
            dimensions.CHI1_WELL_COUNT, -1
        )
        expected.append(
            -np.log(
                well_probabilities[:, residue_type].sum()
                / np.exp(shipped_parameters.potentials.background[residue_type])
            )
        )
    solvation = compute_terms(observations, shipped_parameters.potentials).values[:, 2]
    np.testing.assert_allclose(solvation, np.clip(expected, -4, 2.5), atol=1e-3)
