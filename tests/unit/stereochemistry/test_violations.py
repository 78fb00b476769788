"""The mask of residues with physically impossible geometry."""

from dataclasses import replace

import numpy as np
import pytest
from atom_lists import EditableAtom, build_structure, read_atoms
from synthetic_entries import LYSOZYME_PATH

from valdb.stereochemistry.violations import mask_violations
from valdb.structure.amino_acids import CA, CB
from valdb.structure.structure import get_slot_coordinates, replace_atoms, select_residues


@pytest.fixture(scope="module")
def lysozyme():
    return build_structure(read_atoms(LYSOZYME_PATH))


def list_violations(structure):
    return structure.number[mask_violations(structure)].tolist()


def build_atom_pair(first, second, distance):
    """Return two lone residues whose atoms, each given as (residue, name), are `distance` apart."""
    atoms = []
    for number, (residue, name), sign in ((1, first, -1), (9, second, 1)):
        direction = np.array([sign, 0.0, 0])
        atoms.append(EditableAtom("CA", residue, "A", number, direction * (distance / 2 + 3)))
        atoms.append(EditableAtom(name, residue, "A", number, direction * distance / 2))
    return build_structure(atoms)


def test_crystal_structure_with_disulfides_has_no_violation(lysozyme):
    assert list_violations(lysozyme) == []


@pytest.mark.parametrize(("factor", "expected"), [(0.85, []), (0.75, [9]), (-1, [9])])
def test_short_bond_or_inverted_center_is_violation(lysozyme, factor, expected):
    xyz = get_slot_coordinates(lysozyme)
    xyz[8, CB] = xyz[8, CA] + factor * (xyz[8, CB] - xyz[8, CA])
    structure = replace_atoms(lysozyme, xyz)
    assert list_violations(select_residues(structure, abs(structure.number - 9) < 2)) == expected


@pytest.mark.parametrize(
    ("first", "second", "distance", "expected"),
    [
        (("LYS", "CE"), ("LYS", "CE"), 2.5, []),
        (("LYS", "CE"), ("LYS", "CE"), 2.3, [1, 9]),
        (("LYS", "CE"), ("LYS", "CE"), 1.5, [1, 9]),
        (("LYS", "NZ"), ("GLU", "CD"), 1.33, []),
        (("LYS", "NZ"), ("GLU", "CD"), 2.0, [1, 9]),
        (("CYS", "SG"), ("CYS", "SG"), 2.4, []),
    ],
)
def test_overlap_is_violation_unless_cross_link(first, second, distance, expected):
    assert list_violations(build_atom_pair(first, second, distance)) == expected


def test_clash_disappears_with_its_partner_or_with_alternate_conformers():
    structure = build_atom_pair(("LYS", "CE"), ("LYS", "CE"), 2.0)
    assert list_violations(select_residues(structure, structure.number == 1)) == []
    assert list_violations(replace(structure, conformer=structure.conformer + ord("A"))) == []
