"""The manual's examples run, its links resolve, and a wheel works outside the checkout."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from synthetic_entries import write_entry

import valdb
from valdb.checks.records import RESIDUE_ROW_FIELDS
from valdb.checks.registry import CHECKS
from valdb.report.metric_rows import DISPLAYED_METRICS

ROOT = Path(__file__).parent.parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def extract_code_blocks(text, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL))


def run_shell(script, directory):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": directory, "env": {**os.environ, "PATH": path}, "text": True}
    return subprocess.check_output(["sh", "-ec", script], **options)


def test_demo_output_includes_every_check(archive):
    script = re.search(r"^demo:.*\n((?:\t.*\n)+)", (ROOT / "Makefile").read_text(), re.MULTILINE)[1]
    output = run_shell(script.replace("$(BIN)/", ""), ROOT)
    assert "3 new" in output
    for expected_text in (
        "overlaps",
        "HBOS",
        "weak stretch",
        "out of register",
        "change the rotamer",
    ):
        assert expected_text in output


def test_python_page_examples_run(archive, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    exec(extract_code_blocks((ROOT / "docs/python.md").read_text(), "python"), {})
    assert "'dataset': 'mine', 'entries': 2" in capsys.readouterr().out


def test_command_page_workflows_write_outputs(archive, tmp_path, examples_directory):
    write_entry(tmp_path / "em/1abc.pdb", noise=0.3)
    write_entry(tmp_path / "model.pdb", noise=0.3)
    shutil.copytree(examples_directory, tmp_path / "models", ignore=shutil.ignore_patterns("1dpx*"))
    section = (ROOT / "docs/commands.md").read_text().partition("## Three jobs")[2]
    run_shell(extract_code_blocks(section, "sh"), tmp_path)
    for output in ("eras.csv", "trend.svg", "model.html", "scored.pdb", "models.html"):
        assert (tmp_path / output).stat().st_size > 200


@pytest.mark.parametrize("script_name", ["generate_glossary.py", "generate_python_reference.py"])
def test_generated_page_is_current(script_name):
    script = runpy.run_path(ROOT / "docs" / script_name)
    assert script["PAGE_PATH"].read_text() == script["build_page"](), "run `make docs`"


def test_glossary_has_every_metric_finding_kind_and_residue_column():
    kinds = [kind.name for check in CHECKS for kind in check.finding_kinds]
    listed_names = set(re.findall(r"`([^`]+)`", (ROOT / "docs/glossary.md").read_text()))
    assert {*DISPLAYED_METRICS, *kinds, *RESIDUE_ROW_FIELDS} - listed_names == set()


def test_python_reference_has_every_export():
    page_text = (ROOT / "docs/python-reference.md").read_text()
    listed_names = set(re.findall(r"^(?:### |- `)(?:valdb\.)?(\w+)", page_text, re.MULTILINE))
    assert set(valdb.__all__) - listed_names == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_anchors_match_headings(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)", page.read_text()):
        text = (page.parent / (file or page.name)).read_text()
        headings = re.findall(r"^#+ (.*)", text.lower(), re.MULTILINE)
        assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_wheel_contains_all_files_and_runs_outside_checkout(archive, tmp_path, examples_directory):
    source_directory, site_directory = tmp_path / "source", tmp_path / "a site"
    package_paths = {
        "valdb": "valdb",
        "cli": "valdb/cli",
        "sql": "valdb/sql",
        "alembic": "valdb/migrations",
    }
    for directory in package_paths:
        shutil.copytree(
            ROOT / directory,
            source_directory / directory,
            ignore=shutil.ignore_patterns("__pycache__"),
        )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source_directory)
    install_command = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--target",
        site_directory,
    ]
    subprocess.run([*install_command, source_directory], check=True)

    assert [
        path.name
        for path in site_directory.iterdir()
        if "." not in path.name and path.name != "bin"
    ] == ["valdb"]
    for directory, package_path in package_paths.items():
        files = (
            path.relative_to(source_directory / directory)
            for path in (source_directory / directory).rglob("*.*")
        )
        assert [file for file in files if not (site_directory / package_path / file).exists()] == []
    environment = {**os.environ, "PYTHONPATH": str(site_directory)}
    for arguments in (
        ["db", "upgrade"],
        ["ingest", examples_directory / "1dpx.pdb", "--scores", "hbos"],
    ):
        subprocess.run(
            [site_directory / "bin/valdb", *arguments], cwd=tmp_path, env=environment, check=True
        )
    assert archive.report("1dpx").counts.residues == 103
