"""Run database tasks in the process pool: one connection per worker, one transaction per task."""

import signal
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

from sqlalchemy import Connection, Engine

from valdb.archive.cross_entry_findings import (
    needs_cross_entry_refresh,
    refresh_cross_entry_findings,
)
from valdb.archive.summary_cache import refresh_summary_cache
from valdb.errors import DatabaseError
from valdb.formats.component_dictionary import preload_dictionary
from valdb.ingest.result import IngestResult
from valdb.postgres.connection import open_transaction
from valdb.runtime.processes import CompletedTask, ProcessPool, count_available_cores

_TASKS_PER_CACHE_REFRESH = 2000  # about one block, so that queries stay fast during a long run

TaskT = TypeVar("TaskT")
FollowUp = Callable[[Engine, IngestResult], IngestResult]
"""A step after a task's transaction is committed. It returns the task's final result."""


class CrossEntryRefreshTask:
    """The task that updates the sequence clusters and the cross-entry findings."""

    def __str__(self) -> str:
        return "comparing the entries of each protein"


def run_database_tasks(
    engine: Engine,
    function: Callable[[Connection, TaskT], IngestResult],
    tasks: Iterable[TaskT],
    jobs: int | None,
    follow_up: FollowUp | None = None,
) -> Iterator[IngestResult]:
    """Yield `function(connection, task)` for each of `tasks`, computed in `jobs` processes.

    The same processes, whose kernels are loaded, then refresh the cross-entry findings. A
    `DatabaseError` is raised at once, since every later task would fail in the same way.
    """
    preload_dictionary()
    jobs = jobs or count_available_cores()
    pool: ProcessPool[TaskT | CrossEntryRefreshTask, IngestResult] = ProcessPool(
        lambda task: run_task_in_transaction(engine, function, task, follow_up),
        finalizer=engine.dispose,
    )
    with pool:
        for task_count, completed in enumerate(pool.map(tasks, jobs), 1):
            yield to_ingest_result(completed)
            if task_count % _TASKS_PER_CACHE_REFRESH == 0:
                refresh_summary_cache(engine)
        refresh_count = pool.idle_worker_count or (jobs if needs_cross_entry_refresh(engine) else 0)
        refreshes = pool.map([CrossEntryRefreshTask()] * refresh_count, jobs)
        yield from (
            result for result in map(to_ingest_result, refreshes) if result.status == "failed"
        )


def run_task_in_transaction(
    engine: Engine,
    function: Callable[[Connection, TaskT], IngestResult],
    task: TaskT | CrossEntryRefreshTask,
    follow_up: FollowUp | None = None,
) -> IngestResult:
    """Run `task` in this process. Any error but a `DatabaseError` becomes a failed result."""
    try:
        if isinstance(task, CrossEntryRefreshTask):
            refresh_cross_entry_findings(engine)
            return IngestResult("unchanged")
        with open_transaction(engine) as connection:
            result = function(connection, task)
        return follow_up(engine, result) if follow_up else result
    except DatabaseError:
        raise
    except MemoryError:
        return IngestResult.from_error(task, "out of memory. Try it again with --jobs 1.")
    except Exception as error:  # even an internal error fails only this task
        return IngestResult.from_error(task, error)


def to_ingest_result(completed: CompletedTask[Any, IngestResult]) -> IngestResult:
    """Return the result of `completed`, with its task as the source. Raise a `DatabaseError`."""
    if isinstance(completed.result, DatabaseError):
        raise completed.result
    if isinstance(completed.result, IngestResult):
        return replace(completed.result, source=str(completed.task))
    remedy = " Try it again with --jobs 1." if completed.exit_code == -signal.SIGKILL else ""
    return IngestResult.from_error(completed.task, f"{completed.result}{remedy}")
