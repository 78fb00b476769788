"""Detection of chains whose coordinates were copied from another entry."""

from dataclasses import replace

import numpy as np
import pytest
from atom_lists import build_structure, transform_atoms
from register_shift_models import apply_affine_distortion, build_lysozyme_atoms
from scipy.spatial.transform import Rotation

from valdb.register.coordinate_copies import is_independent
from valdb.register.trace import build_chain_traces

ROTATION = Rotation.from_rotvec([1, 2, 3]).as_matrix()


def add_noise(atoms, sigma):
    generator = np.random.default_rng(0)
    return [replace(atom, xyz=atom.xyz + generator.normal(0, sigma, 3)) for atom in atoms]


EDITS = {
    "identical": lambda atoms: atoms,
    "transformed and renamed": lambda atoms: transform_atoms(atoms, "Z", ROTATION, (50, 0, 9)),
    "renumbered": lambda atoms: [replace(atom, number=atom.number + 500) for atom in atoms],
    "trimmed": lambda atoms: [
        atom for atom in atoms if atom.number > 20 and not 60 < atom.number < 75
    ],
    "missing CA": lambda atoms: [atom for atom in atoms if (atom.number, atom.name) != (5, "CA")],
    "with noise": lambda atoms: add_noise(atoms, 0.3),
    "rebuilt helix": lambda atoms: [
        replace(atom, xyz=atom.xyz + 3 * (88 < atom.number < 99)) for atom in atoms
    ],
}


def build_traces(atoms):
    return tuple(build_chain_traces(build_structure(atoms)))


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_edited_copy_is_not_independent(edit):
    (original,), (copy,) = (
        build_traces(build_lysozyme_atoms()),
        build_traces(edit(build_lysozyme_atoms())),
    )
    assert not is_independent(copy, (original,))
    assert not is_independent(original, (copy,))
    assert is_independent(copy, build_traces(apply_affine_distortion(build_lysozyme_atoms())))


def test_copy_of_any_chain_of_the_entry_is_not_independent():
    entry_traces = build_traces(
        apply_affine_distortion(build_lysozyme_atoms())
        + transform_atoms(build_lysozyme_atoms(), "B", translation=80)
    )
    assert not is_independent(*build_traces(build_lysozyme_atoms()), entry_traces)


def test_chain_below_minimum_length_is_not_independent():
    (peptide,) = build_traces(build_lysozyme_atoms(keep=range(1, 20)))
    assert not is_independent(
        peptide, build_traces(apply_affine_distortion(build_lysozyme_atoms()))
    )
