"""Structure perturbations that generate decoys for training."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from valdb.membrane.bilayer import get_residue_coordinates
from valdb.qmeanbrane.completion import complete_missing_atoms
from valdb.qmeanbrane.dimensions import AMINO_ACID_COUNT, MAX_ROTAMERS
from valdb.qmeanbrane.parameters import RotamerLibrary
from valdb.structure.amino_acids import CA, CB, HAS_ATOM, PRO, SLOT_COUNT, C, N, O
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.geometry import compute_backbone_frames, compute_chi_angles
from valdb.structure.structure import Structure, get_slot_coordinates, replace_atoms

Perturbation = Callable[[Structure, RotamerLibrary, Generator], Structure]
REGISTER_SHIFT_SIZES = (1, 1, 1, 2, 2, 3, 4)

# An α helix with φ = −57° and ψ = −47°: the rotation and the rise per residue, and the cylindrical
# coordinates of N, CA, C and O, in degrees and Å.
_HELIX_TWIST, _HELIX_RISE = 99.66, 1.567
_HELIX_RADIUS, _HELIX_ANGLE, _HELIX_HEIGHT = np.array(
    [[1.521, 2.270, 1.689, 2.014], [-26.35, 0, 27.35, 22.09], [-0.920, 0, 1.063, 2.239]]
)


def sample_segment(
    structure: Structure, rng: Generator, min_length: int, max_length: int
) -> BoolArray:
    """Return a residue mask of one random contiguous segment within a chain."""
    middle, length = rng.integers(len(structure)), rng.integers(min_length, max_length + 1)
    offset = np.arange(len(structure)) - (middle - length // 2)
    in_chain: BoolArray = structure.chain == structure.chain[middle]
    return in_chain & np.isin(offset, range(length))


def sample_residues(structure: Structure, rng: Generator) -> BoolArray:
    """Return a random residue mask: all residues, a scattered subset or one segment."""
    fraction = rng.choice([1, rng.uniform(0.1, 0.6), 0])
    return (
        rng.random(len(structure)) < fraction
        if fraction
        else sample_segment(structure, rng, 10, 40)
    )


def rotate_about_axes(
    xyz: FloatArray, start: FloatArray, end: FloatArray, degrees: FloatArray
) -> FloatArray:
    """Rotate each row of `xyz`, (n, atoms, 3), about its `start`–`end` axis (Rodrigues)."""
    axis = ((end - start) / np.linalg.norm(end - start, axis=1, keepdims=True))[:, None]
    offset, angle = xyz - start[:, None], np.radians(degrees)[:, None, None]
    parallel = axis * (offset * axis).sum(axis=2, keepdims=True)
    perpendicular = (offset - parallel) * np.cos(angle) + np.cross(axis, offset) * np.sin(angle)
    rotated: FloatArray = perpendicular + parallel + start[:, None]
    return rotated


def update_coordinates(structure: Structure, xyz: FloatArray, is_selected: BoolArray) -> Structure:
    """Return `structure` with selected residues at `xyz`, (residues, slots, 3), where finite."""
    new_xyz = xyz[structure.atom_residue, structure.atom_slot]
    is_moved = is_selected[structure.atom_residue, None] & np.isfinite(new_xyz)
    return replace(structure, xyz=np.where(is_moved, new_xyz, structure.xyz))


def truncate_residues(
    structure: Structure, is_selected: BoolArray, last_slot: int = CB
) -> Structure:
    """Return `structure` without the atoms after `last_slot` in the selected residues."""
    xyz = get_slot_coordinates(structure)
    xyz[is_selected & ~structure.lacks_backbone, last_slot + 1 :] = np.nan
    return replace_atoms(structure, xyz)


def split_into_chains(structure: Structure, rng: Generator) -> Structure:
    """Insert up to three random chain boundaries, without moving atoms."""
    is_start = np.diff(structure.chain, prepend=-1) > 0
    is_start[rng.integers(len(structure), size=rng.integers(1, 4))] = True
    chain = np.cumsum(is_start, dtype=structure.chain.dtype) - 1
    names = tuple(map(str, range(is_start.sum())))
    return replace(structure, chain=chain, chain_names=names, assemblies=())


def rebuild_side_chains(
    structure: Structure,
    is_selected: BoolArray,
    library: RotamerLibrary,
    extra_cost: FloatArray | float = 0,
) -> Structure:
    """Rebuild the selected side chains from `library`, according to their `residue_type`."""
    completed = complete_missing_atoms(
        truncate_residues(structure, is_selected, O), library, extra_cost
    )
    xyz = np.where(
        is_selected[:, None, None], get_slot_coordinates(completed), get_slot_coordinates(structure)
    )
    xyz[~HAS_ATOM[structure.residue_type]] = np.nan
    return replace_atoms(structure, xyz)


def shift_register(
    structure: Structure, is_selected: BoolArray, shift: int, library: RotamerLibrary
) -> tuple[Structure, IntArray]:
    """Give each selected row the residue type `shift` rows later, on the same backbone.

    Return the new structure, and each original residue's new row or -1.
    """
    rows = np.flatnonzero(is_selected)
    rows = rows[(rows + shift >= 0) & (rows + shift < len(structure))]
    types, new_rows = structure.residue_type.copy(), np.arange(len(structure))
    types[rows], new_rows[rows] = types[rows + shift], -1
    new_rows[rows + shift] = rows
    return rebuild_side_chains(
        replace(structure, residue_type=types), is_selected, library
    ), new_rows


def build_straight_helix(structure: Structure, library: RotamerLibrary) -> Structure:
    """Return the residues of `structure` as one α helix along z, from z = 0, with no assembly."""
    rows = np.arange(len(structure))[:, None]
    angle = np.radians(_HELIX_ANGLE + _HELIX_TWIST * rows)
    xyz = np.full((len(structure), SLOT_COUNT, 3), np.nan)
    xyz[:, [N, CA, C, O]] = np.dstack(
        [
            _HELIX_RADIUS * np.cos(angle),
            _HELIX_RADIUS * np.sin(angle),
            _HELIX_HEIGHT + _HELIX_RISE * rows,
        ]
    )
    return complete_missing_atoms(replace(replace_atoms(structure, xyz), assemblies=()), library)


def add_coordinate_noise(structure: Structure, _: RotamerLibrary, rng: Generator) -> Structure:
    noise = rng.normal(0, 0.03 * 15 ** rng.random(), (len(structure), SLOT_COUNT, 3))
    return update_coordinates(
        structure, get_slot_coordinates(structure) + noise, sample_residues(structure, rng)
    )


def scale_coordinates(structure: Structure, _: RotamerLibrary, rng: Generator) -> Structure:
    center = structure.xyz.mean(axis=0)
    factor = 1 + rng.choice([-1, -1, 1]) * rng.uniform(0.01, 0.05)
    return replace(structure, xyz=center + factor * (structure.xyz - center))


def scale_residue_centers(structure: Structure, _: RotamerLibrary, rng: Generator) -> Structure:
    """Translate residues as rigid bodies toward or away from the centroid."""
    centers = get_residue_coordinates(structure)
    step = rng.choice([-1, -1, 1]) * rng.uniform(0.01, 0.06) * (centers - centers.mean(0))
    return replace(structure, xyz=structure.xyz + step[structure.atom_residue])


def apply_smooth_deformation(structure: Structure, _: RotamerLibrary, rng: Generator) -> Structure:
    """Displace atoms by a sum of sine waves with wavelengths of about 20 to 60 Å."""
    waves = rng.normal(0, rng.uniform(0.06, 0.16), (3, 8))
    field = np.sin(structure.xyz @ waves + rng.uniform(0, 7, 8)) @ rng.normal(size=(8, 3))
    return replace(structure, xyz=structure.xyz + rng.uniform(0.2, 1.2) * field / 3.5)


def translate_segment(structure: Structure, _: RotamerLibrary, rng: Generator) -> Structure:
    """Translate a random segment, tapering the displacement over the flanking residues."""
    weight = np.convolve(sample_segment(structure, rng, 8, 30), np.hanning(11) / 5)[5:-5]
    step = rng.normal(0, rng.uniform(0.5, 2), 3)
    return replace(structure, xyz=structure.xyz + weight[structure.atom_residue, None] * step)


def perturb_chi1(structure: Structure, _: RotamerLibrary, rng: Generator) -> Structure:
    """Set χ1 of random residues to the nearest eclipsed angle or to a uniform random angle."""
    xyz, chi = get_slot_coordinates(structure), compute_chi_angles(structure)[:, 0]
    eclipsed = 120 * np.round(chi / 120)
    target = eclipsed if rng.random() < 0.5 else rng.uniform(0, 360, len(chi))
    xyz[:, CB:] = rotate_about_axes(xyz[:, CB:], xyz[:, CA], xyz[:, CB], target - chi)
    return update_coordinates(
        structure, xyz, sample_residues(structure, rng) & (structure.residue_type != PRO)
    )


def resample_rotamers(structure: Structure, library: RotamerLibrary, rng: Generator) -> Structure:
    """Rebuild random side chains, with zero to dominant noise in the rotamer costs."""
    random_cost = rng.exponential(rng.choice([0, 3, 30]), (len(structure), MAX_ROTAMERS))
    is_complete = ~structure.missing_atoms.any(axis=1) & (structure.residue_type < AMINO_ACID_COUNT)
    return rebuild_side_chains(
        structure,
        sample_residues(structure, rng) & is_complete,
        library,
        np.minimum(random_cost, 90),
    )


def invert_chirality(structure: Structure, _: RotamerLibrary, rng: Generator) -> Structure:
    """Reflect random side chains in the plane of N, CA and C."""
    xyz = get_slot_coordinates(structure)
    normal = np.cross(xyz[:, N] - xyz[:, CA], xyz[:, C] - xyz[:, CA])
    normal = (normal / np.linalg.norm(normal, axis=1, keepdims=True))[:, None]
    xyz[:, CB:] -= 2 * normal * ((xyz[:, CB:] - xyz[:, [CA]]) * normal).sum(axis=2, keepdims=True)
    return update_coordinates(structure, xyz, sample_residues(structure, rng))


def flip_peptides(structure: Structure, _: RotamerLibrary, rng: Generator) -> Structure:
    """Rotate random peptide planes about their CA–CA axes."""
    xyz = get_slot_coordinates(structure)
    rows = np.flatnonzero(sample_residues(structure, rng) & structure.bonded_to_next)[
        :: rng.integers(1, 6)
    ]
    degrees = rng.normal(0, rng.choice([15, 40, 180]), len(rows))
    plane = np.stack([xyz[rows, C], xyz[rows, O], xyz[rows + 1, N]], axis=1)
    plane = rotate_about_axes(plane, xyz[rows, CA], xyz[rows + 1, CA], degrees)
    xyz[rows, C], xyz[rows, O], xyz[rows + 1, N] = plane.swapaxes(0, 1)
    return update_coordinates(structure, xyz, np.ones(len(structure), bool))


def rotate_residues(structure: Structure, _: RotamerLibrary, rng: Generator) -> Structure:
    """Rotate random residues as rigid bodies about CA by small angles."""
    axis = np.einsum(
        "ni,nij->nj", rng.normal(size=(len(structure), 3)), compute_backbone_frames(structure)
    )
    degrees = rng.normal(0, rng.uniform(3, 15), len(structure))
    with np.errstate(invalid="ignore"):  # a residue without a backbone frame has a NaN axis
        xyz = rotate_about_axes(
            get_slot_coordinates(structure), structure.ca, structure.ca + axis, degrees
        )
    return update_coordinates(structure, xyz, sample_residues(structure, rng))


PERTURBATIONS: tuple[Perturbation, ...] = (
    *(
        add_coordinate_noise,
        scale_coordinates,
        scale_residue_centers,
        apply_smooth_deformation,
        translate_segment,
    ),
    *(perturb_chi1, resample_rotamers, invert_chirality, flip_peptides, rotate_residues),
)
