"""Quoting in the CSV that reports and the dashboard write."""

import csv
import io

import pytest

from valdb.report.table_formats import write_csv


@pytest.mark.parametrize("name", ["a\rb", "a\r=1+1", "a\nb", "a\r\n", "a\r"])
def test_write_csv_quotes_line_breaks(name):
    write_csv(output := io.StringIO(newline=""), ["n", name], [[1, name]])
    assert output.getvalue() == f'n,"{name}"\n1,"{name}"\n'
    output.seek(0)
    assert list(csv.reader(output)) == [["n", name], ["1", name]]
