"""Train HBOS references and contours on a dataset, and import Chen & He's reference tables."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, zip_longest
from pathlib import Path, PurePath

import numpy as np
from sqlalchemy import Connection

from valdb import hbos
from valdb.archive import datasets, entry_rows, entry_storage
from valdb.checks.check_input import MAX_REFERENCE_CHAIN_IDENTITY, ChainSequences, extract_features
from valdb.errors import ValdbError, prefix_errors
from valdb.formats.identifiers import validate_name
from valdb.formats.reading import parse_structure
from valdb.hbos import reference
from valdb.hbos.reference import HISTOGRAM_SHAPE, HbosReference
from valdb.ingest.spreadsheets import read_text_file
from valdb.postgres.connection import load_query
from valdb.stereochemistry.contours import Contours
from valdb.structure.alignment import mask_distinct_sequences
from valdb.structure.amino_acids import RESIDUE_TYPES
from valdb.structure.arrays import FloatArray
from valdb.structure.features import FEATURES, SCORED_TYPES, FeatureDefinition
from valdb.structure.structure import Structure
from valdb.training.contours import train_contours

# In the order of FEATURES.
_TABLE_FILE_NAMES = ("Block.csv", "SC.csv", "Phi.csv", "Psi.csv", "Chi1.csv")
_RESIDUE_COLUMN_ORDER = [RESIDUE_TYPES[type_index] for type_index in SCORED_TYPES]
_NUMBER_PATTERN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?", re.ASCII | re.IGNORECASE)


def build_dataset_reference(connection: Connection, dataset: str, name: str) -> hbos.HbosReference:
    """Return an HBOS reference `name`, built from the nonredundant chains of `dataset`."""

    def iter_chain_features() -> Iterator[hbos.ResidueFeatures]:
        for entry_id, chains, chain_indices in _select_nonredundant_chains(connection, dataset):
            features = extract_features(
                entry_rows.load_residue_columns(connection, entry_id), chains
            )
            chain = chains.residue_chain_index[features.residue]
            yield from (features[chain == index] for index in chain_indices)

    return reference.build_hbos_reference(name, f"dataset {dataset}", iter_chain_features())


def build_dataset_contours(connection: Connection, dataset: str, name: str) -> Contours:
    """Return contours `name`, trained on the nonredundant chains of `dataset`."""

    def iter_structures() -> Iterator[Structure]:
        for entry_id, chains, chain_indices in _select_nonredundant_chains(connection, dataset):
            structure = parse_structure(
                entry_rows.load_source_content(connection, entry_id), PurePath()
            )
            if structure.sequences != chains.sequences:
                raise ValdbError(f"{dataset}: some of its entries are stale. Run `valdb score`.")
            # Keep the other chains as neighbours, with B-factor 0 so that training skips them.
            is_selected = np.isin(structure.chain, chain_indices)[:, None]
            yield replace(structure, b_factor=structure.b_factor * is_selected)

    validate_name(name)
    return train_contours(iter_structures(), name)


def read_reference_tables(directory: Path, name: str) -> HbosReference:
    """Return the reference `name`, read from one CSV table per feature in `directory`."""
    with prefix_errors(directory):
        paths_by_name = {path.name.lower(): path for path in directory.iterdir()}
    density = np.zeros(HISTOGRAM_SHAPE)
    for index, (feature, file_name) in enumerate(zip(FEATURES, _TABLE_FILE_NAMES, strict=True)):
        if file_name.lower() not in paths_by_name:
            raise ValdbError(
                f"{directory}: no {file_name}. A reference has {', '.join(_TABLE_FILE_NAMES)}."
            )
        path = paths_by_name[file_name.lower()]
        with prefix_errors(path):
            density[SCORED_TYPES, index, : feature.bins] = _parse_histograms(
                read_text_file(path), feature
            ).T
    return HbosReference(name, "imported tables", density)


def _select_nonredundant_chains(
    connection: Connection, dataset: str
) -> Iterator[tuple[int, ChainSequences, list[int]]]:
    """Yield each entry's ID, chains and indices of the nonredundant chains `dataset` selects."""
    chain_selection = datasets.require_dataset(connection, dataset).chains
    members = connection.scalars(load_query("entries_by_resolution"), {"dataset": dataset})
    chains = {
        entry_id: entry_storage.load_chains(connection, entry_id) for entry_id in members.all()
    }
    candidates = [
        (entry_id, index)
        for entry_id, entry_chains in chains.items()
        for index in np.flatnonzero(entry_chains.build_selection_masks()[chain_selection])
    ]
    sequences = [chains[entry_id].sequences[index] for entry_id, index in candidates]
    nonredundant_chains = [
        candidates[row]
        for row in np.flatnonzero(mask_distinct_sequences(sequences, MAX_REFERENCE_CHAIN_IDENTITY))
    ]
    for entry_id, group in groupby(nonredundant_chains, lambda candidate: candidate[0]):
        yield entry_id, chains[entry_id], [int(index) for _, index in group]


def _parse_histograms(text: str, feature: FeatureDefinition) -> FloatArray:
    """Return the peak-normalized densities of `feature` in `text`, with shape (bins, types)."""
    table = _parse_numeric_table(text)
    centres = (np.arange(feature.bins) + 0.5) * feature.bin_width
    if table.shape != (feature.bins, len(SCORED_TYPES) + 1) or not np.allclose(
        table[:, 0], centres
    ):
        raise ValdbError(
            f"expected {feature.bins} rows, each a bin's centre from {centres[0]:g} to "
            f"{centres[-1]:g} and {len(SCORED_TYPES)} densities."
        )
    densities = table[:, 1:]
    if not (np.isfinite(densities).all() and densities.min() >= 0 and densities.any(axis=0).all()):
        raise ValdbError("densities must be 0 or more, and no column may be all zeros.")
    normalised: FloatArray = densities / densities.max(axis=0)
    return normalised


def _parse_numeric_table(text: str) -> FloatArray:
    """Return the numbers in the CSV `text`, without headings, empty rows and empty columns."""
    has_semicolons_or_tabs = re.search(r"\d\"? *[;\t]", text)
    rows: list[tuple[int, list[str]]] = []
    for line_number, line in enumerate(text.replace('"', "").splitlines(), 1):
        cells = (
            re.split("[;\t]", line.replace(",", ".")) if has_semicolons_or_tabs else line.split(",")
        )
        cells = [cell.strip() for cell in cells]
        if any(cells) and (rows or any(map(_NUMBER_PATTERN.fullmatch, cells))):
            rows.append((line_number, cells))
        elif [cell.upper() for cell in cells if cell.upper() in RESIDUE_TYPES] not in (
            [],
            _RESIDUE_COLUMN_ORDER,
        ):
            raise ValdbError(
                f"line {line_number}: the columns must be in the order "
                f"{' '.join(_RESIDUE_COLUMN_ORDER)}."
            )
    columns = [
        column for column in zip_longest(*(cells for _, cells in rows), fillvalue="") if any(column)
    ]
    for column in columns:
        for (line_number, _), cell in zip(rows, column, strict=True):
            if not _NUMBER_PATTERN.fullmatch(cell):
                raise ValdbError(f"line {line_number}: {cell[:40]!r} is not a number.")
    return np.array(columns, float).T
