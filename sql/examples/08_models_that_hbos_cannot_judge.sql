-- Which entries have too few complete side chains for a low anomaly count to be informative?
SELECT entry, method, resolution, residues, scored, percent(scored, residues) AS pct_scored
FROM entry_summary
WHERE scored < residues / 2.0
ORDER BY pct_scored, residues DESC
LIMIT 50;
