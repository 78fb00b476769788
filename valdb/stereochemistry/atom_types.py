"""Per-atom types that follow from a component's bonds: hydrogens, radii and hydrogen bonding.

Radii and overlap limits are Probe's (Word et al. 1999); ions have Pauling's radii. Protonation is
that of pH 7: acids are ionized, and aliphatic primary amines are protonated.
"""

from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import gemmi
import numpy as np

from valdb.structure.arrays import IntArray
from valdb.structure.components import (
    CARBON,
    NITROGEN,
    OXYGEN,
    PHOSPHORUS,
    SELENIUM,
    SULFUR,
    ChemicalComponent,
)

CLASH_OVERLAP = 0.4  # Å
# Å of overlap that do not count towards CLASH_OVERLAP. A water's hydrogens are not placed, so its
# hydrogen bonds to acceptors are measured from its oxygen.
HYDROGEN_BOND_OVERLAP, SALT_BRIDGE_OVERLAP, WATER_BOND_OVERLAP = 0.6, 0.8, 0.2

# fmt: off
_RADII = {
    "B": 1.70, "C": 1.70, "N": 1.55, "O": 1.40, "F": 1.30, "P": 1.80, "S": 1.80, "Cl": 1.77,
    "Se": 1.90, "Br": 1.95, "I": 2.10, "Li": 0.60, "Na": 0.95, "Mg": 0.65, "Al": 0.50, "K": 1.33,
    "Ca": 0.99, "Mn": 0.80, "Fe": 0.74, "Co": 0.70, "Ni": 0.66, "Cu": 0.72, "Zn": 0.71,
    "Rb": 1.48, "Sr": 1.10, "Cd": 0.91, "Cs": 1.69, "Ba": 1.29, "Hg": 1.00, "Tl": 1.44,
}
# fmt: on
_OTHER_METAL_RADIUS, _OTHER_RADIUS = 0.7, 1.7
_ACCEPTOR_ELEMENTS = ("O", "S", "Se", "F", "Cl", "Br", "I")


class Hybridization(IntEnum):
    """With an atom's counts of neighbors and hydrogens, it selects their geometry."""

    NO_HYDROGENS = 0
    TETRAHEDRAL_CARBON = 1
    TRIGONAL_CARBON = 2
    LINEAR_CARBON = 3
    AMINE = 4
    TRIGONAL_NITROGEN = 5
    BACKBONE_NITROGEN = 6
    IMIDAZOLE = 7
    HYDROXYL = 8
    PHENOL = 9
    THIOL = 10
    THIOETHER_METHYL = 11


class Sphere(NamedTuple):
    radius: float  # Å
    is_donor: bool = False
    is_acceptor: bool = False
    is_charged: bool = False
    is_rotatable: bool = False
    is_water: bool = False


class AtomTypes(NamedTuple):
    """Arrays have one item per heavy atom."""

    element: IntArray
    hybridization: IntArray
    hydrogen_count: IntArray  # of the free component
    degree: IntArray  # heavy neighbors in the free component
    heavy_sphere: IntArray  # index into SPHERES
    hydrogen_sphere: IntArray


def _build_element_sphere(element: gemmi.Element) -> Sphere:
    default = _OTHER_METAL_RADIUS if element.is_metal else _OTHER_RADIUS
    return Sphere(_RADII.get(element.name, default), is_acceptor=element.name in _ACCEPTOR_ELEMENTS)


_ELEMENT_SPHERES = [_build_element_sphere(gemmi.Element(number)) for number in range(119)]
_WATER = Sphere(1.40, is_acceptor=True, is_water=True)
_CARBONYL_CARBON, _RING_CARBON = Sphere(1.60), Sphere(1.75, is_acceptor=True)
_IMIDAZOLE_CARBON, _ACCEPTOR_NITROGEN = Sphere(1.75), Sphere(1.55, is_acceptor=True)
_ACID_OXYGEN = Sphere(1.40, is_acceptor=True, is_charged=True)
_ALIPHATIC_HYDROGEN, _AROMATIC_HYDROGEN = Sphere(1.22), Sphere(1.05)
_ROTATABLE_METHYL_HYDROGEN = Sphere(1.22, is_rotatable=True)
_POLAR_HYDROGENS = {
    (is_charged, is_rotatable): Sphere(1.05, True, False, is_charged, is_rotatable)
    for is_charged in (False, True)
    for is_rotatable in (False, True)
}
SPHERES = sorted(
    {
        *_ELEMENT_SPHERES,
        *_POLAR_HYDROGENS.values(),
        *(_WATER, _CARBONYL_CARBON, _RING_CARBON, _IMIDAZOLE_CARBON, _ACCEPTOR_NITROGEN),
        *(_ACID_OXYGEN, _ALIPHATIC_HYDROGEN, _AROMATIC_HYDROGEN, _ROTATABLE_METHYL_HYDROGEN),
    }
)


def _compute_clash_distance(first: Sphere, second: Sphere) -> float:
    if first.is_rotatable and second.is_rotatable:
        return 0.0  # rotatable hydrogens are placed independently of each other
    allowance = 0.0
    if (first.is_donor and second.is_acceptor) or (first.is_acceptor and second.is_donor):
        is_salt_bridge = first.is_charged and second.is_charged
        allowance = SALT_BRIDGE_OVERLAP if is_salt_bridge else HYDROGEN_BOND_OVERLAP
    elif (first.is_water and second.is_acceptor) or (first.is_acceptor and second.is_water):
        allowance = WATER_BOND_OVERLAP
    return first.radius + second.radius - allowance - CLASH_OVERLAP


RADIUS = np.array([sphere.radius for sphere in SPHERES])
IS_ACCEPTOR = np.array([sphere.is_acceptor for sphere in SPHERES])
IS_DONOR = np.array([sphere.is_donor for sphere in SPHERES])
CLASH_DISTANCE = np.array([[_compute_clash_distance(a, b) for b in SPHERES] for a in SPHERES])
"""(spheres, spheres), Å: two spheres clash if their centers are closer."""
ELEMENT_SPHERE = np.array([SPHERES.index(sphere) for sphere in _ELEMENT_SPHERES], np.int8)
"""By atomic number: the sphere of an atom that no dictionary describes."""


@lru_cache(4096)
def assign_atom_types(component: ChemicalComponent) -> AtomTypes:
    """Return the types of the heavy atoms of `component`."""
    typer = _AtomTyper(component)
    rows = []
    for atom, element in enumerate(typer.elements):
        hybridization, hydrogen_count, heavy, hydrogen = typer.assign_type(atom)
        spheres = SPHERES.index(heavy), SPHERES.index(hydrogen)
        degree = len(component.neighbors[atom])
        rows.append((element, hybridization, hydrogen_count, degree, *spheres))
    return AtomTypes._make(np.array(rows, np.int8).T)


class _AtomTyper:
    def __init__(self, component: ChemicalComponent) -> None:
        self.component = component
        self.elements: list[int] = component.element.tolist()
        self.pi_bond_counts = [0] * len(component)
        for ends, order in zip(
            component.bonds.tolist(), component.bond_order.tolist(), strict=True
        ):
            for atom in ends:
                self.pi_bond_counts[atom] += order - 1

    def assign_type(self, atom: int) -> tuple[Hybridization, int, Sphere, Sphere]:
        """Return the hybridization and hydrogen count of `atom`, its sphere and its hydrogens'."""
        element, count = self.elements[atom], len(self.component.hydrogen_names[atom])
        sphere = _ELEMENT_SPHERES[element]
        if element == CARBON:
            return self._assign_carbon_type(atom, count)
        if element == NITROGEN:
            return self._assign_nitrogen_type(atom, count)
        neighbors = self.component.neighbors[atom]
        hybridization = Hybridization.NO_HYDROGENS
        if element == OXYGEN and not neighbors:
            sphere = _WATER
        elif element == OXYGEN and len(neighbors) == 1 and self._is_acid_center(neighbors[0]):
            sphere = _ACID_OXYGEN
        elif element == OXYGEN and self.component.atom_names[atom] != "OXT":
            is_phenol = self._is_trigonal(neighbors[0])
            hybridization = Hybridization.PHENOL if is_phenol else Hybridization.HYDROXYL
        elif element in (SULFUR, SELENIUM):
            hybridization = Hybridization.THIOL
        return hybridization, count, sphere, _POLAR_HYDROGENS[False, True]

    def _assign_carbon_type(
        self, atom: int, count: int
    ) -> tuple[Hybridization, int, Sphere, Sphere]:
        sphere = _ELEMENT_SPHERES[CARBON]
        if self.component.is_aromatic[atom] or self._is_in_base_ring(atom):
            sphere = _IMIDAZOLE_CARBON if self._is_histidine else _RING_CARBON
            return Hybridization.TRIGONAL_CARBON, count, sphere, _AROMATIC_HYDROGEN
        if self.pi_bond_counts[atom] and self._count_terminal_oxygens(atom):
            sphere = _CARBONYL_CARBON
        neighbors = self.component.neighbors[atom]
        if count == 3 and neighbors and self.elements[neighbors[0]] in (SULFUR, SELENIUM):
            return Hybridization.THIOETHER_METHYL, count, sphere, _ROTATABLE_METHYL_HYDROGEN
        hybridization = Hybridization(1 + min(self.pi_bond_counts[atom], 2))
        return hybridization, count, sphere, _ALIPHATIC_HYDROGEN

    def _assign_nitrogen_type(
        self, atom: int, count: int
    ) -> tuple[Hybridization, int, Sphere, Sphere]:
        component, neighbors = self.component, self.component.neighbors[atom]
        sphere = _ELEMENT_SPHERES[NITROGEN]
        if component.atom_names[atom] == "N" and "peptide" in component.category:
            count = 3 - len(neighbors) if count else 0
            return Hybridization.BACKBONE_NITROGEN, count, sphere, _POLAR_HYDROGENS[False, False]
        if self._is_histidine and component.is_aromatic[atom]:
            return Hybridization.IMIDAZOLE, count, _ACCEPTOR_NITROGEN, _POLAR_HYDROGENS[False, True]
        if not count and len(neighbors) < 3:
            sphere = _ACCEPTOR_NITROGEN
        if any(map(self._is_trigonal, (atom, *neighbors))):
            is_charged = any(map(self._is_guanidinium_center, neighbors))
            hydrogen = _POLAR_HYDROGENS[is_charged, False]
            return Hybridization.TRIGONAL_NITROGEN, count, sphere, hydrogen
        count = 3 if len(neighbors) == 1 else count
        return Hybridization.AMINE, count, sphere, _POLAR_HYDROGENS[True, count == 3]

    @property
    def _is_histidine(self) -> bool:
        return self.component.name in ("HIS", "DHI")

    def _is_trigonal(self, atom: int) -> bool:
        return bool(self.pi_bond_counts[atom] or self.component.is_aromatic[atom])

    def _is_in_base_ring(self, atom: int) -> bool:
        """The dictionary does not flag the pyrimidine rings of nucleotides as aromatic."""
        return "na linking" in self.component.category and self._is_trigonal(atom)

    def _count_terminal_oxygens(self, atom: int) -> int:
        neighbors = self.component.neighbors
        return sum(self.elements[n] == OXYGEN and len(neighbors[n]) == 1 for n in neighbors[atom])

    def _is_acid_center(self, atom: int) -> bool:
        """Whether `atom` is the center of a carboxylate, phosphate or sulfate group.

        A backbone carboxyl group is not: inside a chain it has lost its second oxygen.
        """
        if self.elements[atom] in (PHOSPHORUS, SULFUR):
            return self._count_terminal_oxygens(atom) >= 2
        is_backbone = (
            self.component.atom_names[atom] == "C" and "peptide" in self.component.category
        )
        return (
            self._is_trigonal(atom) and self._count_terminal_oxygens(atom) == 2 and not is_backbone
        )

    def _is_guanidinium_center(self, atom: int) -> bool:
        neighbors = self.component.neighbors[atom]
        terminal = [n for n in neighbors if len(self.component.neighbors[n]) == 1]
        return len(terminal) == 2 and all(self.elements[n] == NITROGEN for n in terminal)
