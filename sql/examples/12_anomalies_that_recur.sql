-- Which residues of this protein are anomalous in all of its entries, or in most?
-- An anomaly that recurs at high resolution is probably real, as in an active site.
SELECT protein_position, mode() WITHIN GROUP (ORDER BY residue) AS residue,
       mode() WITHIN GROUP (ORDER BY number) AS usual_number,
       mode() WITHIN GROUP (ORDER BY insertion) AS usual_insertion,
       count(*) FILTER (WHERE anomalous) AS anomalous, count(*) AS entries,
       min(resolution) FILTER (WHERE anomalous) AS best_resolution
FROM (
    -- Copies of a chain count once per entry.
    SELECT protein_position, entry, min(residue) AS residue, min(number) AS number,
           min(insertion) AS insertion, bool_or(hbos > 10) AS anomalous
    FROM protein_residues
    WHERE protein = (SELECT protein FROM entry_proteins WHERE entry = '1dpx') AND hbos IS NOT NULL
    GROUP BY protein_position, entry
) AS entry_positions
JOIN entry_summary USING (entry)
GROUP BY protein_position
HAVING bool_or(anomalous)
ORDER BY avg(anomalous::integer) DESC, entries DESC, protein_position
LIMIT 20;
