"""Parse the molecule name and the source organism of each chain from the header."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

import gemmi

from valdb.structure.structure import Structure

NameByChain = dict[str, str]

# Each row is a category, its entity ID tag and its organism tag. The last is ModelCIF's.
_MMCIF_ORGANISM_TAGS = (
    ("_entity_src_gen.", "entity_id", "pdbx_gene_src_scientific_name"),
    ("_entity_src_nat.", "entity_id", "pdbx_organism_scientific"),
    ("_pdbx_entity_src_syn.", "entity_id", "organism_scientific"),
    ("_ma_target_ref_db_details.", "target_entity_id", "organism_scientific"),
)
_PDB_TOKEN_PATTERN = re.compile(r"(?:^|;) ?([A-Z_]+) ?:")


def parse_mmcif_names(block: gemmi.cif.Block) -> tuple[NameByChain, NameByChain]:
    """Return the molecule and the organism of each author chain of `block`."""

    def find_pairs(category: str, *tags: str) -> list[tuple[str, str]]:
        return [(row.str(0), row.str(1)) for row in block.find(category, list(tags))]

    chain_lists = find_pairs("_entity_poly.", "entity_id", "pdbx_strand_id")
    organisms = (pair for tags in _MMCIF_ORGANISM_TAGS for pair in find_pairs(*tags))
    return (
        _index_by_chain(chain_lists, find_pairs("_entity.", "id", "pdbx_description")),
        _index_by_chain(chain_lists, organisms),
    )


def parse_pdb_names(compound: str, source: str) -> tuple[NameByChain, NameByChain]:
    """Return the molecule and the organism of each chain, from the joined COMPND and SOURCE."""
    chain_lists = _find_token_values(compound, "CHAIN")
    return (
        _index_by_chain(chain_lists, _find_token_values(compound, "MOLECULE")),
        _index_by_chain(chain_lists, _find_token_values(source, "ORGANISM_SCIENTIFIC")),
    )


def assign_to_chains(structure: Structure, declared: Mapping[str, str | None]) -> NameByChain:
    """Return the `declared` value of each protein chain of `structure`, by chain name.

    A chain that is not in `declared` inherits the value of a chain with the same sequence.
    """
    if not declared:
        return {}
    chains = list(zip(structure.chain_names, structure.sequences, strict=True))
    by_sequence = {sequence: declared[name] for name, sequence in chains if name in declared}
    values = {name: declared.get(name, by_sequence.get(sequence)) for name, sequence in chains}
    return {name: value for name, value in values.items() if value}


def _find_token_values(specifications: str, token: str) -> list[tuple[str, str]]:
    """Return the MOL_ID and the value of each `token` in the PDB-format `specifications`."""
    _, *fields = _PDB_TOKEN_PATTERN.split(specifications.rstrip(";"))
    pairs, molecule_id = [], ""
    for name, value in zip(fields[::2], fields[1::2], strict=True):
        if name == "MOL_ID":
            molecule_id = value.strip()
        elif name == token:
            pairs.append((molecule_id, value))
    return pairs


def _index_by_chain(
    chain_lists: Iterable[tuple[str, str]], names: Iterable[tuple[str, str]]
) -> NameByChain:
    """Join `chain_lists` and `names` on their entity IDs. A chimera lists each of its names."""
    names_by_entity = defaultdict(list)
    for entity_id, name in names:
        if words := name.split():
            names_by_entity[entity_id].append(" ".join(words))
    return {
        chain.strip(): ", ".join(dict.fromkeys(names_by_entity[entity_id]))
        for entity_id, chain_list in chain_lists
        if entity_id in names_by_entity
        for chain in chain_list.split(",")
    }
