-- Does the rate of anomalies depend on the refinement program? Programs are used at different
-- resolutions, so each is compared with all entries of its method in the same steps of 0.5 Å.
-- `valdb trends --by-program` reports whether each has improved.
SELECT method, software, count(*) AS entries, count(DISTINCT protein) AS proteins,
       percent(sum(over_10), sum(scored)) AS pct_over_10,
       sum(over_10) / nullif(sum(expected), 0) AS observed_over_expected, reference
FROM (
    SELECT c.method, software, protein, c.over_10, c.scored, reference,
           c.scored * sum(c.over_10) OVER peer_group / (sum(c.scored) OVER peer_group)::float8 AS expected
    FROM pdb_counts AS c
    JOIN entry_versions USING (entry_id)
    LEFT JOIN entry_proteins USING (entry_id)
    WHERE c.resolution IS NOT NULL
    WINDOW peer_group AS (PARTITION BY c.method, floor(c.resolution * 2), reference)
) AS entries
GROUP BY method, software, reference
ORDER BY method, entries DESC, software;
