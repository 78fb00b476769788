"""JSON, CSV and HTML responses, URL construction and error handlers."""

import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from tempfile import TemporaryFile
from typing import Any, TextIO
from urllib.parse import quote, urlencode

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse, StreamingResponse
from starlette.exceptions import HTTPException

from valdb.errors import DatabaseError, InternalError, NotFoundError, ValdbError, convert_exception
from valdb.report.table_formats import CellRow, to_json, write_csv
from valdb.report.template_environment import get_template_environment
from valdb.web.parameters import FEATURE_LABELS, PARAMETER_NAMES, WWPDB_FILTER_LABELS

_CHUNK_CHARACTERS = 1 << 18


def build_json_response(value: Any, status: int = 200) -> Response:
    return Response(to_json(value), status, media_type="application/json")


def build_csv_response(name: str, columns: Sequence[str], rows: Iterable[CellRow]) -> Response:
    """Return `rows` as `name`.csv, buffered on disk so that a failed query sends no partial CSV."""
    file = TemporaryFile("w+", encoding="utf-8", newline="")  # noqa: SIM115
    write_csv(file, columns, rows)
    return StreamingResponse(
        _stream_file(file), media_type="text/csv", headers=build_attachment_headers(f"{name}.csv")
    )


def build_attachment_headers(file_name: str) -> dict[str, str]:
    """Return the Content-Disposition header, with unsafe characters of `file_name` replaced."""
    safe_name = re.sub(r"[^\w.-]+|^\.", "_", file_name, flags=re.ASCII)[-200:]
    return {"Content-Disposition": f'attachment; filename="{safe_name}"'}


def _stream_file(file: TextIO) -> Iterator[str]:
    with file:
        file.seek(0)
        while chunk := file.read(_CHUNK_CHARACTERS):
            yield chunk


_METHOD_LABELS = {
    "X-RAY DIFFRACTION": "X-ray",
    "ELECTRON MICROSCOPY": "EM",
    "ELECTRON CRYSTALLOGRAPHY": "Electron cryst.",
    "NEUTRON DIFFRACTION": "Neutron",
    "SOLUTION NMR": "Solution NMR",
    "SOLID-STATE NMR": "Solid-state NMR",
}


def build_url(path: str, name: str | None = None, /, **parameters: Any) -> str:
    """Return `path`/`name`?`parameters`, percent-encoded. Parameters that are None are omitted."""
    query = urlencode({key: value for key, value in parameters.items() if value is not None})
    return path + (f"/{quote(name, safe='')}" if name else "") + (f"?{query}" if query else "")


def format_method(method: str | None) -> str:
    """Return the short label of the experimental `method`."""
    return _METHOD_LABELS.get(method, method) if method else "Method not stated"


_TEMPLATE_ENVIRONMENT = get_template_environment("valdb.web")
_TEMPLATE_ENVIRONMENT.globals |= {
    "url": build_url,
    "filter_labels": FEATURE_LABELS | WWPDB_FILTER_LABELS,
}
_TEMPLATE_ENVIRONMENT.filters["method_name"] = format_method


def render_template(template: str, **context: Any) -> str:
    return _TEMPLATE_ENVIRONMENT.get_template(template).render(context)


def render_page(template: str, status: int = 200, **context: Any) -> HTMLResponse:
    return HTMLResponse(render_template(template, **context), status)


_HEADING_BY_STATUS = {
    404: "Not found",
    422: "Invalid request",
    500: "Internal error",
    503: "Archive unavailable",
}


def install_error_handlers(app: FastAPI) -> None:
    for error_class in (RequestValidationError, HTTPException, ValdbError, Exception):
        app.add_exception_handler(error_class, _handle_error)


def _handle_error(request: Request, error: Exception) -> Response:
    """Return `error` as JSON for the API, and otherwise as an error page.

    A page request with unrelated parameters is redirected to the URL without them.
    """
    status, detail = _get_status_and_detail(error)
    if request.url.path.startswith("/api/"):
        return build_json_response({"detail": detail}, status)
    if isinstance(error, RequestValidationError) and (
        unknown_names := _find_unknown_parameters(error)
    ):
        known_parameters = [
            pair for pair in request.query_params.multi_items() if pair[0] not in unknown_names
        ]
        path = request.scope["raw_path"].decode()
        return RedirectResponse(
            f"{path}?{urlencode(known_parameters)}" if known_parameters else path
        )
    heading = _HEADING_BY_STATUS.get(status, "Request rejected")
    search_text = request.path_params.get("name", "") if status == 404 else None
    return render_page(
        "error.html",
        status,
        heading=heading,
        detail=detail,
        search_text=search_text,
        is_upload=request.method == "POST",
    )


def _find_unknown_parameters(error: RequestValidationError) -> set[str]:
    """Return the unknown parameters that resemble no valid one, such as tracking parameters."""
    unknown_names = (
        violation["loc"][-1]
        for violation in error.errors()
        if violation["type"] == "extra_forbidden"
    )
    return {
        name
        for name in unknown_names
        if not get_close_matches(name.lower(), PARAMETER_NAMES, cutoff=0.75)
    }


def _get_status_and_detail(error: Exception) -> tuple[int, str]:
    """Return the HTTP status and the one-line message for `error`."""
    match error:
        case RequestValidationError():
            messages = (
                f"{violation['loc'][-1]}: "
                + (
                    "no such parameter"
                    if violation["type"] == "extra_forbidden"
                    else violation["msg"].removeprefix("Value error, ")
                )
                for violation in error.errors()
            )
            return 422, f"{'; '.join(messages)}."
        case HTTPException():
            return error.status_code, f"{error.detail}."
        case NotFoundError():
            return 404, str(error)
        case DatabaseError():
            return 503, str(error)
        case ValdbError() if not isinstance(error, InternalError):
            return 422, str(error)
    return 500, str(convert_exception(error))
