"""Selecting the observations and the free set of MTZ and structure-factor mmCIF files."""

import codecs
import gzip
import re

import gemmi
import numpy as np
import pytest
from synthetic_reflections import EXAMPLE_MODEL, build_mtz, format_structure_factor_cif

from valdb.errors import DensityError
from valdb.formats import files
from valdb.formats.reflections import is_structure_factor_cif, read_reflections

MODEL = gemmi.read_structure(str(EXAMPLE_MODEL))
HKL = gemmi.make_miller_array(MODEL.cell, MODEL.find_spacegroup(), 8)
VALUES = np.arange(len(HKL)) + 10.0
FLAGS = np.arange(len(HKL)) % 10
AMPLITUDES = {"FP F": VALUES, "SIGFP Q": VALUES / 10}
INTENSITIES = {"IMEAN J": VALUES**2, "SIGIMEAN Q": VALUES}
CALCULATED = {"FC F": 3 * VALUES, "PHIC P": 0 * VALUES}
COEFFICIENTS = {"FWT F": VALUES, "PHWT P": 0 * VALUES + 90}
MTZ = build_mtz(MODEL, HKL, {"FreeR_flag I": FLAGS, **AMPLITUDES})
MTZ_BYTES, CIF_BYTES = MTZ.write_to_bytes(), format_structure_factor_cif(MTZ).encode()


@pytest.fixture
def read_content(tmp_path):
    def read_bytes(content, labels=()):
        (tmp_path / "data").write_bytes(content)
        return read_reflections(tmp_path / "data", labels)

    return read_bytes


@pytest.fixture
def read_columns(read_content):
    return lambda columns, *labels: read_content(
        build_mtz(MODEL, HKL, columns).write_to_bytes(), labels
    )


@pytest.mark.parametrize("content", [MTZ_BYTES, CIF_BYTES], ids=["mtz", "mmcif"])
@pytest.mark.parametrize("encode", [bytes, gzip.compress])
def test_all_formats_give_the_same_reflections(read_content, content, encode):
    reflections = read_content(encode(content))
    assert (reflections.kind, reflections.space_group.hm) == ("amplitudes", "P 43 21 2")
    np.testing.assert_array_equal(reflections.hkl, HKL)
    np.testing.assert_allclose(reflections.values, VALUES)
    np.testing.assert_array_equal(reflections.is_free, FLAGS == 0)


@pytest.mark.parametrize(
    "edit",
    [
        lambda content: codecs.BOM_UTF8 + content.replace(b"\n", b"\r\n"),
        lambda content: content.replace(b"\n", b"\r"),
        lambda content: re.sub(rb"(?m)^_refln\S+", lambda match: match[0].upper(), content),
        bytes.rstrip,
    ],
    ids=["BOM and CRLF", "CR", "upper-case tags", "no final newline"],
)
def test_mmcif_text_variants_give_the_same_reflections(read_content, edit):
    reflections = read_content(edit(CIF_BYTES))
    np.testing.assert_array_equal(reflections.hkl, HKL)
    np.testing.assert_allclose(reflections.values, VALUES)
    np.testing.assert_array_equal(reflections.is_free, FLAGS == 0)


@pytest.mark.parametrize(
    ("columns", "labels", "expected_labels", "expected_values"),
    [
        (COEFFICIENTS | INTENSITIES | AMPLITUDES, (), ("FP", "SIGFP"), VALUES),
        (COEFFICIENTS | INTENSITIES, (), ("IMEAN", "SIGIMEAN"), VALUES**2),
        (CALCULATED | COEFFICIENTS, (), ("FWT", "PHWT"), 1j * VALUES),
        (CALCULATED | {"FOBS F": VALUES}, (), ("FOBS",), VALUES),
        (AMPLITUDES | INTENSITIES, ("IMEAN",), ("IMEAN", "SIGIMEAN"), VALUES**2),
        (AMPLITUDES | COEFFICIENTS, ("FWT", "PHWT"), ("FWT", "PHWT"), 1j * VALUES),
    ],
)
def test_column_selection(read_columns, columns, labels, expected_labels, expected_values):
    reflections = read_columns(columns, *labels)
    assert reflections.labels == expected_labels
    np.testing.assert_allclose(reflections.values, expected_values, rtol=1e-6)


def test_friedel_mates_are_averaged_where_both_are_measured(read_columns):
    minus = np.where(FLAGS == 0, np.nan, VALUES + 2)
    columns = {"F(+) G": VALUES, "SIGF(+) L": VALUES, "F(-) G": minus, "SIGF(-) L": minus}
    np.testing.assert_allclose(read_columns(columns).values, VALUES + (FLAGS > 0))


@pytest.mark.parametrize(
    ("flags", "expected"),
    [(FLAGS, FLAGS == 0), (FLAGS == 3, FLAGS == 3), (FLAGS != 3, FLAGS == 3), (0 * FLAGS, False)],
    ids=["ccp4", "phenix", "binary ccp4", "constant"],
)
def test_free_flag_conventions(read_columns, flags, expected):
    assert (read_columns({**AMPLITUDES, "R-free-flags I": flags}).is_free == expected).all()


def test_mmcif_status_excludes_reflections_omitted_from_refinement(read_content):
    assert len(read_content(CIF_BYTES.replace(b" f ", b" x ")).hkl) == np.count_nonzero(FLAGS)


@pytest.mark.parametrize(
    ("columns", "labels", "message"),
    [
        (AMPLITUDES | {"FHG F": VALUES, "SIGFHG Q": VALUES}, (), "ambig.*FP,SIGFP or FHG,SIGFHG"),
        (AMPLITUDES, ("F", "SIGF"), "no column F. Its columns are FP, SIGFP"),
        (AMPLITUDES, ("SIGFP", "FP"), "are not amplitudes or intensities"),
        (CALCULATED, (), r"no observed amplitudes.*\(FC, PHIC\)"),
        ({"M/ISYM Y": FLAGS} | INTENSITIES, (), "unmerged"),
    ],
)
def test_unusable_columns_are_named(read_columns, columns, labels, message):
    with pytest.raises(DensityError, match=message):
        read_columns(columns, *labels)


@pytest.mark.parametrize("content", [MTZ_BYTES, CIF_BYTES, gzip.compress(MTZ_BYTES)], ids=len)
@pytest.mark.parametrize("fraction", [0.3, 0.6, 0.8])
def test_truncated_file_is_rejected(read_content, content, fraction):
    with pytest.raises(DensityError, match="truncated"):
        read_content(content[: int(fraction * len(content))].rstrip())


def test_wwpdb_file_needs_its_closing_line(read_content):
    content = b"data_r1dpxsf\n#\n" + CIF_BYTES.partition(b"data_")[2].partition(b"\n")[2]
    assert len(read_content(content + b"#END OF REFLECTIONS\n").hkl) == len(HKL)
    with pytest.raises(DensityError, match=r"truncated.*closing line"):
        read_content(content)


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ("NCOL 6 200000000 0", "counts in 'NCOL 6 200000000 0' are too large"),
        ("NCOL 6 1 9999999", "unmerged"),
        ("SYMINF 200000000", "too large"),
        ("NDIF 200000000", "too large"),
    ],
)
def test_mtz_counts_are_checked_before_allocation(read_content, record, message):
    start = MTZ_BYTES.index(record[:4].encode())
    with pytest.raises(DensityError, match=message):
        read_content(MTZ_BYTES[:start] + record.ljust(80).encode() + MTZ_BYTES[start + 80 :])


def test_mtz_is_parsed_without_a_named_temporary_file(read_content, tmp_path, monkeypatch):
    def read_mtz_file(path, read_file=gemmi.read_mtz_file):
        assert [file.name for file in tmp_path.iterdir()] == ["data"]
        return read_file(path)

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(gemmi, "read_mtz_file", read_mtz_file)
    assert len(read_content(MTZ_BYTES).hkl) == len(HKL)


@pytest.mark.parametrize(
    ("content", "format_name"),
    [
        (b"<!DOCTYPE html><title>404</title>", "an HTML page"),
        (CIF_BYTES.decode().encode("utf-16"), "UTF-16 text"),
        (b"!FORMAT=XDS_ASCII    MERGE=FALSE\n", "XDS reflections"),
        (b"    1\n -987\n", "Scalepack reflections"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_format_is_named(read_content, content, format_name):
    with pytest.raises(DensityError, match=f"not a reflection file: {format_name}"):
        read_content(content)


def test_other_files_are_rejected(read_content, monkeypatch):
    with pytest.raises(DensityError, match="not a reflection file"):
        read_content(EXAMPLE_MODEL.read_bytes())
    with pytest.raises(DensityError, match="unmerged"):
        read_content(CIF_BYTES.replace(b"_refln.", b"_diffrn_refln."))
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 100)
    with pytest.raises(DensityError, match=r"larger than the limit.*merged observations"):
        read_content(MTZ_BYTES)


def test_structure_factor_cif_is_distinguished_from_a_model():
    model = MODEL.make_mmcif_document().as_string().encode()
    assert all(map(is_structure_factor_cif, (CIF_BYTES, gzip.compress(CIF_BYTES))))
    assert not any(map(is_structure_factor_cif, (model, CIF_BYTES + model, b"", b"\x1f\x8b\0")))
