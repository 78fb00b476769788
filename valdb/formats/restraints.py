"""Read a ligand's restraint dictionary: CCP4 monomer-library CIF, or a CCD entry.

Only component blocks are read. Links, modifications and torsion restraints are ignored.
"""

import gzip
import hashlib
import io
import math
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import NamedTuple, Self

import gemmi
import numpy as np
from gemmi import BondType, ChiralityType, cif

from valdb.errors import ValdbError, prefix_errors
from valdb.formats.files import GZIP_MAGIC, decode_text, sanitize_text
from valdb.formats.format_detection import describe_wrong_format
from valdb.formats.messages import format_parser_error
from valdb.structure.amino_acids import RESIDUE_TYPES
from valdb.structure.arrays import BoolArray, FloatArray, IntArray, StrArray
from valdb.structure.components import CARBON, NITROGEN, ChemicalComponent, Restraints, Targets

MAX_DICTIONARY_BYTES = 10_000_000  # before and after decompression
MAX_COMPONENT_ATOMS = 2000
_MAX_BONDS_PER_ATOM = 16

_REMEDY = "Give the CIF dictionary that the model was refined with."
_IGNORED_NAMES = frozenset({*RESIDUE_TYPES, "HOH"})
_BOND_ORDERS = {BondType.Double: 2, BondType.Triple: 3}
_COORDINATE_TAGS = ("{}", "pdbx_model_Cartn_{}_ideal", "model_Cartn_{}")  # in order of preference
# By a pattern for `_chem_comp.group`: the CCD's category, and the atom that polymerization removes.
_POLYMER_GROUPS = {
    "peptide": ("peptide linking", "OXT"),
    r"\brna": ("rna linking", "OP3"),
    r"\bdna": ("dna linking", "OP3"),
    "ketopyranose": ("saccharide", "O2"),
    "pyranose|furanose|saccharide": ("saccharide", "O1"),
}
_DICTIONARY_TAG = b"_chem_comp_atom.atom_id"
_MODEL_TAG_PATTERN = re.compile(rb"_(?:atom_site|entry|entity)\.")
_MODEL_HEADER_BYTES = 8192
_INCOMPLETE_LINE_PATTERN = re.compile(r"\s*(loop_|_\S*)")  # gemmi accepts a loop without rows


@dataclass(frozen=True, eq=False)
class RestraintDictionary:
    """One dictionary file, with its components by residue name."""

    file_name: str
    content: bytes = field(repr=False)
    components: Mapping[str, ChemicalComponent]
    path: Path | None = None
    """None if the dictionary comes from an archive."""

    @classmethod
    def from_content(cls, file_name: str, content: bytes) -> Self:
        """Parse `content`, which may be gzipped. Raise `ValdbError` if it is invalid."""
        return cls(sanitize_text(file_name), content, _parse_components(_decode_content(content)))

    @cached_property
    def key(self) -> str:
        """The digest of `file_name` and `content`, which identifies it in an archive."""
        return hashlib.sha256(f"{self.file_name}\0".encode() + self.content).hexdigest()


_RestraintSource = str | PathLike[str] | RestraintDictionary
RestraintSources = _RestraintSource | Iterable[_RestraintSource] | None
"""The value of a `restraints` keyword: one dictionary file, or several."""


def load_restraints(sources: RestraintSources) -> tuple[RestraintDictionary, ...]:
    """Return the dictionaries in `sources`, except those that later ones override completely.

    Raise `ValdbError` if a file is unreadable or invalid.
    """
    if isinstance(sources, str | PathLike | RestraintDictionary):
        sources = [sources]
    dictionaries = [
        source if isinstance(source, RestraintDictionary) else _read_dictionary(Path(source))
        for source in sources or ()
    ]
    effective = {name: dictionary for dictionary in dictionaries for name in dictionary.components}
    return tuple(filter(set(effective.values()).__contains__, dict.fromkeys(dictionaries)))


def merge_components(dictionaries: Iterable[RestraintDictionary]) -> dict[str, ChemicalComponent]:
    """Return the components of `dictionaries` by name. A later definition takes precedence."""
    return {
        name: component
        for dictionary in dictionaries
        for name, component in dictionary.components.items()
    }


def map_component_keys(dictionaries: Iterable[RestraintDictionary]) -> dict[str, str]:
    """Return, for each component name, the key of the last of `dictionaries` that defines it."""
    return {name: dictionary.key for dictionary in dictionaries for name in dictionary.components}


def describe_dictionaries(file_names: Sequence[str]) -> list[str]:
    """Return a report's note that it used the dictionaries `file_names`; no note for none."""
    return [f"Restraint dictionaries: {', '.join(file_names)}."] if file_names else []


def is_restraint_dictionary(content: bytes) -> bool:
    """Return whether `content`, which may be gzipped, defines components and has no model."""
    if _MODEL_TAG_PATTERN.search(_read_start(content, _MODEL_HEADER_BYTES)):
        return False
    text = _read_start(content, MAX_DICTIONARY_BYTES)
    return _DICTIONARY_TAG in text and not _MODEL_TAG_PATTERN.search(text)


def exclude_dictionaries(
    models: Sequence[str | PathLike[str]], dictionaries: Iterable[RestraintDictionary]
) -> Sequence[str | PathLike[str]]:
    """Return `models` without the files of `dictionaries`, which a pattern like *.cif includes."""
    excluded_paths = {
        dictionary.path.absolute()
        for dictionary in dictionaries
        if dictionary.path and is_restraint_dictionary(dictionary.content)
    }
    return [model for model in models if Path(model).absolute() not in excluded_paths] or models


def _read_dictionary(path: Path) -> RestraintDictionary:
    with prefix_errors(path), path.open("rb") as file:
        content = file.read(MAX_DICTIONARY_BYTES + 1)
        return replace(RestraintDictionary.from_content(path.name, content), path=path)


def _read_start(content: bytes, byte_count: int) -> bytes:
    """Return the first `byte_count` bytes of `content`, decompressed if it is valid gzip."""
    if content.startswith(GZIP_MAGIC):
        with suppress(OSError, EOFError, zlib.error), gzip.open(io.BytesIO(content)) as file:
            return file.read(byte_count)
    return content[:byte_count]


def _decode_content(content: bytes) -> str:
    decompressed = _read_start(content, MAX_DICTIONARY_BYTES + 1)
    if max(len(content), len(decompressed)) > MAX_DICTIONARY_BYTES:
        raise ValdbError(
            f"larger than the limit of {MAX_DICTIONARY_BYTES // 10**6} MB for a restraint "
            "dictionary. Keep only the components of the model."
        )
    text = decode_text(content)
    is_cif = _DICTIONARY_TAG in decompressed and b"\0" not in decompressed
    if not is_cif and (
        message := describe_wrong_format(decompressed, "a restraint dictionary", _REMEDY)
    ):
        raise ValdbError(message)
    if _INCOMPLETE_LINE_PATTERN.fullmatch(text.rpartition("\n")[2]):
        raise ValdbError("truncated: it ends in the header of a table. Copy it again.")
    return text


def _parse_components(text: str) -> dict[str, ChemicalComponent]:
    """Return the components in the CIF `text`, except water and the standard amino acids."""
    try:
        # Concatenated dictionaries repeat the block name comp_list, which level 1 rejects.
        document = cif.read_string(text, check_level=0)
        document.check_for_missing_values()
        groups = {
            row.str(0): row.str(1)
            for block in document
            for row in block.find("_chem_comp.", ["id", "group"])
        }
        components = [
            _build_component(block, groups)
            for block in document
            if block.find_values("_chem_comp_atom.atom_id")
            and not block.find_mmcif_category("_atom_site.")
        ]
    except (ValueError, RuntimeError, IndexError) as error:  # gemmi's
        raise ValdbError(
            f"not a valid restraint dictionary ({format_parser_error(error)}). {_REMEDY}"
        ) from None
    ligands = {entry.name: entry for entry in components if entry.name not in _IGNORED_NAMES}
    if not ligands:
        exception = " other than standard amino acids and water" if components else ""
        raise ValdbError(f"it defines no component{exception}. {_REMEDY}")
    return ligands


class _BondTable(NamedTuple):
    """The bonds of a component, with the heavy-atom indices of `ChemicalComponent`."""

    atoms: IntArray  # (bonds, 2)
    order: IntArray
    is_aromatic: BoolArray  # (heavy atoms,)
    hydrogen_names: tuple[tuple[str, ...], ...]


def _build_component(block: cif.Block, groups: Mapping[str, str]) -> ChemicalComponent:
    """Return the component in `block`. `groups` has the group of each name in `comp_list`."""
    parsed = gemmi.make_chemcomp_from_block(block)
    stated_names = block.find_values("_chem_comp_atom.comp_id")
    name = stated_names.str(0) if stated_names else parsed.name
    if problem := _find_definition_error(parsed):
        raise ValdbError(f"component {name} {problem}. {_REMEDY}")
    all_names = np.array([atom.id for atom in parsed.atoms])
    is_heavy = np.array([not atom.el.is_hydrogen for atom in parsed.atoms])
    atom_names = tuple(all_names[is_heavy].tolist())
    atom_index = {atom_name: index for index, atom_name in enumerate(atom_names)}
    element = np.array([atom.el.atomic_number for atom in parsed.atoms])[is_heavy]
    xyz = _read_coordinates(block, is_heavy)
    bonds = _build_bond_table(parsed.rt.bonds, atom_index, element)
    group = (groups.get(name) or _read_component_item(block, "type")).lower()
    category, leaving_name = next(
        (value for pattern, value in _POLYMER_GROUPS.items() if re.search(pattern, group)),
        ("non-polymer", ""),
    )

    def read_atom_column(tag: str, default: Sequence[str] | str = "") -> StrArray:
        values = list(map(cif.as_string, block.find_values(f"_chem_comp_atom.{tag}")))
        return np.compress(is_heavy, np.broadcast_to(values or default, len(is_heavy)))

    leaving_flags = np.where(all_names == leaving_name, "Y", "N").tolist()
    component = ChemicalComponent(
        name=name,
        category=category,
        parent=_read_component_item(block, "mon_nstd_parent_comp_id").upper() or None,
        atom_names=atom_names,
        alternate_names=tuple(read_atom_column("alt_atom_id", all_names.tolist()).tolist()),
        hydrogen_names=bonds.hydrogen_names,
        hydrogen_xyz=dict(zip(all_names[~is_heavy].tolist(), xyz[~is_heavy].tolist(), strict=True)),
        element=element,
        is_leaving=read_atom_column("pdbx_leaving_atom_flag", leaving_flags) == "Y",
        is_aromatic=bonds.is_aromatic,
        is_stereocenter=np.isin(read_atom_column("pdbx_stereo_config"), ("R", "S")),
        ideal_xyz=xyz[is_heavy],
        bonds=bonds.atoms,
        bond_order=bonds.order,
    )
    if any(math.isfinite(bond.value) for bond in parsed.rt.bonds):
        return replace(component, restraints=_build_restraints(parsed.rt, component, atom_index))
    if len(component) > 1 and not np.ptp(component.ideal_xyz, axis=0).sum() > 0:
        raise ValdbError(f"component {name} has neither bond lengths nor coordinates. {_REMEDY}")
    return component


def _find_definition_error(parsed: gemmi.ChemComp) -> str | None:
    """Return what makes the atoms and restraints of `parsed` inconsistent, or None."""
    if len(parsed.atoms) > MAX_COMPONENT_ATOMS:
        return f"has more than the limit of {MAX_COMPONENT_ATOMS:,} atoms"
    heavy_names = {atom.id for atom in parsed.atoms if not atom.el.is_hydrogen}
    if not heavy_names:
        return "has no heavy atom with a type_symbol"
    name_counts = Counter(atom.id for atom in parsed.atoms)
    for atom in parsed.atoms:
        if name_counts[atom.id] > 1:
            return f"defines atom {atom.id!r} twice"
        if not atom.el.atomic_number:
            return f"gives atom {atom.id!r} no known element"
    restraints = parsed.rt
    bonds = [(bond.id1.atom, bond.id2.atom) for bond in restraints.bonds]
    others = (
        *((angle.id1, angle.id2, angle.id3) for angle in restraints.angles),
        *((center.id_ctr, center.id1, center.id2, center.id3) for center in restraints.chirs),
        *(plane.ids for plane in restraints.planes),
    )
    bond_counts = Counter(name for bond in bonds for name in bond)
    for name in (*bond_counts, *(atom_id.atom for atom_ids in others for atom_id in atom_ids)):
        if name not in name_counts:
            return f"restrains atom {name!r}, which it does not define"
        if bond_counts[name] > _MAX_BONDS_PER_ATOM:
            return f"gives atom {name!r} {bond_counts[name]} bonds"
    for first, second in bonds:
        if first == second:
            return f"bonds atom {first!r} to itself"
    return "has no bonds" if len(heavy_names) > 1 and not bonds else None


def _read_component_item(block: cif.Block, tag: str) -> str:
    values = block.find_values(f"_chem_comp.{tag}")
    return values.str(0) if values else ""


def _read_coordinates(block: cif.Block, is_heavy: BoolArray) -> FloatArray:
    """Return (atoms, 3): the first coordinates in `block` that cover all heavy atoms, or NaN."""
    for pattern in _COORDINATE_TAGS:
        table = block.find("_chem_comp_atom.", [pattern.format(axis) for axis in "xyz"])
        xyz = np.array([list(map(cif.as_number, row)) for row in table])
        if len(xyz) == len(is_heavy) and np.isfinite(xyz[is_heavy]).all():
            return xyz
    return np.full((len(is_heavy), 3), np.nan)


def _build_bond_table(
    bonds: Iterable[gemmi.Restraints.Bond], atom_index: Mapping[str, int], element: IntArray
) -> _BondTable:
    """Split `bonds` into those between the heavy atoms of `atom_index` and those to hydrogens."""
    hydrogen_names: list[list[str]] = [[] for _ in atom_index]
    is_aromatic = np.zeros(len(atom_index), bool)
    bond_types = {}
    for bond in bonds:
        names = {bond.id1.atom, bond.id2.atom}
        atoms = sorted(atom_index[name] for name in names if name in atom_index)
        if len(atoms) == 2:
            bond_types[tuple(atoms)] = bond.type
            is_aromatic[atoms] |= bond.aromatic or bond.type == BondType.Aromatic
        elif atoms:
            hydrogen_names[atoms[0]] += (name for name in names if name not in atom_index)
    pairs = np.array(list(bond_types), int).reshape(-1, 2)
    order = np.array([_BOND_ORDERS.get(bond_type, 1) for bond_type in bond_types.values()], int)
    is_delocalized = np.array([value == BondType.Deloc for value in bond_types.values()], bool)
    # Make delocalized bonds alternate, from the ends of each conjugated system inwards.
    has_pi_bond = is_aromatic.copy()
    has_pi_bond[pairs[order > 1]] = True
    delocalized_counts = np.bincount(pairs[is_delocalized].ravel(), minlength=len(atom_index))
    for index in np.argsort(delocalized_counts[pairs].min(axis=1), kind="stable"):
        if is_delocalized[index] and not has_pi_bond[pairs[index]].any():
            order[index], has_pi_bond[pairs[index]] = 2, True
    # A conjugated carbon that is left without a double bond is still trigonal.
    is_aromatic |= (delocalized_counts > 0) & ~has_pi_bond & (element == CARBON)
    unique_names = tuple(tuple(dict.fromkeys(names)) for names in hydrogen_names)
    return _BondTable(pairs, order, is_aromatic, unique_names)


def _build_restraints(
    parsed: gemmi.Restraints, component: ChemicalComponent, atom_index: Mapping[str, int]
) -> Restraints:
    """Return the restraints in `parsed` that involve only the heavy atoms of `atom_index`."""

    def build_targets(
        rows: Iterable[gemmi.Restraints.Bond | gemmi.Restraints.Angle], size: int
    ) -> Targets:
        targets = {}
        for row in rows:
            names = [getattr(row, f"id{number + 1}").atom for number in range(size)]
            if not all(name in atom_index for name in names):
                continue
            if not (0 < row.value < math.inf and 0 < row.esd < math.inf):
                raise ValdbError(
                    f"component {component.name} has no positive target and standard deviation "
                    f"for {'-'.join(names)}. {_REMEDY}"
                )
            targets[tuple(atom_index[name] for name in names)] = row.value, row.esd
        values = np.array(list(targets.values()), float).reshape(-1, 2)
        return Targets(np.array(list(targets), int).reshape(-1, size), *values.T)

    centers = (_orient_chiral_center(center, component, atom_index) for center in parsed.chirs)
    planes = (
        tuple(sorted({atom_index[item.atom] for item in plane.ids if item.atom in atom_index}))
        for plane in parsed.planes
    )
    return Restraints(
        build_targets(parsed.bonds, 2),
        build_targets(parsed.angles, 3),
        np.array(list(filter(None, centers)), int).reshape(-1, 4),
        tuple(dict.fromkeys(plane for plane in planes if len(plane) > 3)),
    )


def _orient_chiral_center(
    chirality: gemmi.Restraints.Chirality,
    component: ChemicalComponent,
    atom_index: Mapping[str, int],
) -> list[int] | None:
    """Return the center and three heavy neighbors with a positive volume, or None.

    None is for a center that may have either sign, and for one whose sign is not stereochemistry:
    a nitrogen, which inverts, or an atom with interchangeable terminal neighbors.
    """
    center = atom_index.get(chirality.id_ctr.atom)
    if center is None or chirality.sign == ChiralityType.Both:
        return None
    neighbors, element = component.neighbors[center], component.element
    terminal_types = [
        (element[atom], element[atom] == CARBON and len(component.hydrogen_names[atom]))
        for atom in neighbors
        if len(component.neighbors[atom]) == 1
    ]
    if element[center] == NITROGEN or len(set(terminal_types)) < len(terminal_types):
        return None
    listed = [atom_index.get(item.atom) for item in (chirality.id1, chirality.id2, chirality.id3)]
    is_positive = chirality.sign == ChiralityType.Positive
    unlisted = [atom for atom in neighbors if atom not in listed]
    if listed.count(None) == len(unlisted) == 1:  # the fourth neighbor gives the opposite sign
        listed[listed.index(None)], is_positive = unlisted[0], not is_positive
    atoms = [atom for atom in listed if atom is not None]
    return [center, *(atoms if is_positive else atoms[::-1])] if len(atoms) == 3 else None
