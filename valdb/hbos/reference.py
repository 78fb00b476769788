"""Reference histograms: how common each value of each feature is, for each residue type."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from pathlib import Path

import numpy as np

from valdb.errors import ValdbError
from valdb.runtime.output import open_output
from valdb.structure.amino_acids import RESIDUE_TYPES
from valdb.structure.arrays import FloatArray, IntArray
from valdb.structure.features import FEATURES, SCORED_TYPES, ResidueFeatures

# With fewer residues, a single observation raises a bin far above `scoring.MIN_DENSITY`.
MIN_RESIDUES_PER_TYPE = 2000

BIN_COUNT = max(feature.bins for feature in FEATURES) + 1
"""Includes an overflow bin. The density is zero beyond each feature's last bin."""
HISTOGRAM_SHAPE = (len(RESIDUE_TYPES), len(FEATURES), BIN_COUNT)

_BIN_WIDTHS = np.array([feature.bin_width for feature in FEATURES])


@dataclass(frozen=True, eq=False)
class HbosReference:
    """A named set of histograms, one per residue type and feature."""

    name: str
    description: str
    density: FloatArray  # HISTOGRAM_SHAPE; each histogram is divided by its peak
    id: int | None = None  # primary key in `hbos_references`, if loaded from an archive

    def lookup_density(self, features: ResidueFeatures) -> FloatArray:
        """Return the peak-normalized density of each value in `features`, with shape (rows, 5)."""
        return self.density.take(_compute_bin_indices(features))

    @cached_property
    def modal_values(self) -> FloatArray:
        """The centre of the highest bin of each histogram, with shape (types, 5)."""
        centers: FloatArray = (self.density.argmax(axis=2) + 0.5) * _BIN_WIDTHS
        return centers

    def save(self, path: Path, *, force: bool = False) -> None:
        """Write the reference to the .npz file `path`; `force` overwrites an existing file."""
        with open_output(path, ["npz"], compress=False, force=force) as file:
            np.savez_compressed(
                file, name=self.name, description=self.description, density=self.density
            )


@cache
def shipped_reference() -> HbosReference:
    """Return the HBOS reference that is distributed with valdb."""
    with files("valdb.hbos").joinpath("reference.npz").open("rb") as file, np.load(file) as arrays:
        return HbosReference(str(arrays["name"]), str(arrays["description"]), arrays["density"])


def build_hbos_reference(
    name: str, source: str, chains: Iterable[ResidueFeatures]
) -> HbosReference:
    """Return a reference with the histograms of the features of `chains`.

    Histograms are not smoothed, as in Chen & He (2018). `source` names the data in the
    description, and in the `ValdbError` raised if a residue type has too few residues.
    """
    counts = np.zeros(HISTOGRAM_SHAPE, np.int64)
    chain_count = 0
    for features in chains:
        np.add.at(counts.reshape(-1), _compute_bin_indices(features), 1)
        chain_count += 1
    residue_counts = counts[:, 0].sum(axis=1)
    rarest_type = SCORED_TYPES[residue_counts[SCORED_TYPES].argmin()]
    if residue_counts[rarest_type] < MIN_RESIDUES_PER_TYPE:
        raise ValdbError(
            f"{source}: only {residue_counts[rarest_type]:,} {RESIDUE_TYPES[rarest_type]} "
            f"residues; a reference needs {MIN_RESIDUES_PER_TYPE:,} of each type. "
            "Ingest more entries, or widen the dataset."
        )
    counts[..., -1] = 0
    description = f"{residue_counts.sum():,} residues of {chain_count:,} chains in {source}"
    return HbosReference(
        name, description, counts / np.maximum(counts.max(axis=2, keepdims=True), 1)
    )


def _compute_bin_indices(features: ResidueFeatures) -> IntArray:
    """Return flat indices into an array of `HISTOGRAM_SHAPE`, with shape (rows, 5)."""
    bins = np.minimum(features.values / _BIN_WIDTHS, BIN_COUNT - 1).astype(np.intp)
    histogram = features.residue_type.astype(np.intp)[:, None] * len(FEATURES)
    flat_indices: IntArray = (histogram + np.arange(len(FEATURES))) * BIN_COUNT + bins
    return flat_indices
