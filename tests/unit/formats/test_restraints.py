"""Reading restraint dictionaries, and checking a model against them."""

import gzip

import pytest
from restraint_files import LACTATE_DICTIONARY, write_dictionary, write_lactate_model

import valdb
from valdb.formats.component_dictionary import load_component
from valdb.formats.restraints import MAX_DICTIONARY_BYTES, load_restraints, merge_components

CHIRALITY = "CA OHN C CB negativ"


@pytest.fixture
def read_lactate(tmp_path):
    def read_component(*replacements):
        (dictionary,) = load_restraints(write_dictionary(tmp_path / "lig.cif", replacements))
        return dictionary.components["LIG"]

    return read_component


def assess_ligand(model, restraints):
    """Return the row of the one ligand in `model`, and the notes of its report."""
    report = valdb.assess(model, restraints=restraints)
    (ligand,) = report.components
    return ligand, report.notes


def test_targets_omit_hydrogens(read_lactate):
    component = read_lactate()
    bonds, angles, centers, planes = component.restraints
    assert component.atom_names == ("C", "CA", "CB", "O", "OHN", "OXT")
    assert component.hydrogen_names == ((), ("HA",), (), (), ("HO",), ())
    assert bonds.atoms.tolist() == [[0, 3], [0, 5], [0, 1], [1, 2], [1, 4]]
    assert bonds.value.tolist() == [1.25, 1.25, 1.52, 1.53, 1.42]
    assert (angles.atoms.tolist(), angles.sigma.tolist()) == ([[3, 0, 5], [0, 1, 2]], [3, 3])
    assert (centers.tolist(), planes) == ([[1, 2, 0, 4]], ((0, 1, 3, 5),))


@pytest.mark.parametrize("tag", ["type", "value_order"])
@pytest.mark.parametrize(
    ("bond_type", "orders", "aromatic_count"),
    [("deloc", [2, 1], 0), ("1.5", [2, 1], 0), ("aromatic", [1, 1], 3), ("DOUB", [2, 2], 0)],
)
def test_bond_types(read_lactate, tag, bond_type, orders, aromatic_count):
    component = read_lactate(("deloc", bond_type), ("bond.type", f"bond.{tag}"))
    assert component.bond_order[:2].tolist() == orders
    assert component.is_aromatic.sum() == aromatic_count


@pytest.mark.parametrize(
    ("chirality", "expected"),
    [
        ("CA OHN C CB positiv", [[1, 4, 0, 2]]),
        ("CA OHN C CB negative", [[1, 2, 0, 4]]),
        ("CA OHN C HA negativ", [[1, 4, 0, 2]]),
        ("CA OHN C CB both", []),
        ("C O OXT CA positiv", []),
    ],
)
def test_chiral_centers(read_lactate, chirality, expected):
    assert read_lactate((CHIRALITY, chirality)).restraints.chiral_centers.tolist() == expected


def test_group_sets_category_and_leaving_atom(read_lactate):
    component = read_lactate(("non-polymer", "L-peptide"))
    assert component.category == "peptide linking"
    assert component.is_leaving.tolist() == [False] * 5 + [True]


def test_concatenated_gzip_with_link_and_modification_blocks(tmp_path):
    other_blocks = "data_link_LIG-LYS\n_chem_link_bond.link_id x\ndata_mod_LIG\n_chem_mod.id y\n"
    copies = (LACTATE_DICTIONARY.replace("LIG", name) for name in ("LIG", "A1XYZ", "LYS"))
    path = tmp_path / "all.cif.gz"
    path.write_bytes(gzip.compress(other_blocks.join(copies).encode()))
    assert list(merge_components(load_restraints(path))) == ["LIG", "A1XYZ"]


def test_later_dictionary_overrides_earlier(tmp_path):
    paths = [write_dictionary(tmp_path / name) for name in ("old.cif", "new.cif")]
    assert [dictionary.file_name for dictionary in load_restraints(paths)] == ["new.cif"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("LIG CB  C\n", "", "restrains atom 'CB', which it does not define"),
        ("LIG CB  C\n", "LIG CB C\nLIG CB C\n", "defines atom 'CB' twice"),
        ("LIG CB  C\n", "LIG CB ?\n", "gives atom 'CB' no known element"),
        ("LIG CA CB ", "LIG CA CA ", "bonds atom 'CA' to itself"),
        ("1.53 0.02", "1.53 0", "no positive target and standard deviation for CA-CB"),
        ("1.53 0.02", "1.53", "not a valid restraint dictionary"),
        ("deloc", "wobbly", "not a valid restraint dictionary"),
        ("value_dist", "length", "neither bond lengths nor coordinates"),
        ("_chem_comp_atom.", "_other.", "defines no component"),
    ],
)
def test_invalid_dictionary_raises(read_lactate, old, new, message):
    with pytest.raises(valdb.ValdbError, match=rf"lig\.cif: .*{message}.*refined with\.$"):
        read_lactate((old, new))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "an empty file"),
        (LACTATE_DICTIONARY.encode("utf-16"), "UTF-16 text"),
        (LACTATE_DICTIONARY.partition("_chir.id")[0].encode(), "truncated"),
        (bytes(range(256)), "not a valid restraint dictionary"),
        (gzip.compress(LACTATE_DICTIONARY.encode())[:-20], "truncated"),
        (gzip.compress(bytes(MAX_DICTIONARY_BYTES + 1), 1), "larger than the limit of 10 MB"),
    ],
    ids=["empty", "UTF-16", "truncated table header", "binary", "truncated", "oversized"],
)
def test_corrupt_file_raises(tmp_path, content, message):
    (tmp_path / "lig.cif").write_bytes(content)
    with pytest.raises(valdb.ValdbError, match=rf"lig\.cif: .*{message}.*\.$"):
        load_restraints(tmp_path / "lig.cif")


@pytest.mark.parametrize("mirror", [False, True])
def test_assess_checks_ligand_against_dictionary(tmp_path, mirror):
    model = write_lactate_model(tmp_path / "model.pdb", mirror=mirror)
    assert assess_ligand(model, None)[0].reason == "unknown component"
    ligand, notes = assess_ligand(model, write_dictionary(tmp_path / "lig.cif"))
    assert (ligand.reason, ligand.outliers) == (None, "chirality" if mirror else None)
    assert notes == ("Restraint dictionaries: lig.cif.",)


def test_ccd_entry_gives_targets_from_ideal_coordinates(tmp_path):
    lactate = load_component("LAC")
    names = lactate.atom_names
    atom_tags = ["atom_id", "type_symbol", "pdbx_stereo_config"]
    atom_tags += [f"pdbx_model_Cartn_{axis}_ideal" for axis in "xyz"]
    lines = ["data_LIG", "loop_", *(f"_chem_comp_atom.{tag}" for tag in atom_tags)]
    for name, (x, y, z) in zip(names, lactate.ideal_xyz, strict=True):
        lines.append(f"{name} {name[0]} {'R' if name == 'CA' else 'N'} {x} {y} {z}")
    lines += ["loop_", *(f"_chem_comp_bond.{t}" for t in ("atom_id_1", "atom_id_2", "value_order"))]
    lines += [f"{names[first]} {names[second]} SING" for first, second in lactate.bonds]
    (tmp_path / "lig.cif").write_text("\n".join(lines))
    model = write_lactate_model(tmp_path / "model.pdb", mirror=True)
    assert assess_ligand(model, tmp_path / "lig.cif")[0].outliers == "chirality"


@pytest.mark.parametrize(
    ("replacement", "message"),
    [
        (("LIG", "DRG"), "lig.cif was not used: the model has no residue named DRG."),
        (("CB", "C3"), "lig.cif does not fit LIG, which was not checked: it defines no atom CB."),
    ],
)
def test_mismatched_dictionary_leaves_ligand_unchecked(tmp_path, replacement, message):
    model = write_lactate_model(tmp_path / "model.pdb")
    ligand, notes = assess_ligand(model, write_dictionary(tmp_path / "lig.cif", [replacement]))
    assert (ligand.reason, ligand.bond_rmsz) == ("unknown component", None)
    assert notes[-1].startswith(message)


def test_assess_many_skips_dictionary_among_models(tmp_path):
    model = write_lactate_model(tmp_path / "model.pdb", mirror=True)
    dictionary = write_dictionary(tmp_path / "lig.cif")
    (baseline,) = valdb.assess_many(tmp_path)
    (row,) = valdb.assess_many(model, dictionary, restraints=dictionary)
    assert row["errors"] == baseline["errors"] + 1


def test_export_never_replaces_dictionary(tmp_path):
    model = write_lactate_model(tmp_path / "model.pdb")
    dictionary = write_dictionary(tmp_path / "lig.cif")
    with pytest.raises(valdb.ValdbError, match="this is the input file"):
        valdb.export_structure(model, dictionary, restraints=[dictionary], force=True)
    assert dictionary.read_text() == LACTATE_DICTIONARY
