"""Fixes that the density suggests."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from synthetic_density import simulate_map

import valdb
from valdb.checks.check_input import CheckInput
from valdb.density.conformers import Obstacles
from valdb.density.suggestions import suggest_fixes
from valdb.formats.component_dictionary import load_component
from valdb.stereochemistry.bond_graph import build_bond_graph
from valdb.stereochemistry.contours import load_default_contours
from valdb.stereochemistry.templates import match_templates
from valdb.structure.amino_acids import CA, CB, GAMMA, C, N, O
from valdb.structure.geometry import compute_chi_angles

PHE_34, LYS_96, ASN_27, GLY_54 = 33, 95, 26, 53
GLN_121 = 120  # its contacts favor a flip as deposited


@pytest.fixture(scope="module")
def lysozyme(examples_directory):
    return valdb.read(examples_directory / "1dpx.pdb")


@pytest.fixture(scope="module")
def list_suggestions(lysozyme):
    true_grid = simulate_map(lysozyme, 2.2)
    settings = SimpleNamespace(restraints={}, contours=load_default_contours())

    def list_suggestions(structure, resolution=2.2, grid=true_grid, difference_grid=None):
        fit = SimpleNamespace(grid=grid, resolution=resolution, difference_grid=difference_grid)
        fixes = suggest_fixes(CheckInput.from_structure(structure), settings, fit)
        return {fix.position: fix for fix in fixes}

    return list_suggestions


def move_model_atoms(structure, atoms, xyz):
    model_xyz = structure.atomic_model.xyz.copy()
    model_xyz[atoms] = xyz
    model = replace(structure.atomic_model, xyz=model_xyz)
    return replace(structure, xyz=model_xyz[structure.model_atoms], atomic_model=model)


def rotate_atoms(structure, atoms, axis_atoms, degrees):
    xyz = structure.atomic_model.xyz
    start, end = xyz[axis_atoms]
    rotation = Rotation.from_rotvec(degrees * (end - start) / np.linalg.norm(end - start), True)
    return move_model_atoms(structure, atoms, start + rotation.apply(xyz[atoms] - start))


def get_side_chain_atoms(structure, position):
    atoms = structure.model_atom_index[position, GAMMA:]
    return atoms[atoms >= 0]


def rotate_side_chain(structure, position):
    axis_atoms = structure.model_atom_index[position, [CA, CB]]
    return rotate_atoms(structure, get_side_chain_atoms(structure, position), axis_atoms, 120)


def test_correct_model_gets_no_rotamer(lysozyme, list_suggestions):
    assert [(position, fix.chi) for position, fix in list_suggestions(lysozyme).items()] == [
        (GLN_121, ())
    ]


@pytest.mark.parametrize("position", [PHE_34, LYS_96])
def test_rotated_side_chain_is_restored_with_every_chi(lysozyme, list_suggestions, position):
    fixes = list_suggestions(rotate_side_chain(lysozyme, position))
    assert [fix.position for fix in fixes.values() if fix.chi] == [position]
    fix, chi = fixes[position], compute_chi_angles(lysozyme)[position]
    assert len(fix.chi) == np.isfinite(chi).sum()
    assert abs((fix.chi[0] - chi[0] + 180) % 360 - 180) < 15
    true_xyz = lysozyme.atomic_model.xyz[get_side_chain_atoms(lysozyme, position)]
    assert np.linalg.norm(fix.xyz[:, None] - true_xyz, axis=2).min(axis=1).max() < 0.6
    assert fix.gain > 0.4


def test_no_rotamer_is_suggested_at_low_resolution(lysozyme, list_suggestions):
    assert not list_suggestions(rotate_side_chain(lysozyme, PHE_34), resolution=4.5)


@pytest.mark.parametrize(("resolution", "is_tentative"), [(3.3, False), (3.5, True)])
def test_rotamer_is_tentative_at_medium_resolution(
    lysozyme, list_suggestions, resolution, is_tentative
):
    assert (
        list_suggestions(rotate_side_chain(lysozyme, PHE_34), resolution)[PHE_34].is_tentative
        == is_tentative
    )


def test_difference_map_overcomes_model_bias(lysozyme, list_suggestions):
    turned = rotate_side_chain(lysozyme, PHE_34)
    true_grid, model_grid = simulate_map(lysozyme, 2.2), simulate_map(turned, 2.2)
    biased = true_grid._replace(values=(true_grid.values + model_grid.values) / 2)
    difference = true_grid._replace(values=(true_grid.values - model_grid.values) / 2)
    assert PHE_34 in list_suggestions(turned, grid=biased, difference_grid=difference)


@pytest.mark.parametrize(("obstacle_name", "is_suggested"), [("HOH", True), ("CL", False)])
def test_only_a_water_may_be_in_the_way(lysozyme, list_suggestions, obstacle_name, is_suggested):
    model = lysozyme.atomic_model
    obstacle = np.flatnonzero(model.residue_name[model.residue_index] == obstacle_name)[0]
    ring_center = model.xyz[get_side_chain_atoms(lysozyme, PHE_34)].mean(axis=0)
    fixes = list_suggestions(
        move_model_atoms(rotate_side_chain(lysozyme, PHE_34), obstacle, ring_center)
    )
    assert (PHE_34 in fixes) == is_suggested
    assert not is_suggested or "remove the water" in fixes[PHE_34].text


def test_symmetry_mates_are_obstacles(lysozyme):
    model = lysozyme.atomic_model
    images = (lysozyme.xyz + np.array([0, 0, model.cell.c]))[:, None]
    nearest = np.linalg.norm(images - lysozyme.ca, axis=2).min(axis=1).argmin()
    graph = build_bond_graph(match_templates(model, load_component))
    overlaps = Obstacles(lysozyme, graph).measure_overlaps(
        np.array([0]), np.array([len(lysozyme)]), images[[nearest]], np.zeros((1, 1), bool)
    )
    assert overlaps.solute[0, 0] > 2


def test_flipped_peptide_is_restored(lysozyme, list_suggestions):
    index = lysozyme.model_atom_index[GLY_54 : GLY_54 + 2]
    flipped = rotate_atoms(lysozyme, index[[0, 0, 1], [C, O, N]], index[:, CA], 180)
    fix = list_suggestions(flipped)[GLY_54]
    assert fix.is_backbone
    np.testing.assert_allclose(fix.xyz, lysozyme.atomic_model.xyz[index[0, [C, O]]], atol=0.3)


def test_amide_flip_needs_density(lysozyme, list_suggestions):
    atoms = get_side_chain_atoms(lysozyme, ASN_27)
    flipped = rotate_atoms(lysozyme, atoms, lysozyme.model_atom_index[ASN_27, [CB, GAMMA]], 180)
    fix = list_suggestions(flipped)[ASN_27]
    assert fix.text.startswith("flip the end group")
    np.testing.assert_allclose(fix.xyz, lysozyme.atomic_model.xyz[atoms], atol=1e-3)
    without_amide = move_model_atoms(lysozyme, atoms, lysozyme.atomic_model.xyz[-3:])
    assert ASN_27 not in list_suggestions(flipped, grid=simulate_map(without_amide, 2.2))
