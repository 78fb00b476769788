"""The assemblies on which a membrane is located, built and analyzed lazily."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from valdb.membrane.bilayer import get_residue_coordinates
from valdb.membrane.screening import BackboneShape
from valdb.structure.arrays import FloatArray, IntArray
from valdb.structure.assembly import BuiltAssembly, build_assembly, make_deposited_assembly
from valdb.structure.structure import Assembly, Structure

if TYPE_CHECKING:
    from valdb.structure.secondary_structure import SecondaryStructure
    from valdb.structure.surface import AccessibleSurface

_OVERLAP_DISTANCE = 2.5  # Å between two CA atoms; bonded ones are 2.9 or 3.8 Å apart
_MAX_OVERLAP_FRACTION = 0.05


@dataclass(eq=False)
class Oligomer:
    """One assembly of a deposited structure."""

    deposited: Structure
    assembly: Assembly
    new_chains: IntArray  # deposited chains that occur in no earlier assembly
    full_assembly: Assembly | None = None  # as deposited; `assembly` omits a closed shell's copies

    @property
    def chains(self) -> IntArray:
        return _list_assembly_chains(self.assembly)

    @cached_property
    def deposited_residues(self) -> IntArray:
        """Return the indices of the deposited residues in `chains`."""
        chain, chains = self.deposited.chain, self.chains.astype(self.deposited.chain.dtype)
        starts, ends = np.searchsorted(chain, chains), np.searchsorted(chain, chains, side="right")
        return np.concatenate([np.arange(0), *map(np.arange, starts, ends)])

    @cached_property
    def built(self) -> BuiltAssembly:
        """Return the built assembly, or the deposited chains if the operators superimpose copies.

        Copies overlap when a file was reoriented, or already expanded, but kept its original
        header.
        """
        built = build_assembly(self.deposited, self.assembly)
        if len(built.structure.chain_names) > len(self.chains) and _has_overlapping_copies(
            built.structure
        ):
            return build_assembly(self.deposited, make_deposited_assembly(self.chains))
        return built

    @property
    def structure(self) -> Structure:
        return self.built.structure

    @cached_property
    def backbone_shape(self) -> BackboneShape:
        return BackboneShape(self.structure)

    @cached_property
    def surface(self) -> "AccessibleSurface":
        from valdb.structure.surface import compute_accessible_surface

        return compute_accessible_surface(self.structure)

    @cached_property
    def secondary_structure(self) -> "SecondaryStructure":
        from valdb.structure.secondary_structure import assign_secondary_structure

        return assign_secondary_structure(self.structure)

    def select_chains(self, chains: IntArray) -> "Oligomer":
        """Return an oligomer of the deposited `chains` only, with all their copies."""
        assembly = self.built.assembly
        generators = [
            replace(generator, chains=np.intersect1d(generator.chains, chains))
            for generator in assembly.generators
        ]
        return Oligomer(self.deposited, Assembly(assembly.name, tuple(generators)), chains)


def iter_oligomers(structure: Structure) -> Iterator[Oligomer]:
    """Yield each assembly that contains a new chain, then the chains that are in no assembly."""
    is_unassigned = np.ones(len(structure.chain_names), bool)
    for assembly in structure.assemblies:
        chains = _list_assembly_chains(assembly)
        if is_unassigned[chains].any():
            is_shell = any(
                _is_closed_shell(generator.operators) for generator in assembly.generators
            )
            to_build = make_deposited_assembly(chains) if is_shell else assembly
            yield Oligomer(structure, to_build, chains[is_unassigned[chains]], assembly)
            is_unassigned[chains] = False
    if is_unassigned.any() or not len(structure):  # a file without protein is classified too
        yield Oligomer(
            structure,
            make_deposited_assembly(np.flatnonzero(is_unassigned)),
            np.flatnonzero(is_unassigned),
        )


def _list_assembly_chains(assembly: Assembly) -> IntArray:
    return np.unique(np.concatenate([generator.chains for generator in assembly.generators]))


def _is_closed_shell(operators: FloatArray) -> bool:
    """Return whether `operators` form a cubic or icosahedral group, which no flat bilayer fits.

    Only these groups have no invariant axis, so only they average every ellipsoid to a sphere.
    """
    rotations = operators[:, :, :3]
    averages = np.einsum("nij,nkl->ikjl", rotations, rotations) / len(rotations)
    return np.allclose(averages, np.multiply.outer(np.eye(3), np.eye(3)) / 3, atol=0.02)


def _has_overlapping_copies(structure: Structure) -> bool:
    """Return whether the fraction of overlapping CA atoms exceeds `_MAX_OVERLAP_FRACTION`."""
    from valdb.structure.neighbors import CoincidentAtomsError, count_neighbors

    try:
        counts = count_neighbors(get_residue_coordinates(structure), _OVERLAP_DISTANCE)
    except CoincidentAtomsError:
        return True
    return bool(np.mean(counts > 0) > _MAX_OVERLAP_FRACTION)
