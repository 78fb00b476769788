"""CaBLAM, Rama-Z and Cβ deviation together: the criteria that refinement does not restrain."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from valdb.stereochemistry.backbone_tables import load_backbone_tables
from valdb.stereochemistry.cablam import compute_cablam_torsions, lookup_cablam_percentiles
from valdb.stereochemistry.cbeta_deviation import compute_cbeta_deviations
from valdb.stereochemistry.rama_z import (
    RamaZ,
    compute_rama_z,
    compute_rama_z_torsions,
    lookup_rama_scores,
)
from valdb.stereochemistry.torsions import Torsions
from valdb.structure.amino_acids import O
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.neighbors import CoincidentAtomsError
from valdb.structure.secondary_structure import SecondaryStructure, assign_secondary_structure
from valdb.structure.structure import Structure

MIN_EVALUATED_RESIDUES = 30  # with fewer, the standard error of Rama-Z exceeds 1.5

CABLAM_REASONS = (None, "incomplete backbone", "chain end or break", "nonstandard backbone")
"""Why a residue has no CaBLAM percentile. The cause may be up to two residues away."""


@dataclass(frozen=True, eq=False)
class BackboneMeasurements:
    """Arrays are (residues,), and NaN where there is nothing to measure."""

    structure: Structure
    cablam: FloatArray  # the fraction of reference residues with rarer CaBLAM angles
    cbeta_deviation: FloatArray  # Å
    rama_scores: FloatArray  # their mean is Rama-Z
    secondary_structure: SecondaryStructure | None  # None if too many atoms are superimposed

    @cached_property
    def skip_reason(self) -> str | None:
        """Why Rama-Z and the CaBLAM rate would not describe the model, or None."""
        if self.secondary_structure is None:
            return "atoms piled up"
        incomplete_count = np.count_nonzero(mask_incomplete_backbones(self.structure))
        if 2 * incomplete_count > len(self.structure):
            return "most residues have an incomplete backbone"
        if np.isfinite(self.cablam + self.rama_scores).sum() < MIN_EVALUATED_RESIDUES:
            return f"fewer than {MIN_EVALUATED_RESIDUES} amino acids can be evaluated"
        return None

    @property
    def rama_z(self) -> RamaZ | None:
        return None if self.skip_reason else compute_rama_z(self.rama_scores)

    @property
    def cablam_reason(self) -> IntArray:
        """Each residue's index into `CABLAM_REASONS`: the first reason that applies, or 0."""
        structure = self.structure
        window = (np.arange(len(structure)) + np.arange(-2, 3)[:, None]).clip(0, len(structure) - 1)
        is_same_chain = structure.chain[window] == structure.chain
        conditions = [
            np.isfinite(self.cablam),
            (mask_incomplete_backbones(structure)[window] & is_same_chain).any(axis=0),
            ~(
                structure.bonded_to_next[window[1:-1]] & structure.bonded_to_previous[window[1:-1]]
            ).all(axis=0),
        ]
        return np.select(conditions, range(len(conditions)), len(conditions))


def measure_backbone(
    structure: Structure, torsions: Torsions, is_d_amino_acid: BoolArray
) -> BackboneMeasurements:
    """Return the measurements of `structure`, whose Ramachandran classes are in `torsions`."""
    tables = load_backbone_tables()
    cablam_torsions = compute_cablam_torsions(structure, torsions, is_d_amino_acid)
    try:
        secondary_structure = assign_secondary_structure(structure)
        rama_scores = lookup_rama_scores(tables, compute_rama_z_torsions(structure, torsions))
    except CoincidentAtomsError:
        secondary_structure, rama_scores = None, np.full(len(structure), np.nan)
    return BackboneMeasurements(
        structure,
        lookup_cablam_percentiles(tables, cablam_torsions),
        compute_cbeta_deviations(structure, is_d_amino_acid),
        rama_scores,
        secondary_structure,
    )


def mask_incomplete_backbones(structure: Structure) -> BoolArray:
    """Return a (residues,) mask of those that lack N, CA, C or O."""
    is_incomplete: BoolArray = structure.lacks_backbone | structure.missing_atoms[:, O]
    return is_incomplete
