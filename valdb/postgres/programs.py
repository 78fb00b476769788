"""Find PostgreSQL's programs, or install conda-forge's build of them."""

import asyncio
import os
import pwd
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import platformdirs
from filelock import FileLock

from valdb.errors import DatabaseError

MIN_MAJOR_VERSION = 15
DEFAULT_MAJOR_VERSION = 17
PROGRAMS_VARIABLE = "VALDB_POSTGRES"

_SYSTEM_DIRECTORY_PATTERNS = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql@*/bin",
    "usr/local/opt/postgresql@*/bin",
)


def find_program_directory(
    major_version: int | None, account: pwd.struct_passwd | None, program: str = "postgres"
) -> Path:
    """Return the directory of a `program` that `account` can run. Install it if necessary.

    The program has `major_version`, or if that is None the newest supported version found.
    """
    directories = {
        version: directory
        for directory in _iter_candidate_directories()
        if (version := _query_major_version(directory / program, account)) >= MIN_MAJOR_VERSION
    }
    if major_version is None and directories:
        return directories[max(directories)]
    required_version = major_version or DEFAULT_MAJOR_VERSION
    return directories.get(required_version) or _install_postgres(required_version)


def build_subprocess_options(account: pwd.struct_passwd | None) -> dict[str, Any]:
    """Return `subprocess.run` options to run a PostgreSQL program as `account`.

    The locale is C, because PostgreSQL rejects a locale that is not installed.
    """
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    options = {"env": {**environment, "LC_ALL": "C"}, "cwd": "/", "stdin": subprocess.DEVNULL}
    if account is None:
        return options
    return {**options, "user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}


def _iter_candidate_directories() -> Iterator[Path]:
    yield from _get_install_root().glob("postgresql-*/bin")
    configured_source = os.environ.get(PROGRAMS_VARIABLE)
    if configured_source == "conda-forge":
        return
    if configured_source:
        yield Path(configured_source).absolute()
        return
    if initdb_path := shutil.which("initdb"):
        yield Path(initdb_path).resolve().parent
    for pattern in _SYSTEM_DIRECTORY_PATTERNS:
        yield from Path("/").glob(pattern)


def _query_major_version(program: Path, account: pwd.struct_passwd | None) -> int:
    """Return the major version of `program`, or 0 if it cannot run or is partly installed."""
    if program.parent.parent.with_suffix(".partial").exists():
        return 0
    try:
        result = subprocess.run(
            [program, "--version"],
            capture_output=True,
            text=True,
            **build_subprocess_options(account),
        )
    except OSError:
        return 0
    match = re.search(r"\) (\d+)", result.stdout)
    return int(match[1]) if match else 0


def _get_install_root() -> Path:
    """Return the directory for installations. For root, it is outside root's private home."""
    return Path("/var/lib/valdb") if os.geteuid() == 0 else platformdirs.user_data_path("valdb")


def _install_postgres(major_version: int) -> Path:
    """Install `major_version` from conda-forge, and return its program directory."""
    from rattler import VirtualPackage, install, solve

    prefix = _get_install_root() / f"postgresql-{major_version}"
    partial_marker = prefix.with_suffix(".partial")

    async def install_packages() -> None:
        packages = await solve(
            ["conda-forge"],
            [f"postgresql {major_version}.*"],
            virtual_packages=VirtualPackage.detect(),
        )
        await install(packages, prefix, cache_dir=prefix.with_name("packages"), show_progress=True)

    print(f"Installing PostgreSQL {major_version} from conda-forge in {prefix}", file=sys.stderr)
    umask = os.umask(0o022)
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(prefix.with_suffix(".lock")):
            if partial_marker.exists() or not prefix.exists():
                partial_marker.touch()
                shutil.rmtree(prefix, ignore_errors=True)
                # In a thread, since a notebook already runs an event loop in this one.
                with ThreadPoolExecutor(1) as executor:
                    executor.submit(asyncio.run, install_packages()).result()
                partial_marker.unlink()
    except Exception as error:  # py-rattler's errors share no narrower base
        cause = " ".join(str(error).split())[:200]
        raise DatabaseError(
            f"PostgreSQL {major_version} could not be installed from conda-forge: {cause}. "
            "Install it yourself, or set VALDB_DATABASE_URL."
        ) from error
    finally:
        os.umask(umask)
    return prefix / "bin"
