"""The local Distance Difference Test (Mariani et al., 2013), over all heavy atoms."""

from dataclasses import dataclass

import numpy as np

from valdb.errors import ValdbError
from valdb.runtime.jit import njit
from valdb.structure.amino_acids import ATOM_NAMES, CA, SWAPPED_SLOT
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.neighbors import CellList, build_cell_list, find_neighbors
from valdb.structure.residue_mapping import list_candidate_mappings
from valdb.structure.structure import Structure

INCLUSION_RADIUS = 10.0  # Å, as in the QMEANBrane paper; lDDT's own default is 15
DISTANCE_THRESHOLDS = (0.5, 1.0, 2.0, 4.0)  # Å
_PAIRING_RADIUS = 15.0  # Å between CA atoms, to rank the chain mappings of an oligomer

# (type, other type, slot): the other's slot for the atom of the same name, or -1. For mutations.
_has_same_name = ATOM_NAMES[:, None, :, None] == ATOM_NAMES[None, :, None, :]
_SAME_NAME_SLOT = np.where(_has_same_name.any(axis=-1), _has_same_name.argmax(axis=-1), -1)


@dataclass(frozen=True, eq=False)
class LddtScores:
    """The fraction of the reference's distances that a model preserves, from 0 to 1."""

    overall: float
    residues: FloatArray  # (model residues,); NaN where the reference lacks the residue
    reference_residue: IntArray  # (model residues,) index into the reference, or -1


def lddt(model: Structure, reference: Structure, radius: float = INCLUSION_RADIUS) -> LddtScores:
    """Return the lDDT of `model` against `reference` (Mariani et al., 2013).

    Compare the distances up to `radius` Å between heavy atoms of different reference residues. An
    atom, residue or chain that `model` lacks preserves none of its distances. The result has the
    `overall` score and one score per model residue, from 0 to 1.
    """
    return compute_matched_lddt(model, reference, _find_best_mapping(model, reference), radius)


def compute_matched_lddt(
    model: Structure, reference: Structure, partner: IntArray, radius: float = INCLUSION_RADIUS
) -> LddtScores:
    """Return `lddt` given `partner`, the model index (or -1) of each reference residue."""
    slot, residue = reference.atom_slot, reference.atom_residue
    swapped_slot = SWAPPED_SLOT[reference.residue_type[residue], slot]
    original = _get_matched_coordinates(model, reference, partner, slot)
    swapped = _get_matched_coordinates(model, reference, partner, swapped_slot)

    cells = build_cell_list(reference.xyz, radius)
    is_ambiguous = swapped_slot != slot
    preserved_by_naming, _ = _count_preserved_distances(
        cells, reference.xyz, residue, np.stack([original, swapped]), is_ambiguous, ~is_ambiguous
    )
    resolved = np.where(
        (preserved_by_naming[1] > preserved_by_naming[0])[residue, None], swapped, original
    )
    all_atoms = np.ones(len(slot), bool)
    (preserved,), total = _count_preserved_distances(
        cells, reference.xyz, residue, resolved[None], all_atoms, all_atoms
    )
    if not total.any():
        raise ValdbError(
            f"no two residues of {reference.name} lie within {radius:g} Å. Give a larger radius."
        )

    reference_residue = _invert_mapping(partner, len(model))
    fraction = preserved / np.where(total > 0, total, np.nan)
    return LddtScores(
        overall=float(preserved.sum() / total.sum()),
        residues=np.where(reference_residue >= 0, fraction[reference_residue], np.nan),
        reference_residue=reference_residue,
    )


def map_to_reference_residues(model: Structure, reference: Structure) -> IntArray:
    """Return `LddtScores.reference_residue` for `model` without computing the scores."""
    return _invert_mapping(_find_best_mapping(model, reference), len(model))


def _invert_mapping(partner: IntArray, size: int) -> IntArray:
    inverse = np.full(size, -1)
    inverse[partner[partner >= 0]] = np.flatnonzero(partner >= 0)
    return inverse


def _find_best_mapping(model: Structure, reference: Structure) -> IntArray:
    """Return the candidate residue mapping that preserves the most CA–CA distances."""
    candidates = list_candidate_mappings(model, reference)
    if len(candidates) == 1:
        return candidates[0]
    is_ca = reference.atom_slot == CA
    xyz, residue = reference.xyz[is_ca], reference.atom_residue[is_ca]
    cells, all_atoms = build_cell_list(xyz, _PAIRING_RADIUS), np.ones(len(xyz), bool)

    def count_preserved_ca_distances(partner: IntArray) -> int:
        positions = np.where(partner[residue, None] >= 0, model.ca[partner[residue]], np.nan)
        return int(
            _count_preserved_distances(cells, xyz, residue, positions[None], all_atoms, all_atoms)[
                0
            ].sum()
        )

    return max(candidates, key=count_preserved_ca_distances)


def _get_matched_coordinates(
    model: Structure, reference: Structure, partner: IntArray, slot: IntArray
) -> FloatArray:
    """Return (reference atoms, 3): the `model` atom named like the reference's `slot`, or NaN."""
    residue = partner[reference.atom_residue]
    types = reference.residue_type[reference.atom_residue], model.residue_type[residue]
    model_slot = _SAME_NAME_SLOT[*types, slot]
    row = model.atom_index[residue, model_slot]
    is_present = (residue >= 0) & (model_slot >= 0) & (row >= 0)
    return np.where(is_present[:, None], model.xyz[row], np.nan)


@njit(cache=True, error_model="numpy")
def _count_preserved_distances(
    cells: CellList,
    reference: FloatArray,
    residue: IntArray,
    models: FloatArray,
    is_centre: BoolArray,
    is_partner: BoolArray,
) -> tuple[IntArray, IntArray]:
    """Return the per-residue counts of passed tests for `models` (n, atoms, 3), and of all tests.

    A test applies one threshold to the distance from an `is_centre` atom to an `is_partner` atom.
    """
    preserved_counts = np.zeros((len(models), residue[-1] + 1), np.int64)
    test_counts = np.zeros(residue[-1] + 1, np.int64)
    neighbors, reference_squared = (
        np.empty(cells.buffer_size, np.int32),
        np.empty(cells.buffer_size),
    )
    model_squared = np.empty(cells.buffer_size)
    for i in np.flatnonzero(is_centre):
        x, y, z = reference[i, 0], reference[i, 1], reference[i, 2]
        partner_count = 0
        for k in range(
            find_neighbors(cells, x, y, z, cells.cell_size, neighbors, reference_squared)
        ):
            j = np.uint32(neighbors[k])
            neighbors[partner_count], reference_squared[partner_count] = j, reference_squared[k]
            partner_count += is_partner[j] & (residue[j] != residue[i])
        test_counts[residue[i]] += partner_count * len(DISTANCE_THRESHOLDS)
        for m in range(len(models)):
            xyz = models[m]
            x, y, z = xyz[i, 0], xyz[i, 1], xyz[i, 2]
            for k in range(partner_count):
                j = np.uint32(neighbors[k])
                model_squared[k] = (
                    (xyz[j, 0] - x) ** 2 + (xyz[j, 1] - y) ** 2 + (xyz[j, 2] - z) ** 2
                )
            preserved_count = 0
            for k in range(partner_count):
                deviation = abs(np.sqrt(model_squared[k]) - np.sqrt(reference_squared[k]))
                for threshold in DISTANCE_THRESHOLDS:
                    preserved_count += deviation < threshold
            preserved_counts[m, residue[i]] += preserved_count
    return preserved_counts, test_counts
