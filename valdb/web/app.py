"""The FastAPI application and the server that runs the dashboard."""

import gc
import os
import socket
from asyncio import Semaphore
from importlib.metadata import version
from ipaddress import ip_address

import uvicorn
from fastapi import FastAPI
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.staticfiles import StaticFiles
from sqlalchemy import Engine

from valdb.errors import ValdbError
from valdb.web import (
    entry_pages,
    json_api,
    openapi_schema,
    protein_pages,
    trend_pages,
    upload_pages,
)
from valdb.web.parameters import MAX_CONCURRENT_READERS
from valdb.web.responses import install_error_handlers
from valdb.web.security import install_security_middleware, require_token
from valdb.web.upload_results import ResultStore
from valdb.web.uploads import UploadProcessor


def create_app(
    engine: Engine, allowed_host: str | None, uploads: UploadProcessor | None, token: str | None
) -> FastAPI:
    """Return the dashboard application for the archive at `engine`.

    The Host header must be loopback or `allowed_host`, and requests must carry `token`.
    None disables either check.
    """
    # FastAPI's own documentation pages would load their scripts from another host.
    app = FastAPI(title="valdb", version=version("valdb"), openapi_url=None)
    app.state.engine = engine
    app.state.reader_slots = Semaphore(MAX_CONCURRENT_READERS)
    app.state.uploads, app.state.active_upload_count = uploads, 0
    app.state.upload_results = ResultStore()
    page_modules = trend_pages, entry_pages, protein_pages, upload_pages
    for module in (*page_modules, json_api, openapi_schema):
        app.include_router(module.router)
    static_packages: list[str | tuple[str, str]] = [
        ("valdb.web", "static"),
        ("valdb.report", "static"),
    ]
    # An editable install, as from `make demo`, is a tree of symlinks to the checkout's files.
    app.mount("/static", StaticFiles(packages=static_packages, follow_symlink=True))
    install_error_handlers(app)
    app.add_middleware(GZipMiddleware, compresslevel=1)
    if token is not None:
        require_token(app, token)
    install_security_middleware(app, allowed_host)
    return app


class DashboardServer:
    """An HTTP server that listens from construction, so that `url` can be opened before `run`.

    `port` 0 selects a free port. Requests must carry `token`, unless `token` is None.
    """

    def __init__(
        self,
        engine: Engine,
        host: str = "127.0.0.1",
        port: int = 8000,
        uploads: UploadProcessor | None = None,
        *,
        token: str | None,
    ) -> None:
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            self._socket = socket.create_server((host, port), family=family)
        except (OSError, TypeError, UnicodeError) as error:
            error_number = getattr(error, "errno", None) or 0
            cause = os.strerror(error_number) if error_number > 0 else "no such host"
            raise ValdbError(
                f"cannot listen on {host}, port {port}: {cause}. Choose another --host or --port."
            ) from error
        # Connections inherit this; without it, a small response may wait 40 ms for an ACK.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        address, port = self._socket.getsockname()[:2]
        self.is_loopback = ip_address(address).is_loopback
        self.url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        if uploads and not (self.is_loopback or uploads.allow_remote):
            uploads = None
        app = create_app(engine, host if self.is_loopback else None, uploads, token)
        self._server = uvicorn.Server(uvicorn.Config(app, log_level="warning", server_header=False))

    def run(self) -> None:
        """Serve requests until interrupted or until `stop` is called."""
        gc.freeze()  # otherwise each full collection scans every imported module, for 0.1 s
        with self._socket:
            self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True
