CREATE OR REPLACE VIEW packed_resolution_totals AS
SELECT step / 2 AS resolution_from, (step + 1) / 2 AS resolution_under, * FROM block_totals
WHERE NOT is_yearly AND scope = 'pdb' AND method IS NOT NULL AND band IS NOT NULL;

COMMENT ON VIEW packed_resolution_totals IS
    'Internal: the rows of block_totals that the trends by resolution sum.';
CALL comment_shared_columns('packed_resolution_totals');
