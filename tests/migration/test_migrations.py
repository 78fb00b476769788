"""The migrated schema matches tables.py and the installed Procrastinate."""

import hashlib
import os
from importlib.resources import files

from alembic import command
from alembic.config import Config

from valdb.archive import schema, tables


def test_autogenerate_detects_no_schema_difference(archive):
    with archive.engine.connect() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", os.fspath(schema.MIGRATIONS_DIRECTORY))
        command.check(config)
    assert not any(name.startswith("procrastinate") for name in tables.metadata.tables)


def test_procrastinate_schema_matches_migrated_digest():
    content = (files("procrastinate") / "sql" / "schema.sql").read_bytes()
    assert hashlib.sha256(content).hexdigest()[:16] == "c70ec4b400a60ad9"
