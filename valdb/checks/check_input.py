"""The two arguments of every check: the model with its features, and the scoring parameters."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from valdb.checks.experimental_data import ExperimentalData
from valdb.checks.records import CheckResult, ColumnArrays, lookup_labels
from valdb.structure.alignment import encode_sequence, mask_distinct_sequences
from valdb.structure.arrays import BoolArray, IntArray
from valdb.structure.atomic_model import AtomicModel
from valdb.structure.components import ChemicalComponent
from valdb.structure.features import (
    FEATURES,
    UNSCORED_REASONS,
    ResidueFeatures,
    assign_unscored_reasons,
    measure,
)
from valdb.structure.structure import Structure

if TYPE_CHECKING:
    from valdb.hbos.reference import HbosReference
    from valdb.qmeanbrane.parameters import QualityModel
    from valdb.stereochemistry.contours import Contours

# Chen & He (2018), section 2. Above these sequence identities, a chain is a copy of an earlier
# chain of its entry, or is redundant with an earlier chain of an HBOS reference.
MAX_DISTINCT_CHAIN_IDENTITY = 0.95
MAX_REFERENCE_CHAIN_IDENTITY = 0.90

RESIDUE_ID_COLUMNS = ("chain", "number", "insertion", "residue")


@dataclass(frozen=True, eq=False)
class ChainSequences:
    """The sequences of a model's chains, and which chains are not copies of an earlier one."""

    sequences: tuple[str, ...]
    is_distinct: BoolArray  # (chains,)

    @classmethod
    def from_structure(cls, structure: Structure) -> Self:
        sequences = structure.sequences
        return cls(sequences, mask_distinct_sequences(sequences, MAX_DISTINCT_CHAIN_IDENTITY))

    @property
    def residue_chain_index(self) -> IntArray:
        """The chain index of each residue."""
        return np.repeat(np.arange(len(self.sequences)), list(map(len, self.sequences)))

    def build_selection_masks(self) -> dict[str, BoolArray]:
        """Return a chain mask for each value of a dataset's `chains` option."""
        index = np.arange(len(self.sequences))
        return {"all": index >= 0, "distinct": self.is_distinct, "first": index == 0}


@dataclass(frozen=True, eq=False)
class CheckInput:
    """One model, as every check receives it."""

    columns: ColumnArrays
    """The identifiers and features of the amino-acid residues."""
    chains: ChainSequences
    load_structure: Callable[[], Structure]
    """Called on first use, so that a stored file is parsed only if a check needs its atoms."""
    experimental_data: ExperimentalData | None = None
    """The map or reflection file that the model was built from, if available."""

    @classmethod
    def from_structure(cls, structure: Structure) -> Self:
        """Compute the features and the distinct chains of `structure`."""
        features = measure(structure)
        values = np.full((len(FEATURES), len(structure)), np.nan, np.float32)
        values[:, features.residue] = features.values.T
        columns = {
            **build_residue_id_columns(structure),
            **{feature.name: column for feature, column in zip(FEATURES, values, strict=True)},
            "unscored_reason": lookup_labels(UNSCORED_REASONS, assign_unscored_reasons(structure)),
            "has_alternates": structure.has_alternates.astype(np.float32),
        }
        return cls(columns, ChainSequences.from_structure(structure), lambda: structure)

    def __len__(self) -> int:
        return len(self.columns["number"])

    @cached_property
    def structure(self) -> Structure:
        """The amino-acid residues."""
        return self.load_structure()

    @property
    def atomic_model(self) -> AtomicModel:
        """Every atom of the model, with altlocs, links, cell and space group."""
        return self.structure.atomic_model

    @cached_property
    def features(self) -> ResidueFeatures:
        return extract_features(self.columns, self.chains)


@dataclass(frozen=True)
class CheckSettings:
    """The parameter sets that the checks score with."""

    reference: "HbosReference"
    model: "QualityModel"
    membrane_class: str | None
    """Overrides the membrane classification, unless None."""
    contours: "Contours"
    restraints: Mapping[str, ChemicalComponent] = field(default_factory=dict)
    """Dictionary entries that override the CCD's, by residue name."""


def run_reading_check(check_input: CheckInput, settings: CheckSettings) -> CheckResult:
    """Return the columns of `check_input` as a result, so that they are stored with a version."""
    return CheckResult(check_input.columns)


def build_residue_id_columns(structure: Structure) -> ColumnArrays:
    """Return the `RESIDUE_ID_COLUMNS` of `structure`."""
    identifiers = structure.residue_chain_name, structure.number, structure.insertion
    return dict(zip(RESIDUE_ID_COLUMNS, (*identifiers, structure.residue_name), strict=True))


def extract_features(columns: ColumnArrays, chains: ChainSequences) -> ResidueFeatures:
    """Return the features in `columns`, for the residues that have them."""
    residue = np.flatnonzero(~np.isnan(columns["phi"]))
    values = np.column_stack([columns[feature.name][residue] for feature in FEATURES])
    return ResidueFeatures(residue, encode_sequence("".join(chains.sequences))[residue], values)
