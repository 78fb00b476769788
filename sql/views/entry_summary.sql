CREATE OR REPLACE VIEW entry_summary AS
SELECT entry, method, resolution, deposited, released,
       residues, scored, over_8, over_9, over_10, membrane_class, qmeanbrane,
       pct_over_10, title, band, pdb_id, version, obsolete, superseded_by, membrane_reason,
       reference, hbos_version, qmeanbrane_model, qmeanbrane_version, errors, warnings,
       clashscore, pct_ramachandran, pct_favoured, pct_rotamer, pct_bond_length, pct_bond_angle,
       geometry_score, scale, contours, stereochemistry_version, software, r_free, emdb_id, quality,
       status, status_reason, protein_clashscore, checked_residues,
       rama_z, pct_cablam, bond_rmsd, angle_rmsd, backbone_reason,
       q_score, expected_q_score, rscc, calculated_r_work, calculated_r_free,
       atom_inclusion, pixel_size, best_pixel_size, data_resolution, density_data, density_version
FROM entry_versions
WHERE is_current;

COMMENT ON VIEW entry_summary IS
    'Each current entry, over all its chains. Counts are NULL where no residue could be scored.';
CALL comment_shared_columns('entry_summary');
COMMENT ON COLUMN entry_summary.residues IS 'Amino-acid residues in every chain, scored or not.';
