"""Each kind of work has threads and a queue of its own, so that none can use up the doors'."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

import anyio
from anyio import to_thread

from refresher import batch_processing
from refresher.errors import Overloaded, Refused
from refresher.service import malloc_tuning
from refresher.service.uploads import LARGE_BYTES
from refresher.vision.image_io import Photo

QUEUE_SECONDS = 30
HEAVY_MEMORY = 50_000_000


class ConcurrencyLimiter:
    def __init__(self, at_once: int, places: int) -> None:
        self._turns, self._threads = anyio.Semaphore(at_once), anyio.CapacityLimiter(at_once)
        self._places = places

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        if not self._places:
            raise Overloaded("too many requests are waiting")
        self._places -= 1
        try:
            with anyio.move_on_after(QUEUE_SECONDS) as wait:
                await self._turns.acquire()
            if wait.cancelled_caught:
                raise Overloaded("the requests ahead of this one are taking too long")
            try:
                yield
            finally:
                self._turns.release()
        finally:
            self._places += 1

    async def run[Result](self, work: Callable[[], Result]) -> Result:
        async with self.turn():
            return await to_thread.run_sync(work, limiter=self._threads)


class ConcurrencyLimiters:
    def __init__(self, places: int) -> None:
        self.checks = ConcurrencyLimiter(4, 4096)
        """For looking up a token, or at a photo's header."""
        self.doors = ConcurrencyLimiter(batch_processing.THREADS, places)
        self.storing = ConcurrencyLimiter(2, places)
        """For photos that may have to wait for the write lock."""
        self.monitors, self.operators = (
            ConcurrencyLimiter(4, places),
            ConcurrencyLimiter(min(places, 16), places),
        )
        self._heavy = ConcurrencyLimiter(1, places)

    async def with_photos[Result](
        self, lane: ConcurrencyLimiter, photos: Sequence[object], work: Callable[[], Result]
    ) -> Result:
        """Work in this lane, unless the photos would take much memory or time to decode."""

        def with_room() -> Result:
            malloc_tuning.give_back()
            return work()

        uploaded = [each for each in photos if isinstance(each, bytes)]
        is_heavy = sum(map(len, uploaded)) > LARGE_BYTES
        if uploaded and not is_heavy:
            is_heavy = await self.checks.run(lambda: sum(map(_memory, uploaded)) > HEAVY_MEMORY)
        return await (self._heavy.run(with_room) if is_heavy else lane.run(work))


def _memory(data: bytes) -> int:
    photo = batch_processing.attempt(Photo, data)
    return 0 if isinstance(photo, Refused) else photo.memory
