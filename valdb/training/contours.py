"""Fitting of torsion contours to well-ordered residues, by adaptive kernel density estimation."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from valdb.errors import ValdbError
from valdb.formats.component_dictionary import load_component
from valdb.stereochemistry.bond_graph import build_bond_graph
from valdb.stereochemistry.clashes import find_clashes
from valdb.stereochemistry.contours import (
    GRID_SHAPES,
    GRID_STEP_DEGREES,
    LEVEL_COUNT,
    LEVEL_STEP,
    TrainedContours,
)
from valdb.stereochemistry.covalent_geometry import (
    evaluate_bond_angles,
    evaluate_bond_lengths,
    evaluate_chirality,
)
from valdb.stereochemistry.hydrogens import add_hydrogens
from valdb.stereochemistry.templates import match_templates
from valdb.stereochemistry.torsions import (
    NO_CLASS,
    RAMACHANDRAN_CLASSES,
    TORSION_CLASSES,
    TorsionClass,
    Torsions,
    compute_backbone_torsions,
    compute_side_chain_torsions,
)
from valdb.structure.amino_acids import CB
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.neighbors import CoincidentAtomsError
from valdb.structure.structure import Structure

MAX_BACKBONE_B, MAX_SIDE_CHAIN_B = 30, 35  # Å²
# Top8000 excludes side chains with poor map fit. These limits are proxies that need no map.
MAX_B_RATIO, B_TOLERANCE, MAX_Z_SCORE = 1.5, 2.0, 4.0
# Errors that pass these filters are assumed to inflate the fraction of outliers by this factor for
# each angle beyond the first.
OUTLIER_INFLATION_FACTOR = 1.15
# With fewer expected outliers, one or two residues would determine a contour.
MIN_EXPECTED_OUTLIERS = 1.5
MIN_CIS_PROLINES = 100  # an exception to MIN_EXPECTED_OUTLIERS: cis-prolines are too rare
PILOT_BANDWIDTH_DEGREES, MAX_BANDWIDTH_DEGREES = 8.0, 40.0
_BANDWIDTH_RATIO = 1.25  # between consecutive quantized bandwidths
_CLASS_NAMES = [torsion_class.name for torsion_class in TORSION_CLASSES]
_GLYCINE, _CIS_PROLINE = _CLASS_NAMES.index("glycine"), _CLASS_NAMES.index("cis-proline")


class DensityKernel(NamedTuple):
    """A Gaussian kernel whose bandwidth scales as the pilot density to the power `exponent`."""

    bandwidth: float  # degrees, at the typical residue's density
    exponent: float
    reference_sample_size: int | None = None  # at which `bandwidth` applies; Scott's rule scales it


BACKBONE_KERNEL = DensityKernel(2.8, -0.18, 270_000)
SIDE_CHAIN_KERNELS = {  # by the number of angles
    1: DensityKernel(2.0, -0.15),
    2: DensityKernel(5.2, -0.07),
    3: DensityKernel(9.0, -0.15),
    4: DensityKernel(12.0, -0.15),
}


def train_contours(structures: Iterable[Structure], name: str) -> TrainedContours:
    """Return contours fitted to `structures`. Memory use is independent of their number."""
    counts: list[FloatArray] = [np.zeros(shape) for shape in GRID_SHAPES]
    entry_count = 0
    for structure in structures:
        for torsions in select_well_ordered_torsions(structure):
            accumulate_counts(torsions, counts)
        entry_count += 1
    _check_sample_sizes(counts, name)
    totals, split = [int(count.sum()) for count in counts], len(RAMACHANDRAN_CLASSES)
    backbone_count, side_chains = sum(totals[:split]), sum(totals[split:])
    description = (
        f"{backbone_count:,} backbones and {side_chains:,} side chains of {entry_count:,} entries"
    )
    # Glycine is achiral, so add the mirror image of its counts.
    counts[_GLYCINE] = counts[_GLYCINE] + np.roll(np.flip(counts[_GLYCINE]), 1, axis=(0, 1))
    kernels = [BACKBONE_KERNEL] * split + [SIDE_CHAIN_KERNELS[grid.ndim] for grid in counts[split:]]
    levels, fractions = zip(*map(fit_contour_grid, counts, kernels), strict=True)
    percentiles = np.array(
        [*map(_remove_outlier_inflation, fractions, TORSION_CLASSES)], np.float32
    )
    return TrainedContours(name, description, np.concatenate(levels), percentiles)


def select_well_ordered_torsions(structure: Structure) -> list[Torsions]:
    """Return the backbone and side-chain torsions of the residues that pass the quality filters."""
    try:
        graph = build_bond_graph(match_templates(structure.atomic_model, load_component))
        clashes = find_clashes(graph, add_hydrogens(graph))
    except CoincidentAtomsError:
        return []
    # (residues, slots). A B-factor of 0 carries no information about order.
    is_unreliable = (
        (structure.conformer != 0) | (structure.occupancy < 0.99) | (structure.b_factor <= 0)
    )
    is_unreliable &= structure.atom_index >= 0
    is_unreliable |= np.isin(structure.model_atom_index, clashes.atoms)
    chirality = evaluate_chirality(structure)
    is_regular = ~(structure.modified | chirality.is_ca_inverted | chirality.is_cb_inverted)
    backbone_b, max_b = structure.b_factor[:, :CB].max(axis=1), structure.b_factor.max(axis=1)
    z = np.fmax(
        evaluate_bond_lengths(structure)[0].max_abs_z, evaluate_bond_angles(structure).max_abs_z
    )
    backbone = is_regular & ~is_unreliable[:, :CB].any(axis=1) & (backbone_b < MAX_BACKBONE_B)
    side_chain = is_regular & ~is_unreliable.any(axis=1) & (z <= MAX_Z_SCORE)
    side_chain &= max_b < np.minimum(MAX_SIDE_CHAIN_B, MAX_B_RATIO * backbone_b + B_TOLERANCE)
    return [
        filter_torsions(compute_backbone_torsions(structure, chirality.is_d_amino_acid), backbone),
        filter_torsions(
            compute_side_chain_torsions(structure, chirality.is_d_amino_acid), side_chain
        ),
    ]


def filter_torsions(torsions: Torsions, mask: BoolArray) -> Torsions:
    mask = mask & (torsions.torsion_class != NO_CLASS)
    return Torsions(torsions.torsion_class[mask], torsions.angles[mask])


def accumulate_counts(torsions: Torsions, counts: list[FloatArray]) -> None:
    """Add each residue of `torsions` to the nearest point of its class's grid in `counts`."""
    for index in np.unique(torsions.torsion_class):
        grid = counts[index]
        angles = torsions.angles[torsions.torsion_class == index, : grid.ndim]
        cells: IntArray = np.rint(angles / GRID_STEP_DEGREES[grid.ndim]).astype(int) % grid.shape
        np.add.at(grid, tuple(cells.T), 1)


def _check_sample_sizes(counts: list[FloatArray], name: str) -> None:
    """Raise `ValdbError` if a torsion class has too few residues in `counts`."""
    required = [
        round(MIN_EXPECTED_OUTLIERS / torsion_class.outlier_fraction)
        for torsion_class in TORSION_CLASSES
    ]
    required[_CIS_PROLINE] = MIN_CIS_PROLINES
    actual = [int(count.sum()) for count in counts]
    index = int(np.argmin(np.divide(actual, required)))
    if actual[index] < required[index]:
        raise ValdbError(
            f"{name}: only {actual[index]:,} well-ordered {TORSION_CLASSES[index].name} residues; "
            f"their contour needs {required[index]:,}. Add entries of high resolution."
        )


def _estimate_density(counts: FloatArray, kernel: DensityKernel) -> tuple[FloatArray, FloatArray]:
    """Return the adaptive kernel density of `counts`, and the leave-one-out density."""
    is_occupied = counts > 0
    pilot = smooth_periodic_grid(counts, PILOT_BANDWIDTH_DEGREES)[0][is_occupied]
    geometric_mean = np.exp(np.average(np.log(pilot), weights=counts[is_occupied]))
    scott_factor = (counts.sum() / (kernel.reference_sample_size or counts.sum())) ** (
        -1 / (counts.ndim + 4)
    )
    width = np.zeros(counts.shape)
    width[is_occupied] = np.minimum(
        kernel.bandwidth * scott_factor * (pilot / geometric_mean) ** kernel.exponent,
        MAX_BANDWIDTH_DEGREES,
    )
    width[is_occupied] = _BANDWIDTH_RATIO ** np.rint(
        np.log(width[is_occupied]) / np.log(_BANDWIDTH_RATIO)
    )
    density, self_density = np.zeros(counts.shape), np.zeros(counts.shape)
    for bandwidth in np.unique(width[is_occupied]):
        smoothed, self_density[width == bandwidth] = smooth_periodic_grid(
            counts * (width == bandwidth), bandwidth
        )
        density += smoothed
    return density, np.maximum(density - self_density, 0)


def fit_contour_grid(counts: FloatArray, kernel: DensityKernel) -> tuple[IntArray, FloatArray]:
    """Return each grid point's level, flattened, and the fraction of residues below each level."""
    density, leave_one_out = _estimate_density(counts, kernel)
    is_occupied = counts > 0

    def compute_levels(values: FloatArray) -> FloatArray:
        logarithm: FloatArray = np.log(np.maximum(values / density.max(), 1e-30))
        return np.maximum(LEVEL_COUNT - 1 + logarithm / LEVEL_STEP, 0)

    # Rank by leave-one-out density, as for the residues of a new model.
    levels = compute_levels(leave_one_out[is_occupied])
    order = np.argsort(levels)
    cumulative = np.cumsum(counts[is_occupied][order]) / counts.sum()
    fractions = np.interp(np.arange(LEVEL_COUNT), levels[order], cumulative, left=0)
    fractions[0] = 0
    return np.rint(compute_levels(density)).astype(np.uint8).ravel(), fractions


def _remove_outlier_inflation(fractions: FloatArray, torsion_class: TorsionClass) -> FloatArray:
    """Return the cumulative `fractions` of `torsion_class`, less the assumed errors."""
    factor = OUTLIER_INFLATION_FACTOR ** (len(torsion_class.periods) - 1)
    max_excess = (factor - 1) * torsion_class.outlier_fraction
    corrected: FloatArray = np.maximum(
        fractions / factor, (fractions - max_excess) / (1 - max_excess)
    )
    return corrected


def smooth_periodic_grid(counts: FloatArray, width: float) -> tuple[FloatArray, float]:
    """Return `counts` convolved with a periodic Gaussian of `width` degrees, and its peak."""
    height = 1.0
    for size in counts.shape:
        steps = (np.arange(size) - np.arange(size)[:, None] + size // 2) % size - size // 2
        weights = np.exp(-0.5 * (steps * GRID_STEP_DEGREES[counts.ndim] / width) ** 2)
        weights /= weights[0].sum()
        weights[weights < 1e-30] = 0  # denormal numbers are slow
        counts, height = np.tensordot(counts, weights, (0, 0)), height * weights[0, 0]
    return counts, height
