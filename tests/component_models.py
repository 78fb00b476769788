"""Small models assembled from the CCD's ideal coordinates, and their stereochemistry results."""

from dataclasses import replace

import gemmi
import numpy as np
from atom_lists import EditableAtom, build_structure
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from valdb.formats.component_dictionary import load_component
from valdb.stereochemistry.check import evaluate_stereochemistry
from valdb.stereochemistry.component_rows import build_component_rows
from valdb.stereochemistry.contours import load_default_contours

X_AXIS = np.array([1.0, 0, 0])


def build_component(name, chain="L", number=1, *, omit=(), **fields):
    """Return the heavy atoms of the CCD entry `name`, without those named in `omit`."""
    component = load_component(name)
    fields = {"record": "ATOM" if "linking" in component.category else "HETATM"} | fields
    symbols = [gemmi.Element(number).name.upper() for number in component.element.tolist()]
    return [
        EditableAtom(atom_name, name, chain, number, np.nan_to_num(xyz), element=symbol, **fields)
        for atom_name, xyz, symbol in zip(
            component.atom_names, component.ideal_xyz, symbols, strict=True
        )
        if atom_name not in omit
    ]


def build_single_atom(name, xyz, number=1, **fields):
    """Return the water or ion `name` at `xyz`, in chain W."""
    [atom] = build_component(name, "W", number, **fields)
    return replace(atom, xyz=np.array(xyz, float))


def get_position(atoms, name):
    return next(atom.xyz for atom in atoms if atom.name == name)


def edit_atoms(atoms, **fields):
    return [replace(atom, **fields) for atom in atoms]


def move_atom(atoms, name, xyz):
    return [replace(atom, xyz=xyz) if atom.name == name else atom for atom in atoms]


def normalize_vector(vector):
    return vector / np.linalg.norm(vector)


def orient_atoms(atoms, base_name, tip_name, tip_xyz, direction):
    """Move `atoms` rigidly so that base to tip is along `direction`, with the tip at `tip_xyz`."""
    tip = get_position(atoms, tip_name)
    rotation = Rotation.align_vectors(direction, tip - get_position(atoms, base_name))[0]
    return [replace(atom, xyz=rotation.apply(atom.xyz - tip) + tip_xyz) for atom in atoms]


def rotate_atoms(atoms, origin, axis, degrees):
    rotation = Rotation.from_rotvec(degrees * normalize_vector(axis), degrees=True)
    return [replace(atom, xyz=origin + rotation.apply(atom.xyz - origin)) for atom in atoms]


def attach_component(host, host_names, guest, guest_names, length):
    """Return `guest` bonded to `host` at `length` Å, in the rotation with the most clearance.

    `host` is one unmoved result of `build_component`, and `host_names` are its atom and the
    hydrogen that the bond replaces. `guest_names` are the guest's atom and its leaving atom.
    """
    (host_name, hydrogen_name), (guest_name, leaving_name) = host_names, guest_names
    origin = get_position(host, host_name)
    axis = normalize_vector(load_component(host[0].residue).hydrogen_xyz[hydrogen_name] - origin)
    guest = orient_atoms(guest, leaving_name, guest_name, origin + length * axis, axis)
    guest = [atom for atom in guest if atom.name != leaving_name]

    def measure_clearance(atoms):
        guest_xyz = [atom.xyz for atom in atoms if atom.name != guest_name]
        return cdist(guest_xyz, [atom.xyz for atom in host if atom.name != host_name]).min()

    rotamers = (rotate_atoms(guest, origin, axis, degrees) for degrees in range(0, 360, 10))
    return max(rotamers, key=measure_clearance)


def evaluate_structure(structure):
    return evaluate_stereochemistry(structure, load_default_contours())


def evaluate_atoms(atoms, header=""):
    return evaluate_structure(build_structure(atoms, header))


def select_findings(result, *kinds):
    return [finding for finding in result.findings if finding.kind in kinds]


def list_component_rows(result):
    measurements = result.measurements
    model = measurements.structure.atomic_model
    return build_component_rows(model, measurements.all_atoms, result.findings)
