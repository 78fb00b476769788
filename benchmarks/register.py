"""Measure the recall and false positives of the register check on labelled errors.

usage: register.py DATA TABLES [development]

DATA contains register/, em/, membrane/ and models/; TABLES contains their .tsv files. The first
three are ingested into the archive in VALDB_HOME, which must otherwise be empty. With
`development`, the test split is not shown: use that while changing the method.
"""

import sys
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

from register_labels import (
    DATA_DIRECTORIES,
    SPLITS,
    assign_split,
    describe_segment,
    get_entry_name,
    get_residue_numbers,
    group_unlabeled_findings,
    is_matching_finding,
    load_labels,
    read_tsv,
)

import valdb
from valdb.register.check import compare_with_reference_model

read_structure = cache(valdb.read)


def compare_files(model, reference):
    structure = read_structure(model)
    return [
        {"entry": get_entry_name(model), "chain": structure.residue_chain_name[finding.first]}
        | {"first": structure.number[finding.first], "last": structure.number[finding.last]}
        | {"shift": finding.shift, "severity": finding.severity, "evidence": finding.evidence}
        for finding in compare_with_reference_model(structure, [], read_structure(reference))[0]
    ]


def print_accuracy(title, get_findings, segments, chains):
    """Print recall and false positives: findings with at least half their residues agreeing."""
    matches_by_segment = [
        [finding for finding in get_findings(row) if is_matching_finding(finding, row)]
        for row in segments
    ]
    overlaps = [
        (
            row,
            finding,
            len(get_residue_numbers(finding) & row["agreeing"]) / len(get_residue_numbers(finding)),
        )
        for row in chains
        for finding in get_findings(row)
    ]
    false_positives = [(row, finding) for row, finding, fraction in overlaps if fraction >= 0.5]
    severities = dict(Counter(matches[0]["severity"] for matches in matches_by_segment if matches))
    print(
        f"{title}: {sum(map(bool, matches_by_segment))} of {len(segments)} found {severities}; "
        f"{len(false_positives)}"
        f" false positives in {sum(len(row['agreeing']) for row in chains):,} agreeing residues,"
        f" and {sum(0 < fraction < 0.5 for *_, fraction in overlaps)} findings that overlap them"
    )
    for row in (
        row for row, matches in zip(segments, matches_by_segment, strict=True) if not matches
    ):
        print("  false negative", row["file"], describe_segment(row))
    for row, finding in false_positives:
        print("  false positive", row["file"], describe_segment(finding), finding["evidence"])


def compare_with_alphafold(data_directory, tables_directory, split):
    residue_count, findings = 0, []
    for row in read_tsv(tables_directory / "models.tsv"):
        if row["method"] == "alphafold" and assign_split(row["target"]) == split:
            directory = data_directory / "models" / row["target"]
            residue_count += len(read_structure(directory / "native.pdb"))
            matches = compare_files(directory / "native.pdb", directory / row["file"])
            findings += [f"{row['target']} {describe_segment(finding)}" for finding in matches]
    print(
        f"natives against AlphaFold: {len(findings)} findings in {residue_count:,} residues",
        findings,
    )


def main(data_directory, tables_directory, splits):
    with valdb.Archive() as archive:
        for name in DATA_DIRECTORIES:
            table = tables_directory / f"{name}.tsv"
            archive.ingest(data_directory / name, pdb=True, scores=["register"], metadata=table)
        stored_findings = archive.sql(
            "SELECT * FROM findings WHERE kind = 'register' ORDER BY 1, position"
        )
    findings_by_chain = defaultdict(list)
    for finding in stored_findings:
        findings_by_chain[finding["entry"], finding["chain"]].append(finding)

    def get_reference_findings(row):
        matches = compare_files(data_directory / row["file"], data_directory / row["reference"])
        return [finding for finding in matches if finding["chain"] == row["chain"]]

    segments, chains = load_labels(tables_directory)
    for split in splits:
        print(f"\n{split.upper()}")
        split_labels = [
            [row for row in table if row["part"] == split] for table in (segments, chains)
        ]
        print_accuracy(
            "one archive",
            lambda row: findings_by_chain[get_entry_name(row["file"]), row["chain"]],
            *split_labels,
        )
        print_accuracy("--against", get_reference_findings, *split_labels)
        compare_with_alphafold(data_directory, tables_directory, split)
    if len(splits) > 1:
        print("\nFindings that match no labelled segment in any chain:")
        for first, *copies in group_unlabeled_findings(stored_findings, segments):
            print(f"  {first['entry']} {describe_segment(first)} ×{1 + len(copies)}", end=" ")
            print(first["severity"], first["evidence"])


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:] or SPLITS)
