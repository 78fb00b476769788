"""SQL that returns a current archive to an earlier schema revision, for tests of migrations."""

import re
from pathlib import Path

_VERSIONS_DIRECTORY = Path(__file__).parent.parent / "alembic/versions"
_MIGRATION_0018 = (_VERSIONS_DIRECTORY / "0018_density.py").read_text()
_MIGRATION_0019 = (_VERSIONS_DIRECTORY / "0019_summary_cache.py").read_text()

_UNDO_0019 = f"""
    DROP FUNCTION log_changed_block, invalidate_cached_blocks CASCADE;
    DROP TABLE {", ".join(re.findall(r"CREATE TABLE ([a-z_]+)", _MIGRATION_0019))} CASCADE;
    DROP INDEX entries_by_emdb_id;
"""

# Migration 0018 only adds tables and columns.
_UNDO_0018 = "".join(
    [f"DROP TABLE {table} CASCADE;" for table in re.findall(r"CREATE TABLE (\w+)", _MIGRATION_0018)]
    + [
        f"ALTER TABLE {table} DROP {column} CASCADE;"
        for table, additions in re.findall(r"ALTER TABLE (\w+)([^;]+)", _MIGRATION_0018)
        for column in re.findall(r"ADD (\w+)", additions)
    ]
)

DOWNGRADE_TO_0016 = f"""
    {_UNDO_0019}
    {_UNDO_0018}
    DROP TABLE entry_components, wwpdb_components, restraint_dictionaries CASCADE;
    ALTER TABLE entries DROP restraints CASCADE;
    ALTER TABLE stereochemistry_summaries
        DROP clashscore CASCADE, DROP atom_count, DROP symmetry_reason,
        DROP checked_residues CASCADE;
    ALTER TABLE stereochemistry_summaries RENAME protein_clashscore TO clashscore;
    UPDATE valdb_version SET version_num = '0016';
"""
