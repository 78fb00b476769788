-- The most frequent names of each cluster of :proteins, in the order of :proteins.
SELECT protein, mode() WITHIN GROUP (ORDER BY molecule) AS molecule,
       mode() WITHIN GROUP (ORDER BY organism) AS organism,
       mode() WITHIN GROUP (ORDER BY uniprot) AS uniprot
FROM protein_chains
WHERE protein = ANY (:proteins)
GROUP BY protein
ORDER BY array_position(:proteins, protein)
