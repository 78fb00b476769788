-- Which entries of this protein should I distrust? Every chain of an entry counts, a partner's too;
-- protein_errors counts the errors in this protein's own chains. Entries with register errors come
-- first, then those with other errors, then those that were not fully checked.
SELECT entry, resolution, out_of_register,
       percent(errors, checked_residues) AS errors_in_100,
       percent(warnings, checked_residues) AS warnings_in_100,
       percent(scored, residues) AS pct_scored,
       CASE WHEN errors IS NOT NULL THEN protein_errors END AS protein_errors, status_reason
FROM (
    SELECT protein, entry, array_agg(chain) AS protein_chain_names
    FROM protein_chains
    WHERE protein = (SELECT protein FROM entry_proteins WHERE entry = '1dpx')
    GROUP BY protein, entry
) AS members
JOIN entry_summary USING (entry)
CROSS JOIN LATERAL (
    SELECT string_agg(
               format('%s %s%s-%s%s', chain, first, first_insertion, last, last_insertion),
               ', ' ORDER BY position
           ) FILTER (WHERE kind = 'register') AS out_of_register,
           count(*) FILTER (WHERE chain = ANY (protein_chain_names)) AS protein_errors
    FROM findings
    WHERE entry = members.entry AND severity = 'error'
) AS entry_errors
ORDER BY out_of_register IS NULL, nullif(errors, 0) IS NULL, status = 'checked',
         errors_in_100 DESC, warnings_in_100 DESC, entry;
