"""The GPU back end: runs the plans of TensorRT 11, or of TensorRT for RTX."""

import math
import threading
import weakref
from pathlib import Path
from typing import Any

import numpy as np

from refresher_engines.cuda import Buffer, Gpu
from refresher_engines.interface import Array
from refresher_engines.signatures import signature
from refresher_engines.tensorrt_plans import (
    HALF_PRECISION,
    TensorRtPlanBuilder,
    checked,
    largest_batch,
)


class TensorRtEngine:
    """One execution context and its buffers, which callers take turns at."""

    def __init__(self, gpu: Gpu, engine: Any, graph: Path, precision: str) -> None:
        self.precision, self._gpu, self._lock = precision, gpu, threading.Lock()
        # Only the graph has their order: TensorRT may list them in any.
        self._inputs, self._outputs = ([each.name for each in side] for side in signature(graph))
        names = [*self._inputs, *self._outputs]
        items = [tuple(engine.get_tensor_shape(name))[1:] for name in self._inputs]
        self._batch = largest_batch(items)

        context = checked(engine.create_execution_context(), "make an execution context")
        for name, item in zip(self._inputs, items, strict=True):
            checked(context.set_input_shape(name, (self._batch, *item)), f"shape {name}")
        self._buffers = {name: Buffer(math.prod(context.get_tensor_shape(name))) for name in names}
        for name, buffer in self._buffers.items():
            checked(context.set_tensor_address(name, buffer.address), f"place {name}")
        self._handles = {"context": context, "stream": gpu.stream(), "engine": engine}
        weakref.finalize(self, _release, gpu, self._buffers, self._handles)

    def run(self, *inputs: Array) -> list[Array]:
        with self._lock, self._gpu.current():
            parts = [
                self._run_batch([values[start : start + self._batch] for values in inputs])
                for start in range(0, len(inputs[0]), self._batch)
            ]
        return [np.concatenate(output) for output in zip(*parts, strict=True)]

    def _run_batch(self, inputs: list[Array]) -> list[Array]:
        context, stream = self._handles["context"], self._handles["stream"]
        for name, values in zip(self._inputs, inputs, strict=True):
            checked(context.set_input_shape(name, values.shape), f"take shape {values.shape}")
            self._buffers[name].upload(values, stream)
        checked(context.execute_async_v3(stream.handle), "run the model")
        views = [
            self._buffers[n].download(tuple(context.get_tensor_shape(n)), stream)
            for n in self._outputs
        ]
        stream.synchronize()
        return [view.copy() for view in views]


def _release(gpu: Gpu, buffers: dict[str, Buffer], handles: dict[str, Any]) -> None:
    with gpu.current():  # Freed without the context, they would only warn, and leak.
        handles.clear()
        for buffer in buffers.values():
            buffer.free()


class TensorRt:
    reduced_precision: str | None = HALF_PRECISION
    on_gpu = True

    def __init__(self) -> None:
        self._gpu, self._lock = Gpu(), threading.Lock()
        self._planner = TensorRtPlanBuilder(self._gpu.architecture, self._gpu.name)
        self.fingerprint = f"{self._planner.name}, on {self._gpu.name}"
        with self._gpu.current():
            self._runtime = self._planner.trt.Runtime(self._planner.logger)

    def compile(self, graph: Path, precision: str) -> TensorRtEngine:
        def load(*, afresh: bool) -> Any:
            plan = self._planner.plan(graph, precision, afresh=afresh)
            return self._runtime.deserialize_cuda_engine(plan.read_bytes())

        with self._lock, self._gpu.current():
            if (engine := load(afresh=False)) is None:
                engine = checked(load(afresh=True), "load what it built")
            return TensorRtEngine(self._gpu, engine, graph, precision)
