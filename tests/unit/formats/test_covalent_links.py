"""Declared cross-links and metals in the `AtomicModel` of a parsed file."""

from atom_lists import build_structure, read_atoms

from valdb.structure.atomic_model import ComponentType

LINK_RECORD = "LINK         SG  CYS A   6                 CE1 TYR A  20     1555   1555  1.80\n"
ZINC_RECORD = "HETATM 9999 ZN    ZN B 500       1.000   2.000   3.000  1.00 20.00          ZN\n"


def test_parse_keeps_declared_cross_link_and_metal(examples_directory):
    atoms = read_atoms(examples_directory / "1dpx.pdb")
    model = build_structure(atoms, header=LINK_RECORD + ZINC_RECORD).atomic_model
    assert model.atom_name[model.links].tolist() == [[b"SG", b"CE1"]]
    assert model.number[model.residue_index[model.links]].tolist() == [[6, 20]]
    assert model.xyz[model.select_type(ComponentType.METAL)].tolist() == [[1, 2, 3]]
