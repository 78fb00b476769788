"""The fit of a model to a cryo-EM map."""

from dataclasses import replace

import gemmi
import numpy as np
import pytest
from scipy.ndimage import map_coordinates
from synthetic_density import simulate_map, write_map

import valdb
from valdb.checks.experimental_data import ExperimentalData
from valdb.density.interpolation import interpolate
from valdb.density.map_fit import fit_map
from valdb.density.q_score import compute_q_scores
from valdb.errors import DensityError
from valdb.structure.atomic_model import ComponentType


@pytest.fixture(scope="module")
def lysozyme(examples_directory):
    return valdb.read(examples_directory / "1dpx.pdb")


@pytest.fixture(scope="module")
def grid(lysozyme):
    return simulate_map(lysozyme, 2.5)


@pytest.fixture
def fit_grid(lysozyme, tmp_path):
    def fit(grid, structure=lysozyme, resolution=2.5, **options):
        path = write_map(tmp_path / "a.mrc", grid, use_origin=True)
        return fit_map(structure, ExperimentalData("map", path, resolution, **options))

    return fit


def compute_q_score_by_definition(grid, xyz, atom):
    points, radii = [xyz[atom]] * 8, [0.0] * 8
    for radius in np.arange(1, 21) / 10:
        for count in range(8, 108, 2):
            height, azimuth = np.linspace(-1, 1, count), np.zeros(count)
            azimuth[1:-1] = np.cumsum(3.6 / np.sqrt(count * (1 - height[1:-1] ** 2)))
            sine = np.sin(np.arccos(height))
            shell = np.column_stack([sine * np.cos(azimuth), sine * np.sin(azimuth), height])
            shell = xyz[atom] + radius * shell
            shell = shell[np.linalg.norm(shell[:, None] - xyz, axis=2).min(axis=1) >= 0.9 * radius]
            if len(shell) >= 8:
                points += list(shell)
                radii += [radius] * len(shell)
                break
    values = map_coordinates(grid.values, (points @ grid.matrix + grid.offset).T, order=1)
    return np.corrcoef(values, np.exp(-np.square(radii) / (2 * 0.4**2)))[0, 1]


def test_q_score_follows_its_definition_also_beside_a_close_conformer(lysozyme, grid):
    xyz = lysozyme.xyz[:40].astype(float)
    xyz = np.vstack([xyz, xyz[20:26] + 0.2])
    expected = [compute_q_score_by_definition(grid, xyz, atom) for atom in range(12, 30)]
    np.testing.assert_allclose(compute_q_scores(grid, xyz)[12:30], expected, atol=1e-4)


def test_correct_model_scores_well_and_has_no_finding(lysozyme, grid, fit_grid):
    fit, model = fit_grid(grid, contour_level=0.3), lysozyme.atomic_model
    assert not fit.findings
    assert not fit.reasons.any()
    assert fit.summary["expected_q_score"] == pytest.approx(0.618, abs=1e-3)
    assert fit.summary["q_score"] > 0.6
    assert fit.summary["rscc"] > 0.85
    assert fit.summary["best_pixel_size"] == pytest.approx(2.5 / 3, rel=0.003)
    assert fit.summary["atom_inclusion"] == pytest.approx(
        np.mean(interpolate(grid, model.xyz) > 0.3), abs=2e-3
    )
    is_amino_acid = model.residue_type == ComponentType.AMINO_ACID
    assert (np.isfinite(fit.q_score.backbone) == is_amino_acid).all()
    assert np.isnan(fit.q_score.side_chain[model.residue_name == "GLY"]).all()


def test_offset_and_scale_of_the_values_do_not_matter(grid, fit_grid):
    fit, other = fit_grid(grid), fit_grid(grid._replace(values=1000 * grid.values + 3000))
    np.testing.assert_allclose(other.q_score, fit.q_score, atol=1e-3)
    np.testing.assert_allclose(other.rscc, fit.rscc, atol=1e-3)


def test_residues_outside_the_box_or_masked_have_a_reason(grid, fit_grid):
    values = grid.values[: len(grid.values) // 2].copy()
    values[:, : values.shape[1] // 2] = 0
    fit = fit_grid(grid._replace(values=values))
    assert set(fit.reasons) == {None, "outside the map", "masked in the map"}
    assert (np.isnan(fit.q_score.whole) == fit.reasons.astype(bool)).all()
    assert (np.isnan(fit.rscc.whole) == fit.reasons.astype(bool)).all()
    assert not fit.findings


@pytest.mark.parametrize(("factor", "origin_shift"), [(1.025, 25), (0.95, 0)])
def test_wrong_pixel_size_is_a_scale_finding(grid, fit_grid, factor, origin_shift):
    offset = grid.offset + origin_shift * (1 - 1 / factor)
    fit = fit_grid(grid._replace(matrix=grid.matrix / factor, offset=offset))
    assert [finding.kind for finding in fit.findings] == ["scale"]
    assert fit.summary["pixel_size"] == pytest.approx(factor * 2.5 / 3)
    assert fit.summary["best_pixel_size"] == pytest.approx(2.5 / 3, rel=0.003)


def test_model_slightly_off_its_map_is_one_finding(lysozyme, grid, tmp_path):
    shifted = grid._replace(offset=grid.offset + grid.matrix @ [0.9, 0, 0])
    path = write_map(tmp_path / "a.mrc", shifted, use_origin=True)
    report = valdb.assess(lysozyme, map=path, resolution=2.5)
    (finding,) = (
        finding
        for finding in report.findings
        if finding.density_support or finding.check_name == "density"
    )
    assert finding.severity == "error"
    assert "after a shift of (-0.9, 0.0, 0.0) Å" in finding.message


def test_misplaced_backbone_gets_no_rotamer_warning(lysozyme, grid, examples_directory, tmp_path):
    source = gemmi.read_structure(str(examples_directory / "1dpx.pdb"))
    for residue in source[0][0][105:129]:
        for atom in residue:
            atom.pos += gemmi.Position(2.5, 0, 0)
    source.write_pdb(str(tmp_path / "a.pdb"))
    path = write_map(tmp_path / "a.mrc", grid, use_origin=True)
    report = valdb.assess(tmp_path / "a.pdb", map=path, resolution=2.5)
    is_poor = report.columns["backbone_supported"] == 0
    fixes = [
        finding
        for finding in report.raw_findings
        if finding.check_name == "density" and finding.suggested_chi
    ]
    assert {fix.severity for fix in fixes if is_poor[fix.first]} == {"note"}


def test_one_residue_does_not_determine_the_pixel_size(
    grid, fit_grid, examples_directory, tmp_path
):
    source = gemmi.read_structure(str(examples_directory / "1dpx.pdb"))
    gemmi.Selection("28").copy_structure_selection(source).write_pdb(str(tmp_path / "a.pdb"))
    assert "best_pixel_size" not in fit_grid(grid, valdb.read(tmp_path / "a.pdb")).summary


def test_zero_occupancy_does_not_lower_the_correlation(lysozyme, grid, fit_grid):
    model = lysozyme.atomic_model
    model = replace(model, occupancy=np.where(model.residue_index == 27, 0, model.occupancy))
    assert fit_grid(grid, replace(lysozyme, atomic_model=model)).rscc.whole[27] > 0.85


def test_poor_model_is_scored_even_if_it_fits_better_shifted(grid, fit_grid):
    fit = fit_grid(grid._replace(values=0.2 * grid.values + np.roll(grid.values, 6, axis=1)))
    assert fit.summary["q_score"] < 0.3
    assert "after a shift of (0.0, 5.0, 0.0) Å" in fit.findings[0].message


@pytest.mark.parametrize(
    ("alter", "cause"),
    [
        (lambda grid: {"values": grid.values[:, :, ::-1]}, "the map is mirrored"),
        (lambda grid: {"values": -grid.values}, "contrast is inverted"),
        (lambda grid: {"values": 0 * grid.values}, "zero at 100% of its atoms"),
        (lambda grid: {"values": np.rot90(grid.values, 2)}, "frame: .* by chance"),
        (lambda grid: {"offset": grid.offset + 300}, "frame: 100% of its atoms are outside"),
        (
            lambda grid: {"offset": np.add(grid.offset, [6, 0, 0])},
            r"frame: .* \(-5.0, 0.0, 0.0\) Å",
        ),
    ],
)
def test_map_in_another_frame_raises_with_the_cause(grid, fit_grid, alter, cause):
    with pytest.raises(DensityError, match=cause):
        fit_grid(grid._replace(**alter(grid)))


def test_resolution_defaults_to_the_models(lysozyme, grid, fit_grid):
    assert fit_grid(grid, resolution=None).resolution == lysozyme.metadata.resolution
    unknown = replace(lysozyme, metadata=replace(lysozyme.metadata, resolution=None))
    with pytest.raises(DensityError, match=r"resolution is unknown.*--resolution"):
        fit_grid(grid, unknown, resolution=None)


def test_crystal_map_is_periodic(lysozyme, examples_directory, tmp_path):
    source = gemmi.read_structure(str(examples_directory / "1dpx.pdb"))
    calculator, ccp4 = gemmi.DensityCalculatorX(), gemmi.Ccp4Map()
    calculator.d_min = 2.5
    calculator.set_grid_cell_and_spacegroup(source)
    calculator.put_model_density_on_grid(source[0])
    ccp4.grid = calculator.grid
    ccp4.update_ccp4_header()
    ccp4.write_ccp4_map(str(tmp_path / "a.ccp4"))
    fit = fit_map(lysozyme, ExperimentalData("map", tmp_path / "a.ccp4"))
    assert fit.grid.is_periodic
    assert np.isfinite(fit.q_score.whole).all()
    assert fit.summary["q_score"] > 0.7
