"""`valdb sync`, `valdb worker`, `valdb status` and `valdb serve`."""

import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import click

import valdb
from valdb.cli import options
from valdb.cli.console import log_results, print_message, show_progress_bar
from valdb.report import table_formats

dataset_option = click.option("--dataset", help="Only the entries on this dataset's ID list.")

_MAX_LISTED_FAILURES = 50


@click.command("sync")
@options.mirror_option
@dataset_option
@options.validation_option
@options.density_option
@options.disk_budget_option
@options.scores_option
@click.option("--dry-run", is_flag=True, help="List what would change.")
@options.queue_option
@options.jobs_option
def sync_archive(
    mirror: str | None,
    dataset: str | None,
    validation: bool,
    density: bool,
    disk_budget: float | None,
    scores: str | None,
    dry_run: bool,
    queue: bool,
    jobs: int | None,
) -> None:
    """Ingest new and revised PDB entries, and mark obsolete ones."""
    check_names = options.parse_name_list(scores)
    with valdb.Archive() as archive, show_progress_bar("Syncing") as progress:
        changes = archive.sync(
            mirror=mirror,
            dataset=dataset,
            validation=validation,
            density=density,
            disk_budget=disk_budget,
            scores=check_names,
            dry_run=dry_run,
            queue=queue,
            jobs=jobs,
            progress=progress,
        )
    for note in changes.notes:
        print_message(note)
    for kind in ("new", "revised", "obsolete") if dry_run else ():
        for name in getattr(changes, kind):
            print(kind, name)
    failure_count = len(changes.results.failures)
    suffix = (
        "dry run" if dry_run else f"{failure_count} failed" + (", the rest queued" if queue else "")
    )
    print(f"{changes}; {suffix}")
    if failure_count:
        sys.exit(1)


@click.command("worker")
@options.jobs_option
@click.option("--until-empty", is_flag=True, help="Stop once no job is running or due.")
@click.option(
    "--sync",
    "weekly_sync",
    is_flag=True,
    help="Also sync each Wednesday, and now if that was missed.",
)
@options.mirror_option
@dataset_option
@options.validation_option
@options.density_option
@options.disk_budget_option
@click.option(
    "--lost-after",
    type=click.FloatRange(min=1),
    metavar="SECONDS",
    help="Worker heartbeat timeout; default 30 s.",
)
def run_worker(
    jobs: int | None,
    until_empty: bool,
    weekly_sync: bool,
    mirror: str | None,
    dataset: str | None,
    validation: bool,
    density: bool,
    disk_budget: float | None,
    lost_after: float | None,
) -> None:
    """Run queued jobs. Any number of workers, on any machines, may share a database."""
    from valdb.jobs.job_queue import HEARTBEAT_TIMEOUT_SECONDS

    if not weekly_sync and (mirror or dataset or validation or density or disk_budget is not None):
        raise click.BadParameter(
            "--mirror, --dataset, --validation, --density and --disk-budget are for --sync"
        )
    with suppress(KeyboardInterrupt), valdb.Archive() as archive, log_results() as progress:
        counts = archive.work(
            jobs=jobs,
            until_empty=until_empty,
            lost_after=lost_after or HEARTBEAT_TIMEOUT_SECONDS,
            weekly_sync=weekly_sync,
            mirror=mirror,
            dataset=dataset,
            validation=validation,
            density=density,
            disk_budget=disk_budget,
            progress=progress,
        )
        print(f"{counts.total() - counts['failed']} done, {counts['failed']} failed")
        if counts["failed"]:
            sys.exit(1)


@click.command("status")
@click.option("--retry", is_flag=True, help="Queue the failures again.")
@click.option("--forget", is_flag=True, help="Delete permanently failed jobs.")
@options.json_option
def show_status(retry: bool, forget: bool, json: bool) -> None:
    """Show entries, stale scores, the queue, the last sync, and failures with their causes."""
    if retry and forget:
        raise click.BadParameter("choose --retry or --forget")
    with valdb.Archive() as archive:
        if retry:
            print_message(f"{archive.retry_failures()} queued again, for `valdb worker`.")
        if forget:
            print_message(f"{archive.forget_failures()} dropped.")
        status = archive.status()
    print(
        table_formats.to_json(status)
        if json
        else "\n".join(map(table_formats.escape_control_characters, _format_status_lines(status)))
    )


def _format_status_lines(status: dict[str, Any]) -> Iterator[str]:
    stale, queue, last_sync, failures = (
        status[key] for key in ("stale", "queue", "last_sync", "failures")
    )
    yield "entries    {entries:,} ({local_models:,} local, {obsolete:,} obsolete)".format(**status)
    yield "stale      " + ", ".join(f"{count:,} {check}" for check, count in stale.items())
    yield "queue      {waiting:,} waiting, {running:,} running; workers: {workers}".format(**queue)
    sync_template = (
        "{synced_at:%Y-%m-%d %H:%M %Z} from {mirror}: {new:,} new, {revised:,} revised, "
    )
    yield "last sync  " + (
        (sync_template + "{obsolete:,} obsolete").format(**last_sync) if last_sync else "never"
    )
    yield f"failures   {len(failures):,}" + ("; see `valdb status --retry`" if failures else "")
    for failure in failures[:_MAX_LISTED_FAILURES]:
        retry_state = "failed permanently" if failure["set_aside"] else "will be retried"
        yield f"  {failure['input']} ({retry_state}): {failure['cause']}"
    if len(failures) > _MAX_LISTED_FAILURES:
        yield "  ... --json lists them all."


@click.command("serve")
@click.option(
    "--port", type=click.IntRange(min=0, max=65535), default=8000, help="0 selects a free port."
)
@click.option("--host", default="127.0.0.1", help="The address to listen on.")
@click.option(
    "--uploads/--no-uploads",
    default=None,
    help="Accept file uploads. By default, only on loopback.",
)
@click.option("--no-token", is_flag=True, help="Require no access token: for a public dashboard.")
def serve_dashboard(port: int, host: str, uploads: bool | None, no_token: bool) -> None:
    """Serve the dashboard and its JSON API, read-only.

    The printed URL has a new access token, unless VALDB_DASHBOARD_TOKEN sets one.
    """
    from valdb.archive.schema import list_schema_object_names
    from valdb.formats.component_dictionary import preload_dictionary
    from valdb.postgres import roles
    from valdb.postgres.connection import open_transaction
    from valdb.postgres.sessions import resolve_server_url
    from valdb.web.app import DashboardServer
    from valdb.web.security import TOKEN_VARIABLE
    from valdb.web.uploads import UploadProcessor

    if not host.strip():  # as from an unset variable; it would mean every address
        raise click.BadParameter("give an address", param_hint="--host")
    # Keep the upload worker from importing modules from the working directory.
    os.environ["PYTHONSAFEPATH"] = "1"
    engine = valdb.Archive(url := resolve_server_url()).engine
    with open_transaction(engine) as connection:
        roles.install_reader_role(connection, list_schema_object_names())
    configured_token = os.environ.get(TOKEN_VARIABLE, "").strip()
    token = None if no_token else configured_token or secrets.token_hex(24)
    upload_settings = None if uploads is False else UploadProcessor(url, bool(uploads))
    preload_dictionary()  # outside the time and memory limits of an upload
    dashboard = DashboardServer(engine, host, port, upload_settings, token=token)
    query = ""
    if no_token:
        print_message("No token is required: whoever reaches this address can read every entry.")
    elif configured_token:  # not printed: it outlives this run, and a service's output is logged
        print_message(f"Log in with the token in {TOKEN_VARIABLE}.")
    else:
        query = f"/?token={token}"
    print(dashboard.url + query, flush=True)
    print_message("Press Ctrl+C to stop.")
    with suppress(KeyboardInterrupt):
        dashboard.run()
