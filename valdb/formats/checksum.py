"""The remarks that identify a coordinate file as an export of valdb: checksum and scores."""

import math
import re

import gemmi

from valdb.runtime.output import CHECKSUM_LINE_PATTERN, compute_checksum

SCORES_REMARK = "B-factors hold"
MAX_EXPORTED_SCORE_ERROR = 0.5  # of 100; rounding the coordinates changes a score slightly

_END_OF_REMARKS_PATTERN = (
    r"(?m)^(?=DBREF|SEQRES|HET|HELIX|SHEET|SSBOND|LINK|CISPEP|CRYST1|MODEL|ATOM)"
)


def insert_remark(text: str, remark: str) -> str:
    """Return the PDB-format `text` with `remark` as its last REMARK record."""
    return re.sub(_END_OF_REMARKS_PATTERN, f"REMARK 999 {remark}\n", text, count=1)


def add_checksum(text: str, *, mmcif: bool) -> bytes:
    """Return `text`, encoded, with a checksum line that lets a later export replace the file."""
    text = CHECKSUM_LINE_PATTERN.sub("", text)  # an export of an export inherits its remarks
    remark = f"valdb checksum {compute_checksum(text)}"
    # Some programs detect mmCIF by its first line, so the checksum goes last.
    return (f"{text}# {remark}\n" if mmcif else insert_remark(text, remark)).encode()


def has_scores_remark(text: str) -> bool:
    """Return whether the header of `text` has the remark that `export bfactor` writes."""
    header = text[: text.find("\nATOM")]
    return f"\n# {SCORES_REMARK}" in f"\n{header}" or f"REMARK 999 {SCORES_REMARK}" in header


def insert_scores_comment(text: str) -> str:
    """Return the mmCIF `text` with a second line that marks its B-factors as valdb's scores."""
    return text.replace("\n", f"\n# {SCORES_REMARK} scores from an earlier export.\n", 1)


def has_scores_in_modelcif_b_factors(block: gemmi.cif.Block) -> bool:
    """Return whether `block` is valdb's ModelCIF, with one of its local metrics as B-factors.

    Unlike the remark, this survives a program that drops comments.
    """
    if "valdb" not in block.find_values("_software.name"):
        return False
    labels = ["label_asym_id", "label_seq_id"]
    b_factors = {
        (row[0], row[1]): gemmi.cif.as_number(row[2])
        for row in block.find("_atom_site.", [*labels, "B_iso_or_equiv"])
    }
    is_match: dict[str, bool] = {}
    for row in block.find("_ma_qa_metric_local.", [*labels, "metric_id", "metric_value"]):
        difference = b_factors.get((row[0], row[1]), math.nan) - 100 * gemmi.cif.as_number(row[3])
        is_match[row[2]] = is_match.get(row[2], True) and abs(difference) < MAX_EXPORTED_SCORE_ERROR
    return any(is_match.values())
