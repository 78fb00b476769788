"""The interfaces between chains: their buried area, their packing and their predicted lDDT."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from valdb.qmeanbrane.dimensions import (
    AMINO_ACID_COUNT,
    ATOM_TYPE,
    DISTANCE_BIN_WIDTH,
    INTERFACE_INPUT_COUNT,
    PAIR_SCORE_UNIT,
)
from valdb.qmeanbrane.network import compute_logistic, run_dense_layers
from valdb.qmeanbrane.observations import AssemblyContext, Observations
from valdb.qmeanbrane.parameters import InterfaceWeights
from valdb.structure.amino_acids import CB, RESIDUE_TYPES
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.contacts import ACCEPTOR, ATOM_CHEMISTRY, DONOR
from valdb.structure.neighbors import build_cell_list, find_close_pairs
from valdb.structure.surface import MAX_OCCLUSION_DISTANCE

MIN_INTERFACE_AREA = 100.0  # Å², on both chains together
_MIN_RESIDUE_AREA = 1.0  # Å² that a residue loses to count as part of an interface
_MAX_UNASSESSED_FRACTION = 0.25  # of the area, on unknown residues or those without a backbone
_DISTANCE_BIN_EDGES = np.array([2.4, 3.0, 3.4, 3.9, 4.5, 5.5])  # Å
_PAIR_CLASS_COUNT = 3  # apolar, donor with acceptor, and other
_MAX_NEAR_DISTANCE = 4.5  # Å; the potential is summed separately below and above it
_MAX_CORE_AREA = 2.0  # Å² that an atom of the interface's core still exposes
_MAX_PEPTIDE_RESIDUES = 60  # a shorter chain has a smaller interface

InterfaceRow = tuple[str, str, float, int, float | None]
"""The fields of `scoring.Interface`."""


class Interfaces(NamedTuple):
    """The pairs of chains that bury at least `MIN_INTERFACE_AREA`. Arrays are indexed by pair."""

    chains: IntArray  # (pairs, 2), the lower index first
    area: FloatArray  # Å² of accessible area that both chains lose
    residue_count: IntArray
    is_assessable: BoolArray
    features: FloatArray  # (pairs, INTERFACE_INPUT_COUNT)


class _AtomPairs(NamedTuple):
    """Atoms of different chains within `MAX_OCCLUSION_DISTANCE`."""

    atoms: IntArray  # (2, pairs)
    distance: FloatArray
    interface: IntArray


def find_interchain_pairs(xyz: FloatArray, chain: IntArray, radius: float) -> IntArray:
    """Return (2, pairs) indices of points within `radius` Å and of different, sorted `chain`."""

    def iter_pairs(start: int, stop: int) -> Iterator[IntArray]:
        # Bisecting the chains avoids listing the many pairs within each chain.
        if start < stop and chain[start] < chain[stop - 1]:
            middle_chain = (chain[start] + chain[stop - 1]) // 2
            middle = int(np.searchsorted(chain, middle_chain, side="right"))
            cells = build_cell_list(xyz[middle:stop], radius)
            first, second = find_close_pairs(xyz[start:middle], cells, radius)
            yield np.stack([start + first, middle + second])
            yield from iter_pairs(start, middle)
            yield from iter_pairs(middle, stop)

    return np.hstack([np.empty((2, 0), int), *iter_pairs(0, len(xyz))])


def measure_interfaces(
    observations: Observations, chain_lengths: IntArray, all_atom: NDArray[np.int8]
) -> Interfaces:
    """Return the interfaces of `observations`, scored with the soluble table of `all_atom`.

    `chain_lengths` has the residue count of each chain before any cropping. The area that an atom
    loses belongs to the interface with the nearest other chain.
    """
    structure, surface = observations.structure, observations.surface
    atom_chain, chain_count = structure.chain[structure.atom_residue], len(structure.chain_names)
    near = np.flatnonzero(surface.is_near_other_chain)
    atoms = near[
        find_interchain_pairs(structure.xyz[near], atom_chain[near], MAX_OCCLUSION_DISTANCE)
    ]
    if not atoms.size:
        empty = np.empty((0, INTERFACE_INPUT_COUNT), np.float32)
        return Interfaces(atoms.T, empty[:, 0], atoms[0], atoms[0] > 0, empty)
    keys, interface = np.unique(
        atom_chain[atoms[0]].astype(int) * chain_count + atom_chain[atoms[1]], return_inverse=True
    )
    chains = np.column_stack(np.divmod(keys, chain_count))
    offset = structure.xyz.take(atoms[0], axis=0) - structure.xyz.take(atoms[1], axis=0)
    pairs = _AtomPairs(atoms, np.sqrt(np.einsum("ij,ij->i", offset, offset)), interface)

    contact_atoms, atom_interface = _assign_nearest_interfaces(pairs, len(structure.xyz))
    exposed_area = surface.area[contact_atoms]
    lost_area = np.maximum(surface.isolated_chain_area[contact_atoms] - exposed_area, 0)
    area = np.bincount(atom_interface, lost_area, len(chains)).astype(np.float64)
    residue = structure.atom_residue[contact_atoms]
    members, member_index = np.unique(
        atom_interface * len(structure) + residue, return_inverse=True
    )
    is_member = np.bincount(member_index, lost_area) >= _MIN_RESIDUE_AREA
    residue_count = np.bincount(members[is_member] // len(structure), minlength=len(chains))

    types, slot = structure.residue_type[residue], structure.atom_slot[contact_atoms]
    properties = [
        (~observations.is_standard | structure.lacks_backbone)[residue],
        observations.missing_fraction[residue],
        exposed_area < _MAX_CORE_AREA,
        ATOM_CHEMISTRY[types, slot] & (DONOR | ACCEPTOR) > 0,
        slot < CB,
    ]
    unassessed_fraction, *fractions = (
        np.bincount(atom_interface, lost_area * values, len(chains)) / np.maximum(area, 1)
        for values in properties
    )
    area_by_type = np.zeros((len(RESIDUE_TYPES), len(chains)))
    np.add.at(area_by_type, (types, atom_interface), lost_area)
    features = np.column_stack(
        [
            np.log1p(area / MIN_INTERFACE_AREA),
            np.log1p(residue_count),
            np.log(np.minimum(chain_lengths[chains].min(axis=1) / _MAX_PEPTIDE_RESIDUES, 1)),
            *np.sqrt(fractions),
            *np.sqrt(area_by_type[:AMINO_ACID_COUNT] / np.maximum(area, 1)),
            *_describe_atom_pairs(observations, pairs, 1 + area / MIN_INTERFACE_AREA, all_atom[0]),
        ]
    ).astype(np.float32)
    is_assessable = unassessed_fraction <= _MAX_UNASSESSED_FRACTION
    rows = np.flatnonzero(area >= MIN_INTERFACE_AREA)
    return Interfaces(
        chains[rows], area[rows], residue_count[rows], is_assessable[rows], features[rows]
    )


def predict_interface_quality(weights: InterfaceWeights, interfaces: Interfaces) -> FloatArray:
    """Return the predicted lDDT of each interface's inter-chain distances; NaN if unassessable."""
    log_odds = run_dense_layers(weights, interfaces.features)[:, 0]
    return np.where(interfaces.is_assessable, compute_logistic(log_odds), np.nan)


def list_interface_rows(
    context: AssemblyContext, interfaces: Interfaces, quality: FloatArray
) -> list[InterfaceRow]:
    """Return the `interfaces` of the scored chains of `context`, with a scored chain first."""
    names = context.structure.chain_names
    is_scored = np.isin(interfaces.chains, context.structure.chain[context.scored_rows])
    chains = np.where(is_scored[:, :1], interfaces.chains, interfaces.chains[:, ::-1])
    return [
        (
            names[chains[index, 0]],
            names[chains[index, 1]],
            round(float(interfaces.area[index]), 1),
            int(interfaces.residue_count[index]),
            None if np.isnan(quality[index]) else round(float(quality[index]), 4),
        )
        for index in np.flatnonzero(is_scored.any(axis=1))
    ]


def _assign_nearest_interfaces(pairs: _AtomPairs, atom_count: int) -> tuple[IntArray, IntArray]:
    """Return the atoms that occur in `pairs`, and the interface of each one's shortest pair."""
    atoms, distance = pairs.atoms.ravel(), np.tile(pairs.distance, 2)
    min_distance = np.full(atom_count, np.inf)
    np.minimum.at(min_distance, atoms, distance)
    is_nearest = distance == min_distance[atoms]
    interface = np.full(atom_count, -1)
    interface[atoms[is_nearest]] = np.tile(pairs.interface, 2)[is_nearest]
    contact_atoms = np.flatnonzero(interface >= 0)
    return contact_atoms, interface[contact_atoms]


def _describe_atom_pairs(
    observations: Observations, pairs: _AtomPairs, size: FloatArray, table: NDArray[np.int8]
) -> list[FloatArray]:
    """Return each interface's distance histograms and potentials, relative to its `size`."""
    structure = observations.structure

    def sum_by_bin(index: IntArray, bin_count: int, values: FloatArray | None = None) -> FloatArray:
        sums = np.bincount(pairs.interface * bin_count + index, values, len(size) * bin_count)
        return sums.reshape(-1, bin_count).astype(np.float64)

    cells = observations.lookup_type[structure.atom_residue], structure.atom_slot
    first, second = ATOM_CHEMISTRY[cells][pairs.atoms] & (DONOR | ACCEPTOR)
    is_hydrogen_bond = (first > 0) & (second > 0) & (first | second == DONOR | ACCEPTOR)
    pair_class = np.where(is_hydrogen_bond, 1, 2 * (first | second > 0))
    distance_bin = np.digitize(pairs.distance, _DISTANCE_BIN_EDGES)
    counts = sum_by_bin(
        _PAIR_CLASS_COUNT * distance_bin + pair_class,
        _PAIR_CLASS_COUNT * (len(_DISTANCE_BIN_EDGES) + 1),
    )
    first, second = ATOM_TYPE[cells][pairs.atoms]
    table_bin = (pairs.distance / DISTANCE_BIN_WIDTH).astype(int)
    score = table[first, second, table_bin].astype(float) + table[second, first, table_bin]
    potential = sum_by_bin(1 * (pairs.distance > _MAX_NEAR_DISTANCE), 2, score * PAIR_SCORE_UNIT)
    return [
        np.log1p(counts / size[:, None]),
        np.arcsinh(potential / size[:, None]),
        np.arcsinh(potential / 100),
    ]
