"""What an ONNX file takes and gives."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any


def signature(model: Path) -> tuple[list[SimpleNamespace], list[SimpleNamespace]]:
    """The name and shape of each input and output of an ONNX file. A free axis is None."""
    import onnx

    def describe(value: Any) -> SimpleNamespace:
        shape = [axis.dim_value or None for axis in value.type.tensor_type.shape.dim]
        return SimpleNamespace(name=value.name, shape=shape)

    graph = onnx.load(model).graph
    return [describe(value) for value in graph.input], [describe(value) for value in graph.output]
