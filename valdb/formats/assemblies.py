"""Parse mmCIF biological assemblies.

gemmi's parser drops some assemblies and ignores operator products.
"""

import math
import re
from collections.abc import Iterator
from functools import reduce
from itertools import product

import gemmi

from valdb.errors import ValdbError
from valdb.formats.messages import format_list

MAX_OPERATORS = 100_000

_GENERATOR_CATEGORY = "_pdbx_struct_assembly_gen."
_OPERATOR_TAGS = [f"matrix[{row}][{column}]" for row in "123" for column in "123"]
_OPERATOR_TAGS += [f"vector[{row}]" for row in "123"]
# wwPDB lists these subassemblies of a symmetric particle, some in another coordinate frame.
_PARTIAL_ASSEMBLY_PATTERN = re.compile(
    r"(icosahedral|point|helical|crystal) (asym|pentamer|23 hexamer)"
)
_RANGE_PATTERN = re.compile(r"(\d{1,15})-(\d+)")

OperatorsById = dict[str, gemmi.Assembly.Operator]


def extract_assemblies(block: gemmi.cif.Block) -> tuple[list[gemmi.Assembly], list[str]]:
    """Return the biological assemblies of `block`, and a note that lists the invalid ones.

    Erase the generator category from `block`, because gemmi would expand it without a size limit.
    """
    table = block.find(
        _GENERATOR_CATEGORY,
        ["oper_expression", "?assembly_id", "?asym_id_list", "?auth_asym_id_list"],
    )
    generator_rows = [
        [row.str(column) if row.has(column) else "" for column in range(4)] for row in table
    ]
    block.find_mmcif_category(_GENERATOR_CATEGORY).erase()
    if (
        sum(math.prod(map(_count_operator_ids, _parse_factors(row[0]))) for row in generator_rows)
        > MAX_OPERATORS
    ):
        raise ValdbError(
            f"its assemblies specify over {MAX_OPERATORS:,} copies. "
            "Remove _pdbx_struct_assembly_gen."
        )
    assemblies, operators = _read_assembly_descriptions(block), _read_operators(block)
    invalid_names = []
    for expression, assembly_id, subchains, chains in generator_rows:
        name = assembly_id or "1"
        if (assembly := assemblies.setdefault(name, gemmi.Assembly(name))) is None:
            continue
        generator = gemmi.Assembly.Gen()
        generator.subchains = _split_list(subchains)
        generator.chains = [] if subchains else _split_list(chains)
        try:
            for operator in _expand_expression(expression, operators):
                generator.operators.append(operator)
        except KeyError:
            assemblies[name] = None
            invalid_names.append(name)
        assembly.generators.append(generator)
    note = f"Assembly {format_list(invalid_names)} was skipped: it refers to an undefined operator."
    valid_assemblies = [
        assembly
        for assembly in assemblies.values()
        if assembly is not None and len(assembly.generators)
    ]
    return valid_assemblies, [note] if invalid_names else []


def _read_assembly_descriptions(block: gemmi.cif.Block) -> dict[str, gemmi.Assembly | None]:
    """Return the assemblies of `block` by name, in file order; None for a partial assembly."""
    assemblies: dict[str, gemmi.Assembly | None] = {}
    for row in block.find("_pdbx_struct_assembly.", ["id", "?details", "?oligomeric_details"]):
        name, details, oligomer = (
            row.str(column) if row.has(column) else "" for column in range(3)
        )
        assembly = gemmi.Assembly(name)
        assembly.software_determined = "software" in details
        assembly.author_determined = "author" in details or "software" not in details
        assembly.oligomeric_details = oligomer
        assemblies[name] = None if _PARTIAL_ASSEMBLY_PATTERN.match(details) else assembly
    return assemblies


def _read_operators(block: gemmi.cif.Block) -> OperatorsById:
    """Return the operators of `block` by ID, except those with non-finite elements."""
    operators = {}
    for row in block.find("_pdbx_struct_oper_list.", ["id", *_OPERATOR_TAGS, "?type"]):
        numbers = [gemmi.cif.as_number(row[column]) for column in range(1, 13)]
        if all(map(math.isfinite, numbers)):
            rotation = gemmi.Mat33([numbers[:3], numbers[3:6], numbers[6:9]])
            operator = _make_operator(
                row.str(0), gemmi.Transform(rotation, gemmi.Vec3(*numbers[9:]))
            )
            operator.type = row.str(13) if row.has(13) else ""
            operators[operator.name] = operator
    return operators


def _make_operator(name: str, transform: gemmi.Transform) -> gemmi.Assembly.Operator:
    operator = gemmi.Assembly.Operator()
    operator.name, operator.transform = name, transform
    return operator


def _split_list(text: str) -> list[str]:
    return re.findall(r"[^,\s]+", text)


def _parse_factors(expression: str) -> list[list[str]]:
    """Split `expression` into factors: "(X0)(1-5,11)" gives [["X0"], ["1-5", "11"]]."""
    lists = re.split("[()]", "".join(expression.split()))
    return list(filter(None, map(_split_list, lists)))


def _count_operator_ids(factor: list[str]) -> int:
    """Return the number of operator IDs in `factor`, without expanding its ranges."""
    ranges = filter(None, map(_RANGE_PATTERN.fullmatch, factor))
    return len(factor) + sum(max(int(match[2][:18]) - int(match[1]), 0) for match in ranges)


def _iter_operator_ids(factor: list[str]) -> Iterator[str]:
    """Yield the operator IDs in `factor`, with ranges expanded."""
    for item in factor:
        match = _RANGE_PATTERN.fullmatch(item)
        yield from map(str, range(int(match[1]), int(match[2]) + 1)) if match else [item]


def _expand_expression(
    expression: str, operators: OperatorsById
) -> Iterator[gemmi.Assembly.Operator]:
    """Yield the operators of `expression`. In a product, the right operator is applied first."""
    for names in product(*map(_iter_operator_ids, _parse_factors(expression) or [[""]])):
        yield reduce(
            lambda left, right: _make_operator(
                f"{left.name}x{right.name}", left.transform.combine(right.transform)
            ),
            map(operators.__getitem__, names),
        )
