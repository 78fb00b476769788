"""Write restraint dictionaries, and models with the ligand that they describe."""

from component_entries import DISTANT_POSITION, format_component_records, write_entry_with_records

# D-lactate with the CCD's atom names (LAC), under a name that the CCD gives to another molecule.
LACTATE_DICTIONARY = """\
global_
_lib_name ?
data_comp_list
loop_
_chem_comp.id
_chem_comp.three_letter_code
_chem_comp.name
_chem_comp.group
LIG LIG 'lactate      ' non-polymer
data_comp_LIG
loop_
_chem_comp_atom.comp_id
_chem_comp_atom.atom_id
_chem_comp_atom.type_symbol
LIG C   C
LIG CA  C
LIG CB  C
LIG O   O
LIG OHN O
LIG OXT O
LIG HA  H
LIG HO  H
loop_
_chem_comp_bond.comp_id
_chem_comp_bond.atom_id_1
_chem_comp_bond.atom_id_2
_chem_comp_bond.type
_chem_comp_bond.value_dist
_chem_comp_bond.value_dist_esd
LIG C  O   deloc  1.25 0.03
LIG C  OXT deloc  1.25 0.03
LIG C  CA  single 1.52 0.02
LIG CA CB  single 1.53 0.02
LIG CA OHN single 1.42 0.02
LIG CA HA  single 0.98 0.02
LIG HO OHN single 0.84 0.02
loop_
_chem_comp_angle.comp_id
_chem_comp_angle.atom_id_1
_chem_comp_angle.atom_id_2
_chem_comp_angle.atom_id_3
_chem_comp_angle.value_angle
_chem_comp_angle.value_angle_esd
LIG O C  OXT 124.0 3.0
LIG C CA CB  110.0 3.0
LIG C CA HA  109.0 3.0
loop_
_chem_comp_chir.comp_id
_chem_comp_chir.id
_chem_comp_chir.atom_id_centre
_chem_comp_chir.atom_id_1
_chem_comp_chir.atom_id_2
_chem_comp_chir.atom_id_3
_chem_comp_chir.volume_sign
LIG chir_1 CA OHN C CB negativ
loop_
_chem_comp_plane_atom.comp_id
_chem_comp_plane_atom.plane_id
_chem_comp_plane_atom.atom_id
_chem_comp_plane_atom.dist_esd
LIG plan-1 C   0.02
LIG plan-1 O   0.02
LIG plan-1 OXT 0.02
LIG plan-1 CA  0.02
LIG plan-2 CA  0.02
LIG plan-2 OHN 0.02
LIG plan-2 HO  0.02
LIG plan-2 C   0.02
"""


def write_dictionary(path, replacements=()):
    """Write `LACTATE_DICTIONARY` with each (old, new) pair of `replacements`, and return `path`."""
    text = LACTATE_DICTIONARY
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    path.write_text(text)
    return path


def write_lactate_model(path, labels=("LIG",), *, mirror=False):
    """Write lysozyme with one D-lactate in chain L for each residue name in `labels`."""
    records = (
        format_component_records(
            "LAC", "L", number, number * DISTANT_POSITION, label=label, mirror=mirror
        )
        for number, label in enumerate(labels, 1)
    )
    return write_entry_with_records(path, "".join(records))
