"""Per-residue network inputs that are computed from coordinates only, without potentials."""

import numpy as np

from valdb.membrane.classification import BARREL
from valdb.qmeanbrane.dimensions import AMINO_ACID_COUNT
from valdb.qmeanbrane.observations import Observations
from valdb.structure.arrays import FloatArray
from valdb.structure.contacts import ACCEPTOR, ATOM_CHEMISTRY, DONOR
from valdb.structure.secondary_structure import HELIX, STRAND

_MAX_BURIED_AREA = 5.0  # Å²; a polar atom with less than this cannot bond to water


def compute_descriptors(observations: Observations) -> FloatArray:
    """Return the (residues, n) descriptors of `observations`; 0 where undefined."""
    encoders = (
        _encode_residue_types,
        _encode_segment_ends,
        _encode_backbone_torsions,
        _encode_hydrogen_bonds,
        _encode_packing,
        _encode_surface,
        _encode_orientation,
    )
    columns = np.column_stack([column for encode in encoders for column in encode(observations)])
    return np.nan_to_num(columns.astype(np.float32), copy=False)


def _encode_residue_types(observations: Observations) -> list[FloatArray]:
    structure = observations.structure
    return [
        np.eye(AMINO_ACID_COUNT + 1)[structure.residue_type, :AMINO_ACID_COUNT],
        np.full(len(structure), float(observations.membrane_class == BARREL)),
        1.0 - (structure.bonded_to_next & structure.bonded_to_previous),
    ]


def _encode_segment_ends(observations: Observations) -> list[FloatArray]:
    """Return proximity to the nearest segment end, and the local fraction of missing atoms.

    A terminus counts as a chain break; otherwise splitting a model into chains would raise its
    score.
    """
    segment, missing = observations.structure.segment_index, observations.missing_fraction[:, None]
    rows = np.arange(len(segment))
    before = rows - np.searchsorted(segment, segment)
    after = np.searchsorted(segment, segment, side="right") - 1 - rows
    proximity = [np.exp(-np.minimum(before, after) / decay) for decay in (2, 10)]
    return [*proximity, missing, observations.spatial_smoother.smooth(missing)]


def _encode_backbone_torsions(observations: Observations) -> list[FloatArray]:
    angles = np.radians(observations.phi_psi)
    return [
        np.sin(angles),
        np.cos(angles),
        np.sqrt(np.abs(np.cos(np.radians(observations.omega) / 2))),
    ]


def _encode_hydrogen_bonds(observations: Observations) -> list[FloatArray]:
    secondary = observations.secondary_structure
    has_bond = secondary.acceptor >= 0
    acceptor_energy = np.bincount(
        secondary.acceptor[has_bond], secondary.energy[has_bond], len(has_bond)
    )
    return [
        1.0 * (secondary.three_state[:, None] == [HELIX, STRAND]),
        np.maximum(secondary.energy.sum(axis=1), -4),
        np.maximum(acceptor_energy, -4),
        observations.sum_backbone_and_side_chain(observations.contacts.hydrogen_bonds),
    ]


def _encode_packing(observations: Observations) -> list[FloatArray]:
    return [
        np.log1p(4 * observations.sum_backbone_and_side_chain(observations.contacts.overlap)),
        np.sqrt(observations.sum_backbone_and_side_chain(observations.contacts.packing)),
        observations.spatial_smoother.weight_sum,
    ]


def _encode_surface(observations: Observations) -> list[FloatArray]:
    structure, area = observations.structure, observations.surface.area
    chemistry = ATOM_CHEMISTRY[structure.residue_type[structure.atom_residue], structure.atom_slot]
    is_polar = chemistry & (DONOR | ACCEPTOR) > 0
    unsatisfied = np.maximum(1 - observations.contacts.hydrogen_bonds, 0)
    return [
        np.minimum(observations.surface.relative_area, 1),
        np.sqrt(observations.sum_backbone_and_side_chain(area * is_polar)),
        np.sqrt(observations.sum_backbone_and_side_chain(area * ~is_polar)),
        observations.sum_backbone_and_side_chain(
            np.where(is_polar, unsatisfied * np.maximum(1 - area / _MAX_BURIED_AREA, 0), 0)
        ),
    ]


def _encode_orientation(observations: Observations) -> list[FloatArray]:
    """Return depth, and side-chain orientation relative to protein, lipid and water."""
    # Center on the median: smoothing uses float32, and one distant atom would shift a mean.
    centered = observations.centers - np.median(observations.centers, axis=0)
    to_neighbors = observations.spatial_smoother.smooth(centered) - centered
    return [
        *observations.orientation,
        np.einsum("ij,ij->i", observations.frames[:, 0], to_neighbors),
        np.linalg.norm(to_neighbors, axis=1),
    ]
