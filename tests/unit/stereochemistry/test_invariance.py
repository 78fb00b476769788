"""All-atom results under a rigid motion and a change of chain order."""

from dataclasses import replace

import numpy as np
import pytest
from atom_lists import read_atoms
from component_models import (
    build_component,
    build_single_atom,
    evaluate_atoms,
    evaluate_structure,
    list_component_rows,
)
from scipy.spatial.transform import Rotation

import valdb


def summarize_result(result):
    """Return the totals, findings and component rows, without positions."""
    findings = sorted((item.kind, item.severity, item.message) for item in result.findings)
    rows = {
        (row["chain"], row["number"]): row | {"position": None}
        for row in list_component_rows(result)
    }
    return result.totals, findings, rows


@pytest.fixture(scope="module")
def chains(examples_directory):
    """Return lysozyme, and chains of distorted components that overlap it and each other."""
    rng, protein = np.random.default_rng(0), read_atoms(examples_directory / "1dpx.pdb")
    chains = [protein]
    for chain, name in zip("BCDEF", ("ATP", "NAG", "DG", "HEM", "GOL"), strict=True):
        position = protein[300].xyz + rng.uniform(-7, 7, 3)
        chains.append(
            [
                replace(atom, xyz=atom.xyz + position + rng.normal(0, 0.1, 3))
                for atom in build_component(name, chain)
            ]
        )
    solvent = [
        build_single_atom(name, protein[300].xyz + rng.uniform(-12, 12, 3), number)
        for number, name in enumerate(["ZN", "MG", *["HOH"] * 20], 1)
    ]
    return [*chains, solvent]


def rotate_model(structure, seed):
    """Return `structure` with all atoms of its atomic model moved rigidly, and no unit cell."""
    model = structure.atomic_model
    xyz = Rotation.random(rng=seed).apply(model.xyz) + 123.4
    model = replace(model, xyz=xyz, cell=None, space_group=None)
    return replace(structure, xyz=xyz[structure.model_atoms], atomic_model=model)


def test_deposited_entry_is_invariant_to_rigid_motion(examples_directory):
    structure = valdb.read(examples_directory / "1dpx.pdb")
    first, second = (evaluate_structure(rotate_model(structure, seed)) for seed in (1, 2))
    assert summarize_result(first) == summarize_result(second)


def test_components_are_invariant_to_rigid_motion(chains):
    result = evaluate_atoms([atom for chain in chains for atom in chain])
    assert {"clash", "metal", "bond length"} <= {finding.kind for finding in result.findings}
    rotated = evaluate_structure(rotate_model(result.measurements.structure, seed=1))
    assert summarize_result(rotated) == summarize_result(result)


def test_components_are_invariant_to_chain_order(chains):
    forward, backward = (
        evaluate_atoms([atom for chain in chains[::step] for atom in chain]) for step in (1, -1)
    )
    assert summarize_result(backward) == summarize_result(forward)
