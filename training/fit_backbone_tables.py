"""Fit the CaBLAM contours and the Rama-Z tables, and write them into the package.

Usage: python training/fit_backbone_tables.py DATA

DATA contains xray/.
"""

import sys
from pathlib import Path

import numpy as np

import valdb
from valdb.training.backbone_tables import train_backbone_tables

OUTPUT_PATH = Path(__file__).parents[1] / "valdb" / "stereochemistry" / "backbone_tables.npz"

if __name__ == "__main__":
    paths = sorted(Path(sys.argv[1], "xray").iterdir())
    tables = train_backbone_tables(map(valdb.read, paths))
    np.savez_compressed(OUTPUT_PATH, **tables._asdict())
    mean, deviation = tables.rama_calibration
    print(f"{len(paths):,} entries; mean Ramachandran score {mean:.4f} ± {deviation:.4f}")
