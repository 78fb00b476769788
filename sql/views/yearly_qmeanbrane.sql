CREATE OR REPLACE VIEW yearly_qmeanbrane AS
SELECT method, year, membrane_class, region, sum(entries) AS entries,
       sum(residues)::bigint AS residues, sum(total) / sum(residues) AS qmeanbrane,
       qmeanbrane_model, qmeanbrane_version
FROM block_regions
WHERE year IS NOT NULL
GROUP BY method, year, membrane_class, region, qmeanbrane_model, qmeanbrane_version
ORDER BY method, year, membrane_class, region;

COMMENT ON VIEW yearly_qmeanbrane IS
    'Mean QMEANBrane of PDB entries by year of deposition, class and region, over distinct chains.';
CALL comment_shared_columns('yearly_qmeanbrane');
