"""Time clustering and register comparison in an archive with a cluster of thousands of entries.

usage: sequence_clusters.py DATA [ENTRIES]
       sequence_clusters.py DATA antibodies [COUNT...]

It adds entries to the archive in VALDB_HOME, which may be of any size, and removes them afterwards.
The large cluster is ENTRIES (5,000) models of lysozyme, each with its own ends, mutations, noise
and resolution; one in 50 has a register error. DATA/em and DATA/xray represent a typical ingest.

`antibodies` needs no archive. It prints the CPU time to cluster COUNT (500 and 5,000) generated
antibody chains in one batch, and then to add each of ten more.
"""

import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np
from antibodies import generate_chain, load_templates
from command_timing import VALDB_COMMAND
from fastapi.testclient import TestClient

import valdb
from valdb.checks.registry import CHECK_NAMES
from valdb.register.clustering import ClusterSequence, IncrementalClusterer
from valdb.web.app import create_app

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from register_shift_models import build_lysozyme_atoms, write_model

OTHER_CHECKS = ",".join(name for name in CHECK_NAMES if name != "register")
PREFIX = "protein-benchmark"


def write_variant(path, seed, resolution=None):
    rng = np.random.default_rng(seed)
    residue_range = range(rng.integers(1, 5), rng.integers(126, 131))
    mutated_numbers = set(rng.integers(1, 130, 2))
    atoms = [
        replace(atom, residue="GLY") if atom.number in mutated_numbers else atom
        for atom in build_lysozyme_atoms(int(seed % 50 == 49), keep=residue_range)
        if atom.number not in mutated_numbers or atom.name in ("N", "CA", "C", "O")
    ]
    noise = rng.normal(0, 0.01, (len(atoms), 3))
    perturbed = [
        replace(atom, xyz=atom.xyz + offset) for atom, offset in zip(atoms, noise, strict=True)
    ]
    return write_model(path, perturbed, resolution or rng.uniform(1.0, 4.0))


def time_ingest(source, *options):
    start_time = time.perf_counter()
    command = [VALDB_COMMAND, "ingest", source, "--prefix", PREFIX, *options]
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start_time


def remove_entries(archive, name_prefix):
    rows = archive.sql(
        f"SELECT entry FROM entry_summary WHERE entry LIKE '{PREFIX}/{name_prefix}%'"
    )
    for start in range(0, len(rows), 1000):
        archive.remove(*(row["entry"] for row in rows[start : start + 1000]))


def copy_as_local_models(files, directory):
    """Copy `files` to `directory` without their PDB IDs, which may already be in the archive."""
    directory.mkdir()
    for index, file in enumerate(files):
        lines = file.read_text(errors="replace").splitlines(keepends=True)
        retained_lines = (line for line in lines if not line.startswith("HEADER"))
        (directory / f"other{index}.pdb").write_text("".join(retained_lines))
    return directory


def time_register_check(archive, title, source, rounds=3):
    seconds = {"without": [], "with": []}
    for _ in range(rounds):
        for name, options in (("without", ["--scores", OTHER_CHECKS]), ("with", [])):
            seconds[name].append(time_ingest(source, *options))
            remove_entries(archive, "other")
    without_register, with_register = map(median, seconds.values())
    print(
        f"{title}: {without_register:.2f} s, and {with_register:.2f} s with register: "
        f"{with_register / without_register - 1:+.0%}"
    )


def time_query(archive, query):
    start_time = time.perf_counter()
    archive.sql(query)
    print(f"{1000 * (time.perf_counter() - start_time):5.0f} ms  {query}")


def time_page(archive, protein):
    client, times = TestClient(create_app(archive.engine, None, None, token=None)), []
    for _ in range(6):
        start_time = time.perf_counter()
        client.get(f"/proteins/{protein}").raise_for_status()
        times.append(time.perf_counter() - start_time)
    print(f"{1000 * median(times):5.0f} ms  cluster page")


def time_antibodies(data_directory, sequence_count):
    templates, rows = load_templates(data_directory / "em"), {}

    def fetch_sequences(seeds, is_representative):
        return [
            ClusterSequence(*fields)
            for fields, row_seeds in rows.values()
            if (fields[0] == fields[2]) == is_representative and not row_seeds.isdisjoint(seeds)
        ]

    def add_chains(seeds):
        chains = [generate_chain(templates, seed) for seed in seeds]
        start_time = time.process_time()
        for row in IncrementalClusterer(fetch_sequences).update_clusters(
            list(map(ClusterSequence.from_letters, chains)), []
        ):
            rows[row.id] = (row.id, row.letters, row.cluster_id), set(row.seeds)
        return time.process_time() - start_time

    add_chains(range(10**6, 10**6 + 20))  # loads the compiled kernels
    rows.clear()
    batch_seconds = add_chains(range(sequence_count))
    cluster_count = len({fields[2] for fields, _ in rows.values()})
    seconds = [add_chains([seed]) for seed in range(sequence_count, sequence_count + 10)]
    print(
        f"{sequence_count} chains, {cluster_count} proteins: {batch_seconds:.2f} s; "
        f"one more: {median(seconds):.3f} s, maximum {max(seconds):.3f} s"
    )


def main(archive, data_directory, entry_count, scratch_directory):
    for seed in range(entry_count):
        write_variant(scratch_directory / "large" / f"large{seed}.pdb", seed)
    print(f"{entry_count} entries of one cluster: {time_ingest(scratch_directory / 'large'):.1f} s")
    time_register_check(
        archive,
        "1 more cluster member",
        write_variant(scratch_directory / "other.pdb", entry_count, 2.5),
        rounds=5,
    )
    for seed in range(entry_count, entry_count + 200):
        write_variant(scratch_directory / "more" / f"other{seed}.pdb", seed, 2 + seed % 20 / 10)
    time_register_check(archive, "200 more cluster members", scratch_directory / "more")
    for name, stride in (("em", 2), ("xray", 3)):
        files = sorted((data_directory / name).glob("*.pdb"))[::stride]
        time_register_check(
            archive,
            f"{len(files)} of {name}/",
            copy_as_local_models(files, scratch_directory / name),
        )
    seconds = time_ingest(write_variant(scratch_directory / "best0.pdb", 0, 0.8))
    print(f"a new best-resolution member: {seconds:.1f} s")
    (row,) = archive.sql(f"SELECT protein FROM protein_chains WHERE entry = '{PREFIX}/best0'")
    time_page(archive, row["protein"])
    where_clause = f"WHERE protein = '{row['protein']}'"
    time_query(archive, f"SELECT * FROM protein_chains {where_clause} ORDER BY resolution")
    time_query(
        archive, f"SELECT count(*) FROM protein_residues {where_clause} AND protein_position = 35"
    )
    time_query(archive, f"SELECT * FROM protein_residues WHERE entry = '{PREFIX}/best0'")


if __name__ == "__main__" and sys.argv[2:3] == ["antibodies"]:
    for chain_count in sys.argv[3:] or [500, 5000]:
        time_antibodies(Path(sys.argv[1]), int(chain_count))
elif __name__ == "__main__":
    with valdb.Archive() as archive, tempfile.TemporaryDirectory() as scratch:
        try:
            main(archive, Path(sys.argv[1]), int((sys.argv[2:] or [5000])[0]), Path(scratch))
        finally:
            remove_entries(archive, "")
