CREATE OR REPLACE VIEW components AS
SELECT e.name AS entry, c.chain, c.number, c.insertion, c.residue, c.type, c.outliers,
       c.bond_rmsz, c.angle_rmsz, c.suite,
       CASE fit_source WHEN 'valdb' THEN d.q_score ELSE w.q_score END AS q_score,
       CASE fit_source WHEN 'valdb' THEN d.rscc ELSE w.rscc END AS rscc,
       c.reason, c.atom_count, c.unchecked_atom_count,
       nullif(array_to_string(w.kinds, ', '), '') AS wwpdb_outliers, c.position,
       fit_source, d.fit_reason
FROM entries AS e
JOIN entry_components AS c ON c.entry_id = e.id
LEFT JOIN wwpdb_components AS w USING (entry_id, number, chain, insertion, residue)
LEFT JOIN density_components AS d USING (entry_id, number, chain, insertion, residue)
CROSS JOIN LATERAL (
    SELECT CASE
        WHEN coalesce(d.q_score, d.rscc) IS NOT NULL THEN 'valdb'
        WHEN coalesce(w.q_score, w.rscc) IS NOT NULL THEN 'wwpdb'
    END AS fit_source
) AS source
WHERE e.is_current;

COMMENT ON VIEW components IS
    'Each residue of a current entry that is not an amino acid. A water has a row only if it has an outlier.';
CALL comment_shared_columns('components');
COMMENT ON COLUMN components.residue IS 'The component''s name, such as ATP, DG or ZN.';
COMMENT ON COLUMN components.type IS 'nucleotide, ligand, sugar, metal or water.';
COMMENT ON COLUMN components.outliers IS
    'The kinds of outlier that valdb finds, such as clash, chirality or pucker.';
COMMENT ON COLUMN components.bond_rmsz IS 'The root mean square Z-score of its bond lengths.';
COMMENT ON COLUMN components.angle_rmsz IS 'The root mean square Z-score of its bond angles.';
COMMENT ON COLUMN components.suite IS
    'The conformer of the RNA backbone before it, such as 1a; !! for an outlier.';
COMMENT ON COLUMN components.reason IS 'Why not every rule could be applied to it.';
COMMENT ON COLUMN components.atom_count IS 'Its heavy atoms, in all conformers.';
COMMENT ON COLUMN components.unchecked_atom_count IS 'The heavy atoms to which reason applies.';
COMMENT ON COLUMN components.position IS 'The row''s index among its entry''s components; sort by it.';
