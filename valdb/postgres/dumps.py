"""Write a database to a file with pg_dump, and load such a file."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from psycopg.conninfo import conninfo_to_dict, make_conninfo

from valdb.errors import ValdbError
from valdb.postgres.connection import (
    driver,
    open_snapshot,
    open_temporary_engine,
)
from valdb.postgres.home import URL_VARIABLE
from valdb.postgres.programs import DEFAULT_MAJOR_VERSION, PROGRAMS_VARIABLE, find_program_directory
from valdb.postgres.sessions import is_transaction_pooled
from valdb.postgres.urls import build_conninfo

# A dump's header ends with pg_dump's version, after that text's length.
_DUMP_VERSION_PATTERN = re.compile(rb"PGDMP.*\0\0\0(\d\d)(?:\.\d|beta|rc|devel)", re.DOTALL)


class ClientPrograms:
    """PostgreSQL's client programs, of the server's own major version."""

    def __init__(self, url: str) -> None:
        with open_temporary_engine(url) as engine, open_snapshot(engine) as connection:
            self.major_version = driver(connection).info.server_version // 10_000
        self.url = url
        self.program_directory = find_program_directory(self.major_version, None, "pg_dump")
        options: dict[str, Any] = conninfo_to_dict(build_conninfo(url))
        self.environment = {**os.environ, "LC_ALL": "C"}
        if "password" in options:  # other users can read a command line
            self.environment["PGPASSWORD"] = options.pop("password")
        self.connection_arguments = ["--no-password", f"--dbname={make_conninfo(**options)}"]

    def write_dump(self, file: IO[bytes]) -> None:
        """Run pg_dump with `file` as its standard output.

        Given a path, a pg_dump that outlived this process would create the file again after
        cleanup, with default permissions.
        """
        if is_transaction_pooled(self.url):  # pg_dump's settings would stay for the next client
            raise ValdbError(
                "not written: pg_dump cannot work through a pooler in transaction mode, such as "
                f"PgBouncer. Set {URL_VARIABLE} to the server itself."
            )
        self._run_program(
            "pg_dump", "--format=custom", "--compress=1", *self.connection_arguments, stdout=file
        )

    def list_dump_contents(self, file: Path) -> str:
        """Return the table of contents of the dump `file`."""
        with self._translate_version_mismatch(file):
            return self._run_program("pg_restore", "--list", str(file.absolute()))

    def restore_dump(self, file: Path, preamble_sql: str) -> None:
        """Run `preamble_sql` and load the dump `file`, in one transaction."""
        with self._translate_version_mismatch(file):
            self._stream_dump_to_psql(
                file, f"BEGIN; SET LOCAL client_min_messages = warning; {preamble_sql}"
            )

    @contextmanager
    def _translate_version_mismatch(self, file: Path) -> Iterator[None]:
        """Attribute a failure to a newer PostgreSQL version of `file`. Some such dumps do load."""
        with file.open("rb") as dump:
            header = _DUMP_VERSION_PATTERN.match(dump.read(200))
        try:
            yield
        except ValdbError as error:
            if not header or (dump_version := int(header[1])) <= self.major_version:
                raise
            program_source = (
                "conda-forge"
                if dump_version <= DEFAULT_MAJOR_VERSION
                else "the directory of its programs"
            )
            raise ValdbError(
                f"not restored: made by PostgreSQL {dump_version}, and this archive runs on "
                f"{self.major_version}. Restore it on {dump_version} or later: for the embedded "
                f"server, into a new VALDB_HOME with {PROGRAMS_VARIABLE} set to {program_source}."
            ) from error

    def _run_program(self, program: str, *arguments: str, stdout: IO[bytes] | None = None) -> str:
        result = subprocess.run(
            [self.program_directory / program, *arguments],
            stdout=stdout or subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=self.environment,
            errors="replace",
        )
        if result.returncode:
            raise ValdbError(_extract_first_error(result.stderr))
        return result.stdout

    def _stream_dump_to_psql(self, file: Path, preamble_sql: str) -> None:
        """Pipe `preamble_sql` and the SQL of `file` to psql. Commit only if pg_restore succeeds."""
        command = [
            str(self.program_directory / "psql"),
            "-X",
            "--quiet",
            "--set=ON_ERROR_STOP=1",
            *self.connection_arguments,
        ]
        failure = None
        with tempfile.TemporaryFile() as stderr_file:
            with subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=stderr_file,
                env=self.environment,
                bufsize=0,
            ) as psql:
                assert psql.stdin
                try:
                    with suppress(BrokenPipeError):
                        psql.stdin.write(preamble_sql.encode())
                        options = ("--no-owner", "--no-privileges", "--file=-")
                        self._run_program(
                            "pg_restore", *options, str(file.absolute()), stdout=psql.stdin
                        )
                        psql.stdin.write(b"RESET ALL; COMMIT;\n")
                except ValdbError as error:
                    failure = error
            stderr_file.seek(0)
            psql_stderr = stderr_file.read().decode(errors="replace")
        if "could not read" in str(failure):  # psql then fails on an incomplete row
            raise ValdbError("not restored: the file is truncated or corrupt. Copy it again.")
        if psql.returncode or failure:
            raise ValdbError(
                f"not restored: {_extract_first_error(psql_stderr) if psql.returncode else failure}"
            )


def _extract_first_error(output: str) -> str:
    lines = output.strip().splitlines() or ["it was interrupted"]
    error_line = next((line for line in lines if "error:" in line.lower()), lines[0])
    return re.sub(r"^.*?error: +", "", error_line, flags=re.IGNORECASE).rstrip(".") + "."
