"""Run the checks on a model and build its report, without a database."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING

from valdb import hbos, qmeanbrane
from valdb.archive.installed_contours import ContoursChoice, load_contours
from valdb.checks import registry
from valdb.checks.check_input import CheckInput, CheckSettings
from valdb.checks.experimental_data import ExperimentalData
from valdb.checks.records import CheckResult
from valdb.formats.reading import read
from valdb.formats.restraints import (
    RestraintSources,
    describe_dictionaries,
    load_restraints,
    merge_components,
)
from valdb.qmeanbrane.parameters import ModelChoice
from valdb.report.model import Report
from valdb.runtime.jit import initialize_numba
from valdb.runtime.processes import start_in_subprocess
from valdb.stereochemistry.restraint_matching import describe_restraint_mismatches
from valdb.structure.structure import Structure

if TYPE_CHECKING:
    from valdb.register.check import ReferenceSet


def assess(
    structure_or_path: Structure | str | PathLike[str],
    *,
    cutoff: float = hbos.ANOMALY_CUTOFF,
    membrane_class: str | None = None,
    model: ModelChoice = None,
    reference: hbos.HbosReference | None = None,
    contours: ContoursChoice = None,
    restraints: RestraintSources = None,
    against: Structure | str | PathLike[str] | None = None,
    map: str | PathLike[str] | None = None,
    resolution: float | None = None,
    contour_level: float | None = None,
    reflections: str | PathLike[str] | None = None,
    labels: str | Sequence[str] | None = None,
    jobs: int = 1,
    load_reference_set: Callable[[str], "ReferenceSet"] | None = None,
) -> Report:
    """Run every check on a `Structure` or a coordinate file, and return its `Report`.

    Args:
        structure_or_path: The model to check.
        cutoff: The HBOS score above which a residue is an anomaly.
        membrane_class: "helical", "barrel" or "none"; overrides the classification.
        model: The quality model: "default", "linear", "paper" or a file from `valdb train`.
        reference: The HBOS reference; by default, the shipped one.
        contours: The Ramachandran and rotamer contours, their name, or a directory of MolProbity's
            grids. By default, the imported ones, or else the shipped ones.
        restraints: One restraint dictionary (CIF) or several, which override the CCD's entries.
        against: Another model of the same protein, with which the register is compared.
        map: An MRC or CCP4 map, for the check `density`.
        resolution: The resolution of `map` in Å; by default, the one that the model states.
        contour_level: The value of `map` above which an atom counts as included.
        reflections: An MTZ or structure-factor mmCIF file, for the check `density`.
        labels: The columns of `reflections` to use, such as "FP,SIGFP".
        jobs: Above 1, the slow checks run side by side, in up to that many forked processes.
        load_reference_set: Returns an archive's reference chains for a sequence.

    Raises:
        ValdbError: If a file cannot be read, or an option is invalid.
        DensityError: If `map` or `reflections` is unreadable, or does not belong to the model.
    """
    data = ExperimentalData.from_options(map, reflections, resolution, contour_level, labels)
    dictionaries = load_restraints(restraints)
    structure = _as_structure(structure_or_path)
    reference_structure = None if against is None else _as_structure(against)
    settings = CheckSettings(
        reference or hbos.shipped_reference(),
        qmeanbrane.load_model(model),
        membrane_class,
        load_contours(contours),
        merge_components(dictionaries),
    )
    check_input = replace(CheckInput.from_structure(structure), experimental_data=data)
    results = _run_all_checks(check_input, settings, jobs)
    findings = [finding for result in results.values() for finding in result.findings]
    report = Report(
        structure.name,
        structure.metadata,
        check_columns={
            name: array for result in results.values() for name, array in result.columns.items()
        },
        parameters={check.name: result.parameters for check, result in results.items()},
        summaries={
            name: rows for result in results.values() for name, rows in result.summaries.items()
        },
        raw_findings=findings,
        reference=settings.reference,
        notes=(
            *structure.notes,
            *describe_dictionaries([dictionary.file_name for dictionary in dictionaries]),
            *describe_restraint_mismatches(structure.atomic_model, dictionaries),
        ),
        cutoff=cutoff,
        forced_class=membrane_class,
        contours=settings.contours,
        sha256=structure.sha256,
        quality_model=settings.model,
        experimental_data=data,
        density_maps=results[registry.DENSITY_CHECK].maps if data else None,
    )
    if load_reference_set:
        from valdb.report.register_evidence import compare_register_with_archive

        report = compare_register_with_archive(report, structure, load_reference_set)
    if reference_structure is not None:
        from valdb.report.register_evidence import compare_register_against

        report = compare_register_against(report, structure, reference_structure)
    return report


def _run_all_checks(
    check_input: CheckInput, settings: CheckSettings, jobs: int
) -> dict[registry.Check, CheckResult]:
    """Run every check that applies to `check_input`, in up to `jobs` processes."""
    checks = {check.name: check for check in registry.select_checks(registry.CHECK_NAMES)}

    def run_checks(names: Sequence[str]) -> dict[str, CheckResult]:
        results = registry.run_checks(map(checks.__getitem__, names), check_input, settings)
        return {check.name: result for check, result in results.items()}

    def run_check(name: str) -> dict[str, CheckResult]:
        return run_checks([name])

    # One slow check stays in this process: `density`, whose maps are large to send, or else
    # `stereochemistry`, which compiles longest, because only this process displays the progress.
    forked_names = ["qmeanbrane", *(["stereochemistry"] if check_input.experimental_data else [])]
    if forked_names := forked_names[: jobs - 1]:
        initialize_numba()
    with ExitStack() as stack:
        waiters = [
            stack.enter_context(start_in_subprocess(run_check, name)) for name in forked_names
        ]
        results = run_checks([name for name in checks if name not in forked_names])
        for wait_for_results in waiters:
            results |= wait_for_results()
    return {check: results[name] for name, check in checks.items() if name in results}


def _as_structure(structure_or_path: Structure | str | PathLike[str]) -> Structure:
    return (
        structure_or_path if isinstance(structure_or_path, Structure) else read(structure_or_path)
    )
