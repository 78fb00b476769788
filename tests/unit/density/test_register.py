"""Register from the density: the decoder on exact scores, and the classifier on a simulated map."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from synthetic_density import simulate_map

import valdb
from valdb.density.fit import DensityFit, ResidueScores
from valdb.density.register import assign_register, calibrate_ratios, decode_register
from valdb.density.residue_classifier import CLASSIFIER_PATH, load_classifier
from valdb.qmeanbrane import load_model
from valdb.structure.amino_acids import CA, UNK, O
from valdb.structure.structure import get_slot_coordinates, replace_atoms, select_residues
from valdb.training.perturbations import shift_register, truncate_residues


@pytest.fixture(scope="module")
def lysozyme(examples_directory):
    return valdb.read(examples_directory / "1dpx.pdb")


@pytest.fixture(scope="module")
def fit(lysozyme):
    correlation = np.full(len(lysozyme.atomic_model.residue_type), 0.85)
    grid = simulate_map(lysozyme, resolution=3.2, noise=0.04)
    return DensityFit(grid, 3.2, ResidueScores(*[correlation] * 3), np.array([]), {})


def build_type_scores(types, weight=2.0):
    """Return the scores of a density that shows `types`."""
    return np.where(np.arange(UNK) == types[:, None], weight, -weight)


def build_shifted_types(types, first, last, shift):
    shifted = types.copy()
    shifted[first : last + 1] = types[first + shift : last + shift + 1]
    return shifted


def test_correct_model_is_confirmed(lysozyme, fit):
    shifts, findings = assign_register(lysozyme, fit)
    assert findings == []
    assert shifts.dtype == np.float32
    np.testing.assert_array_equal(shifts, np.where(lysozyme.lacks_backbone, np.nan, 0))


def test_detwinned_map_confirms_nothing(lysozyme, fit):
    shifts, _ = assign_register(lysozyme, replace(fit, is_detwinned=True))
    assert np.isnan(shifts).all()


@pytest.mark.parametrize("planted_shift", [-4, -1, 2, 3])
def test_rebuilt_segment_is_found_with_its_shift(lysozyme, fit, planted_shift):
    is_selected = np.isin(np.arange(len(lysozyme)), range(44, 64))
    library = load_model().parameters.rotamer_library
    model, _ = shift_register(lysozyme, is_selected, planted_shift, library)
    shifts, [finding] = assign_register(replace(model, full_sequences={}), fit)
    assert (finding.kind, finding.severity, finding.shift) == ("register", "error", -planted_shift)
    # Planting repeats or drops that many residues at each end.
    assert abs(finding.first - 44) <= abs(planted_shift) + 1
    assert abs(finding.last - 63) <= abs(planted_shift) + 1
    assert (shifts[49:59] == -planted_shift).all()


def test_result_ignores_side_chains_orientation_and_map_scale(lysozyme, fit):
    rotation = Rotation.from_rotvec([0.5, 1, -2]).as_matrix()
    backbone = truncate_residues(lysozyme, np.ones(len(lysozyme), bool), O)
    types = build_shifted_types(lysozyme.residue_type, 20, 45, 2)
    grid = fit.grid._replace(
        values=1e-4 * fit.grid.values + 1e-3, matrix=fit.grid.matrix @ rotation
    )
    shifts, findings = assign_register(
        replace(backbone, xyz=backbone.xyz @ rotation, residue_type=types), replace(fit, grid=grid)
    )
    expected_shifts, expected_findings = assign_register(replace(lysozyme, residue_type=types), fit)
    np.testing.assert_array_equal(shifts, expected_shifts)
    assert findings == expected_findings != []


@pytest.mark.parametrize("content", ["noise", "zeros", "outside"])
def test_map_without_signal_gives_no_shift(lysozyme, fit, content):
    noise = np.random.default_rng(0).standard_normal(fit.grid.values.shape, np.float32)
    grid = {
        "noise": fit.grid._replace(values=noise),
        "zeros": fit.grid._replace(values=0 * noise),
        "outside": fit.grid._replace(offset=fit.grid.offset + 500),
    }[content]
    shifts, findings = assign_register(lysozyme, replace(fit, grid=grid))
    assert findings == []
    assert np.isnan(shifts).all()


def test_models_without_a_backbone_frame_give_no_shift(lysozyme, fit):
    xyz = get_slot_coordinates(lysozyme)
    xyz[:, np.arange(xyz.shape[1]) != CA] = np.nan
    for model in replace_atoms(lysozyme, xyz), select_residues(lysozyme, lysozyme.number < 0):
        shifts, findings = assign_register(model, fit)
        assert findings == []
        assert np.isnan(shifts).sum() == len(model)


def test_placeholder_sequence_is_neither_shifted_nor_confirmed(lysozyme, fit):
    alanines = np.zeros_like(lysozyme.residue_type)
    shifts, findings = assign_register(replace(lysozyme, residue_type=alanines), fit)
    assert findings == []
    assert np.isnan(shifts).all()


def test_finding_states_the_shift_and_the_fix(lysozyme):
    types = build_shifted_types(lysozyme.residue_type, 50, 59, -3)
    _, [finding] = decode_register(lysozyme, build_type_scores(types))
    assert (finding.first, finding.last, finding.shift, finding.size) == (50, 59, -3, 10)
    assert finding.message.startswith("probably out of register by −3: ")
    assert finding.suggestion == "rebuild the backbone of residues 51 to 60 as residues 48 to 57"


def test_declared_sequence_supplies_unmodelled_residues(lysozyme):
    types = build_shifted_types(lysozyme.residue_type, 100, 108, 9)
    is_modelled = ~np.isin(np.arange(len(lysozyme)), [*range(90, 100), *range(109, 129)])
    model, scores = select_residues(lysozyme, is_modelled), build_type_scores(types[is_modelled])
    _, [finding] = decode_register(model, scores)
    assert (finding.first, finding.last, finding.shift) == (90, 98, 9)
    assert decode_register(replace(model, full_sequences={}), scores)[1] == []


def test_copies_agree_unless_their_density_differs(lysozyme):
    chain = np.arange(len(lysozyme), dtype=np.int32) // 43
    types = lysozyme.residue_type[:43]
    trimer = replace(
        lysozyme,
        chain=chain,
        chain_names=("A", "B", "C"),
        residue_type=np.tile(types, 3),
        full_sequences={},
    )
    shifted = build_shifted_types(types, 15, 28, 1)
    scores = [build_type_scores(shifted), build_type_scores(shifted, 0.2), build_type_scores(types)]
    shifts, (strong, weak) = decode_register(trimer, np.vstack(scores))
    assert weak.first - strong.first == weak.last - strong.last == 43
    assert (weak.message, weak.severity) == (strong.message, strong.severity)
    assert (shifts[chain == 2] == 0).all()


def test_poor_fit_and_low_resolution_weaken_the_evidence():
    frequencies, ratios = np.array([0.5, 0.5]), np.array([[1.8, 0.2]] * 3)
    scores = calibrate_ratios(ratios, frequencies, 3.0, np.array([0.9, 0.4, np.nan]))
    blurred = calibrate_ratios(ratios, frequencies, 4.5, np.full(3, 0.9))
    assert scores[0, 0] == pytest.approx(np.log(0.02 + 0.98 * 1.8))
    assert 0 < scores[1, 0] < scores[0, 0]
    assert 0 < blurred[0, 0] < scores[0, 0]
    assert np.isnan(scores[2]).all()


def test_shipped_classifier_is_small_and_has_a_normalized_prior():
    assert CLASSIFIER_PATH.stat().st_size < 1_000_000
    assert load_classifier().type_frequencies.sum() == pytest.approx(1, abs=0.002)
