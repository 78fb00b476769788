"""Parse metadata from an mmCIF block or a PDB header, and normalize method and program names."""

import math
import re
from collections.abc import Iterable
from datetime import date

import gemmi

from valdb.formats.identifiers import parse_pdb_id
from valdb.formats.molecule_names import parse_mmcif_names, parse_pdb_names
from valdb.structure.structure import Metadata

XRAY_METHOD = "X-RAY DIFFRACTION"
EM_METHOD = "ELECTRON MICROSCOPY"
# The keys are the values of _exptl.method in the PDB.
# Each pattern matches a complete spelling, in upper case and without spaces or punctuation.
_METHOD_PATTERNS = {
    XRAY_METHOD: r"(XRAY|XRD|MX|XFEL|SFX)(CRYSTAL)?(DIFF(R|RACTION)?|CRYST(ALLOGRAPHY)?|STRUCTURE)?"
    r"|(MACROMOLECULAR|PROTEIN|SERIAL(FEMTOSECOND)?)?CRYSTALLOGRAPHY|CRYSTALSTRUCTURE",
    EM_METHOD: r"(SINGLEPARTICLE|HELICAL)?(CRYO(GENIC)?|NEGATIVESTAIN)?"
    r"((3D)?EM|TEM|ET|ELECTRON(CRYO)?(MICROSCOPY|TOMOGRAPHY))(SPA|SINGLEPARTICLE)?"
    r"|SPA|SINGLEPARTICLE(ANALYSIS|RECONSTRUCTION)?|SUBTOMOGRAMAVERAGING",
    "SOLUTION NMR": r"((SOLUTION|LIQUID)(STATE)?)?(NMR|NUCLEARMAGNETICRESONANCE)"
    r"(SPECTROSCOPY|SOLUTION)?",
    "SOLID-STATE NMR": r"(SS|MAS|SOLID(STATE)?)NMR(SPECTROSCOPY)?|NMRSOLID(STATE)?",
    "ELECTRON CRYSTALLOGRAPHY": r"ELECTRON(CRYSTALLOGRAPHY|DIFF(RACTION)?)|(MICRO|3D)ED",
    "NEUTRON DIFFRACTION": r"NEUTRON(DIFF(RACTION)?|CRYSTALLOGRAPHY)?",
    "FIBER DIFFRACTION": r"(XRAY)?FIB(ER|RE)(DIFF(RACTION)?)?",
    "POWDER DIFFRACTION": r"(XRAY)?POWDER(DIFF(RACTION)?)?",
    "SOLUTION SCATTERING": r"SOLUTIONSCATTERING|SA[XN]S",
    "EPR": r"EPR",
    "FLUORESCENCE TRANSFER": r"FLUORESCENCETRANSFER|FRET",
    "INFRARED SPECTROSCOPY": r"INFRARED(SPECTROSCOPY)?|(FT)?IR",
    "THEORETICAL MODEL": r"(THEORETICAL|PREDICTED|COMPUTED|COMPUTATIONAL|HOMOLOGY)(MODEL)?"
    r"|PREDICTION|ALPHAFOLD\d?",
}
EXPERIMENTAL_METHODS = tuple(_METHOD_PATTERNS)
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_FIRST_PDB_YEAR = 1971
_EMDB_ID_PATTERN = re.compile(r"EMD-\d{4,}")

_PROGRAM_SPELLINGS = {
    "BUSTER": r"(?:AUTO)?BUSTER(?:[-/ ]TNT)?",
    "CNS": "CNS(?:_?SOLVE)?",
    "ISOLDE": "ISOLDE",
    "PHENIX": "PHENIX",
    "PROLSQ": "PROLSQ",
    "REFMAC": "REFMAC",
    "ROSETTA": "ROSETTA(?:-?EM|-?CM)?",
    "SERVALCAT": "SERVALCAT",
    "SHELXL": "SHELX[LH]?",
    "TNT": "TNT",
    "XPLOR-NIH": r"X-?PLOR[-_ ]?NIH",
    "X-PLOR": "X-?PLOR",
}
_KNOWN_PROGRAM_PATTERN = re.compile(
    rf"(?<![A-Z])(?:({')|('.join(_PROGRAM_SPELLINGS.values())}))(?![A-Z])"
)
_PROGRAM_NAME_PATTERN = re.compile(r"[A-Z][A-Z_]*(?:[- ][A-Z]{2,})*")
_PROGRAM_VERSION_PATTERN = re.compile(r"\b(?:V|VER|VERSION|RELEASE|DEV)\b.*")
_PROGRAM_PLACEHOLDERS = {"NULL", "NONE", "UNKNOWN", "OTHER"}


def select_primary_method(texts: Iterable[str]) -> str | None:
    """Return wwPDB's name for the method in `texts`; of several, the one that sets the resolution.

    An unrecognized method is returned in upper case, if `texts` has no recognized one.
    """
    methods = [method for text in texts for method in _split_methods(text)]
    recognized = [method for method in methods if method in EXPERIMENTAL_METHODS]
    return next(
        (method for method in (XRAY_METHOD, EM_METHOD, *recognized, *methods) if method in methods),
        None,
    )


def find_method(text: str) -> str | None:
    """Return the member of `EXPERIMENTAL_METHODS` that `text` spells, or None."""
    return _find_known_method([text])


def is_plausible_date(day: date) -> bool:
    """Return whether `day` is a possible deposition or release date."""
    return _FIRST_PDB_YEAR <= day.year <= date.today().year + 1


def parse_mmcif_metadata(block: gemmi.cif.Block) -> Metadata:
    """Return the entry metadata of `block`."""

    def get_values(tag: str) -> list[str]:
        column = block.find_values(tag)
        return [gemmi.cif.as_string(value) for value in column if not gemmi.cif.is_null(value)]

    def select_values(category: str, tag: str, key: str, substring: str) -> list[str]:
        rows = block.find(category, [tag, key])
        return [row.str(0) for row in rows if substring in row.str(1).upper()]

    method = select_primary_method(get_values("_exptl.method")) or _find_known_method(
        get_values("_refine.pdbx_refine_id")
    )
    em_tag, refinement_tag = "_em_3d_reconstruction.resolution", "_refine.ls_d_res_high"
    resolution_tags = (
        (em_tag, refinement_tag)
        if method == EM_METHOD
        else (refinement_tag, "_reflns.d_resolution_high", em_tag)
    )
    history = block.find("_pdbx_audit_revision_history.", ["data_content_type", "revision_date"])
    revisions = _parse_iso_dates(row[1] for row in history if row.str(0) == "Structure model")
    revisions = revisions or _parse_iso_dates(get_values("_database_PDB_rev.date"))
    deposited = _parse_iso_dates(
        get_values("_pdbx_database_status.recvd_initial_deposition_date")
        or get_values("_database_PDB_rev.date_original")
    )
    names = [*get_values("_entry.id"), block.name]
    # Programs derive both names from the file name, so require an experiment or a deposition.
    is_id_reliable = len(set(names)) > 1 or deposited or method not in (None, "THEORETICAL MODEL")
    programs = [
        *select_values("_software.", "name", "classification", "REFINEMENT"),
        *select_values("_em_software.", "name", "category", "MODEL REFINEMENT"),
        *select_values("_pdbx_nmr_software.", "name", "classification", "REFINEMENT"),
    ]
    r_free = [
        *select_values("_refine.", "ls_R_factor_R_free", "pdbx_refine_id", method or ""),
        *get_values("_refine.ls_R_factor_R_free"),
        *get_values("_pdbx_refine.free_R_factor_no_cutoff"),
    ]
    emdb_ids = [
        *select_values("_database_2.", "database_code", "database_id", "EMDB"),
        *select_values("_pdbx_database_related.", "db_id", "content_type", "ASSOCIATED EM VOLUME"),
    ]
    molecules, organisms = parse_mmcif_names(block)
    return Metadata(
        header_id=next(filter(None, map(parse_pdb_id, names)), None) if is_id_reliable else None,
        title=_normalize_whitespace(" ".join(get_values("_struct.title"))),
        method=method,
        resolution=_parse_first_positive_number(
            value for tag in resolution_tags for value in get_values(tag)
        ),
        deposited=min(deposited, default=None),
        released=min(revisions, default=None),
        revised=max(revisions, default=None),
        obsolete="OBS" in get_values("_pdbx_database_status.status_code"),
        software=identify_refinement_software(
            programs or get_values("_computing.structure_refinement"),
            get_values("_em_software.name"),
        ),
        r_free=_parse_first_positive_number(r_free, upper_bound=1),
        emdb_id=next(filter(_EMDB_ID_PATTERN.fullmatch, emdb_ids), None),
        molecules=molecules,
        organisms=organisms,
    )


def parse_pdb_metadata(header_text: str) -> Metadata:
    """Return the entry metadata of `header_text`, the lines before the first atom record."""
    header = "\n" + header_text

    def find_records(name: str) -> list[str]:
        return re.findall(rf"\n({name}.*)", extract_records(header, name))

    refinement = extract_records(header, "REMARK   3")
    first_line = next(iter(find_records("HEADER")), "")
    header_id = parse_pdb_id(first_line[62:66])
    # Before 1996, every line ended in the entry's ID and a line number.
    end_column = 72 if header_id and first_line[72:76] == first_line[62:66] else None

    def join_records(name: str) -> str:
        return _join_continuation_lines(line[10:end_column] for line in find_records(name)) or ""

    revisions = _parse_pdb_dates(line[13:22] for line in find_records("REVDAT"))
    resolutions = re.findall(
        r"\nREMARK   2 +RESOLUTION\. *(\d+\.?\d*)", extract_records(header, "REMARK   2")
    ) or re.findall(
        r"\nREMARK   3 +RESOLUTION (?:RANGE HIGH )?\(ANGSTROMS\) *: *(\d+\.?\d*)", refinement
    )
    title = join_records("TITLE ") or None
    molecules, organisms = parse_pdb_names(join_records("COMPND"), join_records("SOURCE"))
    method = select_primary_method(
        [" ".join(line[6:end_column].lstrip(" 23") for line in find_records("EXPDTA"))]
    )
    programs = re.findall(r"\nREMARK   3 +PROGRAM *:(.{0,47})", refinement)
    packages = re.findall(
        r"\nREMARK   3 +SOFTWARE PACKAGES *:(.*(?:\nREMARK   3 {20}.*)*)", refinement
    )
    r_free = re.findall(r"\nREMARK   3 +FREE R VALUE *(?:\(NO CUTOFF\))? *: *([\d.]+)", refinement)
    return Metadata(
        header_id=header_id,
        title=title,
        method=method,
        resolution=_parse_first_positive_number(resolutions),
        deposited=min(_parse_pdb_dates([first_line[50:59]]), default=None),
        released=min(revisions, default=None),
        revised=max(revisions, default=None),
        obsolete=bool(find_records("OBSLTE")),
        software=identify_refinement_software(programs, packages),
        r_free=_parse_first_positive_number(r_free, upper_bound=1),
        emdb_id=_find_primary_emdb_id(find_records("REMARK 900"), title)
        if "ELECTRON" in (method or "")
        else None,
        molecules=molecules,
        organisms=organisms,
    )


def extract_records(header: str, record: str) -> str:
    """Return `header` from the newline before the first `record` line to the end of the last."""
    start = header.find(f"\n{record}")
    if start < 0:
        return ""
    end = header.find("\n", header.rfind(f"\n{record}") + 1)
    return header[start:end] if end > 0 else header[start:]


def identify_refinement_software(
    refinement_programs: Iterable[str], all_programs: Iterable[str]
) -> str | None:
    """Return the normalized refinement program names, sorted and comma-separated, or None.

    Use the known programs in `refinement_programs`; failing that, its unlisted programs; failing
    that, the known programs in `all_programs`. Coot listed with PHENIX is therefore ignored.
    """
    text = ", ".join(refinement_programs).upper()
    names = (
        _find_known_programs(text)
        or _find_unlisted_programs(text)
        or _find_known_programs(", ".join(all_programs).upper())
    )
    return ", ".join(sorted(names)) or None


def _split_methods(text: str) -> list[str]:
    """Return each method that `text` lists, normalized if it is recognized."""
    if method := _match_method(text):
        return [method]
    parts = filter(
        None, map(_normalize_whitespace, re.split(r"[;,+]|(?<=..)/| - | AND |\(.*", text.upper()))
    )
    return [_match_method(part) or part for part in parts]


def _match_method(spelling: str) -> str | None:
    letters = re.sub(r"[\W_]", "", spelling.upper())
    patterns = _METHOD_PATTERNS.items()
    return next((method for method, pattern in patterns if re.fullmatch(pattern, letters)), None)


def _find_known_method(texts: Iterable[str]) -> str | None:
    """Return the primary method in the free-form `texts`, or None if it is not recognized."""
    return method if (method := select_primary_method(texts)) in EXPERIMENTAL_METHODS else None


def _find_primary_emdb_id(remarks: list[str], title: str | None) -> str | None:
    """Return the EMDB ID in `remarks` that is the only one, or is described by `title`."""
    related = "".join(line[10:] for line in remarks).split("RELATED ID:")
    descriptions = {
        match[0]: text.partition("EMDB")[2]
        for text in related
        if (match := _EMDB_ID_PATTERN.match(text.lstrip()))
    }
    title_matches = (
        emdb_id
        for emdb_id, text in descriptions.items()
        if title and _normalize_title(text) == _normalize_title(title)
    )
    candidates = list(descriptions if len(descriptions) == 1 else title_matches)
    return candidates[0] if len(candidates) == 1 else None


def _normalize_title(text: str) -> str:
    return "".join(text.upper().split())


def _join_continuation_lines(lines: Iterable[str]) -> str | None:
    """Join `lines` with spaces, except after a hyphen that ends a word."""
    return _normalize_whitespace(re.sub(r"(?<=\S-)\n", "", "\n".join(map(str.strip, lines))))


def _normalize_whitespace(text: str) -> str | None:
    return " ".join(text.split()) or None


def _parse_first_positive_number(
    texts: Iterable[str], upper_bound: float = math.inf
) -> float | None:
    """Return the first number in `texts` that is above 0 and below `upper_bound`, or None."""
    numbers = map(gemmi.cif.as_number, texts)
    return next((number for number in numbers if 0 < number < upper_bound), None)


def _parse_iso_dates(texts: Iterable[str]) -> list[date]:
    matches = (re.search(r"(\d{4})-(\d\d?)-(\d\d?)", text) for text in texts)
    return _build_valid_dates(
        (int(match[1]), int(match[2]), int(match[3])) for match in matches if match
    )


def _parse_pdb_dates(texts: Iterable[str]) -> list[date]:
    """Parse dates such as 28-DEC-99 in `texts`, within the century from `_FIRST_PDB_YEAR`."""
    matches = (re.match(rf"([ \d]\d)-({'|'.join(_MONTHS)})-(\d\d)", text.upper()) for text in texts)
    return _build_valid_dates(
        (
            _FIRST_PDB_YEAR + (int(match[3]) - _FIRST_PDB_YEAR) % 100,
            _MONTHS.index(match[2]) + 1,
            int(match[1]),
        )
        for match in matches
        if match
    )


def _build_valid_dates(candidates: Iterable[tuple[int, int, int]]) -> list[date]:
    """Return the valid, plausible dates among the (year, month, day) `candidates`."""
    dates = []
    for year, month, day in candidates:
        try:
            dates.append(date(year, month, day))
        except ValueError:  # a placeholder, such as 0000-00-00
            continue
    # This also drops 01-JAN-70, the Unix epoch, which is parsed as 2070.
    return list(filter(is_plausible_date, dates))


def _find_known_programs(text: str) -> set[str]:
    names = list(_PROGRAM_SPELLINGS)
    return {names[(match.lastindex or 0) - 1] for match in _KNOWN_PROGRAM_PATTERN.finditer(text)}


def _find_unlisted_programs(text: str) -> set[str]:
    parts = (
        _PROGRAM_VERSION_PATTERN.sub("", part).strip() for part in re.split(r"[,;]| AND ", text)
    )
    return {
        match[0] for match in map(_PROGRAM_NAME_PATTERN.match, parts) if match
    } - _PROGRAM_PLACEHOLDERS
