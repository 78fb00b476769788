-- The local models, and the PDB entry :header_id, whose coordinates a validation report describes.
-- The phi angles distinguish refinement rounds of one protein. A report rounds them to 0.1 degree.
WITH reported AS (
    SELECT * FROM unnest(
        CAST(:chains AS text[]), CAST(:numbers AS integer[]), CAST(:insertions AS text[]),
        CAST(:residues AS text[]), CAST(:phi_angles AS real[])
    ) AS reported (chain, number, insertion, residue, phi)
)
SELECT e.name
FROM entries AS e
JOIN residues AS r ON r.entry_id = e.id
JOIN reported USING (chain, number, insertion, residue)
WHERE e.is_current AND (e.pdb_id IS NULL OR e.name = :header_id)
GROUP BY e.id
HAVING count(*) >= :min_fraction * e.residues
   AND coalesce(
       avg(CAST(cosd(r.phi - reported.phi) > cosd(0.2) AS integer)) >= :min_fraction,
       count(reported.phi) = 0
   )
ORDER BY e.name
