"""The trained tables of CaBLAM and Rama-Z, and their file."""

from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from valdb.structure.arrays import FloatArray, IntArray


class BackboneTables(NamedTuple):
    """The field names are the keys of `backbone_tables.npz`."""

    cablam_levels: IntArray  # uint8: density levels in `CABLAM_LAYOUT`
    cablam_percentiles: FloatArray  # (classes, LEVEL_COUNT): fraction of residues below each level
    rama_scores: FloatArray  # float32: a residue's score at each point of `RAMA_Z_LAYOUT`
    rama_calibration: FloatArray  # the mean and standard deviation of reference entries' scores


@cache
def load_backbone_tables() -> BackboneTables:
    """Return the tables that are distributed with valdb, as read-only arrays."""
    with files(__package__).joinpath("backbone_tables.npz").open("rb") as file:
        tables = BackboneTables(**np.load(file))
    for array in tables:
        array.flags.writeable = False
    return tables
