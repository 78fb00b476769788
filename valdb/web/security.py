"""Host and origin checks, security headers and token authentication.

The token is accepted in the URL, in a cookie or in an Authorization header.
"""

import hashlib
import hmac
from collections.abc import Awaitable, Callable
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import quote, urlencode, urlsplit

from fastapi import FastAPI, Request, Response
from fastapi.responses import RedirectResponse

from valdb.web.responses import build_json_response, render_page

TOKEN_VARIABLE = "VALDB_DASHBOARD_TOKEN"

_API_PREFIXES = ("/api/", "/openapi.json")
_PUBLIC_PREFIX = "/static/"  # the package's scripts and styles, which the 401 page uses
_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
        "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def install_security_middleware(app: FastAPI, allowed_host: str | None) -> None:
    """Add the security headers, and require a Host of loopback or `allowed_host`, unless None.

    The Host check prevents DNS rebinding, by which any site could read unpublished models.
    """

    @app.middleware("http")
    async def validate_host(
        request: Request, call_next: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        if allowed_host and not _is_allowed_host(request.headers.get("host", ""), allowed_host):
            response = build_json_response(
                {"detail": "Host: this server answers only localhost."}, 400
            )
        else:
            response = await call_next(request)
        response.headers.update(_SECURITY_HEADERS)
        return response


def is_same_origin(request: Request) -> bool:
    """Return whether `request` comes from one of the dashboard's pages.

    Browsers send Sec-Fetch-Site only over TLS or to loopback, and Origin with every POST.
    """
    if site := request.headers.get("sec-fetch-site"):
        return site == "same-origin"
    return _get_origin_host(request) == request.headers.get("host")


def has_loopback_origin(request: Request) -> bool:
    """Return whether the Origin of `request` is loopback. A proxy rewrites Host, but not Origin."""
    return _is_allowed_host(_get_origin_host(request), "localhost")


def _get_origin_host(request: Request) -> str:
    return request.headers.get("origin", "").partition("://")[2]


def _is_allowed_host(host_header: str, allowed_host: str) -> bool:
    with suppress(ValueError):
        name = urlsplit(f"//{host_header}").hostname or ""
        return name in ("localhost", allowed_host.lower()) or ip_address(name).is_loopback
    return False


def require_token(app: FastAPI, token: str) -> None:
    """Make `app` respond with 401 to every request that lacks `token`."""
    expected_digest = _compute_token_digest(token.encode())

    @app.middleware("http")
    async def authenticate(
        request: Request, call_next: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        path = request.scope["path"]
        parameters = [pair for pair in request.query_params.multi_items() if pair[0] != "token"]
        if not path.startswith(_PUBLIC_PREFIX) and not any(
            hmac.compare_digest(digest.encode(), expected_digest.encode())
            for digest in _get_submitted_digests(request)
        ):
            return _build_unauthorized_response(request, parameters)
        if "token" not in request.query_params:
            return await call_next(request)
        if request.method == "GET" and not path.startswith((*_API_PREFIXES, _PUBLIC_PREFIX)):
            return _build_login_redirect(request, parameters, expected_digest)
        request.scope["query_string"] = urlencode(parameters).encode()
        return await call_next(request)


def _compute_token_digest(token: bytes) -> str:
    """Return the cookie value for `token`, which has a fixed length and needs no quoting."""
    return hashlib.sha256(token).hexdigest()


def _get_cookie_name(request: Request) -> str:
    """Return a cookie name with the port of `request`, since cookies are shared among ports."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"valdb-token-{port}" if port.isdecimal() else "valdb-token"


def _get_submitted_digests(request: Request) -> list[str]:
    """Return the digests of the tokens in the URL, Authorization header and cookie of `request`."""
    tokens = [token.encode() for token in request.query_params.getlist("token")]
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        tokens.append(credentials.encode("latin-1"))  # the header's original bytes
    digests = [_compute_token_digest(token.strip()) for token in tokens]
    return [*digests, request.cookies.get(_get_cookie_name(request), "")]


def _build_login_redirect(
    request: Request, parameters: list[tuple[str, str]], digest: str
) -> Response:
    """Set the cookie to `digest`, and redirect to the same path with only `parameters`."""
    # A location that starts with // would name another host.
    path = "/" + quote(request.scope["raw_path"].lstrip(b"/"), safe="/%")
    response = RedirectResponse(f"{path}?{urlencode(parameters)}" if parameters else path, 303)
    response.set_cookie(
        _get_cookie_name(request),
        digest,
        httponly=True,
        samesite="lax",
        secure=request.scope["scheme"] == "https",
    )
    return response


def _build_unauthorized_response(request: Request, parameters: list[tuple[str, str]]) -> Response:
    if request.scope["path"].startswith(_API_PREFIXES):
        detail = (
            "Authorization: the token is missing or wrong. Send `Authorization: Bearer TOKEN`, "
            f"with the token from the URL that `valdb serve` printed, or from {TOKEN_VARIABLE}."
        )
        response = build_json_response({"detail": detail}, 401)
    else:
        is_wrong = "token" in request.query_params
        response = render_page("login.html", 401, parameters=parameters, is_wrong=is_wrong)
    response.headers["WWW-Authenticate"] = "Bearer"
    return response
