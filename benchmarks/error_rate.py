"""Count the errors and warnings reported for good high-resolution entries.

Usage: python benchmarks/error_rate.py DIRECTORY [--list]

`--list` also prints every error.
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np

import valdb

SEVERITIES = ("error", "warning")


def main(directory, *options):
    residue_count, kind_counts, counts_by_entry = 0, Counter(), []
    for path in sorted(Path(directory).iterdir()):
        report = valdb.assess(path)
        residue_count += report.residue_count
        severity_counts = Counter(finding.severity for finding in report.findings)
        counts_by_entry.append([severity_counts[severity] for severity in SEVERITIES])
        kind_counts.update((finding.severity, finding.kind) for finding in report.findings)
        for finding in report.findings if "--list" in options else ():
            if finding.severity == "error":
                print(f"{path.name}\t{finding.kind}\t{finding.message}")
    print(f"{len(counts_by_entry):,} entries, {residue_count:,} residues")
    for severity, entry_counts in zip(SEVERITIES, np.transpose(counts_by_entry), strict=True):
        print(
            f"{severity}s: {1000 * entry_counts.sum() / residue_count:.2f} in 1,000 residues; "
            f"{np.mean(entry_counts == 0):.1%} of entries have none, "
            f"{np.mean(entry_counts <= 2):.1%} at most 2; "
            f"median {np.median(entry_counts):g}, maximum {entry_counts.max()}"
        )
        for (kind_severity, kind), count in kind_counts.most_common():
            if kind_severity == severity:
                print(f"  {kind}: {count:,}")


if __name__ == "__main__":
    main(*sys.argv[1:])
