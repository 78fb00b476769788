"""The labelled register errors, and their split into development and test sets."""

import hashlib
import sys
from collections import defaultdict
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "training"))
from tsv_files import read_tsv

DATA_DIRECTORIES = ("register", "em", "membrane")  # for duplicates, the first is used
SPLITS = ("development", "test")


def assign_split(name):
    return SPLITS[hashlib.sha256(name.encode()).digest()[0] % 2]


def load_labels(tables_directory):
    """Return the labelled segments and chains, each with its split under the key `part`.

    Files that share a family, or of which one is the other's reference, are in the same split.
    """
    segments = read_tsv(tables_directory / "register_stretches.tsv")
    chains = read_tsv(tables_directory / "register_chains.tsv")
    groups = []
    for row in segments + chains:
        names = {row["file"], row["reference"], row.get("family", row["file"])}
        overlapping_groups = [group for group in groups if group & names]
        groups = [group for group in groups if not group & names] + [
            names.union(*overlapping_groups)
        ]
    for row in segments + chains:
        row["part"] = assign_split(min(next(group for group in groups if row["file"] in group)))
    for row in segments:
        row |= {name: int(row[name]) for name in ("first", "last", "shift")}
    for row in chains:
        ranges = (map(int, span.split("-")) for span in row["agreeing"].split(","))
        row["agreeing"] = {number for first, last in ranges for number in range(first, last + 1)}
    return segments, chains


def get_entry_name(file):
    return Path(file).stem


def get_residue_numbers(row):
    return set(range(row["first"], row["last"] + 1))


def is_matching_finding(finding, segment):
    """Return whether `finding` has the shift of `segment` and covers at least half of it."""
    common_numbers = get_residue_numbers(finding) & get_residue_numbers(segment)
    return finding["shift"] == segment["shift"] and 2 * len(common_numbers) >= len(
        get_residue_numbers(segment)
    )


def describe_segment(row):
    return f"{row['chain']} {row['first']}-{row['last']} {row['shift']:+}"


def group_unlabeled_findings(findings, segments):
    """Return the `findings` that match no segment, grouping copies within an entry."""
    copies = defaultdict(list)
    for finding in findings:
        if not any(
            get_entry_name(row["file"]) == finding["entry"] and is_matching_finding(finding, row)
            for row in segments
        ):
            copies[finding["entry"], finding["shift"], finding["first"] // 10].append(finding)
    return list(copies.values())
