-- The permanently failed jobs, and the jobs that are waiting for a retry.
SELECT coalesce(args->>'given', lock) AS input, task_name AS job, attempts AS tries,
       status = 'failed' AS set_aside, failed_at, cause
FROM procrastinate_jobs LEFT JOIN job_failures ON job_id = id
WHERE status = 'failed' OR status = 'todo' AND job_id IS NOT NULL
ORDER BY id
