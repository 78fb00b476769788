"""The anomaly counts published by Chen & He (2018), for comparison with an archive's."""

from typing import NamedTuple


class PublishedCounts(NamedTuple):
    entries: int
    residues: int
    over_8: int
    over_9: int
    over_10: int


XRAY_DATASET = "X-ray-1.5"

PUBLISHED_COUNTS = {
    XRAY_DATASET: PublishedCounts(9131, 1_048_576, 2379, 1354, 923),
    "EM-2-4-b2017": PublishedCounts(215, 90_534, 1844, 1089, 667),
    "EM-4-6-b2017": PublishedCounts(163, 59_099, 1794, 1210, 856),
    "EM-2-4-a2017": PublishedCounts(288, 595_454, 5812, 3115, 1807),
    "EM-4-6-a2017": PublishedCounts(160, 216_142, 2715, 1604, 1089),
}
