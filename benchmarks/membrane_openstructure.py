"""Run OpenStructure's FindMembrane for benchmarks/membrane.py, under the system's Python.

Reads one JSON object per line (entry, file, rotation, shift) and prints the placement, in the frame
of the transformed structure, with the CPU seconds of the FindMembrane call.
"""

import json
import sys
import time

from ost import geom, io, mol

for line in sys.stdin:
    job = json.loads(line)
    entity = io.LoadPDB(job["file"], fault_tolerant=True)
    entity = mol.CreateEntityFromView(entity.Select("peptide=true and ele!=H,D"), False)
    rows = [[*row, shift] for row, shift in zip(job["rotation"], job["shift"], strict=True)]
    entity.EditXCS().ApplyTransform(geom.Mat4(*rows[0], *rows[1], *rows[2], 0, 0, 0, 1))
    start_time = time.process_time()
    membrane = mol.alg.FindMembrane(entity, False)
    seconds = time.process_time() - start_time
    normal = list(membrane.membrane_axis.data)
    result = {
        "entry": job["entry"],
        "normal": normal,
        "centre": [membrane.pos * component for component in normal],
        "width": membrane.width,
        "seconds": seconds,
    }
    print(json.dumps(result), flush=True)
