"""The chains of known structures, as targets and templates for modelling."""

from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np
from ost import io, mol
from tsv_files import read_tsv

MAX_RESIDUES = 640
MAX_SOLUBLE_RESIDUES = 260  # small proteins give more families per CPU hour
MIN_RESIDUES = 60
MAX_LOOP_RESIDUES = 12  # the longest loop in ProMod3's fragment database
MIN_HELIX_RESIDUES = 17
MIN_STRAND_RESIDUES = 7
MIN_SOLUBLE_HELIX_RESIDUES, MIN_SOLUBLE_STRAND_RESIDUES = 7, 4
HYDROPHOBIC_CODES = "AVILMFWCG"
MIN_HYDROPHOBIC_IN_HELIX = 12  # of MIN_HELIX_RESIDUES consecutive residues
MIN_STRAND_FRACTION = 0.3  # lower in a chain that forms only part of a barrel, as in TolC
MAX_BARREL_COPIES = 3  # more chains than a porin trimer form one shared barrel


@dataclass(eq=False)
class TargetChain:
    """One distinct chain of an entry, with the names of all its copies."""

    entry: str
    membrane_class: str
    family: str
    is_in_test_fold: bool
    path: Path
    copies: list[str]
    sequence: str
    ca: np.ndarray  # (residues, 3), Å
    numbers: np.ndarray  # from 1, with a jump too long to be modelled at each chain break
    # Helices or strands (in a membrane protein, those that span it), as indices into `sequence`.
    spans: list[range]

    @property
    def can_model_as_oligomer(self) -> bool:
        residue_count = len(self.copies) * len(self.sequence)
        return len(self.copies) > 1 and MIN_RESIDUES <= residue_count <= MAX_RESIDUES

    @property
    def can_model_as_monomer(self) -> bool:
        return MIN_RESIDUES <= len(self.sequence) <= MAX_RESIDUES and len(self.spans) > 1


def read_protein(path):
    """Return the standard amino acids of `path` with a complete backbone, without hydrogens."""
    entity = io.LoadPDB(str(path), fault_tolerant=True)
    for residue in entity.residues:
        has_backbone = all(residue.FindAtom(name).IsValid() for name in ("N", "CA", "C", "O"))
        residue.SetIntProp("usable", int(has_backbone and residue.one_letter_code not in "X?"))
    return entity.Select("peptide=true and grusable=1 and ele!=H and ele!=D")


def get_sequence(chain) -> str:
    return "".join(residue.one_letter_code for residue in chain.residues)


def assign_residue_numbers(chain) -> np.ndarray:
    residues = chain.residues
    steps = [
        1 if mol.InSequence(previous.handle, following.handle) else MAX_LOOP_RESIDUES + 2
        for previous, following in pairwise(residues)
    ]
    return np.cumsum([1, *steps])


def read_targets(directory: Path, table: Path, folds: Path) -> list[TargetChain]:
    """Return every distinct chain eligible for modelling. The class defaults to soluble."""
    fold_rows = {row["name"]: row for row in read_tsv(folds)}
    rows = [{"class": "none"} | row for row in read_tsv(table)]
    return [
        target
        for row in rows
        if (family := fold_rows.get(f"{directory.name}/{row['entry']}"))
        and (family["fold"].isdigit() or family["fold"] == "test")
        and (row["class"] != "none" or int(row["residues"]) <= MAX_SOLUBLE_RESIDUES)
        for target in _iter_entry_targets(directory / f"{row['entry']}.pdb", row | family)
    ]


def _iter_entry_targets(path, row):
    protein = read_protein(path)
    mol.alg.AssignSecStruct(protein)
    is_barrel = row["class"] == "barrel"
    find_spans = {
        "barrel": _find_strands,
        "helical": _find_hydrophobic_helices,
        "none": _find_soluble_spans,
    }
    groups = _group_copies(protein.chains)
    # Beside a barrel, the shorter chains are its plugs, chaperones and antibodies.
    for copies in groups[:1] if is_barrel else groups:
        chain = copies[0]
        spans = find_spans[row["class"]](chain)
        if not spans or (is_barrel and len(copies) > MAX_BARREL_COPIES):
            continue
        yield TargetChain(
            entry=row["entry"],
            membrane_class=row["class"],
            family=row["family"],
            is_in_test_fold=row["fold"] == "test",
            path=path,
            copies=[copy.name for copy in copies],
            sequence=get_sequence(chain),
            ca=np.array([tuple(residue.FindAtom("CA").pos) for residue in chain.residues]),
            numbers=assign_residue_numbers(chain),
            spans=spans,
        )


def _group_copies(chains):
    """Group `chains` that share over 80% of their 5-mers, the longest of each group first."""
    groups = []
    for chain in sorted(chains, key=lambda chain: -chain.residue_count):
        sequence = get_sequence(chain)
        kmers = {sequence[start : start + 5] for start in range(len(sequence) - 4)}
        for first_kmers, copies in groups:
            if len(kmers & first_kmers) > 0.8 * len(first_kmers):
                copies.append(chain)
                break
        else:
            groups.append((kmers, [chain]))
    return [copies for _, copies in groups]


def _find_runs(flags, min_length):
    start = 0
    for flag, run in groupby(flags):
        length = len(list(run))
        if flag and length >= min_length:
            yield range(start, start + length)
        start += length


def _find_soluble_spans(chain):
    states = [residue.sec_structure for residue in chain.residues]
    helices = _find_runs([state.IsHelical() for state in states], MIN_SOLUBLE_HELIX_RESIDUES)
    strands = _find_runs([state.IsExtended() for state in states], MIN_SOLUBLE_STRAND_RESIDUES)
    return sorted([*helices, *strands], key=lambda span: span.start)


def _find_strands(chain):
    is_extended = [residue.sec_structure.IsExtended() for residue in chain.residues]
    return (
        list(_find_runs(is_extended, MIN_STRAND_RESIDUES))
        if np.mean(is_extended) >= MIN_STRAND_FRACTION
        else []
    )


def _find_hydrophobic_helices(chain):
    is_hydrophobic = np.array([letter in HYDROPHOBIC_CODES for letter in get_sequence(chain)])
    is_helical = [residue.sec_structure.IsHelical() for residue in chain.residues]
    return [
        helix
        for helix in _find_runs(is_helical, MIN_HELIX_RESIDUES)
        if np.convolve(is_hydrophobic[helix], np.ones(MIN_HELIX_RESIDUES), "valid").max()
        >= MIN_HYDROPHOBIC_IN_HELIX
    ]
