-- Candidates come from three separate joins, which avoids a cross join of datasets and entries.
CREATE OR REPLACE VIEW packed_dataset_counts AS
WITH rules AS NOT MATERIALIZED (
    SELECT id AS dataset_id, name AS dataset, chains, listed,
           method AS required_method, deposited AS dates, resolution AS resolutions
    FROM datasets
), active AS NOT MATERIALIZED (
    SELECT id AS entry_id, name AS entry, pdb_id, method, deposited, resolution,
           all_chains, distinct_chains, first_chain,
           scored, over_8, over_9, over_10, histogram, reference_id, method_version
    FROM entries
    LEFT JOIN hbos_summaries ON entry_id = id
    WHERE is_current AND NOT obsolete
)
SELECT dataset, entry, scored, over_8, over_9, over_10, histogram,
       dataset_id, entry_id, reference_id, method_version AS hbos_version, chains
FROM (
    SELECT rules.*, active.* FROM rules JOIN active ON method = required_method
    WHERE NOT listed AND pdb_id IS NOT NULL
    UNION ALL
    SELECT rules.*, active.* FROM rules JOIN active ON required_method IS NULL
    WHERE NOT listed AND pdb_id IS NOT NULL
    UNION ALL
    SELECT rules.*, active.* FROM rules JOIN dataset_lists USING (dataset_id) JOIN active USING (entry)
    WHERE required_method IS NULL OR method = required_method
) AS candidates
-- The planner estimates a selectivity of 0.5 for a CASE; for a plain condition, far too little.
WHERE CASE WHEN dates IS NULL OR dates @> deposited
           THEN resolutions IS NULL OR resolutions @> resolution END
  AND CASE chains
          WHEN 'first' THEN first_chain
          WHEN 'distinct' THEN distinct_chains
          ELSE all_chains
      END IS NOT false;

COMMENT ON VIEW packed_dataset_counts IS 'Internal: dataset_counts, packed for sum().';
CALL comment_shared_columns('packed_dataset_counts');
