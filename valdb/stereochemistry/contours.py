"""Contours: the distribution of torsion angles among reference residues, and their file formats."""

import hashlib
import json
import zlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from typing import Self

import numpy as np
from isal import isal_zlib

from valdb.errors import ValdbError
from valdb.stereochemistry.grids import GridAxis, GridLayout
from valdb.stereochemistry.torsions import TORSION_CLASSES
from valdb.structure.arrays import FloatArray, IntArray

GRID_STEP_DEGREES = {1: 1, 2: 3, 3: 6, 4: 12}  # by the number of angles
GRID_SHAPES = [
    tuple(
        period // GRID_STEP_DEGREES[len(torsion_class.periods)] for period in torsion_class.periods
    )
    for torsion_class in TORSION_CLASSES
]
TRAINED_LAYOUT = GridLayout.from_axes(
    [[GridAxis(size, GRID_STEP_DEGREES[len(shape)]) for size in shape] for shape in GRID_SHAPES]
)
LEVEL_COUNT = 256  # the top level is the peak density of a torsion class
LEVEL_STEP = 0.07  # the difference in ln(density) between adjacent levels

TOP8000_COMMIT = "7b0c33dd2885380f44c49ede639d84d5e87abad9"  # of rlabduke/reference_data

_DIGEST_LENGTH = 8
_TRAINED_SIGNATURE = b"valdb contours 1\n"
_PUBLISHED_SIGNATURE = b"valdb published contours 1\n"
_PERCENTILE_TABLE_BYTES = 4 * len(TORSION_CLASSES) * LEVEL_COUNT
_MAX_TEXT_BYTES = 4096
_CRC_BYTES = 4


@dataclass(frozen=True, eq=False)
class Contours(ABC):
    """A grid for each of `TORSION_CLASSES`, which gives the percentile of a residue's angles."""

    label: str
    description: str

    @property
    @abstractmethod
    def digest(self) -> str:
        """Hexadecimal digits that identify the grids."""

    @property
    def name(self) -> str:
        """The label and the start of the digest. Stored scores refer to contours by it."""
        return f"{self.label}-{self.digest[:_DIGEST_LENGTH]}"

    @abstractmethod
    def to_bytes(self) -> bytes:
        """Return the content of a file that `from_bytes` reads."""

    @staticmethod
    def from_bytes(content: bytes) -> "Contours":
        """Parse the result of `to_bytes`. Raise `ValdbError` if `content` is invalid."""
        if content.startswith(_PUBLISHED_SIGNATURE):
            return PublishedContours.parse_bytes(content)
        return TrainedContours.parse_bytes(content)


@dataclass(frozen=True, eq=False)
class TrainedContours(Contours):
    """valdb's own density estimates, quantized to levels."""

    levels: IntArray  # uint8, in TRAINED_LAYOUT
    percentiles: FloatArray  # (classes, LEVEL_COUNT): fraction of residues below each level

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.levels.tobytes() + self.percentiles.tobytes()).hexdigest()

    def to_bytes(self) -> bytes:
        """Return the file signature, then the compressed tables, label and description."""
        text = f"{self.label}\0{self.description}".encode()[:_MAX_TEXT_BYTES]
        tables = self.percentiles.astype("<f4").tobytes() + self.levels.tobytes()
        return _TRAINED_SIGNATURE + zlib.compress(tables + text)

    @classmethod
    def parse_bytes(cls, content: bytes) -> Self:
        """Parse `content`, with a limit on its decompressed size."""
        decompressor = isal_zlib.decompressobj()
        table_size = _PERCENTILE_TABLE_BYTES + int(TRAINED_LAYOUT.offsets[-1])
        try:
            data = decompressor.decompress(
                content[len(_TRAINED_SIGNATURE) :], table_size + _MAX_TEXT_BYTES + 1
            )
        except isal_zlib.error:  # type: ignore[misc]
            data = b""
        if not (
            content.startswith(_TRAINED_SIGNATURE) and decompressor.eof and len(data) > table_size
        ):
            raise ValdbError("not valdb's contours, or corrupt. Train them again, or import them.")
        percentiles = np.frombuffer(data, "<f4", _PERCENTILE_TABLE_BYTES // 4).reshape(
            len(TORSION_CLASSES), LEVEL_COUNT
        )
        levels = np.frombuffer(
            data, np.uint8, table_size - _PERCENTILE_TABLE_BYTES, _PERCENTILE_TABLE_BYTES
        )
        label, _, description = data[table_size:].decode(errors="replace").partition("\0")
        return cls(label, description, levels, percentiles)


@dataclass(frozen=True, eq=False)
class PublishedContours(Contours):
    """MolProbity's Top8000 grids, which hold percentiles."""

    axes: Sequence[Sequence[GridAxis]]  # for each torsion class
    percentiles: FloatArray  # float32, in `layout`

    @property
    def digest(self) -> str:
        """The publisher's commit: only files with the checksums of that commit are imported."""
        return TOP8000_COMMIT

    @cached_property
    def layout(self) -> GridLayout:
        return GridLayout.from_axes(self.axes)

    def to_bytes(self) -> bytes:
        """Return the signature, a JSON line, a bit mask of nonzero points, their values, a CRC."""
        header = json.dumps([self.label, self.description, self.axes]).encode() + b"\n"
        is_nonzero = self.percentiles > 0
        values = self.percentiles[is_nonzero].astype("<f4")
        body = _PUBLISHED_SIGNATURE + header + np.packbits(is_nonzero).tobytes() + values.tobytes()
        return body + isal_zlib.crc32(body).to_bytes(_CRC_BYTES)

    @classmethod
    def parse_bytes(cls, content: bytes) -> Self:
        """Parse `content`, after verifying its CRC."""
        body = memoryview(content)[:-_CRC_BYTES]
        if isal_zlib.crc32(body) != int.from_bytes(content[-_CRC_BYTES:]):
            raise ValdbError("these contours are corrupt. Import or download them again.")
        mask_start = content.index(b"\n", len(_PUBLISHED_SIGNATURE)) + 1
        label, description, grids = json.loads(content[len(_PUBLISHED_SIGNATURE) : mask_start])
        axes = [[GridAxis(*axis) for axis in grid] for grid in grids]
        percentiles = np.zeros(GridLayout.from_axes(axes).offsets[-1], np.float32)
        mask = np.frombuffer(body, np.uint8, (len(percentiles) + 7) // 8, mask_start)
        is_nonzero = np.unpackbits(mask, count=len(percentiles)).view(bool)
        percentiles[is_nonzero] = np.frombuffer(body, "<f4", offset=mask_start + len(mask))
        return cls(label, description, axes, percentiles)


@cache
def load_default_contours() -> TrainedContours:
    """Return the contours that are distributed with valdb."""
    return TrainedContours.parse_bytes(files(__package__).joinpath("contours.bin").read_bytes())


def describe_contours(name: str) -> str:
    """Return the origin of the contours with the full `name`, as a noun phrase."""
    if name.endswith(f"-{TOP8000_COMMIT[:_DIGEST_LENGTH]}"):
        return f"MolProbity's published Top8000 contours ({name})"
    return f"valdb's own contours ({name}), which approximate MolProbity's"
