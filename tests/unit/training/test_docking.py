"""Docking decoys and the true lDDT of an interface."""

from dataclasses import replace

import numpy as np
import pytest
from atom_lists import build_structure
from lysozyme_dimer import read_domain_atoms
from scipy.spatial.distance import cdist

from valdb.structure.structure import get_slot_coordinates
from valdb.training import docking


@pytest.fixture(scope="module")
def dimer(examples_directory):
    first, second = read_domain_atoms(examples_directory)
    return build_structure(first + second)


def test_interface_lddt_equals_definition(dimer):
    is_second = dimer.chain[dimer.atom_residue] == 1
    moved = replace(dimer, xyz=dimer.xyz + np.outer(is_second, [1.5, 0, 0]))
    reference, model = (cdist(xyz[~is_second], xyz[is_second]) for xyz in (dimer.xyz, moved.xyz))
    deviation = np.abs(model - reference)[reference < 10]
    expected = np.mean([deviation < threshold for threshold in (0.5, 1, 2, 4)])
    actual = docking.compute_interface_lddt(moved, get_slot_coordinates(dimer))
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(4))
def test_dock_elsewhere_makes_contact_at_another_site(dimer, rotamer_library, seed):
    decoy = docking.dock_elsewhere(dimer, rotamer_library, np.random.default_rng(seed))
    is_second = decoy.chain[decoy.atom_residue] == 1
    assert cdist(decoy.xyz[~is_second], decoy.xyz[is_second]).min() < 5.5
    np.testing.assert_allclose(decoy.ca[decoy.chain == 0], dimer.ca[dimer.chain == 0])
    assert docking.compute_interface_lddt(decoy, get_slot_coordinates(dimer)) < 0.3
