-- The entry and arguments of each download that is running or due, oldest first.
SELECT lock, args FROM procrastinate_jobs
WHERE task_name = 'download' AND status IN ('todo', 'doing')
  AND coalesce(scheduled_at <= now(), true)
ORDER BY id
