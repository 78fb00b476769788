"""Time the page of a large entry with many findings: nine copies of a model, side by side.

Usage: VALDB_HOME=... python benchmarks/entry_page.py MODEL

Run it on the archive of large_archive.py. It removes the entry again.
"""

import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import gemmi
import numpy as np
from command_timing import VALDB_COMMAND
from dashboard import run_dashboard_server, time_request

GRID_SIZE, SPACING = 3, 200  # copies, Å
ROUND_COUNT = 20


def write_copies(model, path):
    (original, *_), copies = gemmi.read_structure(model), gemmi.Model(1)
    for copy_index in range(GRID_SIZE**2):
        translated = original.clone()
        shift = gemmi.Vec3(
            *(SPACING * grid_index for grid_index in divmod(copy_index, GRID_SIZE)), 0
        )
        translated.transform_pos_and_adp(gemmi.Transform(gemmi.Mat33(), shift))
        for chain in translated:
            chain.name += str(copy_index)
            copies.add_chain(chain)
    structure = gemmi.Structure()
    structure.add_model(copies)
    structure.assign_subchains(force=True)
    structure.setup_entities()
    structure.make_mmcif_document().write_file(str(path))


if __name__ == "__main__":
    name = f"benchmark-{uuid.uuid4().hex}"
    with tempfile.TemporaryDirectory() as directory:
        write_copies(sys.argv[1], Path(directory, f"{name}.cif"))
        subprocess.run([VALDB_COMMAND, "ingest", directory], check=True)
    try:
        with run_dashboard_server() as client:
            for page in ("entries", "peers", "api/scene"):
                first_seconds, *times = (
                    time_request(client, f"/{page}/{name}") for _ in range(ROUND_COUNT + 1)
                )
                print(f"/{page}: first {first_seconds:.3f} s, median {np.median(times):.3f} s")
            report = client.get(f"/api/entries/{name}").json()
    finally:
        subprocess.run([VALDB_COMMAND, "remove", name, "--yes"], check=True)
    print(f"{len(report['residues']):,} residues, {len(report['findings']):,} findings")
