CREATE OR REPLACE VIEW dataset_qmeanbrane AS
SELECT dataset, membrane_class, region, count(*) AS entries, sum(residues) AS residues,
       sum(qmeanbrane * residues) / sum(residues) AS qmeanbrane, qmeanbrane_model, qmeanbrane_version
FROM dataset_entries
JOIN entry_regions USING (entry_id)
GROUP BY dataset, membrane_class, region, qmeanbrane_model, qmeanbrane_version
ORDER BY dataset, membrane_class, region;

COMMENT ON VIEW dataset_qmeanbrane IS
    'Mean QMEANBrane by dataset, class and region; in every dataset, over distinct chains.';
CALL comment_shared_columns('dataset_qmeanbrane');
