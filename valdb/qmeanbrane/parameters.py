"""The trained parameters of the quality model, and their validated .npz file format.

The field names of the parameter records are the keys of that file.
"""

import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from valdb.checks.declarations import QUALITY_METHOD_VERSION
from valdb.errors import ValdbError, prefix_errors
from valdb.qmeanbrane import dimensions
from valdb.structure.amino_acids import SLOT_COUNT
from valdb.structure.arrays import FloatArray, IntArray

MAX_PARAMETER_FILE_BYTES = 100_000_000  # compressed or uncompressed

_Weights = TypeVar("_Weights")


class Potentials(NamedTuple):
    """Statistical potentials, indexed by atom or residue type and by the bin of an observation."""

    all_atom: NDArray[np.int8]  # in PAIR_SCORE_UNIT
    cbeta: NDArray[np.int8]
    solvation: FloatArray  # weights of the counts around a site, by rotamer type
    background: FloatArray  # the log frequency of each amino acid
    torsion: FloatArray  # two reference states: uniform angles, and all residue types (paper)
    torsion_groups: IntArray
    crowding: FloatArray  # the solvation potential of Studer et al. (2014)
    backbone: FloatArray  # rarity of each φ/ψ bin
    rotamer: FloatArray  # rarity of each χ1/χ2 bin


class RotamerLibrary(NamedTuple):
    """The common conformations and the ideal distances of each amino acid."""

    rotamers: FloatArray  # (types, rotamers, slots, 3), Å from CA in the backbone's frame
    rotamer_cost: FloatArray  # −ln of each rotamer's frequency, or NO_ROTAMER
    rigid_distance: FloatArray  # (types, slots, slots) across a bond or an angle, Å; otherwise 0


class NetworkWeights(NamedTuple):
    """The input normalization and the layer weights of the quality network."""

    centre: FloatArray  # (inputs,)
    spread: FloatArray
    first: FloatArray
    second: FloatArray
    own: FloatArray  # `own` to `update` hold one matrix per block
    other: FloatArray
    edge: FloatArray
    hidden: FloatArray
    update: FloatArray
    last: FloatArray


class ProfileWeights(NamedTuple):
    """The layer weights of the network that predicts the rotamer types of a site."""

    site_first: FloatArray
    site_second: FloatArray
    site_last: FloatArray


class InterfaceWeights(NamedTuple):
    """The layer weights of the network that predicts the lDDT of an interface."""

    interface_first: FloatArray
    interface_last: FloatArray


class PlddtWeights(NamedTuple):
    """The weights of the logistic model that combines the quality score with pLDDT."""

    plddt: FloatArray


class TrainedNetworks(NamedTuple):
    """The networks of the default model; the linear models have none."""

    profile: ProfileWeights
    network: NetworkWeights
    interface: InterfaceWeights | None  # None if training had no complexes
    plddt: PlddtWeights | None  # None if it had no models with pLDDT


class QualityParameters(NamedTuple):
    potentials: Potentials
    rotamer_library: RotamerLibrary
    linear: FloatArray
    paper: FloatArray
    networks: TrainedNetworks | None


_ENVIRONMENT_COUNT, _ATOM_TYPE_COUNT, _TYPE_COUNT = (
    len(dimensions.ENVIRONMENTS),
    dimensions.ATOM_TYPE_COUNT,
    dimensions.AMINO_ACID_COUNT,
)
TABLE_SHAPES = {
    "all_atom": (_ENVIRONMENT_COUNT, _ATOM_TYPE_COUNT, _ATOM_TYPE_COUNT, dimensions.ALL_ATOM_BINS),
    "cbeta": (_ENVIRONMENT_COUNT, _TYPE_COUNT, _TYPE_COUNT, dimensions.CBETA_BINS),
    "solvation": (
        _ENVIRONMENT_COUNT,
        dimensions.SOLVATION_INPUT_COUNT + 1,
        dimensions.ROTAMER_TYPE_COUNT,
    ),
    "background": (_TYPE_COUNT,),
    "torsion": (2, *dimensions.TORSION_GROUP_COUNTS, dimensions.ANGLE_BINS, dimensions.ANGLE_BINS),
    "torsion_groups": (3, _TYPE_COUNT),
    "crowding": (_ENVIRONMENT_COUNT, _ATOM_TYPE_COUNT, dimensions.NEIGHBOR_COUNT_BINS),
    "backbone": (_TYPE_COUNT, dimensions.CONFORMATION_BINS, dimensions.CONFORMATION_BINS),
    "rotamer": (_TYPE_COUNT, dimensions.CONFORMATION_BINS, dimensions.CONFORMATION_BINS),
    "linear": (
        _ENVIRONMENT_COUNT,
        _TYPE_COUNT,
        2 ** len(dimensions.TERM_NAMES),
        dimensions.SMOOTHING_SCALE_COUNT * len(dimensions.TERM_NAMES) + 1,
    ),
    "paper": (1, _TYPE_COUNT, 2 ** len(dimensions.TERM_NAMES), len(dimensions.TERM_NAMES) + 1),
    "rotamers": (_TYPE_COUNT, dimensions.MAX_ROTAMERS, SLOT_COUNT, 3),
    "rotamer_cost": (_TYPE_COUNT, dimensions.MAX_ROTAMERS),
    "rigid_distance": (_TYPE_COUNT, SLOT_COUNT, SLOT_COUNT),
}
PROFILE_SHAPES = {
    "site_first": (dimensions.SITE_INPUT_COUNT + 1, dimensions.PROFILE_WIDTH),
    "site_second": (dimensions.PROFILE_WIDTH + 1, dimensions.PROFILE_WIDTH),
    "site_last": (dimensions.PROFILE_WIDTH + 1, dimensions.ROTAMER_TYPE_COUNT),
}
_WIDTH, _BLOCK_COUNT = dimensions.NETWORK_WIDTH, dimensions.NETWORK_BLOCK_COUNT
NETWORK_SHAPES = {
    "centre": (dimensions.NETWORK_INPUT_COUNT,),
    "spread": (dimensions.NETWORK_INPUT_COUNT,),
    "first": (dimensions.NETWORK_INPUT_COUNT + 1, 2 * _WIDTH),
    "second": (2 * _WIDTH + 1, _WIDTH),
    "own": (_BLOCK_COUNT, _WIDTH + 1, _WIDTH),
    "other": (_BLOCK_COUNT, _WIDTH + 1, _WIDTH),
    "edge": (_BLOCK_COUNT, dimensions.EDGE_INPUT_COUNT, _WIDTH),
    "hidden": (_BLOCK_COUNT, 4 * _WIDTH + 1, _WIDTH),
    "update": (_BLOCK_COUNT, _WIDTH + 1, _WIDTH),
    "last": (_WIDTH + 1, 1 + dimensions.GEOMETRY_PENALTY_COUNT),
}
INTERFACE_SHAPES = {
    "interface_first": (dimensions.INTERFACE_INPUT_COUNT + 1, dimensions.INTERFACE_WIDTH),
    "interface_last": (dimensions.INTERFACE_WIDTH + 1, 1),
}
PLDDT_SHAPES = {"plddt": (dimensions.PLDDT_INPUT_COUNT + 1, 1)}
_INTEGER_ARRAYS = ("all_atom", "cbeta", "torsion_groups")


def write_parameters(
    parameters: QualityParameters, record: Mapping[str, Any], file: BinaryIO
) -> None:
    """Write `parameters` to `file` as .npz, with the training `record` as JSON."""
    arrays: dict[str, Any] = {"linear": parameters.linear, "paper": parameters.paper}
    arrays |= parameters.potentials._asdict() | parameters.rotamer_library._asdict()
    networks: tuple[Any, ...] = parameters.networks or ()
    for weights in filter(None, networks):
        arrays |= weights._asdict()
    arrays |= {"version": QUALITY_METHOD_VERSION, "record": json.dumps(record).encode()}
    np.savez_compressed(file, **arrays)


def parse_parameters(content: bytes) -> QualityParameters:
    """Parse the .npz `content`. Raise `ValdbError` if its version or an array is invalid."""
    arrays = _load_arrays(content)
    if "version" not in arrays:
        raise _make_parameter_error("it has no version")
    if not np.array_equal(arrays["version"], QUALITY_METHOD_VERSION):
        raise _make_parameter_error(f"it is not for version {QUALITY_METHOD_VERSION} of the method")
    _validate_arrays(arrays, TABLE_SHAPES)
    groups = arrays["torsion_groups"]
    if (groups < 0).any() or (groups.T >= dimensions.TORSION_GROUP_COUNTS).any():
        raise _make_parameter_error("torsion_groups names a group that does not exist")
    potentials = Potentials(*(arrays[name] for name in Potentials._fields))
    has_networks = not arrays.keys().isdisjoint(NETWORK_SHAPES | PROFILE_SHAPES)
    rotamer_library = RotamerLibrary(*(arrays[name] for name in RotamerLibrary._fields))
    networks = _parse_networks(arrays) if has_networks else None
    return QualityParameters(
        potentials, rotamer_library, arrays["linear"], arrays["paper"], networks
    )


def _parse_networks(arrays: Mapping[str, NDArray[Any]]) -> TrainedNetworks:
    _validate_arrays(arrays, NETWORK_SHAPES | PROFILE_SHAPES)
    if (arrays["spread"] <= 0).any():
        raise _make_parameter_error("spread must be positive")
    return TrainedNetworks(
        ProfileWeights(*(arrays[name] for name in ProfileWeights._fields)),
        NetworkWeights(*(arrays[name] for name in NetworkWeights._fields)),
        _parse_optional_weights(arrays, InterfaceWeights, INTERFACE_SHAPES),
        _parse_optional_weights(arrays, PlddtWeights, PLDDT_SHAPES),
    )


def _parse_optional_weights(
    arrays: Mapping[str, NDArray[Any]],
    build_weights: Callable[..., _Weights],
    shapes: Mapping[str, tuple[int, ...]],
) -> _Weights | None:
    """Return the weights named in `shapes`, or None if `arrays` has none of them."""
    if arrays.keys().isdisjoint(shapes):
        return None
    _validate_arrays(arrays, shapes)
    return build_weights(**{name: arrays[name] for name in shapes})


def _load_arrays(content: bytes) -> dict[str, NDArray[Any]]:
    """Return the arrays of the .npz `content`, rejecting pickles and oversized archives."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_PARAMETER_FILE_BYTES:
                raise _make_parameter_error(
                    f"it unpacks to more than {MAX_PARAMETER_FILE_BYTES // 10**6} MB"
                )
        with np.load(io.BytesIO(content), allow_pickle=False) as file:
            return {name: np.asarray(file[name], order="C") for name in file.files}
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, MemoryError, RuntimeError):
        raise _make_parameter_error("it is not an .npz of plain arrays, or it is corrupt") from None


def _validate_arrays(
    arrays: Mapping[str, NDArray[Any]], shapes: Mapping[str, tuple[int, ...]]
) -> None:
    """Raise `ValdbError` unless `arrays` has a finite array of each of `shapes`."""
    for name, shape in shapes.items():
        dtype = np.dtype(np.int8 if name in _INTEGER_ARRAYS else np.float32)
        if name not in arrays:
            raise _make_parameter_error(f"it has no array {name}")
        if arrays[name].shape != shape or arrays[name].dtype != dtype:
            raise _make_parameter_error(f"{name} must be {dtype} of shape {shape}")
        if not np.isfinite(arrays[name]).all():
            raise _make_parameter_error(f"{name} holds NaN or infinity")


def _make_parameter_error(cause: str) -> ValdbError:
    return ValdbError(
        f"invalid QMEANBrane parameters: {cause}. Create the file with `valdb train`."
    )


BUILTIN_MODELS = DEFAULT_MODEL, LINEAR_MODEL, PAPER_MODEL = ("default", "linear", "paper")
_DIGEST_LENGTH = 8


@dataclass(frozen=True)
class QualityModel:
    """A parameter file, parsed on first use.

    `name` is a label and a prefix of the SHA-256 of `content`, such as default-1f0c93ab.
    """

    name: str
    content: bytes = field(repr=False, compare=False)

    @property
    def label(self) -> str:
        return self.name.partition("-")[0]

    @cached_property
    def parameters(self) -> QualityParameters:
        parameters = parse_parameters(self.content)
        is_linear = self.label in (LINEAR_MODEL, PAPER_MODEL)
        return parameters._replace(networks=None) if is_linear else parameters

    @property
    def record(self) -> Any:
        """Return the JSON record of the training inputs; None if the file has none."""
        arrays = _load_arrays(self.content)
        return json.loads(arrays["record"].item()) if "record" in arrays else None


ModelChoice = QualityModel | str | PathLike[str] | None


def load_model(name_or_path: ModelChoice = None) -> QualityModel:
    """Return the quality model that `name_or_path` selects.

    `name_or_path` is "default" (or None), the five-term "linear" or "paper", the path of a file
    from `valdb train`, or a `QualityModel`. Raise `ValdbError` for a missing or invalid file.
    """
    if name_or_path is None:
        return _load_builtin_model(DEFAULT_MODEL)
    if isinstance(name_or_path, QualityModel):
        return name_or_path
    if isinstance(name_or_path, str) and name_or_path in BUILTIN_MODELS:
        return _load_builtin_model(name_or_path)
    path = Path(name_or_path)
    with prefix_errors(path):
        if not path.exists():
            raise ValdbError(
                f"no such QMEANBrane model. Use {', '.join(BUILTIN_MODELS)} "
                "or a file from `valdb train`."
            )
        with path.open("rb") as file:
            content = file.read(MAX_PARAMETER_FILE_BYTES)
        parse_parameters(content)  # reject an invalid file before any model is scored
    return QualityModel(_make_model_name("custom", content), content)


@cache
def _load_builtin_model(label: str) -> QualityModel:
    content = files(__package__).joinpath("parameters.npz").read_bytes()
    return QualityModel(_make_model_name(label, content), content)


def _make_model_name(label: str, content: bytes) -> str:
    return f"{label}-{hashlib.sha256(content).hexdigest()[:_DIGEST_LENGTH]}"
