"""Rama-Z (Sobolev et al. 2020): whether a model's φ and ψ are distributed as in good structures."""

import math
from typing import NamedTuple

import numpy as np

from valdb.stereochemistry.backbone_tables import BackboneTables
from valdb.stereochemistry.contour_lookup import interpolate_grids
from valdb.stereochemistry.grids import GridAxis, GridLayout
from valdb.stereochemistry.torsions import NO_CLASS, RAMACHANDRAN_CLASSES, Torsions
from valdb.structure.amino_acids import RESIDUE_TYPES, UNK, O
from valdb.structure.arrays import FloatArray
from valdb.structure.secondary_structure import (
    COIL,
    EXTENDED,
    HELIX,
    STRAND,
    assign_secondary_structure,
)
from valdb.structure.structure import Structure

MIN_STRAND_LENGTH = 4  # residues; a shorter strand counts as a loop, as in cctbx

# There is a grid for each residue group and secondary structure. The groups are the standard
# residue types, then pre-proline and cis-proline. UNK counts as alanine.
_STATE_COUNT = len((COIL, HELIX, STRAND))
_GROUP_BY_TYPE = np.append(np.arange(UNK), RESIDUE_TYPES.index("ALA"))
_PRE_PROLINE_GROUP, _CIS_PROLINE_GROUP, _GROUP_COUNT = UNK, UNK + 1, UNK + 2
_PRE_PROLINE_CLASS, _CIS_PROLINE_CLASS = map(
    [name for name, *_ in RAMACHANDRAN_CLASSES].index, ("pre-proline", "cis-proline")
)
RAMA_Z_AXIS = GridAxis(90, 4.0, -178.0)
RAMA_Z_GRID_COUNT = _GROUP_COUNT * _STATE_COUNT
RAMA_Z_LAYOUT = GridLayout.from_axes([[RAMA_Z_AXIS] * 2] * RAMA_Z_GRID_COUNT)


class RamaZ(NamedTuple):
    value: float
    standard_error: float


def compute_rama_z_torsions(structure: Structure, backbone: Torsions) -> Torsions:
    """Return the (φ, ψ) of `backbone`, with each residue's grid in `RAMA_Z_LAYOUT` as its class.

    A residue without O has no secondary structure, and therefore no class.
    """
    secondary_structure = assign_secondary_structure(structure)
    is_extended = secondary_structure.state == EXTENDED
    run_index = np.cumsum(~is_extended)
    is_long_strand = (
        is_extended & (np.bincount(run_index, is_extended) >= MIN_STRAND_LENGTH)[run_index]
    )
    state = np.where(secondary_structure.three_state == HELIX, HELIX, COIL)
    state[is_long_strand] = STRAND

    group = _GROUP_BY_TYPE[structure.residue_type]
    group[backbone.torsion_class == _PRE_PROLINE_CLASS] = _PRE_PROLINE_GROUP
    is_cis_proline = backbone.torsion_class == _CIS_PROLINE_CLASS
    group[is_cis_proline], state[is_cis_proline] = _CIS_PROLINE_GROUP, COIL
    is_evaluated = (backbone.torsion_class != NO_CLASS) & ~structure.missing_atoms[:, O]
    return Torsions(np.where(is_evaluated, group * _STATE_COUNT + state, NO_CLASS), backbone.angles)


def lookup_rama_scores(tables: BackboneTables, torsions: Torsions) -> FloatArray:
    """Return each residue's term in Rama-Z, which is their mean; NaN without a class."""
    mean, deviation = tables.rama_calibration
    scores: FloatArray = interpolate_grids(tables.rama_scores, RAMA_Z_LAYOUT, torsions) - mean
    return scores / float(deviation)


def compute_rama_z(scores: FloatArray) -> RamaZ:
    """Return the mean of the finite `scores`, of which there must be at least two."""
    finite = scores[np.isfinite(scores)]
    return RamaZ(float(finite.mean()), float(finite.std(ddof=1)) / math.sqrt(len(finite)))
