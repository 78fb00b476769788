"""The tables of the summary cache, and an index for searching by EMDB ID.

The tables start empty, so every block is stale. They are filled after the upgrade's transaction.
"""

from alembic import op

from valdb.archive.migrating import block_writers

revision = "0019"
down_revision = "0018"

METRICS = (
    *("quality", "qmeanbrane", "clashscore", "pct_ramachandran", "pct_favoured", "pct_rotamer"),
    *("pct_bond_length", "pct_bond_angle", "geometry_score", "scale", "protein_clashscore"),
    *("rama_z", "pct_cablam", "bond_rmsd", "angle_rmsd"),
    *("q_score", "rscc", "calculated_r_work", "calculated_r_free"),
)
PROVENANCE_TYPES = {
    "reference": "text",
    "hbos_version": "smallint",
    "contours": 'text COLLATE "C"',
    "stereochemistry_version": "smallint",
    "qmeanbrane_model": "text",
    "qmeanbrane_version": "smallint",
    "density_data": 'text COLLATE "C"',
    "density_version": "smallint",
}
LABELS = ("method", "band", "software", *PROVENANCE_TYPES)
PACKED_COLUMNS = (
    *("entry_id", "resolution", "protein", "deposited", "scored", "over_8", "over_9", "over_10"),
    *("distinct_scored", "distinct_over_8", "distinct_over_9", "distinct_over_10"),
    *("errors", "warnings", "checked_residues", *METRICS, *LABELS),
)
PROVENANCE_COLUMNS = ", ".join(f"{name} {sql_type}" for name, sql_type in PROVENANCE_TYPES.items())
MEAN_COLUMNS = ", ".join(
    f"n_{name} integer, sum_{name} double precision" for name in (*METRICS, "expected_q_score")
)

CREATE_TABLES = f"""
CREATE TABLE changed_blocks (block integer NOT NULL);
COMMENT ON TABLE changed_blocks IS 'A row for each change to an entry since the last refresh.';

CREATE TABLE cached_blocks (summary text, block integer, PRIMARY KEY (summary, block));
COMMENT ON TABLE cached_blocks IS
    'The blocks whose rows in cached_SUMMARY are valid, unless changed_blocks has them.';

CREATE TABLE cached_entries (
    block integer NOT NULL, entry_id integer, entry text COLLATE "C", scope text COLLATE "C",
    method text COLLATE "C", band text COLLATE "C", resolution double precision, deposited date,
    version integer, ingested_at timestamptz, residues integer, errors integer, warnings integer,
    scored integer, over_10 integer, pct_over_10 double precision, distinct_scored integer,
    distinct_over_10 integer, first_scored integer, first_over_10 integer,
    search_text text COLLATE "C", membrane_class text, software text, {PROVENANCE_COLUMNS},
    distinct_compared integer, distinct_both_flag integer, distinct_hbos_only integer,
    distinct_wwpdb_only integer, checked_residues integer,
    {", ".join(f"{name} real" for name in METRICS)}
);
CREATE INDEX cached_entries_by_block ON cached_entries (block);
CREATE INDEX cached_entries_by_name ON cached_entries (entry) INCLUDE (entry_id, block);
CREATE INDEX cached_entries_by_time ON cached_entries (ingested_at)
    INCLUDE (entry_id, block, version, errors, entry);

CREATE TABLE cached_totals (
    block integer NOT NULL, is_yearly boolean, scope text COLLATE "C", method text COLLATE "C",
    band text COLLATE "C", year integer, step double precision, is_dated boolean,
    {PROVENANCE_COLUMNS},
    entries integer, moments_8 double precision[], moments_9 double precision[],
    moments_10 double precision[], n_scored integer, n_errors integer, n_checked integer,
    n_with_errors integer, {MEAN_COLUMNS},
    n_fitted integer, anomalies bigint, supported_anomalies bigint, unsupported_anomalies bigint,
    n_compared integer, compared bigint, both_flag bigint, hbos_only bigint, wwpdb_only bigint,
    neither bigint, distinct_compared bigint, distinct_both_flag bigint, distinct_hbos_only bigint,
    distinct_wwpdb_only bigint, distinct_neither bigint,
    scored_by_type numeric, anomalies_by_type numeric, anomalies_by_feature numeric
);
CREATE INDEX cached_totals_by_block ON cached_totals (block);
CREATE INDEX cached_totals_by_step ON cached_totals (block) WHERE NOT is_yearly;

CREATE TABLE cached_datasets (
    block integer NOT NULL, dataset_id integer, reference_id integer, hbos_version smallint,
    entries integer, residues bigint, over_8 bigint, over_9 bigint, over_10 bigint,
    histogram numeric
);

CREATE TABLE cached_regions (
    block integer NOT NULL, method text COLLATE "C", year integer, membrane_class text, region text,
    qmeanbrane_model text, qmeanbrane_version smallint, entries integer, residues bigint,
    total double precision, means double precision[]
);
CREATE INDEX cached_regions_by_block ON cached_regions (block);

CREATE TABLE cached_columns (
    block integer NOT NULL,
    {", ".join(f"{name} bytea" for name in PACKED_COLUMNS)},
    {", ".join(f"{name}_labels json" for name in LABELS)}
);
-- Decompressing the values would take longer than reading them.
ALTER TABLE cached_columns
    {", ".join(f"ALTER {name} SET STORAGE EXTERNAL" for name in PACKED_COLUMNS)};
"""


def upgrade() -> None:
    op.execute(CREATE_TABLES)
    block_writers("entries")
    op.execute("CREATE INDEX entries_by_emdb_id ON entries (emdb_id) WHERE emdb_id IS NOT NULL")
