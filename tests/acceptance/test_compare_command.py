"""`valdb compare`: ranking, per-residue differences and rejected inputs."""

import json
import shutil
from dataclasses import replace
from itertools import cycle

import pytest
from atom_lists import BACKBONE_ATOM_NAMES, format_atom_records, read_atoms
from dashboard_archive import MEMBRANE_MODEL_PATH
from format_variants import format_pdb, load_clean_atoms
from synthetic_entries import LYSOZYME_PATH

import valdb

SHIFTED_PATH = MEMBRANE_MODEL_PATH.with_stem("membrane_model_shifted")


def test_compare_ranks_best_first_and_uses_first_input_as_baseline(run_valdb):
    best, worst = json.loads(
        run_valdb("compare", SHIFTED_PATH, MEMBRANE_MODEL_PATH, "--json").stdout
    )
    correct_report, shifted_report = valdb.assess(MEMBRANE_MODEL_PATH), valdb.assess(SHIFTED_PATH)
    assert (best["entry"], best["qmeanbrane"]) == ("membrane_model", correct_report.qmeanbrane)
    assert (worst["entry"], worst["difference"]) == ("membrane_model_shifted", 0)
    assert [residue["difference"] for residue in best["residues"]] == pytest.approx(
        [
            correct_residue.qmeanbrane - shifted_residue.qmeanbrane
            for correct_residue, shifted_residue in zip(
                correct_report.residues, shifted_report.residues, strict=True
            )
        ],
        abs=1e-6,
    )


def test_compare_matches_residues_by_sequence(tmp_path):
    atoms = read_atoms(MEMBRANE_MODEL_PATH)
    first_number = atoms[0].number + 3
    renumbered_atoms = [
        replace(atom, chain="Z", number=atom.number + 500)
        for atom in atoms
        if atom.number >= first_number
    ]
    (tmp_path / "moved.pdb").write_text(format_atom_records(renumbered_atoms))
    comparison = valdb.compare(MEMBRANE_MODEL_PATH, tmp_path / "moved.pdb")
    (renumbered_model,) = (model for model in comparison.ranking if model.entry == "moved")
    assert {
        match.residue.number - match.baseline_residue.number for match in renumbered_model.matches
    } == {500}
    (warning,) = comparison.iter_warnings()
    assert f"match the {renumbered_model.matched_count + 3} of membrane_model" in warning


def test_compare_disambiguates_equal_file_names_by_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for directory, model in (("a", SHIFTED_PATH), ("b", MEMBRANE_MODEL_PATH)):
        (tmp_path / directory).mkdir()
        shutil.copy(model, tmp_path / directory / "model.pdb")
    ranking = valdb.compare("a/model.pdb", "b/model.pdb").ranking
    assert [model.entry for model in ranking] == ["b/model", "a/model"]


def test_compare_stored_entry_equals_its_file(populated_archive):
    shifted_model = valdb.compare(populated_archive.subject("9mem"), SHIFTED_PATH).ranking[1]
    assert (
        shifted_model.difference
        == valdb.compare(MEMBRANE_MODEL_PATH, SHIFTED_PATH).ranking[1].difference
        < 0
    )
    assert shifted_model.changed_segments[0].difference < 0


def test_compare_ranks_unscored_model_last_with_reason(run_valdb, tmp_path):
    (trace_path := tmp_path / "trace.pdb").write_text(
        format_atom_records([atom for atom in read_atoms(LYSOZYME_PATH) if atom.name == "CA"])
    )
    result = run_valdb("compare", trace_path, LYSOZYME_PATH, "--json", status=1)
    assert [(model["entry"], model["rank"]) for model in json.loads(result.stdout)] == [
        ("1dpx", 1),
        ("trace", None),
    ]
    assert "trace: no quality score: " in result.stderr
    with pytest.raises(valdb.ValdbError, match="Give a model with all its atoms"):
        valdb.compare(trace_path, trace_path)


def test_deleting_worst_residues_does_not_improve_rank_of_soluble_model(tmp_path):
    atoms, report = read_atoms(LYSOZYME_PATH), valdb.assess(LYSOZYME_PATH)
    sorted_residues = sorted(report.residues, key=lambda residue: residue.quality or 1)
    worst_numbers = {residue.number for residue in sorted_residues[:13]}
    for name, retained_names in {"residues": (), "atoms": BACKBONE_ATOM_NAMES}.items():
        retained_atoms = [
            atom
            for atom in atoms
            if atom.number not in worst_numbers or atom.name in retained_names
        ]
        (tmp_path / f"{name}.pdb").write_text(format_atom_records(retained_atoms))
    best, *others = valdb.compare(*tmp_path.glob("*.pdb"), LYSOZYME_PATH).ranking
    assert (best.entry, best.quality, best.qmeanbrane) == ("1dpx", report.quality, None)
    assert [model.entry for model in others] == ["atoms", "residues"]
    assert best.total >= others[0].total > others[1].total


def test_truncated_side_chains_rank_above_register_shift(tmp_path):
    retained_atom_names = ("N", "CA", "C", "O", "CB")
    atoms = read_atoms(MEMBRANE_MODEL_PATH)
    retained_atoms = [
        atom
        for atom in atoms
        if atom.residue not in ("LYS", "GLU", "ARG") or atom.name in retained_atom_names
    ]
    (truncated_path := tmp_path / "truncated.pdb").write_text(format_atom_records(retained_atoms))
    ranking = valdb.compare(SHIFTED_PATH, truncated_path, MEMBRANE_MODEL_PATH).ranking
    assert [model.entry for model in ranking] == ["membrane_model", "truncated", SHIFTED_PATH.stem]


def test_compare_warns_if_missing_residues_invert_ranking(tmp_path):
    (partial_path := tmp_path / "part.pdb").write_text(
        format_atom_records([atom for atom in read_atoms(MEMBRANE_MODEL_PATH) if atom.number > 110])
    )
    warnings = "\n".join(valdb.compare(SHIFTED_PATH, partial_path).iter_warnings())
    assert "part scores 0.1" in warnings and "ranks lower for its missing residues" in warnings


def test_compare_rejects_different_proteins_or_qmeanbrane_models(populated_archive, request):
    barrel_path = request.config.rootpath / "tests/data/barrel_model.pdb"
    with pytest.raises(valdb.ValdbError, match=r"barrel_model: no chain has .* same protein"):
        valdb.compare(MEMBRANE_MODEL_PATH, barrel_path)
    with pytest.raises(valdb.ValdbError, match=r" 9mem\b(?!\.local)"):
        valdb.compare(populated_archive.subject("9mem"), barrel_path)
    with pytest.raises(valdb.ValdbError, match="different QMEANBrane models"):
        valdb.compare(populated_archive.subject("9mem"), SHIFTED_PATH, model="linear")


def test_html_option_does_not_overwrite_structure_file(run_valdb, tmp_path):
    model_path = shutil.copy(MEMBRANE_MODEL_PATH, tmp_path / "first.pdb")
    assert (
        "structure file"
        in run_valdb("compare", "--html", model_path, SHIFTED_PATH, status=2).stderr
    )
    assert model_path.read_bytes() == MEMBRANE_MODEL_PATH.read_bytes()


@pytest.mark.parametrize("copy_chain_ids", ["CD", "CDEFGHIJ"])
def test_superimposed_chains_add_nothing_to_total(tmp_path, copy_chain_ids):
    atoms = load_clean_atoms()
    superimposed_atoms = [
        replace(atom, chain=name)
        for name, chain in zip(copy_chain_ids, cycle("AB"))
        for atom in atoms
        if atom.chain == chain
    ]
    (tmp_path / "clean.pdb").write_text(format_pdb(atoms))
    (tmp_path / "superimposed.pdb").write_text(format_pdb([*atoms, *superimposed_atoms]))
    comparison = valdb.compare(tmp_path / "superimposed.pdb", tmp_path / "clean.pdb")
    best, worst = comparison.ranking
    assert any("adds 0 to the total: " in warning for warning in comparison.iter_warnings())
    assert best.entry == "clean"
    assert worst.total < 0.7 * best.total
