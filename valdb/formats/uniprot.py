"""Assign a UniProt accession to each chain from the database references in the header."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import gemmi
import numpy as np

from valdb.formats.header import extract_records
from valdb.formats.molecule_names import assign_to_chains
from valdb.structure.arrays import IntArray
from valdb.structure.structure import Structure

ACCESSION_PATTERN = re.compile(r"[OPQ]\d[A-Z\d]{3}\d|[A-NR-Z]\d(?:[A-Z][A-Z\d]{2}\d){1,2}")

_UNIPROT_DATABASE_CODES = ("UNP", "SWS")
_MAX_ACCESSION_LENGTH = 10
_MAX_TAG_RESIDUES = 20
# Fusion partners for expression or crystallization, which are often the larger part of the chain.
_FUSION_PARTNERS = {
    *("P0AEX9", "P0AEY0"),  # maltose-binding protein
    *("P00720", "D9IEF7"),  # T4 lysozyme
    "P0ABE7",  # cytochrome b562, BRIL
    "P42212",  # green fluorescent protein
    "P08515",  # glutathione S-transferase
    "P0AA25",  # thioredoxin
    "Q12306",  # yeast SUMO
    "P00268",  # rubredoxin
    "P00323",  # flavodoxin
    "Q9V2J8",  # glycogen synthase of Pyrococcus abyssi
}


class UniprotSegment(NamedTuple):
    chain: str
    first: int
    """Author residue number, like `last`."""
    last: int
    accession: str


def parse_mmcif_segments(block: gemmi.cif.Block) -> list[UniprotSegment]:
    """Return the UniProt segments in the `_struct_ref_seq` category of `block`."""
    references = block.find("_struct_ref.", ["id", "db_name", "pdbx_db_accession"])
    accessions = {
        row.str(0): row.str(2) for row in references if row.str(1) in _UNIPROT_DATABASE_CODES
    }
    tags = ["pdbx_strand_id", "pdbx_auth_seq_align_beg", "pdbx_auth_seq_align_end", "ref_id"]
    return _build_valid_segments(
        (row.str(0), row.str(1), row.str(2), accessions.get(row.str(3), ""))
        for row in block.find("_struct_ref_seq.", tags)
    )


def parse_pdb_segments(header: str) -> list[UniprotSegment]:
    """Return the UniProt segments of `header`. A DBREF1 record continues in DBREF2."""
    records = re.findall(
        r"\n(DBREF[ 1].*)(?:\n(DBREF2.*))?", extract_records(f"\n{header}", "DBREF")
    )
    return _build_valid_segments(
        (line[11:13].strip(), line[14:18], line[20:24], continuation[18:40] or _get_accession(line))
        for line, continuation in records
        if line[26:32].strip() in _UNIPROT_DATABASE_CODES
    )


def assign_accessions(structure: Structure, segments: Sequence[UniprotSegment]) -> dict[str, str]:
    """Return the accession of each chain of `structure`, by chain name.

    A chain without `segments` inherits the accession of a chain with the same sequence.
    """
    if not segments:
        return {}
    segments_by_chain = defaultdict(list)
    for segment in segments:
        segments_by_chain[segment.chain].append(segment)
    declared, start = {}, 0
    for name, sequence in zip(structure.chain_names, structure.sequences, strict=True):
        if name in segments_by_chain:
            numbers = structure.number[start : start + len(sequence)]
            declared[name] = _select_primary_accession(numbers, segments_by_chain[name])
        start += len(sequence)
    return assign_to_chains(structure, declared)


def _get_accession(record: str) -> str:
    """Return the accession of the DBREF `record`. In AlphaFold DB it can overflow its 8 columns."""
    return "".join(record[32:].split()[:1])[:_MAX_ACCESSION_LENGTH]


def _build_valid_segments(records: Iterable[tuple[str, str, str, str]]) -> list[UniprotSegment]:
    """Convert the well-formed `records` to segments. Strip isoform suffixes, as in P04637-2."""
    return [
        UniprotSegment(chain, int(first), int(last), match[0])
        for chain, first, last, accession in records
        if (match := ACCESSION_PATTERN.fullmatch(accession.strip().partition("-")[0]))
        and all(re.fullmatch(r" *-?\d{1,9} *", number) for number in (first, last))
    ]


def _select_primary_accession(numbers: IntArray, segments: list[UniprotSegment]) -> str | None:
    """Return the accession in `segments` that covers the most residue `numbers`.

    Fusion partners rank last, and tags are ignored.
    """
    residue_counts: defaultdict[str, int] = defaultdict(int)
    for _, first, last, accession in segments:
        is_after_first, is_before_last = numbers >= first, numbers <= last
        is_wrapped = first > last  # as in a capsid protein that is numbered by domain
        is_in_segment = (
            is_after_first | is_before_last if is_wrapped else is_after_first & is_before_last
        )
        residue_counts[accession] += int(np.count_nonzero(is_in_segment))
    min_count = min(_MAX_TAG_RESIDUES + 1, len(numbers) / 2)
    return max(
        (accession for accession, count in residue_counts.items() if count >= min_count),
        key=lambda accession: (accession not in _FUSION_PARTNERS, residue_counts[accession]),
        default=None,
    )
