import os
import signal
import time
from collections import Counter

import pytest

from valdb.runtime.processes import (
    MemoryLimitError,
    ProcessPool,
    TaskTimeoutError,
    start_in_subprocess,
)


def sleep_and_get_pid(seconds):
    if seconds is None:
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(seconds)
    return os.getpid()


def test_pool_replaces_worker_after_max_tasks():
    with ProcessPool(sleep_and_get_pid, max_tasks_per_worker=3) as pool:
        task_counts = Counter(completed.result for completed in pool.map([0] * 7, 1))
    assert list(task_counts.values()) == [3, 3, 1]


def test_killed_worker_fails_only_its_task():
    with ProcessPool(sleep_and_get_pid) as pool:
        exit_codes = [completed.exit_code for completed in pool.map([0, None, 0], 1)]
    assert exit_codes == [None, -signal.SIGKILL, None]


def test_pool_runs_next_task_after_exceeded_limit():
    with ProcessPool(sleep_and_get_pid) as pool:
        with pytest.raises(TaskTimeoutError):
            pool.run(600, timeout_seconds=0, max_memory_bytes=1 << 40)
        assert [completed.task for completed in pool.map([0], 1)] == [0]


@pytest.mark.skipif(not os.path.isdir("/proc"), reason="needs /proc")  # noqa: PTH112
def test_run_raises_above_memory_limit():
    with ProcessPool(sleep_and_get_pid) as pool, pytest.raises(MemoryLimitError):
        pool.run(600, timeout_seconds=60, max_memory_bytes=1)


def test_close_calls_finalizer_in_idle_worker(tmp_path):
    def write_pid():
        (tmp_path / "pid").write_text(str(os.getpid()))

    with ProcessPool(sleep_and_get_pid, finalizer=write_pid) as pool:
        (completed,) = pool.map([0], 1)
    assert (tmp_path / "pid").read_text() == str(completed.result)


def test_start_in_subprocess_runs_before_its_result_is_requested():
    reader, writer = os.pipe()
    with start_in_subprocess(lambda data: os.write(writer, data), b"abc") as wait_for_result:
        assert os.read(reader, 3) == b"abc"
        assert wait_for_result() == 3
    os.close(reader)
    os.close(writer)
