"""Parse mmCIF or PDB text into a gemmi structure, and repair common format deviations."""

import re
from dataclasses import dataclass, replace

import gemmi

from valdb.errors import ValdbError
from valdb.formats import header, plddt, uniprot
from valdb.formats.atom_table import AtomTable
from valdb.formats.checksum import has_scores_in_modelcif_b_factors, has_scores_remark
from valdb.formats.files import decode_text, decompress_if_gzipped
from valdb.formats.format_detection import (
    PASS_REFLECTIONS_REMEDY,
    describe_text_format,
    is_binary_cif,
    reject_binary_format,
)
from valdb.formats.messages import format_parser_error
from valdb.formats.reflections import is_structure_factor_cif
from valdb.formats.repair import mmcif, pdb
from valdb.formats.repair.mmcif import read_mmcif_models
from valdb.formats.repair.models import ParsedModels
from valdb.formats.repair.pdb import read_pdb_models
from valdb.runtime.processes import mark_parsing
from valdb.structure.arrays import FloatArray
from valdb.structure.structure import Metadata

MAX_ATOMS = 10_000_000  # in all models together; the PDB's largest entries have a few million
_MIN_ATOM_RECORD_BYTES = 20  # characters, in mmCIF

_MMCIF_START_PATTERN = re.compile(r"(?:\s|#.*+)*+(?:data_|loop_\s|_\w+\.)", re.IGNORECASE)
_TRUNCATED_MESSAGE = "truncated: it ends in the middle of its atoms. Copy or download it again."
_TRIMMED_FILE_HINT = " If it was trimmed intentionally, append the line {}."


@dataclass(frozen=True)
class ParsedFile:
    """A file's repaired first model or assembly, with ligands, waters and all conformers."""

    model: gemmi.Structure
    atoms: AtomTable
    metadata: Metadata
    notes: tuple[str, ...]
    uniprot_segments: list[uniprot.UniprotSegment]
    has_scores_in_b_factors: bool = False
    """Whether the B-factors are exported valdb scores, which could be mistaken for pLDDT."""
    plddt: FloatArray | None = None
    names_predictor: bool = False
    """As in `AtomicModel`, like `plddt`."""
    content: bytes = b""
    """The file's bytes, as passed to `parse_coordinates`."""


def parse_coordinates(content: bytes) -> ParsedFile:
    """Parse `content` as mmCIF, BinaryCIF or PDB format, optionally gzipped."""
    text = _decode_and_validate(decompress_if_gzipped(content))
    try:
        with mark_parsing():
            parsed = _parse_mmcif(text) if _MMCIF_START_PATTERN.match(text) else _parse_pdb(text)
    except (RuntimeError, ValueError, IndexError) as error:
        raise ValdbError(f"corrupt or truncated: {format_parser_error(error)}.") from None
    has_scores = parsed.has_scores_in_b_factors or has_scores_remark(text)
    return replace(parsed, has_scores_in_b_factors=has_scores, content=content)


def _decode_and_validate(content: bytes) -> str:
    """Return `content` as text. Raise `ValdbError` if it is empty, unsupported or too large."""
    if is_binary_cif(content):
        from valdb.formats.binary_cif import convert_to_mmcif  # biotite is slow to import

        return convert_to_mmcif(content, _check_atom_count)
    if len(content) > MAX_ATOMS * _MIN_ATOM_RECORD_BYTES:
        _check_atom_count(content.count(b"\nATOM") + content.count(b"\nHETATM"))
    reject_binary_format(content)
    text = decode_text(content)
    if not text or text.isspace():
        raise ValdbError("the file is empty.")
    if "\0" in text:
        raise ValdbError("not a structure: binary data or UTF-16. Save it as plain mmCIF or PDB.")
    return text


def _parse_mmcif(text: str) -> ParsedFile:
    # wwPDB terminates every table with "#".
    has_wwpdb_layout = text.endswith("\n# \nloop_", 0, max(text.find("\n_atom_site."), 0))
    if has_wwpdb_layout and _get_last_line(text).startswith(("ATOM", "HETATM")):
        raise ValdbError(_TRUNCATED_MESSAGE + _TRIMMED_FILE_HINT.format("#"))
    if "_atom_site." not in text and is_structure_factor_cif(text.encode()):
        raise ValdbError(f"not a structure: structure factors. {PASS_REFLECTIONS_REMEDY}")
    block = mmcif.parse_coordinate_block(text)
    _check_atom_count(len(block.find_values("_atom_site.id")))
    metadata, segments = header.parse_mmcif_metadata(block), uniprot.parse_mmcif_segments(block)
    has_scores = has_scores_in_modelcif_b_factors(block)
    metric, names_predictor = plddt.parse_plddt_metric(block), plddt.has_predictor_item(block)
    models = read_mmcif_models(block, lambda: mmcif.parse_coordinate_block(text))
    parsed = _build_parsed_file(models, metadata, segments)
    return replace(
        parsed,
        has_scores_in_b_factors=has_scores,
        plddt=plddt.assign_metric_to_atoms(parsed.model, metric) if metric else None,
        names_predictor=names_predictor,
    )


def _parse_pdb(text: str) -> ParsedFile:
    start = pdb.find_first_atom_record(text)
    if start is None:
        if re.match(r"HEADER|TITLE|REMARK|CRYST1|END", text):
            raise ValdbError("no atoms read: the file has no ATOM or HETATM record.")
        raise ValdbError(f"not a structure: {describe_text_format(text)}")
    metadata = header.parse_pdb_metadata(text[:start])
    if _is_truncated_pdb(text, is_deposited=metadata.released is not None):
        raise ValdbError(
            _TRUNCATED_MESSAGE + (_TRIMMED_FILE_HINT.format("END") if text.endswith("\n") else "")
        )
    parsed = _build_parsed_file(
        read_pdb_models(text, start), metadata, uniprot.parse_pdb_segments(text[:start])
    )
    return replace(parsed, names_predictor=plddt.has_predictor_title(text[:start]))


def _is_truncated_pdb(text: str, *, is_deposited: bool) -> bool:
    """Return whether `text` ends within its atom records.

    wwPDB files (`is_deposited`) end with END. Other files need only a complete last line.
    """
    last_line = _get_last_line(text)
    if not any(record.startswith(last_line[:6]) for record in ("ATOM  ", "HETATM", "ANISOU")):
        return False
    previous_line = text[-400:].split("\n")[-2:][0]
    return is_deposited or (
        not text.endswith("\n") and len(last_line) < min(len(previous_line.rstrip()), 66)
    )


def _get_last_line(text: str) -> str:
    return text[-1000:].rstrip().rpartition("\n")[2]


def _build_parsed_file(
    models: ParsedModels, metadata: Metadata, segments: list[uniprot.UniprotSegment]
) -> ParsedFile:
    if models.remaining_count:  # a renamed copy may reuse a chain ID that occurs only in the header
        names = {chain.name for chain in models.first.structure[0]}
        segments = [segment for segment in segments if segment.chain in names]
        molecules, organisms = (
            {chain: value for chain, value in values.items() if chain in names}
            for values in (metadata.molecules, metadata.organisms)
        )
        metadata = replace(metadata, molecules=molecules, organisms=organisms)
    model = models.to_single_model(metadata.method)
    return ParsedFile(model.structure, model.atoms, metadata, model.notes, segments)


def _check_atom_count(count: int) -> None:
    if count > MAX_ATOMS:
        raise ValdbError(
            f"{count:,} atoms; the limit is {MAX_ATOMS:,}. Keep one model, or split it by chain."
        )
