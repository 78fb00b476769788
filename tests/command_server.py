"""A fork server for `valdb` commands, which pays for the imports and the kernels only once.

Each command runs the real entry point in a new process with its own environment, working
directory and standard streams. The server shares no state with the tests.
"""

import gc
import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

import valdb

TIMEOUT_SECONDS = 300

_STREAM_NAMES = ("stdin", "stdout", "stderr")
_EXAMPLES_DIRECTORY = Path(__file__).parent.parent / "examples"
_PRELOADED_MODULES = (
    "valdb.api.archive",
    "valdb.api.stored_entries",
    "valdb.api.targets",
    "valdb.cli.main",
    "valdb.ingest.pipeline",
    "valdb.report.archive_assessment",
    "sqlalchemy.dialects.postgresql.psycopg",
)


def load_kernels():
    """Load the kernels for a membrane model and a crystal, so that forked children inherit them."""
    for name in ("membrane_model.pdb", "1dpx.pdb"):
        valdb.assess(_EXAMPLES_DIRECTORY / name)


@contextmanager
def start_command_server():
    """Yield a function like `subprocess.run` with captured text output, for `valdb` commands."""
    with subprocess.Popen(
        [sys.executable, "-P", __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as server:

        def run_forked_command(command, *, input="", cwd=None):
            with tempfile.TemporaryDirectory() as stream_directory:
                stdin, stdout, stderr = (Path(stream_directory, name) for name in _STREAM_NAMES)
                stdin.write_text(input)
                request = [command, dict(os.environ), str(cwd or Path.cwd()), stream_directory]
                print(json.dumps(request), file=server.stdin, flush=True)
                exit_status = int(server.stdout.readline())
                return subprocess.CompletedProcess(
                    command, exit_status, stdout.read_text(), stderr.read_text()
                )

        try:
            yield run_forked_command
        finally:
            server.kill()  # forked test workers may hold its input open


def _load_program():
    for name in _PRELOADED_MODULES:
        import_module(name)
    load_kernels()
    gc.freeze()


def _run_command(command, environment, working_directory, stream_directory):
    """Run `command` as this process, with the files of `stream_directory` as standard streams."""
    for descriptor, name in enumerate(_STREAM_NAMES):
        with Path(stream_directory, name).open("a" if descriptor else "r") as stream:
            os.dup2(stream.fileno(), descriptor)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(working_directory)
    sys.argv = command
    signal.alarm(TIMEOUT_SECONDS)
    sys.exit(import_module("valdb.cli.main").main())


def _serve_requests():
    _load_program()
    for line in sys.stdin:
        pid = os.fork()
        if pid == 0:
            _run_command(*json.loads(line))
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)


if __name__ == "__main__":
    _serve_requests()
