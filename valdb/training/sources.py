"""The input directories and tables of training."""

import csv
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from valdb.errors import ValdbError, prefix_errors
from valdb.formats.files import STRUCTURE_EXTENSION_PATTERN
from valdb.membrane import MEMBRANE_CLASSES

NATIVE_FILE_STEM = "native"


class ProteinFamily(NamedTuple):
    name: str
    fold: int


@dataclass(frozen=True)
class TrainingSources:
    soluble: Path  # a directory of experimental structures
    membrane: Path  # a directory of transmembrane proteins in their native oligomers
    models: Sequence[Path]  # directories of TARGET/native.pdb, each with its models
    classes: Mapping[str, str]  # by entry or target; `locate` classifies the others
    excluded: Collection[str]  # entries and targets
    others: Sequence[Path] = ()  # directories of experimental structures of any quality
    # Keyed by `get_qualified_name`. If not empty, only these entries and targets are used.
    families: Mapping[str, ProteinFamily] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Reject unknown exclusions: a misspelled one would leak a test protein into training."""
        directories = (self.soluble, self.membrane, *self.others, *self.models)
        names = {
            strip_structure_extension(path)
            for directory in directories
            for path in _list_directory(directory)
        }
        if unknown := sorted(set(self.excluded) - names):
            raise ValdbError(
                f"{unknown[0]}: no such entry or target to exclude. "
                "Give a file's name without its extension, or a target's directory name."
            )

    def list_entries(self, directory: Path) -> list[Path]:
        return [path for path in _list_structure_files(directory) if self._is_included(path)]

    def _is_included(self, path: Path) -> bool:
        listed = not self.families or get_qualified_name(path) in self.families
        return listed and strip_structure_extension(path) not in self.excluded

    def list_targets(self) -> list[tuple[Path, list[Path]]]:
        """Return the path of each target's native structure and the paths of its models."""
        targets = []
        for target in (path for directory in self.models for path in _list_directory(directory)):
            if target.is_dir() and self._is_included(target):
                files = _list_structure_files(target)
                natives = [
                    path for path in files if strip_structure_extension(path) == NATIVE_FILE_STEM
                ]
                if len(natives) == 1:
                    targets.append((natives[0], [path for path in files if path not in natives]))
                elif files:
                    raise ValdbError(
                        f"{target}: it needs exactly one reference, as {NATIVE_FILE_STEM}.pdb."
                    )
        return targets


def read_membrane_classes(tables: Iterable[Path]) -> dict[str, str]:
    """Return the membrane class by entry or target from the tab-separated `tables`."""
    classes = {}
    for table in tables:
        with prefix_errors(table):
            for line, key, row in _iter_table_rows(table, ("entry", "target"), "class"):
                kind = row["class"].strip()
                if kind.lower() in MEMBRANE_CLASSES:
                    classes[row[key].strip()] = kind.lower()
                elif kind:
                    raise ValdbError(
                        f"line {line}: unknown class {kind!r}. Use {', '.join(MEMBRANE_CLASSES)}."
                    )
    return classes


def read_families(tables: Sequence[Path]) -> dict[str, ProteinFamily]:
    """Return the families in numbered folds, by name. An empty `fold` inherits the family's."""
    assignments = {}
    for table in tables:
        with prefix_errors(table):
            for _, key, row in _iter_table_rows(table, ("name", "target"), "family"):
                name = row[key] if key == "name" else f"{table.resolve().parent.name}/{row[key]}"
                assignments[name] = row["family"], row.get("fold", "")
    fold_by_family = {
        family: int(fold) for family, fold in assignments.values() if fold.isdecimal()
    }
    if tables and len(set(fold_by_family.values())) < 2:
        raise ValdbError(f"{tables[0]}: it needs a column `fold`, with two or more numbers in it.")
    return {
        name: ProteinFamily(family, fold_by_family[family])
        for name, (family, fold) in assignments.items()
        if family in fold_by_family and (fold.isdecimal() or not fold)
    }


def get_qualified_name(path: Path) -> str:
    """Return DIRECTORY/ENTRY or DIRECTORY/TARGET for `path`."""
    return f"{path.absolute().parent.name}/{strip_structure_extension(path)}"


def strip_structure_extension(path: Path) -> str:
    return STRUCTURE_EXTENSION_PATTERN.sub("", path.name)


def _iter_table_rows(
    table: Path, keys: tuple[str, str], required_column: str
) -> Iterator[tuple[int, str, dict[str, str]]]:
    """Yield (line number, first of `keys` that is a column, row) for each row of `table`."""
    lines = table.read_text("utf-8-sig", errors="replace").splitlines()
    rows = csv.DictReader(lines, delimiter="\t", restval="")
    key_columns = [key for key in keys if key in (rows.fieldnames or ())]
    if not key_columns or required_column not in (rows.fieldnames or ()):
        raise ValdbError(
            "it needs tab-separated columns `{}` or `{}`, and `{}`.".format(*keys, required_column)
        )
    for row in rows:
        yield rows.line_num, key_columns[0], row


def _list_structure_files(directory: Path) -> list[Path]:
    return [
        path for path in _list_directory(directory) if STRUCTURE_EXTENSION_PATTERN.search(path.name)
    ]


def _list_directory(directory: Path) -> list[Path]:
    with prefix_errors(directory):
        return sorted(path for path in directory.iterdir() if not path.name.startswith("."))
