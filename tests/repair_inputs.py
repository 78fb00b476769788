"""Inputs and assertions shared by the tests of `valdb.formats.repair`."""

from pathlib import PurePath

import pytest
from format_variants import (
    convert_pdb_to_mmcif,
    format_pdb,
    load_clean_atoms,
    replace_atom_fields,
)

from valdb.formats.parsing import parse_coordinates
from valdb.formats.reading import parse_structure
from valdb.formats.writing import to_mmcif_document, to_pdb_text

ATOMS = list(load_clean_atoms())

CHAIN_A, CHAIN_B = ([atom for atom in ATOMS if atom.chain == name] for name in "AB")

parametrize_formats = pytest.mark.parametrize("convert", [str, convert_pdb_to_mmcif])


def parse_text(text):
    return parse_structure(text.encode(), PurePath("model"))


def get_residue_ids_and_coordinates(structure):
    labels = structure.residue_chain_name, structure.number, structure.insertion
    return list(zip(*labels, structure.residue_name, strict=True)), structure.xyz.round(3).tolist()


def assert_exports_round_trip(text):
    """Assert that both exports of `text` keep every atom and parse without further repair."""
    expected = get_residue_ids_and_coordinates(parse_text(text))
    for format_model in (to_pdb_text, lambda model: to_mmcif_document(model, "model").as_string()):
        parsed = parse_coordinates(text.encode())
        exported = format_model(parsed.model)
        structure = parse_text(exported)
        assert (get_residue_ids_and_coordinates(structure), structure.notes) == (expected, ())
        assert len(parse_coordinates(exported.encode()).atoms.name) == len(parsed.atoms.name)


def format_as_chains(molecules):
    return "".join(
        format_pdb(replace_atom_fields(molecule, chain=name))
        for molecule, name in zip(molecules, "ABCD", strict=False)
    )
