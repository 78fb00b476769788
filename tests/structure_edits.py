"""Edits of a `Structure`: injected modelling errors, rigid motions, copies and atom filters."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from valdb.stereochemistry.torsions import classify_peptides
from valdb.structure.amino_acids import CA, CB, RESIDUE_ATOMS, C, N
from valdb.structure.assembly import IDENTITY_OPERATOR, build_assembly
from valdb.structure.structure import Assembly, AssemblyGenerator


def rebuild_atomic_model(structure, **changes):
    """Return `replace(structure, **changes)` with an atomic model of exactly its own atoms.

    The new model keeps the links among those atoms. It has no other residues, no minor conformers
    and no unit cell.
    """
    structure = replace(structure, **changes)
    source, source_atoms = structure.atomic_model, structure.model_atoms
    slots = structure.atom_residue, structure.atom_slot
    residues, first_atoms, residue_index = np.unique(
        structure.atom_residue, return_index=True, return_inverse=True
    )
    source_residues = source.residue_index[source_atoms[first_atoms]]
    links = [
        pair
        for link in source.links
        for pair in zip(*(np.flatnonzero(source_atoms == atom) for atom in link), strict=False)
    ]
    model = replace(
        source,
        xyz=np.ascontiguousarray(structure.xyz),
        element=source.element[source_atoms],
        atom_name=source.atom_name[source_atoms],
        altloc=structure.conformer[slots].astype(np.uint8).view("S1"),
        occupancy=structure.occupancy[slots].astype(source.occupancy.dtype),
        b_factor=structure.b_factor[slots],
        residue_index=residue_index.astype(source.residue_index.dtype),
        residue_type=source.residue_type[source_residues],
        residue_name=source.residue_name[source_residues],
        component_name=source.component_name[source_residues],
        chain_name=structure.residue_chain_name[residues],
        number=structure.number[residues],
        insertion=structure.insertion[residues],
        links=np.array(links, int).reshape(-1, 2),
        cell=None,
        space_group=None,
    )
    return replace(structure, atomic_model=model, model_atom_index=structure.atom_index)


def get_atom_index(structure, residue, name):
    return structure.atom_index[residue, RESIDUE_ATOMS[structure.residue_type[residue]].index(name)]


def move_atoms(structure, atom_indices, xyz):
    new_xyz = structure.xyz.copy()
    new_xyz[atom_indices] = xyz
    return rebuild_atomic_model(structure, xyz=new_xyz)


def select_side_chain(structure, residue):
    return (structure.atom_residue == residue) & (structure.atom_slot >= CB)


def rotate_about_bond(structure, atom_indices, start_atom, end_atom, degrees):
    origin, axis = structure.xyz[start_atom], structure.xyz[end_atom] - structure.xyz[start_atom]
    rotation = Rotation.from_rotvec(degrees * axis / np.linalg.norm(axis), degrees=True)
    return move_atoms(
        structure, atom_indices, origin + rotation.apply(structure.xyz[atom_indices] - origin)
    )


def invert_ca_chirality(structure, residue):
    """Return `structure` with the side chain of `residue` reflected in the N-CA-C plane."""
    n, ca, c = structure.xyz[structure.atom_index[residue, [N, CA, C]]]
    normal = np.cross(n - ca, c - ca) / np.linalg.norm(np.cross(n - ca, c - ca))
    atom_indices = select_side_chain(structure, residue)
    xyz = structure.xyz[atom_indices]
    return move_atoms(structure, atom_indices, xyz - 2 * np.outer((xyz - ca) @ normal, normal))


def rotate_chi1(structure, residue, degrees):
    ca, cb = structure.atom_index[residue, [CA, CB]]
    return rotate_about_bond(structure, select_side_chain(structure, residue), ca, cb, degrees)


def set_omega(structure, residue, degrees):
    """Rotate the chain from `residue` onward about the preceding peptide bond, to ω `degrees`."""
    atom_residue = structure.atom_residue
    atom_indices = (atom_residue >= residue) & (
        structure.chain[atom_residue] == structure.chain[residue]
    )
    c, n = structure.atom_index[residue - 1, C], structure.atom_index[residue, N]
    return rotate_about_bond(
        structure, atom_indices, c, n, degrees - classify_peptides(structure).omega[residue]
    )


def move_atom_toward(structure, atom, target, distance):
    """Move `atom` along the line to the atom `target`, to a separation of `distance` Å."""
    offset = structure.xyz[atom] - structure.xyz[target]
    return move_atoms(
        structure, atom, structure.xyz[target] + distance * offset / np.linalg.norm(offset)
    )


def scale_coordinates(structure, factor):
    return rebuild_atomic_model(structure, xyz=structure.xyz * factor)


def apply_random_rigid_motion(structure, seed):
    rng = np.random.default_rng(seed)
    xyz = structure.xyz @ Rotation.random(rng=rng).as_matrix().T + rng.uniform(-200, 200, 3)
    return rebuild_atomic_model(structure, xyz=xyz)


def build_translation_operators(vectors):
    """Return (n, 3, 4) assembly operators that translate by `vectors`."""
    operators = np.tile(IDENTITY_OPERATOR, (len(vectors), 1, 1))
    operators[:, :, 3] = vectors
    return operators


def define_assembly(chains, operators, name="1"):
    return Assembly(name, (AssemblyGenerator(np.array(chains), np.asarray(operators)),))


def build_translated_copies(structure, vectors):
    chains, operators = range(len(structure.chain_names)), build_translation_operators(vectors)
    built = build_assembly(structure, define_assembly(chains, operators))
    return rebuild_atomic_model(built.structure)


def reverse_chain_order(structure):
    chains = reversed(range(len(structure.chain_names)))
    generators = tuple(
        AssemblyGenerator(np.array([chain]), IDENTITY_OPERATOR[None]) for chain in chains
    )
    built = build_assembly(structure, Assembly("reversed", generators))
    return replace(built, structure=rebuild_atomic_model(built.structure))


def filter_atoms(structure, is_selected):
    return rebuild_atomic_model(
        structure,
        xyz=structure.xyz[is_selected],
        atom_residue=structure.atom_residue[is_selected],
        atom_slot=structure.atom_slot[is_selected],
    )
