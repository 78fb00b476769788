"""Parsing of metadata tables, ID lists and reference tables in spreadsheet dialects."""

import gzip
from datetime import date

import numpy as np
import pytest
from reference_tables import write_reference_tables

from valdb import ValdbError, hbos
from valdb.formats.header import EXPERIMENTAL_METHODS, find_method
from valdb.ingest.reference_data import read_reference_tables
from valdb.ingest.spreadsheets import read_id_list, read_metadata_table

CSV_TEXT = "entry,method,resolution,deposited\n5a1a,EM,2.2,2015-04-29\n1e10,X-ray,,1999-12-01\n"
EXPECTED_METADATA = {
    "5a1a": {"method": "ELECTRON MICROSCOPY", "resolution": 2.2, "deposited": date(2015, 4, 29)},
    "1e10": {"method": "X-RAY DIFFRACTION", "deposited": date(1999, 12, 1)},
}


@pytest.fixture
def write_table(tmp_path):
    def write_content(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_content


def replace_dates(first_date, second_date):
    return CSV_TEXT.replace("2015-04-29", first_date).replace("1999-12-01", second_date)


@pytest.mark.parametrize(
    "content",
    [
        CSV_TEXT,
        CSV_TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        CSV_TEXT.replace(",", "\t").encode("utf-16"),
        "sep=;\n" + CSV_TEXT.replace(",", ";").replace("2.2", "2,2"),
        "My entries\n,,,\n" + CSV_TEXT.replace("\n", ",,\n\n"),
        CSV_TEXT.replace("entry", "PDB ID").replace("resolution", "Resolution (Å)"),
        CSV_TEXT.replace("1e10", '="1E10"').replace("5a1a", "pdb_00005a1a.cif.gz"),
        CSV_TEXT.replace("2.2", "2.2 Å").replace(",,", ",N/A,"),
        replace_dates("29/04/2015", "01/12/1999"),
        replace_dates("4/29/15", "12/1/99"),
        replace_dates("29-APR-15", "01-DEC-99"),
        replace_dates("2015-04-29T00:00:00Z", "1999-12-01 00:00"),
        gzip.compress(CSV_TEXT.encode(), mtime=0),
    ],
)
def test_read_metadata_table_accepts_dialect(write_table, content):
    assert read_metadata_table(write_table(content)) == EXPECTED_METADATA


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CSV_TEXT.replace("1e10", "1.00E+10"), "line 3: .* turned into a number"),
        (CSV_TEXT.replace("1e10", "10000000000"), "line 3: .* turned into a number"),
        (CSV_TEXT.replace("1e10", "01-Mar"), "line 3: .* or a date"),
        (replace_dates("04/05/2015", "01/12/1999"), "line 2: .* not one clear date"),
        (replace_dates("15-04-29", "99-12-01"), "line 2: .* not one clear date"),
        (replace_dates("2015", "1999"), "line 2: .* not one clear date"),
        (replace_dates("42123", "36495"), "line 2: .* not one clear date"),
        (CSV_TEXT.replace("2.2", "2,2"), "line 2: more cells than headings"),
        (CSV_TEXT.replace("2.2", "#DIV/0!"), "line 2: .* not a valid resolution"),
        (CSV_TEXT + "5A1A,EM,3.0,\n", "line 4: 5a1a has another resolution"),
        (CSV_TEXT.replace("entry", "name"), "no column named entry"),
        (b"PK\3\4\x14\0\6\0\x08\0\0\0!\0" + bytes(range(256)), "Save it as CSV"),
    ],
)
def test_read_metadata_table_rejects_ambiguous_input(write_table, content, cause):
    with pytest.raises(ValdbError, match=f"table.csv: .*{cause}"):
        read_metadata_table(write_table(content))


@pytest.mark.parametrize(
    "content",
    [
        "5a1a\n1e10\n",
        "5A1A, 1E10, 5a1a",
        "# mine\r\n5a1a.cif\r\n\r\npdb1e10.ent.gz  # old\r\n".encode("utf-8-sig"),
        '"PDB ID"\n"pdb_00005a1a"\n="1e10"\n'.encode("utf-16"),
        CSV_TEXT,
    ],
)
def test_read_id_list_accepts_dialect(write_table, content):
    assert read_id_list(write_table(content)) == ["5a1a", "1e10"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("5a1a\n1,00E+10\n", "line 2: .* turned into a number"),
        ("5a1a\n5a1a_A\n", "line 2: '5a1a_A' is not a PDB ID"),
        ("entry\n", "no IDs"),
    ],
)
def test_read_id_list_rejects_ambiguous_input(write_table, content, cause):
    with pytest.raises(ValdbError, match=cause):
        read_id_list(write_table(content))


HEADINGS = "bin,ARG,ASN,ASP,CYS,GLU,GLN,HIS,ILE,LEU,LYS,MET,PHE,PRO,SER,THR,TRP,TYR,VAL\n"


@pytest.mark.parametrize(
    "edit",
    [
        str,
        lambda text: "sep=;\n" + text.replace(",", ";").replace(".", ","),
        lambda text: f"Our reference\n\n{HEADINGS}{text}",
        lambda text: "".join(f",{line},,\r\n,,\r\n" for line in text.splitlines()),
    ],
)
def test_read_reference_tables_accepts_dialect(tmp_path, edit):
    reference = read_reference_tables(write_reference_tables(tmp_path, edit), "mine")
    np.testing.assert_allclose(reference.density, hbos.shipped_reference().density, atol=1e-6)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda text: HEADINGS.replace("GLU,GLN", "GLN,GLU") + text, "line 1: .* in the order"),
        (lambda text: text.replace("0.075000,", "#N/A,"), "line 2: '#N/A' is not a number"),
        (lambda text: text.partition("\n")[2], "expected 200 rows"),
        (lambda text: "", "expected 200 rows"),
    ],
)
def test_read_reference_tables_rejects_invalid_input(tmp_path, edit, cause):
    with pytest.raises(ValdbError, match=f"Block.csv: {cause}"):
        read_reference_tables(write_reference_tables(tmp_path, edit), "mine")


@pytest.mark.parametrize(
    ("expected", "spellings"),
    [
        ("ELECTRON MICROSCOPY", ["cryo EM", "Cryo–EM", "cryoET", "EM (single particle)", "3DEM"]),
        ("X-RAY DIFFRACTION", ["X-ray diff.", "x ray", "XRD", "neutron/X-ray", "Crystallography"]),
        ("SOLUTION NMR", ["nmr", "NMR, 20 structures", "solution-state NMR"]),
        ("SOLID-STATE NMR", ["solid state NMR", "ssNMR", "NMR (solid state)"]),
        ("ELECTRON CRYSTALLOGRAPHY", ["MicroED", "electron diffraction"]),
        ("THEORETICAL MODEL", ["predicted", "AlphaFold 2"]),
    ],
)
def test_method_spellings_are_normalized(tmp_path, expected, spellings):
    rows = "".join(f"m{index}\t{spelling}\n" for index, spelling in enumerate(spellings))
    (path := tmp_path / "table.tsv").write_text(f"entry\tmethod\n{rows}")
    assert list(read_metadata_table(path).values()) == [{"method": expected}] * len(spellings)


@pytest.mark.parametrize("method", EXPERIMENTAL_METHODS)
def test_wwpdb_method_names_are_recognized(method):
    assert find_method(method.lower()) == method


@pytest.mark.parametrize("cell", ["xrya", "2.5", "electron", "other"])
def test_unknown_method_is_rejected_with_its_line(tmp_path, cell):
    (path := tmp_path / "table.csv").write_text(f"entry,method\n1abc,EM\n2abc,{cell}\n")
    with pytest.raises(ValdbError, match=f"line 3: unknown method '{cell}'"):
        read_metadata_table(path)
