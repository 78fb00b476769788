"""Reference results from independent implementations: freesasa, mkdssp and statsmodels."""

import subprocess
import tempfile
from pathlib import Path

import gemmi
import numpy as np

from valdb.structure.amino_acids import ATOM_NAMES, RESIDUE_TYPES


def compute_freesasa_areas(structure):
    """Return each residue's area in Å² with freesasa's defaults (Lee-Richards, ProtOr radii)."""
    import freesasa  # optional: it needs a C compiler to install

    freesasa.setVerbosity(freesasa.silent)
    classifier = freesasa.Classifier()
    radii = np.array(
        [
            [classifier.radius(name.replace("UNK", "ALA"), atom) for atom in atoms.tolist()]
            for name, atoms in zip(RESIDUE_TYPES, ATOM_NAMES, strict=True)
        ]
    )[structure.residue_type[structure.atom_residue], structure.atom_slot]
    result = freesasa.calcCoord(structure.xyz.ravel().tolist(), radii.tolist())
    return np.bincount(structure.atom_residue, [result.atomArea(i) for i in range(len(radii))])


def compute_mkdssp_states(structure):
    """Return mkdssp's one-letter state for each residue of `structure`, or "-" if it has none."""
    model = gemmi.Structure()
    model.add_model(gemmi.Model(1))
    chain = model[0].add_chain("A")
    for index, residue_type in enumerate(structure.residue_type):
        residue = gemmi.Residue()
        residue.name, residue.seqid = (
            RESIDUE_TYPES[residue_type].replace("UNK", "ALA"),
            gemmi.SeqId(index + 1, " "),
        )
        for name, atom_index in zip(
            ATOM_NAMES[residue_type].tolist(), structure.atom_index[index], strict=True
        ):
            if atom_index >= 0:
                atom = gemmi.Atom()
                atom.name, atom.element = name, gemmi.Element(name[0])
                atom.pos = gemmi.Position(*structure.xyz[atom_index])
                residue.add_atom(atom)
        chain.add_residue(residue)
    model.setup_entities()
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model.pdb")
        path.write_text(f"{'HEADER':80}\n" + model.make_pdb_string())
        output = subprocess.check_output(
            ["mkdssp", "--output-format=dssp", path], text=True, stderr=subprocess.DEVNULL
        )
    states = ["-"] * len(structure)
    for line in output.partition("  #  RESIDUE")[2].splitlines()[1:]:
        if line[13] != "!":
            states[int(line[5:10]) - 1] = line[16].replace(" ", "-")
    return "".join(states)


def fit_clustered_poisson(counts, exposure, resolution, cluster, is_later_era):
    """Fit a Poisson GLM with cluster-robust errors. `params[1]` is the log rate ratio of eras."""
    from statsmodels.genmod.families import Poisson
    from statsmodels.genmod.generalized_linear_model import GLM

    design_matrix = np.column_stack([np.ones(len(is_later_era)), is_later_era, resolution])
    groups = np.unique(cluster, return_inverse=True)[1]
    model = GLM(counts, design_matrix, family=Poisson(), exposure=exposure)
    return model.fit(cov_type="cluster", cov_kwds={"groups": groups})
