CREATE OR REPLACE VIEW anomaly_kinds AS
SELECT method, band, kind, name, entries, kinds.residues, kinds.over_10,
       percent(kinds.over_10, kinds.residues) AS pct_over_10,
       reference, hbos_version
FROM (
    SELECT method, band, reference, hbos_version, sum(n_scored) AS entries,
           (sum_moments(moments_10))[2]::bigint AS scored,
           sum(scored_by_type) AS scored_by_type, sum(anomalies_by_type) AS by_type,
           sum(anomalies_by_feature) AS by_feature
    FROM packed_resolution_totals
    WHERE n_scored > 0
    GROUP BY method, band, reference, hbos_version
) AS totals
CROSS JOIN LATERAL (
    SELECT 'residue', name, packed_count(scored_by_type, ordinal::integer - 1),
           packed_count(by_type, ordinal::integer - 1), ordinal
    FROM string_to_table(
        'ALA ARG ASN ASP CYS GLN GLU GLY HIS ILE LEU LYS MET PHE PRO SER THR TRP TYR VAL', ' '
    ) WITH ORDINALITY AS types (name, ordinal)
    UNION ALL
    SELECT 'feature', name, scored, packed_count(by_feature, ordinal::integer - 1), ordinal
    FROM string_to_table('d_block d_sc phi psi chi1', ' ') WITH ORDINALITY AS features (name, ordinal)
) AS kinds (kind, name, residues, over_10, ordinal)
WHERE kinds.residues > 0
ORDER BY method, band_order(band), reference, kind DESC, ordinal;

COMMENT ON VIEW anomaly_kinds IS
    'Anomalies in PDB entries by residue type, and by rare feature, over distinct chains.';
CALL comment_shared_columns('anomaly_kinds');
COMMENT ON COLUMN anomaly_kinds.kind IS 'residue or feature.';
COMMENT ON COLUMN anomaly_kinds.name IS 'The residue type, or the feature.';
COMMENT ON COLUMN anomaly_kinds.entries IS 'The entries of this method and band.';
COMMENT ON COLUMN anomaly_kinds.residues IS 'Scored residues of the type; for a feature, all of them.';
COMMENT ON COLUMN anomaly_kinds.over_10 IS
    'Anomalies of the type, or those in which the feature''s term is 5. An anomaly can count for several features.';
