"""Bulk loading of column arrays and of records."""

import numpy as np
from sqlalchemy import (
    ARRAY,
    REAL,
    Boolean,
    Column,
    Double,
    Integer,
    LargeBinary,
    MetaData,
    Numeric,
    SmallInteger,
    Table,
    Text,
    select,
    text,
)

from valdb.archive.bulk_copy import copy_column_arrays, copy_records, insert_records


def test_copy_column_arrays_preserves_values_and_stores_nan_as_null(archive):
    column_types = {
        "position": Integer,
        "depth": REAL,
        "rank": SmallInteger,
        "cis": Boolean,
        "note": Text,
    }
    columns = [
        Column(name, column_type)
        for name, column_type in ({"entry_id": Integer} | column_types).items()
    ]
    table = Table("copy_target", MetaData(), *columns)
    values = {
        "position": np.arange(3),
        "depth": np.float32([1.5, np.nan, -2]),
        "rank": np.float32([np.nan, 0, -300]),
        "cis": np.float32([1, 0, np.nan]),
        "note": np.array(["", "over 5 Å from Cβ", "tab\there"]),
    }
    with archive.engine.begin() as connection:
        table.create(connection)
        copy_column_arrays(connection, table, 7, values)
        stored_rows = connection.execute(select(table)).all()
    assert stored_rows == [
        (7, 0, 1.5, None, True, ""),
        (7, 1, None, 0, False, "over 5 Å from Cβ"),
        (7, 2, -2, -300, None, "tab\there"),
    ]


def test_insert_records_stores_the_same_values_as_copy_records(archive):
    typed_values = {
        "position": (Integer, np.int64(3), 0),
        "energy": (Double, np.float32(0.1), float("nan")),
        "normal": (ARRAY(Double), [0.25, float("inf")], None),
        "is_distinct": (Boolean, np.True_, False),
        "molecule": (Text, 'β-"R" \\N\t:name 100%', ""),
        "labels": (ARRAY(Text), ["clash, flip", "{NULL}"], []),
        "packed": (LargeBinary, bytes(range(256)), b""),
        "above": (ARRAY(Integer), np.array([2, 1]), np.array([], int)),
        "histogram": (Numeric, np.array([2, 1]), np.array([], int)),
    }
    rows = [{name: column[index] for name, column in typed_values.items()} for index in (1, 2)]
    copied, inserted, empty = (
        Table(
            table_name,
            MetaData(),
            Column("entry_id", Integer),
            *(Column(name, column[0]) for name, column in typed_values.items()),
        )
        for table_name in ("copied", "inserted", "empty")
    )
    with archive.engine.begin() as connection:
        copied.create(connection)
        inserted.create(connection)
        copy_records(connection, copied, 7, rows)
        insert_records(connection, 7, {inserted: rows, empty: []})
        expected, actual = (
            connection.scalars(text(f"SELECT {name}::text FROM {name}")).all()
            for name in ("copied", "inserted")
        )
    assert len(actual) == 2
    assert actual == expected
