"""Build a biological assembly from the deposited chains."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from valdb.errors import ValdbError
from valdb.structure.arrays import FloatArray, IntArray
from valdb.structure.structure import Assembly, AssemblyGenerator, Structure

MAX_ASSEMBLY_ATOMS = 10_000_000
IDENTITY_OPERATOR = np.eye(3, 4)


@dataclass(frozen=True, eq=False)
class BuiltAssembly:
    """An assembly's atoms in the file's coordinate frame, and the source of each residue."""

    structure: Structure  # later copies of chain A are named, ...
    source_residue: IntArray  # (built residues,) the deposited residue that each is a copy of
    assembly: Assembly


def make_deposited_assembly(chains: IntArray) -> Assembly:
    """Return an assembly that applies only the identity operator to `chains`."""
    return Assembly("deposited", (AssemblyGenerator(chains, IDENTITY_OPERATOR[None]),))


def count_assembly_atoms(structure: Structure, assembly: Assembly) -> int:
    """Return an upper bound on the atom count of `build_assembly(structure, assembly)`."""
    atom_counts = np.diff(_find_chain_bounds(structure)[1])
    return sum(
        int(atom_counts[generator.chains].sum()) * len(generator.operators)
        for generator in assembly.generators
    )


def select_neighboring_copies(
    structure: Structure, assembly: Assembly, max_distance: float
) -> Assembly:
    """Return `assembly` reduced to each chain's first copy and the copies near those.

    A copy is near if its bounding sphere is within `max_distance` Å of a first copy's.
    """
    chains, operators = map(np.array, zip(*_iter_chain_copies(assembly), strict=True))
    first_copies = np.unique(chains, return_index=True)[1]
    if len(first_copies) == len(chains):
        return assembly
    atoms = np.split(structure.xyz, _find_chain_bounds(structure)[1][1:-1])
    centres = np.array([xyz.mean(axis=0) for xyz in atoms])
    radii = np.array([np.linalg.norm(xyz - xyz.mean(axis=0), axis=1).max() for xyz in atoms])
    copy_centres = (
        np.einsum("nij,nj->ni", operators[:, :, :3], centres[chains]) + operators[:, :, 3]
    )
    is_near = np.zeros(len(chains), bool)
    for copy in first_copies:
        distance = np.linalg.norm(copy_centres - copy_centres[copy], axis=1)
        is_near |= distance < radii[chains] + radii[chains[copy]] + max_distance
    generators = [
        AssemblyGenerator(chains[[copy]], operators[[copy]]) for copy in np.flatnonzero(is_near)
    ]
    return Assembly(assembly.name, tuple(generators))


def check_assembly_size(atom_count: int) -> None:
    """Raise `ValdbError` if `atom_count` exceeds `MAX_ASSEMBLY_ATOMS`."""
    if atom_count > MAX_ASSEMBLY_ATOMS:
        raise ValdbError(
            f"its assemblies would have {atom_count:,} atoms; the limit is {MAX_ASSEMBLY_ATOMS:,}. "
            "Use a file with only the chains of interest."
        )


def build_assembly(structure: Structure, assembly: Assembly) -> BuiltAssembly:
    """Apply the operators of `assembly` to the chains of `structure`."""
    check_assembly_size(count_assembly_atoms(structure, assembly))
    chains, operators = zip(*_iter_chain_copies(assembly), strict=True)
    if chains == tuple(range(len(structure.chain_names))) and np.allclose(
        operators, IDENTITY_OPERATOR
    ):
        return BuiltAssembly(structure, np.arange(len(structure)), assembly)

    residue_bounds, atom_bounds = _find_chain_bounds(structure)
    residues = [np.arange(*residue_bounds[chain : chain + 2]) for chain in chains]
    atoms = [np.arange(*atom_bounds[chain : chain + 2]) for chain in chains]
    xyz = [
        structure.xyz[rows] @ operator[:, :3].T + operator[:, 3]
        for rows, operator in zip(atoms, operators, strict=True)
    ]
    source = np.concatenate(residues)
    atoms_per_residue = np.count_nonzero(structure.atom_index[source] >= 0, axis=1)
    built = Structure(
        xyz=np.concatenate(xyz),
        atom_residue=np.repeat(np.arange(len(source), dtype=np.int32), atoms_per_residue),
        atom_slot=structure.atom_slot[np.concatenate(atoms)],
        residue_type=structure.residue_type[source],
        residue_name=structure.residue_name[source],
        modified=structure.modified[source],
        chain=np.repeat(np.arange(len(chains), dtype=np.int32), list(map(len, residues))),
        number=structure.number[source],
        insertion=structure.insertion[source],
        b_factor=structure.b_factor[source],
        occupancy=structure.occupancy[source],
        conformer=structure.conformer[source],
        model_atom_index=structure.model_atom_index[source],
        atomic_model=structure.atomic_model,
        chain_names=tuple(_generate_copy_names([structure.chain_names[chain] for chain in chains])),
        metadata=structure.metadata,
        name=structure.name,
    )
    return BuiltAssembly(built, source, assembly)


def _iter_chain_copies(assembly: Assembly) -> Iterator[tuple[int, FloatArray]]:
    """Yield each distinct pair of chain index and (3, 4) operator in `assembly`."""
    seen = set()
    for generator in assembly.generators:
        for operator in generator.operators:
            for chain in np.sort(generator.chains).tolist():
                key = (chain, *operator.round(3).ravel().tolist())
                if key not in seen:
                    seen.add(key)
                    yield chain, operator


def _find_chain_bounds(structure: Structure) -> tuple[IntArray, IntArray]:
    """Return the residue offsets and the atom offsets of the chains, each (chains + 1,)."""
    chains = np.arange(len(structure.chain_names) + 1, dtype=structure.chain.dtype)
    residues = np.searchsorted(structure.chain, chains).astype(structure.atom_residue.dtype)
    return residues, np.searchsorted(structure.atom_residue, residues)


def _generate_copy_names(names: list[str]) -> Iterator[str]:
    """Yield `names`, with the suffixes -2, -3, ... on repeated names."""
    copy_counts: dict[str, int] = {}
    for name in names:
        copy_counts[name] = copy_counts.get(name, 0) + 1
        yield name if copy_counts[name] == 1 else f"{name}-{copy_counts[name]}"
