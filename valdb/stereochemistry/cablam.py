"""CaBLAM (Williams et al. 2018): whether the carbonyl directions fit the shape of the CA trace."""

import numpy as np

from valdb.stereochemistry.backbone_tables import BackboneTables
from valdb.stereochemistry.contour_lookup import lookup_level_percentiles
from valdb.stereochemistry.contours import GRID_STEP_DEGREES
from valdb.stereochemistry.grids import GridAxis, GridLayout
from valdb.stereochemistry.torsions import NO_CLASS, RAMACHANDRAN_CLASSES, Torsions
from valdb.structure.amino_acids import O
from valdb.structure.arrays import BoolArray, FloatArray
from valdb.structure.geometry import compute_dihedral
from valdb.structure.structure import Structure

CABLAM_OUTLIER_PERCENTILE, CABLAM_DISFAVORED_PERCENTILE = 0.01, 0.05

CABLAM_CLASSES = ("general", "glycine", "cis-proline", "trans-proline")
_CABLAM_CLASS = np.array(
    [
        CABLAM_CLASSES.index(name if name in CABLAM_CLASSES else "general")
        for name, *_ in RAMACHANDRAN_CLASSES
    ]
)
_AXIS = GridAxis(360 // GRID_STEP_DEGREES[3], GRID_STEP_DEGREES[3])
CABLAM_LAYOUT = GridLayout.from_axes([[_AXIS] * 3] * len(CABLAM_CLASSES))


def compute_cablam_torsions(
    structure: Structure, backbone: Torsions, is_d_amino_acid: BoolArray
) -> Torsions:
    """Return each residue's index into `CABLAM_CLASSES`, and its (mu_in, mu_out, nu) in degrees.

    For residue i, mu_in is the torsion of CA(i−2) to CA(i+1), and mu_out that of CA(i−1) to
    CA(i+2). nu is the torsion from O(i−1) to O(i), through their projections on the CA trace.
    Residues i−1 to i+1 need a Ramachandran class in `backbone`, and the same chirality.
    """
    ca, oxygen = structure.ca, structure.get_coordinates(O)
    step = np.roll(ca, -1, axis=0) - ca
    with np.errstate(invalid="ignore"):  # coincident CA atoms give NaN
        fraction = np.einsum("ij,ij->i", oxygen - ca, step) / np.einsum("ij,ij->i", step, step)
    projection = ca + fraction[:, None] * step
    mu = compute_dihedral(ca[:-3], ca[1:-2], ca[2:-1], ca[3:])
    nu = compute_dihedral(oxygen[1:-3], projection[1:-3], projection[2:-2], oxygen[2:-2])
    angles = np.full((len(structure), 3), np.nan)
    angles[2:-2] = np.column_stack([mu[:-1], mu[1:], nu])
    angles[is_d_amino_acid] *= -1

    has_class = backbone.torsion_class != NO_CLASS
    is_regular_pair = has_class[:-1] & has_class[1:] & (is_d_amino_acid[:-1] == is_d_amino_acid[1:])
    is_evaluated = np.isfinite(angles.sum(axis=1))
    is_evaluated[1:-1] &= is_regular_pair[:-1] & is_regular_pair[1:]
    return Torsions(np.where(is_evaluated, _CABLAM_CLASS[backbone.torsion_class], NO_CLASS), angles)


def lookup_cablam_percentiles(tables: BackboneTables, torsions: Torsions) -> FloatArray:
    """Return the fraction of reference residues with rarer `torsions`; NaN without a class."""
    return lookup_level_percentiles(
        tables.cablam_levels, tables.cablam_percentiles, CABLAM_LAYOUT, torsions
    )
