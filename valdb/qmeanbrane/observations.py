"""The assembly context of the scored chains, and its geometric observations.

Observations do not depend on the potentials, so training computes them once.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from valdb.membrane import SOLUBLE, BilayerPlacement, MembraneEmbedding
from valdb.membrane.bilayer import assign_regions, get_residue_coordinates
from valdb.membrane.classification import BARREL
from valdb.qmeanbrane import smoothing
from valdb.qmeanbrane.completion import complete_missing_atoms, compute_missing_fraction
from valdb.qmeanbrane.dimensions import (
    AMINO_ACID_COUNT,
    ATOM_TYPE,
    MIN_SEQUENCE_SEPARATION,
    NEIGHBOR_COUNT_BINS,
)
from valdb.qmeanbrane.parameters import RotamerLibrary
from valdb.qmeanbrane.smoothing import CUTOFF_SIGMAS, SPATIAL_SIGMA, build_chain_smoother
from valdb.structure.amino_acids import CB, RESIDUE_TYPES, UNK
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.assembly import select_neighboring_copies
from valdb.structure.contacts import AtomContacts, compute_contacts
from valdb.structure.geometry import (
    CHI_COUNT,
    compute_backbone_frames,
    compute_chi_angles,
    compute_ideal_cbeta,
    compute_omega,
    compute_phi_psi,
)
from valdb.structure.neighbors import count_neighbors
from valdb.structure.secondary_structure import SecondaryStructure, assign_secondary_structure
from valdb.structure.structure import Structure, select_residues
from valdb.structure.surface import AccessibleSurface, compute_accessible_surface

CONTEXT_RADIUS = CUTOFF_SIGMAS * SPATIAL_SIGMA  # Å between CA atoms: the smoothing sphere's radius


_MAX_DEPTH = 15.0  # Å, inside the bilayer and outside it


# The types whose χ2 repeats every 180°.
_HAS_SYMMETRIC_CHI2 = np.isin(RESIDUE_TYPES, ("ASP", "PHE", "TYR"))


class AssemblyContext(NamedTuple):
    structure: Structure
    source_residue: IntArray  # see ResidueEnvironment
    scored_rows: IntArray  # represent the deposited chains: x[deposited_rows] = y[scored_rows]
    deposited_rows: IntArray
    source_chain: IntArray  # for each chain, the deposited chain that it is a copy of


@dataclass(frozen=True, eq=False)
class ResidueEnvironment:
    """A completed structure and the position of its residues relative to the bilayer."""

    structure: Structure  # with missing atoms modeled
    missing_fraction: FloatArray  # (residues,) of the atoms other than N, CA and C
    source_residue: IntArray  # (residues,) a symmetry copy's source row; else the residue's row
    membrane_class: str | None
    placement: BilayerPlacement | None

    @cached_property
    def centers(self) -> FloatArray:
        """Return the (residues, 3) coordinates used for spatial smoothing."""
        return get_residue_coordinates(self.structure)

    @cached_property
    def depth(self) -> FloatArray:
        """Return each residue's depth in Å below the nearer plane; NaN with no bilayer."""
        if self.placement is None:
            return np.full(len(self.structure), np.nan)
        return self.placement.compute_depth(self.centers)

    @cached_property
    def environment(self) -> IntArray:
        """Return each residue's index into `ENVIRONMENTS`."""
        region = assign_regions(self.depth)
        offset = 2 * (self.membrane_class == BARREL)
        return np.where(region == SOLUBLE, SOLUBLE, region + offset).astype(np.int32)

    @cached_property
    def sequence_position(self) -> IntArray:
        """Return sequence positions that jump at chain breaks and ignore residue numbers."""
        steps = np.where(self.structure.bonded_to_previous, 1, 4 * MIN_SEQUENCE_SEPARATION)
        return np.cumsum(steps, dtype=np.int32)

    @cached_property
    def is_standard(self) -> BoolArray:
        """Return a mask of the standard amino acids."""
        standard: BoolArray = self.structure.residue_type != UNK
        return standard

    @cached_property
    def is_complete(self) -> BoolArray:
        """Return a mask of the standard residues that had no missing atoms in the input."""
        complete: BoolArray = (
            self.is_standard & ~self.structure.lacks_backbone & (self.missing_fraction == 0)
        )
        return complete

    @cached_property
    def lookup_type(self) -> IntArray:
        """Return residue types for table lookup, with a placeholder for unknown residues."""
        return np.minimum(self.structure.residue_type, AMINO_ACID_COUNT - 1)

    @property
    def frames(self) -> FloatArray:
        return compute_backbone_frames(self.structure)

    @cached_property
    def cbeta(self) -> FloatArray:
        """Return (residues, 3) Cβ coordinates, with the ideal position where there is no Cβ."""
        modeled = self.structure.get_coordinates(CB)
        return np.where(np.isnan(modeled), compute_ideal_cbeta(self.structure), modeled)


class BilayerOrientation(NamedTuple):
    """Per-residue position and orientation in the bilayer. Soluble proteins have minimum depth."""

    depth: FloatArray  # Å below the nearer plane
    burial: FloatArray  # from 0 in water to 1 in the hydrocarbon
    water_cosine: FloatArray  # side chain against the direction to the nearer aqueous phase
    lipid_cosine: FloatArray  # side chain against the radial direction of the embedded chain


@dataclass(frozen=True, eq=False)
class Observations(ResidueEnvironment):
    """Lazily computed geometry of a structure. Angles are in degrees, and NaN where undefined."""

    @property
    def surface(self) -> AccessibleSurface:
        return compute_accessible_surface(self.structure)

    @property
    def secondary_structure(self) -> SecondaryStructure:
        return assign_secondary_structure(self.structure)

    @property
    def contacts(self) -> AtomContacts:
        return compute_contacts(self.structure)

    @cached_property
    def neighbor_count_bins(self) -> tuple[BoolArray, tuple[IntArray, IntArray, IntArray]]:
        """Return a mask of standard residues' atoms, and their `crowding` table indices."""
        structure = self.structure
        is_included = self.is_standard[structure.atom_residue]
        residue = structure.atom_residue[is_included]
        atom_type = ATOM_TYPE[structure.residue_type[residue], structure.atom_slot[is_included]]
        count_bin = np.minimum(self.contacts.neighbor_count[is_included], NEIGHBOR_COUNT_BINS - 1)
        return is_included, (self.environment[residue], atom_type, count_bin)

    @cached_property
    def phi_psi(self) -> FloatArray:
        """Return (residues, 2): φ and ψ."""
        return np.column_stack(compute_phi_psi(self.structure))

    @cached_property
    def omega(self) -> FloatArray:
        """Return ω of the peptide bond from each residue to the next."""
        return np.roll(compute_omega(self.structure), -1)

    @cached_property
    def chi(self) -> FloatArray:
        """Return (residues, 2): χ1 and χ2. χ2 is 0 if absent, and doubled if symmetric."""
        chi, types = compute_chi_angles(self.structure), self.structure.residue_type
        chi2 = np.where(CHI_COUNT[types] > 1, chi[:, 1], 0)
        return np.column_stack([chi[:, 0], np.where(_HAS_SYMMETRIC_CHI2[types], 2 * chi2, chi2)])

    @cached_property
    def triplets(self) -> tuple[IntArray, IntArray]:
        """Return the central residues of standard triplets with φ and ψ, and the (n, 3) types."""
        is_standard, types = self.is_standard, self.structure.residue_type
        is_flanked = is_standard & np.roll(is_standard, 1) & np.roll(is_standard, -1)
        residues = np.flatnonzero(is_flanked & np.isfinite(self.phi_psi).all(axis=1))
        return residues, types[residues[:, None] + np.arange(-1, 2)]

    @cached_property
    def spatial_smoother(self) -> smoothing.GaussianSmoother:
        return smoothing.build_spatial_smoother(self.centers)

    @cached_property
    def sequence_smoother(self) -> smoothing.GaussianSmoother:
        return smoothing.build_sequence_smoother(self.sequence_position)

    @cached_property
    def orientation(self) -> BilayerOrientation:
        return compute_bilayer_orientation(self)

    @cached_property
    def smoothers(self) -> tuple[smoothing.GaussianSmoother | smoothing.ChainSmoother, ...]:
        """Return the spatial, sequence and chain smoothers of the linear model."""
        return (
            self.spatial_smoother,
            self.sequence_smoother,
            smoothing.build_chain_smoother(self.structure.chain),
        )

    def bin_angle_pairs(
        self, angles: FloatArray, bin_count: int
    ) -> tuple[IntArray, tuple[IntArray, ...]]:
        """Return the standard residues with both `angles`, and their (type, bin, bin) indices."""
        residues = np.flatnonzero(self.is_standard & np.isfinite(angles).all(axis=1))
        return residues, (
            self.structure.residue_type[residues],
            *bin_angles(angles[residues], bin_count).T,
        )

    @cached_property
    def atom_part(self) -> IntArray:
        """Return twice each atom's residue index, plus 1 in a side chain."""
        return 2 * self.structure.atom_residue.astype(np.intp) + (self.structure.atom_slot >= CB)

    def sum_backbone_and_side_chain(
        self, values: FloatArray, atoms: BoolArray | slice = slice(None)
    ) -> FloatArray:
        """Return (residues, 2): `values` of `atoms`, summed over backbone and over side chain."""
        sums = np.bincount(self.atom_part[atoms], values, 2 * len(self.structure))
        return sums.reshape(-1, 2).astype(np.float64)


def build_assembly_context(embedding: MembraneEmbedding) -> AssemblyContext:
    """Return the residues needed to score the chains of `embedding`.

    A transmembrane assembly is used complete. Any other is reduced to one copy of each chain and
    the residues within `CONTEXT_RADIUS`, which take their values from the equivalent scored
    residues.
    """
    oligomer = embedding.oligomer
    if embedding.placement is None:
        nearby = select_neighboring_copies(
            oligomer.deposited, oligomer.full_assembly or oligomer.assembly, CONTEXT_RADIUS
        )
        embedding = replace(embedding, oligomer=replace(oligomer, assembly=nearby))
    structure, source = embedding.oligomer.structure, embedding.oligomer.built.source_residue
    rows, deposited_rows = embedding.built_rows, embedding.deposited_rows
    source_chain = np.zeros(len(structure.chain_names), int)
    source_chain[structure.chain] = oligomer.deposited.chain[source]
    if embedding.placement or len(rows) == len(structure):
        return AssemblyContext(
            structure, np.arange(len(structure)), rows, deposited_rows, source_chain
        )

    centers, is_copy = get_residue_coordinates(structure), np.ones(len(structure), bool)
    is_copy[rows] = False
    is_included = ~is_copy
    neighbor_counts = count_neighbors(centers, CONTEXT_RADIUS)[is_copy]
    is_included[is_copy] = neighbor_counts > count_neighbors(centers[is_copy], CONTEXT_RADIUS)
    rows = np.cumsum(is_included)[rows] - 1
    scored_copy = np.full(len(oligomer.deposited), -1)
    scored_copy[deposited_rows] = rows
    source_rows = scored_copy[source[is_included]]
    source_rows = np.where(source_rows >= 0, source_rows, np.arange(len(source_rows)))
    return AssemblyContext(
        select_residues(structure, is_included), source_rows, rows, deposited_rows, source_chain
    )


def compute_bilayer_orientation(environment: ResidueEnvironment) -> BilayerOrientation:
    placement, side_chain = environment.placement, environment.frames[:, 0]
    if placement is None:
        zero = np.zeros(len(side_chain))
        return BilayerOrientation(zero - _MAX_DEPTH, zero, zero, zero)
    depth = np.clip(environment.depth, -_MAX_DEPTH, _MAX_DEPTH)
    burial = (1 + np.tanh(depth / 3)) / 2
    height = placement.compute_height(environment.centers)
    in_plane = environment.centers - np.outer(height, placement.normal)
    chain, weight = build_chain_smoother(environment.structure.chain), burial[:, None]
    outward = in_plane - chain.smooth(in_plane * weight) / chain.smooth(weight)
    lipid_cosine = (side_chain * outward).sum(axis=1) / np.maximum(
        np.linalg.norm(outward, axis=1), 1
    )
    return BilayerOrientation(
        depth, burial, side_chain @ placement.normal * np.tanh(height / 5), lipid_cosine
    )


def build_observations(
    structure: Structure,
    source_residue: IntArray,
    membrane_class: str | None,
    placement: BilayerPlacement | None,
    library: RotamerLibrary,
) -> Observations:
    """Return the observations of `structure`, after modeling its missing atoms from `library`."""
    completed = complete_missing_atoms(structure, library)
    missing = compute_missing_fraction(structure)
    return Observations(completed, missing, source_residue, membrane_class, placement)


def bin_angles(degrees: FloatArray, bin_count: int) -> IntArray:
    """Return bin indices of `degrees`. Bins are centered on round angles, such as ideal values."""
    index: IntArray = np.rint(degrees * (bin_count / 360)).astype(np.int64) % bin_count
    return index
