"""R-factors, RSCC, difference peaks and mismatches, on reflections simulated with gemmi."""

import re

import gemmi
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from synthetic_reflections import (
    EXAMPLE_MODEL,
    build_mtz,
    compute_structure_factors,
    format_structure_factor_cif,
)

import valdb
from valdb.checks.experimental_data import ExperimentalData
from valdb.density.reflection_fit import fit_reflections
from valdb.errors import DensityError

EXAMPLE = gemmi.read_structure(str(EXAMPLE_MODEL))
RESOLUTION = 2.5
STEM_ATOMS = ("N", "CA", "C", "O", "CB")


def build_fragment(space_group, cell):
    """Return the example's first 30 residues in another crystal."""
    structure = gemmi.Structure()
    structure.add_model(EXAMPLE[0])
    del structure[0][0][30:]
    structure.spacegroup_hm, structure.cell = space_group, gemmi.UnitCell(*cell)
    structure.setup_cell_images()
    return structure


def edit_atoms(structure, function):
    """Return a copy of `structure`, with `function` applied to each atom."""
    copy = structure.clone()
    for site in copy[0].all():
        function(site.atom)
    return copy


def translate_atoms(structure, get_shift):
    return edit_atoms(
        structure, lambda atom: setattr(atom, "pos", atom.pos + gemmi.Position(*get_shift()))
    )


def build_amplitudes(structure, hkl, factors):
    amplitudes = np.abs(factors) * np.random.default_rng(0).normal(1, 0.05, len(hkl))
    columns = {"FP F": amplitudes, "SIGFP Q": amplitudes / 20, "FREE I": np.arange(len(hkl)) % 20}
    return build_mtz(structure, hkl, columns)


def simulate_amplitudes(structure, resolution=RESOLUTION, *options):
    return build_amplitudes(structure, *compute_structure_factors(structure, resolution, *options))


TETRAGONAL = build_fragment("P 43", (45, 45, 40, 90, 90, 90))
HKL, FACTORS = compute_structure_factors(TETRAGONAL, RESOLUTION)
TETRAGONAL_MTZ = build_amplitudes(TETRAGONAL, HKL, FACTORS)
COEFFICIENTS = build_mtz(
    TETRAGONAL, HKL, {"FWT F": abs(FACTORS), "PHWT P": np.angle(FACTORS, True)}
)
MAX_NOISE_R = 0.055  # the noise alone gives 0.04


@pytest.fixture
def fit_model(tmp_path):
    def fit_files(structure, mtz, header=""):
        (tmp_path / "model.pdb").write_text(header + structure.make_pdb_string())
        mtz.write_to_file(str(tmp_path / "data.mtz"))
        data = ExperimentalData("reflections", tmp_path / "data.mtz")
        return fit_reflections(valdb.read(tmp_path / "model.pdb"), data)

    return fit_files


@pytest.mark.parametrize(
    ("space_group", "cell", "resolution"),
    [
        ("P 1", (30, 32, 34, 80, 100, 110), 1.2),
        ("C 1 2 1", (60, 35, 40, 90, 115, 90), 2.0),
        ("P 61 2 2", (55, 55, 80, 90, 90, 120), 3.5),
    ],
)
def test_true_model_fits_to_the_noise(fit_model, space_group, cell, resolution):
    structure = build_fragment(space_group, cell)
    fit = fit_model(structure, simulate_amplitudes(structure, resolution))
    assert 0.035 < fit.summary["calculated_r_work"] < MAX_NOISE_R
    assert fit.summary["calculated_r_free"] < MAX_NOISE_R + 0.01
    assert fit.resolution == pytest.approx(resolution, abs=0.01)
    assert np.median(fit.rscc.whole) > 0.95
    assert not fit.findings


def test_anisotropic_intensities_without_flags_give_only_r_work(fit_model):
    intensities = np.abs(FACTORS) ** 2 * np.exp(-((HKL[:, 2] / 10) ** 2)) / 100
    mtz = build_mtz(TETRAGONAL, HKL, {"I J": intensities, "SIGI Q": intensities / 50})
    mtz.expand_to_p1()  # equivalent reflections are merged
    mtz.spacegroup = gemmi.SpaceGroup("P 4")
    summary = fit_model(TETRAGONAL, mtz).summary
    assert summary["calculated_r_work"] < 0.03
    assert summary["calculated_r_free"] is None
    assert summary["r_factor_reason"] == "the file has no free set"


def test_map_coefficients_give_rscc_and_no_r_factor(fit_model):
    fit = fit_model(TETRAGONAL, COEFFICIENTS)
    assert fit.summary["calculated_r_work"] is None
    assert fit.summary["r_factor_reason"] == "the file has only map coefficients"
    assert np.median(fit.rscc.whole) > 0.95


def test_anisotropic_atoms_and_occupancies_are_used(fit_model):
    def edit_atom(atom):
        atom.aniso = gemmi.SMat33f(0.5, 0.5, 0.3, 0.4 * np.sign(atom.pos.x), 0, 0)
        atom.occ = 1 if atom.serial > 60 else 0.4 * (atom.serial > 11)

    structure = edit_atoms(TETRAGONAL, edit_atom)
    fit = fit_model(structure, simulate_amplitudes(structure))
    assert fit.summary["calculated_r_work"] < MAX_NOISE_R
    assert np.isnan(fit.rscc.whole[0])
    assert fit.reasons[:2].tolist() == ["no occupied heavy atom", None]


TLS_HEADER = """\
REMARK   3 REFINEMENT.
REMARK   3   PROGRAM     : REFMAC 5.8
REMARK   3  DATA USED IN REFINEMENT.
REMARK   3  TLS DETAILS
REMARK   3   TLS GROUP : 1
REMARK   3    RESIDUE RANGE :   A     1        A    15
REMARK   3    ORIGIN FOR THE GROUP (A):   0.0000  15.0000  20.0000
REMARK   3    T TENSOR
REMARK   3      T11:   0.6000 T22:   0.3000
REMARK   3      T33:   0.2000 T12:   0.1000
REMARK   3      T13:   0.0000 T23:   0.0000
REMARK   3    L TENSOR
REMARK   3      L11:  12.0000 L22:   4.0000
REMARK   3      L33:   9.0000 L12:   2.0000
REMARK   3      L13:   0.0000 L23:   0.0000
REMARK   3    S TENSOR
REMARK   3      S11:   0.0000 S12:   0.5000 S13:   0.0000
REMARK   3      S21:   0.0000 S22:   0.0000 S23:  -0.4000
REMARK   3      S31:   0.0000 S32:   0.0000 S33:   0.0000
"""


@pytest.mark.parametrize("is_residual", [True, False])
def test_tls_is_added_only_to_residual_b_factors(fit_model, is_residual):
    text = TLS_HEADER + TETRAGONAL.make_pdb_string()
    truth = gemmi.read_pdb_string(text)
    group = truth.meta.refinement[0].tls_groups[0]
    for atom in (atom for residue in truth[0][0][: 15 * is_residual] for atom in residue):
        total = gemmi.calculate_u_from_tls(group, atom.pos).added_kI(atom.b_iso / (8 * np.pi**2))
        atom.aniso = gemmi.SMat33f(*total.elements_pdb())
    fit = fit_model(TETRAGONAL, simulate_amplitudes(truth), TLS_HEADER)
    assert fit.summary["calculated_r_work"] < MAX_NOISE_R


@pytest.mark.parametrize("is_expanded", [False, True])
def test_ncs_operator_is_applied_unless_its_copy_is_present(fit_model, is_expanded):
    structure = build_fragment("P 1", (60, 40, 35, 90, 90, 90))
    transform = gemmi.Transform(
        gemmi.Mat33([[0, -1, 0], [1, 0, 0], [0, 0, 1]]), gemmi.Vec3(45, 9, 3)
    )
    structure.ncs.append(gemmi.NcsOp(transform, "2", False))
    truth = structure.clone()
    truth.expand_ncs(gemmi.HowToNameCopiedChain.Short)
    truth.ncs.clear()
    truth.setup_cell_images()
    mtz = simulate_amplitudes(truth)
    truth.ncs.extend(structure.ncs)
    fit = fit_model(truth if is_expanded else structure, mtz)
    assert fit.summary["calculated_r_work"] < MAX_NOISE_R
    assert not fit.findings


@pytest.mark.parametrize(
    ("method", "calculator"),
    [
        ("ELECTRON CRYSTALLOGRAPHY", gemmi.DensityCalculatorE),
        ("NEUTRON DIFFRACTION", gemmi.DensityCalculatorN),
    ],
)
def test_form_factors_follow_the_method(fit_model, method, calculator):
    mtz = simulate_amplitudes(TETRAGONAL, RESOLUTION, calculator, 0.1)
    r_work = fit_model(TETRAGONAL, mtz, f"EXPDTA    {method}\n").summary["calculated_r_work"]
    assert r_work < MAX_NOISE_R < fit_model(TETRAGONAL, mtz).summary["calculated_r_work"]


def test_twin_is_modelled_and_reported(fit_model):
    mates = {tuple(hkl): factor for hkl, factor in zip(HKL.tolist(), FACTORS, strict=True)}
    twin_factors = [mates.get((k, h, layer), mates[h, k, layer]) for h, k, layer in mates]
    amplitudes = np.sqrt(0.65 * np.abs(FACTORS) ** 2 + 0.35 * np.abs(twin_factors) ** 2)
    fit = fit_model(TETRAGONAL, build_amplitudes(TETRAGONAL, HKL, amplitudes))
    assert fit.summary["calculated_r_work"] < MAX_NOISE_R
    (finding,) = fit.findings
    assert fit.is_detwinned
    assert "is twinned by" in finding.message
    assert "fraction 0.3" in finding.message


@pytest.mark.parametrize(
    ("shift", "header_r_free", "expected"),
    [(0.3, 0.05, "differ from the refinement's"), (0, 0.11, "another free set"), (0, 0.05, None)],
)
def test_r_free_is_compared_with_the_header(fit_model, shift, header_r_free, expected):
    generator = np.random.default_rng(0)
    structure = translate_atoms(TETRAGONAL, lambda: generator.normal(0, shift, 3))
    header = f"REMARK   3   FREE R VALUE                     : {header_r_free}\n"
    findings = fit_model(structure, TETRAGONAL_MTZ, header).findings
    assert [expected in f.message for f in findings if f.is_whole_model] == [True] * bool(expected)


def test_poor_model_is_scored(fit_model):
    generator = np.random.default_rng(0)
    structure = translate_atoms(TETRAGONAL, lambda: generator.normal(0, 0.75, 3))
    assert 0.42 < fit_model(structure, TETRAGONAL_MTZ).summary["calculated_r_work"] < 0.55


def test_difference_peaks_are_at_the_residues_that_explain_them(fit_model):
    truth, structure = EXAMPLE.clone(), EXAMPLE.clone()
    chain = structure[0]["A"]
    del chain["108"][0][len(STEM_ATOMS) :]
    start, end = (np.array(chain["53"][0][name][0].pos.tolist()) for name in ("CA", "CB"))
    rotation = Rotation.from_rotvec(2.1 * (end - start) / np.linalg.norm(end - start))
    for atom in list(chain["53"][0])[len(STEM_ATOMS) :]:
        atom.pos = gemmi.Position(*rotation.apply(atom.pos.tolist() - end) + end)
    del truth[0]["A"]["200"][0][:]  # a chloride
    removed_xyz = [atom.pos.tolist() for residue in chain[68:71] for atom in residue]
    del chain[68:71]
    findings = fit_model(structure, simulate_amplitudes(truth, 2.0)).findings

    blob, *others = (finding for finding in findings if finding.severity != "note")
    assert (blob.severity, blob.message[:15]) == ("error", "unmodelled blob")
    assert "the chain may continue" in blob.message
    assert np.linalg.norm(np.subtract(removed_xyz, blob.location), axis=1).min() < 1
    messages = {f.component.label if f.component else f.first: f.message for f in others}
    assert messages.keys() == {52, 104, "CL 200"}
    assert "misplaced side chain" in messages[52]
    assert "missing side-chain atoms" in messages[104]
    assert "may be absent" in messages["CL 200"]


def edit_mtz(cell=None, space_group=None, operator=None):
    mtz = build_amplitudes(TETRAGONAL, HKL, FACTORS)
    if operator:
        mtz.reindex(gemmi.Op(operator))
    mtz.set_cell_for_all(gemmi.UnitCell(*cell) if cell else mtz.cell)
    mtz.spacegroup = gemmi.SpaceGroup(space_group) if space_group else mtz.spacegroup
    return mtz


ROTATED = edit_atoms(
    TETRAGONAL, lambda a: setattr(a, "pos", gemmi.Position(a.pos.z, a.pos.x, a.pos.y))
)
WITHOUT_SCREW_AXIS = build_fragment("P 4", TETRAGONAL.cell.parameters)


@pytest.mark.parametrize(
    ("structure", "mtz", "message"),
    [
        (TETRAGONAL, edit_mtz(cell=(49, 49, 40, 90, 90, 90)), "another cell.*49 49 40.*45 45 40"),
        (TETRAGONAL, edit_mtz(space_group="P 21 21 21"), "another space group.*P 21 21 21.*P 43"),
        (WITHOUT_SCREW_AXIS, TETRAGONAL_MTZ, "another space group.*P 43.*P 4"),
        (
            TETRAGONAL,
            edit_mtz(cell=(40, 45, 45, 90, 90, 90), space_group="P 1"),
            "another indexing of the",
        ),
        (TETRAGONAL, edit_mtz(operator="k,h,-l"), "another indexing: .* after reindexing"),
        (ROTATED, TETRAGONAL_MTZ, "another crystal: the cell is the model's"),
        (
            translate_atoms(TETRAGONAL, lambda: (3, -5, 0)),
            TETRAGONAL_MTZ,
            r"origin.*\(-3\.\d, [45]\.\d, 0.0\)",
        ),
        (
            translate_atoms(TETRAGONAL, lambda: (0, 0, 8)),
            COEFFICIENTS,
            r"origin.*\(0.0, 0.0, -8.0\)",
        ),
        (
            build_fragment("P 1", (1, 1, 1, 90, 90, 90)),
            TETRAGONAL_MTZ,
            "the model has no unit cell",
        ),
    ],
)
def test_mismatch_is_one_line_that_names_the_cause(fit_model, structure, mtz, message):
    with pytest.raises(DensityError, match=rf"data\.mtz: .*{message}") as error:
        fit_model(structure, mtz)
    assert "\n" not in str(error.value)


def test_file_without_cell_and_space_group_gets_the_models(tmp_path):
    text = re.sub(r"(?m)^_(cell|symmetry)\..*\n", "", format_structure_factor_cif(TETRAGONAL_MTZ))
    (tmp_path / "data.cif").write_text(text)
    (tmp_path / "model.pdb").write_text(TETRAGONAL.make_pdb_string())
    data = ExperimentalData("reflections", tmp_path / "data.cif")
    fit = fit_reflections(valdb.read(tmp_path / "model.pdb"), data)
    assert fit.summary["calculated_r_work"] < MAX_NOISE_R


def test_corrupt_index_and_amplitude_are_ignored(fit_model):
    hkl, factors = HKL.copy(), FACTORS.copy()
    hkl[100, 0], factors[200] = 64, 1e10
    fit = fit_model(TETRAGONAL, build_amplitudes(TETRAGONAL, hkl, factors))
    assert fit.resolution == pytest.approx(RESOLUTION, abs=0.01)
    assert fit.summary["calculated_r_work"] < MAX_NOISE_R
