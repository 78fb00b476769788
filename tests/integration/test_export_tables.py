"""Exported tables read back with the values and types of the query result."""

import io
import json
import os
import stat
from datetime import UTC, date, datetime

import pandas as pd
import pytest
from pyarrow import parquet

import valdb
from valdb import ValdbError

READERS = {
    "csv": pd.read_csv,
    "csv.gz": pd.read_csv,
    "tsv": lambda path: pd.read_csv(path, sep="\t"),
    "jsonl": lambda path: pd.read_json(path, lines=True),
    "parquet": pd.read_parquet,
}
SPECIAL_STRINGS = ['a "b", c\td\ne\\', "", None, "null", "NaN", '":NaN', "\\.", "Å\1\2 100%b"]
LATE_FAILING_QUERY = "SELECT repeat('x', 100), 1 / (9000 - n) FROM generate_series(1, 10000) AS n"


@pytest.fixture(scope="module")
def example_archive(create_database, examples_directory):
    with valdb.Archive(create_database()) as archive:
        archive.ingest(examples_directory, jobs=1)
        yield archive


def export_to_bytes(archive, query, format):
    stream = io.BytesIO()
    archive.export_table(query, stream, format)
    return stream.getvalue()


def export_rows(archive, query, format):
    content = export_to_bytes(archive, query, format)
    if format == "parquet":
        return parquet.read_table(io.BytesIO(content)).to_pylist()
    return [json.loads(line) for line in content.splitlines()]


@pytest.mark.parametrize("extension", READERS)
def test_export_table_round_trips_through_pandas(example_archive, tmp_path, extension):
    path = tmp_path / f"scores.{extension}"
    expected = pd.DataFrame(example_archive.sql("TABLE residue_scores"))
    assert example_archive.export_table("residue_scores", path) == len(expected) > 500
    actual = READERS[extension](path)
    assert list(actual) == list(expected)
    columns = ["entry", "chain", "number", "residue", "hbos", "qmeanbrane"]
    pd.testing.assert_frame_equal(actual[columns], expected[columns], check_dtype=False)


@pytest.mark.parametrize("format", ["jsonl", "parquet"])
def test_export_table_exports_all_rows_of_every_view(example_archive, format):
    views = example_archive.sql("SELECT viewname FROM pg_views WHERE schemaname = 'public'")
    assert len(views) > 7
    for (view,) in map(dict.values, views):
        assert len(export_rows(example_archive, view, format)) == len(
            example_archive.sql(f"TABLE {view}")
        ), view


@pytest.mark.parametrize("format", ["jsonl", "parquet"])
def test_export_table_preserves_special_strings_and_null(example_archive, format):
    query = f'SELECT json_array_elements_text($j${json.dumps(SPECIAL_STRINGS)}$j$) AS "100%"'
    assert export_rows(example_archive, query, format) == [
        {"100%": text} for text in SPECIAL_STRINGS
    ]


def test_jsonl_keeps_types_and_writes_nan_as_null(example_archive):
    query = """SELECT 1.50 AS a, 'NaN'::real AS a, '-inf'::float8 AS a_2, true AS b,
               date '2017-01-02' AS c, ARRAY[1, 2] AS d, E'{\\n"k": null}'::json AS e"""
    assert export_rows(example_archive, query, "jsonl") == [
        {"a": 1.5, "a_3": None, "a_2": None, "b": True}
        | {"c": "2017-01-02", "d": [1, 2], "e": {"k": None}}
    ]


def test_parquet_keeps_types_and_numeric_precision(example_archive):
    query = """SELECT 1.5 AS a, true AS b, date '2017-01-02' AS c, ARRAY[0.5::float8] AS d,
               timestamptz '2017-01-02 03:00+01' AS e, repeat('9', 40)::numeric AS f"""
    assert export_rows(example_archive, query, "parquet") == [
        {"a": 1.5, "b": True, "c": date(2017, 1, 2), "d": [0.5]}
        | {"e": datetime(2017, 1, 2, 2, tzinfo=UTC), "f": "9" * 40}
    ]


def test_parquet_keeps_row_order_across_row_groups(example_archive):
    query = "SELECT n, repeat('x', 1000) FROM generate_series(1, 30000) AS n"
    file = parquet.ParquetFile(io.BytesIO(export_to_bytes(example_archive, query, "parquet")))
    assert file.num_row_groups > 1
    assert file.read(["n"])["n"].to_pylist() == list(range(1, 30001))


def test_csv_escapes_spreadsheet_formulas(example_archive):
    query = """SELECT '=1+1' AS "@a", -1 AS b, '-x'::varchar AS c, 'y' AS d"""
    assert export_to_bytes(example_archive, query, "csv") == b"'@a,b,c,d\n'=1+1,-1,'-x,y\n"


def test_empty_result_keeps_column_names(example_archive):
    query = "SELECT entry, hbos FROM anomalies WHERE false"
    assert export_to_bytes(example_archive, query, "tsv") == b"entry\thbos\n"
    table = parquet.read_table(io.BytesIO(export_to_bytes(example_archive, query, "parquet")))
    assert (table.column_names, len(table)) == (["entry", "hbos"], 0)


def test_export_table_accepts_trailing_semicolon_and_comments(example_archive):
    query = "SELECT '; --' AS a, $$;$$ AS \"b;\" /* it's ; */; -- done; really"
    assert export_to_bytes(example_archive, query, "csv") == b"a,b;\n; --,;\n"


@pytest.mark.parametrize(
    "query", ["DELETE FROM datasets RETURNING id", "SELECT 1; DELETE FROM datasets", "SELECT 1) --"]
)
def test_export_table_rejects_modifying_statements(example_archive, query):
    with pytest.raises(ValdbError):
        export_to_bytes(example_archive, query, "csv")
    assert example_archive.list_datasets()


def test_unknown_view_error_lists_available_views(example_archive):
    with pytest.raises(ValdbError, match=r"residue: no such view.*residue_scores"):
        export_to_bytes(example_archive, "residue", "csv")


@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_failed_export_keeps_existing_file_and_leaves_no_temporary_file(
    example_archive, tmp_path, extension
):
    path = tmp_path / f"rows.{extension}"
    path.write_text("earlier")
    with pytest.raises(ValdbError, match="division by zero"):
        example_archive.export_table(LATE_FAILING_QUERY, path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "earlier")


def test_export_through_symlink_keeps_link_and_file_mode(example_archive, tmp_path):
    path, link = tmp_path / "rows.csv", tmp_path / "link.csv"
    path.touch(0o600)
    link.symlink_to(path)
    example_archive.export_table("SELECT 1 AS n", link)
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("n\n1\n", 0o600)


def test_export_table_writes_to_named_pipe(example_archive, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        example_archive.export_table("SELECT 1 AS n", pipe)
        assert reader.read() == b"n\n1\n"


@pytest.mark.parametrize("format", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("row_count", [1, 3000, 30_000])
def test_full_disk_error_names_the_output(example_archive, caplog, format, row_count):
    query = f"SELECT md5(n::text) FROM generate_series(1, {row_count}) AS n"
    with pytest.raises(ValdbError, match=r"^/dev/full was not written: No space left"):
        example_archive.export_table(query, "/dev/full", format)
    assert not caplog.records
    assert example_archive.sql("SELECT 1 AS n") == [{"n": 1}]


@pytest.mark.parametrize("name", ["weekly.dump", "rows.parquet"])
def test_table_replaces_another_format_only_with_force(example_archive, tmp_path, name):
    (path := tmp_path / name).write_text("original")
    with pytest.raises(ValdbError, match="--force"):
        example_archive.export_table("SELECT 1 AS n", path, "csv")
    assert path.read_text() == "original"
    example_archive.export_table("SELECT 1 AS n", path, "csv", force=True)
    assert path.read_text() == "n\n1\n"


@pytest.mark.parametrize(("format", "delimiter"), [("csv", ","), ("tsv", "\t")])
def test_carriage_return_is_quoted(example_archive, format, delimiter):
    example_archive.export_table("SELECT E'a\\rb' AS name, 1 AS n", stream := io.BytesIO(), format)
    assert stream.getvalue().decode() == f'name{delimiter}n\n"a\rb"{delimiter}1\n'


def test_archive_is_usable_after_write_error(example_archive):
    class FullStream(io.RawIOBase):
        def write(self, block):
            raise OSError("full")

    with pytest.raises(OSError, match="full"):
        example_archive.export_table("SELECT generate_series(1, 100000000)", FullStream())
    assert example_archive.sql("SELECT 1 AS n") == [{"n": 1}]
