-- Whether a job is running or can start within :seconds. A job that is waiting for a retry blocks
-- the later jobs of its entry.
SELECT EXISTS (SELECT FROM procrastinate_jobs WHERE status = 'doing') OR EXISTS (
    SELECT FROM procrastinate_jobs AS job
    WHERE status = 'todo' AND NOT EXISTS (
        SELECT FROM procrastinate_jobs
        WHERE lock = job.lock AND status = 'todo'
          AND scheduled_at > now() + make_interval(secs => :seconds)
    )
)
