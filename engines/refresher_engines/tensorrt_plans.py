"""Build TensorRT plans, in which precision is a property of the ONNX graph. Nothing is run here.

TensorRT 11 times its kernels on the card itself. TensorRT for RTX needs only the card's
architecture, and finishes a plan when it is loaded.
"""

import functools
import importlib
import math
import platform
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from refresher_engines import cache
from refresher_engines.interface import FULL_PRECISION, EngineError

STANDARD, RTX = "tensorrt", "tensorrt_rtx"
HALF_PRECISION = "f16"
MAX_BATCH = 32
USUAL_BATCH = 16
MAX_VALUES_PER_INPUT = 2**21  # A paper-size generator's batch must fit in the workspace.
WORKSPACE_BYTES = 2**30


def is_installed() -> bool:
    return any(map(find_spec, (STANDARD, RTX)))


def checked[Value](result: Value, doing: str) -> Value:
    """TensorRT reports most failures by returning None or False."""
    if result is None or result is False:
        raise EngineError(f"TensorRT could not {doing}; its log, above, has the cause")
    return result


def largest_batch(item_shapes: list[tuple[int, ...]]) -> int:
    return max(1, min(MAX_BATCH, MAX_VALUES_PER_INPUT // max(map(math.prod, item_shapes))))


class TensorRtPlanBuilder:
    """Builds for an architecture such as `sm89`; or with TensorRT 11, for the `card` in use.

    It is not thread-safe.
    """

    def __init__(self, architecture: str, card: str | None = None) -> None:
        self._capability: Any = None
        offered = _rtx_architectures()
        if architecture.upper() in offered:
            self.trt, self._capability = importlib.import_module(RTX), offered[architecture.upper()]
            self.name = f"TensorRT for RTX {self.trt.__version__}, {architecture.lower()}"
        elif card and find_spec(STANDARD):
            self.trt = importlib.import_module(STANDARD)
            self.name = f"TensorRT {self.trt.__version__}, {card}"
            if int(self.trt.__version__.split(".")[0]) < 11:
                raise EngineError(f"TensorRT 11 or later is needed, not {self.trt.__version__}")
        elif offered:
            raise EngineError(
                f"TensorRT for RTX builds for {', '.join(offered).lower()}, not {architecture}; "
                "any other card needs the [tensorrt] extra, on the machine that has it"
            )
        else:
            raise EngineError(f"building for {architecture} needs the [tensorrt-rtx] extra")
        self.logger = _logger(self.trt)

    def plan(self, graph: Path, precision: str, *, afresh: bool = False) -> Path:
        """The plan beside a graph from `Compiler.prepare`, which is named by its model's hash."""
        system, limits = (platform.system(), platform.machine()), (MAX_BATCH, MAX_VALUES_PER_INPUT)
        path = graph.with_name(
            f"{cache.key(graph.name, self.name, system, precision, limits)}.plan"
        )
        if afresh or not cache.is_whole(path):
            cache.store(path, self._build(graph, precision))
        return path

    def _build(self, graph: Path, precision: str) -> bytes:
        from refresher_engines import graphs

        trt, is_full = self.trt, precision == FULL_PRECISION
        builder = trt.Builder(self.logger)
        network = builder.create_network(0)
        parser = trt.OnnxParser(network, self.logger)
        if not parser.parse(graph.read_bytes() if is_full else graphs.to_half_precision(graph)):
            causes = "; ".join(str(parser.get_error(i)) for i in range(parser.num_errors))
            raise EngineError(f"TensorRT cannot read {graph}: {causes}")

        config = builder.create_builder_config()
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, WORKSPACE_BYTES)
        config.clear_flag(trt.BuilderFlag.TF32)  # On by default, which is not full precision.
        inputs = [network.get_input(i) for i in range(network.num_inputs)]
        items = [tuple(tensor.shape)[1:] for tensor in inputs]
        profile, most = builder.create_optimization_profile(), largest_batch(items)
        for tensor, item in zip(inputs, items, strict=True):
            profile.set_shape(
                tensor.name, (1, *item), (min(USUAL_BATCH, most), *item), (most, *item)
            )
        config.add_optimization_profile(profile)

        saved, timings = graph.with_name(f"{cache.key(self.name)}.timings"), None
        if self._capability is None:
            timings = config.create_timing_cache(
                saved.read_bytes() if cache.is_whole(saved) else b""
            )
            checked(config.set_timing_cache(timings, False), "use its timing cache")
        else:
            config.num_compute_capabilities = 1
            checked(config.set_compute_capability(self._capability, 0), "target that architecture")
        plan = checked(builder.build_serialized_network(network, config), f"build {graph}")
        if timings is not None:
            cache.store(saved, bytes(timings.serialize()))
        return bytes(plan)


@functools.cache
def _logger(trt: Any) -> Any:
    """TensorRT goes on using the first that it is given, so that one must stay alive."""
    return trt.Logger(trt.Logger.WARNING)


def _rtx_architectures() -> dict[str, Any]:
    if not find_spec(RTX):
        return {}
    members = importlib.import_module(RTX).ComputeCapability.__members__
    return {name: value for name, value in members.items() if name.startswith("SM")}
