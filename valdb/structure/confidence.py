"""Find the pLDDT of a predicted model: in a declared metric, or in the B-factor column."""

import numpy as np

from valdb.structure.amino_acids import CA, GAMMA
from valdb.structure.arrays import FloatArray
from valdb.structure.structure import Structure

_BURIAL_RADIUS = 12.0  # Å
_MIN_LOW_PLDDT, _MIN_HIGH_PLDDT, _MIN_VERY_HIGH_PLDDT = 50, 70, 90  # AlphaFold's confidence bands
_MIN_RESIDUES_FOR_BURIAL = 50  # in a smaller model, a correlation with burial arises by chance
_MIN_TREND_FRACTION = 0.8  # of the side-chain atoms whose value differs from their CA's
_MIN_SIDE_CHAIN_ATOMS = 10
# Correlations with burial, chosen on the development half of benchmarks/plddt_detection.py.
_WEAK_CORRELATION, _MODERATE_CORRELATION, _STRONG_CORRELATION = 0.1, 0.3, 0.5


def detect_plddt(structure: Structure) -> FloatArray | None:
    """Return the (residues,) pLDDT of `structure`, 0 to 100; None if it has none.

    A ModelCIF metric is used as it is. The B-factors of a file that names a predictor are pLDDT
    unless they look refined since, and those of any other file only if they look like pLDDT.
    """
    has_ca = ~structure.missing_atoms[:, CA]
    if _is_experimental(structure) or not has_ca.any():
        return None
    model = structure.atomic_model
    if model.plddt is not None:
        metric: FloatArray = model.plddt[structure.model_atom_index.max(axis=1)]
        if _is_in_range(metric):
            return metric * _get_scale(metric)
    values = structure.b_factor[has_ca, CA]
    # valdb's exports give unscored atoms -1, and a constant is a placeholder.
    if not _is_in_range(values) or np.ptp(values) == 0 or model.b_factor.min() < 0:
        return None
    scale = _get_scale(values)
    is_plddt = (
        not _resembles_refined_b_factors(structure, scale * values)
        if model.names_predictor
        else _resembles_plddt(structure, scale * values)
    )
    return np.where(has_ca, structure.b_factor[:, CA] * scale, np.nan) if is_plddt else None


def _is_experimental(structure: Structure) -> bool:
    """Return whether `structure` has an experimental method, a resolution or a space group."""
    metadata = structure.metadata
    return (
        bool(metadata.resolution)
        or metadata.method not in (None, "THEORETICAL MODEL")
        or structure.atomic_model.space_group not in (None, "P 1")
    )


def _is_in_range(values: FloatArray) -> bool:
    """Return whether `values` has numbers, all from 0 to 100 and not all 0. NaN is ignored."""
    return bool((values > 0).any() and not ((values < 0) | (values > 100)).any())


def _get_scale(values: FloatArray) -> int:
    """Return the factor that converts `values`, from 0 to 1 or to 100, to the latter."""
    return 1 if (values > 1).any() else 100


def _resembles_refined_b_factors(structure: Structure, values: FloatArray) -> bool:
    """Return whether B-factors or error estimates have replaced pLDDT. `values` are the CAs'."""
    return _has_side_chain_trend(_compute_excess(structure), 1) or (
        bool(np.median(values) < _MIN_LOW_PLDDT)
        and _correlate_with_burial(structure, values) < -_WEAK_CORRELATION
    )


def _resembles_plddt(structure: Structure, values: FloatArray) -> bool:
    """Return whether the B-factors of `structure`, `values` for its CA atoms, behave as pLDDT.

    pLDDT is constant within a residue or decreases along the side chain, and it increases with
    burial. B-factors do the opposite.
    """
    excess, median = _compute_excess(structure), np.median(values)
    is_per_residue = not excess.any()
    # A median of 100 is from flags or placeholders; no predictor is that confident.
    # A wrong guess with only very low values would hide every finding in a low confidence note.
    if median == 100 or values.max() < _MIN_LOW_PLDDT:
        return False
    if not (is_per_residue or _has_side_chain_trend(excess, -1)):
        return False
    is_very_high = median > _MIN_VERY_HIGH_PLDDT and len(structure.xyz) > len(values)
    is_short = len(values) < _MIN_RESIDUES_FOR_BURIAL
    if is_per_residue and is_short and not is_very_high:
        return False  # indistinguishable from one refined B-factor per residue
    if np.percentile(values, 75) <= _MIN_HIGH_PLDDT:
        min_correlation = _STRONG_CORRELATION
    elif not is_per_residue:
        min_correlation = _WEAK_CORRELATION
    elif is_very_high and not is_short:  # B-factors of this size would also exceed 100
        min_correlation = -_MODERATE_CORRELATION
    else:
        min_correlation = _MODERATE_CORRELATION
    return _correlate_with_burial(structure, values) > min_correlation


def _compute_excess(structure: Structure) -> FloatArray:
    """Return (residues, slots): each atom's B-factor minus its CA's; 0 if either is missing."""
    is_present = structure.atom_index >= 0
    excess: FloatArray = structure.b_factor - structure.b_factor[:, [CA]]
    return excess * (is_present & is_present[:, [CA]])


def _has_side_chain_trend(excess: FloatArray, sign: int) -> bool:
    """Return whether the nonzero `excess` of the atoms beyond CB mostly has `sign`."""
    signs = np.sign(excess[:, GAMMA:][excess[:, GAMMA:] != 0])
    return len(signs) >= _MIN_SIDE_CHAIN_ATOMS and bool(
        np.mean(signs == sign) >= _MIN_TREND_FRACTION
    )


def _correlate_with_burial(structure: Structure, values: FloatArray) -> float:
    """Return Pearson's r of the CA atoms' `values` with their neighbor counts; 0 if undefined."""
    # Imported lazily, because the module loads Numba.
    from valdb.structure.neighbors import CoincidentAtomsError, count_neighbors

    try:
        burial = count_neighbors(structure.ca[~structure.missing_atoms[:, CA]], _BURIAL_RADIUS)
    except CoincidentAtomsError:
        return 0
    return float(np.corrcoef(values, burial)[0, 1]) if np.ptp(burial) else 0
