"""Populate an archive with every kind of stored data, and dump it for test_released_archive.py.

    python make_released_archive.py OUTPUT.sql.xz

Run this script with the Python of the release to preserve, and with pg_dump on the PATH. The
script and synthetic_entries.py may therefore import only names that the release has.
"""

import lzma
import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import psycopg
from synthetic_entries import LYSOZYME_PATH, write_entry, write_validation_report

import valdb
from valdb import hbos
from valdb.archive import references

BARREL_PATH = Path(__file__).resolve().parent.parent / "data" / "barrel_model.pdb"
CREATE_USER_VIEWS = """
    CREATE VIEW my_worst AS SELECT entry, number, hbos, title FROM anomalies WHERE hbos > 11;
    CREATE VIEW my_rates AS SELECT entry, over_8::real / scored AS rate FROM pdb_counts;
"""


def write_filtered_copy(name, source_path, predicate):
    """Write the lines of `source_path` that satisfy `predicate` to the file `name`."""
    Path(name).write_text("".join(filter(predicate, source_path.read_text().splitlines(True))))
    return name


def write_register_shift_entry(path):
    """Write a 3.5 Å lysozyme entry whose residues 88 to 100 are out of register by +1."""
    lines = write_entry(path, resolution=3.5, chains=[slice(4, None)]).read_text().splitlines(True)
    coordinates = {
        (int(line[22:26]), line[12:16]): line[30:54] for line in lines if line.startswith("ATOM")
    }
    records = []
    for line in lines:
        if not line.startswith("ATOM") or not 88 <= int(line[22:26]) <= 100:
            records.append(line)
        elif line[12:16].strip() in ("N", "CA", "C", "O"):
            records.append(line[:30] + coordinates[int(line[22:26]) + 1, line[12:16]] + line[54:])
    path.write_text("".join(records))
    return path


def add_second_reference(archive):
    shipped = hbos.shipped_reference()
    # The function is named `add` up to release 0.3.1.
    add_reference = getattr(references, "add_reference", None) or references.add
    with archive.engine.begin() as connection:
        add_reference(connection, type(shipped)("second", "flatter", shipped.density**0.5))


def fill_archive(archive):
    entry_path = write_entry(Path("1abc.pdb"), noise=0.3, chains=(slice(0, 60), slice(2, 60)))
    findings = {1: [("", "<clash/>")], 4: [('rama="OUTLIER"', "<bond-outlier/>")]}
    report_path = write_validation_report(
        Path("1abc_validation.xml.gz"), valdb.read(entry_path), findings, [9]
    )
    Path("table.csv").write_text("entry,method,resolution,deposited\n5abc,EM,3,2018-01-01\n")
    missing_atom_path = write_filtered_copy(
        "5abc.pdb", BARREL_PATH, lambda line: line[12:16] + line[22:26] != " N    20"
    )
    archive.ingest(entry_path, report_path, missing_atom_path, metadata="table.csv")
    archive.ingest(
        write_filtered_copy("trace.pdb", LYSOZYME_PATH, lambda line: line[12:16] == " CA ")
    )
    forced_path = write_filtered_copy("forced.pdb", BARREL_PATH, bool)
    archive.ingest(forced_path, membrane_class="helical", model="linear")
    for seed in (1, 2):
        archive.ingest(write_entry(Path("mine.pdb"), noise=0.3, seed=seed, chains=[slice(0, 40)]))
    # Up to release 0.3.1, this local model is the evidence for a register finding in 1bad.
    local_model_path = write_entry(Path("unpublished.pdb"), header_id="xxxx", resolution=1.0)
    archive.ingest(local_model_path, write_register_shift_entry(Path("1bad.pdb")))
    add_second_reference(archive)
    archive.use_reference("second")
    entry_options = {"noise": 0.4, "chains": [slice(30, 90)]}
    archive.ingest(write_entry(Path("2abc.pdb"), **entry_options), scores=["hbos"])
    archive.ingest(write_entry(Path("3abc.pdb"), **entry_options), scores=["qmeanbrane"])
    archive.add_dataset("listed", ids=["1abc", "mine", "9zzz"], chains="all")
    archive.add_dataset("coarse", method="em", min_resolution=2.5)
    archive.ingest(write_entry(Path("4abc.pdb"), **entry_options), queue=True)
    archive.score("2abc", queue=True)


def run_command(*arguments):
    return subprocess.run(arguments, check=True, stdout=subprocess.PIPE, text=True).stdout


def main(output_path):
    valdb_command = Path(sys.executable).with_name("valdb")
    with tempfile.TemporaryDirectory() as working_directory:
        os.chdir(working_directory)
        os.environ["VALDB_HOME"] = "home"
        os.environ.pop("VALDB_DATABASE_URL", None)
        try:
            with valdb.Archive() as archive:
                fill_archive(archive)
            url = run_command(valdb_command, "db", "url").strip()
            with psycopg.connect(url) as connection:
                connection.execute(CREATE_USER_VIEWS)
            dump = run_command(
                "pg_dump", "--no-owner", "--no-privileges", "--rows-per-insert=1000", url
            )
        finally:
            run_command(valdb_command, "db", "stop")
    plain_sql = "".join(line for line in dump.splitlines(True) if not line.startswith("\\"))
    output_path.write_bytes(lzma.compress(plain_sql.encode()))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
