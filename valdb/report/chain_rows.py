"""The summary of each chain of a report, and the report's links to other databases."""

from collections import Counter
from typing import NamedTuple
from urllib.parse import quote

import numpy as np

from valdb.formats.identifiers import parse_pdb_id
from valdb.qmeanbrane.scoring import compute_mean_score
from valdb.report.model import Report
from valdb.structure.arrays import IntArray


class ChainRow(NamedTuple):
    """A chain of amino acids or nucleotides. Its findings include those of its ligands."""

    chain: str
    molecule: str | None
    organism: str | None
    uniprot: str | None
    residues: int
    errors: int | None
    warnings: int | None
    quality: float | None
    q_score: float | None
    rscc: float | None


def list_chain_rows(report: Report) -> list[ChainRow]:
    """Return a row for each polymer chain of `report`. A score is the mean over its amino acids."""
    chains, metadata = report.columns["chain"].tolist(), report.metadata
    residue_counts = Counter(chains)
    residue_counts.update(row.chain for row in report.components if row.type == "nucleotide")
    finding_counts = Counter(
        (finding.component.chain if finding.component else chains[finding.first or 0], severity)
        for finding in report.findings
        if (severity := finding.severity) != "note" and not finding.is_whole_model
    )
    positions = _group_chain_positions(report)
    return [
        ChainRow(
            chain,
            metadata.molecules.get(chain),
            metadata.organisms.get(chain),
            metadata.uniprot.get(chain),
            residue_count,
            *(
                finding_counts[chain, severity] if report.completeness.has_counts else None
                for severity in ("error", "warning")
            ),
            *(
                compute_mean_score(report.columns[score][positions.get(chain, [])])
                for score in ("quality", "q_score", "rscc")
            ),
        )
        for chain, residue_count in residue_counts.items()
    ]


def _group_chain_positions(report: Report) -> dict[str, IntArray]:
    """Return the positions of the amino acids of each chain of `report`."""
    names, index = np.unique(report.columns["chain"], return_inverse=True)
    groups = np.split(np.argsort(index, stable=True), np.cumsum(np.bincount(index)))
    return dict(zip(names.tolist(), groups, strict=False))


def list_database_links(report: Report) -> dict[str, str]:
    """Return the URL of the entry in each public database, by label."""
    metadata = report.metadata
    # A local model may be named like a PDB entry; its header then has another ID or none.
    is_pdb_id_valid = report.version or metadata.header_id == report.entry
    pdb_id = parse_pdb_id(report.entry) if is_pdb_id_valid else None
    return build_database_links(pdb_id, metadata.emdb_id)


def build_database_links(pdb_id: str | None, emdb_id: str | None) -> dict[str, str]:
    """Return the URLs of `pdb_id` and `emdb_id` in the public databases, by label."""
    links = {}
    if pdb_id:
        links["RCSB"] = f"https://www.rcsb.org/structure/{pdb_id.upper()}"
        links["PDBe"] = f"https://www.ebi.ac.uk/pdbe/entry/pdb/{pdb_id}"
    if emdb_id:
        links[emdb_id] = f"https://www.ebi.ac.uk/emdb/{quote(emdb_id, safe='')}"
    return links
