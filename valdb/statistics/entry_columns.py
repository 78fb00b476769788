"""Per-entry values of all current PDB entries as arrays, from the view `block_columns`."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from valdb.postgres.queries import AnyConnection, fetch_dicts
from valdb.structure.arrays import BoolArray

_DTYPE_BY_COLUMN = {"entry_id": ">i4", "resolution": ">f8", "protein": ">i8"}
_DEFAULT_DTYPE = ">f4"
_LABEL_INDEX_DTYPE = ">i2"


class LabelColumn(NamedTuple):
    """A column with few distinct values."""

    labels: list[Any]
    """The distinct values in ascending order, with None last."""
    indices: NDArray[np.int16]
    """Each entry's index in `labels`."""

    def match_label(self, label: object) -> BoolArray:
        """Return the mask of the entries with `label`. As in SQL, None matches no entry."""
        is_known = label is not None and label in self.labels
        mask: BoolArray = self.indices == (self.labels.index(label) if is_known else -1)
        return mask


class EntryColumns(NamedTuple):
    """Columns by name, in order of entry ID."""

    numbers: dict[str, NDArray[Any]]
    """NULL is NaN. `deposited` is in days since 1970; `protein` is negative without a cluster."""
    labels: dict[str, LabelColumn]


def load_entry_columns(
    connection: AnyConnection, number_names: Iterable[str], label_names: Iterable[str]
) -> EntryColumns:
    """Return the columns `number_names` and `label_names`, which may contain duplicates."""
    number_names, label_names = dict.fromkeys(number_names), dict.fromkeys(label_names)
    label_lists = ", ".join(f"'{name}', {name}_labels" for name in label_names)
    columns = ["block", *number_names, *label_names, f"json_build_object({label_lists}) AS labels"]
    blocks = fetch_dicts(connection, f"SELECT {', '.join(columns)} FROM block_columns", binary=True)
    blocks.sort(key=lambda block: block["block"])
    return EntryColumns(
        {name: _decode_numbers(blocks, name) for name in number_names},
        {name: _decode_labels(blocks, name) for name in label_names},
    )


def _decode_numbers(blocks: Sequence[dict[str, Any]], name: str) -> NDArray[Any]:
    dtype = np.dtype(_DTYPE_BY_COLUMN.get(name, _DEFAULT_DTYPE))
    parts = (np.frombuffer(block[name], dtype) for block in blocks)
    return np.concatenate([np.empty(0, dtype), *parts], dtype=dtype.newbyteorder("="))


def _decode_labels(blocks: Sequence[dict[str, Any]], name: str) -> LabelColumn:
    """Merge the column `name` of `blocks`, each of which has its own list of labels."""
    block_labels = [block["labels"][name] for block in blocks]
    labels = sorted(set().union(*block_labels), key=lambda label: (label is None, label))
    index_by_label = {label: index for index, label in enumerate(labels)}
    parts = [
        np.take(
            np.array([index_by_label[label] for label in own_labels], np.int16),
            np.frombuffer(block[name], _LABEL_INDEX_DTYPE),
        )
        for block, own_labels in zip(blocks, block_labels, strict=True)
    ]
    return LabelColumn(labels, np.concatenate([np.empty(0, np.int16), *parts]))
