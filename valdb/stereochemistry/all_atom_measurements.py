"""The measurements that need every atom of a model, not only its amino acids."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from valdb.formats.component_dictionary import load_component
from valdb.stereochemistry.bond_graph import BondGraph, build_bond_graph
from valdb.stereochemistry.clashes import Clashes, find_clashes
from valdb.stereochemistry.component_geometry import ComponentGeometry, measure_components
from valdb.stereochemistry.flips import Flips, find_flips
from valdb.stereochemistry.hydrogens import add_hydrogens
from valdb.stereochemistry.metal_sites import SolventSites, measure_solvent_sites
from valdb.stereochemistry.nucleic_acids import NucleicBackbone, measure_nucleic_backbone
from valdb.stereochemistry.nucleotide_restraints import get_restraints
from valdb.stereochemistry.spheres import SphereModel
from valdb.stereochemistry.templates import match_templates
from valdb.stereochemistry.topology import has_known_bonds
from valdb.structure.arrays import IntArray
from valdb.structure.atomic_model import ComponentType
from valdb.structure.components import ChemicalComponent
from valdb.structure.structure import Structure
from valdb.structure.symmetry import (
    CellTooSmallError,
    SymmetryContacts,
    find_crystal_symmetry,
    find_symmetry_contacts,
)


@dataclass(frozen=True, eq=False)
class AllAtomMeasurements:
    """Atom and residue indices are those of the `AtomicModel`."""

    graph: BondGraph
    spheres: SphereModel
    clashes: Clashes
    flips: Flips
    geometry: ComponentGeometry  # of the residues and conformers that the amino-acid rules omit
    nucleic_backbone: NucleicBackbone
    symmetry: SymmetryContacts | None  # None without a usable crystal cell
    cell_error: str | None  # why the file's crystal cell is not usable
    solvent: SolventSites

    @property
    def clashing_residues(self) -> IntArray:
        """The residues with a clash, other than an overlap of two waters."""
        model = self.graph.match.model
        residues = model.residue_index[self.clashes.atoms]
        return np.unique(
            residues[(model.residue_type[residues] != ComponentType.WATER).any(axis=1)]
        )


def measure_all_atoms(
    structure: Structure, restraints: Mapping[str, ChemicalComponent]
) -> AllAtomMeasurements:
    """Measure `structure.atomic_model`. `restraints` overrides the CCD's entries by name.

    Raise `CoincidentAtomsError` if many atoms share one position.
    """
    model = structure.atomic_model
    match = match_templates(model, lambda name: restraints.get(name) or load_component(name))
    graph = build_bond_graph(match)
    spheres = add_hydrogens(graph)
    clashes = find_clashes(graph, spheres)
    symmetry, cell_error = None, None
    if group := find_crystal_symmetry(model, structure.metadata.method):
        try:
            symmetry = find_symmetry_contacts(model, group, graph.occupied_atoms, graph.cells)
        except CellTooSmallError as error:
            cell_error = str(error)
    is_modified = np.append(~has_known_bonds(structure), False)[structure.model_positions]
    is_selected = ~np.isin(model.residue_type, (ComponentType.AMINO_ACID, ComponentType.WATER))
    is_minor = (model.altloc != b"") & model.select_type(ComponentType.AMINO_ACID)
    is_minor[structure.model_atoms] = False
    return AllAtomMeasurements(
        graph,
        spheres,
        clashes,
        find_flips(graph, spheres),
        measure_components(graph, is_selected | is_modified, is_minor, get_restraints),
        measure_nucleic_backbone(graph),
        symmetry,
        cell_error,
        measure_solvent_sites(graph, symmetry),
    )
