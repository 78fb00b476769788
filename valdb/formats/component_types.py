"""Identify each residue of a file: its chemical class, wwPDB's name for it, and its elements.

Simulation programs reuse names that wwPDB gives to other molecules: CLA is chloride or chlorophyll.
The atoms decide. The CCD is loaded only for a name that neither these tables nor gemmi's have.
"""

import re
from functools import lru_cache
from typing import NamedTuple

import gemmi
import numpy as np

from valdb.formats.atom_table import AtomTable, unpack_name
from valdb.structure.amino_acids import FORCE_FIELD_RESIDUES, RESIDUE_TYPES
from valdb.structure.arrays import BoolArray, IntArray, StrArray
from valdb.structure.atomic_model import ComponentType
from valdb.structure.components import (
    CARBON,
    DEUTERIUM,
    HYDROGEN,
    NITROGEN,
    OXYGEN,
    PHOSPHORUS,
    SELENIUM,
    SULFUR,
    ChemicalComponent,
)

IS_METAL = np.array([gemmi.Element(number).is_metal for number in range(256)])

_TYPE_BY_RESIDUE_KIND = {
    gemmi.ResidueKind.RNA: ComponentType.NUCLEOTIDE,
    gemmi.ResidueKind.DNA: ComponentType.NUCLEOTIDE,
    gemmi.ResidueKind.PYR: ComponentType.SUGAR,
    gemmi.ResidueKind.KET: ComponentType.SUGAR,
    gemmi.ResidueKind.HOH: ComponentType.WATER,
}
_WATER_PATTERN = re.compile(r"HOH|DOD|WAT|H2O|OH2|SOL|TIP[345]?P?|TP[345]|T[345][PE]|SPCE?|OPC3?")
# CHARMM's names. Other programs write the element, with or without a charge: Na+, ZN2.
_ION_ELEMENTS = {
    **{"LIT": "LI", "SOD": "NA", "POT": "K", "RUB": "RB", "CES": "CS"},
    **{"CAL": "CA", "BAR": "BA", "CLA": "CL", "IOD": "I"},
}
_CHARMM_BASES = {"ADE": "A", "CYT": "C", "GUA": "G", "THY": "T", "URA": "U", "URI": "U"}
# AMBER marks the 5' end, the 3' end and a free nucleoside with 5, 3 and N.
_NUCLEOTIDE_PATTERN = re.compile(r"([DR]?)([ACGTU])[53N]?")
STANDARD_RESIDUES = frozenset({*RESIDUE_TYPES, "A", "C", "G", "U", "DA", "DC", "DG", "DT", "HOH"})
_MAX_PHOSPHODIESTER_LENGTH = 3.0  # Å from O3' to P
_IS_ORGANIC = np.isin(
    np.arange(256), (HYDROGEN, DEUTERIUM, CARBON, NITROGEN, OXYGEN, PHOSPHORUS, SULFUR, SELENIUM)
)


class ResidueComponents(NamedTuple):
    """Arrays with one item per residue run of an `AtomTable`."""

    type: IntArray  # a ComponentType
    name: StrArray  # wwPDB's
    ion_element: IntArray  # 0 unless the names are those of a monatomic ion


def classify_residues(
    atoms: AtomTable, names: StrArray, amino_acid_rows: IntArray, standard_names: StrArray
) -> ResidueComponents:
    """Identify the residue runs of `atoms`, which the file calls `names`.

    `amino_acid_rows` has one atom of each amino acid of a chain, and `standard_names` their names.
    """
    starts, run = atoms.residue_runs
    components = ResidueComponents(
        np.full(len(starts), ComponentType.AMINO_ACID, np.int8),
        names.astype("U8" if names.dtype.itemsize < 32 else names.dtype),
        np.zeros(len(starts), np.uint8),
    )
    components.name[run[amino_acid_rows]] = standard_names
    # The conformers of one sequence position can be different amino acids.
    labels = atoms.chain[starts], atoms.number[starts], atoms.insertion[starts]
    is_same_position = np.logical_and.reduce([label[1:] == label[:-1] for label in labels])
    is_same_position &= atoms.altloc[starts[1:]] != 0
    position = np.concatenate([[0], np.cumsum(~is_same_position)])
    is_amino_acid = np.zeros(len(starts), bool)
    is_amino_acid[position[run[amino_acid_rows]]] = True
    others = np.flatnonzero(~is_amino_acid[position])
    others = others[np.argsort(atoms.residue_name[starts[others]], kind="stable")]
    _, first_indices = np.unique(atoms.residue_name[starts[others]], return_index=True)
    for runs in np.split(others, first_indices)[1:]:
        _classify_runs(atoms, str(names[runs[0]]), runs, components)
    if (is_nucleotide := components.type == ComponentType.NUCLEOTIDE).any():
        _rename_deoxynucleotides(atoms, names, is_nucleotide, components.name)
        is_free = _mask_free_nucleotides(atoms, is_nucleotide)
        components.type[is_free], components.name[is_free] = ComponentType.LIGAND, names[is_free]
    return components


def correct_elements(atoms: AtomTable, components: ResidueComponents) -> IntArray:
    """Return the element of each of `atoms`.

    Without an element column, gemmi reads SOD as sulfur, and a left-aligned HG1 or CAA as a metal.
    """
    run = atoms.residue_runs[1]
    element: IntArray = atoms.element.copy()
    is_ion = components.ion_element.take(run) > 0
    element[is_ion] = components.ion_element[run[is_ion]]
    is_suspect = ~_IS_ORGANIC.take(element) & ~is_ion
    if (rows := np.flatnonzero(is_suspect)).size:
        columns = components.name[run[rows]], atoms.name[rows], element[rows]
        element[rows] = list(map(_look_up_element, *(column.tolist() for column in columns)))
    return element


def parse_ion_element(name: str) -> gemmi.Element:
    """Return the element of an ion's residue or atom `name`, such as SOD, Na+ or ZN2; else X."""
    stem = name.upper().strip("0123456789+-")
    symbol = _ION_ELEMENTS.get(stem, stem)
    return gemmi.Element(symbol if len(symbol) <= 2 else "X")


def _classify_runs(
    atoms: AtomTable, name: str, runs: IntArray, components: ResidueComponents
) -> None:
    """Fill in `components` for the residue `runs`, all of which are called `name`."""
    starts, run = atoms.residue_runs
    upper_name = name.upper()
    if _WATER_PATTERN.fullmatch(upper_name):
        is_water = np.ones(len(starts), bool)
        is_water[run[atoms.element == CARBON]] = False
        water_runs, runs = runs[is_water[runs]], runs[~is_water[runs]]
        components.type[water_runs], components.name[water_runs] = ComponentType.WATER, "HOH"
    elif nucleotide_name := _get_nucleotide_name(upper_name):
        has_sugar = atoms.find_run_atoms("O4'", "O4*")[runs] >= 0
        components.type[runs[has_sugar]] = ComponentType.NUCLEOTIDE
        components.name[runs[has_sugar]], runs = nucleotide_name, runs[~has_sugar]
    # All records of a monatomic residue are conformers or copies of one atom.
    ends = np.where(runs + 1 < len(starts), starts.take(runs + 1, mode="clip"), len(run)) - 1
    is_monatomic = atoms.name[starts[runs]] == atoms.name[ends]
    is_monatomic &= atoms.name[np.minimum(starts[runs] + 1, ends)] == atoms.name[ends]
    is_pending = np.ones(len(runs), bool)
    for atom_name in np.unique(atoms.name[ends[is_monatomic]]).tolist():
        is_selected = is_monatomic & (atoms.name[ends] == atom_name)
        ion_runs = runs[is_selected]
        element = _get_ion_element(name, unpack_name(atom_name))
        if element.atomic_number:
            components.ion_element[ion_runs] = element.atomic_number
            components.name[ion_runs] = _get_ion_name(upper_name, element)
        is_metal = IS_METAL[element.atomic_number or atoms.element[ends[is_selected][0]]]
        components.type[ion_runs] = ComponentType.METAL if is_metal else ComponentType.LIGAND
        is_pending[is_selected] = not (is_metal or element.atomic_number)
    if is_pending.any():
        components.type[runs[is_pending]] = _classify_name(name)


@lru_cache(4096)
def _classify_name(name: str) -> ComponentType:
    """Return the class of the wwPDB component `name`, as a residue outside any protein chain."""
    tabulated = gemmi.find_tabulated_residue(name)
    if tabulated and tabulated.found():
        return _TYPE_BY_RESIDUE_KIND.get(tabulated.kind, ComponentType.LIGAND)
    component = None if name in FORCE_FIELD_RESIDUES else _load_component(name)
    category = component.category if component else ""
    if "saccharide" in category:
        return ComponentType.SUGAR
    return ComponentType.NUCLEOTIDE if "na " in category else ComponentType.LIGAND


def _load_component(name: str) -> ChemicalComponent | None:
    from valdb.formats.component_dictionary import load_component  # slow to import

    return load_component(name)


def _get_ion_element(residue_name: str, atom_name: str) -> gemmi.Element:
    """Return the element that both names denote, or X."""
    element = parse_ion_element(residue_name)
    is_ion = element == parse_ion_element(atom_name) and not _IS_ORGANIC[element.atomic_number]
    return element if is_ion else gemmi.Element("X")


def _get_ion_name(name: str, element: gemmi.Element) -> str:
    """Return wwPDB's name for the ion `name`. Its own FE2 and 3CO state a charge."""
    has_charge_name = re.fullmatch(r"FE2|YB2|\d[A-Z]+|[A-Z]+[134]", name)
    return name if has_charge_name else {"I": "IOD"}.get(element.name, element.name.upper())


def _get_nucleotide_name(name: str) -> str | None:
    """Return the standard nucleotide that a force field or an old file calls `name`, if any."""
    if not (match := _NUCLEOTIDE_PATTERN.fullmatch(_CHARMM_BASES.get(name, name))):
        return None
    prefix, base = match.groups()
    return f"D{base}" if prefix == "D" or base == "T" else base


def _rename_deoxynucleotides(
    atoms: AtomTable, file_names: StrArray, is_nucleotide: BoolArray, names: StrArray
) -> None:
    """Prefix D to the `names` of DNA: CHARMM and files before 2007 name it as they do RNA."""
    has_hydroxyl = atoms.find_run_atoms("O2'", "O2*") >= 0
    chain = np.unique(atoms.chain[atoms.residue_runs[0]], return_inverse=True)[1]
    is_in_rna_chain = np.bincount(chain, has_hydroxyl & is_nucleotide)[chain] > 0
    is_deoxy = is_nucleotide & ~has_hydroxyl & (atoms.find_run_atoms("C2'", "C2*") >= 0)
    is_deoxy &= np.isin(names, ("A", "C", "G"))
    is_deoxy &= ~is_in_rna_chain | np.isin(file_names, list(_CHARMM_BASES))
    names[is_deoxy] = np.strings.add("D", names[is_deoxy])


def _mask_free_nucleotides(atoms: AtomTable, is_nucleotide: BoolArray) -> BoolArray:
    """Return a mask of the nucleotides outside any polymer that are bonded to neither neighbor."""
    starts = atoms.residue_runs[0]
    oxygen, phosphorus = atoms.find_run_atoms("O3'", "O3*")[:-1], atoms.find_run_atoms("P")[1:]
    gap = np.linalg.norm(atoms.xyz[oxygen] - atoms.xyz[phosphorus], axis=1)
    is_bonded = (oxygen >= 0) & (phosphorus >= 0) & (gap < _MAX_PHOSPHODIESTER_LENGTH)
    is_in_chain = np.append(is_bonded, False) | np.append(False, is_bonded)
    is_free: BoolArray = is_nucleotide & ~is_in_chain & atoms.is_possible_ligand(starts)
    return is_free


@lru_cache(1 << 14)
def _look_up_element(component_name: str, packed_name: int, parsed_element: int) -> int:
    """Return the element of an atom of `component_name`, or `parsed_element` if it is unknown."""
    name = unpack_name(packed_name)
    if component_name in STANDARD_RESIDUES:
        initial = name.lstrip("0123456789")[:1]
        return gemmi.Element(initial).atomic_number if initial in "HCNOPS" else parsed_element
    if not (component := _load_component(component_name)):
        return parsed_element
    if name in component.atom_names:
        return int(component.element[component.atom_names.index(name)])
    return HYDROGEN if name in component.hydrogen_xyz else parsed_element
