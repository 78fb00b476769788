"""The atoms gathered around each residue, compared with brute force."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from valdb.structure.contacts import CROWDING_RADIUS, compute_contacts
from valdb.structure.neighborhoods import gather_neighborhood, group_atoms, prepare_search
from valdb.structure.neighbors import CoincidentAtomsError


@pytest.fixture(scope="module")
def distorted(lysozyme):
    """Lysozyme far from the origin, with one atom across the protein and one outside it."""
    xyz = lysozyme.xyz.copy()
    xyz[100], xyz[500] = xyz[900] + 1, xyz[500] + 5000
    return replace(lysozyme, xyz=xyz + 90_000)


def test_neighborhood_has_every_atom_within_cutoff(distorted):
    groups, atom_count = group_atoms(distorted), len(distorted.xyz)
    tag = np.where(np.arange(atom_count) % 7, np.arange(atom_count), -1)
    search, is_near = prepare_search(groups, tag, 6), cdist(distorted.xyz, distorted.xyz) < 6
    for group, center in enumerate(groups.center):
        count = gather_neighborhood(search, group, group, group + 1)
        atoms, own = search.tag[:count], slice(*groups.start[group : group + 2])
        is_allowed = tag >= 0
        is_allowed[own] = False
        assert is_allowed[atoms].all()
        assert len(set(atoms)) == count
        assert set(np.flatnonzero(is_near[own].any(axis=0) & is_allowed)) <= set(atoms)
        np.testing.assert_allclose(
            search.xyz[:, :count].T, distorted.xyz[atoms] - center, atol=1e-5
        )


def test_contact_counts_match_brute_force(distorted):
    is_near = cdist(distorted.xyz, distorted.xyz) < CROWDING_RADIUS
    is_near &= distorted.atom_residue != distorted.atom_residue[:, None]
    assert (compute_contacts(distorted).neighbor_count == is_near.sum(axis=1)).all()


def test_group_atoms_rejects_superimposed_atoms(lysozyme):
    with pytest.raises(CoincidentAtomsError, match=r"superimposed near \(0, 0, 0\)"):
        group_atoms(replace(lysozyme, xyz=0 * lysozyme.xyz))
