"""BinaryCIF gives the result of its mmCIF form, within the size limits."""

import gzip
import io
import random
import zipfile
from contextlib import suppress
from pathlib import Path, PurePath

import gemmi
import msgpack
import numpy as np
import pytest
from biotite.structure.io import pdbx

from valdb import ValdbError
from valdb.formats.identifiers import derive_model_name
from valdb.formats.parsing import parse_coordinates
from valdb.formats.reading import parse_structure
from valdb.ingest.input_files import list_input_files

LYSOZYME_PATH = Path(__file__).parents[3] / "examples" / "1dpx.pdb"
TITLE = "_a \"quoted\" 'title'\nof two lines"


@pytest.fixture(scope="module")
def mmcif_text():
    structure = gemmi.read_structure(str(LYSOZYME_PATH))
    structure.setup_entities()
    structure.info["_struct.title"] = TITLE
    return structure.make_mmcif_document().as_string()


@pytest.fixture(scope="module")
def content(mmcif_text):
    block, file = gemmi.cif.read_string(mmcif_text)[0], pdbx.BinaryCIFFile()
    file[block.name] = pdbx.BinaryCIFBlock(
        {
            name.strip("_."): pdbx.BinaryCIFCategory(
                {tag: encode_column(values) for tag, values in columns.items()}
            )
            for name in block.get_mmcif_category_names()
            if (columns := block.get_mmcif_category(name))
        }
    )
    pdbx.compress(file).write(buffer := io.BytesIO())
    return buffer.getvalue()


def encode_column(values):
    mask = np.array([{False: 1, None: 2}.get(value, 0) for value in values], np.uint8)
    array = np.array([value or "0" for value in values])
    for dtype in (np.int32, float):
        with suppress(ValueError):
            return pdbx.BinaryCIFColumn(array.astype(dtype), mask)
    return pdbx.BinaryCIFColumn(array, mask)


def edit_atom_site(content, edit):
    document = msgpack.unpackb(content)
    edit(next(c for c in document["dataBlocks"][0]["categories"] if c["name"] == "_atom_site"))
    return msgpack.packb(document)


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_binary_cif_equals_mmcif(content, mmcif_text, compress):
    structure = parse_structure(compress(content), PurePath("model.bcif"))
    expected = parse_structure(mmcif_text.encode(), PurePath("model.cif"))
    assert (structure.name, structure.metadata) == (expected.name, expected.metadata)
    assert structure.metadata.title.split() == TITLE.split()
    assert len(structure.assemblies) == len(expected.assemblies)
    actual_fields, expected_fields = (
        vars(model) | {"load_refinement_parameters": model.load_refinement_parameters()}
        for model in (structure.atomic_model, expected.atomic_model)
    )
    np.testing.assert_equal(actual_fields, expected_fields)


def test_binary_cif_is_listed_in_directories_and_zip_files(content, tmp_path):
    (tmp_path / "1dpx.bcif.gz").write_bytes(gzip.compress(content))
    with zipfile.ZipFile(tmp_path / "models.zip", "w") as archive:
        archive.writestr("1dpx.bcif", content)
    for path in (tmp_path, tmp_path / "models.zip"):
        (file,) = list_input_files(path)
        assert derive_model_name(file.relative_path, "1dpx") == "1dpx"


def test_truncated_binary_cif_raises(content):
    with pytest.raises(ValdbError, match="corrupt or truncated BinaryCIF"):
        parse_coordinates(content[:-100])


@pytest.mark.parametrize(
    ("row_count", "message"),
    [(10**9, "atoms; the limit is"), (-1, "invalid rowCount"), (5000, "values for 5,000 rows")],
)
def test_wrong_row_count_raises(content, row_count, message):
    with pytest.raises(ValdbError, match=message):
        parse_coordinates(edit_atom_site(content, lambda node: node.update(rowCount=row_count)))


def test_oversized_run_length_is_rejected_before_decoding(content):
    def add_run_length(category):
        encoding = {"kind": "RunLength", "srcType": 3, "srcSize": 2 * 10**9}
        category["columns"][1]["data"]["encoding"].insert(0, encoding)

    with pytest.raises(ValdbError, match="srcSize 2,000,000,000 exceeds"):
        parse_coordinates(edit_atom_site(content, add_run_length))


def test_size_limit_applies_to_decoded_text(content, monkeypatch):
    monkeypatch.setattr("valdb.formats.files.MAX_FILE_BYTES", 60_000)
    with pytest.raises(ValdbError, match="larger than the limit"):
        parse_coordinates(content)


def test_corrupt_bytes_raise_only_valdb_error(content):
    generator, error_count = random.Random(0), 0
    for _ in range(30):
        corrupt = bytearray(content)
        corrupt[generator.randrange(len(content))] = generator.randrange(256)
        try:
            parse_coordinates(bytes(corrupt))
        except ValdbError:
            error_count += 1
    assert error_count > 5
