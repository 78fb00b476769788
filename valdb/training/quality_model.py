"""The training pipeline: potentials, then the linear models and the network."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from valdb.errors import ValdbError
from valdb.membrane import SOLUBLE
from valdb.qmeanbrane.dimensions import AMINO_ACID_COUNT, ENVIRONMENTS, TERM_NAMES
from valdb.qmeanbrane.network import NetworkInputs
from valdb.qmeanbrane.observations import Observations
from valdb.qmeanbrane.parameters import (
    InterfaceWeights,
    NetworkWeights,
    Potentials,
    ProfileWeights,
    QualityModel,
    QualityParameters,
    RotamerLibrary,
    TrainedNetworks,
    load_model,
    write_parameters,
)
from valdb.qmeanbrane.prediction import (
    build_network_inputs,
    compute_term_bits,
    smooth_published_terms,
    smooth_terms_multiscale,
)
from valdb.qmeanbrane.terms import compute_terms
from valdb.runtime.output import create_new_file, open_output
from valdb.structure.arrays import FloatArray, IntArray
from valdb.training import potentials
from valdb.training.batches import WeightedSamples
from valdb.training.dataset import TrainingDataset, TrainingProtein, load_training_dataset
from valdb.training.docking import sample_dimers
from valdb.training.network import add_initial_predictions, fit_network
from valdb.training.potentials import fit_potentials
from valdb.training.rotamer_library import fit_rotamer_library
from valdb.training.samples import (
    InputBuilder,
    TrainingSample,
    build_docking_sample,
    build_helix_decoy,
    build_training_sample,
)
from valdb.training.site_models import SiteDataset, SiteExamples, collect_site_examples, fit_profile
from valdb.training.small_models import (
    collect_interface_examples,
    fit_interface_model,
    fit_plddt_model,
)
from valdb.training.sources import TrainingSources

# Weight, in residues, of the pooled prior that regularizes rare types such as Cys in barrels.
_PRIOR_RESIDUE_COUNT = 300.0
_RIDGE_PENALTY = 1e-6


SEED = 2014
DECOYS_PER_MODEL, DECOYS_PER_SOLUBLE_ENTRY, DECOYS_PER_OTHER_ENTRY = 1, 2, 3
DIMERS_PER_PROTEIN, DECOYS_PER_DIMER = 3, 2
MAX_NETWORK_DIMER_RESIDUES = 600
_HELIX_DECOY_STRIDE = 4  # one soluble entry in this many is also built as a straight helix
_SOLUBLE_RESIDUE_WEIGHT = 0.5  # relative to a membrane residue, in the linear models


class FoldStatistics(NamedTuple):
    """The parameters that are fitted to experimental structures only."""

    potentials: Potentials
    profile: ProfileWeights | None


StatisticsByHeldOutFold = dict[int | None, FoldStatistics]
"""Statistics keyed by held-out fold; the key None has those of all folds."""


def fit_linear_weights(
    smoothed: FloatArray,
    environment: IntArray,
    residue_type: IntArray,
    lddt: FloatArray,
    weight: FloatArray,
    environment_count: int,
) -> FloatArray:
    """Return least-squares weights: (environments, amino acids, term subsets, columns + 1).

    Only residues with `lddt` and all terms are used.
    """
    rows = np.column_stack([smoothed, np.ones(len(lddt)), lddt])
    is_usable = np.isfinite(rows).all(axis=1)
    moments = np.zeros((environment_count, AMINO_ACID_COUNT, rows.shape[1], rows.shape[1]))
    for cell in np.ndindex(moments.shape[:2]):
        members = np.flatnonzero(is_usable & (environment == cell[0]) & (residue_type == cell[1]))
        moments[cell] = rows[members].T @ (rows[members] * weight[members, None])
    by_environment = moments.sum(axis=1, keepdims=True) + _normalize_moments(
        moments.sum(axis=(0, 1))
    )
    moments += _PRIOR_RESIDUE_COUNT * _normalize_moments(by_environment)

    bits = compute_term_bits(smoothed.shape[1])
    weights = np.zeros((*moments.shape[:2], 2 ** len(TERM_NAMES), len(bits) + 1), np.float32)
    for subset in range(weights.shape[2]):
        columns = np.append(np.flatnonzero(subset & bits), len(bits))
        normal = moments[..., columns[:, None], columns] + _RIDGE_PENALTY * np.eye(len(columns))
        weights[:, :, subset, columns] = np.linalg.solve(normal, moments[..., columns, -1:])[..., 0]
    return weights


def fit_quality_parameters(
    dataset: TrainingDataset, linear_only: bool, on_message: Callable[[str], None]
) -> QualityParameters:
    """Fit all parameters to `dataset`; `linear_only` omits the profile and the network.

    The potentials and the profile overrate models of proteins in their training set. The linear
    models and the network are therefore fitted to terms computed with each protein's fold held out.
    """
    on_message("fitting the potentials")
    library = fit_rotamer_library([protein.structure for protein in dataset.soluble])
    fold_statistics = fit_fold_statistics(dataset, library, linear_only)
    on_message("fitting the linear models")
    weights = fit_linear_models(dataset, library, fold_statistics)
    tables, profile = fold_statistics[None]
    if profile is None:
        return QualityParameters(tables, library, *weights, None)
    dimers = _sample_all_dimers(dataset)
    interface = fit_interface_model_to_dimers(dataset, dimers, library, fold_statistics, on_message)
    on_message("generating decoys and fitting the network")
    samples = build_training_samples(dataset, dimers, library, fold_statistics)
    network = fit_network_to_samples(dataset, samples, None)
    networks = TrainedNetworks(profile, network, interface, fit_plddt_model(network, samples, SEED))
    return QualityParameters(tables, library, *weights, networks)


def continue_training(
    dataset: TrainingDataset,
    initial: QualityParameters,
    keep_network: bool,
    on_message: Callable[[str], None],
) -> QualityParameters:
    """Return `initial` with new interface and pLDDT models, and its network trained further.

    All else stays as it is, and with `keep_network` so does the network.
    """
    assert initial.networks is not None
    library, (profile, network, *_) = initial.rotamer_library, initial.networks
    statistics: StatisticsByHeldOutFold = defaultdict(
        lambda: FoldStatistics(initial.potentials, profile)
    )
    dimers = _sample_all_dimers(dataset)
    interface = fit_interface_model_to_dimers(dataset, dimers, library, statistics, on_message)
    if keep_network:
        on_message("fitting the pLDDT model")
        build_inputs = partial(_build_half_precision_inputs, library, statistics[None])
        samples = [
            build_training_sample(model, False, 0, library, build_inputs)
            for model in dataset.models
            if model.plddt is not None
        ]
    else:
        on_message("generating decoys and fitting the network")
        samples = [
            add_initial_predictions(sample, network)
            for sample in build_training_samples(dataset, dimers, library, statistics)
        ]
        network = fit_network_to_samples(dataset, samples, network)
    plddt = fit_plddt_model(network, samples, SEED)
    return initial._replace(networks=TrainedNetworks(profile, network, interface, plddt))


def fit_interface_model_to_dimers(
    dataset: TrainingDataset,
    dimers: Sequence[TrainingProtein],
    library: RotamerLibrary,
    fold_statistics: StatisticsByHeldOutFold,
    on_message: Callable[[str], None],
) -> InterfaceWeights | None:
    on_message(f"fitting the interface model to {len(dimers)} dimers")
    examples = [
        collect_interface_examples(
            dimer, library, fold_statistics[dataset.family_by_entry[dimer.entry].fold].potentials
        )
        for dimer in dimers
    ]
    return fit_interface_model(examples, SEED)


def fit_fold_statistics(
    dataset: TrainingDataset, library: RotamerLibrary, linear_only: bool
) -> StatisticsByHeldOutFold:
    """Fit the potentials and the profile with each fold held out, and on all folds."""
    folds = sorted({family.fold for family in dataset.family_by_entry.values()})
    counts = {fold: potentials.allocate_counts() for fold in folds}
    sites: dict[int, list[SiteExamples]] = {fold: [] for fold in folds}
    for proteins in (dataset.soluble, dataset.membrane):
        family_sizes = Counter(dataset.family_by_entry[protein.entry] for protein in proteins)
        for protein in proteins:
            family = dataset.family_by_entry[protein.entry]
            observations = protein.compute_observations(library)
            rows = np.concatenate(list(protein.chains.values()))
            weight = (
                np.bincount(rows, minlength=len(observations.structure)) * observations.is_complete
            )
            potentials.accumulate_counts(
                counts[family.fold], observations, weight / family_sizes[family]
            )
            sites[family.fold].append(
                collect_site_examples(observations, rows, family_sizes[family])
            )

    def fit_without_fold(held_out: int | None) -> FoldStatistics:
        included = [fold for fold in folds if fold != held_out]
        chains = [chain for fold in included for chain in sites[fold] if len(chain.weight)]
        if not chains:
            raise ValdbError(
                "too few experimental structures: all are relatives of the models' targets, "
                "or have no complete residue. Add unrelated ones."
            )
        site_dataset = SiteDataset(chains)
        tables = fit_potentials(
            potentials.sum_counts([counts[fold] for fold in included]), site_dataset, SEED
        )
        return FoldStatistics(tables, None if linear_only else fit_profile(site_dataset, SEED))

    return {fold: fit_without_fold(fold) for fold in (*folds, None)}


def fit_linear_models(
    dataset: TrainingDataset, library: RotamerLibrary, fold_statistics: StatisticsByHeldOutFold
) -> tuple[FloatArray, FloatArray]:
    """Return the weights of the `linear` model and of the `paper` model."""
    family_sizes = Counter(dataset.family_by_entry[model.entry] for model in dataset.models)
    rows = []
    for model in dataset.models:
        family = dataset.family_by_entry[model.entry]
        observations = model.compute_observations(library)
        terms = compute_terms(observations, fold_statistics[family.fold].potentials)
        environment = observations.environment
        weight = (
            np.where(environment == SOLUBLE, _SOLUBLE_RESIDUE_WEIGHT, 1)
            / family_sizes[family] ** 0.5
        )
        smoothed = (
            smooth_terms_multiscale(observations, terms),
            smooth_published_terms(observations, terms),
        )
        rows.append(
            (*smoothed, environment, observations.structure.residue_type, model.lddt, weight)
        )
    multiscale, published, environment, *columns = map(np.concatenate, zip(*rows, strict=True))
    types, lddt, weight = columns
    return (
        fit_linear_weights(multiscale, environment, types, lddt, weight, len(ENVIRONMENTS)),
        fit_linear_weights(published, 0 * environment, types, lddt, weight, 1),
    )


def build_training_samples(
    dataset: TrainingDataset,
    dimers: Sequence[TrainingProtein],
    library: RotamerLibrary,
    fold_statistics: StatisticsByHeldOutFold,
) -> list[TrainingSample]:
    """Return samples of all proteins and of small soluble `dimers`, each with its fold held out."""

    def get_input_builder(protein: TrainingProtein) -> InputBuilder:
        statistics = fold_statistics[dataset.family_by_entry[protein.entry].fold]
        return partial(_build_half_precision_inputs, library, statistics)

    decoy_counts = dict.fromkeys(dataset.soluble, DECOYS_PER_SOLUBLE_ENTRY)
    decoy_counts |= dict.fromkeys(dataset.models, DECOYS_PER_MODEL)
    high_quality = {*dataset.soluble, *dataset.membrane}
    samples = {
        protein: build_training_sample(
            protein,
            protein in high_quality,
            decoy_counts.get(protein, DECOYS_PER_OTHER_ENTRY),
            library,
            get_input_builder(protein),
        )
        for protein in dataset.proteins
    }
    for protein in dataset.soluble[::_HELIX_DECOY_STRIDE]:
        decoy = build_helix_decoy(protein, library, get_input_builder(protein))
        samples[protein].decoys.append(decoy)
    # lDDT ignores the bilayer, so a chain that is moved out of it would teach a wrong score.
    docking_samples = [
        build_docking_sample(dimer, DECOYS_PER_DIMER, library, get_input_builder(dimer))
        for dimer in dimers
        if dimer.placement is None and len(dimer.structure) <= MAX_NETWORK_DIMER_RESIDUES
    ]
    return [*samples.values(), *docking_samples]


def fit_network_to_samples(
    dataset: TrainingDataset, samples: Sequence[TrainingSample], initial: NetworkWeights | None
) -> NetworkWeights:
    models = [
        sample for sample in samples if sample.lddt is not None and np.isfinite(sample.lddt).any()
    ]
    entries = [sample for sample in samples if sample.lddt is None]
    return fit_network(
        _assign_sampling_weights(dataset, models),
        _assign_sampling_weights(dataset, entries),
        initial,
        SEED,
    )


def train_quality_model(
    sources: TrainingSources,
    output: Path,
    linear_only: bool,
    on_message: Callable[[str], None],
    *,
    replace: bool,
    force: bool = False,
    initial: QualityModel | None = None,
    keep_network: bool = False,
) -> str:
    """Train on `sources`, write parameters and provenance to `output`; return the model name.

    `initial` and `keep_network` are as in `continue_training`.
    """
    # Open the output before training, so that an invalid path fails immediately.
    replacement = open_output(output, ["npz"], compress=False, force=force)
    with replacement if replace or force else create_new_file(output) as file:
        dataset = load_training_dataset(sources, on_message)
        for skipped in dataset.provenance["skipped"]:
            on_message(f"skipped {skipped}")
        sizes = (len(dataset.provenance[kind]) for kind in ("soluble", "membrane", "models"))
        on_message(
            "fitting on {} soluble entries, {} membrane entries and {} models".format(*sizes)
        )
        record: dict[str, Any] = dict(dataset.provenance)
        if initial is None:
            parameters = fit_quality_parameters(dataset, linear_only, on_message)
        else:
            parameters = continue_training(dataset, initial.parameters, keep_network, on_message)
            record["initial"] = initial.record
        write_parameters(parameters, record, file)
    return load_model(output).name


def _sample_all_dimers(dataset: TrainingDataset) -> list[TrainingProtein]:
    return [
        dimer
        for protein in dataset.proteins
        for dimer in sample_dimers(protein, DIMERS_PER_PROTEIN)
    ]


def _normalize_moments(moments: FloatArray) -> FloatArray:
    return moments / moments[..., -2:-1, -2:-1]


def _build_half_precision_inputs(
    library: RotamerLibrary,
    statistics: FoldStatistics,
    observations: Observations,
    docking_penalties: FloatArray,
) -> NetworkInputs:
    tables, profile = statistics
    assert profile is not None
    inputs = build_network_inputs(
        observations,
        compute_terms(observations, tables),
        profile,
        tables,
        library,
        docking_penalties,
    )
    return inputs._replace(
        features=inputs.features.astype(np.float16),
        geometry_penalties=inputs.geometry_penalties.astype(np.float16),
    )


def _assign_sampling_weights(
    dataset: TrainingDataset, samples: Sequence[TrainingSample]
) -> WeightedSamples:
    """Weight `samples`: a family of n counts as √n in its directory, and a directory of n as √n."""
    entries = [sample.name.split("/")[:2] for sample in samples]
    groups = [(entry[0], dataset.family_by_entry["/".join(entry)]) for entry in entries]
    sizes, totals = Counter(groups), defaultdict[str, float](float)
    for (directory, _), count in sizes.items():
        totals[directory] += count**0.5
    weights = np.array([(sizes[group] * totals[group[0]]) ** -0.5 for group in groups])
    return WeightedSamples(samples, weights / weights.sum())
