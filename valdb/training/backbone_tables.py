"""Fitting of the CaBLAM contours and the Rama-Z tables to well-ordered residues."""

from collections.abc import Iterable, Sequence

import numpy as np

from valdb.stereochemistry.backbone_tables import BackboneTables
from valdb.stereochemistry.cablam import CABLAM_LAYOUT, compute_cablam_torsions
from valdb.stereochemistry.contour_lookup import interpolate_grids
from valdb.stereochemistry.covalent_geometry import evaluate_chirality
from valdb.stereochemistry.rama_z import (
    RAMA_Z_AXIS,
    RAMA_Z_GRID_COUNT,
    RAMA_Z_LAYOUT,
    compute_rama_z_torsions,
)
from valdb.stereochemistry.torsions import NO_CLASS, Torsions, compute_backbone_torsions
from valdb.structure.amino_acids import CB
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.structure import Structure
from valdb.training.contours import (
    MAX_BACKBONE_B,
    DensityKernel,
    accumulate_counts,
    filter_torsions,
    fit_contour_grid,
)

CABLAM_KERNEL = DensityKernel(5.0, -0.18, 280_000)
MIN_CALIBRATION_RESIDUES = 100  # the mean score of a smaller entry is mostly sampling noise
CALIBRATION_FOLD_COUNT = 20


def train_backbone_tables(structures: Iterable[Structure]) -> BackboneTables:
    """Return the CaBLAM and Rama-Z tables of `structures`."""
    cablam_counts = [np.zeros(sizes[:3]) for sizes in CABLAM_LAYOUT.sizes]
    rama_counts = np.zeros((CALIBRATION_FOLD_COUNT, RAMA_Z_GRID_COUNT, *[RAMA_Z_AXIS.size] * 2))
    entries = []
    for index, structure in enumerate(structures):
        is_d_amino_acid = evaluate_chirality(structure).is_d_amino_acid
        backbone = compute_backbone_torsions(structure, is_d_amino_acid)
        is_ordered = _mask_ordered_backbones(structure)
        cablam = compute_cablam_torsions(structure, backbone, is_d_amino_acid)
        accumulate_counts(filter_torsions(cablam, is_ordered), cablam_counts)
        entries.append(compute_rama_z_torsions(structure, backbone))
        cells = _find_rama_cells(filter_torsions(entries[-1], is_ordered))
        np.add.at(rama_counts[index % CALIBRATION_FOLD_COUNT], cells, 1)
    grids = [fit_contour_grid(counts, CABLAM_KERNEL) for counts in cablam_counts]
    levels, percentiles = zip(*grids, strict=True)
    return BackboneTables(
        np.concatenate(levels),
        np.array(percentiles, np.float32),
        compute_standard_scores(rama_counts.sum(axis=0)),
        _calibrate_rama_z(entries, rama_counts),
    )


def compute_standard_scores(counts: FloatArray) -> FloatArray:
    """Return the (grids, φ, ψ) `counts` as flat z-scores among the residues of each grid."""
    counts = counts.reshape(len(counts), -1)
    total = counts.sum(axis=1, keepdims=True)
    centered = counts - (counts**2).sum(axis=1, keepdims=True) / np.maximum(total, 1)
    variance = (counts * centered**2).sum(axis=1, keepdims=True) / np.maximum(total - 1, 1)
    scores: FloatArray = np.divide(
        centered, np.sqrt(variance), np.zeros_like(counts), where=variance > 0
    )
    return scores.astype(np.float32).ravel()


def _mask_ordered_backbones(structure: Structure) -> BoolArray:
    """Return a (residues,) mask of standard residues with one fully occupied, low-B backbone."""
    b_factor = structure.b_factor[:, :CB]
    is_ordered = (b_factor > 0) & (b_factor < MAX_BACKBONE_B) & (structure.conformer[:, :CB] == 0)
    is_ordered &= structure.occupancy[:, :CB] >= 0.99
    mask: BoolArray = is_ordered.all(axis=1) & ~structure.modified
    return mask


def _find_rama_cells(torsions: Torsions) -> tuple[IntArray, ...]:
    """Return the grid of each residue of `torsions`, and the indices of its nearest point."""
    size, step, origin = RAMA_Z_AXIS
    return torsions.torsion_class, *(
        np.rint((torsions.angles.T - origin) / step).astype(int) % size
    )


def _calibrate_rama_z(entries: Sequence[Torsions], fold_counts: FloatArray) -> FloatArray:
    """Return the mean and standard deviation of the mean scores of `entries`.

    Each entry is scored without its own fold of `fold_counts`, as a new model would be. Its own
    counts would raise its score by about 0.3 standard deviations.
    """
    total_counts, means = fold_counts.sum(axis=0), []
    for fold, counts in enumerate(fold_counts):
        scores = compute_standard_scores(total_counts - counts)
        means += [
            np.nanmean(interpolate_grids(scores, RAMA_Z_LAYOUT, torsions))
            for torsions in entries[fold :: len(fold_counts)]
            if np.count_nonzero(torsions.torsion_class != NO_CLASS) >= MIN_CALIBRATION_RESIDUES
        ]
    return np.array([np.mean(means), np.std(means)])
