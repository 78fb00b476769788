-- The number of current entries by method: in each scope, with finding counts, and with errors.
SELECT method, sum(entries) AS entries,
       coalesce(sum(entries) FILTER (WHERE scope = 'pdb'), 0) AS pdb,
       coalesce(sum(entries) FILTER (WHERE scope = 'local'), 0) AS local,
       coalesce(sum(entries) FILTER (WHERE scope = 'obsolete'), 0) AS obsolete,
       sum(n_errors) AS checked, sum(n_with_errors) AS with_errors
FROM block_totals
WHERE NOT is_yearly
GROUP BY method
ORDER BY entries DESC, method
