CREATE OR REPLACE VIEW block_regions AS
SELECT * FROM cached_regions
WHERE block <> ALL (ARRAY(SELECT block FROM stale_blocks WHERE summary = 'regions'))
UNION ALL
SELECT block, computed.*
FROM unnest(ARRAY(SELECT block FROM stale_blocks WHERE summary = 'regions')) AS block
CROSS JOIN LATERAL (
    SELECT method, year, membrane_class, region, qmeanbrane_model, qmeanbrane_version,
           count(*)::integer, sum(residues), sum(qmeanbrane * residues),
           CASE WHEN grouping(year) = 1 THEN array_agg(qmeanbrane) END
    FROM entry_regions, CAST(date_part('year', deposited) AS integer) AS year
    WHERE is_in_block(entry_id, block) AND pdb_id IS NOT NULL AND NOT obsolete
    GROUP BY membrane_class, region, qmeanbrane_model, qmeanbrane_version, ROLLUP ((method, year))
) AS computed;

COMMENT ON VIEW block_regions IS
    'Internal: sums of entry_regions over the PDB entries of each block, once by method and year, and once with each entry''s mean.';
CALL comment_shared_columns('block_regions');
