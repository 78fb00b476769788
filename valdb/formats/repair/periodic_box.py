"""Unwrap a protein that a simulation wrapped into its periodic box."""

from collections import defaultdict
from heapq import heappop, heappush
from itertools import product

import gemmi
import numpy as np

from valdb.formats.atom_table import AtomTable
from valdb.formats.repair.residues import CA_CA_DISTANCE_RANGE, MAX_RESIDUE_DIAMETER
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.geometry import compute_lengths

_CONTACT_DISTANCE = 8.0  # Å between the CA atoms of residues in contact
_NEIGHBOR_CELL_OFFSETS = np.array(
    [offset for offset in product((-1, 0, 1), repeat=3) if any(offset)]
)
_MAX_CELLS_FROM_ORIGIN = 1e6  # coordinates beyond this are placeholders


class _PeriodicBox:
    def __init__(self, cell: gemmi.UnitCell) -> None:
        self.edges: FloatArray = np.array(cell.orth.mat).T
        self.fractionalization_matrix: FloatArray = np.array(cell.frac.mat).T
        self.heights: FloatArray = 1 / np.linalg.norm(self.fractionalization_matrix, axis=0)

    def round_to_lattice(self, vectors: FloatArray) -> FloatArray:
        """Round `vectors` to the nearest lattice vectors; exact within half the minimum height."""
        return np.rint(vectors @ self.fractionalization_matrix) @ self.edges

    def apply_minimum_image(self, vectors: FloatArray) -> FloatArray:
        return vectors - self.round_to_lattice(vectors)


def compute_unwrapping_shifts(
    model: gemmi.Structure, atoms: AtomTable, *, is_experimental: bool
) -> FloatArray | None:
    """Return the (atoms, 3) shifts, in Å, that unwrap `atoms`, or None if they are not wrapped.

    A crystal also has a cell, so evidence is required: bonds that close only across the box, or
    chains that are in contact only across the box and, once joined, have no contact with their
    periodic images, which never occurs in a crystal.
    """
    if not model.cell.is_crystal() or model.spacegroup_hm.replace(" ", "") not in ("", "P1"):
        return None
    box = _PeriodicBox(model.cell)
    if not len(atoms.alpha_carbons) or not box.heights.min() > 2 * MAX_RESIDUE_DIAMETER:
        return None
    if not np.abs(atoms.xyz).max() < _MAX_CELLS_FROM_ORIGIN * box.heights.min():
        return None

    residue, ca = _index_residues(atoms)
    is_split = _has_split_bonds(box, atoms, residue, ca)
    if not is_split and is_experimental:
        return None

    # A fragment is a run of bonded amino acids, or any other residue.
    steps = np.diff(atoms.xyz[ca], axis=0)
    is_bonded = (
        compute_lengths(box.apply_minimum_image(steps) if is_split else steps)
        < CA_CA_DISTANCE_RANGE[1]
    )
    is_continuation = np.zeros(residue[-1] + 1, bool)
    is_continuation[residue[ca[1:]]] = is_bonded & (np.diff(residue[ca]) == 1)
    fragment = (np.cumsum(~is_continuation) - 1)[residue]
    shift = np.zeros_like(atoms.xyz)
    shift[1:] = -box.round_to_lattice(np.diff(atoms.xyz, axis=0)).cumsum(axis=0)
    shift -= shift[np.searchsorted(fragment, fragment)]
    protein_fragments, ca_fragment = np.unique(fragment[ca], return_inverse=True)
    protein_shifts = _compute_fragment_shifts(
        box, atoms.xyz[ca] + shift[ca], ca_fragment, is_split=is_split
    )
    if protein_shifts is None:
        return None

    unwrapped_ca = atoms.xyz[ca] + shift[ca] + protein_shifts[ca_fragment]
    first_atoms = np.searchsorted(fragment, np.arange(fragment[-1] + 1))
    fragment_shift = -box.round_to_lattice(
        atoms.xyz[first_atoms] - (unwrapped_ca.min(0) + unwrapped_ca.max(0)) / 2
    )
    fragment_shift[protein_fragments] = protein_shifts
    shift = (shift + fragment_shift[fragment]).round(6)
    shifts, counts = np.unique(shift[ca], axis=0, return_counts=True)
    relative_shift: FloatArray = shift - shifts[counts.argmax()]  # the largest part does not move
    return relative_shift


def count_wrapped_residues(atoms: AtomTable) -> int:
    """Return the number of amino acids with an atom over two residue diameters from their CA."""
    residue, ca = _index_residues(atoms)
    rows, vectors = _compute_offsets_from_ca(atoms, residue, ca)
    return len(np.unique(residue[rows[compute_lengths(vectors) > 2 * MAX_RESIDUE_DIAMETER]]))


def _index_residues(atoms: AtomTable) -> tuple[IntArray, IntArray]:
    """Return each atom's residue index, and the row of each amino acid's first CA."""
    residue, ca = atoms.residue_runs[1], atoms.alpha_carbons
    return residue, ca[np.diff(residue[ca], prepend=-1) != 0]


def _compute_offsets_from_ca(
    atoms: AtomTable, residue: IntArray, ca: IntArray
) -> tuple[IntArray, FloatArray]:
    """Return the rows of the amino acid atoms, and each atom's vector from its CA."""
    ca_by_residue = np.full(residue[-1] + 1, -1)
    ca_by_residue[residue[ca]] = ca
    ca_by_atom = ca_by_residue.take(residue)
    rows = np.flatnonzero(ca_by_atom >= 0)
    return rows, atoms.xyz.take(rows, axis=0) - atoms.xyz.take(ca_by_atom.take(rows), axis=0)


def _has_split_bonds(box: _PeriodicBox, atoms: AtomTable, residue: IntArray, ca: IntArray) -> bool:
    """Return whether `box` closes most breaks within and between consecutive residues."""
    is_consecutive = (np.diff(atoms.chain[ca]) == 0) & (np.diff(atoms.number[ca]) == 1)
    closed_masks: list[BoolArray] = []
    for vectors, limit in (
        (np.diff(atoms.xyz[ca], axis=0)[is_consecutive], CA_CA_DISTANCE_RANGE[1]),
        (_compute_offsets_from_ca(atoms, residue, ca)[1], MAX_RESIDUE_DIAMETER),
    ):
        long_vectors = vectors[compute_lengths(vectors) > box.heights.min() / 2]
        closed_masks.append(compute_lengths(box.apply_minimum_image(long_vectors)) < limit)
    is_closed = np.concatenate(closed_masks)
    return bool(2 * is_closed.sum() > len(is_closed))


def _compute_fragment_shifts(
    box: _PeriodicBox, ca: FloatArray, fragment: IntArray, *, is_split: bool
) -> FloatArray | None:
    """Return (fragments, 3) shifts that bring fragments into contact, largest interfaces first.

    Return None if `is_split` is false and the contacts are no evidence of wrapping.
    """
    fragment_count = int(fragment[-1]) + 1
    if fragment_count == 1:
        return np.zeros((1, 3)) if is_split else None
    pairs, cells, distances = _find_periodic_contacts(box, ca)
    if not is_split and (
        not cells.any() or distances[cells.any(axis=1)].min() < CA_CA_DISTANCE_RANGE[0]
    ):
        return None
    interfaces, sizes = np.unique(np.c_[fragment[pairs], cells], axis=0, return_counts=True)
    contacts = defaultdict(list)
    for (current, neighbor, *cell), size in zip(interfaces.tolist(), sizes.tolist(), strict=True):
        contacts[current].append((-size, neighbor, cell))

    image, is_positioned = np.zeros((fragment_count, 3), int), np.zeros(fragment_count, bool)
    centres = np.array(
        [xyz.mean(axis=0) for xyz in np.split(ca, np.bincount(fragment).cumsum()[:-1])]
    )
    largest_first = np.argsort(-np.bincount(fragment), kind="stable").tolist()
    for root in largest_first:
        # If `is_split`, a fragment without contacts moves to the image nearest the largest one.
        offset = (centres[largest_first[0]] - centres[root]) @ box.fractionalization_matrix
        queue = [(0, root, np.rint(offset * is_split).astype(int).tolist())]
        while queue:
            _, current, cell = heappop(queue)
            if not is_positioned[current]:
                image[current], is_positioned[current] = cell, True
                for priority, neighbor, step in contacts[current]:
                    heappush(queue, (priority, neighbor, (image[current] + step).tolist()))
    has_image_contact = (
        image[interfaces[:, 1]] - image[interfaces[:, 0]] != interfaces[:, 2:]
    ).any()
    return image @ box.edges if is_split or not has_image_contact else None


def _find_periodic_contacts(
    box: _PeriodicBox, ca: FloatArray
) -> tuple[IntArray, IntArray, FloatArray]:
    """Return (n, 2) pairs of `ca` in contact, the second's (n, 3) cell offset, and distances."""
    from valdb.structure.neighbors import CoincidentAtomsError, find_neighbor_pairs

    fractions = ca @ box.fractionalization_matrix
    wrapping_offsets = -np.floor(fractions).astype(int)
    atom_blocks, cell_blocks = [np.arange(len(ca))], [wrapping_offsets]
    for step in _NEIGHBOR_CELL_OFFSETS:
        is_near = (
            np.abs(fractions + wrapping_offsets + step - 0.5)
            < 0.5 + _CONTACT_DISTANCE / box.heights
        ).all(axis=1)
        atom_blocks.append(np.flatnonzero(is_near))
        cell_blocks.append(wrapping_offsets[is_near] + step)
    atoms, cells = np.concatenate(atom_blocks), np.concatenate(cell_blocks)
    xyz = ca[atoms] + cells @ box.edges
    try:
        pairs = find_neighbor_pairs(xyz, _CONTACT_DISTANCE)
    except CoincidentAtomsError:  # a cell far too small for these atoms
        pairs = np.empty((0, 2), int)
    first, second = pairs[pairs[:, 0] < len(ca)].T
    return (
        np.c_[first, atoms[second]],
        cells[second] - cells[first],
        compute_lengths(xyz[second] - xyz[first]),
    )
