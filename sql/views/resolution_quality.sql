CREATE OR REPLACE VIEW resolution_quality AS
SELECT method, resolution_from, resolution_under, sum(entries) AS entries,
       sum(sum_quality) / sum(n_quality) AS quality,
       qmeanbrane_model, qmeanbrane_version, sum(n_quality) AS n_quality
FROM packed_resolution_totals
WHERE qmeanbrane_model IS NOT NULL
GROUP BY method, resolution_from, resolution_under, qmeanbrane_model, qmeanbrane_version
ORDER BY method, qmeanbrane_model, resolution_from;

COMMENT ON VIEW resolution_quality IS
    'The mean of per-entry quality over PDB entries in steps of 0.5 Å, each entry counting once.';
CALL comment_shared_columns('resolution_quality');
