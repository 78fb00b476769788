"""Riding hydrogens, compared with those of the CCD."""

import numpy as np
import pytest
from component_models import build_component, evaluate_atoms

from valdb.formats.component_dictionary import load_component
from valdb.stereochemistry.hydrogens import get_hydrogen_name


def place_hydrogens(name, omit=()):
    """Return the positions of the hydrogens that are added to the component `name`, by name."""
    all_atoms = evaluate_atoms(build_component(name, omit=omit)).measurements.all_atoms
    component, spheres = load_component(name), all_atoms.spheres
    return {
        get_hydrogen_name(component, template_atom, hydrogen): spheres.xyz[atom, hydrogen]
        for atom, template_atom in enumerate(all_atoms.graph.match.template_atom)
        for hydrogen in range(1, spheres.hydrogen_count[atom] + 1)
    }


@pytest.mark.parametrize("name", ["GOL", "BGC", "NAG", "ADN", "THM", "IPH", "BME", "CLR"])
def test_neutral_ligand_gets_hydrogens_of_dictionary(name):
    assert place_hydrogens(name).keys() == load_component(name).hydrogen_xyz.keys()


@pytest.mark.parametrize(("name", "expected_count"), [("ACY", 3), ("CIT", 5), ("PUT", 14)])
def test_acids_are_ionized_and_primary_amines_protonated(name, expected_count):
    assert len(place_hydrogens(name)) == expected_count


@pytest.mark.parametrize(
    "name", ["ARG", "ASN", "GLN", "ILE", "PHE", "PRO", "TRP", "BGC", "DA", "DC", "G", "CLR"]
)
def test_fixed_hydrogens_have_directions_of_dictionary(name):
    component, hydrogens = load_component(name), place_hydrogens(name)
    cosines = {}
    for atom, names in enumerate(component.hydrogen_names):
        if len(component.neighbors[atom]) > 1 and component.atom_names[atom] != "N":
            for hydrogen in hydrogens.keys() & set(names):
                positions = [hydrogens[hydrogen], component.hydrogen_xyz[hydrogen]]
                actual, expected = positions - component.ideal_xyz[atom]
                lengths = np.linalg.norm(actual) * np.linalg.norm(expected)
                cosines[hydrogen] = actual @ expected / lengths
    assert len(cosines) >= 3
    assert not {hydrogen for hydrogen, cosine in cosines.items() if cosine < np.cos(np.radians(15))}


def test_histidine_gets_one_ring_nitrogen_hydrogen():
    assert len(place_hydrogens("HIS").keys() & {"HD1", "HE2"}) == 1


def test_atom_with_missing_neighbor_gets_no_hydrogens():
    assert place_hydrogens("GOL").keys() - place_hydrogens("GOL", omit=["O1"]).keys() == {
        "H11",
        "H12",
        "HO1",
    }
