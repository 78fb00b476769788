"""Read TSV tables. Uses only the standard library, since ProMod3's Python imports it too."""

import csv


def read_tsv(path):
    """Return the rows of the TSV file at `path`, as dicts keyed by column name."""
    with path.open(newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))
