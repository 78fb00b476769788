"""Read the models of an mmCIF file, and normalize the non-standard output of modelling programs."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby

import gemmi
import numpy as np

from valdb.errors import ValdbError
from valdb.formats.assemblies import extract_assemblies
from valdb.formats.repair import chains
from valdb.formats.repair.models import ParsedModel, ParsedModels

_ROWS_PER_CHUNK = 8_000
_SAMPLE_ROW_COUNT, _MAX_SOLVENT_ATOMS = 40, 4
_SENTINEL = "\x7f"  # not a valid CIF character

_BLOCK_NAME_PATTERN = re.compile(r"^data_.*", re.MULTILINE | re.IGNORECASE)
_UNQUOTED_NON_ASCII_PATTERN = re.compile(r"^(_\S++ ++)(?!['\"])(?=.*[^\0-\x7f])(.*)", re.MULTILINE)
_EMPTY_LOOP_PATTERN = re.compile(
    r"^loop_\s++(_\w++\.)\S++\s*+(?:(?:\1\S++|#.*+)\s*+)*+(?=_|loop_|data_|\Z)", re.MULTILINE
)


def parse_coordinate_block(text: str) -> gemmi.cif.Block:
    """Return the first block of `text` with atoms, adding the columns that gemmi requires."""
    try:
        document = gemmi.cif.read_string(text)
    except ValueError:
        document = gemmi.cif.read_string(_remove_empty_loops(_sanitize_names(text)))
    block = next((block for block in document if block.find_mmcif_category("_atom_site.")), None)
    if block is None:
        raise ValdbError("no atoms read: this CIF file has no _atom_site table of coordinates.")
    _complete_atom_site(block)
    # gemmi applies these UniProt numbers to every model, and fails if one lacks a residue.
    block.find_mmcif_category("_pdbx_sifts_xref_db.").erase()
    return block


def read_mmcif_models(
    block: gemmi.cif.Block, reparse_block: Callable[[], gemmi.cif.Block]
) -> ParsedModels:
    """Return the models of `block`, with chains repaired.

    The atoms are erased from `block` early, because they occupy several times the file size.
    `reparse_block` returns a new copy if a repair needs one.
    """
    assemblies, notes = extract_assemblies(block)
    structure = _build_gemmi_structure(block)
    block.find_mmcif_category("_atom_site.").erase()
    remaining = _extract_remaining_models(structure)
    first = ParsedModel.from_gemmi(structure)
    if needs_repair := chains.needs_chain_repair(first.atoms):
        block = reparse_block()
        extract_assemblies(block)
        structure = _build_structure_in_file_order(block)
        del block
        remaining = _extract_remaining_models(structure)
    structure.assemblies = gemmi.AssemblyList(assemblies)
    read_model = _repair_model if needs_repair else ParsedModel.from_gemmi
    first = (
        _repair_model(structure, notes)
        if needs_repair
        else ParsedModel(structure, first.atoms, tuple(notes))
    )
    return ParsedModels(first, len(remaining), map(read_model, remaining))


def _build_gemmi_structure(block: gemmi.cif.Block) -> gemmi.Structure:
    """Convert `block` to a gemmi structure, avoiding quadratic time in solvent.

    gemmi searches all earlier residues of a chain for each new residue. Long solvent runs are
    therefore split by temporarily changing the chain name of one residue.
    """
    chains, numbers = (
        _require_column(block, f"auth_{kind}_id", f"label_{kind}_id") for kind in ("asym", "seq")
    )
    for start in range(_ROWS_PER_CHUNK, len(chains) - _SAMPLE_ROW_COUNT, _ROWS_PER_CHUNK):
        sample = range(start, start + _SAMPLE_ROW_COUNT)
        residues = [list(rows) for _, rows in groupby(sample, numbers.__getitem__)]
        if len(residues) * _MAX_SOLVENT_ATOMS >= _SAMPLE_ROW_COUNT:
            for row in residues[1]:
                chains[row] = _SENTINEL + chains.str(row)
    return _build_structure_without_sentinels(block)


def _build_structure_in_file_order(block: gemmi.cif.Block) -> gemmi.Structure:
    """Convert `block`, with row numbers as serials and no residues merged across subchains."""
    serials, labels = (_require_column(block, name) for name in ("id", "label_asym_id"))
    if not _find_column(block, "auth_asym_id"):
        _fill_column(block, "auth_asym_id", list(labels))
    chains = _require_column(block, "auth_asym_id")
    for row in range(len(serials)):
        serials[row], chains[row] = (
            str(row + 1),
            labels.str(row) + _SENTINEL + chains.str(row).strip(),
        )
    return _build_structure_without_sentinels(block)


def _build_structure_without_sentinels(block: gemmi.cif.Block) -> gemmi.Structure:
    """Convert `block`, and strip the prefixes that end in `_SENTINEL` from chain names."""
    structure = gemmi.make_structure_from_block(block)
    for chain in (chain for model in structure for chain in model):
        if _SENTINEL in chain.name:
            for residue in chain:
                residue.subchain = residue.subchain.rpartition(_SENTINEL)[2]
        chain.name = chain.name.rpartition(_SENTINEL)[2].strip()
    return structure


def _sanitize_names(text: str) -> str:
    """Fix the block names and unquoted values in `text` that contain spaces or non-ASCII text.

    Programs copy file names into both.
    """
    text, block_count = _BLOCK_NAME_PATTERN.subn(
        lambda line: re.sub("[^!-~]", "_", line[0].rstrip()), text
    )
    return ("" if block_count else "data_model ") + _UNQUOTED_NON_ASCII_PATTERN.sub(r"\1'\2'", text)


def _remove_empty_loops(text: str) -> str:
    return _EMPTY_LOOP_PATTERN.sub(lambda loop: "\n" * loop[0].count("\n"), text)


def _complete_atom_site(block: gemmi.cif.Block) -> None:
    """Add derivable `_atom_site` columns to `block`. Raise `ValdbError` if others are missing."""
    find_column, require_column = partial(_find_column, block), partial(_require_column, block)
    fill_column = partial(_fill_column, block)
    for axis in "xyz":
        require_column(f"Cartn_{axis}")
    require_column("auth_comp_id", "label_comp_id")
    require_column("auth_seq_id", "label_seq_id")
    require_column("auth_atom_id", "label_atom_id")
    for name in ("id", "label_alt_id"):
        fill_column(name, [])
    if not find_column("type_symbol"):
        names = map(gemmi.cif.as_string, require_column("auth_atom_id", "label_atom_id"))
        fill_column("type_symbol", [name.lstrip("0123456789")[:1] or "X" for name in names])
    if not find_column("label_asym_id"):
        fill_column("label_asym_id", list(find_column("auth_asym_id") or ()))
    for kind in ("asym", "seq"):
        author_column, label_column = (
            find_column(f"auth_{kind}_id"),
            find_column(f"label_{kind}_id"),
        )
        if author_column and label_column and all(map(gemmi.cif.is_null, author_column)):
            fill_column(f"auth_{kind}_id", list(label_column))
    _label_blank_chains_by_entity(block)


def _label_blank_chains_by_entity(block: gemmi.cif.Block) -> None:
    """If every chain ID of `block` is blank, delimit molecules by entity, as TER records do."""
    entities = _find_column(block, "label_entity_id")
    chain_ids = (
        gemmi.cif.as_string(value).strip()
        for name in ("label_asym_id", "auth_asym_id")
        for value in _find_column(block, name) or ()
    )
    if entities and not any(chain_ids):
        _fill_column(block, "auth_asym_id", ["''"] * len(entities))  # gemmi replaces a null
        _fill_column(block, "label_asym_id", list(entities))


def _fill_column(block: gemmi.cif.Block, name: str, values: list[str]) -> None:
    """Write `values` to the `_atom_site` column `name`, creating the column if necessary."""
    if not _find_column(block, name):
        table = block.find_mmcif_category("_atom_site.")
        table.ensure_loop()
        assert table.loop is not None
        table.loop.add_columns([f"_atom_site.{name}"], "?")
    column = block.find_values(f"_atom_site.{name}")
    for row, value in enumerate(values):
        column[row] = value


def _find_column(block: gemmi.cif.Block, *names: str) -> gemmi.cif.Column | None:
    return next(filter(None, (block.find_values(f"_atom_site.{name}") for name in names)), None)


def _require_column(block: gemmi.cif.Block, *names: str) -> gemmi.cif.Column:
    if column := _find_column(block, *names):
        return column
    raise ValdbError(
        f"no atoms read: _atom_site has no {names[0]} column. Export it again with one."
    )


def _extract_remaining_models(structure: gemmi.Structure) -> list[gemmi.Structure]:
    """Return each model of `structure` after the first as a separate structure."""
    remaining = [gemmi.Structure() for _ in range(1, len(structure))]
    for index, single_model in enumerate(remaining, 1):
        single_model.add_model(structure[index])
    return remaining


def _repair_model(structure: gemmi.Structure, notes: Sequence[str] = ()) -> ParsedModel:
    atoms = ParsedModel.from_gemmi(structure).atoms
    part = atoms.get_subchains(np.arange(len(atoms.name)))
    return ParsedModel.from_gemmi(
        structure, [*notes, *chains.repair_chains(structure, atoms, part)]
    )
