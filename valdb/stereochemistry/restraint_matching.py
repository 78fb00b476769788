"""Describe which residues of a model each restraint dictionary applies to, or why to none."""

from collections.abc import Iterator, Sequence

import numpy as np

from valdb.formats.restraints import RestraintDictionary, merge_components
from valdb.stereochemistry.templates import NO_TEMPLATE, TemplateMatch, match_templates
from valdb.structure.atomic_model import AtomicModel
from valdb.structure.components import ChemicalComponent

_MAX_LISTED_NAMES = 5


def describe_restraint_mismatches(
    model: AtomicModel, dictionaries: Sequence[RestraintDictionary]
) -> Iterator[str]:
    """Yield a sentence for each of `dictionaries` that `model` does not use, or does not fit."""
    if not dictionaries:
        return
    match = match_templates(model, merge_components(dictionaries).get)
    for dictionary in dictionaries:
        components = list(filter(match.components.__contains__, dictionary.components.values()))
        if not components:
            names = _format_names(list(dictionary.components))
            yield f"{dictionary.file_name} was not used: the model has no residue named {names}."
        for component in components:
            is_misfit = model.component_name == component.name
            is_misfit &= match.component_index == NO_TEMPLATE
            if is_misfit.any():
                yield (
                    f"{dictionary.file_name} does not fit {component.name}, which was not checked: "
                    f"{_describe_misfit(match, component, int(is_misfit.argmax()))}. "
                    "Give the dictionary that the model was refined with."
                )


def _describe_misfit(match: TemplateMatch, component: ChemicalComponent, residue: int) -> str:
    """Return why the residue with index `residue` does not match `component`."""
    atoms = np.flatnonzero((match.model.residue_index == residue) & match.is_heavy)
    names = dict.fromkeys(name.decode(errors="replace") for name in match.model.atom_name[atoms])
    if undefined_names := [name for name in names if name not in component.atom_names]:
        return f"it defines no atom {_format_names(undefined_names)}"
    return "the model repeats an atom name, or bonds the atoms differently"


def _format_names(names: Sequence[str]) -> str:
    omitted_count = len(names) - _MAX_LISTED_NAMES
    suffix = f" or {omitted_count} others" if omitted_count > 0 else ""
    return ", ".join(names[:_MAX_LISTED_NAMES]) + suffix
