CREATE OR REPLACE VIEW yearly_density AS
SELECT method, band, year, sum(entries) AS entries,
       sum(sum_q_score) / sum(n_q_score) AS q_score,
       sum(sum_expected_q_score) / sum(n_expected_q_score) AS expected_q_score,
       sum(sum_rscc) / sum(n_rscc) AS rscc,
       sum(sum_calculated_r_work) / sum(n_calculated_r_work) AS calculated_r_work,
       sum(sum_calculated_r_free) / sum(n_calculated_r_free) AS calculated_r_free,
       density_data, density_version, sum(n_q_score) AS n_q_score, sum(n_rscc) AS n_rscc,
       sum(n_calculated_r_work) AS n_calculated_r_work,
       sum(n_calculated_r_free) AS n_calculated_r_free
FROM packed_yearly_totals
WHERE density_data IS NOT NULL
GROUP BY method, band, year, density_data, density_version
ORDER BY method, band_order(band), density_data, year;

COMMENT ON VIEW yearly_density IS
    'The mean of valdb''s own fit to the data over PDB entries by year of deposition, each entry counting once.';
CALL comment_shared_columns('yearly_density');
