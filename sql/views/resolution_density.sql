CREATE OR REPLACE VIEW resolution_density AS
SELECT method, resolution_from, resolution_under, sum(entries) AS entries,
       sum(sum_q_score) / sum(n_q_score) AS q_score,
       sum(sum_expected_q_score) / sum(n_expected_q_score) AS expected_q_score,
       sum(sum_rscc) / sum(n_rscc) AS rscc,
       sum(sum_calculated_r_work) / sum(n_calculated_r_work) AS calculated_r_work,
       sum(sum_calculated_r_free) / sum(n_calculated_r_free) AS calculated_r_free,
       density_data, density_version, sum(n_q_score) AS n_q_score, sum(n_rscc) AS n_rscc,
       sum(n_calculated_r_work) AS n_calculated_r_work,
       sum(n_calculated_r_free) AS n_calculated_r_free
FROM packed_resolution_totals
WHERE density_data IS NOT NULL
GROUP BY method, resolution_from, resolution_under, density_data, density_version
ORDER BY method, density_data, resolution_from;

COMMENT ON VIEW resolution_density IS
    'The mean of valdb''s own fit to the data over PDB entries in steps of 0.5 Å, each entry counting once.';
CALL comment_shared_columns('resolution_density');
