"""Download MolProbity's Top8000 grids from their publisher, at a pinned commit."""

from typing import NamedTuple

from valdb.errors import ValdbError, prefix_errors
from valdb.ingest.wwpdb.http_client import MirrorHttpClient
from valdb.stereochemistry import top8000
from valdb.stereochemistry.contours import TOP8000_COMMIT, PublishedContours

PUBLISHER_URL = f"https://raw.githubusercontent.com/rlabduke/reference_data/{TOP8000_COMMIT}"


class DownloadedContours(NamedTuple):
    contours: PublishedContours
    license_text: bytes | None
    """None if the server has no LICENSE file. The description of `contours` names it too."""


def download_top8000(label: str, mirror: str | None = None) -> DownloadedContours:
    """Return the verified grids as contours `label`. `mirror` is a copy of the repository."""
    client = MirrorHttpClient(mirror or PUBLISHER_URL)
    grids = {}
    for name in top8000.SHA256_BY_FILE_NAME:
        path = top8000.get_repository_path(name)
        with prefix_errors(path):
            if (file := client.fetch_file(path)) is None:
                raise ValdbError(
                    "the server has no such file. Name another --mirror, or get the grids "
                    "yourself and run `valdb contours import`."
                )
            grids[name] = top8000.parse_grid(name, file.content)
    license_file = client.fetch_file("LICENSE")
    return DownloadedContours(
        top8000.build_published_contours(label, grids),
        license_file.content if license_file else None,
    )
