"""Time a sync with no new entries, on the archive of large_archive.py in VALDB_HOME.

Usage: python benchmarks/idle_sync.py

The entries are recorded in `synced_entries` for the run, and those rows are deleted afterwards.
"""

import resource
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import valdb

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from fake_wwpdb_server import FakeWwpdbServer

MODIFICATION_TIME = datetime(2020, 1, 1, tzinfo=UTC)
MARK_SYNCED_SQL = """
    INSERT INTO synced_entries SELECT name, %s, false FROM entries
    WHERE is_current AND pdb_id IS NOT NULL RETURNING entry
"""


def main():
    with (
        valdb.Archive() as archive,
        tempfile.TemporaryDirectory() as directory,
        FakeWwpdbServer(Path(directory), "current") as wwpdb,
    ):
        if archive.status()["last_sync"]:
            sys.exit("This archive has been synced; use one created by large_archive.py.")
        with archive.engine.begin() as connection:
            names = (
                connection.exec_driver_sql(MARK_SYNCED_SQL, (int(MODIFICATION_TIME.timestamp()),))
                .scalars()
                .all()
            )
        try:
            wwpdb.released = {name.upper(): MODIFICATION_TIME.isoformat() for name in names}
            wwpdb.write_inventories()
            start_time = time.perf_counter()
            command = [Path(sys.executable).with_name("valdb"), "sync", "--mirror", wwpdb.url]
            subprocess.run(command, check=True)
            usage = resource.getrusage(resource.RUSAGE_CHILDREN)
            print(
                f"{time.perf_counter() - start_time:.1f} s, "
                f"{usage.ru_utime + usage.ru_stime:.1f} s of "
                f"CPU, {usage.ru_maxrss / 1024:.0f} MB"
            )
        finally:
            with archive.engine.begin() as connection:
                connection.exec_driver_sql("TRUNCATE synced_entries, syncs")


if __name__ == "__main__":
    main()
