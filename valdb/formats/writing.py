"""Serialize a gemmi structure as mmCIF or PDB text."""

import re

import gemmi

from valdb.errors import ValdbError
from valdb.formats.residue_names import assign_placeholder_name

_MAX_PDB_ATOMS = 99_999
_MAX_LABEL_GAP = 1000  # in sequence labels, which must fit 32 bits
_PDB_RESIDUE_NUMBER_RANGE = range(-999, 10_000)


def add_mmcif_labels(model: gemmi.Structure) -> None:
    """Give `model` the entities and sequence labels that mmCIF needs, where it lacks them."""
    model.setup_entities()
    _add_missing_entities(model)
    _escape_subchain_names(model)
    if not _has_sequence_labels(model):
        _assign_sequence_labels(model)


def to_mmcif_document(model: gemmi.Structure, name: str) -> gemmi.cif.Document:
    """Return `model` as an mmCIF document called `name`. Modifies `model` in place."""
    add_mmcif_labels(model)
    model.name = re.sub(r"[^\w.-]", "_", name, flags=re.ASCII) or "model"
    is_crystal = model.cell.is_crystal()
    # gemmi would write _chem_comp with no types, from which Mol* concludes that there is no chain.
    groups = gemmi.MmcifOutputGroups(
        True, auth_all=True, chem_comp=False, cell=is_crystal, symmetry=is_crystal
    )
    return model.make_mmcif_document(groups)


def to_pdb_text(model: gemmi.Structure) -> str:
    """Return `model` in PDB format. Raise `ValdbError` if it exceeds the format's limits."""
    chains = model[0]
    if chains.count_atom_sites() > _MAX_PDB_ATOMS or not all(map(_is_pdb_compatible, chains)):
        raise ValdbError(
            "the model exceeds a PDB format limit (99,999 atoms, 1-character chain IDs, "
            "4-character residue names, residue numbers -999 to 9999). "
            "Use an output path that ends in .cif."
        )
    placeholders: dict[str, str] = {}
    if long_names := [name for name in chains.get_all_residue_names() if len(name) == 4]:
        model = model.clone()
        for name in long_names:
            model.rename_residues(name, assign_placeholder_name(name, placeholders))
    text = model.make_pdb_string(gemmi.PdbWriteOptions(cryst1_record=model.cell.is_crystal()))
    for name, placeholder in placeholders.items():
        text = text.replace(f"{placeholder} ", name)
    return text


def _is_pdb_compatible(chain: gemmi.Chain) -> bool:
    return len(chain.name) <= 1 and all(
        len(residue.name) <= 4 and (residue.seqid.num or 0) in _PDB_RESIDUE_NUMBER_RANGE
        for residue in chain
    )


def _add_missing_entities(model: gemmi.Structure) -> None:
    """Add entities for the unnamed chains of `model`, for which gemmi creates none."""
    for span in (span for chain in model[0] if not chain.name for span in chain.subchains()):
        if model.get_entity_of(span) is None:
            entity = gemmi.Entity(span.subchain_id())
            entity.entity_type, entity.subchains = span[0].entity_type, [span.subchain_id()]
            model.entities.append(entity)


def _escape_subchain_names(model: gemmi.Structure) -> None:
    """Escape a leading symbol in the subchain names of `model`.

    gemmi derives them from chain names and writes them unquoted, so "#" would start a comment.
    """

    def escape_name(subchain: str) -> str:
        return re.sub(r"^[\W_]", lambda match: f"x{ord(match[0]):x}", subchain)

    for chain in model[0]:
        for span in chain.subchains():
            if (name := escape_name(span.subchain_id())) != span.subchain_id():
                for residue in span:
                    residue.subchain = name
    for entity in model.entities:
        entity.subchains = list(map(escape_name, entity.subchains))


def _has_sequence_labels(model: gemmi.Structure) -> bool:
    """Return whether every polymer residue number of `model` has a unique `label_seq`."""
    numbers: dict[tuple[str, int | None], tuple[str, str]] = {}
    for chain in model[0]:
        for residue in filter(_is_polymer_residue, chain):
            number = (chain.name, str(residue.seqid))
            label = (residue.subchain, residue.label_seq)
            if residue.label_seq is None or numbers.setdefault(label, number) != number:
                return False
    return True


def _is_polymer_residue(residue: gemmi.Residue) -> bool:
    return residue.entity_type == gemmi.EntityType.Polymer


def _assign_sequence_labels(model: gemmi.Structure) -> None:
    """Set `label_seq` from the declared sequence, or else in file order with numbering gaps."""
    model.assign_label_seq_id()
    if _has_sequence_labels(model):
        return
    model.clear_sequences()
    last_by_subchain: dict[str, tuple[int, gemmi.SeqId]] = {}
    for chain in model[0]:
        for residue in filter(_is_polymer_residue, chain):
            label, previous = last_by_subchain.get(residue.subchain, (1, residue.seqid))
            if residue.seqid != previous:
                step = (residue.seqid.num or 0) - (previous.num or 0)
                label += min(max(step, 1), _MAX_LABEL_GAP)
            residue.label_seq = label
            last_by_subchain[residue.subchain] = (label, residue.seqid)
