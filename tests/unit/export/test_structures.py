"""Exported structures, read back with gemmi and biotite, contain the scores of the report."""

import re
import shutil
from xml.etree import ElementTree

import gemmi
import numpy as np
import pytest
from biotite.structure.io import load_structure, pdbx
from format_variants import build_format_variants

import valdb
from valdb import ValdbError
from valdb.report.subject import Subject


@pytest.fixture(scope="module")
def membrane_model(examples_directory):
    return Subject.of_file(examples_directory / "membrane_model.pdb")


@pytest.fixture(scope="module")
def lysozyme(examples_directory):
    return Subject.of_file(examples_directory / "1dpx.pdb")


def get_scores_by_number(subject, name):
    values = {residue.number: getattr(residue, name) for residue in subject.report.residues}
    return {number: value for number, value in values.items() if value is not None}


def read_metrics_with_gemmi(path, name):
    block = gemmi.cif.read(str(path)).sole_block()
    chain = gemmi.make_structure_from_block(block)[0][0]
    number_by_label = {
        (residue.subchain, residue.label_seq): residue.seqid.num for residue in chain
    }
    definitions = block.find("_ma_qa_metric.", ["id", "name", "mode"])
    metric_ids = [row[0] for row in definitions if (row[1], row[2]) == (name, "local")]
    columns = ["metric_id", "label_asym_id", "label_seq_id", "metric_value"]
    rows = block.find("_ma_qa_metric_local.", columns)
    return {
        number_by_label[row[1], int(row[2])]: float(row[3]) for row in rows if row[0] in metric_ids
    }


def read_metrics_with_biotite(path, name):
    block = pdbx.CIFFile.read(path).block
    atoms, definitions, local_metrics = (
        block[category] for category in ("atom_site", "ma_qa_metric", "ma_qa_metric_local")
    )

    def iter_rows(category, *names):
        return zip(*(category[column].as_array().tolist() for column in names), strict=True)

    label_columns = ("label_asym_id", "label_seq_id")
    number_by_label = {
        row[1:]: int(row[0]) for row in iter_rows(atoms, "auth_seq_id", *label_columns)
    }
    metric_ids = [
        row[0] for row in iter_rows(definitions, "id", "name", "mode") if row[1:] == (name, "local")
    ]
    values = iter_rows(local_metrics, "metric_id", "metric_value", *label_columns)
    return {number_by_label[row[2:]]: float(row[1]) for row in values if row[0] in metric_ids}


@pytest.mark.parametrize("read_metrics", [read_metrics_with_gemmi, read_metrics_with_biotite])
def test_modelcif_metrics_equal_report_scores(membrane_model, lysozyme, tmp_path, read_metrics):
    for subject in (membrane_model, lysozyme):
        valdb.export_structure(subject, path := tmp_path / "scored.cif")
        assert read_metrics(path, "HBOS") == get_scores_by_number(subject, "hbos")
        assert read_metrics(path, "QMEANBrane") == get_scores_by_number(subject, "qmeanbrane")


@pytest.mark.parametrize("name", ["charmm.pdb", "minimal_columns.cif", "two_residue_types.pdb"])
def test_modelcif_of_format_variant_has_one_metric_per_score(name, tmp_path):
    (source := tmp_path / name).write_bytes(build_format_variants()[name])
    valdb.export_structure(source, path := tmp_path / "scored.cif")
    local_metrics = pdbx.CIFFile.read(path).block["ma_qa_metric_local"]
    labels = (
        local_metrics[column].as_array()
        for column in ("metric_id", "label_asym_id", "label_seq_id")
    )
    report = valdb.assess(source)
    assert len(set(zip(*labels, strict=True))) == 3 * report.residue_count + report.counts.residues


def test_reexported_modelcif_keeps_scores_and_assembly(lysozyme, tmp_path):
    valdb.export_structure(lysozyme, first_path := tmp_path / "first.cif")
    valdb.export_structure(first_path, second_path := tmp_path / "second.cif")
    assert read_metrics_with_gemmi(second_path, "HBOS") == get_scores_by_number(lysozyme, "hbos")
    assert valdb.read(second_path).assemblies[0].name == "1"


@pytest.mark.parametrize("extension", ["pdb", "cif"])
@pytest.mark.parametrize(("score", "factor"), [("hbos", 1), ("qmeanbrane", 100)])
def test_bfactor_export_contains_scaled_scores(membrane_model, tmp_path, extension, score, factor):
    valdb.export_structure(
        membrane_model, path := tmp_path / f"b.{extension}", "bfactor", score=score
    )
    atoms = load_structure(path, extra_fields=["b_factor"])
    chain = gemmi.read_structure(str(path))[0][0]
    for number, value in get_scores_by_number(membrane_model, score).items():
        gemmi_b_factors = [atom.b_iso for atom in chain[str(number)][0]]
        b_factors = [*atoms.b_factor[atoms.res_id == number], *gemmi_b_factors]
        assert np.abs(np.array(b_factors) - value * factor).max() < 0.0051
    assert "is not scored" in path.read_text()


def test_bfactor_of_unscored_residue_exceeds_any_hbos_score(lysozyme, tmp_path):
    valdb.export_structure(lysozyme, path := tmp_path / "b.pdb", "bfactor")
    atoms = load_structure(path, extra_fields=["b_factor"])
    is_unscored = ~np.isin(atoms.res_id, list(get_scores_by_number(lysozyme, "hbos")))
    assert {"GLY", "ALA", "HOH", "LYS"} <= set(atoms.res_name[is_unscored])
    assert atoms.b_factor[is_unscored].min() > 25


def test_bfactor_of_ligand_ignores_amino_acid_with_same_number(examples_directory, tmp_path):
    ion = "HETATM 9999 ZN    ZN A  20      10.000  10.000  10.000  1.00 90.00          ZN\n"
    source = tmp_path / "ion.pdb"
    source.write_text((examples_directory / "membrane_model.pdb").read_text().replace("END\n", ion))
    valdb.export_structure(source, path := tmp_path / "b.pdb", "bfactor", score="qmeanbrane")
    atoms = load_structure(path, extra_fields=["b_factor"])
    assert atoms.b_factor[atoms.res_name == "ZN"].tolist() == [-1]


def test_bfactor_export_rejects_score_without_values(lysozyme, tmp_path):
    with pytest.raises(ValdbError, match="not a membrane protein"):
        valdb.export_structure(lysozyme, tmp_path / "b.pdb", "bfactor", score="qmeanbrane")
    assert not list(tmp_path.iterdir())


def test_pdb_export_rejects_long_chain_id(examples_directory, tmp_path):
    structure = gemmi.read_structure(str(examples_directory / "1dpx.pdb"))
    structure.rename_chain("A", "LONG")
    structure.make_mmcif_document().write_file(str(source := tmp_path / "long.cif"))
    with pytest.raises(ValdbError, match=r"output path that ends in \.cif"):
        valdb.export_structure(source, tmp_path / "b.pdb", "bfactor")


def test_chimerax_attributes_list_only_scored_residues(membrane_model, tmp_path):
    valdb.export_structure(membrane_model, path := tmp_path / "scores.defattr", "chimerax")
    sections = dict(section.split("\n", 1) for section in path.read_text().split("attribute: ")[1:])
    for name in ("hbos", "qmeanbrane"):
        assert sections[name].startswith("recipient: residues\n")
        lines = re.findall(r"(?m)^\t/A:(\d+)\t(\S+)$", sections[name])
        exported_scores = {int(number): float(value) for number, value in lines}
        assert exported_scores == pytest.approx(
            get_scores_by_number(membrane_model, name), abs=6e-5
        )


def test_export_structure_rejects_input_as_output(examples_directory, tmp_path):
    source = shutil.copy(examples_directory / "1dpx.pdb", tmp_path / "mine.pdb")
    (link := tmp_path / "link.pdb").symlink_to(source)
    for output in (source, link):
        with pytest.raises(ValdbError, match="this is the input"):
            valdb.export_structure(source, output, "bfactor")
    assert source.read_bytes() == (examples_directory / "1dpx.pdb").read_bytes()


def test_export_tracks_renders_model_names_literally(membrane_model, examples_directory, tmp_path):
    other_path = shutil.copy(
        examples_directory / "membrane_model_shifted.pdb", tmp_path / "$\\b<i>$.pdb"
    )
    valdb.export_tracks(valdb.compare(membrane_model, other_path), path := tmp_path / "tracks.svg")
    text = "".join(ElementTree.parse(path).getroot().itertext())
    assert "$\\b<i>$ (0." in text
    assert f"membrane_model ({membrane_model.report.qmeanbrane:.3f})" in text


@pytest.mark.parametrize("chain", "#'_$")
def test_modelcif_quotes_special_character_chain_id(lysozyme, tmp_path, chain):
    records = lysozyme.content.decode().splitlines(True)
    file = tmp_path / "model.pdb"
    file.write_text(
        "".join(line[:21] + chain + line[22:] for line in records if line.startswith("ATOM"))
    )
    valdb.export_structure(file, path := tmp_path / "scored.cif")
    assert gemmi.read_structure(str(path))[0][0].name == chain
    for read_metrics in (read_metrics_with_gemmi, read_metrics_with_biotite):
        assert read_metrics(path, "HBOS") == get_scores_by_number(lysozyme, "hbos")
