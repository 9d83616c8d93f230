"""What every back end provides."""

from pathlib import Path
from typing import Any, Protocol

import numpy.typing as npt

Array = npt.NDArray[Any]

FULL_PRECISION = "f32"


class EngineError(Exception):
    """A back end is missing, or a model would not compile or run correctly on it."""


class Engine(Protocol):
    """A compiled model. Any number of threads may call it at once."""

    precision: str

    def run(self, *inputs: Array) -> list[Array]:
        """Map float32 batches to float32 batches, both in the graph's own order."""


class Backend(Protocol):
    """A runtime on a device."""

    fingerprint: str
    """The runtime's version and the device: whatever makes a compiled engine stale."""

    reduced_precision: str | None
    """The faster number format that this device has, if any."""

    on_gpu: bool

    def compile(self, graph: Path, precision: str) -> Engine:
        """Compile a graph made by `graphs.prepare`."""
