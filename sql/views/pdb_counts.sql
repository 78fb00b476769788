CREATE OR REPLACE VIEW pdb_counts AS
SELECT entry, method, resolution, band, deposited, scored, over_8, over_9, over_10, above,
       unpacked(histogram) AS histogram, unpacked(scored_by_type) AS scored_by_type,
       unpacked(anomalies_by_type) AS anomalies_by_type,
       unpacked(anomalies_by_feature) AS anomalies_by_feature, entry_id, reference_id, hbos_version
FROM packed_pdb_counts;

COMMENT ON VIEW pdb_counts IS
    'HBOS counts of each current PDB entry with a scored residue, over its distinct chains.';
CALL comment_shared_columns('pdb_counts');
