"""Merging and selection of models, in PDB and mmCIF files."""

import numpy as np
import pytest
from format_variants import (
    format_pdb,
)
from repair_inputs import (
    CHAIN_A,
    assert_exports_round_trip,
    format_as_chains,
    get_residue_ids_and_coordinates,
    parametrize_formats,
    parse_text,
)


def format_as_models(*models):
    return "".join(
        f"MODEL     {index:4}\n{format_pdb(atoms)}ENDMDL\n" for index, atoms in enumerate(models, 1)
    )


def build_adjacent_copies(atoms, copy_count):
    """Return `copy_count` copies of `atoms` along x, each in contact with the previous one."""
    xyz = np.array([atom.xyz for atom in atoms if atom.name == "CA"])
    step = next(
        step
        for step in range(10, 99)
        if np.linalg.norm(xyz[:, None] - xyz - (step, 0, 0), axis=2).min() > 4.5
    )
    return [[atom.translate((step * index, 0, 0)) for atom in atoms] for index in range(copy_count)]


@parametrize_formats
def test_adjacent_models_are_merged_into_one_assembly(convert):
    copies = build_adjacent_copies(CHAIN_A, 3)
    structure = parse_text(text := convert(format_as_models(*copies)))
    assert get_residue_ids_and_coordinates(structure) == get_residue_ids_and_coordinates(
        parse_text(format_as_chains(copies))
    )
    assert structure.notes == (
        "Its 3 models were read as one assembly, with the new chain IDs B, C.",
    )
    assert_exports_round_trip(text)


@parametrize_formats
@pytest.mark.parametrize(
    "text",
    [
        format_as_models(CHAIN_A, [atom.translate(np.sin(atom.number)) for atom in CHAIN_A]),
        format_as_models(CHAIN_A, [atom.translate(6) for atom in CHAIN_A]),
        format_as_models(CHAIN_A, [atom.translate(200) for atom in CHAIN_A]),
        format_as_models(*build_adjacent_copies(CHAIN_A, 2), build_adjacent_copies(CHAIN_A, 2)[1]),
        "EXPDTA    SOLUTION NMR\n" + format_as_models(*build_adjacent_copies(CHAIN_A, 2)),
    ],
    ids=["ensemble", "drifting", "far apart", "third on second", "NMR"],
)
def test_ensemble_yields_first_model_with_note(convert, text):
    structure = parse_text(convert(text))
    assert get_residue_ids_and_coordinates(structure) == get_residue_ids_and_coordinates(
        parse_text(format_pdb(CHAIN_A))
    )
    assert structure.notes == (f"Only the first of its {text.count('ENDMDL')} models was used.",)
