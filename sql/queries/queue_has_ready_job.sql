-- One row if a waiting job can start now. This runs after every job, so it scans the queue's index
-- only to the first such job; OFFSET 0 keeps the planner from joining all pairs of jobs.
SELECT true FROM procrastinate_jobs AS job
WHERE status = 'todo' AND NOT EXISTS (
    SELECT FROM procrastinate_jobs
    WHERE lock = job.lock AND status = 'todo' AND scheduled_at > now() OFFSET 0
)
ORDER BY priority DESC, id LIMIT 1
