"""Suite names, for the cluster means of Richardson et al. (2008) and for outliers."""

import numpy as np
import pytest

from valdb.stereochemistry.rna_suites import _MEANS, _NAMES, OUTLIER_SUITE, assign_suites

A_FORM = np.array([81.0, 212, 289, 295, 174, 54, 81])  # δ, ε, ζ, α, β, γ, δ


def assign_edited_suite(index, degrees):
    torsions = A_FORM.copy()
    torsions[index] = degrees
    return assign_suites(torsions[None]).item()


def test_assign_suites_returns_cluster_name_for_its_mean():
    assert len(set(_NAMES)) == 54
    assert assign_suites(_MEANS).tolist() == _NAMES


@pytest.mark.parametrize(("beta", "expected"), [(174, "1a"), (200, "1a"), (215, "1m")])
def test_boundary_is_nearer_to_satellite_than_to_dominant_cluster(beta, expected):
    assert assign_edited_suite(4, beta) == expected


@pytest.mark.parametrize(
    ("index", "degrees"), [(0, 115), (1, 140), (2, 350), (3, 10), (4, 30), (5, 120), (6, 115)]
)
def test_torsion_outside_allowed_range_is_outlier(index, degrees):
    assert assign_edited_suite(index, degrees) == OUTLIER_SUITE


def test_incomplete_suite_has_no_name():
    assert assign_edited_suite(2, np.nan) == ""
