"""The pages and downloads of checked uploads, kept in memory until they expire.

Nothing is written to disk, so no result outlives the server, even if it is killed.
"""

import asyncio
import zlib
from collections.abc import Mapping
from typing import NamedTuple, Self


class ResultFile(NamedTuple):
    compressed_content: bytes
    media_type: str
    download_name: str | None
    """None for a page."""

    @classmethod
    def from_text(
        cls, text: str, media_type: str = "text/html", download_name: str | None = None
    ) -> Self:
        return cls(zlib.compress(text.encode(errors="replace"), 1), media_type, download_name)

    def decompress(self) -> bytes:
        return zlib.decompress(self.compressed_content)


ResultFiles = Mapping[str, ResultFile]
"""The files of one upload, by URL path."""


def count_bytes(files: ResultFiles) -> int:
    return sum(len(file.compressed_content) for file in files.values())


class ResultStore:
    """Results by ID, oldest first. Use it only from the event loop's thread."""

    def __init__(self) -> None:
        self._results: dict[str, ResultFiles] = {}

    def add_result(
        self, result_id: str, files: ResultFiles, *, lifetime_seconds: float, max_total_bytes: int
    ) -> None:
        """Keep `files` for `lifetime_seconds`. Evict the oldest results above `max_total_bytes`."""
        total_bytes = sum(map(count_bytes, (files, *self._results.values())))
        while self._results and total_bytes > max_total_bytes:
            total_bytes -= count_bytes(self._results.pop(next(iter(self._results))))
        self._results[result_id] = files
        asyncio.get_running_loop().call_later(lifetime_seconds, self._results.pop, result_id, None)

    def find_file(self, result_id: str, url_path: str) -> ResultFile | None:
        return self._results.get(result_id, {}).get(url_path)
