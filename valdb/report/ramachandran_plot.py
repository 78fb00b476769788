"""The data of a Ramachandran plot: each residue's φ, ψ and torsion class, and the contours."""

from functools import lru_cache
from typing import Any

import numpy as np

from valdb.report.page_encoding import encode_fixed_point
from valdb.stereochemistry.contour_lookup import lookup_percentiles
from valdb.stereochemistry.contours import Contours
from valdb.stereochemistry.covalent_geometry import evaluate_chirality
from valdb.stereochemistry.torsions import (
    MIN_FAVORED_PERCENTILE,
    RAMACHANDRAN_CLASSES,
    Torsions,
    compute_backbone_torsions,
)
from valdb.structure.structure import Structure

_GRID_ANGLES = np.linspace(-180, 180, 73)  # degrees
_PERCENTILE_RANGE = (2e-4, 0.05)  # includes every contour level; clipping shrinks the page


def build_ramachandran_plot(structure: Structure, contours: Contours | None) -> dict[str, Any]:
    """Return the data of ramachandran.js. A D-amino acid has the angles of its mirror image."""
    torsions = compute_backbone_torsions(structure, evaluate_chirality(structure).is_d_amino_acid)
    return {
        "residues": {
            "torsion_class": torsions.torsion_class.tolist(),
            "phi": encode_fixed_point(torsions.angles[:, 0], 1),
            "psi": encode_fixed_point(torsions.angles[:, 1], 1),
        },
        "classes": [
            {
                "name": torsion_class.name,
                "levels": [torsion_class.outlier_fraction, MIN_FAVORED_PERCENTILE],
                "grid": contours and _sample_contours(contours, index),
            }
            for index, torsion_class in enumerate(RAMACHANDRAN_CLASSES)
        ],
    }


@lru_cache(maxsize=4 * len(RAMACHANDRAN_CLASSES))
def _sample_contours(contours: Contours, class_index: int) -> dict[str, Any]:
    """Return the encoded log10 of the percentile at `_GRID_ANGLES`, with φ varying fastest."""
    angles = np.stack(np.meshgrid(_GRID_ANGLES, _GRID_ANGLES), axis=-1).reshape(-1, 2)
    percentiles = lookup_percentiles(contours, Torsions(np.full(len(angles), class_index), angles))
    return encode_fixed_point(np.log10(percentiles.clip(*_PERCENTILE_RANGE)), 1)
