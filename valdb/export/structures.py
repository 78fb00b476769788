"""Export a structure's scores and findings for Mol*, PyMOL, ChimeraX and Coot."""

from os import PathLike
from typing import Any

from valdb.checks.registry import DISPLAY_RANGES, SCORE_COLUMN_NAMES
from valdb.errors import UsageError, ValdbError, prefix_errors
from valdb.export.scored_coordinates import format_modelcif, format_with_b_factors
from valdb.formats.checksum import add_checksum, insert_scores_comment
from valdb.formats.restraints import load_restraints
from valdb.report.model import Report
from valdb.report.subject import Subject
from valdb.runtime.output import (
    MMCIF_EXTENSIONS,
    PDB_EXTENSIONS,
    Destination,
    check_destination,
    check_is_not_input,
    infer_output_format,
    open_output,
)

EXTENSIONS_BY_FORMAT = {
    "modelcif": MMCIF_EXTENSIONS,
    "bfactor": MMCIF_EXTENSIONS + PDB_EXTENSIONS,
    "chimerax": ("defattr",),
    "coot": ("py",),
}


def export_structure(
    file: str | PathLike[str] | Subject,
    output: Destination,
    format: str = "modelcif",
    *,
    score: str = "hbos",
    force: bool = False,
    **options: Any,
) -> None:
    """Write a model with its scores, or its findings, for a molecular viewer.

    Args:
        file: A path, which is scored, or a `Subject`.
        output: A path or a binary stream.
        format: "modelcif", "bfactor", "chimerax" or "coot".
        score: The residue column that "bfactor" writes, such as "hbos" or "quality".
        force: Replace any existing `output`, except an input.
        options: The keywords of `assess`.

    Raises:
        ValdbError: If `output` may not be replaced, or if the model has no such scores.
    """
    if format not in EXTENSIONS_BY_FORMAT:
        raise ValdbError(
            f"{format}: no such format. Choose from {', '.join(EXTENSIONS_BY_FORMAT)}."
        )
    extension = infer_output_format(
        output, EXTENSIONS_BY_FORMAT[format], EXTENSIONS_BY_FORMAT[format][0]
    )
    subject = load_export_subject(file, output, extension, options, force=force)
    report = subject.report
    is_mmcif, is_structure = "cif" in extension, format in ("modelcif", "bfactor")
    with prefix_errors(report.entry):
        if is_structure or not (report.components or report.findings):
            require_scores(report, [score] if format == "bfactor" else list(SCORE_COLUMN_NAMES))
        if format == "chimerax":
            from valdb.export.chimerax import format_chimerax_attributes  # imports Numba

            text = format_chimerax_attributes(report)
        elif format == "coot":
            from valdb.export.coot import format_coot_script  # imports Numba

            text = format_coot_script(report, subject.structure)
        elif format == "modelcif":
            text = format_modelcif(subject.file.model.clone(), report)
            if subject.file.has_scores_in_b_factors:
                text = insert_scores_comment(text)
        else:
            text = format_with_b_factors(subject.file.model.clone(), report, score, mmcif=is_mmcif)
    with open_output(output, [extension], force=force) as stream:
        stream.write(add_checksum(text, mmcif=is_mmcif) if is_structure else text.encode())


def load_export_subject(
    file: str | PathLike[str] | Subject,
    output: Destination,
    extension: str,
    options: dict[str, Any],
    *,
    force: bool,
) -> Subject:
    """Return `file` scored with `options`, after checking that `output` may be written."""
    options = options | {"restraints": load_restraints(options.get("restraints"))}
    dictionary_paths = (dictionary.path for dictionary in options["restraints"])
    option_paths = map(options.get, ("against", "model", "map", "reflections"))
    inputs = (file, *option_paths, *dictionary_paths)
    input_paths = [path for path in inputs if isinstance(path, str | PathLike)]
    check_destination(output, [extension], input_paths=input_paths, force=force)
    subject = file if isinstance(file, Subject) else Subject.of_file(file, **options)
    check_is_not_input(output, subject.content)
    return subject


def require_scores(report: Report, scores: list[str]) -> None:
    """Raise an error if `scores` has an unknown name, or `report` has no value for any of them."""
    for score in set(scores) - set(SCORE_COLUMN_NAMES):
        raise UsageError(f"{score}: no such score. Choose from {', '.join(SCORE_COLUMN_NAMES)}.")
    if not any(map(report.has_values, scores)):
        reasons = (
            reason
            for score in scores
            for reason in report.count_labels(str(DISPLAY_RANGES[score].reason))
        )
        causes = ", ".join(dict.fromkeys(reasons)) or "no amino acids"
        if scores == ["quality_with_plddt"] and report.has_values("quality"):
            causes = "it needs pLDDT in the file, and the default quality model"
        raise ValdbError(f"no residue has a score from {' or '.join(scores)} ({causes}).")
