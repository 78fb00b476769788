"""Build an `AtomicModel` from a parsed file."""

from functools import partial

import numpy as np

from valdb.formats.atom_table import unpack_names
from valdb.formats.component_types import classify_residues, correct_elements
from valdb.formats.covalent_links import find_covalent_links
from valdb.formats.parsing import ParsedFile
from valdb.formats.refinement import parse_refinement_parameters
from valdb.structure.arrays import IntArray, StrArray
from valdb.structure.atomic_model import AtomicModel, UnitCell


def build_atomic_model(
    parsed: ParsedFile, amino_acid_rows: IntArray, standard_names: StrArray
) -> AtomicModel:
    """Return all atoms of `parsed`. The result keeps no reference to gemmi's structure.

    `amino_acid_rows` has one atom of each amino acid of a chain, and `standard_names` their names.
    """
    model, atoms = parsed.model, parsed.atoms
    starts, residue_index = atoms.residue_runs
    names, name_index = atoms.run_names
    residue_name = np.array(names, str).take(name_index)
    components = classify_residues(atoms, residue_name, amino_acid_rows, standard_names)
    has_cell = model.cell.is_crystal()
    return AtomicModel(
        xyz=atoms.xyz,
        element=correct_elements(atoms, components),
        atom_name=atoms.name.view("S8"),
        altloc=atoms.altloc.view("S1"),
        occupancy=atoms.occupancy,
        b_factor=atoms.b_factor,
        residue_index=residue_index,
        residue_type=components.type,
        residue_name=residue_name,
        component_name=components.name,
        chain_name=unpack_names(atoms.chain[starts]),
        number=atoms.number[starts],
        insertion=atoms.get_insertion_codes(starts),
        links=find_covalent_links(model, atoms),
        cell=UnitCell(*model.cell.parameters) if has_cell else None,
        space_group=(model.spacegroup_hm or None) if has_cell else None,
        to_fractional=np.column_stack([model.cell.frac.mat.tolist(), model.cell.frac.vec.tolist()]),
        load_refinement_parameters=partial(parse_refinement_parameters, parsed.content)
        if has_cell
        else None,
        plddt=parsed.plddt,
        names_predictor=parsed.names_predictor,
    )
