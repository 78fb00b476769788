"""Dimers, their docking decoys, and the true lDDT of an interface."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from valdb.membrane.bilayer import get_residue_coordinates
from valdb.qmeanbrane.interfaces import find_interchain_pairs
from valdb.qmeanbrane.parameters import RotamerLibrary
from valdb.structure.amino_acids import CB, UNK
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.geometry import normalize_vectors
from valdb.structure.lddt import DISTANCE_THRESHOLDS, INCLUSION_RADIUS
from valdb.structure.structure import Structure, get_slot_coordinates
from valdb.training.dataset import TrainingProtein
from valdb.training.perturbations import rebuild_side_chains

Pose = Callable[[Structure, RotamerLibrary, Generator], Structure]
"""A function that moves the second chain of a dimer."""

EXPERIMENTAL_INTERFACE_LDDT = 0.9  # assumed, as an experimental structure has no reference
_MIN_PARTNER_RESIDUES = 8
_MAX_DIMER_RESIDUES = 1000  # for speed
_CONTACT_DISTANCE = 10.0  # Å between CA atoms
_MIN_CONTACT_COUNT = 20
_TRIAL_COUNTS = (1, 1, 4, 16)  # random poses, of which the one with the most contacts is kept


def sample_dimers(protein: TrainingProtein, count: int) -> list[TrainingProtein]:
    """Return up to `count` pairs of chains of `protein`, drawn in proportion to their contacts.

    Each pair has a training chain, and a different pair of sequences. In a model, both chains
    must have a reference.
    """
    structure, rng = protein.structure, protein.create_generator()
    centers = get_residue_coordinates(structure)
    contacts = structure.chain[find_interchain_pairs(centers, structure.chain, _CONTACT_DISTANCE)]
    pairs, contact_counts = np.unique(contacts.T, axis=0, return_counts=True)
    training_chains = structure.chain[np.concatenate(list(protein.chains.values()))]
    is_assessable = ~structure.lacks_backbone & (structure.residue_type != UNK)
    if protein.lddt is not None:
        is_assessable &= np.isfinite(protein.lddt)
    is_usable = (
        (contact_counts >= _MIN_CONTACT_COUNT)
        & np.isin(pairs, training_chains).any(axis=1)
        & (np.bincount(structure.chain, is_assessable)[pairs].min(axis=1) >= _MIN_PARTNER_RESIDUES)
        & (np.bincount(structure.chain)[pairs].sum(axis=1) <= _MAX_DIMER_RESIDUES)
    )
    order = np.argsort(rng.exponential(size=is_usable.sum()) / contact_counts[is_usable])
    pair_by_sequences = {
        frozenset(structure.sequences[chain] for chain in pair): pair
        for pair in pairs[is_usable][order]
    }
    return [_extract_dimer(protein, pair) for pair in list(pair_by_sequences.values())[:count]]


def compute_interface_target(dimer: TrainingProtein, pose: Structure) -> float:
    """Return the interface lDDT of `pose`, against the reference of `dimer` or `dimer` itself."""
    if dimer.reference_xyz is not None:
        return compute_interface_lddt(pose, dimer.reference_xyz)
    reference_xyz = get_slot_coordinates(dimer.structure)
    return EXPERIMENTAL_INTERFACE_LDDT * compute_interface_lddt(pose, reference_xyz)


def compute_interface_lddt(dimer: Structure, reference_xyz: FloatArray) -> float:
    """Return the lDDT of the distances between the chains of `dimer`; 0 if there are none.

    `reference_xyz` is (residues, slots, 3), with NaN for a missing atom.
    """
    model_xyz = get_slot_coordinates(dimer)
    is_shared = np.isfinite(model_xyz[..., 0] + reference_xyz[..., 0])
    chain = dimer.chain[np.nonzero(is_shared)[0]]
    first, second = find_interchain_pairs(reference_xyz[is_shared], chain, INCLUSION_RADIUS)
    model_distance, reference_distance = (
        np.linalg.norm(xyz.take(first, axis=0) - xyz.take(second, axis=0), axis=1)
        for xyz in (model_xyz[is_shared], reference_xyz[is_shared])
    )
    is_preserved = np.abs(model_distance - reference_distance) < np.c_[list(DISTANCE_THRESHOLDS)]
    return float(is_preserved.sum() / max(is_preserved.size, 1))


def repack_interface(dimer: Structure, library: RotamerLibrary, _: Generator) -> Structure:
    """Rebuild the side chains of the residues that are in contact with the other chain."""
    return rebuild_side_chains(dimer, mask_interface_residues(dimer, _CONTACT_DISTANCE), library)


def separate_chains(dimer: Structure, _: RotamerLibrary, rng: Generator) -> Structure:
    """Move the second chain away from the first by 1 to 60 Å."""
    fixed, moving = _split_coordinates(dimer)
    step = 60 ** rng.random() * normalize_vectors(moving.mean(axis=0) - fixed.mean(axis=0))
    return replace(dimer, xyz=np.vstack([fixed, moving + step]))


def displace_chain(dimer: Structure, library: RotamerLibrary, rng: Generator) -> Structure:
    """Move the second chain by about 0.3 to 5 Å and 1° to 20°, and maybe repack the interface."""
    fixed, moving = _split_coordinates(dimer)
    center = get_residue_coordinates(dimer)[mask_interface_residues(dimer, _CONTACT_DISTANCE)].mean(
        axis=0
    )
    sigma = 0.2 * 15 ** rng.random()
    rotation = Rotation.from_rotvec(rng.normal(0, 4 * sigma, 3), degrees=True)
    moved = rotation.apply(moving - center) + center + rng.normal(0, sigma, 3)
    decoy = replace(dimer, xyz=np.vstack([fixed, moved]))
    return repack_interface(decoy, library, rng) if rng.random() < 0.5 else decoy


def rotate_chain(dimer: Structure, library: RotamerLibrary, rng: Generator) -> Structure:
    """Rotate the second chain about the line between the centroids, and restore contact."""
    fixed, moving = _split_coordinates(dimer)
    axis = normalize_vectors(moving.mean(axis=0) - fixed.mean(axis=0))
    rotation = Rotation.from_rotvec(rng.uniform(20, 340) * axis, degrees=True)
    return _dock_chain(dimer, [(rotation, axis)], library, rng)


def dock_elsewhere(dimer: Structure, library: RotamerLibrary, rng: Generator) -> Structure:
    """Dock the second chain in a random orientation, from a random direction."""
    trials = [
        (Rotation.random(rng=rng), normalize_vectors(rng.normal(size=3)))
        for _ in range(rng.choice(_TRIAL_COUNTS))
    ]
    return _dock_chain(dimer, trials, library, rng)


def mask_interface_residues(dimer: Structure, distance: float) -> BoolArray:
    """Return a mask of the residues with a CA atom of the other chain within `distance` Å."""
    pairs = find_interchain_pairs(get_residue_coordinates(dimer), dimer.chain, distance)
    return np.bincount(pairs.ravel(), minlength=len(dimer)) > 0


WRONG_POSES: tuple[Pose, ...] = (separate_chains, displace_chain, rotate_chain, dock_elsewhere)


def _extract_dimer(protein: TrainingProtein, pair: IntArray) -> TrainingProtein:
    """Return the chains `pair` of `protein`, renumbered as chains 0 and 1."""
    selected = protein.select_residues(np.isin(protein.structure.chain, pair))
    chain = selected.structure.chain
    structure = replace(
        selected.structure, chain=(chain == pair[1]).astype(chain.dtype), chain_names=("A", "B")
    )
    return replace(selected, name=f"{protein.name}/{pair[0]}-{pair[1]}", structure=structure)


def _dock_chain(
    dimer: Structure,
    trials: list[tuple[Rotation, FloatArray]],
    library: RotamerLibrary,
    rng: Generator,
) -> Structure:
    """Return the pose with the most contacts among `trials`, each a rotation and a direction.

    The chains approach either until any atoms touch, or until their Cβ atoms do. Their side
    chains then overlap, and are usually repacked.
    """
    is_close = rng.random() < 0.6
    probes = dimer.atom_slot == CB if is_close else np.ones(len(dimer.xyz), bool)
    min_distance = rng.uniform(3.5, 5.5) if is_close else rng.uniform(2, 3.6)
    fixed, moving = _split_coordinates(dimer)
    moving = moving - moving.mean(axis=0) + fixed.mean(axis=0)
    fixed_probes, is_moving_probe = fixed[probes[: len(fixed)]], probes[len(fixed) :]
    poses = []
    for rotation, direction in trials if is_close else trials[:2]:
        moved = rotation.apply(moving - fixed.mean(axis=0)) + fixed.mean(axis=0)
        step = _find_contact_step(fixed_probes, moved[is_moving_probe], direction, min_distance)
        poses.append(replace(dimer, xyz=np.vstack([fixed, moved + step * direction])))
    decoy = max(poses, key=lambda pose: mask_interface_residues(pose, _CONTACT_DISTANCE).sum())
    return repack_interface(decoy, library, rng) if is_close and rng.random() < 0.75 else decoy


def _find_contact_step(
    fixed: FloatArray, moving: FloatArray, direction: FloatArray, min_distance: float
) -> float:
    """Return the step along `direction` beyond which `moving` stays `min_distance` from `fixed`."""
    projection = np.eye(3) - np.outer(direction, direction)
    fixed_tree, moving_tree = KDTree(fixed @ projection), KDTree(moving @ projection)
    pairs = fixed_tree.sparse_distance_matrix(moving_tree, min_distance, output_type="ndarray")
    height = (fixed @ direction)[pairs["i"]] - (moving @ direction)[pairs["j"]]
    return float(np.max(height + np.sqrt(min_distance**2 - pairs["v"] ** 2), initial=0))


def _split_coordinates(dimer: Structure) -> list[FloatArray]:
    return np.split(dimer.xyz, [np.searchsorted(dimer.chain[dimer.atom_residue], 1)])
