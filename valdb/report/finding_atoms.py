"""Resolve the residues, conformers and atom names of findings to atoms of the `AtomicModel`."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from valdb.checks.records import Finding, ResidueId
from valdb.formats.component_dictionary import load_component
from valdb.stereochemistry.templates import NO_TEMPLATE, match_templates
from valdb.structure.arrays import IntArray
from valdb.structure.structure import Structure

ResidueAddress = int | ResidueId
"""The position of an amino acid, or the identifiers of a component."""


class FindingSite(NamedTuple):
    """The residue of a finding, or its partner."""

    residue: ResidueAddress
    altloc: str | None
    atom_name: str | None


def list_finding_sites(finding: Finding) -> list[FindingSite]:
    """Return the first residue of `finding`, then its partner if any; [] for the whole model."""
    names = finding.atoms.split() if finding.atoms else [None]
    sites = (
        (finding.component or finding.first, finding.altloc, names[0]),
        (finding.partner_component or finding.partner, finding.partner_altloc, names[-1]),
    )
    return [FindingSite(residue, *rest) for residue, *rest in sites if residue is not None]


class AtomLocator:
    """Atoms and residues are returned as indices into `structure.atomic_model`."""

    def __init__(self, structure: Structure) -> None:
        self.model = model = structure.atomic_model
        match = match_templates(model, load_component)
        self.is_heavy, self.is_primary = match.is_heavy, match.is_heavy & match.is_primary
        self.element = match.types.element
        self._template_rows = match.template_rows
        self._template_names = [name for entry in match.components for name in entry.atom_names]
        self._starts = np.searchsorted(model.residue_index, np.arange(len(model.number) + 1))
        labels = model.chain_name, model.number, model.insertion, model.residue_name
        self.residue_ids = list(map(ResidueId, *(column.tolist() for column in labels)))
        self._residues: defaultdict[ResidueAddress, list[int]] = defaultdict(list)
        for residue, position in enumerate(structure.model_positions.tolist()):
            self._residues[position if position >= 0 else self.residue_ids[residue]].append(residue)

    def get_residues(self, address: ResidueAddress) -> list[int]:
        """Return the residues at `address`: several if its conformers differ in type."""
        return self._residues.get(address, [])

    def get_atom_names(self, atoms: IntArray) -> list[str]:
        """Return the names that findings use for `atoms`: the CCD's, or else the file's."""
        rows, names = self._template_rows[atoms].tolist(), self.model.atom_name[atoms].tolist()
        return [
            name.decode(errors="replace") if row == NO_TEMPLATE else self._template_names[row]
            for row, name in zip(rows, names, strict=True)
        ]

    def select_conformer(self, site: FindingSite) -> IntArray:
        """Return the heavy atoms of `site`: its conformer, completed from the primary one."""
        conformers = []
        for residue in self.get_residues(site.residue):
            atoms = np.arange(*self._starts[residue : residue + 2])
            atoms = atoms[self.is_heavy[atoms]]
            is_own = self.model.altloc[atoms] == (site.altloc or "").encode()
            names = self.model.atom_name[atoms]
            is_selected = is_own | (self.is_primary[atoms] & ~np.isin(names, names[is_own]))
            conformers.append((is_own.sum(), atoms[is_selected]))
        return max(conformers, key=lambda pair: pair[0], default=(0, np.empty(0, int)))[1]

    def select_named_atoms(self, site: FindingSite) -> IntArray:
        """Return the atom that `site` names, or its entire conformer if it has no such atom."""
        atoms = self.select_conformer(site)
        is_named = [name == site.atom_name for name in self.get_atom_names(atoms)]
        return atoms[is_named] if any(is_named) else atoms
