"""Lookups in the Chemical Component Dictionary, and its cache on disk."""

import tempfile

import numpy as np
import pytest
from biotite.structure import info

from valdb.formats import component_dictionary
from valdb.formats.component_dictionary import INDEXING_NOTICE, load_component


@pytest.fixture(scope="module")
def read_with_biotite():
    yield info.residue
    info.get_ccd.cache_clear()


@pytest.mark.parametrize("name", ["ATP", "A1A0B", "ZN"])
def test_load_component_matches_biotite(read_with_biotite, name):
    component, all_atoms = load_component(name), read_with_biotite(name)
    expected = all_atoms[all_atoms.element != "H"]
    assert component.atom_names == tuple(expected.atom_name)
    np.testing.assert_allclose(component.ideal_xyz, expected.coord)
    expected_bonds = expected.bonds.copy()
    expected_bonds.remove_aromaticity()
    bonds = np.column_stack([np.sort(component.bonds), component.bond_order])
    assert sorted(bonds.tolist()) == sorted(expected_bonds.as_array().tolist())
    hydrogen_names = [name for names in component.hydrogen_names for name in names]
    assert sorted(hydrogen_names) == sorted(all_atoms.atom_name[all_atoms.element == "H"])


@pytest.mark.parametrize("name", ["", "AT?", "ATPATP", "ZZZZZ", "A1A0BX", "Å"])
def test_load_component_returns_none_for_unknown_name(name):
    assert load_component(name) is None


@pytest.fixture
def load_small_index(monkeypatch, tmp_path):
    """Return a function that loads an index of ten rows per table, cached below `tmp_path`."""
    full_index = component_dictionary._load_index()
    small_index = full_index._make(table[:10] for table in full_index)
    monkeypatch.setattr(component_dictionary, "_build_index", lambda: small_index)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def load_index():
        index = component_dictionary._load_index.__wrapped__()
        assert [table.tobytes() for table in index] == [table.tobytes() for table in small_index]

    return load_index


def test_index_is_built_once_and_replaces_stale_versions(load_small_index, tmp_path, capsys):
    stale_directory = tmp_path / "cache/valdb/components-0.1-1"
    stale_directory.mkdir(parents=True)
    load_small_index()
    load_small_index()
    assert capsys.readouterr().err == f"{INDEXING_NOTICE}\n"
    assert not stale_directory.exists()
    assert len(list(stale_directory.parent.glob("components-*"))) == 1


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:-1]),
        lambda path: path.write_bytes(path.read_bytes().replace(b"}", b"(", 1)),
    ],
)
def test_corrupt_index_is_rebuilt(load_small_index, tmp_path, corrupt):
    load_small_index()
    (path,) = tmp_path.glob("cache/valdb/*/atoms.npy")
    expected = path.read_bytes()
    corrupt(path)
    load_small_index()
    assert path.read_bytes() == expected


def test_unwritable_home_caches_in_temporary_directory(load_small_index, tmp_path, capsys):
    (tmp_path / "cache").touch()
    load_small_index()
    load_small_index()
    assert capsys.readouterr().err == f"{INDEXING_NOTICE}\n"
    assert len(list(tmp_path.glob("valdb-components-*/*/atoms.npy"))) == 1


def test_no_writable_directory_builds_in_memory(load_small_index, tmp_path, monkeypatch):
    (tmp_path / "cache").touch()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "cache"))
    load_small_index()
    assert not list(tmp_path.rglob("*.npy"))
