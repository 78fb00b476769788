"""Recognize BinaryCIF, and name the format of a file that a reader has rejected."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from valdb.errors import ValdbError

_HEAD_BYTES = 4096
_MESSAGEPACK_MAP = rb"[\x80-\x8f\xde\xdf]"
_BINARY_CIF_PATTERN = re.compile(_MESSAGEPACK_MAP + rb".*\xaadataBlocks", re.DOTALL)

PASS_REFLECTIONS_REMEDY = "Give it as --reflections, with the model's coordinate file."
_PASS_MAP = "Give it as --map, with the model's coordinate file."
_PASS_MODEL = "Pass the model's coordinate file."
_PASS_DIRECTORY = "Unpack it, and pass the directory."
_CONVERT = "Convert it to mmCIF or PDB format."
_CONVERT_MAP = "Save it as an MRC map, and give that as --map."
_CONVERT_REFLECTIONS = "Convert it to a merged MTZ file, and give that as --reflections."
_UNPACK = "Unpack it first."
_UNPACK_STRUCTURE = "Unpack it first; only gzip is read."


class _Format(NamedTuple):
    name: str
    remedy: str = ""
    """For any reader. If it is empty, the reader supplies its own."""
    structure_remedy: str = ""
    """If a structure was expected; by default, `remedy`."""

    def describe_for_structure(self) -> str:
        return f"{self.name}. {self.structure_remedy or self.remedy}"


# Each pattern is matched at the start of the content.
_BINARY_FORMATS = {
    rb"PK\x03\x04": _Format(
        "a zip archive", _UNPACK, "Unpack it, or name one file in it: job.zip/model.cif."
    ),
    rb"(?s).{257}ustar(\x0000|  \0)": _Format("a tar archive", _UNPACK, _PASS_DIRECTORY),
    rb"7z\xbc\xaf": _Format("a 7z archive", _UNPACK, _PASS_DIRECTORY),
    rb"Rar!\x1a": _Format("a RAR archive", _UNPACK, _PASS_DIRECTORY),
    rb"BZh": _Format("bzip2 data", _UNPACK, _UNPACK_STRUCTURE),
    rb"\xfd7zXZ": _Format("xz data", _UNPACK, _UNPACK_STRUCTURE),
    rb"\x28\xb5\x2f\xfd": _Format("zstd data", _UNPACK, _UNPACK_STRUCTURE),
    rb"\x04\x22\x4d\x18": _Format("LZ4 data", _UNPACK, _UNPACK_STRUCTURE),
    rb"\x1f\x9d": _Format("Unix compress (.Z) data", _UNPACK, _UNPACK_STRUCTURE),
    rb"\x1f\x8b": _Format("data that was gzipped twice", "Unpack it once."),
    rb"(?s)" + _MESSAGEPACK_MAP + rb".*mmtfVersion": _Format("MMTF", structure_remedy=_CONVERT),
    rb"(?s)MTZ .{0,16}\0": _Format("an MTZ file of reflections", PASS_REFLECTIONS_REMEDY),
    rb"(?s)(?=.{0,16}\0).{208}MAP ": _Format("a CCP4 or MRC map", _PASS_MAP),
    rb"\x89HDF": _Format("HDF5 data", structure_remedy=_PASS_MODEL),
    rb"(?s).{4}CORD.{0,8}\0|\0\0\x07[\xc9\xcb]": _Format(
        "a trajectory", structure_remedy="Save one frame as mmCIF or PDB."
    ),
    rb"%PDF-": _Format("a PDF document", structure_remedy=_PASS_MODEL),
}
_TEXT_FORMATS = {
    rb"\s*\Z": _Format("an empty file", "Copy or download it again."),
    rb"(\xff\xfe|\xfe\xff|\0)?([\t-~]\0|\0[\t-~]){12}": _Format("UTF-16 text", "Save it as UTF-8."),
    rb"version https://git-lfs": _Format("a Git LFS pointer", "Run `git lfs pull`."),
    rb"(?is)\s*<.*<PDBx:datablock": _Format("PDBML", structure_remedy=_CONVERT),
    rb"(?is)\s*(<\?xml[^>]*>\s*)?<(!doctype html|html)": _Format(
        "an HTML page", "Download the file itself.", "Download the structure again."
    ),
    rb"\s*<\?xml": _Format("XML", structure_remedy=_PASS_MODEL),
    rb"\s*[\[{]\s*[\[{\"]": _Format("JSON", structure_remedy=_PASS_MODEL),
    rb"(?s).*@<TRIPOS>": _Format("Tripos MOL2", structure_remedy=_CONVERT),
    rb"(.*\n){3}.*V[23]000": _Format("an SDF or MOL file", structure_remedy=_CONVERT),
    rb".*\n *\d+ *\n[ \d]{5}[A-Za-z].{14}( *-?\d+\.\d+){3}": _Format(
        "GROMACS .gro format", structure_remedy=_CONVERT
    ),
    rb">.*\n[A-Za-z]": _Format("a FASTA sequence", structure_remedy=_PASS_MODEL),
    rb"\s*\d+ !NTITLE": _Format("an X-PLOR map", _CONVERT_MAP),
    rb"!FORMAT=XDS_ASCII": _Format("XDS reflections", _CONVERT_REFLECTIONS),
    rb" *1\s+-98[57]\s": _Format("Scalepack reflections", _CONVERT_REFLECTIONS),
}


def is_binary_cif(content: bytes) -> bool:
    """Return whether the decompressed `content` starts as a BinaryCIF file does."""
    return bool(_BINARY_CIF_PATTERN.match(content, 0, _HEAD_BYTES))


def reject_binary_format(content: bytes) -> None:
    """Raise `ValdbError` if the decompressed `content` has the signature of another format."""
    if file_format := _identify_format(content, _BINARY_FORMATS):
        raise ValdbError(f"not a structure: {file_format.describe_for_structure()}")


def describe_text_format(text: str) -> str:
    """Return the format of `text`, which has no atom record, and a remedy if it is recognized."""
    file_format = _identify_format(text[:_HEAD_BYTES].encode(), _TEXT_FORMATS)
    return file_format.describe_for_structure() if file_format else "neither mmCIF nor PDB format."


def describe_wrong_format(content: bytes, expected_format: str, default_remedy: str) -> str | None:
    """Return an error message that names the format of the decompressed `content`, if it is known.

    `expected_format` is a noun phrase for what the reader accepts.
    """
    if file_format := _identify_format(content, _BINARY_FORMATS | _TEXT_FORMATS):
        return f"not {expected_format}: {file_format.name}. {file_format.remedy or default_remedy}"
    return None


def _identify_format(content: bytes, formats: Mapping[bytes, _Format]) -> _Format | None:
    head = content[:_HEAD_BYTES]
    return next((formats[pattern] for pattern in formats if re.match(pattern, head)), None)
