"""Zip files are listed like directories, subject to limits on size and member count."""

import gzip
import zipfile

import pytest

from valdb import ValdbError, read
from valdb.formats import files
from valdb.ingest.input_files import find_input_file, list_input_files


def write_zip_file(tmp_path, *names, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path := tmp_path / "Job.ZIP", "w", method) as archive:
        for name in names:
            archive.writestr(name, name * 100)
    return path


def test_data_files_are_skipped_in_directory_and_named_as_model(tmp_path):
    structure_factors = b"data_x\nloop_\n_refln.index_h\n_refln.index_k\n" + b"1 2\n" * 300_000
    data_files = {
        "data.cif": (structure_factors, "--reflections"),
        "data.mmcif.gz": (gzip.compress(structure_factors, 1), "--reflections"),
        "data.mtz": (b"MTZ " + bytes(80), "--reflections"),
        "data.mrc": (bytes(208) + b"MAP ", "--map"),
    }
    for name, (content, option) in data_files.items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(ValdbError, match=f"Give it as {option}"):
            read(tmp_path / name)
    (tmp_path / "both.cif").write_bytes(structure_factors + b"loop_\n_atom_site.id\n1\n")
    assert [file.path.name for file in list_input_files(tmp_path)] == ["both.cif"]


def test_list_input_files_is_same_for_zip_and_extracted_directory(tmp_path):
    model_names = ["a/fold_a_model_0.cif", "templates/mine.pdb"]
    ignored_names = [
        "a/templates/fold_a_template_hit_0_chains_a.cif",
        "a/msas/a.a3m",
        "terms_of_use.md",
    ]
    path = write_zip_file(
        tmp_path, *ignored_names, *model_names[::-1], "__MACOSX/a/._x.cif", ".git/x.pdb", "b.cif/"
    )
    with zipfile.ZipFile(path) as archive:
        archive.extractall(tmp_path / "unpacked")
    for input_path in (path, tmp_path / "unpacked"):
        contents = [
            (str(file.relative_path), file.read_content()) for file in list_input_files(input_path)
        ]
        assert contents == [(name, name.encode() * 100) for name in model_names]


def test_zip_member_paths_are_confined_to_the_zip_file(tmp_path):
    path = write_zip_file(tmp_path, "../../up.cif", "/root.cif", "made\\on\\windows.cif")
    names = ["made/on/windows.cif", "root.cif", "up.cif"]
    assert [str(file) for file in list_input_files(path)] == [f"{path}/{name}" for name in names]
    assert find_input_file(f"{path}/up.cif").read_content().startswith(b"../../up.cif")
    assert list(tmp_path.iterdir()) == [path]
    with pytest.raises(ValdbError, match="no such structure"):
        find_input_file(f"{path}/absent.cif")


@pytest.mark.parametrize(
    ("limit_name", "value"), [("MAX_ZIP_MEMBERS", 2), ("MAX_UNZIPPED_BYTES", 1499)]
)
def test_zip_file_above_limit_is_rejected(tmp_path, monkeypatch, limit_name, value):
    path = write_zip_file(tmp_path, "a.cif", "b.cif", "c.cif")
    monkeypatch.setattr(files, limit_name, value)
    (failure,) = list_input_files(path)
    assert failure.message.startswith(f"{path}: ") and "limit" in failure.message
    monkeypatch.setattr(files, limit_name, value + 1)
    assert len(list_input_files(path)) == 3


def test_oversized_zip_member_fails_without_affecting_other_members(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 500)
    small_file, large_file = list_input_files(write_zip_file(tmp_path, "a.cif", "large.cif"))
    assert small_file.read_content()
    with pytest.raises(ValdbError, match="larger than the limit"):
        large_file.read_content()


@pytest.mark.parametrize(
    ("offset", "byte", "cause"),
    [(8, 1, "password"), (10, 12, "other than deflate"), (16, 0, "corrupt"), (25, 0, "corrupt")],
    ids=["encrypted", "bzip2", "checksum", "understated size"],
)
def test_unreadable_zip_member_raises_with_cause(tmp_path, offset, byte, cause):
    content = bytearray((path := write_zip_file(tmp_path, "a.cif")).read_bytes())
    content[content.index(b"PK\1\2") + offset] = byte
    path.write_bytes(content)
    with pytest.raises(ValdbError, match=cause):
        list_input_files(path)[0].read_content()


def test_truncated_or_modelless_zip_file_is_a_failure(tmp_path):
    path = write_zip_file(tmp_path, "notes.txt")
    assert "no .cif" in list_input_files(path)[0].message
    (truncated_path := tmp_path / "partial.zip").write_bytes(path.read_bytes()[:-30])
    assert "truncated" in list_input_files(truncated_path)[0].message
