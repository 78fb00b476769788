"""Detection of pLDDT: declared by a metric or a header, or guessed from the B-factors."""

from dataclasses import replace
from pathlib import PurePath

import gemmi
import numpy as np
import pytest
from atom_lists import build_structure, format_atom_records, read_atoms
from predicted_models import ALPHAFOLD_TITLE
from register_shift_models import build_lysozyme_atoms
from synthetic_entries import LYSOZYME_PATH

import valdb
from valdb.formats.reading import parse_structure
from valdb.structure.confidence import detect_plddt


def test_detect_plddt_rejects_b_factors(examples_directory):
    structure = valdb.read(examples_directory / "1dpx.pdb")
    assert (
        detect_plddt(replace(structure, metadata=replace(structure.metadata, resolution=None)))
        is None
    )


def test_detect_plddt_rejects_two_valued_column():
    model = build_structure(build_lysozyme_atoms())
    flags = np.where(np.arange(len(model))[:, None] < 7, 0.5, np.ones_like(model.b_factor))
    assert detect_plddt(replace(model, b_factor=flags)) is None


def parse_mmcif_with_items(atoms, items):
    model = gemmi.read_pdb_string(format_atom_records(atoms))
    model.setup_entities()
    model.assign_label_seq_id(force=True)
    for index, residue in enumerate(model[0][0], 1):
        residue.label_seq, residue.subchain = index, "X"
    text = model.make_mmcif_block().as_string() + items
    return parse_structure(text.encode(), PurePath("model.cif"))


@pytest.fixture(scope="module")
def peptide_atoms():
    """A peptide whose values, one per residue, are too few and too low for a guess."""
    atoms = read_atoms(LYSOZYME_PATH)
    return [replace(atom, b_factor=60 + atom.number) for atom in atoms if atom.number <= 10]


@pytest.mark.parametrize(
    ("header", "scale", "is_plddt"),
    [
        (ALPHAFOLD_TITLE, 1, True),
        ("TITLE     ESMFOLD V1 PREDICTION FOR INPUT\n", 0.01, True),
        ("", 1, False),
        ("TITLE     CHAIN A, FROM A BOLTZMANN ENSEMBLE\n", 1, False),
        ("REMARK 200 STARTING MODEL: ALPHAFOLD\n", 1, False),
        (f"{ALPHAFOLD_TITLE}EXPDTA    ELECTRON MICROSCOPY\n", 1, False),
    ],
)
def test_pdb_title_declares_plddt(peptide_atoms, header, scale, is_plddt):
    atoms = [replace(atom, b_factor=scale * atom.b_factor) for atom in peptide_atoms]
    expected = pytest.approx(np.arange(61, 71), abs=1e-4) if is_plddt else None
    assert detect_plddt(build_structure(atoms, header)) == expected


@pytest.mark.parametrize("name", ["AlphaFold", "ColabFold", "Boltz-2", "Chai-1"])
def test_mmcif_software_declares_plddt(peptide_atoms, name):
    structure = parse_mmcif_with_items(peptide_atoms, f"_software.name {name}\n")
    assert detect_plddt(structure) == pytest.approx(np.arange(61, 71))


@pytest.mark.parametrize(("metric_type", "scale"), [("pLDDT", 1), ("'pLDDT in [0,1]'", 0.01)])
def test_modelcif_metric_overrides_b_factors(peptide_atoms, metric_type, scale):
    tags = ("label_asym_id", "label_seq_id", "metric_id", "metric_value")
    items = f"loop_\n_ma_qa_metric.id\n_ma_qa_metric.type\n1 other\n2 {metric_type}\nloop_\n"
    items += "".join(f"_ma_qa_metric_local.{tag}\n" for tag in tags)
    items += "".join(f"X {index} 1 7\nX {index} 2 {10 * index * scale}\n" for index in range(1, 10))
    plddt = detect_plddt(parse_mmcif_with_items(peptide_atoms, items))
    assert plddt == pytest.approx([*range(10, 100, 10), np.nan], nan_ok=True)


def test_refined_b_factors_are_not_plddt_despite_predictor_title():
    lines = LYSOZYME_PATH.read_text().splitlines(keepends=True)
    text = ALPHAFOLD_TITLE + "".join(line for line in lines if line.startswith("ATOM"))
    assert detect_plddt(parse_structure(text.encode(), PurePath("model.pdb"))) is None
