"""Bilayer placement, membrane class (helical, barrel or none) and each residue's region."""

from valdb.membrane.bilayer import CORE, INTERFACE, REGIONS, SOLUBLE, BilayerPlacement
from valdb.membrane.classification import MEMBRANE_CLASSES
from valdb.membrane.location import Membrane, MembraneEmbedding, locate

__all__ = [
    "CORE",
    "INTERFACE",
    "MEMBRANE_CLASSES",
    "REGIONS",
    "SOLUBLE",
    "BilayerPlacement",
    "Membrane",
    "MembraneEmbedding",
    "locate",
]
