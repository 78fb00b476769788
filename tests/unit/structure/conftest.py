"""Structures shared by the tests of the surface and of secondary structure."""

import pytest

import valdb


@pytest.fixture(scope="module")
def lysozyme(examples_directory):
    return valdb.read(examples_directory / "1dpx.pdb")


@pytest.fixture(scope="module", params=["examples/1dpx.pdb", "tests/data/barrel_model.pdb"])
def protein(request, examples_directory):
    return valdb.read(examples_directory.parent / request.param)
