"""lDDT values compared with biotite, and the matching of atoms, residues and chains."""

from dataclasses import replace

import biotite.structure
import numpy as np
import pytest
from atom_lists import (
    BACKBONE_ATOM_NAMES,
    build_structure,
    build_tiled_assembly,
    read_atoms,
    transform_atoms,
)
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import valdb
from valdb.structure.lddt import lddt

EQUIVALENT_ATOM_SWAPS = {
    "ASP": {"OD1": "OD2", "OD2": "OD1"},
    "GLU": {"OE1": "OE2", "OE2": "OE1"},
    "ARG": {"NH1": "NH2", "NH2": "NH1"},
    "LEU": {"CD1": "CD2", "CD2": "CD1"},
    "VAL": {"CG1": "CG2", "CG2": "CG1"},
    **{ring: {"CD1": "CD2", "CD2": "CD1", "CE1": "CE2", "CE2": "CE1"} for ring in ("PHE", "TYR")},
}


@pytest.fixture(scope="module")
def native_atoms(examples_directory):
    return read_atoms(examples_directory / "membrane_model.pdb")


@pytest.fixture(scope="module")
def shifted_atoms(examples_directory):
    return read_atoms(examples_directory / "membrane_model_shifted.pdb")


def compute_lddt(model, reference, **options):
    return lddt(build_structure(model), build_structure(reference), **options)


@pytest.mark.parametrize("radius", [10, 15])
def test_lddt_matches_biotite_without_equivalent_atoms(native_atoms, shifted_atoms, radius):
    model, reference = (
        build_structure(
            [atom for atom in atoms if atom.name not in EQUIVALENT_ATOM_SWAPS.get(atom.residue, ())]
        )
        for atoms in (shifted_atoms, native_atoms)
    )
    array = biotite.structure.AtomArray(len(reference.xyz))
    array.coord, array.res_id = reference.xyz, reference.atom_residue
    result = lddt(model, reference, radius)
    for level, value in (("all", result.overall), ("residue", result.residues)):
        expected = biotite.structure.lddt(array, model.xyz, level, inclusion_radius=radius)
        assert value == pytest.approx(expected, abs=1e-3)
    assert result.residues.min() < 0.5


def test_lddt_is_invariant_to_swapping_equivalent_atoms(native_atoms):
    renamed = [
        replace(atom, name=EQUIVALENT_ATOM_SWAPS.get(atom.residue, {}).get(atom.name, atom.name))
        for atom in native_atoms
    ]
    assert compute_lddt(renamed, native_atoms).overall == 1


def test_lddt_penalizes_flipped_amide(native_atoms):
    flip = {"OD1": "ND2", "ND2": "OD1"}
    flipped = [
        replace(atom, name=flip.get(atom.name, atom.name)) if atom.residue == "ASN" else atom
        for atom in native_atoms
    ]
    assert compute_lddt(flipped, native_atoms).overall < 1


def test_lddt_penalizes_missing_atoms_and_residues(native_atoms):
    assert (
        compute_lddt(
            [atom for atom in native_atoms if atom.name in BACKBONE_ATOM_NAMES], native_atoms
        ).overall
        < 0.5
    )
    assert (
        compute_lddt([atom for atom in native_atoms if atom.number < 120], native_atoms).overall
        < 0.6
    )


def test_lddt_is_nan_for_residues_missing_from_reference(native_atoms):
    result = compute_lddt(
        native_atoms, [atom for atom in native_atoms if not 50 <= atom.number < 60]
    )
    assert result.overall == 1
    assert build_structure(native_atoms).number[np.isnan(result.residues)].tolist() == list(
        range(50, 60)
    )


@given(st.integers(10, 200), st.integers(1, 20), st.booleans())
def test_residues_adjacent_to_gap_are_matched_despite_renumbering(
    native_atoms, start, length, is_gap_in_model
):
    remaining_atoms = [atom for atom in native_atoms if not start <= atom.number < start + length]
    renumbered_atoms = [
        replace(atom, number=atom.number - length * (atom.number >= start) + 500)
        for atom in remaining_atoms
    ]
    result = (
        compute_lddt(renumbered_atoms, native_atoms)
        if is_gap_in_model
        else compute_lddt(native_atoms, renumbered_atoms)
    )
    residue_numbers = build_structure(native_atoms).number
    expected = np.flatnonzero((residue_numbers < start) | (residue_numbers >= start + length))
    matched_indices = (
        result.reference_residue
        if is_gap_in_model
        else np.flatnonzero(result.reference_residue >= 0)
    )
    assert matched_indices.tolist() == expected.tolist()


def test_mutated_residue_is_matched_and_has_lowest_lddt(native_atoms):
    mutant = [
        replace(atom, residue="ALA") if atom.number == 11 else atom
        for atom in native_atoms
        if atom.number != 11 or atom.name in (*BACKBONE_ATOM_NAMES, "CB")
    ]
    result = compute_lddt(mutant, native_atoms)
    assert (result.reference_residue >= 0).all()
    assert build_structure(mutant).number[result.residues.argmin()] == 11


@pytest.mark.parametrize("order", ["ABCD", "ACBD", "DCBA"])
def test_oligomer_chains_are_paired_by_position(native_atoms, order):
    center = np.mean([atom.xyz for atom in native_atoms], axis=0)
    subunit = transform_atoms(native_atoms, "A", translation=np.array([20, 0, 0]) - center)
    rotations = Rotation.from_euler("z", [[0], [90], [180], [270]], degrees=True).as_matrix()
    ring = {
        name: transform_atoms(subunit, name, rotation)
        for name, rotation in zip("ABCD", rotations, strict=True)
    }
    model_rotation = Rotation.random(rng=1).as_matrix()
    model = [
        atom
        for name, source in zip("WXYZ", order, strict=True)
        for atom in transform_atoms(ring[source], name, model_rotation, (30, 0, 9))
    ]
    assert compute_lddt(model, [atom for chain in ring.values() for atom in chain]).overall == 1


def test_best_model_chain_is_paired_when_reference_has_fewer_chains(native_atoms, shifted_atoms):
    result = compute_lddt(
        shifted_atoms + transform_atoms(native_atoms, "B", translation=(90, 0, 0)), native_atoms
    )
    assert result.overall == 1
    assert np.isnan(result.residues[: len(result.residues) // 2]).all()


@pytest.fixture(scope="module")
def trimers(native_atoms, shifted_atoms):
    """A trimeric model, and a trimeric reference that lacks residues 100 to 109."""
    gapped = [atom for atom in native_atoms if not 100 <= atom.number < 110]
    return [
        build_structure(
            [
                atom
                for index, name in enumerate("ABC")
                for atom in transform_atoms(atoms, name, translation=(25 * index, 0, 0))
            ]
        )
        for atoms in (shifted_atoms, gapped)
    ]


@pytest.mark.parametrize(
    "split_numbers",
    [(), (60, 150), (110,), range(0, 300, 3)],
    ids=["one chain", "thirds", "at the gap", "tripeptides"],
)
@pytest.mark.parametrize("sides", [[0], [1], [0, 1]], ids=["model", "reference", "both"])
def test_lddt_is_invariant_to_chain_splitting(trimers, split_numbers, sides):
    split_trimers = list(trimers)
    for side in sides:
        trimer = trimers[side]
        is_chain_start = np.isin(trimer.number, split_numbers) | (
            np.diff(trimer.chain, prepend=0) > 0
        )
        chain = np.cumsum(is_chain_start & bool(split_numbers))
        split_trimers[side] = replace(
            trimer, chain=chain, chain_names=tuple(map(str, range(chain[-1] + 1)))
        )
    np.testing.assert_array_equal(lddt(*split_trimers).residues, lddt(*trimers).residues)


def test_unordered_fragments_are_paired_with_source_chains(native_atoms):
    copies = {
        name: transform_atoms(native_atoms, name, translation=(25 * index, 0, 0))
        for index, name in enumerate("AB")
    }
    fragment_sources = zip("UVWXYZ", "ABBAAB", (2, 0, 2, 1, 0, 1), strict=True)
    fragments = [
        replace(atom, chain=name)
        for name, copy, fragment_index in fragment_sources
        for atom in copies[copy]
        if atom.number // 80 == fragment_index
    ]
    dimer = copies["A"] + copies["B"]
    assert compute_lddt(fragments, dimer).overall == compute_lddt(dimer, fragments).overall == 1


@pytest.mark.parametrize("missing_count", [0, 7])
def test_hundreds_of_perturbed_shuffled_copies_are_paired(native_atoms, missing_count):
    peptide = build_structure([atom for atom in native_atoms if atom.number < 35])
    order = np.random.default_rng(0).permutation(200)[missing_count:]
    model, reference = (
        build_tiled_assembly(peptide, order, noise=0.4),
        build_tiled_assembly(peptide, np.arange(200)),
    )
    model = replace(model, xyz=model.xyz @ Rotation.random(rng=1).as_matrix())
    reference_residue = lddt(model, reference).reference_residue
    assert (reference_residue[:: len(peptide)] // len(peptide)).tolist() == order.tolist()


def test_lddt_rejects_different_protein(examples_directory, native_atoms):
    with pytest.raises(valdb.ValdbError, match="same protein"):
        lddt(build_structure(native_atoms), valdb.read(examples_directory / "1dpx.pdb"))
