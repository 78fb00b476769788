"""Corrupt input is accepted or raises a one-line `ValdbError`, with no warning, crash or hang.

FUZZ_ROUNDS=100 multiplies the number of cases by 100.
"""

import gzip
import io
import os
import re
import signal
import zipfile
from collections import Counter
from functools import partial
from pathlib import PurePath
from random import Random

import gemmi
import numpy as np
import pytest
from file_corruption import corrupt_bytes, corrupt_words
from format_variants import MODEL_PATH, build_format_variants
from reference_tables import write_reference_tables
from restraint_files import LACTATE_DICTIONARY
from synthetic_contours import write_synthetic_grids
from synthetic_density import build_map_header
from synthetic_entries import LYSOZYME_PATH, write_entry
from synthetic_reflections import build_mtz, format_structure_factor_cif

import valdb
from valdb import ValdbError
from valdb.formats.identifiers import derive_local_name, parse_pdb_id, to_extended_id
from valdb.formats.maps import read_map_header, read_map_region, read_unit_cell_map
from valdb.formats.reading import parse_structure
from valdb.formats.reflections import read_reflections
from valdb.formats.restraints import RestraintDictionary
from valdb.ingest.input_files import list_input_files
from valdb.ingest.reference_data import read_reference_tables
from valdb.ingest.result import IngestResult
from valdb.ingest.spreadsheets import read_id_list, read_metadata_table
from valdb.report.as_html import write_report
from valdb.report.as_text import format_report
from valdb.report.subject import Subject
from valdb.runtime.processes import map_in_subprocesses
from valdb.stereochemistry import top8000
from valdb.structure.lddt import lddt

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*fork:DeprecationWarning")

ROUND_COUNT = int(os.environ.get("FUZZ_ROUNDS", 1))
TIMEOUT_SECONDS = 120


def generate_cases(originals, case_count, corrupt=corrupt_bytes):
    return (
        corrupt(originals[index % len(originals)], Random(index))
        for index in range(case_count * ROUND_COUNT)
    )


def run_fuzzer(process_content, originals, case_count, corrupt=corrupt_bytes):
    contents = list(generate_cases(originals, case_count, corrupt))

    def run_case(seed):
        signal.alarm(TIMEOUT_SECONDS)
        try:
            process_content(contents[seed])
        except ValdbError as error:
            return f"seed {seed}: {error!r}" if "\n" in str(error) else "rejected"
        except Exception as error:
            return f"seed {seed}: {error!r}"
        return "read"

    outcome_counts = Counter(
        str(outcome) for _, outcome in map_in_subprocesses(run_case, range(len(contents)))
    )
    assert set(outcome_counts) == {"read", "rejected"}


def trim_atom_records(content):
    """Keep the first 80 and last 3 atom records, so that corruption also hits other records."""
    lines = content.splitlines(keepends=True)
    atom_line_indices = [
        index for index, line in enumerate(lines) if re.match(rb"ATOM|HETATM|\w+ [A-Z]{3} ", line)
    ]
    return b"".join(lines[: atom_line_indices[80]] + lines[atom_line_indices[-3] :])


def convert_to_mmcif(content):
    structure = gemmi.read_pdb_string(content)
    structure.setup_entities()
    return structure.make_mmcif_document().as_string().encode()


def test_corrupt_structure_is_assessed_and_exported_or_rejected():
    def process_content(content):
        report = valdb.assess(parse_structure(content, PurePath("model")), membrane_class="none")
        format_report(report).encode()
        valdb.export_structure(Subject(report, content), io.BytesIO())

    deposited = trim_atom_records(LYSOZYME_PATH.read_bytes())
    names = ("charmm.pdb", "conformers.pdb", "minimal_columns.cif", "microheterogeneity.cif")
    originals = [deposited, convert_to_mmcif(deposited), gzip.compress(deposited, mtime=0)]
    run_fuzzer(
        process_content,
        originals + [trim_atom_records(build_format_variants()[name]) for name in names],
        500,
    )


def test_corrupt_membrane_protein_is_scored_or_rejected():
    clean = valdb.read(MODEL_PATH)
    valdb.assess(clean)

    def process_content(content):
        structure = parse_structure(content, PurePath("model"))
        format_report(valdb.assess(structure))
        lddt(structure, clean)

    run_fuzzer(
        process_content, [MODEL_PATH.read_bytes(), convert_to_mmcif(MODEL_PATH.read_bytes())], 24
    )


def test_corrupt_model_is_compared_with_original_or_rejected():
    clean = valdb.read(LYSOZYME_PATH)

    def process_content(content):
        structure = parse_structure(content, PurePath("model"))
        for model, reference in ((structure, clean), (clean, structure)):
            format_report(valdb.assess(model, against=reference, membrane_class="none"))

    run_fuzzer(
        process_content,
        [LYSOZYME_PATH.read_bytes(), convert_to_mmcif(LYSOZYME_PATH.read_bytes())],
        24,
    )


def test_corrupt_zip_file_is_read_or_rejected(tmp_path):
    def build_zip_content(method):
        with zipfile.ZipFile(content := io.BytesIO(), "w", method) as archive:
            for name in ("a/é.cif", "b.pdb"):
                with archive.open(name, "w", force_zip64=name == "b.pdb") as member:
                    member.write(b"END\n" * 9)
        return content.getvalue()

    def process_content(content):
        (path := tmp_path / f"{hash(content)}.zip").write_bytes(content)
        for file in list_input_files(path):
            if isinstance(file, IngestResult):
                raise ValdbError(file.message)
            assert file.read_content() in (b"END\n" * 9, b"")

    run_fuzzer(
        process_content,
        [build_zip_content(zipfile.ZIP_STORED), build_zip_content(zipfile.ZIP_DEFLATED)],
        1000,
    )


def test_corrupt_structure_is_ranked_and_rendered_or_rejected(create_database, tmp_path):
    url, deposited = create_database(), trim_atom_records(LYSOZYME_PATH.read_bytes())

    def process_content(content):
        structure = parse_structure(content, PurePath("model"))
        with valdb.Archive(url) as archive:
            report = archive.assess(structure)
        write_report(Subject(report, content), path := tmp_path / "report.html")
        assert b"</html>" in path.read_bytes()

    run_fuzzer(
        process_content,
        [deposited, convert_to_mmcif(deposited), gzip.compress(deposited, mtime=0)],
        36,
    )


@pytest.mark.parametrize("read_file", [read_metadata_table, read_id_list])
def test_corrupt_table_or_id_list_is_read_or_rejected(tmp_path, read_file):
    def process_content(content):
        (path := tmp_path / "table").write_bytes(content)
        read_file(path)

    table = 'entry,method,resolution,deposited\n5a1a,EM,2.2,2015-04-29\n1e10,"a, b",,28/2/99\n'
    ids = b"5a1a.cif 1E10\n# more\npdb_00001dpx\n"
    run_fuzzer(
        process_content, [table.encode(), table.replace(",", ";").encode("utf-16"), ids], 300
    )


def test_corrupt_reference_table_is_read_or_rejected(tmp_path):
    table = write_reference_tables(tmp_path) / "Block.csv"

    def process_content(content):
        table.write_bytes(content)
        assert read_reference_tables(tmp_path, "mine").density.max() == 1

    run_fuzzer(process_content, [table.read_bytes()], 100)


@pytest.mark.parametrize("corrupt", [corrupt_bytes, partial(corrupt_words, word_count=56)])
def test_corrupt_map_gives_finite_voxels_or_is_rejected(tmp_path, corrupt):
    def process_content(content):
        (path := tmp_path / "map").write_bytes(content)
        header = read_map_header(path)
        for grid in read_map_region(header, np.zeros((1, 3)), 8), read_unit_cell_map(header):
            assert all(np.isfinite(part).all() for part in (grid.values**2, *grid[1:]))

    voxels = np.arange(6 * 8 * 10, dtype="<f4").tobytes()
    content = build_map_header((6, 8, 10), 1.0, (-3, 0, 2), axes=(3, 1, 2)) + voxels
    run_fuzzer(process_content, [content] * 3 + [gzip.compress(content, mtime=0)], 200, corrupt)


def test_corrupt_reflections_are_finite_or_rejected(tmp_path):
    def process_content(content):
        (path := tmp_path / "reflections").write_bytes(content)
        assert np.isfinite(read_reflections(path).values).all()

    model = gemmi.read_structure(str(LYSOZYME_PATH))
    hkl = gemmi.make_miller_array(model.cell, model.find_spacegroup(), 15)
    values = np.arange(len(hkl)) + 1
    mtz = build_mtz(model, hkl, {"FreeR_flag I": values % 10, "FP F": values, "SIGFP Q": values})
    originals = [mtz.write_to_bytes(), format_structure_factor_cif(mtz).encode()]
    run_fuzzer(process_content, originals, 400)


def test_corrupt_restraint_dictionary_is_read_or_rejected():
    process_content = partial(RestraintDictionary.from_content, "ligand.cif")
    run_fuzzer(process_content, [LACTATE_DICTIONARY.encode()], 300)


def test_corrupt_contour_grid_is_unchanged_or_rejected(tmp_path, monkeypatch):
    def process_content(content):
        np.testing.assert_equal(top8000.parse_grid(path.name, content), expected)

    (path,) = write_synthetic_grids(tmp_path, monkeypatch).rglob("rota8000-ser.data")
    expected = top8000.parse_grid(path.name, path.read_bytes())
    run_fuzzer(process_content, [path.read_bytes()], 200)


def test_corrupt_name_is_never_both_pdb_id_and_local_name():
    for content in generate_cases(
        [b"5a1a", b"pdb_00005A1A", b"pdb5a1a.ent.gz", b"t1/1abc.pdb1"], 1000
    ):
        text = os.fsdecode(content)
        if pdb_id := parse_pdb_id(text):
            assert parse_pdb_id(to_extended_id(pdb_id)) == pdb_id
        assert parse_pdb_id(derive_local_name(PurePath(text)).encode().decode()) is None


def test_ingest_isolates_failures_of_corrupt_files(archive, tmp_path):
    entry = write_entry(tmp_path / "1abc.pdb", chains=[slice(6)])
    groups = "".join(
        f'<ModelledSubgroup model="1" chain="A" resnum="{residue.number}" icode=" " '
        f'resname="{residue.residue}" rama="OUTLIER"><clash/></ModelledSubgroup>\n'
        for residue in valdb.assess(entry).residues
    )
    report = f'<?xml version="1.0"?>\n<report><Entry pdbid="1ABC"/>\n{groups}</report>'.encode()
    deposited = trim_atom_records(LYSOZYME_PATH.read_bytes())
    for suffix, originals in {
        "_validation.xml": [report],
        ".cif": [deposited, convert_to_mmcif(deposited)],
    }.items():
        for index, content in enumerate(generate_cases(originals, 80)):
            (tmp_path / f"case_{index}{suffix}").write_bytes(content)
    results = archive.ingest(tmp_path, scores=["hbos", "stereochemistry", "register"], jobs=1)
    assert results.counts.total() == 160 * ROUND_COUNT + 1
    assert min(results.counts[status] for status in ("new", "replaced", "failed")) > 1
    assert not [result for result in results if "internal error" in (result.message or "")]
    assert not [result for result in results if "crashed" in (result.message or "")]
