"""Flips of ASN, GLN and HIS side chains."""

from dataclasses import replace

import numpy as np
import pytest
from atom_lists import read_atoms
from component_models import (
    build_component,
    build_single_atom,
    evaluate_atoms,
    get_position,
    normalize_vector,
    orient_atoms,
    select_findings,
)

from valdb.formats.component_dictionary import load_component

EXCHANGED_ATOMS = {
    "ASN": [("OD1", "ND2")],
    "GLN": [("OE1", "NE2")],
    "HIS": [("ND1", "CD2"), ("CE1", "NE2")],
}
DONOR_HYDROGENS = {"ASN": ("ND2", "HD22"), "GLN": ("NE2", "HE21"), "HIS": ("NE2", "HE2")}


def flip_side_chain(atoms, number):
    """Exchange the coordinates of the atoms that a flip of residue `number` exchanges."""
    residue = [atom for atom in atoms if atom.number == number]
    pairs = EXCHANGED_ATOMS[residue[0].residue]
    partners = dict(pairs) | {second: first for first, second in pairs}
    return [
        replace(atom, xyz=get_position(residue, partners.get(atom.name, atom.name)))
        if atom.number == number
        else atom
        for atom in atoms
    ]


def build_hydrogen_bonded_residue(name):
    """Return residue 1 with its side-chain NH 2.7 Å from the oxygen of acetone."""
    residue, (nitrogen_name, hydrogen_name) = build_component(name, "A"), DONOR_HYDROGENS[name]
    nitrogen = get_position(residue, nitrogen_name)
    axis = normalize_vector(load_component(name).hydrogen_xyz[hydrogen_name] - nitrogen)
    acetone = build_component("ACN", number=2)
    return residue + orient_atoms(acetone, "C", "O", nitrogen + 2.7 * axis, -axis)


def find_flips(atoms):
    return select_findings(evaluate_atoms(atoms), "flip")


@pytest.mark.parametrize("name", EXCHANGED_ATOMS)
def test_hydrogen_bonded_side_chain_is_reported_only_if_flipped(name):
    atoms = build_hydrogen_bonded_residue(name)
    assert not find_flips(atoms)
    [finding] = find_flips(flip_side_chain(atoms, 1))
    assert finding.first == 0
    assert finding.message.endswith("exchange {} and {}".format(*EXCHANGED_ATOMS[name][0]))


@pytest.mark.parametrize("name", EXCHANGED_ATOMS)
def test_side_chain_without_contacts_is_not_reported(name):
    assert not find_flips(build_component(name, "A"))


@pytest.mark.parametrize("number", [27, 39, 57, 59])
def test_flipped_lysozyme_amide_is_reported(examples_directory, number):
    atoms = read_atoms(examples_directory / "1dpx.pdb")
    baseline = {finding.first for finding in find_flips(atoms)}
    assert number - 1 not in baseline
    flipped = {finding.first for finding in find_flips(flip_side_chain(atoms, number))}
    assert flipped == baseline | {number - 1}


def test_metal_bound_histidine_is_not_reported():
    atoms = flip_side_chain(build_hydrogen_bonded_residue("HIS"), 1)
    nitrogen, *neighbors = (get_position(atoms, name) for name in ("NE2", "CE1", "CD2"))
    position = nitrogen + 2.05 * normalize_vector(nitrogen - np.mean(neighbors, axis=0))
    assert not find_flips([*atoms, build_single_atom("ZN", position, 3)])
