"""The protein page: entries in rank order, with findings aligned independently of numbering."""

import re
from dataclasses import replace
from urllib.parse import urlencode

import pytest
from browser_pages import disable_webgl, open_monitored_page
from dashboard_archive import INJECTION_NAME, serve_archive
from playwright.sync_api import expect
from register_shift_models import HELIX_RESIDUE_NUMBERS, build_lysozyme_atoms, write_model

import valdb

DBREF = "DBREF  1AAA A    1   129  UNP    P00698   LYSC_CHICK      19    147\n"
NAME_RECORDS = (
    "COMPND    MOL_ID: 1; MOLECULE: <B>LYSOZYME; CHAIN: A\n"
    "SOURCE    MOL_ID: 1; ORGANISM_SCIENTIFIC: GALLUS GALLUS\n"
)


@pytest.fixture(scope="module")
def protein_archive(create_database, tmp_path_factory):
    """2bbb and 3ccc share a register error; 3ccc lacks 20 residues and is numbered from 521."""
    input_directory, url = tmp_path_factory.mktemp("protein"), create_database()
    for name, resolution in (("1aaa", 1.2), ("1aab", 1.4), ("9aac", 1.6)):
        path = write_model(input_directory / f"pdb/{name}.pdb", build_lysozyme_atoms(), resolution)
        path.write_text(path.read_text().replace("REMARK", f"{NAME_RECORDS}{DBREF}REMARK", 1))
    write_model(input_directory / "pdb/2bbb.pdb", build_lysozyme_atoms(1), 3.5)
    renumbered_atoms = [
        replace(atom, number=atom.number + 500)
        for atom in build_lysozyme_atoms(1, keep=range(21, 130))
    ]
    write_model(input_directory / "pdb/3ccc.pdb", renumbered_atoms, 3.8)
    with valdb.Archive(url) as archive:
        scores = {"scores": ["stereochemistry", "register"], "jobs": 1}
        assert not archive.ingest(input_directory / "pdb", **scores).failures
        local_path = write_model(input_directory / "local.pdb", build_lysozyme_atoms(), None)
        assert not archive.ingest(
            local_path, name=INJECTION_NAME, scores=["register"], jobs=1
        ).failures
        with archive.engine.begin() as connection:
            connection.exec_driver_sql(
                "UPDATE entries SET emdb_id = 'EMD-2981' WHERE name = '2bbb'"
            )
        yield archive


@pytest.fixture(scope="module")
def dashboard_url(protein_archive):
    with serve_archive(protein_archive) as url:
        yield url


@pytest.fixture(scope="module")
def protein_id(protein_archive):
    (row,) = protein_archive.sql("SELECT DISTINCT protein FROM entry_proteins")
    return row["protein"]


def test_entries_are_sorted_best_first_with_aligned_findings(client, protein_id):
    protein = client.get(f"/api/proteins/{protein_id}", params={"kind": "register"}).json()
    assert (protein["total"], protein["length"], protein["uniprot"]) == (6, 129, ["P00698"])
    entries = {entry["entry"]: entry for entry in protein["entries"]}
    assert list(entries) == ["1aaa", "1aab", "9aac", "2bbb", "3ccc", INJECTION_NAME]
    assert (entries["1aaa"]["findings"], entries["3ccc"]["modelled"]) == ([], [[21, 129]])
    (complete_finding,), (truncated_finding,) = (
        entries["2bbb"]["findings"],
        entries["3ccc"]["findings"],
    )
    assert (
        truncated_finding["protein_first"]
        == complete_finding["protein_first"]
        == complete_finding["first"]
        == truncated_finding["first"] - 500
    )
    assert abs(complete_finding["protein_first"] - HELIX_RESIDUE_NUMBERS[0]) <= 2
    assert [entry["checked"] for entry in entries.values()] == [True] * 5 + [False]


def test_pagination_and_invalid_requests(client, protein_id):
    second = client.get(f"/api/proteins/{protein_id}", params={"per_page": 4, "page": 2}).json()
    assert [entry["entry"] for entry in second["entries"]] == ["3ccc", INJECTION_NAME]
    assert "no such page" in client.get(f"/proteins/{protein_id}", params={"page": 9}).text
    for key in ("nothing", "P12345"):
        assert client.get(f"/proteins/{key}").status_code == 404
    assert client.get(f"/proteins/{protein_id}", params={"kind": "regster"}).status_code == 422


@pytest.mark.parametrize("query", ["p00698", "KVFGRCELAAAMKRHGLDNYRGYSLGNWVCAAKFESNFNTQATNRNTDGS"])
def test_search_by_accession_or_sequence_links_to_protein(client, protein_id, query):
    assert f'href="/proteins/{protein_id}"' in client.get("/entries", params={"q": query}).text
    assert "/proteins/" not in client.get("/entries", params={"q": "1aaa"}).text


@pytest.mark.parametrize(
    ("starts", "offsets", "expected_shift"),
    [
        ("0, first + 2, 129", "NULL, 1, NULL", 0),  # the first residues are unaligned
        ("0, first - 3, last + 9, 129", "1, NULL, -5, NULL", 0),  # all are: the nearer segment
        ("0, first - 9, last + 3, 129", "1, NULL, -5, NULL", -6),
    ],
)
def test_unaligned_finding_keeps_its_length(protein_archive, starts, offsets, expected_shift):
    with protein_archive.engine.connect() as connection:  # rolled back on exit
        connection.exec_driver_sql(f"""
            UPDATE sequences SET starts = ARRAY[{starts}], offsets = ARRAY[{offsets}]
            FROM findings WHERE entry = '2bbb' AND kind = 'register'
        """)
        shifts = connection.exec_driver_sql("""
            SELECT protein_first - first, protein_last - last FROM protein_findings
            WHERE entry = '2bbb' AND kind = 'register'
        """)
        assert shifts.all() == [(expected_shift, expected_shift)]


def test_entry_links_to_protein_page_that_fits_phone_width(dashboard_url, browser):
    with open_monitored_page(
        browser, dashboard_url, viewport={"width": 390, "height": 740}
    ) as page:
        disable_webgl(page)
        page.goto(f"{dashboard_url}/entries/2bbb")
        page.locator("#proteins a").click()
        expect(page.locator("h1")).to_have_text("<B>LYSOZYME")
        expect(page.locator("[data-entry] a b").last).to_have_text(INJECTION_NAME)
        first, second = (
            mark.bounding_box() for mark in page.locator(".coverage-row .register").all()
        )
        assert (first["x"], first["width"]) == (second["x"], second["width"])
        assert page.evaluate("document.documentElement.scrollWidth") <= 390

        page.goto(f"{dashboard_url}/proteins/p00698?kind=register")
        expect(page.locator(".facts")).to_contain_text("GALLUS GALLUS")
        expect(page.get_by_role("link", name="UniProt P00698")).to_be_visible()
        row = page.locator('[data-entry="3ccc"]')
        expect(row).to_contain_text("Register: 1 error, 0 warnings")
        error_colour = page.locator(".legend .error:not(.register)").evaluate(
            "marker => getComputedStyle(marker).fill"
        )
        expect(row.locator(".register")).to_have_css("fill", error_colour)
        label = row.locator(".register-links a").inner_text()
        first, last = re.fullmatch(r"Register error: A (\d{3})–(\d{3})", label).groups()
        expect(row.locator(".register")).to_have_attribute("width", str(int(last) - int(first) + 1))
        row.locator(".register").click()
        expect(page).to_have_url(re.compile(f"#chain=A&residue={first}&to={last}&finding=register"))


def test_search_box_accepts_identifiers_and_fragments(dashboard_url, browser):
    with open_monitored_page(browser, dashboard_url) as page:
        for query, expected_entries in (
            ("GSTDYGILQINSRWWCNDGR", ["1aaa", "1aab", "2bbb", "3ccc", "9aac", INJECTION_NAME]),
            ("PDB:1AAA 1aab.cif, 3CCC_A EMD-2981", ["1aaa", "1aab", "2bbb", "3ccc"]),
        ):
            page.goto(f"{dashboard_url}/entries?{urlencode({'q': query})}")
            assert sorted(page.locator("#entries .name").all_inner_texts()) == sorted(
                expected_entries
            )
        rows = page.locator("#entries tbody tr")
        expect(rows.first).to_contain_text("<B>LYSOZYME GALLUS GALLUS")
        expect(rows.nth(2).locator("[rel=noreferrer]")).to_have_text(["RCSB", "PDBe", "EMD-2981"])
        expect(page.locator("#terms dt")).to_have_text(
            ["Error, warning, note", "HBOS", "Predicted lDDT"]
        )
