"""Rewrite published ONNX files into the plain form that every back end accepts."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel


def prepare(source: Path, size: int | None = None) -> bytes:
    """Fold the weights to float32, free the batch axis, and fix the image size if one is given."""
    model = onnx.load(source)
    _drop_weights_listed_as_inputs(model.graph)
    _dequantise_weights(model.graph)
    _reshape_inputs(model.graph, size)
    return _fold_constants(model)


def to_half_precision(graph: Path) -> bytes:
    """The same graph computing in float16, with float32 inputs and outputs."""
    model = OnnxModel(convert_float_to_float16(onnx.load(graph), keep_io_types=True))
    model.topological_sort()  # The converter appends its casts out of order.
    return bytes(model.model.SerializeToString())


def _drop_weights_listed_as_inputs(graph: onnx.GraphProto) -> None:
    produced = {tensor.name for tensor in graph.initializer}
    produced.update(name for node in graph.node for name in node.output)
    fed = {name for node in graph.node for name in node.input} - produced
    for value in [value for value in graph.input if value.name not in fed]:
        graph.input.remove(value)


def _dequantise_weights(graph: onnx.GraphProto) -> None:
    """Expand block-quantised weights, some of which neither ONNX Runtime nor OpenVINO accepts."""
    weights = {tensor.name: tensor for tensor in graph.initializer}
    for node in list(graph.node):
        layout = {attribute.name: attribute.i for attribute in node.attribute}
        if node.op_type != "DequantizeLinear" or not layout.get("block_size"):
            continue
        values, *blocks = (numpy_helper.to_array(weights[name]) for name in node.input)
        axis = layout.get("axis", 1)
        block_of = np.arange(values.shape[axis]) // layout["block_size"]
        scale, *zero = (np.take(np.atleast_1d(block), block_of, axis) for block in blocks)
        plain = (values.astype(np.float32) - sum(zero)) * scale
        graph.initializer.append(numpy_helper.from_array(plain, node.output[0]))
        graph.node.remove(node)


def _reshape_inputs(graph: onnx.GraphProto, size: int | None) -> None:
    activations = {value.name for value in graph.input}
    weights = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if activations.isdisjoint(node.input):
            continue
        activations.update(node.output)
        if node.op_type == "Reshape" and node.input[1] in weights:
            shape = numpy_helper.to_array(weights[node.input[1]]).copy()
            if shape[0] == 1:
                shape[0] = 0  # Zero means "as the input has it".
                weights[node.input[1]].CopyFrom(numpy_helper.from_array(shape, node.input[1]))

    for value in graph.input:
        dimensions = value.type.tensor_type.shape.dim
        dimensions[0].dim_param = "batch"
        if size and len(dimensions) == 4:
            dimensions[2].dim_value = dimensions[3].dim_value = size
    for value in graph.output:
        for dimension in value.type.tensor_type.shape.dim:
            dimension.Clear()
    del graph.value_info[:]


def _fold_constants(model: onnx.ModelProto) -> bytes:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    # The basic level keeps to standard operators, which other runtimes can read.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with tempfile.TemporaryDirectory() as folder:
        folded = Path(folder, "folded.onnx")
        options.optimized_model_filepath = str(folded)
        onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        return folded.read_bytes()
