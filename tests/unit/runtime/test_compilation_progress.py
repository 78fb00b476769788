import io
import sys

from valdb.runtime.compilation_progress import (
    COMPILATION_NOTICE,
    count_compiled_kernel,
    show_compilation,
)


class Terminal(io.StringIO):
    def isatty(self):
        return True


def compile_kernels(counter_path, count):
    for _ in range(count):
        with show_compilation(counter_path, "outer"), show_compilation(counter_path, "inner"):
            count_compiled_kernel(counter_path)


def test_pipe_gets_one_notice_and_three_counts(tmp_path, capsys):
    compile_kernels(tmp_path / "count", 80)
    counts = "".join(f"{count} functions compiled so far.\n" for count in (10, 20, 30))
    assert capsys.readouterr() == ("", f"{COMPILATION_NOTICE}\n{counts}")


def test_terminal_gets_status_of_outermost_kernel(tmp_path, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    compile_kernels(tmp_path / "count", 11)
    text = terminal.getvalue()
    assert text.count("Compiling") == 1
    assert "10 functions compiled; now outer" in text
    assert "inner" not in text
    assert "so far" not in text


def test_unwritable_counter_is_no_error(tmp_path, capsys):
    compile_kernels(tmp_path / "missing" / "count", 1)
    assert capsys.readouterr() == ("", "")
