"""Compare the CPU time of the whole density check with that of cctbx's scaling and RSCC.

Usage: python benchmarks/density_reflections_speed.py DATA TABLES CCTBX_PYTHON [ENTRY...]

CCTBX_PYTHON is an interpreter that has PyPI's cctbx-base. The default entries are those with
reference values from cctbx. valdb's time is warm, on one thread, and includes reading the
reflections.
"""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import gemmi
import numpy as np
from density_data import list_entries
from density_reflections import read_rows

import valdb
from valdb.checks.check_input import CheckInput, CheckSettings
from valdb.checks.experimental_data import ExperimentalData
from valdb.density.check import run_density_check
from valdb.density.crystal_match import match_crystal
from valdb.density.observations import prepare_observations
from valdb.formats.reflections import read_reflections
from valdb.hbos import shipped_reference
from valdb.stereochemistry.contours import load_default_contours

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from synthetic_reflections import build_mtz


def time_valdb(entry, settings):
    data = ExperimentalData("reflections", entry.data_path)
    check_input = replace(
        CheckInput.from_structure(valdb.read(entry.model_path)), experimental_data=data
    )
    start_time = time.process_time()
    run_density_check(check_input, settings)
    return time.process_time() - start_time


def time_cctbx(entry, interpreter):
    """Return cctbx's time for the amplitudes and the free set that valdb uses."""
    reflections = read_reflections(entry.data_path)
    crystal = match_crystal(valdb.read(entry.model_path).atomic_model, reflections)
    data = prepare_observations(reflections, crystal)
    columns = {"FP F": data.amplitudes, "SIGFP Q": data.amplitudes / 20, "FREE I": data.is_free}
    mtz = build_mtz(gemmi.read_structure(str(entry.model_path)), data.hkl, columns)
    script = Path(__file__).with_name("density_reflections_cctbx.py")
    with tempfile.NamedTemporaryFile(suffix=".mtz") as file:
        mtz.write_to_file(file.name)
        output = subprocess.check_output([interpreter, script, entry.model_path, file.name])
    return float(output.split()[-1])


def main(data, tables, interpreter, names):
    summary_path = data / "reference_values" / "xray_summary_cctbx.tsv"
    names = names or [row["entry"] for row in read_rows(summary_path)]
    entries = [e for e in list_entries(data, tables, "reflections", "all") if e.name in names]
    settings = CheckSettings(shipped_reference(), None, None, load_default_contours())
    rows = []
    for entry in entries:
        own = min(time_valdb(entry, settings) for _ in range(2))
        peer = time_cctbx(entry, interpreter)
        rows.append((own, peer))
        print(
            f"{entry.name:15} valdb {own:.2f} s, cctbx {peer:.2f} s: {peer / own:.1f}", flush=True
        )
    own, peer = np.transpose(rows)
    print(
        f"valdb {own.sum():.1f} s, cctbx {peer.sum():.1f} s: {peer.sum() / own.sum():.1f} times as "
        f"fast; median {np.median(peer / own):.1f}, minimum {min(peer / own):.1f}"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3], sys.argv[4:])
