"""Second versions of whole models, for diffs, and a check that every outlier has a finding."""

import re
from dataclasses import replace
from pathlib import PurePath

import gemmi
import numpy as np
from scipy.spatial.transform import Rotation
from structure_edits import rotate_chi1

from valdb.formats.reading import parse_structure


def parse_gemmi_structure(model):
    """Return the `Structure` of the gemmi `model`, with the three decimals of a deposited file."""
    for site in model[0].all():
        site.atom.pos = gemmi.Position(*np.round(site.atom.pos.tolist(), 3))
    return parse_structure(model.make_mmcif_document().as_string().encode(), PurePath("model.cif"))


def read_gemmi_structure(path):
    model = gemmi.read_structure(str(path))
    del model[1:]
    model.setup_entities()
    return model


def rotate_and_renumber(model, seed):
    """Return the gemmi `model` rotated about its center, with other chain names and numbers.

    The chains are in reverse order. It keeps its unit cell.
    """
    model = model.clone()
    rotation = Rotation.random(rng=seed).as_matrix()
    center = np.array(model[0].calculate_center_of_mass().tolist())
    translation = gemmi.Vec3(*center - rotation @ center)
    model[0].transform_pos_and_adp(gemmi.Transform(gemmi.Mat33(rotation.tolist()), translation))
    partners = (end for link in model.connections for end in (link.partner1, link.partner2))
    residues = [residue for chain in model[0] for residue in chain]
    for residue in (*residues, *(partner.res_id for partner in partners)):
        residue.seqid.num += 7
    for index, name in enumerate([chain.name for chain in model[0]][::-1]):
        model.rename_chain(name, f"Z{index}")
    chains = [chain.clone() for chain in model[0]]
    del model[0][:]
    for chain in reversed(chains):
        model[0].add_chain(chain)
    return model


def rotate_side_chain(structure, residue, degrees):
    """Return `structure` with χ1 of `residue` rotated, and with its ligands, waters and cell."""
    xyz, model = rotate_chi1(structure, residue, degrees).xyz, structure.atomic_model
    model_xyz = model.xyz.copy()
    model_xyz[structure.model_atoms] = xyz
    return replace(structure, xyz=xyz, atomic_model=replace(model, xyz=model_xyz))


def list_outliers(columns, component_rows):
    """Return the kind, chain and label of each outlier in `columns` and `component_rows`."""
    names = "outliers", "chain", "residue", "number", "insertion"
    rows = [
        *zip(*(columns[name].tolist() for name in names), strict=True),
        *([row[name] for name in names] for row in component_rows),
    ]
    return [
        (kind, chain, f"{residue} {number}{insertion}")
        for kinds, chain, residue, number, insertion in rows
        if kinds
        for kind in kinds.split(", ")
    ]


def list_unlisted_outliers(columns, component_rows, findings):
    """Return the outliers that no finding of their kind addresses or names in its message."""
    listed, whole_model_kinds = set(), set()
    for finding in findings:
        first, _, partner = finding.get_residue_ids(columns)
        if first is None or finding.message.startswith("superimposed on chain"):
            whole_model_kinds.update(finding.kinds)
            continue
        pattern = r"(\w+ -?\d+\w?)(?: \(conformer .\))?(?: in chain (\w+))?"
        named = [
            (chain or first.chain, label) for label, chain in re.findall(pattern, finding.message)
        ]
        named += [(residue.chain, residue.label) for residue in (first, partner) if residue]
        listed.update((kind, *residue) for kind in finding.kinds for residue in named)
    return [
        outlier
        for outlier in list_outliers(columns, component_rows)
        if outlier not in listed and outlier[0] not in whole_model_kinds
    ]
