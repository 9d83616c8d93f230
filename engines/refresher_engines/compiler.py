"""Choose a back end, compile models on it, and check each against the reference."""

import json
import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

from refresher_engines import cache, tensorrt_plans
from refresher_engines.interface import FULL_PRECISION, Array, Backend, Engine, EngineError
from refresher_engines.tensorrt_plans import HALF_PRECISION

log = logging.getLogger(__name__)

BACKENDS = ("auto", "tensorrt", "openvino", "onnxruntime")
MIN_COSINE = 0.999
GRAPH_FORMAT = 1  # Raise when `graphs.prepare` changes, to retire cached graphs.

Probe = Callable[[], Sequence[Array]]


class _LoadedModelInfo(NamedTuple):
    graph: Path
    exact: bool
    precision: str
    cosine: float


class Compiler:
    """Turns ONNX files into engines, remembering its work in `folder`."""

    def __init__(self, backend: str, folder: Path) -> None:
        self.folder = folder
        self.name, self.backend = _best_backend() if backend == "auto" else _backend(backend)
        self._loaded: dict[str, _LoadedModelInfo] = {}

    @property
    def report(self) -> dict[str, dict[str, str | float]]:
        """Each model loaded so far, with its precision and its cosine to the reference."""
        return {
            label: {"precision": each.precision, "cosine": each.cosine}
            for label, each in self._loaded.items()
        }

    def prepare(self, model: Path, size: int | None = None) -> Path:
        """The model as a plain float32 graph with a free batch axis."""

        def make() -> bytes:
            from refresher_engines import graphs

            try:
                return graphs.prepare(model, size)
            except Exception as error:  # The ONNX libraries share no narrower base class.
                raise EngineError(f"{model} is not a usable ONNX model: {error}") from error

        name = cache.key(cache.sha256(model), size, GRAPH_FORMAT)
        return cache.ensure(self.folder / f"{name}.onnx", make)

    def load(
        self, model: Path, probe: Probe, *, size: int | None = None, exact: bool = False
    ) -> Engine:
        """Compile `model` at the fastest precision that reproduces its outputs for `probe()`.

        `size` fixes the side of its image input. `exact` rules out reduced precision.
        """
        graph = self.prepare(model, size)
        reduced = None if exact else self.backend.reduced_precision
        label = f"{model.parent.name}/{model.name}" + (f" at {size} px" if size else "")
        attempt = partial(self._compile_if_faithful, graph, probe)
        for precision, (engine, cosine) in _in_each_precision(label, reduced, attempt):
            if engine:
                self._loaded[label] = _LoadedModelInfo(graph, exact, precision, cosine)
                return engine
            log.info("%s is not faithful in %s (cosine %.5f)", model.name, precision, cosine)
        raise EngineError(
            f"{model.name} gives wrong answers on {self.backend.fingerprint} (cosine {cosine:.4f} "
            "to the reference); choose another engine"
        )

    def plans(self, planner: tensorrt_plans.TensorRtPlanBuilder) -> dict[str, dict[str, Path]]:
        """Build, for each model loaded so far, every plan that `load` could want on that GPU."""
        built = {}
        for label, each in self._loaded.items():
            reduced = None if each.exact else HALF_PRECISION
            built[label] = dict(
                _in_each_precision(label, reduced, partial(planner.plan, each.graph))
            )
        return built

    def _compile_if_faithful(
        self, graph: Path, probe: Probe, precision: str
    ) -> tuple[Engine | None, float]:
        name = cache.key(graph.name, self.backend.fingerprint, precision)
        verdict = self.folder / f"{name}.json"
        if cache.is_whole(verdict):
            cosine = json.loads(verdict.read_bytes())
            return self.backend.compile(graph, precision) if cosine >= MIN_COSINE else None, cosine
        engine = self.backend.compile(graph, precision)
        cosine = agreement(engine, graph, probe())
        cache.store(verdict, json.dumps(cosine).encode())
        return engine if cosine >= MIN_COSINE else None, cosine


def _in_each_precision[Made](
    label: str, reduced: str | None, make: Callable[[str], Made]
) -> Iterator[tuple[str, Made]]:
    """The fastest first. Only full precision has to compile."""
    if reduced:
        try:
            yield reduced, make(reduced)
        except Exception as error:  # Each runtime and converter raises kinds of its own.
            log.warning("%s does not compile in %s: %s", label, reduced, error)
    yield FULL_PRECISION, make(FULL_PRECISION)


def agreement(engine: Engine, graph: Path, inputs: Sequence[Array]) -> float:
    """How closely an engine follows ONNX Runtime on the CPU, for its worst item and output.

    This is the cosine between the two answers, lowered by any difference in their lengths.
    """
    from refresher_engines.onnxruntime_backend import OnnxRuntimeEngine

    cosines = []
    expected = OnnxRuntimeEngine(graph).run(*inputs)
    for pair in zip(engine.run(*inputs), expected, strict=True):
        a, b = (output.reshape(len(inputs[0]), -1).astype(float) for output in pair)
        cosines.append(1 - np.square(a - b).sum(1) / ((a * a + b * b).sum(1) + 1e-12))
    return float(np.nan_to_num(np.min(cosines)))


def _backend(name: str) -> tuple[str, Backend]:
    try:
        if name == "tensorrt":
            from refresher_engines.tensorrt_backend import TensorRt

            return name, TensorRt()
        if name == "openvino":
            from refresher_engines.openvino_backend import OpenVino

            return name, OpenVino()
        if name == "onnxruntime":
            from refresher_engines.onnxruntime_backend import OnnxRuntime

            return name, OnnxRuntime()
    except ImportError as error:
        raise EngineError(f"the {name} engine is not available here: {error}") from error
    raise EngineError(f'unknown engine "{name}"; choose from {", ".join(BACKENDS)}')


def _best_backend() -> tuple[str, Backend]:
    if tensorrt_plans.is_installed():
        try:
            return _backend("tensorrt")
        except EngineError as error:
            log.warning("%s; using another engine", error)
    from refresher_engines.onnxruntime_backend import OnnxRuntime

    portable = OnnxRuntime()
    if portable.on_gpu or not find_spec("openvino"):
        return "onnxruntime", portable
    return _backend("openvino")
