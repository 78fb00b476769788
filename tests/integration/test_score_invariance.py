"""Invariance of HBOS and QMEANBrane scores to coordinate frame, numbering, order and format."""

import os
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import PurePath

import numpy as np
import pytest
from format_variants import (
    add_hydrogens,
    build_waters,
    format_mmcif,
    format_pdb,
    load_clean_atoms,
    replace_atom_fields,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import valdb
from valdb.formats.reading import parse_structure


def compute_scores(text):
    """Return (residues, 2) HBOS and QMEANBrane scores of the file `text`, sorted by chain."""
    residues = valdb.assess(parse_structure(text.encode(), PurePath("model"))).residues
    residues.sort(key=lambda residue: residue.chain)
    return np.array([(residue.hbos, residue.qmeanbrane) for residue in residues], float)


@cache
def compute_baseline_scores():
    scores = compute_scores(format_pdb(load_clean_atoms()))
    assert np.isfinite(scores).sum(axis=0).min() > 150
    return scores


def apply_rigid_motion(atoms, rng):
    xyz = Rotation.random(rng=rng).apply([atom.xyz for atom in atoms]) + rng.uniform(-5e3, 5e3, 3)
    return [replace(atom, xyz=tuple(position)) for atom, position in zip(atoms, xyz, strict=True)]


def renumber_residues(atoms, rng):
    numbers = rng.integers(-900, 9000) + rng.integers(1, 5, 200).cumsum()
    return replace_atom_fields(atoms, number=lambda atom: numbers[atom.number])


def shuffle_within_residues(atoms, rng):
    return sorted(atoms, key=lambda atom: (atom.chain, atom.number, rng.random()))


def shuffle_atoms(atoms, rng):
    return [atoms[index] for index in rng.permutation(len(atoms))]


EDITS = [
    renumber_residues,
    shuffle_within_residues,
    shuffle_atoms,
    lambda atoms, rng: sorted(atoms, key=lambda atom: atom.chain, reverse=True),
    lambda atoms, rng: add_hydrogens(atoms, rng.choice(["H", "D"])),
    lambda atoms, rng: [*atoms, *build_waters(rng.integers(1, 300))],
]
SEEDS = st.integers(0, 2**32)


@pytest.mark.parametrize("format_atoms", [format_pdb, format_mmcif])
@given(seed=SEEDS, edit_indices=st.sets(st.sampled_from(range(len(EDITS))), min_size=1))
@settings(max_examples=12)
def test_scores_are_invariant_to_order_numbering_hydrogens_waters_and_format(
    format_atoms, seed, edit_indices
):
    atoms, rng = list(load_clean_atoms()), np.random.default_rng(seed)
    for edit_index in sorted(edit_indices):
        atoms = EDITS[edit_index](atoms, rng)
    np.testing.assert_allclose(
        compute_scores(format_atoms(atoms)), compute_baseline_scores(), rtol=0, atol=1e-5
    )


@given(seed=SEEDS)
@settings(max_examples=6)
def test_scores_are_invariant_to_rigid_motion(seed):
    """Coordinates have 9 decimals, because rounding to 3 would displace the atoms."""
    text = format_mmcif(
        apply_rigid_motion(load_clean_atoms(), np.random.default_rng(seed)), decimals=9
    )
    np.testing.assert_allclose(compute_scores(text), compute_baseline_scores(), rtol=0, atol=1e-5)


def test_freshly_compiled_and_cached_kernels_give_identical_results(examples_directory, tmp_path):
    """A difference in the last bit can change the membrane placement of a poor model."""
    code = """
import sys, valdb, valdb.membrane, valdb.qmeanbrane as q
structure = valdb.read(sys.argv[1])
membrane = valdb.membrane.locate(structure)
print(membrane.depth.tolist(), q.score(structure, membrane, q.load_model()).score.tolist())
"""
    command = [sys.executable, "-c", code, examples_directory / "membrane_model.pdb"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    compiled_output, cached_output = (
        subprocess.check_output(command, cwd=tmp_path, env=environment) for _ in range(2)
    )
    assert compiled_output == cached_output
