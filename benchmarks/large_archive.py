"""Fill the archive in VALDB_HOME to 250,000 entries, by copying a sample of real ones.

    python benchmarks/large_archive.py DATA TABLES [--detailed N]

DATA contains xray/, em/, membrane/, wwpdb_reports/, xray_data/ and em_maps/; TABLES contains the
.tsv files. The copies are named pdb_9xxxxxxx and titled "Copy of ...". Each gets a random date, a
perturbed resolution, and the sequence IDs of a cluster of about 10 entries; one cluster has 5,000.

Every table with a row per entry or per chain has its full size: each copy also gets the summaries
of another entry's wwPDB report and fit to data. Only the first N copies have residues, components,
findings and CA coordinates. No copy has a source file, or the k-mers by which a sequence is found.
The database user must be a superuser, as on the embedded server.
"""

import argparse
from pathlib import Path

from sqlalchemy import text

import valdb
from valdb.archive import tables
from valdb.archive.summary_cache import refresh_summary_cache

ENTRY_COUNT = 250_000
SAMPLE_SIZES = {"xray": 120, "em": 20, "membrane": 8}
MAX_FILE_BYTES = 1_500_000
REPORTED_ENTRIES = ("1dul", "2qz5", "6lu7", "5eu8")
DATA_OPTIONS = {
    "xray_data/1cbs/1cbs.cif": {"reflections": "xray_data/1cbs/1cbs.mtz"},
    "xray_data/1g8a/1g8a.pdb": {"reflections": "xray_data/1g8a/1g8a.mtz"},
    "xray_data/6j69/6j69.pdb": {"reflections": "xray_data/6j69/6j69.mtz"},
    "em_maps/7a4m/7a4m.pdb": {"map": "em_maps/7a4m/7a4m.mrc"},
}
REVISED_MODEL_PATHS = ("em_maps/5ni1/5ni1.cif", "em_maps/5ni1/5ni1_refined.pdb")

DETAIL_TABLES = {
    *("residues", "entry_findings", "entry_components", "density_components"),
    *("wwpdb_outliers", "wwpdb_fits", "wwpdb_components"),
}
BORROWED_TABLES = {"wwpdb_reports", "experimental_data", "density_summaries"}

# The dates have a density that rises toward the present, as in the PDB.
CREATE_COPIES_SQL = """
    CREATE TEMPORARY TABLE copies AS
    WITH originals AS (
        SELECT array_agg(id ORDER BY name) AS ids FROM entries
        WHERE is_current AND pdb_id IS NOT NULL AND residues > 0 AND resolution IS NOT NULL
    )
    SELECT nextval(pg_get_serial_sequence('entries', 'id'))::integer AS copy_id, n,
           n <= :detailed_count AS is_detailed,
           ids[CASE WHEN n % 50 = 0 THEN 1 ELSE 1 + n % cardinality(ids) END] AS original_id,
           CASE WHEN n % 50 = 0 THEN 0 ELSE n / cardinality(ids) / 2 END AS variant,
           'pdb_9' || lpad(n::text, 7, '0') AS copy_name,
           date '1976-01-01' + (18000 * random() ^ 0.3)::integer AS copy_date,
           0.85 + 0.7 * random() AS resolution_factor
    FROM originals, generate_series(1, :entry_count - (SELECT count(*)::integer FROM entries)) AS n
"""
COPY_SEQUENCES_SQL = """
    INSERT INTO sequences (id, protein, letters, seeds, starts, offsets)
    SELECT left(md5(id || variant), 15), left(md5(protein || variant / 5 * 5), 15),
           letters, '{}', starts, offsets
    FROM sequences, generate_series(0, (SELECT max(variant) FROM copies)) AS variant
"""
COLUMN_EXPRESSIONS = {
    "id": "copy_id",
    "entry_id": "copy_id",
    "entries.name": "copy_name",
    "entries.pdb_id": "copy_name",
    "entries.title": "'Copy of ' || name || coalesce(': ' || title, '')",
    "entries.deposited": "copy_date",
    "entries.resolution": "round((resolution * resolution_factor)::numeric, 2)",
    "traces.sequence": "left(md5(sequence || variant), 15)",
    "traces.packed": "CASE WHEN is_detailed THEN packed ELSE '' END",
    "longest_chains.sequence": "left(md5(sequence || variant), 15)",
    "wwpdb_reports.content": "''",
}


def ingest_sample(archive, data_directory, tables_directory):
    for name, sample_size in SAMPLE_SIZES.items():
        paths = sorted((data_directory / name).iterdir())
        paths = [path for path in paths if path.stat().st_size < MAX_FILE_BYTES]
        results = archive.ingest(
            paths[:: len(paths) // sample_size], metadata=tables_directory / f"{name}.tsv"
        )
        print(name, dict(results.counts), flush=True)
    report_directory = data_directory / "wwpdb_reports"
    archive.ingest(*(sorted(report_directory.glob(f"{name}*")) for name in REPORTED_ENTRIES))
    for model, options in DATA_OPTIONS.items():
        paths = {name: data_directory / path for name, path in options.items()}
        archive.ingest(data_directory / model, replace=True, **paths)
    for model in REVISED_MODEL_PATHS:
        archive.ingest(data_directory / model, name="revised")


def build_copy_statement(table):
    names = [column.name for column in table.c if column.computed is None]
    values = [
        COLUMN_EXPRESSIONS.get(f"{table.name}.{name}") or COLUMN_EXPRESSIONS.get(name, name)
        for name in names
    ]
    key = "id" if table is tables.entries else "entry_id"
    source_id = "original_id"
    if table.name in BORROWED_TABLES:
        source_ids = f"ARRAY(SELECT entry_id FROM {table.name} ORDER BY 1)"
        source_id = f"({source_ids})[1 + n %% cardinality({source_ids})]"
    return f"""
        WITH originals AS MATERIALIZED (TABLE {table.name})
        INSERT INTO {table.name} ({", ".join(names)}) SELECT {", ".join(values)}
        FROM copies JOIN originals ON {key} = {source_id}
        WHERE {"is_detailed" if table.name in DETAIL_TABLES else "true"}
    """


def copy_entries(connection, detailed_count):
    # Skip foreign key checks and triggers. A hash join that builds on the few originals inserts
    # the rows in the order of the copies, as an ingest would.
    connection.exec_driver_sql(
        "SET LOCAL session_replication_role = replica; SET LOCAL enable_mergejoin = off; "
        "SELECT setseed(0)"
    )
    connection.execute(
        text(CREATE_COPIES_SQL), {"entry_count": ENTRY_COUNT, "detailed_count": detailed_count}
    )
    connection.exec_driver_sql("ANALYZE")
    print("sequences", connection.execute(text(COPY_SEQUENCES_SQL)).rowcount, flush=True)
    for table in tables.metadata.sorted_tables:
        is_omitted = table.name.startswith("cached_") or table is tables.sources
        if table is tables.entries or ("entry_id" in table.c and not is_omitted):
            row_count = connection.exec_driver_sql(build_copy_statement(table)).rowcount
            print(table.name, row_count, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--detailed", type=int, default=1000, metavar="N")
    arguments = parser.parse_args()
    with valdb.Archive() as archive:
        ingest_sample(archive, arguments.data, arguments.tables)
        with archive.engine.begin() as connection:
            copy_entries(connection, arguments.detailed)
        with archive.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.execute(text("VACUUM ANALYZE"))
            refresh_summary_cache(archive.engine)
            connection.execute(text("VACUUM ANALYZE"))


if __name__ == "__main__":
    main()
