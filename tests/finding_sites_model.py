"""Write lysozyme with findings that a position alone does not address."""

import gemmi
import numpy as np
from component_entries import DISTANT_POSITION, format_component_records
from synthetic_entries import LYSOZYME_PATH


def write_finding_sites_model(path):
    """Write lysozyme in its crystal cell, with three additions in chain A, and return `path`.

    BGC 50 is mirrored, and shares its number with SER 50. HOH 901 overlaps NZ of LYS 1 in
    conformer B alone. HOH 902 is 1.5 Å from CA of GLY 71 in the next cell along z.
    """
    structure = gemmi.read_structure(str(LYSOZYME_PATH))
    structure.remove_ligands_and_waters()
    chain = structure[0]["A"]
    nitrogen = chain["1"][0].find_atom("NZ", "B")
    bond = np.subtract(nitrogen.pos.tolist(), chain["1"][0].find_atom("NZ", "A").pos.tolist())
    water_position = nitrogen.pos.tolist() + 1.9 * bond / np.linalg.norm(bond)
    image_position = np.add(chain["71"][0]["CA"][0].pos.tolist(), (0, 1.5, structure.cell.c))
    records = [
        format_component_records("BGC", "A", 50, -DISTANT_POSITION / 3, mirror=True),
        format_component_records("HOH", "A", 901, water_position),
        format_component_records("HOH", "A", 902, image_position),
    ]
    options = gemmi.PdbWriteOptions(minimal=True, end_record=False)
    path.write_text(structure.make_pdb_string(options) + "".join(records))
    return path
