"""`evaluate_stereochemistry` on lysozyme with injected modelling errors."""

from dataclasses import replace

import numpy as np
import pytest
from atom_lists import EditableAtom, build_structure, read_atoms, transform_atoms
from component_models import evaluate_structure, get_position, normalize_vector
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from structure_edits import (
    apply_random_rigid_motion,
    build_translated_copies,
    filter_atoms,
    get_atom_index,
    invert_ca_chirality,
    move_atom_toward,
    move_atoms,
    rebuild_atomic_model,
    reverse_chain_order,
    rotate_chi1,
    scale_coordinates,
    set_omega,
)

import valdb
from valdb.stereochemistry.check import NO_RANK, SKIP_REASONS
from valdb.stereochemistry.measurements import GeometryTotals
from valdb.structure.amino_acids import CA, CB


@pytest.fixture(scope="module")
def atoms(examples_directory):
    return read_atoms(examples_directory / "1dpx.pdb")


@pytest.fixture(scope="module")
def lysozyme(examples_directory):
    return rebuild_atomic_model(valdb.read(examples_directory / "1dpx.pdb"))


def find_new_findings(structure, baseline):
    baseline_messages = {finding.message for finding in evaluate_structure(baseline).findings}
    return [
        finding
        for finding in evaluate_structure(structure).findings
        if finding.message not in baseline_messages
    ]


def test_valid_entry_has_no_errors_or_disulfide_clashes(lysozyme):
    result = evaluate_structure(lysozyme)
    assert not [finding for finding in result.findings if finding.severity == "error"]
    assert not [finding for finding in result.findings if finding.atoms == "SG SG"]
    assert result.totals.pct_ramachandran == 0
    assert result.totals.pct_favoured > 97
    assert result.scale == pytest.approx(1, abs=0.005)


@pytest.mark.parametrize("residue", [7, 10, 27, 54])
def test_inverted_ca_chirality_gives_one_error(lysozyme, residue):
    [finding] = find_new_findings(invert_ca_chirality(lysozyme, residue), lysozyme)
    assert finding[:4] == ("chirality", "error", residue, residue)
    name = {7: "leucine", 10: "alanine", 27: "tryptophan", 54: "isoleucine"}[residue]
    assert f"{residue + 1} is D-{name}" in finding.message


def test_swapped_threonine_branches_give_inverted_cb_chirality(lysozyme):
    atom_indices = [get_atom_index(lysozyme, 46, "OG1"), get_atom_index(lysozyme, 46, "CG2")]
    [finding] = find_new_findings(
        move_atoms(lysozyme, atom_indices, lysozyme.xyz[atom_indices[::-1]]), lysozyme
    )
    assert finding.message.startswith("THR 47 is allo-threonine")


@pytest.mark.parametrize(
    ("omega", "kind", "message"),
    [
        (5, "cis peptide", "cis peptide before ARG 128"),
        (-135, "twisted peptide", "twisted peptide before ARG 128: ω = −135°"),
    ],
)
def test_non_trans_peptide_is_reported_at_following_residue(lysozyme, omega, kind, message):
    c_terminus = filter_atoms(lysozyme, lysozyme.atom_residue >= 125)
    result = evaluate_structure(set_omega(c_terminus, 127, omega))
    assert kind in result.outliers[127]
    assert [finding.message for finding in result.findings if finding.kind == kind] == [message]


def test_twisted_peptide_does_not_increase_outlier_rank(lysozyme):
    pair = filter_atoms(
        lysozyme, np.isin(lysozyme.atom_residue, (2, 3)) & (lysozyme.atom_slot < CB)
    )
    result = evaluate_structure(set_omega(pair, 3, 140))
    assert result.outliers[3] == "twisted peptide"
    assert result.outlier_rank[3] == 0


def test_eclipsed_chi1_is_rotamer_outlier(lysozyme):
    result = evaluate_structure(rotate_chi1(lysozyme, 1, 60))
    assert "rotamer" in result.outliers[1]
    assert any(
        finding.message.startswith("VAL 2 is a rotamer outlier") for finding in result.findings
    )


def test_clashes_of_rotamer_outlier_are_attributed_to_its_residue(lysozyme):
    findings = find_new_findings(rotate_chi1(lysozyme, 107, 60), lysozyme)
    assert {"rotamer", "clash"} == {finding.kind for finding in findings}
    assert {finding.first for finding in findings} == {107}


def test_residue_is_excluded_from_its_clash_partners(lysozyme):
    for residue in (1, 54, 57, 87):
        [finding] = find_new_findings(invert_ca_chirality(lysozyme, residue), lysozyme)
        residue_label = f"{lysozyme.residue_name[residue]} {residue + 1}"
        assert residue_label not in finding.message.partition("also overlaps")[2].partition(")")[0]


def test_displaced_residue_gives_two_chain_breaks(lysozyme):
    atom_indices = lysozyme.atom_residue == 9
    displaced = move_atoms(lysozyme, atom_indices, lysozyme.xyz[atom_indices] + 100)
    findings = find_new_findings(displaced, lysozyme)
    assert [finding[:3] for finding in findings] == [
        ("chain break", "warning", index) for index in (9, 10)
    ]
    assert findings[0].message.startswith("ALA 9 and ALA 10 are numbered consecutively")
    gapped = rebuild_atomic_model(displaced, number=lysozyme.number * 2)
    assert "chain break" not in {finding.kind for finding in evaluate_structure(gapped).findings}


def test_displaced_atom_gives_one_finding_with_atom_name(lysozyme):
    atom = get_atom_index(lysozyme, 16, "CG")
    [finding] = find_new_findings(
        move_atoms(lysozyme, atom, lysozyme.xyz[atom] + [0.5, 0.5, 0]), lysozyme
    )
    assert (finding.first, finding.atoms, finding.severity) == (16, "CG", "error")


def test_heavy_atom_clash_reports_atoms_and_overlap(lysozyme):
    atom, target = get_atom_index(lysozyme, 7, "CD1"), get_atom_index(lysozyme, 87, "CD1")
    [finding] = find_new_findings(move_atom_toward(lysozyme, atom, target, 1.5), lysozyme)
    assert (finding.kind, finding.severity, finding.partner) == ("clash", "error", 87)
    assert finding.message.startswith("CD1 of LEU 8 overlaps CD1 of ILE 88 by 1.90 Å")


def test_sulfur_near_partner_cb_is_reported_as_clash(lysozyme):
    edited = move_atom_toward(
        lysozyme, get_atom_index(lysozyme, 29, "SG"), get_atom_index(lysozyme, 114, "CB"), 2.0
    )
    assert any(finding.partner in (29, 114) for finding in find_new_findings(edited, lysozyme))


def test_out_of_plane_ring_substituent_is_planarity_outlier(lysozyme):
    cz, ce1, ce2, oh = (get_atom_index(lysozyme, 19, name) for name in ("CZ", "CE1", "CE2", "OH"))
    normal = np.cross(*(lysozyme.xyz[[ce1, ce2]] - lysozyme.xyz[cz]))
    nonplanar = move_atoms(lysozyme, oh, lysozyme.xyz[oh] + 0.5 * normal / np.linalg.norm(normal))
    assert "planarity" in evaluate_structure(nonplanar).outliers[19]


@pytest.mark.parametrize("factor", [0.1, 0.9, 0.97, 1.03, 1.2, 10])
def test_scaled_model_gives_one_scale_error(lysozyme, factor):
    result = evaluate_structure(scale_coordinates(lysozyme, factor))
    assert result.scale == pytest.approx(factor, rel=0.005)
    assert [finding.kind for finding in result.findings if finding.severity == "error"] == ["scale"]
    assert len(result.findings) < len(evaluate_structure(lysozyme).findings) + 5


@pytest.mark.parametrize("factor", [0.97, 1.03, 1.2])
def test_scaled_model_has_totals_of_rescaled_model(lysozyme, factor):
    rescaled = scale_coordinates(lysozyme, 1 / evaluate_structure(lysozyme).scale)
    assert evaluate_structure(rescaled).totals.clash_count > 0
    assert (
        evaluate_structure(scale_coordinates(lysozyme, factor)).totals
        == evaluate_structure(rescaled).totals
    )


def test_mirrored_model_gives_one_finding(lysozyme):
    [finding] = find_new_findings(scale_coordinates(lysozyme, -1), lysozyme)
    assert "mirror image" in finding.message


def test_d_amino_acids_are_evaluated_as_mirror_images(atoms):
    d_names = {"ALA": "DAL", "LYS": "DLY", "MET": "MED", "ARG": "DAR", "HIS": "DHI"}
    # ARG 14 has two conformers, which `atoms` does not label.
    helix = {(atom.number, atom.name): atom for atom in atoms if 9 <= atom.number <= 15}.values()
    mirrored = [replace(atom, residue=d_names[atom.residue], xyz=-atom.xyz) for atom in helix]
    l_result, result = (
        evaluate_structure(build_structure(helix)),
        evaluate_structure(build_structure(mirrored)),
    )
    assert result.totals == l_result.totals
    assert result.measurements.ramachandran == pytest.approx(
        l_result.measurements.ramachandran, nan_ok=True
    )
    assert not result.measurements.outliers["chirality"].any()
    misnamed = evaluate_structure(
        build_structure([replace(atom, residue=d_names[atom.residue]) for atom in helix])
    )
    assert misnamed.findings[0].message.startswith("DAL 9 is L-alanine")


def build_residue_pair(atoms, first, second, distance):
    """Return two residues as chains A and B, with opposing tip atoms `distance` Å apart.

    `first` and `second` are (residue number, tip atom, base atom). Base to tip is along the x axis.
    """
    model = []
    for chain, sign, (number, tip_atom, base_atom) in zip(
        "AB", (1, -1), (first, second), strict=True
    ):
        residue = [atom for atom in atoms if atom.number == number]
        xyz = {atom.name: atom.xyz for atom in residue}
        rotation = Rotation.align_vectors([sign, 0, 0], xyz[tip_atom] - xyz[base_atom])[
            0
        ].as_matrix()
        model += transform_atoms(
            residue, chain, rotation, [-sign * distance / 2, 0, 0] - rotation @ xyz[tip_atom]
        )
    return model


def find_interchain_clashes(structure):
    return [
        finding
        for finding in evaluate_structure(structure).findings
        if "in chain" in finding.message
    ]


def test_isopeptide_without_amide_nitrogen_is_not_clash(atoms):
    model = build_residue_pair(atoms, (33, "NZ", "CE"), (19, "ND2", "CG"), 0)
    linked = build_structure([atom for atom in model if atom.name != "ND2"])
    assert not find_interchain_clashes(linked)
    assert not evaluate_structure(linked).missing_atoms.any()
    assert find_interchain_clashes(build_structure(model))


def test_cyclic_peptide_closure_is_not_clash(atoms):
    """Renumbering makes ARG 5 the first residue and GLY 4, which is bonded to it, the last."""
    first_residue = [replace(atom, number=1) for atom in atoms if atom.number == 5]
    last_residues = [
        replace(atom, number=atom.number + 10) for atom in atoms if atom.number in (3, 4)
    ]
    second_residue = [replace(atom, number=2) for atom in atoms if atom.number == 6]
    ring = build_structure(first_residue + second_residue + last_residues)
    assert ring.number.tolist() == [1, 2, 13, 14]
    assert evaluate_structure(ring).totals.clash_count == 0


def test_tyrosine_thioether_is_bond_only_in_ring_plane(atoms):
    def find_clash_errors(base_atom):
        pair = build_structure(
            build_residue_pair(atoms, (6, "SG", "CB"), (20, "CE1", base_atom), 1.8)
        )
        return [finding for finding in find_interchain_clashes(pair) if finding.severity == "error"]

    assert not find_clash_errors("CD2")
    assert find_clash_errors("CD1")


def test_link_record_suppresses_clash(atoms):
    model = build_residue_pair(atoms, (10, "CB", "CA"), (11, "CB", "CA"), 1.53)
    link = "LINK         CB  ALA A  10                 CB  ALA B  11     1555   1555  1.53\n"
    assert find_interchain_clashes(build_structure(model))
    assert not find_interchain_clashes(build_structure(model, header=link))


def test_atoms_linked_to_same_ligand_atom_do_not_clash(atoms):
    model = build_residue_pair(atoms, (10, "CB", "CA"), (11, "CB", "CA"), 2.5)
    links = (
        "LINK         CB  ALA A  10                 C1  0QE B  12     1555   1555  1.53\n"
        "LINK         C1  0QE B  12                 CB  ALA B  11     1555   1555  1.53\n"
    )
    model.append(EditableAtom("C1", "0QE", "B", 12, np.array([0, 0.88, 0]), record="HETATM"))
    assert not find_interchain_clashes(build_structure(model, header=links))
    assert find_interchain_clashes(build_structure(model, header=links.replace("C1", "C2", 1)))


def test_ligands_of_same_metal_do_not_clash(atoms):
    model = build_residue_pair(atoms, (6, "SG", "CB"), (30, "SG", "CB"), 3.0)
    zinc = "HETATM 9999 ZN    ZN Z 500       0.000   1.750   0.000  1.00 20.00          ZN\n"
    assert find_interchain_clashes(build_structure(model))
    assert not find_interchain_clashes(build_structure(model, header=zinc))


def test_different_conformers_and_low_occupancy_atoms_do_not_clash(atoms):
    pair = build_structure(build_residue_pair(atoms, (10, "CB", "CA"), (11, "CB", "CA"), 2.0))
    assert find_interchain_clashes(pair)[0].severity == "error"
    altlocs = np.broadcast_to(np.array([[65], [66]], np.uint8), pair.conformer.shape)
    assert not find_interchain_clashes(rebuild_atomic_model(pair, conformer=altlocs))
    occupancy = pair.occupancy.copy()
    occupancy[1, CB] = 0.05
    assert not find_interchain_clashes(rebuild_atomic_model(pair, occupancy=occupancy))
    assert find_interchain_clashes(rebuild_atomic_model(pair, occupancy=pair.occupancy * 0))


def test_ca_trace_has_no_rank_or_metrics(lysozyme):
    result = evaluate_structure(filter_atoms(lysozyme, lysozyme.atom_slot == CA))
    assert (result.outlier_rank == NO_RANK).all()
    assert {SKIP_REASONS[code] for code in result.skip_reason} == {"incomplete backbone"}
    assert result.totals.clashscore is result.totals.geometry_score is None
    assert result.totals.pct_ramachandran is None
    assert result.scale == pytest.approx(1, abs=0.01)
    assert [finding[:4] for finding in result.findings] == [("missing atoms", "note", 0, 128)]


def test_truncated_side_chains_have_skip_reason_and_no_clashscore(lysozyme):
    result = evaluate_structure(filter_atoms(lysozyme, lysozyme.atom_slot <= CB))
    is_complete = np.isin(lysozyme.residue_name, ("GLY", "ALA"))
    assert (result.outlier_rank[~is_complete] != 0).all()
    assert SKIP_REASONS[result.skip_reason[12]] == "incomplete side chain"
    assert not result.skip_reason[is_complete].any()
    assert result.totals.clashscore is None


@pytest.mark.filterwarnings("error")
def test_model_without_amino_acids_has_no_metrics(atoms):
    result = evaluate_structure(build_structure([replace(atoms[0], residue="HOH", name="O")]))
    assert result.totals.clashscore is result.totals.pct_ramachandran is result.scale is None


def test_missing_atoms_are_counted_and_named(lysozyme):
    truncated = filter_atoms(
        lysozyme, (lysozyme.atom_residue != 12) | (lysozyme.atom_slot <= CB + 1)
    )
    assert evaluate_structure(truncated).missing_atoms[12] == 3
    assert "LYS 13 lacks CD, CE, NZ" in [
        finding.message for finding in evaluate_structure(truncated).findings
    ]


@pytest.mark.parametrize("copy_count", [4, 200])
def test_superimposed_copies_give_one_error_and_no_clashscore(lysozyme, copy_count):
    result = evaluate_structure(
        build_translated_copies(lysozyme, np.arange(copy_count)[:, None] * [0.01, 0, 0])
    )
    [finding] = [finding for finding in result.findings if finding.kind == "clash"]
    assert (finding.severity, finding.first) == ("error", None)
    assert result.totals.clashscore is None
    assert result.totals.pct_ramachandran == 0
    assert not (result.outlier_rank == 0).any()


@pytest.mark.parametrize("offset", [0, 0.36, 1])
def test_superimposed_chain_gives_one_error(lysozyme, offset):
    pair = build_translated_copies(lysozyme, [[0, 0, 0], [100, 0, 0]])
    model = rebuild_atomic_model(
        pair, xyz=np.vstack([lysozyme.xyz, lysozyme.xyz + np.array([offset, 0, 0])])
    )
    for structure in (model, rebuild_atomic_model(model, chain_names=model.chain_names[::-1])):
        [finding] = [
            finding
            for finding in evaluate_structure(structure).findings
            if finding.severity == "error"
        ]
        assert finding.message.startswith(f"superimposed on chain {min(model.chain_names)}")
        assert finding.last - finding.first + 1 == len(lysozyme)
        assert structure.residue_chain_name[finding.first] == max(model.chain_names)
        assert not find_interchain_clashes(structure)


def test_result_is_invariant_to_rigid_motion_and_chain_order(lysozyme):
    noise = np.random.default_rng(0).normal(0, 0.08, lysozyme.xyz.shape)
    model = build_translated_copies(
        rebuild_atomic_model(lysozyme, xyz=lysozyme.xyz + noise), [[0, 0, 0], [22, 3, 0]]
    )
    result, transformed_result = (
        evaluate_structure(model),
        evaluate_structure(apply_random_rigid_motion(reverse_chain_order(model).structure, seed=1)),
    )
    assert sum("in chain" in finding.message for finding in result.findings) > 10
    assert transformed_result.totals == result.totals
    assert (np.roll(transformed_result.outliers, len(lysozyme)) == result.outliers).all()
    assert {finding.message for finding in transformed_result.findings} == {
        finding.message for finding in result.findings
    }


def test_input_hydrogens_are_ignored(atoms):
    hydrogens = [replace(atom, name="H", xyz=atom.xyz + 1) for atom in atoms if atom.name == "N"]
    protonated = sorted(atoms + hydrogens, key=lambda atom: atom.number)
    assert (
        evaluate_structure(build_structure(protonated)).findings
        == evaluate_structure(build_structure(atoms)).findings
    )


def test_geometry_score_matches_molprobity_formula():
    totals = GeometryTotals(20, 2000, 0, 1500, 1, 90, 100, 4, 100, 0, 0, 0, 0, 0, 0)
    expected = 0.426 * np.log(11) + 0.33 * np.log(4) + 0.25 * np.log(9) + 0.5
    assert totals.geometry_score == pytest.approx(expected)


def test_pyroglutamate_ring_closure_is_not_clash(atoms):
    """PRO 70 supplies the coordinates, since proline has the same ring."""
    ring = [replace(atom, residue="PCA") for atom in atoms if atom.number == 70]
    n, cg, cd = (get_position(ring, name) for name in ("N", "CG", "CD"))
    ring.append(replace(ring[0], name="OE", xyz=cd + 1.22 * normalize_vector(2 * cd - n - cg)))
    next_residue = [atom for atom in atoms if atom.number == 71]
    header = "MODRES 1DPX PCA A   70  GLU  PYROGLUTAMIC ACID\n"
    result = evaluate_structure(build_structure(ring + next_residue, header))
    assert result.findings == []
    assert not result.missing_atoms.any()
    assert SKIP_REASONS[result.skip_reason[0]] == "modified residue"


def test_zero_occupancy_residue_has_no_rank(lysozyme):
    occupancy = lysozyme.occupancy * (np.arange(len(lysozyme)) != 9)[:, None]
    result = evaluate_structure(rebuild_atomic_model(lysozyme, occupancy=occupancy))
    assert SKIP_REASONS[result.skip_reason[9]] == "not occupied"
    assert result.outlier_rank[9] == NO_RANK


def test_zero_occupancy_side_chains_have_skip_reason_and_no_clashscore(lysozyme):
    is_backbone = np.arange(lysozyme.occupancy.shape[1]) < CB
    result = evaluate_structure(
        rebuild_atomic_model(lysozyme, occupancy=lysozyme.occupancy * is_backbone)
    )
    assert ((result.skip_reason == 0) == (lysozyme.residue_name == "GLY")).all()
    assert SKIP_REASONS[result.skip_reason[9]] == "not occupied"
    assert result.totals.clashscore is result.totals.geometry_score is None


def test_isolated_residue_has_no_rank(atoms):
    result = evaluate_structure(build_structure([atom for atom in atoms if atom.number == 8]))
    assert SKIP_REASONS[result.skip_reason[0]] == "lone residue"
    assert result.outlier_rank[0] == NO_RANK
    assert result.totals.clashscore is None


def test_hydrogen_count_matches_residue_formulas(lysozyme):
    """Ionizable side chains are charged, except histidine. All cysteines form disulfides."""
    complete = filter_atoms(lysozyme, ~lysozyme.missing_atoms.any(axis=1)[lysozyme.atom_residue])
    hydrogen_counts = {
        "G": 3,
        "A": 5,
        "S": 5,
        "P": 7,
        "V": 9,
        "T": 7,
        "C": 4,
        "L": 11,
        "I": 11,
        "N": 6,
    }
    hydrogen_counts |= {
        "D": 4,
        "Q": 8,
        "K": 13,
        "E": 6,
        "M": 9,
        "H": 7,
        "F": 9,
        "R": 13,
        "Y": 9,
        "W": 10,
    }
    is_complete = ~lysozyme.missing_atoms.any(axis=1)
    letters = np.array(list(lysozyme.sequences[0]))[is_complete]
    n_terminus_count = (
        is_complete & ~np.roll(is_complete, 1)
    ).sum() or 1  # N atoms with no preceding C
    assert (
        evaluate_structure(complete).totals.atom_count - len(complete.xyz)
        == sum(map(hydrogen_counts.get, letters)) - n_terminus_count
    )


@given(st.integers(0, 2**32), st.sampled_from([0, 0.3, 3, 1e6]), st.floats(0.002, 1))
def test_randomly_corrupted_model_gives_finite_findings(lysozyme, seed, noise, retained_fraction):
    rng = np.random.default_rng(seed)
    xyz = (lysozyme.xyz + rng.normal(0, noise, lysozyme.xyz.shape)).round(rng.integers(-1, 3))
    is_retained = (rng.random(len(xyz)) < retained_fraction) | (np.arange(len(xyz)) == 1)
    with np.errstate(all="raise", under="ignore"):
        result = evaluate_structure(
            filter_atoms(rebuild_atomic_model(lysozyme, xyz=xyz), is_retained)
        )
    assert all(
        np.isfinite(finding.size) and "nan" not in finding.message for finding in result.findings
    )
    assert (result.outlier_rank[result.measurements.structure.lacks_backbone] != 0).all()


@pytest.mark.parametrize(("occupancy", "severity"), [(0.5, "error"), (0.05, "warning")])
def test_bond_outlier_severity_depends_on_conformer_occupancy(lysozyme, occupancy, severity):
    xyz, tyrosine = lysozyme.xyz.copy(), 52
    xyz[lysozyme.atom_index[tyrosine].max()] += 1
    occupancy_factors = np.where(np.arange(len(lysozyme)) == tyrosine, occupancy, 1)[:, None]
    conformer = lysozyme.conformer | (occupancy_factors < 1) * ord("A")
    edited = rebuild_atomic_model(
        lysozyme, xyz=xyz, occupancy=lysozyme.occupancy * occupancy_factors, conformer=conformer
    )
    bond_findings = [
        finding
        for finding in find_new_findings(edited, lysozyme)
        if "CZ–OH at TYR 53" in finding.message
    ]
    assert [(finding.first, finding.severity) for finding in bond_findings] == [
        (tyrosine, severity)
    ]
