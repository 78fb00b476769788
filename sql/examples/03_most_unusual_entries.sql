-- Which entries of at least 100 scored residues have the highest percentage of anomalies?
SELECT entry, method, resolution, deposited, scored, over_10, pct_over_10, reference
FROM entry_summary
WHERE scored >= 100 AND NOT obsolete
ORDER BY pct_over_10 DESC, entry
LIMIT 20;
