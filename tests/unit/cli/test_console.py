"""Signal handling of the command line."""

import signal
import subprocess
import sys

import pytest

PROGRAM = """
import signal, time, weakref
from valdb.cli.console import handle_termination_signals
with handle_termination_signals():
    try:
        {statement}
        time.sleep(60)
    except KeyboardInterrupt:
        print("interrupted", flush=True)
"""


@pytest.mark.parametrize(("name", "exit_code"), [("SIGTERM", -signal.SIGTERM), ("SIGINT", 0)])
@pytest.mark.parametrize(
    "statement",
    [
        "import signalling_module",
        "weakref.finalize(set(), signal.raise_signal, signal.{name}); print('completed')",
    ],
    ids=["import", "finalizer"],
)
def test_interrupt_is_deferred_until_it_can_propagate(tmp_path, name, exit_code, statement):
    program = PROGRAM.format(statement=statement.format(name=name))
    (tmp_path / "signalling_module.py").write_text(
        f"import signal, time; signal.raise_signal(signal.{name}); time.sleep(0.1)\n"
        "print('completed')"
    )
    process = subprocess.run(
        [sys.executable, "-c", program],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
        # A background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert (process.stdout.split(), process.stderr) == (["completed", "interrupted"], "")
    assert process.returncode == exit_code
