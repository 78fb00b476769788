"""Unwrapping of proteins split by a periodic box, in PDB and mmCIF files."""

import gemmi
import numpy as np
import pytest
from format_variants import (
    build_waters,
    format_pdb,
)
from repair_inputs import (
    ATOMS,
    CHAIN_A,
    CHAIN_B,
    assert_exports_round_trip,
    get_residue_ids_and_coordinates,
    parametrize_formats,
    parse_text,
)

UNWRAPPED_NOTES = ("The protein was split by its periodic box, and was unwrapped.",)


def format_with_cell(cell, atoms, header="", space_group="P 1"):
    return (
        header
        + "CRYST1{:9.3f}{:9.3f}{:9.3f}{:7.2f}{:7.2f}{:7.2f} ".format(*cell)
        + f"{space_group}\n{format_pdb(atoms)}"
    )


BOXES = {
    "cube": (90, 90, 90, 90, 90, 90),
    "hexagonal": (90, 90, 100, 90, 90, 120),
    "dodecahedron": (100, 100, 100, 60, 60, 90),
    "octahedron": (100, 100, 100, 70.53, 109.47, 70.53),
}


def wrap_into_box(box, get_group_key):
    """Centre the model on a corner of `box`, and wrap each atom group by its first atom."""
    cell, centre = gemmi.UnitCell(*box), np.mean([atom.xyz for atom in ATOMS], axis=0)
    shifts, atoms = {}, []
    for atom in (atom.translate(-centre) for atom in [*ATOMS, *build_waters(5, "W")]):
        cell_offset = np.floor(cell.fractionalize(gemmi.Position(*atom.xyz)).tolist())
        shift = shifts.setdefault(get_group_key(atom), np.array(cell.orth.mat) @ cell_offset)
        atoms.append(atom.translate(-shift))
    return atoms


@parametrize_formats
@pytest.mark.parametrize("box", BOXES.values(), ids=BOXES)
@pytest.mark.parametrize(
    "get_group_key",
    [lambda atom: atom, lambda atom: (atom.chain, atom.number), lambda atom: atom.chain],
    ids=["atoms", "residues", "chains"],
)
def test_wrapped_protein_is_unwrapped(convert, box, get_group_key):
    def translate_chain_b(atoms):
        edge = np.array(gemmi.UnitCell(*box).orth.mat)[:, 2]
        return [atom.translate(2 * edge * (atom.chain == "B")) for atom in atoms]

    text = convert(format_with_cell(box, translate_chain_b(wrap_into_box(box, get_group_key))))
    structure = parse_text(text)
    assert np.ptp(structure.xyz - parse_text(format_pdb(ATOMS)).xyz, axis=0).max() < 0.003
    assert structure.notes == UNWRAPPED_NOTES
    assert_exports_round_trip(text)


@parametrize_formats
def test_wrapped_protein_without_cell_gets_note(convert):
    [note] = parse_text(convert(format_pdb(wrap_into_box(BOXES["cube"], lambda atom: atom)))).notes
    assert "split, as by a periodic boundary" in note


def test_single_wrapped_atom_is_unwrapped():
    atoms = [atom.translate((0, 90 * (index == 7), 0)) for index, atom in enumerate(ATOMS)]
    assert get_residue_ids_and_coordinates(
        parse_text(format_with_cell(BOXES["cube"], atoms))
    ) == get_residue_ids_and_coordinates(parse_text(format_pdb(ATOMS)))


SEPARATED_CHAINS = [*CHAIN_A, *(atom.translate((90, 0, 0)) for atom in CHAIN_B)]


@parametrize_formats
@pytest.mark.parametrize(
    ("cell", "atoms", "header", "space_group"),
    [
        (BOXES["cube"], ATOMS, "", "P 1"),
        ((1, 1, 1, 90, 90, 90), SEPARATED_CHAINS, "", "P 1"),
        (BOXES["cube"], SEPARATED_CHAINS, "EXPDTA    ELECTRON MICROSCOPY\n", "P 1"),
        (BOXES["cube"], SEPARATED_CHAINS, "", "P 21 21 21"),
        ((90, 40, 90, 90, 90, 90), SEPARATED_CHAINS, "", "P 1"),
        ((30, 30, 30, 90, 90, 90), [atom for atom in ATOMS if atom.number % 40 < 20], "", "P 1"),
    ],
    ids=["not wrapped", "dummy cell", "EM", "space group", "packed as a crystal", "gaps"],
)
def test_cell_that_is_not_a_periodic_box_moves_no_atom(convert, cell, atoms, header, space_group):
    structure = parse_text(convert(format_with_cell(cell, atoms, header, space_group)))
    assert (get_residue_ids_and_coordinates(structure), structure.notes) == (
        get_residue_ids_and_coordinates(parse_text(format_pdb(atoms))),
        (),
    )


def test_first_frame_is_unwrapped_with_first_cell():
    first_box, second_box = BOXES["cube"], (95, 95, 95, 90, 90, 90)
    text = "".join(
        f"{format_with_cell(box, wrap_into_box(box, lambda atom: atom))}ENDMDL\n"
        for box in (first_box, second_box)
    )
    assert np.ptp(parse_text(text).xyz - parse_text(format_pdb(ATOMS)).xyz, axis=0).max() < 0.003
