CREATE OR REPLACE VIEW yearly_stereochemistry AS
SELECT method, band, year, sum(entries) AS entries,
       sum(sum_clashscore) / sum(n_clashscore) AS clashscore,
       sum(sum_pct_ramachandran) / sum(n_pct_ramachandran) AS pct_ramachandran,
       sum(sum_pct_favoured) / sum(n_pct_favoured) AS pct_favoured,
       sum(sum_pct_rotamer) / sum(n_pct_rotamer) AS pct_rotamer,
       sum(sum_pct_bond_length) / sum(n_pct_bond_length) AS pct_bond_length,
       sum(sum_pct_bond_angle) / sum(n_pct_bond_angle) AS pct_bond_angle,
       sum(sum_geometry_score) / sum(n_geometry_score) AS geometry_score,
       sum(sum_scale) / sum(n_scale) AS scale,
       contours, stereochemistry_version, sum(n_clashscore) AS n_clashscore,
       sum(n_pct_ramachandran) AS n_pct_ramachandran, sum(n_pct_favoured) AS n_pct_favoured,
       sum(n_pct_rotamer) AS n_pct_rotamer, sum(n_pct_bond_length) AS n_pct_bond_length,
       sum(n_pct_bond_angle) AS n_pct_bond_angle, sum(n_geometry_score) AS n_geometry_score,
       sum(n_scale) AS n_scale,
       sum(sum_protein_clashscore) / sum(n_protein_clashscore) AS protein_clashscore,
       sum(n_protein_clashscore) AS n_protein_clashscore,
       sum(sum_rama_z) / sum(n_rama_z) AS rama_z,
       sum(n_rama_z) AS n_rama_z,
       sum(sum_pct_cablam) / sum(n_pct_cablam) AS pct_cablam,
       sum(n_pct_cablam) AS n_pct_cablam,
       sum(sum_bond_rmsd) / sum(n_bond_rmsd) AS bond_rmsd,
       sum(n_bond_rmsd) AS n_bond_rmsd,
       sum(sum_angle_rmsd) / sum(n_angle_rmsd) AS angle_rmsd,
       sum(n_angle_rmsd) AS n_angle_rmsd
FROM packed_yearly_totals
WHERE contours IS NOT NULL
GROUP BY method, band, year, contours, stereochemistry_version
ORDER BY method, band_order(band), contours, year;

COMMENT ON VIEW yearly_stereochemistry IS
    'The means of per-entry metrics over PDB entries by year of deposition, each entry counting once.';
CALL comment_shared_columns('yearly_stereochemistry');
