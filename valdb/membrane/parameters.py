"""Fitted parameters for membrane screening, classification and calibration."""

import json
from dataclasses import asdict, dataclass
from functools import cache
from importlib.resources import files

import numpy as np

from valdb.structure.arrays import FloatArray


@dataclass(frozen=True, eq=False)
class MembraneParameters:
    """The arrays of parameters.json. A first axis of length 2 is (helical, barrel)."""

    screen: FloatArray  # (2, types, 3): see screening.iter_patch_scores
    verdict: FloatArray  # (2, features): logistic weights for compute_slab_features
    transfer: FloatArray  # (groups, 3): see refinement.build_transfer_profiles
    priors: FloatArray  # (2, 4, 3): see refinement.SlabCalibration.compute_restraints
    thinnest: FloatArray  # (2,) Å: minimum width; a poor model's polar surface would give less

    def to_json(self, trained_on: dict[str, int]) -> str:
        """Return the text of parameters.json, with the training set sizes `trained_on`."""
        fields = {name: array.round(5).tolist() for name, array in asdict(self).items()}
        lines = (
            f' "{k}": {json.dumps(v)}' for k, v in {"trained_on": trained_on, **fields}.items()
        )
        return "{\n" + ",\n".join(lines) + "\n}\n"


@cache
def load_membrane_parameters() -> MembraneParameters:
    """Load the packaged parameters.json, which training/fit_membrane.py writes."""
    fields = json.loads(files("valdb.membrane").joinpath("parameters.json").read_bytes())
    del fields["trained_on"]
    return MembraneParameters(**{name: np.array(values) for name, values in fields.items()})
