"""Reflections simulated with gemmi, which is independent of valdb's structure factors."""

from pathlib import Path

import gemmi
import numpy as np

EXAMPLE_MODEL = Path(__file__).parents[1] / "examples" / "1dpx.pdb"


def compute_structure_factors(
    structure, resolution, calculator_class=gemmi.DensityCalculatorX, solvent_density=0.35
):
    """Return the Miller indices and structure factors of `structure`, with bulk solvent."""
    calculator = calculator_class()
    calculator.d_min = resolution
    calculator.set_refmac_compatible_blur(structure[0])
    calculator.grid.setup_from(structure)
    calculator.put_model_density_on_grid(structure[0])
    atoms = gemmi.transform_map_to_f_phi(calculator.grid, half_l=True).prepare_asu_data(
        dmin=resolution, unblur=calculator.blur
    )
    mask = gemmi.FloatGrid()
    mask.setup_from(structure, spacing=0.6)
    gemmi.SolventMasker(gemmi.AtomicRadiiSet.Cctbx).put_mask_on_float_grid(mask, structure[0])
    solvent = gemmi.transform_map_to_f_phi(mask, half_l=True).prepare_asu_data(dmin=resolution)
    k_mask = solvent_density * np.exp(-60 / 4 * atoms.make_1_d2_array())
    return np.array(atoms.miller_array), atoms.value_array + k_mask * solvent.value_array


def build_mtz(structure, hkl, columns):
    """Return an MTZ in the crystal of `structure`. `columns` maps "LABEL TYPE" to values."""
    mtz = gemmi.Mtz(with_base=True)
    mtz.spacegroup = structure.find_spacegroup()
    mtz.set_cell_for_all(structure.cell)
    mtz.add_dataset("simulated")
    for name in columns:
        mtz.add_column(*name.split())
    mtz.set_data(np.column_stack([hkl, *columns.values()]).astype(np.float32))
    return mtz


def simulate_reflections(structure=None, resolution=2.0, noise=0.1):
    """Return an MTZ with FP, SIGFP and FreeR_flag of a gemmi `structure`; by default, 1dpx.

    `noise` is the relative error of the amplitudes. R-work is about 0.8 times that.
    """
    structure = structure or gemmi.read_structure(str(EXAMPLE_MODEL))
    hkl, factors = compute_structure_factors(structure, resolution)
    generator = np.random.default_rng(0)
    amplitudes = np.abs(factors) * np.abs(generator.normal(1, noise, len(hkl)))
    flags = generator.integers(20, size=len(hkl))
    columns = {"FP F": amplitudes, "SIGFP Q": noise * amplitudes, "FreeR_flag I": flags}
    return build_mtz(structure, hkl, columns)


def format_structure_factor_cif(mtz):
    """Return `mtz` as the text of a structure-factor mmCIF file."""
    return gemmi.MtzToCif().write_cif_to_string(mtz)


def write_reflections(path, **options):
    """Write `simulate_reflections(**options)` to `path`, as MTZ or mmCIF, and return `path`."""
    mtz = simulate_reflections(**options)
    is_mtz = path.suffix == ".mtz"
    path.write_bytes(mtz.write_to_bytes() if is_mtz else format_structure_factor_cif(mtz).encode())
    return path
