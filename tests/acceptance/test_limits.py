"""Oversized and degenerate input is handled within limits on memory and CPU time."""

import gzip
import json
import os
import resource
import zipfile
from dataclasses import replace
from string import ascii_uppercase

import numpy as np
import pytest
from format_variants import MODEL_PATH, format_mmcif, format_pdb, load_clean_atoms

import valdb
from valdb.formats.files import MAX_FILE_BYTES
from valdb.formats.parsing import MAX_ATOMS
from valdb.structure.lddt import lddt

ATOMS = list(load_clean_atoms())


@pytest.fixture
def run_with_limits(run_valdb):
    def run_command(*arguments, megabytes, status=1):
        def set_limits():
            resource.setrlimit(resource.RLIMIT_DATA, (megabytes * 10**6,) * 2)
            resource.setrlimit(resource.RLIMIT_CPU, (15, 15))

        environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
        return run_valdb(*arguments, status=status, preexec_fn=set_limits, env=environment)

    return run_command


@pytest.fixture(scope="module")
def compiled_kernels():
    """Fill the JIT cache, so that compilation does not count against the limits."""
    valdb.assess(structure := valdb.read(MODEL_PATH))
    lddt(structure, structure)


def test_oversized_file_is_rejected_before_reading(run_with_limits, tmp_path):
    with (path := tmp_path / "large.cif").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    assert "limit of 1,000 MB" in run_with_limits("report", path, megabytes=300).stderr


def test_oversized_gzip_content_is_rejected_within_memory_limit(run_with_limits, tmp_path):
    (path := tmp_path / "packed.cif.gz").write_bytes(gzip.compress(b" " * 10**7) * 2000)
    assert "limit of 1,000 MB" in run_with_limits("report", path, megabytes=300).stderr


def test_zip_member_with_understated_size_is_rejected(run_with_limits, tmp_path):
    with (
        zipfile.ZipFile(
            path := tmp_path / "job.zip", "w", zipfile.ZIP_DEFLATED, True, 1
        ) as archive,
        archive.open("model.cif", "w") as member,
    ):
        for _ in range(40):
            member.write(b" " * 10**7)
    content = bytearray(path.read_bytes())
    size_offset = content.rindex(b"PK\1\2") + 24
    content[size_offset : size_offset + 4] = (1000).to_bytes(4, "little")
    path.write_bytes(content)
    assert "corrupt" in run_with_limits("report", path, megabytes=300).stderr


def test_atom_count_above_limit_is_rejected_before_parsing(run_with_limits, tmp_path):
    header, row = format_mmcif(ATOMS[:1]).encode().split(b"ATOM")
    rows = gzip.compress(b"ATOM 1 N N . A A 1 1\n" * (MAX_ATOMS // 100)) * 100
    (path := tmp_path / "many.cif.gz").write_bytes(gzip.compress(header + b"ATOM" + row) + rows)
    assert "10,000,001 atoms; the limit" in run_with_limits("report", path, megabytes=800).stderr


def test_assembly_operator_range_above_limit_is_rejected(run_with_limits, tmp_path):
    assembly_items = """_pdbx_struct_assembly.id 1 _pdbx_struct_assembly_gen.assembly_id 1
    _pdbx_struct_assembly_gen.oper_expression (1-999999999) _pdbx_struct_assembly_gen.asym_id_list A
    """
    (path := tmp_path / "copies.cif").write_text(format_mmcif(ATOMS) + assembly_items)
    assert "over 100,000 copies" in run_with_limits("report", path, megabytes=300).stderr


def test_500000_waters_in_one_chain_are_read_within_cpu_limit(
    compiled_kernels, run_with_limits, tmp_path
):
    row = "HETATM 1 O O . HOH A ? . ? 90 90 90 1 20 {} A 1\n"
    (path := tmp_path / "box.cif").write_text(
        format_mmcif(ATOMS) + "".join(map(row.format, range(300, 500_300)))
    )
    report = json.loads(run_with_limits("report", "--json", path, megabytes=1200, status=0).stdout)
    assert len(report["residues"]) == 225


def test_oversized_assembly_is_skipped_and_hbos_is_scored(
    compiled_kernels, run_with_limits, tmp_path
):
    operators = "".join(
        f"REMARK 350   BIOMT{row + 1}{copy + 1:4}"
        + "".join(f"{value:10.6f}" for value in np.eye(3)[row])
        + f"{copy * 60 * (row == 0):15.5f}\n"
        for copy in range(7000)
        for row in range(3)
    )
    header = "REMARK 350 BIOMOLECULE: 1\nREMARK 350 APPLY THE FOLLOWING TO CHAINS: A, B\n"
    (path := tmp_path / "fibre.pdb").write_text(header + operators + format_pdb(ATOMS))
    report = json.loads(run_with_limits("report", "--json", path, megabytes=500, status=0).stdout)
    assert "the limit is 10,000,000" in report["membrane"]["reason"]
    assert report["scored"] > 150
    assert report["qmeanbrane"] is None


@pytest.mark.parametrize("membrane_options", [[], ["--membrane", "helical"]])
def test_superimposed_atoms_get_null_or_outlier_scores(
    compiled_kernels, run_with_limits, tmp_path, membrane_options
):
    coincident_atoms = [
        replace(atom, chain=f"P{copy}", xyz=(0, 0, 0)) for copy in range(30) for atom in ATOMS[:800]
    ]
    (path := tmp_path / "superimposed.cif").write_text(format_mmcif(ATOMS + coincident_atoms))
    report = json.loads(
        run_with_limits("report", "--json", path, *membrane_options, megabytes=600, status=0).stdout
    )
    coincident_residues = [
        residue for residue in report["residues"] if residue["chain"].startswith("P")
    ]
    assert {residue["qmeanbrane"] for residue in coincident_residues} == {None}
    assert (
        min(residue["hbos"] for residue in coincident_residues if residue["hbos"] is not None) > 10
    )
    assert report["membrane"]["reason"]
    assert report["clashscore"] is None
    assert "superimposed" in run_with_limits("lddt", path, path, megabytes=600).stderr


@pytest.mark.parametrize("name", ["CA", "CD1"])
def test_distant_atom_barely_changes_quality(compiled_kernels, run_with_limits, tmp_path, name):
    distant_atom = next(atom for atom in ATOMS if atom.name == name)
    (path := tmp_path / "far.cif").write_text(
        format_mmcif([atom.translate(3e13) if atom is distant_atom else atom for atom in ATOMS])
    )
    report = json.loads(run_with_limits("report", "--json", path, megabytes=600, status=0).stdout)
    (clean_path := tmp_path / "clean.cif").write_text(format_mmcif(ATOMS))
    assert report["quality"] == pytest.approx(valdb.assess(clean_path).quality, abs=0.01)
    assert lddt(valdb.read(path), valdb.read(path)).overall == 1


def test_html_report_is_written_for_superimposed_atoms_with_b_factors(
    compiled_kernels, run_with_limits, tmp_path
):
    coincident_atoms = [
        replace(atom, chain=chain, xyz=(0, 0, 0))
        for chain in ascii_uppercase
        for atom in ATOMS[:800]
    ]
    intact_atoms = [replace(atom, chain="a") for atom in ATOMS[:11]]
    (path := tmp_path / "superimposed.pdb").write_text(
        format_pdb(intact_atoms + coincident_atoms).replace("20.00", "30.00", 50)
    )
    result = run_with_limits(
        "report", path, "--html", tmp_path / "superimposed.html", megabytes=600, status=0
    )
    assert "piled up" in result.stdout
    assert "piled up" in (tmp_path / "superimposed.html").read_text()
