"""The records that the fit to a map and the fit to reflections both produce."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from valdb.checks.records import Finding
from valdb.structure.arrays import FloatArray
from valdb.structure.density_grid import DensityGrid


class ResidueScores(NamedTuple):
    """A score for each residue of an `AtomicModel`; NaN where the part has no evaluated atom.

    Only amino acids have a backbone (N, CA, C, O and OXT) and a side chain.
    """

    whole: FloatArray
    backbone: FloatArray
    side_chain: FloatArray


@dataclass(frozen=True, eq=False)
class DensityFit:
    """How well a model fits its experimental data."""

    grid: DensityGrid
    """The cryo-EM map around the model, or the 2mFo-DFc map."""
    resolution: float  # Å
    rscc: ResidueScores
    reasons: NDArray[np.object_]
    """For each residue of the `AtomicModel`, why it has no score, or None."""
    summary: Mapping[str, float | str | None]
    """Values for columns of the table `density_summaries`."""
    findings: Sequence[Finding] = ()
    q_score: ResidueScores | None = None
    """None for reflections."""
    difference_grid: DensityGrid | None = None
    """The mFo-DFc map, on the scale of `grid`; None for a cryo-EM map."""
    is_detwinned: bool = False
    """Whether `grid` takes part of its amplitudes from the model, and so is biased toward it."""
    is_displaced: bool = False
    """Whether the whole model lies off its density, so that no score shows a local error."""


class Suggestion(NamedTuple):
    """A change to one amino acid that fits the density better and does not clash."""

    position: int
    is_backbone: bool
    text: str
    """The fix and its gain in fit, in words, without the residue's own name."""
    gain: float
    atoms: tuple[str, ...]
    """The names of the residue's atoms that move."""
    xyz: FloatArray  # (atoms, 3), their new coordinates
    chi: tuple[float, ...] = ()
    """For another rotamer, its angles in degrees, χ1 first."""
    is_tentative: bool = False
    """Whether the density is too blurred or weak to refute the modelled conformation."""

    @property
    def is_from_density(self) -> bool:
        """False for a flip of ASN, GLN or HIS, which contacts favor and the density only allows."""
        return self.is_backbone or bool(self.chi)
