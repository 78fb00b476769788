"""ModelCIF exports, read with python-modelcif (the reference library of the format)."""

import io

import gemmi
import modelcif.reader
import pytest
from format_variants import LEXICAL_VARIANT_NAMES, build_format_variants

import valdb
from valdb.checks.registry import DISPLAY_RANGES, SCORE_COLUMN_NAMES
from valdb.report.subject import Subject
from valdb.structure.amino_acids import FORCE_FIELD_RESIDUES

PLDDT_ITEMS = """
_ma_qa_metric.id 1
_ma_qa_metric.name pLDDT
_ma_qa_metric.type pLDDT
_ma_qa_metric.mode local
_ma_qa_metric_local.ordinal_id 1
_ma_qa_metric_local.model_id 1
_ma_qa_metric_local.label_asym_id Axp
_ma_qa_metric_local.label_seq_id 1
_ma_qa_metric_local.label_comp_id LYS
_ma_qa_metric_local.metric_id 1
_ma_qa_metric_local.metric_value 91.5
_software.pdbx_ordinal 1
_software.name AlphaFold
_software.classification 'model building'
"""


def assert_scores_round_trip(file):
    """Export `file`, assert that all scores read back, and return the `modelcif.System`."""
    subject = Subject.of_file(file)
    valdb.export_structure(subject, exported := io.BytesIO())
    (system,) = modelcif.reader.read(io.StringIO(exported.getvalue().decode()))
    ((model,),) = system.model_groups
    block = gemmi.cif.read_string(exported.getvalue()).sole_block()
    labels = block.find("_atom_site.", ["label_asym_id", "auth_asym_id"])
    chains = {row.str(0): row.str(1) for row in labels}
    exported_scores = {}
    for metric in model.qa_metrics:
        assert [software.name for software in metric.software] == ["valdb"]
        if metric.mode == "global":
            exported_scores[metric.name] = metric.value
            continue
        residue = metric.residue
        insertion = residue.ins_code or ""
        residue_id = (chains[residue.asym.id], int(residue.auth_seq_id), insertion)
        exported_scores[metric.name, *residue_id, get_standard_name(residue.comp.id)] = metric.value
    report = subject.report
    titles = {score: DISPLAY_RANGES[score].title for score in SCORE_COLUMN_NAMES} | {
        "quality": "Quality (after QMEAN)"
    }
    expected = {titles[score]: getattr(report, score) for score in ("qmeanbrane", "quality")} | {
        (name, row.chain, row.number, row.insertion, get_standard_name(row.residue)): value
        for row in report.residues
        for name, value in ((title, getattr(row, score)) for score, title in titles.items())
    }
    assert exported_scores == {key: value for key, value in expected.items() if value is not None}
    assert len(exported_scores) == len(model.qa_metrics)
    return system


def get_standard_name(name):
    return FORCE_FIELD_RESIDUES.get(name, name)


@pytest.fixture
def lysozyme(examples_directory):
    structure = gemmi.read_structure(str(examples_directory / "1dpx.pdb"))
    structure.setup_entities()
    structure.assign_label_seq_id()
    return structure


def write_structure(structure, path):
    is_mmcif = path.suffix == ".cif"
    path.write_text(
        structure.make_mmcif_document().as_string() if is_mmcif else structure.make_pdb_string()
    )
    return path


@pytest.mark.parametrize("name", ["1dpx.pdb", "membrane_model.pdb"])
def test_modelcif_of_example_round_trips(examples_directory, name):
    assert_scores_round_trip(examples_directory / name)


@pytest.mark.parametrize(
    "name", [name for name in build_format_variants() if name not in LEXICAL_VARIANT_NAMES]
)
def test_modelcif_of_format_variant_round_trips(tmp_path, name):
    (file := tmp_path / name).write_bytes(build_format_variants()[name])
    assert_scores_round_trip(file)


@pytest.mark.parametrize("name", ["model.pdb", "model.cif"])
@pytest.mark.parametrize("sequence", ["declared", "absent", "too short", "reversed"])
def test_modelcif_with_gaps_insertions_and_unequal_chains_round_trips(
    lysozyme, tmp_path, name, sequence
):
    lysozyme[0][0][21].seqid = gemmi.SeqId(21, "A")
    chain_copy = lysozyme[0].add_chain(lysozyme[0][0], unique_name=True)
    for residue in chain_copy:
        residue.subchain = chain_copy.name + residue.subchain[1:]
        for atom in residue:
            atom.pos.x += 60
    del chain_copy[40:50], chain_copy[:3]
    entity = lysozyme.entities[0]
    entity.subchains = [*entity.subchains, chain_copy[0].subchain]
    full_sequence = entity.full_sequence
    sequences = {
        "declared": full_sequence,
        "absent": [],
        "too short": full_sequence[:60],
        "reversed": full_sequence[::-1],
    }
    entity.full_sequence = sequences[sequence]
    system = assert_scores_round_trip(write_structure(lysozyme, tmp_path / name))
    if sequence == "declared":
        assert [component.id for component in system.entities[0].sequence] == full_sequence
        assert sum(entity.is_polymeric() for entity in system.entities) == 1


@pytest.mark.parametrize("shift", [-5, 2_000_000_000])
def test_modelcif_replaces_out_of_range_label_seq_ids(lysozyme, tmp_path, shift):
    for residue in lysozyme[0][0].get_polymer():
        residue.label_seq += shift
    assert_scores_round_trip(write_structure(lysozyme, tmp_path / "model.cif"))


@pytest.mark.parametrize("record", ["ATOM  ", "HETATM"])
@pytest.mark.parametrize("trailing_count", [1, 20])
def test_modelcif_with_residues_after_ter_round_trips(
    examples_directory, tmp_path, record, trailing_count
):
    lines = (examples_directory / "membrane_model.pdb").read_text().splitlines(True)
    atom_lines = [line for line in lines if line.startswith("ATOM")]
    last_number = int(atom_lines[-1][22:26]) - trailing_count
    chain_lines = [line for line in atom_lines if int(line[22:26]) <= last_number]
    trailing_lines = [record + line[6:] for line in atom_lines[len(chain_lines) :]]
    (file := tmp_path / "model.pdb").write_text("".join([*chain_lines, "TER\n", *trailing_lines]))
    assert_scores_round_trip(file)


def test_modelcif_replaces_predictor_metrics_and_keeps_its_software(lysozyme, tmp_path):
    document = lysozyme.make_mmcif_document(gemmi.MmcifOutputGroups(True, software=False))
    (file := tmp_path / "model.cif").write_text(document.as_string() + PLDDT_ITEMS)
    assert [software.name for software in assert_scores_round_trip(file).software] == [
        "AlphaFold",
        "valdb",
    ]


def test_modelcif_lists_quality_first_for_molstar_coloring(examples_directory):
    valdb.export_structure(examples_directory / "1dpx.pdb", exported := io.BytesIO())
    names = (
        gemmi.cif.read_string(exported.getvalue()).sole_block().find_values("_ma_qa_metric.name")
    )
    assert names.str(0) == "Quality (after QMEAN)"
