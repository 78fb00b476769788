"""Read merged reflections from an MTZ or structure-factor mmCIF file, optionally gzipped."""

import io
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

import gemmi
import numpy as np
from isal import igzip, isal_zlib
from numpy.typing import NDArray

from valdb.errors import DensityError, ValdbError
from valdb.formats.files import (
    GZIP_MAGIC,
    MAX_FILE_BYTES,
    FileTooLargeError,
    decode_text,
    decompress_if_gzipped,
    read_file_bytes,
)
from valdb.formats.format_detection import describe_wrong_format
from valdb.formats.messages import format_list, format_parser_error
from valdb.runtime.processes import mark_parsing
from valdb.structure.arrays import BoolArray, FloatArray

ReflectionKind = Literal["amplitudes", "intensities", "map coefficients"]

_HEAD_BYTES = 1 << 18  # holds the categories that precede the reflections of an mmCIF file
_REFLECTION_LOOP_PATTERN = re.compile(rb"[\r\n][ \t]*_(?i:(?:diffrn_)?refln\.index_h)\b")
_WWPDB_START_PATTERN = re.compile(r"data_r\w+sf *\n#")
_TAR_HEADER_BYTES = 512
_MAX_MILLER_INDEX = 10_000
_MIN_MAGNITUDE = 1e-12  # a smaller value is 0, which marks a missing reflection

_MTZ_RECORD_BYTES = 80
_MTZ_BIG_ENDIAN_STAMP = 1  # the high four bits of byte 9
_MTZ_COUNT_PATTERN = re.compile(rb"(NCOL|SYMI|NDIF)\S*((?:\s+\+?\d+){1,3})", re.IGNORECASE)

# The MTZ column types of each form of data, in order of preference. G and K are Friedel mates.
_FORMS: dict[str, ReflectionKind] = {
    "FQ": "amplitudes",
    "JQ": "intensities",
    "GLGL": "amplitudes",
    "KMKM": "intensities",
    "F": "amplitudes",
    "J": "intensities",
    "FP": "map coefficients",
}
# Amplitudes without σ, or with a phase, are used by default only under one of these labels.
_CONVENTIONAL_LABELS = {
    "F": re.compile(r"F|FP|FO|F[-_]?OBS|FMEAN|F_meas(_au)?", re.IGNORECASE),
    "FP": re.compile(r"(pdbx_)?FWT|2FOFCWT|F"),
}
_FREE_LABEL_PATTERN = re.compile(r"free|test|status", re.IGNORECASE)

_MMCIF_COLUMN_TYPES = {
    **{"F_meas_au": "F", "F_meas_sigma_au": "Q", "F_meas": "F", "F_meas_sigma": "Q"},
    **{
        "intensity_meas": "J",
        "intensity_sigma": "Q",
        "F_squared_meas": "J",
        "F_squared_sigma": "Q",
    },
    **{
        "pdbx_F_plus": "G",
        "pdbx_F_plus_sigma": "L",
        "pdbx_F_minus": "G",
        "pdbx_F_minus_sigma": "L",
    },
    **{
        "pdbx_I_plus": "K",
        "pdbx_I_plus_sigma": "M",
        "pdbx_I_minus": "K",
        "pdbx_I_minus_sigma": "M",
    },
    **{"pdbx_FWT": "F", "pdbx_PHWT": "P", "pdbx_r_free_flag": "I"},
}
_REMEDY = "Give the MTZ or mmCIF file that the model was refined against."
_UNMERGED_MESSAGE = "its reflections are unmerged. Scale and merge them first, as with AIMLESS."


class Reflections(NamedTuple):
    """One data set. A reflection may occur twice, as with its Friedel mate."""

    kind: ReflectionKind
    labels: tuple[str, ...]
    cell: gemmi.UnitCell | None  # None if the file states none, like `space_group`
    space_group: gemmi.SpaceGroup | None
    wavelength: float  # Å; 0 if unknown
    hkl: NDArray[np.int32]  # (reflections, 3)
    values: FloatArray  # complex for map coefficients
    sigmas: FloatArray  # NaN where unknown
    is_free: BoolArray  # all False if the file has no free set


class _Column(NamedTuple):
    label: str
    type: str
    values: FloatArray  # NaN where missing


class _ReflectionTable(NamedTuple):
    cell: gemmi.UnitCell
    space_group: gemmi.SpaceGroup | None
    wavelength: float
    hkl: FloatArray
    columns: list[_Column]


def is_structure_factor_cif(content: bytes) -> bool:
    """Return whether `content`, which may be gzipped, starts as an mmCIF file of reflections."""
    head = content[:_HEAD_BYTES]
    if content.startswith(GZIP_MAGIC):
        with suppress(OSError, EOFError, isal_zlib.error):  # type: ignore[arg-type]
            head = igzip.open(io.BytesIO(content)).read(_HEAD_BYTES)  # type: ignore[no-untyped-call]
    return bool(_REFLECTION_LOOP_PATTERN.search(head)) and b"_atom_site." not in content + head


def read_reflections(path: Path, labels: Sequence[str] = ()) -> Reflections:
    """Return the columns `labels` of the file `path`; by default, its observations.

    Raise `DensityError`, without the path, if the file is unreadable or `labels` is needed.
    """
    table = _read_table(path)
    named_columns = [_find_column(table.columns, label) for label in labels]
    named_flags = [column for column in named_columns if column.type == "I"]
    columns = _select_data(table.columns, [c for c in named_columns if c.type != "I"])
    flags = named_flags or [
        column
        for column in table.columns
        if column.type == "I" and _FREE_LABEL_PATTERN.search(column.label)
    ]
    is_free = next(
        filter(np.any, (_mask_free_set(column.values) for column in flags)),
        np.zeros(len(table.hkl), bool),
    )
    kind, (values, sigmas) = _FORMS[_join_types(columns)], _combine_columns(columns)
    is_usable = np.isfinite(values) & (np.abs(values) > _MIN_MAGNITUDE) & table.hkl.any(axis=1)
    is_usable &= (np.abs(table.hkl) < _MAX_MILLER_INDEX).all(axis=1)
    if kind == "amplitudes":
        is_usable &= values > 0
    return Reflections(
        kind,
        tuple(column.label for column in columns),
        table.cell if table.cell.is_crystal() and table.cell.volume > 0 else None,
        table.space_group,
        table.wavelength,
        table.hkl[is_usable].astype(np.int32),
        values[is_usable],
        sigmas[is_usable],
        is_free[is_usable],
    )


def _read_table(path: Path) -> _ReflectionTable:
    try:
        stored_content = read_file_bytes(path)
        content = decompress_if_gzipped(stored_content)
    except FileTooLargeError:
        raise DensityError(
            f"larger than the limit of {MAX_FILE_BYTES // 10**6:,} MB, uncompressed. "
            "Keep only the merged observations and the free flags."
        ) from None
    except ValdbError as error:
        raise DensityError(str(error)) from None
    is_mtz = content.startswith(b"MTZ ")
    if not is_mtz and (
        b"\0" in content[:_TAR_HEADER_BYTES] or not _REFLECTION_LOOP_PATTERN.search(content)
    ):
        raise DensityError(
            describe_wrong_format(content, "a reflection file", _REMEDY)
            or f"not a reflection file: neither MTZ nor mmCIF with a _refln table. {_REMEDY}"
        )
    try:
        with mark_parsing():
            if is_mtz:
                return _parse_mtz(content)
            text = decode_text(content)
            if not stored_content.startswith(GZIP_MAGIC):  # gzip has its own checksum
                _require_complete_text(text)
            return _parse_mmcif(text)
    except (RuntimeError, ValueError, IndexError) as error:
        raise DensityError(
            f"truncated or corrupt ({format_parser_error(error)}). Copy or download it again."
        ) from None


def _parse_mtz(content: bytes) -> _ReflectionTable:
    _validate_mtz_header(content)
    # gemmi reads MTZ only from a path. A file without a name cannot outlive a killed process.
    with tempfile.TemporaryFile() as file:
        file.write(content)
        file.seek(0)
        mtz = gemmi.read_mtz_file(f"/dev/fd/{file.fileno()}")
    if len(mtz.columns) < 3:
        raise ValueError("no columns H, K and L")
    if mtz.columns_with_type("Y"):
        raise DensityError(_UNMERGED_MESSAGE)
    table = np.where(np.isnan(mtz.array) | (mtz.array == mtz.valm), np.nan, mtz.array).astype(float)
    columns = [_Column(column.label, column.type, table[:, column.idx]) for column in mtz.columns]
    wavelength = max((dataset.wavelength for dataset in mtz.datasets), default=0)
    cell = gemmi.UnitCell(*mtz.get_cell().parameters)
    return _ReflectionTable(cell, mtz.spacegroup, wavelength, table[:, :3], columns[3:])


def _validate_mtz_header(content: bytes) -> None:
    """Raise `ValueError` if the header is incomplete, or has counts that `content` cannot hold.

    gemmi allocates memory for each count before it reads the items.
    """
    is_big_endian = int.from_bytes(content[9:10]) >> 4 == _MTZ_BIG_ENDIAN_STAMP
    start = 4 * (int.from_bytes(content[4:8], "big" if is_big_endian else "little") - 1)
    header = content[max(start, 0) :]
    record_starts = range(0, len(header), _MTZ_RECORD_BYTES)
    if start < _MTZ_RECORD_BYTES or not any(header.startswith(b"END", i) for i in record_starts):
        raise ValueError("the header at its end is incomplete")
    for match in filter(None, (_MTZ_COUNT_PATTERN.match(header, i) for i in record_starts)):
        count, *other_counts = map(int, match[2].split())
        row_count, batch_count, *_ = (
            (*other_counts, 0, 0) if match[1].upper() == b"NCOL" else (0, 0)
        )
        if count > len(record_starts) or 4 * count * row_count > start:
            raise ValueError(
                f"the counts in '{b' '.join(match[0].split()).decode()}' are too large"
            )
        if batch_count:
            raise DensityError(_UNMERGED_MESSAGE)


def _parse_mmcif(text: str) -> _ReflectionTable:
    """Return the first block of merged reflections, which wwPDB reserves for the refinement's."""
    blocks = gemmi.as_refln_blocks(gemmi.cif.read_string(text))
    block = next((block for block in blocks if block.is_merged()), None)
    if block is None:
        raise DensityError(_UNMERGED_MESSAGE)
    tags = {tag.lower(): tag for tag in block.column_labels()}  # CIF tags ignore case
    columns = [
        _Column(tag, column_type, block.make_float_array(tags[tag.lower()]))
        for tag, column_type in _MMCIF_COLUMN_TYPES.items()
        if tag.lower() in tags
    ]
    status = np.array(list(block.block.find_values("_refln.status")), str)
    if (status == "o").any():  # observed; f is free, and any other was omitted from refinement
        is_free = status == "f"
        for column in columns:
            column.values[~is_free & (status != "o")] = np.nan
        columns.insert(0, _Column("status", "I", is_free.astype(float)))
    index_tags = (tags.get(tag, tag) for tag in ("index_h", "index_k", "index_l"))
    hkl = np.column_stack([block.make_float_array(tag) for tag in index_tags])
    cell = gemmi.UnitCell(*block.cell.parameters)
    return _ReflectionTable(cell, block.spacegroup, block.wavelength, hkl, columns)


def _require_complete_text(text: str) -> None:
    """Raise `ValueError` if the mmCIF `text` ends within a row, or lacks wwPDB's closing line."""
    *_, previous_line, last_line = ("", "", *text[-_HEAD_BYTES:].rstrip().split("\n"))
    if last_line.lstrip().startswith("#"):
        return
    if _WWPDB_START_PATTERN.match(text):
        raise ValueError("it lacks wwPDB's closing line, #END OF REFLECTIONS")
    if text[-1:].strip() and len(last_line) < len(previous_line.rstrip()):
        raise ValueError("the last line is incomplete")


def _find_column(columns: list[_Column], label: str) -> _Column:
    names = [column.label for column in columns]
    matches = [column for column in columns if column.label == label]
    if len(matches) != 1:
        problem = f"{len(matches)} columns named" if matches else "no column"
        raise DensityError(f"it has {problem} {label}. Its columns are {', '.join(names)}.")
    return matches[0]


def _select_data(columns: list[_Column], named_columns: list[_Column]) -> list[_Column]:
    """Return the columns of one of `_FORMS`: `named_columns` with their σ, or the best form."""
    if named_columns:
        completions = (
            candidate
            for form in _FORMS
            for candidate in _iter_candidates(columns, form)
            if len(named_columns) == 1 and candidate[0] is named_columns[0]
        )
        selected = max(completions, key=len, default=named_columns)
        if _join_types(selected) not in _FORMS:
            raise DensityError(
                f"--labels {_join_labels(named_columns)} are not amplitudes or intensities with "
                "their σ, nor map coefficients. Give labels such as FP,SIGFP or FWT,PHWT."
            )
        return selected
    for form in _FORMS:
        candidates = [c for c in _iter_candidates(columns, form) if _is_default(c, columns)]
        # phenix.refine writes its input, and the subset that it used as F-obs-filtered.
        candidates = [c for c in candidates if "filtered" in c[0].label] or candidates
        if len(candidates) > 1 and form != "FP":
            raise DensityError(
                f"ambiguous labels: it has {len(candidates)} sets of {_FORMS[form]}. "
                f"Select one with --labels: {' or '.join(map(_join_labels, candidates))}."
            )
        if candidates:
            return candidates[0]
    names = format_list([column.label for column in columns]) or "none"
    raise DensityError(
        f"no observed amplitudes, intensities or map coefficients among its columns ({names}). "
        "Name them with --labels, or give the file that the model was refined against."
    )


def _iter_candidates(columns: list[_Column], form: str) -> Iterator[list[_Column]]:
    """Yield each run of `columns` that has the types `form`, and has values."""
    for match in re.finditer(form, _join_types(columns)):
        if np.isfinite(columns[match.start()].values).any():
            yield columns[match.start() : match.end()]


def _is_default(candidate: list[_Column], columns: list[_Column]) -> bool:
    """Return whether `candidate` may be selected from `columns` without being named."""
    form, first = _join_types(candidate), candidate[0]
    if form == "F" and any(pair[0] is first for pair in _iter_candidates(columns, "FP")):
        return False
    return form not in _CONVENTIONAL_LABELS or bool(
        _CONVENTIONAL_LABELS[form].fullmatch(first.label)
    )


def _combine_columns(columns: list[_Column]) -> tuple[FloatArray, FloatArray]:
    """Return one value and σ for each row of `columns`. Friedel mates are averaged."""
    values = columns[0].values
    if len(columns) == 1 or columns[1].type == "P":
        phase = 1 if len(columns) == 1 else np.exp(1j * np.radians(columns[1].values))
        return values * phase, np.full(len(values), np.nan)
    mates, sigmas = (np.array([c.values for c in columns[start::2]]) for start in (0, 1))
    is_measured = np.isfinite(mates) & (mates != 0)
    count = np.maximum(is_measured.sum(axis=0), 1)
    variance = np.square(sigmas).sum(axis=0, where=is_measured)
    return mates.sum(axis=0, where=is_measured) / count, np.sqrt(variance) / count


def _mask_free_set(flags: FloatArray) -> BoolArray:
    """Return a mask of the free `flags`: the rarer of two values, or 0 among CCP4's many."""
    values, counts = np.unique(flags[flags >= 0], return_counts=True)
    if len(values) < 2:
        return np.zeros(len(flags), bool)
    is_free: BoolArray = flags == (values[counts.argmin()] if len(values) == 2 else values[0])
    return is_free


def _join_types(columns: list[_Column]) -> str:
    return "".join(column.type for column in columns)


def _join_labels(columns: list[_Column]) -> str:
    return ",".join(column.label for column in columns)
