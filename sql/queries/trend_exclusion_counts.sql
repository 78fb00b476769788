-- The number of PDB entries that the trends exclude, by missing value.
SELECT coalesce(sum(entries) FILTER (WHERE NOT is_dated OR num_nulls(band, method) > 0), 0) AS "any",
       coalesce(sum(entries) FILTER (WHERE NOT is_dated), 0) AS date,
       coalesce(sum(entries) FILTER (WHERE band IS NULL), 0) AS resolution,
       coalesce(sum(entries) FILTER (WHERE method IS NULL), 0) AS method,
       coalesce(sum(entries - n_scored), 0) AS score,
       coalesce(sum(entries), 0) AS "all"
FROM block_totals
WHERE NOT is_yearly AND scope = 'pdb'
