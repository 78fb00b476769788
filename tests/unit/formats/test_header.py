"""Header metadata: refinement software, R-free, EMDB ID and UniProt accessions."""

import gemmi
import pytest
from synthetic_entries import write_entry

import valdb
from valdb.formats import header


def write_entry_with_records(tmp_path, *records, **options):
    path = write_entry(tmp_path / "1abc.pdb", **options)
    path.write_text("\n".join([*records, path.read_text()]))
    return path


def format_dbref(first, last, accession, database="UNP"):
    return f"DBREF  1ABC A {first:4}  {last:4}  {database:6} {accession:8} {'NAME':12} {1:5}  {9:5}"


def parse_mmcif_items(text):
    return header.parse_mmcif_metadata(gemmi.cif.read_string(f"data_x\n{text}")[0])


@pytest.mark.parametrize(
    ("header_value", "expected"),
    [
        ("PHENIX (PHENIX.REFINE: DEV_1839)", "PHENIX"),
        ("phenix.real_space_refine", "PHENIX"),
        ("REFMAC5", "REFMAC"),
        ("BUSTER-TNT 2.10", "BUSTER"),
        ("TNT V. 5-E", "TNT"),
        ("SHELX-97", "SHELXL"),
        ("XPLOR 3.1", "X-PLOR"),
        ("X-PLOR NIH 2.9", "XPLOR-NIH"),
        ("REFMAC 5.8, Coot, PHENIX", "PHENIX, REFMAC"),
        ("MoPro version 14", "MOPRO"),
        ("NULL", None),
    ],
)
def test_software_name_is_normalized_in_both_formats(header_value, expected):
    assert (
        header.parse_pdb_metadata(f"REMARK   3   PROGRAM     : {header_value}").software == expected
    )
    rows = "loop_ _software.name _software.classification XDS 'data scaling'"
    rows += f" '{header_value}' refinement"
    assert parse_mmcif_items(rows).software == expected


def test_em_software_excludes_map_reconstruction_programs():
    remarks = f"REMARK   3   SOFTWARE PACKAGES      : RELION, EPU,\nREMARK   3{'':28}COOT, PHENIX"
    assert header.parse_pdb_metadata(remarks).software == "PHENIX"
    rows = "loop_ _em_software.name _em_software.category RELION RECONSTRUCTION PHENIX OTHER"
    assert parse_mmcif_items(f"{rows} REFMAC 'MODEL REFINEMENT'").software == "REFMAC"


def test_r_free_is_overall_value_of_primary_method():
    lines = ("BIN FREE R VALUE  : 0.31", "FREE R VALUE TEST SET COUNT : 0.5", "FREE R VALUE : {}")
    remarks = "".join(f"REMARK   3   {line}\n" for line in lines)
    r_free_values = [
        header.parse_pdb_metadata(remarks.format(value)).r_free
        for value in ("0.213", "NULL", "0.000")
    ]
    assert r_free_values == [0.213, None, None]
    joint_refinement_loop = "loop_ _refine.pdbx_refine_id _refine.ls_R_factor_R_free"
    assert (
        parse_mmcif_items(
            f"{joint_refinement_loop} 'NEUTRON DIFFRACTION' 0.27 'X-RAY DIFFRACTION' 0.19"
        ).r_free
        == 0.19
    )


def test_emdb_id_is_associated_map_or_none():
    def parse_emdb_id(method, *maps):
        remarks = (
            f"REMARK 900 RELATED ID: {emdb_id}   RELATED DB: EMDB\nREMARK 900 {title}"
            for emdb_id, title in maps
        )
        return header.parse_pdb_metadata(
            "\n".join([f"EXPDTA    {method}", "TITLE     OPEN", *remarks])
        ).emdb_id

    closed_map, open_map = ("EMD-0001", "CLOSED"), ("EMD-10002", "OPEN")
    assert parse_emdb_id("EM", closed_map) == "EMD-0001"
    assert parse_emdb_id("EM", closed_map, open_map) == "EMD-10002"
    assert (
        parse_emdb_id("EM", closed_map, ("EMD-0003", ""))
        is parse_emdb_id("X-RAY", closed_map)
        is None
    )
    related_loop = "loop_ _pdbx_database_related.db_id _pdbx_database_related.content_type"
    rows = "EMD-0001 'other EM volume' EMD-0002 'associated EM volume'"
    assert parse_mmcif_items(f"{related_loop} {rows}").emdb_id == "EMD-0002"


@pytest.mark.parametrize(
    ("records", "accession"),
    [
        ([format_dbref(1, 129, "P00698-2")], "P00698"),
        ([format_dbref(-300, 30, "P11111"), format_dbref(31, 129, "P00698")], "P00698"),
        ([format_dbref(1, 99, "P0AEX9"), format_dbref(100, 129, "P00698")], "P00698"),
        ([format_dbref(1, 120, "P00720"), format_dbref(121, 129, "P03435")], "P00720"),
        ([format_dbref(1, 9, "P03435"), format_dbref(10, 129, "1ABC", "PDB")], None),
        ([format_dbref(1001, 129, "P00698")], "P00698"),
    ],
    ids=["isoform", "mostly unmodelled", "fusion", "tag", "only a tag", "decreasing numbers"],
)
def test_uniprot_accession_excludes_tags_and_fusion_partners(tmp_path, records, accession):
    path = write_entry_with_records(tmp_path, *records)
    assert valdb.read(path).metadata.uniprot.get("A") == accession


def test_long_accession_is_parsed_in_both_formats_and_assigned_to_chain_copies(tmp_path):
    records = (
        "DBREF1 1ABC A    1   129  UNP                  A0A1W2PS82_HUMAN",
        "DBREF2 1ABC A     A0A1W2PS82                          1         129",
    )
    path = write_entry_with_records(
        tmp_path, *records, chains=(slice(None), slice(None), slice(40))
    )
    model = gemmi.read_structure(str(path))
    model.setup_entities()
    model.make_mmcif_document().write_file(str(tmp_path / "1abc.cif"))
    for file in (path, tmp_path / "1abc.cif"):
        assert valdb.read(file).metadata.uniprot == {"A": "A0A1W2PS82", "B": "A0A1W2PS82"}


def test_pdb_molecule_and_organism_names_follow_mol_id():
    metadata = header.parse_pdb_metadata(
        "COMPND    MOL_ID: 1;\nCOMPND   2 MOLECULE: GUANINE NUCLEOTIDE-\n"
        "COMPND   3 BINDING PROTEIN;\nCOMPND   4 CHAIN: A,\nCOMPND   5 c;\n"
        "COMPND   6 MOL_ID: 2;\nCOMPND   7 MOLECULE: NANOBODY;\nCOMPND   8 CHAIN: B\n"
        "SOURCE    MOL_ID: 1;\nSOURCE   2 SYNTHETIC: YES;\nSOURCE   3 MOL_ID: 2;\n"
        "SOURCE   4 ORGANISM_SCIENTIFIC: LAMA GLAMA;\n"
    )
    name = "GUANINE NUCLEOTIDE-BINDING PROTEIN"
    assert metadata.molecules == {"A": name, "c": name, "B": "NANOBODY"}
    assert metadata.organisms == {"B": "LAMA GLAMA"}


def test_mmcif_molecule_and_organism_names_follow_entity_id():
    metadata = parse_mmcif_items(
        "loop_ _entity.id _entity.pdbx_description 1 'Receptor, lysozyme' 2 ? 3 water "
        "loop_ _entity_poly.entity_id _entity_poly.pdbx_strand_id 1 A,BB 2 C "
        "loop_ _entity_src_gen.entity_id _entity_src_gen.pdbx_gene_src_scientific_name "
        "1 'Homo sapiens' 1 'Phage T4' 1 'Homo sapiens' "
        "_entity_src_nat.entity_id 2 _entity_src_nat.pdbx_organism_scientific 'Bos taurus'"
    )
    assert metadata.molecules == dict.fromkeys(("A", "BB"), "Receptor, lysozyme")
    chimera = "Homo sapiens, Phage T4"
    assert metadata.organisms == {"A": chimera, "BB": chimera, "C": "Bos taurus"}
