"""Whether a model is in its map's frame, and the scale at which it fits the map best.

Both use the contrast at an atom: the map value there, minus the mean value half a resolution
element away. Its mean is 0 for atoms at random positions, whatever the map's offset and mask.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from valdb.density.interpolation import interpolate
from valdb.errors import DensityError
from valdb.formats.maps import MapHeader, read_map_region
from valdb.structure.arrays import FloatArray
from valdb.structure.density_grid import DensityGrid

# Limits of `score_placement`. Deposited models have 0.3 to 0.9, and rotated ones under 0.1.
_GOOD_SCORE, _MIN_SCORE = 0.4, 0.13
_MIN_SHIFTED_SCORE = 0.2  # a model that fits better when shifted is still scored above this
# Another placement is the right one if it exceeds this score, and this multiple of the model's.
_MIN_ALTERNATIVE_SCORE, _MIN_ALTERNATIVE_RATIO = 0.4, 1.5
_SAMPLE_SIZE, _SEARCH_SAMPLE_SIZE = 1500, 500  # atoms
_SEARCH_SCALES = np.linspace(0.9, 1.1, 101)
_SEARCH_SHIFTS = 1.5 * (np.indices((11, 11, 11)).reshape(3, -1).T - 5)  # Å
_SEARCH_MARGIN = 12.0  # Å
# A scale is wrong if it exceeds all of these.
_MIN_SCALE_DEVIATION, _MIN_SCALE_Z_SCORE = 0.01, 5.0
_MIN_SCALE_DISPLACEMENT = 0.09  # RMS over the atoms, as a fraction of the resolution
_MAX_SCALE_TOLERANCE = 0.05  # a smaller model does not determine the scale
# A model is displaced if a shift exceeds both. Deposited models move up to 0.09 of the resolution.
_MIN_SHIFT_PER_RESOLUTION, _MIN_SHIFT_GAIN = 0.25, 0.05
_MAX_ITERATIONS, _BLOCK_COUNT = 8, 32

_PROBE_DIRECTIONS = np.vstack([np.eye(3), -np.eye(3)])
_AXIS_FLIPS = np.array([(-1, 1, 1), (1, -1, 1), (1, 1, -1), (-1, -1, -1)])
_AXIS_SWAPS = ([1, 0, 2], [2, 1, 0], [0, 2, 1])


class Placement(NamedTuple):
    """The transform `scale * xyz + shift` of a model that fits a map best."""

    scale: float
    shift: FloatArray  # (3,), Å
    scale_tolerance: float  # the deviation from 1 that noise and blurring may cause

    @property
    def is_scale_determined(self) -> bool:
        return self.scale_tolerance < _MAX_SCALE_TOLERANCE

    @property
    def has_wrong_scale(self) -> bool:
        return self.is_scale_determined and abs(self.scale - 1) > self.scale_tolerance

    def apply(self, xyz: FloatArray) -> FloatArray:
        return self.scale * xyz + self.shift

    def format_shift(self) -> str:
        return "({:z.1f}, {:z.1f}, {:z.1f}) Å".format(*self.shift)


def score_placement(grid: DensityGrid, xyz: FloatArray, resolution: float) -> FloatArray:
    """Return the mean contrast over its RMS, minus two standard errors, for (..., atoms, 3) `xyz`.

    Atoms outside `grid` or deep in a masked region do not count. With no other atom, it is -2.
    """
    contrast = _compute_contrast(grid, xyz, resolution).astype(np.float64)
    z_score = contrast.sum(axis=-1) / np.linalg.norm(contrast, axis=-1).clip(1e-300)
    score: FloatArray = (z_score - 2) / np.sqrt(np.maximum(np.count_nonzero(contrast, axis=-1), 1))
    return score


def refine_placement(grid: DensityGrid, xyz: FloatArray, resolution: float) -> Placement:
    """Return the scale and shift that maximize the contrast at `xyz`, by Newton's method."""
    is_covered = np.nan_to_num(interpolate(grid, xyz)) != 0
    xyz = _sample_atoms(xyz[is_covered] if is_covered.any() else xyz, _SAMPLE_SIZE)
    center = xyz.mean(axis=0)
    radius = max(float(np.sqrt(xyz.var(axis=0).sum())), 1.0)
    # Three translations and an expansion. Each moves the atoms by one step, as an RMS.
    step = resolution / 6
    modes = step * np.stack(np.broadcast_arrays(*np.eye(3), (xyz - center) / radius))
    amplitudes = np.zeros(len(modes))
    for _ in range(_MAX_ITERATIONS):
        moved = xyz + np.tensordot(amplitudes, modes, 1)
        middle = _compute_contrast(grid, moved, resolution)
        upper, lower = _compute_contrast(grid, moved + np.stack([modes, -modes]), resolution)
        curvatures = np.maximum((2 * middle - upper - lower).sum(axis=1, dtype=float), 1e-30)
        atom_steps = (upper - lower) / (2 * curvatures[:, None])
        amplitudes += atom_steps.sum(axis=1).clip(-1, 1)
        if abs(atom_steps.sum(axis=1)).max() < 0.25:
            break
    # The errors of nearby atoms are correlated, so the variance is taken over blocks of atoms.
    block_steps = [block.sum() for block in np.array_split(atom_steps[-1], _BLOCK_COUNT)]
    expansion = float(amplitudes[-1] * step / radius)
    error = float(np.std(block_steps) * np.sqrt(_BLOCK_COUNT) * step / radius)
    tolerance = max(
        _MIN_SCALE_DEVIATION,
        _MIN_SCALE_Z_SCORE * error,
        _MIN_SCALE_DISPLACEMENT * resolution / radius,
    )
    return Placement(1 + expansion, amplitudes[:3] * step - expansion * center, tolerance)


def find_displacement(
    grid: DensityGrid, xyz: FloatArray, resolution: float, refined: Placement
) -> Placement | None:
    """Return the translation in the `refined` placement, if it alone fits `grid` clearly better."""
    sample = _sample_atoms(xyz[np.isfinite(interpolate(grid, xyz))], _SAMPLE_SIZE)
    shift = (refined.apply(sample) - sample).mean(axis=0)
    if refined.has_wrong_scale or np.linalg.norm(shift) < _MIN_SHIFT_PER_RESOLUTION * resolution:
        return None
    before, after = score_placement(grid, np.stack([sample, sample + shift]), resolution)
    return refined._replace(scale=1.0, shift=shift) if after - before > _MIN_SHIFT_GAIN else None


def verify_frame(
    header: MapHeader, grid: DensityGrid, xyz: FloatArray, resolution: float
) -> Placement | None:
    """Raise `DensityError` unless the atoms `xyz` fit `grid`, a region of the map of `header`.

    Return the placement that fits much better, if there is one: a wrong scale, or a small shift.
    """
    values = interpolate(grid, xyz)
    sample = _sample_atoms(xyz[np.isfinite(values)], _SAMPLE_SIZE)
    score = float(score_placement(grid, sample, resolution))
    if score >= _GOOD_SCORE:
        return None
    required_score = max(_MIN_ALTERNATIVE_SCORE, _MIN_ALTERNATIVE_RATIO * score)
    if score_placement(grid._replace(values=-grid.values), sample, resolution) > required_score:
        raise DensityError(
            f"{header.path}: the map is negative at the model's atoms: its contrast is inverted. "
            "Multiply it by -1."
        )

    def load_grid(candidates: FloatArray) -> DensityGrid:
        return grid if grid.is_periodic else read_map_region(header, candidates, _SEARCH_MARGIN)

    def search(groups: Iterable[FloatArray]) -> FloatArray | None:
        return _find_fitting_candidate(groups, load_grid, resolution, required_score)

    sample = _sample_atoms(sample if len(sample) else xyz, _SEARCH_SAMPLE_SIZE)
    if (moved := search(_generate_rescaled_and_shifted(header, sample))) is not None:
        placement = refine_placement(load_grid(moved), moved, resolution)
        scale = float(np.sqrt(placement.apply(moved).var(axis=0).sum() / sample.var(axis=0).sum()))
        shift = (placement.apply(moved) - scale * sample).mean(axis=0)
        placement = Placement(scale, shift, placement.scale_tolerance)
        if placement.has_wrong_scale and not grid.is_periodic:
            return placement
        placement = placement._replace(scale=1.0, shift=(moved - sample).mean(axis=0))
        if score > _MIN_SHIFTED_SCORE:
            return placement
        raise DensityError(
            f"{header.path}: the model is not in the map's frame: it fits after a shift of "
            f"{placement.format_shift()}. Correct the map's origin or pixel size."
        )
    if search(_generate_mirror_images(header, _sample_atoms(xyz, _SEARCH_SAMPLE_SIZE))) is not None:
        raise DensityError(
            f"{header.path}: the map is mirrored: the model fits its mirror image. "
            "Flip the map's hand, or correct its axis order."
        )
    if score < _MIN_SCORE:
        raise DensityError(
            f"{header.path}: the model is not in the map's frame: {_describe_misfit(values)}. "
            "Check that this is its map, and fit the model into it."
        )
    return None


def _describe_misfit(values: FloatArray) -> str:
    """Return why a model does not fit a map that has `values` at its atoms."""
    if (outside_fraction := np.isnan(values).mean()) > 0.5:
        return f"{outside_fraction:.0%} of its atoms are outside the box"
    if (masked_fraction := np.mean(values == 0)) > 0.5:
        return f"the map is zero at {masked_fraction:.0%} of its atoms"
    return "its atoms lie on density no more than by chance"


def _find_fitting_candidate(
    groups: Iterable[FloatArray],
    load_grid: Callable[[FloatArray], DensityGrid],
    resolution: float,
    required_score: float,
) -> FloatArray | None:
    """Return the best of all candidates, refined, if it exceeds `required_score`.

    A group is (candidates, atoms, 3), and is scored in one region of the map.
    """
    best = None
    for candidates in groups:
        grid = load_grid(candidates)
        xyz = candidates[score_placement(grid, candidates, resolution).argmax()]
        xyz = refine_placement(grid, xyz, resolution).apply(xyz)
        if (score := float(score_placement(grid, xyz, resolution))) > required_score:
            best, required_score = xyz, score
    return best


def _generate_rescaled_and_shifted(header: MapHeader, xyz: FloatArray) -> Iterator[FloatArray]:
    """Yield `xyz` shifted, and scaled about each point that a change of pixel size may keep."""
    yield xyz + _SEARCH_SHIFTS[:, None]
    box_points = header.to_coordinates(np.array([np.zeros(3), header.shape / 2]))
    fixed_points = np.vstack([np.zeros(3), xyz.mean(axis=0), box_points])[:, None, None]
    yield np.concatenate(fixed_points + _SEARCH_SCALES[:, None, None] * (xyz - fixed_points))


def _generate_mirror_images(header: MapHeader, xyz: FloatArray) -> Iterator[FloatArray]:
    """Yield `xyz` reflected about its centre and about the box's, and with two map axes swapped."""
    yield xyz.mean(axis=0) + _AXIS_FLIPS[:, None] * (xyz - xyz.mean(axis=0))
    indices = header.to_indices(xyz)
    centers = np.array([header.shape - 1, header.shape])[:, None] / 2  # programs use either
    for flip in _AXIS_FLIPS:
        yield header.to_coordinates(centers + flip * (indices - centers))
    for axes in _AXIS_SWAPS:
        yield header.to_coordinates(indices[None, :, axes])


def _compute_contrast(grid: DensityGrid, xyz: FloatArray, resolution: float) -> FloatArray:
    """Return the contrast at `xyz`, (..., 3); 0 where it needs a point outside `grid`."""
    values = interpolate(grid, xyz)
    probes = max(resolution / 2, 1.0) * _PROBE_DIRECTIONS
    probe_grids = (grid._replace(offset=grid.offset + grid.matrix @ probe) for probe in probes)
    contrast = sum(values - interpolate(probe_grid, xyz) for probe_grid in probe_grids)
    return np.nan_to_num(contrast)


def _sample_atoms(xyz: FloatArray, max_count: int) -> FloatArray:
    return xyz[:: len(xyz) // max_count + 1]
