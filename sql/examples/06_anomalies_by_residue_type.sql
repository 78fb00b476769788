-- Which amino acids make up the anomalies, and is it their backbone or their side chain?
SELECT method, residue, count(*) AS anomalies,
       count(*) FILTER (WHERE 5 IN (hbos_phi, hbos_psi)) AS rare_backbone,
       count(*) FILTER (WHERE 5 IN (hbos_block, hbos_sc, hbos_chi1)) AS rare_side_chain, reference
FROM anomalies
WHERE pdb_id IS NOT NULL AND NOT obsolete
GROUP BY method, residue, reference
ORDER BY method, anomalies DESC;
