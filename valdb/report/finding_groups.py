"""Sorting of findings, and their grouping by location across the copies of a chain."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from valdb.checks.check_input import RESIDUE_ID_COLUMNS
from valdb.checks.records import SEVERITIES, ColumnArrays, Finding, Severity, compute_priority
from valdb.structure.arrays import IntArray

_KMER_LENGTH = 4  # residues
_MIN_SHARED_KMER_FRACTION = 0.8  # of a copy's k-mers; about 95% identity


class EquivalentFindings(NamedTuple):
    """The same finding in each copy of a chain that has it."""

    findings: list[Finding]
    """Sorted worst first."""
    chains: list[str]
    """The chain of each of `findings`; empty for the whole model."""

    @property
    def worst(self) -> Finding:
        return self.findings[0]


class FindingGroup(NamedTuple):
    """All findings at one location: a residue, a segment or the whole model."""

    label: str
    """The location as the report prints it, such as TYR 20."""
    faults: list[EquivalentFindings]
    """Each problem, worst first, with its `findings` and `chains` in the copies of a chain."""

    @property
    def worst(self) -> Finding:
        """The finding that orders the group."""
        return self.faults[0].worst

    @property
    def severity(self) -> Severity:
        """The severity of `worst`."""
        return self.worst.severity


def sort_findings(findings: Iterable[Finding], columns: ColumnArrays) -> list[Finding]:
    """Return `findings` sorted by `compute_priority`, worst first.

    Ties go by descending residue count, kind, position (components last) and message.
    """
    if not (findings := list(findings)):
        return []
    numbers = columns["number"].tolist()
    sizes = np.array([finding.size for finding in findings], np.float32)  # the stored precision
    priorities = compute_priority(
        np.array([SEVERITIES.index(finding.severity) + 1 for finding in findings]),
        np.unique([finding.kind for finding in findings], return_inverse=True)[1],
        np.array([not finding.is_whole_model for finding in findings]),
        sizes.astype(float),
        np.array([_get_first_number(finding, numbers) for finding in findings]),
        is_unsupported=np.array(
            [finding.density_support == "unsupported" for finding in findings], int
        ),
        floor=np.floor,
        dense_rank=_compute_dense_ranks,
    )
    keys = [
        (
            priority,
            -(finding.residue_count or 0),
            finding.kind,
            np.inf if finding.first is None else finding.first,
            finding.message,
            finding.component or (),
        )
        for priority, finding in zip(priorities.tolist(), findings, strict=True)
    ]
    return [findings[index] for index in sorted(range(len(keys)), key=keys.__getitem__)]


def group_findings(findings: Iterable[Finding], columns: ColumnArrays) -> list[FindingGroup]:
    """Return `findings` grouped by location, in the order of each group's first finding."""
    ids = {name: columns[name].tolist() for name in RESIDUE_ID_COLUMNS}  # faster to index
    representatives = _find_representative_chains(ids["chain"], ids["residue"], ids["number"])
    groups: defaultdict[tuple[str, str], dict[Any, EquivalentFindings]] = defaultdict(dict)
    for finding in findings:
        first, last, partner = finding.get_residue_ids(ids)
        if first is None or last is None:
            groups["whole model", finding.kind][finding.message] = EquivalentFindings([finding], [])
            continue
        label = first.label if finding.residue_count == 1 else f"{first.label} to {last.label}"
        partner_key = partner and (partner.label, partner.chain == first.chain)
        altlocs = finding.altloc, finding.partner_altloc
        center = finding.atoms if finding.kind == "chirality" else None  # a residue has several
        key = finding.check_name, finding.kinds, finding.severity, partner_key, altlocs, center
        group = groups[label, representatives.get(first.chain, first.chain)]
        copies = group.setdefault(key, EquivalentFindings([], []))
        copies.findings.append(finding)
        copies.chains.append(first.chain)
    return [FindingGroup(label, list(group.values())) for (label, _), group in groups.items()]


def _get_first_number(finding: Finding, numbers: list[int]) -> int:
    if finding.component:
        return finding.component.number
    return 0 if finding.first is None else numbers[finding.first]


def _compute_dense_ranks(
    partition_keys: list[NDArray[Any]], sort_keys: list[NDArray[Any]]
) -> IntArray:
    """Return SQL's `dense_rank() OVER (PARTITION BY partition_keys ORDER BY sort_keys)`."""
    keys = np.vstack([*partition_keys, *sort_keys])
    order = np.lexsort(keys[::-1])
    has_changed = np.diff(keys[:, order], prepend=np.nan) != 0
    global_ranks = np.cumsum(has_changed.any(axis=0))
    is_partition_start = has_changed[: len(partition_keys)].any(axis=0)
    start_ranks = np.maximum.accumulate(global_ranks * is_partition_start)
    ranks: IntArray = (global_ranks - start_ranks + 1)[np.argsort(order)]
    return ranks


def _find_representative_chains(
    chains: list[str], names: list[str], numbers: list[int]
) -> dict[str, str]:
    """Map each chain to the longest chain that has nearly the same residues and numbering.

    `chains`, `names` and `numbers` have one element per residue.
    """
    starts = [i for i in range(len(chains)) if not i or chains[i] != chains[i - 1]]
    chain_by_kmer: dict[tuple[Any, ...], str] = {}
    chain_by_sequence: dict[tuple[Any, ...], str] = {}
    representatives: dict[str, str] = {}
    for start, end in sorted(pairwise([*starts, len(chains)]), key=lambda span: span[0] - span[1]):
        if (sequence := (*numbers[start:end], *names[start:end])) in chain_by_sequence:
            representatives[chains[start]] = chain_by_sequence[sequence]
            continue
        shifted = (names[start + offset : end] for offset in range(min(_KMER_LENGTH, end - start)))
        kmers = list(zip(numbers[start:end], *shifted, strict=False))
        ((best_chain, shared_count),) = Counter(map(chain_by_kmer.get, kmers)).most_common(1)
        if best_chain is None or shared_count < _MIN_SHARED_KMER_FRACTION * len(kmers):
            best_chain = chains[start]
            chain_by_kmer |= dict.fromkeys(kmers, best_chain)
        representatives[chains[start]] = chain_by_sequence[sequence] = best_chain
    return representatives
