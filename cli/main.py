"""The command tree, and the conversion of exceptions to a message and an exit status."""

import atexit
import gc
import io
import os
import signal
import sys
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any

import click

from valdb.cli.console import handle_termination_signals, print_message
from valdb.errors import UsageError, ValdbError, convert_exception

# As MODULE:ATTRIBUTE in valdb.cli, in the order of --help.
_LOCATION_BY_COMMAND = {
    "ingest": "ingest:ingest_sources",
    "score": "ingest:score_entries",
    "remove": "ingest:remove_entries",
    "sync": "service:sync_archive",
    "worker": "service:run_worker",
    "status": "service:show_status",
    "report": "report:report_models",
    "compare": "report:compare_models",
    "diff": "diff:diff_models",
    "serve": "service:serve_dashboard",
    "trends": "query:show_trends",
    "sql": "query:run_query",
    "membrane": "analysis:locate_membranes",
    "lddt": "analysis:compare_by_lddt",
    "train": "train:train_model",
    "export": "export:commands",
    "dataset": "dataset:commands",
    "reference": "reference:commands",
    "contours": "contours:commands",
    "db": "db:commands",
}


class _LazyGroup(click.Group):
    """Imports the module of a command only when that command is requested."""

    def list_commands(self, context: click.Context) -> list[str]:
        return list(_LOCATION_BY_COMMAND)

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        # For an unknown name, click suggests the closest of the loaded commands.
        for loaded_name in [name] if name in _LOCATION_BY_COMMAND else _LOCATION_BY_COMMAND:
            self.add_command(resolve_name(f"valdb.cli.{_LOCATION_BY_COMMAND[loaded_name]}"))
        return super().get_command(context, name)

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except KeyboardInterrupt:
            context.exit(128 + signal.SIGINT)  # click would print "Aborted!" and exit with 1


app = _LazyGroup(
    "valdb",
    help="A validation archive for protein structures.",
    context_settings={"show_default": True},
)


def main() -> None:
    """Run the command line, and end the process as soon as its other exit handlers have run."""
    exit_status: object = None

    @atexit.register  # the first to be registered runs last
    def exit_without_teardown() -> None:
        """Skip the freeing of every module, which takes up to 0.1 s."""
        if isinstance(exit_status, int):
            with suppress(OSError, ValueError):  # the interpreter reports a failed flush
                for stream in filter(None, (sys.stdout, sys.stderr)):  # None if closed
                    stream.flush()
                os._exit(exit_status)

    try:
        _run_command_line()
    except SystemExit as system_exit:
        exit_status = system_exit.code
        raise


def _run_command_line() -> None:
    """Run `app`. Exit with status 2 for a usage error, and 1 for any other error."""
    # valdb runs one process per core, so BLAS threads would only slow down startup.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports create many long-lived objects, and garbage collection would slow a short command.
    gc.set_threshold(400_000)
    if isinstance(sys.stdout, io.TextIOWrapper):  # not every locale has Å or χ
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
    try:
        with handle_termination_signals():
            app()
    except ValdbError as error:
        print_message(str(error))
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except OSError as error:  # such as standard output redirected to a full disk
        print_message(f"{error.filename or 'valdb'}: {error.strerror or error}.")
        sys.exit(1)
    except MemoryError:
        print_message("out of memory. Give one model, or a part of it.")
        sys.exit(1)
    except Exception as error:
        print_message(str(convert_exception(error)))
        sys.exit(1)
