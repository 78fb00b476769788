"""Serialization, lookup and training of torsion contours."""

import zlib
from dataclasses import replace

import numpy as np
import pytest

import valdb
from valdb.stereochemistry.check import evaluate_stereochemistry
from valdb.stereochemistry.contour_lookup import lookup_percentiles
from valdb.stereochemistry.contours import Contours, load_default_contours
from valdb.stereochemistry.torsions import TORSION_CLASSES, Torsions
from valdb.training import contours as training
from valdb.training.contours import select_well_ordered_torsions, train_contours


def test_contours_round_trip_through_bytes():
    default_contours = load_default_contours()
    restored = Contours.from_bytes(default_contours.to_bytes())
    assert (restored.name, restored.description) == (
        default_contours.name,
        default_contours.description,
    )
    assert (restored.levels == default_contours.levels).all()


def test_name_depends_on_percentiles():
    default_contours = load_default_contours()
    assert (
        replace(default_contours, percentiles=default_contours.percentiles / 2).name
        != default_contours.name
    )


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda content: b"",
        lambda content: content[:-5],
        lambda content: b"V" + content[1:],
        lambda content: content[:999] + b"..." + content[1002:],
        lambda content: content[:17] + zlib.compress(bytes(20_000_000), 1),
    ],
)
def test_from_bytes_rejects_corrupt_content(corrupt):
    with pytest.raises(valdb.ValdbError, match="Train them again"):
        Contours.from_bytes(corrupt(load_default_contours().to_bytes()))


def test_train_contours_reports_required_residue_count(examples_directory):
    with pytest.raises(valdb.ValdbError, match=r"mine: only 0 well-ordered .* needs \d+"):
        train_contours(iter([valdb.read(examples_directory / "1dpx.pdb")]), "mine")


def test_lookup_percentiles_separates_favored_regions_from_outliers():
    angles = np.array([[-63.0, -43], [-120, 130], [100, -100], [-180, 180], [180, -180]])
    helix, strand, outlier, *corners = lookup_percentiles(
        load_default_contours(), Torsions(np.zeros(5, int), angles)
    )
    assert helix > strand > 0.02
    assert outlier < 0.0005
    assert corners[0] == corners[1]


@pytest.mark.parametrize(
    ("percentile", "is_counted", "expected_finding"),
    [
        (0.0005, True, ("warning", "is a rotamer outlier")),
        (0.002, True, ("note", "is a borderline rotamer outlier")),
        (0.004, False, ("note", "is allowed, but close to a rotamer outlier")),
        (0.007, False, None),
    ],
)
def test_rotamer_near_a_trained_contour_is_a_note(
    examples_directory, percentile, is_counted, expected_finding
):
    shipped = load_default_contours()
    contours = replace(shipped, percentiles=np.full_like(shipped.percentiles, percentile))
    result = evaluate_stereochemistry(valdb.read(examples_directory / "1dpx.pdb"), contours)
    valine = 1
    findings = [
        (finding.severity, finding.message.partition(":")[0].removeprefix("VAL 2 "))
        for finding in result.findings
        if (finding.kind, finding.first) == ("rotamer", valine)
    ]
    assert findings == ([expected_finding] if expected_finding else [])
    assert ("rotamer" in (result.outliers[valine] or "")) == is_counted
    assert result.totals.pct_rotamer == 100 * is_counted


def test_trained_percentiles_are_calibrated_on_new_samples(monkeypatch):
    rng, leucine = (
        np.random.default_rng(0),
        [torsion_class.name for torsion_class in TORSION_CLASSES].index("LEU"),
    )

    def sample_torsions(classes):
        return Torsions(classes, rng.normal(175, 9, (len(classes), 4)))

    # All classes except leucine get the minimum sample size.
    sample_sizes = [40_000 if index == leucine else 3000 for index in range(len(TORSION_CLASSES))]
    monkeypatch.setattr(training, "select_well_ordered_torsions", lambda torsions: [torsions])
    contours = train_contours(
        [sample_torsions(np.repeat(np.arange(len(TORSION_CLASSES)), sample_sizes))], "sampled"
    )
    percentiles = lookup_percentiles(contours, sample_torsions(np.full(100_000, leucine)))
    expected_fraction = 0.003 * training.OUTLIER_INFLATION_FACTOR  # the samples have no errors
    assert (percentiles < 0.003).mean() == pytest.approx(expected_fraction, rel=0.35)
    assert (percentiles < 0.2).mean() == pytest.approx(0.2, rel=0.1)


def test_training_excludes_residues_with_high_or_zero_b_factors(examples_directory):
    lysozyme = valdb.read(examples_directory / "1dpx.pdb")
    assert all(len(torsions.angles) > 50 for torsions in select_well_ordered_torsions(lysozyme))
    for b_factor in (lysozyme.b_factor + 40, lysozyme.b_factor * 0):
        disordered = replace(lysozyme, b_factor=b_factor)
        assert not any(
            len(torsions.angles) for torsions in select_well_ordered_torsions(disordered)
        )
