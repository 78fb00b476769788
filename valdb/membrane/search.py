"""Search for the bilayer of minimum energy: coarse search, flood fill and refinement.

The coarse search finds the best slab for each of about 200 normals. A flood fill per normal would
dominate the run time, so each residue casts rays once. A residue faces lipid for a normal if one of
its unobstructed rays lies in the plane perpendicular to that normal.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from valdb.errors import ValdbError
from valdb.membrane.bilayer import (
    DECAY_LENGTH,
    TRANSFER_ENERGY,
    BilayerPlacement,
    SlabCandidate,
    compute_effective_slots,
    compute_sigmoid,
    get_residue_coordinates,
)
from valdb.membrane.lipid_exposure import CELL_SIZE, compute_lipid_exposure
from valdb.membrane.refinement import (
    build_sigmoid_profile,
    build_weighted_atoms,
    convert_slab_to_placement,
    refine_slab,
)
from valdb.membrane.screening import BackboneShape
from valdb.runtime.jit import njit
from valdb.structure.amino_acids import UNK
from valdb.structure.arrays import FloatArray, IntArray
from valdb.structure.geometry import generate_sphere_points
from valdb.structure.structure import Structure
from valdb.structure.surface import AccessibleSurface

SEARCH_NORMALS = generate_sphere_points(400)[:200]  # about 10° apart
HALF_WIDTHS = (11, 13, 15, 17)  # Å
MAX_DISTINCT_COSINE = np.cos(np.radians(15))  # closer normals converge to the same minimum

_RAY_DIRECTIONS = generate_sphere_points(64)  # one bit each
_MAX_IN_PLANE_SINE = 0.2  # the sine of a ray's angle to the plane
_MAX_FLAT_VARIANCE_RATIO = 0.2  # smallest over second principal variance of a flat structure
_VOXEL_SIZE = 3.0  # Å: large enough to leave no gaps between packed atoms
_MAX_RAY_STEPS = 24  # voxels: more than the diameter of the widest pore


MIN_EXPOSED_RESIDUES = 5
START_COUNT = 10
SECOND_PASS_COUNT = 2  # minima whose exposure is recomputed at the refined placement
ALTERNATIVE_MINIMA_COUNT = 2
HELIX_RESIDUES = 18  # residues: five turns, so that the two ends lie along the axis
_HELIX_RISE = 1.5  # Å for each residue
_BARREL_WIDTH = 24.0  # Å, the mean of OPM's
REDUCED_POLAR_WEIGHT = 0.4
REDUCED_POLAR_START_COUNT = 3
_SHARP_PROFILE = build_sigmoid_profile(DECAY_LENGTH)[None]
_SMOOTH_PROFILE = build_sigmoid_profile(2.0)[None]  # applied first: fewer local minima
# A weak harmonic restraint on the half width replaces the paper's bounds of 5 and 20 Å.
_WIDTH_RESTRAINTS = np.array([[0, 0, 0, 14.5], [0, 0, 0, 0.2]])
_TILT_RESTRAINTS = _WIDTH_RESTRAINTS + np.array([[0, 0, 0, 0], [0.2, 0.2, 0.2, 0]])
_PATCH_DISTANCE = 3.2  # Å from an atom's center to its accessible surface
_MIN_EXPOSED_AREA = 0.1  # Å²
_NORMAL_STEP_RADIANS = 0.04
_TIE_TOLERANCE = 0.02  # Å; above the rounding of a file's coordinates


class _SlabSearch:
    """A structure's surface in a canonical frame, so that results ignore the file's frame."""

    def __init__(self, structure: Structure, surface: AccessibleSurface) -> None:
        self.structure = structure
        included = _exclude_distant_atoms(structure.xyz)
        is_standard = structure.residue_type[structure.atom_residue[included]] != UNK
        exposed = np.flatnonzero((surface.area[included] > _MIN_EXPOSED_AREA) & is_standard)
        self.residue = structure.atom_residue[included[exposed]]
        self.residue_starts = np.flatnonzero(np.diff(self.residue, prepend=-1))
        if len(self.residue_starts) < MIN_EXPOSED_RESIDUES:
            raise ValdbError("its atoms are too scattered to judge. Check that they are in Å.")

        xyz = structure.xyz.take(included, axis=0)
        chain_rank = np.argsort(np.argsort(structure.chain_names, kind="stable"))[structure.chain]
        self.origin, self.axes = _compute_canonical_frame(
            xyz, chain_rank[structure.atom_residue[included]]
        )
        self.atoms = self.axes @ (xyz - self.origin).T
        self.rows, self.xyz = included[exposed], self.atoms.take(exposed, axis=1)
        self.patches = (
            self.xyz + _PATCH_DISTANCE * self.axes @ surface.outward_direction[self.rows].T
        )
        self.area = surface.area[self.rows]
        self.type_and_slot = (
            structure.residue_type[self.residue],
            compute_effective_slots(structure)[self.rows],
        )
        self.atom_energies = self.area * TRANSFER_ENERGY[self.type_and_slot]

    def find_minima(self, energies: FloatArray, count: int) -> list[BilayerPlacement]:
        """Return up to `count` refined coarse slabs, in order of increasing energy."""
        offsets = self.residue_starts
        area = np.add.reduceat(self.area, offsets)
        patches = np.add.reduceat(self.patches * self.area, offsets, axis=1) / area
        starts = find_initial_placements(
            self.atoms, patches, np.add.reduceat(energies, offsets), count
        )
        minima = [
            self.refine_placement(
                energies, self._center_placement(start), _SMOOTH_PROFILE, _SHARP_PROFILE
            )
            for start in starts
        ]
        return sorted(minima, key=lambda placement: placement.energy)

    def fit_to_hydrophobic_helix(self) -> Iterator[BilayerPlacement]:
        """Yield a placement across the most hydrophobic helical segment, if there is one."""
        cumulative = np.cumsum(np.bincount(self.residue, self.atom_energies, len(self.structure)))
        ca = (get_residue_coordinates(self.structure) - self.origin) @ self.axes.T
        axis = ca[HELIX_RESIDUES:] - ca[:-HELIX_RESIDUES]
        length = np.linalg.norm(axis, axis=1)
        energies = cumulative[HELIX_RESIDUES:] - cumulative[:-HELIX_RESIDUES]
        helices = np.flatnonzero(
            (np.abs(length / HELIX_RESIDUES - _HELIX_RISE) < 0.2) & (energies < 0)
        )
        for k in helices[np.argsort(energies[helices])[:1]]:
            start = BilayerPlacement(
                axis[k] / length[k], ca[k] + axis[k] / 2, 2 * _WIDTH_RESTRAINTS[0, 3], 0
            )
            yield self.refine_placement(
                self.atom_energies,
                start,
                _SMOOTH_PROFILE,
                _SHARP_PROFILE,
                restraints=_TILT_RESTRAINTS,
            )

    def fit_to_strands(self, backbone: BackboneShape) -> BilayerPlacement:
        """Return a placement perpendicular to the strands of `backbone`.

        It is not refined: a misaligned barrel exposes polar residues and has no hydrophobic band.
        """
        strand_weight = backbone.helix_strand_weights[1] + 1e-9
        axis = np.linalg.eigh(backbone.span.T * strand_weight @ backbone.span).eigenvectors[:, -1]
        center = np.average(backbone.ca, axis=0, weights=strand_weight) - self.origin
        return BilayerPlacement(self.axes @ axis, self.axes @ center, _BARREL_WIDTH, 0)

    def refine_placement(
        self,
        energies: FloatArray,
        start: BilayerPlacement,
        *profiles: FloatArray,
        restraints: FloatArray = _WIDTH_RESTRAINTS,
    ) -> BilayerPlacement:
        """Return `start`, refined against each of `profiles` in order."""
        energies = energies * self._compute_exposure(start)
        atoms = build_weighted_atoms(start.transform_points(self.xyz), energies)
        slab = np.array([0, 0, 0, start.width / 2])
        for profile in profiles:
            energy = refine_slab(atoms, profile, restraints, slab)
        return convert_slab_to_placement(slab, start, energy)

    def build_candidate(self, placement: BilayerPlacement) -> SlabCandidate:
        """Return the candidate for `placement`, transformed to the file's frame."""
        placement = self._center_placement(placement)
        normal, center = placement.normal @ self.axes, placement.center @ self.axes + self.origin
        return SlabCandidate(
            BilayerPlacement(normal, center, placement.width, placement.energy),
            self.structure.xyz[self.rows],
            self.residue,
            *self.type_and_slot,
            self.area * self._compute_exposure(placement),
        )

    def _center_placement(self, placement: BilayerPlacement) -> BilayerPlacement:
        """Center `placement` on the embedded surface's centroid, within the midplane."""
        weight = compute_sigmoid(placement.compute_depth(self.xyz.T)) * self.area + 1e-12
        centroid = self.xyz @ weight / weight.sum()
        return replace(
            placement, center=centroid - placement.compute_height(centroid) * placement.normal
        )

    def _compute_exposure(self, placement: BilayerPlacement) -> FloatArray:
        # Quantize the frame, so that coordinate rounding errors do not shift the grid.
        normal = np.round(placement.normal / _NORMAL_STEP_RADIANS)
        center = np.round(placement.center / CELL_SIZE) * CELL_SIZE
        frame = replace(placement, normal=normal / np.sqrt(normal @ normal), center=center)
        return compute_lipid_exposure(*map(frame.transform_points, (self.atoms, self.patches)))


def find_initial_placements(
    atoms: FloatArray, patches: FloatArray, energy: FloatArray, count: int
) -> list[BilayerPlacement]:
    """Return up to `count` slabs with distinct normals, in order of increasing energy.

    `atoms` and `patches` are (3, n) in Å. `energy` is the transfer energy of each patch.
    """
    corner = atoms.min(axis=1, keepdims=True)
    voxels = ((atoms - corner) / _VOXEL_SIZE).astype(np.intp)
    is_occupied = np.zeros(voxels.max(axis=1) + 1, np.bool_)
    is_occupied[tuple(voxels)] = True
    ray_masks = np.zeros(len(energy), np.uint64)
    _mark_unobstructed_rays(is_occupied, (patches - corner) / _VOXEL_SIZE, ray_masks)
    max_height = int(np.sqrt(np.einsum("ij,ij->j", patches, patches).max())) + max(HALF_WIDTHS) + 2
    # In a wide, flat complex a 10° error exceeds the bilayer width, so add its plane's normal.
    variances, axes = np.linalg.eigh(np.cov(patches))
    normals = SEARCH_NORMALS
    if variances[0] < _MAX_FLAT_VARIANCE_RATIO * variances[1]:
        normals = np.vstack([SEARCH_NORMALS, axes[:, 0] * np.copysign(1, axes[2, 0])])
    in_plane = np.packbits(
        np.abs(normals @ _RAY_DIRECTIONS.T) < _MAX_IN_PLANE_SINE, axis=1, bitorder="little"
    )
    slabs, sums = np.zeros((len(normals), 3)), np.zeros((len(normals), 2 * max_height + 1))
    _find_best_slabs(patches, energy, ray_masks, normals, in_plane.view("<u8")[:, 0], sums, slabs)

    placements: list[BilayerPlacement] = []
    remaining = np.argsort(slabs[:, 2], kind="stable")
    while len(remaining) and len(placements) < count:
        best = remaining[0]
        offset, half_width, slab_energy = slabs[best].tolist()
        placements.append(
            BilayerPlacement(normals[best], offset * normals[best], 2 * half_width, slab_energy)
        )
        remaining = remaining[np.abs(normals[remaining] @ normals[best]) < MAX_DISTINCT_COSINE]
    return placements


def iter_slab_candidates(
    structure: Structure, surface: AccessibleSurface, barrel: BackboneShape | None = None
) -> Iterator[SlabCandidate]:
    """Lazily yield candidate bilayers for `structure`, in this order.

    1. The minimum of the energy of Studer et al. (2014).
    2. The next lowest minima.
    3. A slab across the most hydrophobic helix, since a single helix often has lower energy when
        parallel to the bilayer.
    4. The minimum with reduced polar energies, since a poor model exposes many polar atoms to
        lipid.
    5. If `barrel` is given, a slab around its strands, regardless of sequence.
    """
    search = _SlabSearch(structure, surface)
    minima = search.find_minima(search.atom_energies, START_COUNT)
    refined = [
        search.refine_placement(search.atom_energies, placement, _SHARP_PROFILE)
        for placement in minima[:SECOND_PASS_COUNT]
    ]
    yield search.build_candidate(min(refined, key=lambda placement: placement.energy))
    yield from map(
        search.build_candidate, _deduplicate_placements(minima)[1 : 1 + ALTERNATIVE_MINIMA_COUNT]
    )
    yield from map(search.build_candidate, search.fit_to_hydrophobic_helix())
    reduced_energies = np.where(
        search.atom_energies > 0, REDUCED_POLAR_WEIGHT * search.atom_energies, search.atom_energies
    )
    yield search.build_candidate(search.find_minima(reduced_energies, REDUCED_POLAR_START_COUNT)[0])
    if barrel:
        yield search.build_candidate(search.fit_to_strands(barrel))


@njit(cache=True, error_model="numpy")
def _mark_unobstructed_rays(
    is_occupied: NDArray[np.bool_], origins: FloatArray, ray_masks: NDArray[np.uint64]
) -> None:
    """Set the bit of each ray from `origins` that hits no occupied voxel. Units are voxels."""
    rays = _RAY_DIRECTIONS
    for i in range(len(ray_masks)):
        for ray in range(len(rays)):
            is_clear = True
            for step in range(1, _MAX_RAY_STEPS):
                x = origins[0, i] + step * rays[ray, 0]
                y = origins[1, i] + step * rays[ray, 1]
                z = origins[2, i] + step * rays[ray, 2]
                if (
                    0 <= x < is_occupied.shape[0]
                    and 0 <= y < is_occupied.shape[1]
                    and 0 <= z < is_occupied.shape[2]
                ):
                    is_clear = not is_occupied[np.uint32(x), np.uint32(y), np.uint32(z)]
                    if not is_clear:
                        break
                elif step > 2:
                    break
            ray_masks[i] |= np.uint64(is_clear) << np.uint64(ray)


@njit(cache=True, error_model="numpy")
def _find_best_slabs(
    patches: FloatArray,
    energy: FloatArray,
    ray_masks: NDArray[np.uint64],
    normals: FloatArray,
    rays_in_plane: NDArray[np.uint64],
    sums: FloatArray,
    slabs: FloatArray,
) -> None:
    """Write the offset, half width and energy of each normal's best slab to `slabs`.

    `sums` has a row of zeros per normal, with 1 Å bins from the lowest to the highest height.
    """
    max_height = sums.shape[1] // 2
    for k in range(len(normals)):
        cumulative = sums[k]
        x, y, z = normals[k, 0], normals[k, 1], normals[k, 2]
        for i in range(len(energy)):
            height = x * patches[0, i] + y * patches[1, i] + z * patches[2, i]
            cumulative[np.uint32(height + max_height + 1)] += energy[i] * (
                ray_masks[i] & rays_in_plane[k] != 0
            )
        for level in range(1, len(cumulative)):
            cumulative[level] += cumulative[level - 1]
        slabs[k, 2] = np.inf
        for half_width in HALF_WIDTHS:
            for level in range(half_width, len(cumulative) - half_width):
                slab_energy = cumulative[level + half_width] - cumulative[level - half_width]
                if slab_energy < slabs[k, 2]:
                    slabs[k, 0] = level - max_height
                    slabs[k, 1] = half_width
                    slabs[k, 2] = slab_energy


def _deduplicate_placements(placements: list[BilayerPlacement]) -> list[BilayerPlacement]:
    """Return `placements` without those whose normal is within 15° of an earlier retained one."""
    distinct: list[BilayerPlacement] = []
    for placement in placements:
        if all(abs(placement.normal @ other.normal) < MAX_DISTINCT_COSINE for other in distinct):
            distinct.append(placement)
    return distinct


def _exclude_distant_atoms(xyz: FloatArray) -> IntArray:
    """Return the indices of `xyz` without distant outliers, which would enlarge the grids."""
    offsets = xyz - np.median(xyz[::16], axis=0)
    offsets -= offsets[np.argmin(np.einsum("ij,ij->i", offsets, offsets))]
    max_distance = 500 + 4 * np.cbrt(
        len(xyz)
    )  # Å; the largest capsids and filaments stay within it
    return np.flatnonzero(np.einsum("ij,ij->i", offsets, offsets) < max_distance**2)


def _compute_canonical_frame(xyz: FloatArray, rank: IntArray) -> tuple[FloatArray, FloatArray]:
    """Return an origin and row axes defined by the outermost atoms of `xyz`.

    Principal axes are degenerate under symmetry. Ties in distance go to the lowest `rank`.
    """
    origin = xyz.mean(axis=0)
    offsets = xyz - origin

    def find_outermost(squared: FloatArray) -> FloatArray:
        distance = np.sqrt(np.abs(squared))
        tied = np.flatnonzero(distance >= distance.max() - _TIE_TOLERANCE)
        offset: FloatArray = offsets[tied[rank[tied].argmin()]]
        return offset

    squared = np.einsum("ij,ij->i", offsets, offsets)
    furthest = find_outermost(squared)
    widest = find_outermost(squared - (offsets @ furthest) ** 2 / (furthest @ furthest + 1e-9))
    basis, lengths = np.linalg.qr(np.column_stack([furthest, widest]))
    first, second = (basis * np.copysign(1, lengths.diagonal())).T
    return origin, np.array([first, second, np.cross(first, second)])
