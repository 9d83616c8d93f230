"""Threads for the daemon's jobs. They ignore changes of the clock, and none can hold up exit."""

import threading
import time
from collections.abc import Callable

from refresher import timeouts


class Workers:
    def __init__(self) -> None:
        self.stopping = threading.Event()
        self._threads: set[threading.Thread] = set()

    def start(self, job: Callable[[], None]) -> threading.Thread:
        (thread := threading.Thread(target=job, daemon=True)).start()
        self._threads.difference_update([t for t in self._threads.copy() if not t.is_alive()])
        self._threads.add(thread)
        return thread

    def repeat(self, job: Callable[[], None], seconds: float, at_once: int = 1) -> None:
        """Start it now, and then at this interval, unless that many are still running."""

        def tick() -> None:
            running = [self.start(job)]
            while not self.stopping.wait(seconds):
                running = [thread for thread in running if thread.is_alive()]
                running += [self.start(job)] if len(running) < at_once else []

        self.start(tick)

    def finish(self, seconds: float) -> None:
        """A job that outlasts this is killed with the process, which every job can bear."""
        deadline = time.monotonic() + seconds
        while any(each.is_alive() for each in self._threads.copy()) and time.monotonic() < deadline:
            timeouts.stop_waiting()
            time.sleep(0.05)
