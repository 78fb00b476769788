"""A crystal's symmetry, and the Fourier transforms between its density and its reflections."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import gemmi
import numpy as np
from numpy.typing import NDArray
from scipy import fft

from valdb.errors import DensityError
from valdb.structure.arrays import FloatArray, IntArray
from valdb.structure.density_grid import DensityGrid

ComplexArray = NDArray[np.complexfloating[Any, Any]]

MAX_GRID_POINTS = 250_000_000
SAMPLES_PER_RESOLUTION = 3
_PHASE_FACTORS = np.exp(2j * np.pi * np.arange(gemmi.Op.DEN) / gemmi.Op.DEN).astype(np.complex64)


@dataclass(frozen=True, eq=False)
class Crystal:
    """A space group and a unit cell, in the coordinate frame of a model."""

    group: gemmi.SpaceGroup
    cell: gemmi.UnitCell
    to_fractional: FloatArray  # (3, 4) [M | t]

    @cached_property
    def operations(self) -> FloatArray:
        """(operations, 3, 4) [R | t] on fractional coordinates. Centring translations come last."""
        return np.array([operation.float_seitz()[:3] for operation in self.group.operations()])

    @cached_property
    def volume(self) -> float:
        return float(1 / abs(np.linalg.det(self.to_fractional[:, :3])))

    def fractionalize(self, xyz: FloatArray) -> FloatArray:
        fractional: FloatArray = xyz @ self.to_fractional[:, :3].T + self.to_fractional[:, 3]
        return fractional

    def orthogonalize(self, fractional: FloatArray) -> FloatArray:
        inverse = np.linalg.inv(self.to_fractional[:, :3])
        xyz: FloatArray = (fractional - self.to_fractional[:, 3]) @ inverse.T
        return xyz

    def apply_symmetry(self, fractional: FloatArray) -> FloatArray:
        """Return the (operations, points, 3) images of the `fractional` coordinates."""
        images: FloatArray = (
            fractional @ self.operations[..., :3].mT + self.operations[:, None, :, 3]
        )
        return images

    def compute_s_squared(self, hkl: IntArray) -> FloatArray:
        """Return 1/d² in Å⁻² for each of `hkl`."""
        vectors = hkl @ self.to_fractional[:, :3]
        s_squared: FloatArray = np.einsum("ij,ij->i", vectors, vectors)
        return s_squared

    def create_grid(self, spacing: float) -> DensityGrid:
        """Return zeros over one cell, at most `spacing` Å apart, on a grid with the symmetry."""
        factors = np.array(self.group.operations().find_grid_factors())
        min_lengths = np.ceil(np.array(self.cell.parameters[:3]) / spacing / factors)
        if np.prod(min_lengths * factors) > MAX_GRID_POINTS:
            raise DensityError(
                f"a cell of {self.volume:,.0f} Å³ at this resolution exceeds the limit of "
                f"{MAX_GRID_POINTS:,} map points. Check the model without reflections."
            )
        lengths = factors * [fft.next_fast_len(int(length), real=True) for length in min_lengths]
        shape = (self.operations[..., :3].any(axis=0) * lengths).max(axis=1)  # equal if related
        to_voxels = self.to_fractional * shape[:, None]
        values = np.zeros(shape, np.float32)
        return DensityGrid(values, to_voxels[:, :3].copy(), to_voxels[:, 3].copy(), True)

    def expand_reflections(self, hkl: IntArray) -> tuple[IntArray, ComplexArray]:
        """Return hR, (3, rotations, reflections), and exp(2πi h·t) for each primitive (R, t)."""
        operations = self.operations[: len(self.group.operations().sym_ops)]
        scaled = operations * [1, 1, 1, gemmi.Op.DEN]
        products = np.rint(scaled.transpose(2, 0, 1) @ hkl.T).astype(np.int32)
        return products[:3], _PHASE_FACTORS.take(products[3] % gemmi.Op.DEN)

    def transform_density(self, grid: DensityGrid, resolution: float) -> ComplexArray:
        """Return the Fourier transform of `grid`, indexed by h, k and l ≥ 0 to `resolution` Å."""
        layer_count = int(1.05 * self.cell.c / resolution) + 1  # with a margin for twin mates
        layers = fft.rfft(grid.values)[..., :layer_count] * np.float32(
            self.volume / grid.values.size
        )
        spectrum: ComplexArray = fft.fft2(layers, axes=(0, 1), overwrite_x=True)
        return spectrum

    def sample_copies(self, spectrum: ComplexArray, hkl: IntArray) -> ComplexArray:
        """Return (rotations, reflections): F(`hkl`) of each symmetry copy of `spectrum`."""
        indices, phase_factors = self.expand_reflections(hkl)
        values = _sample_spectrum(spectrum, indices)
        copies: ComplexArray = values * phase_factors * len(self.group.operations().cen_ops)
        return copies

    def synthesize_maps(
        self, hkl: IntArray, coefficient_sets: list[ComplexArray], spacing: float
    ) -> list[DensityGrid]:
        """Return the map of each of `coefficient_sets`, for the unique reflections `hkl`."""
        grid = self.create_grid(spacing)
        indices, phase_factors = self.expand_reflections(hkl)
        shape = (*grid.values.shape[:2], int(np.abs(indices[2]).max()) + 1)
        flat_index, is_friedel_mate = _index_half_spectrum(indices, shape)
        is_in_plane = indices[2] == 0  # both Friedel mates are stored
        opposite_index, _ = _index_half_spectrum(-indices[:, is_in_plane], shape)
        maps = []
        for coefficients in coefficient_sets:
            values = (coefficients.conj() / self.volume).astype(np.complex64) * phase_factors
            spectrum = np.zeros(shape, np.complex64)
            spectrum.put(opposite_index, values[is_in_plane].conj())
            spectrum.put(flat_index, np.conjugate(values, out=values, where=is_friedel_mate))
            layers = fft.ifft2(spectrum, axes=(0, 1), norm="forward", overwrite_x=True)
            maps.append(
                grid._replace(values=fft.irfft(layers, grid.values.shape[2], norm="forward"))
            )
        return maps


def sample_structure_factors(spectrum: ComplexArray, hkl: IntArray) -> ComplexArray:
    """Return F(`hkl`) from the `spectrum` of a density that fills the cell."""
    return _sample_spectrum(spectrum, hkl.T)


def _sample_spectrum(spectrum: ComplexArray, indices: IntArray) -> ComplexArray:
    flat_index, is_friedel_mate = _index_half_spectrum(indices, spectrum.shape)
    values: ComplexArray = spectrum.take(flat_index)
    return np.conjugate(values, out=values, where=~is_friedel_mate)


def _index_half_spectrum(indices: IntArray, shape: tuple[int, ...]) -> tuple[IntArray, Any]:
    """Return the flat index of each of `indices`, (3, ...), or of its Friedel mate if l < 0."""
    is_friedel_mate = indices[2] < 0
    h, k, layer = np.where(is_friedel_mate, -indices, indices)
    return ((h % shape[0]) * shape[1] + k % shape[1]) * shape[2] + layer, is_friedel_mate
