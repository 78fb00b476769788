-- The HBOS references, with the number of entry versions that each has scored.
SELECT name, in_use,
       (SELECT count(*) FROM hbos_summaries WHERE reference_id = id AND all_chains) AS entries,
       description
FROM hbos_references
ORDER BY id
