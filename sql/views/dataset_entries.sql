CREATE OR REPLACE VIEW dataset_entries AS
SELECT dataset, entry, chains, dataset_id, entry_id FROM dataset_counts;

COMMENT ON VIEW dataset_entries IS
    'The current entries of each dataset. A local model belongs only where a list names it.';
CALL comment_shared_columns('dataset_entries');
