"""Features of each side chain's site that exclude the side chain itself, and rotamer types.

A rotamer type is one integer that encodes an amino acid and one of three χ1 wells.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from valdb.membrane.classification import BARREL
from valdb.qmeanbrane.dimensions import AMINO_ACID_COUNT, CHI1_WELL_COUNT, SITE_PROBE_COUNT
from valdb.qmeanbrane.observations import Observations
from valdb.runtime import simd
from valdb.runtime.jit import njit
from valdb.structure.amino_acids import CA, CB, ELEMENTS, HAS_ATOM, SLOT_COUNT, N, O
from valdb.structure.arrays import FloatArray, IntArray
from valdb.structure.geometry import compute_ideal_cbeta, generate_sphere_points

# Kyte & Doolittle (1982), in the order of RESIDUE_TYPES.
# fmt: off
HYDROPATHY = np.array([
    1.8, -4.5, -3.5, -3.5, 2.5, -3.5, -3.5, -0.4, -3.2, 4.5,
    3.8, -3.9, 1.9, 2.8, -1.6, -0.8, -0.7, -0.9, -1.3, 4.2, 0.0,
])
# fmt: on
_CHANNEL_COUNT = 8
_CBETA, _CBETA_HYDROPATHY, _CBETA_SIZE, _CARBONYL, _AMIDE, _APOLAR, _NITROGEN, _OXYGEN = range(8)
_SIDE_CHAIN_CHANNEL = np.select([ELEMENTS == "N", ELEMENTS == "O"], [_NITROGEN, _OXYGEN], _APOLAR)
SIDE_CHAIN_COLUMNS = slice(_APOLAR * SITE_PROBE_COUNT, _CHANNEL_COUNT * SITE_PROBE_COUNT)
_MIN_NEIGHBOR_WEIGHT = 0.056  # the spatial smoothing weight of CA atoms 12 Å apart
# (types, slots): the channel of each atom, or -1
_ATOM_CHANNEL = np.where(np.arange(SLOT_COUNT) > CB, _SIDE_CHAIN_CHANNEL, -1)
_ATOM_CHANNEL[:, [O, N, CA]] = _CARBONYL, _AMIDE, _CBETA  # CA is replaced by the ideal Cβ
# (types, 2): the amounts in the channels _CBETA_HYDROPATHY and _CBETA_SIZE
_CBETA_AMOUNTS = np.column_stack([HYDROPATHY / 4, (HAS_ATOM.sum(axis=1) - 8) / 3])


class _DensityPoints(NamedTuple):
    """The points that contribute to the probe densities: at most `LANES` for each residue."""

    start: IntArray  # (residues + 1,)
    offset: FloatArray  # (3, points + LANES), from the residue's CA
    channel: IntArray  # (points,)
    cbeta_amounts: FloatArray  # (residues, 2)


def compute_site_features(observations: Observations) -> FloatArray:
    """Return (residues, n): probe densities of other residues' atoms, bilayer position and φ/ψ."""
    smoother = observations.spatial_smoother
    shape = len(observations.structure), _CHANNEL_COUNT, SITE_PROBE_COUNT
    densities = np.zeros(shape, np.float32)
    _add_probe_densities(
        smoother.row_start,
        smoother.neighbor,
        smoother.weight,
        observations.centers,
        observations.frames.astype(np.float32),
        _collect_density_points(observations),
        np.empty((3, simd.LANES), np.float32),
        densities,
    )
    radians = np.radians(observations.phi_psi)
    angles = np.nan_to_num(np.hstack([np.sin(radians), np.cos(radians)]))
    before = np.roll(angles, 1, axis=0) * observations.structure.bonded_to_previous[:, None]
    after = np.roll(angles, -1, axis=0) * observations.structure.bonded_to_next[:, None]
    doubled = np.nan_to_num(np.hstack([np.sin(2 * radians), np.cos(2 * radians)]))
    depth, burial, to_water, to_lipid = observations.orientation
    barrel_burial = burial * (observations.membrane_class == BARREL)
    columns: list[FloatArray] = [
        densities.reshape(len(depth), -1),
        *(smoother.weight_sum / 10, burial, barrel_burial, np.maximum(depth, 0) / 10),
        *(np.exp(-((depth / 6) ** 2)), np.exp(-(((depth + 8) / 6) ** 2))),
        *(to_water * burial, to_lipid * burial, to_lipid * barrel_burial),
        *(angles, before, after, doubled),
    ]
    return np.hstack([column.reshape(len(depth), -1) for column in columns], dtype=np.float32)


def assign_rotamer_types(observations: Observations) -> IntArray:
    """Return the rotamer type of each residue as modeled."""
    well = (np.nan_to_num(observations.chi[:, 0]) // (360 / CHI1_WELL_COUNT)).astype(
        int
    ) % CHI1_WELL_COUNT
    rotamer_types: IntArray = well * AMINO_ACID_COUNT + observations.lookup_type
    return rotamer_types


def compute_softmax(logits: FloatArray) -> FloatArray:
    """Return the row-wise softmax of `logits`, with every probability above 0."""
    odds: FloatArray = np.array(logits, order="F")  # NumPy reduces short rows slowly in C order
    odds -= odds.max(axis=1, keepdims=True)
    np.exp(odds.clip(-30, 0, out=odds), out=odds)
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


def sum_over_wells(values: FloatArray) -> FloatArray:
    """Sum `values` of shape (..., rotamer types) to (..., amino acids)."""
    summed: FloatArray = reduce(np.add, np.split(values, CHI1_WELL_COUNT, axis=-1))
    return summed


def _build_probes() -> FloatArray:
    """Return (4, probes): x, y, z and 1 / radius², in a residue frame with x from CA to Cβ."""
    cbeta = np.array([1.5, 0, 0])
    near, middle = (points[points[:, 0] > -0.3] for points in map(generate_sphere_points, (8, 16)))
    on_axis = np.array([cbeta, [4, 0, 0]])
    shells = [on_axis, cbeta + 2.2 * near, cbeta + 4.8 * middle, 8 * generate_sphere_points(16)]
    xyz = np.vstack(shells)[:SITE_PROBE_COUNT]
    radius = 3.5 + np.linalg.norm(xyz, axis=1) / 4
    return np.ascontiguousarray(np.vstack([xyz.T, radius**-2]), np.float32)


def _collect_density_points(observations: Observations) -> _DensityPoints:
    structure, centers = observations.structure, observations.centers
    channel = _ATOM_CHANNEL[structure.residue_type[structure.atom_residue], structure.atom_slot]
    is_unplaced = (channel == _CBETA) & structure.lacks_backbone[structure.atom_residue]
    atoms = np.flatnonzero((channel >= 0) & ~is_unplaced)
    residue, channel, xyz = (
        structure.atom_residue[atoms],
        channel[atoms],
        structure.xyz.take(atoms, axis=0),
    )
    xyz[channel == _CBETA] = compute_ideal_cbeta(structure)[~structure.lacks_backbone]
    offset = np.zeros((3, len(atoms) + simd.LANES), np.float32)
    offset[:, : len(atoms)] = (xyz - centers.take(residue, axis=0)).T
    return _DensityPoints(
        np.append(0, np.cumsum(np.bincount(residue, minlength=len(structure)))),
        offset,
        channel.astype(np.uint8),
        _CBETA_AMOUNTS[structure.residue_type].astype(np.float32),
    )


@njit(cache=True, fastmath=True, error_model="numpy")
def _add_probe_densities(
    start: IntArray,
    neighbor: IntArray,
    weight: FloatArray,
    centers: FloatArray,
    frames: FloatArray,
    points: _DensityPoints,
    local: FloatArray,
    densities: FloatArray,
) -> None:
    """Add the `points` of each residue's neighbors to `densities`, (residues, channels, probes).

    `local` is a buffer for one neighbor's points in the residue's frame.
    """
    for i in range(len(centers)):
        for k in range(np.uint64(start[i]), np.uint64(start[i + 1])):
            other = neighbor[k]
            if other == i or weight[k] < _MIN_NEIGHBOR_WEIGHT:
                continue
            first = points.start[other]
            x = simd.load(points.offset, (0, first)) + (centers[other, 0] - centers[i, 0])
            y = simd.load(points.offset, (1, first)) + (centers[other, 1] - centers[i, 1])
            z = simd.load(points.offset, (2, first)) + (centers[other, 2] - centers[i, 2])
            for axis in range(3):
                rotated = x * frames[i, axis, 0] + y * frames[i, axis, 1] + z * frames[i, axis, 2]
                simd.store(local, (axis, 0), rotated)
            for j in range(points.start[other + 1] - first):
                channel = points.channel[np.uint64(first + j)]
                u, v, w = local[0, j], local[1, j], local[2, j]
                for probe in range(0, SITE_PROBE_COUNT, simd.LANES):
                    density = _evaluate_kernels(u, v, w, probe)
                    _add_to(densities, (i, channel, probe), density)
                    for column in range(2 * (channel == _CBETA)):
                        amount = points.cbeta_amounts[other, column]
                        _add_to(densities, (i, _CBETA_HYDROPATHY + column, probe), amount * density)


@njit(inline="always")
def _add_to(array: FloatArray, index: simd.Index, values: simd.Vector) -> None:
    simd.store(array, index, simd.load(array, index) + values)


@njit(inline="always")
def _evaluate_kernels(x: float, y: float, z: float, start: int) -> simd.Vector:
    """Return (1 - d²/radius²)² for the probes from `start` on, d away from (x, y, z); or 0."""
    dx, dy = simd.load(_PROBES, (0, start)) - x, simd.load(_PROBES, (1, start)) - y
    dz = simd.load(_PROBES, (2, start)) - z
    kernel = np.maximum(1 - (dx * dx + dy * dy + dz * dz) * simd.load(_PROBES, (3, start)), 0)
    return kernel * kernel


_PROBES = _build_probes()
