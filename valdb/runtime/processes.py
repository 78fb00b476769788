"""The process pool: a crash or a hang in compiled code fails only the task that caused it."""

import ctypes
import multiprocessing
import os
import resource
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from multiprocessing.connection import Connection, wait
from multiprocessing.context import ForkContext, ForkServerContext
from pathlib import Path
from typing import Generic, Self, TypeVar

from valdb.errors import InternalError, ValdbError, convert_exception

TaskT = TypeVar("TaskT")
ResultT = TypeVar("ResultT")

# Any other fatal signal was sent from outside the process, for example by the OOM killer.
CRASH_SIGNALS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGFPE, signal.SIGILL)

# Forked workers start at once, with the libraries and the reference data already loaded.
_FORK_CONTEXT = multiprocessing.get_context("fork")
_POLL_INTERVAL_SECONDS = 0.01
_MAX_MMAP_THRESHOLD_BYTES = 2**25 - 2**16  # just under glibc's DEFAULT_MMAP_THRESHOLD_MAX

# In a worker, this is shared memory that the parent reads after a crash.
_is_parsing = ctypes.c_bool(False)


class TaskTimeoutError(ValdbError):
    """A task exceeded its timeout, and its worker was killed."""


class MemoryLimitError(ValdbError):
    """A task exceeded its memory limit, and its worker was killed."""


@dataclass(frozen=True)
class CompletedTask(Generic[TaskT, ResultT]):
    """A task with its result or its error."""

    task: TaskT
    result: ResultT | ValdbError
    exit_code: int | None = None
    """The worker's exit status, or minus the signal number, if the worker died during the task."""

    def get_result(self) -> ResultT:
        """Return `result`, or raise it if it is an error."""
        if isinstance(self.result, ValdbError):
            raise self.result
        return self.result


@dataclass(eq=False)
class _WorkerProcess:
    process: multiprocessing.process.BaseProcess
    pipe: Connection
    is_parsing: ctypes.c_bool
    task_count: int = 0

    def stop(self, *, kill: bool) -> None:
        self.pipe.close()
        if kill:
            self.process.kill()
        self.process.join()


class ProcessPool(Generic[TaskT, ResultT]):
    """Worker processes that call `function` on one task at a time. Use a pool from one thread.

    A worker starts when a task finds none idle, and is replaced when it dies or has run
    `max_tasks_per_worker` tasks. It calls `finalizer` before a normal exit. Each worker has a
    private pipe, so that a killed worker cannot leave a shared queue locked.
    """

    def __init__(
        self,
        function: Callable[[TaskT], ResultT],
        *,
        finalizer: Callable[[], None] | None = None,
        max_tasks_per_worker: int | None = None,
        context: ForkContext | ForkServerContext = _FORK_CONTEXT,
    ) -> None:
        self._function, self._finalizer, self._context = function, finalizer, context
        self._max_tasks_per_worker = max_tasks_per_worker
        self._idle_workers: list[_WorkerProcess] = []
        self._running_tasks: dict[_WorkerProcess, TaskT] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    @property
    def idle_worker_count(self) -> int:
        return len(self._idle_workers)

    def map(self, tasks: Iterable[TaskT], jobs: int) -> Iterator[CompletedTask[TaskT, ResultT]]:
        """Run `tasks` in up to `jobs` workers, and yield them in order of completion."""
        pending_tasks = iter(tasks)
        for task in islice(pending_tasks, jobs):
            self.start_task(task)
        while self._running_tasks:
            completed = self.wait_for_task()
            for task in islice(pending_tasks, 1):  # runs while the caller handles `completed`
                self.start_task(task)
            yield completed

    def wait_for_task(self) -> CompletedTask[TaskT, ResultT]:
        """Return the first of the running tasks to complete."""
        ready_pipes = wait([worker.pipe for worker in self._running_tasks])
        return self._receive_result(
            next(worker for worker in self._running_tasks if worker.pipe in ready_pipes)
        )

    def run(
        self, task: TaskT, *, timeout_seconds: float, max_memory_bytes: int
    ) -> CompletedTask[TaskT, ResultT]:
        """Run `task`. Raise `TaskTimeoutError` or `MemoryLimitError` if it exceeds a limit.

        Resident memory is polled because, under an rlimit, a failed allocation in compiled code
        aborts the process, which cannot be distinguished from any other crash.
        """
        worker = self.start_task(task)
        deadline = time.monotonic() + timeout_seconds
        while not worker.pipe.poll(_POLL_INTERVAL_SECONDS):
            is_over_memory = _read_resident_bytes(worker.process.pid) > max_memory_bytes
            if is_over_memory or time.monotonic() > deadline:
                self._abort_task(worker)
                raise MemoryLimitError if is_over_memory else TaskTimeoutError
        return self._receive_result(worker)

    async def run_async(
        self, task: TaskT, *, timeout_seconds: float
    ) -> CompletedTask[TaskT, ResultT]:
        """Run `task` without blocking the event loop. Raise `TaskTimeoutError` on timeout."""
        worker = self.start_task(task)
        try:
            await _wait_until_readable(worker.pipe, timeout_seconds)
        except TimeoutError:
            self._abort_task(worker)
            raise TaskTimeoutError from None
        return self._receive_result(worker)

    def kill_busy_workers(self) -> None:
        """Make each running task fail as killed. Any thread may call this."""
        for worker in list(self._running_tasks):
            worker.process.kill()

    def close(self) -> None:
        """Abort the running tasks and stop all workers."""
        for worker in list(self._running_tasks):
            self._abort_task(worker)
        while self._idle_workers:
            self._idle_workers.pop().stop(kill=self._finalizer is None)

    def start_task(self, task: TaskT) -> _WorkerProcess:
        """Start `task` in a worker, and return that worker at once."""
        worker = self._acquire_worker()
        worker.task_count += 1
        self._running_tasks[worker] = task
        with suppress(ConnectionError):  # `_receive_result` reports a dead worker
            worker.pipe.send(task)
        return worker

    def _acquire_worker(self) -> _WorkerProcess:
        """Return an idle worker that can take another task, or else start one."""
        while self._idle_workers:
            worker = self._idle_workers.pop()
            if worker.process.is_alive() and worker.task_count != self._max_tasks_per_worker:
                return worker
            worker.stop(kill=False)
        pipe, worker_pipe = self._context.Pipe()
        is_parsing = self._context.RawValue(ctypes.c_bool, False)
        parent_pipes = [pipe, *(worker.pipe for worker in self._running_tasks)]
        arguments = (self._function, self._finalizer, worker_pipe, parent_pipes, is_parsing)
        process = self._context.Process(target=_run_worker_loop, args=arguments, daemon=True)
        with _allow_children():
            process.start()
        worker_pipe.close()
        return _WorkerProcess(process, pipe, is_parsing)

    def _receive_result(self, worker: _WorkerProcess) -> CompletedTask[TaskT, ResultT]:
        try:
            result = worker.pipe.recv()
        except (EOFError, OSError):
            worker.stop(kill=False)
            task, exit_code = self._running_tasks.pop(worker), worker.process.exitcode or 0
            error = _convert_exit_code(exit_code, is_parsing=worker.is_parsing.value)
            return CompletedTask(task, type(error)(f"{task}: {error}"), exit_code)
        self._idle_workers.append(worker)
        return CompletedTask(self._running_tasks.pop(worker), result)

    def _abort_task(self, worker: _WorkerProcess) -> None:
        worker.stop(kill=True)
        del self._running_tasks[worker]


def map_in_subprocesses(
    function: Callable[[TaskT], ResultT], tasks: Iterable[TaskT], jobs: int = 1
) -> Iterator[tuple[TaskT, ResultT | ValdbError]]:
    """Yield each of `tasks` with `function(task)` or its error, in order of completion."""
    with ProcessPool(function) as pool:
        for completed in pool.map(tasks, jobs):
            yield completed.task, completed.result


def run_in_subprocess(function: Callable[[TaskT], ResultT], argument: TaskT) -> ResultT:
    """Return `function(argument)`, computed in a forked process. Raise `ValdbError` on failure."""
    with start_in_subprocess(function, argument) as wait_for_result:
        return wait_for_result()


@contextmanager
def start_in_subprocess(
    function: Callable[[TaskT], ResultT], argument: TaskT
) -> Iterator[Callable[[], ResultT]]:
    """Start `function(argument)` in a forked process, and yield a function that returns its result.

    That function raises `ValdbError` on failure. The process is killed when the context exits.
    """
    with ProcessPool(function) as pool:
        pool.start_task(argument)
        yield lambda: pool.wait_for_task().get_result()


def count_available_cores() -> int:
    """Return the number of CPU cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def mark_parsing() -> Iterator[None]:
    """Attribute a crash of this process within the context to the input file."""
    _is_parsing.value = True
    try:
        yield
    finally:
        _is_parsing.value = False


@contextmanager
def _allow_children() -> Iterator[None]:
    """Let a daemonic process, such as a `multiprocessing.Pool` worker, start a process.

    multiprocessing forbids that to prevent orphans, but these workers exit when their pipe closes.
    """
    process = multiprocessing.current_process()
    is_daemon, process.daemon = process.daemon, False
    try:
        yield
    finally:
        process.daemon = is_daemon


async def _wait_until_readable(pipe: Connection, timeout_seconds: float) -> None:
    import asyncio  # slow to import, and only the job queue needs it

    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(pipe.fileno(), readable.set)
    try:
        await asyncio.wait_for(readable.wait(), timeout_seconds)
    finally:
        loop.remove_reader(pipe.fileno())


def _read_resident_bytes(pid: int | None) -> int:
    """Return the resident set size of process `pid`, or 0 if /proc does not list it."""
    try:
        page_count = Path(f"/proc/{pid}/statm").read_text().split()[1]
    except (FileNotFoundError, ProcessLookupError):
        return 0
    return int(page_count) * resource.getpagesize()


def _convert_exit_code(exit_code: int, *, is_parsing: bool) -> ValdbError:
    """Return the error for a worker that exited with `exit_code` before it sent a result."""
    if exit_code == -signal.SIGKILL:
        return ValdbError("its worker was killed, perhaps for lack of memory.")
    cause = signal.strsignal(-exit_code) if exit_code < 0 else f"exit status {exit_code}"
    if exit_code < 0 and -exit_code not in CRASH_SIGNALS:
        return ValdbError(f"its worker was killed by a signal ({cause}).")
    if is_parsing:
        return ValdbError(f"it crashed its worker ({cause}). The file may be corrupt.")
    return InternalError.from_cause(f"the worker process crashed ({cause})")


def _raise_malloc_thresholds() -> None:
    """Make malloc reuse freed memory, instead of returning it and faulting it in again.

    glibc raises its mmap and trim thresholds when it frees a large block: see mallopt(3). The
    block's pages are never touched.
    """
    bytes(_MAX_MMAP_THRESHOLD_BYTES)


def _run_worker_loop(
    function: Callable[[TaskT], ResultT],
    finalizer: Callable[[], None] | None,
    pipe: Connection,
    parent_pipes: list[Connection],
    is_parsing: ctypes.c_bool,
) -> None:
    """Send `function(task)` or its error for each task from `pipe`, until `pipe` closes."""
    global _is_parsing
    _is_parsing = is_parsing
    _raise_malloc_thresholds()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # With the inherited copies closed, `pipe` reaches EOF even if the parent is killed.
    for parent_pipe in parent_pipes:
        parent_pipe.close()
    with suppress(EOFError, ConnectionError):
        while True:
            task = pipe.recv()
            try:
                pipe.send(function(task))
            except Exception as error:
                pipe.send(convert_exception(error, task))
    if finalizer:
        finalizer()
