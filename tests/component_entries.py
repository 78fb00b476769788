"""Write test models with components, built from the CCD's ideal coordinates."""

import gemmi
import numpy as np
from synthetic_entries import write_entry

from valdb.formats.component_dictionary import load_component

DISTANT_POSITION = np.array([100.0, 0, 0])  # Å, out of contact with the lysozyme example


def format_component_records(
    name, chain, number, position, *, label=None, mirror=False, occupancy=1
):
    """Return the PDB records of the component `name`, named `label`, with atom 0 at `position`."""
    component = load_component(name)
    xyz = (component.ideal_xyz - component.ideal_xyz[0]) * (-1 if mirror else 1) + position
    return "".join(
        f"HETATM    1  {atom_name:3} {label or name:>3} {chain}{number:4}    "
        f"{x:8.3f}{y:8.3f}{z:8.3f}{occupancy:6.2f} 20.00"
        f"{gemmi.Element(element).name:>12}\n"
        for atom_name, element, (x, y, z) in zip(
            component.atom_names, component.element.tolist(), xyz, strict=True
        )
    )


def write_entry_with_records(path, records, **options):
    """Write `write_entry(path, **options)` with the PDB `records` appended, and return `path`."""
    lines = write_entry(path, **options).read_text().splitlines(keepends=True)
    path.write_text("".join([*lines[:-1], records, lines[-1]]))  # before END
    return path


def write_ligand_entry(path, **options):
    """Write lysozyme with five components in chain L, and return `path`.

    GOL 1 overlaps LYS 1 of chain A, BGC 2 is mirrored, UNL 3 has no dictionary entry, EDO 4 has an
    occupancy of 0, and HOH 5 touches nothing.
    """
    lysine = gemmi.read_structure(str(write_entry(path, **options)))[0]["A"][0]
    records = [
        format_component_records("GOL", "L", 1, np.add(lysine["CE"][0].pos.tolist(), 0.5)),
        format_component_records("BGC", "L", 2, DISTANT_POSITION, mirror=True),
        format_component_records("GOL", "L", 3, 2 * DISTANT_POSITION, label="UNL"),
        format_component_records("EDO", "L", 4, 3 * DISTANT_POSITION, occupancy=0),
        format_component_records("HOH", "L", 5, 4 * DISTANT_POSITION),
    ]
    return write_entry_with_records(path, "".join(records), **options)


def write_dna_model(path, *, mirror=False):
    """Write three separate nucleotides, of which the first is mirrored if `mirror` is true."""
    records = (
        format_component_records(
            name, "A", number, number * DISTANT_POSITION, mirror=mirror and number == 1
        )
        for number, name in enumerate(("DA", "DC", "DG"), 1)
    )
    path.write_text("".join(records).replace("HETATM", "ATOM  "))
    return path
