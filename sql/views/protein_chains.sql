CREATE OR REPLACE VIEW protein_chains AS
SELECT e.name AS entry, c.name AS chain, s.protein, c.uniprot,
       length(c.sequence) AS residues, e.method, e.resolution, e.obsolete,
       e.id AS entry_id, t.start AS position, c.molecule, c.organism
FROM entries AS e
JOIN traces AS t ON t.entry_id = e.id
JOIN chains AS c ON (c.entry_id, c.position) = (t.entry_id, t.position)
JOIN sequences AS s ON s.id = t.sequence
WHERE e.is_current;

COMMENT ON VIEW protein_chains IS 'The sequence cluster of each chain of a current entry.';
CALL comment_shared_columns('protein_chains');
COMMENT ON COLUMN protein_chains.uniprot IS 'The UniProt accession from the file header.';
COMMENT ON COLUMN protein_chains.molecule IS 'The name of the molecule, from the file header.';
COMMENT ON COLUMN protein_chains.organism IS 'The scientific name of its source organism, from the file header.';
COMMENT ON COLUMN protein_chains.residues IS 'The number of modelled residues.';
COMMENT ON COLUMN protein_chains.position IS 'The position of its first residue in its entry.';
