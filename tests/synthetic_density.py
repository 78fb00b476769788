"""Simulated cryo-EM maps, and an MRC writer that covers every layout of the format."""

import bz2
import gzip
import lzma
import struct

import gemmi
import numpy as np
from scipy import fft

from valdb.checks.experimental_data import ExperimentalData
from valdb.structure.density_grid import DensityGrid

MODE_TYPES = {0: "i1", 1: "i2", 2: "f4", 6: "u2", 12: "f2"}
COMPRESSORS = {
    ".gz": lambda data: gzip.compress(data, 1),
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
}


def simulate_map(structure, resolution=2.5, voxel_size=None, margin=6.0, noise=0.02, b_factor=30.0):
    """Return the `DensityGrid` of every atom of `structure`, low-pass filtered to `resolution`.

    The maximum is about 1, and `noise` is the standard deviation of added noise of the same
    resolution. `b_factor` is one value, or one per atom of `structure.atomic_model`.
    """
    model = structure.atomic_model
    voxel_size = voxel_size or resolution / 3
    start = np.floor((model.xyz.min(axis=0) - margin) / voxel_size)
    stop = np.ceil((model.xyz.max(axis=0) + margin) / voxel_size)
    shape = [fft.next_fast_len(int(length), real=True) for length in stop - start]

    calculator, atom = gemmi.DensityCalculatorE(), gemmi.Atom()
    calculator.grid.set_unit_cell(gemmi.UnitCell(*np.multiply(shape, voxel_size), 90, 90, 90))
    calculator.grid.set_size(*shape)
    for xyz, element, occupancy, atom_b_factor in zip(
        model.xyz - start * voxel_size,
        model.element.tolist(),
        model.effective_occupancy,
        np.broadcast_to(b_factor, len(model)),
        strict=True,
    ):
        atom.pos, atom.element = gemmi.Position(*xyz), gemmi.Element(element % 118)
        atom.occ, atom.b_iso = occupancy, atom_b_factor
        calculator.add_atom_density_to_grid(atom)

    signal = apply_low_pass_filter(calculator.grid.array, voxel_size, resolution)
    white_noise = np.random.default_rng(0).standard_normal(shape, np.float32)
    background = apply_low_pass_filter(white_noise, voxel_size, resolution)
    values = signal / signal.max() + noise * background / background.std()
    return DensityGrid(
        np.ascontiguousarray(values, np.float32), np.eye(3) / voxel_size, -start, False
    )


def apply_low_pass_filter(values, voxel_size, resolution):
    x, y, z = (fft.fftfreq(length, voxel_size) ** 2 for length in values.shape)
    is_passed = x[:, None, None] + y[:, None] + z[: len(z) // 2 + 1] <= resolution**-2
    return fft.irfftn(fft.rfftn(values) * is_passed, values.shape)


def build_map_header(
    shape, voxel_size, start, axes=(1, 2, 3), mode=2, byte_order="<", use_origin=False,
    maximum=1.0, extended_bytes=0,
):  # fmt: skip
    """Return the header of an orthogonal map. `shape` and `start` are voxels along x, y and z."""
    shape, start, file_axes = np.array(shape), np.array(start), np.array(axes) - 1
    start_indices = np.zeros(3, int) if use_origin else np.rint(start[file_axes]).astype(int)
    header = bytearray(1024 + extended_bytes)
    struct.pack_into(
        f"{byte_order}10i6f3i3f2i", header, 0, *shape[file_axes], mode, *start_indices, *shape,
        *shape * voxel_size, 90, 90, 90, *axes, 0, maximum, 0, 1, extended_bytes,
    )  # fmt: skip
    struct.pack_into(f"{byte_order}3f4s", header, 196, *start * voxel_size * use_origin, b"MAP ")
    header[212:214] = b"DD" if byte_order == "<" else b"\x11\x11"
    return bytes(header)


def write_map(path, grid, axes=(1, 2, 3), mode=2, byte_order="<", **header_options):
    """Write the orthogonal `grid` to `path`, compressed if its extension says so. Return `path`."""
    header = build_map_header(
        grid.values.shape, 1 / np.diag(grid.matrix), -grid.offset, axes, mode, byte_order,
        **{"maximum": grid.values.max(), **header_options},
    )  # fmt: skip
    values = grid.values.transpose(np.array(axes[::-1]) - 1).astype(byte_order + MODE_TYPES[mode])
    path.write_bytes(COMPRESSORS.get(path.suffix, bytes)(header + values.tobytes()))
    return path


def write_simulated_map(path, structure, resolution=2.5, **simulation_options):
    """Write a simulated map of `structure` to `path`, and return its `ExperimentalData`."""
    grid = simulate_map(structure, resolution, **simulation_options)
    return ExperimentalData("map", write_map(path, grid), resolution)
