CREATE OR REPLACE VIEW region_qmeanbrane AS
SELECT membrane_class, region, entries, residues, qmeanbrane,
       quartiles[1] AS lower_quartile, quartiles[2] AS upper_quartile,
       qmeanbrane_model, qmeanbrane_version
FROM (
    SELECT membrane_class, region, qmeanbrane_model, qmeanbrane_version, sum(entries) AS entries,
           sum(residues)::bigint AS residues, sum(total) / sum(residues) AS qmeanbrane,
           concatenate_arrays(means) AS means
    FROM block_regions
    WHERE means IS NOT NULL
    GROUP BY membrane_class, region, qmeanbrane_model, qmeanbrane_version
) AS totals
CROSS JOIN LATERAL (
    SELECT percentile_cont(ARRAY[0.25, 0.75]) WITHIN GROUP (ORDER BY mean) FROM unnest(means) AS mean
) AS spread (quartiles)
ORDER BY membrane_class, region;

COMMENT ON VIEW region_qmeanbrane IS
    'Mean QMEANBrane of PDB entries by class and region, over distinct chains.';
CALL comment_shared_columns('region_qmeanbrane');
COMMENT ON COLUMN region_qmeanbrane.lower_quartile IS 'The 25th percentile of the per-entry means.';
COMMENT ON COLUMN region_qmeanbrane.upper_quartile IS 'The 75th percentile of the per-entry means.';
