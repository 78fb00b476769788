"""Serialization of chain traces."""

import numpy as np
from atom_lists import build_structure, transform_atoms
from register_shift_models import (
    build_lysozyme_atoms,
)

from valdb.register.trace import ChainTrace, build_chain_traces


def build_trace(shift=0):
    return build_chain_traces(build_structure(build_lysozyme_atoms(shift)))[0]


def test_trace_round_trips_through_three_bytes_per_residue():
    atoms = [
        atom
        for atom in build_lysozyme_atoms()
        if (atom.number, atom.name) != (5, "CA") and not 60 < atom.number < 66
    ]
    structure = build_structure(transform_atoms(atoms, "A", translation=(-900, 9000, 0)))
    (original,) = build_chain_traces(structure)
    restored = ChainTrace.from_bytes(original.letters, original.to_bytes(), 0)
    np.testing.assert_allclose(restored.ca, structure.ca, atol=0.051)
    assert restored.sequence == original.sequence and restored.sequence.count("/") == 1
    assert len(build_trace().to_bytes()) < 3.2 * len(build_trace())
