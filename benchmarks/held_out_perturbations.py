"""Perturbations excluded from training, with the signature of `training.perturbations`."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from valdb.structure.amino_acids import CA, CB, GAMMA, PRO, RESIDUE_TYPES, C, O
from valdb.structure.structure import get_slot_coordinates
from valdb.training.perturbations import (
    rebuild_side_chains,
    rotate_about_axes,
    sample_residues,
    sample_segment,
    update_coordinates,
)


def compress_along_axis(structure, _, rng):
    axis = Rotation.random(rng=rng).apply([1, 0, 0])
    height = (structure.xyz - structure.xyz.mean(axis=0)) @ axis
    return replace(structure, xyz=structure.xyz - rng.uniform(0.03, 0.1) * np.outer(height, axis))


def rotate_chi2(structure, _, rng):
    xyz = get_slot_coordinates(structure)
    degrees = rng.choice([60, 120, 240], len(xyz))
    xyz[:, GAMMA:] = rotate_about_axes(xyz[:, GAMMA:], xyz[:, CB], xyz[:, GAMMA], degrees)
    is_branched = np.isin(
        structure.residue_type, [RESIDUE_TYPES.index(name) for name in ("ILE", "THR", "VAL", "PRO")]
    )
    return update_coordinates(structure, xyz, sample_residues(structure, rng) & ~is_branched)


def rotate_segment(structure, _, rng):
    """Rotate a random segment about the axis through its ends, like a misoriented helix."""
    is_selected = sample_segment(structure, rng, 8, 20) & ~structure.lacks_backbone
    start, end = structure.ca[np.flatnonzero(is_selected)[[0, -1]], None]
    xyz = rotate_about_axes(get_slot_coordinates(structure), start, end, rng.uniform(20, 90, 1))
    return update_coordinates(structure, xyz, is_selected)


def shuffle_sequence(structure, library, rng):
    is_selected, residue_types = (
        sample_segment(structure, rng, 8, 30),
        structure.residue_type.copy(),
    )
    residue_types[is_selected] = rng.permutation(residue_types[is_selected])
    return rebuild_side_chains(replace(structure, residue_type=residue_types), is_selected, library)


def mirror_coordinates(structure, _, rng):
    return replace(structure, xyz=structure.xyz * [-1, 1, 1], assemblies=())


def round_coordinates(structure, _, rng):
    step = rng.choice([0.25, 0.5])
    return replace(structure, xyz=step * np.round(structure.xyz / step))


def rotate_about_hinge(structure, _, rng):
    """Rotate the residues that follow a random CA-C bond in its chain about that bond."""
    pivot = rng.choice(np.flatnonzero(structure.bonded_to_next & ~structure.lacks_backbone))
    is_after_pivot = (np.arange(len(structure)) > pivot) & (
        structure.chain == structure.chain[pivot]
    )
    xyz = get_slot_coordinates(structure)
    xyz = rotate_about_axes(xyz, xyz[[pivot], CA], xyz[[pivot], C], rng.uniform(10, 40, 1))
    return update_coordinates(structure, xyz, is_after_pivot)


def shrink_side_chains(structure, _, rng):
    xyz = get_slot_coordinates(structure)
    xyz[:, CB:] += rng.uniform(0.05, 0.2) * (xyz[:, [CA]] - xyz[:, CB:])
    return update_coordinates(
        structure, xyz, sample_residues(structure, rng) & (structure.residue_type != PRO)
    )


def flip_carbonyls(structure, _, rng):
    xyz = get_slot_coordinates(structure)
    xyz[:, [O]] = rotate_about_axes(xyz[:, [O]], xyz[:, CA], xyz[:, C], np.full(len(xyz), 180))
    return update_coordinates(
        structure, xyz, sample_residues(structure, rng) & (rng.random(len(xyz)) < 0.3)
    )


HELD_OUT_PERTURBATIONS = (
    *(compress_along_axis, rotate_chi2, rotate_segment, shuffle_sequence),
    *(
        mirror_coordinates,
        round_coordinates,
        rotate_about_hinge,
        shrink_side_chains,
        flip_carbonyls,
    ),
)
