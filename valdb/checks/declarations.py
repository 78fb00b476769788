"""The version, columns, metrics and finding kinds of every check.

This module imports no implementation, so that reading the archive does not load Numba.
Incrementing a version makes `valdb score` recompute that check for every stored entry.
"""

from valdb.checks.records import ColumnDefinition, DisplayRange, FindingKind, Metric
from valdb.structure.features import FEATURES

# Reading

READING_VERSION = 5
"""Increment when the same file would give different residues, features or header fields."""

FEATURE_COLUMNS = (
    ColumnDefinition("d_block", "From CA to the mass centre of the distal block, in Å."),
    ColumnDefinition("d_sc", "From CA to the mass centre of the side chain, in Å."),
    *(
        ColumnDefinition(feature.name, f"{feature.words} in degrees, from 0 to 360.")
        for feature in FEATURES[2:]
    ),
    ColumnDefinition("unscored_reason", "Why hbos is NULL.", "label"),
    ColumnDefinition(
        "has_alternates", "Whether it has conformers besides the one scored.", "boolean"
    ),
)

# HBOS

HBOS_VERSION = 1
"""Increment when the same features and reference would give different scores."""

ANOMALY_CUTOFF = 10  # Chen & He (2018), section 2
BINS_PER_SCORE_UNIT = 10

HBOS_COLUMNS = (
    *(
        ColumnDefinition(
            feature.term, f"The term for {feature.name}: 0 at its commonest value, 5 if it is rare."
        )
        for feature in FEATURES
    ),
    ColumnDefinition(
        "hbos",
        "The histogram-based outlier score, the sum of five terms: from 0 (usual) to 25.",
        display_range=DisplayRange(
            "HBOS", 25, "low", ANOMALY_CUTOFF, "unscored_reason", decimals=3
        ),
    ),
)

HBOS_FINDING_KINDS = (FindingKind("hbos"),)

# Stereochemistry

STEREOCHEMISTRY_VERSION = 6
"""Increment when the same model and contours would give different outliers or metrics."""

MAX_OUTLIER_RANK = 3

STEREOCHEMISTRY_COLUMNS = (
    ColumnDefinition(
        "outliers",
        "The kinds of outlier that valdb finds, such as clash, rotamer or cis peptide.",
        "label",
    ),
    ColumnDefinition(
        "outlier_rank",
        "How many of wwPDB's kinds of outlier valdb finds, from 0 to 3.",
        "smallint",
        DisplayRange("Outlier rank", MAX_OUTLIER_RANK, "low", 2, "outliers_reason", decimals=0),
    ),
    ColumnDefinition(
        "missing_atoms", "Heavy atoms that the residue should have, and lacks.", "smallint"
    ),
    ColumnDefinition("outliers_reason", "Why not every rule could be applied to it.", "label"),
    ColumnDefinition(
        "cablam", "The CaBLAM contour's percentile, from 0 to 1. Under 0.01 is an outlier."
    ),
    ColumnDefinition(
        "cbeta_deviation", "From CB to its ideal position, in Å. From 0.25 it is an outlier."
    ),
    ColumnDefinition("omega", "ω of the preceding peptide bond in degrees, from 0 to 360."),
    ColumnDefinition("chi2", "χ2 in degrees, from 0 to 360."),
    ColumnDefinition("b_factor", "The mean B-factor of its heavy atoms, in Å²."),
    ColumnDefinition("occupancy", "The mean occupancy of its heavy atoms."),
    ColumnDefinition(
        "secondary_structure",
        "helix (DSSP's H, G and I), strand (E and B) or loop; NULL if the backbone is incomplete.",
        "label",
    ),
    ColumnDefinition("cablam_reason", "Why cablam is NULL.", "label"),
)

STEREOCHEMISTRY_METRICS = (
    Metric("clashscore", 0, "Clashscore", 1),
    Metric("pct_ramachandran", 0, "Ramachandran outliers", unit="%"),
    Metric("pct_favoured", 100, "Ramachandran favoured", 1, "%"),
    Metric("pct_rotamer", 0, "Rotamer outliers", unit="%"),
    Metric("pct_bond_length", 0, "Bond length outliers", unit="%"),
    Metric("pct_bond_angle", 0, "Bond angle outliers", unit="%"),
    Metric("geometry_score", 0, "Geometry score"),
    Metric("scale", 1, "Magnification", 3),
    Metric("protein_clashscore", 0, "Protein clashscore", 1),
    Metric("rama_z", 0, "Rama-Z", is_signed=True),
    Metric("pct_cablam", 0, "CaBLAM outliers", unit="%"),
    Metric("bond_rmsd", 0, "Bond RMSD", 3, "Å"),
    Metric("angle_rmsd", 0, "Angle RMSD", unit="°"),
)

STEREOCHEMISTRY_COUNTS = (
    *("clash_count", "ramachandran_evaluated", "rotamers_evaluated"),
    *("bonds_evaluated", "angles_evaluated"),
)
"""The fields of `GeometryTotals` that are stored, so that a report can show its metrics' counts."""

STEREOCHEMISTRY_FINDING_KINDS = (
    FindingKind("bond angle", is_outlier=True, counts_in_rank=True),
    FindingKind("bond length", is_outlier=True, counts_in_rank=True),
    FindingKind("chirality", is_outlier=True, counts_in_rank=True),
    FindingKind("cis peptide", is_outlier=True),
    FindingKind("clash", is_outlier=True, counts_in_rank=True),
    FindingKind("planarity", is_outlier=True, counts_in_rank=True),
    FindingKind("ramachandran", is_outlier=True, counts_in_rank=True),
    FindingKind("rotamer", is_outlier=True, counts_in_rank=True),
    FindingKind("twisted peptide", is_outlier=True),
    FindingKind("symmetry clash", is_outlier=True),
    FindingKind("flip", is_outlier=True),
    FindingKind("pucker", is_outlier=True),
    FindingKind("suite", is_outlier=True),
    FindingKind("metal", is_outlier=True),
    FindingKind("water", is_outlier=True),
    FindingKind("cablam", is_outlier=True),
    FindingKind("cbeta deviation", is_outlier=True),
    FindingKind("chain break"),
    FindingKind("missing atoms"),
    FindingKind("scale"),
)

# QMEANBrane

MEMBRANE_METHOD_VERSION = 2
"""Increment when the same model would get a different bilayer or membrane class."""
QUALITY_METHOD_VERSION = 4
"""Increment when the same parameters would give different scores, and retrain them."""
_QMEANBRANE_CHECK_REVISION = 4
"""Increment when a different set of residues gets a score or a pLDDT."""
QMEANBRANE_VERSION = MEMBRANE_METHOD_VERSION + QUALITY_METHOD_VERSION + _QMEANBRANE_CHECK_REVISION

LOW_QUALITY_THRESHOLD = 0.65  # maximizes F1 for residues with lDDT < 0.6 on the development set
MIN_CONFIDENT_PLDDT = 50  # AlphaFold's "very low" band, which predicts disorder, ends here

QMEANBRANE_COLUMNS = (
    ColumnDefinition(
        "region", "core, interface or soluble; NULL if the membrane was not assessed.", "label"
    ),
    ColumnDefinition(
        "qmeanbrane",
        "Predicted lDDT in a transmembrane assembly, from 0 to 1 (best).",
        display_range=DisplayRange(
            "QMEANBrane", 1, "high", LOW_QUALITY_THRESHOLD, "qmeanbrane_reason", part_of="quality"
        ),
    ),
    ColumnDefinition("qmeanbrane_reason", "Why qmeanbrane is NULL.", "label"),
    ColumnDefinition(
        "depth", "Of CA below the nearer plane of the bilayer, in Å; negative outside it."
    ),
    ColumnDefinition("qmeanbrane_all_atom", "QMEANBrane's all-atom interaction term."),
    ColumnDefinition("qmeanbrane_cbeta", "QMEANBrane's Cβ interaction term."),
    ColumnDefinition("qmeanbrane_solvation", "QMEANBrane's solvation term."),
    ColumnDefinition("qmeanbrane_torsion", "QMEANBrane's torsion term."),
    ColumnDefinition(
        "qmeanbrane_exposure", "QMEANBrane's exposure term: relative accessible area."
    ),
    ColumnDefinition(
        "quality",
        "Predicted lDDT of any protein residue, from 0 to 1 (best).",
        display_range=DisplayRange(
            "Predicted lDDT", 1, "high", LOW_QUALITY_THRESHOLD, "quality_reason"
        ),
    ),
    ColumnDefinition("quality_reason", "Why quality is NULL.", "label"),
    ColumnDefinition(
        "plddt",
        "A prediction's own confidence, from 0 to 100 (best). quality does not read it.",
        display_range=DisplayRange("pLDDT", 100, "high", 70, None, decimals=0),
    ),
    ColumnDefinition(
        "quality_with_plddt",
        "Predicted lDDT from both quality and pLDDT; NULL without pLDDT.",
        display_range=DisplayRange(
            "lDDT with pLDDT", 1, "high", LOW_QUALITY_THRESHOLD, "quality_reason"
        ),
    ),
)

QMEANBRANE_METRICS = (
    Metric("quality", 1, "Predicted lDDT"),
    Metric("qmeanbrane", 1, "Predicted lDDT, membrane assemblies"),
)

QMEANBRANE_FINDING_KINDS = (FindingKind("weak stretch"), FindingKind("low confidence"))

# Register

REGISTER_VERSION = 2
"""Increment when the same entries would give different traces, sequence clusters or findings."""

REGISTER_FINDING_KINDS = (FindingKind("register"),)

# Density

DENSITY_VERSION = 1
"""Increment when the same model and data would give different fit values or findings."""

NO_EXPERIMENTAL_DATA_REASON = "no map or reflections"

DENSITY_COLUMNS = (
    ColumnDefinition(
        "q_score",
        "The Q-score in the cryo-EM map: 1 is a fully resolved fit.",
        display_range=DisplayRange("Q-score", 1, "high", 0.3, "fit_reason"),
    ),
    ColumnDefinition("q_score_backbone", "The Q-score of its backbone atoms."),
    ColumnDefinition("q_score_side_chain", "The Q-score of its side-chain atoms."),
    ColumnDefinition(
        "rscc",
        "The real-space correlation of observed and calculated density: 1 is a perfect fit.",
        display_range=DisplayRange("RSCC", 1, "high", 0.8, "fit_reason"),
    ),
    ColumnDefinition("fit_source", "Who computed q_score and rscc: valdb or wwpdb.", "label"),
    ColumnDefinition("fit_reason", "Why q_score and rscc are NULL.", "label"),
    *(
        ColumnDefinition(
            f"{part.replace(' ', '_')}_supported",
            f"True if its {part} is in clear density, false if in poor density; else NULL.",
            "boolean",
        )
        for part in ("backbone", "side chain")
    ),
    ColumnDefinition(
        "map_shift",
        "The register shift that the density shows: 0 confirms the model; NULL if it cannot tell.",
        "smallint",
    ),
)

DENSITY_METRICS = (
    Metric("q_score", 1, "Q-score", 3),
    Metric("rscc", 1, "RSCC", 3),
    Metric("calculated_r_work", 0, "Calculated R-work", 3),
    Metric("calculated_r_free", 0, "Calculated R-free", 3),
)

DENSITY_FINDING_KINDS = (
    FindingKind("density fit"),
    FindingKind("difference peak"),
    *REGISTER_FINDING_KINDS,
    FindingKind("scale"),
)
