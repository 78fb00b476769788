"""Routes of the upload form and its results, which are not stored in the archive."""

import asyncio
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse
from starlette.datastructures import FormData, UploadFile
from starlette.requests import ClientDisconnect

from valdb.checks.experimental_data import MAX_RESOLUTION, MIN_RESOLUTION, ExperimentalData
from valdb.errors import ValdbError
from valdb.formats.files import sanitize_text
from valdb.formats.header import EM_METHOD, XRAY_METHOD, find_method
from valdb.ingest.input_files import InputFile
from valdb.web.parameters import NoParameters
from valdb.web.responses import build_attachment_headers, render_page
from valdb.web.security import has_loopback_origin, is_same_origin
from valdb.web.upload_results import ResultFile
from valdb.web.uploads import OVER_LIMIT_ADVICE, Upload, UploadProcessor, rename_options_as_fields

router = APIRouter(include_in_schema=False)

_UPLOADS_DISABLED_MESSAGE = "Checking files is off here. Start `valdb serve` with --uploads"
_FORM_OVERHEAD_BYTES = 10_000  # multipart boundaries, headers, file names and text fields
_MAX_FORM_FIELDS = 10
_MAX_FILE_NAME_LENGTH = 60  # characters, of up to 4 bytes each; file systems allow 255 bytes
_RESULT_ID_BYTES = 16
_METHOD_CHOICES = {
    XRAY_METHOD: "X-ray diffraction",
    EM_METHOD: "Cryo-EM",
    "ELECTRON CRYSTALLOGRAPHY": "Electron crystallography",
    "NEUTRON DIFFRACTION": "Neutron diffraction",
    "SOLUTION NMR": "Solution NMR",
    "SOLID-STATE NMR": "Solid-state NMR",
    "THEORETICAL MODEL": "Prediction",
}


@router.get("/check")
def render_upload_form(request: Request, _: NoParameters) -> Response:
    return render_page(
        "check.html",
        uploads=request.app.state.uploads,
        disabled_message=_UPLOADS_DISABLED_MESSAGE,
        methods=_METHOD_CHOICES,
        resolution_range=(MIN_RESOLUTION, MAX_RESOLUTION),
    )


@router.post("/check")
async def check_uploaded_model(request: Request) -> Response:
    """Validate the origin and size of `request`, and check its file.

    A browser is redirected to the result, so that a reload sends nothing. Other clients get the
    page itself, with its URL in Content-Location.
    """
    uploads: UploadProcessor | None = request.app.state.uploads
    if not is_same_origin(request):
        raise HTTPException(403, "Only the dashboard's own pages may send a file")
    if not uploads or not (uploads.allow_remote or has_loopback_origin(request)):
        raise HTTPException(403, _UPLOADS_DISABLED_MESSAGE)
    if "content-length" not in request.headers or "transfer-encoding" in request.headers:
        raise HTTPException(411, "The request must have a Content-Length header")
    _require_size_within_limit(
        int(request.headers["content-length"]) - _FORM_OVERHEAD_BYTES,
        uploads.max_bytes + max(uploads.max_bytes, uploads.max_map_bytes),
    )
    result_id = secrets.token_hex(_RESULT_ID_BYTES)
    page_path = f"/check/{result_id}"
    with (
        _acquire_upload_slot(request, uploads.max_concurrent),
        TemporaryDirectory(prefix="valdb-upload-") as directory,
        _translate_errors(directory),
    ):
        upload = await _receive_upload(request, uploads, Path(directory), page_path)
        files = await run_in_threadpool(uploads.check_upload, upload)
    request.app.state.upload_results.add_result(
        result_id,
        files,
        lifetime_seconds=uploads.result_lifetime_seconds,
        max_total_bytes=uploads.max_result_bytes,
    )
    if "text/html" in request.headers.get("accept", ""):
        return RedirectResponse(page_path, 303)
    response = await _build_file_response(files[page_path])
    response.headers["Content-Location"] = page_path
    return response


@router.get("/check/{result_id}")
@router.get("/check/{result_id}/{file_path:path}")
async def get_result_file(request: Request, result_id: str) -> Response:
    """Return a page or download of the result `result_id`. An unknown ID is reported as expired."""
    state = request.app.state
    if file := state.upload_results.find_file(result_id, request.scope["path"].rstrip("/")):
        return await _build_file_response(file)
    return render_page("check_expired.html", 404, uploads=state.uploads)


async def _build_file_response(file: ResultFile) -> Response:
    return Response(
        await run_in_threadpool(file.decompress),
        media_type=file.media_type,
        headers=build_attachment_headers(file.download_name) if file.download_name else None,
    )


@contextmanager
def _translate_errors(temporary_directory: str) -> Iterator[None]:
    """Make a `ValdbError` name the form's fields for options, and omit `temporary_directory`."""
    try:
        yield
    except ValdbError as error:
        message = re.sub(rf"{re.escape(temporary_directory)}/\w+/", "", str(error))
        raise type(error)(rename_options_as_fields(message)) from None


@contextmanager
def _acquire_upload_slot(request: Request, max_concurrent: int) -> Iterator[None]:
    """Hold one of `max_concurrent` slots, or raise 429: a queued request would hold its file."""
    state = request.app.state
    if state.active_upload_count >= max_concurrent:
        raise HTTPException(429, "Other files are being checked. Try again in a minute")
    state.active_upload_count += 1
    try:
        yield
    finally:
        state.active_upload_count -= 1


async def _receive_upload(
    request: Request, uploads: UploadProcessor, temporary_directory: Path, page_path: str
) -> Upload:
    """Return the form's fields, with its files in `temporary_directory`. Raise 408 on timeout."""
    limits = {
        "model": uploads.max_bytes,
        "map": uploads.max_map_bytes,
        "reflections": uploads.max_bytes,
    }
    form_context = request.form(max_files=len(limits), max_fields=_MAX_FORM_FIELDS)
    try:
        async with asyncio.timeout(uploads.timeout_seconds), form_context as form:
            files = {
                field: file
                for field in limits
                if isinstance(file := form.get(field), UploadFile) and file.filename
            }
            for field, file in files.items():
                _require_size_within_limit(file.size or 0, limits[field])
            if "model" not in files:
                raise HTTPException(422, "No file was sent. Choose one")
            options = _parse_text_options(form)
            metadata = _parse_metadata(form, options.get("resolution"))
            for field, file in files.items():
                directory = temporary_directory / field
                options[field] = await run_in_threadpool(_save_file, file, directory)
            if "map" not in files:
                options.pop("resolution", None)
            name = PurePath(_get_file_name(files["model"]))
            model = InputFile(options["model"], name, files["model"].size or 0)
            return Upload(model, page_path, metadata, ExperimentalData.find_in_options(options))
    except (TimeoutError, ClientDisconnect):
        limit = f"{uploads.timeout_seconds:g} s"
        raise HTTPException(408, f"The file did not arrive within {limit}") from None


def _require_size_within_limit(size_bytes: int, max_bytes: int) -> None:
    if size_bytes > max_bytes:
        limit = f"{max_bytes / 1e6:g} MB"
        raise HTTPException(413, f"The upload is over {limit}. {OVER_LIMIT_ADVICE}")


def _parse_text_options(form: FormData) -> dict[str, Any]:
    """Return the `DataOptions` in the text fields of `form` that are filled in."""
    options = {}
    for field, parse in (("resolution", float), ("contour_level", float), ("labels", str)):
        if isinstance(text := form.get(field), str) and text.strip():
            try:
                options[field] = parse(text)
            except ValueError:
                raise HTTPException(422, f"{field}: not a number") from None
    return options


def _parse_metadata(form: FormData, resolution: float | None) -> dict[str, Any]:
    """Return the `method` of `form` and `resolution`, each validated, if it is given."""
    metadata: dict[str, Any] = {}
    if isinstance(text := form.get("method"), str) and text.strip():
        if not (method := find_method(text)):
            raise HTTPException(422, "method: unknown. Give one such as X-ray, EM or NMR")
        metadata["method"] = method
    if resolution is not None:
        if not MIN_RESOLUTION <= resolution <= MAX_RESOLUTION:
            limits = f"{MIN_RESOLUTION:g} to {MAX_RESOLUTION:g} Å"
            raise HTTPException(422, f"resolution: give a value from {limits}")
        metadata["resolution"] = resolution
    return metadata


def _get_file_name(file: UploadFile) -> str:
    return sanitize_text(PurePosixPath(file.filename or "").name)


def _save_file(file: UploadFile, directory: Path) -> Path:
    """Copy `file` into the new `directory`, under its own name as far as that is valid."""
    directory.mkdir()
    path = directory / (_get_file_name(file)[-_MAX_FILE_NAME_LENGTH:].lstrip(".") or "data")
    with path.open("wb") as output:
        shutil.copyfileobj(file.file, output)
    return path
