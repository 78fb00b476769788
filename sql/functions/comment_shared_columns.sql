-- Set the comments of the columns of `target` that several views share. Check columns are described
-- in their declarations, which an upgrade passes in the setting valdb.meanings.
CREATE OR REPLACE PROCEDURE comment_shared_columns(target regclass)
LANGUAGE plpgsql AS $$
DECLARE
    shared record;
BEGIN
    FOR shared IN
        SELECT attname AS name, 'Internal: may change with any release.' AS description
        FROM pg_attribute
        WHERE attrelid = target AND starts_with(obj_description(target, 'pg_class'), 'Internal:')
        UNION ALL
        SELECT name, description
        FROM (VALUES
            ('entry', 'A PDB ID in its short form while it has one (5a1a), or a local model''s name.'),
            ('pdb_id', 'The extended PDB ID (pdb_00005a1a); NULL for a local model.'),
            ('entry_id', 'The key of this version in the underlying tables.'),
            ('version', 'The version number, from 1 for each entry.'),
            ('is_current', 'Whether this is the entry''s latest version.'),
            ('title', 'The entry''s title.'),
            ('method', 'The experimental method, as wwPDB names it.'),
            ('resolution', 'The resolution, in Å.'),
            ('band', 'Resolution in Å: <1.5, 1.5-2 (under 2), 2-4, 4-6 (over 4) or >6.'),
            ('deposited', 'The date of deposition.'),
            ('released', 'The date of first release.'),
            ('revised', 'The date of the file''s latest revision.'),
            ('software', 'The refinement program, without its version; several, with commas.'),
            ('r_free', 'The free R factor from the file header.'),
            ('emdb_id', 'The EM map that it was built in, such as EMD-2984.'),
            ('obsolete', 'Withdrawn from the PDB, and so excluded from the statistics.'),
            ('superseded_by', 'The entries that replace an obsolete one.'),
            ('year', 'The year of deposition.'),
            ('dataset', 'The dataset''s name.'),
            ('dataset_id', 'The dataset''s key in the underlying tables.'),
            ('chains', 'The chains that count in the dataset: first, distinct or all.'),
            ('entries', 'The number of entries.'),
            ('residues', 'Scored residues in the chains that count.'),
            ('scored', 'Residues with an HBOS score.'),
            ('over_8', 'Residues with HBOS over 8.'),
            ('over_9', 'Residues with HBOS over 9.'),
            ('over_10', 'Residues with HBOS over 10: the anomalies.'),
            ('pct_over_8', 'The percentage of scored residues with HBOS over 8.'),
            ('pct_over_9', 'The percentage of scored residues with HBOS over 9.'),
            ('pct_over_10', 'The percentage of scored residues with HBOS over 10.'),
            ('errors', 'The number of error findings; NULL if stereochemistry was not evaluated.'),
            ('warnings', 'The number of warning findings; NULL if stereochemistry was not evaluated.'),
            ('checked_residues', 'Amino acids and nucleotides whose stereochemistry was evaluated: the denominator of error and warning rates.'),
            ('status', 'checked, or incomplete if a check was not run or a large part of the model was not evaluated.'),
            ('status_reason', 'Why status is incomplete.'),
            ('distinct_residues', 'Residues that HBOS and wwPDB both evaluate, with copies of a chain counted once.'),
            ('distinct_both_flag', 'both_flag, with copies of a chain counted once.'),
            ('distinct_hbos_only', 'hbos_only, with copies of a chain counted once.'),
            ('distinct_wwpdb_only', 'wwpdb_only, with copies of a chain counted once.'),
            ('distinct_neither', 'neither, with copies of a chain counted once.'),
            ('above', 'Element k + 1 counts the scores over k / 10.'),
            ('histogram', 'Element k + 1 counts the scores over (k - 1) / 10 and up to k / 10.'),
            ('scored_by_type', 'Scored residues of each amino acid, from ALA to VAL; 0 past the end.'),
            ('anomalies_by_type', 'As scored_by_type, for residues with HBOS over 10.'),
            ('anomalies_by_feature', 'Anomalies whose term is 5 for d_block, d_sc, phi, psi and chi1.'),
            ('reference', 'The HBOS reference that produced the scores. Statistics are grouped by it.'),
            ('reference_id', 'The reference''s key in the underlying tables.'),
            ('hbos_version', 'The version of valdb''s HBOS method that produced the scores.'),
            ('position', 'The residue''s index in its entry, from 0; sort by it.'),
            ('chain', 'The author''s chain name.'),
            ('number', 'The author''s residue number.'),
            ('insertion', 'The author''s insertion code; empty text if there is none.'),
            ('first_insertion', 'The insertion code of its first residue; empty text if it has none.'),
            ('last_insertion', 'The insertion code of its last residue; empty text if it has none.'),
            ('residue', 'The residue''s name, such as PHE or MSE.'),
            ('protein', 'The ID of a cluster of chains with about 80% identity, derived from its longest sequence.'),
            ('wwpdb_rank', 'Kinds of outlier in wwPDB''s report, from 0 to 3; NULL without one.'),
            ('wwpdb_outliers', 'The outlier kinds in wwPDB''s report, such as clash, ramachandran or rotamer.'),
            ('rsrz', 'The real-space R Z-score in wwPDB''s report. Over 2 is a poor fit.'),
            ('expected_q_score', 'The mean Q-score of a good model at data_resolution.'),
            ('calculated_r_work', 'The R factor that valdb computes from the reflections of the working set.'),
            ('calculated_r_free', 'The R factor that valdb computes from the reflections of the free set.'),
            ('atom_inclusion', 'The fraction of heavy atoms above the map''s contour level; NULL without one.'),
            ('pixel_size', 'The pixel size that the map states, in Å.'),
            ('best_pixel_size', 'The pixel size at which the map fits the model best, in Å.'),
            ('data_resolution', 'The resolution of the map or reflections, in Å.'),
            ('density_data', 'map or reflections: what valdb computed the fit from. Statistics are grouped by it.'),
            ('density_version', 'The version of valdb''s density check.'),
            ('membrane_class', 'helical, barrel or none; NULL if it was not assessed.'),
            ('membrane_reason', 'Why membrane_class is NULL.'),
            ('resolution_from', 'The inclusive lower edge of the resolution bin, in Å.'),
            ('resolution_under', 'The exclusive upper edge of the resolution bin, in Å.'),
            ('clashscore', 'Overlaps of 0.4 Å or more for each 1,000 atoms of the whole model, hydrogens included.'),
            ('protein_clashscore', 'The clashscore of the amino acids alone, in their primary conformers.'),
            ('pct_ramachandran', 'The percentage of Ramachandran outliers.'),
            ('pct_favoured', 'The percentage of residues in the favoured Ramachandran regions.'),
            ('pct_rotamer', 'The percentage of rotamer outliers.'),
            ('pct_bond_length', 'The percentage of bonds over 5 σ from their ideal length.'),
            ('pct_bond_angle', 'The percentage of bond angles over 5 σ from their ideal.'),
            ('geometry_score', 'MolProbity''s formula on valdb''s metrics. Lower is better.'),
            ('rama_z', 'The Ramachandran Z-score. Under 2 in magnitude is good; over 3 is poor.'),
            ('pct_cablam', 'The percentage of CaBLAM outliers.'),
            ('backbone_reason', 'Why rama_z and pct_cablam are NULL.'),
            ('bond_rmsd', 'The root mean square deviation of bond lengths from their ideal, in Å.'),
            ('angle_rmsd', 'The root mean square deviation of bond angles from their ideal, in degrees.'),
            ('scale', 'The model''s magnification relative to standard geometry; 1 is correct.'),
            ('contours', 'The Ramachandran and rotamer contours. Statistics are grouped by it.'),
            ('stereochemistry_version', 'The version of valdb''s check of stereochemistry.'),
            ('qmeanbrane_model', 'The QMEANBrane model that produced the scores. Statistics are grouped by it.'),
            ('qmeanbrane_version', 'The version of valdb''s QMEANBrane method that produced the scores.')
            UNION ALL
            SELECT attname, format('The entries that have a %s.', substr(attname, 3))
            FROM pg_attribute WHERE attrelid = target AND starts_with(attname, 'n_')
            UNION ALL
            SELECT * FROM json_each_text(nullif(current_setting('valdb.meanings', true), '')::json)
        ) AS glossary (name, description)
        JOIN pg_attribute ON attrelid = target AND attname = name
    LOOP
        EXECUTE format('COMMENT ON COLUMN %s.%I IS %L', target, shared.name, shared.description);
    END LOOP;
END $$;
