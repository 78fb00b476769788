"""Sets of options that commands take together, each as one parameter."""

from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import Any

from valdb.cli import options
from valdb.cli.options import CommandFunction


@dataclass(frozen=True)
class DataOptionGroup:
    """The options of a map or reflections."""

    map: Path | None
    resolution: float | None
    contour_level: float | None
    reflections: Path | None
    labels: str | None

    def list_input_paths(self) -> list[str | Path | None]:
        """Return the files that the options may name, which no output may replace."""
        return [self.map, self.reflections]

    def to_keywords(self) -> dict[str, Any]:
        """Validate the options, and return them as keywords of `valdb.assess`."""
        from valdb.checks.experimental_data import ExperimentalData

        data = ExperimentalData.find_in_options(vars(self))
        return {**data.to_options()} if data else {}


@dataclass(frozen=True)
class ScoringOptionGroup(DataOptionGroup):
    """The options that determine a model's results."""

    membrane: str | None
    model: str | None
    contours: str | None
    restraints: tuple[Path, ...]

    def list_input_paths(self) -> list[str | Path | None]:
        return [*super().list_input_paths(), self.model, *self.restraints]

    def to_keywords(self) -> dict[str, Any]:
        from valdb.formats.restraints import load_restraints

        return {
            "membrane_class": self.membrane,
            "model": self.model,
            "contours": self.contours,
            "restraints": load_restraints(self.restraints),
            **super().to_keywords(),
        }


def data_options(command: CommandFunction) -> CommandFunction:
    """Add the options of `DataOptionGroup` to `command`, which receives them as `group`."""
    return _add_option_group(command, DataOptionGroup)


def scoring_options(command: CommandFunction) -> CommandFunction:
    """Add the options of `ScoringOptionGroup` to `command`, which receives them as `group`."""
    return _add_option_group(command, ScoringOptionGroup)


def _add_option_group(
    command: CommandFunction, group_type: type[DataOptionGroup]
) -> CommandFunction:
    """Return `command` with the option `options.NAME_option` for each field of `group_type`."""
    names = [field.name for field in fields(group_type)]

    @wraps(command)
    def run_command(**arguments: Any) -> None:
        command(group=group_type(**{name: arguments.pop(name) for name in names}), **arguments)

    for name in reversed(names):
        getattr(options, f"{name}_option")(run_command)
    return run_command
