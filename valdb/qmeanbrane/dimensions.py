"""Dimensions of the trained tables: environments, atom types, bins and network layers."""

import numpy as np

from valdb.structure.amino_acids import HAS_ATOM, RESIDUE_TYPES, SLOT_COUNT, SWAPPED_SLOT, UNK

ENVIRONMENTS = ("soluble", "helical interface", "helical core", "barrel interface", "barrel core")
TERM_NAMES = ("all_atom", "cbeta", "solvation", "torsion", "exposure")
AMINO_ACID_COUNT = UNK  # the types before it are the standard twenty

_canonical_slot = np.minimum(SWAPPED_SLOT, np.arange(SLOT_COUNT))
_is_canonical_atom = HAS_ATOM & (_canonical_slot == np.arange(SLOT_COUNT))
_is_canonical_atom[UNK] = False
ATOM_TYPE_COUNT = int(_is_canonical_atom.sum())
ATOM_TYPE = np.take_along_axis(
    np.cumsum(_is_canonical_atom).reshape(len(RESIDUE_TYPES), SLOT_COUNT) - 1,
    _canonical_slot,
    axis=1,
).astype(np.int32)
"""(types, slots): the chemically distinct heavy atoms of the standard amino acids."""

# The starting values of QMEAN's documentation.
MIN_SEQUENCE_SEPARATION = 4
DISTANCE_BIN_WIDTH = 0.5  # Å
ALL_ATOM_BINS = 20  # to 10 Å
CBETA_BINS = 24  # to 12 Å
NEIGHBOR_COUNT_BINS = 33  # 0 to 32 atoms within contacts.CROWDING_RADIUS
ANGLE_BINS = 18  # of 20°

TORSION_GROUP_COUNTS = (4, 12, 4)  # of amino acids: the one before, the residue, the one after
CONFORMATION_BINS = 36  # of 10°, for the densities of φ/ψ and of χ1/χ2

SMOOTHING_SCALE_COUNT = 3  # spatial, sequence and whole-chain

PAIR_SCORE_UNIT = 1 / 32  # pair scores are stored as int8 multiples of this unit
MAX_POTENTIAL_SCORE = 127 * PAIR_SCORE_UNIT  # absolute limit of a histogram-based score

SITE_PROBE_COUNT = 32
SITE_INPUT_COUNT = 281
SOLVATION_INPUT_COUNT = 265  # the leading site inputs, without the backbone torsions
CHI1_WELL_COUNT = 3
ROTAMER_TYPE_COUNT = CHI1_WELL_COUNT * AMINO_ACID_COUNT
PROFILE_WIDTH = 128

MAX_ROTAMERS = 24  # per amino acid, in the library used to model missing atoms
EMPTY_ROTAMER_COST = 99.0  # marks an unused entry of the rotamer library

NETWORK_INPUT_COUNT = 93
GEOMETRY_PENALTY_COUNT = 20
NEIGHBOR_COUNT = 20
EDGE_INPUT_COUNT = 32
NETWORK_WIDTH = 64
NETWORK_BLOCK_COUNT = 4

INTERFACE_INPUT_COUNT = 52
INTERFACE_WIDTH = 32
PLDDT_INPUT_COUNT = 8
