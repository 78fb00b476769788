"""The tutorial's commands print what the page shows."""

import re
import runpy
import shlex
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent.parent


def list_console_steps(page_text):
    """Return each command of the console blocks in `page_text`, with the output that follows it."""
    console_text = "".join(re.findall(r"```console\n(.*?)```", page_text, re.DOTALL))
    return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", console_text, re.MULTILINE)


def assert_output_matches(expected, actual):
    """Compare the words of the two texts. The word `...` in `expected` matches any words."""
    pattern = "".join(
        r"(?:\S+ )*?" if word == "..." else re.escape(f"{word} ") for word in expected.split()
    )
    words = "".join(f"{word} " for word in actual.split())
    assert re.fullmatch(pattern, words), f"{expected}\ndoes not match:\n{actual}"


def test_tutorial_and_readme_show_actual_output(archive, run_valdb, tmp_path, monkeypatch, capsys):
    page_text = (ROOT / "docs/tutorial.md").read_text()
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "build/tutorial").mkdir(parents=True)
    script = re.search(r"```python\n(.*?)```", page_text, re.DOTALL)[1]
    (tmp_path / "build/tutorial/apply_fixes.py").write_text(script)
    monkeypatch.chdir(tmp_path)
    outputs = {}
    for command, expected in list_console_steps(page_text):
        match shlex.split(command):
            case ["cd", directory]:
                monkeypatch.chdir(directory)
                continue
            case ["python", *arguments]:  # in this process, which has loaded the kernels
                monkeypatch.setattr(sys, "argv", arguments)
                runpy.run_path(arguments[0], run_name="__main__")
                outputs[command] = capsys.readouterr().out
            case [program, *arguments]:
                assert program == "valdb"
                outputs[command] = run_valdb(*arguments).stdout
        assert_output_matches(expected, outputs[command])
    assert len(outputs) == 8
    [(command, expected)] = list_console_steps((ROOT / "README.md").read_text())
    assert_output_matches(f"...\n{expected}...", outputs[command])
