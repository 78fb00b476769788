"""Detect further models that follow the first with no MODEL record or model number."""

from dataclasses import replace

import gemmi
import numpy as np

from valdb.formats.atom_table import AtomTable
from valdb.formats.repair.editing import AtomLabels, apply_labels
from valdb.formats.repair.residues import CA_CA_DISTANCE_RANGE
from valdb.structure.arrays import BoolArray, FloatArray, IntArray

# Of a molecule's CA atoms. No real interface has any that are closer than bonded ones.
_MIN_OVERLAP_FRACTION = 0.05
_MIN_OVERLAP_COUNT = 3


def mask_overlapping_copies(ca: FloatArray, copy_index: IntArray) -> BoolArray:
    """Return a (copies,) mask of the copies that interpenetrate copy 0.

    `ca` is (residues, 3), and `copy_index` assigns each residue to a copy.
    """
    from scipy.spatial import KDTree  # slow to import

    is_finite = np.isfinite(ca).all(axis=1)
    is_near, is_later = np.zeros(len(ca), bool), is_finite & (copy_index > 0)
    tree = KDTree(np.unique(ca[is_finite & (copy_index == 0)], axis=0))
    distance, _ = tree.query(ca[is_later], distance_upper_bound=CA_CA_DISTANCE_RANGE[0])
    is_near[is_later] = np.isfinite(distance)
    min_count = np.maximum(_MIN_OVERLAP_FRACTION * np.bincount(copy_index), _MIN_OVERLAP_COUNT)
    is_overlapping: BoolArray = np.bincount(copy_index, is_near) >= min_count
    return is_overlapping


def remove_repeated_models(model: gemmi.Structure, atoms: AtomTable) -> IntArray | None:
    """Delete from `model` the models after its first. Return the rows of `atoms` that remain.

    A model starts where the file's first atom is repeated, if the residues from there on overlap
    the first ones. Return None if there is no such model. `atoms.serial` must be in file order.
    """
    first_row, ca_rows = atoms.serial.argmin(), atoms.alpha_carbons
    labels = (
        atoms.name,
        atoms.altloc,
        atoms.residue_name,
        atoms.chain,
        atoms.number,
        atoms.insertion,
    )
    is_start = np.logical_and.reduce([label == label[first_row] for label in labels])
    starts = np.sort(atoms.serial[is_start])
    copy_index = np.searchsorted(starts, atoms.serial[ca_rows], side="right") - 1
    if len(starts) == 1 or np.count_nonzero(copy_index == 0) < _MIN_OVERLAP_COUNT:
        return None
    is_overlapping = mask_overlapping_copies(atoms.xyz[ca_rows], copy_index)
    if not is_overlapping.any():
        return None
    is_kept = atoms.serial < starts[is_overlapping.argmax()]
    if not np.isin(atoms.chain[ca_rows], atoms.chain[ca_rows[is_kept[ca_rows]]]).all():
        return None  # another chain follows, so only one chain is repeated
    rows = np.flatnonzero(is_kept)
    apply_labels(model, replace(AtomLabels.from_atom_table(atoms), order=rows))
    return rows
