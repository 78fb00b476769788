"""The ranking of models: omissions, tails, docking, errors, ties and argument order."""

import io
import tarfile
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from atom_lists import build_structure, format_atom_records, read_atoms, transform_atoms
from predicted_models import TAIL_LENGTH, write_prediction
from synthetic_entries import LYSOZYME_PATH

import valdb
from valdb.qmeanbrane import load_model
from valdb.report.as_html import write_comparison
from valdb.report.comparison_output import format_comparison, serialize_comparison
from valdb.report.ranking import (
    MAX_VIOLATION_PENALTY,
    RankingScore,
    ScoredModel,
    assign_ranks,
    break_ties,
    compute_ranking_scores,
    rescore_model,
)
from valdb.report.subject import Subject
from valdb.structure.amino_acids import CB
from valdb.structure.structure import (
    Assembly,
    AssemblyGenerator,
    get_slot_coordinates,
    replace_atoms,
    select_residues,
)
from valdb.training.perturbations import build_straight_helix, truncate_residues


def score_structure(structure):
    unscored = ScoredModel(structure, None, np.full(len(structure), np.nan))
    return rescore_model(unscored, load_model())


def compute_totals(*models):
    return [score.total for score in compute_ranking_scores(models, load_model())]


def invert_alanines(count):
    """Return lysozyme's complete residues, with the CB of the first `count` alanines mirrored."""
    atoms = [atom for atom in read_atoms(LYSOZYME_PATH) if atom.number < 129]
    structure = build_structure(atoms)
    nitrogen, alpha, carbon, beta = map(structure.get_coordinates, (0, 1, 2, CB))
    normal = np.cross(nitrogen - alpha, carbon - alpha)
    normal /= np.linalg.norm(normal, axis=1, keepdims=True)
    mirrored = beta - 2 * np.sum((beta - alpha) * normal, axis=1, keepdims=True) * normal
    numbers = structure.number[structure.residue_name == "ALA"][:count]
    return [
        replace(atom, xyz=mirrored[atom.number - 1])
        if atom.name == "CB" and atom.number in numbers
        else atom
        for atom in atoms
    ]


@pytest.fixture(scope="module")
def lysozyme():
    return score_structure(build_structure(invert_alanines(0)))


@pytest.fixture(scope="module")
def shifted(examples_directory):
    return score_structure(valdb.read(examples_directory / "membrane_model_shifted.pdb"))


@pytest.fixture(scope="module")
def assessments_directory(shared_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("assessments")
    with tarfile.open(shared_directory / "reported_forms.tar.xz") as archive:
        members = (member for member in archive if "/assessments/" in member.name)
        archive.extractall(directory, members, filter="data")
    return directory / "reported_forms" / "assessments"


@pytest.mark.parametrize("removed_count", [1, 22])
def test_omitting_worst_residues_or_side_chains_never_raises_total(shifted, removed_count):
    is_worst = shifted.quality.argsort().argsort() < removed_count
    structure = shifted.structure
    for reduced in (select_residues(structure, ~is_worst), truncate_residues(structure, is_worst)):
        complete_total, reduced_total = compute_totals(shifted, score_structure(reduced))
        assert reduced_total <= complete_total


def test_omitting_worst_residues_does_not_raise_total_beside_fragment(shifted):
    structure = shifted.structure
    masks = shifted.quality.argsort().argsort() >= 22, structure.number < 100
    parts = (score_structure(select_residues(structure, mask)) for mask in masks)
    complete_total, reduced_total, _ = compute_totals(shifted, *parts)
    assert reduced_total <= complete_total


def test_totals_do_not_depend_on_order_of_models_with_different_coverage(shifted):
    numbers = shifted.structure.number
    parts = (select_residues(shifted.structure, mask) for mask in (numbers > 60, numbers < 100))
    models = [shifted, *map(score_structure, parts)]
    totals = compute_totals(*models)
    assert totals[0] > max(totals[1:])
    for order in list(permutations(range(3)))[3:]:
        assert compute_totals(*(models[index] for index in order)) == [totals[i] for i in order]


def test_chain_that_other_model_lacks_is_dropped_from_assembly():
    atoms = read_atoms(LYSOZYME_PATH)
    peptide = [atom for atom in atoms if atom.number <= 20]
    pair = build_structure([*transform_atoms(peptide, "0", translation=(60, 0, 0)), *atoms])
    generator = AssemblyGenerator(np.arange(2), np.eye(3, 4)[None])
    models = replace(pair, assemblies=(Assembly("1", (generator,)),)), build_structure(atoms)
    scores = compute_ranking_scores(list(map(score_structure, models)), load_model())
    assert scores[0].shared_count == 128
    assert scores[0].total >= scores[1].total


def test_totals_do_not_depend_on_names_of_chain_copies():
    peptide = [atom for atom in read_atoms(LYSOZYME_PATH) if atom.number <= 40]
    stretched = [replace(atom, xyz=atom.xyz * (1 + 0.1 * (atom.number > 25))) for atom in peptide]

    def score_dimer(second_atoms, names):
        first = transform_atoms(peptide, names[0], translation=(0, 0, 0))
        second = transform_atoms(second_atoms, names[1], translation=(60, 0, 0))
        return score_structure(build_structure(first + second))

    complete = score_dimer(stretched, "AB")
    omitted = [atom for atom in stretched if atom.number <= 25]
    expected, actual = (
        compute_totals(complete, score_dimer(omitted, names)) for names in ("AB", "BA")
    )
    assert actual == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("error_counts", "atom_counts", "expected"),
    [
        ([22, 0, 2, 0], [900, 900, 900, 900], [3, 1, 1, 4]),
        ([22, 0, 21, 0], [900, 899, 900, 900], [1, 1, 1, 4]),
        ([22, None, None, 0], [900, 900, 900, 900], [1, 1, 1, 4]),
    ],
)
def test_errors_break_tie_only_for_model_with_no_fewer_atoms(error_counts, atom_counts, expected):
    assert break_ties([1, 1, 1, 4], error_counts, atom_counts, 3) == expected


def test_ties_do_not_chain_and_do_not_depend_on_order():
    scores = [RankingScore(90 - 0.075 * index, 100, 100, 800) for index in range(50)]
    ranks = assign_ranks(scores)
    assert ranks[:8] == [1] * 7 + [8] and ranks == sorted(ranks)
    assert assign_ranks(scores[::-1]) == ranks[::-1]


def test_prediction_ties_with_its_copy_without_disordered_tail(tmp_path):
    comparison = valdb.compare(
        write_prediction(tmp_path / "full.pdb"),
        write_prediction(tmp_path / "trimmed.pdb", TAIL_LENGTH + 1),
    )
    first, second = comparison.ranking
    assert (first.rank, first.total) == (second.rank, second.total)
    assert first.entry == "trimmed"
    assert format_comparison(comparison).count("\n1=  ") == 2


def test_unpacked_tail_without_plddt_adds_nothing(lysozyme, rotamer_library):
    structure, is_tail = lysozyme.structure, lysozyme.structure.number <= 38
    xyz = get_slot_coordinates(structure)
    xyz[is_tail] = (
        get_slot_coordinates(build_straight_helix(structure, rotamer_library))[is_tail] + 80
    )
    with_tail = score_structure(replace_atoms(structure, xyz))
    with_tail.quality[is_tail] = 0.9
    without_tail = score_structure(select_residues(structure, ~is_tail))
    assert np.ptp(compute_totals(with_tail, without_tail)) == 0
    folded_total, truncated_total = compute_totals(lysozyme, without_tail)
    assert folded_total > truncated_total + 2


@pytest.mark.parametrize(("model_count", "expected"), [(2, 118), (3, 128)])
def test_residue_with_low_plddt_in_half_of_models_is_not_shared(lysozyme, model_count, expected):
    prediction = lysozyme._replace(plddt=np.where(lysozyme.structure.number <= 10, 30, 90))
    models = [prediction, lysozyme, lysozyme][:model_count]
    assert compute_ranking_scores(models, load_model())[0].shared_count == expected


@pytest.mark.parametrize(("inverted_count", "penalty"), [(4, 4), (12, MAX_VIOLATION_PENALTY * 128)])
def test_violation_subtracts_one_up_to_limit(inverted_count, penalty):
    inverted = score_structure(build_structure(invert_alanines(inverted_count)))
    (score,) = compute_ranking_scores([inverted], load_model())
    assert score.violation_count >= inverted_count
    assert score.total == pytest.approx(inverted.quality.sum() - penalty, abs=0.01)


def test_model_with_inverted_residues_ranks_below_slightly_worse_model(lysozyme):
    inverted = score_structure(build_structure(invert_alanines(8)))
    worse = lysozyme._replace(quality=inverted.quality - 0.02)
    scores = compute_ranking_scores([inverted, worse], load_model())
    assert scores[0].shared_quality > scores[1].shared_quality
    assert assign_ranks(scores) == [2, 1]


def test_omitting_residues_with_violations_does_not_raise_total():
    structure = build_structure(invert_alanines(4))
    reduced = select_residues(structure, structure.residue_name != "ALA")
    complete_total, reduced_total = compute_totals(*map(score_structure, (structure, reduced)))
    assert reduced_total <= complete_total


def test_first_model_with_inverted_residues_gets_warning_and_error_count(tmp_path):
    atoms = read_atoms(LYSOZYME_PATH)
    (tmp_path / "inverted.pdb").write_text(format_atom_records(invert_alanines(12)))
    inverted = Subject.of_file(tmp_path / "inverted.pdb")
    fragment = [atom for atom in atoms if 60 <= atom.number <= 80]
    (tmp_path / "fragment.pdb").write_text(format_atom_records(fragment))
    comparison = valdb.compare(inverted, tmp_path / "fragment.pdb")
    row = serialize_comparison(comparison)[0]
    assert (row["entry"], row["clashscore"]) == ("inverted", inverted.report.measures["clashscore"])
    assert row["errors"] >= 12
    assert (row["shared"], row["violations"]) == (21, 0)
    assert row["shared_quality"] == serialize_comparison(comparison)[1]["shared_quality"]
    assert f"inverted ranks first, but has {row['errors']} errors" in next(
        comparison.iter_warnings()
    )


def test_docked_prediction_ranks_above_separated_copy_and_lists_interface(assessments_directory):
    names = "1zhi_separated", "1zhi_docked"
    comparison = valdb.compare(*(assessments_directory / f"{name}.pdb" for name in names))
    docked, separated = serialize_comparison(comparison)
    assert [(row["entry"], row["rank"]) for row in (docked, separated)] == [
        ("1zhi_docked", 1),
        ("1zhi_separated", 2),
    ]
    (interface,) = docked["interfaces"]
    assert interface["area"] == pytest.approx(1230, abs=50) and interface["quality"] > 0.7
    assert separated["interfaces"] == []
    assert f"{interface['area']:.0f}  A      B" in format_comparison(comparison)
    write_comparison(comparison, page := io.BytesIO())
    assert b'id="interfaces"' in page.getvalue()
