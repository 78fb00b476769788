"""`AtomicModel` holds every atom that gemmi reads, and `Structure` indexes into it."""

import gemmi
import numpy as np
import pytest

import valdb
from valdb.structure.atomic_model import ComponentType

MIXED_MODEL = """\
CRYST1   50.000   60.000   70.000  90.00 100.00  90.00 P 1 21 1      2
LINK         OG ASER A   1A                C1  NAG A 101     1555   1555  1.43
LINK         N   SER A   1A                C1  NAG A 101     1555   2555  1.43
ATOM      1  N   SER A   1A      0.000   0.000   0.000  1.00 11.00           N
ATOM      2  CA  SER A   1A      1.458   0.000   0.000  1.00 12.00           C
ATOM      3  C   SER A   1A      2.009   1.420   0.000  1.00 13.00           C
ATOM      4  CB  SER A   1A      1.988  -0.773  -1.199  1.00 14.00           C
ATOM      5  OG ASER A   1A      3.400  -0.800  -1.200  0.40 15.00           O
ATOM      6  OG BSER A   1A      1.500  -2.100  -1.200  0.60 16.00           O
ATOM      7  HA  SER A   1A      1.800  -0.500   0.900  1.00 17.00           H
TER
ATOM      8  P    DA B   1      10.000   0.000   0.000  1.00 20.00           P
TER
HETATM    9  C1  NAG A 101       4.200  -1.500  -2.100  1.00 20.00           C
HETATM   10 ZN    ZN A 102      20.000   0.000   0.000  1.00 20.00          ZN
HETATM   11 CL    CL A 103      25.000   0.000   0.000  1.00 20.00          CL
HETATM   12  N   GLY A 104      30.000   0.000   0.000  1.00 20.00           N
HETATM   13  CA  GLY A 104      31.458   0.000   0.000  1.00 20.00           C
HETATM   14  O   HOH A 201      40.000   0.000   0.000  1.00 20.00           O
END
"""


@pytest.fixture(scope="module")
def mixed_structure(tmp_path_factory):
    path = tmp_path_factory.mktemp("atomic_model") / "mixed.pdb"
    path.write_text(MIXED_MODEL)
    return valdb.read(path)


def test_atoms_equal_gemmi_atoms(examples_directory):
    model = valdb.read(examples_directory / "1dpx.pdb").atomic_model
    gemmi_model = gemmi.read_structure(str(examples_directory / "1dpx.pdb"))[0]
    expected = list(gemmi_model.all())
    assert model.atom_name.astype(str).tolist() == [site.atom.name for site in expected]
    assert model.number[model.residue_index].tolist() == [
        site.residue.seqid.num for site in expected
    ]
    assert model.element.tolist() == [site.atom.element.atomic_number for site in expected]
    np.testing.assert_allclose(model.xyz, [site.atom.pos.tolist() for site in expected])
    np.testing.assert_allclose(model.b_factor, [site.atom.b_iso for site in expected])
    assert model.atom_name[model.links].tolist() == [[b"SG", b"SG"]] * 4


def test_residues_are_classified_by_type(mixed_structure):
    model = mixed_structure.atomic_model
    assert dict(zip(model.residue_name, model.residue_type, strict=True)) == {
        "SER": ComponentType.AMINO_ACID,
        "DA": ComponentType.NUCLEOTIDE,
        "NAG": ComponentType.SUGAR,
        "ZN": ComponentType.METAL,
        "CL": ComponentType.LIGAND,
        "GLY": ComponentType.LIGAND,
        "HOH": ComponentType.WATER,
    }
    selected = model.select_type(ComponentType.METAL, ComponentType.WATER)
    assert model.atom_name[selected].tolist() == [b"ZN", b"O"]


def test_structure_indexes_selected_conformer(mixed_structure):
    model = mixed_structure.atomic_model
    index = mixed_structure.model_atom_index[
        mixed_structure.atom_residue, mixed_structure.atom_slot
    ]
    np.testing.assert_array_equal(model.xyz[index], mixed_structure.xyz)
    assert model.altloc[index].tolist() == [b"", b"", b"", b"", b"B"]
    assert model.altloc[model.atom_name == b"OG"].tolist() == [b"A", b"B"]
    assert model.insertion[0] == "A"


def test_link_joins_only_named_conformer_within_asymmetric_unit(mixed_structure):
    model = mixed_structure.atomic_model
    assert model.atom_name[model.links].tolist() == [[b"OG", b"C1"]]
    assert model.altloc[model.links].tolist() == [[b"A", b""]]


def test_cell_and_space_group_are_none_without_crystal(mixed_structure, examples_directory):
    assert mixed_structure.atomic_model.cell == (50, 60, 70, 90, 100, 90)
    assert mixed_structure.atomic_model.space_group == "P 1 21 1"
    predicted = valdb.read(examples_directory / "membrane_model.pdb").atomic_model
    assert (predicted.cell, predicted.space_group) == (None, None)
