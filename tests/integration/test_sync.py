"""Downloads and sync against a fake wwPDB server on loopback."""

import os
import shutil
import time
from unittest.mock import Mock

import httpx
import pytest
from fake_wwpdb_server import (
    RELEASED_INVENTORY_PATH,
    REMOVED_INVENTORY_PATH,
    FakeWwpdbServer,
    build_entry_text,
)
from sqlalchemy import text

from valdb import ValdbError
from valdb.ingest.wwpdb import http_client
from valdb.ingest.wwpdb.mirror import Mirror

HBOS_ONLY_OPTIONS = {"scores": "hbos", "jobs": 1}


@pytest.fixture
def wwpdb(request, tmp_path, monkeypatch):
    monkeypatch.setattr(http_client, "INITIAL_RETRY_DELAY_SECONDS", 0.001)
    monkeypatch.setattr(http_client, "READ_TIMEOUT_SECONDS", 1)
    with FakeWwpdbServer(tmp_path / "wwpdb", getattr(request, "param", "current")) as fake_server:
        monkeypatch.setenv("VALDB_MIRROR", fake_server.url)
        for name in ("1aaa", "2bbb", "3ccc"):
            fake_server.release_entry(name)
        yield fake_server


def get_entry_states(archive):
    query = "SELECT entry, version, obsolete, superseded_by FROM entry_versions WHERE is_current"
    return {row.pop("entry"): tuple(row.values()) for row in archive.sql(f"{query} AND scored > 0")}


@pytest.mark.parametrize("wwpdb", ["current", "2027"], indirect=True)
@pytest.mark.parametrize("is_local_mirror", [False, True])
def test_sync_applies_additions_revisions_and_removals(archive, wwpdb, is_local_mirror):
    options = {"mirror": wwpdb.directory if is_local_mirror else wwpdb.url, **HBOS_ONLY_OPTIONS}
    assert archive.sync(**options).new == ["1aaa", "2bbb", "3ccc"]
    wwpdb.release_entry("4ddd")
    wwpdb.release_entry("1aaa", "2020-01-08", revised="08-JAN-20")
    wwpdb.mark_obsolete("2bbb", superseded_by="4DDD")
    previous_states = get_entry_states(archive)
    assert str(archive.sync(dry_run=True, **options)) == "1 new, 1 revised, 1 obsolete, 1 unchanged"
    assert get_entry_states(archive) == previous_states
    archive.sync(**options)
    assert get_entry_states(archive) == {
        "1aaa": (2, False, None),
        "2bbb": (1, True, ["4ddd"]),
        "3ccc": (1, False, None),
        "4ddd": (1, False, None),
    }
    assert str(archive.sync(**options)) == "0 new, 0 revised, 0 obsolete, 3 unchanged"


def test_download_retries_bad_responses_and_respects_retry_after(archive, wwpdb):
    wwpdb.faults[:] = [429, 500, "timeout", None, "truncated", "truncated without length", "html"]
    assert archive.ingest("1aaa", "PDB_00002BBB", **HBOS_ONLY_OPTIONS).counts == {"new": 2}
    assert not wwpdb.faults
    assert wwpdb.request_times[1] - wwpdb.request_times[0] >= 1


@pytest.mark.parametrize("faults", [[404], [500] * http_client.MAX_DOWNLOAD_ATTEMPTS])
def test_next_sync_retries_failed_download(archive, wwpdb, faults):
    wwpdb.faults[:] = faults
    assert len(archive.sync(**HBOS_ONLY_OPTIONS).results.failures) == 1
    [failure] = archive.status()["failures"]
    assert (failure["input"], failure["set_aside"]) == ("1aaa", faults == [404])
    assert archive.sync(**HBOS_ONLY_OPTIONS).new == ["1aaa"]
    assert len(get_entry_states(archive)) == 3
    assert not archive.status()["failures"]


def test_queued_download_uses_exponential_backoff(archive, wwpdb):
    archive.ingest("1aaa", queue=True, **HBOS_ONLY_OPTIONS)
    delay_query = (
        "SELECT extract(epoch FROM scheduled_at - now()) AS seconds FROM procrastinate_jobs"
    )
    for max_delay_seconds in (60, 120, 240):
        wwpdb.faults[:] = [500] * http_client.MAX_DOWNLOAD_ATTEMPTS
        assert archive.work(until_empty=True) == {"failed": 1}
        with archive.engine.begin() as connection:
            assert (
                max_delay_seconds / 2 - 10
                < connection.exec_driver_sql(delay_query).scalar()
                <= max_delay_seconds
            )
            connection.exec_driver_sql("UPDATE procrastinate_jobs SET scheduled_at = now()")
    assert archive.work(until_empty=True) == {"new": 1}


def test_weekly_sync_is_scheduled_wednesday_0300_utc_in_any_time_zone(archive, wwpdb, run_valdb):
    options = ["--sync", "--dataset", "mine", "--until-empty"]
    archive.add_dataset("mine", ids=["9zzz"])
    run_valdb("worker", *options, env=os.environ | {"TZ": "JST-9"})
    assert archive.status()["last_sync"]["dataset"] == "mine"
    with archive.engine.connect() as connection:
        scheduled_timestamp = connection.scalar(
            text("SELECT defer_timestamp FROM procrastinate_periodic_defers")
        )
    assert time.gmtime(scheduled_timestamp)[3:7] == (3, 0, 0, 2)


def test_empty_or_truncated_inventory_marks_no_entry_obsolete(archive, wwpdb):
    archive.sync(**HBOS_ONLY_OPTIONS)
    previous_states = get_entry_states(archive)
    for path, content in [
        (RELEASED_INVENTORY_PATH, "{}"),
        (RELEASED_INVENTORY_PATH, '{"1AAA": "20'),
        (REMOVED_INVENTORY_PATH, '{"1AAA": {'),
    ]:
        wwpdb.write_inventories()
        wwpdb.write_gzipped_file(path, content)
        with pytest.raises(ValdbError, match="nothing was changed"):
            archive.sync(**HBOS_ONLY_OPTIONS)
    wwpdb.released.popitem()
    wwpdb.write_inventories()
    archive.sync(**HBOS_ONLY_OPTIONS)
    assert get_entry_states(archive) == previous_states


def test_sync_with_dataset_queues_no_duplicate_jobs(archive, wwpdb):
    archive.add_dataset("mine", ids=["2BBB", "9zzz"])
    for _ in range(2):
        changes = archive.sync(dataset="mine", queue=True)
    assert changes.notes[0].startswith("9zzz")
    assert archive.status()["queue"]["waiting"] == 1


def test_sync_preserves_download_queued_by_user(archive, wwpdb):
    archive.ingest("1aaa", name="mine", queue=True, **HBOS_ONLY_OPTIONS)
    archive.sync(**HBOS_ONLY_OPTIONS)
    assert set(get_entry_states(archive)) == {"mine", "1aaa", "2bbb", "3ccc"}


def test_queued_sync_of_local_mirror_needs_no_inventory_or_shared_files(archive, wwpdb):
    archive.sync(
        mirror=wwpdb.directory / "data/structures/divided/mmCIF", queue=True, **HBOS_ONLY_OPTIONS
    )
    shutil.rmtree(wwpdb.directory)
    assert archive.work(until_empty=True) == {"new": 3}


def test_download_of_older_revision_or_wrong_entry_replaces_nothing(archive, wwpdb, tmp_path):
    (tmp_path / "1aaa.pdb").write_text(build_entry_text("1aaa", revised="08-JAN-20"))
    archive.ingest(tmp_path / "1aaa.pdb", **HBOS_ONLY_OPTIONS)
    wwpdb.write_gzipped_file(wwpdb.get_entry_path("2bbb"), build_entry_text("3ccc"))
    assert archive.ingest("1aaa", "2bbb", **HBOS_ONLY_OPTIONS).counts == {
        "unchanged": 1,
        "failed": 1,
    }
    assert get_entry_states(archive) == {"1aaa": (1, False, None)}


@pytest.mark.parametrize("wwpdb", ["current", "2027"], indirect=True)
def test_sync_downloads_validation_reports_only_if_requested(archive, wwpdb):
    residues = "".join(
        f'<ModelledSubgroup model="1" chain="A" resnum="{line[22:26]}" resname="{line[17:20]}"/>'
        for line in build_entry_text("1aaa").splitlines()
        if line.startswith("ATOM") and line[12:16] == " CA "
    )
    wwpdb.write_gzipped_file(
        wwpdb.get_entry_path("1aaa", report=True), f"<report>{residues}</report>"
    )
    wwpdb.write_gzipped_file(wwpdb.get_entry_path("2bbb", report=True), "<truncated")
    archive.sync(**HBOS_ONLY_OPTIONS)
    assert not archive.sql("SELECT 1 FROM wwpdb_reports")
    assert not archive.sync(validation=True, **HBOS_ONLY_OPTIONS).results.failures
    assert len(archive.sql("SELECT 1 FROM wwpdb_reports")) == 1


def test_missing_entry_error_names_successor_or_repository(archive, wwpdb):
    wwpdb.removed |= {
        "1OLD": {"superseded_by": "2OLD"},
        "2OLD": {"superseded_by": ["1OLD", "3CCC"]},
        "3OLD": {"superseded_by": "4OLD"},
        "4OLD": {},
        "1MOD": {"status_code": "TRSF", "remote_accession_code": "ma-abcde"},
    }
    wwpdb.write_inventories()
    wwpdb.write_gzipped_file(
        f"../pdb_ihm/{RELEASED_INVENTORY_PATH}", '{"8ZZ1": "2024-08-14T00:00:00+0000"}'
    )
    expected_suffixes = {
        "1old": "2old left the PDB too. Ingest 3ccc instead.",
        "3old": "4old, which left the PDB too, with no successor.",
        "1mod": "another repository as ma-abcde. Download it there, and ingest the file.",
        "8zz1": "in PDB-IHM. Download it there, and ingest the file.",
    }
    archive.add_dataset("absent", ids=expected_suffixes)
    failures = [
        failure.message
        for failure in archive.ingest(*expected_suffixes, **HBOS_ONLY_OPTIONS).failures
    ]
    assert sorted(failures) == archive.sync(dataset="absent", dry_run=True).notes
    assert all(message.endswith(expected_suffixes[message[:4]]) for message in failures)
    assert len(failures) == len(expected_suffixes)


def test_fetch_integrative_ids_supports_2027_layout(tmp_path):
    with FakeWwpdbServer(tmp_path, "2027") as server:
        server.write_gzipped_file(
            f"../pdb_ihm/{RELEASED_INVENTORY_PATH}", '{"pdb_00008zz1": "2024-08-14T00:00:00+0000"}'
        )
        assert Mirror(server.url).fetch_integrative_ids() == {"8zz1"}


def test_http_client_reads_proxies_only_from_environment(wwpdb, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    inventory_path = f"pub/pdb/{RELEASED_INVENTORY_PATH}"
    monkeypatch.setattr(httpx, "Client", client_spy := Mock(wraps=httpx.Client))
    assert http_client.MirrorHttpClient(wwpdb.url).fetch_file(inventory_path)
    # With `trust_env`, httpx would read the system's proxy settings.
    assert client_spy.call_args.kwargs["trust_env"] is False
    with FakeWwpdbServer(wwpdb.directory / "empty", "current") as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        assert http_client.MirrorHttpClient(wwpdb.url).fetch_file(inventory_path) is None


def test_ingest_ids_from_stdin_reports_failures_and_prefers_existing_path(
    archive, wwpdb, run_valdb, tmp_path
):
    wwpdb.mark_obsolete("2bbb", superseded_by=["3CCC"])
    (tmp_path / "3ccc").mkdir()
    (tmp_path / "3ccc" / "model.pdb").write_text(build_entry_text("1dpx"))
    id_list = "1AAA, 2bbb 9zzz\n3ccc\n"
    result = run_valdb("ingest", "--scores", "hbos", "-", input=id_list, cwd=tmp_path, status=1)
    assert "2bbb: obsolete, superseded by 3ccc" in result.stderr
    assert "9zzz: no such file" in result.stderr
    assert set(get_entry_states(archive)) == {"1aaa", "model"}
