"""Read MolProbity's published Top8000 grids (Williams et al. 2018; Hintze et al. 2016).

A file has a header line for each axis, and then a row for each nonzero bin: its centre and its
percentile. `top8000.sha256` lists the files of `TOP8000_COMMIT`, in the format of sha256sum.
"""

import hashlib
import io
import os
import re
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path

import numpy as np

from valdb.errors import ValdbError, prefix_errors
from valdb.formats.files import decode_text, decompress_if_gzipped, read_file_bytes
from valdb.formats.format_detection import describe_wrong_format
from valdb.formats.messages import format_list
from valdb.stereochemistry.contours import PublishedContours
from valdb.stereochemistry.grids import GridAxis
from valdb.stereochemistry.torsions import ROTAMER_CLASSES
from valdb.structure.arrays import FloatArray

TOP8000_LABEL = "top8000"
TOP8000_DESCRIPTION = (
    "MolProbity's Top8000 grids, by the Richardson laboratory, Duke University "
    "(CC BY 4.0, https://creativecommons.org/licenses/by/4.0/)"
)

_RAMACHANDRAN_STEMS = (
    *("general-noGPIVpreP", "gly-sym", "cispro"),
    *("transpro", "prepro-noGP", "ileval-nopreP"),
)
GRID_FILE_NAMES = (
    *(f"rama8000-{stem}.data" for stem in _RAMACHANDRAN_STEMS),
    *(
        f"rota8000-{'phetyr' if name in ('PHE', 'TYR') else name.lower()}.data"
        for name, *_ in ROTAMER_CLASSES
    ),
)
"""The file of each of `TORSION_CLASSES`."""

SHA256_BY_FILE_NAME = {
    name: checksum
    for checksum, name in map(
        str.split, files(__package__).joinpath("top8000.sha256").read_text("ascii").splitlines()
    )
}

_REPOSITORY_DIRECTORIES = {
    "rama": "Top8000/Top8000_ramachandran_pct_contour_grids",
    "rota": "Top8000/Top8000_rotamer_pct_contour_grids",
}
_AXIS_PATTERN = re.compile(r"# +x\d: (\S+) (\S+) (\d+) true")

Grid = tuple[list[GridAxis], FloatArray]


def get_repository_path(file_name: str) -> str:
    """Return the path of the grid `file_name` in the publisher's repository."""
    return f"{_REPOSITORY_DIRECTORIES[file_name[:4]]}/{file_name}"


def read_top8000_directory(directory: Path, label: str = TOP8000_LABEL) -> PublishedContours:
    """Return the contours `label` from the grid files at any depth below `directory`."""
    with prefix_errors(directory):
        os.scandir(directory).close()  # unlike rglob, this reports why it cannot be read
        paths = {
            path.name.lower().removesuffix(".gz"): path
            for path in sorted(directory.rglob("*8000-*"))
        }
        if missing_names := sorted(
            name for name in SHA256_BY_FILE_NAME if name.lower() not in paths
        ):
            raise ValdbError(
                f"{len(missing_names)} of {len(SHA256_BY_FILE_NAME)} Top8000 grids are missing: "
                f"{format_list(missing_names)}. Add them, or run `valdb contours download`."
            )
    grids = {}
    for name in SHA256_BY_FILE_NAME:
        with prefix_errors(path := paths[name.lower()]):
            grids[name] = parse_grid(name, read_file_bytes(path))
    return build_published_contours(label, grids)


def parse_grid(file_name: str, content: bytes) -> Grid:
    """Return the axes and flattened percentiles of `content`, the published grid `file_name`.

    Raise `ValdbError` if it differs from that file in more than line endings and a byte order mark.
    The format itself cannot reveal truncation, because it omits the bins that are zero.
    """
    text = decode_text(content).strip() + "\n"
    if hashlib.sha256(text.encode()).hexdigest() != SHA256_BY_FILE_NAME[file_name]:
        raise ValdbError(
            describe_wrong_format(
                decompress_if_gzipped(content), "a Top8000 grid", "Get a new copy."
            )
            or "its SHA-256 checksum is not that of the published grid: the file is truncated, "
            "edited or of another version. Get a new copy."
        )
    axes = []
    for lower, upper, size in _AXIS_PATTERN.findall(text):
        step = (float(upper) - float(lower)) / int(size)
        axes.append(GridAxis(int(size), step, float(lower) + step / 2))
    *centres, values = np.loadtxt(io.StringIO(text), ndmin=2, unpack=True)
    indices = (
        np.rint((centre - axis.origin) / axis.step).astype(int)
        for centre, axis in zip(centres, axes, strict=True)
    )
    percentiles = np.zeros([axis.size for axis in axes], np.float32)
    percentiles[tuple(indices)] = values
    return axes, percentiles.ravel()


def build_published_contours(label: str, grids: Mapping[str, Grid]) -> PublishedContours:
    """Return the contours `label`, given the result of `parse_grid` by file name."""
    axes, percentiles = zip(*(grids[name] for name in GRID_FILE_NAMES), strict=True)
    return PublishedContours(label, TOP8000_DESCRIPTION, axes, np.concatenate(percentiles))
