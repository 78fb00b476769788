"""CaBLAM, Cβ deviation, Rama-Z, the restraint RMSDs and the descriptive residue columns."""

from dataclasses import replace

import gemmi
import numpy as np
import pytest
from component_models import evaluate_structure
from structure_edits import (
    filter_atoms,
    get_atom_index,
    invert_ca_chirality,
    move_atom_toward,
    rebuild_atomic_model,
    rotate_about_bond,
    scale_coordinates,
    select_side_chain,
    set_omega,
)

import valdb
from valdb.checks.check_input import CheckInput, CheckSettings
from valdb.checks.records import Finding
from valdb.stereochemistry.backbone import measure_backbone
from valdb.stereochemistry.backbone_findings import add_backbone_findings
from valdb.stereochemistry.cablam import compute_cablam_torsions
from valdb.stereochemistry.check import run_stereochemistry_check
from valdb.stereochemistry.contours import load_default_contours
from valdb.stereochemistry.torsions import compute_backbone_torsions
from valdb.structure.amino_acids import CA, C, N, O
from valdb.structure.structure import select_residues
from valdb.training.backbone_tables import compute_standard_scores


@pytest.fixture(scope="module")
def lysozyme(examples_directory):
    return rebuild_atomic_model(valdb.read(examples_directory / "1dpx.pdb"))


@pytest.fixture(scope="module")
def gemmi_chain(examples_directory):
    return gemmi.read_structure(str(examples_directory / "1dpx.pdb"))[0][0]


def run_check(structure):
    """Return the columns and the summary row of `structure`."""
    settings = CheckSettings(None, None, None, load_default_contours())
    result = run_stereochemistry_check(CheckInput({}, None, lambda: structure), settings)
    return result.columns, result.summaries["stereochemistry_summaries"][0]


def measure_with_chirality(structure, is_d_amino_acid):
    is_d_amino_acid = np.broadcast_to(is_d_amino_acid, len(structure))
    torsions = compute_backbone_torsions(structure, is_d_amino_acid)
    return measure_backbone(structure, torsions, is_d_amino_acid)


def flip_peptide(structure, residue):
    """Rotate the peptide after `residue` by 180° about its CA–CA axis."""
    atoms = structure.atom_index[[residue, residue, residue + 1], [C, O, N]]
    return rotate_about_bond(
        structure, atoms, *structure.atom_index[residue : residue + 2, CA], 180
    )


def list_findings_of_kind(structure, kind, first, last):
    """Return the findings from position `first` to `last` that account for `kind`."""
    return [
        finding
        for finding in evaluate_structure(structure).findings
        if kind in (finding.kind, *finding.related_kinds) and first <= finding.first <= last
    ]


def test_good_model_has_normal_backbone_metrics(lysozyme):
    columns, summary = run_check(lysozyme)
    assert abs(summary["rama_z"]) < 2
    assert summary["pct_cablam"] == pytest.approx(100 * (columns["cablam"] < 0.01).sum() / 125)
    assert summary["pct_cablam"] < 1
    assert summary["backbone_reason"] is None
    lacks_cbeta = (lysozyme.residue_name == "GLY") | lysozyme.lacks_backbone
    assert np.array_equal(np.isnan(columns["cbeta_deviation"]), lacks_cbeta)
    assert np.nanmedian(columns["cbeta_deviation"]) < 0.07
    # The last residue has no C and O.
    reasons = ["chain end or break"] * 2 + [None] * 125 + ["incomplete backbone"] * 2
    assert columns["cablam_reason"].tolist() == reasons


def test_cablam_angles_match_gemmi(lysozyme, gemmi_chain):
    is_d_amino_acid = np.zeros(len(lysozyme), bool)
    backbone = compute_backbone_torsions(lysozyme, is_d_amino_acid)
    angles = compute_cablam_torsions(lysozyme, backbone, is_d_amino_acid).angles
    ca = [gemmi_chain[index]["CA"][0].pos for index in range(8, 13)]
    expected = np.degrees([gemmi.calculate_dihedral(*ca[:4]), gemmi.calculate_dihedral(*ca[1:])])
    assert angles[10, :2] == pytest.approx(expected, abs=1e-3)
    assert abs(angles[10, 2]) < 40  # the carbonyls of a helix are parallel


def test_flipped_helix_peptide_is_disfavored_at_both_residues(lysozyme):
    assert measure_with_chirality(lysozyme, False).cablam[29:31].min() > 0.5
    assert measure_with_chirality(flip_peptide(lysozyme, 29), False).cablam[29:31].max() < 0.02


@pytest.mark.parametrize(
    ("ramachandran_severity", "expected"),
    [
        ("note", [("cablam", "warning", 29, 30, ()), ("ramachandran", "note", 30, 30, ())]),
        ("warning", [("ramachandran", "warning", 30, 30, ("cablam",))]),
    ],
)
def test_cablam_outliers_share_a_finding_of_their_severity(
    lysozyme, ramachandran_severity, expected
):
    measurements, percentiles = evaluate_structure(lysozyme).measurements, np.ones(len(lysozyme))
    percentiles[[29, 30, 90]] = 0.001, 0.002, 0.008
    measurements = replace(
        measurements,
        backbone=replace(measurements.backbone, cablam=percentiles),
        outliers=measurements.outliers | {"cablam": percentiles < 0.01},
    )
    ramachandran = Finding("ramachandran", ramachandran_severity, 30, 30, "ALA 31 is an outlier", 4)
    findings = add_backbone_findings([ramachandran], measurements)
    assert [(*finding[:4], finding.related_kinds) for finding in findings] == [
        *expected,
        ("cablam", "note", 90, 90, ()),
    ]
    assert "CYS 30, ALA 31" in findings[0].message


def test_cis_peptide_accounts_for_its_cablam_outliers(lysozyme):
    [finding] = list_findings_of_kind(set_omega(lysozyme, 125, 5), "cablam", 122, 128)
    assert (finding.kind, finding.first) == ("cis peptide", 125)


def test_cbeta_deviation_has_one_finding(lysozyme):
    n, ca = lysozyme.atom_index[106, [N, CA]]
    tilted = rotate_about_bond(lysozyme, select_side_chain(lysozyme, 106), n, ca, -14)
    [finding] = list_findings_of_kind(tilted, "cbeta deviation", 0, len(lysozyme))
    assert finding[:4] == ("cbeta deviation", "warning", 106, 106)
    assert finding.message == f"CB of ALA 107 is {finding.size:.2f} Å from its ideal position"
    assert finding.size == pytest.approx(1.44 * np.radians(14), abs=0.1)


def test_inverted_chirality_accounts_for_its_cbeta_deviation(lysozyme):
    [finding] = list_findings_of_kind(invert_ca_chirality(lysozyme, 10), "cbeta deviation", 0, 128)
    assert finding.kind == "chirality"


def test_d_amino_acids_are_evaluated_as_their_mirror_images(lysozyme):
    expected = measure_with_chirality(lysozyme, False)
    mirrored = measure_with_chirality(scale_coordinates(lysozyme, -1), True)
    for name in ("cablam", "cbeta_deviation", "rama_scores"):
        assert getattr(mirrored, name) == pytest.approx(getattr(expected, name), nan_ok=True)
    mixed = measure_with_chirality(lysozyme, np.arange(len(lysozyme)) == 50)
    assert np.flatnonzero(mixed.cablam_reason == 3).tolist() == [49, 50, 51]


def test_noise_lowers_rama_z(lysozyme):
    noise = np.random.default_rng(0).normal(0, 0.15, lysozyme.xyz.shape)
    assert (
        measure_with_chirality(replace(lysozyme, xyz=lysozyme.xyz + noise), False).rama_z.value < -3
    )


@pytest.mark.parametrize(
    "select_atoms",
    [
        lambda model: model.atom_slot == CA,
        lambda model: model.atom_slot != O,
        lambda model: (model.atom_slot == CA) | (model.atom_residue < 50),
    ],
)
def test_incomplete_model_has_null_metrics_with_reason(lysozyme, select_atoms):
    columns, summary = run_check(filter_atoms(lysozyme, select_atoms(lysozyme)))
    assert (summary["rama_z"], summary["pct_cablam"]) == (None, None)
    assert summary["backbone_reason"] == "most residues have an incomplete backbone"
    assert np.isnan(columns["cablam"][100])
    assert columns["cablam_reason"][100] == "incomplete backbone"
    assert columns["secondary_structure"][100] is None


@pytest.mark.parametrize("residue_count", [1, 2, 3, 4, 5, 33])
def test_peptide_has_null_metrics_with_reason(lysozyme, residue_count):
    peptide = select_residues(lysozyme, np.arange(len(lysozyme)) < residue_count)
    columns, summary = run_check(rebuild_atomic_model(peptide))
    assert np.isfinite(columns["cablam"]).sum() == max(residue_count - 4, 0)
    assert (summary["rama_z"], summary["pct_cablam"]) == (None, None)
    assert summary["backbone_reason"] == "fewer than 30 amino acids can be evaluated"


def test_property_columns_match_gemmi(lysozyme, gemmi_chain):
    columns, residue = run_check(lysozyme)[0], gemmi_chain[7]
    chi2 = gemmi.calculate_dihedral(*(residue[name][0].pos for name in ("CA", "CB", "CG", "CD1")))
    omega = gemmi.calculate_omega(gemmi_chain[6], residue)
    assert [columns["omega"][7], columns["chi2"][7]] == pytest.approx(
        np.degrees([omega, chi2]) % 360, abs=1e-3
    )
    assert np.isnan([columns["omega"][0], columns["chi2"][1]]).all()
    assert 0 <= np.nanmin(columns["chi2"]) < 180 < np.nanmax(columns["chi2"]) < 360
    assert columns["b_factor"][7] == pytest.approx(np.mean([atom.b_iso for atom in residue]))
    assert columns["occupancy"][7] == 1
    assert columns["secondary_structure"][[7, 52, 69]].tolist() == ["helix", "strand", "loop"]


def test_bond_rmsd_is_over_all_bonds(lysozyme):
    """Setting one bond to its ideal length, and then 1 Å longer, adds 1 Å² to the sum."""
    ca, cb = (get_atom_index(lysozyme, 106, name) for name in ("CA", "CB"))
    ideal, long = (
        evaluate_structure(move_atom_toward(lysozyme, cb, ca, length)).totals
        for length in (1.52, 2.52)
    )
    assert (long.bond_rmsd**2 - ideal.bond_rmsd**2) * long.bonds_evaluated == pytest.approx(1)
    assert long.angle_rmsd == pytest.approx(ideal.angle_rmsd)
    assert 1 < ideal.angle_rmsd < 3


def test_standardized_counts_have_zero_mean_and_unit_variance_over_residues():
    counts = np.array([[[1.0, 5], [0, 14]], [[0, 0], [0, 0]]])
    scores, empty_scores = compute_standard_scores(counts).reshape(2, 4)
    residue_scores = np.repeat(scores, [1, 5, 0, 14])
    assert (residue_scores.mean(), residue_scores.std(ddof=1)) == pytest.approx((0, 1), abs=1e-6)
    assert not empty_scores.any()
