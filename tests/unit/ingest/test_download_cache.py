"""The disk budget of downloads, with concurrent and killed processes."""

import gzip
import multiprocessing
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from valdb.errors import TemporaryError
from valdb.ingest.wwpdb import download_cache
from valdb.ingest.wwpdb.download_cache import DownloadCache, OverBudgetError
from valdb.ingest.wwpdb.http_client import RemoteFile

CONTENT = gzip.compress(bytes(1000), 0)
FILE_BYTES = len(CONTENT)
BUDGET_BYTES = 2 * FILE_BYTES + 10


def list_file_names(directory):
    return sorted(path.name for path in directory.glob("[!.]*"))


def store_file(directory, name, chunks=(CONTENT,), size=FILE_BYTES, modified=1e9):
    with DownloadCache(directory, BUDGET_BYTES) as cache:
        return cache.store(name, RemoteFile(iter(chunks), size, modified)).read_bytes()


def test_least_recently_used_file_is_evicted(tmp_path):
    for name in ("a.gz", "b.gz", "c.gz"):
        store_file(tmp_path, name)
        time.sleep(0.02)  # longer than the granularity of file times
    assert list_file_names(tmp_path) == ["b.gz", "c.gz"]
    assert store_file(tmp_path, "b.gz", chunks=()) == CONTENT
    store_file(tmp_path, "d.gz")
    assert list_file_names(tmp_path) == ["b.gz", "d.gz"]


def test_revised_file_is_downloaded_again(tmp_path):
    revised_content = gzip.compress(b"x" * 1000, 0)
    store_file(tmp_path, "a.gz")
    assert store_file(tmp_path, "a.gz", [revised_content], modified=2e9) == revised_content


def test_file_count_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(download_cache, "MAX_CACHED_FILES", 1)
    store_file(tmp_path, "a.gz")
    store_file(tmp_path, "b.gz")
    assert list_file_names(tmp_path) == ["b.gz"]


def test_concurrent_downloads_stay_within_budget(tmp_path):
    totals = []

    def list_file_sizes():
        sizes = {}
        for path in tmp_path.iterdir():
            with suppress(FileNotFoundError):
                status = path.stat()
                sizes[path.name, status.st_ino] = status.st_size
        return sizes

    def iter_chunks():
        for start in range(0, len(CONTENT), 100):
            yield CONTENT[start : start + 100]
            # A file that is in both listings existed between them, with at least the first size.
            first, second = list_file_sizes(), list_file_sizes()
            totals.append(sum(first[key] for key in first.keys() & second.keys()))

    def download_file(index):
        size = len(CONTENT) if index % 3 else None
        return store_file(tmp_path, f"{index}.gz", iter_chunks(), size)

    with ThreadPoolExecutor(6) as executor:  # flock separates threads as it does processes
        assert set(executor.map(download_file, range(30))) == {CONTENT}
    assert len(CONTENT) < max(totals) <= BUDGET_BYTES


@pytest.mark.parametrize(
    ("chunks", "size", "error"),
    [
        ([], 3 * len(CONTENT), OverBudgetError),
        ([CONTENT] * 3, None, OverBudgetError),
        ([CONTENT[:500]], None, TemporaryError),
        ([b"<html>"], 6, TemporaryError),
    ],
)
def test_failed_download_leaves_no_file(tmp_path, chunks, size, error):
    with pytest.raises(error):
        store_file(tmp_path, "a.gz", chunks, size)
    assert list_file_names(tmp_path) == []


def test_next_download_deletes_partial_file_of_killed_process(tmp_path):
    def iter_chunks():
        yield CONTENT[:500]
        os.kill(os.getpid(), signal.SIGKILL)

    context = multiprocessing.get_context("fork")
    process = context.Process(target=store_file, args=(tmp_path, "a.gz", iter_chunks()))
    process.start()
    process.join()
    assert list_file_names(tmp_path) == ["a.gz.part"]
    store_file(tmp_path, "b.gz")
    assert list_file_names(tmp_path) == ["b.gz"]
