-- Delete the scoring jobs of :entries that are not running.
DELETE FROM procrastinate_jobs
WHERE task_name = 'score' AND status <> 'doing' AND lock = ANY(:entries)
