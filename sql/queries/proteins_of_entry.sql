-- The sequence clusters of :entry, in the order of their first chains.
SELECT protein, array_agg(chain ORDER BY position) AS chains, min(uniprot) AS uniprot
FROM protein_chains
WHERE entry = :entry
GROUP BY protein
ORDER BY min(position)
