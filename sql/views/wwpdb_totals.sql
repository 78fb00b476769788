CREATE OR REPLACE VIEW wwpdb_totals AS
SELECT method, sum(n_compared) AS entries, sum(compared)::bigint AS residues,
       sum(both_flag)::bigint AS both_flag, sum(hbos_only)::bigint AS hbos_only,
       sum(wwpdb_only)::bigint AS wwpdb_only, sum(neither)::bigint AS neither, reference,
       sum(distinct_compared)::bigint AS distinct_residues,
       sum(distinct_both_flag)::bigint AS distinct_both_flag,
       sum(distinct_hbos_only)::bigint AS distinct_hbos_only,
       sum(distinct_wwpdb_only)::bigint AS distinct_wwpdb_only,
       sum(distinct_neither)::bigint AS distinct_neither
FROM block_totals
WHERE NOT is_yearly AND scope = 'pdb' AND n_compared > 0
GROUP BY method, reference
ORDER BY method, reference;

COMMENT ON VIEW wwpdb_totals IS
    'The counts of wwpdb_agreement, summed for each method over the PDB entries that are not obsolete.';
CALL comment_shared_columns('wwpdb_totals');
COMMENT ON COLUMN wwpdb_totals.residues IS 'Residues that HBOS and wwPDB both evaluate.';
COMMENT ON COLUMN wwpdb_totals.both_flag IS 'As in wwpdb_agreement.';
COMMENT ON COLUMN wwpdb_totals.hbos_only IS 'As in wwpdb_agreement.';
COMMENT ON COLUMN wwpdb_totals.wwpdb_only IS 'As in wwpdb_agreement.';
COMMENT ON COLUMN wwpdb_totals.neither IS 'As in wwpdb_agreement.';
