"""Bilayer placement and membrane classification by `locate`."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from structure_edits import (
    apply_random_rigid_motion,
    build_translated_copies,
    build_translation_operators,
    define_assembly,
    filter_atoms,
    reverse_chain_order,
)

import valdb
from valdb.membrane import CORE, INTERFACE, SOLUBLE, locate
from valdb.membrane.bilayer import TRANSFER_ENERGY, assign_regions, compute_effective_slots
from valdb.membrane.lipid_exposure import compute_lipid_exposure
from valdb.membrane.refinement import (
    build_sigmoid_profile,
    build_weighted_atoms,
    evaluate_slab_energy,
)
from valdb.structure.amino_acids import CA, CB, RESIDUE_TYPES
from valdb.structure.assembly import IDENTITY_OPERATOR


@pytest.fixture(scope="module")
def bundle(examples_directory):
    return valdb.read(examples_directory / "membrane_model.pdb")


@pytest.fixture(scope="module")
def lysozyme(examples_directory):
    return valdb.read(examples_directory / "1dpx.pdb")


@pytest.fixture(scope="module")
def placement(bundle):
    return locate(bundle).placement


def compute_axis_angle(first, second):
    return np.degrees(np.arccos(min(abs(first @ second), 1)))


def test_helical_bundle_is_placed_with_hydrophobic_core(bundle):
    membrane = locate(bundle)
    is_charged = np.isin(bundle.residue_name, ["ARG", "ASP", "GLU", "LYS"])
    assert membrane.membrane_class == "helical"
    assert 26 < membrane.placement.width < 35
    assert (membrane.region == CORE).sum() > 50
    assert (
        is_charged[membrane.region == CORE].mean() < is_charged[membrane.region != CORE].mean() / 3
    )


def test_barrel_axis_is_parallel_to_membrane_normal(examples_directory):
    barrel = valdb.read(examples_directory.parent / "tests" / "data" / "barrel_model.pdb")
    membrane = locate(barrel)
    embedded_ca = barrel.ca[membrane.depth > 0] - membrane.placement.center
    in_plane_xy = embedded_ca @ membrane.placement.axes[:2].T
    assert membrane.membrane_class == "barrel"
    assert 21 < membrane.placement.width < 28
    assert np.quantile(np.linalg.norm(in_plane_xy, axis=1), 0.1) > 4


def test_misaligned_barrel_is_placed_by_strands_when_class_is_forced(
    examples_directory,
):
    data_directory = examples_directory.parent / "tests" / "data"
    barrel, misaligned_barrel = (
        valdb.read(data_directory / f"{name}.pdb") for name in ("barrel_model", "misaligned_barrel")
    )
    embedded_numbers = barrel.number[locate(barrel).depth > 0]
    assert locate(misaligned_barrel).membrane_class == "none"
    assert (
        np.isin(
            embedded_numbers,
            misaligned_barrel.number[locate(misaligned_barrel, "barrel").depth > 0],
        ).mean()
        > 0.6
    )


def test_soluble_protein_has_no_membrane(lysozyme):
    membrane = locate(lysozyme)
    assert (membrane.membrane_class, membrane.placement, membrane.reason) == ("none", None, None)
    assert (membrane.region == SOLUBLE).all()


def test_soluble_protein_is_classified_without_importing_numba(examples_directory):
    program = "import sys, valdb, valdb.membrane as m; m.locate(valdb.read(sys.argv[1])); "
    program += "sys.exit('numba' in sys.modules)"
    assert (
        subprocess.run([sys.executable, "-c", program, examples_directory / "1dpx.pdb"]).returncode
        == 0
    )


@settings(max_examples=5)
@given(st.integers(0, 10_000))
def test_placement_is_invariant_to_rigid_motion(bundle, placement, seed):
    moved = apply_random_rigid_motion(bundle, seed)
    assert locate(moved).placement.compute_height(moved.ca) == pytest.approx(
        placement.compute_height(bundle.ca), abs=1e-3
    )


def test_depth_is_invariant_to_order_of_identical_chains(bundle, placement):
    dimer = build_translated_copies(bundle, [[0, 0, 0], 45 * placement.axes[0]])
    reordered = reverse_chain_order(dimer)
    assert locate(reordered.structure).depth == pytest.approx(
        locate(dimer).depth[reordered.source_residue], abs=1e-3
    )


def test_placement_ignores_distant_outlier_atom(bundle, placement):
    xyz = bundle.xyz.copy()
    xyz[bundle.atom_index[len(bundle) // 2, CA]] = 1e13
    assert (
        compute_axis_angle(locate(replace(bundle, xyz=xyz)).placement.normal, placement.normal) < 3
    )


def test_tiled_assembly_has_same_normal_as_monomer(bundle, placement):
    grid = 50 * np.column_stack(np.divmod(np.arange(49), 7)) @ placement.axes[:2]
    assert (
        compute_axis_angle(
            locate(build_translated_copies(bundle, grid)).placement.normal, placement.normal
        )
        < 1
    )


@pytest.mark.parametrize(
    ("edit_structure", "reason"),
    [
        (
            lambda structure: filter_atoms(structure, structure.atom_slot == CA),
            "too few side chains",
        ),
        (
            lambda structure: filter_atoms(structure, structure.atom_slot <= CB),
            "too few side chains",
        ),
        (
            lambda structure: replace(
                structure,
                xyz=structure.xyz * (structure.atom_residue < len(structure) / 2)[:, None],
            ),
            "superimposed",
        ),
        (
            lambda structure: replace(
                structure,
                assemblies=(
                    define_assembly([0], build_translation_operators(np.ones((20_000, 3)))),
                ),
            ),
            "limit",
        ),
    ],
)
def test_unassessable_structure_has_no_class_and_a_reason(bundle, edit_structure, reason):
    membrane = locate(edit_structure(bundle), "helical")
    assert membrane.membrane_class is None
    assert reason in membrane.reason
    assert (membrane.region == -1).all()


@pytest.mark.parametrize("scale", [0, 0.1, 10])
def test_wrongly_scaled_coordinates_are_not_classified_as_soluble(bundle, scale):
    membrane = locate(replace(bundle, xyz=scale * bundle.xyz))
    assert membrane.membrane_class is None
    assert "in Å" in membrane.reason


def test_membrane_class_argument_overrides_classification(bundle, lysozyme):
    assert locate(bundle, "none").placement is None
    forced = locate(lysozyme, "barrel")
    assert forced.membrane_class == "barrel"
    assert (forced.region != SOLUBLE).any()
    with pytest.raises(valdb.ValdbError, match="no such membrane class"):
        locate(bundle, "beta")


def test_stacked_assemblies_get_separate_bilayers(bundle, placement):
    pair = build_translated_copies(bundle, [[0, 0, 0], 70 * placement.normal])
    assemblies = (
        define_assembly([0], [IDENTITY_OPERATOR]),
        define_assembly([0], [IDENTITY_OPERATOR], "2"),
        define_assembly([1], [IDENTITY_OPERATOR], "3"),
    )
    membrane = locate(replace(pair, assemblies=assemblies))
    assert [embedding.name for embedding in membrane.assemblies] == ["1", "3"]
    assert membrane.depth == pytest.approx(np.tile(placement.compute_depth(bundle.ca), 2), abs=1e-3)


def test_chains_in_two_bilayers_are_placed_without_assembly_records(bundle, placement):
    membrane = locate(
        build_translated_copies(bundle, [[0, 0, 0], 90 * placement.normal + [60, 0, 0]])
    )
    assert [embedding.membrane_class for embedding in membrane.assemblies] == ["helical", "helical"]
    assert np.mean(membrane.region == np.tile(locate(bundle).region, 2)) > 0.95


def test_assembly_depths_are_mapped_to_deposited_residues(bundle, placement):
    operators = build_translation_operators([[0, 0, 0], 45 * placement.axes[0]])
    membrane = locate(replace(bundle, assemblies=(define_assembly([0], operators),)))
    (dimer,) = membrane.assemblies
    assert len(dimer.oligomer.structure) == 2 * len(bundle)
    assert membrane.depth.tolist() == dimer.depth[: len(bundle)].tolist()
    assert membrane.placement.energy < 1.5 * placement.energy


def test_assembly_with_overlapping_copies_is_ignored(bundle, placement):
    overlapping = replace(
        bundle,
        assemblies=(define_assembly([0], build_translation_operators([[0, 0, 0], [1, 0, 0]])),),
    )
    assert locate(overlapping).placement.energy == pytest.approx(placement.energy)


def test_icosahedral_assembly_is_not_built(bundle):
    rotations = Rotation.create_group("I").as_matrix()
    operators = np.concatenate([rotations, rotations @ np.full((3, 1), 100.0)], axis=2)
    (embedding,) = locate(replace(bundle, assemblies=(define_assembly([0], operators),))).assemblies
    assert (embedding.name, embedding.membrane_class) == ("deposited", "helical")


def test_assign_regions_uses_published_depth_thresholds():
    depths = np.array([5.1, 4.9, -4.9, -5.1, np.nan])
    assert assign_regions(depths).tolist() == [CORE, INTERFACE, INTERFACE, SOLUBLE, SOLUBLE]


def test_pore_lining_has_zero_lipid_exposure():
    def build_cylinder(radius):
        azimuth, z = np.meshgrid(np.linspace(0, 2 * np.pi, 40), np.arange(-15.0, 15))
        return np.array([radius * np.cos(azimuth), radius * np.sin(azimuth), z]).reshape(3, -1)

    assert compute_lipid_exposure(build_cylinder(15), build_cylinder(18.2)).min() == 1
    assert compute_lipid_exposure(build_cylinder(15), build_cylinder(11.8)).max() == 0


def test_lysine_truncated_to_cb_has_positive_transfer_energy(lysozyme):
    is_lysine = lysozyme.residue_type[lysozyme.atom_residue] == RESIDUE_TYPES.index("LYS")
    truncated = filter_atoms(lysozyme, ~is_lysine | (lysozyme.atom_slot <= CB))
    residue_type = truncated.residue_type[truncated.atom_residue]
    is_lysine_cb = (residue_type == RESIDUE_TYPES.index("LYS")) & (truncated.atom_slot == CB)
    assert (
        TRANSFER_ENERGY[residue_type, compute_effective_slots(truncated)][is_lysine_cb] > 0
    ).all()


def test_slab_energy_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    atoms = build_weighted_atoms(rng.normal(0, 15, (3, 500)), rng.normal(0, 1, 500))
    arguments = (
        atoms,
        build_sigmoid_profile(0.9)[None],
        np.array([[1, 0, 0, 15], [0.1, 0.1, 0.3, 0.2]]),
    )
    slab, system = np.array([2.0, -3, 1, 14]), np.empty((4, 5))
    differences = [
        evaluate_slab_energy(*arguments, slab + step, system)
        - evaluate_slab_energy(*arguments, slab - step, system)
        for step in 0.01 * np.eye(4)
    ]
    evaluate_slab_energy(*arguments, slab, system)
    assert system[:, 4] == pytest.approx(np.array(differences) / 0.02, abs=0.02)


@pytest.mark.parametrize(
    ("entry", "expected_class", "expected_width"),
    [("1okc", "helical", 29.5), ("1r3j", "helical", 34.8), ("1qjp", "barrel", 25.4)],
)
def test_placement_matches_opm(unpack_dataset, entry, expected_class, expected_width):
    directory = unpack_dataset("membrane", "opm_raw") / "opm_raw"
    membrane = locate(valdb.read(directory / f"{entry}.pdb"))
    assert membrane.membrane_class == expected_class
    assert membrane.placement.width == pytest.approx(expected_width, abs=4)
    assert compute_axis_angle(membrane.placement.normal, np.array([0, 0, 1])) < 10
    assert abs(membrane.placement.center[2]) < 2
