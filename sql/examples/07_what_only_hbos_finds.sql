-- Which anomalies does wwPDB's validation report pass as clean? (Chen & He 2018, Table 2)
SELECT entry, resolution, chain, number, insertion, residue, hbos
FROM anomalies
WHERE wwpdb_rank = 0
ORDER BY hbos DESC
LIMIT 50;
