"""Findings in ChimeraX attribute files."""

import re
from dataclasses import replace

import numpy as np
import pytest
from finding_exports import SPECIAL_CHARACTERS, export_to_bytes

import valdb


def test_chimerax_assigns_finding_to_all_its_residues(subject):
    lines = export_to_bytes(subject, "chimerax").decode().splitlines()
    assert lines[-1] == "# warning: scale: 2% too large"
    sections = {}
    for line in lines[:-2]:
        if line.startswith("attribute: "):
            values = sections[line.removeprefix("attribute: ")] = {}
        elif not re.fullmatch("recipient: residues|match mode: non-zero", line):
            _, specifier, value = line.split("\t")
            values[int(specifier.removeprefix("/A:"))] = value
    segment = range(10, 21)
    assert sections["finding_level"] == dict.fromkeys(segment, "3") | {41: "2", 61: "1"}
    assert sections["finding_place"] == dict.fromkeys(segment, "1") | {12: "3", 41: "3", 61: "4"}
    assert sections["finding"][61] == '"ARG 61, missing atoms: lacks CZ"'
    assert sections["finding"][41].startswith(f'"MET 12, clash: {SPECIAL_CHARACTERS[:20]}')


def replace_column(subject, column, name):
    columns = {
        **subject.report.check_columns,
        column: np.full(subject.report.residue_count, name, object),
    }
    return replace(subject, report=replace(subject.report, check_columns=columns))


def test_chimerax_selects_assembly_chain_case_sensitively(subject):
    assert b'\t//chain_id=="a-2":61\t' in export_to_bytes(
        replace_column(subject, "chain", "a-2"), "chimerax"
    )


@pytest.mark.parametrize("column_and_value", [("chain", "*"), ("chain", '"'), ("insertion", "-")])
def test_chimerax_rejects_ids_that_would_select_other_residues(subject, column_and_value):
    with pytest.raises(valdb.ValdbError, match="ChimeraX cannot select"):
        export_to_bytes(replace_column(subject, *column_and_value), "chimerax")
