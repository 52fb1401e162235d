"""Authentication, host and origin checks, the body size limit and the security headers."""

import ipaddress
import re
import secrets
from dataclasses import dataclass

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from earmark.web.error_handlers import create_error_response

MAX_JSON_BYTES = 1 << 20
UPLOAD_PATH = "/api/uploads"

_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_HOST_HEADER = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[\w.-]+))(?::(?P<port>\d{1,5}))?")
# Bookmarks have no token, so the cookie outlives the browser session.
_COOKIE_MAX_AGE_SECONDS = 365 * 24 * 3600


def is_loopback(host: str) -> bool:
    """Return whether a host name or IP address can only mean this machine, without using DNS."""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@dataclass(frozen=True)
class SecurityMiddleware:
    """Reject a request that lacks `token`, comes from another site, or has too large a body.

    With `is_loopback_only`, its Host header must also name loopback, against DNS rebinding.
    """

    app: ASGIApp
    token: str
    is_loopback_only: bool
    max_upload_bytes: int

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                # Browsers request the icon at every change of URL.
                is_cacheable = scope["path"].endswith(".svg") and message["status"] == 200
                cache_control = "max-age=86400" if is_cacheable else "no-store"
                headers = _SECURITY_HEADERS | {"Cache-Control": cache_control}
                MutableHeaders(scope=message).update(headers)
            await send(message)

        request = Request(scope)
        max_bytes = self.max_upload_bytes if scope["path"] == UPLOAD_PATH else MAX_JSON_BYTES
        handler = self._check_request(request) or self.app
        return await handler(scope, _limit_body(request, receive, max_bytes), send_with_headers)

    def _check_request(self, request: Request) -> Response | None:
        """Return the response that ends a request here, or None to pass the request on."""
        host = _HOST_HEADER.fullmatch(request.headers.get("host", "").lower())
        if host is None or (
            self.is_loopback_only and not is_loopback(host["ipv6"] or host["name"])
        ):
            message = (
                "the Host header must name localhost; use the URL that `earmark serve` printed"
            )
            return create_error_response(403, message)
        if _is_cross_site(request, host[0]):
            return create_error_response(403, "cross-site requests are not allowed")
        # Cookies are shared among the ports of a host.
        cookie_name = f"earmark-{host['port'] or 80}"
        if _is_page_request(request) and self._is_valid_token(
            request.query_params.get("token", "")
        ):
            response = RedirectResponse("/", 303)
            response.set_cookie(
                cookie_name, self.token, _COOKIE_MAX_AGE_SECONDS, httponly=True, samesite="lax"
            )
            return response
        scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
        bearer_token = credentials.strip() if scheme.lower() == "bearer" else ""
        if any(map(self._is_valid_token, [bearer_token, request.cookies.get(cookie_name, "")])):
            return None
        message = "the token is missing or wrong; open the whole URL that `earmark serve` printed"
        headers = {"WWW-Authenticate": "Bearer"}
        if _is_page_request(request):
            return PlainTextResponse(f"Earmark: {message}.", 401, headers)
        return create_error_response(
            401, f"{message}, or send its token as a Bearer token", headers
        )

    def _is_valid_token(self, candidate: str) -> bool:
        return candidate.isascii() and secrets.compare_digest(candidate, self.token)


def _is_page_request(request: Request) -> bool:
    return request.method == "GET" and request.scope["path"] == "/"


def _is_cross_site(request: Request, host: str) -> bool:
    """Return whether another site made the request, other than by linking to the page."""
    headers = request.headers
    if headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
        return True
    is_navigation = _is_page_request(request) and headers.get("sec-fetch-dest") == "document"
    return headers.get("sec-fetch-site") not in (None, "same-origin", "none") and not is_navigation


def _limit_body(request: Request, receive: Receive, max_bytes: int) -> Receive:
    """Wrap `receive` to reject a body whose declared or actual size is over `max_bytes`."""
    declared_bytes, received_bytes = int(request.headers.get("content-length", 0)), 0

    async def receive_within_limit() -> Message:
        nonlocal received_bytes
        if declared_bytes <= max_bytes:
            message = await receive()
            received_bytes += len(message.get("body", b""))
            if received_bytes <= max_bytes:
                return message
        limit = f"{max_bytes / 2**20:,.0f} MiB"
        raise HTTPException(413, f"the request body is too large; the limit is {limit}")

    return receive_within_limit
