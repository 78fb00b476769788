"""Commands that only read the archive import no library that they do not use."""

import json
import subprocess
import sys

COMMAND_SCRIPT = """
import json, sys
from valdb.cli.main import app

for arguments, forbidden in json.loads(sys.argv[1]):
    assert not app(arguments, standalone_mode=False), arguments
    imported = set(forbidden) & sys.modules.keys()
    assert not imported, (arguments, imported)
"""
UNUSED_BY_EXPORTS = [
    *("alembic", "filelock", "httpx", "matplotlib", "numba", "procrastinate", "pydantic", "rich"),
    *("scipy", "sqlalchemy"),
]
UNUSED_BY_READS = [*UNUSED_BY_EXPORTS, "valdb.formats.reading"]
UNUSED_BY_QUERIES = [*UNUSED_BY_READS, "gemmi", "numpy"]


def test_read_commands_import_only_what_they_use(populated_url, monkeypatch, tmp_path):
    monkeypatch.setenv("VALDB_DATABASE_URL", populated_url)
    commands = [
        (["--help"], [*UNUSED_BY_QUERIES, "psycopg"]),
        (["sql", "select 1"], UNUSED_BY_QUERIES),
        (["export", "table", "entry_summary"], UNUSED_BY_QUERIES),
        (["status"], UNUSED_BY_READS),
        (["trends"], UNUSED_BY_READS),
        (["dataset", "list"], UNUSED_BY_READS),
        (["reference", "list"], UNUSED_BY_READS),
        (["report", "9mem"], UNUSED_BY_READS),
        (["report", "9mem@1", "--json"], UNUSED_BY_READS),
        (["export", "bfactor", "9mem"], UNUSED_BY_EXPORTS),
        (["export", "statistics", "9mem"], UNUSED_BY_EXPORTS),
    ]
    result = subprocess.run(
        [sys.executable, "-c", COMMAND_SCRIPT, json.dumps(commands)],
        capture_output=True,
        text=True,
        cwd=tmp_path,
    )
    assert result.returncode == 0, result.stderr
    assert '{"entry": "9mem", "version": 1,' in result.stdout
