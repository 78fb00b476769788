"""The statistics table, as text, CSV and LaTeX."""

import csv
import io
from dataclasses import replace

import gemmi
import numpy as np
import pytest
from structure_edits import scale_coordinates

import valdb
from valdb.report.subject import Subject
from valdb.stereochemistry.check import evaluate_stereochemistry
from valdb.stereochemistry.contours import load_default_contours


@pytest.fixture(scope="module")
def subject(examples_directory):
    return Subject.of_file(examples_directory / "1dpx.pdb", contours="shipped")


def replace_report(subject, **changes):
    return replace(subject, report=replace(subject.report, **changes))


def export_text(subject, format):
    valdb.export_statistics(subject, stream := io.BytesIO(), format)
    return stream.getvalue().decode()


def export_rows(subject):
    rows = csv.DictReader(io.StringIO(export_text(subject, "csv")))
    return {(row["section"], row["statistic"]): row for row in rows}


def test_atom_counts_and_mean_b_factors_match_the_file(subject, examples_directory):
    structure = gemmi.read_structure(str(examples_directory / "1dpx.pdb"))  # it owns the atoms
    atoms = list(structure[0].all())
    water_b_factors = [site.atom.b_iso for site in atoms if site.residue.is_water()]
    values = {key: row["value"] for key, row in export_rows(subject).items()}
    assert values["Non-hydrogen atoms", "All"] == str(len(atoms))
    assert values["Non-hydrogen atoms", "Water"] == str(len(water_b_factors))
    assert values["Mean B-factor (Å²)", "Water"] == f"{np.mean(water_b_factors):.1f}"
    assert ("Non-hydrogen atoms", "Nucleic acid") not in values
    assert not any(section == "Fit to data" for section, _ in values)


def test_counts_equal_those_of_the_check(examples_directory):
    subject = Subject.of_file(examples_directory / "membrane_model_shifted.pdb")
    totals = evaluate_stereochemistry(subject.structure, load_default_contours()).totals
    counts = {
        title: (int(row["count"]), int(row["total"]))
        for (_, title), row in export_rows(subject).items()
        if row["total"]
    }
    evaluated, favoured = totals.ramachandran_evaluated, totals.ramachandran_favored
    assert counts == {
        "Favoured (%)": (favoured, evaluated),
        "Allowed (%)": (evaluated - favoured - totals.ramachandran_outliers, evaluated),
        "Outliers (%)": (totals.ramachandran_outliers, evaluated),
        "Rotamer outliers (%)": (totals.rotamer_outliers, totals.rotamers_evaluated),
        "CaBLAM outliers (%)": (totals.cablam_outliers, totals.cablam_evaluated),
        "Cβ outliers (%)": (totals.cbeta_outliers, totals.cbeta_evaluated),
    }


def test_plddt_is_not_reported_as_b_factor(subject):
    columns = subject.report.check_columns | {"plddt": np.full(129, 90.0)}
    row = export_rows(replace_report(subject, check_columns=columns))["Mean B-factor (Å²)", "All"]
    assert (row["value"], row["reason"]) == ("", "the B-factors are scores")


def test_fit_metrics_are_included(subject):
    fit = {"density_summaries": [{"q_score": -0.0123}], "density_components": []}
    subject = replace_report(subject, summaries={**subject.report.summaries, **fit})
    assert export_rows(subject)["Fit to data", "Q-score"]["value"] == "-0.012"
    assert r"\quad Q-score & $-$0.012 \\" in export_text(subject, "latex")


def test_scaled_model_has_a_row_for_its_scale(subject):
    key = "Validation", "Magnification, corrected above"
    assert key not in export_rows(subject)
    scaled = replace(subject, report=valdb.assess(scale_coordinates(subject.structure, 1.04)))
    assert export_rows(scaled)[key]["value"].startswith("1.04")


def test_footnote_does_not_attribute_rama_z_to_the_contours(subject):
    assert export_text(subject, "text").endswith("Rama-Z and CaBLAM are by valdb's own tables.\n")


def test_entry_name_stays_text(subject):
    subject = replace_report(subject, entry="=a_1 & 5% \\input{x}\n")
    assert {row["entry"] for row in export_rows(subject).values()} == {"'=a_1 & 5% \\input{x}\n"}
    latex = export_text(subject, "latex")
    assert r" & =a\_1 \& 5\% \textbackslash{}input\{x\}\textbackslash{}n \\" in latex
    assert latex.isascii()


def test_extension_selects_format_and_inputs_are_protected(subject, tmp_path):
    valdb.export_statistics(subject, tmp_path / "table.tex")
    assert (tmp_path / "table.tex").read_text() == export_text(subject, "latex")
    (model_path := tmp_path / "model.pdb").write_bytes(subject.content)
    with pytest.raises(valdb.ValdbError, match="this is the input file"):
        valdb.export_statistics(model_path, model_path, "text", force=True)


def test_entry_without_stereochemistry_scores_is_rejected(subject):
    with pytest.raises(valdb.ValdbError, match="Run `valdb score`"):
        export_text(replace_report(subject, summaries={}), "text")
