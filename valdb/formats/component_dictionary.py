"""wwPDB's Chemical Component Dictionary (CCD), from the copy that biotite bundles.

Decoding the dictionary takes seconds, so it is converted once into three memory-mapped tables in
the user's cache directory. A lookup then reads only the rows of one component.
"""

import os
import shutil
import sys
import tempfile
from contextlib import suppress
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path
from tokenize import TokenError
from typing import Any, NamedTuple

import gemmi
import numpy as np
from numpy.lib.format import open_memmap
from numpy.typing import NDArray
from platformdirs import user_cache_path

from valdb.runtime.cache_files import create_private_directory, lock_file
from valdb.structure.components import ChemicalComponent

INDEXING_NOTICE = "Indexing the Chemical Component Dictionary. Later runs will not wait for this."

_INDEX_VERSION = 1
_DIRECTORY_PREFIX = "components-"
_CORRUPT_CACHE_ERRORS = (OSError, ValueError, TokenError)  # the last is from a .npy header
_BOND_ORDERS = {b"DOUB": 2, b"TRIP": 3}

Table = NDArray[np.void]


class _DictionaryIndex(NamedTuple):
    components: Table  # sorted by name, with each component's row range in the other two tables
    atoms: Table
    bonds: Table


@lru_cache(4096)
def load_component(name: str) -> ChemicalComponent | None:
    """Return the CCD entry `name`, or None if there is none or it has no heavy atom."""
    index = _load_index()
    names = index.components["name"]
    position = min(int(np.searchsorted(names, name.encode())), len(names) - 1)
    row = index.components[position]
    if row["name"] != name.encode():
        return None
    atoms, bonds = index.atoms[slice(*row["atoms"])], index.bonds[slice(*row["bonds"])]
    is_heavy = ~np.isin(atoms["element"], (b"H", b"D"))
    if not is_heavy.any():
        return None
    heavy, light = atoms[is_heavy], atoms[~is_heavy]
    atom_names = heavy["name"].astype(str).tolist()
    atom_index = {atom_name: index for index, atom_name in enumerate(atom_names)}
    hydrogen_names: list[list[str]] = [[] for _ in atom_names]
    heavy_bonds = []
    for *ends, order in bonds.tolist():
        first, second = sorted(
            (end.decode() for end in ends), key=lambda end: end not in atom_index
        )
        if second in atom_index:
            heavy_bonds.append((atom_index[first], atom_index[second], _BOND_ORDERS.get(order, 1)))
        elif first in atom_index:
            hydrogen_names[atom_index[first]].append(second)
    bond_table = np.array(heavy_bonds, int).reshape(-1, 3)
    parent = row["parent"].decode().upper()
    return ChemicalComponent(
        name=name,
        category=row["category"].decode().lower(),
        parent=parent if parent.isalnum() else None,
        atom_names=tuple(atom_names),
        alternate_names=tuple(heavy["alternate_name"].astype(str).tolist()),
        hydrogen_names=tuple(map(tuple, hydrogen_names)),
        hydrogen_xyz=dict(
            zip(light["name"].astype(str).tolist(), light["xyz"].tolist(), strict=True)
        ),
        element=np.array([gemmi.Element(e).atomic_number for e in heavy["element"].astype(str)]),
        is_leaving=heavy["leaving"] == b"Y",
        is_aromatic=heavy["aromatic"] == b"Y",
        is_stereocenter=np.isin(heavy["stereo"], (b"R", b"S")),
        ideal_xyz=heavy["xyz"].astype(float),
        bonds=bond_table[:, :2],
        bond_order=bond_table[:, 2],
    )


def preload_dictionary() -> None:
    """Load the index now, so that worker processes started later need not build it."""
    _load_index()


@cache
def _load_index() -> _DictionaryIndex:
    """Map the cached tables, which are built on first use; in memory if they cannot be saved."""
    name = f"{_DIRECTORY_PREFIX}{version('biotite')}-{_INDEX_VERSION}"
    with suppress(OSError):
        return _open_cache(user_cache_path("valdb") / name)
    with suppress(OSError):
        return _open_cache(create_private_directory("components") / name)
    return _build_index()


def _open_cache(directory: Path) -> _DictionaryIndex:
    """Map the tables in `directory`. Build them first if they are missing or corrupt."""
    with suppress(*_CORRUPT_CACHE_ERRORS):
        return _map_tables(directory)
    directory.parent.mkdir(parents=True, exist_ok=True)
    with lock_file(directory.parent / "components.lock"):
        with suppress(*_CORRUPT_CACHE_ERRORS):  # the previous holder of the lock built them
            return _map_tables(directory)
        for stale_directory in directory.parent.glob(f"{_DIRECTORY_PREFIX}*"):
            shutil.rmtree(stale_directory, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix=_DIRECTORY_PREFIX, dir=directory.parent) as scratch:
            print(INDEXING_NOTICE, file=sys.stderr, flush=True)
            _write_tables(staged := Path(scratch, "index"))
            staged.rename(directory)
        return _map_tables(directory)


def _map_tables(directory: Path) -> _DictionaryIndex:
    paths = (directory / f"{table}.npy" for table in _DictionaryIndex._fields)
    return _DictionaryIndex(*(np.asarray(open_memmap(path, "r")) for path in paths))


def _write_tables(directory: Path) -> None:
    directory.mkdir()
    for name, table in _build_index()._asdict().items():
        with (directory / f"{name}.npy").open("wb") as file:
            np.save(file, table)
            file.flush()
            os.fsync(file.fileno())


def _build_index() -> _DictionaryIndex:
    from biotite.structure.info import get_ccd  # slow to import

    dictionary = get_ccd.__wrapped__()  # uncached, so that its memory is released
    components, atoms, bonds = (
        dictionary[category] for category in ("chem_comp", "chem_comp_atom", "chem_comp_bond")
    )
    names = _pop_column(components, "id")
    atom_owners = _pop_column(atoms, "comp_id")
    component_table = _build_table(
        name=names,
        category=_pop_column(components, "type"),
        parent=_pop_column(components, "mon_nstd_parent_comp_id"),
        atoms=_find_row_ranges(atom_owners, names),
        bonds=_find_row_ranges(_pop_column(bonds, "comp_id"), names),
    )
    ideal, observed = (
        np.column_stack(
            [atoms.pop(pattern.format(axis)).as_array(np.float32, np.nan) for axis in "xyz"]
        )
        for pattern in ("pdbx_model_Cartn_{}_ideal", "model_Cartn_{}")
    )
    owner_index = np.cumsum(np.append(False, atom_owners[1:] != atom_owners[:-1]))
    lacks_ideal = np.isin(owner_index, owner_index[np.isnan(ideal[:, 0])])
    ideal[lacks_ideal] = observed[lacks_ideal]
    del observed, atom_owners, owner_index
    atom_table = _build_table(
        name=_pop_column(atoms, "atom_id"),
        alternate_name=_pop_column(atoms, "alt_atom_id"),
        element=_pop_column(atoms, "type_symbol"),
        leaving=_pop_column(atoms, "pdbx_leaving_atom_flag"),
        aromatic=_pop_column(atoms, "pdbx_aromatic_flag"),
        stereo=_pop_column(atoms, "pdbx_stereo_config"),
        xyz=ideal,
    )
    bond_table = _build_table(
        first=_pop_column(bonds, "atom_id_1"),
        second=_pop_column(bonds, "atom_id_2"),
        order=_pop_column(bonds, "value_order"),
    )
    return _DictionaryIndex(component_table[np.argsort(names)], atom_table, bond_table)


def _pop_column(category: Any, name: str) -> NDArray[np.bytes_]:
    """Remove the ASCII column `name` from `category`, which would cache it, and return its bytes.

    Narrowing the code points is much faster than encoding them.
    """
    text = np.ascontiguousarray(category.pop(name).as_array())
    return text.view(np.uint32).astype(np.uint8).view(f"S{text.itemsize // 4}")


def _find_row_ranges(owners: NDArray[np.bytes_], names: NDArray[np.bytes_]) -> NDArray[np.int32]:
    """Return (names, 2): the start and end of each name's contiguous rows in `owners`."""
    starts = np.flatnonzero(np.append(True, owners[1:] != owners[:-1]))
    bounds = np.column_stack([starts, np.append(starts[1:], len(owners))]).tolist()
    ranges = dict(zip(owners[starts].tolist(), bounds, strict=True))
    return np.array([ranges.get(name, (0, 0)) for name in names.tolist()], np.int32)


def _build_table(**columns: NDArray[Any]) -> Table:
    fields = [(name, column.dtype, column.shape[1:]) for name, column in columns.items()]
    table = np.empty(len(next(iter(columns.values()))), fields)
    for name, column in columns.items():
        table[name] = column
    return table
