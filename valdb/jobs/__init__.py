"""The job queue, on Procrastinate: enqueuing, job execution, workers and sync."""
