"""Extract the refinement parameters that structure factors need, beside each atom's B-factor."""

import gemmi
import numpy as np

from valdb.formats.atom_table import AtomTable, pack_name
from valdb.formats.parsing import parse_coordinates
from valdb.structure.arrays import FloatArray
from valdb.structure.atomic_model import RefinementParameters

_TENSOR_INDEX = [[0, 3, 4], [3, 1, 5], [4, 5, 2]]  # into U11, U22, U33, U12, U13, U23


def parse_refinement_parameters(content: bytes) -> RefinementParameters:
    """Return the anisotropic displacements, TLS displacements and NCS operators in `content`.

    Few models need these, so the file is parsed again: gemmi's structure is too large to keep.
    """
    parsed = parse_coordinates(content)
    model = parsed.model
    elements = [
        atom.aniso.elements_pdb() for chain in model[0] for residue in chain for atom in residue
    ]
    operators = [
        np.column_stack([operator.tr.mat.tolist(), operator.tr.vec.tolist()])
        for operator in model.ncs
        if not operator.given and not operator.tr.is_identity()
    ]
    return RefinementParameters(
        anisotropic_u=np.nan_to_num(np.array(elements))[:, _TENSOR_INDEX],
        tls_u=np.nan_to_num(_compute_tls_displacements(model, parsed.atoms)),
        ncs_operators=np.reshape(operators, (-1, 3, 4)),
    )


def _compute_tls_displacements(model: gemmi.Structure, atoms: AtomTable) -> FloatArray:
    """Return (atoms, 3, 3): U = T + ALAᵀ + AS + SᵀAᵀ (Schomaker & Trueblood 1968), in Å²."""
    displacements = np.zeros((len(atoms.xyz), 3, 3))
    for group in (group for record in model.meta.refinement for group in record.tls_groups):
        is_member = np.zeros(len(atoms.xyz), bool)
        for selection in group.selections:
            first, last = selection.res_begin.num, selection.res_end.num
            if first is not None and last is not None:
                is_in_range = (first <= atoms.number) & (atoms.number <= last)
                is_member |= is_in_range & (atoms.chain == pack_name(selection.chain))
        lever = np.radians(np.cross(atoms.xyz[is_member, None] - group.origin.tolist(), np.eye(3)))
        screw = lever @ group.S.tolist()
        libration = lever @ group.L.as_mat33().tolist() @ lever.mT
        displacements[is_member] = group.T.as_mat33().tolist() + libration + screw + screw.mT
    return displacements
