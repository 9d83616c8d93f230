"""Stand-ins for TensorRT's runtime and for `pycuda.driver`. Plans are built by the real builder.

They compute through ONNX Runtime, from the graph that each plan was built from. They enforce the
rules that the real ones do: a current context, profile limits, results that arrive only when the
stream is synchronised, and outputs listed in no particular order.
"""

import random
import threading
from types import SimpleNamespace

import numpy as np
import onnxruntime

MEMORY = {}
PLANS = {}
"""For each plan that was built, its graph and its largest batch."""
_thread = threading.local()


def _in_context():
    assert getattr(_thread, "depth", 0), "no CUDA context is current in this thread"


class Runtime:
    def __init__(self, logger):
        _in_context()

    def deserialize_cuda_engine(self, plan):
        _in_context()
        return ICudaEngine(*PLANS[plan]) if plan in PLANS else None


class ICudaEngine:
    def __init__(self, model, most):
        self._most, self._session = most, onnxruntime.InferenceSession(model)
        self._inputs = {value.name: (-1, *value.shape[1:]) for value in self._session.get_inputs()}
        self._outputs = [value.name for value in self._session.get_outputs()]
        random.Random(1).shuffle(self._outputs)
        self.num_io_tensors = len(self._inputs) + len(self._outputs)

    def get_tensor_name(self, index):
        return [*self._outputs, *self._inputs][index]

    def get_tensor_shape(self, name):
        return self._inputs[name]

    def create_execution_context(self):
        _in_context()
        return IExecutionContext(self)

    def compute(self, feed):
        return dict(zip(self._outputs, self._session.run(self._outputs, feed), strict=True))


class IExecutionContext:
    def __init__(self, engine):
        self._engine, self._shapes, self._addresses = engine, {}, {}

    def set_input_shape(self, name, shape):
        self._shapes[name] = tuple(shape)
        return (
            1 <= shape[0] <= self._engine._most
            and tuple(shape[1:]) == self._engine._inputs[name][1:]
        )

    def get_tensor_shape(self, name):
        if name in self._shapes:
            return self._shapes[name]
        return self._engine._session.run(
            [name], {n: np.ones(s, "f") for n, s in self._shapes.items()}
        )[0].shape

    def set_tensor_address(self, name, address):
        self._addresses[name] = address
        return True

    def execute_async_v3(self, stream):
        def work():
            memory = {name: MEMORY[address] for name, address in self._addresses.items()}
            feed = {
                n: memory[n][: np.prod(shape)].reshape(shape) for n, shape in self._shapes.items()
            }
            for name, output in self._engine.compute(feed).items():
                memory[name][: output.size] = output.ravel()

        _in_context()
        stream.append(work)
        return True


class _Stream(list):
    handle = property(lambda self: self)

    def synchronize(self):
        _in_context()
        while self:
            self.pop(0)()


class _Allocation:
    def __init__(self, size):
        _in_context()
        MEMORY[id(self)] = np.full(size // 4, np.nan, "f")

    def __int__(self):
        return id(self)

    def free(self):
        _in_context()
        del MEMORY[id(self)]


class _Pinned(bytearray):
    def free(self):
        _in_context()


def _move_context(step):
    _thread.depth = getattr(_thread, "depth", 0) + step


driver = SimpleNamespace(
    Error=type("Error", (Exception,), {}),
    capability=(8, 9),
    init=lambda: None,
    Device=lambda number: SimpleNamespace(
        name=lambda: "Double",
        compute_capability=lambda: driver.capability,
        retain_primary_context=lambda: SimpleNamespace(
            push=lambda: _move_context(1), pop=lambda: _move_context(-1)
        ),
    ),
    Stream=_Stream,
    mem_alloc=_Allocation,
    pagelocked_empty=lambda size, kind: np.ndarray(size, kind, _Pinned(4 * size)),
    memcpy_htod_async=lambda to, values, stream: stream.append(
        lambda: np.copyto(MEMORY[int(to)][: len(values)], values)
    ),
    memcpy_dtoh_async=lambda to, source, stream: stream.append(
        lambda: np.copyto(to, MEMORY[int(source)][: len(to)])
    ),
)
