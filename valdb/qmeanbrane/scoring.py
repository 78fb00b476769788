"""Per-residue quality scores of a structure, its interfaces and its low-quality segments."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from valdb.checks.declarations import LOW_QUALITY_THRESHOLD
from valdb.errors import ValdbError
from valdb.membrane import Membrane
from valdb.membrane.classification import MIN_ASSESSED_RESIDUES
from valdb.qmeanbrane.dimensions import TERM_NAMES
from valdb.qmeanbrane.parameters import QualityModel
from valdb.stereochemistry.topology import D_AMINO_ACIDS, mask_modified_residues
from valdb.structure.amino_acids import CB, GAMMA, HAS_ATOM, UNK
from valdb.structure.arrays import BoolArray, FloatArray
from valdb.structure.structure import Structure

UNKNOWN_RESIDUE_REASON = "unknown amino acid"
NO_BACKBONE_REASON = "N, CA or C is missing"
NO_SIDE_CHAINS_REASON = "its chain has no side chains"
D_AMINO_ACID_REASON = "D-amino acid, or in a chain of them"
SHORT_PEPTIDE_REASON = "a lone peptide of under 5 residues"
_MIN_SCORED_RESIDUES = 5
_MIN_SIDE_CHAIN_FRACTION = 0.25  # below this, a chain is treated as backbone-only
MIN_SEGMENT_RESIDUES = 3


class Interface(NamedTuple):
    """Two chains of an assembly that are in contact. A later copy of chain A is A-2, A-3, ..."""

    chain: str
    partner_chain: str
    area: float  # Å² of accessible area that both chains together lose
    residue_count: int  # of both chains
    quality: float | None  # predicted lDDT of the distances between the chains


@dataclass(frozen=True, eq=False)
class QualityScores:
    """The result of `score`: float32 arrays by deposited residue, NaN where there is no value.

    The terms are unsmoothed. The four potentials are log odds; lower is better. A term can be NaN
    in a scored residue, such as `torsion` at a chain terminus.
    """

    all_atom: FloatArray
    cbeta: FloatArray
    solvation: FloatArray
    torsion: FloatArray
    exposure: FloatArray  # relative accessible area
    docking_penalty: FloatArray  # log odds that `score` has lost, equal throughout a chain
    score: FloatArray  # predicted lDDT, from 0 to 1
    reason: NDArray[np.object_]  # why `score` is NaN; None for a scored residue
    model: str  # `QualityModel.name`
    interfaces: tuple[Interface, ...]


def score(structure: Structure, membrane: Membrane, model: QualityModel) -> QualityScores:
    """Predict the lDDT of each residue of `structure` (after Studer et al. 2014).

    Args:
        structure: The deposited structure, with coordinates in Å.
        membrane: The result of `valdb.membrane.locate(structure)`.
        model: The result of `load_model`.

    Returns:
        `QualityScores` with (residues,) arrays: the five terms, the predicted lDDT from 0 to 1,
        and the reason for each residue that has no score. It also lists the interfaces.
    """
    values = np.full((len(TERM_NAMES) + 2, len(structure)), np.nan, np.float32)
    reason = np.full(len(structure), None, object)
    interfaces: list[Interface] = []
    for embedding in membrane.assemblies if len(structure) else ():
        is_in_assembly = np.isin(structure.chain, embedding.oligomer.new_chains)
        # A peptide cannot span a bilayer. A longer assembly needs a membrane class to be scored.
        if embedding.reason and len(embedding.oligomer.deposited_residues) >= MIN_ASSESSED_RESIDUES:
            reason[is_in_assembly] = embedding.reason
            continue
        if len(embedding.oligomer.deposited_residues) < _MIN_SCORED_RESIDUES:
            reason[is_in_assembly] = SHORT_PEPTIDE_REASON
            continue
        try:
            # Deferred: this module imports Numba, which loading a model does not need.
            from valdb.qmeanbrane.prediction import score_assembly

            rows, assembly_values, interface_rows = score_assembly(embedding, model)
            values[:, rows] = assembly_values.T
            interfaces += map(Interface._make, interface_rows)
        except ValdbError as error:
            reason[is_in_assembly] = str(error)
    is_scored = np.isfinite(values[-1])
    for message, is_excluded in (
        (NO_BACKBONE_REASON, structure.lacks_backbone),
        (UNKNOWN_RESIDUE_REASON, structure.residue_type == UNK),
        (NO_SIDE_CHAINS_REASON, _is_in_backbone_only_chain(structure)),
        (D_AMINO_ACID_REASON, _mask_d_residues(structure)),
    ):
        values[:, is_scored & is_excluded] = np.nan
        reason[is_scored & is_excluded] = message
    all_atom, cbeta, solvation, torsion, exposure, docking_penalty, predicted = values
    return QualityScores(
        all_atom,
        cbeta,
        solvation,
        torsion,
        exposure,
        docking_penalty,
        predicted,
        reason,
        model.name,
        tuple(interfaces),
    )


def find_low_quality_segments(
    scores: FloatArray,
    segment_index: NDArray[Any],
    threshold: float = LOW_QUALITY_THRESHOLD,
    docking_penalty: FloatArray | float = 0,
) -> list[tuple[int, int, float]]:
    """Return (first row, last row, mean) of each run of `scores` below `threshold`.

    A run has at least `MIN_SEGMENT_RESIDUES` residues and one value of `segment_index`.
    `docking_penalty` locates no error, so it lowers the threshold as it has lowered the scores.
    """
    is_low = scores < threshold / (threshold + (1 - threshold) * np.exp(docking_penalty))
    is_continued = is_low[1:] & is_low[:-1] & (segment_index[1:] == segment_index[:-1])
    firsts = np.flatnonzero(is_low & np.r_[True, ~is_continued]).tolist()
    lasts = np.flatnonzero(is_low & np.r_[~is_continued, True]).tolist()
    return [
        (first, last, float(scores[first : last + 1].mean(dtype=float)))
        for first, last in zip(firsts, lasts, strict=True)
        if last - first + 1 >= MIN_SEGMENT_RESIDUES
    ]


def compute_mean_score(scores: FloatArray) -> float | None:
    """Return the mean of the non-NaN `scores` to six decimals, or None if there are none."""
    scored = scores[~np.isnan(scores)]
    return round(float(scored.mean(dtype=float)), 6) if len(scored) else None


def _mask_d_residues(structure: Structure) -> BoolArray:
    """Return a mask of D-amino acids, and of all residues in chains where they are the majority.

    The potentials are fitted to L-amino acids.
    """
    is_d = mask_modified_residues(structure, D_AMINO_ACIDS)
    is_chiral = HAS_ATOM[structure.residue_type, CB]
    is_d_chain = 2 * np.bincount(structure.chain, is_d) > np.bincount(structure.chain, is_chiral)
    is_excluded: BoolArray = is_d | is_d_chain[structure.chain]
    return is_excluded


def _is_in_backbone_only_chain(structure: Structure) -> BoolArray:
    """Return a mask of residues in backbone-only or polyalanine chains, which training excludes."""
    present = np.bincount(structure.chain, structure.atom_index[:, GAMMA] >= 0)
    expected = np.bincount(structure.chain, HAS_ATOM[structure.residue_type, GAMMA])
    is_trace: BoolArray = (present < np.maximum(_MIN_SIDE_CHAIN_FRACTION * expected, 1))[
        structure.chain
    ]
    return is_trace
