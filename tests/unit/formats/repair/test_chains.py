"""Repair of chains and residue numbers, in PDB and mmCIF files."""

import numpy as np
import pytest
from format_variants import (
    AtomSiteRecord,
    build_format_variants,
    convert_pdb_to_mmcif,
    format_mmcif,
    format_pdb,
    load_clean_atoms,
    replace_atom_fields,
)
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from repair_inputs import (
    ATOMS,
    CHAIN_A,
    CHAIN_B,
    assert_exports_round_trip,
    format_as_chains,
    get_residue_ids_and_coordinates,
    parametrize_formats,
    parse_text,
)

import valdb
from valdb.formats.parsing import parse_coordinates
from valdb.formats.repair.chains import needs_chain_repair
from valdb.formats.writing import to_mmcif_document, to_pdb_text


def compute_scores(structure):
    return [(residue.hbos, residue.qmeanbrane) for residue in valdb.assess(structure).residues]


def generate_molecules(seed):
    """Return 1 to 4 copies of two chains, with random gaps and duplicate residue numbers."""
    rng = np.random.default_rng(seed)
    duplicate_numbers = set(rng.choice(range(6, 100, 6), rng.integers(4)))
    molecules = []
    for index, chain_index in enumerate(sorted(rng.integers(2, size=rng.integers(1, 5)))):
        gap_start = rng.choice(range(8, 100, 6))
        atoms = [
            atom
            for atom in (CHAIN_A, CHAIN_B)[chain_index]
            if not gap_start <= atom.number < gap_start + 3
        ]
        atoms = replace_atom_fields(
            atoms, number=lambda atom: atom.number - (atom.number in duplicate_numbers)
        )
        molecules.append([atom.translate((70 * index, 0, 0)) for atom in atoms])
    return molecules


@settings(max_examples=8, phases=[Phase.generate])
@given(st.integers(0, 2**32), st.sampled_from(["A", ""]), st.sampled_from(["", "TER\n"]))
def test_repair_gives_same_residues_and_scores_after_mmcif_conversion(seed, chain, separator):
    molecules = generate_molecules(seed)
    text = separator.join(
        format_pdb(replace_atom_fields(molecule, chain=chain)) for molecule in molecules
    )
    pdb_structure, mmcif_structure = parse_text(text), parse_text(convert_pdb_to_mmcif(text))
    assert len(pdb_structure.chain_names) == len(molecules)
    assert (
        pdb_structure.xyz.round(3).tolist()
        == parse_text(format_as_chains(molecules)).xyz.round(3).tolist()
    )
    assert get_residue_ids_and_coordinates(mmcif_structure) == get_residue_ids_and_coordinates(
        pdb_structure
    )
    assert compute_scores(mmcif_structure) == compute_scores(pdb_structure)
    assert_exports_round_trip(convert_pdb_to_mmcif(text))


@pytest.mark.parametrize(
    "name",
    [
        *("blank_chains_ter.pdb", "blank_chains_restart.pdb", "one_chain_id_twice.pdb"),
        *("charmm.pdb", "vmd.pdb", "shared_numbers.pdb", "numbers_wrap.pdb", "opm.pdb"),
    ],
)
def test_repair_of_format_variant_is_same_in_mmcif_and_exports(name):
    text = build_format_variants()[name].decode()
    assert get_residue_ids_and_coordinates(
        parse_text(convert_pdb_to_mmcif(text))
    ) == get_residue_ids_and_coordinates(parse_text(text))
    assert_exports_round_trip(text)


@parametrize_formats
def test_five_digit_number_is_not_parsed_as_insertion_code(convert):
    structure = parse_text(convert(build_format_variants()["five_digit_numbers.pdb"].decode()))
    assert structure.number.tolist() == (parse_text(format_pdb(ATOMS)).number + 9950).tolist()
    assert set(structure.insertion) == {""}


@parametrize_formats
def test_repair_notes_list_new_chains_and_insertion_codes(convert):
    atoms = replace_atom_fields(
        ATOMS, chain="P", number=lambda atom: atom.number - (atom.number == 115)
    )
    assert parse_text(convert(format_pdb(atoms))).notes == (
        "Chain P uses numbers twice, and was split into P, A.",
        "Insertion codes were given to 1 residue numbered like the one before: P 114A.",
    )


@parametrize_formats
def test_split_chain_remains_in_its_assembly(convert):
    assembly_records = (
        "REMARK 350 BIOMOLECULE: 1\nREMARK 350 APPLY THE FOLLOWING TO CHAINS: A\n"
        + "".join(
            f"REMARK 350   BIOMT{index + 1}   1{x:10.6f}{y:10.6f}{z:10.6f}{0:15.5f}\n"
            for index, (x, y, z) in enumerate(np.eye(3))
        )
    )
    (assembly,) = parse_text(
        convert(assembly_records + format_pdb(replace_atom_fields(ATOMS, chain="A")))
    ).assemblies
    assert assembly.generators[0].chains.tolist() == [0, 1]


@pytest.mark.parametrize("chain", ["X", "A", ""])
def test_export_preserves_lipid_names_and_chain_ids(chain):
    lipids = [
        AtomSiteRecord("P", name, chain, index, (90, index, 90))
        for index, name in enumerate(["POPE", "POPG"])
    ]
    model = parse_coordinates(f"{format_pdb(ATOMS)}TER\n{format_pdb(lipids)}".encode()).model
    lines = [line[17:22] for line in to_pdb_text(model).splitlines() if line[12:16] == " P  "]
    assert lines == [f"POPE{chain:1}", f"POPG{chain:1}"]
    table = to_mmcif_document(model, "model")[0].find(
        "_atom_site.", ["label_comp_id", "auth_asym_id"]
    )
    assert [(row.str(0), row.str(1)) for row in table][-2:] == [("POPE", chain), ("POPG", chain)]


def test_read_rejects_hexadecimal_residue_numbers(tmp_path):
    def renumber_as_vmd(line):
        number = 9950 + int(line[22:26])
        return f"{line[:22]}{number:{'4x' if number > 9999 else '4d'}}{line[26:]}"

    (path := tmp_path / "vmd.pdb").write_text(format_pdb(load_clean_atoms(), renumber_as_vmd))
    with pytest.raises(valdb.ValdbError, match="271a is hexadecimal"):
        valdb.read(path)


def test_needs_chain_repair_is_false_for_1000_valid_chains():
    residue = [atom for atom in load_clean_atoms() if (atom.chain, atom.number) == ("A", 5)]
    atoms = [atom.translate(9 * copy, chain=f"A{copy}") for copy in range(1000) for atom in residue]
    assert not needs_chain_repair(parse_coordinates(format_mmcif(atoms).encode()).atoms)
