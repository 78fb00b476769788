"""Read the models of a PDB file, and normalize non-standard atom records.

Modelling and simulation programs often deviate from the column layout.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import gemmi
import numpy as np

from valdb.errors import ValdbError
from valdb.formats.atom_table import AtomTable, pack_name
from valdb.formats.repair import chains, free_format
from valdb.formats.repair.editing import iter_unused_chain_names
from valdb.formats.repair.models import ParsedModel, ParsedModels
from valdb.formats.residue_names import assign_placeholder_name
from valdb.structure.amino_acids import FORCE_FIELD_RESIDUES, RESIDUE_TYPES, UNMODIFIED_NAMES

_ATOM_RECORDS = ("ATOM", "HETA")
_RESIDUE_COLUMNS, _LONG_RESIDUE_COLUMNS, _CHAIN_COLUMNS = (
    slice(17, 20),
    slice(17, 21),
    slice(20, 22),
)
_ATOM_ID_COLUMNS, _NUMBER_COLUMNS, _SEGMENT_COLUMNS = slice(12, 27), slice(22, 26), slice(72, 76)
_ATOM_NAME_COLUMNS, _RESIDUE_ID_COLUMNS = slice(12, 17), slice(17, 27)  # with altloc; with name
_DECIMAL_POINT_COLUMNS = slice(34, 51, 8)
_MAX_COORDINATE_END_COLUMN = 58  # a third number that ends later is the occupancy
# A standard record has these characters in these columns.
_FIXED_COLUMNS = np.r_[20, _DECIMAL_POINT_COLUMNS][:, None]
_FIXED_CHARACTERS = np.frombuffer(b" ...", np.uint8)[:, None]

_LAST_NUMBER_COLUMN = 25

_CONECT_PATTERN = re.compile(r"\nCONECT.*")
_ATOM_PATTERN = re.compile(r"\n((?:ATOM[ \d][ \w*]{6}|ATOM(?=(?:\s+\S+){7})\s+\d|HETATM).*)")
# An atom record in lower case, or with a prefix. An indent, a preceding TER or the byte-order mark
# of a concatenated file is stripped; any other prefix may be intended to disable the line.
_DISPLACED_ATOM_PATTERN = re.compile(
    r"(?!REMARK|#)(.{0,80}?)((?:ATOM[ \d]|HETAT).{25,34}\.\d.{1,12}\.\d.{1,12}\.\d.*)",
    re.IGNORECASE,
)
_STRAY_PREFIX_PATTERN = re.compile(r"TER.*|END|[\s\d?]*")
_MODEL_END_PATTERN = re.compile(r"\n(?=END|MODEL\b)")
_DECIMAL_PATTERN = re.compile(r" *-?\d*\.\d+ *", re.ASCII)
_INTEGER_PATTERN = re.compile(r" *-?\d* *", re.ASCII)
# In upper case, match only 271A (10,010, the first with a letter):
# 221A is more likely a shifted insertion code.
_HEXADECIMAL_PATTERN = re.compile(r"[2-9](?!\d{3})[\da-f]{3}|271A", re.ASCII)
_COORDINATES_PATTERN = re.compile(r" *(-?\d*\.\d{1,3})" * 3 + r"(?![\d.])", re.ASCII)
_LONG_SERIAL_PATTERN = re.compile(r"(.{6})\d+(\d{5} .{22}\.)")
_ELEMENT_AND_CHARGE_PATTERN = re.compile(r"[ A-Za-z]{2}(  |\d[+-]|[+-]\d)")
# These overflow into the column before the chain ID. AMBER marks chain ends as NALA or CALA.
_FOUR_LETTER_NAMES = {
    **{end + name: name for end in "NC" for name in RESIDUE_TYPES},
    **{end + name: FORCE_FIELD_RESIDUES[name] for end in "NC" for name in FORCE_FIELD_RESIDUES},
    **{name: standard for name, standard in FORCE_FIELD_RESIDUES.items() if len(name) == 4},
}
_UNAMBIGUOUS_RESIDUE_NAMES = {
    "ALA",
    "GLY",
    "LEU",
    "SER",
    "UNK",
    "HOH",
    "NAG",
    "  A",
    "  G",
    " DA",
    " DG",
}
_CARBON = gemmi.Element("C").atomic_number

_ASSEMBLY_GENERATOR_PATTERN = re.compile(r"^(?=REMARK 350 APPLY)", re.MULTILINE)


@dataclass
class RepairedPdbText:
    """Standard PDB text in which each atom's serial number is its line number."""

    text: str = ""
    placeholder_names: dict[str, str] = field(default_factory=dict)  # by four-letter residue name
    part_starts: list[int] = field(
        default_factory=list
    )  # line numbers of TER, chain or segment breaks
    chain_names: dict[str, str] = field(default_factory=dict)  # by long chain ID


def find_first_atom_record(text: str) -> int | None:
    """Return the offset of the first atom record in `text`, or None."""
    if _ATOM_PATTERN.match(f"\n{text[:80]}"):
        return 0
    match = _ATOM_PATTERN.search(text)
    return match.start(1) if match else None


def convert_to_ascii(text: str) -> str:
    """Replace the non-ASCII characters of `text`, because gemmi counts columns in bytes."""
    return text if text.isascii() else text.replace("\xa0", " ").encode("ascii", "replace").decode()


def split_models(text: str, start: int) -> list[str]:
    """Split `text` into models. `start` is the offset of the first atom record.

    The first model includes the header and keeps its line numbers. Atoms after a plain END are
    further chains, as in concatenated files, unless their first atom has the same ID as the file's.
    """
    first, *parts = _MODEL_END_PATTERN.split(text[start:].replace("\nENDATOM", "\nEND\nATOM"))
    models, is_new_model, skipped_line_count = [[text[:start], first]], False, 0
    for part in parts:
        is_new_model |= part.startswith(("MODEL", "ENDMDL"))
        atom = _ATOM_PATTERN.search(part)
        skipped_line_count += 1 + part.count("\n", 0, atom.start() if atom else None)
        if atom and (is_new_model or atom[1][_ATOM_ID_COLUMNS] == first[_ATOM_ID_COLUMNS]):
            models.append([part[atom.start(1) :]])
        elif atom:
            models[-1] += ["\nTER", "\n" * skipped_line_count, part[atom.start(1) :]]
        if atom:
            is_new_model, skipped_line_count = False, 0
    if parts:  # CONECT records follow the last model, and apply to the first
        models[0] += _CONECT_PATTERN.findall(text, start + len(first))
    return ["".join(model_parts) + "\n" for model_parts in models]


def count_standard_atom_records(text: str) -> int | None:
    """Return the number of atom records in `text`; None if any is misaligned or follows an END."""
    characters = np.frombuffer(text.encode(), np.uint8)
    starts = np.append(0, np.flatnonzero(characters == ord("\n")) + 1)
    # The first four characters of every line, as one integer.
    words = np.ndarray(len(characters) - 3, "<u4", characters, strides=(1,))
    starts = starts[starts < len(words)]
    records = words[starts]
    atom_lines = np.flatnonzero((records == pack_name("ATOM")) | (records == pack_name("HETA")))
    if (
        characters.take(starts[atom_lines] + _FIXED_COLUMNS, mode="clip") != _FIXED_CHARACTERS
    ).any():
        return None
    if (characters.take(starts[atom_lines] + _LAST_NUMBER_COLUMN) == ord(" ")).any():
        return None
    short_records = records & 0xFFFFFF
    is_end = short_records == pack_name("END")
    is_unnamed = (records & 0xFF).astype(np.uint8) - np.uint8(ord("A")) > 25
    suspect_offsets = starts[is_unnamed | is_end | (short_records == pack_name("TER"))].tolist()
    if is_end[: atom_lines.max(initial=0)].any() or any(
        _DISPLACED_ATOM_PATTERN.match(text, offset) for offset in suspect_offsets
    ):
        return None
    return len(atom_lines)


def has_misread_elements(atoms: AtomTable) -> bool:
    """Return whether gemmi parsed a CA in `atoms` as an element other than carbon."""
    return bool((atoms.element[atoms.alpha_carbons] != _CARBON).any())


def repair_pdb_text(text: str) -> RepairedPdbText:
    """Normalize the atom records of `text`, and blank non-record lines such as Rosetta's scores."""
    repaired, lines = RepairedPdbText(), text.split("\n")
    serials = _map_serials(lines) if "\nCONECT" in text else {}
    _realign_shifted_records(lines, repaired, is_pqr=_is_pqr(text))
    _remove_ter_inside_residues(lines)
    # HISA in chain A is identical to HIS in chain AA. The other residues resolve the ambiguity.
    two_letter_chains = {
        line[_CHAIN_COLUMNS]
        for line in lines
        if line[20:21] > " " and line[_RESIDUE_COLUMNS] in _UNAMBIGUOUS_RESIDUE_NAMES
        if line.startswith(_ATOM_RECORDS) and line[_LONG_RESIDUE_COLUMNS] not in _FOUR_LETTER_NAMES
    }
    output_lines, part_id = [], ""
    for line_number, raw_line in enumerate(lines, 1):
        line = raw_line
        if not line.startswith(_ATOM_RECORDS) and (
            displaced := _DISPLACED_ATOM_PATTERN.match(line)
        ):
            if not _STRAY_PREFIX_PATTERN.fullmatch(displaced[1]):
                raise ValdbError(
                    f"line {line_number}: an atom record follows {displaced[1]!r}. "
                    "Remove that text, or the line."
                )
            line = displaced[2][:6].upper() + displaced[2][6:]
        if raw_line[:3].upper() == "TER":
            part_id = ""
        if line.startswith(_ATOM_RECORDS):
            line = _normalize_atom_record(
                line, line_number, two_letter_chains, repaired.placeholder_names
            )
            if part_id != (part_id := line[_CHAIN_COLUMNS] + line[_SEGMENT_COLUMNS]):
                repaired.part_starts.append(line_number)
        elif line.startswith("CONECT"):
            fields = [
                serials.get(line[column : column + 5].strip(), "") for column in range(6, 31, 5)
            ]
            line = "CONECT" + "".join(fields) if fields[0] else ""
        elif not line[:3].isupper() or line.startswith("ANISOU"):
            line = ""
        output_lines.append(line)
    repaired.text = "\n".join(output_lines)
    return repaired


def read_pdb_models(text: str, start: int) -> ParsedModels:
    """Return the repaired models of `text`. `start` is the offset of the first atom record."""
    text = convert_to_ascii(text)
    if (model := _try_read_standard_model(text)) is not None:
        return ParsedModels(model)
    first, *others = split_models(text, start)

    def iter_remaining_models() -> Iterator[ParsedModel]:
        with suppress(RuntimeError, ValueError, ValdbError):  # then only the first is used
            yield from (
                _try_read_standard_model(model_text) or _read_repaired_model(model_text)
                for model_text in others
            )

    return ParsedModels(
        (_try_read_standard_model(first) if others else None) or _read_repaired_model(first),
        len(others),
        iter_remaining_models(),
    )


def _is_pqr(text: str) -> bool:
    start = find_first_atom_record(text)
    return start is not None and free_format.is_pqr_record(text, start)


def _map_serials(lines: list[str]) -> dict[str, str]:
    """Return the line number of each atom record in `lines`, formatted, by its serial number."""
    serials: dict[str, str] = {}
    for line_number, line in enumerate(lines, 1):
        if line.startswith(_ATOM_RECORDS) and (serial := line[6:11].strip()):
            serials.setdefault(serial, _format_serial(line_number))
    return serials


def _realign_shifted_records(lines: list[str], repaired: RepairedPdbText, *, is_pqr: bool) -> None:
    """Rewrite the atom records in `lines` whose labels are out of their columns.

    A long residue name gets a placeholder, and a ligand's long chain ID an unused one. Both are
    recorded in `repaired`.
    """
    records, used_names = {}, set()
    for index, line in enumerate(lines):
        if not line.startswith(_ATOM_RECORDS):
            continue
        if is_pqr:
            lines[index] = line = free_format.remove_pqr_fields(line)
        is_aligned = free_format.has_aligned_labels(line) and (
            line[_DECIMAL_POINT_COLUMNS] == "..." or not (is_pqr or line[27:30].strip(" -"))
        )
        if not is_aligned and (record := free_format.parse_free_format(line)):
            records[index] = record
            used_names.add(record.chain)
        else:
            used_names.add(line[21:22])
    unused_names = iter_unused_chain_names(used_names)
    for index, record in records.items():
        name, chain = _FOUR_LETTER_NAMES.get(record.residue_name, record.residue_name), record.chain
        if len(chain) > 1:
            if name in UNMODIFIED_NAMES:
                raise _build_shifted_columns_error(lines[index], index + 1)
            if chain not in repaired.chain_names:
                repaired.chain_names[chain] = next(unused_names)
            chain = repaired.chain_names[chain]
        if len(name) > 3:
            name = assign_placeholder_name(name, repaired.placeholder_names)
        lines[index] = record.format_line(name, chain)


def _remove_ter_inside_residues(lines: list[str]) -> None:
    """Blank each TER record in `lines` that separates two atoms of one residue."""
    residue_id, ter_indices = "", []
    atom_names: set[str] = set()
    for index, line in enumerate(lines):
        if line[:3].upper() == "TER" and not _DISPLACED_ATOM_PATTERN.match(line):
            ter_indices.append(index)
        elif line.startswith(_ATOM_RECORDS):
            if line[_RESIDUE_ID_COLUMNS] != residue_id or line[_ATOM_NAME_COLUMNS] in atom_names:
                residue_id, atom_names = line[_RESIDUE_ID_COLUMNS], set()
            else:
                for ter_index in ter_indices:
                    lines[ter_index] = ""
            atom_names.add(line[_ATOM_NAME_COLUMNS])
            ter_indices.clear()


def _build_shifted_columns_error(line: str, line_number: int) -> ValdbError:
    return ValdbError(
        f"line {line_number}: its columns are shifted, as by a long chain ID: columns 23 to 26 "
        f"contain {line[_NUMBER_COLUMNS]!r}, not the residue number. "
        "Shorten the ID, or save it as mmCIF."
    )


def _normalize_atom_record(
    line: str, line_number: int, two_letter_chains: Collection[str], placeholders: dict[str, str]
) -> str:
    """Return `line` in standard columns, with `line_number` as its serial number."""
    if line[_DECIMAL_POINT_COLUMNS] != "...":
        line = _align_columns(line, line_number)
    line = (
        f"{line[:4]}{'TM' if line[0] == 'H' else '  '}{_format_serial(line_number)}{line[11:80]:69}"
    )
    if line[20] != " " and line[_CHAIN_COLUMNS] not in two_letter_chains:
        name = line[_LONG_RESIDUE_COLUMNS].strip()
        if name in _FOUR_LETTER_NAMES or (name in UNMODIFIED_NAMES and line[17] == " "):
            line = f"{line[:17]}{_FOUR_LETTER_NAMES.get(name, name)} {line[21:]}"
        elif line[21] == " " or not (
            two_letter_chains or line[_RESIDUE_COLUMNS] in UNMODIFIED_NAMES
        ):
            line = f"{line[:17]}{assign_placeholder_name(name, placeholders)} {line[21:]}"
    if not _ELEMENT_AND_CHARGE_PATTERN.fullmatch(line, 76):
        line = line[:66].ljust(80)
    if line[_RESIDUE_COLUMNS] in UNMODIFIED_NAMES:
        if _HEXADECIMAL_PATTERN.fullmatch(line[_NUMBER_COLUMNS]):
            raise ValdbError(
                f"line {line_number}: the residue number {line[_NUMBER_COLUMNS]} is hexadecimal, "
                "as VMD writes them past 9,999. Number each chain from 1, or save it as mmCIF."
            )
        line = f"{line[:76]} {line[12:16].lstrip(' 0123456789')[:1]:1}{line[78:]}"
    return line


def _format_serial(number: int) -> str:
    """Format `number` in five columns, as hybrid-36 above 99,999."""
    return f"{number:5}" if number < 10**5 else np.base_repr(number - 10**5 + 10 * 36**4, 36)


def _align_columns(line: str, line_number: int) -> str:
    """Realign the columns of `line` after a serial number above 99,999 or a wide coordinate."""
    if long_serial := _LONG_SERIAL_PATTERN.match(line):
        line = long_serial[1] + line[long_serial.start(2) :]
    elif line[_RESIDUE_COLUMNS] in UNMODIFIED_NAMES and not _INTEGER_PATTERN.fullmatch(
        line[_NUMBER_COLUMNS]
    ):
        raise _build_shifted_columns_error(line, line_number)
    if all(_DECIMAL_PATTERN.fullmatch(line[column : column + 8]) for column in (30, 38, 46)):
        return line
    coordinates = _COORDINATES_PATTERN.match(line, 30)
    if (
        not coordinates
        or coordinates.end() > _MAX_COORDINATE_END_COLUMN
        or max(map(len, coordinates.groups())) > 8
    ):
        raise ValdbError(
            f"line {line_number}: no three coordinates in columns 31 to 54, but {line[30:54]!r}. "
            "Export it again, as mmCIF if they do not fit."
        )
    return (
        line[:30]
        + "".join(coordinate.rjust(8) for coordinate in coordinates.groups())
        + line[coordinates.end() :]
    )


def _try_read_standard_model(text: str) -> ParsedModel | None:
    """Return `text` as gemmi parses it, or None if it needs repair."""
    if not _is_pqr(text) and (atom_count := count_standard_atom_records(text)):
        # gemmi rejects extra text after column 66. Any other error is raised again after repair.
        with suppress(RuntimeError):
            model = ParsedModel.from_gemmi(_read_gemmi_structure(text))
            atoms = model.atoms
            if len(atoms.name) == atom_count and not (
                has_misread_elements(atoms) or chains.needs_chain_repair(atoms)
            ):
                return model
    return None


def _read_repaired_model(text: str) -> ParsedModel:
    repaired = repair_pdb_text(text)
    structure = _read_gemmi_structure(repaired.text)
    for name, placeholder in repaired.placeholder_names.items():
        structure.rename_residues(placeholder, name)
    notes = [
        f"The chain ID {long_name} does not fit its column, and was read as {name}."
        for long_name, name in repaired.chain_names.items()
    ]
    model = ParsedModel.from_gemmi(structure, notes)
    if not chains.needs_chain_repair(model.atoms):
        return model
    part = np.searchsorted(repaired.part_starts, model.atoms.serial, side="right")
    notes += chains.repair_chains(structure, model.atoms, part)
    return ParsedModel.from_gemmi(structure, notes)


def _read_gemmi_structure(text: str) -> gemmi.Structure:
    structure = gemmi.read_pdb_string(text)
    if not structure.assemblies and "REMARK 350 APPLY" in "".join(structure.raw_remarks):
        named_text = _ASSEMBLY_GENERATOR_PATTERN.sub("REMARK 350 BIOMOLECULE: 1\n", text, count=1)
        return gemmi.read_pdb_string(named_text)  # gemmi skips an unnamed assembly generator
    return structure
