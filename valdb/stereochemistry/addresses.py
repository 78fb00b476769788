"""Labels and findings for the atoms and residues of an `AtomicModel`."""

from valdb.checks.records import Finding, ResidueId, Severity
from valdb.stereochemistry.hydrogens import get_hydrogen_name
from valdb.stereochemistry.templates import NO_TEMPLATE, TemplateMatch
from valdb.structure.structure import Structure


class ModelAddresses:
    """Atoms and residues are given by their indices in `structure.atomic_model`."""

    def __init__(self, structure: Structure, match: TemplateMatch) -> None:
        self.structure, self.match, self.model = structure, match, structure.atomic_model
        self._positions: list[int] = structure.model_positions.tolist()
        labels = self.model.chain_name, self.model.number, self.model.insertion
        names = self.model.residue_name.astype(object)
        is_primary = structure.model_positions >= 0
        names[is_primary] = structure.residue_name[structure.model_positions[is_primary]]
        self._labels = list(zip(*(column.tolist() for column in (*labels, names)), strict=True))

    def get_residue(self, atom: int) -> int:
        return int(self.model.residue_index.item(atom))

    def get_residue_id(self, residue: int) -> ResidueId:
        return ResidueId._make(self._labels[residue])

    def format_residue(self, atom: int, subject_atom: int | None = None) -> str:
        """Return the label of the residue of `atom`, with its chain if not `subject_atom`'s."""
        residue = self.get_residue_id(self.get_residue(atom))
        label = residue.label
        if altloc := self._get_altloc(atom):
            label += f" (conformer {altloc})"
        if subject_atom is None or self._labels[self.get_residue(subject_atom)][0] == residue.chain:
            return label
        return f"{label} in chain {residue.chain}"

    def format_atom(self, atom: int, hydrogen: int = 0) -> str:
        """Return the dictionary's name for `atom`, or for its hydrogen 1, 2 or 3."""
        component = self.match.get_component(self.get_residue(atom))
        index = self.match.template_atom.item(atom)
        if component is None or index == NO_TEMPLATE:
            return str(self.model.atom_name.item(atom).decode(errors="replace"))
        return (
            get_hydrogen_name(component, index, hydrogen)
            if hydrogen
            else component.atom_names[index]
        )

    def build_finding(
        self,
        kind: str,
        severity: Severity,
        atom: int,
        message: str,
        size: float,
        partner_atom: int | None = None,
    ) -> Finding:
        """Return a finding at `atom`, whether or not its residue is an amino acid."""
        position, component = self._locate_atom(atom)
        names, partner, partner_altloc, partner_component = self.format_atom(atom), None, None, None
        if partner_atom is not None:
            names += f" {self.format_atom(partner_atom)}"
            partner, partner_component = self._locate_atom(partner_atom)
            partner_altloc = self._get_altloc(partner_atom)
        return Finding(
            kind,
            severity,
            position,
            position,
            message,
            size,
            partner,
            names,
            altloc=self._get_altloc(atom),
            partner_altloc=partner_altloc,
            component=component,
            partner_component=partner_component,
        )

    def _get_altloc(self, atom: int) -> str | None:
        return self.model.altloc.item(atom).decode(errors="replace") or None

    def _locate_atom(self, atom: int) -> tuple[int | None, ResidueId | None]:
        residue = self.get_residue(atom)
        position = self._positions[residue]
        return (position, None) if position >= 0 else (None, self.get_residue_id(residue))
