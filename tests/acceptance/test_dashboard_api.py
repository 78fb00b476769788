"""The dashboard's HTTP responses match the archive's views."""

import csv
import html
import io
import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product
from urllib.parse import quote

import pytest
from browser_pages import TREND_PATHS
from component_entries import write_ligand_entry
from dashboard_archive import (
    EM_ENTRY_COUNT,
    INJECTION_NAME,
    INJECTION_TITLE,
    MEMBRANE_MODEL_PATH,
    create_client,
    serve_archive,
)
from scipy.stats import percentileofscore
from synthetic_entries import LYSOZYME_PATH, write_entry

from valdb import hbos
from valdb.archive import references, tables
from valdb.report.table_formats import to_json
from valdb.web.chart_data import API_VIEWS
from valdb.web.entry_search import load_search_page
from valdb.web.parameters import SearchQuery

PAGE_PATHS = ["/", *TREND_PATHS, "/entries"]


def parse_csv(response):
    return list(csv.DictReader(io.StringIO(response.raise_for_status().text)))


def search_entry_names(client, **search):
    return [row["entry"] for row in client.get("/api/entries", params=search).json()["entries"]]


@pytest.mark.parametrize("view", [*API_VIEWS, "era_comparison"])
def test_view_endpoint_matches_sql_in_json_csv_and_openapi(client, populated_archive, view):
    where_clause = "WHERE cutoff = 10" if view == "era_comparison" else ""
    rows = json.loads(to_json(populated_archive.sql(f"SELECT * FROM {view} {where_clause}")))
    assert rows
    assert client.get(f"/api/{view}").json() == rows
    table = parse_csv(client.get(f"/api/{view}?format=csv"))
    assert [[name for name in row if name != "split"] for row in table] == list(map(list, rows))
    count_column = next(
        name for name in ("residues", "residues_after", "entries") if name in rows[0]
    )
    assert [row[count_column] for row in table] == [str(row[count_column]) for row in rows]
    responses = client.get("/openapi.json").json()["paths"][f"/api/{view}"]["get"]["responses"]
    schema = responses["200"]["content"]["application/json"]["schema"]
    assert list(schema["items"]["properties"]) == list(rows[0])


def test_anomaly_kinds_and_resolution_trend_match_residue_counts(populated_archive):
    from_clause = """
        FROM residue_scores JOIN entry_summary USING (entry)
        WHERE method = 'ELECTRON MICROSCOPY' AND chain = 'A' AND hbos IS NOT NULL
    """
    by_type = populated_archive.sql(
        "SELECT residue AS name, count(*) AS residues, count(*) FILTER (WHERE hbos > 10) AS over_10"
        f"{from_clause} GROUP BY 1 ORDER BY 1"
    )
    by_feature = [
        populated_archive.sql(
            f"SELECT '{feature.name}' AS name, count(*) AS residues, "
            f"count(*) FILTER (WHERE hbos > 10 AND {feature.term} = 5) AS over_10 {from_clause}"
        )[0]
        for feature in hbos.FEATURES
    ]
    em_filter = "WHERE method = 'ELECTRON MICROSCOPY'"
    assert populated_archive.sql(
        f"SELECT name, residues, over_10 FROM anomaly_kinds {em_filter}"
    ) == [
        *by_type,
        *by_feature,
    ]
    (resolution_bin,) = populated_archive.sql(f"SELECT * FROM resolution_trend {em_filter}")
    assert (resolution_bin["resolution_from"], resolution_bin["resolution_under"]) == (3, 3.5)
    assert resolution_bin["over_10"] == sum(row["over_10"] for row in by_type) > 0


@pytest.mark.parametrize(
    "path", ["/trends", "/trends/resolution", "/trends/eras", "/trends/membrane", "/trends/wwpdb"]
)
def test_entry_count_link_lists_same_number_of_entries(client, path):
    links = re.findall(r'<a href="(/entries\?[^"]+)">(\d+)</a>', client.get(path).text)
    assert links
    for href, count in links:
        assert client.get(f"/api{html.unescape(href)}").json()["total"] == int(count)


@pytest.mark.parametrize(
    ("search", "condition"),
    [
        ({"q": "PDB_00001E07"}, "entry = '1e07'"),
        ({"q": "sum(1)"}, "pdb_id IS NULL"),
        ({"q": "%"}, "pdb_id IS NULL"),
        ({"q": "1_0"}, "false"),
        ({"q": "core, human pdb_00003UND"}, "entry = '3und'"),
        ({"q": '"human 20s" core'}, "entry = '3und'"),
        ({"q": '"human core"'}, "false"),
        ({"q": "human lysozyme"}, "false"),
        ({"dated": True}, "deposited IS NOT NULL"),
        ({"region": "core", "cutoff": 9, "scope": "pdb"}, "entry = '9mem'"),
        ({"sort": "measure"}, "true"),
        ({"method": "not stated"}, "method IS NULL"),
        ({"resolution_from": 3, "resolution_under": 3.1}, "resolution = 3"),
        ({"deposited_before": "2015-05-01"}, "deposited < '2015-05-01'"),
        ({"deposited_from": "2018-04-01", "band": ""}, "deposited >= '2018-04-01'"),
        ({"dataset": "X-ray-1.5"}, "entry LIKE '2x%'"),
        ({"scope": "local", "membrane_class": "helical"}, "pdb_id IS NULL"),
        ({"wwpdb": "hbos_only"}, "entry = '1e00'"),
        (
            {"residue": "TRP"},
            "entry IN (SELECT entry FROM anomalies WHERE residue = 'TRP' AND chain = 'A')",
        ),
        (
            {"feature": "chi1", "scope": "pdb"},
            "entry IN (SELECT entry FROM anomalies WHERE hbos_chi1 = 5 AND pdb_id IS NOT NULL)",
        ),
    ],
)
def test_search_filter_matches_sql(client, populated_archive, search, condition):
    expected = populated_archive.sql(
        f"SELECT entry FROM entry_summary WHERE {condition} ORDER BY entry"
    )
    assert search_entry_names(client, **search) == [row["entry"] for row in expected]


def test_dataset_filter_matches_dataset_entries_view(archive, tmp_path):
    write_entry(tmp_path / "1aaa.pdb", resolution=3.0)
    write_entry(tmp_path / "2aaa.pdb", resolution=1.2, method="X-RAY DIFFRACTION")
    archive.ingest(tmp_path / "1aaa.pdb", tmp_path / "2aaa.pdb", scores="hbos", jobs=1)
    archive.ingest(LYSOZYME_PATH.with_name("membrane_model.pdb"), name="local", scores="hbos")
    archive.add_dataset("every")
    archive.add_dataset("listed", ids=["1aaa", "local"])
    archive.add_dataset("both", ids=["1aaa", "2aaa", "local"], method="X-RAY DIFFRACTION")
    with archive.engine.connect() as connection:
        for name in (dataset["name"] for dataset in archive.list_datasets()):
            members = archive.sql(f"SELECT entry FROM dataset_entries WHERE dataset = '{name}'")
            rows = load_search_page(connection, SearchQuery(dataset=name)).entries
            assert [row["entry"] for row in rows] == sorted(row["entry"] for row in members)


def test_pagination_and_csv_list_all_entries_in_order(client, populated_archive):
    order = {"sort": "pct_over_10", "order": "desc", "per_page": 15}
    query = "SELECT entry FROM entry_summary ORDER BY pct_over_10 DESC, entry"
    expected = [row["entry"] for row in populated_archive.sql(query)]
    assert [
        name for page in range(1, 5) for name in search_entry_names(client, **order, page=page)
    ] == expected
    table = parse_csv(client.get("/api/entries", params=order | {"format": "csv"}))
    assert [row["entry"].removeprefix("'") for row in table] == expected


def test_percentiles_match_scipy_strict_rank(client, populated_archive):
    rates = {
        row["entry"]: row["pct_over_10"]
        for row in populated_archive.sql("SELECT * FROM entry_summary WHERE pdb_id IS NOT NULL")
    }
    entry_rate = rates.pop("1e01")
    similar_rates = [rate for name, rate in rates.items() if name.startswith("1e")]
    rank = client.get("/api/entries/1E01").json()["percentiles"][0]
    assert (rank["peers"], rank["like_peers"]) == (len(rates), EM_ENTRY_COUNT - 1)
    for key, peers in {"percentile": [*rates.values()], "like_percentile": similar_rates}.items():
        assert rank[key] == pytest.approx(100 - percentileofscore(peers, entry_rate, "strict"))


def test_percentile_is_null_with_too_few_peers(client):
    ranks = {
        rank["measure"]: rank for rank in client.get("/api/entries/9mem").json()["percentiles"]
    }
    over_10, qmeanbrane = ranks["pct_over_10"], ranks["qmeanbrane"]
    assert over_10["percentile"] is not None
    assert over_10["like_percentile"] is qmeanbrane["percentile"] is None
    page = client.get("/peers/9mem").text
    assert 'data-rank="overall"' in page
    assert 'data-rank="similar"' not in page
    assert 'data-measure="qmeanbrane"' not in page


def test_scene_membrane_planes_match_residue_depths(client):
    scene = client.get("/api/scene/9mem").json()
    residues = client.get("/api/residues/9mem").json()
    heights, height = [], 0
    for name, delta in zip(scene["names"], scene["steps"][1], strict=True):
        height += delta / scene["steps_per_angstrom"]
        heights += [height] * (name == "CA")
    lower, upper = (plane["centre"][1] for plane in scene["planes"])
    assert [min(height - lower, upper - height) for height in heights] == pytest.approx(
        [residue["depth"] for residue in residues], abs=0.02
    )


def test_user_text_is_escaped_in_headers_and_csv(client):
    name = quote(INJECTION_NAME, safe="")
    for path in (f"/reports/{name}", f"/api/residues/{name}?format=csv"):
        disposition = client.get(path).headers["content-disposition"]
        assert re.fullmatch(r'attachment; filename="[\w.-]+"', disposition, re.ASCII)
    (row,) = parse_csv(client.get("/api/entries?scope=local&format=csv"))
    assert (row["entry"], row["title"]) == (f"'{INJECTION_NAME}", f"'{INJECTION_TITLE}")


@pytest.mark.parametrize(
    ("path", "parameter"),
    [
        ("/entries?page=0", "page"),
        ("/entries?sort=1;DROP", "sort"),
        ("/entries?q=%00", "q"),
        ("/entries?resolution_from=nan", "resolution_from"),
        ("/entries?metod=x", "metod"),
        ("/entries?deposited_from=86400", "deposited_from"),
        ("/entries/1e00?version=99999999999", "version"),
        ("/entries/1e00?cutoff=-1", "cutoff"),
        ("/entries/a%00", "name"),
        ("/entries?dataset=xray", "dataset"),
        ("/entries?reference=none", "reference"),
    ],
)
def test_invalid_parameter_returns_422_with_its_name(client, path, parameter):
    page, api_response = client.get(path), client.get(f"/api{path}")
    assert (page.status_code, api_response.status_code) == (422, 422)
    assert api_response.json()["detail"].startswith(f"{parameter}: ")
    assert f">{parameter}: " in page.text


def test_unknown_parameter_is_rejected_by_api_and_removed_by_page(client):
    assert client.get("/api/entries?utm_source=x").status_code == 422
    page = client.get("/entries/a%2Fb?fbclid=x&cutoff=9")
    assert page.headers["location"] == "/entries/a%2Fb?cutoff=9"


def test_unknown_entry_returns_404_with_search_form(client):
    page = client.get("/entries/9zzz")
    assert page.status_code == client.get("/api/entries/9zzz").status_code == 404
    assert 'name="q" value="9zzz"' in page.text


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:9", 200), ("[::1]:9", 200), ("other.test", 400), ("127.0.0.1.other.test", 400)],
)
def test_loopback_server_accepts_only_loopback_host_headers(client, host, status):
    assert client.get("/api/published", headers={"Host": host}).status_code == status


def test_requests_beyond_thread_pool_size_succeed(client):
    with ThreadPoolExecutor(60) as pool:
        statuses = set(pool.map(lambda path: client.get(path).status_code, PAGE_PATHS * 5))
    assert statuses == {200}


def test_serve_reports_port_in_use(run_valdb, archive):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        assert (
            f"port {port}: Address already in use"
            in run_valdb("serve", "--port", port, status=1).stderr
        )


def test_pages_reflect_empty_archive_and_second_reference(archive, tmp_path):
    with serve_archive(archive) as url, create_client(url) as client:
        for path in PAGE_PATHS:
            assert "The archive is empty. Run <code>valdb ingest" in client.get(path).text
        assert client.get("/api/yearly_trend?format=csv").text.startswith("method,band,year,")
        archive.ingest(write_entry(tmp_path / "1aaa.pdb"), scores="hbos")
        with archive.engine.begin() as connection:
            references.add_reference(connection, replace(hbos.shipped_reference(), name="other"))
        archive.use_reference("other")
        archive.ingest(write_entry(tmp_path / "1bbb.pdb"), scores="hbos")
        page = client.get("/trends").text
        assert "archive is empty" not in page
        assert "<td>other, version 1</td>" in page
        assert search_entry_names(client, reference="other") == ["1bbb"]
        assert client.get("/api/entries/1aaa").json()["percentiles"][0]["peers"] == 0


def test_entry_list_names_qmeanbrane_model_when_models_differ(archive, local_client):
    for model in ("default", "linear"):
        archive.ingest(MEMBRANE_MODEL_PATH, name=model, model=model, jobs=1)
    page = local_client.get("/entries/").text
    for row in archive.sql("SELECT qmeanbrane, qmeanbrane_model FROM entry_summary"):
        assert f"{row['qmeanbrane']:.3f} ({row['qmeanbrane_model']})" in page


@pytest.fixture
def local_client(archive):
    with serve_archive(archive) as url, create_client(url) as client:
        yield client


@pytest.mark.parametrize("name", ["two\nlines", "trailing\n", "carriage\rreturn"])
def test_stored_name_with_line_break_is_reachable(archive, local_client, name):
    archive.ingest(LYSOZYME_PATH, name="model", scores="hbos", jobs=1)
    with archive.engine.begin() as connection:
        connection.execute(tables.entries.update().values(name=name))
    link = re.search(r'class="name" href="/entries/(.*?)"', local_client.get("/entries").text)[1]
    for prefix in ("entries", "peers", "reports", "api/scene", "api/findings", "api/residues"):
        assert local_client.get(f"/{prefix}/{link}").status_code == 200
    assert local_client.get(f"/api/entries/{link}").json()["entry"] == name


def test_components_route_returns_view_rows(archive, local_client, tmp_path):
    archive.ingest(write_ligand_entry(tmp_path / "1abc.pdb"), jobs=1)
    expected = archive.sql("SELECT * FROM components ORDER BY position")
    assert local_client.get("/api/components/1abc").json() == expected != []
    assert local_client.get("/api/entries/1abc").json()["components"] == expected
    header, *lines = local_client.get("/api/components/1abc?format=csv").text.splitlines()
    assert (header.split(","), len(lines)) == (list(expected[0]), len(expected))


def test_ca_trace_is_shown_as_not_checked_and_sorts_last(archive, local_client, tmp_path):
    for name in ("1aaa", "1bbb"):
        write_entry(tmp_path / "pdb" / f"{name}.pdb")
    trace_path = tmp_path / "pdb/1aaa.pdb"
    lines = trace_path.read_text().splitlines(keepends=True)
    trace_path.write_text("".join(line for line in lines if line[:4] != "ATOM" or " CA " in line))
    archive.ingest(tmp_path / "pdb", jobs=1)
    for sort, order in product(("errors", "warnings"), ("asc", "desc")):
        assert search_entry_names(local_client, sort=sort, order=order) == ["1bbb", "1aaa"]
    assert search_entry_names(local_client, measure="errors") == ["1bbb"]
    cells = re.findall(r'data-label="Errors">(.*?)<', local_client.get("/entries").text)
    assert cells[0] == "not checked"
    assert cells[1].isdecimal()
    overview = local_client.get("/").text
    assert "of 1 checked" in overview
    assert "Not checked: 1." in overview
    assert "Only partly checked" in local_client.get("/entries/1aaa").text


def test_method_filter_accepts_common_spellings(client):
    assert (
        search_entry_names(client, method="cryo-EM")
        == search_entry_names(client, method="ELECTRON MICROSCOPY")
        != []
    )


def test_unexpected_exception_is_reported_as_internal_error(local_client, monkeypatch):
    monkeypatch.setattr("valdb.web.entry_search.load_search_page", lambda *_: 1 / 0)
    response = local_client.get("/api/entries")
    assert response.status_code == 500
    assert response.json()["detail"].startswith("internal error in valdb: ZeroDivisionError")
