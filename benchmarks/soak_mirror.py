"""The content of the fake mirror that soak.py syncs from."""

import gzip
import random
import re
import time
from typing import NamedTuple

import gemmi
import numpy as np
from density_data import DensityEntry, list_entries

from valdb.archive.data_files import DataRecord
from valdb.checks.experimental_data import ExperimentalData
from valdb.formats.files import decompress_if_gzipped
from valdb.formats.maps import read_map_header, read_map_region
from valdb.ingest.wwpdb.http_client import validate_gzip_stream

SEED = 5
DIRECTORIES_WITHOUT_DATA = ("em", "xray", "membrane")
FIRST_EMDB_NUMBER = 10_000
NOISE_MAP_SHAPE = (160, 160, 160)
EM_HEADER = """\
EXPDTA    ELECTRON MICROSCOPY
REMARK   2 RESOLUTION. {resolution:7.2f} ANGSTROMS.
REMARK 900 RELATED ID: EMD-{number}   RELATED DB: EMDB
"""


class Source(NamedTuple):
    kind: str  # "map", "reflections" or "no data"
    entry: DensityEntry


def list_sources(arguments):
    """Return the models in PDB format that `arguments` select, in a fixed random order."""
    rng = random.Random(SEED)

    def sample(items, count):
        return rng.sample(items, min(count or len(items), len(items)))

    paths = sorted(
        path for name in DIRECTORIES_WITHOUT_DATA for path in (arguments.data / name).glob("*.pdb")
    )
    sources = [
        Source("no data", DensityEntry(path.stem, None, path, None))
        for path in sample(paths, arguments.sample)
    ]
    for kind in ("reflections", "map"):
        entries = list_entries(arguments.data, arguments.tables, kind, "all")
        entries = [entry for entry in entries if entry.model_path.suffix == ".pdb"]
        sources += (Source(kind, entry) for entry in sample(entries, arguments.data_sample))
    return sources


def convert_to_mmcif(mtz_path):
    """Return the MTZ file `mtz_path` as structure-factor mmCIF, which wwPDB serves."""
    mtz = gemmi.read_mtz_file(str(mtz_path))
    if column := mtz.column_with_label("FOM"):
        column.type = "W"  # gemmi rejects any other type, which one of the files has
    return gemmi.MtzToCif().write_cif_to_string(mtz)


def populate_mirror(mirror, arguments):
    """Release each source `arguments.times` times, under new IDs. Copies share their map.

    Return the bytes that each entry downloads, for "coordinates" and for each kind of source.
    """
    copies = list(enumerate(list_sources(arguments), FIRST_EMDB_NUMBER)) * arguments.times
    random.Random(SEED).shuffle(copies)
    download_bytes = {step: {} for step in ("coordinates", "reflections", "map", "no data")}
    for index, (number, (kind, entry)) in enumerate(copies):
        name, text = np.base_repr(36**3 + index, 36).lower(), entry.model_path.read_text()
        data_path = None
        if kind == "map":
            header = EM_HEADER.format(resolution=entry.resolution, number=number)
            text = header + "".join(re.findall(r"(?m)^(?:ATOM  |HETATM|TER).*\n", text))
            content = decompress_if_gzipped(entry.data_path.read_bytes())
            data_path = mirror.release_map(number, content, contour_level=0.1)
        elif kind == "reflections":
            data_path = mirror.release_structure_factors(name, convert_to_mmcif(entry.data_path))
        text = re.sub(r"(?m)^(HEADER.{56}).{4}", rf"\g<1>{name.upper()}", text, count=1)
        path = mirror.write_gzipped_file(mirror.get_entry_path(name), text)
        download_bytes["coordinates"][name] = path.stat().st_size
        download_bytes[kind][name] = data_path.stat().st_size if data_path else 0
        mirror.released[name.upper()] = "2020-01-01T00:00:00+0000"
    mirror.write_inventories()
    return download_bytes


def measure_map_streaming(directory):
    """Return the gzipped MB per CPU second at which a downloaded map is verified, hashed and read.

    The mirror's maps are cropped and masked. A deposited one is larger and mostly noise, and this
    cost grows with its size.
    """
    noise = np.random.default_rng(SEED).standard_normal(NOISE_MAP_SHAPE, np.float32)
    ccp4, path = gemmi.Ccp4Map(), directory / "noise.map"
    ccp4.grid = gemmi.FloatGrid(
        noise, gemmi.UnitCell(*noise.shape, 90, 90, 90), gemmi.SpaceGroup(1)
    )
    ccp4.update_ccp4_header()
    ccp4.write_ccp4_map(str(path))
    path.write_bytes(gzip.compress(path.read_bytes(), 1))
    start_time = time.process_time()
    with path.open("rb") as file:
        validate_gzip_stream(file)
    DataRecord.from_data(ExperimentalData("map", path))
    read_map_region(read_map_header(path), np.zeros((1, 3)), 8)
    return path.stat().st_size / 1e6 / (time.process_time() - start_time)
