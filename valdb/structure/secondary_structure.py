"""Secondary structure from backbone hydrogen bonds, as in DSSP (Kabsch & Sander, 1983)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from valdb.runtime.jit import njit
from valdb.structure.amino_acids import PRO, C, N, O
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.neighbors import CellList, build_cell_list, find_neighbors
from valdb.structure.structure import Structure, cache_per_structure

DSSP_STATES = "-HGIEBTS"
"""A state is its index here: none, α, 3-10 and π helix, strand, lone bridge, turn, bend."""
LOOP, ALPHA, THREE_TEN, PI, EXTENDED, BRIDGE, TURN, BEND = range(len(DSSP_STATES))
COIL, HELIX, STRAND = range(3)
_THREE_STATES = np.array([COIL, HELIX, HELIX, HELIX, STRAND, STRAND, COIL, COIL])

COUPLING_CONSTANT = 27.888  # kcal·Å/mol: 332 × the partial charges 0.42 and 0.20
MAX_BOND_ENERGY = -0.5  # kcal/mol; anything lower is a bond
_MIN_BOND_ENERGY = -9.9
_MAX_BOND_DISTANCE = 5.5  # Å from N to O; a perfectly aligned pair has MAX_BOND_ENERGY at about 5.2
_MIN_BEND_DEGREES = 70.0
# The longest steps, on one strand and the other, that still join two ladders.
_MAX_BULGE_STEPS = (2, 5)


@dataclass(frozen=True, eq=False)
class SecondaryStructure:
    """DSSP states, and the hydrogen bonds and bridges that define them."""

    state: IntArray  # (residues,) index into DSSP_STATES
    acceptor: IntArray  # (residues, 2): the acceptor residues of this N-H, strongest first; or -1
    energy: FloatArray  # (residues, 2): those bonds in kcal/mol; 0 where there is none
    bridges: IntArray  # (bridges, 2): residues side by side in a sheet

    @property
    def three_state(self) -> IntArray:
        """(residues,): HELIX for H, G and I; STRAND for E and B; otherwise COIL."""
        states: IntArray = _THREE_STATES[self.state]
        return states


@cache_per_structure
def assign_secondary_structure(structure: Structure) -> SecondaryStructure:
    """Return the DSSP states of `structure`. A residue with an incomplete backbone is LOOP."""
    backbone = _HydrogenBondedBackbone(structure)
    bridges, is_in_ladder = backbone.find_bridges()
    state = np.full(len(structure), LOOP)
    state[bridges.ravel()] = BRIDGE
    state[is_in_ladder] = EXTENDED

    turns = {length: backbone.find_turns(length) for length in (3, 4, 5)}
    for length, helix, overridable_states in (
        (4, ALPHA, (LOOP, EXTENDED, BRIDGE)),
        (3, THREE_TEN, (LOOP,)),
        (5, PI, (LOOP, ALPHA)),  # since DSSP 2.2, a π bulge is not hidden in its α helix
    ):
        starts = turns[length][np.isin(turns[length] - 1, turns[length], kind="table")]
        spans = starts[:, None] + np.arange(length)
        state[spans[np.isin(state[spans], overridable_states, kind="table").all(axis=1)]] = helix
    for length, starts in turns.items():
        turn_residues = (starts[:, None] + np.arange(1, length)).ravel()
        state[turn_residues[state[turn_residues] == LOOP]] = TURN
    bends = backbone.find_bends()
    state[bends[state[bends] == LOOP]] = BEND
    return SecondaryStructure(state, backbone.acceptor, backbone.energy, bridges)


class _HydrogenBondedBackbone:
    """A structure's contiguous segments and backbone hydrogen bonds, with pattern searches."""

    def __init__(self, structure: Structure) -> None:
        self.ca = structure.ca
        is_complete = (structure.atom_index[:, : O + 1] >= 0).all(axis=1)
        is_joined = structure.bonded_to_previous & is_complete & np.roll(is_complete, 1)
        self.segment_index = np.cumsum(~is_joined)

        n, c, o = (structure.get_coordinates(slot) for slot in (N, C, O))
        carbonyl = np.roll(c - o, 1, axis=0)
        length = np.sqrt(np.einsum("ij,ij->i", carbonyl, carbonyl))
        hydrogen = n + carbonyl / np.maximum(length, 1e-6)[:, None]
        acceptors = np.flatnonzero(is_complete)
        donors = np.flatnonzero(is_joined & (structure.residue_type != PRO))
        oxygens = build_cell_list(o[acceptors], _MAX_BOND_DISTANCE)
        buffers = np.empty(oxygens.buffer_size, np.int32), np.empty(oxygens.buffer_size)
        self.acceptor, energy = np.full((len(n), 2), -1), np.zeros((len(n), 2))
        _find_strongest_bonds(
            oxygens, *buffers, acceptors, donors, n, hydrogen, c, o, self.acceptor, energy
        )
        self.energy = np.maximum(energy, _MIN_BOND_ENERGY)

    def is_contiguous(self, first: IntArray, last: IntArray) -> BoolArray:
        is_same_segment = self.segment_index.take(first, mode="clip") == self.segment_index.take(
            last, mode="clip"
        )
        is_unbroken: BoolArray = is_same_segment & (first >= 0) & (last < len(self.segment_index))
        return is_unbroken

    def is_hydrogen_bonded(self, carbonyl: IntArray, amide: IntArray) -> BoolArray:
        is_bonded: BoolArray = (self.acceptor[amide, 0] == carbonyl) | (
            self.acceptor[amide, 1] == carbonyl
        )
        return is_bonded

    def find_turns(self, length: int) -> IntArray:
        """Return the residues i whose C=O is bonded to the N-H of residue i + `length`."""
        i = np.arange(len(self.segment_index) - length)
        return i[self.is_hydrogen_bonded(i, i + length) & self.is_contiguous(i, i + length)]

    def find_bends(self) -> IntArray:
        """Return the residues where the CA trace bends by more than `_MIN_BEND_DEGREES`."""
        before, after = self.ca[2:-2] - self.ca[:-4], self.ca[4:] - self.ca[2:-2]
        lengths = np.sqrt(
            np.einsum("ij,ij->i", before, before) * np.einsum("ij,ij->i", after, after)
        )
        limit = np.cos(np.radians(_MIN_BEND_DEGREES)) * lengths
        i = np.flatnonzero(np.einsum("ij,ij->i", before, after) < limit) + 2
        return i[self.is_contiguous(i - 2, i + 2)]

    def find_bridges(self) -> tuple[IntArray, BoolArray]:
        """Return the (bridges, 2) residue pairs, and a mask of the residues in ladders."""
        amide, rank = np.nonzero(self.acceptor >= 0)
        carbonyl = self.acceptor[amide, rank]
        # Every bridge has two bonds: take each bond as the first, and look for the second.
        i, j = self._filter_bridge_candidates(carbonyl + 1, amide)
        parallel = np.column_stack([i, j])[self.is_hydrogen_bonded(j, i + 1)]
        i, j = self._filter_bridge_candidates(carbonyl, amide)
        narrow = np.column_stack([i, j])[self.is_hydrogen_bonded(j, i)]
        i, j = self._filter_bridge_candidates(carbonyl + 1, amide - 1)
        wide = np.column_stack([i, j])[self.is_hydrogen_bonded(j - 1, i + 1)]

        residue_count = len(self.segment_index)
        edges = np.zeros(residue_count + 1, np.int64)
        bridges = []
        for pairs, direction in ((parallel, 1), (np.concatenate([narrow, wide]), -1)):
            keys = np.unique(pairs.min(axis=1) * residue_count + pairs.max(axis=1))
            bridges.append(np.column_stack(np.divmod(keys, residue_count)))
            for first, last in self._find_ladder_steps(keys, direction):
                edges += np.bincount(first, minlength=residue_count + 1)
                edges -= np.bincount(last + 1, minlength=residue_count + 1)
        return np.concatenate(bridges), np.cumsum(edges[:-1]) > 0

    def _filter_bridge_candidates(self, i: IntArray, j: IntArray) -> tuple[IntArray, IntArray]:
        """Return the pairs `i`, `j` that are centres of contiguous, non-overlapping triplets."""
        is_candidate = (
            (np.abs(i - j) >= 3)
            & self.is_contiguous(i - 1, i + 1)
            & self.is_contiguous(j - 1, j + 1)
        )
        return i[is_candidate], j[is_candidate]

    def _find_ladder_steps(self, keys: IntArray, direction: int) -> list[tuple[IntArray, IntArray]]:
        """Return, per strand, the first and last residues of each step between bridges `keys`."""
        residue_count = len(self.segment_index)
        short_step, long_step = _MAX_BULGE_STEPS
        steps = np.array(
            [
                (a, b)
                for a in range(long_step + 1)
                for b in range(long_step + 1)
                if min(a, b) <= short_step
            ][1:]
        )
        targets = keys[:, None] + steps[:, 0] * residue_count + direction * steps[:, 1]
        bridge, step = np.nonzero(keys.take(np.searchsorted(keys, targets), mode="clip") == targets)
        i, j = np.divmod(keys[bridge], residue_count)
        next_i, next_j = i + steps[step, 0], j + direction * steps[step, 1]
        j, next_j = np.minimum(j, next_j), np.maximum(j, next_j)
        is_valid = self.is_contiguous(i, next_i) & self.is_contiguous(j, next_j)
        return [(i[is_valid], next_i[is_valid]), (j[is_valid], next_j[is_valid])]


@njit(cache=True, error_model="numpy")
def _find_strongest_bonds(
    oxygens: CellList,
    neighbors: NDArray[np.int32],
    squared_distances: NDArray[np.float64],
    acceptors: IntArray,
    donors: IntArray,
    n: FloatArray,
    h: FloatArray,
    c: FloatArray,
    o: FloatArray,
    acceptor: IntArray,
    energy: FloatArray,
) -> None:
    """Fill `acceptor` and the electrostatic `energy` with each donor's two strongest bonds."""
    for i in donors:
        for k in range(
            find_neighbors(
                oxygens, n[i, 0], n[i, 1], n[i, 2], _MAX_BOND_DISTANCE, neighbors, squared_distances
            )
        ):
            j = acceptors[neighbors[k]]
            if j in (i, i - 1):
                continue
            bond_energy = COUPLING_CONSTANT * (
                _compute_inverse_distance(o, j, n, i)
                + _compute_inverse_distance(c, j, h, i)
                - _compute_inverse_distance(o, j, h, i)
                - _compute_inverse_distance(c, j, n, i)
            )
            if bond_energy < min(MAX_BOND_ENERGY, energy[i, 1]):
                acceptor[i, 1], energy[i, 1] = j, bond_energy
                if bond_energy < energy[i, 0]:
                    acceptor[i, 1], energy[i, 1] = acceptor[i, 0], energy[i, 0]
                    acceptor[i, 0], energy[i, 0] = j, bond_energy


@njit(cache=True, error_model="numpy")
def _compute_inverse_distance(a: FloatArray, i: int, b: FloatArray, j: int) -> float:
    """Return 1 / distance(`a[i]`, `b[j]`), with the distance clamped to at least 0.5 Å."""
    squared = (a[i, 0] - b[j, 0]) ** 2 + (a[i, 1] - b[j, 1]) ** 2 + (a[i, 2] - b[j, 2]) ** 2
    return float(1 / np.sqrt(max(squared, 0.25)))
