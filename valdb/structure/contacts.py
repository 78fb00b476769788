"""Per-atom contacts: neighbour count, clash overlap, hydrogen bonds and apolar packing."""

from typing import NamedTuple

import numpy as np

from valdb.runtime import simd
from valdb.runtime.jit import njit
from valdb.structure.amino_acids import ATOM_NAMES, ELEMENTS, PRO, N
from valdb.structure.arrays import FloatArray, IntArray
from valdb.structure.neighborhoods import (
    NeighborhoodSearch,
    gather_neighborhood,
    group_atoms,
    load_displacements,
    prepare_search,
)
from valdb.structure.structure import Structure, cache_per_structure

CROWDING_RADIUS = 5.0  # Å

APOLAR, DONOR, ACCEPTOR, SULFUR = 0, 1, 2, 4
_CHEMISTRY_BITS = 3
_HYDROXYL_OR_IMIDAZOLE = np.isin(ATOM_NAMES, ("OG", "OG1", "OH")) | (
    (ELEMENTS == "N") & (ATOM_NAMES == "ND1").any(axis=1)[:, None] & (ATOM_NAMES != "N")
)
ATOM_CHEMISTRY = np.select(
    [_HYDROXYL_OR_IMIDAZOLE, ELEMENTS == "N", ELEMENTS == "O", ELEMENTS == "S"],
    [DONOR | ACCEPTOR, DONOR, ACCEPTOR, SULFUR],
    APOLAR,
).astype(np.int32)
"""(types, slots): bit flags of DONOR, ACCEPTOR and SULFUR."""
ATOM_CHEMISTRY[PRO, N] = APOLAR

# Å. Distances below these three minima are rare in structures at atomic resolution.
_MIN_HYDROGEN_BOND_DISTANCE, _MIN_MIXED_DISTANCE, _MIN_APOLAR_DISTANCE = 2.6, 3.1, 3.5
_MAX_HYDROGEN_BOND_DISTANCE = 3.5
_MAX_PACKING_DISTANCE = 4.5
_SWITCHING_DISTANCE = 0.4  # width over which a bond or packing weight falls from 1 to 0


class AtomContacts(NamedTuple):
    """(atoms,) arrays. All but `neighbor_count` exclude residues adjacent in sequence."""

    neighbor_count: IntArray  # atoms of other residues within CROWDING_RADIUS
    overlap: FloatArray  # Å, summed over clashes
    hydrogen_bonds: FloatArray
    packing: FloatArray  # weighted count of contacts between apolar atoms


@cache_per_structure
def compute_contacts(structure: Structure) -> AtomContacts:
    """Return the contacts of each atom of `structure`."""
    position = np.cumsum(np.where(structure.bonded_to_previous, 1, 2), dtype=np.int32)
    residue = structure.atom_residue
    chemistry = ATOM_CHEMISTRY[structure.residue_type[residue], structure.atom_slot]
    tag = position[residue] << _CHEMISTRY_BITS | chemistry
    contacts = AtomContacts(np.empty(len(tag), np.int32), *np.empty((3, len(tag))))
    _sum_contacts(prepare_search(group_atoms(structure), tag, CROWDING_RADIUS), contacts)
    return contacts


@njit(cache=True, error_model="numpy")
def _sum_contacts(search: NeighborhoodSearch, contacts: AtomContacts) -> None:
    """Fill `contacts`. An atom's tag is its sequence position, above its `_CHEMISTRY_BITS`."""
    groups = search.groups
    for group in range(len(groups.center)):
        count = gather_neighborhood(search, group, group, group + 1)
        for i in range(groups.start[group], groups.start[group + 1]):
            own = search.atom_tag[i]
            partner_flags = DONOR * (own & ACCEPTOR > 0) | ACCEPTOR * (own & DONOR > 0)
            overlap = hydrogen_bonds = packing = simd.convert(0, np.float32)
            neighbor_count = 0
            for k in range(0, count, simd.LANES):
                squared = load_displacements(search.xyz, k, groups.offset, i)[3]
                tag = simd.load(search.tag, k)
                separation = (tag >> _CHEMISTRY_BITS) - (own >> _CHEMISTRY_BITS)
                neighbor_count += np.sum((squared < CROWDING_RADIUS**2) & (separation != 0))
                is_separated = (separation > 1) | (separation < -1)
                distance = np.where(is_separated, np.sqrt(squared), CROWDING_RADIUS)
                is_bond, is_apolar = tag & partner_flags != 0, (tag | own) & (DONOR | ACCEPTOR) == 0
                limit = simd.convert(_MIN_MIXED_DISTANCE, np.float32)
                limit = np.where(is_bond, _MIN_HYDROGEN_BOND_DISTANCE, limit)
                limit = np.where(is_apolar, _MIN_APOLAR_DISTANCE, limit)
                overlap += np.where(tag & own & SULFUR == 0, np.maximum(limit - distance, 0), 0)
                hydrogen_bonds += np.where(
                    is_bond, _compute_switch(distance, _MAX_HYDROGEN_BOND_DISTANCE), 0
                )
                packing += np.where(is_apolar, _compute_switch(distance, _MAX_PACKING_DISTANCE), 0)
            contacts.neighbor_count[i], contacts.overlap[i] = neighbor_count, np.sum(overlap)
            contacts.hydrogen_bonds[i], contacts.packing[i] = (
                np.sum(hydrogen_bonds),
                np.sum(packing),
            )


@njit(inline="always")
def _compute_switch(distance: simd.Vector, cutoff: float) -> simd.Vector:
    """Return weights that fall from 1 to 0 over the last `_SWITCHING_DISTANCE` before `cutoff`."""
    return np.minimum(np.maximum((cutoff - distance) * (1 / _SWITCHING_DISTANCE), 0), 1)
