"""Writes the shipped HBOS reference in the CSV layout of Chen & He's tables."""

import io

import numpy as np

from valdb import hbos
from valdb.structure.features import SCORED_TYPES


def write_reference_tables(directory, edit=str):
    """Write one CSV per feature, with `edit` applied to its text, and return `directory`."""
    for index, name in enumerate(["Block", "SC", "Phi", "Psi", "Chi1"]):
        feature = hbos.FEATURES[index]
        bin_centers = (np.arange(feature.bins) + 0.5) * feature.bin_width
        densities = hbos.shipped_reference().density[SCORED_TYPES, index, : feature.bins]
        np.savetxt(text := io.StringIO(), np.column_stack([bin_centers, densities.T]), "%f", ",")
        (directory / f"{name}.csv").write_text(edit(text.getvalue()))
    return directory
