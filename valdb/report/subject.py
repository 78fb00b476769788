"""A report paired with its source file, for output that needs coordinates."""

from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import PurePath
from typing import Any, Self

from valdb.formats.reading import StructureFile, parse_structure_file, read_structure_file
from valdb.report.model import Report
from valdb.structure.structure import Structure


@dataclass(frozen=True, eq=False, repr=False)
class Subject:
    """A model's report with its source file: the input of comparisons, exports and HTML pages."""

    report: Report
    """The results of the checks."""
    content: bytes
    """The source file."""
    parsed_file: StructureFile | None = None

    @classmethod
    def of_file(cls, path: str | PathLike[str], **options: Any) -> Self:
        """Read and score the file at `path`, with the `options` of `valdb.assess`."""
        from valdb.report.assessment import assess  # Numba, which a stored entry does not need

        file = read_structure_file(path)
        return cls(assess(file.structure, **options), file.content, file)

    @cached_property
    def file(self) -> StructureFile:
        return self.parsed_file or parse_structure_file(self.content, PurePath(self.report.entry))

    @cached_property
    def structure(self) -> Structure:
        """The parsed structure, with the report's entry name and residue order."""
        return replace(self.file.structure, name=self.report.entry)
