"""Pair the copies of a chain in a model with those in a reference, by their coordinates."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from valdb.errors import ValdbError
from valdb.structure.arrays import FloatArray, IntArray
from valdb.structure.geometry import RigidTransform, superpose_points
from valdb.structure.structure import Structure

REFERENCE, MODEL = range(2)

_MAX_EXHAUSTIVE_COPIES = 24  # up to this count, every superposition and chain pair is tested
_MAX_POSES, _NEAREST_CHAIN_COUNT = 4, 4  # the limits for more copies
_SAMPLES_PER_SHELL = 8  # CA atoms from each shell around the superposed chain
_MAX_MATCH_DISTANCE = 8.0  # Å
_MAX_SHARED_FRACTION = 0.2  # of a match's residues, which other matches may have paired


class ChainMatch(NamedTuple):
    """An alignment shared by every pair of a set of reference chains and a set of model chains."""

    pairs: IntArray  # (pairs, 2), counted from each chain's first residue
    starts: tuple[IntArray, IntArray]  # the chains' first residues, in the reference and the model


def iter_chain_pairings(
    matches: list[ChainMatch], model: Structure, reference: Structure
) -> Iterator[IntArray]:
    """Yield mappings, each the `model` index (or -1) of every `reference` residue.

    Each superposition of a model chain on a reference chain gives one mapping, in which the other
    chains are paired by distance. Different parts of a chain may have different partners.
    """
    structures = reference, model
    if all(len(starts) == 1 for match in matches for starts in match.starts):
        pairs = np.concatenate([match.pairs + np.concatenate(match.starts) for match in matches])
        if all(np.bincount(residues).max() == 1 for residues in pairs.T):
            partner = np.full(len(reference), -1)
            partner[pairs[:, REFERENCE]] = pairs[:, MODEL]
            yield partner
            return
    centers = [
        [
            _compute_chain_centers(match, side, structure)
            for side, structure in enumerate(structures)
        ]
        for match in matches
    ]
    anchor_side, anchors = _find_anchor_pairs(matches, structures)
    points = [np.stack([reference.ca[pairs[:, 0]], model.ca[pairs[:, 1]]]) for pairs in anchors]
    points = [paired_ca[:, np.isfinite(paired_ca).all(axis=(0, 2))] for paired_ca in points]
    poses = [
        (pairs, superpose_points(paired_ca[MODEL], paired_ca[REFERENCE]))
        for pairs, paired_ca in zip(anchors, points, strict=True)
        if paired_ca.size
    ]
    if not poses:
        raise ValdbError(
            "its chains cannot be paired without CA atoms. Include the backbone atoms."
        )
    if len(poses) > _MAX_EXHAUSTIVE_COPIES:
        poses = _select_best_poses(poses, structures, anchor_side)
    for anchor, pose in poses:
        pairing = _PairingBuilder(len(reference), len(model))
        pairing.try_add(anchor)
        pairing.add_nearest(matches, centers, pose)
        pairing.add_remaining(matches)
        yield pairing.partner


def _compute_chain_centers(match: ChainMatch, side: int, structure: Structure) -> FloatArray:
    """Return the (chains, 3) centroids of the CA atoms that `match` aligns on `side`."""
    ca = structure.ca[match.starts[side][:, None] + match.pairs[:, side]]
    centers: FloatArray = np.nansum(ca, axis=1) / np.isfinite(ca).sum(axis=1).clip(1)
    return centers


def _find_anchor_pairs(
    matches: list[ChainMatch], structures: tuple[Structure, Structure]
) -> tuple[int, list[IntArray]]:
    """Return the anchor chain's side, and its residue pairs with each candidate partner.

    The anchor is a chain of the longest match, on the side with fewer copies, where every chain is
    certain to have a partner.
    """
    longest_match = max(matches, key=lambda match: len(match.pairs))
    options = []
    for anchor_side, other_side in ((REFERENCE, MODEL), (MODEL, REFERENCE)):
        start = longest_match.starts[anchor_side][0]
        is_anchor = np.zeros(len(structures[anchor_side]), bool)
        is_anchor[start + longest_match.pairs[:, anchor_side]] = True
        candidates = [
            match.pairs + ((start, partner) if anchor_side == REFERENCE else (partner, start))
            for match in matches
            if start in match.starts[anchor_side]
            and is_anchor[start + match.pairs[:, anchor_side]].mean() > _MAX_SHARED_FRACTION
            for partner in match.starts[other_side]
        ]
        options.append((anchor_side, sorted(candidates, key=lambda pairs: pairs[0, other_side])))
    return max(options, key=lambda option: len(option[1]))


def _select_best_poses(
    poses: list[tuple[IntArray, RigidTransform]],
    structures: tuple[Structure, Structure],
    anchor_side: int,
) -> list[tuple[IntArray, RigidTransform]]:
    """Return the best `poses`, refitted to and scored on CA samples from shells of doubling size.

    One small chain determines the rotation too imprecisely to pair distant chains.
    """
    from scipy.spatial import KDTree

    anchor_side_points, other_side_points = (
        _encode_ca_with_type(structures[side]) for side in (anchor_side, 1 - anchor_side)
    )
    tree = KDTree(other_side_points)
    anchor = poses[0][0][:, anchor_side]
    center = np.nanmean(structures[anchor_side].ca[anchor], axis=0)
    anchor_side_points = anchor_side_points[
        np.argsort(np.linalg.norm(anchor_side_points[:, :3] - center, axis=1))
    ]
    pose = RigidTransform(*map(np.stack, zip(*(pose for _, pose in poses), strict=True)))
    pose = pose.invert() if anchor_side == REFERENCE else pose
    shell_count = np.ceil(np.log2(len(anchor_side_points) / len(anchor))).clip(0) + 1
    ranks = (
        np.geomspace(
            max(len(anchor) / 2, 1), len(anchor_side_points), int(shell_count) * _SAMPLES_PER_SHELL
        ).astype(int)
        - 1
    )
    for end in range(_SAMPLES_PER_SHELL, len(ranks) + 1, _SAMPLES_PER_SHELL):
        sample = anchor_side_points[ranks[:end]]
        moved = np.tile(sample, (len(poses), 1, 1))
        moved[..., :3] = pose.apply(sample[:, :3])
        distance, nearest = tree.query(moved, distance_upper_bound=_MAX_MATCH_DISTANCE)
        is_near = np.isfinite(distance)[..., None]
        targets = np.where(is_near, other_side_points.take(nearest, axis=0, mode="clip"), moved)
        pose = superpose_points(sample[:, :3], targets[..., :3], np.where(is_near, 1.0, 1e-6))
    pose = pose.invert() if anchor_side == REFERENCE else pose
    best_indices = np.argsort(np.minimum(distance, _MAX_MATCH_DISTANCE).sum(axis=1), kind="stable")[
        :_MAX_POSES
    ]
    return [
        (poses[index][0], RigidTransform(pose.rotation[index], pose.translation[index]))
        for index in best_indices
    ]


def _encode_ca_with_type(structure: Structure) -> FloatArray:
    """Return (CA atoms, 4) points, whose fourth coordinate separates the residue types."""
    points = np.column_stack([structure.ca, structure.residue_type * 2 * _MAX_MATCH_DISTANCE])
    finite_points: FloatArray = points[np.isfinite(points).all(axis=1)]
    return finite_points


def _find_nearest_pairs(fixed: FloatArray, moved: FloatArray) -> IntArray:
    """Return (2, pairs) indices: all pairs or, for many points, each one's nearest neighbors."""
    if min(len(fixed), len(moved)) <= _MAX_EXHAUSTIVE_COPIES:
        return np.indices((len(fixed), len(moved))).reshape(2, -1)
    from scipy.spatial import KDTree

    nearest = np.asarray(KDTree(moved).query(fixed, _NEAREST_CHAIN_COUNT)[1])
    return np.stack([np.indices(nearest.shape)[0].ravel(), nearest.ravel()])


class _PairingBuilder:
    """Builds a residue mapping from chain matches, skipping those already mostly paired."""

    def __init__(self, reference_length: int, model_length: int) -> None:
        self.partner = np.full(reference_length, -1)
        self._is_paired = np.zeros(reference_length, bool), np.zeros(model_length, bool)

    def try_add(self, pairs: IntArray) -> None:
        """Add the unpaired residues of `pairs`, unless too many are paired already."""
        is_free = ~(self._is_paired[0][pairs[:, 0]] | self._is_paired[1][pairs[:, 1]])
        if np.count_nonzero(is_free) >= (1 - _MAX_SHARED_FRACTION) * len(pairs):
            reference_indices, model_indices = pairs[is_free].T
            self.partner[reference_indices] = model_indices
            self._is_paired[0][reference_indices] = self._is_paired[1][model_indices] = True

    def add_nearest(
        self, matches: list[ChainMatch], centers: list[list[FloatArray]], pose: RigidTransform
    ) -> None:
        """Add chain pairs in order of the distance between their `centers` under `pose`."""
        distances, candidates = [], []
        for index, (match, (fixed, moving)) in enumerate(zip(matches, centers, strict=True)):
            moved = pose.apply(moving)
            i, j = _find_nearest_pairs(fixed, moved)
            distances.append(np.linalg.norm(fixed[i] - moved[j], axis=1))
            candidates.append(
                np.column_stack([np.full(len(i), index), match.starts[0][i], match.starts[1][j]])
            )
        for candidate in np.concatenate(candidates)[
            np.argsort(np.concatenate(distances), kind="stable")
        ]:
            self.try_add(matches[candidate[0]].pairs + candidate[1:])

    def add_remaining(self, matches: list[ChainMatch]) -> None:
        """Pair the chains of `matches` that have no unpaired partner nearby."""
        for pairs, starts in matches:
            unpaired_starts = (
                chains[is_paired[chains[:, None] + residues].mean(axis=1) <= _MAX_SHARED_FRACTION]
                for chains, residues, is_paired in zip(
                    starts, pairs.T, self._is_paired, strict=True
                )
            )
            for start_pair in zip(*unpaired_starts, strict=False):
                self.try_add(pairs + start_pair)
