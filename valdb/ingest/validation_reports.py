"""Read a wwPDB validation report, and store it with the entry that it describes."""

import io
from pathlib import PurePath
from xml.etree import ElementTree

import gemmi
from sqlalchemy import Connection

from valdb.archive import entry_rows, entry_storage, wwpdb_reports
from valdb.archive.wwpdb_reports import WwpdbResidueKey, WwpdbResidueRecord
from valdb.errors import ValdbError
from valdb.formats.files import decode_text
from valdb.formats.identifiers import derive_local_name, parse_pdb_id
from valdb.ingest.input_files import DEPOSITOR_REPORT_PATTERN, VALIDATION_REPORT_PATTERN
from valdb.ingest.result import IngestResult

# The geometric criteria by which wwPDB's reports colour a residue.
_KIND_BY_XML_ATTRIBUTE = {"rama": "ramachandran", "rota": "rotamer"}
_KIND_BY_XML_ELEMENT = {
    "clash": "clash",
    "symm-clash": "clash",
    "bond-outlier": "bond length",
    "mog-bond-outlier": "bond length",
    "angle-outlier": "bond angle",
    "mog-angle-outlier": "bond angle",
    "chiral-outlier": "chirality",
    "plane-outlier": "planarity",
}
# Criteria for ligands and RNA, which do not count in `wwpdb_rank`.
_COMPONENT_KIND_BY_XML_ELEMENT = {"mog-torsion-outlier": "torsion", "mog-ring-outlier": "ring"}
_COMPONENT_KIND_BY_XML_ATTRIBUTE = {
    ("RNApucker", "outlier"): "pucker",
    ("RNAsuite", "NonRotameric"): "suite",
    ("RNAsuite", "Triaged/NotBinned"): "suite",  # a torsion is outside the range of every suite
}
_MAX_FIT_VALUE = 1e6  # far above any real RSRZ


def store_validation_report(
    connection: Connection, content: bytes, path: PurePath, name: str | None = None
) -> IngestResult:
    """Store the report `content` with the entry `name`, by default the entry that it describes.

    That entry is identified by the report's header or by `path`. A depositor's report is named for
    the deposition, so its model is identified by residues and phi angles.
    """
    header_id, records = parse_validation_report(content)
    stem = VALIDATION_REPORT_PATTERN.sub("", path.name)
    if not name and DEPOSITOR_REPORT_PATTERN.search(path.name):
        models = wwpdb_reports.find_described_models(connection, records, header_id)
        name = _select_model(models, PurePath(derive_local_name(path.parent / stem)))
    name = name or header_id or parse_pdb_id(stem) or derive_local_name(path.parent / stem)
    entry_storage.lock_entry_names(connection, name)
    entry = entry_rows.get_current_entry(connection, name)
    if entry is None:
        raise ValdbError(
            f"the archive has no {name}. Ingest its coordinates first, or name them with --name."
        )
    stored_content = wwpdb_reports.load_wwpdb_report_content(connection, entry.id)
    if content == stored_content:
        return IngestResult("unchanged", name, entry_id=entry.id)
    wwpdb_reports.write_wwpdb_report(connection, entry.id, records, content)
    return IngestResult("replaced" if stored_content else "new", name, entry_id=entry.id)


def _select_model(models: list[str], deposition: PurePath) -> str:
    """Return the one of `models` that is named for `deposition`, or else is in its directory."""
    if not models:
        raise ValdbError(
            "no stored model has the amino acids and phi angles of this validation report. "
            "Ingest its coordinates first, or give the model with --name."
        )
    named = [name for name in models if PurePath(name).name.startswith(f"{deposition.name}_")]
    candidates = named or models
    siblings = [name for name in candidates if PurePath(name).parent == deposition.parent]
    first, *others = siblings or candidates
    if others:
        raise ValdbError(
            f"this validation report matches both {first} and {others[0]}. "
            "Ingest it alone, and give the model with --name."
        )
    return first


def copy_validation_report(connection: Connection, source_id: int, target_id: int) -> None:
    """Attach the report of the entry `source_id`, if it has one, to the entry `target_id`."""
    if content := wwpdb_reports.load_wwpdb_report_content(connection, source_id):
        wwpdb_reports.write_wwpdb_report(
            connection, target_id, parse_validation_report(content)[1], content
        )


def parse_validation_report(
    content: bytes,
) -> tuple[str | None, dict[WwpdbResidueKey, WwpdbResidueRecord]]:
    """Return the PDB ID in the report `content`, and the residue records of its first model.

    An outlier in any conformer counts, as in the report's own totals.
    """
    header_id, first_model = None, None
    records: dict[WwpdbResidueKey, WwpdbResidueRecord] = {}
    try:
        for _, element in ElementTree.iterparse(io.StringIO(decode_text(content).lstrip())):
            if element.tag == "Entry":
                extended_id = parse_pdb_id(element.get("extended_pdbid", ""))
                header_id = extended_id or parse_pdb_id(element.get("pdbid", ""))
            elif element.tag == "ModelledSubgroup":
                first_model = first_model or element.get("model")
                if element.get("model") == first_model:
                    residue = _parse_residue_key(element)
                    records[residue] = _merge_conformer_record(
                        element, records.get(residue, WwpdbResidueRecord())
                    )
                element.clear()
    except (ElementTree.ParseError, ValueError) as error:
        raise ValdbError(f"corrupt or truncated: {str(error)[:120]}. Copy it again.") from None
    if not records:
        raise ValdbError("not a wwPDB validation report: it lists no residue.")
    return header_id, records


def _parse_residue_key(element: ElementTree.Element) -> WwpdbResidueKey:
    chain, number, insertion, name = (
        element.get(attribute, "").strip() for attribute in ("chain", "resnum", "icode", "resname")
    )
    return chain, int(number), insertion, name


def _merge_conformer_record(
    conformer: ElementTree.Element, earlier: WwpdbResidueRecord
) -> WwpdbResidueRecord:
    """Add the outliers of `conformer` to `earlier`. Each numeric field keeps its first value."""
    return WwpdbResidueRecord(
        sorted(_parse_outlier_kinds(conformer).union(earlier.outlier_kinds or ())),
        _parse_fit_value(conformer.get("rsrz")) if earlier.rsrz is None else earlier.rsrz,
        _parse_fit_value(conformer.get("Q_score")) if earlier.q_score is None else earlier.q_score,
        _parse_fit_value(conformer.get("phi")) if earlier.phi is None else earlier.phi,
        _parse_fit_value(conformer.get("rscc")) if earlier.rscc is None else earlier.rscc,
        earlier.component_kinds | _parse_component_kinds(conformer),
    )


def _parse_fit_value(text: str | None) -> float | None:
    """Return the number in `text`, or None for a non-number such as NotAvailable."""
    number = gemmi.cif.as_number(text or "")
    return round(number, 6) if abs(number) < _MAX_FIT_VALUE else None


def _parse_component_kinds(residue: ElementTree.Element) -> set[str]:
    return {
        kind
        for tag, kind in _COMPONENT_KIND_BY_XML_ELEMENT.items()
        if residue.find(tag) is not None
    } | {
        kind
        for (attribute, value), kind in _COMPONENT_KIND_BY_XML_ATTRIBUTE.items()
        if residue.get(attribute) == value
    }


def _parse_outlier_kinds(residue: ElementTree.Element) -> set[str]:
    return {
        _KIND_BY_XML_ELEMENT[child.tag] for child in residue if child.tag in _KIND_BY_XML_ELEMENT
    } | {
        kind
        for attribute, kind in _KIND_BY_XML_ATTRIBUTE.items()
        if residue.get(attribute) == "OUTLIER"
    }
