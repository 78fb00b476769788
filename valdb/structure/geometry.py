"""Torsion angles, backbone frames, rigid superposition, and evenly spaced points on a sphere."""

from typing import NamedTuple

import numpy as np

from valdb.structure.amino_acids import RESIDUE_ATOMS, SIDE_CHAIN_ATOMS, C, N
from valdb.structure.arrays import FloatArray
from valdb.structure.structure import Structure, cache_per_structure

MAX_CHI_COUNT = 4
# Each χ is the torsion about the next bond of this path, which always takes the first branch.
_CHI_BRANCH_ATOMS = ("CG", "CG1", "OG", "OG1", "SG"), ("CD", "CD1", "OD1", "ND1", "SD")
_CHI_TERMINAL_ATOMS = {
    "ARG": ("NE", "CZ"),
    "GLN": ("OE1",),
    "GLU": ("OE1",),
    "LYS": ("CE", "NZ"),
    "MET": ("CE",),
}
_CHI_SLOT_LISTS = [
    [
        atoms.index(atom)
        for atom in ("N", "CA", "CB", *_CHI_BRANCH_ATOMS[0], *_CHI_BRANCH_ATOMS[1])
        if atom in atoms
    ]
    + [atoms.index(atom) for atom in _CHI_TERMINAL_ATOMS.get(name, ())]
    for name, atoms in zip(SIDE_CHAIN_ATOMS, RESIDUE_ATOMS, strict=True)
]
CHI_COUNT = np.array([max(len(path) - 3, 0) for path in _CHI_SLOT_LISTS])
"""(types,): the number of χ angles."""
CHI_SLOTS = np.array([path + [N] * (MAX_CHI_COUNT + 3 - len(path)) for path in _CHI_SLOT_LISTS])
"""(types, 7): χ1 is the torsion of the first four slots, χ2 of the four from the second on."""

# An ideal Cβ in the frame of N, CA and C (Yang et al. 2020).
_IDEAL_CBETA_COEFFICIENTS = (-0.58273431, 0.56802827, -0.54067466)
_MIN_VECTOR_LENGTH = 1e-6
_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))


def compute_cross_product(a: FloatArray, b: FloatArray) -> FloatArray:
    """Return the cross products of the (n, 3) arrays `a` and `b`.

    For a small protein, `np.cross` spends most of its time checking its arguments.
    """
    (ax, ay, az), (bx, by, bz) = a.T, b.T
    return np.column_stack([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx])


def compute_lengths(vectors: FloatArray) -> FloatArray:
    """Return the lengths of the (..., 3) `vectors`, several times faster than `np.linalg.norm`."""
    lengths: FloatArray = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    return lengths


def normalize_vectors(vectors: FloatArray) -> FloatArray:
    """Return the (..., 3) `vectors` at unit length. A zero vector stays zero."""
    return vectors / np.maximum(compute_lengths(vectors), _MIN_VECTOR_LENGTH)[..., None]


def compute_dihedral(a: FloatArray, b: FloatArray, c: FloatArray, d: FloatArray) -> FloatArray:
    """Return the torsion angles about `b`-`c` in degrees (-180 to 180), for (n, 3) points."""
    first_bond, axis, last_bond = b - a, c - b, d - c
    first_normal, last_normal = (
        compute_cross_product(first_bond, axis),
        compute_cross_product(axis, last_bond),
    )
    sine = np.einsum("ij,ij->i", first_bond, last_normal) * compute_lengths(axis)
    angle: FloatArray = np.degrees(
        np.arctan2(sine, np.einsum("ij,ij->i", first_normal, last_normal))
    )
    return angle


@cache_per_structure
def compute_phi_psi(structure: Structure) -> tuple[FloatArray, FloatArray]:
    """Return φ and ψ of each residue in degrees (-180 to 180); NaN at a terminus or break."""
    n, ca, c = structure.get_coordinates(N), structure.ca, structure.get_coordinates(C)
    phi = compute_dihedral(np.roll(c, 1, axis=0), n, ca, c)
    psi = compute_dihedral(n, ca, c, np.roll(n, -1, axis=0))
    return (
        np.where(structure.bonded_to_previous, phi, np.nan),
        np.where(structure.bonded_to_next, psi, np.nan),
    )


@cache_per_structure
def compute_omega(structure: Structure) -> FloatArray:
    """Return ω of each residue's preceding peptide bond in degrees; NaN if there is no bond."""
    ca, c, n = structure.ca, structure.get_coordinates(C), structure.get_coordinates(N)
    angles = np.full(len(structure), np.nan)
    angles[1:] = compute_dihedral(ca[:-1], c[:-1], n[1:], ca[1:])
    angles[~structure.bonded_to_previous] = np.nan
    return angles


@cache_per_structure
def compute_chi_angles(structure: Structure) -> FloatArray:
    """Return (residues, 4): χ1 to χ4 in degrees (-180 to 180); NaN if an atom is missing."""
    types = structure.residue_type
    residue_index, chi_index = np.nonzero(np.arange(MAX_CHI_COUNT) < CHI_COUNT[types, None])
    slots = CHI_SLOTS[types[residue_index], chi_index + np.arange(4)[:, None]]
    rows = structure.atom_index[residue_index, slots]
    angles = compute_dihedral(*structure.xyz.take(rows, axis=0))
    chi = np.full((len(structure), MAX_CHI_COUNT), np.nan)
    chi[residue_index, chi_index] = np.where(rows.min(axis=0) >= 0, angles, np.nan)
    return chi


@cache_per_structure
def compute_ideal_cbeta(structure: Structure) -> FloatArray:
    """Return (residues, 3) ideal Cβ coordinates from N, CA and C; NaN if one is missing."""
    ca = structure.ca
    b, c = ca - structure.get_coordinates(N), structure.get_coordinates(C) - ca
    normal_weight, b_weight, c_weight = _IDEAL_CBETA_COEFFICIENTS
    cbeta: FloatArray = ca + normal_weight * np.cross(b, c) + b_weight * b + c_weight * c
    return cbeta


@cache_per_structure
def compute_backbone_frames(structure: Structure) -> FloatArray:
    """Return (residues, 3, 3) local axes as rows, the first from CA to the ideal Cβ.

    Features in these frames do not depend on the model's orientation. The axes are zero where the
    backbone is incomplete.
    """
    cbeta_axis = compute_ideal_cbeta(structure) - structure.ca
    normal_axis = np.cross(cbeta_axis, structure.get_coordinates(N) - structure.ca)
    axes = np.stack([cbeta_axis, normal_axis, np.cross(cbeta_axis, normal_axis)], axis=1)
    return normalize_vectors(np.nan_to_num(axes))


class RigidTransform(NamedTuple):
    """A rotation followed by a translation. Leading axes hold a batch of transforms."""

    rotation: FloatArray  # (..., 3, 3)
    translation: FloatArray  # (..., 3), Å

    def apply(self, points: FloatArray) -> FloatArray:
        """Return the transformed `points`, of shape (..., points, 3)."""
        return points @ self.rotation.mT + self.translation[..., None, :]

    def invert(self) -> "RigidTransform":
        """Return the inverse transform."""
        translation = -self.translation[..., None, :] @ self.rotation
        return RigidTransform(self.rotation.mT, translation[..., 0, :])


def superpose_points(
    moving: FloatArray, fixed: FloatArray, weights: FloatArray | float = 1.0
) -> RigidTransform:
    """Return the least-squares transform of `moving` onto `fixed` (Kabsch 1976).

    The points are (..., points, 3) and `weights` is (..., points, 1). Pairs with a NaN are ignored.
    If no pair remains, return the identity.
    """
    is_present = np.isfinite(moving + fixed).all(axis=-1, keepdims=True)
    if not is_present.any():
        return RigidTransform(np.eye(3), np.zeros(3))
    pair_weights = is_present * weights
    moving, fixed = np.where(is_present, moving, 0.0), np.where(is_present, fixed, 0.0)
    moving_center, fixed_center = (
        (points * pair_weights).sum(-2, keepdims=True) / pair_weights.sum(-2, keepdims=True)
        for points in (moving, fixed)
    )
    u, _, vt = np.linalg.svd(((fixed - fixed_center) * pair_weights).mT @ (moving - moving_center))
    u[..., 2] *= np.sign(np.linalg.det(u @ vt))[..., None]  # excludes a reflection
    rotation = u @ vt
    return RigidTransform(rotation, (fixed_center - moving_center @ rotation.mT)[..., 0, :])


def generate_sphere_points(count: int) -> FloatArray:
    """Return (count, 3) unit vectors on a Fibonacci spiral; the first half has z > 0."""
    index = np.arange(count)
    z = 1 - (2 * index + 1) / count
    radius, azimuth = np.sqrt(1 - z * z), index * _GOLDEN_ANGLE
    return np.column_stack([radius * np.cos(azimuth), radius * np.sin(azimuth), z])
