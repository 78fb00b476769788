"""Measure how time and memory scale with entry size, up to 2.5 million atoms.

    python benchmarks/size_scaling.py [MAX_ATOM_COUNT]

Each entry is a planar tiling of the example membrane protein, so every residue gets both scores.
"""

import math
import sys
import tempfile
from functools import partial
from pathlib import Path

import gemmi
import numpy as np
from command_timing import VALDB_COMMAND, create_temporary_home, measure_command

import valdb
from valdb import membrane
from valdb.runtime.processes import run_in_subprocess

MODEL_PATH = Path(__file__).parent.parent / "examples" / "membrane_model.pdb"
SPACING = 55  # Å between copies
PARSE_ONLY_SCRIPT = "import gemmi, sys; gemmi.read_structure(sys.argv[1])"


def write_tiled_assembly(path, atom_count):
    """Write a tiled assembly of at least `atom_count` atoms to `path`; return its atom count."""
    axes = membrane.locate(valdb.read(MODEL_PATH)).placement.axes
    structure = gemmi.read_structure(str(MODEL_PATH))
    original = structure[0].clone()
    copy_count = math.ceil(atom_count / original.count_atom_sites())
    del structure[0][:]
    for copy_index in range(copy_count):
        shift = SPACING * np.array(divmod(copy_index, math.isqrt(copy_count))) @ axes[:2]
        translated = original.clone()
        translated.transform_pos_and_adp(gemmi.Transform(gemmi.Mat33(), gemmi.Vec3(*shift)))
        translated[0].name = f"A{copy_index}"
        for residue in translated[0]:
            residue.subchain, residue.entity_type = f"A{copy_index}", gemmi.EntityType.Polymer
        structure[0].add_chain(translated[0])
    structure.make_mmcif_document().write_file(str(path))
    return structure[0].count_atom_sites()


def main(max_atom_count=2_500_000):
    with tempfile.TemporaryDirectory() as directory, create_temporary_home():
        measure_command(VALDB_COMMAND, "ingest", MODEL_PATH)
        print("    atoms  command       wall s   CPU s  peak MB")
        for target_atom_count in (
            int(max_atom_count) // 16,
            int(max_atom_count) // 4,
            int(max_atom_count),
        ):
            path = Path(directory, f"tiled_{target_atom_count}.cif")
            # Use a subprocess: a child's reported peak memory includes its parent's.
            atom_count = run_in_subprocess(partial(write_tiled_assembly, path), target_atom_count)
            commands = {
                "gemmi only": [sys.executable, "-c", PARSE_ONLY_SCRIPT, path],
                "report": [VALDB_COMMAND, "report", path],
                "ingest, hbos": [
                    VALDB_COMMAND,
                    "ingest",
                    path,
                    "--scores",
                    "hbos",
                    "--name",
                    path.name,
                ],
                "ingest": [VALDB_COMMAND, "ingest", path],
            }
            for label, command in commands.items():
                wall_seconds, peak_mb, cpu_seconds = measure_command(*command)
                print(
                    f"{atom_count:9,}  {label:12} "
                    f"{wall_seconds:7.1f} {cpu_seconds:7.1f} {peak_mb:8.0f}",
                    flush=True,
                )
        with valdb.Archive() as archive:
            count_query = (
                f"SELECT count(qmeanbrane) FROM residue_scores WHERE entry = '{path.stem}'"
            )
            print(
                f"{archive.sql(count_query)[0]['count']:,} residues of the largest have QMEANBrane"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
