"""Progress on standard error while kernels are compiled.

A counter file gets one byte per compiled kernel. All processes of an installation share it, so that
each line is printed once.
"""

import multiprocessing
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

COMPILATION_NOTICE = (
    "Compiling valdb's functions for this machine. Each is compiled once, when it is first needed."
)
PROGRESS_LINE_BY_COUNT = {count: f"{count} functions compiled so far." for count in (10, 20, 30)}

_status_lock = threading.Lock()  # held while a status is displayed


@contextmanager
def show_compilation(counter_path: Path, kernel_name: str) -> Iterator[None]:
    """Print the notice if `counter_path` is new. On a terminal, show a status in the context."""
    with ExitStack() as stack:
        with suppress(OSError):
            counter_path.touch(exist_ok=False)
            sys.stderr.write(f"{COMPILATION_NOTICE}\n")
        is_displayed = sys.stderr.isatty() and not multiprocessing.parent_process()
        if is_displayed and _status_lock.acquire(blocking=False):  # a kernel compiles its callees
            stack.callback(_status_lock.release)
            from rich.console import Console  # slow to import

            with suppress(OSError):
                text = f"{counter_path.stat().st_size} functions compiled; now {kernel_name}"
                stack.enter_context(Console(stderr=True).status(text))
        yield


def count_compiled_kernel(counter_path: Path) -> None:
    """Increment the count in `counter_path`. Without a terminal, print a line at some counts."""
    with suppress(OSError), counter_path.open("ab", buffering=0) as counter:
        counter.write(b".")
        if (line := PROGRESS_LINE_BY_COUNT.get(counter.tell())) and not sys.stderr.isatty():
            sys.stderr.write(f"{line}\n")
