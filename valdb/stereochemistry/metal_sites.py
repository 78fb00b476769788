"""Metal ions and waters: coordination, bond-valence sums, and waters without a partner.

The bond-valence parameters are those of Brese and O'Keeffe (1991), and the limits those of
CheckMyMetal (Zheng et al. 2014). Donors in symmetry copies count.
"""

from dataclasses import dataclass
from typing import NamedTuple

import gemmi
import numpy as np

from valdb.formats.component_types import IS_METAL
from valdb.stereochemistry.bond_graph import CONTACT_RADIUS, BondGraph
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.atomic_model import ComponentType
from valdb.structure.components import NITROGEN, OXYGEN, SULFUR
from valdb.structure.neighbors import find_close_pairs
from valdb.structure.symmetry import SymmetryContacts

_CHLORINE = 17
_DONOR_ELEMENTS = (OXYGEN, NITROGEN, SULFUR, _CHLORINE)
_SOFTNESS = 0.37  # Å; a bond of length d has the valence exp((r0 − d) / 0.37)
_MIN_DONOR_VALENCE = 0.05
SPECIAL_POSITION_DISTANCE = 0.8  # Å between two images that are one atom


class _Ion(NamedTuple):
    unit_lengths: tuple[float, ...]  # r0 in Å, by _DONOR_ELEMENTS
    valence_range: tuple[float, float]  # a sum outside it is an outlier


_IONS = {
    gemmi.Element(symbol).atomic_number: ion
    for symbol, ion in {
        "Na": _Ion((1.80, 1.93, 2.28, 2.15), (0.4, 1.6)),
        "K": _Ion((2.13, 2.26, 2.63, 2.52), (0.4, 1.6)),
        "Mg": _Ion((1.693, 1.85, 2.18, 2.08), (1.3, 2.7)),
        "Ca": _Ion((1.967, 2.14, 2.45, 2.37), (1.3, 2.7)),
        "Zn": _Ion((1.704, 1.77, 2.09, 2.01), (1.3, 2.7)),
        "Cd": _Ion((1.904, 1.96, 2.29, 2.23), (1.3, 2.7)),
        "Mn": _Ion((1.790, 1.87, 2.20, 2.13), (1.0, 5.2)),
        "Fe": _Ion((1.734, 1.86, 2.16, 2.06), (1.2, 3.6)),
        "Co": _Ion((1.692, 1.84, 2.06, 2.01), (1.2, 3.6)),
        "Ni": _Ion((1.654, 1.75, 2.04, 2.02), (1.2, 3.6)),
        "Cu": _Ion((1.679, 1.61, 1.86, 2.00), (0.4, 2.6)),
    }.items()
}
_UNIT_LENGTH = np.full((120, 120), -np.inf)
for _number, _ion in _IONS.items():
    _UNIT_LENGTH[_number, _DONOR_ELEMENTS] = _ion.unit_lengths
_HAS_PARAMETERS, _IS_DONOR_ELEMENT = (np.isfinite(_UNIT_LENGTH).any(axis) for axis in (1, 0))
# Å. No hydrogen bond is this short, so a water with this many such contacts is a cation.
_MAX_CATION_DISTANCE, _MIN_CATION_CONTACTS = 2.5, 4
_MAX_MAGNESIUM_DISTANCE = 2.22


class Site(NamedTuple):
    """An ion, or a water that is coordinated like one."""

    atom: int
    donors: tuple[int, ...]  # nearest first; an atom of a symmetry copy by its original
    distances: tuple[float, ...]  # Å
    valence: float | None  # None for an element without parameters, and for a water
    valence_range: tuple[float, float] | None

    @property
    def likely_cation(self) -> str:
        """For a water: the usual ions with such distances."""
        is_short = np.median(self.distances) < _MAX_MAGNESIUM_DISTANCE
        return "Mg²⁺ or a transition metal" if is_short else "Na⁺ or Ca²⁺"


@dataclass(frozen=True, eq=False)
class SolventSites:
    metals: list[Site]
    cation_like_waters: list[Site]
    isolated_waters: IntArray  # atoms with no other atom within CONTACT_RADIUS


class _Contacts(NamedTuple):
    atom: IntArray
    partner: IntArray
    distance: FloatArray


def measure_solvent_sites(graph: BondGraph, symmetry: SymmetryContacts | None) -> SolventSites:
    """Measure the monatomic metal ions and the waters of a model."""
    model, element = graph.match.model, graph.match.types.element
    is_water, is_ion = map(model.select_type, (ComponentType.WATER, ComponentType.METAL))
    centers = graph.occupied_atoms[(is_water | is_ion)[graph.occupied_atoms]]
    symmetry = symmetry if symmetry and symmetry.cell_factor == 1 else None
    multiplicity = _count_coincident_images(len(model), symmetry)
    contacts = _drop_coincident_images(_find_contacts(graph, centers, symmetry), multiplicity)
    atom, partner, distance = contacts
    # A partly occupied donor counts in proportion, so that alternate positions add up to one.
    occupancy = (model.effective_occupancy * multiplicity).clip(max=1)
    weight = np.where(model.altloc[atom] == b"", occupancy[partner] / occupancy[atom], 1).clip(
        max=1
    )

    valence = np.exp((_UNIT_LENGTH[element[atom], element[partner]] - distance) / _SOFTNESS)
    is_bond = is_ion[atom] & (valence >= _MIN_DONOR_VALENCE)
    is_bond |= is_ion[atom] & ~_HAS_PARAMETERS[element[atom]] & (distance < 3.3)
    is_bond &= _IS_DONOR_ELEMENT[element[partner]]
    sums = np.bincount(atom[is_bond], (valence * weight)[is_bond], len(model))
    metals = [
        site._replace(valence=sums.item(site.atom), valence_range=ion.valence_range)
        if (ion := _IONS.get(element.item(site.atom)))
        else site
        for site in _collect_sites(centers[is_ion[centers]], contacts, is_bond)
    ]

    is_short = is_water[atom] & (distance < _MAX_CATION_DISTANCE) & ~IS_METAL[element[partner]]
    is_short &= _IS_DONOR_ELEMENT[element[partner]] & (occupancy[atom] + occupancy[partner] > 1)
    short_counts = np.bincount(atom[is_short], weight[is_short], len(model))
    cation_like = _collect_sites(
        np.flatnonzero(short_counts >= _MIN_CATION_CONTACTS), contacts, is_short
    )
    is_isolated = is_water & (np.bincount(atom, minlength=len(model)) == 0)
    return SolventSites(metals, cation_like, centers[is_isolated[centers]])


def _find_contacts(
    graph: BondGraph, centers: IntArray, symmetry: SymmetryContacts | None
) -> _Contacts:
    """Return the coexisting atoms within CONTACT_RADIUS of each of `centers`."""
    model = graph.match.model
    query, found = find_close_pairs(model.xyz[centers], graph.cells, CONTACT_RADIUS)
    atom, partner = centers[query], graph.occupied_atoms[found]
    position = model.xyz[partner]
    if symmetry:
        rows = np.flatnonzero(np.bincount(centers, minlength=len(model))[symmetry.atom])
        atom, partner = (
            np.append(atom, symmetry.atom[rows]),
            np.append(partner, symmetry.mate[rows]),
        )
        position = np.vstack([position, symmetry.image_xyz[rows]])
    distance = np.linalg.norm(position - model.xyz[atom], axis=1)
    is_kept = model.mask_compatible_altlocs(atom, partner)
    is_kept &= (atom != partner) | (distance > SPECIAL_POSITION_DISTANCE)
    return _Contacts(atom[is_kept], partner[is_kept], distance[is_kept])


def _count_coincident_images(atom_count: int, symmetry: SymmetryContacts | None) -> IntArray:
    """Return (atoms,): how many symmetry copies share each atom's position; 1 off any axis."""
    if not symmetry:
        return np.ones(atom_count, np.int64)
    is_self = (symmetry.atom == symmetry.mate) & (symmetry.distance <= SPECIAL_POSITION_DISTANCE)
    return 1 + np.bincount(symmetry.atom[is_self], minlength=atom_count)


def _drop_coincident_images(contacts: _Contacts, multiplicity: IntArray) -> _Contacts:
    """Return `contacts` with one of each `multiplicity` images of a partner on a symmetry axis."""
    rows = np.flatnonzero(multiplicity[contacts.partner] > 1)
    if not len(rows):
        return contacts
    rows = rows[np.lexsort([column[rows] for column in contacts[::-1]])]
    pair = contacts.atom[rows].astype(np.int64) << 32 | contacts.partner[rows]
    rank = np.arange(len(rows)) - np.searchsorted(pair, pair)
    repeated = rows[rank % multiplicity[contacts.partner[rows]] > 0]
    return _Contacts._make(np.delete(column, repeated) for column in contacts)


def _collect_sites(centers: IntArray, contacts: _Contacts, is_bond: BoolArray) -> list[Site]:
    atom, partner, distance = (column[is_bond] for column in contacts)
    order = np.lexsort((distance, atom))
    starts, ends = (
        np.searchsorted(atom[order], centers, side).tolist() for side in ("left", "right")
    )
    partners, distances = partner[order].tolist(), distance[order].tolist()
    return [
        Site(center, tuple(partners[start:end]), tuple(distances[start:end]), None, None)
        for center, start, end in zip(centers.tolist(), starts, ends, strict=True)
    ]
