"""Features that describe the site of a residue."""

from dataclasses import replace

import numpy as np
import pytest

from valdb.qmeanbrane.sites import compute_site_features
from valdb.structure.amino_acids import CB

pytestmark = pytest.mark.usefixtures("single_blas_thread")


def test_site_features_are_independent_of_central_side_chain(observations):
    tryptophan = int(np.flatnonzero(observations.structure.residue_name == "TRP")[0])
    structure = observations.structure
    is_side_chain = (structure.atom_residue == tryptophan) & (structure.atom_slot >= CB)
    moved = replace(structure, xyz=structure.xyz + 1.5 * is_side_chain[:, None])
    before, after = (
        compute_site_features(observations),
        compute_site_features(replace(observations, structure=moved)),
    )
    np.testing.assert_allclose(after[tryptophan], before[tryptophan], atol=1e-5)
    assert np.abs(after - before).max() > 0.1
