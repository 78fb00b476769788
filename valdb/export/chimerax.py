"""Format a report as a ChimeraX attribute assignment (.defattr) file."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from valdb.checks.records import SEVERITIES, ResidueId
from valdb.checks.registry import SCORE_COLUMN_NAMES
from valdb.errors import ValdbError
from valdb.export.finding_text import format_finding_text
from valdb.report.components import ComponentRow
from valdb.report.finding_atoms import ResidueAddress, list_finding_sites
from valdb.report.model import Report
from valdb.report.residues import ResidueRow
from valdb.report.summary import format_summary
from valdb.report.table_formats import escape_control_characters

ATTRIBUTE_COLUMNS = (*SCORE_COLUMN_NAMES, "region", "depth", "wwpdb_rank", "rsrz")
COMPONENT_ATTRIBUTE_COLUMNS = ("bond_rmsz", "angle_rmsz", "q_score", "rscc")

_SPECIAL_CHARACTER_PATTERN = re.compile(r'[\s"\\*?\[]')  # these end a name, or are wildcards

_ValuesByResidue = Mapping[ResidueAddress, object]


def format_chimerax_attributes(report: Report) -> str:
    """Return the .defattr text for `report`. A residue without a value gets no attribute."""
    scores: defaultdict[str, dict[ResidueAddress, object]] = defaultdict(dict)
    for name in ATTRIBUTE_COLUMNS:
        scores[name] |= {row.position: getattr(row, name) for row in report.residues}
    for name in COMPONENT_ATTRIBUTE_COLUMNS:
        scores[name] |= {_get_residue_id(row): getattr(row, name) for row in report.components}
    model_findings = (
        f"{finding.severity}: {finding.kind}: {finding.message}"
        for finding in report.findings
        if finding.is_whole_model
    )
    comments = "".join(
        f"# {escape_control_characters(line)}\n"
        for line in (format_summary(report), *model_findings)
    )
    attributes = {**scores, **_build_finding_attributes(report)}
    specifiers = _build_specifiers(report, attributes)
    if not specifiers:
        raise ValdbError("no residue has a score or a finding, so there is no attribute to export.")
    sections = (
        _format_attribute_sections(specifiers, *attribute) for attribute in attributes.items()
    )
    return "".join(line for section in sections for line in section) + comments


def _build_finding_attributes(report: Report) -> dict[str, _ValuesByResidue]:
    """Return the finding attributes, set on each finding's residues and clash partner."""
    levels: dict[ResidueAddress, int] = {}
    altlocs: dict[ResidueAddress, str] = {}
    texts = defaultdict(list)
    numbers = defaultdict(list)
    for number, group in enumerate(report.places, 1):
        for finding in (member for subgroup in group.faults for member in subgroup.findings):
            if not (sites := list_finding_sites(finding)):
                continue
            own_residues: Sequence[ResidueAddress] = [sites[0].residue]
            if finding.first is not None and finding.last is not None:
                own_residues = range(finding.first, finding.last + 1)
            level = len(SEVERITIES) - SEVERITIES.index(finding.severity)
            for site in sites:
                if site.altloc:
                    altlocs.setdefault(site.residue, _quote_text(site.altloc))
            for residue in dict.fromkeys([*own_residues, sites[-1].residue]):
                levels[residue] = max(level, levels.get(residue, 0))
                texts[residue].append(f"{group.label}, {format_finding_text(finding)}")
                numbers[residue].append((residue not in own_residues, len(own_residues), number))
    return {
        "finding_level": levels,
        # Prefer the shortest group that contains the residue, so every number selects a residue.
        "finding_place": {residue: min(candidates)[-1] for residue, candidates in numbers.items()},
        "finding_altloc": altlocs,
        "finding": {
            residue: _quote_text("; ".join(messages)) for residue, messages in texts.items()
        },
    }


def _quote_text(text: str) -> str:
    """Quote `text`. ChimeraX reads everything between the outermost quotes literally."""
    return f'"{escape_control_characters(text)}"'


def _format_attribute_sections(
    specifiers: Mapping[ResidueAddress, str], name: str, values: _ValuesByResidue
) -> Iterator[str]:
    """Yield the lines that assign the attribute `name`: to amino acids, then to components.

    In the mode non-zero, ChimeraX stops at a residue that the model lacks. That detects a wrong
    model, but would also reject one whose solvent was deleted.
    """
    for address_type, match_mode in ((int, "non-zero"), (ResidueId, "any")):
        residues = sorted(
            residue
            for residue, value in values.items()
            if isinstance(residue, address_type) and value is not None
        )
        if residues:
            yield f"attribute: {name}\nrecipient: residues\nmatch mode: {match_mode}\n"
        for residue in residues:
            value = values[residue]
            formatted = f"{value:.4f}" if isinstance(value, float) else value
            yield f"\t{specifiers[residue]}\t{formatted}\n"


def _get_residue_id(row: ResidueRow | ComponentRow) -> ResidueId:
    return ResidueId(row.chain, row.number, row.insertion, row.residue)


def _build_specifiers(
    report: Report, attributes: Mapping[str, _ValuesByResidue]
) -> dict[ResidueAddress, str]:
    """Return the specifier of each residue that has a value in `attributes`.

    Residues that share a number are told apart by the names of the components, because `report`
    may have normalized the name of an amino acid.
    """
    addresses = dict.fromkeys(
        residue
        for values in attributes.values()
        for residue, value in values.items()
        if value is not None
    )
    amino_acid_ids = list(map(_get_residue_id, report.residues))
    amino_acid_numbers = {residue_id[:3] for residue_id in amino_acid_ids}
    names_by_number = defaultdict(set)
    for component in (*map(_get_residue_id, report.components), *addresses):
        if isinstance(component, ResidueId):
            names_by_number[component[:3]].add(component.name)
    specifiers = {}
    for address in addresses:
        residue_id = address if isinstance(address, ResidueId) else amino_acid_ids[address]
        names, name_tests = names_by_number[residue_id[:3]], []
        if not isinstance(address, ResidueId):
            name_tests = [("!==", name) for name in sorted(names)]
        elif len(names) > 1 or address[:3] in amino_acid_numbers:
            name_tests = [("==", address.name)]
        specifiers[address] = _format_residue_specifier(residue_id, name_tests)
    return specifiers


def _format_residue_specifier(residue: ResidueId, name_tests: list[tuple[str, str]]) -> str:
    """Return the ChimeraX specifier of `residue`, with an (operator, name) per `name_tests`.

    A chain name such as A-2 would be parsed as a range, so it is matched as an attribute, with `==`
    because `=` is case-insensitive.
    """
    chain, number, insertion, _ = residue
    names = "".join([chain, *(name for _, name in name_tests)])
    if _SPECIAL_CHARACTER_PATTERN.search(names) or not re.fullmatch("[A-Za-z]?", insertion):
        raise ValdbError(f"ChimeraX cannot select {residue.label!r} of chain {chain!r}. Rename it.")
    chain_specifier = f"/{chain}" if chain.isalnum() else f'//chain_id=="{chain}"'
    suffix = "".join(f' & ::name{operator}"{name}"' for operator, name in name_tests)
    return f"{chain_specifier}:{number}{insertion}{suffix}"
