-- Count an entry's errors and warnings. An entry without a row gets one only if :create_row is true.
INSERT INTO finding_counts (entry_id, errors, warnings)
SELECT :id, count(*) FILTER (WHERE level = 'error'), count(*) FILTER (WHERE level = 'warning')
FROM entry_findings, finding_severity(severity, density_support, shift) AS level
WHERE entry_id = :id AND NOT is_explained
HAVING :create_row OR EXISTS (SELECT FROM finding_counts WHERE entry_id = :id)
ON CONFLICT (entry_id) DO UPDATE SET errors = excluded.errors, warnings = excluded.warnings
