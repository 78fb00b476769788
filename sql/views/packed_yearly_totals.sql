CREATE OR REPLACE VIEW packed_yearly_totals AS
SELECT * FROM block_totals
WHERE year IS NOT NULL AND scope = 'pdb' AND method IS NOT NULL AND band IS NOT NULL;

COMMENT ON VIEW packed_yearly_totals IS
    'Internal: the rows of block_totals that the trends by year sum.';
CALL comment_shared_columns('packed_yearly_totals');
