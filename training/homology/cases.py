"""One modelling case: a target on a template, aligned by structure, by sequence and with shifts.

A repeated pair of target and template produces only new shifts, so no model is built twice.
"""

import string
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from homology import alignments
from homology.modeller import apply_smooth_deformation, strip_side_chains
from homology.targets import TargetChain, get_sequence, read_protein
from ost import io, mol

COLUMNS = [
    "target", "class", "file", "method", "family", "template", "template_family", "identity",
    "parent", "shift", "shift_first", "shift_last",
]  # fmt: skip
# Above this identity, copying the template's side chains would leak the native conformation.
MAX_SIDE_CHAIN_COPY_IDENTITY = 0.9
DEFORMATION_AMPLITUDE_RANGE = (0.4, 2.2)  # Å, as between homologues of high and of low identity
REMODELED_LOOP_COUNT = 3
ALIGNMENT_AGREEMENT_RANGE = (0.3, 0.95)  # outside, a sequence alignment is invalid or redundant
SHIFT_SIZES = {"helical": [1, 2, 3, 4], "barrel": [1, 2, 2, 3, 4], "none": [1, 1, 2, 3, 4]}
MISALIGNED_FRACTION_RANGE = (0.15, 0.7)  # of the spans, in a model with many shifts
SPAN_MARGIN_RESIDUES = 1  # residues beyond the helix or strand that move with it


@dataclass(frozen=True)
class ModelingCase:
    label: str
    target: TargetChain
    template: TargetChain
    first_label: str  # of the first case with this target and template
    rng: np.random.Generator


def build_case(modeller, case: ModelingCase, output_directory: Path) -> list[dict]:
    """Write the models of `case` and its native to `output_directory`; return the TSV rows."""
    target, template, rng = case.target, case.template, case.rng
    is_oligomer = target.can_model_as_oligomer and len(template.copies) == len(target.copies)
    copy_count = len(target.copies) if is_oligomer else 1
    directory = output_directory / f"{target.entry}_{''.join(target.copies[:copy_count])}"
    directory.mkdir(exist_ok=True)
    _write_native(target, copy_count, directory / "native.pdb")

    pairs = alignments.align_by_structure(target, template)[1]
    identity = np.mean([target.sequence[i] == template.sequence[j] for i, j in pairs.items()])
    selection = _select_chains(read_protein(template.path), template.copies[:copy_count])
    entity = mol.CreateEntityFromView(selection, False)
    if identity > MAX_SIDE_CHAIN_COPY_IDENTITY:
        retained_fraction = rng.uniform(0.2, 0.9)
        strip_side_chains(
            residue for residue in entity.residues if rng.random() > retained_fraction
        )
    if template is target:
        apply_smooth_deformation(entity, rng.uniform(*DEFORMATION_AMPLITUDE_RANGE), rng)
        pairs = _remove_random_loops(target, pairs, rng)

    sequence = _build_padded_sequence(target)
    common_columns = {
        "target": directory.name,
        "class": target.membrane_class,
        "family": target.family,
        "template": f"{template.entry}_{template.copies[0]}",
        "template_family": template.family,
        "identity": f"{identity:.2f}",
    }
    rows = []

    def save_model(model, method, **columns):
        name = f"{case.label}_{method}.pdb"
        io.SavePDB(model, str(directory / name))
        rows.append(common_columns | {"file": name, "method": method} | columns)
        return name

    def map_to_template_chains(pairs):
        return [
            (chain, _map_alignment_to_copy(pairs, target, template, chain))
            for chain in entity.chains
        ]

    templates = map_to_template_chains(pairs)
    parent = f"{case.first_label}_structure.pdb"
    is_repeat = case.label != case.first_label and (directory / parent).exists()
    if is_repeat:
        model = io.LoadPDB(str(directory / parent))
    else:
        model = modeller.build_model(sequence, templates)
        parent = save_model(model, "bent" if template is target else "structure")
        sequence_pairs = alignments.align_by_sequence(target.sequence, template.sequence)
        agreement = len(sequence_pairs.items() & pairs.items()) / len(pairs)
        if (
            template is not target
            and ALIGNMENT_AGREEMENT_RANGE[0] < agreement < ALIGNMENT_AGREEMENT_RANGE[1]
        ):
            save_model(
                modeller.build_model(sequence, map_to_template_chains(sequence_pairs)), "sequence"
            )

    shifts = _sample_shifts(target, model, rng)
    if shifts:
        span, shift = shifts[0]
        shifted_model = _build_shifted_model(modeller, sequence, model, templates, shifts[:1])
        save_model(
            shifted_model,
            "shift",
            parent=parent,
            shift=shift,
            shift_first=span[0] + 1,
            shift_last=span.stop,
        )
    if is_repeat and len(shifts) > 2:
        shift_count = max(round(rng.uniform(*MISALIGNED_FRACTION_RANGE) * len(shifts)), 2)
        misaligned = _build_shifted_model(
            modeller, sequence, model, templates, shifts[-shift_count:]
        )
        save_model(misaligned, "shifts", parent=parent)
    return rows


def _sample_shifts(target, model, rng):
    """Return (span, random shift) for each span present in `model`, in random order."""
    modelled_positions = {residue.number.num - 1 for residue in model.chains[0].residues}
    spans = [range(target.numbers[span[0]] - 1, target.numbers[span[-1]]) for span in target.spans]
    spans = [
        spans[i] for i in rng.permutation(len(spans)) if modelled_positions.issuperset(spans[i])
    ]
    sizes = SHIFT_SIZES[target.membrane_class]
    return [(span, int(rng.choice(sizes) * rng.choice([-1, 1]))) for span in spans]


def _build_shifted_model(modeller, sequence, model, templates, shifts):
    """Rebuild `model` with `shifts` applied, retaining other loops and repacking side chains."""
    padded_shifts = {
        range(
            max(span.start - SPAN_MARGIN_RESIDUES, 0),
            min(span.stop + SPAN_MARGIN_RESIDUES, len(sequence)),
        ): shift
        for span, shift in shifts
    }
    shifted_templates = []
    model_copy = model.Copy()  # keep a reference: it owns the chains
    for chain, (template, pairs) in zip(model_copy.chains, templates, strict=True):
        residues = template.residues
        conserved = {i for i, j in pairs.items() if residues[j].one_letter_code == sequence[i]}
        strip_side_chains(
            residue for residue in chain.residues if residue.number.num - 1 not in conserved
        )
        index = {residue.number.num - 1: j for j, residue in enumerate(chain.residues)}
        shifted_pairs = alignments.build_shifted_alignment(list(index), padded_shifts)
        shifted_templates.append((chain, {i: index[j] for i, j in shifted_pairs.items()}))
    return modeller.build_model(sequence, shifted_templates)


def _remove_random_loops(target, pairs, rng):
    """Unalign the middle of a few loops, as insertions and deletions in a homologue would."""
    spans = target.spans
    loop_centers = [
        (previous_span.stop + next_span.start) // 2 for previous_span, next_span in pairwise(spans)
    ]
    selection = rng.permutation(loop_centers)[:REMODELED_LOOP_COUNT]
    return {i: j for i, j in pairs.items() if all(abs(i - center) > 2 for center in selection)}


def _map_alignment_to_copy(pairs, target, template, chain):
    """Map `pairs` to the numbering of `target` and to `chain`, which may lack residues."""
    position_map = alignments.align_by_sequence(template.sequence, get_sequence(chain))
    return {
        int(target.numbers[i]) - 1: position_map[j] for i, j in pairs.items() if j in position_map
    }


def _build_padded_sequence(target):
    letters = np.full(target.numbers[-1], "G")
    letters[target.numbers - 1] = list(target.sequence)
    return "".join(letters)


def _select_chains(entity, names):
    return entity.Select("cname=" + ",".join(mol.QueryQuoteName(name) for name in names))


def _write_native(target, copy_count, path):
    """Write the chains of `target` to `path`, named and numbered as in its models."""
    protein = read_protein(target.path)
    native = mol.CreateEntity()
    editor = native.EditXCS(mol.BUFFERED_EDIT)
    for name, new_name in zip(target.copies[:copy_count], string.ascii_uppercase, strict=False):
        source = protein.FindChain(name)
        residues = source.residues
        chain = editor.InsertChain(new_name)
        for i, j in alignments.align_by_sequence(target.sequence, get_sequence(source)).items():
            residue = editor.AppendResidue(chain, residues[j].name, int(target.numbers[i]))
            for atom in residues[j].atoms:
                editor.InsertAtom(residue, atom.name, atom.pos, atom.element)
    editor.UpdateICS()
    io.SavePDB(native, str(path))
