"""Restraints of the standard nucleotides, from Parkinson et al. (1996).

Each target is its atoms, its value in Å or degrees, and its standard deviation.
"""

from functools import cache

import numpy as np

from valdb.stereochemistry.ideal_restraints import derive_restraints
from valdb.structure.components import ChemicalComponent, Restraints, Targets

STANDARD_NUCLEOTIDES = ("A", "C", "G", "U", "DA", "DC", "DG", "DT")

# A lower-case p marks an atom of the previous residue.
LINK_TARGETS = """
    pO3'-P 1.607 0.012, pO3'-P-O5' 104.0 1.9, OP1-P-pO3' 107.4 3.2, OP2-P-pO3' 108.3 3.2,
    P-pO3'-pC3' 119.7 1.2
"""
_PHOSPHATE = """
    P-OP1 1.485 0.017, P-OP2 1.485 0.017, P-O5' 1.593 0.010, OP1-P-OP2 119.6 1.5,
    O5'-P-OP1 108.1 2.9, O5'-P-OP2 108.3 2.7, P-O5'-C5' 120.9 1.6
"""
# N* is the glycosidic nitrogen.
_SUGARS = {
    "RNA": """
        O5'-C5' 1.440 0.016, C5'-C4' 1.510 0.013, C4'-C3' 1.524 0.011, C3'-C2' 1.525 0.011,
        C2'-C1' 1.528 0.010, O4'-C1' 1.414 0.012, O4'-C4' 1.453 0.012, O3'-C3' 1.423 0.014,
        C2'-O2' 1.413 0.013, O5'-C5'-C4' 110.2 1.4, O4'-C4'-C3' 105.5 1.4, C5'-C4'-C3' 115.5 1.5,
        C5'-C4'-O4' 109.2 1.4, C1'-O4'-C4' 109.6 0.9, C4'-C3'-C2' 102.7 1.0, C3'-C2'-C1' 101.5 0.9,
        O4'-C1'-C2' 106.4 1.4, N*-C1'-C2' 113.4 1.6, O4'-C1'-N* 108.2 1.0, C1'-C2'-O2' 110.6 3.0,
        C3'-C2'-O2' 113.3 2.9, C4'-C3'-O3' 110.6 2.6, C2'-C3'-O3' 111.0 2.8
    """,
    "DNA": """
        O5'-C5' 1.440 0.016, C5'-C4' 1.511 0.008, C4'-C3' 1.528 0.010, C3'-C2' 1.518 0.010,
        C2'-C1' 1.521 0.014, O4'-C1' 1.420 0.013, O4'-C4' 1.446 0.011, O3'-C3' 1.431 0.013,
        O5'-C5'-C4' 110.2 1.4, O4'-C4'-C3' 105.6 1.0, C5'-C4'-C3' 114.7 1.5, C5'-C4'-O4' 109.4 1.6,
        C1'-O4'-C4' 109.7 1.4, C4'-C3'-C2' 103.2 1.0, C3'-C2'-C1' 102.7 1.4, O4'-C1'-C2' 106.1 1.1,
        N*-C1'-C2' 114.2 1.6, O4'-C1'-N* 107.8 0.8, C4'-C3'-O3' 110.3 2.2, C2'-C3'-O3' 110.6 2.7
    """,
}
_BASES = {
    "A": """
        N1-C2 1.339 0.009, C2-N3 1.331 0.009, N3-C4 1.344 0.006, C4-C5 1.383 0.007,
        C5-C6 1.406 0.009, C6-N1 1.351 0.007, C5-N7 1.388 0.006, N7-C8 1.311 0.007,
        C8-N9 1.373 0.008, N9-C4 1.374 0.006, C6-N6 1.335 0.008, N9-C1' 1.462 0.01,
        C6-N1-C2 118.6 0.6, N1-C2-N3 129.3 0.5, C2-N3-C4 110.6 0.5, N3-C4-C5 126.8 0.7,
        C4-C5-C6 117.0 0.5, C5-C6-N1 117.7 0.5, C4-C5-N7 110.7 0.5, C5-N7-C8 103.9 0.5,
        N7-C8-N9 113.8 0.5, C8-N9-C4 105.8 0.4, N9-C4-C5 105.8 0.4, N3-C4-N9 127.4 0.8,
        C6-C5-N7 132.3 0.7, N1-C6-N6 118.6 0.6, C5-C6-N6 123.7 0.8, C8-N9-C1' 127.7 1.8,
        C4-N9-C1' 126.3 1.8
    """,
    "G": """
        N1-C2 1.373 0.008, C2-N3 1.323 0.008, N3-C4 1.350 0.007, C4-C5 1.379 0.007,
        C5-C6 1.419 0.01,
        C6-N1 1.391 0.007, C5-N7 1.388 0.006, N7-C8 1.305 0.006, C8-N9 1.374 0.007,
        N9-C4 1.375 0.008, C2-N2 1.341 0.01, C6-O6 1.237 0.009, N9-C1' 1.459 0.009,
        C6-N1-C2 125.1 0.6, N1-C2-N3 123.9 0.6, C2-N3-C4 111.9 0.5, N3-C4-C5 128.6 0.5,
        C4-C5-C6 118.8 0.6, C5-C6-N1 111.5 0.5, C4-C5-N7 110.8 0.4, C5-N7-C8 104.3 0.5,
        N7-C8-N9 113.1 0.5, C8-N9-C4 106.4 0.4, N9-C4-C5 105.4 0.4, N3-C4-N9 126.0 0.6,
        C6-C5-N7 130.4 0.6, N1-C2-N2 116.2 0.9, N3-C2-N2 119.9 0.7, N1-C6-O6 119.9 0.6,
        C5-C6-O6 128.6 0.6, C8-N9-C1' 127.0 1.3, C4-N9-C1' 126.5 1.3
    """,
    "C": """
        N1-C2 1.397 0.01, C2-N3 1.353 0.008, N3-C4 1.335 0.007, C4-C5 1.425 0.008,
        C5-C6 1.339 0.008,
        C6-N1 1.367 0.006, C2-O2 1.240 0.009, C4-N4 1.335 0.009, N1-C1' 1.470 0.012,
        C6-N1-C2 120.3 0.4, N1-C2-N3 119.2 0.7, C2-N3-C4 119.9 0.5, N3-C4-C5 121.9 0.4,
        C4-C5-C6 117.4 0.5, C5-C6-N1 121.0 0.5, N1-C2-O2 118.9 0.6, N3-C2-O2 121.9 0.7,
        N3-C4-N4 118.0 0.7, C5-C4-N4 120.2 0.7, C6-N1-C1' 120.8 1.2, C2-N1-C1' 118.8 1.1
    """,
    "T": """
        N1-C2 1.376 0.008, C2-N3 1.373 0.008, N3-C4 1.382 0.008, C4-C5 1.445 0.009,
        C5-C6 1.339 0.007, C6-N1 1.378 0.007, C2-O2 1.220 0.008, C4-O4 1.228 0.009,
        C5-C7 1.496 0.006, N1-C1' 1.473 0.014, C6-N1-C2 121.3 0.5, N1-C2-N3 114.6 0.6,
        C2-N3-C4 127.2 0.6, N3-C4-C5 115.2 0.6, C4-C5-C6 118.0 0.6, C5-C6-N1 123.7 0.6,
        N1-C2-O2 123.1 0.8, N3-C2-O2 122.3 0.6, N3-C4-O4 119.9 0.6, C5-C4-O4 124.9 0.7,
        C4-C5-C7 119.0 0.6, C6-C5-C7 122.9 0.6, C6-N1-C1' 120.4 1.5, C2-N1-C1' 118.2 1.6
    """,
    "U": """
        N1-C2 1.381 0.009, C2-N3 1.373 0.007, N3-C4 1.380 0.009, C4-C5 1.431 0.009,
        C5-C6 1.337 0.009, C6-N1 1.375 0.009, C2-O2 1.219 0.009, C4-O4 1.232 0.008,
        N1-C1' 1.469 0.014, C6-N1-C2 121.0 0.6, N1-C2-N3 114.9 0.6, C2-N3-C4 127.0 0.6,
        N3-C4-C5 114.6 0.6, C4-C5-C6 119.7 0.6, C5-C6-N1 122.7 0.5, N1-C2-O2 122.8 0.7,
        N3-C2-O2 122.2 0.7, N3-C4-O4 119.4 0.7, C5-C4-O4 125.9 0.6, C6-N1-C1' 121.2 1.4,
        C2-N1-C1' 117.7 1.2
    """,
}


def parse_targets(text: str, atom_names: tuple[str, ...]) -> tuple[Targets, Targets]:
    """Return the bond and the angle targets in `text`, with indices into `atom_names`."""
    rows = [item.split() for item in text.split(",")]

    def select_targets(atom_count: int) -> Targets:
        selected = [row for row in rows if row[0].count("-") + 1 == atom_count]
        atoms = [[atom_names.index(name) for name in row[0].split("-")] for row in selected]
        return Targets(np.array(atoms), *np.array([row[1:] for row in selected], float).T)

    return select_targets(2), select_targets(3)


@cache
def get_restraints(component: ChemicalComponent) -> Restraints:
    """Return the restraints of any component: for a standard nucleotide, the published ones."""
    restraints = derive_restraints(component)
    if component.name not in STANDARD_NUCLEOTIDES or component.restraints:
        return restraints
    names = component.atom_names
    sugar = _SUGARS["RNA" if "O2'" in names else "DNA"].replace(
        "N*", "N9" if "N9" in names else "N1"
    )
    bonds, angles = parse_targets(",".join([_PHOSPHATE, sugar, _BASES[component.name[-1]]]), names)
    base = tuple(atom for atom, name in enumerate(names) if "'" not in name and "P" not in name)
    return restraints._replace(bonds=bonds, angles=angles, planes=(base,))
