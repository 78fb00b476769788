-- The tables that rescoring rewrites whose dead rows exceed 5% of the live rows plus 1,000.
SELECT relid::regclass::text FROM pg_stat_user_tables
WHERE relid = ANY ('{residues,entry_components,wwpdb_components,entry_findings,hbos_summaries,check_runs,traces}'::regclass[])
  AND n_dead_tup > n_live_tup / 20 + 1000
