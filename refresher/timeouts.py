"""Put a time limit on a call that has none of its own, such as a read from a silent socket."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any

from refresher.errors import ShutdownRequested

# Calls that were given up on and have yet to return, by what they wait for.
_abandoned: dict[object, list[threading.Thread]] = {}
MAX_ABANDONED = 16
_awaited: set[Future[Any]] = set()


def within[Result](seconds: float, work: Callable[[], Result], *, waiting_for: object) -> Result:
    """Raises `TimeoutError`, and leaves the call to end by itself or with the process."""
    stuck = [thread for thread in _abandoned.get(waiting_for, ()) if thread.is_alive()]
    if len(stuck) >= MAX_ABANDONED:
        raise TimeoutError
    outcome: Future[Result] = Future()

    def run() -> None:
        with suppress(InvalidStateError):
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

    (thread := threading.Thread(target=run, daemon=True)).start()
    _awaited.add(outcome)
    try:
        return outcome.result(seconds)
    except TimeoutError:
        _abandoned[waiting_for] = [*stuck, thread]
        raise
    finally:
        _awaited.discard(outcome)


def stop_waiting() -> None:
    """Raise `ShutdownRequested` in every thread that is waiting here."""
    for outcome in _awaited.copy():
        with suppress(InvalidStateError):
            outcome.set_exception(ShutdownRequested())
