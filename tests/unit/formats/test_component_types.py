"""The class, wwPDB name and elements of residues, under the names of other programs."""

from pathlib import PurePath

import gemmi
import numpy as np
import pytest
from format_variants import AtomSiteRecord, format_mmcif, format_pdb

import valdb
from valdb.formats import component_dictionary
from valdb.formats.component_dictionary import load_component
from valdb.formats.reading import parse_structure
from valdb.stereochemistry.templates import NO_TEMPLATE, match_templates
from valdb.structure.atomic_model import ComponentType


def build_residue(residue, names, record="ATOM"):
    return [
        AtomSiteRecord(name, residue, "A", 1, (1, index, 0), record)
        for index, name in enumerate(names.split())
    ]


def build_ideal_residue(component_name, residue, record="ATOM", names="atom_names"):
    component = load_component(component_name)
    return [
        AtomSiteRecord(name, residue, "A", 1, tuple(xyz), record)
        for name, xyz in zip(getattr(component, names), component.ideal_xyz, strict=True)
    ]


def format_pdb_without_elements(atoms):
    """Return PDB text with left-aligned atom names and no element column."""
    return format_pdb(atoms, lambda line: f"{line[:12]}{line[12:16].strip():4}{line[16:66]}")


def parse_model(text):
    return parse_structure(text.encode(), PurePath("model")).atomic_model


def assert_identity(model, residue_type, component_name):
    assert model.residue_type.tolist() == [residue_type]
    assert model.component_name.tolist() == [component_name]
    match = match_templates(model, load_component)
    assert NO_TEMPLATE not in match.component_index
    heavy_elements = match.types.element[match.is_heavy]
    np.testing.assert_array_equal(model.element[match.is_heavy], heavy_elements)
    np.testing.assert_array_equal(heavy_elements, load_component(component_name).element)


@pytest.mark.parametrize("format_atoms", [format_pdb_without_elements, format_mmcif])
@pytest.mark.parametrize(
    ("residue", "names", "residue_type", "component_name"),
    [
        ("SOL", "OW HW1 HW2 MW", ComponentType.WATER, "HOH"),
        ("WAT", "O H1 H2 EPW", ComponentType.WATER, "HOH"),
        ("TIP3", "OH2 H1 H2", ComponentType.WATER, "HOH"),
        ("SOD", "SOD", ComponentType.METAL, "NA"),
        ("CAL", "CAL", ComponentType.METAL, "CA"),
        ("Na+", "Na+", ComponentType.METAL, "NA"),
        ("ZN2", "ZN", ComponentType.METAL, "ZN"),
        ("FE2", "FE", ComponentType.METAL, "FE2"),
        ("CLA", "CLA", ComponentType.LIGAND, "CL"),
    ],
)
def test_simulation_solvent(format_atoms, residue, names, residue_type, component_name):
    model = parse_model(format_atoms(build_residue(residue, names)))
    assert_identity(model, residue_type, component_name)
    assert model.residue_name.tolist() == [residue]


@pytest.mark.parametrize("names", ["atom_names", "alternate_names"])
@pytest.mark.parametrize(
    ("residue", "component_name"),
    [
        *[("ADE", "A"), ("ADE", "DA"), ("THY", "DT"), ("URA", "U"), ("DA5", "DA"), ("RA", "A")],
        *[("G3", "G"), ("C", "DC"), ("T", "DT"), ("5MC", "5MC")],
    ],
)
def test_nucleotide_names(residue, component_name, names):
    atoms = build_ideal_residue(component_name, residue, names=names)
    model = parse_model(format_pdb_without_elements(atoms))
    assert_identity(model, ComponentType.NUCLEOTIDE, component_name)


@pytest.mark.parametrize(
    ("name", "residue_type"),
    [
        *[("SOL", ComponentType.SUGAR), ("GL4", ComponentType.SUGAR)],
        *[(name, ComponentType.LIGAND) for name in ("CLA", "ADE", "URI", "T3P", "HEM", "OLS")],
    ],
)
def test_wwpdb_component_keeps_its_name(name, residue_type):
    model = parse_model(format_pdb_without_elements(build_ideal_residue(name, name, "HETATM")))
    assert_identity(model, residue_type, name)


def test_metal_with_conformers_is_metal():
    atoms = [
        AtomSiteRecord("ZN", "ZN", "A", 1, (x, 0, 1), "HETATM", altloc, occupancy=0.5)
        for x, altloc in enumerate("AB")
    ]
    model = parse_model(format_pdb(atoms))
    assert model.residue_type.tolist() == [ComponentType.METAL]
    assert set(model.element.tolist()) == {gemmi.Element("Zn").atomic_number}


def test_protein_with_water_and_ions_does_not_load_dictionary(examples_directory, monkeypatch):
    monkeypatch.delattr(component_dictionary, "load_component")
    model = valdb.read(examples_directory / "1dpx.pdb").atomic_model
    assert {"HOH", "CL"} < set(model.component_name.tolist())
