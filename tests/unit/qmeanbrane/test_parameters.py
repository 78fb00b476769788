"""Loading and validation of shipped and user-supplied QMEANBrane parameter files."""

import io
import json
import re

import numpy as np
import pytest

import valdb
from valdb.qmeanbrane import load_model


@pytest.fixture(scope="module")
def arrays():
    return dict(np.load(io.BytesIO(load_model().content), allow_pickle=False))


def test_shipped_model_is_under_10_mb_and_excludes_test_family(arrays):
    record = json.loads(arrays["record"].item())
    assert len(load_model().content) < 10_000_000
    training_inputs = " ".join(
        name
        for inputs in (record, record["initial"])
        for kind in ("soluble", "membrane", "others", "models")
        for name in inputs[kind]
    )
    assert "membrane/1a0s" in training_inputs or "xray/16pk" in training_inputs
    assert not re.search("4m48|2a65|6dzv|6dzz", training_inputs)


def test_model_name_has_label_and_content_digest(arrays, tmp_path):
    np.savez(tmp_path / "a.npz", **arrays)
    np.savez(tmp_path / "b.npz", **arrays | {"linear": arrays["linear"] * np.float32(1.01)})
    (tmp_path / "copy.npz").write_bytes((tmp_path / "a.npz").read_bytes())
    original_name, modified_name, copy_name = (
        load_model(tmp_path / f"{name}.npz").name for name in ("a", "b", "copy")
    )
    assert original_name == copy_name != modified_name
    assert re.fullmatch("default-[0-9a-f]{8}", load_model("default").name)
    assert re.fullmatch("linear-[0-9a-f]{8}", load_model("linear").name)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("version", None, "no version"),
        ("version", 0, "not for version"),
        ("cbeta", None, "no array cbeta"),
        ("edge", None, "no array edge"),
        ("interface_last", None, "no array interface_last"),
        ("all_atom", np.zeros((5, 3, 3, 20), np.int8), "all_atom must be int8 of shape"),
        ("torsion_groups", np.full((3, 20), 99, np.int8), "group that does not exist"),
        ("linear", np.full((5, 20, 32, 16), np.nan, np.float32), "linear holds NaN"),
        ("linear", np.array([{"pickled": True}]), "plain arrays"),
    ],
)
def test_load_model_rejects_invalid_array_with_cause(arrays, tmp_path, name, value, cause):
    edited = {key: array for key, array in (arrays | {name: value}).items() if array is not None}
    np.savez(tmp_path / "custom.npz", **edited)
    with pytest.raises(valdb.ValdbError, match=f"custom.npz: .*{cause}.*valdb train"):
        load_model(tmp_path / "custom.npz")


def test_file_without_interface_and_plddt_models_loads(arrays, tmp_path):
    kept = {name: array for name, array in arrays.items() if not re.match("interface|plddt", name)}
    np.savez(tmp_path / "custom.npz", **kept)
    networks = load_model(tmp_path / "custom.npz").parameters.networks
    assert (networks.interface, networks.plddt) == (None, None)


@pytest.mark.parametrize("length", [0, 10, 100_000])
def test_load_model_rejects_truncated_file(tmp_path, length):
    (tmp_path / "custom.npz").write_bytes(load_model().content[:length])
    with pytest.raises(valdb.ValdbError, match="of plain arrays, or it is"):
        load_model(tmp_path / "custom.npz")


def test_load_model_lists_builtin_models_for_unknown_name():
    with pytest.raises(valdb.ValdbError, match=r"lineal: no such .* default, linear, paper"):
        load_model("lineal")
