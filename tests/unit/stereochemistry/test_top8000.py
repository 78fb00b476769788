"""Reading, storing and interpolating MolProbity's published grids."""

import csv
import gzip

import numpy as np
import pytest
from synthetic_contours import write_synthetic_grids

import valdb
from valdb.stereochemistry.check import evaluate_stereochemistry
from valdb.stereochemistry.contour_lookup import lookup_percentiles
from valdb.stereochemistry.contours import Contours
from valdb.stereochemistry.top8000 import read_top8000_directory
from valdb.stereochemistry.torsions import NO_CLASS, TORSION_CLASSES, Torsions

CLASS_NAMES = [torsion_class.name for torsion_class in TORSION_CLASSES]


@pytest.fixture
def grid_directory(tmp_path, monkeypatch):
    return write_synthetic_grids(tmp_path / "grids", monkeypatch)


def test_lookup_interpolates_between_bin_centres_and_wraps(grid_directory):
    serine, aspartate = CLASS_NAMES.index("SER"), CLASS_NAMES.index("ASP")
    cases = [
        (serine, 45, 0, 0.5),
        (serine, 90, 0, 0.25),
        (serine, -22.5, 0, 0.125),
        (serine, 180, 0, 0),
        (aspartate, 45, 22.5, 0.5),
        (aspartate, 90, 22.5 - 180, 0.25),  # χ2 repeats every 180°
        (0, -180, 180, 0.5),
        (NO_CLASS, np.nan, np.nan, np.nan),
    ]
    classes, *angles, expected = np.transpose(cases)
    torsions = Torsions(classes.astype(int), np.column_stack(angles))
    contours = Contours.from_bytes(read_top8000_directory(grid_directory).to_bytes())
    np.testing.assert_allclose(lookup_percentiles(contours, torsions), expected)


def test_flat_directory_with_bom_crlf_and_gzip_gives_the_same_contours(grid_directory, tmp_path):
    (flat_directory := tmp_path / "flat").mkdir()
    for path in grid_directory.rglob("*.data"):
        content = b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n").rstrip()
        (flat_directory / f"{path.name.upper()}.gz").write_bytes(gzip.compress(content))
    expected = read_top8000_directory(grid_directory).to_bytes()
    assert read_top8000_directory(flat_directory).to_bytes() == expected


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda content: b"", "an empty file"),
        (lambda content: content[:-9], "truncated"),
        (lambda content: b"".join(content.splitlines(keepends=True)[:-1]), "truncated"),
        (lambda content: content.replace(b"5.0E-1", b"5.0E-2", 1), "edited"),
        (lambda content: b"<html>\xff\0", "an HTML page"),
    ],
)
def test_corrupt_grid_is_rejected_by_name(grid_directory, corrupt, cause):
    [path] = grid_directory.rglob("rama8000-cispro.data")
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(valdb.ValdbError, match=rf"rama8000-cispro\.data: .*{cause}"):
        read_top8000_directory(grid_directory)


def test_incomplete_directory_is_rejected(grid_directory):
    next(grid_directory.rglob("rota8000-lys.data")).unlink()
    with pytest.raises(valdb.ValdbError, match=r"1 of 23 .* missing: rota8000-lys\.data\."):
        read_top8000_directory(grid_directory)
    with pytest.raises(valdb.ValdbError, match="absent: No such file or directory"):
        read_top8000_directory(grid_directory / "absent")


def test_corrupt_stored_contours_are_rejected(grid_directory):
    content = read_top8000_directory(grid_directory).to_bytes()
    for corrupt_content in (content[:-1], content.replace(b"top8000", b"top9000")):
        with pytest.raises(valdb.ValdbError, match="corrupt"):
            Contours.from_bytes(corrupt_content)


def test_published_grids_give_molprobity_outliers_as_warnings(unpack_dataset, shared_directory):
    contours = read_top8000_directory(unpack_dataset("top8000") / "top8000")
    structure = valdb.read(next(unpack_dataset("wwpdb_reports").glob("wwpdb_reports/5a32.*")))
    result = evaluate_stereochemistry(structure, contours)
    with (shared_directory / "molprobity_residues.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["entry"] == "5a32"]
    for kind, unlisted_types in (("ramachandran", ()), ("rotamer", ("ARG", "LYS"))):
        expected = {(row["chain"], int(row["number"])) for row in rows if kind in row["kinds"]}
        mask = result.measurements.outliers[kind] & ~np.isin(structure.residue_name, unlisted_types)
        actual = zip(structure.residue_chain_name[mask], structure.number[mask], strict=True)
        assert set(actual) == expected
        assert {row.severity for row in result.findings if row.kind == kind} == {"warning"}
