"""A clean model, and variants of its file with the format deviations of common programs."""

import gzip
import re
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import gemmi
import numpy as np

MODEL_PATH = Path(__file__).parent.parent / "examples" / "membrane_model.pdb"
LEXICAL_VARIANT_NAMES = {
    *("old_entry.ent", "left_aligned.pdb", "UPPER.PDB", "assembly.pdb1", "lower_case.pdb"),
    *("windows.pdb", "old_mac.pdb", "no_last_newline.pdb", "serial_overflows.pdb"),
    *("serial_of_stars.pdb", "serial_of_six_digits.pdb", "serial_after_ter.pdb", "rosetta.pdb"),
    *("atom_on_line_of_ter.pdb", "atom_on_line_of_end.pdb", "joined_files.pdb", "frames.pdb"),
    *("frames_without_endmdl.pdb", "really_mmcif.pdb", "windows_cif.cif", "UPPERCASE.CIF.GZ"),
}
"""Variants that differ from another only in file name, encoding or record layout."""

_CHAIN_B_START_NUMBER = 121


@dataclass(frozen=True)
class AtomSiteRecord:
    name: str
    residue: str
    chain: str
    number: int
    xyz: tuple
    record: str = "ATOM"
    alternate: str = ""
    insertion: str = ""
    occupancy: float = 1.0
    segment: str = ""

    def translate(self, shift, **changes):
        return replace(self, xyz=tuple(np.add(self.xyz, shift)), **changes)


@cache
def load_clean_atoms():
    """Return the atoms of an aquaporin, split into two chains that are both numbered from 5."""
    atoms = []
    for site in gemmi.read_structure(str(MODEL_PATH))[0].all():
        number = site.residue.seqid.num
        residue_id = ("A", number) if number < _CHAIN_B_START_NUMBER else ("B", number - 116)
        atoms.append(
            AtomSiteRecord(
                site.atom.name, site.residue.name, *residue_id, tuple(site.atom.pos.tolist())
            )
        )
    return tuple(atoms)


def format_pdb_line(serial, atom):
    name = atom.name if len(atom.name) == 4 else f" {atom.name:<3}"
    residue_and_chain = (
        f"{atom.residue:<4}{atom.chain:1}" if len(atom.chain) < 2 else atom.residue + atom.chain
    )
    xyz = "".join(f"{value:8.3f}" for value in atom.xyz)
    return (
        f"{atom.record:<6}{serial:5} {name}{atom.alternate:1}{residue_and_chain}"
        f"{atom.number:4}{atom.insertion:1}   {xyz}"
        f"{atom.occupancy:6.2f} 20.00      {atom.segment:<4}{atom.name[0]:>2}  "
    )


def format_pdb(atoms, edit=str, first_serial=1):
    return "".join(
        edit(format_pdb_line(*serial_and_atom)) + "\n"
        for serial_and_atom in enumerate(atoms, first_serial)
    )


def format_mmcif(atoms, *omitted_columns, decimals=3):
    columns = {
        "group_PDB": lambda atom: atom.record,
        "id": lambda atom: next(serials),
        "type_symbol": lambda atom: atom.name[0],
        "label_atom_id": lambda atom: atom.name,
        "label_alt_id": lambda atom: atom.alternate or ".",
        "label_comp_id": lambda atom: atom.residue,
        "label_asym_id": lambda atom: atom.chain or ".",
        "label_entity_id": lambda atom: "?",
        "label_seq_id": lambda atom: atom.number,
        "pdbx_PDB_ins_code": lambda atom: atom.insertion or "?",
        "Cartn_x": lambda atom: f"{atom.xyz[0]:.{decimals}f}",
        "Cartn_y": lambda atom: f"{atom.xyz[1]:.{decimals}f}",
        "Cartn_z": lambda atom: f"{atom.xyz[2]:.{decimals}f}",
        "occupancy": lambda atom: atom.occupancy,
        "B_iso_or_equiv": lambda atom: 20,
        "auth_seq_id": lambda atom: atom.number,
        "auth_asym_id": lambda atom: atom.chain or ".",
        "pdbx_PDB_model_num": lambda atom: 1,
    }
    serials = iter(range(1, len(atoms) + 1))
    included_columns = {
        name: get_value for name, get_value in columns.items() if name not in omitted_columns
    }
    heading = "".join(f"_atom_site.{name}\n" for name in included_columns)
    rows = "".join(
        " ".join(str(get_value(atom)) for get_value in included_columns.values()) + "\n"
        for atom in atoms
    )
    return f"data_model\nloop_\n{heading}{rows}"


def convert_pdb_to_mmcif(text):
    """Return the PDB-format `text` as mmCIF, as `gemmi convert` writes it."""
    structure = gemmi.read_pdb_string(text)
    structure.setup_entities()
    return structure.make_mmcif_document().as_string()


def replace_atom_fields(atoms, **fields):
    """Return `atoms` with `fields` replaced. Each value is a constant or a function of the atom."""
    return [
        replace(
            atom,
            **{name: value(atom) if callable(value) else value for name, value in fields.items()},
        )
        for atom in atoms
    ]


def add_hydrogens(atoms, element="H"):
    hydrogen_names = {
        "N": element,
        "CA": f"{element}A",
        "CB": f"{element}B2",
        "CG1": f"{element}G11",
    }
    result = []
    for atom in atoms:
        result += (
            [atom, atom.translate(0.6, name=hydrogen_names[atom.name])]
            if atom.name in hydrogen_names
            else [atom]
        )
    return result


def build_waters(count, chain="A", residue="HOH", name="O", record="HETATM"):
    grid = np.indices((50, 50, 50)).reshape(3, -1).T[:count] * 3.0 + (70, 70, 20)
    return [
        AtomSiteRecord(name, residue, chain, (300 + index) % 10_000, tuple(xyz), record)
        for index, xyz in enumerate(grid)
    ]


def add_alternate_conformers(atoms, correct_altloc="B", occupancy=0.6):
    """Return `atoms` with a second, displaced conformer for every fifth side chain."""
    result = []
    for atom in atoms:
        if atom.number % 5 or atom.name in ("N", "C", "O"):
            result.append(atom)
        else:
            displaced = atom.translate(
                0.9, alternate="AB".replace(correct_altloc, ""), occupancy=1 - occupancy
            )
            pair = [displaced, replace(atom, alternate=correct_altloc, occupancy=occupancy)]
            result += sorted(pair, key=lambda conformer: conformer.alternate)
    return result


def _add_microheterogeneity(atoms):
    """Return `atoms` with a low-occupancy serine as the first conformer of residue A 10."""
    original = [atom for atom in atoms if (atom.chain, atom.number) == ("A", 10)]
    names = ("N", "CA", "C", "O", "CB", "OG")
    serine = [
        atom.translate(0.3, name=name, residue="SER", alternate="A", occupancy=0.3)
        for atom, name in zip(original, names, strict=False)
    ]
    index = atoms.index(original[0])
    return [
        *atoms[:index],
        *serine,
        *replace_atom_fields(original, alternate="B", occupancy=0.7),
        *atoms[index + len(original) :],
    ]


def _apply_force_field_names(atoms, histidines, **residue_names):
    def get_residue_name(atom):
        return (
            histidines[atom.number % 3]
            if atom.residue == "HIS"
            else residue_names.get(atom.residue, atom.residue)
        )

    def get_atom_name(atom):
        if (atom.chain, atom.number) == (atoms[-1].chain, atoms[-1].number):
            return {"O": "OT1", "OXT": "OT2"}.get(atom.name, atom.name)
        return "CD" if (atom.residue, atom.name) == ("ILE", "CD1") else atom.name

    return replace_atom_fields(atoms, residue=get_residue_name, name=get_atom_name)


def _build_pdb_variants(atoms):
    text = format_pdb(atoms)
    chain_a, chain_b = ([atom for atom in atoms if atom.chain == name] for name in "AB")
    blank_chain_texts = [
        format_pdb(replace_atom_fields(chain, chain="")) for chain in (chain_a, chain_b)
    ]
    displaced_text = format_pdb([atom.translate(np.sin(index)) for index, atom in enumerate(atoms)])
    charmm = _apply_force_field_names(add_hydrogens(atoms), ("HSD", "HSE", "HSP"))
    amber = _apply_force_field_names(
        atoms, ("HID", "HIE", "HIP"), CYS="CYX", ASP="ASH", GLU="GLH", LYS="LYN"
    )
    dummy_atoms = [
        AtomSiteRecord(name, "DUM", "", 5 + index, (index, 0, 15), "HETATM")
        for index, name in enumerate("NO" * 20)
    ]
    lipid = [
        AtomSiteRecord(name, "POPC", "", 7, (90, 90, index))
        for index, name in enumerate(("N", "C12", "O11"))
    ]
    free_amino_acid = [
        atom.translate(60, record="HETATM", number=400) for atom in chain_a if atom.number == 6
    ]
    calcium = "HETATM 9999 CA    CA A  20      90.000  90.000  90.000  1.00 20.00          CA\n"
    title = "TITLE     PROTÉINE À 2 Å\n"
    return {
        "modeller.pdb": format_pdb(atoms, lambda line: f"{line[:66]}       1SG{line[7:11]}"),
        "old_entry.ent": format_pdb(atoms, lambda line: f"{line[:72]}1ABC{line[7:11]}"),
        "left_aligned.pdb": format_pdb(
            atoms, lambda line: f"{line[:12]}{line[13:16]} {line[16:66]}"
        ),
        "only_coordinates.pdb": format_pdb(atoms, lambda line: line[:54]),
        "blank_chains_ter.pdb": "TER\n".join(blank_chain_texts),
        "blank_chains_restart.pdb": "".join(blank_chain_texts),
        "one_chain_id_twice.pdb": format_pdb(chain_a)
        + "TER\n"
        + format_pdb(replace_atom_fields(chain_b, chain="A")),
        "charmm.pdb": format_pdb(
            [
                *replace_atom_fields(charmm, chain="", segment=lambda atom: f"PRO{atom.chain}"),
                *replace_atom_fields(lipid, segment="MEMB"),
                *replace_atom_fields(build_waters(50, "", "TIP3", "OH2", "ATOM"), segment="TIP3"),
            ],
            lambda line: line[:76],
        ),
        "vmd.pdb": format_pdb(
            replace_atom_fields(charmm, chain="P", segment=lambda atom: f"PRO{atom.chain}")
        ),
        "amber.pdb": format_pdb(amber),
        "gromacs.pdb": format_pdb(
            _apply_force_field_names(atoms, ("HISD", "HISE", "HISH"), LYS="LYSH")
        ),
        "packed.pdb.gz": gzip.compress(text.encode()),
        "assembly.pdb1": text,
        "UPPER.PDB": text,
        "lower_case.pdb": format_pdb(
            replace_atom_fields(amber, residue=lambda atom: atom.residue.lower())
        ),
        "windows.pdb": b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
        "old_mac.pdb": text.replace("\n", "\r"),
        "no_last_newline.pdb": text.rstrip(),
        "modèle à moi.pdb": title + text,
        "latin1.pdb": (title + text).encode("latin-1"),
        "opm.pdb": "REMARK      1/2 of bilayer thickness:   15.0\n"
        + format_pdb([*atoms, *dummy_atoms]),
        "hydrogens.pdb": format_pdb(add_hydrogens(atoms)),
        "deuterium.pdb": format_pdb(add_hydrogens(atoms, "D")),
        "ligands.pdb": text + "TER\n" + calcium + format_pdb([*free_amino_acid, *build_waters(20)]),
        "ensemble.pdb": f"MODEL        1\n{text}ENDMDL\n"
        f"MODEL        2\n{displaced_text}ENDMDL\nEND\n",
        "frames.pdb": f"{text}END\n{displaced_text}END\n",
        "frames_without_endmdl.pdb": f"MODEL        1\n{text}MODEL        2\n{displaced_text}",
        "joined_files.pdb": f"{format_pdb(chain_a)}END\n"
        f"REMARK second file\n{format_pdb(chain_b)}END\n",
        "conformers.pdb": format_pdb(add_alternate_conformers(atoms)),
        "tied_conformers.pdb": format_pdb(add_alternate_conformers(atoms, "A", 0.5)),
        "two_residue_types.pdb": format_pdb(_add_microheterogeneity(atoms)),
        "insertions.pdb": format_pdb(_add_insertion_codes(atoms)),
        "negative_numbers.pdb": format_pdb(
            replace_atom_fields(atoms, number=lambda atom: atom.number - 60)
        ),
        "chains_A_and_a.pdb": format_pdb([*chain_a, *replace_atom_fields(chain_b, chain="a")]),
        "two_letter_chains.pdb": format_pdb(
            replace_atom_fields(atoms, chain=lambda atom: f"A{atom.chain}")
        ),
        "serial_overflows.pdb": format_pdb(atoms, first_serial=99_500),
        "serial_of_stars.pdb": format_pdb(atoms, lambda line: f"{line[:6]}*****{line[11:]}"),
        "serial_of_six_digits.pdb": format_pdb(
            atoms, lambda line: f"ATOM 1{line[6:11].replace(' ', '0')}{line[11:]}"
        ),
        "numbers_wrap.pdb": format_pdb(
            replace_atom_fields(
                chain_a, chain="", number=lambda atom: (atom.number + 9950) % 10_000
            )
        )
        + f"TER\n{blank_chain_texts[1]}",
        "five_digit_numbers.pdb": format_pdb(
            replace_atom_fields(atoms, number=lambda atom: atom.number + 9950),
            lambda line: line[:30] + line[-50:] if len(line) > 80 else line,
        ),
        "shared_numbers.pdb": format_pdb(
            replace_atom_fields(atoms, number=lambda atom: atom.number // 3)
        ),
        "serial_after_ter.pdb": f"{format_pdb(chain_a)}TER\n 1234{format_pdb(chain_b)}",
        "atom_on_line_of_ter.pdb": f"{format_pdb(chain_a)}TER{format_pdb(chain_b)}",
        "atom_on_line_of_end.pdb": f"{format_pdb(chain_a)}END{format_pdb(chain_b)}",
        "rosetta.pdb": f"{text}TER\n\nmodel 1\natom_pair_constraint 0.5\n",
        "four_letter_lipids.pdb": format_pdb([*atoms, *replace_atom_fields(lipid, chain="X")]),
        "really_mmcif.pdb": format_mmcif(atoms),
    }


def _add_insertion_codes(atoms):
    return replace_atom_fields(
        atoms,
        number=lambda atom: atom.number // 3,
        insertion=lambda atom: " AB"[atom.number % 3].strip(),
    )


def _build_mmcif_variants(atoms):
    text = format_mmcif(atoms)
    optional_columns = (
        "id",
        "type_symbol",
        "label_alt_id",
        "label_asym_id",
        "group_PDB",
        "occupancy",
    )
    optional_columns += ("label_entity_id", "label_seq_id", "B_iso_or_equiv", "pdbx_PDB_model_num")
    second_model = re.sub(
        r"(?m) 1$", " 2", format_mmcif([atom.translate(np.sin(atom.number)) for atom in atoms])
    )
    water = "HETATM 1 O O . HOH W ? . ? 90 90 90 1 20 {} W 1\n"
    cross_references = {"entity_id": 1, "asym_id": "A", "seq_id": 5, "seq_id_ordinal": 1}
    cross_references |= {"observed": "y", "unp_res": "A", "unp_num": 5, "unp_acc": "P29972"}
    sifts = "".join(
        f"\n_pdbx_sifts_xref_db.{tag} {value}" for tag, value in cross_references.items()
    )
    plddt = "loop_\n_ma_qa_metric.id\n_ma_qa_metric.name\n_ma_qa_metric.mode\n1 pLDDT local\n"
    return {
        "plain.mmcif": text,
        **{f"no_{name}.cif": format_mmcif(atoms, name) for name in optional_columns},
        "minimal_columns.cif": format_mmcif(atoms, *optional_columns),
        "labels_only.cif": format_mmcif(atoms, "auth_seq_id", "auth_asym_id"),
        "second_block.cif": f"data_global\n_audit.creation_method 'a program'\n{text}",
        "no_block.cif": text.partition("\n")[2],
        "unnamed_block.cif": text.replace("data_model", "data_"),
        "block_name_with_spaces.cif": text.replace("data_model", "data_my model 1"),
        "UPPERCASE.CIF.GZ": gzip.compress(text.encode()),
        "windows_cif.cif": b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
        "accents.cif": f"# écrit à la main\n{text}_struct.title 'Protéine à 2 Å'\n",
        "unquoted_accents.cif": f"{text}_struct.title Protéine\n",
        "modelcif.cif": f"{text}{plddt}_exptl.method 'THEORETICAL MODEL'\n",
        "ensemble_cif.cif": text + second_model[second_model.index("ATOM") :],
        "long_chains.cif": format_mmcif(
            replace_atom_fields(atoms, chain=lambda atom: f"Prot{atom.chain}")
        ),
        "conformers_cif.cif": format_mmcif(add_alternate_conformers(atoms)),
        "microheterogeneity.cif": format_mmcif(_add_microheterogeneity(atoms)),
        "insertions_cif.cif": format_mmcif(_add_insertion_codes(atoms)),
        "charmm_cif.cif": format_mmcif(
            _apply_force_field_names(add_hydrogens(atoms), ("HSD", "HSE", "HSP"))
        ),
        "shared_numbers_cif.cif": format_mmcif(
            replace_atom_fields(atoms, number=lambda atom: atom.number // 3)
        ),
        "one_author_chain.cif": re.sub(r"(?m) B 1$", " A 1", text),
        "first_row_blank_chain.cif": text.replace(
            "ATOM", "HETATM 1 C C . ACE X ? . ? 90 90 90 1 20 0 . 1\nATOM", 1
        ).replace(" A ? ", " C ? "),
        "empty_loop.cif": text.replace("loop_", "loop_\n_a.id\n_a.name\n#\n_b.id 1\nloop_"),
        "sifts_two_models.cif": text + second_model.splitlines()[-1] + sifts,
        "over_99999_atoms.cif": text + "".join(map(water.format, range(1000, 100_000))),
    }


@cache
def build_format_variants():
    """Return the content of each variant as bytes, keyed by file name."""
    atoms = list(load_clean_atoms())
    files = _build_pdb_variants(atoms) | _build_mmcif_variants(atoms)
    return {
        name: content.encode() if isinstance(content, str) else content
        for name, content in files.items()
    }
