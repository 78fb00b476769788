"""The Compose file is valid, and its service commands run as ordinary processes."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import psycopg
import pytest
import yaml
from dashboard_archive import AUTHORIZATION_HEADERS, DASHBOARD_TOKEN
from fake_wwpdb_server import FakeWwpdbServer
from fault_injection import VALDB_COMMAND, wait_until

import valdb

COMPOSE_PATH = Path(__file__).parents[2] / "docker-compose.yml"
PASSWORD = "p@ss/word"


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def test_compose_file_requires_secrets_and_publishes_only_on_loopback():
    program = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    if not shutil.which(program[0]) or subprocess.run([*program, "version"]).returncode:
        pytest.skip("needs Docker Compose")
    config_command = [
        *program,
        "--env-file",
        os.devnull,
        "-f",
        COMPOSE_PATH,
        "config",
        "--format",
        "json",
    ]
    base_environment = {"PATH": os.environ["PATH"]}
    assert subprocess.run(config_command, env=base_environment).returncode
    environment = {**base_environment, "POSTGRES_PASSWORD": "a", "VALDB_READER_PASSWORD": "b"}
    assert subprocess.run(config_command, env=environment).returncode
    environment["VALDB_DASHBOARD_TOKEN"] = DASHBOARD_TOKEN
    services = json.loads(subprocess.check_output(config_command, env=environment))[
        "services"
    ].values()
    assert {port["host_ip"] for service in services for port in service.get("ports", [])} == {
        "127.0.0.1"
    }


def test_compose_commands_sync_score_and_serve_dashboard(run_valdb, tmp_path, monkeypatch):
    services = yaml.safe_load(COMPOSE_PATH.read_text())["services"]
    monkeypatch.setenv("PATH", f"{Path(VALDB_COMMAND).parent}{os.pathsep}{os.environ['PATH']}")
    reader_url = run_valdb("db", "start", "--port", find_free_port()).stdout.split()[0]
    for rejected_url in (reader_url, reader_url.replace("valdb_reader", "valdb")):
        with pytest.raises(psycopg.OperationalError, match="password"):
            psycopg.connect(rejected_url, password="guess")
    migrate_command = services["migrate"]["command"]
    subprocess.run(
        migrate_command, env={**os.environ, "VALDB_READER_PASSWORD": PASSWORD}, check=True
    )

    dashboard_port = str(find_free_port())
    substitutions = {"0.0.0.0": "127.0.0.1", "8000": dashboard_port}
    with FakeWwpdbServer(tmp_path / "wwpdb", "2027") as wwpdb, ExitStack() as exit_stack:
        wwpdb.release_entry("1aaa")
        for name, variables in {
            "worker": {},
            "sync": {"VALDB_MIRROR": wwpdb.url},
            "dashboard": {
                "VALDB_DATABASE_URL": reader_url,
                "PGPASSWORD": PASSWORD,
                "VALDB_DASHBOARD_TOKEN": DASHBOARD_TOKEN,
            },
        }.items():
            command = [
                substitutions.get(argument, argument) for argument in services[name]["command"]
            ]
            process = subprocess.Popen(command, env=os.environ | variables)
            exit_stack.callback(exit_stack.enter_context(process).terminate)

        def is_entry_listed():
            with suppress(httpx.TransportError):
                url = f"http://127.0.0.1:{dashboard_port}/api/entries"
                return "1aaa" in httpx.get(url, headers=AUTHORIZATION_HEADERS).text

        with valdb.Archive() as archive:
            wait_until(lambda: archive.sql("SELECT 1 FROM entry_summary WHERE scored > 0"))
        wait_until(is_entry_listed, 30)
    assert json.loads(run_valdb("status", "--json").stdout)["last_sync"]["new"] == 1
