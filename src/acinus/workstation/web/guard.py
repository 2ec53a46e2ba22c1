"""What is checked of every request, and added to every answer, before any route is involved."""

from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LOOPBACK = ("localhost", "127.0.0.1", "::1")
MAX_BODY_BYTES = 2**20
UPLOADS = "/api/uploads"
# OpenSeadragon adds a style element unless it finds one. The page gives it an empty one.
_EMPTY = "'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='"
HEADERS = {
    "content-security-policy": (
        f"default-src 'none'; script-src 'self'; style-src 'self' {_EMPTY}; img-src 'self'; "
        "font-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
}


class Guard:
    def __init__(self, app: ASGIApp, url: str | None) -> None:
        """`url` is the address that people type, where that is not on the loopback."""
        self.app, self._public = app, urlsplit(url or "")
        self._hosts: Collection[str | None] = {*LOOPBACK, self._public.hostname} - {None}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        received = 0

        async def limited() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > MAX_BODY_BYTES and scope["path"] != UPLOADS:
                raise HTTPException(413, f"A request may hold {MAX_BODY_BYTES // 2**20} MB.")
            return message

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS)
                # Nothing about a patient may stay in the browser's cache.
                static = scope["path"].startswith("/static/")
                headers["cache-control"] = "no-cache" if static else "no-store"
            await send(message)

        await (self._refusal(scope) or self.app)(scope, limited, with_headers)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", ""), headers.get("origin")
        try:
            known = urlsplit(f"//{host}").hostname in self._hosts and "@" not in host
        except ValueError:
            known = False
        if not known:
            cause = "This host name is not the workstation's: start it with --url to name one."
            return JSONResponse({"error": cause}, 400)
        own = f"http://{host}", f"https://{host}", f"{self._public.scheme}://{self._public.netloc}"
        if scope["method"] not in ("GET", "HEAD") and origin not in (None, *own):
            return JSONResponse({"error": "The request comes from another site."}, 403)
        return None
