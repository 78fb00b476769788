-- Each dataset, with its number of stored entries and the length of its ID list.
SELECT d.name, coalesce(m.entries, 0) AS entries,
       nullif((SELECT count(*) FROM dataset_lists WHERE dataset_id = d.id), 0) AS listed,
       d.method, d.resolution::text, d.deposited::text, d.chains
FROM datasets AS d
LEFT JOIN (SELECT dataset_id, count(*) AS entries FROM dataset_entries GROUP BY 1) AS m
    ON m.dataset_id = d.id
ORDER BY d.id
