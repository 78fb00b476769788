"""Classification of an assembly as helical, barrel or none, from its candidate bilayers."""

from dataclasses import replace

import numpy as np

from valdb.membrane.bilayer import BilayerPlacement
from valdb.membrane.oligomers import Oligomer
from valdb.membrane.parameters import MembraneParameters
from valdb.structure.amino_acids import GAMMA, HAS_ATOM, RESIDUE_TYPES, UNK

MEMBRANE_CLASSES = HELICAL, BARREL, NO_MEMBRANE = ("helical", "barrel", "none")
TRANSMEMBRANE_CLASSES = (HELICAL, BARREL)
"""Class names, indexed by `class_index`."""
_POSITIVE_RESIDUE_TYPES = (RESIDUE_TYPES.index("ARG"), RESIDUE_TYPES.index("LYS"))
_FACE_DEPTH_RANGE = (-12.0, 4.0)  # Å of depth
EARLY_STOP_LOG_ODDS = 3.0  # log odds at which the search stops
# A long chain that is one straight helix exposes the hydrophobic core of a soluble sequence. Such
# models reach log odds of 4.6, and most single transmembrane helices exceed 5.
MIN_ROD_LOG_ODDS = 5.0
_MIN_ROD_RESIDUES = 80  # subunits of respiratory complexes are rods of up to 75
_MIN_ROD_RISE = 1.2  # Å from end to end, per residue; 1.5 in a straight helix
CA_CA_DISTANCE = 3.8  # Å
MIN_BONDED_CA_FRACTION = 0.25  # of consecutive CA pairs, at about CA_CA_DISTANCE
MIN_ASSESSED_RESIDUES = 20  # one helix across a bilayer
MIN_SIDE_CHAIN_FRACTION = 0.25  # of side chains, modeled beyond CB


def find_skip_reason(oligomer: Oligomer) -> str | None:
    """Return the reason why the surface of `oligomer` cannot be assessed, or None."""
    structure, rows = oligomer.deposited, oligomer.deposited_residues
    types = structure.residue_type[rows]
    expected_count = np.count_nonzero(HAS_ATOM[types, GAMMA] | (types == UNK))
    if len(rows) < MIN_ASSESSED_RESIDUES:
        return f"too few residues to judge: {len(rows)}, and it takes {MIN_ASSESSED_RESIDUES}."
    if (
        np.count_nonzero(structure.atom_index[rows, GAMMA] >= 0)
        < MIN_SIDE_CHAIN_FRACTION * expected_count
    ):
        return "too few side chains to judge: the model is mostly CA atoms or backbone."
    ca_distances = np.linalg.norm(np.diff(structure.ca[rows], axis=0), axis=1)
    if np.mean(np.abs(ca_distances - CA_CA_DISTANCE) < 1) < MIN_BONDED_CA_FRACTION:
        return "its CA atoms are not spaced as in a chain. Check that the coordinates are in Å."
    return None


def classify_oligomer(
    oligomer: Oligomer, forced_class: str | None, parameters: MembraneParameters
) -> tuple[str, BilayerPlacement | None]:
    """Return the membrane class and bilayer placement of `oligomer`.

    Select the first candidate above `EARLY_STOP_LOG_ODDS`, or else the most probable one if its log
    odds are positive. A rod needs `MIN_ROD_LOG_ODDS`. With `forced_class`, a candidate is always
    selected.
    """
    # Deferred: these modules import Numba, which a soluble structure does not need.
    from valdb.membrane.refinement import SlabCalibration
    from valdb.membrane.search import iter_slab_candidates
    from valdb.membrane.slab_features import compute_slab_features, infer_class_index

    best_log_odds = -np.inf
    min_log_odds = MIN_ROD_LOG_ODDS if _is_rod(oligomer) and not forced_class else 0
    barrel = oligomer.backbone_shape if forced_class == BARREL else None
    for candidate in iter_slab_candidates(oligomer.structure, oligomer.surface, barrel):
        class_index = (
            TRANSMEMBRANE_CLASSES.index(forced_class)
            if forced_class
            else infer_class_index(candidate, oligomer.backbone_shape)
        )
        log_odds = parameters.verdict[class_index] @ compute_slab_features(
            candidate, oligomer, class_index
        )
        if log_odds > best_log_odds:
            best_log_odds, best_candidate, best_class_index = log_odds, candidate, class_index
        if log_odds > max(EARLY_STOP_LOG_ODDS, min_log_odds):
            break
    if best_log_odds <= min_log_odds and not forced_class:
        return NO_MEMBRANE, None
    placement = SlabCalibration(best_candidate, oligomer, best_class_index).compute_placement(
        parameters
    )
    membrane_class = TRANSMEMBRANE_CLASSES[best_class_index]
    return membrane_class, _orient_normal_outward(placement, oligomer, membrane_class)


def _is_rod(oligomer: Oligomer) -> bool:
    """Return whether `oligomer` is about as long as one straight helix of all its residues."""
    ca = oligomer.backbone_shape.ca
    length = float(np.linalg.norm(ca[-1] - ca[0]))
    return len(ca) >= _MIN_ROD_RESIDUES and length > _MIN_ROD_RISE * len(ca)


def _orient_normal_outward(
    placement: BilayerPlacement, oligomer: Oligomer, membrane_class: str
) -> BilayerPlacement:
    """Return `placement` with its normal pointing to the outer side of the membrane.

    Lys and Arg are enriched at the inner face of a helical protein and the outer face of a barrel.
    """
    basic_ca = oligomer.backbone_shape.ca[
        np.isin(oligomer.structure.residue_type, _POSITIVE_RESIDUE_TYPES)
    ]
    depth = placement.compute_depth(basic_ca)
    interface_ca = basic_ca[(depth > _FACE_DEPTH_RANGE[0]) & (depth < _FACE_DEPTH_RANGE[1])]
    is_majority_above = np.sign(placement.compute_height(interface_ca)).sum() > 0
    if is_majority_above == (membrane_class == BARREL):
        return placement
    return replace(placement, normal=-placement.normal)
