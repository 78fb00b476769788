CREATE OR REPLACE VIEW wwpdb_agreement AS
SELECT entry, method, resolution, deposited, compared AS residues,
       both_flag, hbos_only, wwpdb_only, neither, ramachandran_outliers, rotamer_outliers, reference,
       distinct_compared AS distinct_residues,
       distinct_both_flag, distinct_hbos_only, distinct_wwpdb_only, distinct_neither
FROM entry_versions
JOIN packed_agreement_counts USING (entry_id)
WHERE is_current;

COMMENT ON VIEW wwpdb_agreement IS
    'For each entry with a wwPDB validation report: where it and HBOS agree, over all chains. '
    'What only HBOS finds: SELECT * FROM anomalies WHERE wwpdb_rank = 0.';
CALL comment_shared_columns('wwpdb_agreement');
COMMENT ON COLUMN wwpdb_agreement.residues IS 'Residues that HBOS and wwPDB both evaluate.';
COMMENT ON COLUMN wwpdb_agreement.both_flag IS 'HBOS over 10, and an outlier in the report.';
COMMENT ON COLUMN wwpdb_agreement.hbos_only IS 'HBOS over 10, and clean in the report.';
COMMENT ON COLUMN wwpdb_agreement.wwpdb_only IS 'An outlier in the report, and HBOS up to 10.';
COMMENT ON COLUMN wwpdb_agreement.neither IS 'Clean in the report, and HBOS up to 10.';
COMMENT ON COLUMN wwpdb_agreement.ramachandran_outliers IS 'Among all residues, scored or not.';
COMMENT ON COLUMN wwpdb_agreement.rotamer_outliers IS 'Among all residues, scored or not.';
