"""Search by identifier or sequence, and the page of one sequence cluster."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from sqlalchemy import Connection, RowMapping, text

from valdb.archive import sequence_clusters
from valdb.errors import NotFoundError
from valdb.formats.identifiers import parse_pdb_id
from valdb.postgres.connection import load_query
from valdb.report.chain_rows import build_database_links
from valdb.report.terms import TERMS
from valdb.structure.alignment import UNKNOWN_LETTER
from valdb.web.parameters import FINDING_KIND_NAMES, ProteinQuery, ReadOnlyConnection, TextParameter
from valdb.web.responses import render_page
from valdb.web.search_identifiers import parse_identifiers

router = APIRouter(include_in_schema=False)

_SELECT_ENTRIES_BY_IDENTIFIER = text("""
    SELECT id FROM entries WHERE is_current AND name = ANY (:pdb_ids)
    UNION SELECT id FROM entries WHERE emdb_id = ANY (:emdb_ids)
    UNION SELECT entry_id FROM chains WHERE uniprot = ANY (:accessions)
""")
_SELECT_ENTRIES_BY_FRAGMENT = text(
    "SELECT entry_id FROM chains WHERE strpos(sequence, :letters) > 0"
)
_SELECT_CLUSTERS_BY_FRAGMENT = text(
    "SELECT protein FROM sequences WHERE strpos(replace(letters, '/', ''), :letters) > 0 "
    "GROUP BY protein ORDER BY count(*) DESC, protein LIMIT 50"
)
_SELECT_ENTRIES_BY_CLUSTER = text(
    "SELECT entry_id FROM protein_chains WHERE protein = ANY (:proteins)"
)
_SELECT_CLUSTERS_BY_ACCESSION = text(
    "SELECT protein FROM protein_chains WHERE uniprot = ANY (:accessions) "
    "GROUP BY protein ORDER BY count(*) DESC, protein LIMIT 50"
)

# A search box turns line breaks into spaces, so a FASTA header may also end at 20 capitals.
_FASTA_HEADER_PATTERN = re.compile(r"^\s*>(?:.*\n|.*?(?=[A-Z]{20}))")
# Optionally numbered blocks of at least 10 letters, which is longer than most title words.
_SEQUENCE_PATTERN = re.compile(r"(?:[\s\d]*+[A-Z]{10,}+)++[\s\d]*+[A-Z]*+[\s\d*]*+")
_MIN_SEQUENCE_LENGTH = 20  # residues
# The index holds one k-mer in eight, of representatives only, so it can miss a short fragment.
# Up to this length, the stored sequences are also scanned for an exact match.
_MAX_FRAGMENT_LENGTH = 200


def search_entry_ids(connection: Connection, search_text: str) -> list[int]:
    """Return the entry IDs for `search_text`; empty unless it is identifiers or a sequence."""
    if any(identifiers := parse_identifiers(search_text)):
        return list(connection.scalars(_SELECT_ENTRIES_BY_IDENTIFIER, identifiers._asdict()))
    if not (letters := _parse_sequence(search_text)):
        return []
    cluster_ids = _search_clusters_by_sequence(connection, letters)
    entry_ids = list(connection.scalars(_SELECT_ENTRIES_BY_CLUSTER, {"proteins": cluster_ids}))
    if len(letters) <= _MAX_FRAGMENT_LENGTH:
        entry_ids += connection.scalars(_SELECT_ENTRIES_BY_FRAGMENT, {"letters": letters})
    return entry_ids


def search_cluster_ids(connection: Connection, search_text: str) -> list[str]:
    """Return the cluster IDs for the sequence or accessions (50 largest) in `search_text`."""
    if letters := _parse_sequence(search_text):
        return _search_clusters_by_sequence(connection, letters)
    return _search_clusters_by_accession(connection, search_text)


def _parse_sequence(search_text: str) -> str | None:
    """Return the letters of a plain or FASTA sequence, or None for other `search_text`."""
    sequence = _FASTA_HEADER_PATTERN.sub("", search_text, count=1).upper()
    letters = re.sub("[^A-Z]", "", sequence)
    is_long_enough = len(letters) >= _MIN_SEQUENCE_LENGTH and letters.strip(UNKNOWN_LETTER)
    return letters if is_long_enough and _SEQUENCE_PATTERN.fullmatch(sequence) else None


def _search_clusters_by_sequence(connection: Connection, letters: str) -> list[str]:
    cluster_ids = sequence_clusters.find_cluster_ids(connection, letters)
    if cluster_ids or len(letters) > _MAX_FRAGMENT_LENGTH:
        return cluster_ids
    return list(connection.scalars(_SELECT_CLUSTERS_BY_FRAGMENT, {"letters": letters}))


def _search_clusters_by_accession(connection: Connection, search_text: str) -> list[str]:
    accessions = parse_identifiers(search_text).accessions
    return list(connection.scalars(_SELECT_CLUSTERS_BY_ACCESSION, {"accessions": accessions}))


def load_protein_names(connection: Connection, cluster_ids: list[str]) -> Sequence[RowMapping]:
    """Return the most frequent molecule, organism and accession of each of `cluster_ids`."""
    result = connection.execute(load_query("protein_names"), {"proteins": cluster_ids})
    return result.mappings().all()


def load_entry_descriptions(
    connection: Connection, entries: Iterable[dict[str, Any]]
) -> dict[str, dict[str, Any]]:
    """Return the `molecules`, `organisms` and database `links` of the rows `entries`, by name."""
    names = [row["entry"] for row in entries]
    return {
        row.entry: {
            "molecules": row.molecules,
            "organisms": row.organisms,
            "links": build_database_links(parse_pdb_id(row.entry), row.emdb_id),
        }
        for row in connection.execute(load_query("entry_descriptions"), {"entries": names})
    }


@router.get("/proteins/{protein}")
def render_protein_page(
    connection: ReadOnlyConnection, protein: TextParameter, query: Annotated[ProteinQuery, Query()]
) -> Response:
    """Render one page of the entries of `protein`, a cluster ID or a UniProt accession."""
    cluster_page = load_cluster_page(connection, protein, query)
    shown_kinds = {row["kind"] for entry in cluster_page["entries"] for row in entry["findings"]}
    other_cluster_ids = _search_clusters_by_accession(connection, protein)[1:]
    return render_page(
        "protein.html",
        protein=cluster_page,
        other_proteins=load_protein_names(connection, other_cluster_ids),
        descriptions=load_entry_descriptions(connection, cluster_page["entries"]),
        query=query,
        kinds=FINDING_KIND_NAMES,
        terms=[
            term
            for term in TERMS.values()
            if term.name in {"severity", "register", query.kind, *shown_kinds}
        ],
    )


def load_cluster_page(connection: Connection, protein: str, query: ProteinQuery) -> dict[str, Any]:
    """Return one page of the entries of `protein`, with modelled ranges and findings.

    `protein` is a cluster ID, or a UniProt accession, which selects its largest cluster.
    Ranges are inclusive positions in the cluster's longest sequence.
    """
    cluster_id = next(iter(_search_clusters_by_accession(connection, protein)), protein)
    pagination = {"limit": query.per_page, "offset": (query.page - 1) * query.per_page}
    result = connection.execute(
        load_query("protein_entries"), {"protein": cluster_id, **pagination}
    )
    cluster = dict(result.mappings().one())
    if not cluster["total"]:
        raise NotFoundError(
            f"{protein}: no such protein. No entry has this accession, or this key changed when a "
            "longer chain joined its protein: follow the link from one of its entries."
        )
    entries = {entry.pop("entry_id"): entry for entry in cluster["entries"]}
    sequences = {name for entry in entries.values() for name in entry["sequences"]}
    segments = sequence_clusters.load_aligned_segments(connection, sequences)
    for entry in entries.values():
        entry["modelled"] = sorted(
            {
                (start + offset, end + offset - 1)
                for starts, offsets in map(segments.__getitem__, entry.pop("sequences"))
                for (start, end), offset in zip(pairwise(starts), offsets, strict=False)
                if offset is not None
            }
        )
        entry["findings"] = []
    parameters = {"protein": cluster_id, "entries": list(entries), "kind": query.kind}
    for finding in map(
        dict, connection.execute(load_query("protein_page_findings"), parameters).mappings()
    ):
        entries[finding.pop("entry_id")]["findings"].append(finding)
    (names,) = load_protein_names(connection, [cluster_id])
    cluster |= {"molecule": names["molecule"], "organism": names["organism"]}
    return {"protein": cluster_id, "page": query.page, "per_page": query.per_page, **cluster}
