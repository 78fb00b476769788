"""Classify the findings of two versions of a model as fixed, new, remaining or undecided."""

from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from valdb.checks.records import SEVERITIES, Finding, ResidueId, Severity
from valdb.checks.registry import DENSITY_CHECK
from valdb.hbos.explanations import find_global_error_kinds
from valdb.report.finding_atoms import AtomLocator, ResidueAddress, list_finding_sites
from valdb.report.model import Report
from valdb.stereochemistry.bond_graph import MIN_OCCUPANCY
from valdb.stereochemistry.component_geometry import COVALENT_KINDS
from valdb.structure.arrays import BoolArray, IntArray
from valdb.structure.model_mapping import UNPAIRED, ModelMapping, mask_changed_sites
from valdb.structure.structure import Structure

Category = Literal["new", "fixed", "removed", "not_compared", "remaining"]

_LATTICE_KINDS = ("symmetry clash", "metal", "water")  # these depend on crystal contacts
_NONLOCAL_CHECKS = ("qmeanbrane", "register")  # a finding may depend on atoms at any distance
# For each kind that needs neighbors in the chain: the offsets of the first and the last.
_NEIGHBOR_SPANS = {
    **dict.fromkeys(("cis peptide", "twisted peptide", "chain break"), (-1, 0)),
    **dict.fromkeys(("ramachandran", "hbos"), (-1, 1)),
    "cablam": (-2, 2),
}
_MAX_CAUSE_OFFSET = 2  # residues from a finding to an outlier that it accounts for


class FindingChange(NamedTuple):
    """A finding in a diff."""

    finding: Finding
    model: Literal["old", "new"]
    """The model whose residues `finding` addresses."""
    old_severity: Severity | None = None
    """For a finding of the new model, the severity of its counterpart."""
    reason: str | None = None
    """Why it is in its category, unless that is evident."""


class _ModelFindings:
    """The findings of one model. `shared_ids` numbers its residues alike in both models."""

    def __init__(
        self, report: Report, structure: Structure, shared_ids: IntArray, is_changed: BoolArray
    ) -> None:
        self.report, self.structure, self.is_changed = report, structure, is_changed
        self.locator = AtomLocator(structure)
        self.shared_ids: list[int] = shared_ids.tolist()
        self.symmetry_reason = report.get_summary_row("stereochemistry_summaries").get(
            "symmetry_reason"
        )
        if find_global_error_kinds(report.findings):  # it was corrected without its cell
            self.symmetry_reason = self.symmetry_reason or "it is scaled or mirrored"

    def list_residues(self, finding: Finding) -> list[int]:
        """Return the model indices of the residues of `finding`, including its partner."""
        addresses = [site.residue for site in list_finding_sites(finding)]
        if finding.first is not None and finding.last is not None:
            addresses += range(finding.first + 1, finding.last + 1)
        return [residue for address in addresses for residue in self.locator.get_residues(address)]

    def list_neighbors(self, finding: Finding, first: int, last: int) -> list[tuple[int, int]]:
        """Return the position and model index of the amino acids at offsets `first` to `last`."""
        if (center := finding.first) is None:
            return []
        chain = self.structure.chain
        return [
            (position, residue)
            for position in range(max(center + first, 0), min(center + last + 1, len(chain)))
            if chain[position] == chain[center]
            for residue in self.locator.get_residues(position)
        ]

    def is_site_changed(self, finding: Finding) -> bool:
        """Return whether any atom on which `finding` depends differs in the other model."""
        is_global = finding.is_whole_model or finding.check_name in _NONLOCAL_CHECKS
        residues = slice(None) if is_global else self.list_residues(finding)
        return bool(self.is_changed[residues].any())

    def list_keys(self, finding: Finding) -> list[Hashable]:
        """Return keys of which `finding` shares at least one with its counterpart."""
        ids = [self.shared_ids[residue] for residue in self.list_residues(finding)]
        if len(list_finding_sites(finding)) != 1:  # a pair in either order, or the whole model
            return [(finding.kind, frozenset(ids))]
        if finding.kind == "chirality":  # a residue may have several centers
            return [(finding.kind, shared_id, finding.atoms) for shared_id in ids]
        return [(finding.kind, shared_id) for shared_id in ids]

    def find_counterpart(self, finding: Finding, other: "_ModelFindings") -> Finding | None:
        """Return the finding here that matches or accounts for `finding`, which is of `other`."""
        keys = other.list_keys(finding)
        matches = [self._by_key[key] for key in keys if key in self._by_key]
        if not matches and finding.residue_count == 1:
            ids = [other.shared_ids[residue] for residue in other.list_residues(finding)]
            if self._outliers.issuperset(keys := [(finding.kind, shared_id) for shared_id in ids]):
                matches = [self._by_related_key[key] for key in keys if key in self._by_related_key]
        return min(matches, key=lambda match: SEVERITIES.index(match.severity), default=None)

    def has_outlier(self, kind: str, shared_id: int) -> bool:
        return (kind, shared_id) in self._outliers

    @cached_property
    def atom_counts(self) -> IntArray:
        """(2, residues): the occupied heavy atoms of the primary conformer, and of all."""
        model = self.structure.atomic_model
        is_occupied = model.effective_occupancy >= np.float32(MIN_OCCUPANCY)
        return np.array(
            [
                np.bincount(model.residue_index[mask & is_occupied], minlength=len(model.number))
                for mask in (self.locator.is_primary, self.locator.is_heavy)
            ]
        )

    @cached_property
    def _outliers(self) -> set[tuple[str, int]]:
        """The kind and shared ID of each outlier in the column `outliers`."""
        labels: list[tuple[ResidueAddress, str | None]] = [
            *enumerate(self.report.columns["outliers"].tolist()),
            *(
                (ResidueId(row.chain, row.number, row.insertion, row.residue), row.outliers)
                for row in self.report.components
            ),
        ]
        return {
            (kind, self.shared_ids[residue])
            for address, label in labels
            if label
            for kind in label.split(", ")
            for residue in self.locator.get_residues(address)
        }

    @cached_property
    def _by_key(self) -> dict[Hashable, Finding]:
        findings = reversed(self.report.findings)  # so that the worst one keeps a shared key
        return {key: finding for finding in findings for key in self.list_keys(finding)}

    @cached_property
    def _by_related_key(self) -> dict[Hashable, Finding]:
        """The finding that may account for an outlier, by the outlier's kind and shared ID."""
        by_key: dict[Hashable, Finding] = {}
        for finding in reversed(self.report.findings):
            is_covalent = finding.kind in COVALENT_KINDS
            if kinds := finding.kinds if is_covalent or finding.related_kinds else ():
                nearby = self.list_neighbors(finding, -_MAX_CAUSE_OFFSET, _MAX_CAUSE_OFFSET)
                residues = self.list_residues(finding)[:1]
                by_key |= {
                    (kind, self.shared_ids[residue]): finding
                    for kind in kinds
                    for residue in residues + [index for _, index in nearby if kind != "clash"]
                }
        return by_key


class FindingClassifier:
    """Compares the findings of two reports, given their structures and the residue `mapping`."""

    def __init__(
        self,
        reports: tuple[Report, Report],
        structures: tuple[Structure, Structure],
        mapping: ModelMapping,
    ) -> None:
        old_model, new_model = (structure.atomic_model for structure in structures)
        old_ids = np.arange(len(old_model.number))
        new_ids = len(old_ids) + np.arange(len(new_model.number))
        is_paired = mapping.partner != UNPAIRED
        new_ids[mapping.partner[is_paired]] = old_ids[is_paired]
        changed_masks = mask_changed_sites(old_model, new_model, mapping.transform)
        self._old, self._new = map(
            _ModelFindings, reports, structures, (old_ids, new_ids), changed_masks
        )
        self._mapping = mapping

    def iter_changes(self) -> Iterator[tuple[Category, FindingChange]]:
        """Yield each finding of the new model, and each of the old one that none continues."""
        changes = [self._classify_new_finding(finding) for finding in self._new.report.findings]
        yield from changes
        continued = {change.finding for _, change in changes if change.old_severity}
        for finding in self._old.report.findings:
            counterpart = self._new.find_counterpart(finding, self._old)
            if counterpart is None:
                category, reason = self._explain_absence(finding)
                yield category, FindingChange(finding, "old", reason=reason)
            elif counterpart not in continued:
                reason = f"now part of a {counterpart.kind} finding"
                yield "remaining", FindingChange(finding, "old", reason=reason)

    def _classify_new_finding(self, finding: Finding) -> tuple[Category, FindingChange]:
        counterpart = self._old.find_counterpart(finding, self._new)
        change = FindingChange(finding, "new", counterpart and counterpart.severity)
        is_rounding = self._is_rounding_effect(finding, self._new)
        if counterpart:
            if not is_rounding and (reason := self._describe_worsening(finding, counterpart)):
                return "new", change._replace(reason=reason)
            is_improved = _is_more_severe(counterpart.severity, finding.severity)
            reason = _describe_old_severity(counterpart) if is_improved else None
            return "remaining", change._replace(reason=reason)
        if reason := self._explain_incomparability(finding, self._new):
            return "not_compared", change._replace(reason=reason)
        if is_rounding:
            return "remaining", change._replace(reason="its atoms are unchanged")
        return "new", change

    def _explain_absence(self, finding: Finding) -> tuple[Category, str | None]:
        """Return the category of `finding`, which only the old model has, and the reason."""
        if reason := self._describe_removal(finding):
            return "removed", reason
        if reason := self._explain_incomparability(finding, self._old):
            return "not_compared", reason
        if self._is_rounding_effect(finding, self._old):
            return "not_compared", "its atoms are unchanged"
        if reason := self._new.report.completeness.reason:
            return "not_compared", f"the new model is only partly checked ({reason})"
        return "fixed", None

    def _describe_worsening(self, finding: Finding, old_finding: Finding) -> str | None:
        """Return how `finding` is worse than `old_finding`, or None. Other entries do not count."""
        if _is_more_severe(finding.severity, old_finding.severity) and _is_more_severe(
            finding.own_severity or finding.severity,
            old_finding.own_severity or old_finding.severity,
        ):
            return _describe_old_severity(old_finding)
        ids = [self._new.shared_ids[residue] for residue in self._new.list_residues(finding)[:1]]
        gained_kinds = [
            kind
            for kind in finding.related_kinds
            if kind not in (*old_finding.kinds, *COVALENT_KINDS)
            and not all(self._old.has_outlier(kind, shared_id) for shared_id in ids)
        ]
        return f"now also {', '.join(gained_kinds)}" if gained_kinds else None

    def _describe_removal(self, finding: Finding) -> str | None:
        """Return which atoms that `finding` depends on the new model lacks, or None."""
        old, partner = self._old, self._mapping.partner
        residues = old.list_residues(finding)
        neighbors = old.list_neighbors(finding, *_NEIGHBOR_SPANS.get(finding.kind, (0, 0)))
        for residue in (*residues, *(index for _, index in neighbors)):
            if partner[residue] == UNPAIRED:
                return f"{old.locator.residue_ids[residue].label} was deleted"
        row = int(bool(finding.altloc or finding.partner_altloc))
        for residue in residues:
            if self._new.atom_counts[row, partner[residue]] < old.atom_counts[row, residue]:
                label = old.locator.residue_ids[residue].label
                return f"atoms of {label} were deleted or have no occupancy"
        return None

    def _explain_incomparability(self, finding: Finding, side: _ModelFindings) -> str | None:
        """Return why the other model could not have `finding` of `side`, or None."""
        if finding.kind == "chain break" and not side.is_site_changed(finding):
            return "only the numbering differs"
        if finding.kind not in _LATTICE_KINDS:
            return None
        old_reason, new_reason = self._old.symmetry_reason, self._new.symmetry_reason
        is_unchecked = finding.kind == "symmetry clash" and (old_reason or new_reason)
        if side.is_site_changed(finding) and not is_unchecked:
            return None
        if not self._mapping.is_same_frame:
            return "the models are in different frames"
        if new_reason and not old_reason and not finding.is_whole_model:
            return f"the new model's crystal contacts were not checked ({new_reason})"
        return None

    def _is_rounding_effect(self, finding: Finding, side: _ModelFindings) -> bool:
        """Return whether `finding` depends only on atoms that are the same in both models."""
        has_other_input = finding.check_name == DENSITY_CHECK.name or (
            finding.kind in _LATTICE_KINDS and self._mapping.is_same_frame
        )
        return not has_other_input and not side.is_site_changed(finding)


def _describe_old_severity(old_finding: Finding) -> str:
    return "was an error" if old_finding.severity == "error" else f"was a {old_finding.severity}"


def _is_more_severe(first: Severity, second: Severity) -> bool:
    return SEVERITIES.index(first) < SEVERITIES.index(second)
