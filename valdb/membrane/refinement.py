"""Levenberg–Marquardt refinement and calibration of a bilayer slab.

A slab is (a, b, offset, half width) in Å, in the frame of a starting placement. Its normal is (a,
b, TILT_RADIUS), normalized.

The energy of Studer et al. (2014) finds the hydrophobic region, but its exact minimum depends on
single side chains. `SlabCalibration` refines the slab with a smoother energy that is fitted to the
planes of OPM. That energy has eleven atom groups, and priors on width and tilt for each class.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from valdb.membrane.bilayer import BilayerPlacement, SlabCandidate, compute_sigmoid
from valdb.membrane.oligomers import Oligomer
from valdb.membrane.parameters import MembraneParameters
from valdb.runtime import simd
from valdb.runtime.jit import njit
from valdb.structure.amino_acids import (
    CB,
    IS_POLAR,
    IS_RING_CARBON,
    RESIDUE_TYPES,
    SLOT_COUNT,
    mask_side_chains,
)
from valdb.structure.arrays import BoolArray, FloatArray, IntArray

TILT_RADIUS = 20.0  # Å: a tilt is the rise at this radius, so all slab parameters are lengths
MAX_PROFILE_DEPTH = 36.0  # Å from a plane, beyond which a profile is flat
_NODES_PER_ANGSTROM = 8
_NODE_DEPTHS = np.arange(-MAX_PROFILE_DEPTH, MAX_PROFILE_DEPTH + 0.01, 1 / _NODES_PER_ANGSTROM)
_MAX_STEPS = 40
_MAX_STEP_LENGTH = 3.0  # Å
_CONVERGENCE_TOLERANCE = 1e-3  # Å


_IS_BACKBONE = np.arange(SLOT_COUNT) < CB
_ATOM_GROUP_MASKS = {
    "backbone N and O": IS_POLAR & _IS_BACKBONE,
    "cation": IS_POLAR & mask_side_chains("ARG", "LYS"),
    "anion": IS_POLAR & mask_side_chains("ASP", "GLU"),
    "N and O of an aromatic ring": IS_POLAR & mask_side_chains("TRP", "TYR"),
    "hydroxyl": IS_POLAR & mask_side_chains("SER", "THR"),
    "amide and imidazole": IS_POLAR,
    "phenyl": IS_RING_CARBON & mask_side_chains("PHE"),
    "polar aromatic ring": IS_RING_CARBON & mask_side_chains("TRP", "TYR"),
    "polar side chain": mask_side_chains("ARG", "ASN", "ASP", "GLN", "GLU", "HIS", "LYS"),
    "backbone C": _IS_BACKBONE,
    "aliphatic": np.array(True),
}
ATOM_GROUP = np.select(list(_ATOM_GROUP_MASKS.values()), range(len(_ATOM_GROUP_MASKS)))
"""(types, slots): the index of the first group that matches each atom."""
_TYPICAL_PERIMETER = 200.0  # Å: embedded surface area divided by bilayer width
_PERIMETER_RANGE = (60.0, 850.0)  # Å; the priors are not extrapolated beyond this range


class WeightedAtoms(NamedTuple):
    """Energy terms: each atom contributes `weight` times its profile's value at its depth.

    `build_weighted_atoms` pads them to whole SIMD vectors, with atoms of weight 0.
    """

    xyz: FloatArray  # (3, n) Å, in the frame of the starting placement
    weight: FloatArray  # (n,)
    profile_index: NDArray[np.int32]  # (n,) index into the profiles


def build_weighted_atoms(
    xyz: FloatArray, weight: FloatArray, profile_index: IntArray | int = 0
) -> WeightedAtoms:
    """Return the atoms at `xyz`, (3, n), with padding."""
    count, size = len(weight), len(weight) + -len(weight) % simd.LANES
    atoms = WeightedAtoms(np.zeros((3, size)), np.zeros(size), np.zeros(size, np.int32))
    atoms.xyz[:, :count], atoms.weight[:count] = xyz, weight
    atoms.profile_index[:count] = profile_index
    return atoms


class SlabCalibration:
    """The calibration energy of one candidate. `class_index` is 0 for helical, 1 for barrel."""

    def __init__(self, candidate: SlabCandidate, oligomer: Oligomer, class_index: int) -> None:
        backbone = oligomer.backbone_shape
        self.candidate = candidate
        self.initial_placement = candidate.placement
        self.class_index = class_index
        xyz = self.initial_placement.transform_points(candidate.xyz.T)
        self.atoms = build_weighted_atoms(
            xyz, candidate.area, ATOM_GROUP[candidate.residue_type, candidate.slot]
        )
        perimeter = (
            candidate.area
            @ compute_sigmoid(self.initial_placement.compute_depth(candidate.xyz))
            / self.initial_placement.width
        )
        depth = self.initial_placement.compute_depth(backbone.ca)
        log_perimeter = np.log(np.clip(perimeter, *_PERIMETER_RANGE) / _TYPICAL_PERIMETER)
        self.prior_features = np.array(
            [1, log_perimeter, _compute_repeat_fraction(oligomer.structure.residue_type, depth > 0)]
        )

        spans = backbone.span @ self.initial_placement.axes.T
        weight = (
            backbone.helix_strand_weights[class_index]
            * compute_sigmoid(depth - 2)
            * np.sign(spans[:, 2])
        )
        axis = weight @ spans
        self.axis_tilt = TILT_RADIUS * axis[:2] / (axis[2] + 1)

    def compute_restraints(self, priors: FloatArray) -> FloatArray:
        """Return (2, 4) restraints toward the helix or strand axis, zero offset and typical width.

        `priors`, (4, 3), maps `prior_features` to the log force constants of tilt, offset and half
        width, and to the target half width in Å.
        """
        tilt, offset, width, half_width = priors @ self.prior_features
        return np.array([[*self.axis_tilt, 0, half_width], np.exp([tilt, tilt, offset, width])])

    def fit_slab(self, profiles: FloatArray, priors: FloatArray) -> FloatArray:
        """Return the slab of minimum energy under `profiles` and `priors`."""
        slab = np.array([0, 0, 0, self.initial_placement.width / 2])
        refine_slab(self.atoms, profiles, self.compute_restraints(priors), slab)
        return slab

    def compute_placement(self, parameters: MembraneParameters) -> BilayerPlacement:
        """Return the calibrated placement, with its uncalibrated transfer energy."""
        slab = self.fit_slab(
            build_transfer_profiles(parameters.transfer), parameters.priors[self.class_index]
        )
        slab[3] = max(slab[3], parameters.thinnest[self.class_index] / 2)
        placement = convert_slab_to_placement(slab, self.initial_placement, np.nan)
        return replace(placement, energy=self.candidate.compute_energy(placement))


def build_sigmoid_profile(decay: float, shift: float = 0.0) -> FloatArray:
    """Return (nodes, 3): value, slope and curvature of a sigmoid centered at depth `shift` Å."""
    value = compute_sigmoid(_NODE_DEPTHS - shift, decay)
    slope = value * (1 - value) / decay
    return np.column_stack([value, slope, slope * (1 - 2 * value) / decay])


def convert_slab_to_placement(
    slab: FloatArray, start: BilayerPlacement, energy: float
) -> BilayerPlacement:
    """Return the placement of `slab`, which is given in the frame of `start`."""
    normal = np.array([slab[0], slab[1], TILT_RADIUS]) @ start.axes
    normal /= np.sqrt(normal @ normal)
    return BilayerPlacement(normal, start.center + slab[2] * normal, 2 * float(slab[3]), energy)


def refine_slab(
    atoms: WeightedAtoms, profiles: FloatArray, restraints: FloatArray, slab: FloatArray
) -> float:
    """Minimize `evaluate_slab_energy` over `slab`, in place, and return the minimum energy."""
    buffers = np.empty((3, 4, 5)), np.zeros((2, 4))
    return _minimize_slab_energy(atoms, profiles, restraints, slab, *buffers)


@njit(cache=True, error_model="numpy")
def _minimize_slab_energy(
    atoms: WeightedAtoms,
    profiles: FloatArray,
    restraints: FloatArray,
    slab: FloatArray,
    matrices: FloatArray,
    vectors: FloatArray,
) -> float:
    system, trial_system, matrix = matrices[0], matrices[1], matrices[2]
    trial, step = vectors[0], vectors[1]
    energy = evaluate_slab_energy(atoms, profiles, restraints, slab, system)
    damping = 0.1
    for _ in range(_MAX_STEPS):
        while not _solve_damped_step(system, damping, matrix, step) and damping < 1e9:
            damping *= 3
        for k in range(4):
            trial[k] = slab[k] - step[k]
        trial_energy = evaluate_slab_energy(atoms, profiles, restraints, trial, trial_system)
        if trial_energy < energy:
            energy, system, trial_system = trial_energy, trial_system, system
            for k in range(4):
                slab[k] = trial[k]
            damping /= 3
        else:
            damping = 4 * damping + 0.1
        if step[0] ** 2 + step[1] ** 2 + step[2] ** 2 + step[3] ** 2 < _CONVERGENCE_TOLERANCE**2:
            break
    return energy


@njit(cache=True, error_model="numpy")
def evaluate_slab_energy(
    atoms: WeightedAtoms,
    profiles: FloatArray,
    restraints: FloatArray,
    slab: FloatArray,
    system: FloatArray,
) -> float:
    """Return the energy of `slab` in kcal/mol, and write [Hessian | gradient] to `system`, (4, 5).

    `profiles` is (profiles, nodes, 3). `restraints`, (2, 4), holds each parameter's target in Å and
    force constant in kcal/(mol·Å²).
    """
    scale = 1 / np.sqrt(slab[0] ** 2 + slab[1] ** 2 + TILT_RADIUS**2)
    a, b, c = slab[0] * scale, slab[1] * scale, TILT_RADIUS * scale
    offset, half_width = slab[2], slab[3]
    energies = g0 = g1 = g2 = g3 = simd.convert(0, np.float64)
    h00 = h01 = h02 = h03 = h11 = h12 = h13 = h23 = h33 = energies
    for i in range(0, len(atoms.weight), simd.LANES):
        x, y = simd.load(atoms.xyz, (0, i)), simd.load(atoms.xyz, (1, i))
        height = a * x + b * y + c * simd.load(atoms.xyz, (2, i))
        side = np.where(height > offset, simd.convert(1, np.float64), -1)
        position = (half_width + MAX_PROFILE_DEPTH) - side * (height - offset)  # from node 0
        if not np.sum(position >= 0):
            continue
        weight = np.where(position >= 0, simd.load(atoms.weight, i), 0)
        position = np.minimum(np.maximum(position, 0), 2 * MAX_PROFILE_DEPTH)
        node = simd.convert(position * _NODES_PER_ANGSTROM + 0.5, np.int32)
        delta = position - simd.convert(node, np.float64) / _NODES_PER_ANGSTROM
        index = 3 * (simd.load(atoms.profile_index, i) * profiles.shape[1] + node)
        slope = weight * simd.gather(profiles, index, 1)
        curvature = weight * simd.gather(profiles, index, 2)
        energies += weight * simd.gather(profiles, index, 0) + delta * (
            slope + delta * curvature / 2
        )
        slope += delta * curvature
        # The derivatives of the depth by the slab's parameters are (p, q, side, 1).
        p, q = side * scale * (height * a - x), side * scale * (height * b - y)
        g0, g1, g2, g3 = g0 + slope * p, g1 + slope * q, g2 + slope * side, g3 + slope
        cp, cq = curvature * p, curvature * q
        h00, h01, h02, h03 = h00 + cp * p, h01 + cp * q, h02 + cp * side, h03 + cp
        h11, h12, h13 = h11 + cq * q, h12 + cq * side, h13 + cq
        h23, h33 = h23 + curvature * side, h33 + curvature
    terms = (
        (h00, h01, h02, h03, g0),
        (h01, h11, h12, h13, g1),
        (h02, h12, h33, h23, g2),
        (h03, h13, h23, h33, g3),
    )
    energy = np.sum(energies)
    for k in range(4):
        for column in range(5):
            system[k, column] = np.sum(terms[k][column])
        deviation, stiffness = slab[k] - restraints[0, k], restraints[1, k]
        energy += stiffness * deviation**2
        system[k, k] += 2 * stiffness
        system[k, 4] += 2 * stiffness * deviation
    return float(energy)


def build_transfer_profiles(transfer: FloatArray) -> FloatArray:
    """Return (groups, nodes, 3) profiles from `PROFILE_BASIS` weights in kcal/(mol·Å²)."""
    return np.tensordot(transfer, PROFILE_BASIS, 1)


@njit(cache=True, error_model="numpy")
def _solve_damped_step(
    system: FloatArray, damping: float, matrix: FloatArray, step: FloatArray
) -> bool:
    """Solve the damped `system` for `step` by Gaussian elimination in the buffer `matrix`.

    Return False if the matrix is not positive definite or `step` exceeds `_MAX_STEP_LENGTH`.
    """
    for row in range(4):
        for column in range(5):
            matrix[row, column] = system[row, column]
    for pivot in range(4):
        matrix[pivot, pivot] += damping
        if not matrix[pivot, pivot] > 0:
            return False
        for row in range(pivot + 1, 4):
            factor = matrix[row, pivot] / matrix[pivot, pivot]
            for column in range(pivot, 5):
                matrix[row, column] -= factor * matrix[pivot, column]
    for row in range(3, -1, -1):
        step[row] = matrix[row, 4]
        for column in range(row + 1, 4):
            step[row] -= matrix[row, column] * step[column]
        step[row] /= matrix[row, row]
        if abs(step[row]) > _MAX_STEP_LENGTH:
            return False
    return True


def _compute_repeat_fraction(residue_type: IntArray, is_embedded: BoolArray) -> float:
    """Return the fraction of embedded pentapeptides that occur more than once.

    The fraction is 1 in a homo-oligomer, whose symmetry axis is parallel to the bilayer normal.
    """
    peptides = sliding_window_view(residue_type, 5)[is_embedded[2:-2]] @ len(
        RESIDUE_TYPES
    ) ** np.arange(5)
    counts = np.unique(peptides, return_counts=True)[1]
    return float(counts[counts > 1].sum() / max(len(peptides), 1))


PROFILE_BASIS = np.array([build_sigmoid_profile(3.0, shift) for shift in (-5, 0, 5)])
"""Basis of the group profiles: sigmoids centered outside, on and inside a bilayer plane."""
