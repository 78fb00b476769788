"""Map every residue of one version of a model to another, whatever the numbering and frame."""

from dataclasses import replace
from typing import NamedTuple

import gemmi
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from valdb.structure.alignment import encode_sequence
from valdb.structure.amino_acids import CA, C, N
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.atomic_model import AtomicModel, ComponentType
from valdb.structure.components import DEUTERIUM, HYDROGEN
from valdb.structure.geometry import RigidTransform, superpose_points
from valdb.structure.residue_mapping import NoCommonChainError, list_candidate_mappings
from valdb.structure.structure import Structure

UNPAIRED = -1
POSITION_TOLERANCE = 0.01  # Å; rounding both files' coordinates moves an atom by less
_ENVIRONMENT_RADIUS = 5.0  # Å; covers the contacts of the hydrogens of both atoms
_SAME_SITE_DISTANCE, _MAX_LIGAND_SHIFT = 1.5, 8.0  # Å between the centers of two residues
_LABEL_SPACING = 100.0  # Å; in an extra dimension, it separates points with different labels
_MAX_FRAME_SHIFT = 0.5  # Å rms; a larger rigid motion is a change of frame
# Nearly identical chains fit each other as well as themselves, so the current pose is favored.
_CURRENT_POSE_WEIGHT = 1.1
_TRIMMING_ROUNDS, _NEIGHBOR_COUNT = 4, 8
_IDENTITY = RigidTransform(np.eye(3), np.zeros(3))


class ModelMapping(NamedTuple):
    """Residue indices are those of the two `AtomicModel`s."""

    partner: IntArray  # (old residues,) the new residue, or UNPAIRED
    transform: RigidTransform  # superposes the old model on the new one
    is_same_frame: bool


def map_model_residues(old: Structure, new: Structure) -> ModelMapping:
    """Pair the residues of `old` and `new`: polymers by sequence, and the rest by position."""
    centers = _compute_centers(old.atomic_model), _compute_centers(new.atomic_model)
    partner, transform = np.full(len(centers[0]), UNPAIRED), _IDENTITY
    same_ids = _pair_equal_ids(old.atomic_model, new.atomic_model)
    for extract_polymer in _extract_amino_acids, _extract_nucleotides:
        candidates = _list_polymer_pairings(extract_polymer(old), extract_polymer(new), same_ids)
        if candidates:
            pairs = max(candidates, key=lambda pairs: _score_pairing(pairs, centers, transform))
            partner[pairs[0]] = pairs[1]
            paired = np.flatnonzero(partner != UNPAIRED)
            transform = _superpose_core(centers[0][paired], centers[1][partner[paired]])
    moved = transform.apply(centers[0])
    shifts = np.square(moved - centers[0]).sum(axis=1)
    is_same_frame = np.nansum(shifts) <= len(shifts) * _MAX_FRAME_SHIFT**2
    moved += _estimate_local_shifts(moved, centers[1], partner)
    _pair_other_residues(partner, old.atomic_model, new.atomic_model, (moved, centers[1]), same_ids)
    return ModelMapping(partner, transform, bool(is_same_frame))


def mask_changed_sites(
    old: AtomicModel, new: AtomicModel, transform: RigidTransform
) -> tuple[BoolArray, BoolArray]:
    """Return a residue mask for `old` and for `new`: whether a heavy atom in or near it differs.

    An atom differs unless the other model has one with its position, labels, occupancy and links.
    """
    atoms = np.flatnonzero(select_heavy_atoms(old)), np.flatnonzero(select_heavy_atoms(new))
    xyz = transform.apply(old.xyz[atoms[0]]), new.xyz[atoms[1]]
    labels = [
        _encode_labels(old.atom_name, new.atom_name),
        _encode_labels(old.altloc, new.altloc),
        _encode_labels(*(model.component_name[model.residue_index] for model in (old, new))),
    ]
    points = [
        np.column_stack(
            [
                xyz[side],
                *(codes[side][atoms[side]] for codes in labels),
                model.effective_occupancy[atoms[side]],
                np.isin(atoms[side], model.links),
            ]
        )
        for side, model in enumerate((old, new))
    ]
    changed_xyz = np.vstack(
        [
            xyz[side][~_mask_near(points[side], points[1 - side], POSITION_TOLERANCE)]
            for side in (0, 1)
        ]
    )
    old_mask, new_mask = (
        np.isin(
            np.arange(len(model.number)),
            model.residue_index[
                atoms[side][_mask_near(xyz[side], changed_xyz, _ENVIRONMENT_RADIUS)]
            ],
        )
        for side, model in enumerate((old, new))
    )
    return old_mask, new_mask


def select_heavy_atoms(model: AtomicModel) -> BoolArray:
    """Return a mask of the atoms of `model` that have finite coordinates and are no hydrogens."""
    has_position: BoolArray = np.isfinite(model.xyz.sum(axis=1))
    return has_position & ~np.isin(model.element, (HYDROGEN, DEUTERIUM))


def _compute_centers(model: AtomicModel) -> FloatArray:
    """Return the (residues, 3) centroids of the heavy atoms; NaN for a residue without any.

    An amino acid is at its CA, which stays in place when a side chain is built or rotated.
    """
    is_heavy, residue_count = select_heavy_atoms(model), len(model.number)
    is_ca = is_heavy & (model.atom_name == b"CA") & model.select_type(ComponentType.AMINO_ACID)
    is_used = is_ca | (is_heavy & ~np.isin(model.residue_index, model.residue_index[is_ca]))
    residues = model.residue_index[is_used]
    counts = np.bincount(residues, minlength=residue_count)
    sums = [np.bincount(residues, axis, residue_count) for axis in model.xyz[is_used].T]
    centers: FloatArray = np.column_stack(sums) / np.where(counts, counts, np.nan)[:, None]
    return centers


def _extract_amino_acids(structure: Structure) -> tuple[Structure, IntArray]:
    """Return `structure`, and the index in its atomic model of each of its residues."""
    residues = np.zeros(len(structure), int)
    residues[structure.atom_residue] = structure.atomic_model.residue_index[structure.model_atoms]
    return structure, residues


def _extract_nucleotides(structure: Structure) -> tuple[Structure, IntArray]:
    """Return the nucleotides as a trace for `list_candidate_mappings`, and their model indices.

    A base has the amino acid type of its letter. P, the centroid and O3' are N, CA and C.
    """
    model = structure.atomic_model
    residues = np.flatnonzero(model.residue_type == ComponentType.NUCLEOTIDE)
    xyz = np.full((len(model.number), C + 1, 3), np.nan)
    xyz[:, CA] = _compute_centers(model)
    for slot, names in (N, [b"P"]), (C, [b"O3'", b"O3*"]):
        is_named = np.isin(model.atom_name, names)
        xyz[model.residue_index[is_named], slot] = model.xyz[is_named]
    atom_residue, atom_slot = np.nonzero(np.isfinite(xyz[residues, :, 0]))
    entries = map(gemmi.find_tabulated_residue, model.component_name[residues].tolist())
    letters = "".join(entry.one_letter_code if entry else " " for entry in entries)
    trace = replace(
        structure,
        xyz=xyz[residues[atom_residue], atom_slot],
        atom_residue=atom_residue,
        atom_slot=atom_slot,
        residue_type=encode_sequence(letters.upper().replace("U", "T").replace(" ", "X")),
        chain=np.unique(model.chain_name[residues], return_inverse=True)[1],
    )
    return trace, residues


def _list_polymer_pairings(
    old: tuple[Structure, IntArray], new: tuple[Structure, IntArray], same_ids: IntArray
) -> list[IntArray]:
    """Return the candidate (2, pairs) residue indices for two polymers with their model indices."""
    (old_polymer, old_residues), (new_polymer, new_residues) = old, new
    if not (len(old_residues) and len(new_residues)):
        return []
    try:
        mappings = list_candidate_mappings(new_polymer, old_polymer)
    except NoCommonChainError:
        return []
    candidates = [
        np.stack([old_residues, new_residues[mapping]])[:, mapping >= 0] for mapping in mappings
    ]
    # Of many copies of a chain, only a few poses are tried, which may omit the unchanged one.
    return [same_ids[:, np.isin(same_ids[0], old_residues)], *candidates]


def _pair_equal_ids(old: AtomicModel, new: AtomicModel) -> IntArray:
    """Return the (2, pairs) indices of the residues with one chain, number and name in both."""
    old_ids, new_ids = (
        np.rec.fromarrays(
            [model.chain_name, model.number, model.insertion, model.component_name],
            formats="U16,i8,U4,U16",
        )
        for model in (old, new)
    )
    return np.stack(np.intersect1d(old_ids, new_ids, return_indices=True)[1:])


def _score_pairing(
    pairs: IntArray, centers: tuple[FloatArray, FloatArray], pose: RigidTransform
) -> float:
    """Return a soft count of the `pairs` that coincide, in `pose` or after superposition."""
    moving, fixed = centers[0][pairs[0]], centers[1][pairs[1]]
    current, fitted = (
        np.nansum(1 / (1 + np.square(transform.apply(moving) - fixed).sum(axis=1)))
        for transform in (pose, _superpose_core(moving, fixed))
    )
    return float(max(_CURRENT_POSE_WEIGHT * current, fitted))


def _superpose_core(moving: FloatArray, fixed: FloatArray) -> RigidTransform:
    """Return the transform of `moving` onto `fixed` that fits the closer half of the points."""
    is_finite = np.isfinite(moving + fixed).all(axis=1)
    moving, fixed = moving[is_finite], fixed[is_finite]
    transform = superpose_points(moving, fixed)
    for _ in range(_TRIMMING_ROUNDS):
        distances = np.linalg.norm(transform.apply(moving) - fixed, axis=1)
        core = np.argsort(distances)[: len(distances) // 2 + 2]
        transform = superpose_points(moving[core], fixed[core])
    return transform


def _estimate_local_shifts(moved: FloatArray, fixed: FloatArray, partner: IntArray) -> FloatArray:
    """Return each unpaired point's shift: the median of its paired neighbors', as in a domain."""
    shifts, is_finite = np.zeros_like(moved), np.isfinite(moved[:, 0])
    paired = np.flatnonzero((partner != UNPAIRED) & is_finite & np.isfinite(fixed[partner, 0]))
    if len(paired) >= _NEIGHBOR_COUNT:
        is_free = (partner == UNPAIRED) & is_finite
        neighbors = paired[KDTree(moved[paired]).query(moved[is_free], _NEIGHBOR_COUNT)[1]]
        shifts[is_free] = np.median(fixed[partner[neighbors]] - moved[neighbors], axis=1)
    return shifts


def _pair_other_residues(
    partner: IntArray,
    old: AtomicModel,
    new: AtomicModel,
    centers: tuple[FloatArray, FloatArray],
    same_ids: IntArray,
) -> None:
    """Fill in `partner` for ligands, solvent and the polymer residues that no sequence paired."""
    is_taken = np.isin(np.arange(len(new.number)), partner)

    def add_pairs(pairs: IntArray) -> None:
        for first, second in pairs.T.tolist():
            if partner[first] == UNPAIRED and not is_taken[second]:
                partner[first], is_taken[second] = second, True

    def add_nearest(points: list[FloatArray], is_eligible: BoolArray, radius: float) -> None:
        first = np.flatnonzero(is_eligible & (partner == UNPAIRED) & np.isfinite(points[0][:, 0]))
        second = np.flatnonzero(~is_taken & np.isfinite(points[1][:, 0]))
        tree = KDTree(points[1][second])
        distances, nearest = tree.query(
            points[0][first], _NEIGHBOR_COUNT, distance_upper_bound=radius
        )
        rows, columns = np.nonzero(np.isfinite(distances))
        order = np.argsort(np.asarray(distances)[rows, columns], kind="stable")
        add_pairs(np.stack([first[rows], second[np.asarray(nearest)[rows, columns]]])[:, order])

    names = _encode_labels(old.component_name, new.component_name)
    named_centers = [np.column_stack(side) for side in zip(centers, names, strict=True)]
    is_water = old.residue_type == ComponentType.WATER
    is_component = old.residue_type > ComponentType.NUCLEOTIDE
    add_nearest(named_centers, np.ones(len(partner), bool), _SAME_SITE_DISTANCE)
    add_nearest(named_centers, is_component & ~is_water, _MAX_LIGAND_SHIFT)
    # A residue that moved further is known by its number, unless its type was renumbered.
    for residue_type in ComponentType:
        pairs = same_ids[:, old.residue_type[same_ids[0]] == residue_type]
        is_paired = partner[pairs[0]] != UNPAIRED
        if 2 * np.count_nonzero(partner[pairs[0]] == pairs[1]) >= np.count_nonzero(is_paired):
            add_pairs(pairs[:, is_component[pairs[0]]])
    add_nearest(list(centers), np.ones(len(partner), bool), _SAME_SITE_DISTANCE)  # renamed


def _encode_labels(*labels: NDArray[np.character]) -> list[FloatArray]:
    """Return each array of `labels` as coordinates that are equal or `_LABEL_SPACING` apart."""
    distinct = np.unique(np.concatenate(labels))
    return [_LABEL_SPACING * np.searchsorted(distinct, side) for side in labels]


def _mask_near(points: FloatArray, targets: FloatArray, radius: float) -> BoolArray:
    """Return a mask of the `points` that are within `radius` of any of `targets`."""
    distances = KDTree(targets).query(points, distance_upper_bound=radius)[0]
    is_near: BoolArray = np.isfinite(np.asarray(distances))
    return is_near
