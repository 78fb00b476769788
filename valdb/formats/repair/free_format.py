"""Rewrite in PDB columns the atom records whose fields are delimited only by whitespace.

These come from PQR files, and from writers that let a long name displace the following columns.
"""

import re
from typing import NamedTuple

_COORDINATE = r"-?\d*\.\d+"
_RECORD_PATTERN = re.compile(
    r"(?P<record>ATOM|HETATM)\s*(?P<serial>[\w*]+)\s+(?P<atom>\S{1,4})\s+(?P<residue>\S{1,5})\s+"
    r"(?P<chain>\S+\s+|[A-Za-z]|)(?P<number>-?\d{1,5})(?P<insertion>[A-Za-z]?)\s+"
    rf"(?P<x>{_COORDINATE})(?:\s+|(?=-))(?P<y>{_COORDINATE})(?:\s+|(?=-))(?P<z>-?\d*\.\d{{1,3}})\d*"
    r"(?P<tail>.*)",
    re.ASCII,
)
# Columns 23 to 27: a right-aligned number, which may be hybrid-36 or have a fifth digit.
_ALIGNED_NUMBER_PATTERN = re.compile(r".{22}(?:[^\W_]{4}.|(?:   \d|  [\d-]\d| [\d-]\d\d|-\d{3})\D)")
_INNER_SPACE_PATTERN = re.compile(r"\S +\S")
_ALIGNED_TAIL_PATTERN = re.compile(r".{3}\.\d\d.{3}\.|\s*$")
# A partial charge and a radius, with more decimals than an occupancy and a B-factor have.
_PQR_PATTERN = re.compile(
    r"((?:ATOM|HETATM).*?(?:\d\.\d{3}[ \t\d-]*?){2}\d\.\d{3,})"
    r"[ \t]*[ \t+-]\d\.\d{3,}[ \t]+[0-3]\.\d{3,}(?:[ \t]+([A-Za-z]{1,2}))?[ \t]*$",
    re.ASCII | re.MULTILINE,
)
_MAX_RECORD_LENGTH = 160


class FreeFormatRecord(NamedTuple):
    """The fields of an atom record. `tail` starts with the occupancy, in PDB columns."""

    record: str
    atom_name: str
    altloc: str
    residue_name: str
    chain: str
    residue_id: str
    coordinates: str
    tail: str

    def format_line(self, residue_name: str, chain: str) -> str:
        """Return the record in PDB columns, with `residue_name`, `chain` and no serial."""
        # The name of an ion starts in column 13, like a two-letter element.
        is_left_aligned = len(self.atom_name) == 4 or self.atom_name == self.residue_name
        atom_name = self.atom_name if is_left_aligned else f" {self.atom_name}"
        return (
            f"{self.record:12}{atom_name:4}{self.altloc:1}{residue_name:>3}{chain:>2}"
            f"{self.residue_id:8}{self.coordinates}{self.tail}"
        )


def is_pqr_record(text: str, start: int) -> bool:
    """Return whether the atom record at offset `start` of `text` ends in a charge and a radius."""
    return bool(_PQR_PATTERN.match(text, start, start + _MAX_RECORD_LENGTH))


def remove_pqr_fields(line: str) -> str:
    """Return `line` with an occupancy of 1 and a B-factor of 0 instead of its charge and radius."""
    match = _PQR_PATTERN.match(line[:_MAX_RECORD_LENGTH])
    return f"{match[1]}  1.00  0.00{(match[2] or '').upper():>12}" if match else line


def has_aligned_labels(line: str) -> bool:
    """Return whether the residue name and number of the atom record `line` are in their columns."""
    return bool(_ALIGNED_NUMBER_PATTERN.match(line)) and not _INNER_SPACE_PATTERN.search(
        line, 17, 21
    )


def parse_free_format(line: str) -> FreeFormatRecord | None:
    """Split the atom record `line` at whitespace. Return None if that does not give its fields."""
    match = _RECORD_PATTERN.match(line[:_MAX_RECORD_LENGTH])
    if not match:
        return None
    coordinates = "".join(f"{float(match[axis]):8.3f}" for axis in "xyz")
    residue_id = f"{match['number']:>4}{match['insertion']}"
    if len(coordinates) > 24 or len(residue_id) > 5:
        return None
    name, altloc, tail = match["residue"], "", match["tail"]
    if len(name) == 4 and match.start("residue") == 16:
        altloc, name = name[0], name[1:]
    if not _ALIGNED_TAIL_PATTERN.match(tail):
        occupancy, b_factor, element = [*tail.split(), "", ""][:3]
        tail = f"{occupancy:>6.6}{b_factor:>6.6}{element:>12}"
    chain = match["chain"].strip()
    return FreeFormatRecord(
        match["record"], match["atom"], altloc, name, chain, residue_id, coordinates, tail
    )
