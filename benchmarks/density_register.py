"""Measure how well the density alone finds register errors, planted and real.

usage: density_register.py DATA TABLES development|test|real

Every segment of 20 bonded residues is rebuilt 1 to 4 out of register, with other residue names and
side chains, in one of four models per entry. Each model is written, read and fitted again, so an
X-ray map is phased by the wrong sequence. `real` lists the findings on models with known errors.
"""

import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import gemmi
import numpy as np
from density_data import list_entries

import valdb
from valdb.checks.experimental_data import ExperimentalData
from valdb.density.check import compute_fit
from valdb.density.register import assign_register
from valdb.qmeanbrane import load_model
from valdb.structure.amino_acids import ATOM_NAMES, CA, RESIDUE_TYPES, UNK, C, N, O
from valdb.structure.geometry import superpose_points
from valdb.structure.structure import get_slot_coordinates
from valdb.training.perturbations import rebuild_side_chains, rotate_about_axes, update_coordinates

SEGMENT_LENGTH, MODELS_PER_ENTRY, MAX_PLANTED_SHIFT = 20, 4, 4
CA_NOISE, PEPTIDE_NOISE = 0.4, 25.0  # Å per axis, and degrees
MAX_RESOLUTION = 4.0
ENTRIES_WITH_ERRORS = ("3j5p", "rnase_tutorial", "2h6o", "2z62", "2a0x", "3atp", "3io0")


def list_segments(structure, rng):
    """Return (first position, shift) for consecutive segments whose new sequence is modelled."""
    is_standard = ~structure.lacks_backbone & (structure.residue_type != UNK)
    segment_index, segments, first = structure.segment_index, [], 0
    while first + SEGMENT_LENGTH <= len(structure):
        shift = int(rng.integers(1, MAX_PLANTED_SHIFT + 1) * rng.choice([-1, 1]))
        rows = np.arange(first + min(shift, 0), first + SEGMENT_LENGTH + max(shift, 0))
        if (
            0 <= rows[0] <= rows[-1] < len(structure)
            and is_standard[rows].all()
            and np.ptp(segment_index[rows]) == 0
        ):
            segments.append((first, shift))
            first += SEGMENT_LENGTH
        else:
            first += 1
    return segments


def perturb_backbone(structure, is_selected, rng):
    """Displace each selected CA, and rotate the peptide planes between them."""
    xyz = get_slot_coordinates(structure)
    step = rng.normal(0, CA_NOISE, (len(structure), 3)) * is_selected[:, None]
    xyz[:, CA] += step
    xyz[:, N] += (2 * step + np.roll(step, 1, axis=0)) / 3
    xyz[:, [C, O]] += (2 * step + np.roll(step, -1, axis=0))[:, None] / 3
    rows = np.flatnonzero(is_selected[:-1] & is_selected[1:] & structure.bonded_to_next[:-1])
    plane = np.stack([xyz[rows, C], xyz[rows, O], xyz[rows + 1, N]], axis=1)
    degrees = rng.normal(0, PEPTIDE_NOISE, len(rows))
    plane = rotate_about_axes(plane, xyz[rows, CA], xyz[rows + 1, CA], degrees)
    xyz[rows, C], xyz[rows, O], xyz[rows + 1, N] = plane.swapaxes(0, 1)
    return update_coordinates(structure, xyz, is_selected)


def build_misthreaded_model(entry, structure, segments, rng, is_perturbed):
    """Return the model of `entry` with `segments` rebuilt, as read from a new file."""
    types, is_selected = structure.residue_type.copy(), np.zeros(len(structure), bool)
    for first, shift in segments:
        rows = np.arange(first, first + SEGMENT_LENGTH)
        types[rows], is_selected[rows] = structure.residue_type[rows + shift], True
    moved = perturb_backbone(structure, is_selected, rng) if is_perturbed else structure
    library = load_model().parameters.rotamer_library
    xyz = get_slot_coordinates(
        rebuild_side_chains(replace(moved, residue_type=types), is_selected, library)
    )
    model, chain_names = gemmi.read_structure(str(entry.model_path)), structure.residue_chain_name
    for row in np.flatnonzero(is_selected):
        label = f"{structure.number[row]}{structure.insertion[row]}"
        residue = model[0][str(chain_names[row])][label][0]
        atom = gemmi.Atom()
        atom.occ, atom.b_iso = 1, structure.b_factor[row, CA]
        residue.name = RESIDUE_TYPES[types[row]]
        del residue[:]
        for name, position in zip(ATOM_NAMES[types[row]].tolist(), xyz[row], strict=True):
            if np.isfinite(position).all():
                atom.name, atom.element = name, gemmi.Element(name[0])
                atom.pos = gemmi.Position(*position)
                residue.add_atom(atom)
    model.setup_entities()
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "planted.cif")
        model.make_mmcif_document().write_file(str(path))
        return valdb.read(path)


def iter_planted_models(entry, structure, is_perturbed):
    """Yield the segments and the structure of each model with planted errors."""
    rng = np.random.default_rng(0)
    segments = list_segments(structure, rng)
    for index in range(min(MODELS_PER_ENTRY, len(segments))):
        selected = segments[index::MODELS_PER_ENTRY]
        yield selected, build_misthreaded_model(entry, structure, selected, rng, is_perturbed)


def fit_entry(structure, entry, kind):
    resolution = entry.resolution if kind == "map" else None
    return compute_fit(structure, ExperimentalData(kind, entry.data_path, resolution))


def count_planted(segments, shifts, findings):
    """Count the `segments` that are found, found with another shift, and mostly confirmed."""
    counts = Counter()
    for first, shift in segments:
        end = first + SEGMENT_LENGTH
        overlapping = [item for item in findings if item.first < end and item.last >= first]
        severities = {item.severity for item in overlapping if item.shift == -shift}
        counts["planted"] += 1
        counts["found"] += bool(severities - {"note"})
        counts["found or noted"] += bool(severities)
        counts["wrong shift"] += bool(overlapping) and not severities
        counts["confirmed"] += int(np.mean(shifts[first:end] == 0) >= 0.5)
    return counts


def describe_findings(structure, findings):
    chain_names = structure.residue_chain_name
    return "; ".join(
        f"{chain_names[item.first]} {structure.number[item.first]}-{structure.number[item.last]} "
        f"{item.shift:+} {item.severity} ({item.message.split()[-1]})"
        for item in findings
    )


def measure_entry(entry, kind):
    """Return counts for the deposited model, and for planted errors without and with noise."""
    structure = valdb.read(entry.model_path)
    fit = fit_entry(structure, entry, kind)
    assign_register(structure, fit)  # loads the kernels and the weights
    start = time.process_time()
    shifts, findings = assign_register(structure, fit)
    deposited = Counter(
        seconds=time.process_time() - start,
        residues=len(structure),
        confirmed=int((shifts == 0).sum()),
        warnings=sum(item.severity != "note" for item in findings),
        notes=sum(item.severity == "note" for item in findings),
    )
    planted = Counter(), Counter()
    for is_perturbed, counts in enumerate(planted):
        for segments, model in iter_planted_models(entry, structure, is_perturbed):
            counts += count_planted(
                segments, *assign_register(model, fit_entry(model, entry, kind))
            )
    print(
        f"{entry.name:15}{entry.resolution:5.2f} Å{len(structure):5} residues,"
        f"{deposited['confirmed'] / len(structure):5.0%} confirmed; found {planted[0]['found']} "
        f"and {planted[1]['found']} of {planted[0]['planted']}",
        describe_findings(structure, findings),
        flush=True,
    )
    return deposited, *planted


def report_part(data, tables, part):
    for kind in ("map", "reflections"):
        entries = list_entries(data, tables, kind, part)
        results = [measure_entry(entry, kind) for entry in entries]
        print(kind, "as deposited:", dict(sum((result[0] for result in results), Counter())))
        for column, name in ((1, "same backbone"), (2, "perturbed backbone")):
            counts = [
                result[column]
                for entry, result in zip(entries, results, strict=True)
                if entry.resolution <= MAX_RESOLUTION and result[column]
            ]
            median = np.median([count["found"] / count["planted"] for count in counts])
            print(f"{kind}, {name}: {dict(sum(counts, Counter()))}, median {median:.0%}")


def superpose_chain(structure, reference):
    """Return `structure` moved onto `reference`, by the equally numbered CAs of chain A."""
    rows, reference_rows = (
        np.flatnonzero(item.residue_chain_name == "A") for item in (structure, reference)
    )
    _, first, second = np.intersect1d(
        structure.number[rows], reference.number[reference_rows], return_indices=True
    )
    transform = superpose_points(structure.ca[rows[first]], reference.ca[reference_rows[second]])
    model = replace(structure.atomic_model, xyz=transform.apply(structure.atomic_model.xyz))
    return replace(structure, xyz=transform.apply(structure.xyz), atomic_model=model)


def report_real_errors(data, tables):
    """Print the findings on each model beside the data of an entry with known errors."""
    for kind in ("map", "reflections"):
        for entry in list_entries(data, tables, kind, "all"):
            if entry.name in ("6yyt", "7bv2"):
                earlier = valdb.read(data / "register" / "6nur.pdb")
                models = [superpose_chain(earlier, valdb.read(entry.model_path))]
            elif entry.name in (*ENTRIES_WITH_ERRORS, "5ni1", "5fn5", "1oed"):
                paths = {entry.model_path, *entry.model_path.parent.glob("*.pdb")}
                models = [valdb.read(path) for path in sorted(paths) if "5fn5_C" not in path.name]
            else:
                continue
            for model in models:
                shifts, findings = assign_register(model, fit_entry(model, entry, kind))
                print(
                    f"{model.name} in {entry.name}: {np.mean(shifts == 0):.0%} confirmed;",
                    describe_findings(model, findings) or "no findings",
                )


if __name__ == "__main__":
    data_directory, table_directory, requested_part = (
        Path(sys.argv[1]),
        Path(sys.argv[2]),
        sys.argv[3],
    )
    if requested_part == "real":
        report_real_errors(data_directory, table_directory)
    else:
        report_part(data_directory, table_directory, requested_part)
