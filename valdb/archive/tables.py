"""The archive's tables. Users read the views in sql/; migrations are in alembic/."""

from itertools import starmap
from typing import Any

from sqlalchemy import (
    ARRAY,
    JSON,
    REAL,
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Computed,
    Date,
    DateTime,
    Double,
    ForeignKey,
    Identity,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Numeric,
    SmallInteger,
    Table,
    Text,
    UniqueConstraint,
    false,
    func,
    text,
)
from sqlalchemy.dialects.postgresql import DATERANGE
from sqlalchemy.types import UserDefinedType

from valdb.checks.declarations import (
    DENSITY_METRICS,
    QMEANBRANE_METRICS,
    STEREOCHEMISTRY_COUNTS,
    STEREOCHEMISTRY_METRICS,
)
from valdb.checks.registry import CHECK_COLUMNS

metadata = MetaData()

_C_COLLATED_TEXT = Text(collation="C")  # compared byte by byte, which is faster


class ResolutionRange(UserDefinedType[str]):
    """A range of double precision values, in PostgreSQL's text format, such as (4,6]."""

    cache_ok = True

    def get_col_spec(self, **options: Any) -> str:
        return "resolution_range"


def _build_not_null_columns(column_type: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, column_type, nullable=False) for name in names]


def _build_columns(column_type: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, column_type) for name in names]


def _build_entry_key_column() -> Column[int]:
    return Column(
        "entry_id", Integer, ForeignKey("entries.id", ondelete="CASCADE"), primary_key=True
    )


def _build_entry_id_column() -> Column[int]:
    """Return `entry_id` with no foreign key, whose check would cost more than writing the row."""
    return Column("entry_id", Integer, nullable=False)


def _build_parameter_set_columns() -> list[Column[Any]]:
    return [
        Column("id", Integer, Identity(), primary_key=True),
        Column("name", Text, nullable=False, unique=True),
        Column("description", Text, nullable=False),
        Column("in_use", Boolean, nullable=False, server_default=false()),
    ]


entries = Table(
    "entries",
    metadata,
    Column("id", Integer, Identity(), primary_key=True),
    *_build_not_null_columns(Integer, "version", "residues"),
    Column("resolution", Double),
    *(Column(name, Date) for name in ("deposited", "released", "revised")),
    Column("is_current", Boolean, nullable=False),
    Column("obsolete", Boolean, nullable=False, server_default=false()),
    Column("method", _C_COLLATED_TEXT),
    Column("band", _C_COLLATED_TEXT, Computed("resolution_band(resolution)")),
    Column("pdb_id", Text, comment="The extended ID; NULL for a local model."),
    Column("name", _C_COLLATED_TEXT, nullable=False),
    Column("title", Text),
    Column("superseded_by", ARRAY(Text)),
    Column("supplied", ARRAY(Text), nullable=False, comment="Fields from a --metadata table."),
    Column("file_name", Text, nullable=False),
    Column("sha256", LargeBinary, nullable=False),
    Column("ingested_at", DateTime(timezone=True), nullable=False, server_default=func.now()),
    Column("forced_class", Text, comment="From --membrane; rescoring keeps it."),
    Column("notes", ARRAY(Text), comment="What was mended or left out as the file was read."),
    Column("software", Text),
    Column("r_free", Double),
    Column("emdb_id", Text),
    Column("forced_model", Text, comment="From --model; rescoring keeps it. NULL for the default."),
    Column(
        "restraints", ARRAY(Text), comment="Keys of restraint_dictionaries; rescoring keeps them."
    ),
    UniqueConstraint("name", "version"),
    Index("entries_current", "name", unique=True, postgresql_where=text("is_current")),
    Index("entries_by_emdb_id", "emdb_id", postgresql_where=text("emdb_id IS NOT NULL")),
    Index(
        "entries_counted",
        "id",
        postgresql_include=[
            *("name", "pdb_id", "method", "resolution", "band", "deposited", "obsolete")
        ],
        postgresql_where=text("is_current"),
    ),
    comment="One row for each version of an entry.",
)

sources = Table(
    "sources",
    metadata,
    _build_entry_key_column(),
    Column("content", LargeBinary, nullable=False),
    comment="The file's bytes, as they came.",
)

chains = Table(
    "chains",
    metadata,
    _build_entry_key_column(),
    Column("position", Integer, primary_key=True),
    Column("is_distinct", Boolean, nullable=False),
    *_build_not_null_columns(Text, "name", "sequence"),
    Column("uniprot", _C_COLLATED_TEXT),
    *(Column(name, Text) for name in ("molecule", "organism")),
    Index("chains_by_uniprot", "uniprot", postgresql_where=text("uniprot IS NOT NULL")),
    comment="Protein chains in file order, with their modelled residues.",
)

_SQL_TYPE_BY_COLUMN_TYPE = {
    "real": REAL,
    "smallint": SmallInteger,
    "boolean": Boolean,
    "label": SmallInteger,
}

residues = Table(
    "residues",
    metadata,
    _build_entry_id_column(),
    *_build_not_null_columns(Integer, "position", "number"),
    *_build_not_null_columns(Text, "chain", "insertion", "residue"),
    *(Column(column.name, _SQL_TYPE_BY_COLUMN_TYPE[column.type]) for column in CHECK_COLUMNS),
    # Including the position would prevent key deduplication and triple the size of the index.
    Index("residues_by_entry", "entry_id"),
    Index("residues_anomalies", "entry_id", postgresql_where=text("hbos > 10")),
    comment="Each residue, with every check's columns. Labels are indices into check_runs.labels.",
)

check_runs = Table(
    "check_runs",
    metadata,
    _build_entry_key_column(),
    Column("version", SmallInteger, nullable=False),
    Column("name", _C_COLLATED_TEXT, primary_key=True),
    Column("parameters", Text),
    Column("labels", ARRAY(Text), nullable=False),
    comment="The checks that have been run on each entry, with the reference or model of each.",
)

entry_findings = Table(
    "entry_findings",
    metadata,
    _build_entry_id_column(),
    *(Column(name, Integer) for name in ("first", "last", "first_number", "last_number")),
    Column("size", REAL, nullable=False),
    Column("partner", Integer),
    *_build_not_null_columns(Text, "kind", "severity", "message"),
    *(Column(name, Text) for name in ("chain", "atoms")),
    Column("shift", SmallInteger),
    *(Column(name, Text) for name in ("evidence", "own_severity")),
    Column("partner_number", Integer),
    *(Column(name, Text) for name in ("first_insertion", "last_insertion", "residue")),
    *(Column(name, Text) for name in ("partner_chain", "partner_insertion", "partner_residue")),
    *(Column(name, Text) for name in ("altloc", "partner_altloc")),
    Column("check_name", Text, nullable=False),
    Column("related_kinds", ARRAY(Text)),
    *(Column(name, Text) for name in ("density_support", "suggestion", "suggested_atoms")),
    *(Column(name, ARRAY(REAL)) for name in ("suggested_chi", "suggested_xyz", "location")),
    Column("is_explained", Boolean, nullable=False, server_default=false()),
    Index("entry_findings_by_entry", "entry_id", "chain"),
    comment="All checks' findings. first, last and partner are positions of amino acids.",
)

finding_counts = Table(
    "finding_counts",
    metadata,
    _build_entry_key_column(),
    *_build_not_null_columns(Integer, "errors", "warnings"),
    Index("finding_counts_worst", "errors", "warnings"),
    comment="No row for an entry whose stereochemistry was not judged.",
)

incomplete_entries = Table(
    "incomplete_entries",
    metadata,
    _build_entry_key_column(),
    Column("reason", Text, nullable=False),
    comment="The entries whose status is incomplete.",
)

traces = Table(
    "traces",
    metadata,
    _build_entry_key_column(),
    Column("position", Integer, primary_key=True),
    Column("start", Integer, nullable=False),
    Column("sequence", _C_COLLATED_TEXT, nullable=False),
    Column("packed", LargeBinary, nullable=False),
    Index("traces_by_sequence", "sequence"),
    comment="The CA atoms of each chain. start is its first residue's position.",
)

longest_chains = Table(
    "longest_chains",
    metadata,
    _build_entry_key_column(),
    Column("sequence", _C_COLLATED_TEXT, nullable=False),
    comment="The sequence of each entry's longest chain in traces.",
)

sequences = Table(
    "sequences",
    metadata,
    Column("id", _C_COLLATED_TEXT, primary_key=True),
    Column("protein", _C_COLLATED_TEXT, nullable=False),
    Column("letters", Text, nullable=False),
    *_build_not_null_columns(ARRAY(Integer), "seeds", "starts", "offsets"),
    Column(
        "is_local",
        Boolean,
        nullable=False,
        server_default=false(),
        comment="No current PDB entry has this sequence.",
    ),
    Index("sequences_by_protein", "protein"),
    Index("sequences_with_protein", "id", postgresql_include=["protein"]),
    *(
        Index(
            f"sequences_{role}",
            "seeds",
            postgresql_using="gin",
            postgresql_with={"fastupdate": "off"},  # avoids a scan of the pending list
            postgresql_where=text(condition),
        )
        for role, condition in (("representing", "id = protein"), ("represented", "id <> protein"))
    ),
    comment="Each distinct sequence of the current entries, with its alignment to its protein.",
)

comparisons = Table(
    "comparisons",
    metadata,
    *(Column(name, Integer, primary_key=True) for name in ("entry_id", "position")),
    Column("digest", BigInteger),
    Column("dissent", ARRAY(Integer), nullable=False),
    comment=(
        "What each chain was last compared with, and the protein's positions at which it differed."
    ),
)

changed_sequences = Table(
    "changed_sequences",
    metadata,
    Column("sequence", _C_COLLATED_TEXT, nullable=False),
    comment="Those of the entries that came, went or changed lately.",
)

stale_proteins = Table(
    "stale_proteins",
    metadata,
    Column("protein", _C_COLLATED_TEXT, primary_key=True),
    comment="Those whose chains may have to be compared again.",
)

hbos_references = Table(
    "hbos_references",
    metadata,
    *_build_parameter_set_columns(),
    Column("density", LargeBinary, nullable=False, comment="Little-endian doubles."),
    Index("hbos_references_in_use", "in_use", unique=True, postgresql_where=text("in_use")),
)

hbos_summaries = Table(
    "hbos_summaries",
    metadata,
    _build_entry_key_column(),
    Column("reference_id", Integer, ForeignKey("hbos_references.id"), nullable=False),
    *_build_not_null_columns(Integer, "scored", "over_8", "over_9", "over_10"),
    Column("method_version", SmallInteger, nullable=False),
    *(
        Column(name, Boolean, primary_key=True)
        for name in ("all_chains", "distinct_chains", "first_chain")
    ),
    Column("above", ARRAY(Integer), nullable=False, comment="Scores over 0, 0.1, 0.2, ..."),
    *_build_not_null_columns(
        Numeric, "histogram", "scored_by_type", "anomalies_by_type", "anomalies_by_feature"
    ),
    Index(
        "hbos_summaries_counts",
        "entry_id",
        postgresql_include=[
            *("all_chains", "distinct_chains", "first_chain", "reference_id", "method_version"),
            *("scored", "over_8", "over_9", "over_10"),
        ],
    ),
    # Guarantees one all-chains row per entry, which the view `entry_versions` relies on.
    Index("hbos_summaries_whole", "entry_id", text("NULLIF(all_chains::integer, 0)"), unique=True),
    comment="Counts for each choice of an entry's chains; choices that coincide share a row.",
)

stereochemistry_summaries = Table(
    "stereochemistry_summaries",
    metadata,
    _build_entry_key_column(),
    *(Column(metric.name, REAL) for metric in STEREOCHEMISTRY_METRICS),
    Column("stereochemistry_version", SmallInteger, nullable=False),
    Column("contours", _C_COLLATED_TEXT, nullable=False),
    Column(
        "atom_count",
        Integer,
        comment="Heavy atoms other than waters; NULL if only amino acids were checked.",
    ),
    Column("symmetry_reason", Text, comment="Why crystal contacts were not checked."),
    Column("checked_residues", Integer, nullable=False),
    Column("backbone_reason", Text, comment="Why rama_z and pct_cablam are NULL."),
    *(Column(name, Integer) for name in STEREOCHEMISTRY_COUNTS),
)

entry_components = Table(
    "entry_components",
    metadata,
    *(Column(name, Integer, primary_key=True) for name in ("entry_id", "position")),
    *_build_not_null_columns(Integer, "number", "atom_count", "unchecked_atom_count"),
    *(Column(name, REAL) for name in ("bond_rmsz", "angle_rmsz")),
    *_build_not_null_columns(Text, "chain", "insertion", "residue", "type"),
    *(Column(name, Text) for name in ("outliers", "suite", "reason")),
    comment="Each residue that is not an amino acid; a water only if it has an outlier.",
)

contours = Table(
    "contours",
    metadata,
    *_build_parameter_set_columns(),
    Column("content", LargeBinary, nullable=False),
    comment="Those that users trained or imported. With none in use, the shipped ones are.",
)

datasets = Table(
    "datasets",
    metadata,
    Column("id", Integer, Identity(), primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column(
        "chains", Text, CheckConstraint("chains IN ('first', 'distinct', 'all')"), nullable=False
    ),
    Column("listed", Boolean, nullable=False, comment="Only the entries in dataset_lists."),
    Column("method", _C_COLLATED_TEXT),
    Column("resolution", ResolutionRange),
    Column("deposited", DATERANGE),
)

dataset_lists = Table(
    "dataset_lists",
    metadata,
    Column("dataset_id", Integer, ForeignKey("datasets.id", ondelete="CASCADE"), primary_key=True),
    Column("entry", _C_COLLATED_TEXT, primary_key=True),
)

qmeanbrane_models = Table(
    "qmeanbrane_models",
    metadata,
    Column("name", _C_COLLATED_TEXT, primary_key=True),
    Column("content", LargeBinary, nullable=False),
    comment="The parameter file of each custom model given as --model.",
)

restraint_dictionaries = Table(
    "restraint_dictionaries",
    metadata,
    Column("key", _C_COLLATED_TEXT, primary_key=True),
    Column("file_name", Text, nullable=False),
    Column("content", LargeBinary, nullable=False),
    comment="Each file given as --restraints, by the digest of its name and content.",
)

membrane_summaries = Table(
    "membrane_summaries",
    metadata,
    _build_entry_key_column(),
    Column("membrane_class", Text),
    Column("reason", Text, comment="Why the class is NULL."),
    Column("model", Text),
    Column("qmeanbrane_version", SmallInteger),
    *(Column(name, REAL) for name in ("qmeanbrane", "quality")),
)

membranes = Table(
    "membranes",
    metadata,
    _build_entry_key_column(),
    Column("position", Integer, primary_key=True),
    Column("assembly", Text),
    Column("membrane_class", Text, nullable=False),
    *_build_not_null_columns(ARRAY(Double), "normal", "centre"),
    *_build_not_null_columns(Double, "width", "energy"),
    comment="The bilayer of each transmembrane assembly, in the file's frame.",
)

region_summaries = Table(
    "region_summaries",
    metadata,
    _build_entry_key_column(),
    Column("region", Text, primary_key=True),
    Column("scored", Integer, nullable=False),
    Column("total", Double, nullable=False, comment="The sum of the QMEANBrane scores."),
    comment="QMEANBrane over an entry's distinct chains.",
)

entry_interfaces = Table(
    "entry_interfaces",
    metadata,
    _build_entry_key_column(),
    Column("residue_count", Integer, nullable=False),
    Column("area", REAL, nullable=False),
    Column("quality", REAL),
    *(Column(name, Text, primary_key=True) for name in ("chain", "partner_chain")),
    comment="Each pair of chains in contact, with its buried area in Å² and its predicted lDDT.",
)

experimental_data = Table(
    "experimental_data",
    metadata,
    _build_entry_key_column(),
    *(Column(name, BigInteger) for name in ("size_bytes", "modified_ns")),
    *(Column(name, Double) for name in ("resolution", "contour_level")),
    *(Column(name, Text) for name in ("kind", "file_name")),
    Column("location", Text, comment="The file's absolute path. No view shows it."),
    Column("sha256", LargeBinary, comment="NULL if no file was obtained."),
    Column("labels", ARRAY(Text)),
    Column("mirror", Text, comment="The source of deposited data; NULL for a user's file."),
    Column("reason", Text, comment="Why the entry has no fit."),
    comment="The map or reflection file of an entry, with its options. The file is not stored.",
)

density_summaries = Table(
    "density_summaries",
    metadata,
    _build_entry_key_column(),
    *(Column(metric.name, REAL) for metric in DENSITY_METRICS),
    *(Column(name, REAL) for name in ("data_resolution", "expected_q_score", "atom_inclusion")),
    *(Column(name, REAL) for name in ("pixel_size", "best_pixel_size")),
    *(
        Column(name, Integer)
        for name in ("anomalies", "supported_anomalies", "unsupported_anomalies")
    ),
    Column("density_version", SmallInteger, nullable=False),
    Column("density_data", _C_COLLATED_TEXT, nullable=False),
    Column("r_factor_reason", Text, comment="Why an R factor is NULL for reflections."),
    comment="The fit of each entry to its map or reflections. Anomalies are those with a fit.",
)

density_components = Table(
    "density_components",
    metadata,
    *(Column(name, Integer, primary_key=True) for name in ("entry_id", "number")),
    *(Column(name, REAL) for name in ("q_score", "rscc")),
    Column("is_supported", Boolean),
    *(Column(name, Text, primary_key=True) for name in ("chain", "insertion", "residue")),
    Column("fit_reason", Text),
    comment="The fit of each residue that is not an amino acid.",
)

wwpdb_reports = Table(
    "wwpdb_reports",
    metadata,
    _build_entry_key_column(),
    *_build_not_null_columns(
        Integer, "ramachandran_outliers", "rotamer_outliers", "compared", "flagged"
    ),
    *(Column(name, Integer) for name in ("anomalies", "flagged_anomalies")),
    *_build_not_null_columns(LargeBinary, "sha256", "content"),
    *(
        Column(f"distinct_{name}", Integer)
        for name in ("compared", "flagged", "anomalies", "flagged_anomalies")
    ),
    comment="Each report as it came, with counts over the residues that both it and HBOS judge.",
)

wwpdb_outliers = Table(
    "wwpdb_outliers",
    metadata,
    *(Column(name, Integer, primary_key=True) for name in ("entry_id", "position")),
    Column("kinds", ARRAY(Text)),
    comment="Residues that a report flags and, with NULL kinds, those that it leaves out.",
)

wwpdb_fits = Table(
    "wwpdb_fits",
    metadata,
    *(Column(name, Integer, primary_key=True) for name in ("entry_id", "block")),
    *(Column(name, ARRAY(REAL)) for name in ("rsrz", "q_score", "rscc")),
    comment="The fit to the map in a report, for 64 residues to a row.",
)

wwpdb_components = Table(
    "wwpdb_components",
    metadata,
    *(Column(name, Integer, primary_key=True) for name in ("entry_id", "number")),
    *(Column(name, REAL) for name in ("q_score", "rscc")),
    *(Column(name, Text, primary_key=True) for name in ("chain", "insertion", "residue")),
    Column("kinds", ARRAY(Text), nullable=False),
    comment="The outliers and the fit in a report, for the residues that are not in the table "
    "residues.",
)

synced_entries = Table(
    "synced_entries",
    metadata,
    Column("entry", _C_COLLATED_TEXT, primary_key=True),
    Column("modified", BigInteger, nullable=False),
    Column("with_validation", Boolean, nullable=False),
    comment="The inventory's time, in seconds since 1970, of the file that sync last stored.",
)

syncs = Table(
    "syncs",
    metadata,
    Column("id", Integer, Identity(), primary_key=True),
    *_build_not_null_columns(Integer, "new", "revised", "obsolete", "unchanged"),
    Column("synced_at", DateTime(timezone=True), nullable=False, server_default=func.now()),
    Column("mirror", Text, nullable=False),
    Column("dataset", Text),
    comment="What each sync found to do.",
)

# The summary cache: see summary_cache.py. Each table cached_SUMMARY has the columns of the view
# block_SUMMARY, in the same order.

METRIC_NAMES = tuple(
    metric.name for metric in (*QMEANBRANE_METRICS, *STEREOCHEMISTRY_METRICS, *DENSITY_METRICS)
)
AVERAGED_NAMES = (*METRIC_NAMES, "expected_q_score")
PROVENANCE_TYPES = {
    "reference": Text,
    "hbos_version": SmallInteger,
    "contours": _C_COLLATED_TEXT,
    "stereochemistry_version": SmallInteger,
    "qmeanbrane_model": Text,
    "qmeanbrane_version": SmallInteger,
    "density_data": _C_COLLATED_TEXT,
    "density_version": SmallInteger,
}
PACKED_NUMBER_NAMES = (
    *("scored", "over_8", "over_9", "over_10"),
    *("distinct_scored", "distinct_over_8", "distinct_over_9", "distinct_over_10"),
    *("errors", "warnings", "checked_residues", *METRIC_NAMES),
)
PACKED_LABEL_NAMES = ("method", "band", "software", *PROVENANCE_TYPES)


def _build_cache_table(name: str, *columns: Column[Any] | Index) -> Table:
    return Table(name, metadata, Column("block", Integer, nullable=False), *columns)


changed_blocks = Table(
    "changed_blocks",
    metadata,
    Column("block", Integer, nullable=False),
    comment="A row for each change to an entry since the last refresh.",
)

cached_blocks = Table(
    "cached_blocks",
    metadata,
    Column("summary", Text, primary_key=True),
    Column("block", Integer, primary_key=True),
    comment="The blocks whose rows in cached_SUMMARY are valid, unless changed_blocks has them.",
)

cached_entries = _build_cache_table(
    "cached_entries",
    Column("entry_id", Integer),
    *_build_columns(_C_COLLATED_TEXT, "entry", "scope", "method", "band"),
    Column("resolution", Double),
    Column("deposited", Date),
    Column("version", Integer),
    Column("ingested_at", DateTime(timezone=True)),
    *_build_columns(Integer, "residues", "errors", "warnings", "scored", "over_10"),
    Column("pct_over_10", Double),
    *_build_columns(
        Integer, "distinct_scored", "distinct_over_10", "first_scored", "first_over_10"
    ),
    Column("search_text", _C_COLLATED_TEXT),
    *_build_columns(Text, "membrane_class", "software"),
    *starmap(Column, PROVENANCE_TYPES.items()),
    *_build_columns(Integer, "distinct_compared", "distinct_both_flag", "distinct_hbos_only"),
    *_build_columns(Integer, "distinct_wwpdb_only", "checked_residues"),
    *_build_columns(REAL, *METRIC_NAMES),
    Index("cached_entries_by_name", "entry", postgresql_include=["entry_id", "block"]),
    Index(
        "cached_entries_by_time",
        "ingested_at",
        postgresql_include=["entry_id", "block", "version", "errors", "entry"],
    ),
    Index("cached_entries_by_block", "block"),
)

cached_totals = _build_cache_table(
    "cached_totals",
    Column("is_yearly", Boolean),
    *_build_columns(_C_COLLATED_TEXT, "scope", "method", "band"),
    Column("year", Integer),
    Column("step", Double),
    Column("is_dated", Boolean),
    *starmap(Column, PROVENANCE_TYPES.items()),
    Column("entries", Integer),
    *_build_columns(ARRAY(Double), "moments_8", "moments_9", "moments_10"),
    *_build_columns(Integer, "n_scored", "n_errors", "n_checked", "n_with_errors"),
    *(
        column
        for name in AVERAGED_NAMES
        for column in (Column(f"n_{name}", Integer), Column(f"sum_{name}", Double))
    ),
    Column("n_fitted", Integer),
    *_build_columns(BigInteger, "anomalies", "supported_anomalies", "unsupported_anomalies"),
    Column("n_compared", Integer),
    *(
        Column(prefix + name, BigInteger)
        for prefix in ("", "distinct_")
        for name in ("compared", "both_flag", "hbos_only", "wwpdb_only", "neither")
    ),
    *_build_columns(Numeric, "scored_by_type", "anomalies_by_type", "anomalies_by_feature"),
    Index("cached_totals_by_block", "block"),
    Index("cached_totals_by_step", "block", postgresql_where=text("NOT is_yearly")),
)

cached_datasets = _build_cache_table(
    "cached_datasets",
    *_build_columns(Integer, "dataset_id", "reference_id"),
    Column("hbos_version", SmallInteger),
    Column("entries", Integer),
    *_build_columns(BigInteger, "residues", "over_8", "over_9", "over_10"),
    Column("histogram", Numeric),
)

cached_regions = _build_cache_table(
    "cached_regions",
    Column("method", _C_COLLATED_TEXT),
    Column("year", Integer),
    *_build_columns(Text, "membrane_class", "region", "qmeanbrane_model"),
    Column("qmeanbrane_version", SmallInteger),
    Column("entries", Integer),
    Column("residues", BigInteger),
    Column("total", Double),
    Column("means", ARRAY(Double)),
    Index("cached_regions_by_block", "block"),
)

cached_columns = _build_cache_table(
    "cached_columns",
    *_build_columns(LargeBinary, "entry_id", "resolution", "protein", "deposited"),
    *_build_columns(LargeBinary, *PACKED_NUMBER_NAMES, *PACKED_LABEL_NAMES),
    *_build_columns(JSON, *(f"{name}_labels" for name in PACKED_LABEL_NAMES)),
)
