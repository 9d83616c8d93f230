"""Stream work through a few threads, so that decoding, inference and SQL overlap."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from itertools import islice
from typing import Any

from refresher.errors import Refused

BATCH_SIZE = 16
BATCH_BYTES = 4_000_000
# One more than the cores, so that a thread waiting on Python's lock leaves none idle.
THREADS = min(os.process_cpu_count() or 1, 16) + 1


def attempt[Result](work: Callable[..., Result], *arguments: Any) -> Result | Refused:
    """The result, or the refusal in its place, so that one bad item does not stop a batch."""
    try:
        return work(*arguments)
    except Refused as refusal:
        return Refused(*refusal.args)  # A copy, which keeps no frames alive.


def on_usable[Item, Result](
    work: Callable[[list[Item]], Sequence[Result | Refused]], items: Sequence[Item | Refused]
) -> list[Result | Refused]:
    """Give `work` the items not yet refused, as one batch, and put its results in their places."""
    usable = [item for item in items if not isinstance(item, Refused)]
    results = iter(work(usable) if usable else ())
    return [item if isinstance(item, Refused) else next(results) for item in items]


def batched[Item](items: Iterable[Item], size: int = BATCH_SIZE) -> Iterator[list[Item]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def stream[Item, Result, Tag](
    job: Callable[[Item], Result], work: Iterable[tuple[Tag, Item]], pool: Executor, ahead: int
) -> Iterator[tuple[Tag, Result]]:
    """Yield each item's tag with its result, in order, never holding more than `ahead` of them."""
    pending: deque[tuple[Tag, Future[Result]]] = deque()
    try:
        for tag, item in work:
            pending.append((tag, pool.submit(job, item)))
            if len(pending) > ahead:
                done, future = pending.popleft()
                yield done, future.result()
        for done, future in pending:
            yield done, future.result()
    finally:
        for _, future in pending:
            future.cancel()


def in_threads[Item, Result, Tag](
    job: Callable[[Item], Result], work: Iterable[tuple[Tag, Item]]
) -> Iterator[tuple[Tag, Result]]:
    with ThreadPoolExecutor(THREADS) as pool:
        yield from stream(job, work, pool, ahead=2 * THREADS)


def by_weight[Item](items: Iterable[Item], weigh: Callable[[Item], int]) -> Iterator[list[Item]]:
    """Batches of photos, cut short where they would otherwise hold too many bytes."""
    batch, weight = [], 0
    for item in items:
        batch.append(item)
        weight += weigh(item)
        if len(batch) == BATCH_SIZE or weight >= BATCH_BYTES:
            yield batch
            batch, weight = [], 0
    if batch:
        yield batch
