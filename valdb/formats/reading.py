"""Read a structure file."""

import hashlib
from dataclasses import replace
from os import PathLike
from pathlib import Path, PurePath
from typing import NamedTuple

import gemmi

from valdb.errors import prefix_errors
from valdb.formats.conversion import build_structure
from valdb.formats.files import read_file_bytes
from valdb.formats.identifiers import derive_model_name
from valdb.formats.parsing import ParsedFile, parse_coordinates
from valdb.structure.structure import Structure


class StructureFile(NamedTuple):
    structure: Structure
    model: gemmi.Structure  # with the ligands, waters and conformers that `structure` omits
    content: bytes
    has_scores_in_b_factors: bool = False


def read(path: str | PathLike[str]) -> Structure:
    """Read a structure file.

    Args:
        path: An mmCIF, BinaryCIF or PDB file, plain or gzipped.

    Returns:
        A `Structure`: the amino acids of the first model, with one conformer each.

    Raises:
        ValdbError: If the file cannot be read. The message has the path and the cause.
    """
    return read_structure_file(path).structure


def read_structure_file(path: str | PathLike[str]) -> StructureFile:
    file = Path(path)
    with prefix_errors(file):
        return parse_structure_file(read_file_bytes(file), PurePath(file.name))


def parse_structure(content: bytes, path: PurePath) -> Structure:
    """Parse `content`. `path`, relative to the input directory, is used only to name the model."""
    return _build_named_structure(parse_coordinates(content), path)


def parse_structure_file(content: bytes, path: PurePath) -> StructureFile:
    """Like `parse_structure`, but keep gemmi's structure, and set the digest that reports show."""
    parsed = parse_coordinates(content)
    sha256 = hashlib.sha256(content).hexdigest()
    structure = replace(_build_named_structure(parsed, path), sha256=sha256)
    return StructureFile(structure, parsed.model, content, parsed.has_scores_in_b_factors)


def _build_named_structure(parsed: ParsedFile, path: PurePath) -> Structure:
    return build_structure(parsed, derive_model_name(path, parsed.metadata.header_id))
