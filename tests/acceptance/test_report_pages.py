"""The entry page and the comparison as single files, in a real browser."""

import re
from dataclasses import replace
from datetime import date
from hashlib import sha256
from importlib.metadata import version
from string import ascii_uppercase

import numpy as np
import pytest
import register_shift_models
from atom_lists import format_atom_records, read_atoms
from browser_pages import (
    disable_webgl,
    download_csv_rows,
    measure_color_fraction,
    wait_for_molecule,
)
from component_entries import write_dna_model
from dashboard_archive import MEMBRANE_MODEL_PATH, SHIFTED_MODEL_PATH
from finding_sites_model import write_finding_sites_model
from playwright.sync_api import expect
from scipy.spatial.transform import Rotation
from synthetic_entries import LYSOZYME_PATH, write_entry

import valdb
from valdb.checks.records import Finding
from valdb.report.as_html import render_report, write_comparison, write_report
from valdb.report.comparison_output import format_comparison
from valdb.report.scene import build_scene
from valdb.report.subject import Subject

COLABFOLD_NAME_TEMPLATE = (
    "dopamine_transporter_ab12c_unrelaxed_rank_00{}_alphafold2_ptm_model_3_seed_000.pdb"
)


def open_report(page, subject, output_directory, fragment=""):
    write_report(subject, output_directory / "report.html")
    page.goto((output_directory / "report.html").as_uri() + fragment)
    wait_for_molecule(page)


def open_file_without_webgl(page, path):
    disable_webgl(page)
    page.goto(path.as_uri())
    expect(page.locator("#molecule")).to_have_attribute("aria-busy", "false")


def open_report_without_webgl(page, subject, output_directory):
    write_report(subject, output_directory / "report.html")
    open_file_without_webgl(page, output_directory / "report.html")


def search_residue(page, query):
    """Submit `query` in the residue search, and return its error message, if any."""
    search = page.get_by_label("Residue number", exact=True)
    search.fill(query)
    search.press("Enter")
    return search.evaluate("input => input.validationMessage")


def get_viewer_labels(page):
    """Return the label texts of the 3D view."""
    return page.evaluate(
        "document.querySelector('#molecule canvas')._3dmol_viewer.labels.map(label => label.text)"
    )


@pytest.fixture(scope="module")
def octamer_subject(tmp_path_factory):
    """Eight copies of a 50-residue segment with noisy side chains."""
    path = tmp_path_factory.mktemp("copies") / "1abc.pdb"
    return Subject.of_file(write_entry(path, noise=0.2, chains=(slice(20, 70),) * 8))


def test_summary_fits_first_screen_and_controls_select_residues(page, octamer_subject, tmp_path):
    report, heading = octamer_subject.report, page.locator("#residue h2")
    page.set_viewport_size({"width": 1280, "height": 800})
    open_report_without_webgl(page, octamer_subject, tmp_path)
    for selector in ("#summary", "#molecule"):
        expect(page.locator(selector)).to_be_in_viewport(ratio=1)
    expect(page.locator("#rating")).to_contain_text("Poor for")
    page.locator("[data-metric=rama_z] .term").click()
    expect(page.locator(":popover-open")).to_contain_text("distribution of φ and ψ")
    page.keyboard.press("Escape")
    page.locator(".facts").get_by_role("button", name="Residues").click()
    expect(page.locator(":popover-open")).to_contain_text("number of modelled amino acids")
    page.keyboard.press("Escape")
    for text in (sha256(octamer_subject.content).hexdigest(), str(date.today())):
        expect(page.locator("#provenance")).to_contain_text(text)
    assert not re.search(r"--\w|`|’s rank|\(\+\d|d_block", page.locator("main").inner_text())
    expect(page.locator("#chain-summary tbody tr")).to_have_count(8)

    rows = download_csv_rows(page, "#findings .download")
    assert [row["message"] for row in rows] == [finding.message for finding in report.findings]
    messages = [
        row.worst.message.removeprefix(row.worst.kind)
        for group in report.places
        for row in group.faults
        if row.worst.severity != "note"
    ]
    page.locator("#first-fix .link").click()
    expect(page.locator("#residue")).to_contain_text(messages[0])
    for key, index in (("n", 1), ("p", 0), ("p", -1)):
        page.keyboard.press(key)
        expect(page.locator("#residue")).to_contain_text(messages[index])

    def is_track_in_view(chain):
        track = page.locator("#tracks section", has_text=f"Chain {chain}")
        box, track_box = page.locator("#tracks").bounding_box(), track.bounding_box()
        is_inside = box["y"] <= track_box["y"] <= box["y"] + box["height"] - track_box["height"]
        return is_inside and track.locator(".cursor").count() > 0

    assert search_residue(page, "H 55") == ""
    expect(heading).to_have_text("ILE 55, chain H")
    page.locator("#tracks").scroll_into_view_if_needed()
    expect(
        page.locator("#tracks section", has_text="Chain G").locator("svg").first
    ).to_be_attached()
    assert is_track_in_view("H")
    page.get_by_role("combobox", name="Chain").select_option("B")
    expect(heading).to_have_text("ILE 55, chain B")
    assert is_track_in_view("B")
    assert "0.65" in page.locator("#tracks svg text").all_text_contents()
    for query, message in {
        "999": "Chain B has no residue 999.",
        "Z 55": "There is no chain Z.",
        "GLY 55": "Residue 55 of chain B is ILE, not GLY.",
    }.items():
        assert search_residue(page, query) == message
    expect(heading).to_have_text("ILE 55, chain B")

    expect(page.locator("#sequence .selected")).to_have_text("I")
    page.locator("#sequence .selected + span").click()
    expect(heading).to_have_text("LEU 56, chain B")
    expect(page.locator("#ramachandran .contours path")).to_have_count(2)
    cursor = page.locator("#ramachandran .cursor")
    assert search_residue(page, "A 49") == ""
    expect(page.get_by_label("Residue class")).to_have_value("glycine")
    position = cursor.evaluate(
        "circle => ({x: circle.cx.baseVal.value, y: circle.cy.baseVal.value})"
    )
    page.get_by_role("button", name="Whole model").click()
    page.locator("#ramachandran svg").click(position=position)
    expect(heading).to_contain_text("GLY 49")


def test_findings_are_filtered_before_paging_and_printed_whole(page, tmp_path):
    atoms = [
        replace(atom, chain=ascii_uppercase[(atom.number - 1) // 5])
        for atom in read_atoms(LYSOZYME_PATH)
    ]
    (tmp_path / "pieces.pdb").write_text(format_atom_records(atoms))
    subject = Subject.of_file(tmp_path / "pieces.pdb", membrane_class="none")
    findings = [
        Finding(kind, severity, position, position, f"number {position + 1}", size=position)
        for kind, severity in (("chirality", "error"), ("rotamer", "warning"))
        for position in range(129)
    ]
    subject = replace(subject, report=replace(subject.report, raw_findings=findings))
    open_report_without_webgl(page, subject, tmp_path)
    rows, status = page.locator(".finding-row"), page.locator("#finding-count")
    for text in (
        "Predicted lDDT is not scored",
        "forced to none",
        "register is not",
        "the fit to data",
    ):
        expect(page.locator("#limits")).to_contain_text(text)

    def list_printed_findings():
        return page.evaluate("""() => {
            dispatchEvent(new Event("beforeprint"));
            const kinds = d3.map(document.querySelectorAll(".finding-row i"), (i) => i.textContent);
            dispatchEvent(new Event("afterprint"));
            return kinds;
        }""")

    assert page.locator(".track:has(svg)").count() < 26
    assert list_printed_findings().count("chirality") == 129
    assert page.locator(".track:has(svg)").count() == 26

    page.get_by_label("Show").select_option(label="rotamer (129)")
    expect(status).to_have_text("100 of 129 findings. Page 1 of 2.")
    expect(rows.first).to_contain_text("number 129")
    assert list_printed_findings() == ["rotamer"] * 129
    page.get_by_label("Sort").select_option("residue")
    page.get_by_role("button", name="Next page").click()
    page.reload()
    expect(status).to_have_text("29 of 129 findings. Page 2 of 2.")
    expect(rows.first).to_contain_text("rotamer number 101")
    page.emulate_media(media="print")
    expect(page.locator("#provenance")).to_contain_text(f"valdb {version('valdb')}")
    expect(page.locator("#provenance")).to_be_visible()


def test_track_tap_shows_details_in_viewport(phone_page, octamer_subject, tmp_path):
    open_report_without_webgl(phone_page, octamer_subject, tmp_path)
    phone_page.locator("#tracks").scroll_into_view_if_needed()
    phone_page.locator(".track svg").first.tap()
    expect(phone_page.locator(".track-details h2")).to_be_in_viewport()
    expect(phone_page.locator(".track-details h2")).to_have_text(
        phone_page.locator("#residue h2").inner_text()
    )
    phone_page.get_by_role("button", name="See it in 3D").tap()
    expect(phone_page.locator("#molecule")).to_be_in_viewport()
    assert phone_page.evaluate("document.documentElement.scrollWidth") == 390


def test_segment_in_url_is_drawn_in_bilayer(page, tmp_path):
    subject = Subject.of_file(SHIFTED_MODEL_PATH)
    segment = subject.report.weak_stretches[0]
    first, last = segment.first, segment.last
    fragment = (
        f"#chain={first.chain}&residue={first.number}&to={last.number}"
        "&finding=weak+stretch&colour=quality"
    )
    open_report(page, subject, tmp_path, fragment)
    expect(page.locator(".finding-row[aria-current]")).to_contain_text("weak stretch")
    expect(page.get_by_role("radio", name="Predicted lDDT")).to_be_checked()
    assert page.url.endswith(fragment)
    assert get_viewer_labels(page) == [first.label, last.label]
    assert measure_color_fraction(page, "sand") > 0.02

    (bilayer,) = subject.report.summaries["membranes"]
    bilayers = [bilayer, {**bilayer, "membrane_class": "barrel", "width": 23.4}]
    report = replace(subject.report, summaries={**subject.report.summaries, "membranes": bilayers})
    html = render_report(replace(subject, report=report))
    assert f'id="bilayers">helical, {bilayer["width"]:.1f} Å; barrel, 23.4 Å<' in html


def test_register_error_shows_reference_overlay(page, tmp_path):
    reference_path = register_shift_models.write_model(
        tmp_path / "2abc.pdb", register_shift_models.build_lysozyme_atoms(), 1.5
    )
    rotation = Rotation.from_euler("xy", [70, 130], degrees=True)
    atoms = [
        replace(atom, xyz=rotation.apply(atom.xyz) + 30)
        for atom in register_shift_models.build_lysozyme_atoms(shift=3)
    ]
    subject = Subject.of_file(
        register_shift_models.write_model(tmp_path / "1abc.pdb", atoms, 3.5), against=reference_path
    )
    ((finding, overlay),) = subject.report.overlays.items()
    ends = [finding.first, finding.last]
    assert overlay.ca[overlay.facing] == pytest.approx(subject.structure.ca[ends], abs=0.2)

    open_report(page, subject, tmp_path)
    page.locator(".finding-row", has_text="out of register").click()
    assert get_viewer_labels(page)[2:] == [
        f"2abc: {subject.report.residues[index + 3].label}" for index in ends
    ]
    assert measure_color_fraction(page, "green") > 0.002
    expect(page.locator("#limits")).not_to_contain_text("register")


def test_stored_register_error_has_overlay_and_compared_chain_count(archive, tmp_path):
    register_shift_models.write_model(
        tmp_path / "2abc.pdb", register_shift_models.build_lysozyme_atoms(), 1.5
    )
    register_shift_models.write_model(
        tmp_path / "1abc.pdb", register_shift_models.build_lysozyme_atoms(shift=3), 3.5
    )
    archive.ingest(tmp_path, jobs=1)
    assert [overlay["name"] for overlay in build_scene(archive.subject("1abc"))["overlays"]] == [
        "2abc (1.5 Å)"
    ]
    for name, chain_count in (("1abc", 1), ("2abc", 0)):
        assert archive.report(name).compared_chain_count == chain_count
        assert archive.assess(tmp_path / f"{name}.pdb").compared_chain_count == chain_count


def test_scene_excludes_atoms_of_other_local_model(archive, tmp_path):
    register_shift_models.write_model(
        tmp_path / "unpublished.pdb", register_shift_models.build_lysozyme_atoms(), 1.5
    )
    register_shift_models.write_model(
        tmp_path / "1abc.pdb", register_shift_models.build_lysozyme_atoms(shift=3), 3.5
    )
    archive.ingest(tmp_path, jobs=1)
    subject = archive.subject("1abc")
    assert "unpublished" not in str(subject.report.findings)
    assert build_scene(subject)["overlays"] == []


def list_bonds_between_clashing_residues(page):
    """Draw three residues in a row, 1.4 Å apart and all clashing. Return the bonded pairs."""
    return page.evaluate("""async () => {
        const scene = {
            steps: [Array(5).fill(7), Array(5).fill(0), Array(5).fill(0)], steps_per_angstrom: 5,
            names: ["CA", "C", "N", "CA", "CA"], elements: [..."CCNCC"], residue_sizes: [2, 2, 1],
            secondary: "", other_residues: [], variants: [], planes: [], overlays: [],
        };
        const findings = [0, 2].map((partner) => ({kinds: ["clash"], first: 1, last: 1, partner}));
        const view = new MoleculeView(() => {});
        view.viewer = view.container.querySelector("canvas")._3dmol_viewer;
        view.selection = {first: 1, last: 1};
        const residues = d3.range(3).map((position) => ({position, hbos: 1}));
        await view.show(scene, residues, {anomalies: [], findings});
        const atoms = view.closeUps[0].selectedAtoms({});
        return atoms
            .flatMap((atom) => atom.bonds.map((index) => [atom.position, atoms[index].position]))
            .filter(([first, second]) => first < second);
    }""")


def show_bead_grid(page):
    """Replace the 3D view with a model that has too many residues for a cartoon."""
    page.evaluate("""async () => {
        const grid = d3.cross(d3.range(22), d3.range(22), d3.range(22));
        const step = (axis) => (point, i) => 5 * (point[axis] - (grid[i - 1]?.[axis] ?? 0));
        const fill = (value) => grid.map(() => value);
        const scene = {
            steps: [0, 1, 2].map((axis) => grid.map(step(axis))), steps_per_angstrom: 1,
            names: fill("CA"), elements: fill("C"), residue_sizes: fill(1),
            secondary: "", other_residues: [], variants: [], planes: [], overlays: [],
        };
        const view = new MoleculeView(() => {});
        view.viewer = view.container.querySelector("canvas")._3dmol_viewer;
        await view.show(scene, grid.map((_, position) => ({position, hbos: 1})));
    }""")


def test_comparison_aligns_models_and_fits_long_names(page, tmp_path):
    rotations = Rotation.identity(), Rotation.from_euler("xyz", [170, 40, 110], degrees=True)
    paths = [tmp_path / COLABFOLD_NAME_TEMPLATE.format(rank) for rank in (1, 2)]
    for path, model, rotation in zip(
        paths, (MEMBRANE_MODEL_PATH, SHIFTED_MODEL_PATH), rotations, strict=True
    ):
        path.write_text(
            format_atom_records(
                [replace(atom, xyz=rotation.apply(atom.xyz)) for atom in read_atoms(model)]
            )
        )
    comparison = valdb.compare(*paths)
    second = format_comparison(comparison).splitlines()[5]
    assert f"{comparison.ranking[1].quality:.3f}" in second[:80]
    write_comparison(comparison, tmp_path / "c.html")
    open_file_without_webgl(page, tmp_path / "c.html")
    menu = page.get_by_role("combobox", name="Model")
    assert [text[:9] for text in menu.locator("option").all_inner_texts()] == [
        "…rank_001",
        "…rank_002",
    ]
    for index, colouring in enumerate(("Predicted lDDT", "Difference")):
        menu.select_option(index=index)
        expect(page.get_by_role("radio", name=colouring)).to_be_checked()
    for width in (1280, 720, 390):
        page.set_viewport_size({"width": width, "height": 760})
        assert page.evaluate(
            "[...document.querySelectorAll('.scroll')].every(e => e.scrollWidth <= e.clientWidth)"
        )
    first, second = page.evaluate("""async () => (await loadPageData()).models.map(
        ({scene}) => decodeAtoms(scene).map(([, {x, y, z}]) => [x, y, z]))""")
    displacements = np.subtract(first, second)
    assert np.median(np.linalg.norm(displacements - displacements.mean(axis=0), axis=1)) < 2


def test_component_findings_are_centred_and_restored_from_the_url(page, tmp_path):
    def select_finding(text):
        page.locator(".finding-row", has_text=text).click()
        return get_viewer_labels(page)

    def get_label_distance():
        return page.evaluate("""() => computeDistance(
            ...document.querySelector('#molecule canvas')._3dmol_viewer.labels
                .map((label) => label.stylespec.position)
        )""")

    open_report(page, Subject.of_file(write_finding_sites_model(tmp_path / "model.pdb")), tmp_path)
    assert select_finding("HOH 902") == ["O of HOH 902", "CA of GLY 71 (symmetry copy)"]
    assert get_label_distance() == pytest.approx(1.5, abs=0.04)
    conformer_labels = ["O of HOH 901", "NZ of LYS 1 (conformer B)"]
    assert select_finding("HOH 901") == conformer_labels
    assert get_label_distance() == pytest.approx(1.9, abs=0.04)
    fragment = "#chain=A&residue=901&component=HOH&finding=clash&with=A-1"
    assert fragment in page.url

    page.locator("#components").get_by_role("button", name="BGC 50").click()
    assert get_viewer_labels(page) == ["BGC 50"]
    expect(page.locator("#residue")).to_contain_text("wrong anomer")
    for query, heading in (("50", "SER 50, chain A"), ("bgc 50", "BGC 50, chain A")):
        assert search_residue(page, query) == ""
        expect(page.locator("#residue h2")).to_have_text(heading)
    page.evaluate("fragment => { location.hash = fragment; }", fragment)
    expect(page.locator("#residue h2")).to_have_text("HOH 901, chain A")
    assert get_viewer_labels(page) == conformer_labels

    dna = Subject.of_file(write_dna_model(tmp_path / "dna.pdb"))
    page.goto("about:blank")
    open_report(page, dna, tmp_path, "#chain=A")
    assert get_viewer_labels(page) == ["DA 1", "DG 3"]
    expect(page.locator("#molecule-status")).to_contain_text("Purple: nucleic acid")
    page.evaluate("location.hash = 'chain=A&residue=2&component=DC'")
    expect(page.locator("#residue h2")).to_have_text("DC 2, chain A")
    assert measure_color_fraction(page, "blue") > 0.005
    assert list_bonds_between_clashing_residues(page) == [[0, 1]]
    show_bead_grid(page)
    assert measure_color_fraction(page, "dark") > 0.1


def test_finding_shows_density_and_suggested_side_chain(page, simulated_example, tmp_path):
    model_path, map_path = simulated_example
    open_report(page, Subject.of_file(model_path, map=map_path), tmp_path)
    page.locator(".finding-row").first.click()
    expect(page.locator("#residue")).to_contain_text("unsupported)Fix: change the rotamer to χ1")
    expect(page.locator("#molecule-status")).to_contain_text("Green sticks: the suggested fix")
    assert measure_color_fraction(page, "green") > 0.001
    default_level = page.locator("#contour-level").text_content()
    assert default_level.endswith(" map units")
    drawn_fraction = measure_color_fraction(page, "any")
    page.get_by_label("Contour").fill("4")
    expect(page.locator("#contour-level")).not_to_have_text(default_level)
    assert measure_color_fraction(page, "any") < drawn_fraction
