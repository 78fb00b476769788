-- The other sessions that hold a lock on :relation in a mode other than :compatible_modes.
-- is_deadlocked is true for a session that waits for this session, directly or transitively.
WITH RECURSIVE blocked_sessions (pid) AS (
    SELECT pg_backend_pid()
    UNION
    SELECT waiter.pid FROM pg_locks AS waiter, blocked_sessions
    WHERE NOT waiter.granted AND blocked_sessions.pid = ANY (pg_blocking_pids(waiter.pid))
)
SELECT DISTINCT pid, virtualtransaction AS transaction,
       pid IN (TABLE blocked_sessions) AS is_deadlocked,
       concat_ws(', ', nullif(application_name, ''), 'user ' || usename, state) AS description
FROM pg_locks LEFT JOIN pg_stat_activity USING (pid)
WHERE relation = to_regclass(:relation) AND granted AND mode <> ALL (:compatible_modes)
  AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
  AND pid IS DISTINCT FROM pg_backend_pid() AND leader_pid IS NULL
ORDER BY pid
