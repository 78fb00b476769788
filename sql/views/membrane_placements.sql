CREATE OR REPLACE VIEW membrane_placements AS
SELECT e.name AS entry, m.assembly, m.membrane_class, m.width, m.normal, m.centre, m.energy
FROM entries AS e
JOIN membranes AS m ON m.entry_id = e.id
WHERE e.is_current;

COMMENT ON VIEW membrane_placements IS 'The bilayer of each transmembrane assembly of a current entry.';
COMMENT ON COLUMN membrane_placements.assembly IS 'The assembly''s name in the file.';
COMMENT ON COLUMN membrane_placements.width IS 'The distance between the two planes, in Å.';
COMMENT ON COLUMN membrane_placements.normal IS 'The membrane normal, a unit vector in the file''s frame.';
COMMENT ON COLUMN membrane_placements.centre IS 'A point midway between the planes, in Å.';
COMMENT ON COLUMN membrane_placements.energy IS 'The energy of transfer from water, in kcal/mol.';
CALL comment_shared_columns('membrane_placements');
