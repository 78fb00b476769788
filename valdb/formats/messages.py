"""Format counts, lists and parser errors for messages."""

import re
from collections.abc import Sequence

_MAX_LISTED_ITEMS = 5
_MAX_CAUSE_LENGTH = 200


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, pluralized unless `count` is 1."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def format_list(items: Sequence[str]) -> str:
    """Join the first `_MAX_LISTED_ITEMS` of `items` with commas, and count the remainder."""
    omitted_count = len(items) - _MAX_LISTED_ITEMS
    return ", ".join(items[:_MAX_LISTED_ITEMS]) + (
        f" and {omitted_count:,} more" if omitted_count > 0 else ""
    )


def format_parser_error(error: Exception) -> str:
    """Return the message of gemmi's `error` as one clause, with its line number and no path."""
    cause = re.sub(r"^(?:string|data):(\d+)\S*", r"line \1:", " ".join(str(error).split()))
    return re.sub(r":? /dev/fd/\d+", "", cause)[:_MAX_CAUSE_LENGTH].rstrip(".")
