-- Delete the failed jobs that new jobs (:tasks, :entries) replace. Retrying one would overwrite
-- newer content.
DELETE FROM procrastinate_jobs
WHERE status = 'failed' AND (task_name, lock) IN (
    SELECT * FROM unnest(CAST(:tasks AS text[]), CAST(:entries AS text[]))
)
