"""Terminal output (messages, progress bar, result summary) and signal handling."""

import os
import signal
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from types import FrameType
from typing import TYPE_CHECKING

from valdb.report.table_formats import escape_control_characters, write_json

_CLEANUP_TIMEOUT_SECONDS = 10
_INTERRUPT_RETRY_SECONDS = 0.02


def _interrupt_outside_import(
    number: int, frame: FrameType | None, *, cleanup_timeout_seconds: int = 0
) -> None:
    """Raise `KeyboardInterrupt`, or retry on a timer while `frame` is inside an import.

    An exception during the initialization of an extension module, such as gemmi's, aborts the
    process. Unless `cleanup_timeout_seconds` is 0, SIGALRM ends the process after that time.
    """
    if any(
        caller.f_code.co_filename == "<frozen importlib._bootstrap>"
        for caller, _ in traceback.walk_stack(frame)
    ):
        _schedule_interrupt(cleanup_timeout_seconds)
        return
    if cleanup_timeout_seconds:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(cleanup_timeout_seconds)
    raise KeyboardInterrupt  # on which psycopg also cancels its query


def _schedule_interrupt(cleanup_timeout_seconds: int) -> None:
    """Call `_interrupt_outside_import` with `cleanup_timeout_seconds` after a short interval."""
    retry = partial(_interrupt_outside_import, cleanup_timeout_seconds=cleanup_timeout_seconds)
    signal.signal(signal.SIGALRM, retry)
    signal.setitimer(signal.ITIMER_REAL, _INTERRUPT_RETRY_SECONDS)


@contextmanager
def handle_termination_signals() -> Iterator[None]:
    """Convert SIGTERM and SIGHUP to `KeyboardInterrupt`, so that temporary files are removed.

    The signal is raised again after cleanup, as shells and systemd expect.
    """
    # An ignored signal, as under nohup, stays ignored.
    signal_numbers = [
        number
        for number in (signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(number) == signal.SIG_DFL
    ]
    received: list[int] = []

    def raise_interrupt(number: int, frame: FrameType | None) -> None:
        if not received:  # `timeout` and a closing terminal send the signal twice
            received.append(number)
            _interrupt_outside_import(
                number, frame, cleanup_timeout_seconds=_CLEANUP_TIMEOUT_SECONDS
            )

    def retry_discarded_interrupt(unraisable: "sys.UnraisableHookArgs") -> None:
        # Python discards an exception that is raised in a fork hook or a finalizer.
        if unraisable.exc_type is KeyboardInterrupt:
            _schedule_interrupt(_CLEANUP_TIMEOUT_SECONDS if received else 0)
        else:
            sys.__unraisablehook__(unraisable)

    def restore_handlers() -> None:
        for number in signal_numbers:
            signal.signal(number, signal.SIG_DFL)

    for number in signal_numbers:
        signal.signal(number, raise_interrupt)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt_outside_import)
    sys.unraisablehook = retry_discarded_interrupt
    os.register_at_fork(after_in_child=restore_handlers)
    try:
        yield
    finally:
        restore_handlers()
        if received:
            signal.raise_signal(received[0])


if TYPE_CHECKING:
    from valdb.ingest.result import IngestResult, IngestResultList, IngestStatus, ProgressCallback

_REDRAW_INTERVAL_SECONDS = 0.1
_MAX_LISTED_NAMES = 3


def print_message(message: str) -> None:
    print(escape_control_characters(message), file=sys.stderr)


@contextmanager
def show_progress_bar(label: str) -> Iterator["ProgressCallback"]:
    """Yield a callback that prints result messages and, on a terminal, advances a progress bar."""
    if not sys.stderr.isatty():
        yield lambda result, total: _print_result_message(result)
        return
    from rich import progress
    from rich.console import Console

    columns = (*progress.Progress.get_default_columns(), progress.MofNCompleteColumn())
    # No refresh thread, because workers are forked while the bar is displayed.
    with progress.Progress(
        *columns, console=Console(stderr=True, soft_wrap=True), auto_refresh=False, transient=True
    ) as bar:
        task = bar.add_task(label, total=None)
        last_redraw_time = 0.0

        def advance_bar(result: "IngestResult", total: int) -> None:
            nonlocal last_redraw_time
            _print_result_message(result)
            bar.update(task, total=total, advance=1)
            if time.monotonic() - last_redraw_time > _REDRAW_INTERVAL_SECONDS:
                bar.refresh()
                last_redraw_time = time.monotonic()

        yield advance_bar


@contextmanager
def log_results() -> Iterator["ProgressCallback"]:
    """Yield a callback that logs each result of a long-running command. SIGTERM acts as Ctrl-C."""

    def log_result(result: "IngestResult", total: int) -> None:
        local_note = f", a local model: it does not state the ID {result.unconfirmed_id}"
        status_line = (
            f"{result.entry}: {result.status}{local_note if result.unconfirmed_id else ''}"
        )
        print_message(result.message or status_line)

    signal.signal(signal.SIGTERM, _interrupt_outside_import)
    yield log_result


def print_result_summary(
    results: "IngestResultList", *statuses: "IngestStatus", as_json: bool = False
) -> None:
    """Print the counts of `statuses` in `results`. Exit with status 1 if any input failed."""
    counts = results.counts
    if local_names := sorted(str(result.entry) for result in results if result.unconfirmed_id):
        print_message(
            f"Stored as local models, since they do not state the PDB ID that they are named for: "
            f"{_format_truncated_names(local_names)}. "
            "If they are those entries, run this again with --pdb."
        )
    line = ", ".join(f"{counts[status]} {status}" for status in (*statuses, "failed"))
    if rows := results.unmatched_rows:
        line += (
            f"; {len(rows)} of the --metadata rows matched nothing: {_format_truncated_names(rows)}"
        )
    if as_json:
        sorted_results = sorted(results, key=lambda result: result.source or "")
        cells = (
            (result.source, result.entry, result.status, result.message)
            for result in sorted_results
        )
        write_json(sys.stdout, ("source", "entry", "status", "reason"), cells)
    print(escape_control_characters(line), file=sys.stderr if as_json else sys.stdout)
    if counts["failed"]:
        sys.exit(1)


def _format_truncated_names(names: Sequence[str]) -> str:
    omitted_count = len(names) - _MAX_LISTED_NAMES
    return ", ".join(names[:_MAX_LISTED_NAMES]) + (
        f" and {omitted_count} more" if omitted_count > 0 else ""
    )


def _print_result_message(result: "IngestResult") -> None:
    if result.message:
        print_message(result.message)
