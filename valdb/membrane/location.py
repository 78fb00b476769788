"""Membrane location: screen and classify each assembly, then map to the deposited residues."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from valdb.errors import ValdbError
from valdb.membrane.bilayer import (
    INTERFACE_HALF_WIDTH,
    BilayerPlacement,
    assign_regions,
    get_residue_coordinates,
)
from valdb.membrane.classification import (
    MEMBRANE_CLASSES,
    MIN_ASSESSED_RESIDUES,
    NO_MEMBRANE,
    classify_oligomer,
    find_skip_reason,
)
from valdb.membrane.oligomers import Oligomer, iter_oligomers
from valdb.membrane.parameters import MembraneParameters, load_membrane_parameters
from valdb.membrane.screening import can_span_membrane
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.assembly import check_assembly_size, count_assembly_atoms
from valdb.structure.structure import Structure

MAX_BILAYERS = 4  # in one assembly


@dataclass(frozen=True, eq=False)
class MembraneEmbedding:
    """One assembly and its bilayer. Arrays are indexed by the residues of `oligomer.structure`."""

    oligomer: Oligomer  # provides the built `structure`, `surface` and `secondary_structure`
    membrane_class: str | None  # one of MEMBRANE_CLASSES; None if not assessed
    placement: BilayerPlacement | None = None  # in the file's frame; None unless transmembrane
    reason: str | None = None  # why the assembly was not assessed

    @property
    def name(self) -> str:
        """Return the assembly ID, or "deposited" for chains without applied operators."""
        return self.oligomer.assembly.name

    @cached_property
    def depth(self) -> FloatArray:
        """Return CA depths in Å below the nearer plane: negative outside, NaN with no bilayer."""
        if self.placement is None:
            return np.full(len(self.oligomer.structure), np.nan)
        return self.placement.compute_depth(get_residue_coordinates(self.oligomer.structure))

    @cached_property
    def region(self) -> IntArray:
        return assign_regions(self.depth)

    @cached_property
    def built_rows(self) -> IntArray:
        """Return the built residues that represent `oligomer.new_chains`.

        Each chain is represented by its first copy in the bilayer core, or else by its first copy.
        Map values back with `x[deposited_rows] = y[built_rows]`.
        """
        built = self.oligomer.built
        source_chain = self.oligomer.deposited.chain[built.source_residue]
        chain_starts = np.flatnonzero(np.diff(built.structure.chain, prepend=-1))
        is_in_core = np.logical_or.reduceat(self.depth > INTERFACE_HALF_WIDTH, chain_starts)
        ranked = np.argsort(~is_in_core, kind="stable")
        chains, best_ranks = np.unique(source_chain[chain_starts][ranked], return_index=True)
        copies = ranked[best_ranks[np.isin(chains, self.oligomer.new_chains)]]
        return np.flatnonzero(np.isin(built.structure.chain, copies))

    @property
    def deposited_rows(self) -> IntArray:
        """Return the deposited residue index of each of `built_rows`."""
        return self.oligomer.built.source_residue[self.built_rows]


@dataclass(frozen=True, eq=False)
class Membrane:
    """The result of `locate`. Arrays are indexed by deposited residue.

    `assemblies` omits an assembly whose chains all occur in earlier ones. `membrane_class`,
    `placement` and `reason` are those of `principal`.
    """

    assemblies: tuple[MembraneEmbedding, ...]  # in file order, one per assembly and bilayer
    depth: FloatArray  # Å below the nearer plane: negative outside the bilayer, NaN if none
    region: IntArray  # index into REGIONS; -1 where the assembly could not be assessed

    @property
    def principal(self) -> MembraneEmbedding:
        """Return the first transmembrane assembly, else the first unassessed, else the first.

        Peptides shorter than `MIN_ASSESSED_RESIDUES` rank last.
        """

        def get_sort_key(embedding: MembraneEmbedding) -> tuple[bool, bool, bool]:
            is_peptide = len(embedding.oligomer.deposited_residues) < MIN_ASSESSED_RESIDUES
            return embedding.placement is None, is_peptide, embedding.reason is None

        return min(self.assemblies, key=get_sort_key)

    @property
    def membrane_class(self) -> str | None:
        return self.principal.membrane_class

    @property
    def placement(self) -> BilayerPlacement | None:
        return self.principal.placement

    @property
    def reason(self) -> str | None:
        return self.principal.reason


def locate(
    structure: Structure,
    membrane_class: str | None = None,
    parameters: MembraneParameters | None = None,
) -> Membrane:
    """Locate the bilayer of each assembly of `structure` (Studer et al. 2014, section 2.2).

    Args:
        structure: The deposited structure, with coordinates in Å.
        membrane_class: "helical", "barrel" or "none", to override the classification.
        parameters: Fitted parameters; by default, the packaged ones.

    Returns:
        A `Membrane` with the class, the placement, and each residue's depth in Å and region.

    Raises:
        ValdbError: If `membrane_class` is unknown.
    """
    if membrane_class not in (None, *MEMBRANE_CLASSES):
        raise ValdbError(
            f"{membrane_class}: no such membrane class. Use {', '.join(MEMBRANE_CLASSES)}."
        )
    assemblies = tuple(
        _iter_embeddings(structure, membrane_class, parameters or load_membrane_parameters())
    )
    depth = np.full(len(structure), np.nan)
    is_assessed = np.ones(len(structure.chain_names), bool)
    for embedding in assemblies:
        is_assessed[embedding.oligomer.new_chains] = embedding.membrane_class is not None
        if embedding.placement:
            depth[embedding.deposited_rows] = embedding.depth[embedding.built_rows]
    return Membrane(
        assemblies, depth, np.where(is_assessed[structure.chain], assign_regions(depth), -1)
    )


def _iter_embeddings(
    structure: Structure, forced_class: str | None, parameters: MembraneParameters
) -> Iterator[MembraneEmbedding]:
    """Yield one embedding per assembly of `structure`, and one per additional bilayer."""
    if forced_class is None:
        is_candidate_chain = can_span_membrane(structure, parameters.screen)
    else:
        is_candidate_chain = np.full(len(structure.chain_names), forced_class != NO_MEMBRANE)
    atom_count = 0  # the size limit applies to the sum over all assemblies
    for oligomer in iter_oligomers(structure):
        if forced_class != NO_MEMBRANE and (reason := find_skip_reason(oligomer)):
            yield MembraneEmbedding(oligomer, None, reason=reason)
        elif not is_candidate_chain[oligomer.chains].any():
            yield MembraneEmbedding(oligomer, NO_MEMBRANE)
        else:
            atom_count += count_assembly_atoms(structure, oligomer.assembly)
            try:
                check_assembly_size(atom_count)
                first = MembraneEmbedding(
                    oligomer, *classify_oligomer(oligomer, forced_class, parameters)
                )
                yield from (
                    [first]
                    if forced_class
                    else _find_additional_bilayers(first, is_candidate_chain, parameters)
                )
            except ValdbError as error:
                yield MembraneEmbedding(oligomer, None, reason=str(error))


def _find_additional_bilayers(
    first: MembraneEmbedding, is_candidate_chain: BoolArray, parameters: MembraneParameters
) -> list[MembraneEmbedding]:
    """Return `first` and the embeddings of chains that span other bilayers (efflux pumps).

    Chains assigned to a later embedding are removed from the previous one's `new_chains`.
    """
    embeddings = [first]
    while embeddings[-1].placement and len(embeddings) < MAX_BILAYERS:
        oligomer = embeddings[-1].oligomer
        core_chains = oligomer.deposited.chain[
            oligomer.built.source_residue[embeddings[-1].depth > INTERFACE_HALF_WIDTH]
        ]
        outside_chains = np.setdiff1d(oligomer.new_chains, core_chains)
        if (
            len(outside_chains) == len(oligomer.new_chains)
            or not is_candidate_chain[outside_chains].any()
        ):
            break
        remainder = oligomer.select_chains(outside_chains)
        if find_skip_reason(remainder):
            break
        embedding = MembraneEmbedding(remainder, *classify_oligomer(remainder, None, parameters))
        if embedding.placement is None:
            break
        oligomer.new_chains = np.setdiff1d(oligomer.new_chains, outside_chains)
        embeddings.append(embedding)
    return embeddings
