"""The causes of HBOS anomalies: rare feature values, or a scaled or mirrored model."""

from collections.abc import Sequence

import numpy as np

from valdb.checks.declarations import ANOMALY_CUTOFF
from valdb.checks.records import ColumnArrays, Finding
from valdb.hbos.reference import HbosReference
from valdb.hbos.scoring import score
from valdb.structure.amino_acids import RESIDUE_TYPES
from valdb.structure.arrays import IntArray
from valdb.structure.features import FEATURES, FeatureDefinition, ResidueFeatures

MIN_SIGNIFICANT_TERM = 2.0  # the term of a value 100 times rarer than the modal value

_IS_ANGLE = np.array([feature.unit == "°" for feature in FEATURES])


def describe_anomaly_causes(
    columns: ColumnArrays, positions: IntArray, reference: HbosReference
) -> list[str]:
    """Return a message for each of `positions`: its rare and modal values, rarest first."""
    values = np.column_stack([columns[feature.name][positions] for feature in FEATURES]).tolist()
    terms = np.column_stack([columns[feature.term][positions] for feature in FEATURES])
    rarest_first = np.argsort(-terms, kind="stable").tolist()
    significant_counts = np.maximum((terms >= MIN_SIGNIFICANT_TERM).sum(axis=1), 1).tolist()
    modal_values = reference.modal_values[
        list(map(RESIDUE_TYPES.index, columns["residue"][positions]))
    ].tolist()
    has_alternates = (columns["has_alternates"][positions] == 1).tolist()
    rows = zip(values, modal_values, rarest_first, significant_counts, has_alternates, strict=True)
    return [
        ("one of several conformers: " if is_alternate else "")
        + ". ".join(
            _describe_feature(FEATURES[i], value_row[i], modal_row[i]) for i in order[:count]
        )
        for value_row, modal_row, order, count, is_alternate in rows
    ]


def _describe_feature(feature: FeatureDefinition, value: float, modal_value: float) -> str:
    """Format `value` and `modal_value` of `feature`, with angles from −180° to 180° as in Coot."""
    modal_value += 1e-9  # so that a bin centre such as 3.775 rounds up
    if feature.unit == "°":
        value, modal_value = (angle - 360 * (angle > 180) for angle in (value, modal_value))
        return f"{feature.words} at {value:z.0f}°; usually {modal_value:z.0f}".replace("-", "−")
    return f"{feature.words} at {value:.2f} {feature.unit}; usually {modal_value:.2f}"


def find_global_error_kinds(findings: Sequence[Finding]) -> set[str]:
    """Return the kinds of whole-model `findings` that alter the features of every residue."""
    return {finding.kind for finding in findings if finding.is_whole_model} & {"scale", "chirality"}


def find_explained_anomalies(
    findings: Sequence[Finding],
    columns: ColumnArrays,
    reference: HbosReference,
    scale: float | None,
    cutoff: float = ANOMALY_CUTOFF,
) -> set[int]:
    """Return the positions of anomalies that vanish once scale and chirality are corrected."""
    if not (error_kinds := find_global_error_kinds(findings)):
        return set()
    positions = np.array([finding.first for finding in findings if finding.kind == "hbos"], int)
    values = np.column_stack([columns[feature.name][positions] for feature in FEATURES])
    if "scale" in error_kinds and scale:
        values[:, ~_IS_ANGLE] /= scale
    if "chirality" in error_kinds:
        values[:, _IS_ANGLE] = (360 - values[:, _IS_ANGLE]) % 360
    residue_types = np.array(list(map(RESIDUE_TYPES.index, columns["residue"][positions])), int)
    scores = score(ResidueFeatures(positions, residue_types, values), reference)
    return set(positions[scores.total <= cutoff].tolist())
