-- Each version's residues over :cutoff in its distinct chains, as two packed columns.
SELECT string_agg(int4send(entry_id), '') AS entry_ids,
       string_agg(int4send(exceeding::integer), '') AS counts
FROM hbos_summaries, residues_over(:cutoff, entry_id, above)
WHERE distinct_chains
