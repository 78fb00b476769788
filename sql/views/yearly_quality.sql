CREATE OR REPLACE VIEW yearly_quality AS
SELECT method, band, year, sum(entries) AS entries,
       sum(sum_quality) / sum(n_quality) AS quality,
       qmeanbrane_model, qmeanbrane_version, sum(n_quality) AS n_quality
FROM packed_yearly_totals
WHERE qmeanbrane_model IS NOT NULL
GROUP BY method, band, year, qmeanbrane_model, qmeanbrane_version
ORDER BY method, band_order(band), qmeanbrane_model, year;

COMMENT ON VIEW yearly_quality IS
    'The mean of per-entry quality over PDB entries by year of deposition, each entry counting once.';
CALL comment_shared_columns('yearly_quality');
