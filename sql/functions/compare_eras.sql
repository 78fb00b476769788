-- SELECT * FROM compare_eras('2020-01-01', 9.5);
CREATE OR REPLACE FUNCTION compare_eras(split date, threshold double precision DEFAULT 10)
RETURNS SETOF era_comparison
LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT method, band, threshold, compared.*, reference, hbos_version
    FROM (
        -- The yearly totals serve 1 January at the paper's cutoffs. All else needs each entry.
        SELECT method, band, reference, hbos_version,
               sum_moments(sums) FILTER (WHERE year < date_part('year', split)) AS before,
               sum_moments(sums) FILTER (WHERE year >= date_part('year', split)) AS after
        FROM packed_yearly_totals, LATERAL (
            SELECT CASE threshold WHEN 8 THEN moments_8 WHEN 9 THEN moments_9 ELSE moments_10 END
        ) AS selected (sums)
        WHERE date_part('doy', split) = 1 AND threshold IN (8, 9, 10) AND n_scored > 0
        GROUP BY method, band, reference, hbos_version
        UNION ALL
        SELECT method, band, (SELECT name FROM hbos_references WHERE id = reference_id), hbos_version,
               moments(exceeding, scored) FILTER (WHERE deposited < split),
               moments(exceeding, scored) FILTER (WHERE deposited >= split)
        FROM pdb_counts, residues_over(threshold, entry_id, above)
        WHERE NOT (date_part('doy', split) = 1 AND threshold IN (8, 9, 10))
          AND method IS NOT NULL AND band IS NOT NULL AND deposited IS NOT NULL
        GROUP BY method, band, reference_id, hbos_version
    ) AS eras
    CROSS JOIN compare_rates(before, after) AS compared
    ORDER BY method, band_order(band), reference
$$;

COMMENT ON FUNCTION compare_eras IS 'era_comparison at any date of deposition and any cutoff.';
