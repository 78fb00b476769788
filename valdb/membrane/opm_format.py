"""Export of an assembly in the OPM coordinate frame, with dummy atoms on the bilayer planes."""

import re

import gemmi
import numpy as np

from valdb.errors import ValdbError
from valdb.formats.writing import to_mmcif_document, to_pdb_text
from valdb.membrane.bilayer import BilayerPlacement
from valdb.membrane.location import MembraneEmbedding
from valdb.structure.arrays import FloatArray
from valdb.structure.atomic_model import DUMMY_RESIDUE_NAME

_DUMMY_SPACING = 2.0  # Å between dummy atoms, as in OPM's files
_PLANE_MARGIN = 10.0  # Å by which the planes extend beyond the protein
_MAX_DUMMY_ATOMS = 9_999  # the PDB format limit; larger planes use a wider spacing


def build_oriented_structure(
    deposited: gemmi.Structure, embedding: MembraneEmbedding
) -> gemmi.Structure:
    """Return the assembly, with ligands, with the bilayer normal along z and center at the origin.

    As in OPM, dummy N atoms mark the inner (lower) plane and dummy O atoms the outer plane.
    """
    placement = embedding.placement
    if placement is None:
        raise ValdbError(embedding.reason or "no membrane was found. Give --membrane to force one.")
    expanded = deposited.clone()
    for chain in expanded[0]:
        for index in reversed(
            [i for i, residue in enumerate(chain) if residue.name == DUMMY_RESIDUE_NAME]
        ):
            del chain[index]
    expanded.remove_empty_chains()
    name = embedding.oligomer.built.assembly.name
    if any(assembly.name == name for assembly in expanded.assemblies):
        expanded.transform_to_assembly(name, gemmi.HowToNameCopiedChain.Short)
    else:
        oligomer = embedding.oligomer
        for chain_name in np.delete(oligomer.deposited.chain_names, oligomer.chains).tolist():
            expanded[0].remove_chain(chain_name)
    translation = -placement.axes @ placement.center
    expanded[0].transform_pos_and_adp(
        gemmi.Transform(gemmi.Mat33(placement.axes.tolist()), gemmi.Vec3(*translation))
    )

    # A new structure, since the header's cell and operators describe the old frame.
    oriented = gemmi.Structure()
    oriented.name, oriented.entities = deposited.name, expanded.entities
    oriented.raw_remarks = [f"REMARK      1/2 of bilayer thickness: {placement.width / 2:6.1f}"]
    model = oriented.add_model(expanded[0])
    embedded_ca = embedding.oligomer.backbone_shape.ca[embedding.depth > 0]
    model.add_chain(_build_dummy_planes(placement, embedded_ca), unique_name=True)
    oriented.setup_entities()
    return oriented


def serialize_oriented_structure(structure: gemmi.Structure, *, mmcif: bool) -> str:
    """Return `structure` as mmCIF text if `mmcif` is true, else as PDB text."""
    if mmcif:
        return to_mmcif_document(structure, structure.name).as_string()
    # gemmi would declare each dummy atom in the header, as a ligand.
    return re.sub(
        rf"^HET +{DUMMY_RESIDUE_NAME} .*\n", "", to_pdb_text(structure), flags=re.MULTILINE
    )


def _build_dummy_planes(placement: BilayerPlacement, embedded_ca: FloatArray) -> gemmi.Chain:
    """Return a chain of dummy atoms on two discs that extend beyond `embedded_ca`."""
    offsets = (embedded_ca - placement.center) @ placement.axes[:2].T
    radius = np.linalg.norm(offsets, axis=1).max(initial=0) + _PLANE_MARGIN
    spacing = max(_DUMMY_SPACING, radius * np.sqrt(8 / _MAX_DUMMY_ATOMS))
    steps = spacing * np.arange(-int(radius / spacing), int(radius / spacing) + 1)
    chain = gemmi.Chain("z")
    for x, y in ((x, y) for x in steps for y in steps if np.hypot(x, y) <= radius):
        for element, z in (("N", -placement.width / 2), ("O", placement.width / 2)):
            atom = gemmi.Atom()
            atom.name, atom.element = element, gemmi.Element(element)
            atom.pos, atom.b_iso = gemmi.Position(x, y, z), 0
            residue = gemmi.Residue()
            residue.name, residue.het_flag = DUMMY_RESIDUE_NAME, "H"
            residue.seqid = gemmi.SeqId(len(chain) + 1, " ")
            residue.entity_type = gemmi.EntityType.NonPolymer
            residue.add_atom(atom)
            chain.add_residue(residue)
    return chain
