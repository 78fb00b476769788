-- Which residues of my entry should I inspect, and which feature causes each score?
-- A term of 5 means that the value is almost absent from the reference.
SELECT chain, number, insertion, residue, hbos,
       hbos_block, hbos_sc, hbos_phi, hbos_psi, hbos_chi1, wwpdb_outliers
FROM residue_scores
WHERE entry = '1dpx' AND hbos IS NOT NULL
ORDER BY hbos DESC
LIMIT 10;
