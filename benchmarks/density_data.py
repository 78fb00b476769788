"""The entries with experimental data, split into a development and a held-out part.

Proteins are sorted by resolution, and every third is held out with all of its entries.
"""

import csv
from pathlib import Path
from typing import Literal, NamedTuple

_DIRECTORY_BY_KIND = {"map": "em_maps", "reflections": "xray_data"}
_PROTEIN_BY_ENTRY = {
    **dict.fromkeys(("7a4m", "emd9865", "emd20026"), "apoferritin"),
    **dict.fromkeys(("6yyt", "7bv2"), "SARS-CoV-2 polymerase"),
    **dict.fromkeys(("3ay4", "4byh"), "IgG Fc"),
    **dict.fromkeys(("3ds1", "3dtj"), "HIV-1 capsid"),
}


class DensityEntry(NamedTuple):
    name: str
    resolution: float
    model_path: Path
    data_path: Path


def list_entries(
    data: Path,
    tables: Path,
    kind: Literal["map", "reflections"],
    part: Literal["development", "test", "all"],
) -> list[DensityEntry]:
    """Return the entries of `kind` in `part`, in order of resolution."""
    name = _DIRECTORY_BY_KIND[kind]
    with (tables / f"{name}.tsv").open() as file:
        entries = [
            DensityEntry(
                row["name"],
                float(row["resolution"]),
                data / name / row["model_file"],
                data / name / row["data_file"],
            )
            for row in csv.DictReader(file, delimiter="\t")
        ]
    entries.sort(key=lambda entry: entry.resolution)
    proteins = [_PROTEIN_BY_ENTRY.get(entry.name, entry.name) for entry in entries]
    held_out = list(dict.fromkeys(proteins))[1::3]
    return [
        entry
        for entry, protein in zip(entries, proteins, strict=True)
        if part == "all" or (protein in held_out) == (part == "test")
    ]
