"""gemmi's atoms as NumPy columns, with names packed into integers for fast comparison."""

from functools import cached_property, lru_cache
from typing import Any

import gemmi
import numpy as np

from valdb.errors import ValdbError
from valdb.structure.arrays import BoolArray, FloatArray, IntArray, StrArray

MAX_COORDINATE = 1e15  # Å; squared distances must fit single precision
_MISSING_NUMBER = np.iinfo(np.int32).min  # gemmi's sentinel


class AtomTable:
    """Column arrays with one row per atom, in gemmi's order.

    gemmi's columns are views of 128-byte records. Those that are scanned more than once are copied,
    which makes each scan several times faster.
    """

    def __init__(self, model: gemmi.Structure) -> None:
        try:
            flat: Any = gemmi.FlatStructure(model)
        except RuntimeError as error:
            name = " ".join(str(error).rpartition("names: ")[2].split())[:40]
            raise ValdbError(f"the name {name} has over 7 characters. Shorten it.") from None
        self.name: IntArray = _pack_names(flat.atom_names)
        self.residue_name: IntArray = _pack_names(flat.residue_names)
        self.chain: IntArray = _pack_names(flat.chain_ids)
        self.number: IntArray = flat.resnums.copy()
        self.insertion: IntArray = flat.icodes.view(np.uint8).copy()
        self.altloc: IntArray = flat.altlocs.view(np.uint8).copy()
        self.element: IntArray = flat.elements.copy()
        self.occupancy: FloatArray = flat.occ.copy()
        self.b_factor: FloatArray = flat.b_iso.copy()
        self.xyz: FloatArray = np.column_stack(flat.pos.T)
        self.serial: IntArray = flat.serials
        self._subchain: IntArray = _pack_names(flat.subchains)
        self._entity_type: IntArray = flat.entity_type
        self._het_flag: IntArray = flat.het_flags

    @cached_property
    def alpha_carbons(self) -> IntArray:
        """The row indices of atoms named CA, excluding calcium ions."""
        rows = np.flatnonzero(self.name == pack_name("CA"))
        return np.compress(self.residue_name.take(rows) != pack_name("CA"), rows)

    @cached_property
    def residue_runs(self) -> tuple[IntArray, IntArray]:
        """The first row of each run of atoms with equal residue labels, and each atom's run."""
        labels = (self.number, self.insertion, self.chain, self.residue_name)
        is_boundary = np.logical_or.reduce([label[1:] != label[:-1] for label in labels])
        starts = np.flatnonzero(np.concatenate([[True], is_boundary]))
        return starts, np.repeat(np.arange(len(starts)), np.diff(starts, append=len(self.name)))

    @cached_property
    def run_names(self) -> tuple[list[str], IntArray]:
        """The distinct residue names, and the index into them of each residue run."""
        packed_names = self.residue_name.take(self.residue_runs[0])
        names, inverse = np.unique(packed_names, return_inverse=True)
        return list(map(unpack_name, names.tolist())), inverse

    def find_run_atoms(self, *names: str) -> IntArray:
        """Return the row of an atom with one of `names` in each residue run, or -1."""
        starts, run = self.residue_runs
        rows = np.flatnonzero(np.isin(self.name, list(map(pack_name, names))))[::-1]
        run_atoms = np.full(len(starts), -1)
        run_atoms[run[rows]] = rows
        return run_atoms

    def get_insertion_codes(self, rows: IntArray) -> StrArray:
        """Return the insertion code of each of `rows`; "" if it is blank or not printable."""
        codes = self.insertion[rows].astype(np.uint32)
        codes[(codes <= ord(" ")) | (codes > ord("~"))] = 0
        return codes.view("U1")

    def get_subchains(self, rows: IntArray) -> IntArray:
        """Return the packed `label_asym_id` of each of `rows`."""
        return self._subchain.take(rows)

    def has_number(self, rows: IntArray) -> BoolArray:
        """Return a mask of the `rows` that have a residue number."""
        is_numbered: BoolArray = self.number[rows] != _MISSING_NUMBER
        return is_numbered

    def is_possible_ligand(self, rows: IntArray) -> BoolArray:
        """Return a mask of the `rows` that are HETATM records outside any polymer entity."""
        is_nonpolymer: BoolArray = self._entity_type[rows] != gemmi.EntityType.Polymer.value
        return is_nonpolymer & (self._het_flag[rows] == ord("H"))  # type: ignore[no-any-return]

    def is_declared_ligand(self, rows: IntArray) -> BoolArray:
        """Return a mask of the `rows` that belong to a non-polymer entity."""
        is_declared: BoolArray = self._entity_type[rows] == gemmi.EntityType.NonPolymer.value
        return is_declared

    def compute_residue_keys(self, rows: IntArray, chain_index: IntArray) -> IntArray:
        """Return integer keys that sort `rows` by `chain_index`, number and insertion code."""
        number = self.number[rows].astype(np.int64) - _MISSING_NUMBER
        return (chain_index.astype(np.int64) << 40) + (number << 8) + self.insertion[rows]


def pack_name(name: str) -> int:
    """Encode `name`, of at most 8 bytes, as a little-endian integer."""
    return int.from_bytes(name.encode(), "little")


@lru_cache(4096)
def unpack_name(packed: int) -> str:
    """Decode `packed`, a result of `pack_name`."""
    name = int(packed).to_bytes(8, "little", signed=True).rstrip(b"\0")
    return name.decode(errors="backslashreplace")


def unpack_names(packed_names: IntArray) -> StrArray:
    """Decode each of `packed_names`."""
    names, inverse = np.unique(packed_names, return_inverse=True)
    return np.array([unpack_name(name) for name in names.tolist()], str).take(inverse)


def check_coordinates(xyz: FloatArray) -> None:
    """Raise `ValdbError` if `xyz` has a NaN or a magnitude of at least `MAX_COORDINATE`."""
    if not -MAX_COORDINATE < xyz.min(initial=0) <= xyz.max(initial=0) < MAX_COORDINATE:
        raise ValdbError("some of its coordinates are not numbers. Export it again.")


def mask_primary_conformer(residue: IntArray, altloc: IntArray, occupancy: FloatArray) -> BoolArray:
    """Return a mask of the atoms whose `altloc` has the highest mean `occupancy` in `residue`.

    All arguments are (atoms,), for atoms that have an altloc. Ties go to the lowest altloc.
    """
    conformers, conformer = np.unique(residue * 256 + altloc, return_inverse=True)
    mean_occupancy = np.bincount(conformer, np.nan_to_num(occupancy)) / np.bincount(conformer)
    conformer_residue = conformers // 256
    ranking = np.lexsort((-mean_occupancy.round(4), conformer_residue))
    primary_conformers = ranking[np.unique(conformer_residue[ranking], return_index=True)[1]]
    return np.isin(conformer, primary_conformers)


def mask_primary_atoms(
    residue: IntArray, altloc: IntArray, occupancy: FloatArray, atom_id: IntArray
) -> BoolArray:
    """Return a mask that selects one `altloc` for each distinct `atom_id` of each `residue`.

    All arguments are (atoms,), for atoms that have an altloc. Conformers are ranked by their number
    of occupied atoms, then by mean `occupancy`, then by altloc. An atom comes from the first
    conformer that has it, so a partial conformer never hides the rest of its residue.
    """
    occupancy = np.nan_to_num(occupancy)
    conformers, conformer = np.unique(residue.astype(np.int64) * 256 + altloc, return_inverse=True)
    mean_occupancy = np.bincount(conformer, occupancy) / np.bincount(conformer)
    has_occupancy = np.bincount(residue, occupancy)[residue] > 0
    atom_count = np.bincount(conformer, (occupancy > 0) | ~has_occupancy, len(conformers))
    rank = np.argsort(np.lexsort((-mean_occupancy.round(4), -atom_count)))[conformer]
    _, id_index = np.unique(atom_id, return_inverse=True)
    sites, site = np.unique(residue.astype(np.int64) * len(atom_id) + id_index, return_inverse=True)
    best_rank = np.full(len(sites), len(conformers))
    np.minimum.at(best_rank, site, rank)
    is_primary: BoolArray = rank == best_rank[site]
    return is_primary


def _pack_names(characters: IntArray) -> IntArray:
    return np.ascontiguousarray(characters).view("<i8")[:, 0]
