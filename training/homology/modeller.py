"""ProMod3's modelling pipeline, with shorter searches so that a model takes seconds."""

import numpy as np
from homology.targets import MAX_LOOP_RESIDUES
from ost import geom, mol, seq
from promod3 import loop, modelling, sidechain

BACKBONE_ATOMS = ("N", "CA", "C", "O")
MAX_LOOP_CANDIDATES = 8  # ProMod3's default is 40
MAX_MINIMIZATION_ROUNDS = 3  # ProMod3's default is up to 12
DEFORMATION_CENTER_COUNT = 12
DEFORMATION_SIGMA = 11.0  # Å


class HomologyModelBuilder:
    """A cache of ProMod3's libraries, which take seconds to load."""

    def __init__(self):
        self.fragments = loop.LoadFragDB()
        self.structures = loop.LoadStructureDB()
        self.torsions = loop.LoadTorsionSamplerCoil()
        self.rotamers = sidechain.LoadBBDepLib()

    def build_model(self, sequence: str, templates: list):
        """Model one chain of `sequence` on each (template chain, alignment) in `templates`."""
        alignments = seq.AlignmentList()
        for chain, pairs in templates:
            alignments.append(_build_ost_alignment(sequence, chain, pairs))
        handle = modelling.BuildRawModel(alignments, aln_preprocessing=False)
        modelling.RemoveTerminalGaps(handle)
        closable_gaps = [gap.Copy() for gap in handle.gaps if gap.length <= MAX_LOOP_RESIDUES]
        handle.gaps = modelling.StructuralGapList()
        for gap in closable_gaps:
            handle.gaps.append(gap)
        modelling.MergeGapsByDistance(handle, 1)
        for clash_limit in (10, -1):
            modelling.FillLoopsByDatabase(
                handle,
                self.fragments,
                self.structures,
                self.torsions,
                max_loops_to_search=MAX_LOOP_CANDIDATES,
                min_loops_required=1,
                max_res_extension=8,
                clash_thresh=clash_limit,
            )
        modelling.ReconstructSidechains(
            handle.model,
            keep_sidechains=True,
            rotamer_library=self.rotamers,
            graph_max_complexity=1_000_000,
        )
        modelling.MinimizeModelEnergy(handle, max_iterations=MAX_MINIMIZATION_ROUNDS)
        return handle.model


def strip_side_chains(residues) -> None:
    for residue in residues:
        editor = residue.handle.entity.EditXCS(mol.BUFFERED_EDIT)
        for atom in residue.handle.atoms:
            if atom.name not in BACKBONE_ATOMS:
                editor.DeleteAtom(atom)


def apply_smooth_deformation(entity, amplitude: float, rng: np.random.Generator) -> None:
    """Move the atoms by a smooth random field with a root mean square of `amplitude` Å."""
    atoms = entity.atoms
    xyz = np.array([tuple(atom.pos) for atom in atoms])
    centers = xyz[rng.choice(len(xyz), DEFORMATION_CENTER_COUNT)]
    squared_distances = ((xyz[:, None] - centers) ** 2).sum(axis=2)
    field = np.exp(-squared_distances / (2 * DEFORMATION_SIGMA**2)) @ rng.normal(
        size=(DEFORMATION_CENTER_COUNT, 3)
    )
    field -= field.mean(axis=0)
    field *= amplitude / np.sqrt((field**2).sum(axis=1).mean())
    editor = entity.EditXCS(mol.BUFFERED_EDIT)
    for atom, position in zip(atoms, xyz + field, strict=True):
        editor.SetAtomPos(atom, geom.Vec3(*position))
    editor.UpdateICS()


def _build_ost_alignment(sequence, chain, pairs):
    template = "".join(residue.one_letter_code for residue in chain.residues)
    target_row = template_row = ""
    i = j = 0
    for next_i, next_j in [*pairs.items(), (len(sequence), len(template))]:
        target_row += sequence[i:next_i] + "-" * (next_j - j) + sequence[next_i : next_i + 1]
        template_row += "-" * (next_i - i) + template[j:next_j] + template[next_j : next_j + 1]
        i, j = next_i + 1, next_j + 1
    alignment = seq.CreateAlignment(
        seq.CreateSequence("target", target_row), seq.CreateSequence("template", template_row)
    )
    alignment.AttachView(1, chain.Select(""))
    return alignment
