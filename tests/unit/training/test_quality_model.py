"""Cross-validation of the quality model."""

import numpy as np
import pytest

from valdb.training.dataset import TrainingDataset, TrainingProtein
from valdb.training.quality_model import fit_fold_statistics
from valdb.training.sources import ProteinFamily

pytestmark = pytest.mark.usefixtures("single_blas_thread")


def test_fold_statistics_are_independent_of_held_out_fold(observations, shipped_parameters):
    def fit_statistics(first_rows):
        protein_rows = {"set/a": first_rows, "set/b": np.arange(100, 200)}
        proteins = [
            TrainingProtein(name, observations.structure, "none", None, {"": rows})
            for name, rows in protein_rows.items()
        ]
        families = {"set/a": ProteinFamily("a", 0), "set/b": ProteinFamily("b", 1)}
        fitted = fit_fold_statistics(
            TrainingDataset(proteins, [], [], [], families, {}),
            shipped_parameters.rotamer_library,
            False,
        )
        return [
            np.concatenate([*fitted[fold].potentials, *fitted[fold].profile], None)
            for fold in (0, 1)
        ]

    baseline, changed = fit_statistics(np.arange(50)), fit_statistics(np.arange(50, 100))
    assert np.array_equal(baseline[0], changed[0])
    assert not np.array_equal(baseline[1], changed[1])
