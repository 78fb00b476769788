"""Calculate the structure factors of a model's atoms and of its bulk solvent, by FFT."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from valdb.density.crystal import (
    SAMPLES_PER_RESOLUTION,
    ComplexArray,
    Crystal,
    sample_structure_factors,
)
from valdb.density.form_factors import (
    ELEMENTS,
    Radiation,
    compute_carbon_form_factor,
    fit_relative_form_factors,
)
from valdb.density.voxels import add_gaussians, compute_unit_metric, mask_spheres
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.atomic_model import DUMMY_RESIDUE_NAME, AtomicModel
from valdb.structure.components import DEUTERIUM, HYDROGEN

B_PER_U = 8 * np.pi**2
SOLVENT_RESOLUTION = 3.0  # Å; bulk solvent does not scatter beyond it
_MAX_U = 1000 / B_PER_U  # Å²
_MAX_COORDINATE = 1e6  # Å; an atom beyond it has no real position
# An NCS copy is already in the file if this fraction of its atoms lie within this distance of one.
_MIN_COINCIDENT_FRACTION, _COINCIDENT_DISTANCE = 0.25, 0.6
# Atoms are blurred to this variance, in squared voxels, against aliasing (Ten Eyck 1977).
_MIN_VARIANCE = 0.9
# The flat solvent model of Jiang & Brünger (1994), with Refmac's radii in Å.
_PROBE_RADIUS, _SHRINK_RADIUS, _MASK_SPACING = 1.0, 0.8, 0.79

_VAN_DER_WAALS_RADII = np.array([element.vdw_r for element in ELEMENTS])


class Scatterers(NamedTuple):
    """The atoms of one asymmetric unit."""

    atom: IntArray  # index into the model; it repeats with each NCS copy
    xyz: FloatArray
    element: IntArray
    occupancy: FloatArray
    displacement: FloatArray  # (atoms, 3, 3) U in Å²

    @property
    def is_heavy(self) -> BoolArray:
        return ~np.isin(self.element, (HYDROGEN, DEUTERIUM))


class ModelSpectra(NamedTuple):
    """The transforms from which the structure factor of any reflection is read."""

    crystal: Crystal
    radiation: Radiation
    atoms: ComplexArray  # of one asymmetric unit, blurred, and divided by carbon's form factor
    blur: float  # the added B-factor, Å²
    solvent: ComplexArray

    def get_atom_terms(self, hkl: IntArray) -> ComplexArray:
        """Return (rotations, reflections): the contribution of each symmetry copy to F(`hkl`)."""
        s_squared = self.crystal.compute_s_squared(hkl)
        scale = compute_carbon_form_factor(self.radiation, s_squared) * np.exp(
            self.blur / 4 * s_squared
        )
        terms: ComplexArray = self.crystal.sample_copies(self.atoms, hkl) * scale.astype(np.float32)
        return terms

    def get_structure_factors(self, hkl: IntArray) -> ComplexArray:
        """Return (2, reflections): F(`hkl`) of the atoms, and of the solvent mask."""
        factors = np.zeros((2, len(hkl)), complex)
        factors[0] = self.get_atom_terms(hkl).sum(axis=0)
        is_low = self.crystal.compute_s_squared(hkl) < SOLVENT_RESOLUTION**-2
        factors[1, is_low] = sample_structure_factors(self.solvent, hkl[is_low])
        return factors


def _get_occupancies(model: AtomicModel) -> FloatArray:
    """Return the stated occupancies of `model`, or 1 if all are 0. Dummy atoms have 0."""
    occupancy = np.nan_to_num(model.occupancy, nan=1).clip(0, 1)
    is_real = (model.residue_name != DUMMY_RESIDUE_NAME)[model.residue_index]
    is_real &= (np.abs(model.xyz) < _MAX_COORDINATE).all(axis=1)
    return np.where(is_real, occupancy if occupancy.any() else 1.0, 0.0)


def list_scatterer_variants(model: AtomicModel) -> list[Scatterers]:
    """Return each reading of `model` that its file leaves open, with all NCS copies.

    With TLS groups and no anisotropic atoms, B-factors may or may not include the TLS motion.
    """
    assert model.load_refinement_parameters is not None
    anisotropic_u, tls_u, ncs_operators = model.load_refinement_parameters()
    isotropic_u = np.nan_to_num(model.b_factor)[:, None, None] / B_PER_U * np.eye(3)
    is_anisotropic = anisotropic_u.any(axis=(1, 2), keepdims=True)
    displacements = [np.where(is_anisotropic, anisotropic_u, isotropic_u)]
    if tls_u.any() and not is_anisotropic.any():
        displacements.append(isotropic_u + tls_u)

    occupancy = _get_occupancies(model)
    atoms = np.flatnonzero(occupancy)
    operators = np.array(
        [np.eye(3, 4), *_iter_unapplied_operators(ncs_operators, model.xyz[atoms])]
    )
    rotations = operators[:, None, :, :3]
    xyz = model.xyz[atoms] @ operators[..., :3].mT + operators[:, None, :, 3]
    return [
        Scatterers(
            np.tile(atoms, len(operators)),
            xyz.reshape(-1, 3),
            np.tile(model.element[atoms], len(operators)),
            np.tile(occupancy[atoms], len(operators)),
            (rotations @ _clip_eigenvalues(u[atoms]) @ rotations.mT).reshape(-1, 3, 3),
        )
        for u in displacements
    ]


def transform_atoms(
    crystal: Crystal, scatterers: Scatterers, radiation: Radiation, resolution: float
) -> tuple[ComplexArray, float]:
    """Return the spectrum of `scatterers` to `resolution` Å, and the B-factor added to each."""
    spacing = resolution / SAMPLES_PER_RESOLUTION
    grid = crystal.create_grid(spacing)
    min_variance = np.linalg.eigvalsh(scatterers.displacement)[:, 0].min()
    blur_u = _MIN_VARIANCE * spacing**2 - min_variance
    weights, b_terms = fit_relative_form_factors(radiation, scatterers.element, resolution)
    atom, term = np.nonzero(weights)
    add_gaussians(
        grid,
        scatterers.xyz[atom],
        weights[atom, term] * scatterers.occupancy[atom],
        scatterers.displacement[atom]
        + (b_terms[term] / B_PER_U + blur_u)[:, None, None] * np.eye(3),
    )
    return crystal.transform_density(grid, resolution), blur_u * B_PER_U


def transform_solvent(crystal: Crystal, scatterers: Scatterers) -> ComplexArray:
    """Return the spectrum of a mask that is 1 in the crystal's bulk solvent and 0 elsewhere."""
    grid = crystal.create_grid(_MASK_SPACING)
    is_heavy = scatterers.is_heavy
    images = crystal.apply_symmetry(crystal.fractionalize(scatterers.xyz[is_heavy]))
    radii = np.tile(_VAN_DER_WAALS_RADII[scatterers.element[is_heavy]], len(images))
    xyz = crystal.orthogonalize(images.reshape(-1, 3))
    is_accessible = ~mask_spheres(grid, xyz, radii + _PROBE_RADIUS)

    offsets = np.indices((3, 3, 3)).reshape(3, -1).T - 1
    is_near = (offsets @ compute_unit_metric(grid) * offsets).sum(axis=1) < _SHRINK_RADIUS**2
    padded, is_solvent = np.pad(is_accessible, 1, "wrap"), np.zeros_like(is_accessible)
    for start in offsets[is_near] + 1:
        is_solvent |= padded[tuple(map(slice, start, start + is_solvent.shape))]
    grid.values[:] = is_solvent
    return crystal.transform_density(grid, SOLVENT_RESOLUTION)


def _iter_unapplied_operators(operators: FloatArray, xyz: FloatArray) -> Iterator[FloatArray]:
    """Yield the `operators` whose copy of the atoms `xyz` is not among them already."""
    if len(operators):
        tree, sample = KDTree(xyz), xyz[:: len(xyz) // 500 + 1]
        for operator in operators:
            distance, _ = tree.query(
                sample @ operator[:, :3].T + operator[:, 3],
                distance_upper_bound=_COINCIDENT_DISTANCE,
            )
            if np.isfinite(distance).mean() < _MIN_COINCIDENT_FRACTION:
                yield operator


def _clip_eigenvalues(displacement: FloatArray) -> FloatArray:
    """Return `displacement` within `_MAX_U`, and with motion added where it is not positive."""
    displacement = displacement.clip(-_MAX_U, _MAX_U)
    deficit = np.minimum(np.linalg.eigvalsh(displacement)[:, :1, None], 0)
    clipped: FloatArray = displacement - deficit * np.eye(3)
    return clipped
