"""Convert BinaryCIF to mmCIF text, so that both formats are parsed by the same code.

A few bytes can declare billions of values, so each size is checked before biotite decodes the data.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import gemmi
import msgpack
import numpy as np
from biotite.file import DeserializationError, InvalidFileError
from biotite.structure.io.pdbx import BinaryCIFData
from numpy.typing import NDArray

from valdb.errors import ValdbError
from valdb.formats.files import check_file_size
from valdb.structure.arrays import IntArray

_NULL_TOKENS = (".", "?")  # for the mask values 1 and 2
_MIN_TOKEN_BYTES = 2  # with its separator
_ROWS_PER_CHUNK = 50_000
_EXPANDING_ENCODINGS = ("RunLength", "IntegerPacking")
_DECODING_ERRORS = (
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError),
    *(msgpack.UnpackException, DeserializationError, InvalidFileError),
)

_Node = dict[str, Any]


class _Column(NamedTuple):
    tag: str
    tokens: NDArray[np.object_]  # the distinct values, in CIF syntax
    token_index: IntArray  # (rows,)

    @property
    def size_bytes(self) -> int:
        """The length of the column as text."""
        lengths = np.fromiter(map(len, self.tokens), int) + 1
        return int(lengths[self.token_index].sum())


def convert_to_mmcif(content: bytes, check_atom_count: Callable[[int], None]) -> str:
    """Return the BinaryCIF `content` as mmCIF text.

    `check_atom_count` receives the row count of `_atom_site` before anything is decoded. Raise
    `ValdbError` if `content` is corrupt, or if the text would exceed `MAX_FILE_BYTES`.
    """
    try:
        blocks = msgpack.unpackb(content)["dataBlocks"]
        categories = [category for block in blocks for category in block["categories"]]
        for category in categories:
            if not isinstance(category["rowCount"], int) or category["rowCount"] < 0:
                raise ValueError(f"{category['name']} has an invalid rowCount")
            if _get_category_name(category) == "_atom_site":
                check_atom_count(category["rowCount"])
        value_count = sum(
            category["rowCount"] * len(category["columns"]) for category in categories
        )
        check_file_size(value_count * _MIN_TOKEN_BYTES)
        with np.errstate(all="raise", under="ignore"):
            return "".join(_iter_text(blocks))
    except _DECODING_ERRORS as error:
        cause = f"no field {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise ValdbError(
            f"corrupt or truncated BinaryCIF ({cause[:120] or 'invalid MessagePack'}). "
            "Copy or download it again."
        ) from None


def _get_category_name(category: _Node) -> str:
    return f"_{category['name'].removeprefix('_')}"


def _iter_text(blocks: list[_Node]) -> Iterator[str]:
    """Yield the mmCIF text of `blocks` in pieces."""
    size_bytes = 0
    for block in blocks:
        yield f"data_{'_'.join(block['header'].split()) or 'model'}\n"
        for category in block["categories"]:
            columns = []
            for node in category["columns"] if category["rowCount"] else ():
                tag = f"{_get_category_name(category)}.{node['name']}"
                columns.append(_decode_column(node, tag, category["rowCount"]))
                check_file_size(size_bytes := size_bytes + columns[-1].size_bytes)
            if columns:
                yield from _iter_category_text(columns)


def _iter_category_text(columns: list[_Column]) -> Iterator[str]:
    row_count = len(columns[0].token_index)
    if row_count == 1:
        yield from (f"{tag} {tokens[index[0]]}\n" for tag, tokens, index in columns)
        return
    yield "loop_\n" + "".join(f"{column.tag}\n" for column in columns)
    for start in range(0, row_count, _ROWS_PER_CHUNK):
        values = (tokens[index[start : start + _ROWS_PER_CHUNK]] for _, tokens, index in columns)
        yield "\n".join(map(" ".join, zip(*values, strict=True))) + "\n"


def _decode_column(node: _Node, tag: str, row_count: int) -> _Column:
    """Decode the column `node`. Raise `ValueError` unless it has `row_count` values."""

    def decode_rows(data: bytes, encodings: list[_Node]) -> NDArray[Any]:
        values = _decode_array(data, encodings, row_count)
        if len(values) != row_count:
            raise ValueError(f"{tag} has {len(values):,} values for {row_count:,} rows")
        return values

    data, encodings = node["data"]["data"], node["data"]["encoding"]
    if encodings[0]["kind"] == "StringArray":
        # biotite would pad every row to the longest string. An index of -1 selects the last token.
        tokens = [*_decode_strings(encodings[0], row_count), *_NULL_TOKENS]
        token_index = decode_rows(data, encodings[0]["dataEncoding"]).astype(np.int32)
    else:
        numbers, inverse = np.unique(decode_rows(data, encodings), return_inverse=True)
        tokens, token_index = (
            [*numbers.astype(str).tolist(), *_NULL_TOKENS],
            inverse.astype(np.int32),
        )
    if node.get("mask"):
        mask = decode_rows(node["mask"]["data"], node["mask"]["encoding"])
        for value in (1, 2):
            token_index[mask == value] = len(tokens) - 3 + value
    return _Column(tag, np.array(tokens, object), token_index)


def _decode_strings(encoding: _Node, row_count: int) -> Iterator[str]:
    """Yield the strings of the StringArray `encoding` in CIF syntax."""
    text = encoding["stringData"]
    offsets = _decode_array(encoding["offsets"], encoding["offsetEncoding"], row_count + 2)
    if (offsets[1:] < offsets[:-1]).any() or offsets.min(initial=0) < 0:
        raise ValueError("string offsets are out of order")
    for start, end in zip(offsets[:-1].tolist(), offsets[1:].tolist(), strict=True):
        value = text[start:end] or "?"
        token = value if value in _NULL_TOKENS else gemmi.cif.quote(value)
        yield f"\n{token}\n" if token.startswith(";") else token


def _decode_array(data: bytes, encodings: list[_Node], max_count: int) -> NDArray[Any]:
    """Decode the numbers in `data`, of which there may be at most `max_count`."""
    for encoding in encodings:
        if encoding["kind"] == "StringArray":
            raise ValueError("a StringArray is nested in another encoding")
        # An intermediate array of run lengths has two numbers per value.
        if (
            encoding["kind"] in _EXPANDING_ENCODINGS
            and not 0 <= encoding["srcSize"] <= 2 * max_count
        ):
            raise ValueError(f"srcSize {encoding['srcSize']:,} exceeds the number of rows")
    return np.asarray(BinaryCIFData.deserialize({"data": data, "encoding": encodings}).array)
