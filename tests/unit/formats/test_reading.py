"""Format variants parse to the same structure as the clean file; invalid files raise an error."""

import bz2
import gzip
import pickle
from dataclasses import replace
from datetime import date
from pathlib import PurePath

import numpy as np
import pytest
from format_variants import (
    AtomSiteRecord,
    build_format_variants,
    build_waters,
    format_mmcif,
    format_pdb,
    load_clean_atoms,
    replace_atom_fields,
)

import valdb
from valdb import ValdbError
from valdb.formats.identifiers import derive_model_name, parse_pdb_id
from valdb.formats.reading import parse_structure
from valdb.structure.structure import Metadata

ATOMS = list(load_clean_atoms())
PEPTIDE = ATOMS[:100]
PDB_TEXT, MMCIF_TEXT = format_pdb(PEPTIDE), format_mmcif(PEPTIDE)
REVDAT_RECORD = "REVDAT   1   03-JAN-00 1ABC    0\n"


def parse_content(content):
    return parse_structure(
        content.encode() if isinstance(content, str) else content, PurePath("model")
    )


def get_unscored_reasons(content):
    return {
        residue.number: residue.unscored_reason
        for residue in valdb.assess(parse_content(content)).residues
    }


@pytest.mark.parametrize("name", build_format_variants())
def test_parse_format_variant_equals_clean_structure(name):
    clean, variant = parse_content(format_pdb(ATOMS)), parse_content(build_format_variants()[name])
    assert variant.sequences == clean.sequences
    assert variant.residue_name.tolist() == clean.residue_name.tolist()
    assert np.array_equal(variant.atom_slot, clean.atom_slot)
    assert np.allclose(variant.xyz, clean.xyz, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "chains", "first_residue_id"),
    [
        ("blank_chains_ter.pdb", ("A", "B"), (5, "")),
        ("chains_A_and_a.pdb", ("A", "a"), (5, "")),
        ("two_letter_chains.pdb", ("AA", "AB"), (5, "")),
        ("long_chains.cif", ("ProtA", "ProtB"), (5, "")),
        ("negative_numbers.pdb", ("A", "B"), (-55, "")),
        ("five_digit_numbers.pdb", ("A", "B"), (9955, "")),
        ("first_row_blank_chain.cif", ("A", "B"), (5, "")),
        ("insertions.pdb", ("A", "B"), (1, "B")),
        ("insertions_cif.cif", ("A", "B"), (1, "B")),
    ],
)
def test_parse_preserves_author_chain_ids_and_numbers(name, chains, first_residue_id):
    variant = parse_content(build_format_variants()[name])
    assert (variant.chain_names, (variant.number[0], variant.insertion[0])) == (
        chains,
        first_residue_id,
    )


def test_parse_accepts_trimmed_entry_with_terminator():
    terminated_texts = [
        f"{REVDAT_RECORD}{PDB_TEXT}END\n",
        MMCIF_TEXT.replace("loop_", "# \nloop_") + "#\n",
    ]
    assert [len(parse_content(text).xyz) for text in terminated_texts] == [100, 100]


@pytest.mark.parametrize("format_atoms", [format_pdb, format_mmcif])
def test_parse_adds_note_for_omitted_amino_acid_atoms(format_atoms):
    def get_notes(*extra_atoms):
        return parse_content(format_atoms([*PEPTIDE, *extra_atoms])).notes

    last_atom = PEPTIDE[-1]
    free_amino_acid = [
        atom.translate(60, record="HETATM", number=400) for atom in PEPTIDE if atom.number == 6
    ]
    assert (
        get_notes(
            last_atom.translate(1, name="OXT"), last_atom.translate(1, name="HA"), *build_waters(3)
        )
        == ()
    )
    assert get_notes(last_atom.translate(1, name="CX")) == (
        f"Left out 1 atom with a name unknown in that amino acid: CX of {last_atom.residue} A 15.",
    )
    assert get_notes(*(atom.translate(0.4) for atom in PEPTIDE[:3])) == (
        f"Left out 3 repeated atoms with no conformer label, such as N of {ATOMS[0].residue} A 5.",
    )
    assert get_notes(*free_amino_acid) == (
        f"Left out 1 amino acid bonded to no chain: {free_amino_acid[0].residue} A 400.",
    )


def test_parse_formyl_oxygen_does_not_replace_backbone_oxygen():
    backbone = replace_atom_fields(
        [atom for atom in PEPTIDE if atom.number == 5][:4], residue="FME"
    )
    structure = parse_content(
        format_pdb([backbone[0].translate(1.2, name="O1"), *backbone, *ATOMS[20:100]])
    )
    assert (structure.xyz[3].tolist(), structure.notes) == (list(backbone[3].xyz), ())


def test_parse_accepts_coordinates_that_overflow_their_columns():
    line = PDB_TEXT.splitlines()[1]
    for fields in (
        "   -3.557  -10.000  12.620",
        "  -3.557  -10.000  12.62",
        "  -3.557-10.0000   12.62",
    ):
        structure = parse_content(PDB_TEXT.replace(line, line[:30] + fields + line[54:]))
        assert structure.ca[0].tolist() == [-3.557, -10, 12.62]


INVALID_CONTENTS_BY_CAUSE = {
    "the file is empty": ["", " \n", gzip.compress(b"")],
    "not a structure": [
        "<html>404</html>",
        ">a\nMKV\n",
        PDB_TEXT.encode("utf-16"),
        bytes(range(256)),
    ],
    "only gzip is read": [bz2.compress(PDB_TEXT.encode())],
    "a zip archive": [b"PK\3\4\0"],
    "no atoms read": ["HEADER    X\nEND\n", "data_x\n_cell.length_a 1\n"],
    "no Cartn_y column": [format_mmcif(PEPTIDE, "Cartn_y")],
    "truncated": [
        gzip.compress(PDB_TEXT.encode())[:-30],
        PDB_TEXT[:-45],
        MMCIF_TEXT[:-20],
    ],
    "corrupt gzip": [gzip.compress(PDB_TEXT.encode())[:-8] + bytes(8)],
    "line 2: no three coordinates": [
        PDB_TEXT.replace("  52.786", field)
        for field in ("********", "     nan", "-1052.786", " " * 8)
    ],
    "coordinates are not numbers": [MMCIF_TEXT.replace("52.786", field) for field in ("?", "1e30")],
    "more residues numbered 1 than there are insertion codes": [
        format_atoms(replace_atom_fields(ATOMS, number=1))
        for format_atoms in (format_pdb, format_mmcif)
    ],
    "line 2: an atom record follows": [PDB_TEXT.replace("\nATOM", "\n\x1b[31mATOM", 1)],
    "line 1: its columns are shifted": [format_pdb(replace_atom_fields(PEPTIDE, chain=" ABL"))],
    "trimmed intentionally, append the line END": [f"{REVDAT_RECORD}{PDB_TEXT}"],
    "trimmed intentionally, append the line #": [MMCIF_TEXT.replace("loop_", "# \nloop_")],
    "Protein_A has over 7 characters": [
        format_mmcif(replace_atom_fields(PEPTIDE, chain="Protein_A"))
    ],
    "have no number": [format_mmcif(replace_atom_fields(PEPTIDE, number="?"))],
}


@pytest.mark.parametrize(
    ("cause", "content"),
    [
        pytest.param(cause, content, id=cause)
        for cause, contents in INVALID_CONTENTS_BY_CAUSE.items()
        for content in contents
    ],
)
def test_read_invalid_file_raises_one_line_with_path_and_cause(tmp_path, cause, content):
    (path := tmp_path / "bad.pdb").write_bytes(
        content.encode() if type(content) is str else content
    )
    with pytest.raises(ValdbError, match=rf"\A{path}: .*{cause}.*\Z"):
        valdb.read(path)


@pytest.mark.parametrize("format_atoms", [format_pdb, format_mmcif])
@pytest.mark.parametrize(
    ("name", "reason"),
    [("MSE", "modified residue"), ("Q9Z", "modified residue"), ("UNK", "unknown residue")],
)
def test_assess_skips_modified_residue_and_scores_its_neighbors(format_atoms, name, reason):
    atoms = [
        replace(atom, residue=name, record="HETATM") if atom.number == 9 else atom
        for atom in PEPTIDE
    ]
    assert get_unscored_reasons(format_atoms(atoms)) == get_unscored_reasons(PDB_TEXT) | {9: reason}


def test_parse_long_ca_trace_yields_one_chain():
    trace = [
        AtomSiteRecord("CA", "ALA", "A", number, (3.8 * number, 0, 0)) for number in range(9000)
    ]
    structure = parse_content(format_mmcif(trace))
    assert (structure.chain_names, structure.number.tolist()) == (("A",), list(range(9000)))


def test_assess_ca_trace_has_residues_without_scores():
    report = valdb.assess(parse_content(format_pdb([atom for atom in ATOMS if atom.name == "CA"])))
    assert (len(report.residues), report.counts.over_10, report.qmeanbrane) == (225, None, None)
    assert all(residue.unscored_reason and residue.qmeanbrane_reason for residue in report.residues)


@pytest.mark.parametrize("format_atoms", [format_pdb, format_mmcif])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_assess_nucleic_acid_only_model_has_no_residues(format_atoms):
    names = ("P", "OP1", "N1", "C2")
    dna = [
        AtomSiteRecord(name, " DA", "A", number, (number, index, 1))
        for number in range(9)
        for index, name in enumerate(names)
    ]
    report = valdb.assess(parse_content(format_atoms([*dna, *build_waters(3)])))
    assert (report.residues, report.counts.over_10) == ([], None)


def test_parse_without_header_yields_empty_metadata():
    assert parse_content(PDB_TEXT).metadata == parse_content(MMCIF_TEXT).metadata == Metadata()


def test_read_pdb_header_yields_metadata(examples_directory):
    dates = date(1999, 12, 28), date(2000, 1, 3), date(2009, 2, 24)
    title = "STRUCTURE OF HEN EGG-WHITE LYSOZYME"
    optional_fields = {"software": "REFMAC", "r_free": 0.246, "uniprot": {"A": "P00698"}}
    optional_fields |= {"molecules": {"A": "LYSOZYME"}, "organisms": {"A": "GALLUS GALLUS"}}
    assert valdb.read(examples_directory / "1dpx.pdb").metadata == Metadata(
        "1dpx", title, "X-RAY DIFFRACTION", 1.65, *dates, **optional_fields
    )


@pytest.mark.parametrize(
    ("header", "expected_fields"),
    [
        ("EXPDTA    NEUTRON DIFFRACTION; X-RAY DIFFRACTION", {"method": "X-RAY DIFFRACTION"}),
        ("EXPDTA    NMR, 20 STRUCTURES", {"method": "SOLUTION NMR"}),
        ("EXPDTA    THEORETICAL MODEL (SWISS-MODEL SERVER)", {"method": "THEORETICAL MODEL"}),
        ("REMARK   2 RESOLUTION. NOT APPLICABLE.", {}),
        ("REMARK   2 RESOLUTION.    0.00 ANGSTROMS.", {}),
        ("REMARK   3   RESOLUTION (ANGSTROMS)   : 3.400", {"resolution": 3.4}),
        (f"HEADER{'01-APR-73':>53}", {"deposited": date(1973, 4, 1)}),
        (f"HEADER{'01-Apr-23':>53}", {"deposited": date(2023, 4, 1)}),
        (f"HEADER{'01-JAN-70':>53}   XXXX", {}),
        (f"HEADER{'31-FEB-99':>53}", {}),
        ("TITLE     PROTÉINE\nTITLE    2 À 2 Å", {"title": "PROTÉINE À 2 Å"}),
        (
            "TITLE     BETA-  \nTITLE    2 ARRESTIN -\nTITLE    3 II",
            {"title": "BETA-ARRESTIN - II"},
        ),
        ("OBSLTE     31-JAN-94 1MBP      2MBP", {"obsolete": True}),
    ],
)
def test_parse_pdb_header_record_sets_only_its_fields(header, expected_fields):
    assert parse_content(f"{header}\n{PDB_TEXT}").metadata == Metadata(**expected_fields)


REVISION_HISTORY = """loop_ _pdbx_audit_revision_history.data_content_type
_pdbx_audit_revision_history.revision_date
'EM metadata' 2015-01-01 'Structure model' 2015-05-06 'Structure model' 2018-10-03
'EM metadata' 2024-01-01"""
LEGACY_REVISION_HISTORY = """loop_ _database_PDB_rev.date _database_PDB_rev.date_original
2001-02-03 2000-11-12 2009-02-24 ?"""


@pytest.mark.parametrize(
    ("header", "expected_fields"),
    [
        (REVISION_HISTORY, {"released": date(2015, 5, 6), "revised": date(2018, 10, 3)}),
        (
            LEGACY_REVISION_HISTORY,
            {"deposited": date(2000, 11, 12), "released": date(2001, 2, 3)}
            | {"revised": date(2009, 2, 24)},
        ),
        (
            "_pdbx_database_status.recvd_initial_deposition_date 2015-04-29",
            {"deposited": date(2015, 4, 29)},
        ),
        (
            "loop_ _exptl.method 'SOLID-STATE NMR' 'ELECTRON MICROSCOPY' "
            "_refine.ls_d_res_high 9 _em_3d_reconstruction.resolution 2.2",
            {"method": "ELECTRON MICROSCOPY", "resolution": 2.2},
        ),
        ("_refine.ls_d_res_high ? _reflns.d_resolution_high 1.8", {"resolution": 1.8}),
        ("_exptl.method ? _refine.ls_d_res_high 0 _struct.title .", {}),
        ("_refine.pdbx_refine_id 'X-ray diffraction'", {"method": "X-RAY DIFFRACTION"}),
        ("_refine.pdbx_refine_id 1", {}),
        ("_entry.id pdb_00005A1A", {"header_id": "5a1a"}),
        ("_entry.id AF-P29972-F1", {}),
        ("_struct.title\n;Protéine\n  à 2 Å\n;", {"title": "Protéine à 2 Å"}),
    ],
)
def test_parse_mmcif_header_item_sets_only_its_fields(header, expected_fields):
    assert parse_content(f"{MMCIF_TEXT}{header}\n").metadata == Metadata(**expected_fields)


@pytest.mark.parametrize(
    ("file", "header_id", "expected_name"),
    [
        ("5A1A.PDB", None, "5a1a"),
        ("pdb5a1a.ent.gz", "5a1a", "5a1a"),
        ("pdb_00005a1a.cif.gz", None, "5a1a"),
        ("pdb_10005a1a.cif", None, "pdb_10005a1a"),
        ("5a1a.cif", "1dpx", "5a1a.cif"),
        ("5a1a.pdb1", "5a1a", "5a1a.pdb1"),
        ("t1/ranked_0.pdb", "5a1a", "t1/ranked_0"),
    ],
)
def test_derive_model_name_is_pdb_id_only_if_file_name_matches_header(
    file, header_id, expected_name
):
    assert derive_model_name(PurePath(file), header_id) == expected_name


@pytest.mark.parametrize("text", ["0abc", "5a1", "5a1a\n", "5a1\N{KELVIN SIGN}", "pdb_5a1a"])
def test_parse_pdb_id_rejects_malformed_ids(text):
    assert parse_pdb_id(text) is None


def test_read_ca_trace_keeps_unknown_residue_name(examples_directory, tmp_path):
    lines = (examples_directory / "1dpx.pdb").read_text().splitlines(keepends=True)
    trace = "".join(line for line in lines if line.startswith("ATOM") and line[12:16] == " CA ")
    (file := tmp_path / "trace.pdb").write_text(trace.replace("ARG A   5", "ZZZ A   5"))
    structure = valdb.read(file)
    assert (len(structure), structure.residue_name[4]) == (129, "ZZZ")


def test_structure_of_crystal_keeps_no_gemmi_object(examples_directory):
    structure = valdb.read(examples_directory / "1dpx.pdb")
    assert b"gemmi" not in pickle.dumps(structure)
    model = structure.atomic_model
    assert model.load_refinement_parameters().anisotropic_u.shape == (len(model), 3, 3)
