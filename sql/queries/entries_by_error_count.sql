-- The 10 entries with the most errors. Excluding NULL allows an index scan.
SELECT entry, errors, warnings, residues, method, resolution, title, obsolete
FROM entry_summary
WHERE errors IS NOT NULL
ORDER BY errors DESC, warnings DESC, entry
LIMIT 10
