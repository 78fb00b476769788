"""The imports of the ingest pipeline."""

import subprocess
import sys

IMPORT_SCRIPT = """
import sys
import valdb.ingest.pipeline
valdb.checks.registry.preload_implementations(["hbos"])
print(*sys.modules)
"""


def test_pipeline_with_hbos_alone_imports_no_numba():
    output = subprocess.check_output([sys.executable, "-P", "-c", IMPORT_SCRIPT], text=True)
    assert {"valdb.hbos.check", "numba"}.intersection(output.split()) == {"valdb.hbos.check"}
