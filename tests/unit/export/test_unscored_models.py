"""Viewer exports of models that have findings but no scores."""

import pytest
from component_entries import write_dna_model
from synthetic_entries import write_incomplete_models

import valdb


@pytest.mark.parametrize(("format", "extension"), [("coot", "py"), ("chimerax", "defattr")])
def test_findings_are_exported_without_scores(tmp_path, format, extension):
    trace, _ = write_incomplete_models(tmp_path)
    dna = write_dna_model(tmp_path / "mirrored.pdb", mirror=True)
    output = tmp_path / f"findings.{extension}"
    for path, expected_text in ((trace, "LYS 1 to LEU 129 lack"), (dna, "chirality")):
        valdb.export_structure(path, output, format)
        assert expected_text in output.read_text()
