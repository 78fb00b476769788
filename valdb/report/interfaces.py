"""The interfaces between chains, as table rows and as text."""

from collections.abc import Iterable, Iterator
from typing import Any

from valdb.formats.messages import format_count
from valdb.qmeanbrane.scoring import Interface
from valdb.report.table_formats import format_aligned_table

_MAX_PRINTED_INTERFACES = 8


def serialize_interfaces(interfaces: Iterable[Interface]) -> list[dict[str, Any]]:
    """Return `interfaces` as rows of the view `interfaces`, without the entry."""
    return [interface._asdict() for interface in interfaces]


def format_interfaces(interfaces: list[Interface], show_all: bool) -> Iterator[str]:
    """Yield a table of `interfaces`; only of the first few unless `show_all`."""
    if not interfaces:
        return
    listed = interfaces if show_all else interfaces[:_MAX_PRINTED_INTERFACES]
    rows = [
        [chain, partner_chain, round(area), residue_count, quality]
        for chain, partner_chain, area, residue_count, quality in listed
    ]
    yield f"Interfaces: {len(interfaces):,}"
    headings = ["chain", "partner", "buried Å²", "residues", "predicted lDDT"]
    yield from format_aligned_table(headings, rows, decimals=2)
    if omitted_count := len(interfaces) - len(listed):
        yield f"... and {format_count(omitted_count, 'smaller interface')}; --all lists everything."
