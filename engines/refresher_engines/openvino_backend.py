"""The tuned CPU back end: OpenVINO, with one single-threaded stream per core."""

import os
import threading
from collections import deque
from contextlib import suppress
from pathlib import Path

import numpy as np
import openvino

from refresher_engines import cache
from refresher_engines.interface import Array

CORES = os.process_cpu_count() or 1

# OpenVINO's bindings deadlock if two threads are the first to touch a tensor's data. So engines
# are made one at a time, and each runs once before any other thread can have it.
_first_use = threading.Lock()


class OpenVinoEngine:
    """Runs a batch as single items side by side.

    On a CPU that is faster than a real batch, because each item's activations stay in its core's
    cache. It also makes an item's answer independent of the items it was batched with.
    """

    def __init__(self, model: openvino.CompiledModel, precision: str) -> None:
        self._model, self.precision = model, precision
        self._idle: list[openvino.InferRequest] = []
        self.run(*(np.zeros(tuple(port.shape), np.float32) for port in model.inputs))

    def run(self, *inputs: Array) -> list[Array]:
        running: deque[openvino.InferRequest] = deque()
        rows = []
        for item in zip(*inputs, strict=True):
            if len(running) > CORES:
                rows.append(self._finish(running.popleft()))
            running.append(self._start(item))
        rows += [self._finish(request) for request in running]
        return [np.concatenate(output) for output in zip(*rows, strict=True)]

    def _start(self, item: tuple[Array, ...]) -> openvino.InferRequest:
        try:
            request = self._idle.pop()
        except IndexError:
            request = self._model.create_infer_request()
        for tensor, values in zip(request.input_tensors, item, strict=True):
            tensor.data[0] = values
        request.start_async()
        return request

    def _finish(self, request: openvino.InferRequest) -> list[Array]:
        request.wait()
        outputs = [tensor.data.copy() for tensor in request.output_tensors]
        self._idle.append(request)
        return outputs


class OpenVino:
    on_gpu = False

    def __init__(self) -> None:
        self._core = openvino.Core()
        device = self._core.get_property("CPU", "FULL_DEVICE_NAME").strip()
        formats = self._core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        self.reduced_precision = "bf16" if "BF16" in formats else None
        self.fingerprint = f"OpenVINO {openvino.get_version()}, {device}, {' '.join(formats)}"

    def compile(self, graph: Path, precision: str) -> OpenVinoEngine:
        with _first_use:
            return OpenVinoEngine(self._compiled(graph, precision), precision)

    def _compiled(self, graph: Path, precision: str) -> openvino.CompiledModel:
        options = {
            "INFERENCE_PRECISION_HINT": precision,
            "NUM_STREAMS": CORES,
            "INFERENCE_NUM_THREADS": CORES,
            "ENABLE_CPU_PINNING": False,
        }
        saved = graph.with_name(f"{cache.key(graph.name, self.fingerprint, options)}.blob")
        if cache.is_whole(saved):
            return self._core.import_model(saved.read_bytes(), "CPU", options)
        model = self._core.read_model(graph)
        model.reshape({port: [1, *list(port.partial_shape)[1:]] for port in model.inputs})
        compiled = self._core.compile_model(model, "CPU", options)
        with suppress(OSError):  # It only saves time, so a full or read-only cache is no fault.
            cache.store(saved, compiled.export_model().getvalue())
        return compiled
