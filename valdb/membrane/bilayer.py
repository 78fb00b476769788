"""Bilayer geometry, residue regions and the water-to-bilayer transfer energy.

Regions follow section 2.2 of Studer et al. (2014), and the energy follows their eq. 1.
"""

from dataclasses import dataclass

import numpy as np

from valdb.structure.amino_acids import CA, ELEMENTS, IS_PLANAR_CARBON, IS_POLAR, mask_side_chains
from valdb.structure.arrays import FloatArray, IntArray
from valdb.structure.structure import Structure

REGIONS = ("soluble", "interface", "core")
"""Region names, indexed by region code."""
SOLUBLE, INTERFACE, CORE = range(len(REGIONS))
INTERFACE_HALF_WIDTH = 5.0  # Å to either side of a plane


# kcal/(mol·Å²), by residue type and slot: Lomize et al.'s (2004) values for water to decadiene.
TRANSFER_ENERGY = (
    np.select(
        [IS_PLANAR_CARBON, ELEMENTS == "C", ELEMENTS == "N", ELEMENTS == "O"],
        [-19.0, -22.6, 53.0, 57.0],
        default=-10.0,
    )
    / 1000
)
DECAY_LENGTH = 0.9  # Å: decay length of the bilayer-to-water sigmoid

_IS_HYDROPHILIC = IS_POLAR & mask_side_chains(
    "ARG", "ASN", "ASP", "GLN", "GLU", "HIS", "LYS", "SER", "THR"
)


@dataclass(frozen=True, eq=False)
class BilayerPlacement:
    """The two planes that bound a bilayer's hydrocarbon."""

    normal: FloatArray  # (3,) unit vector; `locate` orients it toward the predicted outer side
    center: FloatArray  # (3,) Å: a point on the midplane, centered on the protein
    width: float  # Å from plane to plane
    energy: float  # kcal/mol: the protein's transfer energy from water into this bilayer

    @property
    def axes(self) -> FloatArray:
        """Return the (3, 3) rotation matrix that maps `normal` onto the z axis."""
        sign = np.copysign(1.0, self.normal[2])
        x, y, z = sign * self.normal
        k = 1 / (1 + z)
        minimal_rotation = [
            [1 - k * x * x, -k * x * y, -x],
            [-k * x * y, 1 - k * y * y, -y],
            [x, y, z],
        ]
        axes: FloatArray = np.array(minimal_rotation) * [[1], [sign], [sign]]
        return axes

    def transform_points(self, xyz: FloatArray) -> FloatArray:
        """Return the points `xyz`, (3, n), along `axes` and relative to `center`."""
        axes = self.axes
        transformed: FloatArray = axes @ xyz
        transformed -= (axes @ self.center)[:, None]
        return transformed

    def compute_height(self, xyz: FloatArray) -> FloatArray:
        """Return the signed distance in Å from the midplane to each point of `xyz`, (n, 3)."""
        height: FloatArray = xyz @ self.normal - self.center @ self.normal
        return height

    def compute_depth(self, xyz: FloatArray) -> FloatArray:
        """Return the depth in Å of `xyz` below the nearer plane; negative outside the bilayer."""
        depth: FloatArray = self.width / 2 - np.abs(self.compute_height(xyz))
        return depth


@dataclass(frozen=True, eq=False)
class SlabCandidate:
    """A candidate bilayer and the exposed atoms. `area` excludes surface that lines a pore."""

    placement: BilayerPlacement
    xyz: FloatArray  # (n, 3) Å
    residue: IntArray  # (n,)
    residue_type: IntArray  # (n,)
    slot: IntArray  # (n,)
    area: FloatArray  # (n,) Å²

    @property
    def atom_energies(self) -> FloatArray:
        """Return each atom's transfer energy in kcal/mol at full burial in the bilayer."""
        energies: FloatArray = self.area * TRANSFER_ENERGY[self.residue_type, self.slot]
        return energies

    def compute_energy(self, placement: BilayerPlacement) -> float:
        """Return the transfer energy in kcal/mol for `placement`, at or near `self.placement`."""
        return float(self.atom_energies @ compute_sigmoid(placement.compute_depth(self.xyz)))


def get_residue_coordinates(structure: Structure) -> FloatArray:
    """Return (residues, 3) CA coordinates, using the first atom of a residue that has no CA."""
    first_atoms = np.searchsorted(structure.atom_residue, np.arange(len(structure)))
    ca_atoms = structure.atom_index[:, CA]
    positions: FloatArray = structure.xyz[np.where(ca_atoms >= 0, ca_atoms, first_atoms)]
    return positions


def assign_regions(depth: FloatArray) -> IntArray:
    """Return the index into `REGIONS` for each `depth` in Å. NaN (no bilayer) is soluble."""
    return np.select(
        [depth > INTERFACE_HALF_WIDTH, depth >= -INTERFACE_HALF_WIDTH], [CORE, INTERFACE], SOLUBLE
    )


def compute_effective_slots(structure: Structure) -> IntArray:
    """Return each atom's slot, with the last atom of a truncated side chain as its polar end.

    Otherwise unresolved lysines and glutamates would make a soluble surface look like alanine.
    """
    is_polar_end = _IS_HYDROPHILIC[structure.residue_type]
    truncated = np.flatnonzero(
        is_polar_end.any(axis=1) & ~(is_polar_end & ~structure.missing_atoms).any(axis=1)
    )
    slots = structure.atom_slot.copy()
    slots[structure.atom_index[truncated].max(axis=1)] = is_polar_end[truncated].argmax(axis=1)
    return slots


def compute_sigmoid(depth: FloatArray, decay: float = DECAY_LENGTH) -> FloatArray:
    """Return a sigmoid of `depth` in Å that is 1 in the bilayer and 0 in water."""
    fraction: FloatArray = 0.5 + 0.5 * np.tanh(depth / (2 * decay))
    return fraction
