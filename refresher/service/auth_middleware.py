"""Checks every request's token, then receives its body, and only then gives it a turn."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from refresher import errors
from refresher.errors import Overloaded, RefresherError
from refresher.gallery import Gallery
from refresher.service import page
from refresher.service.concurrency_limits import ConcurrencyLimiters
from refresher.service.connection_limiter import Address
from refresher.service.metrics import Metrics
from refresher.service.roles import may
from refresher.service.uploads import Uploads
from refresher.store.tokens import Token

OPEN_PATH = "/healthz"
# These routes choose their own lane, by what the photo would cost.
PHOTO_PATHS = {"/v1/identify", "/v1/verify", "/v1/captures", "/v1/people"}
MAX_JSON_BYTES = 250_000
STATUSES = {
    errors.InvalidRequest: 422,
    errors.Refused: 422,
    errors.NotFound: 404,
    errors.DatabaseError: 503,
    errors.Overloaded: 503,
}
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": page.POLICY,
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
CHALLENGE = {"WWW-Authenticate": "Bearer"}


def failure(status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"detail": message.encode(errors="replace").decode()}, status, headers)


def refusal(error: RefresherError) -> Response:
    status = next((code for kind, code in STATUSES.items() if isinstance(error, kind)), 409)
    return failure(status, str(error), {"Retry-After": "1"} if status == 503 else None)


class RequestFilter:
    def __init__(
        self,
        app: ASGIApp,
        gallery: Gallery,
        metrics: Metrics,
        lanes: ConcurrencyLimiters,
        recognise: Callable[[Address], None],
    ) -> None:
        self._app, self._gallery, self._metrics = app, gallery, metrics
        self._lanes, self._recognise, self._uploads = lanes, recognise, Uploads()
        self._max_bytes = int(gallery.settings.max_upload_mb * 1e6)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] == OPEN_PATH:
            return await self._app(scope, receive, send)
        started = time.perf_counter()

        async def marked_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
                route = getattr(scope.get("route"), "path", "other")
                self._metrics.answered(route, message["status"], time.perf_counter() - started)
            await send(message)

        try:
            if not (response := page.file(scope["path"]) or await self._unauthorised(scope)):
                return await self._serve(scope, receive, marked_send)
        except ClientDisconnect:
            return None
        except Overloaded as error:
            response = refusal(error)
        except HTTPException as error:
            response = failure(error.status_code, error.detail)
        if response.status_code == 408:
            response.headers["Connection"] = "close"
        return await response(scope, receive, marked_send)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, path, limit = Headers(scope=scope), scope["path"], self._max_bytes
        has_photo = scope["method"] == "POST" and path in PHOTO_PATHS
        if headers.get("content-type", "").startswith("application/json"):
            limit = min(limit, MAX_JSON_BYTES)
        declared = int(headers.get("content-length", 0))
        async with self._uploads.whole(receive, declared, limit) as body:
            lane = self._lanes.monitors if may("monitor", "GET", path) else self._lanes.operators
            async with nullcontext() if has_photo else lane.turn():
                await self._app(scope, body, send)

    async def _unauthorised(self, scope: Scope) -> Response | None:
        headers, path = Headers(scope=scope), scope["path"]
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        token: Token | None = None
        try:
            if scheme.lower() == "bearer":
                look_up = partial(self._gallery.token_holder, secret.strip())
                token = await self._lanes.checks.run(look_up)
        except RefresherError:
            return failure(503, "the gallery cannot be reached", {"Retry-After": "5"})
        if not token and path == "/":  # The page holds no data, and starts by asking for a token.
            return HTMLResponse(page.HTML, 401, CHALLENGE)
        if not token:
            return failure(401, "send a valid token as Authorization: Bearer TOKEN", CHALLENGE)
        if not may(token.role, scope["method"], path):
            return failure(403, f"a {token.role} token may not do this")
        if headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            return failure(403, "requests from other sites are refused")
        self._recognise(scope["client"])
        scope.setdefault("state", {})["token"] = token
        return None
