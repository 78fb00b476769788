"""The covalent links that a file declares: `_struct_conn`, LINK, SSBOND and CONECT."""

from collections import defaultdict
from itertools import product

import gemmi
import numpy as np

from valdb.formats.atom_table import AtomTable, pack_name
from valdb.formats.component_types import IS_METAL
from valdb.structure.arrays import FloatArray, IntArray

_COVALENT_TYPES = (gemmi.ConnectionType.Covale, gemmi.ConnectionType.Disulf)
# gemmi reads covale_sugar, modres and saltbr as one unknown type. Only length separates them.
_MAX_UNKNOWN_TYPE_LENGTH = 2.2  # Å


def find_covalent_links(model: gemmi.Structure, atoms: AtomTable) -> IntArray:
    """Return (links, 2) rows of `atoms`: one pair for each conformer that a declared link joins."""
    if not model.connections and not model.conect_map:
        return np.empty((0, 2), int)
    connections = [link for link in model.connections if link.asu != gemmi.Asu.Different]
    covalent, unknown = (
        _find_connected_rows([link for link in connections if link.type in types], atoms)
        for types in (_COVALENT_TYPES, (gemmi.ConnectionType.Unknown,))
    )
    lengths: FloatArray = np.linalg.norm(np.subtract(*atoms.xyz[unknown.T]), axis=1)
    pairs = np.vstack(
        [covalent, unknown[lengths < _MAX_UNKNOWN_TYPE_LENGTH], _find_conect_rows(model, atoms)]
    )
    first_altloc, second_altloc = atoms.altloc[pairs].T
    pairs = pairs[(first_altloc == second_altloc) | (first_altloc == 0) | (second_altloc == 0)]
    keys = pairs.min(axis=1) * len(atoms.name) + pairs.max(axis=1)
    links: IntArray = pairs[np.sort(np.unique(keys, return_index=True)[1])]
    return links


def _get_address_key(address: gemmi.AtomAddress) -> tuple[int, int, int, int]:
    """Return the chain, number, insertion code and atom name of `address`, as in `AtomTable`."""
    seqid = address.res_id.seqid
    insertion = ord(seqid.icode) | ord(" ")
    return pack_name(address.chain_name), seqid.num or 0, insertion, pack_name(address.atom_name)


def _find_connected_rows(connections: list[gemmi.Connection], atoms: AtomTable) -> IntArray:
    """Return (pairs, 2): the rows of `atoms` that match the two addresses of each connection."""
    if not connections:
        return np.empty((0, 2), int)
    addresses = [address for link in connections for address in (link.partner1, link.partner2)]
    address_keys = list(map(_get_address_key, addresses))
    _, numbers, _, names = zip(*address_keys, strict=True)
    rows = np.flatnonzero(np.isin(atoms.number, numbers))
    rows = rows[np.isin(atoms.name[rows], names)]
    columns = atoms.chain[rows], atoms.number[rows], atoms.insertion[rows] | ord(" ")
    keys = zip(*(column.tolist() for column in (*columns, atoms.name[rows])), strict=True)
    rows_by_key = defaultdict(list)
    for key, row in zip(keys, rows.tolist(), strict=True):
        rows_by_key[key].append(row)

    altlocs = (ord(address.altloc) for address in addresses)
    matches = [
        [row for row in rows_by_key[key] if not altloc or atoms.altloc[row] in (0, altloc)]
        for key, altloc in zip(address_keys, altlocs, strict=True)
    ]
    pairs = [
        pair for ends in zip(matches[::2], matches[1::2], strict=True) for pair in product(*ends)
    ]
    return np.array(pairs, int).reshape(-1, 2)


def _find_conect_rows(model: gemmi.Structure, atoms: AtomTable) -> IntArray:
    """Return (pairs, 2): the CONECT bonds of `model` between residues, other than to a metal."""
    serial_pairs = [(a, b) for a, partners in model.conect_map.items() for b in partners]
    if not serial_pairs:
        return np.empty((0, 2), int)
    serials, first_rows = np.unique(atoms.serial, return_index=True)
    indices = np.searchsorted(serials, serial_pairs).clip(max=len(serials) - 1)
    pairs = first_rows[indices[(serials[indices] == serial_pairs).all(axis=1)]]
    first_run, second_run = atoms.residue_runs[1][pairs].T
    is_covalent = (first_run != second_run) & ~IS_METAL[atoms.element[pairs]].any(axis=1)
    return np.compress(is_covalent, pairs, axis=0)
