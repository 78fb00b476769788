"""Non-standard files give the result of their standard equivalent, or an error with the cause."""

import gzip
import io
import tarfile
from dataclasses import replace
from pathlib import Path, PurePath

import gemmi
import numpy as np
import pytest

import valdb
from valdb.formats.reading import parse_structure, parse_structure_file
from valdb.formats.writing import to_mmcif_document, to_pdb_text
from valdb.qmeanbrane.scoring import D_AMINO_ACID_REASON
from valdb.stereochemistry.topology import D_AMINO_ACIDS
from valdb.structure.amino_acids import CA, RESIDUE_TYPES
from valdb.structure.confidence import detect_plddt
from valdb.structure.structure import select_residues

LYSOZYME_PATH = Path(__file__).parents[3] / "examples" / "1dpx.pdb"
ATOMS = [
    f"{line[:16]} {line[17:54]}  1.00{line[60:]}"
    for line in LYSOZYME_PATH.read_text().splitlines()
    if line.startswith("ATOM") and line[16] in " A" and int(line[22:26]) < 129
]


def join_lines(lines):
    return "".join(f"{line}\n" for line in lines)


def read_lines(lines):
    return parse_structure(join_lines(lines).encode(), PurePath("model"))


def set_chain(lines, chain):
    return [line[:21] + chain + line[22:] for line in lines]


def translate(lines, shift):
    return [f"{line[:30]}{float(line[30:38]) + shift:8.3f}{line[38:]}" for line in lines]


def format_mmcif(lines, auth_chain="A", label_chain="A"):
    tags = "label_atom_id label_comp_id auth_seq_id Cartn_x Cartn_y Cartn_z auth_asym_id"
    header = [f"_atom_site.{tag}" for tag in [*tags.split(), "label_asym_id"]]
    rows = [
        f"{line[12:20]} {line[22:26]} {line[30:54]} {auth_chain} {label_chain}" for line in lines
    ]
    return ["data_model", "loop_", *header, *rows]


def assert_same_atoms(structure, expected):
    assert structure.chain_names == expected.chain_names
    assert structure.sequences == expected.sequences
    np.testing.assert_array_equal(structure.number, expected.number)
    for field in ("xyz", "element", "occupancy", "chain_name"):
        np.testing.assert_array_equal(
            getattr(structure.atomic_model, field), getattr(expected.atomic_model, field)
        )


@pytest.fixture(scope="module")
def control():
    return read_lines(ATOMS)


@pytest.mark.parametrize("chain", ["A", " "])
@pytest.mark.parametrize("record", ["TER", "TER     124      HIS A  18", "END"])
@pytest.mark.parametrize("index", [1, 9, 10, 11, 12, 14, len(ATOMS) - 2])
def test_ter_inside_chain_is_ignored(control, chain, record, index):
    lines = set_chain(ATOMS, chain)
    assert_same_atoms(read_lines([*lines[:index], record, *lines[index:]]), control)


@pytest.mark.parametrize("shift", [0, 0.5, 3.5, 8, 15])
@pytest.mark.parametrize("chain", ["A", " "])
def test_overlapping_copies_without_model_records_give_first_model(control, chain, shift):
    first = set_chain(ATOMS, chain)
    structure = read_lines([*first, "TER", *translate(first, shift), *translate(first, -shift)])
    assert_same_atoms(structure, control)
    assert "no MODEL record" in structure.notes[0]


def test_overlapping_copy_in_mmcif_gives_first_model(control):
    assert_same_atoms(read_lines(format_mmcif(ATOMS + translate(ATOMS, 4))), control)


def test_separate_copy_is_another_chain():
    assert read_lines([*ATOMS, "TER", *translate(ATOMS, 60)]).chain_names == ("A", "B")


def test_overlapping_copy_of_one_chain_names_model_record():
    with pytest.raises(valdb.ValdbError, match=r"chain A occurs twice.*MODEL record"):
        read_lines([*ATOMS, "TER", *translate(ATOMS, 4), *set_chain(translate(ATOMS, 60), "B")])


@pytest.mark.parametrize("blank", [".", "?", "''", "' '"])
@pytest.mark.parametrize("label", [None, ".", "A"])
@pytest.mark.parametrize("copy_count", [1, 2])
def test_mmcif_with_blank_chain_ids_equals_pdb(blank, label, copy_count):
    lines = set_chain(ATOMS + translate(ATOMS, 60) * (copy_count - 1), " ")
    assert_same_atoms(read_lines(format_mmcif(lines, blank, label or blank)), read_lines(lines))


def test_entities_separate_blank_mmcif_chains_as_ter_does():
    first = set_chain(ATOMS, " ")
    second = [f"{line[:22]}{int(line[22:26]) + 200:4}{line[26:]}" for line in translate(first, 60)]
    header = [*format_mmcif([]), "_atom_site.label_entity_id"]
    rows = [
        format_mmcif(lines, ".", label)[-len(first) :]
        for lines, label in ((first, ". 1"), (second, ". 2"))
    ]
    assert_same_atoms(read_lines(header + rows[0] + rows[1]), read_lines([*first, "TER", *second]))


def test_mmcif_without_chain_columns_equals_pdb(control):
    lines = [line for line in format_mmcif(ATOMS, "", "") if not line.endswith("asym_id")]
    assert_same_atoms(read_lines(lines), control)


@pytest.mark.parametrize(
    ("labels", "name", "number"),
    [
        (" LIG B1   1    ", "LIG", 1),
        (" LIG B1   1   ", "LIG", 1),
        ("LIG B1   1    ", "LIG", 1),
        (" LIG B1 301    ", "LIG", 301),
        (" LIG B12  12    ", "LIG", 12),
        ("  LIG B  12    ", "LIG", 12),
        (" LIG      12    ", "LIG", 12),
        (" LIG1 B  12    ", "LIG1", 12),
    ],
)
def test_shifted_ligand_keeps_name_and_number(labels, name, number):
    ligand = f"HETATM 2000  C1 {labels}  50.000  51.000  52.000  0.50 20.00           C"
    file = parse_structure_file(join_lines([*ATOMS, ligand]).encode(), PurePath("model"))
    exports = to_pdb_text(file.model), to_mmcif_document(file.model.clone(), "model").as_string()
    for structure in (file.structure, *(read_lines([text]) for text in exports)):
        model = structure.atomic_model
        assert (model.residue_name[-1], model.number[-1], model.insertion[-1]) == (name, number, "")
        assert (model.xyz[-1].tolist(), model.occupancy[-1]) == ([50, 51, 52], 0.5)


@pytest.mark.parametrize(
    "format_record",
    [
        lambda line: f"{line[:54]} -0.1000 1.9080",
        lambda line: (
            f"{line[:6]} {line[6:16]} {line[16:21]} {line[22:38]} {line[38:46]} "
            f"{line[46:54]}  0.1000 1.9080"
        ),
        lambda line: " ".join([*line[:54].split(), "-0.100", "1.908"]),
        lambda line: "\t".join([*line[:54].split(), "0.1000", "1.9080"]),
    ],
)
def test_pqr_is_read_without_charges_and_radii(control, format_record):
    structure = read_lines(map(format_record, ATOMS))
    assert_same_atoms(structure, control)
    assert not structure.b_factor.any()


@pytest.mark.parametrize("accession", ["P00698", "A0A000A0A0", "A0A000A0A0-2"])
def test_dbref_accession_may_overflow_its_columns(accession):
    dbref = f"DBREF  XXXX A    1   129  UNP    {accession:8} {accession}_HUMAN     1    129"
    assert read_lines([dbref, *ATOMS]).metadata.uniprot == {"A": accession.partition("-")[0]}


@pytest.mark.parametrize("mode", ["w", "w:gz"])
@pytest.mark.parametrize("tar_format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_tar_archive_is_named(mode, tar_format):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode=mode, format=tar_format) as archive:
        archive.add(LYSOZYME_PATH, "model.pdb")
    with pytest.raises(valdb.ValdbError, match=r"a tar archive\. Unpack it"):
        parse_structure(buffer.getvalue(), PurePath("models.tar"))


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (gzip.compress(gzip.compress(b"ATOM", mtime=0), mtime=0), "gzipped twice"),
        (b"\xde\0\x20\xabmmtfVersion", "MMTF"),
        (b"MTZ \x10\x01\0\0", "MTZ"),
        (bytes(208) + b"MAP ", "MRC map"),
        (b"<!DOCTYPE html><title>404</title>", "HTML"),
        (b"@<TRIPOS>MOLECULE\nligand\n", "MOL2"),
        (b"title\n 1\n    1LYS      N    1   0.123   1.234   2.345\n", "GROMACS"),
        (b">lysozyme\nKVFGRC\n", "FASTA"),
    ],
)
def test_unsupported_format_is_named(content, name):
    with pytest.raises(valdb.ValdbError, match=name):
        parse_structure(content, PurePath("model.pdb"))


@pytest.mark.parametrize("length", [5, 12, 30, 60])
@pytest.mark.parametrize("offset", [0, 60])
def test_b_factors_of_crystal_fragments_are_not_plddt(control, length, offset):
    crystal, index = replace(control, b_factor=control.b_factor + offset), np.arange(len(control))
    for start in range(len(control) - length):
        fragment = select_residues(crystal, (index >= start) & (index < start + length))
        assert detect_plddt(fragment) is None


@pytest.mark.parametrize("decrease_per_slot", [0, 1])
def test_plddt_is_detected_per_residue_and_per_atom(control, decrease_per_slot):
    plddt = 99 - np.linalg.norm(control.ca - control.ca.mean(axis=0), axis=1)
    decrease = decrease_per_slot * np.abs(np.arange(control.b_factor.shape[1]) - CA)
    detected = detect_plddt(replace(control, b_factor=plddt[:, None] - decrease))
    assert detected == pytest.approx(plddt)


def test_exported_quality_is_never_plddt(tmp_path):
    (source := tmp_path / "model.pdb").write_text(join_lines(ATOMS))
    valdb.export_structure(source, scored := tmp_path / "scored.pdb", "bfactor", score="quality")
    valdb.export_structure(scored, modelcif := tmp_path / "scored.cif", "modelcif")
    lines = modelcif.read_text().splitlines()
    without_metrics = lines[: lines.index("_ma_qa_metric_local.ordinal_id") - 1]
    without_comments = [line for line in lines if not line.startswith("#")]
    for variant in (without_metrics, without_comments):
        assert detect_plddt(read_lines(variant)) is None
    gemmi.read_structure(str(scored)).write_minimal_pdb(str(converted := tmp_path / "minimal.pdb"))
    assert detect_plddt(valdb.read(converted)) is not None
    assert not valdb.assess(converted).has_values("plddt")


def test_d_protein_has_no_quality_and_a_reason():
    d_names = dict(zip([n for n in RESIDUE_TYPES[:20] if n != "GLY"], D_AMINO_ACIDS, strict=True))
    mirrored = [
        f"{line[:17]}{d_names.get(line[17:20], 'GLY')} B{line[22:30]}"
        f"{-100 - float(line[30:38]):8.3f}{line[38:]}"
        for line in ATOMS
    ]
    report = valdb.assess(read_lines(ATOMS + mirrored))
    l_quality, d_quality = np.split(report.columns["quality"], 2)
    assert np.isfinite(l_quality).all()
    assert np.isnan(d_quality).all()
    assert set(report.columns["quality_reason"][len(l_quality) :]) == {D_AMINO_ACID_REASON}
