"""Loading of the training structures and models, and their assignment to folds by family."""

import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from valdb.errors import ValdbError, prefix_errors
from valdb.formats.reading import read
from valdb.membrane import SOLUBLE, BilayerPlacement, MembraneEmbedding, locate
from valdb.membrane.classification import NO_MEMBRANE
from valdb.qmeanbrane.observations import (
    AssemblyContext,
    Observations,
    build_assembly_context,
    build_observations,
)
from valdb.qmeanbrane.parameters import RotamerLibrary
from valdb.structure.alignment import mask_distinct_sequences
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.confidence import detect_plddt
from valdb.structure.lddt import compute_matched_lddt, map_to_reference_residues
from valdb.structure.structure import (
    Structure,
    get_slot_coordinates,
    replace_atoms,
    select_residues,
)
from valdb.training.sequence_clusters import cluster_sequences
from valdb.training.sources import (
    NATIVE_FILE_STEM,
    ProteinFamily,
    TrainingSources,
    get_qualified_name,
    strip_structure_extension,
)

MIN_CHAIN_RESIDUES = 30  # the paper's limit; for a membrane protein, membrane-associated ones
_MAX_TRAINING_CHAIN_IDENTITY = 0.9


FOLD_COUNT = 4


@dataclass(frozen=True, eq=False)
class TrainingProtein:
    """An experimental structure or a model, in its assembly."""

    name: str  # DIRECTORY/ENTRY or DIRECTORY/TARGET/MODEL
    structure: Structure
    membrane_class: str | None
    placement: BilayerPlacement | None
    chains: dict[str, IntArray]  # rows of each training chain, keyed by sequence
    # A model's values by residue, NaN where unknown; None for an experimental structure.
    lddt: FloatArray | None = None
    reference_xyz: FloatArray | None = None  # (residues, slots, 3)
    plddt: FloatArray | None = None  # also None if the model states none

    @property
    def entry(self) -> str:
        """Return the key of this protein in the fold table: DIRECTORY/ENTRY or DIRECTORY/TARGET."""
        return "/".join(self.name.split("/")[:2])

    def create_generator(self) -> np.random.Generator:
        """Return a generator seeded by `name`, so that decoys do not depend on other inputs."""
        return np.random.default_rng(zlib.crc32(self.name.encode()))

    def select_residues(self, mask: BoolArray) -> "TrainingProtein":
        """Return this protein with only the residues in `mask`."""
        new_rows = np.cumsum(mask) - 1
        chains: dict[str, IntArray] = {
            sequence: new_rows[rows[mask[rows]]] for sequence, rows in self.chains.items()
        }
        lddt, reference_xyz, plddt = (
            None if values is None else values[mask]
            for values in (self.lddt, self.reference_xyz, self.plddt)
        )
        structure = select_residues(self.structure, mask)
        return replace(
            self,
            structure=structure,
            chains=chains,
            lddt=lddt,
            reference_xyz=reference_xyz,
            plddt=plddt,
        )

    def compute_observations(
        self, library: RotamerLibrary, structure: Structure | None = None
    ) -> Observations:
        """Return the observations of `structure` (default: `self.structure`) in this membrane."""
        structure = self.structure if structure is None else structure
        rows = np.arange(len(structure))
        return build_observations(structure, rows, self.membrane_class, self.placement, library)


@dataclass(frozen=True, eq=False)
class TrainingDataset:
    soluble: list[TrainingProtein]
    membrane: list[TrainingProtein]
    others: list[TrainingProtein]  # experimental structures of any quality
    models: list[TrainingProtein]
    family_by_entry: dict[str, ProteinFamily]  # keyed by `TrainingProtein.entry`
    provenance: dict[str, list[str]]  # input names, and skipped inputs with reasons

    @property
    def proteins(self) -> list[TrainingProtein]:
        return [*self.models, *self.soluble, *self.membrane, *self.others]


def read_experimental_structures(
    directory: Path, sources: TrainingSources, skipped: list[str], is_membrane: bool | None
) -> Iterator[TrainingProtein]:
    """Yield the usable structures in `directory`, and append the others to `skipped`.

    `is_membrane` states whether the entries are membrane proteins; None if unknown.
    """
    for path in sources.list_entries(directory):
        structure = read(path)
        with prefix_errors(path):
            declared_class = (
                NO_MEMBRANE
                if is_membrane is False
                else sources.classes.get(strip_structure_extension(path))
            )
            embedding = locate(structure, declared_class).principal
            if embedding.reason or not len(structure):
                skipped.append(f"{get_qualified_name(path)}: {embedding.reason or 'no protein'}")
                continue
            context = build_assembly_context(embedding)
        chain = structure.chain[context.deposited_rows]
        counted_chain = (
            chain[embedding.region[context.scored_rows] != SOLUBLE] if is_membrane else chain
        )
        long_chains = np.flatnonzero(np.bincount(counted_chain) >= MIN_CHAIN_RESIDUES)
        if not len(long_chains):
            skipped.append(f"{get_qualified_name(path)}: no chain with enough residues")
            continue
        distinct_chains = long_chains[
            mask_distinct_sequences(
                [structure.sequences[i] for i in long_chains], _MAX_TRAINING_CHAIN_IDENTITY
            )
        ]
        chains = {
            structure.sequences[index]: context.scored_rows[chain == index]
            for index in distinct_chains
        }
        yield _build_training_protein(
            get_qualified_name(path), context.structure, embedding, chains
        )


def read_target_models(sources: TrainingSources, skipped: list[str]) -> Iterator[TrainingProtein]:
    """Yield each target's models with their lDDT, and append unusable models to `skipped`."""
    for reference, paths in sources.list_targets():
        native, target = read(reference), get_qualified_name(reference.parent)
        declared_class = sources.classes.get(reference.parent.name)
        membrane_class = declared_class or locate(native).membrane_class or NO_MEMBRANE
        for path in paths:
            name, model = f"{target}/{path.name}", read(path)
            try:
                model_lddt = compute_shared_atom_lddt(model, native)
                first_chain = model.chain[np.argmax(np.isfinite(model_lddt))]
                assemblies = locate(model, membrane_class).assemblies
                embedding = next(
                    assembly
                    for assembly in assemblies
                    if first_chain in assembly.oligomer.new_chains
                )
                if embedding.reason:
                    raise ValdbError(embedding.reason)
                context = build_assembly_context(embedding)
            except ValdbError as error:
                skipped.append(f"{name}: {error}")
                continue
            lddt = _map_to_context(model_lddt, context)
            rows: IntArray = np.flatnonzero(np.isfinite(lddt))
            chains = {max(native.sequences, key=len): rows}
            plddt = detect_plddt(model)
            yield replace(
                _build_training_protein(name, context.structure, embedding, chains),
                lddt=lddt,
                reference_xyz=_map_to_context(match_reference_atoms(model, native), context),
                plddt=None if plddt is None else _map_to_context(plddt, context),
            )


def compute_shared_atom_lddt(model: Structure, reference: Structure) -> FloatArray:
    """Return the lDDT of each `model` residue, ignoring atoms that `model` lacks."""
    reference_rows = map_to_reference_residues(model, reference)
    model_rows = np.full(len(reference), -1)
    model_rows[reference_rows[reference_rows >= 0]] = np.flatnonzero(reference_rows >= 0)
    xyz = get_slot_coordinates(reference)
    xyz[model.missing_atoms[model_rows] | (model_rows < 0)[:, None]] = np.nan
    is_shared = np.isfinite(xyz).sum(axis=(1, 2)) > 0
    trimmed = select_residues(replace_atoms(reference, xyz), is_shared)
    return compute_matched_lddt(model, trimmed, model_rows[is_shared]).residues


def load_training_dataset(
    sources: TrainingSources, on_message: Callable[[str], None]
) -> TrainingDataset:
    """Read `sources` and assign folds. Raise `ValdbError` if a required set is empty."""
    skipped: list[str] = []
    on_message("reading the models")
    models = list(read_target_models(sources, skipped))
    on_message("reading the experimental structures")
    soluble = list(
        read_experimental_structures(sources.soluble, sources, skipped, is_membrane=False)
    )
    membrane = list(
        read_experimental_structures(sources.membrane, sources, skipped, is_membrane=True)
    )
    others = [
        protein
        for directory in sources.others
        for protein in read_experimental_structures(directory, sources, skipped, None)
    ]
    for proteins, directory, requirement in (
        (soluble, sources.soluble, f"a chain of {MIN_CHAIN_RESIDUES} residues"),
        (membrane, sources.membrane, f"a chain with {MIN_CHAIN_RESIDUES} residues in a membrane"),
        (models, sources.models[0], f"a model beside TARGET/{NATIVE_FILE_STEM}.pdb"),
    ):
        if not proteins:
            raise ValdbError(f"{directory}: nothing to train on. It needs {requirement}.")
    families = dict(sources.families) or _assign_folds([*models, *membrane, *soluble, *others])
    sets = {"soluble": soluble, "membrane": membrane, "others": others, "models": models}
    provenance = {kind: [protein.name for protein in proteins] for kind, proteins in sets.items()}
    provenance |= {"excluded": sorted(sources.excluded), "skipped": skipped}
    return TrainingDataset(soluble, membrane, others, models, families, provenance)


def match_reference_atoms(model: Structure, reference: Structure) -> FloatArray:
    """Return the (`model` residues, slots, 3) coordinates in `reference`; NaN where it has none."""
    rows = map_to_reference_residues(model, reference)
    return np.where(rows[:, None, None] >= 0, get_slot_coordinates(reference)[rows], np.nan)


def _map_to_context(values: FloatArray, context: AssemblyContext) -> FloatArray:
    """Return the `values` of deposited residues by row of `context`; NaN in a symmetry copy."""
    mapped = np.full((len(context.structure), *values.shape[1:]), np.nan, np.float32)
    mapped[context.scored_rows] = values[context.deposited_rows]
    return mapped


def _build_training_protein(
    name: str, structure: Structure, embedding: MembraneEmbedding, chains: dict[str, IntArray]
) -> TrainingProtein:
    uncached = replace(structure)  # a copy without cached results
    return TrainingProtein(name, uncached, embedding.membrane_class, embedding.placement, chains)


def _assign_folds(proteins: list[TrainingProtein]) -> dict[str, ProteinFamily]:
    """Cluster `proteins` by longest chain at 30% identity; assign folds round-robin by size."""
    clusters = cluster_sequences([max(protein.chains, key=len) for protein in proteins]).tolist()
    rank = {cluster: index for index, (cluster, _) in enumerate(Counter(clusters).most_common())}
    return {
        protein.entry: ProteinFamily(str(cluster), rank[cluster] % FOLD_COUNT)
        for protein, cluster in zip(proteins, clusters, strict=True)
    }
