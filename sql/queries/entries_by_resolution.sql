-- The entries of :dataset, best resolution first. Of two redundant chains, the first is kept.
SELECT entry_id FROM dataset_entries JOIN entries ON id = entry_id
WHERE dataset = :dataset
ORDER BY resolution, entry
