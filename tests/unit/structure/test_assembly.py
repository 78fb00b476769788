"""Parsing of assembly definitions, and building of assemblies from their operators."""

from pathlib import PurePath

import numpy as np
import pytest
from format_variants import format_mmcif, format_pdb, load_clean_atoms
from structure_edits import build_translation_operators, define_assembly

import valdb
from valdb.formats.parsing import parse_coordinates
from valdb.formats.reading import parse_structure
from valdb.formats.writing import to_mmcif_document
from valdb.structure.assembly import IDENTITY_OPERATOR, build_assembly

ROTATION_90 = np.array([[0.0, -1, 0, 50], [1, 0, 0, 0], [0, 0, 1, 0]])


@pytest.fixture(scope="module")
def lysozyme(examples_directory):
    return valdb.read(examples_directory / "1dpx.pdb")


def test_build_assembly_names_copies_and_maps_them_to_source_residues(lysozyme):
    built = build_assembly(lysozyme, define_assembly([0], [IDENTITY_OPERATOR, ROTATION_90]))
    x, y, z = lysozyme.ca.T
    assert built.structure.chain_names == ("A", "A-2")
    assert built.structure.ca == pytest.approx(np.vstack([lysozyme.ca, np.c_[50 - y, x, z]]))
    assert built.source_residue.tolist() == 2 * list(range(len(lysozyme)))
    assert built.structure.sequences == 2 * lysozyme.sequences


def test_build_assembly_ignores_duplicate_operator(lysozyme):
    assert (
        build_assembly(
            lysozyme, define_assembly([0], [IDENTITY_OPERATOR, IDENTITY_OPERATOR])
        ).structure
        is lysozyme
    )


def test_build_assembly_rejects_size_over_limit(lysozyme):
    with pytest.raises(valdb.ValdbError, match="the limit is 10,000,000"):
        build_assembly(
            lysozyme, define_assembly([0], build_translation_operators(np.ones((20_000, 3))))
        )


TRANSLATION = IDENTITY_OPERATOR + np.array([[0, 0, 0, 200], [0, 0, 0, 0], [0, 0, 0, 0]])


def format_assembly_mmcif(expression, description=""):
    columns = [
        f"matrix[{i}][{j}]" if j < 4 else f"vector[{i}]" for i in (1, 2, 3) for j in (1, 2, 3, 4)
    ]
    lines = [format_mmcif(load_clean_atoms()), description, "loop_"]
    lines += [f"_pdbx_struct_oper_list.{name}" for name in ("id", *columns)]
    for name, operator in {"1": IDENTITY_OPERATOR, "2": ROTATION_90, "X0": TRANSLATION}.items():
        lines.append(" ".join(map(str, [name, *operator.ravel()])))
    generator = {"assembly_id": 1, "oper_expression": f"'{expression}'", "asym_id_list": "A"}
    lines += [f"_pdbx_struct_assembly_gen.{tag} {value}" for tag, value in generator.items()]
    return "\n".join(lines).encode()


def parse_operators(content):
    assemblies = parse_structure(content, PurePath("model")).assemblies
    return [
        generator.operators.tolist() for assembly in assemblies for generator in assembly.generators
    ]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("1,2", [IDENTITY_OPERATOR, ROTATION_90]),
        ("(1-2, X0)", [IDENTITY_OPERATOR, ROTATION_90, TRANSLATION]),
        ("(1)(1-2)", [IDENTITY_OPERATOR, ROTATION_90]),
        ("(X0)(1,2)", [TRANSLATION, ROTATION_90 + TRANSLATION - IDENTITY_OPERATOR]),
        ("(2)(X0)", [[[0, -1, 0, 50], [1, 0, 0, 200], [0, 0, 1, 0]]]),
    ],
)
def test_operator_expression_applies_rightmost_operator_first(expression, expected):
    content = format_assembly_mmcif(expression)
    exported = to_mmcif_document(parse_coordinates(content).model, "model").as_string().encode()
    assert parse_operators(content) == parse_operators(exported) == [np.array(expected).tolist()]


@pytest.mark.parametrize(
    ("details", "assembly_count"), [("'my tetramer'", 1), ("?", 1), ("'icosahedral pentamer'", 0)]
)
def test_assembly_is_parsed_unless_details_describe_particle_fragment(details, assembly_count):
    description = f"_pdbx_struct_assembly.id 1 _pdbx_struct_assembly.details {details}"
    assert len(parse_operators(format_assembly_mmcif("1,2", description))) == assembly_count


def test_assembly_with_undefined_operator_is_skipped_with_note():
    structure = parse_structure(format_assembly_mmcif("1-3"), PurePath("model"))
    assert structure.assemblies == ()
    assert structure.notes == ("Assembly 1 was skipped: it refers to an undefined operator.",)


def test_operator_product_over_copy_limit_is_rejected():
    with pytest.raises(valdb.ValdbError, match="over 100,000 copies"):
        parse_operators(format_assembly_mmcif("(1-2)" * 40))


def test_pdb_assembly_without_biomolecule_record_is_parsed():
    rows = (
        f"REMARK 350   BIOMT{index + 1}   1" + "{:10.6f}{:10.6f}{:10.6f}{:15.5f}\n".format(*row)
        for index, row in enumerate(TRANSLATION)
    )
    text = (
        "REMARK 350 APPLY THE FOLLOWING TO CHAINS: A\n"
        + "".join(rows)
        + format_pdb(load_clean_atoms())
    )
    assert parse_operators(text.encode()) == [[TRANSLATION.tolist()]]
