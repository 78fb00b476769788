"""Parse a search text that lists PDB IDs, EMDB IDs and UniProt accessions."""

import re
from typing import NamedTuple

from valdb.formats.identifiers import parse_id_from_file_name, parse_pdb_id
from valdb.formats.uniprot import ACCESSION_PATTERN

_DATABASE_LABEL_PATTERN = re.compile(r"\b(?:PDB(?: ?ID)?|EMDB|UNIPROT(?:KB)?)(?::|\s|$)")
_CHAIN_SUFFIX_PATTERN = re.compile(r"[_.:][A-Z\d]{1,4}$")
_EMDB_ID_PATTERN = re.compile(r"EMDB?[-_]?(\d{4,})(?:\.[A-Z.]+)?")


class Identifiers(NamedTuple):
    """Identifiers in their stored forms."""

    pdb_ids: list[str]
    emdb_ids: list[str]
    accessions: list[str]


def parse_identifiers(search_text: str) -> Identifiers:
    """Return the identifiers that `search_text` lists; none if it also has any other word.

    An identifier may have its database's label (PDB:5A0Q), a chain (5A0Q_A) or a file extension.
    """
    identifiers = Identifiers([], [], [])
    for word in re.findall(r"[^\s,;]+", _DATABASE_LABEL_PATTERN.sub(" ", search_text.upper())):
        if pdb_id := (
            parse_pdb_id(word)
            or parse_id_from_file_name(word)
            or parse_pdb_id(_CHAIN_SUFFIX_PATTERN.sub("", word))
        ):
            identifiers.pdb_ids.append(pdb_id)
        elif match := _EMDB_ID_PATTERN.fullmatch(word):
            identifiers.emdb_ids.append(f"EMD-{match[1]}")
        elif ACCESSION_PATTERN.fullmatch(word):
            identifiers.accessions.append(word)
        else:
            return Identifiers([], [], [])
    return identifiers
