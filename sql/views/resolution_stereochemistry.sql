CREATE OR REPLACE VIEW resolution_stereochemistry AS
SELECT method, floor(resolution * 2) / 2 AS resolution_from,
       floor(resolution * 2 + 1) / 2 AS resolution_under,
       count(*) AS entries, avg(clashscore) AS clashscore, avg(pct_ramachandran) AS pct_ramachandran,
       avg(pct_favoured) AS pct_favoured, avg(pct_rotamer) AS pct_rotamer,
       avg(pct_bond_length) AS pct_bond_length, avg(pct_bond_angle) AS pct_bond_angle,
       avg(geometry_score) AS geometry_score, avg(scale) AS scale, contours, stereochemistry_version,
       count(clashscore) AS n_clashscore, count(pct_ramachandran) AS n_pct_ramachandran,
       count(pct_favoured) AS n_pct_favoured, count(pct_rotamer) AS n_pct_rotamer,
       count(pct_bond_length) AS n_pct_bond_length, count(pct_bond_angle) AS n_pct_bond_angle,
       count(geometry_score) AS n_geometry_score, count(scale) AS n_scale,
       avg(protein_clashscore) AS protein_clashscore,
       count(protein_clashscore) AS n_protein_clashscore,
       avg(rama_z) AS rama_z, count(rama_z) AS n_rama_z,
       avg(pct_cablam) AS pct_cablam, count(pct_cablam) AS n_pct_cablam,
       avg(bond_rmsd) AS bond_rmsd, count(bond_rmsd) AS n_bond_rmsd,
       avg(angle_rmsd) AS angle_rmsd, count(angle_rmsd) AS n_angle_rmsd
FROM entry_summary
WHERE pdb_id IS NOT NULL AND NOT obsolete AND contours IS NOT NULL AND method IS NOT NULL
  AND resolution IS NOT NULL
GROUP BY method, resolution_from, resolution_under, contours, stereochemistry_version
ORDER BY method, contours, resolution_from;

COMMENT ON VIEW resolution_stereochemistry IS
    'The means of per-entry metrics over PDB entries in steps of 0.5 Å, each entry counting once.';
CALL comment_shared_columns('resolution_stereochemistry');
