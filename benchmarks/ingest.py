"""Compare the time to ingest files with the time to only parse them.

Usage: python benchmarks/ingest.py DATA [--em-only] [--rounds N]

DATA contains em/ and xray/. The first run converts em/ to .cif.gz, in DATA/em_cif.
"""

import argparse
import gzip
import sys
from pathlib import Path
from statistics import median

from command_timing import VALDB_COMMAND, create_temporary_home, measure_command

from valdb.checks.registry import CHECK_NAMES
from valdb.formats.parsing import parse_coordinates

ROUND_COUNT = 3
PARSE_ONLY_SCRIPT = """
import multiprocessing, pathlib, sys, gemmi
def parse(path):
    gemmi.read_structure(str(path))
files = sorted(pathlib.Path(sys.argv[1]).iterdir(), key=lambda path: -path.stat().st_size)
with multiprocessing.get_context("fork").Pool(2) as pool:
    pool.map(parse, files, chunksize=1)
"""


def convert_em_set_to_mmcif(data_directory):
    directory = data_directory / "em_cif"
    directory.mkdir(exist_ok=True)
    for path in (data_directory / "em").iterdir():
        output_path = directory / f"{path.stem}.cif.gz"
        if not output_path.exists():
            content = path.read_bytes()
            if path.suffix != ".cif":
                model = parse_coordinates(content).model
                model.setup_entities()
                content = model.make_mmcif_document().as_string().encode()
            output_path.write_bytes(gzip.compress(content, 6))
    return directory


def measure_round(directories):
    def measure_ingest(set_name, scores):
        options = "--pdb", "--scores", scores, "--jobs", 2
        return measure_command(VALDB_COMMAND, "ingest", directories[set_name], *options)

    usages = {
        "em: parsing only, two processes": measure_command(
            sys.executable, "-c", PARSE_ONLY_SCRIPT, directories["em"]
        )
    }
    with create_temporary_home():
        usages["em: HBOS, with server creation"] = measure_ingest("em", "hbos")
        usages["em: unchanged"] = measure_ingest("em", "hbos")
    for label, scores in (("HBOS", "hbos"), ("all checks", ",".join(CHECK_NAMES))):
        with create_temporary_home():
            measure_command(VALDB_COMMAND, "db", "start")
            usages |= {f"{name}: {label}": measure_ingest(name, scores) for name in directories}
    return usages


def main(data_directory, em_only, round_count):
    directories = {"em": convert_em_set_to_mmcif(data_directory)}
    if not em_only:
        directories["xray"] = data_directory / "xray"
    rounds = [measure_round(directories) for _ in range(round_count)]
    baseline_name = next(iter(rounds[0]))
    print(f"{'':36}{'s':>7}{'entries/s':>11}{'× parsing':>11}{'MB':>6}")
    for name in rounds[0]:
        seconds = median(usages[name].seconds for usages in rounds)
        ratio = median(usages[name].seconds / usages[baseline_name].seconds for usages in rounds)
        file_count = len(list(directories[name.partition(":")[0]].iterdir()))
        ratio_text = f"{ratio:.2f}" if name.startswith("em") else ""
        peak_mb = max(usages[name].megabytes for usages in rounds)
        print(f"{name:36}{seconds:7.2f}{file_count / seconds:11.0f}{ratio_text:>11}{peak_mb:6.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--em-only", action="store_true")
    parser.add_argument("--rounds", dest="round_count", type=int, default=ROUND_COUNT)
    main(**vars(parser.parse_args()))
