"""`ingest --watch`: rescans, and files that are still being written."""

import subprocess
import time
from itertools import islice

import watchfiles
from fake_wwpdb_server import LYSOZYME_TEXT
from fault_injection import VALDB_COMMAND, wait_until
from synthetic_entries import write_entry

from valdb.ingest import directory_watcher
from valdb.ingest.input_files import InputFile


def get_residue_counts(archive):
    return {row["entry"]: row["residues"] for row in archive.sql("TABLE entry_versions")}


def test_watch_rescans_on_new_directory_but_not_on_log_change(archive, tmp_path, monkeypatch):
    (watched_directory := tmp_path / "watched").mkdir()
    write_entry(tmp_path / "batch/1abc.pdb", header_id="xxxx")
    write_entry(tmp_path / "batch/mine.pdb")
    metadata_path = tmp_path / "table.csv"
    metadata_path.write_text("entry,method\nbatch/mine,EM\nabsent,EM\n")
    watch = watchfiles.watch

    def watch_with_delayed_move_event(*directories, **options):
        """Withhold the event of a moved directory, so that a premature rescan stores entries."""
        events = watch(*directories, **options)
        yield next(events)
        (tmp_path / "batch").rename(watched_directory / "batch")
        move_event = next(filter(None, events))
        for line_count in range(8):
            (watched_directory / "run.log").write_text("line\n" * line_count)
            yield next(events)
        assert not get_residue_counts(archive)
        yield move_event
        for event in islice(events, 60):  # ends before the periodic rescan
            if get_residue_counts(archive):
                return
            yield event

    monkeypatch.setattr(directory_watcher, "DEBOUNCE_SECONDS", 0)
    monkeypatch.setattr(watchfiles, "watch", watch_with_delayed_move_event)
    results = archive.ingest(
        watched_directory, watch=True, pdb=True, prefix="b", metadata=metadata_path, scores=[]
    )
    assert {result.entry for result in results} == {"1abc", "b/batch/mine"}
    assert results.unmatched_rows == ("absent",)


def test_watch_retries_file_modified_during_read(archive, tmp_path, monkeypatch):
    path = tmp_path / "model.pdb"
    path.write_text(LYSOZYME_TEXT.replace("HEN", "OLD"))
    read_content = InputFile.read_content

    def read_and_modify_once(input_file):
        content = read_content(input_file)
        if b"OLD" in content:
            path.write_text(LYSOZYME_TEXT + "\n")
        return content

    def raise_interrupt(result, total):
        raise KeyboardInterrupt

    monkeypatch.setattr(directory_watcher, "DEBOUNCE_SECONDS", 0)
    monkeypatch.setattr(InputFile, "read_content", read_and_modify_once)
    results = archive.ingest(tmp_path, watch=True, scores="hbos", progress=raise_interrupt)
    assert results.counts == {"new": 1}
    assert path.read_text() == LYSOZYME_TEXT + "\n"
    assert archive.ingest(path, scores="hbos").counts == {"unchanged": 1}


def test_watch_skips_partially_written_files(archive, tmp_path):
    partial_text = LYSOZYME_TEXT[: LYSOZYME_TEXT.index("\nATOM", len(LYSOZYME_TEXT) // 2) + 1]
    (tmp_path / "truncated.pdb").write_text(partial_text)
    command = [VALDB_COMMAND, "ingest", "--watch", "--scores", "hbos", tmp_path]
    with (tmp_path / "open.pdb").open("w") as open_file, subprocess.Popen(command) as watcher:
        try:
            print(partial_text + "END", file=open_file, flush=True)
            (tmp_path / "complete.pdb").write_text(LYSOZYME_TEXT)
            wait_until(lambda: get_residue_counts(archive))
            time.sleep(directory_watcher.DEBOUNCE_SECONDS / 4)
            assert get_residue_counts(archive) == {"complete": 129}
            open_file.seek(0)
            open_file.write(LYSOZYME_TEXT)
            open_file.close()
            (tmp_path / "truncated.pdb").write_text(LYSOZYME_TEXT)
            wait_until(lambda: len(get_residue_counts(archive)) == 3)
        finally:
            watcher.terminate()
    assert watcher.returncode == 0
    assert set(get_residue_counts(archive).values()) == {129}
