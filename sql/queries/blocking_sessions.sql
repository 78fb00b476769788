-- The other sessions that hold an advisory lock on one of :lock_names, or that run one of
-- :transaction_ids. idle_seconds is how long the server has been waiting for that session's client;
-- it is NULL if this role may not see the session's state.
SELECT DISTINCT pid, application_name,
       concat_ws(', ', nullif(application_name, ''), 'user ' || usename, state) AS description,
       CASE WHEN wait_event_type = 'Client' OR state LIKE 'idle%'
            THEN CAST(extract(epoch FROM clock_timestamp() - state_change) AS float8)
            WHEN state = 'active' THEN 0
       END AS idle_seconds
FROM pg_locks JOIN pg_stat_activity USING (pid)
WHERE granted AND pid <> pg_backend_pid() AND datname = current_database() AND (
    locktype = 'transactionid' AND mode = 'ExclusiveLock'
        AND transactionid::text = ANY (:transaction_ids)
    OR locktype = 'advisory' AND objsubid = 1 AND classid::bigint << 32 | objid::bigint IN (
        SELECT hashtextextended(unnest(CAST(:lock_names AS text[])), 0)
    )
)
ORDER BY pid
