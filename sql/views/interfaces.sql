CREATE OR REPLACE VIEW interfaces AS
SELECT e.name AS entry, i.chain, i.partner_chain, i.area, i.residue_count, i.quality
FROM entries AS e
JOIN entry_interfaces AS i ON i.entry_id = e.id
WHERE e.is_current;

COMMENT ON VIEW interfaces IS 'Each pair of protein chains in contact, in the assemblies of a current entry.';
CALL comment_shared_columns('interfaces');
COMMENT ON COLUMN interfaces.partner_chain IS 'The other chain. The symmetry copies of chain A are A-2, A-3 and so on.';
COMMENT ON COLUMN interfaces.area IS 'The accessible area that both chains together lose, in Å².';
COMMENT ON COLUMN interfaces.residue_count IS 'The number of residues, of both chains, that lose area.';
COMMENT ON COLUMN interfaces.quality IS
    'The predicted lDDT of the distances between the chains; NULL for unknown or CA-only residues, or a five-term model.';
