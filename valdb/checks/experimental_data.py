"""The map or reflections that a model is checked against, and the options that name them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self, TypedDict

from valdb.errors import UsageError, ValdbError, prefix_errors

DataKind = Literal["map", "reflections"]

MIN_RESOLUTION, MAX_RESOLUTION = 0.3, 100.0  # Å; the PDB's entries range from 0.48 to 70


class DataOptions(TypedDict, total=False):
    """The keywords of `ExperimentalData.from_options`, which are also command-line options."""

    map: str | PathLike[str] | None
    reflections: str | PathLike[str] | None
    resolution: float | None
    contour_level: float | None
    labels: str | Sequence[str] | None


@dataclass(frozen=True)
class ExperimentalData:
    """A map or reflection file, with the options for reading it."""

    kind: DataKind
    path: Path
    resolution: float | None = None
    """The map's resolution in Å; with None, the model's."""
    contour_level: float | None = None
    """The map value above which an atom counts as included."""
    labels: tuple[str, ...] = ()
    """The columns of the observations; if empty, the reader selects them."""

    @classmethod
    def from_options(
        cls,
        map: str | PathLike[str] | None = None,
        reflections: str | PathLike[str] | None = None,
        resolution: float | None = None,
        contour_level: float | None = None,
        labels: str | Sequence[str] | None = None,
    ) -> Self | None:
        """Return the data that the options name, or None if no option is set.

        Raise `UsageError` if the options conflict, and `ValdbError` if the file cannot be opened.
        """
        if map is not None and reflections is not None:
            raise UsageError("--map and --reflections cannot be combined. Give one of them.")
        if map is None and (resolution is not None or contour_level is not None):
            option = "--contour-level" if resolution is None else "--resolution"
            raise UsageError(f"{option} describes a map. Use it only with --map FILE.")
        if reflections is None and labels is not None:
            raise UsageError("--labels names reflection columns. Use it only with --reflections.")
        if resolution is not None and not MIN_RESOLUTION <= resolution <= MAX_RESOLUTION:
            raise UsageError(
                f"--resolution {resolution:g}: give a value from {MIN_RESOLUTION:g} to "
                f"{MAX_RESOLUTION:g} Å."
            )
        if contour_level is not None and not math.isfinite(contour_level):
            raise UsageError(f"--contour-level {contour_level}: give a finite number.")
        if map is not None:
            return cls("map", _require_regular_file(map), resolution, contour_level)
        if reflections is not None:
            return cls(
                "reflections", _require_regular_file(reflections), labels=_parse_labels(labels)
            )
        return None

    @classmethod
    def find_in_options(cls, options: Mapping[str, Any]) -> Self | None:
        """Apply `from_options` to the `DataOptions` among `options`, and ignore the other keys."""
        return cls.from_options(**{name: options.get(name) for name in DataOptions.__annotations__})

    def to_options(self) -> DataOptions:
        """Return the keywords from which `from_options` gives this object."""
        if self.kind == "reflections":
            return {"reflections": self.path, "labels": self.labels or None}
        return {
            "map": self.path,
            "resolution": self.resolution,
            "contour_level": self.contour_level,
        }

    def to_json(self) -> dict[str, Any]:
        """Return `to_options` with an absolute path as text, for another process."""
        return {**self.to_options(), self.kind: str(self.path.absolute())}

    def fill_resolution(self, resolution: float | None) -> Self:
        """Return a map that has no resolution with `resolution`, and any other data unchanged."""
        is_missing = self.kind == "map" and self.resolution is None
        return replace(self, resolution=resolution) if is_missing else self

    def format_error(self, error: Exception) -> str:
        """Return the message of `error` with the file's name in place of its path."""
        return str(error).replace(str(self.path), self.path.name)

    def require_one_model(self, model_count: int) -> None:
        """Raise `UsageError` if `model_count` is over 1."""
        if model_count > 1:
            raise UsageError(
                f"--{self.kind} belongs to one model, and {model_count:,} were given. "
                "Run one command for each model."
            )


def _require_regular_file(file: str | PathLike[str]) -> Path:
    """Return `file` as a path. A pipe is rejected, because the data are read more than once."""
    path = Path(file)
    with prefix_errors(path):
        if path.exists() and not path.is_file():
            raise ValdbError("not a regular file. Give the path of one map or reflection file.")
        path.open("rb").close()
    return path


def _parse_labels(labels: str | Iterable[str] | None) -> tuple[str, ...]:
    if labels is None:
        return ()
    names = tuple(map(str.strip, labels.split(",") if isinstance(labels, str) else labels))
    if not (names and all(names)):
        raise UsageError("--labels has an empty name. Give column names such as FP,SIGFP.")
    return names
