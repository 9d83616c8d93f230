"""Receive request bodies within fixed memory and time, so that a stalled one hinders no door."""

import math
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import anyio
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive

from refresher.errors import Overloaded

SILENCE_SECONDS, WHOLE_SECONDS = 8, 120
LARGE_BYTES = 8_000_000
# Large bodies have memory of their own, so that they never crowd out a door's.
ROOM_FOR_SMALL, ROOM_FOR_LARGE = 48_000_000, 56_000_000


@dataclass(eq=False)
class _Upload:
    declared: int
    chunks: deque[bytes] = field(default_factory=deque)
    size: int = 0
    heard_at: float = 0
    """Infinite once it is whole."""
    waiting: anyio.CancelScope = field(default_factory=anyio.CancelScope)

    @property
    def is_large(self) -> bool:
        return max(self.size, self.declared) > LARGE_BYTES


class Uploads:
    def __init__(self) -> None:
        self._held: set[_Upload] = set()

    @asynccontextmanager
    async def whole(self, receive: Receive, declared: int, limit: int) -> AsyncIterator[Receive]:
        """Wait for all of a body, and give a `receive` that plays it back."""
        upload = _Upload(declared)

        async def play_back() -> Message:
            await anyio.lowlevel.checkpoint()  # Parsing a large form must not hold up the loop.
            if not upload.chunks:
                return await receive()
            chunk = upload.chunks.popleft()
            return {"type": "http.request", "body": chunk, "more_body": bool(upload.chunks)}

        self._held.add(upload)
        try:
            with anyio.fail_after(WHOLE_SECONDS), upload.waiting:
                await self._fill(upload, receive, limit)
            if upload.waiting.cancel_called:
                raise Overloaded("too many uploads are in progress")
        except BaseException as error:
            self._held.discard(upload)
            if isinstance(error, TimeoutError):
                raise HTTPException(408, "the body did not arrive in time") from None
            raise
        try:
            yield play_back
        finally:
            self._held.discard(upload)

    async def _fill(self, upload: _Upload, receive: Receive, limit: int) -> None:
        more = True
        while more and max(upload.declared, upload.size) <= limit:
            with anyio.fail_after(SILENCE_SECONDS):
                message = await receive()
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            upload.chunks.append(message.get("body", b""))
            upload.size += len(upload.chunks[-1])
            upload.heard_at, more = anyio.current_time(), message.get("more_body", False)
            self._make_room(large=upload.is_large)
        if max(upload.declared, upload.size) > limit:
            raise HTTPException(413, f"the body is over the limit of {limit / 1e6:g} MB")
        upload.heard_at = math.inf

    def _make_room(self, *, large: bool) -> None:
        """Those that have been silent for longest give way."""
        sharing = [each for each in self._held if each.size and each.is_large == large]
        excess = sum(each.size for each in sharing) - (ROOM_FOR_LARGE if large else ROOM_FOR_SMALL)
        for each in sorted(sharing, key=lambda each: each.heard_at) if excess > 0 else ():
            if excess > 0 and each.heard_at < math.inf:
                excess -= each.size
                each.waiting.cancel()
                self._held.discard(each)
