"""Fit the Ramachandran and rotamer contours, and write them into the package.

Usage: python training/fit_contours.py DATA

DATA contains xray/. Entries in DATA/wwpdb_reports are excluded, because the benchmark uses them.
"""

import sys
from pathlib import Path

import valdb
from valdb.training.contours import train_contours

OUTPUT_PATH = Path(__file__).parents[1] / "valdb" / "stereochemistry" / "contours.bin"

if __name__ == "__main__":
    data_directory = Path(sys.argv[1])
    held_out_ids = {path.name[:4] for path in (data_directory / "wwpdb_reports").iterdir()}
    paths = [
        path
        for path in sorted((data_directory / "xray").iterdir())
        if path.name[:4] not in held_out_ids
    ]
    contours = train_contours(map(valdb.read, paths), "xray")
    OUTPUT_PATH.write_bytes(contours.to_bytes())
    print(f"{contours.name}: {contours.description}")
