"""QMEANBrane scores: sensitivity to errors, invariances and unscored residues."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from atom_lists import BACKBONE_ATOM_NAMES, build_structure, read_atoms, transform_atoms
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from threadpoolctl import threadpool_limits

import valdb
from valdb.membrane import locate
from valdb.qmeanbrane import TERM_NAMES, load_model, score
from valdb.qmeanbrane.scoring import find_low_quality_segments
from valdb.structure.alignment import encode_sequence
from valdb.structure.assembly import build_assembly, make_deposited_assembly
from valdb.structure.structure import Assembly, AssemblyGenerator, select_residues
from valdb.training import perturbations

SHIFTED_HELIX = range(139, 159)
parametrize_models = pytest.mark.parametrize("model", ["default", "linear"])


@pytest.fixture(scope="module")
def atoms(examples_directory):
    return read_atoms(examples_directory / "membrane_model.pdb")


def compute_quality(structure, model="default", membrane_class=None):
    return score(structure, locate(structure, membrane_class), load_model(model))


def build_adjacent_copy(atoms, chain):
    """Return a copy of `atoms` as `chain`, translated by its own width within the bilayer."""
    structure = build_structure(atoms)
    direction = np.cross(locate(structure).placement.normal, [1, 0, 0])
    direction /= np.linalg.norm(direction)
    return transform_atoms(
        atoms, chain, translation=np.round(direction * np.ptp(structure.xyz @ direction))
    )


@parametrize_models
def test_register_shift_lowers_score_of_shifted_helix(examples_directory, model):
    native, shifted = (
        valdb.read(examples_directory / f"membrane_model{suffix}.pdb")
        for suffix in ("", "_shifted")
    )
    score_decrease = compute_quality(native, model).score - compute_quality(shifted, model).score
    is_in_helix = np.isin(native.number, SHIFTED_HELIX)
    assert score_decrease[is_in_helix].mean() > max(0.02, 2 * score_decrease[~is_in_helix].mean())


@parametrize_models
def test_barrel_strands_score_higher_than_loops(model):
    barrel = valdb.read(Path(__file__).parents[2] / "data" / "barrel_model.pdb")
    membrane = locate(barrel)
    scores = score(barrel, membrane, load_model(model)).score
    assert membrane.membrane_class == "barrel"
    assert ((scores >= 0) & (scores <= 1)).all()
    assert scores[membrane.depth > 0].mean() > scores[membrane.depth < -5].mean() + 0.1


@parametrize_models
def test_coordinate_noise_lowers_mean_score(atoms, model):
    structure = build_structure(atoms)
    noise = np.random.default_rng(0).normal(0, 0.3, structure.xyz.shape)
    noisy = replace(structure, xyz=structure.xyz + noise)
    assert (
        compute_quality(noisy, model).score.mean()
        < compute_quality(structure, model).score.mean() - 0.01
    )


@parametrize_models
@pytest.mark.parametrize("seed", range(3))
def test_terms_and_score_are_invariant_to_rigid_motion(atoms, model, seed):
    structure = build_structure(atoms)
    moved = replace(structure, xyz=Rotation.random(rng=seed).apply(structure.xyz) + 321.5)
    before, after = compute_quality(structure, model), compute_quality(moved, model)
    for name in (*TERM_NAMES, "score"):
        np.testing.assert_allclose(getattr(after, name), getattr(before, name), atol=1e-3)


def test_score_is_invariant_to_numbering_and_b_factors(atoms):
    edited = [
        replace(atom, number=3 * atom.number - 100, b_factor=atom.number % 90) for atom in atoms
    ]
    np.testing.assert_array_equal(
        compute_quality(build_structure(edited)).score,
        compute_quality(build_structure(atoms)).score,
    )


def test_score_is_invariant_to_chain_order(examples_directory, atoms):
    second_chain = build_adjacent_copy(
        read_atoms(examples_directory / "membrane_model_shifted.pdb"), "B"
    )
    first, second = (
        compute_quality(build_structure(atom_list)).score
        for atom_list in (atoms + second_chain, second_chain + atoms)
    )
    np.testing.assert_allclose(np.roll(first, len(first) // 2), second, atol=1e-3)


def test_membrane_chain_scores_as_in_explicit_assembly(atoms):
    copy = build_adjacent_copy(atoms, "B")
    operators = [np.eye(3, 4), np.column_stack([np.eye(3), copy[0].xyz - atoms[0].xyz])]
    header = "REMARK 350 BIOMOLECULE: 1\nREMARK 350 APPLY THE FOLLOWING TO CHAINS: A\n" + "".join(
        f"REMARK 350   BIOMT{axis} {serial:3}{x:10.6f}{y:10.6f}{z:10.6f}{t:15.5f}\n"
        for serial, operator in enumerate(operators, start=1)
        for axis, (x, y, z, t) in enumerate(operator, start=1)
    )
    deposited, explicit = (
        compute_quality(build_structure(atoms, header)),
        compute_quality(build_structure(atoms + copy)),
    )
    np.testing.assert_allclose(deposited.score, explicit.score[: len(deposited.score)], atol=1e-3)
    assert np.abs(deposited.score - compute_quality(build_structure(atoms)).score).max() > 0.005


def test_modified_residue_scores_as_parent_residue(atoms):
    selenomethionine_atoms = [
        replace(atom, residue="MSE", name=atom.name.replace("SD", "SE"))
        if atom.residue == "MET"
        else atom
        for atom in atoms
    ]
    np.testing.assert_array_equal(
        compute_quality(build_structure(selenomethionine_atoms)).score,
        compute_quality(build_structure(atoms)).score,
    )


@parametrize_models
def test_terminal_residue_has_score_but_no_torsion_term(atoms, model):
    quality = compute_quality(build_structure(atoms), model)
    assert np.flatnonzero(np.isnan(quality.torsion)).tolist() == [0, len(quality.torsion) - 1]
    assert np.isfinite(quality.score).all()
    assert set(quality.reason) == {None}


@pytest.mark.parametrize("atom_names", [("CA",), BACKBONE_ATOM_NAMES, (*BACKBONE_ATOM_NAMES, "CB")])
@pytest.mark.parametrize("forced_class", [None, "helical"])
def test_model_without_side_chains_is_unscored_with_reason(atoms, atom_names, forced_class):
    quality = compute_quality(
        build_structure([atom for atom in atoms if atom.name in atom_names]),
        membrane_class=forced_class,
    )
    assert np.isnan(quality.score).all()
    assert all("side chains" in reason for reason in quality.reason)


def test_ca_only_chain_is_unscored_next_to_complete_chain(atoms):
    structure = build_structure(
        atoms + [atom for atom in build_adjacent_copy(atoms, "B") if atom.name == "CA"]
    )
    quality = compute_quality(structure, membrane_class="helical")
    assert (np.isnan(quality.score) == (structure.chain == 1)).all()
    assert set(quality.reason[structure.chain == 1]) == {"its chain has no side chains"}


def test_only_unknown_and_incomplete_residues_are_unscored(atoms):
    edited = [
        replace(atom, residue="UNK") if atom.number == 20 else atom
        for atom in atoms
        if (atom.number, atom.name) != (100, "CA")
        and (atom.number != 20 or atom.name in BACKBONE_ATOM_NAMES)
    ]
    structure = build_structure(edited)
    quality = compute_quality(structure)
    is_unscored = np.isnan(quality.score)
    assert structure.number[is_unscored].tolist() == [20, 100]
    assert quality.reason[is_unscored].tolist() == ["unknown amino acid", "N, CA or C is missing"]


@pytest.mark.parametrize("model", ["default", "linear", "paper"])
def test_soluble_protein_is_scored_at_every_complete_residue(examples_directory, model):
    quality = compute_quality(valdb.read(examples_directory / "1dpx.pdb"), model)
    assert ((quality.score[:-1] > 0.3) & (quality.score[:-1] <= 1)).all()
    assert quality.reason.tolist() == [None] * 128 + ["N, CA or C is missing"]


def test_short_peptide_is_scored(examples_directory):
    peptide = build_structure(
        [atom for atom in read_atoms(examples_directory / "1dpx.pdb") if atom.number < 15]
    )
    assert np.isfinite(compute_quality(peptide).score).all()


@pytest.mark.parametrize("group", ["C2", "I"])
def test_soluble_chain_scores_as_in_explicit_assembly(examples_directory, group):
    chain = valdb.read(examples_directory / "1dpx.pdb")
    rotations = Rotation.create_group(group)
    rotations = rotations[rotations.magnitude().argsort()].as_matrix()  # the identity first
    xyz = chain.xyz - chain.xyz.mean(axis=0)
    for radius in range(70, 0, -1):  # decrease until the copies are in contact
        chain = replace(
            chain, xyz=xyz + radius * np.array([0.36, 0.48, 0.8]) * (1 + (group == "I"))
        )
        if (
            KDTree(chain.xyz)
            .query(np.vstack(chain.xyz @ rotations[1:].mT), distance_upper_bound=4)[0]
            .min()
            < 4
        ):
            break
    operators = np.concatenate([rotations, np.zeros((len(rotations), 3, 1))], axis=2)
    assembly = Assembly("1", (AssemblyGenerator(np.array([0]), operators),))
    deposited = compute_quality(replace(chain, assemblies=(assembly,))).score
    built = build_assembly(chain, assembly).structure
    all_chains = make_deposited_assembly(np.arange(len(rotations)))
    explicit = compute_quality(
        replace(built, assemblies=(all_chains,)), membrane_class="none"
    ).score
    monomer = compute_quality(replace(chain, assemblies=())).score
    np.testing.assert_allclose(deposited, explicit[: len(chain)], atol=0.002)
    assert np.nanmax(np.abs(deposited - monomer)) > 0.005


def test_score_is_identical_for_any_thread_count(examples_directory):
    def score_with_threads(thread_count):
        with threadpool_limits(thread_count):
            return compute_quality(valdb.read(examples_directory / "1dpx.pdb")).score

    np.testing.assert_array_equal(score_with_threads(1), score_with_threads(2))


def test_load_model_does_not_import_numba(tmp_path):
    code = "import sys, valdb.qmeanbrane as q; q.load_model().name; print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path).strip() == b"False"


def compute_scores(structure):
    return score(structure, locate(structure), load_model()).score


@pytest.mark.parametrize("perturb", perturbations.PERTURBATIONS)
def test_perturbation_does_not_raise_mean_score(complete_lysozyme, rotamer_library, perturb):
    decoys = [
        perturb(complete_lysozyme, rotamer_library, np.random.default_rng(seed))
        for seed in range(3)
    ]
    baseline = compute_scores(complete_lysozyme).mean()
    changes = [compute_scores(decoy).mean() - baseline for decoy in decoys]
    assert max(changes) < 0.002
    assert min(changes) < -0.002


def test_scaling_by_97_percent_lowers_mean_score(examples_directory):
    model = valdb.read(examples_directory / "membrane_model.pdb")
    assert (
        compute_scores(replace(model, xyz=0.97 * model.xyz)).mean()
        < compute_scores(model).mean() - 0.01
    )


def test_soluble_sequence_as_straight_helix_has_no_membrane(complete_lysozyme, rotamer_library):
    core = encode_sequence("APKAKIVLVGSGMIGGVMATLIVQKNL")  # buried in lactate dehydrogenase
    types = complete_lysozyme.residue_type.copy()
    types[50 : 50 + len(core)] = core
    helix = perturbations.build_straight_helix(
        replace(complete_lysozyme, residue_type=types), rotamer_library
    )
    assert locate(helix).membrane_class == "none"


def test_transmembrane_helix_in_straight_helix_keeps_membrane(complete_lysozyme, rotamer_library):
    anchor = encode_sequence("KLMIILGVICAIILIIIIVYFST")  # of synaptobrevin
    types = complete_lysozyme.residue_type.copy()
    types[-len(anchor) :] = anchor
    helix = perturbations.build_straight_helix(
        replace(complete_lysozyme, residue_type=types), rotamer_library
    )
    assert locate(helix).membrane_class == "helical"


def test_splitting_into_chains_barely_raises_mean_score(examples_directory):
    model = valdb.read(examples_directory / "membrane_model.pdb")
    decoys = (
        perturbations.split_into_chains(model, np.random.default_rng(seed)) for seed in range(3)
    )
    baseline = compute_scores(model).mean()
    assert all(compute_scores(decoy).mean() < baseline + 0.005 for decoy in decoys)


def test_truncation_to_cb_lowers_score_less_than_register_shift(
    complete_lysozyme, rotamer_library, is_lysozyme_helix
):
    shifted, _ = perturbations.shift_register(
        complete_lysozyme, is_lysozyme_helix, 1, rotamer_library
    )
    native_score, shifted_score = (
        compute_scores(perturbations.truncate_residues(structure, is_lysozyme_helix))[
            is_lysozyme_helix
        ].mean()
        for structure in (complete_lysozyme, shifted)
    )
    assert 0 < compute_scores(complete_lysozyme)[is_lysozyme_helix].mean() - native_score < 0.08
    assert shifted_score < native_score - 0.15


def test_low_quality_segment_does_not_span_chain_break(complete_lysozyme):
    broken = select_residues(
        complete_lysozyme, (complete_lysozyme.number <= 10) | (complete_lysozyme.number > 50)
    )
    residue_scores = np.where(np.isin(broken.number, [7, 8, 9, 10, 51, 52]), 0.25, 0.9)
    assert find_low_quality_segments(residue_scores, broken.segment_index) == [(6, 9, 0.25)]
