"""Run OpenStructure's lDDT for benchmarks/lddt.py, under the system's Python.

Reads one JSON list per line (model, reference, radius) and prints the overall lDDT, each residue's
by number, and the CPU seconds without reading the files.
"""

import json
import sys
import time

import ost
from ost import io, mol

ost.PushVerbosityLevel(-1)
for line in sys.stdin:
    *paths, radius = json.loads(line)
    entities = [io.LoadPDB(path, fault_tolerant=True) for path in paths]
    model, reference = (
        entity.Select("peptide=true and ele!=H and aname!=OXT") for entity in entities
    )
    start_time = time.process_time()
    distances = mol.alg.CreateDistanceList(reference, radius)
    settings = mol.alg.lDDTSettings(radius=radius, label="lddt")
    overall = mol.alg.LocalDistDiffTest(model, [reference], distances, settings)
    seconds = time.process_time() - start_time
    residues = {
        residue.number.num: residue.GetFloatProp("lddt")
        for residue in model.residues
        if residue.HasProp("lddt")
    }
    print(json.dumps({"lddt": overall, "residues": residues, "seconds": seconds}), flush=True)
