"""The `density fit` findings: poor density, and the fixes that fit it better."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.spatial import KDTree

from valdb.checks.records import Finding, ResidueId, Severity
from valdb.density.fit import DensityFit, Suggestion
from valdb.density.graphs import list_components
from valdb.density.residue_parts import find_heavy_atoms
from valdb.density.support import ModelSupport, PartSupport
from valdb.formats.messages import format_count
from valdb.structure.arrays import BoolArray, IntArray
from valdb.structure.atomic_model import AtomicModel, ComponentType
from valdb.structure.structure import Structure

_KIND = "density fit"
_REGION_LINK_DISTANCE = 10.0  # Å between the centers of blurred residues of one region
_MIN_REGION_RESIDUES = 8
_SUGAR_LINK_DISTANCE = 7.0  # Å between the centers of linked sugars
_MIN_UNSCORED_FRACTION = 0.1  # of the polymer residues, for a note; over half is a warning
_MIN_EXPECTED_Q_FRACTION = 0.6  # of the expected Q-score; under it, the whole model fits poorly
_MAX_R_WORK = 0.4


def list_fit_findings(
    structure: Structure, fit: DensityFit, support: ModelSupport, suggestions: Sequence[Suggestion]
) -> list[Finding]:
    """Return the findings for poor density. A blurred region accounts for those inside it."""
    if fit.is_displaced:
        return []
    model = structure.atomic_model
    regions = list(_iter_blurred_regions(model, support))
    is_free = np.ones(len(model.number), bool)
    for region in regions:
        is_free[region] = False
    has_fix = np.isin(structure.model_positions, [fix.position for fix in suggestions])
    is_poor_backbone = support.main.is_poor & support.is_polymer & is_free
    is_poor_side_chain = support.side_chain.is_poor & is_free & ~is_poor_backbone & ~has_fix
    is_ligand = ~support.is_polymer & (model.residue_type != ComponentType.WATER)

    def report_poor_part(
        residues: IntArray, part: PartSupport, subject: str, severity: Severity
    ) -> Finding:
        score, level = part.score[residues].mean(), part.local_level[residues].mean()
        message = f"{subject} in poor density: {support.criteria.title} {score:.2f}"
        if np.isfinite(level):
            message += f", against {level:.2f} nearby"
        return _build_finding(structure, residues, severity, message, len(residues) * (1 - score))

    return [
        *_iter_whole_model_findings(fit),
        *_iter_coverage_findings(fit, support),
        *_iter_unscored_ligand_findings(structure, fit, support, is_ligand),
        *(_report_blurred_region(structure, support, region) for region in regions),
        *(
            report_poor_part(run, support.main, _describe_run(model, run), _grade_run(run))
            for run in _split_runs(model, is_poor_backbone)
        ),
        *(
            report_poor_part(residues, support.side_chain, "side chain", "note")
            for residues in np.argwhere(is_poor_side_chain)
        ),
        *(
            report_poor_part(residues, support.main, _get_type_name(model, residues), severity)
            for residues, severity in _grade_poor_ligands(model, support, is_ligand)
        ),
        *map(_report_suggestion, suggestions),
    ]


def get_residue_id(model: AtomicModel, residue: int) -> ResidueId:
    """Return the author's identifiers of the residue of `model` at index `residue`."""
    columns = model.chain_name, model.number, model.insertion, model.residue_name
    return ResidueId._make(column.item(residue) for column in columns)


def address_finding(finding: Finding, structure: Structure, residues: IntArray) -> Finding:
    """Return `finding` over the amino acids among `residues`, or else at the first of them."""
    positions = [position for position in structure.model_positions[residues] if position >= 0]
    if positions:
        return finding._replace(first=int(min(positions)), last=int(max(positions)))
    return finding._replace(component=get_residue_id(structure.atomic_model, residues[0]))


def _iter_whole_model_findings(fit: DensityFit) -> Iterator[Finding]:
    """Yield a finding if the whole model fits poorly, which no local comparison would show."""
    match fit.summary:
        case {"q_score": float(score), "expected_q_score": float(expected)} if (
            score < _MIN_EXPECTED_Q_FRACTION * expected
        ):
            message = (
                f"the model fits its map poorly: Q-score {score:.2f}, "
                f"against {expected:.2f} expected at {fit.resolution:g} Å"
            )
            yield Finding(_KIND, "warning", None, None, message, expected - score)
        case {"calculated_r_work": float(r_work)} if r_work > _MAX_R_WORK:
            message = f"the model fits its reflections poorly: R-work {r_work:.2f}"
            yield Finding(_KIND, "warning", None, None, message, r_work)


def _iter_coverage_findings(fit: DensityFit, support: ModelSupport) -> Iterator[Finding]:
    """Yield a finding if the entry's scores omit much of the polymer."""
    reasons = fit.reasons[support.is_polymer]
    unscored = reasons[reasons.astype(bool)]
    if len(unscored) > _MIN_UNSCORED_FRACTION * len(reasons):
        fraction = len(unscored) / len(reasons)
        message = (
            f"the fit omits {len(unscored):,} of {format_count(len(reasons), 'residue')}: "
            + ", or ".join(sorted(set(unscored)))
        )
        yield Finding(_KIND, "warning" if fraction > 0.5 else "note", None, None, message, fraction)


def _iter_unscored_ligand_findings(
    structure: Structure, fit: DensityFit, support: ModelSupport, is_ligand: BoolArray
) -> Iterator[Finding]:
    """Yield a finding for each ligand that has no score although the nearest polymer has one."""
    model, has_reason = structure.atomic_model, fit.reasons.astype(bool)
    has_heavy_atom = np.isin(
        np.arange(len(is_ligand)), model.residue_index[find_heavy_atoms(model)]
    )
    has_center = np.isfinite(support.centers).all(axis=1)
    ligands = np.flatnonzero(is_ligand & has_reason & has_heavy_atom & has_center)
    polymer = np.flatnonzero(support.is_polymer & has_center)
    if len(ligands) and len(polymer):
        _, nearest = KDTree(support.centers[polymer]).query(support.centers[ligands])
        for residues in ligands[~has_reason[polymer[nearest]], None]:
            message = f"{_get_type_name(model, residues)} without a fit: {fit.reasons[residues[0]]}"
            yield address_finding(
                Finding(_KIND, "warning", None, None, message, 1.0), structure, residues
            )


def _grade_poor_ligands(
    model: AtomicModel, support: ModelSupport, is_ligand: BoolArray
) -> Iterator[tuple[IntArray, Severity]]:
    """Yield each poor ligand with its severity. Of a glycan, only the worst sugar is a warning."""
    poor = np.flatnonzero(support.main.is_poor & is_ligand)
    pairs = KDTree(support.centers[poor]).query_pairs(_SUGAR_LINK_DISTANCE, output_type="ndarray")
    is_linked = (model.residue_type[poor[pairs]] == ComponentType.SUGAR).all(axis=1)
    for group in list_components(len(poor), pairs[is_linked]):
        worst, *others = poor[group[support.main.score[poor[group]].argsort()], None]
        yield worst, "warning"
        yield from ((residues, "note") for residues in others)


def _iter_blurred_regions(model: AtomicModel, support: ModelSupport) -> Iterator[IntArray]:
    """Yield the residues of each connected blurred region of a chain, with its poor fringe."""
    blurred = np.flatnonzero(support.is_blurred | (support.main.is_poor & support.is_polymer))
    pairs = KDTree(support.centers[blurred]).query_pairs(
        _REGION_LINK_DISTANCE, output_type="ndarray"
    )
    is_same_chain = np.equal(*model.chain_name[blurred[pairs.T]])
    for group in list_components(len(blurred), pairs[is_same_chain]):
        if support.is_blurred[blurred[group]].sum() >= _MIN_REGION_RESIDUES:
            yield blurred[group]


def _report_blurred_region(
    structure: Structure, support: ModelSupport, residues: IntArray
) -> Finding:
    score = support.main.score[residues].mean()
    rest_score = np.nanmean(support.main.score[support.is_polymer & ~support.is_blurred])
    message = (
        f"a region of {format_count(len(residues), 'residue')} in weak density: "
        f"{support.criteria.title} {score:.2f}, against {rest_score:.2f} elsewhere"
    )
    return _build_finding(structure, residues, "warning", message, len(residues) * (1 - score))


def _split_runs(model: AtomicModel, mask: BoolArray) -> list[IntArray]:
    """Return the runs of residues in `mask`, each in one chain, bridging gaps of one residue."""
    residues = np.flatnonzero(mask)
    chains = model.chain_name[residues]
    is_start = (np.diff(residues) > 2) | (chains[1:] != chains[:-1])
    return np.split(residues, np.flatnonzero(is_start) + 1) if len(residues) else []


def _grade_run(residues: IntArray) -> Severity:
    """Return the severity of a run of poor `residues`. The score of a single one is noisy."""
    return "warning" if len(residues) > 1 else "note"


def _describe_run(model: AtomicModel, residues: IntArray) -> str:
    if model.residue_type[residues[0]] == ComponentType.AMINO_ACID:
        return "backbone"
    last = get_residue_id(model, residues[-1]).label
    return "nucleotide" if len(residues) == 1 else f"nucleotides from here to {last}"


def _get_type_name(model: AtomicModel, residues: IntArray) -> str:
    return ComponentType(model.residue_type[residues[0]]).name.lower()


def _build_finding(
    structure: Structure, residues: IntArray, severity: Severity, message: str, size: float
) -> Finding:
    """Return a finding that the density does not support `residues`."""
    finding = Finding(
        _KIND, severity, None, None, message, float(size), density_support="unsupported"
    )
    return address_finding(finding, structure, residues)


def _report_suggestion(fix: Suggestion) -> Finding:
    finding = Finding(
        _KIND,
        "note",
        fix.position,
        fix.position,
        "the density allows a flip of the end group",
        fix.gain,
        atoms="O" if fix.is_backbone else fix.atoms[-1],
        suggestion=fix.text,
        suggested_chi=tuple(round(float(angle), 1) for angle in fix.chi),
        suggested_atoms=" ".join(fix.atoms),
        suggested_xyz=tuple(fix.xyz.astype(float).round(2).ravel().tolist()),
    )
    if not fix.is_from_density:
        return finding
    if fix.is_tentative:
        return finding._replace(message="another rotamer may fit the density better")
    part = "peptide" if fix.is_backbone else "side chain"
    message = f"another conformation of the {part} fits the density better"
    return finding._replace(severity="warning", message=message, density_support="unsupported")
