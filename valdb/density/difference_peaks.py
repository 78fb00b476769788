"""The `difference peak` findings: each blob of the mFo-DFc map, at the residue that explains it.

A peak must be significant, in standard deviations, and also strong, relative to the density of a
typical atom: in a well-refined model, σ is so small that trivial features are significant.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from valdb.checks.records import Finding, Severity
from valdb.density.blobs import Blob
from valdb.density.fit_findings import address_finding
from valdb.density.graphs import list_components
from valdb.density.interpolation import interpolate
from valdb.density.residue_parts import mask_side_chain_atoms
from valdb.structure.amino_acids import CB, HAS_ATOM, C, N, O
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.atomic_model import ComponentType
from valdb.structure.components import NITROGEN, OXYGEN
from valdb.structure.density_grid import DensityGrid
from valdb.structure.structure import Structure

# The minimum height in σ, and the minimum strength, of a peak at each level of evidence.
_WEAK, _MODERATE, _STRONG, _VERY_STRONG = (4.5, 0.25), (5.0, 0.35), (6.0, 0.5), (9.0, 0.7)

BONDING_DISTANCE = 2.2  # Å; density this close to an atom is not another molecule's
_ATOM_RADIUS_BY_RESOLUTION = (1.5, 2.2), (1.0, 1.5)  # Å; a blurred ring peaks at its centre
_MAX_SIDE_CHAIN_REACH = 4.5  # Å, the median over a side chain's blob; a ligand's may be longer
_FRAGMENT_GAP = 2.5  # Å between the blobs of one molecule
_MIN_MOLECULE_VOLUME = 15.0  # Å³; a water's blob is smaller, or else under 1.5 resolution³
_LARGE_MOLECULE_FACTOR = 3
_MAX_ABSENT_DENSITY = 0.35  # of a typical atom's, in the 2mFo-DFc map


@dataclass(frozen=True, eq=False)
class PeakContext:
    """A model and its 2mFo-DFc map. Blobs refer to its points: occupied heavy atoms."""

    structure: Structure
    atoms: IntArray  # (points,) index into the atomic model
    xyz: FloatArray  # (points, 3)
    grid: DensityGrid
    resolution: float

    @cached_property
    def residues(self) -> IntArray:
        return self.structure.atomic_model.residue_index[self.atoms]

    @cached_property
    def relative_density(self) -> FloatArray:
        return interpolate(self.grid, self.xyz) / self.typical_density

    @cached_property
    def typical_density(self) -> float:
        return float(np.median(interpolate(self.grid, self.xyz)))

    @cached_property
    def is_water(self) -> BoolArray:
        return self.structure.atomic_model.select_type(ComponentType.WATER)[self.atoms]

    @cached_property
    def is_polar(self) -> BoolArray:
        return np.isin(self.structure.atomic_model.element[self.atoms], (NITROGEN, OXYGEN))

    @cached_property
    def is_side_chain(self) -> BoolArray:
        return mask_side_chain_atoms(self.structure.atomic_model)[self.atoms]

    @cached_property
    def is_truncated(self) -> BoolArray:
        """(points,): whether the atom is CA or beyond in a side chain that lacks atoms."""
        index = self.structure.model_atom_index
        is_absent = HAS_ATOM[self.structure.residue_type] & ~np.isin(index, self.atoms)
        tips = index[is_absent[:, CB:].any(axis=1)]
        return np.isin(self.atoms, np.delete(tips, [N, C, O], axis=1))

    @cached_property
    def is_chain_end(self) -> BoolArray:
        """(points,): whether the atom is the N or C that an adjacent residue would bond to."""
        structure, index = self.structure, self.structure.model_atom_index
        ends = index[~structure.bonded_to_previous, N], index[~structure.bonded_to_next, C]
        return np.isin(self.atoms, np.concatenate(ends))

    def has_level(self, blob: Blob, level: tuple[float, float]) -> bool:
        """Return whether the peak of `blob` has the height and strength of `level`."""
        min_height, min_strength = level
        is_strong = abs(blob.peak_value) >= min_strength * self.typical_density
        return abs(blob.height) >= min_height and is_strong

    def get_atom_name(self, point: int) -> str:
        name: bytes = self.structure.atomic_model.atom_name[self.atoms[point]]
        return name.decode(errors="replace")

    def build_finding(
        self, point: int, blob: Blob, severity: Severity, message: str, *, has_atom: bool = True
    ) -> Finding:
        """Return a finding at the residue of `point`, located at the peak of `blob`."""
        finding = Finding(
            "difference peak",
            severity,
            None,
            None,
            message,
            abs(blob.height),
            atoms=self.get_atom_name(point) if has_atom else None,
            density_support="unsupported",
            location=tuple(blob.xyz[0].round(2).tolist()),
        )
        return address_finding(finding, self.structure, self.residues[[point]])


def list_peak_findings(context: PeakContext, blobs: Sequence[Blob]) -> list[Finding]:
    """Return at most one finding for each residue's `blobs`, and one for each unmodelled molecule.

    `blobs` are in order of absolute height. Negative density away from atoms is an error of the
    solvent mask, and is ignored.
    """
    blobs = [blob for blob in blobs if context.has_level(blob, _WEAK)]
    max_atom_distance = np.interp(context.resolution, *_ATOM_RADIUS_BY_RESOLUTION)
    negative_blobs: dict[int, Blob] = {}
    for blob in blobs:
        if blob.height < 0 and blob.distance[0] < max_atom_distance:
            negative_blobs.setdefault(context.residues[blob.nearest_point[0]], blob)
    negative_points = np.array([blob.nearest_point[0] for blob in negative_blobs.values()], int)
    displaced_residues = context.residues[negative_points[context.is_side_chain[negative_points]]]
    # Density next to nitrogen or oxygen may be that of a hydrogen-bonded ligand.
    is_displaced = np.isin(context.residues, displaced_residues) & ~context.is_polar

    candidates: list[Finding | None] = []
    unmodelled = []
    for blob in (blob for blob in blobs if blob.height > 0):
        if (point := _find_side_chain_stem(context, blob, context.is_truncated)) is not None:
            candidates.append(_report_missing_side_chain(context, point, blob))
        elif (point := _find_side_chain_stem(context, blob, is_displaced)) is not None:
            negative_blob = negative_blobs[context.residues[point]]
            candidates.append(_report_misplaced_side_chain(context, blob, negative_blob))
        elif _is_unmodelled(context, blob):
            unmodelled.append(blob)
        else:
            candidates.append(_report_positive_peak(context, blob))
    candidates += [_report_negative_peak(context, blob) for blob in negative_blobs.values()]

    by_residue: dict[object, Finding] = {}
    for finding in sorted(filter(None, candidates), key=lambda finding: finding.severity == "note"):
        by_residue.setdefault((finding.first, finding.component), finding)
    molecules = (_report_unmodelled(context, group) for group in _iter_molecules(unmodelled))
    return [*filter(None, molecules), *by_residue.values()]


def _find_bonded_point(blob: Blob, is_eligible: BoolArray) -> int | None:
    """Return the point in the mask `is_eligible` that most of `blob` is in bonding distance of."""
    is_bonded = is_eligible[blob.nearest_point] & (blob.distance < BONDING_DISTANCE)
    return int(np.bincount(blob.nearest_point[is_bonded]).argmax()) if is_bonded.any() else None


def _find_side_chain_stem(context: PeakContext, blob: Blob, is_eligible: BoolArray) -> int | None:
    """Return the point in the mask `is_eligible` of whose side chain `blob` can be a part."""
    point = _find_bonded_point(blob, is_eligible)
    if point is None:
        return None
    reach = np.median(np.linalg.norm(blob.xyz - context.xyz[point], axis=1))
    return point if reach < _MAX_SIDE_CHAIN_REACH else None


def _is_unmodelled(context: PeakContext, blob: Blob) -> bool:
    """Return whether `blob` peaks away from the model's solute atoms, or lies mostly away."""
    is_free = (blob.distance > BONDING_DISTANCE) | context.is_water[blob.nearest_point]
    return bool(is_free[0] or is_free.mean() > 0.5)


def _iter_molecules(blobs: Sequence[Blob]) -> Iterator[list[Blob]]:
    """Yield the groups of `blobs` that are linked by gaps under `_FRAGMENT_GAP`."""
    if not blobs:
        return
    points = [np.unique(blob.xyz.round(), axis=0) for blob in blobs]
    owner = np.repeat(np.arange(len(blobs)), list(map(len, points)))
    pairs = owner[KDTree(np.vstack(points)).query_pairs(_FRAGMENT_GAP, output_type="ndarray")]
    for group in list_components(len(blobs), pairs):
        yield [blobs[index] for index in group]


def _report_unmodelled(context: PeakContext, fragments: list[Blob]) -> Finding | None:
    """Return a finding for the `fragments` of one molecule, at the nearest solute residue."""
    blob, volumes = fragments[0], [fragment.volume for fragment in fragments]
    min_volume = max(_MIN_MOLECULE_VOLUME, 1.5 * context.resolution**3)
    is_molecule, is_very_strong = max(volumes) >= min_volume, context.has_level(blob, _VERY_STRONG)
    if not context.has_level(blob, _MODERATE if is_molecule else _STRONG):
        return None
    severity: Severity = "note"
    if is_very_strong or (is_molecule and context.has_level(blob, _STRONG)):
        is_large = sum(volumes) >= _LARGE_MOLECULE_FACTOR * min_volume
        severity = "error" if is_large and is_very_strong else "warning"
    distances = np.where(
        context.is_water, np.inf, np.linalg.norm(context.xyz - blob.xyz[0], axis=1)
    )
    point = _find_bonded_point(blob, context.is_chain_end)
    cause = "a ligand or another unmodelled molecule" if is_molecule else "a missing water or ion"
    if point is not None:
        cause = "the chain may continue"
    else:
        point = int(distances.argmin())
    message = (
        f"unmodelled blob of {sum(volumes):.0f} Å³ ({_format_height(blob)}), "
        f"{distances[point]:.1f} Å from {context.get_atom_name(point)}: {cause}"
    )
    return context.build_finding(point, blob, severity, message, has_atom=False)


def _report_missing_side_chain(context: PeakContext, point: int, blob: Blob) -> Finding:
    message = (
        f"positive density ({_format_height(blob)}) beyond {context.get_atom_name(point)}: "
        "the missing side-chain atoms can be built"
    )
    severity: Severity = "warning" if context.has_level(blob, _MODERATE) else "note"
    return context.build_finding(point, blob, severity, message)


def _report_misplaced_side_chain(context: PeakContext, positive: Blob, negative: Blob) -> Finding:
    point = int(negative.nearest_point[0])
    message = (
        f"misplaced side chain: negative density ({_format_height(negative)}) on "
        f"{context.get_atom_name(point)}, and positive density ({_format_height(positive)}) "
        "beside it"
    )
    is_clear = context.has_level(positive, _MODERATE) or context.has_level(negative, _MODERATE)
    return context.build_finding(point, positive, "warning" if is_clear else "note", message)


def _report_positive_peak(context: PeakContext, blob: Blob) -> Finding | None:
    if not context.has_level(blob, _MODERATE):
        return None
    point, distance = int(blob.nearest_point[0]), blob.distance[0]
    name = context.get_atom_name(point)
    message = f"positive density ({_format_height(blob)}) " + (
        f"on {name}: its B-factor may be too high, or its occupancy or element too low"
        if distance < 0.8
        else f"{distance:.1f} Å from {name}: a misplaced or missing atom, or another conformer"
    )
    severity: Severity = "warning" if context.has_level(blob, _VERY_STRONG) else "note"
    return context.build_finding(point, blob, severity, message)


def _report_negative_peak(context: PeakContext, blob: Blob) -> Finding | None:
    point, model = int(blob.nearest_point[0]), context.structure.atomic_model
    residue, name = context.residues[point], context.get_atom_name(point)
    residue_type = ComponentType(model.residue_type[residue])
    is_polymer = residue_type in (ComponentType.AMINO_ACID, ComponentType.NUCLEOTIDE)
    density = np.median(context.relative_density[context.residues == residue])
    prefix = f"negative density ({_format_height(blob)}) on {name}"
    if not is_polymer and density < _MAX_ABSENT_DENSITY:
        type_name = residue_type.name.lower()
        message = f"{prefix}, and little density elsewhere: the {type_name} may be absent"
        severity: Severity = "note" if residue_type == ComponentType.WATER else "warning"
        return context.build_finding(point, blob, severity, message)
    if not context.has_level(blob, _MODERATE):
        return None
    severity = "warning" if context.has_level(blob, _VERY_STRONG) else "note"
    message = f"{prefix}: it is misplaced, disordered or partly occupied"
    return context.build_finding(point, blob, severity, message)


def _format_height(blob: Blob) -> str:
    return f"{blob.height:+.1f}σ"
