"""Non-standard occupancies, conformers, links and names give the result of the standard form."""

from dataclasses import replace
from pathlib import PurePath

import numpy as np
import pytest
from format_variants import (
    convert_pdb_to_mmcif,
    format_mmcif,
    format_pdb,
    load_clean_atoms,
    replace_atom_fields,
)

from valdb.errors import ValdbError
from valdb.formats.reading import parse_structure
from valdb.stereochemistry.check import evaluate_stereochemistry
from valdb.stereochemistry.contours import load_default_contours
from valdb.structure.atomic_model import ComponentType

ATOMS = [atom for atom in load_clean_atoms() if atom.chain == "A" and atom.number < 65]
BACKBONE = ("N", "CA", "C", "O")

in_both_formats = pytest.mark.parametrize("format_atoms", [format_pdb, format_mmcif])


def parse_text(text):
    return parse_structure(text.encode(), PurePath("model"))


def evaluate_text(text):
    return evaluate_stereochemistry(parse_text(text), load_default_contours())


def list_findings(text, severity=None):
    findings = evaluate_text(text).findings
    return [(f.kind, f.severity, f.first) for f in findings if severity in (None, f.severity)]


def find_atom(atoms, number, name):
    return next(atom for atom in atoms if (atom.number, atom.name) == (number, name))


def find_number(residue):
    return next(atom.number for atom in ATOMS if atom.residue == residue)


def swap_names(atoms, residue, first, second):
    names = {(residue, first): second, (residue, second): first}
    return replace_atom_fields(atoms, name=lambda a: names.get((a.residue, a.name), a.name))


def assert_same_atoms(text, expected_text):
    structure, expected = parse_text(text), parse_text(expected_text)
    for field in ("xyz", "atom_slot", "atom_residue", "residue_name", "modified", "number"):
        np.testing.assert_array_equal(getattr(structure, field), getattr(expected, field))
    assert list_findings(text) == list_findings(expected_text)
    return structure


@in_both_formats
@pytest.mark.parametrize(
    ("xyz", "occupancy"), [((0, 0, 0), 0), ((0, 0, 0), -1), ((9999,) * 3, 1), ((1, 2, 3), 0)]
)
def test_placeholder_atoms_are_missing(format_atoms, xyz, occupancy):
    def is_missing(atom):
        return atom.number == 30 or (atom.residue == "LEU" and atom.name not in BACKBONE)

    atoms = [replace(a, xyz=xyz, occupancy=occupancy) if is_missing(a) else a for a in ATOMS]
    remaining = [atom for atom in ATOMS if not is_missing(atom)]
    structure = assert_same_atoms(format_atoms(atoms), format_atoms(remaining))
    assert len(structure.atomic_model) == len(remaining)
    count = len(ATOMS) - len(remaining)
    assert structure.notes == (f"Read {count} atoms with placeholder coordinates as missing.",)


@pytest.mark.parametrize("occupancy", [0, 1])
def test_model_that_starts_at_origin_keeps_first_atom(occupancy):
    atoms = [atom.translate(np.negative(ATOMS[0].xyz), occupancy=occupancy) for atom in ATOMS]
    assert len(parse_text(format_pdb(atoms)).xyz) == len(ATOMS)


@in_both_formats
@pytest.mark.parametrize(
    ("occupancy", "message"), [(1, r"are at \(0, 0, 0\)"), (0, "are placeholders")]
)
def test_model_at_origin_is_rejected(format_atoms, occupancy, message):
    with pytest.raises(ValdbError, match=message):
        parse_text(format_atoms(replace_atom_fields(ATOMS, xyz=(0, 0, 0), occupancy=occupancy)))


def test_chain_at_origin_is_one_error():
    atoms = ATOMS + replace_atom_fields(load_clean_atoms()[:800], chain="B", xyz=(0, 0, 0))
    assert list_findings(format_pdb(atoms), "error") == [("clash", "error", None)]


@pytest.mark.parametrize("occupancy", [0, 0.05])
@pytest.mark.parametrize("other_atoms", [[], replace_atom_fields(ATOMS, chain="B")])
def test_uniform_chain_occupancy_keeps_errors(occupancy, other_atoms):
    moved = find_atom(ATOMS, find_number("LEU"), "CD1")
    atoms = [atom.translate((0, 0, 2)) if atom is moved else atom for atom in ATOMS]
    expected = list_findings(format_pdb(atoms + other_atoms), "error")
    low_atoms = replace_atom_fields(atoms, occupancy=occupancy)
    assert list_findings(format_pdb(low_atoms + other_atoms), "error") == expected != []


@in_both_formats
@pytest.mark.parametrize("is_disjoint", [False, True])
def test_partial_conformer_hides_no_atom(format_atoms, is_disjoint):
    number, atoms = find_number("LEU"), []
    for atom in ATOMS:
        if atom.number != number:
            atoms.append(atom)
        elif atom.name not in ("C", "O"):
            atoms.append(replace(atom, alternate="A", occupancy=0.4))
        elif is_disjoint:
            atoms.append(replace(atom, alternate="B", occupancy=0.6))
        else:
            atoms.append(replace(atom, alternate="A", occupancy=0.4))
            atoms.append(atom.translate((0.01, 0, 0), alternate="B", occupancy=0.6))
    assert assert_same_atoms(format_atoms(atoms), format_atoms(ATOMS)).notes == ()


@in_both_formats
@pytest.mark.parametrize(
    ("residue", "first", "second"),
    [("ILE", "CG1", "CG2"), ("LEU", "CD1", "CD2"), ("VAL", "CG1", "CG2"), ("PHE", "CE1", "CE2")],
)
def test_swapped_carbon_names_are_exchanged(format_atoms, residue, first, second):
    text = format_atoms(swap_names(ATOMS, residue, first, second))
    (note,) = assert_same_atoms(text, format_atoms(ATOMS)).notes
    assert note.startswith("Exchanged swapped atom names")
    assert f"of {residue} A {find_number(residue)}." in note
    assert evaluate_text(text).totals == evaluate_text(format_atoms(ATOMS)).totals


def test_swapped_threonine_names_are_named():
    findings = evaluate_text(format_pdb(swap_names(ATOMS, "THR", "OG1", "CG2"))).findings
    messages = [finding.message for finding in findings if finding.kind == "chirality"]
    assert "OG1 and CG2 have swapped names" in messages[0]


@pytest.mark.parametrize("has_ccd_names", [False, True])
def test_d_leucine_and_d_valine_have_rotamers_of_mirror_image(has_ccd_names):
    d_names = {"LEU": "DLE", "VAL": "DVA"}
    atoms = replace_atom_fields(
        ATOMS,
        xyz=lambda atom: np.multiply(atom.xyz, (-1, 1, 1)),
        residue=lambda atom: d_names.get(atom.residue, atom.residue),
    )
    if has_ccd_names:
        atoms = swap_names(swap_names(atoms, "DLE", "CD1", "CD2"), "DVA", "CG1", "CG2")
    mirrored, original = (evaluate_text(format_pdb(a)).measurements for a in (atoms, ATOMS))
    is_d = mirrored.structure.modified
    assert is_d.sum() > 5
    np.testing.assert_allclose(mirrored.rotamer[is_d], original.rotamer[is_d], rtol=1e-5)


@in_both_formats
@pytest.mark.parametrize(
    "aliases",
    [
        {"ASN": "NLN", "SER": "OLS", "THR": "OLT", "ASP": "AS4", "GLU": "GL4"},
        {"ALA": "NALA", "LEU": "CLEU"},
    ],
)
def test_amber_names_are_standard_residues(format_atoms, aliases):
    atoms = replace_atom_fields(ATOMS, residue=lambda a: aliases.get(a.residue, a.residue))
    assert assert_same_atoms(format_atoms(atoms), format_atoms(ATOMS)).notes == ()


@in_both_formats
def test_ambiguous_name_is_resolved_by_atoms(format_atoms):
    serine, phenylalanine, leucine = map(find_number, ("SER", "PHE", "LEU"))
    names = {serine: "CYN", phenylalanine: "NLN", leucine: "GOL"}
    atoms = replace_atom_fields(
        ATOMS,
        residue=lambda atom: names.get(atom.number, atom.residue),
        name=lambda atom: "SG" if (atom.number, atom.name) == (serine, "OG") else atom.name,
    )
    cyanide = [
        replace(ATOMS[0], name=name, residue="CYN", number=900, xyz=(x, 90, 90), record="HETATM")
        for name, x in (("C", 90), ("N", 91.15))
    ]
    structure = parse_text(format_atoms(atoms + cyanide))
    residues = dict(zip(structure.number.tolist(), structure.residue_name.tolist(), strict=True))
    assert [residues[number] for number in names] == ["CYS", "NLN", "GOL"]
    assert structure.bonded_to_next[:-1].all()
    assert structure.atomic_model.residue_type[-1] == ComponentType.LIGAND
    assert structure.notes == ()


def test_five_letter_residue_with_shifted_columns_is_read():
    number = find_number("PHE")
    text = format_pdb(ATOMS).replace(f"PHE A{number:4}", f"A1ABC A{number:4}")
    structure = parse_text(text)
    assert structure.number[structure.residue_name == "A1ABC"].tolist() == [number]
    assert structure.bonded_to_next[:-1].all()


@in_both_formats
@pytest.mark.parametrize(
    ("codes", "is_break"), [("AB", True), (" A", True), ("BA", True), ("AC", False)]
)
def test_gap_between_successive_insertion_codes_is_chain_break(format_atoms, codes, is_break):
    atoms = [atom if atom.number <= 30 else atom.translate((60, 0, 0)) for atom in ATOMS]
    atoms = replace_atom_fields(
        atoms,
        number=lambda atom: atom.number - (atom.number > 30),
        insertion=lambda atom: {30: codes[0], 31: codes[1]}.get(atom.number, "").strip(),
    )
    kinds = [kind for kind, *_ in list_findings(format_atoms(atoms))]
    assert kinds.count("chain break") == is_break


def build_chromophore():
    """Return three glycines, closed into the planar five-membered ring of a chromophore."""
    positions = {
        1: {"N": (-1.1, 3.4, 0.6), "CA": (0, 2.65, 0), "C": (0, 1.17, 0)},
        2: {"N": (1.08, 0.38, 0), "CA": (0.7, -0.97, 0), "C": (-0.74, -0.97, 0)},
        3: {"N": (-1.12, 0.36, 0), "CA": (-2.5, 0.8, 0), "C": (-3.1, 0.9, -1.4)},
    }
    positions[2]["O"] = (-1.5, -1.93, 0)
    return [
        replace(ATOMS[0], name=name, residue="GLY", chain="Z", number=number).translate(
            np.subtract(xyz, ATOMS[0].xyz) + 200
        )
        for number, atoms in positions.items()
        for name, xyz in atoms.items()
    ]


@pytest.mark.parametrize("convert", [str, convert_pdb_to_mmcif])
@pytest.mark.parametrize(
    "header",
    ["", "LINK         C   GLY Z   1                 N   GLY Z   3     1555   1555  1.39\n"],
)
def test_chromophore_with_standard_names_is_modified(convert, header):
    result = evaluate_text(convert(header + format_pdb(ATOMS + build_chromophore())))
    first = len(result.skip_reason) - 3
    assert [f for f in result.findings if (f.first or 0) >= first and f.severity != "note"] == []
    assert np.isnan(result.measurements.ramachandran[first:]).all()


@pytest.mark.parametrize(
    "template", ["{}", "MODEL        1\n{0}ENDMDL\nMODEL        2\n{0}ENDMDL\n", "REMARK\n {}"]
)
def test_conect_declares_link(template):
    carbon = find_atom(ATOMS, find_number("ALA"), "CB")
    direction = np.subtract(carbon.xyz, find_atom(ATOMS, carbon.number, "CA").xyz)
    sulfur = carbon.translate(1.18 * direction, name="SG", residue="CYS", chain="Z", number=1)
    text = template.format(format_pdb([*ATOMS, sulfur], first_serial=101))
    expected = [ATOMS.index(carbon), len(ATOMS)]
    first, second = (101 + row for row in expected)
    text += f"CONECT{first:5}{second:5}\nCONECT{second:5}{first:5}99999\nCONECT  101  102\n"
    assert parse_text(text).atomic_model.links.tolist() == [expected]
