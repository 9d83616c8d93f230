"""The portable back end: ONNX Runtime, on CUDA where its GPU build is installed."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

import onnxruntime
from onnxruntime.datasets import get_example

from refresher_engines.interface import FULL_PRECISION, Array

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"


class OnnxRuntimeEngine:
    precision = FULL_PRECISION

    def __init__(self, graph: Path, provider: str = CPU) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        # Callers run several models from several threads; idle workers must not hold a core.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        tuning = {"use_tf32": "0"} if provider == CUDA else {}
        self._session = onnxruntime.InferenceSession(graph, options, [(provider, tuning)])
        self._names = [tensor.name for tensor in self._session.get_inputs()]

    def run(self, *inputs: Array) -> list[Array]:
        return list(self._session.run(None, dict(zip(self._names, inputs, strict=True))))


class OnnxRuntime:
    reduced_precision: str | None = None

    def __init__(self) -> None:
        self.on_gpu = _cuda_works()
        self.provider = CUDA if self.on_gpu else CPU
        self.fingerprint = f"ONNX Runtime {onnxruntime.__version__}, {self.provider}"

    def compile(self, graph: Path, precision: str) -> OnnxRuntimeEngine:
        return OnnxRuntimeEngine(graph, self.provider)


def _cuda_works() -> bool:
    """The GPU build lists CUDA with or without a GPU. Only a session tells which it got."""
    if CUDA not in onnxruntime.get_available_providers():
        return False
    with redirect_stdout(sys.stderr):  # It prints its fallbacks where our results go.
        onnxruntime.preload_dlls()
        session = onnxruntime.InferenceSession(get_example("sigmoid.onnx"), providers=[CUDA, CPU])
    return CUDA in session.get_providers()
