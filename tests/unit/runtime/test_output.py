"""Overwrite protection, permissions and atomicity of output files."""

import errno
import gzip
import os
import shutil
import stat
from functools import partial

import pytest

import valdb
from valdb import ValdbError
from valdb.hbos.reference import shipped_reference
from valdb.report.as_html import write_comparison, write_report
from valdb.report.subject import Subject
from valdb.runtime.output import create_new_file, open_output

EDITED_FILE_MESSAGE = "or was edited since"


@pytest.fixture(scope="module")
def subject(examples_directory):
    return Subject.of_file(examples_directory / "membrane_model.pdb")


def write_output(path, content, extensions=("html", "pdb"), **options):
    with open_output(path, extensions, **options) as file:
        file.write(content)


@pytest.mark.parametrize("name", ["out.pdb", "out.cif", "out.pdb.gz"])
def test_export_replaces_previous_export_unless_edited(subject, tmp_path, name):
    path = tmp_path / name
    decompress, compress = (gzip.decompress, gzip.compress) if ".gz" in name else (bytes, bytes)
    valdb.export_structure(subject, path, "bfactor")
    valdb.export_structure(subject, path, "bfactor", score="qmeanbrane")
    text = decompress(path.read_bytes())
    assert b"100 x QMEANBrane" in text
    path.write_bytes(edited := compress(text.replace(b"LEU", b"ILE", 1)))
    with pytest.raises(ValdbError, match=EDITED_FILE_MESSAGE):
        valdb.export_structure(subject, path, "bfactor")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [edited]


def test_repeated_export_of_export_has_one_checksum(subject, tmp_path):
    valdb.export_structure(subject, first_path := tmp_path / "first.pdb", "bfactor")
    for score in ("hbos", "qmeanbrane"):
        valdb.export_structure(
            first_path, second_path := tmp_path / "second.pdb", "bfactor", score=score
        )
    assert second_path.read_text().count("valdb checksum") == 1


@pytest.mark.parametrize(
    ("name", "encode"),
    [
        ("a.pdb", bytes),
        ("a.html", bytes),
        ("a.html.gz", gzip.compress),
        ("A.ENT", lambda x: x[::-1]),
    ],
)
def test_open_output_does_not_replace_user_structure(examples_directory, tmp_path, name, encode):
    (path := tmp_path / name).write_bytes(
        original := encode((examples_directory / "1dpx.pdb").read_bytes())
    )
    with pytest.raises(ValdbError, match=EDITED_FILE_MESSAGE):
        write_output(path, b"output", ["pdb", "ent", "html"])
    assert path.read_bytes() == original


@pytest.fixture(scope="module")
def writers(subject):
    """The functions that write a file without a database, keyed by file extension."""
    return {
        "html": partial(write_report, subject),
        "htm": partial(write_comparison, valdb.compare(subject, subject)),
        "cif": partial(valdb.export_structure, subject),
        "py": partial(valdb.export_structure, subject, format="coot"),
        "svg": partial(valdb.export_tracks, subject.report),
        "npz": shipped_reference().save,
    }


@pytest.mark.parametrize("extension", ["html", "htm", "cif", "py", "svg", "npz"])
def test_symlink_to_another_format_requires_force(writers, tmp_path, extension):
    (target := tmp_path / "weekly.dump").write_bytes(b"PGDMP")
    (link := tmp_path / f"out.{extension}").symlink_to(target)
    with pytest.raises(ValdbError, match=r"links to .*weekly\.dump.*--force"):
        writers[extension](link)
    assert target.read_bytes() == b"PGDMP"
    writers[extension](link, force=True)
    assert link.is_symlink() and target.stat().st_size > 1000


@pytest.mark.parametrize(
    "name", ["job.zip", "emd_1.map", "notes", "a.gz", "a.csv.gz", "a.html.bak"]
)
def test_file_with_another_extension_requires_force(tmp_path, name):
    (path := tmp_path / name).write_bytes(b"original")
    with pytest.raises(ValdbError, match=r"does not end in \.html.*--force"):
        write_output(path, b"output", compress=False)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"original"]
    write_output(path, b"output", compress=False, force=True)
    assert path.read_bytes() == b"output"


@pytest.mark.parametrize("name", ["a.html", "A.HTML", "a.html.gz"])
def test_file_with_the_same_extension_is_replaced(tmp_path, name):
    for content in (b"first", b"second"):
        write_output(path := tmp_path / name, content, compress=False)
    assert path.read_bytes() == b"second"


def test_write_protected_file_requires_force(tmp_path):
    write_output(path := tmp_path / "a.html", b"original")
    path.chmod(0o444)
    with pytest.raises(ValdbError, match="write-protected"):
        write_output(path, b"output")
    assert path.read_bytes() == b"original"
    write_output(path, b"output", force=True)
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (b"output", 0o444)


def test_other_hard_link_keeps_its_content(tmp_path):
    (backup := tmp_path / "weekly.dump").write_bytes(b"PGDMP")
    (link := tmp_path / "a.html").hardlink_to(backup)
    write_output(link, b"output")
    assert (backup.read_bytes(), link.read_bytes()) == (b"PGDMP", b"output")


@pytest.mark.parametrize("create_link", [os.link, os.symlink])
@pytest.mark.parametrize("keyword", ["against", "model"])
def test_force_never_replaces_an_input(examples_directory, tmp_path, create_link, keyword):
    input_path = shutil.copy(examples_directory / "1dpx.pdb", tmp_path / "input.pdb")
    create_link(input_path, link := tmp_path / "link.pdb")
    with pytest.raises(ValdbError, match="this is the input"):
        valdb.export_structure(
            examples_directory / "membrane_model.pdb",
            link,
            "bfactor",
            force=True,
            **{keyword: input_path},
        )


def test_open_output_replaces_html_report_with_embedded_structure(subject, tmp_path):
    write_report(subject, path := tmp_path / "report.html")
    write_output(path, b"later")
    assert path.read_bytes() == b"later"


def test_open_output_replaces_empty_file(tmp_path):
    (path := tmp_path / "from_mktemp.pdb").touch()
    write_output(path, b"END\n")
    assert path.read_bytes() == b"END\n"


def test_open_output_keeps_structure_created_concurrently(tmp_path):
    with (
        pytest.raises(ValdbError, match=EDITED_FILE_MESSAGE),
        open_output(path := tmp_path / "a.pdb", ["pdb"]),
    ):
        path.write_text("original")
    assert path.read_text() == "original"


@pytest.mark.parametrize("use_symlink", [False, True])
def test_open_output_writes_file_descriptor_at_current_offset(tmp_path, use_symlink):
    with (tmp_path / "log").open("wb", buffering=0) as log:
        (link := tmp_path / "link").symlink_to(name := f"/dev/fd/{log.fileno()}")
        log.write(b"before ")
        write_output(link if use_symlink else name, b"export")
        log.write(b" after")
    assert (tmp_path / "log").read_text() == "before export after"


@pytest.fixture(params=["hard links", "no hard links"])
def file_system(request, monkeypatch):
    def raise_permission_error(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    if request.param == "no hard links":
        monkeypatch.setattr(os, "link", raise_permission_error)


def test_create_new_file_private_has_mode_600_throughout(file_system, tmp_path):
    with create_new_file(path := tmp_path / "backup", private=True) as file:
        file.write(b"content")
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == 0o600
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert [file.read_text() for file in tmp_path.iterdir()] == ["content"]


def test_create_new_file_keeps_file_created_concurrently(file_system, tmp_path):
    with pytest.raises(ValdbError, match="exists"), create_new_file(path := tmp_path / "backup"):
        path.write_text("original")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["original"]
