"""Read the pLDDT that a file declares: as a ModelCIF metric, or by naming its predictor."""

import re

import gemmi
import numpy as np

from valdb.structure.arrays import FloatArray

ResidueMetric = dict[tuple[str, str], float]
"""Values by `label_asym_id` and `label_seq_id`."""

# These programs write pLDDT in the B-factor column.
_PREDICTOR_PATTERN = re.compile(
    r"\b(?:(?:ALPHA|COLAB|ESM|OMEGA|OPEN)FOLD|(?:BOLTZ|CHAI)(?![A-Z])|PROTENIX)", re.IGNORECASE
)
# Other records name a predictor as the source of a starting model, or in a citation.
_PDB_SOURCE_PATTERN = re.compile(r"\n(?:HEADER|TITLE).*")
_MMCIF_SOURCE_TAGS = ("_software.name", "_struct.title", "_ma_model_list.model_group_name")


def has_predictor_title(header: str) -> bool:
    """Return whether the title in `header` names a program that writes pLDDT."""
    return any(map(_PREDICTOR_PATTERN.search, _PDB_SOURCE_PATTERN.findall(f"\n{header}")))


def has_predictor_item(block: gemmi.cif.Block) -> bool:
    """Return whether `block` defines a pLDDT metric, or names a program that writes pLDDT."""
    texts = (text for tag in _MMCIF_SOURCE_TAGS for text in block.find_values(tag))
    return bool(_find_plddt_metric_ids(block)) or any(map(_PREDICTOR_PATTERN.search, texts))


def parse_plddt_metric(block: gemmi.cif.Block) -> ResidueMetric:
    """Return the local pLDDT metric of the first model in `block`; empty if there is none."""
    metric_ids = _find_plddt_metric_ids(block)
    tags = ["label_asym_id", "label_seq_id", "metric_id", "metric_value"]
    values: ResidueMetric = {}
    for row in block.find("_ma_qa_metric_local.", tags) if metric_ids else ():
        if row.str(2) in metric_ids:
            values.setdefault((row.str(0), row.str(1)), gemmi.cif.as_number(row[3]))
    return values


def assign_metric_to_atoms(model: gemmi.Structure, metric: ResidueMetric) -> FloatArray:
    """Return the (atoms,) values of `metric` in `model`; NaN for a residue that has none."""
    residues = [residue for chain in model[0] for residue in chain]
    values = [
        metric.get((residue.subchain, str(residue.label_seq)), np.nan) for residue in residues
    ]
    return np.repeat(values, list(map(len, residues)))


def _find_plddt_metric_ids(block: gemmi.cif.Block) -> set[str]:
    """Return the IDs of the metrics of type pLDDT, and of those that are named exactly so."""
    return {
        row.str(0)
        for tag, pattern in (("type", "plddt.*"), ("name", "plddt"))
        for row in block.find("_ma_qa_metric.", ["id", tag])
        if re.fullmatch(pattern, row.str(1).lower())
    }
