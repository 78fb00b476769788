"""The fit of a model to a map: Q-score, local correlation, atom inclusion and pixel size."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from valdb.checks.experimental_data import ExperimentalData
from valdb.checks.records import Finding, Severity, lookup_labels
from valdb.density.correlation import correlate_groups
from valdb.density.fit import DensityFit, ResidueScores
from valdb.density.interpolation import interpolate
from valdb.density.map_alignment import Placement, find_displacement, refine_placement, verify_frame
from valdb.density.q_score import compute_expected_q_score, compute_q_scores
from valdb.density.residue_parts import find_heavy_atoms, score_residue_parts
from valdb.density.voxels import add_gaussians
from valdb.errors import DensityError
from valdb.formats.maps import MapHeader, read_map_header, read_map_region, read_unit_cell_map
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.density_grid import DensityGrid
from valdb.structure.structure import Structure
from valdb.structure.symmetry import find_crystal_symmetry

UNSCORED_REASONS = (None, "outside the map", "masked in the map", "no heavy atoms")
REGION_MARGIN = 8.0  # Å around the model: room for another rotamer, and for the 3D view
CORRELATION_RADIUS = 2.0  # Å
# An atom's Gaussian width: this fraction of the resolution, and a minimum in Å, in quadrature.
_SIGMA_PER_RESOLUTION, _MIN_SIGMA = 0.28, 0.35
_SCALE_ERROR_THRESHOLD = 0.025


def fit_map(structure: Structure, data: ExperimentalData) -> DensityFit:
    """Return the fit of `structure` to the MRC or CCP4 map of `data`.

    Raise `DensityError` if the map is unreadable, has no known resolution, or is in another frame.
    """
    header = read_map_header(data.path)
    if not (resolution := data.resolution or structure.metadata.resolution):
        raise DensityError(
            f"{data.path}: the resolution is unknown: the model's header states none. "
            "Give it with --resolution."
        )
    model = structure.atomic_model
    atoms = find_heavy_atoms(model)
    xyz = model.xyz[atoms].astype(np.float64)
    is_crystal = header.space_group_number > 1 or _shares_crystal_cell(header, structure)
    grid = read_unit_cell_map(header) if is_crystal else read_map_region(header, xyz, REGION_MARGIN)
    better_placement = verify_frame(header, grid, xyz, resolution)
    placement = better_placement or refine_placement(grid, xyz, resolution)
    is_rescaled = better_placement is not None and placement.has_wrong_scale
    if is_rescaled:
        grid, displacement = _read_rescaled_region(header, xyz, placement), None
    else:
        displacement = better_placement or find_displacement(grid, xyz, resolution, placement)

    values, q_scores = interpolate(grid, xyz), compute_q_scores(grid, xyz)
    is_outside = np.isnan(values)
    is_scored = np.isfinite(q_scores) & (values != 0)
    occupancy = model.effective_occupancy[atoms]
    occupancy[occupancy == 0] = 1  # such atoms are scored too
    weights = model.element[atoms] * occupancy
    calculated = _calculate_map(header, grid, xyz, weights, resolution)

    def correlate(group: IntArray, group_count: int) -> FloatArray:
        arguments = xyz[is_scored], group[is_scored], group_count, CORRELATION_RADIUS
        scores = correlate_groups(grid, calculated.values, *arguments)
        return np.where(_mask_scored_groups(is_scored, group, group_count), scores, np.nan)

    q_score = score_residue_parts(model, atoms, partial(_average_groups, q_scores, is_scored))
    rscc = score_residue_parts(model, atoms, correlate)
    summary = {
        "q_score": _compute_mean(q_scores[is_scored]),
        "expected_q_score": compute_expected_q_score(resolution),
        "rscc": _compute_mean(rscc.whole[np.isfinite(rscc.whole)]),
    }
    if data.contour_level is not None:
        summary["atom_inclusion"] = _compute_mean(values[~is_outside] > data.contour_level)
    findings = []
    if not is_crystal:
        pixel_size = float(header.voxel_size.mean())
        summary["pixel_size"] = pixel_size
        if placement.is_scale_determined and not displacement:
            summary["best_pixel_size"] = pixel_size / placement.scale
        if placement.has_wrong_scale:
            findings.append(_build_scale_finding(pixel_size, placement.scale, is_rescaled))
    if displacement:
        findings.append(_build_displacement_finding(displacement))
    reasons = _assign_reasons(model.residue_index[atoms], is_outside, q_score)
    return DensityFit(
        grid, resolution, rscc, reasons, summary, findings, q_score, is_displaced=bool(displacement)
    )


def _read_rescaled_region(header: MapHeader, xyz: FloatArray, placement: Placement) -> DensityGrid:
    """Return the map around `xyz`, transformed by the inverse of `placement`."""
    grid = read_map_region(header, placement.apply(xyz), REGION_MARGIN)
    offset = grid.offset + grid.matrix @ placement.shift
    return grid._replace(matrix=grid.matrix * placement.scale, offset=offset)


def _shares_crystal_cell(header: MapHeader, structure: Structure) -> bool:
    """Return whether `structure` is a crystal's, and the map of `header` has its cell."""
    model = structure.atomic_model
    if model.cell is None or not find_crystal_symmetry(model, structure.metadata.method):
        return False
    return np.allclose(model.cell, header.cell.parameters, rtol=1e-3)


def _calculate_map(
    header: MapHeader, grid: DensityGrid, xyz: FloatArray, weights: FloatArray, resolution: float
) -> DensityGrid:
    """Return the map of Gaussian atoms at `xyz`, on the voxels of `grid`."""
    calculated = grid._replace(values=np.zeros(grid.values.shape, np.float32))
    sigma = max(
        np.hypot(_SIGMA_PER_RESOLUTION * resolution, _MIN_SIGMA), header.voxel_size.max() / 2
    )
    add_gaussians(calculated, xyz, weights, np.tile(sigma**2 * np.eye(3), (len(xyz), 1, 1)))
    return calculated


def _build_scale_finding(pixel_size: float, scale: float, is_rescaled: bool) -> Finding:
    excess = scale - 1
    severity: Severity = "error" if abs(excess) > _SCALE_ERROR_THRESHOLD else "warning"
    message = (
        f"the model fits the map best at a pixel size of {pixel_size / scale:.3f} Å; the map's "
        f"{pixel_size:.3f} Å is {abs(excess):.1%} {'larger' if excess > 0 else 'smaller'}"
    )
    if is_rescaled:
        severity, message = "error", f"{message}, and does not fit, so the scores use the former"
    return Finding("scale", severity, None, None, message, abs(excess))


def _build_displacement_finding(displacement: Placement) -> Finding:
    message = (
        f"the whole model fits the map better after a shift of {displacement.format_shift()}, so "
        "no residue is judged by the density: check the map's origin and pixel size"
    )
    distance = float(np.linalg.norm(displacement.shift))
    return Finding("density fit", "error", None, None, message, distance)


def _mask_scored_groups(is_scored: BoolArray, group: IntArray, group_count: int) -> BoolArray:
    """Return whether more than half of the atoms of each group have a score."""
    return np.bincount(group, np.where(is_scored, 1, -1), group_count) > 0


def _average_groups(
    scores: FloatArray, is_scored: BoolArray, group: IntArray, group_count: int
) -> FloatArray:
    """Return the mean of the `scores` in each group; NaN unless most of its atoms have one."""
    sums = np.bincount(group[is_scored], scores[is_scored], group_count)
    means = sums / np.bincount(group[is_scored], minlength=group_count).clip(1)
    return np.where(_mask_scored_groups(is_scored, group, group_count), means, np.nan)


def _assign_reasons(
    residue: IntArray, is_outside: BoolArray, q_score: ResidueScores
) -> NDArray[np.object_]:
    """Return why each residue has no Q-score. `residue` and `is_outside` are per heavy atom."""
    residue_count = len(q_score.whole)
    conditions = [
        np.isfinite(q_score.whole),
        np.bincount(residue, is_outside, residue_count) > 0,
        np.bincount(residue, minlength=residue_count) > 0,
    ]
    reason_index = np.select(conditions, range(len(conditions)), len(conditions))
    return lookup_labels(UNSCORED_REASONS, reason_index)


def _compute_mean(values: FloatArray | BoolArray) -> float | None:
    return float(values.mean(dtype=np.float64)) if len(values) else None
