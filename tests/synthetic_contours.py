"""Small grids in the format of the Top8000's, which valdb accepts in place of the published."""

import hashlib
from itertools import product

from valdb.stereochemistry import top8000
from valdb.stereochemistry.torsions import TORSION_CLASSES

BIN_COUNT = 4


def format_grid(file_name, periods):
    """Return a grid that is 0.5 for a backbone. For a side chain, it is 0 but in its first bin."""
    is_backbone = file_name.startswith("rama")
    lower = -180.0 if is_backbone else 0.0
    header = [
        f"#   x{axis}: {lower} {lower + period} {BIN_COUNT} true"
        for axis, period in enumerate(periods, 1)
    ]
    bins = range(BIN_COUNT if is_backbone else 1)
    centres = ([lower + (index + 0.5) * period / BIN_COUNT for index in bins] for period in periods)
    rows = (" ".join(map(str, [*point, "5.0E-1"])) for point in product(*centres))
    return "".join(f"{line}\n" for line in [*header, *rows])


def write_synthetic_grids(directory, monkeypatch):
    """Write the grids in the repository's layout, make their checksums the expected ones."""
    for name, torsion_class in zip(top8000.GRID_FILE_NAMES, TORSION_CLASSES, strict=True):
        content = format_grid(name, torsion_class.periods).encode()
        monkeypatch.setitem(top8000.SHA256_BY_FILE_NAME, name, hashlib.sha256(content).hexdigest())
        path = directory / top8000.get_repository_path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return directory
