"""Redaction of database URLs."""

import pytest

from valdb.postgres.urls import redact_password


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("postgresql://me:hunter2@db/v", "postgresql://me@db/v"),
        ("postgresql://db/v?password=a&port=1&sslpassword=b", "postgresql://db/v?port=1"),
        ("host=db password=hun&ter2", "host=db"),
        (r"sslpassword = 'hun\' ter2' host=db", "host=db"),
    ],
)
def test_redact_password_removes_secrets(url, expected):
    assert redact_password(url) == expected
