"""Send batches to a Dask cluster. Workers only run models; the database stays with the caller."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from refresher import batch_processing
from refresher.errors import RefresherError

CONNECT_SECONDS = 10
WORKER_WAIT_SECONDS = 60
BATCHES_PER_WORKER = 3


def stream[Item, Result, Tag](
    address: str, job: Callable[[Item], Result], work: Iterable[tuple[Tag, Item]]
) -> Iterator[tuple[Tag, Result]]:
    """As `batch_processing.in_threads`. Dask runs a lost worker's batches again on another."""
    try:
        import distributed
    except ImportError:
        raise RefresherError("a cluster needs Dask; install refresher's [cluster] extra") from None

    remaining = iter(work)
    if (first := next(remaining, None)) is None:
        return
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RefresherError(f"cannot reach the Dask scheduler at {address}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, WORKER_WAIT_SECONDS)
        except TimeoutError:
            raise RefresherError(f"the Dask cluster at {address} has no workers") from None
        ahead = BATCHES_PER_WORKER * sum(client.nthreads().values())
        yield from batch_processing.stream(
            job, chain([first], remaining), client.get_executor(pure=False), ahead
        )
