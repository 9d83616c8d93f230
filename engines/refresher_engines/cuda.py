"""The little of CUDA that we need, through PyCUDA: a context, a stream and pinned buffers."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pycuda.driver as driver

from refresher_engines.interface import Array, EngineError


class Gpu:
    """The first visible device. Choose another with CUDA_VISIBLE_DEVICES."""

    def __init__(self) -> None:
        try:
            driver.init()
            device = driver.Device(0)
            # The primary context is the one that TensorRT, FAISS and PyTorch use too.
            self._context = device.retain_primary_context()
        except driver.Error as error:
            raise EngineError(f"no usable NVIDIA GPU: {error}") from None
        major, minor = device.compute_capability()
        self.name, self.architecture = f"{device.name()} (sm_{major}{minor})", f"sm{major}{minor}"

    @contextmanager
    def current(self) -> Iterator[None]:
        """Wraps every CUDA call. A thread that ends without popping aborts the process."""
        self._context.push()
        try:
            yield
        except driver.Error as error:
            raise EngineError(f"CUDA failed: {error}") from None
        finally:
            self._context.pop()

    def stream(self) -> Any:
        return driver.Stream()


class Buffer:
    """Room for `size` float32 values on the device, and as many in pinned host memory."""

    def __init__(self, size: int) -> None:
        self._host = driver.pagelocked_empty(size, np.float32)
        self._device = driver.mem_alloc(self._host.nbytes)
        self.address = int(self._device)

    def upload(self, values: Array, stream: Any) -> None:
        self._host[: values.size] = values.ravel()
        driver.memcpy_htod_async(self._device, self._host[: values.size], stream)

    def download(self, shape: tuple[int, ...], stream: Any) -> Array:
        """A view that is filled once the stream is synchronised, and is reused by the next call."""
        view = self._host[: np.prod(shape)]
        driver.memcpy_dtoh_async(view, self._device, stream)
        return np.asarray(view).reshape(shape)

    def free(self) -> None:
        self._device.free()
        self._host.base.free()


def self_test() -> str:
    """Send numbers to the device and back. Returns the device's name."""
    gpu, sent = Gpu(), np.arange(1000, dtype=np.float32)
    with gpu.current():
        buffer, stream = Buffer(sent.size), gpu.stream()
        buffer.upload(sent, stream)
        stream.synchronize()
        buffer._host[:] = 0
        returned = buffer.download(sent.shape, stream)
        stream.synchronize()
        intact = np.array_equal(sent, returned)
        buffer.free()
        del stream
    if not intact:
        raise EngineError(f"{gpu.name} returned different numbers from those sent")
    return gpu.name
