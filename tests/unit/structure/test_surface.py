"""Accessible surface, compared with freesasa and with geometry."""

from dataclasses import replace

import numpy as np
import pytest
from reference_implementations import compute_freesasa_areas
from structure_edits import (
    apply_random_rigid_motion,
    build_translated_copies,
    reverse_chain_order,
)

from valdb.structure.amino_acids import O
from valdb.structure.surface import compute_accessible_surface


def test_residue_areas_match_freesasa(protein):
    pytest.importorskip("freesasa")
    areas, expected = (
        compute_accessible_surface(protein).residue_area,
        compute_freesasa_areas(protein),
    )
    assert np.corrcoef(areas, expected)[0, 1] > 0.99
    assert areas.sum() == pytest.approx(expected.sum(), rel=0.03)


def test_isolated_atom_has_full_sphere_area(lysozyme):
    expanded = replace(lysozyme, xyz=lysozyme.xyz * 100)
    area = compute_accessible_surface(expanded).area[lysozyme.atom_slot == O]
    assert area == pytest.approx(4 * np.pi * 2.8**2)


def test_areas_are_invariant_to_rigid_motion_and_chain_order(lysozyme):
    dimer = build_translated_copies(lysozyme, [[0, 0, 0], [28, 0, 0]])
    area = compute_accessible_surface(dimer).residue_area
    assert area.sum() < 2 * compute_accessible_surface(lysozyme).area.sum() - 50
    reordered = reverse_chain_order(apply_random_rigid_motion(dimer, 1))
    assert compute_accessible_surface(reordered.structure).residue_area == pytest.approx(
        area[reordered.source_residue], abs=0.01
    )


def test_outward_directions_point_away_from_centroid(lysozyme):
    surface = compute_accessible_surface(lysozyme)
    radial = lysozyme.xyz - lysozyme.xyz.mean(axis=0)
    is_outward = np.einsum("ij,ij->i", surface.outward_direction, radial) > 0
    assert np.average(is_outward, weights=surface.area) > 0.85
