-- The searched entry's residues over :cutoff, in the chains that the trends count.
-- The outer join makes PostgreSQL compute `exceeding` first, instead of hashing all of `above`.
SELECT entry_id, percent(exceeding, scored) AS measure, exceeding AS measure_residues
FROM (SELECT entry_id) AS searched
LEFT JOIN (
    SELECT entry_id, scored, exceeding FROM hbos_summaries, residues_over(:cutoff, entry_id, above)
    WHERE distinct_chains
) AS counted USING (entry_id)
WHERE scored > 0
