"""The density that the 3D view draws: blocks of voxels around the findings, within a size limit."""

from base64 import b64encode
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from valdb.checks.records import Finding
from valdb.density.interpolation import interpolate
from valdb.errors import DensityError
from valdb.report.finding_atoms import AtomLocator, list_finding_sites
from valdb.report.subject import Subject
from valdb.structure.arrays import FloatArray, IntArray
from valdb.structure.density_grid import DensityGrid, DensityMaps

MAX_VOXELS = 2_500_000  # one byte each: at most 3.4 MB of a report

_BLOCK_EDGE = 6  # voxels
_MARGIN_ANGSTROMS = 2.5
_VOXELS_PER_RESOLUTION = 3.5
_SPACING_LIMITS = (0.45, 1.0)  # Å
_MAX_ATOMS = 50_000  # these need more than `MAX_VOXELS`
_STEPS_PER_LEVEL = 24  # the byte value of the default contour level
_DIFFERENCE_SIGMAS = 3
_BLOB_RADIUS_ANGSTROMS = 4
_NEIGHBOR_OFFSETS = np.array(list(product((-1, 0, 1), repeat=3)))


def build_density_blocks(
    subject: Subject, locator: AtomLocator, rotation: FloatArray
) -> dict[str, Any] | None:
    """Return the density of `subject` for density.js, or None if it has no readable data.

    The blocks are aligned with the axes of the view, whose frame is the file's after `rotation`.
    They cover the findings, worst first, and then the other atoms.
    """
    if not (maps := _load_maps(subject)):
        return None
    model_xyz = locator.model.xyz[locator.is_primary]
    sites = [
        xyz for finding in subject.report.findings for xyz in _iter_sites(finding, subject, locator)
    ]
    xyz = np.concatenate([*sites, model_xyz])[:_MAX_ATOMS]
    spacing = float(np.clip(maps.resolution / _VOXELS_PER_RESOLUTION, *_SPACING_LIMITS))
    max_block_count = MAX_VOXELS // _BLOCK_EDGE**3 // (2 if maps.difference_grid else 1)
    blocks = _list_blocks(xyz @ rotation.T, spacing * _BLOCK_EDGE)[:max_block_count]
    voxels = blocks[:, None] * _BLOCK_EDGE + np.argwhere(np.ones((_BLOCK_EDGE,) * 3))
    points = voxels * spacing @ rotation

    def encode_map(grid: DensityGrid, level: float) -> str:
        steps = np.nan_to_num(interpolate(grid, points) * (_STEPS_PER_LEVEL / level))
        return b64encode(np.rint(steps).clip(-127, 127).astype(np.int8).tobytes()).decode()

    sigma = float(maps.grid.values.std()) if maps.grid.is_periodic else None
    level = (
        maps.contour_level or sigma or float(np.nanmedian(interpolate(maps.grid, model_xyz))) / 2
    )
    if not level > 0:
        return None
    difference = maps.difference_grid
    return {
        "spacing": spacing,
        "block_edge": _BLOCK_EDGE,
        "blocks": blocks.tolist(),
        "steps_per_level": _STEPS_PER_LEVEL,
        "level": level / (sigma or 1),
        "unit": "σ" if sigma else " map units",
        "values": encode_map(maps.grid, level),
        "difference": difference
        and encode_map(difference, _DIFFERENCE_SIGMAS * float(difference.values.std())),
        "difference_sigmas": _DIFFERENCE_SIGMAS,
        "rotation": rotation.tolist(),
    }


def _load_maps(subject: Subject) -> DensityMaps | None:
    """Return the maps of the check that just ran, or compute them again for a stored entry."""
    report = subject.report
    if report.density_maps or not report.experimental_data:
        return report.density_maps
    from valdb.density.check import compute_maps  # loads the kernels of the density check

    try:
        return compute_maps(subject.structure, report.experimental_data)
    except DensityError:
        return None


def _iter_sites(finding: Finding, subject: Subject, locator: AtomLocator) -> Iterator[FloatArray]:
    """Yield the (points, 3) coordinates that the view shows for `finding`."""
    for site in list_finding_sites(finding):
        yield locator.model.xyz[locator.select_conformer(site)]
    if finding.shift and finding.first is not None and finding.last is not None:
        bounds = np.searchsorted(subject.structure.atom_residue, [finding.first, finding.last + 1])
        yield subject.structure.xyz[slice(*bounds)]
    yield np.reshape(finding.suggested_xyz, (-1, 3))
    if finding.location:
        yield finding.location + _BLOB_RADIUS_ANGSTROMS * _NEIGHBOR_OFFSETS


def _list_blocks(xyz: FloatArray, block_size: float) -> IntArray:
    """Return the (blocks, 3) indices of the blocks near `xyz`, in order of first use."""
    points = xyz[np.isfinite(xyz).all(axis=1), None] + _MARGIN_ANGSTROMS * _NEIGHBOR_OFFSETS
    blocks: IntArray = np.floor(points.reshape(-1, 3) / block_size).astype(np.int64)
    keys = blocks @ [1 << 42, 1 << 21, 1]
    return blocks[np.sort(np.unique(keys, return_index=True)[1])]
