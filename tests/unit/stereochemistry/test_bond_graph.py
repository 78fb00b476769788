"""Covalent links between residues, whether declared or inferred."""

from dataclasses import replace

import numpy as np
import pytest
from component_models import (
    attach_component,
    build_component,
    build_single_atom,
    edit_atoms,
    evaluate_atoms,
    get_position,
    normalize_vector,
    orient_atoms,
    select_findings,
)

from valdb.formats.component_dictionary import load_component

# The residue with its atom and replaced hydrogen, the ligand with its atom and leaving atom, and
# the bond length in Å.
ADDUCTS = {
    "N-glycan": ("ASN", ("ND2", "HD22"), "NAG", ("C1", "O1"), 1.44),
    "O-glycan": ("SER", ("OG", "HG"), "MAN", ("C1", "O1"), 1.43),
    "disaccharide": ("BGC", ("O6", "HO6"), "GAL", ("C1", "O1"), 1.43),
    "thioester": ("CYS", ("SG", "HG"), "PLM", ("C1", "O1"), 1.78),
    "Schiff base": ("LYS", ("NZ", "HZ1"), "PLP", ("C4A", "O4A"), 1.35),
}


def build_adduct(host_name, host_names, guest_name, guest_names, length):
    host, guest = build_component(host_name, "A"), build_component(guest_name)
    return host, attach_component(host, host_names, guest, guest_names, length)


def format_link_record(host_name, host_names, guest_name, guest_names, length):
    return (
        f"LINK         {host_names[0]:3} {host_name} A   1                 "
        f"{guest_names[0]:3} {guest_name} L   1     1555   1555 {length:5.2f}\n"
    )


def list_link_names(result):
    """Return the atom names of each link between two residues."""
    graph = result.measurements.all_atoms.graph
    first, second = graph.match.model.residue_index[graph.links].T
    return graph.match.model.atom_name[graph.links[first != second]].astype(str).tolist()


def find_inter_residue_clashes(result):
    return [clash for clash in select_findings(result, "clash") if "in chain" in clash.message]


@pytest.mark.parametrize("is_declared", [True, False])
@pytest.mark.parametrize("adduct", ADDUCTS.values(), ids=ADDUCTS)
def test_covalent_ligand_is_linked_and_has_no_clash(adduct, is_declared):
    host, guest = build_adduct(*adduct)
    result = evaluate_atoms(host + guest, format_link_record(*adduct) * is_declared)
    assert list_link_names(result) == [[adduct[1][0], adduct[3][0]]]
    assert not find_inter_residue_clashes(result)
    assert not select_findings(result, "chirality", "missing atoms")


@pytest.mark.parametrize("is_declared", [True, False])
def test_unknown_ligand_on_cysteine_is_warning_unless_declared(is_declared):
    host, guest = build_adduct(*ADDUCTS["thioester"])
    header = format_link_record(*ADDUCTS["thioester"]).replace("PLM", "UNL") * is_declared
    result = evaluate_atoms(host + edit_atoms(guest, residue="UNL"), header)
    assert list_link_names(result) == [["SG", "C1"]] * is_declared
    severities = [clash.severity for clash in find_inter_residue_clashes(result)]
    assert severities == ([] if is_declared else ["warning"])


def test_ligand_at_bond_length_from_methyl_group_is_clash():
    host, guest = build_adduct("ALA", ("CB", "HB1"), "NAG", ("C1", "O1"), 1.5)
    result = evaluate_atoms(host + guest)
    assert not list_link_names(result)
    assert [clash.severity for clash in find_inter_residue_clashes(result)] == ["error"]


def test_declared_link_between_distant_atoms_is_ignored():
    host, guest = build_adduct(*ADDUCTS["N-glycan"])
    shift = 3 * (get_position(guest, "C1") - get_position(host, "ND2"))
    guest = [replace(atom, xyz=atom.xyz + shift) for atom in guest]
    assert not list_link_names(
        evaluate_atoms(host + guest, format_link_record(*ADDUCTS["N-glycan"]))
    )


def extend_bond(atoms, base_name, tip_name, length):
    """Return the point `length` Å beyond the tip atom, and the direction from base to tip."""
    tip = get_position(atoms, tip_name)
    direction = normalize_vector(tip - get_position(atoms, base_name))
    return tip + length * direction, direction


def attach_by_hydrogen(host, host_names, guest, guest_names, length):
    """Return `guest` bonded to `host`; both `host_names` and `guest_names` end in a hydrogen."""
    hydrogen_xyz = np.array(load_component(guest[0].residue).hydrogen_xyz[guest_names[1]])
    hydrogen = replace(guest[0], name=guest_names[1], xyz=hydrogen_xyz)
    return attach_component(host, host_names, [*guest, hydrogen], guest_names, length)


def list_severities(result, kind):
    return [finding.severity for finding in select_findings(result, kind)]


@pytest.mark.parametrize("is_listed_first", [True, False])
@pytest.mark.parametrize(("name", "hydrogen"), [("ACE", "H"), ("FOR", "H1")])
def test_undeclared_acyl_cap_is_linked(name, hydrogen, is_listed_first):
    host, cap = build_component("GLY", "A", 2), build_component(name, "A", 1)
    cap = attach_by_hydrogen(host, ("N", "H"), cap, ("C", hydrogen), 1.33)
    result = evaluate_atoms(cap + host if is_listed_first else host + cap)
    assert [sorted(names) for names in list_link_names(result)] == [["C", "N"]]
    assert "error" not in list_severities(result, "clash")


@pytest.mark.parametrize("name", ["NH2", "NME"])
def test_undeclared_amide_cap_is_linked(name):
    host, cap = build_component("GLY", "A"), build_component(name, "A", 2)
    xyz, direction = extend_bond(host, "C", "OXT", 0)
    cap = orient_atoms(cap, "C", "N", xyz, -direction) if cap[1:] else edit_atoms(cap, xyz=xyz)
    result = evaluate_atoms(build_component("GLY", "A", omit=["OXT"]) + cap)
    assert list_link_names(result) == [["C", "N"]]
    assert not select_findings(result, "clash", "bond length")


@pytest.mark.parametrize(("name", "distance"), [("CL", 1.6), ("IOD", 1.8)])
def test_halide_at_bond_length_from_lysine_is_clash(name, distance):
    host = build_component("LYS", "A")
    ion = build_single_atom(name, extend_bond(host, "CE", "NZ", distance)[0])
    assert list_severities(evaluate_atoms([*host, ion]), "clash") == ["error"]


def test_truncated_side_chain_has_no_open_valence():
    xyz, direction = extend_bond(build_component("LYS", "A"), "CE", "NZ", 0)
    sulfate = orient_atoms(build_component("SO4"), "S", "O1", xyz, -direction)
    result = evaluate_atoms(build_component("LYS", "A", omit=["NZ"]) + sulfate)
    assert [clash.severity for clash in find_inter_residue_clashes(result)] == ["error"]


def test_nucleophile_link_without_leaving_atom_is_warning():
    host = build_component("SER", "A")
    guest = attach_by_hydrogen(host, ("OG", "HG"), build_component("DMS"), ("C1", "H11"), 1.3)
    [clash] = find_inter_residue_clashes(evaluate_atoms(host + guest))
    assert clash.severity == "warning"
    assert "either a clash or an undeclared covalent link" in clash.message


def test_ambiguous_link_keeps_chirality_error():
    host = build_component("SER", "A")
    guest = attach_by_hydrogen(host, ("OG", "HG"), build_component("PGO"), ("C2", "H2"), 1.5)
    mirrored = [replace(atom, xyz=-atom.xyz) for atom in host + guest]
    findings = select_findings(evaluate_atoms(mirrored), "chirality")
    assert [finding.severity for finding in findings if finding.component] == ["error"]


@pytest.mark.parametrize(
    ("length", "expected"), [(0.3, ["error"]), (1.45, []), (2.0, ["warning"]), (2.9, ["error"])]
)
def test_declared_link_length_is_compared_with_covalent_radii(length, expected):
    adduct = (*ADDUCTS["N-glycan"][:-1], length)
    host, guest = build_adduct(*adduct)
    result = evaluate_atoms(host + guest, format_link_record(*adduct))
    assert list_severities(result, "bond length") == expected


def test_stretched_disulfide_is_warning():
    host = build_component("CYS", "A")
    guest = attach_by_hydrogen(host, ("SG", "HG"), build_component("CYS"), ("SG", "HG"), 2.95)
    header = format_link_record("CYS", ("SG",), "CYS", ("SG",), 2.95)
    assert list_severities(evaluate_atoms(host + guest, header), "bond length") == ["warning"]


@pytest.mark.parametrize(
    ("name", "distance", "has_clash"),
    [("ZN", 1.45, True), ("HG", 1.45, True), ("ZN", 1.95, False), ("HG", 2.1, False)],
)
def test_min_metal_distance_depends_on_radii(name, distance, has_clash):
    host = build_component("GLU", "A")
    ion = build_single_atom(name, extend_bond(host, "CD", "OE1", distance)[0])
    assert bool(find_inter_residue_clashes(evaluate_atoms([*host, ion]))) == has_clash


def test_stacked_unknown_rings_are_clash():
    ring = edit_atoms(build_component("BNZ"), residue="UNL")
    normal = normalize_vector(np.cross(ring[1].xyz - ring[0].xyz, ring[2].xyz - ring[0].xyz))
    copy = [replace(atom, number=2, xyz=atom.xyz + 1.5 * normal) for atom in ring]
    assert list_severities(evaluate_atoms(ring + copy), "clash") == ["error"]


def test_duplicated_ligand_atoms_are_clash():
    [clash] = select_findings(evaluate_atoms(build_component("GOL") * 2), "clash")
    assert clash.severity == "error"
    assert "superimposed" in clash.message
