"""Simulate cryo-EM and X-ray maps of a structure, with random disorder, noise and sharpening."""

import numpy as np
from numpy.random import Generator
from scipy import fft
from scipy.spatial import KDTree
from scipy.special import expit

from valdb.density.voxels import add_gaussians
from valdb.structure.amino_acids import CB, ELEMENTS, mask_side_chains
from valdb.structure.arrays import FloatArray
from valdb.structure.density_grid import DensityGrid
from valdb.structure.structure import Structure

_B_PER_VARIANCE = 8 * np.pi**2

# Forward scattering relative to carbon. Hydrogens add to carbon's, most of all for electrons.
_ELECTRON_SCATTERING = {"C": 1.0, "N": 0.9, "O": 0.75, "S": 1.7}
_XRAY_SCATTERING = {"C": 1.0, "N": 1.1, "O": 1.2, "S": 2.3}
_ELECTRON_FRACTION = 0.75  # of the simulated maps
# Charge and radiation damage weaken carboxylates in cryo-EM maps.
_IS_CARBOXYLATE = mask_side_chains("ASP", "GLU") & (ELEMENTS == "O")
_IS_CARBOXYL_CARBON = np.roll(_IS_CARBOXYLATE, -1, axis=1) & ~_IS_CARBOXYLATE

_ATOMS_PER_CUBIC_ANGSTROM = 0.055  # within a protein
_BOX_MARGIN = 3.0  # Å. The box is periodic, so its copies stand in for neighboring chains.
_SNR_AT_RESOLUTION = 0.33  # where the half-map FSC is 0.143 (Rosenthal & Henderson 2003)


def simulate_map(structure: Structure, resolution: float, rng: Generator) -> DensityGrid:
    """Return a periodic map of `structure` whose signal ends near `resolution`, in Å."""
    voxel_size = float(np.clip(resolution / rng.uniform(2.4, 3.8), 0.75, 1.45))
    corner = structure.xyz.min(axis=0) - _BOX_MARGIN
    extent = structure.xyz.max(axis=0) + _BOX_MARGIN - corner
    shape = [fft.next_fast_len(int(length / voxel_size), real=True) for length in extent]
    b_factors = _sample_b_factors(structure, resolution, rng)
    sampling_b = _B_PER_VARIANCE * (0.55 * voxel_size) ** 2  # prevents aliasing; removed below
    grid = DensityGrid(
        np.zeros(shape, np.float32), np.eye(3) / voxel_size, -corner / voxel_size, is_periodic=True
    )
    covariance = ((b_factors + sampling_b) / _B_PER_VARIANCE)[:, None, None] * np.eye(3)
    weights = _sample_scattering_weights(structure, rng) * voxel_size**3
    add_gaussians(grid, structure.xyz, weights, covariance)
    squared_frequency = _compute_squared_frequencies(grid)
    shells = np.linspace(0, 3 / (2 * voxel_size) ** 2, 1024)
    shell_index = np.rint(squared_frequency / np.float32(shells[1])).astype(np.intp)
    signal_filter, noise_filter = _sample_filters(
        shells, resolution, float(np.median(b_factors)), rng
    )
    signal_filter *= np.exp(sampling_b * shells / 4)
    noise_filter *= np.sqrt(_ATOMS_PER_CUBIC_ANGSTROM * voxel_size**3 * grid.values.size / 2)
    noise = rng.standard_normal((*shell_index.shape, 2), np.float32).view(np.complex64)[..., 0]
    coefficients = fft.rfftn(grid.values) * signal_filter.astype(np.float32)[shell_index]
    coefficients += noise * noise_filter.astype(np.float32)[shell_index]
    values = fft.irfftn(coefficients, shape)
    if rng.random() < 0.12:  # some programs set the values below a threshold to zero
        values = np.maximum(values, 0)
    return grid._replace(values=values)


def reduce_resolution(grid: DensityGrid, resolution: float, rng: Generator) -> DensityGrid:
    """Return `grid` without detail beyond `resolution`, in Å, and randomly blurred or sharpened."""
    relative = _compute_squared_frequencies(grid) * resolution**2
    weight = expit(40 * (1 - np.sqrt(relative))) * np.exp(
        -rng.uniform(-1, 2) * relative.clip(max=2)
    )
    values = fft.irfftn(fft.rfftn(grid.values) * weight, grid.values.shape)
    return grid._replace(values=values.astype(np.float32))


def _compute_squared_frequencies(grid: DensityGrid) -> FloatArray:
    """Return 1 / d² for each coefficient of the real Fourier transform of `grid`."""
    nx, ny, nz = grid.values.shape
    x, y, z = np.ix_(fft.fftfreq(nx), fft.fftfreq(ny), fft.rfftfreq(nz))
    squared = np.zeros((nx, ny, z.size), np.float32)
    for a, b, c in grid.matrix.T:
        squared += np.add(a * x + b * y, c * z, dtype=np.float32) ** 2
    return squared


def _sample_scattering_weights(structure: Structure, rng: Generator) -> FloatArray:
    """Return the scattering of each atom of `structure`, for electrons or for X-rays."""
    is_electron = rng.random() < _ELECTRON_FRACTION
    scattering = _ELECTRON_SCATTERING if is_electron else _XRAY_SCATTERING
    table = np.select([symbol == ELEMENTS for symbol in scattering], list(scattering.values()))
    atoms = structure.residue_type[structure.atom_residue], structure.atom_slot
    damage = is_electron * rng.uniform(0.4, 1) * rng.beta(3, 1.5, len(structure))
    loss = (_IS_CARBOXYLATE + 0.7 * _IS_CARBOXYL_CARBON)[atoms] * damage[structure.atom_residue]
    weights: FloatArray = table[atoms] * (1 - loss) * rng.normal(1, 0.08, len(loss))
    return weights


def _sample_b_factors(structure: Structure, resolution: float, rng: Generator) -> FloatArray:
    """Return each atom's B-factor: the crystal's variation, local resolution and side chains."""
    residue, slot = structure.atom_residue, structure.atom_slot
    deposited = structure.b_factor[residue, slot]
    excess = (deposited / max(float(np.median(deposited)), 1) - 0.7).clip(0, 4)
    waves = np.sin(structure.xyz @ rng.normal(0, 0.07, (3, 4)) + rng.uniform(0, 7, 4))
    local_blur = np.logaddexp(0, 2 * waves.sum(axis=1)) / 2
    neighbor_counts = KDTree(structure.xyz[::4]).query_ball_point(
        structure.xyz[np.searchsorted(residue, range(len(structure)), side="right") - 1],
        8.0,
        return_length=True,
    )
    exposure = (1.1 - neighbor_counts / 28).clip(0.05, 1) * rng.exponential(1, len(structure))
    side_chain_blur = exposure[residue] * np.sqrt((slot - CB).clip(0))
    scales = resolution**2 * rng.uniform([1.5, 0, 0], [6, 5, 10])
    b_factors: FloatArray = (10 + scales @ [excess, local_blur, side_chain_blur]).clip(max=400)
    return b_factors


def _sample_filters(
    squared_frequency: FloatArray, resolution: float, b_factor: float, rng: Generator
) -> tuple[FloatArray, FloatArray]:
    """Return the amplitude factors of the signal and of white noise at each `squared_frequency`.

    `b_factor` is that of a typical atom. Sharpening removes it, too much or too little.
    """
    relative = squared_frequency * resolution**2  # 1 at the resolution limit
    signal_to_noise = _SNR_AT_RESOLUTION * np.exp(
        rng.uniform(0, 2.5) + rng.uniform(2.5, 6) * (1 - relative).clip(-3)
    )
    weight = (signal_to_noise / (1 + signal_to_noise)) ** rng.uniform(0.3, 1)
    weight *= expit((rng.uniform(0.95, 1.15) - np.sqrt(relative)) * rng.uniform(20, 60))
    weight *= np.exp(-rng.triangular(-0.7, 1, 4.5) * relative.clip(max=2))
    solvent_contrast = 1 - rng.uniform(0, 0.9) * np.exp(
        -rng.uniform(150, 500) * squared_frequency / 4
    )
    sharpening = np.exp(b_factor * squared_frequency.clip(max=1.3 / resolution**2) / 4)
    return weight * solvent_contrast * sharpening, weight / np.sqrt(signal_to_noise)
