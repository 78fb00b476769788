"""Fixtures shared by the unit tests of QMEANBrane and of its training."""

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import valdb
from valdb.membrane import locate
from valdb.qmeanbrane import load_model
from valdb.qmeanbrane.observations import build_observations
from valdb.qmeanbrane.prediction import build_network_inputs
from valdb.qmeanbrane.terms import compute_terms
from valdb.structure.structure import select_residues


@pytest.fixture(scope="module")
def rotamer_library():
    return load_model().parameters.rotamer_library


@pytest.fixture(scope="module")
def complete_lysozyme(examples_directory):
    structure = valdb.read(examples_directory / "1dpx.pdb")
    return select_residues(structure, ~structure.lacks_backbone)


@pytest.fixture(scope="module")
def is_lysozyme_helix(complete_lysozyme):
    return (complete_lysozyme.number >= 20) & (complete_lysozyme.number < 40)


@pytest.fixture(scope="module")
def single_blas_thread():
    """Use one BLAS thread, as the command does. More are much slower on a loaded machine."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="module")
def shipped_parameters():
    return load_model().parameters


@pytest.fixture(scope="module")
def observations(examples_directory, shipped_parameters):
    structure = valdb.read(examples_directory / "membrane_model.pdb")
    rows, placement = np.arange(len(structure)), locate(structure).placement
    return build_observations(
        structure, rows, "helical", placement, shipped_parameters.rotamer_library
    )


@pytest.fixture(scope="module")
def network_inputs(observations, shipped_parameters):
    tables, library = shipped_parameters.potentials, shipped_parameters.rotamer_library
    terms = compute_terms(observations, tables)
    return build_network_inputs(
        observations, terms, shipped_parameters.networks.profile, tables, library, np.zeros(1)
    )
