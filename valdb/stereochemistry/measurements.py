"""Per-residue geometry measurements and outlier masks, and MolProbity's entry-level metrics."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from valdb.stereochemistry.all_atom_measurements import AllAtomMeasurements, measure_all_atoms
from valdb.stereochemistry.backbone import BackboneMeasurements, measure_backbone
from valdb.stereochemistry.bond_graph import MIN_OCCUPANCY
from valdb.stereochemistry.cablam import CABLAM_DISFAVORED_PERCENTILE, CABLAM_OUTLIER_PERCENTILE
from valdb.stereochemistry.cbeta_deviation import CBETA_OUTLIER_DEVIATION
from valdb.stereochemistry.clashes import count_clashes
from valdb.stereochemistry.contour_lookup import lookup_percentiles, mask_borderline
from valdb.stereochemistry.contours import Contours
from valdb.stereochemistry.covalent_geometry import (
    MAX_PLANE_RMS,
    Chirality,
    Magnification,
    RestraintDeviations,
    compute_plane_rms,
    estimate_magnification,
    evaluate_bond_angles,
    evaluate_bond_lengths,
    evaluate_chirality,
)
from valdb.stereochemistry.topology import has_known_bonds, is_isolated_residue
from valdb.stereochemistry.torsions import (
    MIN_FAVORED_PERCENTILE,
    TORSION_CLASSES,
    classify_peptides,
    compute_backbone_torsions,
    compute_side_chain_torsions,
)
from valdb.structure.amino_acids import CB, PRO, UNK
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.atomic_model import ComponentType
from valdb.structure.components import ChemicalComponent
from valdb.structure.geometry import CHI_COUNT
from valdb.structure.neighbors import CoincidentAtomsError
from valdb.structure.structure import Structure

_OUTLIER_FRACTION = np.array([torsion_class.outlier_fraction for torsion_class in TORSION_CLASSES])
_METRIC_DECIMALS = 8  # so that rounding errors do not depend on the model's orientation


@dataclass(frozen=True, eq=False)
class GeometryMeasurements:
    """Arrays are (residues,), and NaN where there is nothing to measure."""

    structure: Structure
    ramachandran: FloatArray  # the fraction of reference residues whose φ and ψ are rarer
    rotamer: FloatArray  # the same for χ
    backbone: BackboneMeasurements
    plane_rms: FloatArray  # Å
    bonds: RestraintDeviations
    angles: RestraintDeviations
    chirality: Chirality
    magnification: Magnification | None
    all_atoms: AllAtomMeasurements | None  # None if atoms are superimposed
    coincident_atoms_message: str | None  # the location of superimposed atoms
    outliers: dict[str, BoolArray]  # by kind
    borderline: dict[str, BoolArray]  # by kind: on either side of a trained outlier contour

    @cached_property
    def min_occupancy(self) -> FloatArray:
        """The lowest effective occupancy among each residue's atoms."""
        structure = self.structure
        occupancy = structure.atomic_model.effective_occupancy[structure.model_atom_index]
        minimum: FloatArray = np.min(occupancy, axis=1, where=structure.atom_index >= 0, initial=1)
        return minimum

    @property
    def is_occupied(self) -> BoolArray:
        """A mask of the residues whose atoms are all occupied enough to have contacts."""
        return self.min_occupancy >= np.float32(MIN_OCCUPANCY)

    @property
    def lacks_rotamer(self) -> BoolArray:
        """A mask of the residues whose side chain is unknown or lacks a χ angle."""
        types = self.structure.residue_type
        is_incomplete: BoolArray = ((CHI_COUNT[types] > 0) | (types == UNK)) & np.isnan(
            self.rotamer
        )
        return is_incomplete

    @cached_property
    def missing_atoms(self) -> IntArray:
        """Each residue's missing atom count, excluding atoms removed by modification or linking."""
        structure = self.structure
        is_missing = structure.missing_atoms & has_known_bonds(structure)[:, None]
        counts: IntArray = is_missing.sum(axis=1, dtype=np.int8)
        if self.all_atoms is not None:
            is_linked = np.isin(structure.model_atom_index[:, CB:], self.all_atoms.graph.links)
            counts -= is_linked.any(axis=1) & is_missing[:, CB:].any(axis=1)
        return counts


def measure_geometry(
    structure: Structure, contours: Contours, restraints: Mapping[str, ChemicalComponent]
) -> GeometryMeasurements:
    """Return all measurements and outlier masks of `structure`.

    `contours` are for its torsions, and `restraints` override the CCD's components by name.
    """
    chirality, peptide, rms = (
        evaluate_chirality(structure),
        classify_peptides(structure),
        compute_plane_rms(structure),
    )
    (bonds, bond_ratios), angles = evaluate_bond_lengths(structure), evaluate_bond_angles(structure)
    main_chain = compute_backbone_torsions(structure, chirality.is_d_amino_acid)
    side_chain = compute_side_chain_torsions(structure, chirality.is_d_amino_acid)
    ramachandran, rotamer = (
        lookup_percentiles(contours, main_chain),
        lookup_percentiles(contours, side_chain),
    )
    backbone = measure_backbone(structure, main_chain, chirality.is_d_amino_acid)
    try:
        all_atoms, coincident_message = measure_all_atoms(structure, restraints), None
    except CoincidentAtomsError as error:
        all_atoms, coincident_message = None, str(error)

    def mask_residues(residues: IntArray) -> BoolArray:
        return np.bincount(residues, minlength=len(structure)) > 0

    clashing_residues = structure.model_positions[all_atoms.clashing_residues if all_atoms else []]
    outliers = {
        "bond angle": mask_residues(angles.residue),
        "bond length": mask_residues(bonds.residue),
        "cablam": backbone.cablam < CABLAM_OUTLIER_PERCENTILE,
        "cbeta deviation": backbone.cbeta_deviation >= CBETA_OUTLIER_DEVIATION,
        "chirality": chirality.is_ca_inverted | chirality.is_cb_inverted,
        "cis peptide": peptide.is_cis & (structure.residue_type != PRO),
        "clash": mask_residues(clashing_residues[clashing_residues >= 0]),
        "planarity": rms > MAX_PLANE_RMS,
        "ramachandran": ramachandran < _OUTLIER_FRACTION[main_chain.torsion_class],
        "rotamer": rotamer < _OUTLIER_FRACTION[side_chain.torsion_class],
        "twisted peptide": peptide.is_twisted,
    }
    borderline = {
        "ramachandran": mask_borderline(contours, main_chain, ramachandran),
        "rotamer": mask_borderline(contours, side_chain, rotamer),
    }
    magnification = estimate_magnification(structure, bond_ratios)
    return GeometryMeasurements(
        structure,
        ramachandran,
        rotamer,
        backbone,
        rms,
        bonds,
        angles,
        chirality,
        magnification,
        all_atoms,
        coincident_message,
        outliers,
        borderline,
    )


class GeometryTotals(NamedTuple):
    """An entry's counts and metrics. A metric is None if there is nothing to evaluate."""

    clash_count: int
    atom_count: int  # with hydrogens and without waters; 0 if clashes could not be evaluated
    protein_clash_count: int  # among the amino acids, in their primary conformers
    protein_atom_count: int
    ramachandran_outliers: int
    ramachandran_favored: int
    ramachandran_evaluated: int
    rotamer_outliers: int
    rotamers_evaluated: int
    bond_outliers: int
    bonds_evaluated: int
    angle_outliers: int
    angles_evaluated: int
    cbeta_outliers: int
    cbeta_evaluated: int
    # The next four are 0 if `BackboneMeasurements.skip_reason` applies.
    cablam_outliers: int = 0
    cablam_disfavored: int = 0  # outliers included
    cablam_evaluated: int = 0
    rama_z_evaluated: int = 0
    rama_z: float | None = None
    rama_z_sd: float | None = None  # its standard error
    bond_rmsd: float | None = None  # Å, over amino acids and standard nucleotides
    angle_rmsd: float | None = None  # degrees

    @property
    def clashscore(self) -> float | None:
        return 1000 * self.clash_count / self.atom_count if self.atom_count else None

    @property
    def protein_clashscore(self) -> float | None:
        count = self.protein_atom_count
        return 1000 * self.protein_clash_count / count if count else None

    @property
    def pct_ramachandran(self) -> float | None:
        return _compute_percentage(self.ramachandran_outliers, self.ramachandran_evaluated)

    @property
    def pct_favoured(self) -> float | None:
        return _compute_percentage(self.ramachandran_favored, self.ramachandran_evaluated)

    @property
    def pct_rotamer(self) -> float | None:
        return _compute_percentage(self.rotamer_outliers, self.rotamers_evaluated)

    @property
    def pct_bond_length(self) -> float | None:
        return _compute_percentage(self.bond_outliers, self.bonds_evaluated)

    @property
    def pct_bond_angle(self) -> float | None:
        return _compute_percentage(self.angle_outliers, self.angles_evaluated)

    @property
    def pct_cablam(self) -> float | None:
        return _compute_percentage(self.cablam_outliers, self.cablam_evaluated)

    @property
    def geometry_score(self) -> float | None:
        """The MolProbity score: the resolution, in Å, at which these metrics would be typical."""
        clashscore, rotamer, favoured = self.clashscore, self.pct_rotamer, self.pct_favoured
        if clashscore is None or rotamer is None or favoured is None:
            return None
        return (
            0.426 * math.log1p(clashscore)
            + 0.33 * math.log1p(max(0, rotamer - 1))
            + 0.25 * math.log1p(max(0, 100 - favoured - 2))
            + 0.5
        )


def _compute_percentage(count: int, total: int) -> float | None:
    return 100 * count / total if total else None


def compute_geometry_totals(measurements: GeometryMeasurements) -> GeometryTotals:
    # A model with few atoms that could clash, such as a trace, must not score well for it.
    structure, backbone = measurements.structure, measurements.backbone
    is_incomplete = (
        structure.lacks_backbone | measurements.lacks_rotamer | is_isolated_residue(structure)
    )
    is_incomplete |= ~measurements.is_occupied
    has_protein = 2 * is_incomplete.sum() < len(is_incomplete)
    model_counts = protein_counts = 0, 0
    if all_atoms := measurements.all_atoms:
        model, clashes, spheres = structure.atomic_model, all_atoms.clashes, all_atoms.spheres
        is_solute = ~model.select_type(ComponentType.WATER)
        atom_count = count_clashes(clashes, spheres, is_solute)[1]
        if has_protein:
            is_protein = np.bincount(structure.model_atoms, minlength=len(model)) > 0
            protein_counts = count_clashes(clashes, spheres, is_protein)
        solute_count = np.count_nonzero(is_solute & all_atoms.graph.match.is_heavy)
        has_hydrogens = 4 * np.count_nonzero(spheres.hydrogen_count) > solute_count
        if has_protein or (has_hydrogens and 2 * len(structure.xyz) < solute_count):
            model_counts = int(clashes.is_counted.sum()), atom_count
    counts = (
        *model_counts,
        *protein_counts,
        measurements.outliers["ramachandran"].sum(),
        (measurements.ramachandran >= MIN_FAVORED_PERCENTILE).sum(),
        np.isfinite(measurements.ramachandran).sum(),
        measurements.outliers["rotamer"].sum(),
        np.isfinite(measurements.rotamer).sum(),
        len(measurements.bonds.residue),
        measurements.bonds.evaluated_count,
        len(measurements.angles.residue),
        measurements.angles.evaluated_count,
        measurements.outliers["cbeta deviation"].sum(),
        np.isfinite(backbone.cbeta_deviation).sum(),
    )
    bond_rmsd, angle_rmsd = _compute_restraint_rmsds(measurements)
    totals = GeometryTotals(*map(int, counts))._replace(bond_rmsd=bond_rmsd, angle_rmsd=angle_rmsd)
    if (rama_z := backbone.rama_z) is None:
        return totals
    return totals._replace(
        cablam_outliers=int(measurements.outliers["cablam"].sum()),
        cablam_disfavored=int((backbone.cablam < CABLAM_DISFAVORED_PERCENTILE).sum()),
        cablam_evaluated=int(np.isfinite(backbone.cablam).sum()),
        rama_z_evaluated=int(np.isfinite(backbone.rama_scores).sum()),
        rama_z=round(rama_z.value, _METRIC_DECIMALS),
        rama_z_sd=round(rama_z.standard_error, _METRIC_DECIMALS),
    )


def _compute_restraint_rmsds(measurements: GeometryMeasurements) -> list[float | None]:
    """Return the RMS deviation of the polymers' bonds (Å), and that of their angles (degrees)."""
    amino_acids = measurements.bonds, measurements.angles
    sums = np.array([(part.squared_sum, part.evaluated_count) for part in amino_acids])
    if all_atoms := measurements.all_atoms:
        sums += all_atoms.geometry.nucleotide_sums + all_atoms.nucleic_backbone.link_sums
    return [
        round(math.sqrt(total / count), _METRIC_DECIMALS) if count else None
        for total, count in sums.tolist()
    ]
