"""Amino acid tables: types, heavy atoms, name aliases, atom chemistry and equivalent atoms.

Atom tables are indexed by (residue type, slot).
"""

import numpy as np

from valdb.structure.arrays import BoolArray

# fmt: off
SIDE_CHAIN_ATOMS = {
    "ALA": "CB",
    "ARG": "CB CG CD NE CZ NH1 NH2",
    "ASN": "CB CG OD1 ND2",
    "ASP": "CB CG OD1 OD2",
    "CYS": "CB SG",
    "GLN": "CB CG CD OE1 NE2",
    "GLU": "CB CG CD OE1 OE2",
    "GLY": "",
    "HIS": "CB CG ND1 CD2 CE1 NE2",
    "ILE": "CB CG1 CG2 CD1",
    "LEU": "CB CG CD1 CD2",
    "LYS": "CB CG CD CE NZ",
    "MET": "CB CG SD CE",
    "PHE": "CB CG CD1 CD2 CE1 CE2 CZ",
    "PRO": "CB CG CD",
    "SER": "CB OG",
    "THR": "CB OG1 CG2",
    "TRP": "CB CG CD1 CD2 NE1 CE2 CE3 CZ2 CZ3 CH2",
    "TYR": "CB CG CD1 CD2 CE1 CE2 CZ OH",
    "VAL": "CB CG1 CG2",
    "UNK": "CB",
}
# fmt: on

RESIDUE_TYPES = tuple(SIDE_CHAIN_ATOMS)
"""A residue's type is its index here."""
ONE_LETTER_CODES = "ARNDCQEGHILKMFPSTWYVX"
PRO, UNK = RESIDUE_TYPES.index("PRO"), RESIDUE_TYPES.index("UNK")

BACKBONE_ATOMS = ("N", "CA", "C", "O")
RESIDUE_ATOMS = tuple((*BACKBONE_ATOMS, *atoms.split()) for atoms in SIDE_CHAIN_ATOMS.values())
"""An atom's slot is its index in its type's tuple."""
N, CA, C, O, CB, GAMMA = range(6)  # noqa: E741
SLOT_COUNT = max(map(len, RESIDUE_ATOMS))

ATOM_NAMES = np.array([atoms + ("",) * (SLOT_COUNT - len(atoms)) for atoms in RESIDUE_ATOMS])
"""(types, slots); empty where the type has no such atom."""
ELEMENTS = ATOM_NAMES.astype("U1")
HAS_ATOM = ATOM_NAMES != ""

# Protonation states in CHARMM, AMBER and GROMACS. They are not modified residues.
FORCE_FIELD_RESIDUES = {
    alias: standard
    for standard, aliases in {
        "ARG": "ARN ARGN",
        "ASN": "ASN1",
        "ASP": "ASH ASPH ASPP",
        "CYS": "CYX CYM CYS1 CYS2 CYSH",
        "GLU": "GLH GLUH GLUP",
        "HIS": "HSD HSE HSP HID HIE HIP HIS1 HISA HISB HISD HISE HISH HISP",
        "LYS": "LYN LSN LYSH LYSN",
    }.items()
    for alias in aliases.split()
}

# Force field names that wwPDB may use for another molecule, such as CYN for cyanide. They apply
# only to a residue whose atoms are those of the standard residue. AMBER marks termini with N and C.
AMBIGUOUS_RESIDUES = {
    **{
        alias: standard
        for standard, aliases in {
            "ARG": "AR0",
            "ASN": "NLN",
            "ASP": "AS4 AP1 AP2",
            "CYS": "CYN CYD CYF CYZ",
            "GLU": "GL4",
            "HIS": "HIN HSC",
            "LYS": "LYP",
            "SER": "OLS",
            "THR": "OLT",
            "TYR": "TYM",
        }.items()
        for alias in aliases.split()
    },
    **{
        terminus + name: FORCE_FIELD_RESIDUES.get(name, name)
        for terminus in "NC"
        for name in (*RESIDUE_TYPES, *FORCE_FIELD_RESIDUES)
    },
}
RESIDUE_ALIASES = FORCE_FIELD_RESIDUES | AMBIGUOUS_RESIDUES

# Atom name aliases: force field names, and selenium instead of sulfur.
ATOM_ALIASES = {
    "CD": ("CD1", ("ILE",)),
    "SE": ("SD", ("MET",)),
    **dict.fromkeys(("OT1", "OC1", "O1"), ("O", RESIDUE_TYPES)),
}

UNMODIFIED_NAMES = frozenset({*RESIDUE_TYPES, *FORCE_FIELD_RESIDUES})

_PLANAR_SIDE_CHAIN_CARBONS = {"ARG": "CZ", "ASN": "CG", "ASP": "CG", "GLN": "CD", "GLU": "CD"}


def mask_side_chains(*names: str) -> BoolArray:
    """Return a (types, slots) mask of the slots from CB onwards in the residue types `names`."""
    mask: BoolArray = np.isin(RESIDUE_TYPES, names)[:, None] & (np.arange(SLOT_COUNT) >= CB)
    return mask


IS_POLAR = np.isin(ELEMENTS, ("N", "O"))
IS_CHARGED = IS_POLAR & mask_side_chains("ARG", "ASP", "GLU", "LYS")
IS_RING_CARBON = (
    mask_side_chains("HIS", "PHE", "TRP", "TYR") & (ATOM_NAMES != "CB") & (ELEMENTS == "C")
)
IS_PLANAR_CARBON = (
    IS_RING_CARBON
    | (np.arange(SLOT_COUNT) == C)
    | (
        np.array([[_PLANAR_SIDE_CHAIN_CARBONS.get(name, "C")] for name in RESIDUE_TYPES])
        == ATOM_NAMES
    )
)

# As in OpenStructure's lDDT. LEU's and VAL's are prochiral, but programs name them either way.
_EQUIVALENT_ATOM_PAIRS = {
    "ARG": [("NH1", "NH2")],
    "ASP": [("OD1", "OD2")],
    "GLU": [("OE1", "OE2")],
    "LEU": [("CD1", "CD2")],
    "PHE": [("CD1", "CD2"), ("CE1", "CE2")],
    "TYR": [("CD1", "CD2"), ("CE1", "CE2")],
    "VAL": [("CG1", "CG2")],
}

SWAPPED_SLOT = np.tile(np.arange(SLOT_COUNT), (len(RESIDUE_TYPES), 1))
"""(types, slots): each atom's slot after the names of equivalent atoms are swapped."""
for _name, _pairs in _EQUIVALENT_ATOM_PAIRS.items():
    _type = RESIDUE_TYPES.index(_name)
    for _pair in _pairs:
        _slots = [RESIDUE_ATOMS[_type].index(atom) for atom in _pair]
        SWAPPED_SLOT[_type, _slots] = _slots[::-1]
