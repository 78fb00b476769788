-- How does the percentage of anomalies grow with resolution, in steps of 0.5 Å?
SELECT method, floor(resolution * 2) / 2 AS resolution_from, count(*) AS entries,
       percent(sum(over_10), sum(scored)) AS pct_over_10, reference
FROM entry_summary
WHERE pdb_id IS NOT NULL AND NOT obsolete AND resolution IS NOT NULL AND scored > 0
GROUP BY method, resolution_from, reference
ORDER BY method, resolution_from;
