"""Reading regions of MRC and CCP4 maps."""

import gzip
import struct
import tracemalloc
from functools import partial
from itertools import permutations

import gemmi
import numpy as np
import pytest
from isal import igzip
from synthetic_density import build_map_header, write_map

from valdb.density.interpolation import interpolate
from valdb.errors import DensityError
from valdb.formats.maps import read_map_header, read_map_region, read_unit_cell_map
from valdb.structure.density_grid import DensityGrid

GRID = DensityGrid(
    np.random.default_rng(0).integers(0, 120, (12, 15, 18)).astype(np.float32),
    np.diag([1.0, 0.5, 2.0]),
    np.array([3.0, -7.0, 2.0]),
    False,
)
POINTS = np.array([[1.3, 25.1, 2.2], [3.9, 29.7, 3.4]])


def read_values(path):
    return interpolate(read_map_region(read_map_header(path), POINTS, 1.0), POINTS)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *(("a.mrc", {"axes": axes}) for axes in permutations((1, 2, 3))),
        *(("a.mrc", {"axes": axes, "use_origin": True}) for axes in [(1, 2, 3), (2, 3, 1)]),
        *(("a.mrc", {"mode": mode, "byte_order": ">"}) for mode in (0, 1, 2, 6, 12)),
        ("a.mrc", {"extended_bytes": 80}),
        *((f"a.map.{extension}", {"axes": (3, 1, 2)}) for extension in ("gz", "bz2", "xz")),
    ],
)
def test_every_layout_gives_the_same_values(tmp_path, name, options):
    path = write_map(tmp_path / name, GRID, **options)
    np.testing.assert_allclose(read_values(path), interpolate(GRID, POINTS), rtol=1e-5)


@pytest.mark.parametrize("offset", [-100, 100])
def test_mode_0_is_unsigned_if_the_maximum_says_so(tmp_path, offset):
    path = write_map(tmp_path / "a.mrc", GRID, mode=0, maximum=119 + offset)
    content = path.read_bytes()
    values = (np.frombuffer(content[1024:], np.int8).astype(int) + offset).astype(np.uint8)
    path.write_bytes(content[:1024] + values.tobytes())
    np.testing.assert_allclose(read_values(path), interpolate(GRID, POINTS) + offset, rtol=1e-5)


def test_nan_voxels_are_read_as_masked(tmp_path):
    grid = GRID._replace(values=np.full_like(GRID.values, np.nan))
    assert read_values(write_map(tmp_path / "a.mrc", grid)).tolist() == [0, 0]


def test_crystal_map_is_expanded_by_symmetry(tmp_path):
    cell = gemmi.UnitCell(12, 16, 10, 90, 105, 90)
    values = np.random.default_rng(0).random((12, 16, 10), np.float32)
    ccp4 = gemmi.Ccp4Map()
    ccp4.grid = gemmi.FloatGrid(values, cell, gemmi.SpaceGroup("P 1 21 1"))
    ccp4.grid.symmetrize_avg()
    points = np.random.default_rng(1).uniform(-30, 30, (50, 3))
    expected = [ccp4.grid.interpolate_value(gemmi.Position(*point)) for point in points]
    ccp4.update_ccp4_header()
    box = gemmi.FractionalBox()
    box.extend(gemmi.Fractional(-0.5, -0.25, 0))
    box.extend(gemmi.Fractional(0.5, 0.3, 1))
    ccp4.set_extent(box)
    ccp4.write_ccp4_map(str(tmp_path / "a.ccp4"))
    grid = read_unit_cell_map(read_map_header(tmp_path / "a.ccp4"))
    np.testing.assert_allclose(interpolate(grid, points), expected, atol=1e-4)


def test_compressed_map_needs_memory_for_the_region_only(tmp_path):
    path, section = tmp_path / "large.map.gz", igzip.compress(bytes(1000 * 1000))
    header = build_map_header((1000, 1000, 100), 1.0, (0, 0, 0), mode=0)
    path.write_bytes(gzip.compress(header) + 100 * section)
    tracemalloc.start()
    grid = read_map_region(read_map_header(path), np.array([[500.0, 500, 50], [9999] * 3]), 10)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert grid.values.shape == (21, 21, 21)
    assert peak_bytes < 5_000_000


def set_word(content, index, value):
    word = struct.pack("<f" if isinstance(value, float) else "<i", value)
    return content[: 4 * index] + word + content[4 * index + 4 :]


@pytest.mark.parametrize(
    "edit",
    [
        lambda content: content[:52] + bytes(12) + content[64:],
        partial(set_word, index=49, value=3e38),
    ],
    ids=["zero angles", "other data in ORIGIN"],
)
def test_unset_header_fields_are_ignored(tmp_path, edit):
    path = write_map(tmp_path / "a.mrc", GRID)
    path.write_bytes(edit(path.read_bytes()))
    np.testing.assert_allclose(read_values(path), interpolate(GRID, POINTS), rtol=1e-5)


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda content: content[:-1], "truncated"),
        (lambda content: content[:500], "truncated"),
        (lambda content: gzip.compress(content)[:-4], "truncated"),
        (lambda content: gzip.compress(content)[:-8] + bytes(8), "corrupt compressed data"),
        (lambda content: b"ATOM  " * 500, "not an MRC or CCP4 map"),
        (lambda content: b"", "not an MRC or CCP4 map: an empty file"),
        (lambda content: b"<html>Not found</html>", "not an MRC or CCP4 map: an HTML page"),
        (lambda content: gzip.compress(gzip.compress(content)), "gzipped twice"),
        (lambda content: set_word(content, 16, 0), "the axis order is invalid"),
        (lambda content: set_word(content, 7, 800), "pixel size of 0.015 × 2 × 0.5 Å is outside"),
        (lambda content: set_word(content, 10, 1e9), "outside the limits of 0.05 to 100 Å"),
        (lambda content: content[:1024] + b"~" * len(content), "voxel value of 8.46e"),
        (lambda content: set_word(content, 3, 4), "mode 4"),
        (lambda content: set_word(content, 2, 1), "an image or a stack"),
        (lambda content: set_word(content, 0, 2**31 - 1), "exceed the limit of 2,048³"),
        (lambda content: set_word(content, 10, 0), "pixel size is unknown"),
        (lambda content: set_word(content, 23, -4), "negative length"),
    ],
)
def test_bad_file_raises_one_line_with_the_cause(tmp_path, corrupt, cause):
    path = write_map(tmp_path / "a.mrc", GRID)
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(DensityError, match=rf"^.*a\.mrc: .*{cause}.*\.$"):
        read_values(path)


def test_region_over_the_limit_is_rejected_before_reading(tmp_path):
    path = tmp_path / "a.mrc"
    path.write_bytes(build_map_header((1000, 1000, 1000), 1.0, (0, 0, 0)))
    with pytest.raises(DensityError, match="exceeds the limit of 800³"):
        read_map_region(read_map_header(path), np.zeros((1, 3)), 1000)
