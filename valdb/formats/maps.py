"""Read a region of an MRC or CCP4 map (Cheng et al. 2015), without loading the whole file."""

import bz2
import io
import lzma
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gemmi
import numpy as np
from isal import igzip, isal_zlib
from numpy.typing import NDArray

from valdb.errors import DensityError
from valdb.formats.files import GZIP_MAGIC
from valdb.formats.format_detection import describe_wrong_format
from valdb.structure.arrays import FloatArray, IntArray
from valdb.structure.density_grid import DensityGrid

MAX_MAP_VOXELS = 2048**3  # in the file
MAX_REGION_VOXELS = 800**3  # in memory
MAX_AXIS_VOXELS = 8192
MIN_PIXEL_SIZE, MAX_PIXEL_SIZE = 0.05, 100.0  # Å; the cost per atom grows as its inverse cube
MAX_VOXEL_VALUE = 1e12  # in magnitude; sums of squares then stay within float32

_HEADER_BYTES = 1024
_HEADER_FIELDS = np.dtype(
    {
        "names": [
            *("shape", "mode", "start", "sampling", "cell", "axes"),
            *("maximum", "space_group", "extended_bytes", "origin"),
        ],
        "formats": ["3i4", "i4", "3i4", "3i4", "6f4", "3i4", "f4", "i4", "i4", "3f4"],
        "offsets": [0, 12, 16, 28, 40, 64, 80, 88, 92, 196],
        "itemsize": _HEADER_BYTES,
    }
)
_MODE_TYPES = {0: "i1", 1: "i2", 2: "f4", 6: "u2", 12: "f2"}
_DECOMPRESSORS: dict[bytes, Any] = {GZIP_MAGIC: igzip.open, b"BZh": bz2.open, b"\xfd7z": lzma.open}
_VOLUME_STACK_GROUPS = range(401, 631)  # MRC2014 adds 400 to the space group of a stack
_MAX_ORIGIN = 1e6  # Å; before 2000, the words of ORIGIN were free for any other data
_MAP_SIGNATURE, _MAP_SIGNATURE_OFFSET = b"MAP ", 208


@dataclass(frozen=True, eq=False)
class MapHeader:
    """The layout of a map file. Every triple is in the order x, y, z."""

    path: Path
    shape: IntArray
    file_axes: IntArray  # the axes along which sections, rows and columns advance
    value_type: np.dtype[Any]
    data_offset: int  # bytes
    matrix: NDArray[np.float64]  # (3, 3); voxel index = matrix @ xyz + offset
    offset: NDArray[np.float64]
    sampling: IntArray  # voxels along each cell edge
    cell: gemmi.UnitCell
    space_group_number: int  # CCP4's; 0 or 1 for a cryo-EM map

    @property
    def voxel_size(self) -> FloatArray:
        """The voxel edges in Å."""
        edges: FloatArray = np.linalg.norm(np.linalg.inv(self.matrix), axis=0)
        return edges

    def to_indices(self, xyz: FloatArray) -> FloatArray:
        """Return the fractional voxel indices of `xyz`, (..., 3) in Å."""
        return xyz @ self.matrix.T + self.offset

    def to_coordinates(self, indices: FloatArray) -> FloatArray:
        """Return the coordinates in Å of the voxel `indices`, (..., 3)."""
        return (indices - self.offset) @ np.linalg.inv(self.matrix).T


def read_map_header(path: Path) -> MapHeader:
    """Return the header of the map at `path`. Raise `DensityError` if it is invalid."""
    fields, byte_order = _read_header_fields(path)
    if not fields["cell"][3:].any():  # some programs leave the angles unset
        fields["cell"][3:] = 90
    if defect := _describe_header_defect(fields):
        raise DensityError(f"{path}: {defect}")

    is_unsigned_byte = fields["mode"] == 0 and fields["maximum"] > np.iinfo(np.int8).max
    value_type = "u1" if is_unsigned_byte else _MODE_TYPES[int(fields["mode"])]
    to_xyz_order = np.argsort(fields["axes"])
    cell = gemmi.UnitCell(*fields["cell"].tolist())
    sampling = fields["sampling"].astype(np.int64)
    matrix = sampling[:, None] * np.array(cell.frac.mat)
    origin = np.where(abs(fields["origin"]) < _MAX_ORIGIN, fields["origin"], 0).astype(np.float64)
    return MapHeader(
        path=path,
        shape=fields["shape"][to_xyz_order].astype(np.int64),
        file_axes=fields["axes"][::-1] - 1,
        value_type=np.dtype(byte_order + value_type),
        data_offset=_HEADER_BYTES + int(fields["extended_bytes"]),
        matrix=matrix,
        offset=-matrix @ origin if origin.any() else -fields["start"][to_xyz_order].astype(float),
        sampling=sampling,
        cell=cell,
        space_group_number=int(fields["space_group"]),
    )


def read_map_region(header: MapHeader, xyz: FloatArray, margin: float) -> DensityGrid:
    """Return the part of the map within `margin` Å of the bounding box of `xyz`, (..., 3).

    Points that are further than `margin` outside the map do not enlarge the box.
    """
    indices = header.to_indices(xyz.reshape(-1, 3))
    padding = margin * np.linalg.norm(header.matrix, axis=1)
    is_near = ((indices > -padding) & (indices < header.shape + padding)).all(axis=1)
    indices = indices[is_near] if is_near.any() else indices[:1]
    start = np.floor(indices.min(axis=0) - padding).clip(0, header.shape).astype(np.int64)
    stop = np.ceil(indices.max(axis=0) + padding + 1).clip(0, header.shape).astype(np.int64)
    values = _read_box(header, start, stop)
    return DensityGrid(values, header.matrix, header.offset - start, is_periodic=False)


def read_unit_cell_map(header: MapHeader) -> DensityGrid:
    """Return a crystallographic map, expanded to one unit cell. Uncovered voxels are 0."""
    _check_region_size(header, header.sampling)
    values = _read_box(header, np.zeros(3, np.int64), np.minimum(header.shape, header.sampling))
    start = np.rint(-header.offset).astype(np.int64)
    cell_values = np.full(header.sampling, -np.inf, np.float32)
    ranges = map(np.arange, start, start + values.shape)
    cell_values[np.ix_(*map(np.mod, ranges, header.sampling))] = values
    try:
        space_group = gemmi.SpaceGroup(max(header.space_group_number, 1))
        cell_grid = gemmi.FloatGrid(cell_values, header.cell, space_group)
        cell_grid.symmetrize_max()
    except (RuntimeError, ValueError):
        raise DensityError(
            f"{header.path}: space group {header.space_group_number} is unknown or does not fit "
            "the map's grid. Write the map in P 1, or pass the reflections."
        ) from None
    expanded = np.ascontiguousarray(np.nan_to_num(cell_grid.array, neginf=0))
    return DensityGrid(expanded, header.matrix, header.offset + start, is_periodic=True)


def _read_header_fields(path: Path) -> tuple[np.void, str]:
    """Return the `_HEADER_FIELDS` of the map at `path`, and its byte order."""
    with _open_map(path) as file:
        content = bytearray(file.read(_HEADER_BYTES))
        # Old files have no machine stamp, but only one byte order gives a permutation of the axes.
        for byte_order in ("<", ">"):
            header_type = _HEADER_FIELDS.newbyteorder(byte_order)
            fields = np.frombuffer(content.ljust(_HEADER_BYTES, b"\0"), header_type)[0]
            if sorted(fields["axes"]) == [1, 2, 3]:
                if len(content) < _HEADER_BYTES:
                    raise EOFError
                return fields, byte_order
    expected_format, remedy = "an MRC or CCP4 map", "Give the map in one of these formats."
    if content.startswith(_MAP_SIGNATURE, _MAP_SIGNATURE_OFFSET):
        raise DensityError(f"{path}: corrupt: the axis order is invalid. Write the map again.")
    message = describe_wrong_format(bytes(content), expected_format, remedy)
    raise DensityError(f"{path}: {message or f'not {expected_format}. {remedy}'}")


def _describe_header_defect(fields: np.void) -> str | None:
    """Return the cause and the remedy if the header `fields` describe no usable map."""
    shape, cell = fields["shape"].astype(float), fields["cell"]
    size = " × ".join(map(str, fields["shape"]))
    if fields["mode"] not in _MODE_TYPES:
        return f"mode {fields['mode']} does not hold real-valued density. Write it in mode 2."
    if shape.min() < 2 or fields["space_group"] in _VOLUME_STACK_GROUPS:
        return f"an image or a stack of {size} voxels, not one 3D map. Pass the reconstruction."
    if shape.prod() > MAX_MAP_VOXELS or shape.max() > MAX_AXIS_VOXELS:
        return (
            f"{size} voxels exceed the limit of {round(MAX_MAP_VOXELS ** (1 / 3)):,}³, or "
            f"{MAX_AXIS_VOXELS:,} along one axis. Crop the map to the model."
        )
    has_cell = (cell > 0).all() and (cell[3:] < 180).all() and fields["sampling"].min() > 0
    unit_cell = gemmi.UnitCell(*cell.tolist()) if has_cell else None
    if not (unit_cell and 0 < unit_cell.volume < np.inf):
        return "the header has no valid cell, so the pixel size is unknown. Set the pixel size."
    # The distances between the planes of voxels, which are less than the edges in an oblique cell.
    spacings = 1 / (fields["sampling"] * np.linalg.norm(np.array(unit_cell.frac.mat), axis=1))
    if not MIN_PIXEL_SIZE <= spacings.min() <= spacings.max() <= MAX_PIXEL_SIZE:
        pixel_size = " × ".join(f"{spacing:.3g}" for spacing in spacings)
        return (
            f"the pixel size of {pixel_size} Å is outside the limits of {MIN_PIXEL_SIZE:g} to "
            f"{MAX_PIXEL_SIZE:g} Å. Correct it in the header."
        )
    if fields["extended_bytes"] < 0:
        return "corrupt: the extended header has a negative length. Write the map again."
    return None


def _read_box(header: MapHeader, start: IntArray, stop: IntArray) -> NDArray[np.float32]:
    """Return the float32 voxels from index `start` to `stop`. Non-finite values become 0."""
    _check_region_size(header, stop - start)
    values = np.empty(stop - start, np.float32)
    section_count, row_count, column_count = header.shape[header.file_axes].tolist()
    first_section, first_row, first_column = start[header.file_axes].tolist()
    row_bytes = column_count * header.value_type.itemsize
    with _open_map(header.path) as file:
        for index, section in enumerate(values.transpose(header.file_axes), first_section):
            file.seek(header.data_offset + (index * row_count + first_row) * row_bytes)
            rows = np.frombuffer(_read_exactly(file, len(section) * row_bytes), header.value_type)
            box = rows.reshape(-1, column_count)[:, first_column : first_column + section.shape[1]]
            section[:] = box
            if not abs(section).max(initial=0) <= MAX_VOXEL_VALUE:
                _clear_non_finite_voxels(header, section)
        # Read to the end, to detect truncation and to verify the checksum of a compressed file.
        file.seek(header.data_offset + section_count * row_count * row_bytes - 1)
        _read_exactly(file, 1)
        file.read(1)
    return values


def _clear_non_finite_voxels(header: MapHeader, section: NDArray[np.float32]) -> None:
    """Set NaN and infinity in `section` to 0, and enforce `MAX_VOXEL_VALUE`."""
    section[~np.isfinite(section)] = 0
    if (magnitude := abs(section).max()) > MAX_VOXEL_VALUE:
        raise DensityError(
            f"{header.path}: corrupt: a voxel value of {magnitude:.3g} exceeds the limit of "
            f"{MAX_VOXEL_VALUE:g}. Copy the map again, in binary mode."
        )


def _check_region_size(header: MapHeader, shape: IntArray) -> None:
    if shape.prod(dtype=float) > MAX_REGION_VOXELS:
        raise DensityError(
            f"{header.path}: the model's region of {' × '.join(map(str, shape))} voxels exceeds "
            f"the limit of {round(MAX_REGION_VOXELS ** (1 / 3)):,}³. Check part of the model."
        )


def _read_exactly(file: io.BufferedIOBase, byte_count: int) -> bytes:
    content = file.read(byte_count)
    if len(content) < byte_count:
        raise EOFError
    return content


@contextmanager
def _open_map(path: Path) -> Iterator[io.BufferedIOBase]:
    """Open the plain or compressed `path`, and convert read errors into `DensityError`."""
    try:
        with path.open("rb") as file:
            magic = file.peek()
            openers = (opener for key, opener in _DECOMPRESSORS.items() if magic.startswith(key))
            with next(openers, lambda plain_file: plain_file)(file) as stream:
                yield stream
    except EOFError:
        raise DensityError(
            f"{path}: truncated: the file ends before the map does. Copy it again."
        ) from None
    except (OSError, lzma.LZMAError, isal_zlib.error) as error:  # type: ignore[misc]
        cause = getattr(error, "strerror", None) or f"corrupt compressed data ({error})"
        raise DensityError(f"{path}: {cause}. Check the path, or copy the map again.") from None
