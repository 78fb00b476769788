"""A model with findings, shared by the Coot and ChimeraX tests."""

from dataclasses import replace

import pytest
from finding_exports import SPECIAL_CHARACTERS

from valdb.checks.records import Finding
from valdb.report.subject import Subject


@pytest.fixture(scope="module")
def subject(examples_directory):
    original = Subject.of_file(examples_directory / "1dpx.pdb")
    findings = [
        Finding("missing atoms", "note", 60, 60, "lacks CZ", 1),
        Finding("clash", "warning", 11, 11, SPECIAL_CHARACTERS, 0.6, partner=40),
        Finding("register", "error", 9, 19, "shifted by +1", 11),
        Finding("scale", "warning", None, None, "2% too large", 0.02),
    ]
    return replace(
        original, report=replace(original.report, entry=SPECIAL_CHARACTERS, raw_findings=findings)
    )
